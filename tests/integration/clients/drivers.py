"""Runs the real coding clients, headless, against a scripted model on loopback.

    client = CLIENTS["codex"](home, project)
    client.install()
    run = client.run([client.bash("echo hi"), client.write("a.txt", "text"), "All done."])
    assert "hi" in run.results[0]

The clients come from package.json, installed in .tools/clients.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pexpect

from tenterhook.testing import ScriptedModel
from tests.integration.clients.mocks import GeminiModel, ResponsesModel

BIN = Path(__file__).parents[3] / ".tools/clients/node_modules/.bin"
TENTERHOOK = Path(sys.executable).with_name("tenterhook")
TIME_LIMIT = 240


@dataclass
class Run:
    requests: list
    """The body of each request to the model, oldest first."""
    results: list
    """The text of each tool result in the last request."""
    shown: str
    """What the client printed."""
    exit_code: int

    @property
    def received(self):
        """All the text that the model was sent."""
        return text_in(self.requests)


def text_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(text_in, value)) if isinstance(value, list) else str(value)


class Client:
    host: str
    program: str

    def __init__(self, home, project):
        self.home, self.project = Path(home), Path(project)
        if not (BIN / self.program).exists():
            raise FileNotFoundError(f"{BIN / self.program} is missing. Run `make test-clients`.")
        (self.home / "tmp").mkdir(exist_ok=True)
        self.environment = {
            "PATH": os.pathsep.join([str(BIN), os.path.dirname(shutil.which("node")), "/usr/bin", "/bin"]),
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            **{name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ},
        }

    def tenterhook(self, *arguments):
        """Run our command as the client's user would."""
        return subprocess.run(
            [TENTERHOOK, *arguments], cwd=self.project, env=self.environment, capture_output=True, text=True
        )

    def install(self, *arguments):
        done = self.tenterhook("install", self.host, *arguments)
        assert done.returncode == 0, done.stderr

    def run(self, replies, prompt="go", *, approve=True, resume=False, arguments=(), **model_options):
        """One conversation. With `approve`, the client itself asks about no call."""
        arguments = [*arguments, *self._resume] if resume else arguments
        model = self._model(replies, **model_options)
        with model.serve() as url:
            command, variables = self._launch(url, prompt, approve, arguments)
            done = subprocess.run(
                [BIN / self.program, *command],
                cwd=self.project,
                env=self._environment(url, variables),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=TIME_LIMIT,
            )
        results = [text_in(result) for last in model.requests[-1:] for result in self._results(last)]
        return Run(model.requests, results, done.stdout + done.stderr, done.returncode)

    def in_terminal(self, replies, until, prompt="go", then=()):
        """A conversation in a terminal, where the client asks about calls. It ends at `until(shown)`.

        `then` has pairs of a text to wait for and the keys to send.
        """
        then = list(then)
        model, raw, shown, limit = self._model(replies), b"", "", time.monotonic() + TIME_LIMIT / 3
        with model.serve() as url:
            headless, variables = self._launch(url, prompt, False, ())
            environment = self._environment(url, {**variables, "TERM": "xterm"})
            command = str(BIN / self.program), self._open_terminal(prompt, headless)
            with pexpect.spawn(*command, cwd=self.project, env=environment, dimensions=(50, 200)) as child:
                while not until(shown) and time.monotonic() < limit:
                    with suppress(pexpect.TIMEOUT):
                        raw += (chunk := child.read_nonblocking(65536, timeout=0.2))
                        if b"\x1b[6n" in chunk:  # it asks where the cursor is
                            child.send("\x1b[1;1R")
                    shown = " ".join(
                        re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", " ", raw.decode(errors="replace")).split()
                    )
                    if then and then[0][0] in shown:
                        child.send(then.pop(0)[1])
        assert until(shown), shown[-3000:]
        return Run(model.requests, [], shown, 0)

    def _environment(self, url, variables):
        # Whatever else a client would fetch goes to the mock too, which refuses it.
        return {**self.environment, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1", **variables}


class ClaudeCode(Client):
    host, program = "claude-code", "claude"
    _resume = ("--continue",)

    def bash(self, command, **more):
        return {"tool": "Bash", "input": {"command": command, **more}}

    def mcp(self, command, *arguments, tool):
        """Offer a stdio server as "demo". Returns a call of its tool, and the `arguments` for `run`."""
        servers = {"mcpServers": {"demo": {"command": command, "args": arguments}}}
        return {"tool": f"mcp__demo__{tool}", "input": {}}, ["--mcp-config", json.dumps(servers)]

    def write(self, path, content):
        return {"tool": "Write", "input": {"file_path": str(self.project / path), "content": content}}

    def edit(self, path, old, new):
        """The replies that replace one line of a file, with the client's own tool."""
        file = {"file_path": str(self.project / path)}
        change = {**file, "old_string": old, "new_string": new}
        return [{"tool": "Read", "input": file}, {"tool": "Edit", "input": change}]

    def subagents(self, *tasks):
        """The replies that start several subagents at once, and wait for them."""
        calls = [call for task in tasks for call in self.subagent(task)]
        return [{"content": [{"type": "tool_use", "name": "Agent", "input": c["input"]} for c in calls]}]

    def subagent(self, task):
        """The replies that start a subagent and wait for it."""
        return [
            {"tool": "Agent", "input": {"description": "Sub", "prompt": task, "run_in_background": False}}
        ]

    def _open_terminal(self, prompt, headless):
        settled = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(settled))
        return ["--permission-mode", "default", prompt]

    def _model(self, replies, **options):
        return ScriptedModel(replies, strict=False, **options)

    def _launch(self, url, prompt, approve, arguments):
        command = ["-p", prompt, "--output-format", "stream-json", "--verbose", *arguments]
        command += [] if "--permission-mode" in arguments else ["--permission-mode", "default"]
        if approve:
            command += ["--allowedTools", "Bash,Read,Write,Edit,NotebookEdit,Glob,Grep,Agent,mcp__demo"]
        return command, {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }

    def _results(self, request):
        lists = [
            message["content"] for message in request["messages"] if isinstance(message["content"], list)
        ]
        return [block["content"] for blocks in lists for block in blocks if block["type"] == "tool_result"]


