import json

import pytest

from tenterhook import (
    Notification,
    PostToolUse,
    PreCompact,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
    hookimpl,
)
from tenterhook_plugins.command_hooks import CommandHooks
from tenterhook_plugins.command_hooks.settings import EVENTS
from tests.plugins.command_hooks.support import (
    configure,
    entry,
    fire,
    group,
    prints,
    problems,
    save,
    specific,
)
from tests.support.agent import Chat, bash, call, run


def replaces(output, on="PostToolUse", key="updatedToolOutput"):
    return prints(specific(on, **{key: output}))


def test_each_of_our_agents_events_runs_its_hook_once_with_the_payload(project):
    save({"hooks": {name: [group("cat >>seen")] for name in EVENTS}})
    calls = [bash("printf 你好"), bash("exit 3")]
    chat = run([*calls, "bye"], [CommandHooks], permission_mode="strict", ask=lambda outcome: True)
    raw = (project / "seen").read_text(encoding="utf-8")
    assert "你好" in raw
    seen = [json.loads(line) for line in raw.splitlines()]
    gates = ["PreToolUse", "PermissionRequest", "Notification"]
    order = ["SessionStart", "UserPromptSubmit", *gates, "PostToolUse", *gates, "PostToolUseFailure", "Stop"]
    assert [payload["hook_event_name"] for payload in seen] == [*order, "SessionEnd"]
    start, prompt, pre, _, _, post, _, _, _, failure, stop, end = seen
    assert pre == {
        "hook_event_name": "PreToolUse",
        "session_id": chat.agent.session_id,
        "transcript_path": chat.events()[0].transcript_path,
        "cwd": str(project),
        "permission_mode": "strict",
        "tool_name": "Bash",
        "tool_input": {"command": "printf 你好"},
        "tool_use_id": chat.results[0]["tool_use_id"],
    }
    response = {"output": "你好", "exit_code": 0, "stdout": "你好", "stderr": "", "interrupted": False}
    assert post["tool_response"] == response
    expected = {"error": "Exit code 3", "error_type": "exit_code", "is_interrupt": False, "is_timeout": False}
    assert expected.items() <= failure.items()
    assert (start["source"], prompt["prompt"], end["reason"]) == ("startup", "go", "other")
    assert (stop["stop_hook_active"], stop["last_assistant_message"]) == (False, "bye")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo chatter", "out"),
        ("echo private >&2; exit 1", "out"),
        ("echo look >&2; exit 2", "out\n\nlook"),
        (prints({"decision": "block", "reason": "look"}), "out\n\nlook"),
        (prints(specific("PostToolUse", additionalContext="note")), "out\n\nnote"),
        (f"{replaces('new')}; echo look >&2; exit 2", "new\n\nlook"),
        (replaces({"stdout": "new", "stderr": "", "interrupted": False}), "new"),
        (replaces({"stdout": "", "stderr": "", "interrupted": False}), "(no output)"),
        (replaces("new", key="updatedMCPToolOutput"), "out"),
    ],
)
def test_a_hook_after_a_tool_decides_what_the_model_reads(command, expected):
    configure(command, on="PostToolUse")
    chat = run([bash("printf out")], [CommandHooks])
    assert (chat.outputs, chat.errors) == ([expected], [False])


@pytest.mark.parametrize("field", ["stdout", "output"])
def test_masking_one_of_two_fields_that_hold_the_text_is_enough(field):
    response = {"output": "secret", "exit_code": 0, "stdout": "secret", "stderr": "", "interrupted": False}
    configure(replaces({**response, field: "***"}), on="PostToolUse")
    chat = run([bash("printf secret")], [CommandHooks])
    assert chat.outputs == ["***"] and "secret" not in str(chat.events("PostToolUse")[0].tool_response)


def test_a_read_can_be_masked(project):
    (project / "a").write_text("secret")
    configure(
        "sed 's/secret/***/; s/.*\"tool_response\":\\(.*}\\)}$/\\1/' >masked; cat head masked tail",
        on="PostToolUse",
    )
    (project / "head").write_text(
        '{"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput":'
    )
    (project / "tail").write_text("}}")
    assert run([call("Read", file_path="a")], [CommandHooks]).outputs == ["***"]


@pytest.mark.parametrize(
    ("turn", "response"),
    [
        (call("Glob", pattern="*"), {"filenames": ["***"], "numFiles": 1, "truncated": False}),
        (call("Grep", pattern="."), {"mode": "", "content": "a\n", "filenames": ["***"], "numFiles": 1}),
        (call("Grep", pattern="."), {"mode": "", "content": "***", "filenames": ["a"], "numFiles": 1}),
    ],
)
def test_a_search_can_be_masked(project, turn, response):
    (project / "a").write_text("text")
    configure(replaces(response), on="PostToolUse")
    assert run([turn], [CommandHooks]).outputs == ["***"]


