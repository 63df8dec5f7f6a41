"""Whatever hooks print or settings hold: nothing raises, and no block turns into a pass."""

import json
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

import tenterhook
from tenterhook_plugins.command_hooks import runner
from tenterhook_plugins.command_hooks.reply import HookOutput
from tenterhook_plugins.command_hooks.settings import EVENTS
from tests.plugins.command_hooks.support import before, entry, fire, group, problems, save, specific

WORDS = ["allow", "deny", "ask", "defer", "approve", "block", "", " ", "\udcff", "\0", *EVENTS]
TOP = ["continue", "stopReason", "systemMessage", "decision", "reason", "permissionDecision"]
INNER = [
    *("additionalContext", "permissionDecision", "permissionDecisionReason", "updatedInput", "decision"),
    *("updatedToolOutput", "updatedMCPToolOutput", "behavior", "message", "interrupt", "stdout", "output"),
]
RESPONSE = {"output": "old", "stdout": "old", "stderr": ""}

text = st.sampled_from(WORDS) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | text,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(INNER), inner, max_size=3),
    max_leaves=4,
)
tops = st.dictionaries(st.sampled_from(TOP), values, max_size=2)
inners = st.dictionaries(st.sampled_from(INNER), values, max_size=3)
statuses = st.sampled_from([0, 0, 0, 1, 2, 127, -9])


def encoded(value):
    return json.dumps(value).encode()


def endings(on, status=statuses):
    answers = st.builds(lambda top, inner: encoded(top | specific(on, **inner)), tops, inners)
    noisy = st.builds(bytes.__add__, st.binary(max_size=3), answers)
    stdout = answers | noisy | st.binary() | values.map(encoded) | st.just(b'{"a":' * 5000)
    return st.builds(HookOutput, status, stdout, st.binary(max_size=5), st.sampled_from([False] * 9 + [True]))


def outcome_of(on, finished):
    async def run(argv, *_):
        return finished[int(argv[-1])]

    save({"hooks": {on: [group(*map(str, range(len(finished))))]}})
    fields = {"tool_name": "mcp__a__b"} if EVENTS[on] == "tool_name" else {}
    fields |= {"tool_response": RESPONSE} if on == "PostToolUse" else {}
    with mock.patch.object(runner, "_run_command", run):
        return fire(getattr(tenterhook, on), **fields)


@settings(max_examples=80)
@given(st.data(), st.sampled_from(list(EVENTS)))
def test_nothing_that_hooks_print_breaks_the_plugin(data, on):
    assert not outcome_of(on, data.draw(st.lists(endings(on), min_size=1, max_size=2))).errors


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["UserPromptSubmit", "PreToolUse", "PermissionRequest"]), text, statuses)
def test_no_block_turns_into_a_pass(data, on, reason, status):
    answers = [{"decision": "block", "reason": reason}]
    if on == "PreToolUse":
        answers += [
            {"decision": "approve", **specific(permissionDecision="deny", permissionDecisionReason=reason)}
        ]
        answers += [{"decision": "block", **specific(permissionDecision="allow")}]
    if on == "PermissionRequest":
        answers += [specific(on, decision={"behavior": "deny", "message": reason})]
    in_json = st.sampled_from(answers).map(lambda answer: HookOutput(status, encoded(answer)))
    refusal = data.draw(in_json | endings(on, st.just(2)))
    others = data.draw(st.lists(endings(on), max_size=2))
    outcome = outcome_of(on, data.draw(st.permutations([refusal, *others])))
    assert outcome.decision == "block" and not outcome.errors


@given(tops, inners, st.sampled_from([b"", b"hello\n"]), st.sampled_from([b"", b"\nbye", b"{}"]))
def test_a_deny_that_is_not_obeyed_is_reported(top, inner, head, tail):
    stdout = head + encoded(top | specific(**inner | {"permissionDecision": "deny"})) + tail
    outcome = outcome_of("PreToolUse", [HookOutput(0, stdout)])
    assert outcome.decision == "block" or "its answer is ignored" in problems(outcome)[0]


@given(
    st.dictionaries(st.sampled_from(["type", "command", "args", "if", "timeout", "onFailure"]), values),
    values | st.text("Bash(*)|?[\\ ", max_size=8),
    values,
)
def test_no_entry_costs_its_neighbours(fields, matcher, junk):
    async def run(argv, *_):
        return HookOutput(2 if argv[-1] == "the guard" else 0)

    groups = [
        junk,
        group(entry("tenterhook") | fields, matcher=matcher),
        {"hooks": [junk, entry("the guard")]},
    ]
    save({"env": junk, "hooks": {"Stop": junk, "PreToolUse": groups}})
    with mock.patch.object(runner, "_run_command", run):
        outcome = before()
    assert "the guard" in outcome.reason and not outcome.errors
