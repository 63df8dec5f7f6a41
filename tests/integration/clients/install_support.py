"""The clients as a person runs them: with their own trust steps, and no flag that skips those."""

import json
import os
import signal
import subprocess
import time

import pexpect
import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import BIN, TIME_LIMIT, text_in

_SHORTCUTS = ("--dangerously-bypass-hook-trust", "--skip-trust")


def only(*hosts):
    return pytest.mark.parametrize("client", hosts, indirect=True)


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)


class AsAPerson:
    def __init__(self, client):
        self.client, launch = client, client._launch

        def without_shortcuts(*arguments):
            command, variables = launch(*arguments)
            return [word for word in command if word not in _SHORTCUTS], variables

        client._launch = without_shortcuts

    def trust(self, folder=None, level="TRUST_FOLDER"):
        """Store what the client's own dialogs store for a yes."""
        client, folder = self.client, folder or self.client.project
        if client.host == "gemini":
            (client.home / ".gemini").mkdir(exist_ok=True)
            (client.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(folder): level}))
        elif client.host == "codex":
            (client.home / ".codex").mkdir(exist_ok=True)
            (client.home / ".codex/config.toml").write_text(
                f'[projects."{folder}"]\ntrust_level = "trusted"\n'
            )
            trust_codex_hooks(client)

    def is_well(self):
        """Whether `doctor` finds nothing wrong, except that the other clients on the PATH are unguarded."""
        findings = json.loads(self.client.tenterhook("doctor", "--json").stdout)["findings"]
        sections = ("config", "clients", "launcher", self.client.host)
        return all(row["level"] in ("ok", "info") for row in findings if row["section"] in sections)

    def doctor(self, status):
        done = self.client.tenterhook("doctor")
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def is_guarded(self):
        """Whether `touch` is refused, as the config must say."""
        marker = self.client.project / "ran"
        marker.unlink(missing_ok=True)
        run = self.client.run([self.client.bash("touch ran")])
        assert run.results and ("deny list" in run.results[0]) != marker.exists(), run.shown
        return not marker.exists()

    def command(self, *arguments):
        """One of the client's subcommands."""
        with ScriptedModel().serve() as url:
            _, variables = self.client._launch(url, "", True, [])
            subprocess.run(
                [BIN / self.client.program, *arguments],
                cwd=self.client.project,
                env=_offline(self.client, url) | variables,
                stdin=subprocess.DEVNULL,
                check=True,
            )

    def chat_in_gemini(self, call):
        """One call's result, in a terminal, since headless it won't start in an untrusted folder."""
        model = self.client._model([call])
        with model.serve() as url:
            _, variables = self.client._launch(url, "", True, [])
            child = pexpect.spawn(
                str(BIN / "gemini"),
                ["-m", "gemini-2.5-flash", "-i", "go"],
                cwd=self.client.project,
                env=_offline(self.client, url) | variables | {"TERM": "xterm-256color"},
            )
            end = time.monotonic() + TIME_LIMIT / 2
            while len(model.requests) < 2 and time.monotonic() < end:
                child.expect([pexpect.TIMEOUT], timeout=0.2)
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()
            child.close()
        assert len(model.requests) >= 2, child.before[-3000:]
        return text_in(self.client._results(model.requests[1]))


def _offline(client, url):
    return {**client.environment, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}


def codex_hooks(client):
    """What Codex itself would show in /hooks."""
    messages = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(client.project)]}},
    ]
    with (
        ScriptedModel().serve() as url,
        subprocess.Popen(
            [BIN / "codex", "app-server", "-c", "features.plugins=false", "-c", "analytics.enabled=false"],
            cwd=client.project,
            env=_offline(client, url),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        print(*map(json.dumps, messages), sep="\n", file=server.stdin, flush=True)
        answer = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == 2)
    return answer["result"]["data"][0]["hooks"]


def trust_codex_hooks(client):
    lines = [
        f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
        for hook in codex_hooks(client)
    ]
    with open(client.home / ".codex/config.toml", "a") as file:
        file.writelines(lines)
