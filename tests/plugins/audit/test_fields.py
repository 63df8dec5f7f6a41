"""Metadata, shadowed plugins, and kinds of event that the log has never heard of."""

import json

import pytest

from tenterhook import Event, Hooks, PreToolUse, SubagentStop, UserPromptSubmit, hookimpl, hookspec
from tenterhook_plugins import log, summary
from tenterhook_plugins.audit import Audit
from tests.plugins.audit.support import enable, json_lines, log_path, records, rows, totals
from tests.support.cli import cli
from tests.support.plugins import bash, plugin, write
from tests.support.secrets import KEY

BLOCKS_ACME = "@hookimpl\ndef pre_tool_use(event):\n    return 'Unpaid.' if event.metadata else None"


def test_metadata_is_recorded_masked_and_replayed(home):
    Hooks([Audit]).dispatch(bash(metadata={"tenant": "acme", "request": KEY}))
    assert records()[0]["metadata"] == {"tenant": "acme", "request": "[MASKED:github-token]"}
    enable(home, BLOCKS_ACME)
    assert [change["reason"] for change in json_lines(cli("audit", "replay", "--json"))] == ["Unpaid."]


def test_what_a_shadowed_plugin_would_do_is_recorded_shown_and_replayed(home):
    enable(home, BLOCKS_ACME, "shadow = ['policy']")
    Hooks.load().dispatch(bash("ls", metadata={"tenant": "acme"}))
    assert records()[0]["shadow"] == [{"plugin": "policy", "text": "would block: Unpaid."}]
    shown = cli("audit").stdout
    assert rows(shown)[0][1:] == ["pass", "Bash", "ls", "# policy would block: Unpaid."]
    assert totals(shown) == [["Rule", "Plugin", "Shadow", "Latest"], ["-", "policy", "1", "ls"]]
    replayed = cli("audit", "replay").stdout
    assert (
        "policy would block: Unpaid." in replayed
        and "0 would change. Shadowed plugins would act on 1." in replayed
    )


def test_a_value_that_a_neighbouring_field_names_is_masked():
    variables = [{"name": "DB_PASSWORD", "value": "hunter"}, {"name": "PORT", "value": "80"}]
    Hooks([Audit]).dispatch(PreToolUse(tool_name="deploy", tool_input={"env": variables}))
    assert [each["value"] for each in records()[0]["tool_input"]["env"]] == ["[MASKED:password]", "80"]


def test_kinds_of_event_that_the_log_does_not_know_are_recorded(home):
    class PostToolUseReview(Event):
        tool_name: int = 3
        duration_ms: str = "long"

    class Specs:
        @hookspec(firstresult=True, role="gate", on=PostToolUseReview)
        def review(self, event): ...

    class Reviewer:
        tenterhook_hookspecs = Specs

        @hookimpl
        def review(self, event):
            return "No."

    hooks = Hooks([Reviewer, plugin("coach", subagent_stop=lambda event: "More."), Audit, log, summary])
    for event in PostToolUseReview(), SubagentStop():
        assert [note.kind for note in hooks.dispatch(event).notes] == ["block"]
    enable(home)
    shown = cli("audit")
    assert [row[1:3] for row in rows(shown.stdout)] == [
        ["block", "PostToolUseReview"],
        ["block", "SubagentStop"],
    ]
    assert not shown.stderr


@pytest.mark.parametrize("moment", ["9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+14:00", "0001-01-01"])
@pytest.mark.parametrize("command", [[], ["--since", "1d"], ["replay"]])
def test_a_date_that_has_no_local_time_costs_only_its_line(home, moment, command):
    Hooks([Audit]).dispatch(bash(metadata={"tenant": "acme"}))
    [record] = records()
    log_path().write_text(f"{json.dumps({**record, 'time': moment})}\n{json.dumps(record)}\n")
    enable(home, BLOCKS_ACME)
    shown = cli("audit", *command)
    assert shown.exit_code == 0 and "Skipped line 1" in shown.stderr and "Bash" in shown.stdout


def test_a_transcripts_date_that_has_no_local_time_costs_only_its_line(home, project):
    content = [{"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "sudo ls"}}]
    entry = {"type": "assistant", "timestamp": "9999-12-31T23:59:59-12:00", "message": {"content": content}}
    enable(home)
    shown = cli("audit", "replay", str(write(project / "t.jsonl", json.dumps(entry))))
    assert shown.exit_code == 0 and "Skipped line 1" in shown.stderr


def test_a_rewritten_prompt_is_recorded_as_the_model_gets_it():
    Hooks([plugin("mask", rewrite_prompt=lambda event: "new"), Audit]).dispatch(
        UserPromptSubmit(prompt="old")
    )
    [record] = records()
    assert record["rewritten_by"] == ["mask"] and "prompt" not in record and record["first_line"] == "new"