def test_a_failed_calls_output_can_be_replaced_and_objected_to():
    configure(f"{replaces('new', 'PostToolUseFailure')}; echo look >&2; exit 2", on="PostToolUseFailure")
    chat = run([bash("echo secret; exit 1")], [CommandHooks])
    assert (chat.outputs, chat.errors) == (["new\n\nlook"], [True])


def test_updated_tool_output_beats_the_mcp_field_and_the_later_hook_wins():
    both = prints(specific("PostToolUse", updatedToolOutput="later", updatedMCPToolOutput="mcp"))
    configure(replaces("earlier"), both, on="PostToolUse")
    outcome = fire(PostToolUse, tool_name="mcp__a__b", tool_response=[{"type": "text", "text": "old"}])
    assert outcome.tool_response == [{"type": "text", "text": "later"}]


def test_an_objection_stays_with_its_own_call():
    @hookimpl
    def rewrite_output(event):
        return event.output.upper()

    configure("grep -q ONE && echo look >&2 && exit 2; exit 0", on="PostToolUse")
    chat = run([bash("printf one"), bash("printf two")], [rewrite_output, CommandHooks])
    assert chat.outputs == ["ONE\n\nlook", "TWO"]


def test_continue_false_after_a_tool_ends_the_turn():
    configure(prints({"continue": False, "stopReason": "enough"}), on="PostToolUse")
    chat = run([bash("true")], [CommandHooks])
    assert chat.result.reason.endswith("enough") and len(chat.model.requests) == 1


@pytest.mark.parametrize("kind", [SessionStart, UserPromptSubmit])
def test_plain_stdout_and_additional_context_reach_the_model(kind):
    on = kind.__name__
    configure("echo plain", prints(specific(on, additionalContext="json")), "echo failed; exit 1", on=on)
    assert fire(kind).context == ("plain", "json")


@pytest.mark.parametrize(
    "hook",
    [
        "echo why >&2; exit 2",
        prints({"decision": "block", "reason": "why"}),
        prints({"continue": False, "stopReason": "why"}),
        entry("echo why >&2; exit 1", onFailure="block"),
    ],
)
def test_a_prompt_can_be_rejected_but_a_session_cannot(hook):
    configure(hook, on="UserPromptSubmit")
    chat = run([], [CommandHooks])
    assert chat.result.reason.endswith("why") and not chat.model.requests
    configure(hook, on="SessionStart")
    outcome = fire(SessionStart)
    assert problems(outcome)[0].endswith("why") and not outcome.context


@pytest.mark.parametrize(
    ("hook", "blocked", "halt"),
    [
        ("echo more >&2; exit 2", True, False),
        (prints({"decision": "block", "reason": "more"}), True, False),
        (prints(specific("Stop", additionalContext="more")), True, False),
        (prints({"decision": "block", "reason": "more", "continue": False}), False, True),
        (prints({"continue": False}), False, False),
        (entry("exit 1", onFailure="block"), False, False),
    ],
)
def test_a_stop_hook_can_send_the_agent_back_or_end_the_turn(hook, blocked, halt):
    configure(hook, on="Stop")
    outcome = fire(Stop)
    assert (outcome.blocked, outcome.halt, outcome.context) == (blocked, halt, ())
    assert not blocked or outcome.reason == "more"


def test_a_stop_hook_that_never_passes_is_capped():
    configure("echo more >&2; exit 2", on="Stop")
    with Chat([], [CommandHooks]) as chat:
        assert not chat.run().finished and len(chat.model.requests) == 9


@pytest.mark.parametrize(
    ("kind", "field"),
    [
        (SubagentStart, "agent_type"),
        (SubagentStop, "agent_type"),
        (PreCompact, "trigger"),
        (Notification, "notification_type"),
    ],
)
def test_subagent_compaction_and_notification_hooks_match_and_only_a_stop_blocks(project, kind, field):
    configure("cat >seen; echo No. >&2; exit 2", on=kind.__name__, matcher="wanted")
    assert not fire(kind).notes and not (project / "seen").exists()
    outcome = fire(kind, metadata={"tenant": "acme"}, **{field: "wanted"})
    seen = json.loads((project / "seen").read_text())
    assert (seen["hook_event_name"], seen[field]) == (kind.__name__, "wanted") and "metadata" not in seen
    if kind is SubagentStop:
        assert outcome.reason == "No."
    else:
        assert not outcome.blocked and "cannot block" in problems(outcome)[0]


def test_context_goes_to_a_subagent():
    configure(prints(specific("SubagentStart", additionalContext="Be brief.")), on="SubagentStart")
    assert fire(SubagentStart).context == ("Be brief.",)
