"""The real Copilot CLI: its column of the host table, and what is particular to it."""

import json
import subprocess
import sys
from functools import partial

import pytest

from tests.integration.clients.copilot_driver import PROGRAM, Copilot
from tests.support.host_table import SCENARIOS, check
from tests.support.install import put
from tests.support.real_clients import Host, audit_rows, guard, made, seen
from tests.support.secrets import KEY

FILESYSTEM = PROGRAM.parents[3] / "servers/node_modules/.bin/mcp-server-filesystem"
RULES = """
@hookimpl(tool="Bash")
def rewrite_input(event):
    if "old" in event.tool_input["command"]:
        return {**event.tool_input, "command": event.tool_input["command"] + " more"}

@hookimpl(tool="Write")
def pre_tool_use(event):
    if event.writes("kept*"):
        return "That file is kept."
"""
SENDING_BACK = """
@hookimpl
def stop(event):
    event.add_context("Some context.")
    return None if event.stop_hook_active else "Go on."
"""
OBSERVING = """
@hookimpl
def observe(event):
    import os
    print(event.hook_event_name, file=open(os.path.expanduser("~/observed"), "a"))
"""


def observed(client):
    """The events since the last look."""
    (log := client.home / "observed").touch()
    names = log.read_text().split()
    log.unlink()
    return names


class Column(Host):
    def run(self, replies, prompt="Go.", answer=False):
        if answer is None or "touch ASK" not in str(replies):
            return super().run(replies, prompt)
        self.client.install()
        return seen(*self.client.answering(replies, answer, partial(self._has_observed, '"Stop"')))

    def run_subagent(self, replies):
        self.client.install()
        return seen(self.client.run([self.client.subagent("SUBTASK")], routes={"SUBTASK": replies}))

    def run_compaction(self):
        self.run([self.bash("true")])
        until = partial(self._has_observed, "PreCompact")
        return seen(*self.client.answering([], False, until, "/compact", "--continue"))

    def run_notification(self):
        self.client.trust()
        return self._run_notification()

    def _has_observed(self, text):
        log = self.client.home / "observed.jsonl"
        return log.exists() and text in log.read_text()


@pytest.fixture
def copilot(home, project):
    return Copilot(home, project)


@pytest.mark.parametrize("row", SCENARIOS)
def test_copilot_does_what_the_table_says(row, copilot):
    check(row, Column(copilot))


def install_as_the_release_did(client):
    handler = {"type": "command", "command": f"{sys.executable} -m tenterhook hook --host claude-code"}
    events = "SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure Stop"
    hooks = {
        event: [{"hooks": [{**handler, "timeout": 60, "onFailure": "block"}]}] for event in events.split()
    }
    put(client.project / ".claude/settings.json", {"hooks": hooks})


def test_claude_codes_settings_alone_guard_it(copilot, project):
    guard(copilot, RULES)
    copilot.tenterhook("uninstall", "copilot")
    install_as_the_release_did(copilot)
    edit = {"tool": "edit", "input": {"path": str(project / "a"), "old_str": "one", "new_str": "two"}}
    view = {"tool": "view", "input": {"path": str(project / "a")}}
    run = copilot.run(
        [copilot.bash("touch ran"), copilot.write("a", "one"), edit, view, copilot.write("kept", "")]
    )
    assert (
        made(copilot) == ["a", "ran"] and "two" in run.results[3] and "That file is kept." in run.results[4]
    )


def test_two_entries_judge_each_event_once_although_the_first_rewrites_it(copilot, project):
    marks = '\n@hookimpl\ndef rewrite_prompt(event):\n    return event.prompt + "+"\n'
    guard(copilot, RULES + SENDING_BACK + OBSERVING + marks, enable=["redact"])
    assert copilot.tenterhook("install", "claude-code", "--project").returncode == 0
    (project / "notes").write_text(f"before {KEY} after")
    run = copilot.run([copilot.bash("echo old >> log"), copilot.bash("cat notes")])
    assert (project / "log").read_text() == "old more\n" and KEY not in run.received
    assert "go+" in run.received and "go++" not in run.received
    calls = ["PreToolUse", "PostToolUse"] * 2
    expected = ["SessionStart", "UserPromptSubmit", *calls, "Stop", "Stop", "SessionEnd"]
    assert sorted(observed(copilot)) == sorted(expected)  # a prompt does not wait for the session's start


def test_a_patch_and_an_mcp_tool_have_their_usual_names(copilot, project):
    guard(copilot, RULES, enable=["audit"])
    copilot.model_name = "gpt-5.4"  # which is given apply_patch
    patch = "*** Begin Patch\n*** Add File: a\n+one\n*** Add File: {}\n+two\n*** End Patch\n"
    server = json.dumps({"mcpServers": {"my-files": {"command": str(FILESYSTEM), "args": [str(project)]}}})
    put(copilot.home / ".copilot/mcp-config.json", server)
    calls = [{"tool": "apply_patch", "input": patch.format(name)} for name in ("kept", "b")]
    run = copilot.run([*calls, {"tool": "my-files-list_directory", "input": {"path": str(project)}}])
    assert made(copilot) == ["a", "b"] and "That file is kept." in run.results[0]
    assert "mcp__my-files__list_directory" in json.dumps(audit_rows(copilot, "PostToolUse"))


def test_a_notice_is_shown_and_a_permission_request_is_answered(copilot):
    source = """
    @hookimpl
    def post_tool_use(event):
        event.notify("A word for the person.")

    @hookimpl
    def permission_request(event):
        if "wanted" in event.tool_input["command"]:
            event.allow()
    """
    guard(copilot, source)
    run = copilot.run([copilot.bash("touch wanted"), copilot.bash("touch other")], approve=False)
    assert made(copilot) == ["wanted"]
    assert "A word for the person." in run.shown and "A word" not in run.received


def test_a_notice_is_shown_beside_a_rewrite_a_block_and_a_masked_result(copilot, project):
    notices = """
@hookimpl(tool="Bash|Write", tryfirst=True, specname="rewrite_input")
def tells(event):
    event.notify(f"A word about {event.tool_name}.\\nIts second line.")
"""
    guard(copilot, RULES + notices)
    (project / "notes").write_text(f"before {KEY} after")
    run = copilot.run([copilot.bash("cat notes; echo old"), copilot.write("kept", "")])
    assert (
        "old more" in run.results[0] and "That file is kept." in run.results[1] and made(copilot) == ["notes"]
    )
    for notice in ("A word about Bash.", "A word about Write.", "secrets in Bash's output: github-token"):
        assert notice in " ".join(run.shown.split()) and notice not in run.received
    assert KEY not in run.received


def test_doctor_and_copilot_agree_on_a_projects_file(copilot, project):
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)
    copilot.project = project / "below"
    copilot.project.mkdir()
    guard(copilot, OBSERVING, install=["--project"])
    copilot.run([], approve=False)
    assert not observed(copilot) and "until you tell it to trust" in copilot.tenterhook("doctor").stdout
    put(copilot.home / ".copilot/config.json", {"trustedFolders": [str(project)]})
    copilot.run([], approve=False)
    said = copilot.tenterhook("doctor").stdout  # which warns of the other clients on its PATH
    assert "No problems" in said and "until you tell it to trust" not in said
    assert "SessionStart" in observed(copilot)
    put(project / ".github/copilot/settings.json", '{"disableAllHooks": false, "disableAllHooks": true}')
    copilot.run([], approve=False)
    assert not observed(copilot) and "sets disableAllHooks" in copilot.tenterhook("doctor").stdout