class Codex(Client):
    host, program = "codex", "codex"
    _resume = ("resume", "--last")
    _model = ResponsesModel
    model = "gpt-5.5"

    def bash(self, command, **more):
        return {"tool": "exec_command", "input": {"cmd": command, **more}}

    def subagent(self, task):
        return [{"namespace": "multi_agent_v1", "tool": "spawn_agent", "input": {"message": task}}]

    def mcp(self, command, *arguments, tool):
        launch = f"command={json.dumps(command)}, args={json.dumps(arguments)}"
        server = f'mcp_servers.demo={{{launch}, required=true, default_tools_approval_mode="approve"}}'
        return {"namespace": "mcp__demo", "tool": tool, "input": {}}, ["-c", server]

    def write(self, path, content):
        return self.patch(f"*** Add File: {path}", *(f"+{line}" for line in content.splitlines()))

    def edit(self, path, old, new):
        return [self.patch(f"*** Update File: {path}", "@@", f"-{old}", f"+{new}")]

    def patch(self, *lines):
        return {"tool": "apply_patch", "input": "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])}

    def _open_terminal(self, prompt, headless):
        trusted = f'projects."{self.project}".trust_level = "trusted"'
        no_offer = f'notice.model_migrations."{self.model}" = "{ScriptingCodex.model}"'
        (self.home / ".codex/config.toml").write_text(f"{trusted}\n{no_offer}\n")
        return [word for word in headless if word not in ("exec", "--skip-git-repo-check")]

    def _launch(self, url, prompt, approve, arguments):
        (self.home / ".codex").mkdir(exist_ok=True)
        provider = f'{{name="mock", base_url="{url}/v1", wire_api="responses", env_key="MOCK_KEY"}}'
        settings = [
            "model_provider=mock",
            f"model_providers.mock={provider}",
            "analytics.enabled=false",
            "check_for_update_on_startup=false",
            "features.plugins=false",
        ]
        command = ["exec", "--skip-git-repo-check", "-m", self.model]
        command += ["--dangerously-bypass-hook-trust"]  # a person does this step in /hooks
        command += ["-s", "danger-full-access" if approve else "read-only"]
        command += [word for setting in settings for word in ("-c", setting)]
        return [*command, *arguments, prompt], {"MOCK_KEY": "dummy"}

    def _results(self, request):
        return [item["output"] for item in request["input"] if item["type"].endswith("call_output")]


class ScriptingCodex(Codex):
    """Codex with one of the models that call tools from JavaScript, as nearly all of them do."""

    model = "gpt-6-sol"

    def script(self, source):
        return {"tool": "exec", "input": source}

    def bash(self, command, **more):
        return self.script(f"text((await tools.exec_command({json.dumps({'cmd': command, **more})})).output)")

    def patch(self, *lines):
        return self.script(f"text(await tools.apply_patch({json.dumps(super().patch(*lines)['input'])}))")

    def subagent(self, task):
        spawn = {"task_name": "sub", "message": task, "fork_turns": "none"}
        calls = {"spawn_agent": spawn, "wait_agent": {}}
        return [{"namespace": "collaboration", "tool": tool, "input": given} for tool, given in calls.items()]

    def subagents(self, *tasks):
        spawns, waits = zip(*map(self.subagent, tasks), strict=True)
        for number, spawn in enumerate(spawns):
            spawn["input"]["task_name"] = f"sub{number}"
        return [*spawns, *({**wait, "input": {"timeout_ms": 20_000}} for wait in waits)]


class Gemini(Client):
    host, program = "gemini", "gemini"
    _resume = ("--resume", "latest")
    _model = GeminiModel

    def bash(self, command, **more):
        return {"tool": "run_shell_command", "input": {"command": command, **more}}

    def mcp(self, command, *arguments, tool):
        self._add_settings({"mcpServers": {"demo": {"command": command, "args": arguments}}})
        return {"tool": f"mcp_demo_{tool}", "input": {}}, []

    def write(self, path, content):
        return {"tool": "write_file", "input": {"file_path": str(path), "content": content}}

    def subagent(self, task):
        return [{"tool": "invoke_agent", "input": {"agent_name": "generalist", "prompt": task}}]

    def _open_terminal(self, prompt, headless):
        return ["--skip-trust", "-m", "gemini-2.5-flash", "-i", prompt]

    def _add_settings(self, settings):
        path = self.home / ".gemini/settings.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(settings | (json.loads(path.read_text()) if path.exists() else {})))

    def _launch(self, url, prompt, approve, arguments):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self._add_settings(settings)
        command = ["--skip-trust", "-m", "gemini-2.5-flash", *arguments]
        command += ["--approval-mode", "yolo" if approve else "default", "-p", prompt]
        return command, {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def _results(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]


CLIENTS = {client.host: client for client in (ClaudeCode, Codex, Gemini)}
