"""Runs the real opencode and pi, offline. They are installed in .tools/opencode and .tools/pi."""

import json
import os
import subprocess

from tests.integration.clients import drivers
from tests.integration.clients.chat_model import ChatModel, tool_results

TOOLS = drivers.BIN.parents[2]
# The package for this platform holds the program, so npm need run no install script.
_BUILDS = list(TOOLS.glob("opencode/node_modules/*/bin/opencode"))
OPENCODE = min(_BUILDS, key=lambda path: len(str(path)), default=TOOLS / "opencode/opencode")


def put(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))


def run_of(model, shown):
    results = [drivers.text_in(each) for last in model.requests[-1:] for each in tool_results(last)]
    return drivers.Run(model.requests, results, shown, 0)


class _Client(drivers.Client):
    _resume = ("--continue",)
    _model = ChatModel
    _results = staticmethod(tool_results)

    def bash(self, command, **more):
        return {"tool": "bash", "input": {"command": command, **more}}


class Opencode(_Client):
    host, program = "opencode", str(OPENCODE)
    model_name = "mock"

    def __init__(self, home, project):
        super().__init__(home, project)
        self.config = {}
        self.offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}

    def write(self, path, content):
        return {"tool": "write", "input": {"filePath": str(path), "content": content}}

    def edit(self, path, old, new):
        file = {"filePath": str(self.project / path)}
        change = {**file, "oldString": old, "newString": new}
        return [{"tool": "read", "input": file}, {"tool": "edit", "input": change}]

    def subagents(self, *tasks):
        return [[call for task in tasks for call in self.subagent(task)]]

    def subagent(self, task):
        return [{"tool": "task", "input": {"description": "Sub", "prompt": task, "subagent_type": "general"}}]

    def mcp(self, command, *arguments, tool):
        self.config["mcp"] = {"demo": {"type": "local", "command": [command, *arguments]}}
        return {"tool": f"demo_{tool}", "input": {}}, []

    def configure(self, folder, url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": "dummy"},
            "models": {self.model_name: {}},
        }
        settled = {"model": f"mock/{self.model_name}", "autoupdate": False, "snapshot": False}
        put(folder / "opencode.json", {**settled, "provider": {"mock": provider}, **self.config})

    def _launch(self, url, prompt, approve, arguments):
        self.configure(self.home / ".config/opencode", url)
        return ["run", *arguments, prompt], self.offline


class Pi(_Client):
    host, program = "pi", str(TOOLS / "pi/node_modules/.bin/pi")

    def __init__(self, home, project):
        super().__init__(home, project)
        self.environment["PATH"] = f"{TOOLS / 'node22/bin'}{os.pathsep}{self.environment['PATH']}"

    def write(self, path, content):
        return {"tool": "write", "input": {"path": str(path), "content": content}}

    def converse(self, replies, commands, answer):
        """A conversation in RPC mode, which has dialogs. Returns the run, and the calls asked about."""
        model, shown, asked = ChatModel(replies), [], []
        with model.serve() as url:
            arguments, variables = self._launch(url, "", True, ())
            with subprocess.Popen(
                [self.program, *arguments[:-2], "--mode", "rpc"],
                cwd=self.project,
                env=self._environment(url, variables),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                encoding="utf-8",
            ) as pi:
                for command in commands:
                    print(json.dumps(command), file=pi.stdin, flush=True)
                    for message in map(json.loads, pi.stdout):
                        if message.get("method") == "confirm":
                            asked.append(message["message"])
                            response = {"type": "extension_ui_response", "id": message["id"]}
                            print(json.dumps({**response, "confirmed": answer}), file=pi.stdin, flush=True)
                        elif message.get("method") == "notify":
                            shown.append(message["message"])
                        elif message["type"] == "agent_settled" or message.get("command") in (
                            "compact",
                            "bash",
                        ):
                            break
                pi.communicate(timeout=drivers.TIME_LIMIT)
        return run_of(model, "\n".join(shown)), asked

    def _launch(self, url, prompt, approve, arguments):
        provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        put(
            self.home / ".pi/agent/models.json",
            {"providers": {"mock": {**provider, "models": [{"id": "mock"}]}}},
        )
        return ["--provider", "mock", "--model", "mock", *arguments, "-p", prompt], {"PI_OFFLINE": "1"}
