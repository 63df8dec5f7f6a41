"""Sets plugins up in a real client, and reads what happened there."""

import json
import re
from textwrap import dedent

from tenterhook.testing.conformance import Run
from tests.support.file_calls import BY_HOST

ASK = """
@hookimpl
def session_start(event):
    event.add_context("Some context.")

@hookimpl(tool="Bash")
def pre_tool_use(event):
    if "asked" in event.tool_input["command"]:
        event.ask("Are you sure?")
"""
LINE = "echo asked >> runs"


def guard(client, source="", enable=(), install=()):
    folder = client.home / ".config/tenterhook"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "mine.py").write_text("from tenterhook import Block, hookimpl\n" + dedent(source))
    load = ["mine.py"] if source else []
    (folder / "config.toml").write_text(f"load = {json.dumps(load)}\nenable = {json.dumps(list(enable))}\n")
    client.install(*install)


def made(client):
    return sorted(path.name for path in client.project.iterdir() if not path.name.startswith("."))


def audit_log(client):
    return (client.home / ".local/state/tenterhook/audit.jsonl").read_text()


def audit_rows(client, event):
    return [row for row in map(json.loads, audit_log(client).splitlines()) if row["event"] == event]


def refused(client, source=""):
    """The phrase that the refusal gives."""
    guard(client, ASK + source)
    [result] = client.run([client.bash(LINE)]).results
    assert "Are you sure?" in result and runs(client) == 0
    return re.search(r"approve \w+", result)[0]


def runs(client):
    path = client.project / "runs"
    return len(path.read_text().split()) if path.exists() else 0


def seen(run, asked=()):
    return Run(len(run.requests), run.received, run.results, run.shown, list(asked))


class Host:
    def __init__(self, client):
        self.client, self.name, self.bash = client, client.host, client.bash
        self.file_calls = BY_HOST[client.host]

    def run(self, replies, prompt="Go.", answer=False):
        self.client.install()
        return seen(self.client.run(replies, prompt))

    def _run_subagent(self, client, replies):
        client.install()
        return seen(client.run(client.subagent("SUBTASK"), routes={"SUBTASK": replies}))

    def _run_notification(self):
        self.client.install()
        log = self.client.home / "observed.jsonl"
        calls = [self.bash("touch asked.ran")]
        return seen(
            self.client.in_terminal(calls, lambda _: log.exists() and "Notification" in log.read_text())
        )
