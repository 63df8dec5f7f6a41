"""The table's columns for the coding clients."""

import json
import sys
from pathlib import Path

import pytest

from tests.conformance.hosts import Run
from tests.conformance.table import SCENARIOS, check

PERSON = Path(__file__).parents[1] / "conformance/person.py"


class Host:
    def __init__(self, client):
        self.client, self.name, self.bash = client, client.host, client.bash

    def run(self, replies, prompt="Go.", answer=False):
        self.client.install()
        questions, arguments = self.client.home / "questions.jsonl", []
        questions.touch()
        if self.name == "claude-code" and answer is not None:
            server = {"command": sys.executable, "args": [str(PERSON), str(questions), str(answer)]}
            arguments = ["--mcp-config", json.dumps({"mcpServers": {"person": server}})]
            arguments += ["--permission-prompt-tool", "mcp__person__decide"]
        run = self.client.run(replies, prompt, arguments=arguments)
        asked = [json.loads(line)["command"] for line in questions.read_text().splitlines()]
        return Run(len(run.requests), run.received, run.results, run.shown, asked)


@pytest.mark.parametrize("row", SCENARIOS)
def test_the_host_does_what_the_table_says(client, row):
    check(row, Host(client))
