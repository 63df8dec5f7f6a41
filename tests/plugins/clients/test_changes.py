"""What plugins are told of a client's edits and exit codes. The real clients check the matching rules."""

import json

import pytest

from tests.support.clients import request_for, sample


def patched(*lines):
    command = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    payload = sample("codex", "before", tool_name="apply_patch", tool_input={"command": command})
    return request_for("codex", payload).events


def test_a_patch_of_two_hunks_is_one_true_edit(project):
    before = "top\nfirst\na\nbetween\nb\nlast\nend\n"
    (project / "a.py").write_text(before)
    [event] = patched("*** Update File: a.py", "@@", "-a", "+A", "@@", " b", "+breakpoint()")
    [change] = event.changes()
    assert change.after == "top\nfirst\nA\nbetween\nb\nbreakpoint()\nlast\nend\n"
    assert change.added == ("A", "breakpoint()")
    assert before.replace(event.tool_input["old_string"], event.tool_input["new_string"]) == change.after


def test_a_patch_that_does_not_fit_still_tells_its_new_lines(project):
    (project / "a.py").write_text("a\n")
    [event] = patched("*** Update File: a.py", "@@", "-a", "+A", "@@", " absent", "+B")
    assert [(each.after, each.added) for each in event.changes()] == [(None, ("A", "B"))]


def test_a_file_that_a_patch_names_twice_has_its_last_text(project):
    events = patched("*** Add File: a", "+1", "*** Update File: a", "@@", "-1", "+2")
    assert [change.after for event in events for change in event.changes()] == ["2\n", "2\n"]


def test_a_patch_reads_no_file_until_a_plugin_asks(project, monkeypatch):
    monkeypatch.setattr("tenterhook_plugins.clients._patch.file_text", pytest.fail)
    assert patched("*** Update File: a.py", "@@", "-a", "+A")[0].writes() == (f"{project}/a.py",)


def test_codex_s_exit_code_is_that_of_the_call_s_own_record(project):
    def record(call, code, output=""):
        item = {"id": call, "aggregated_output": output, "exit_code": code}
        return json.dumps({"payload": {"item": item}}, separators=(",", ":")) + "\n"

    rollout = project / "rollout.jsonl"
    rollout.write_text(record("a", 3) + record("b", 0, record("a", 0)) + '{"id":"a", "half')
    for path, code in ((str(rollout), 3), (None, None)):
        [event] = request_for("codex", sample("codex", "after", tool_use_id="a", transcript_path=path)).events
        assert event.exit_code == code


@pytest.mark.parametrize(("more", "code"), [({}, 0), ({"backgroundTaskId": "b"}, None)])
def test_a_command_that_claude_code_left_running_has_no_exit_code(more, code):
    payload = sample("claude-code", "after", tool_response={"stdout": "Exit code 1", "stderr": "", **more})
    assert request_for("claude-code", payload).events[0].exit_code == code
