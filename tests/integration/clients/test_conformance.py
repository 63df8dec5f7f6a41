"""The table's columns for the coding clients."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.integration.clients.drivers import CLIENTS, ScriptingCodex
from tests.support.host_table import SCENARIOS, check
from tests.support.real_clients import Host, seen

PERSON = Path(__file__).parents[2] / "support/person.py"


class ClaudeCode(Host):
    run_notification = Host._run_notification

    def run(self, replies, prompt="Go.", answer=False):
        self.client.install()
        questions, arguments = self.client.home / "questions.jsonl", []
        questions.touch()
        if answer is not None:
            server = {"command": sys.executable, "args": [str(PERSON), str(questions), str(answer)]}
            arguments = ["--mcp-config", json.dumps({"mcpServers": {"person": server}})]
            arguments += ["--permission-prompt-tool", "mcp__person__decide"]
        run = self.client.run(replies, prompt, arguments=arguments)
        return seen(run, (json.loads(line)["command"] for line in questions.read_text().splitlines()))

    def run_subagent(self, replies):
        return self._run_subagent(self.client, replies)

    def run_compaction(self):
        self.run([self.bash("true")], answer=None)
        return seen(self.client.run(["A summary."], "/compact", resume=True))


class Codex(Host):
    def run_subagent(self, replies):
        """The other models can wait for a subagent without knowing its id."""
        client = ScriptingCodex(self.client.home, self.client.project)
        replies = [each if isinstance(each, str) else client.bash(each["input"]["cmd"]) for each in replies]
        return self._run_subagent(client, replies)

    def run_compaction(self):
        self.client.install()
        return seen(
            self.client.run([self.bash("true")], arguments=["-c", "model_auto_compact_token_limit=1"])
        )


class CodexInTerminal(Host):
    """`codex exec` does not print why a prompt was rejected."""

    def run(self, replies, prompt="Go.", answer=False):
        self.client.install()
        return seen(
            self.client.in_terminal(replies, lambda shown: re.search("rewrote.*today", shown), prompt)
        )


class Gemini(Host):
    run_notification = Host._run_notification

    def run_compaction(self):
        return self.run([self.bash("true")])  # it sends the event whenever it considers one


HOSTS = {"claude-code": ClaudeCode, "codex": Codex, "gemini": Gemini}


@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("name", HOSTS)
def test_the_host_does_what_the_table_says(name, row, home, project):
    host = CodexInTerminal if (name, row) == ("codex", "Rewrite a prompt") else HOSTS[name]
    check(row, host(CLIENTS[name](home, project)))
