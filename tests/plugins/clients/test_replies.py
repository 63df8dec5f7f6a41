"""From outcomes to what each client is told."""

import json

import pytest

from tenterhook import Block
from tests.support.clients import (
    answer,
    bash,
    denial,
    every_host,
    exit_of,
    failure,
    goes_on,
    hook,
    sample,
)

rewrite = hook("rewrite_input", lambda event: {"command": f"nice {event.tool_input['command']}"})
ask = hook("pre_tool_use", lambda event: event.ask("it publishes"))
allow = hook("pre_tool_use", lambda event: event.allow("known"))
shout = hook("rewrite_output", lambda event: event.output.upper())
never_done = hook("stop", lambda event: "Not yet.")


def specific(reply):
    return {key: value for key, value in reply["hookSpecificOutput"].items() if key != "hookEventName"}


@every_host
@pytest.mark.parametrize("kind", ["before", "after", "prompt", "stop"])
def test_a_pass_says_nothing(host, kind):
    assert answer(host, sample(host, kind)) == {}


@every_host
@pytest.mark.parametrize("result", ["No.", Block("No.", halt=True)])
def test_a_block_wins_and_may_halt(host, result):
    reply = answer(host, bash(host, "ls"), rewrite, allow, hook("pre_tool_use", lambda event: result))
    assert denial(host, reply) == "No."
    assert reply.get("continue", True) == (result == "No." or host == "codex")


def test_claude_code_asks_about_the_final_input():
    assert specific(answer("claude-code", bash("claude-code", "ls"), ask, rewrite)) == {
        "permissionDecision": "ask",
        "permissionDecisionReason": "it publishes",
        "updatedInput": {"command": "nice ls"},
    }


@pytest.mark.parametrize("host", ["codex", "gemini"])
@pytest.mark.parametrize("plugins", [[ask], [ask, rewrite], [allow, ask, rewrite]])
def test_a_question_is_a_block_in_a_client_that_cannot_ask(host, plugins):
    reason = denial(host, answer(host, bash(host, "ls"), *plugins))
    if host == "codex" and rewrite in plugins:  # the question is about the call that the model makes next
        reason = denial(host, answer(host, bash(host, reason.splitlines()[-1]), *plugins))
    assert "it publishes" in reason and "approval" in reason


@every_host
def test_only_claude_code_hears_a_bare_allow(host):
    assert ("allow" in json.dumps(answer(host, bash(host, "ls"), allow))) == (host == "claude-code")


@pytest.mark.parametrize(("host", "key"), [("claude-code", "updatedInput"), ("gemini", "tool_input")])
def test_a_rewrite_approves_nothing(host, key):
    reply = answer(host, bash(host, "ls"), rewrite)
    assert list(reply) == ["hookSpecificOutput"] and specific(reply) == {key: {"command": "nice ls"}}


def test_geminis_rewrite_has_its_own_names_and_keeps_the_folder(project):
    payload = sample("gemini", "before", tool_input={"command": "ls", "dir_path": "sub"})
    plugin = hook("rewrite_input", lambda event: {"command": event.cwd, "run_in_background": True})
    expected = {"command": str(project / "sub"), "is_background": True, "dir_path": "sub"}
    assert specific(answer("gemini", payload, plugin)) == {"tool_input": expected}


def test_codex_hands_a_rewrite_to_the_model_and_judges_the_retry_as_it_is():
    seen = []
    observer = hook(
        "observe", lambda event: seen.append((event.outcome.decision, event.tool_input["command"]))
    )
    replies = [
        answer("codex", bash("codex", line), rewrite, observer) for line in ("ls", "nice ls", "nice ls")
    ]
    assert denial("codex", replies[0]).endswith("\nnice ls") and replies[1] == {}
    assert seen == [("block", "nice ls"), ("pass", "nice ls"), ("block", "nice nice ls")]


def test_codexs_retry_still_meets_the_gates():
    answer("codex", bash("codex", "ls"), rewrite)
    gate = hook("pre_tool_use", lambda event: "No.")
    assert denial("codex", answer("codex", bash("codex", "nice ls"), rewrite, gate)) == "No."


def test_codex_is_not_trusted_with_a_rewrite_that_a_plugin_allowed():
    assert denial("codex", answer("codex", bash("codex", "ls"), rewrite, allow)).endswith("\nnice ls")


@pytest.mark.parametrize(
    ("kind", "changes", "name"),
    [
        ("before", {}, "pre_tool_use"),
        ("before", {"hook_event_name": "PermissionRequest"}, "permission_request"),
        ("after", {}, "rewrite_output"),
        ("prompt", {}, "user_prompt_submit"),
        ("stop", {}, "stop"),
    ],
)
def test_whatever_guards_in_codex_is_said_by_exit_status(kind, changes, name):
    payload = sample("codex", kind, **changes)
    assert exit_of("codex", payload, hook(name, lambda event: "This.")) == (2, "This.")
    assert exit_of("codex", payload, hook(name, lambda event: None)) == (0, "")


def test_an_objection_follows_the_result_that_codex_replaces():
    plugins = hook("rewrite_output", lambda event: "clean"), hook("post_tool_use", lambda event: "Lint it.")
    assert exit_of("codex", sample("codex", "after"), *plugins) == (2, "clean\n\nLint it.")


def test_a_notice_that_comes_with_a_block_in_codex_is_shown_once_with_the_next_reply():
    gate = hook("pre_tool_use", lambda event: event.notify("For the person.") or "No.")
    for _ in range(2):
        assert exit_of("codex", bash("codex", "ls"), gate) == (2, "No.")
    assert answer("codex", sample("codex", "stop")) == {"systemMessage": "[plugin] For the person."}
    assert answer("codex", sample("codex", "stop")) == {}


def test_a_notice_comes_with_the_reason_for_a_prompt_that_codex_rejects():
    gate = hook("user_prompt_submit", lambda event: event.notify("For the person.") or "No.")
    assert exit_of("codex", sample("codex", "prompt"), gate) == (2, "No.\n[plugin] For the person.")


@pytest.mark.parametrize(
    ("kind", "plugin"),
    [
        ("before", hook("pre_tool_use", lambda event: "No.")),
        ("before", rewrite),
        ("after", shout),
        ("prompt", hook("user_prompt_submit", lambda event: "No.")),
    ],
)
def test_gemini_gets_status_2_as_well_unless_the_entry_keeps_bash_quiet(kind, plugin, monkeypatch):
    payload = sample("gemini", kind)
    monkeypatch.delenv("BASH_ENV", raising=False)
    reply = answer("gemini", payload, plugin)
    assert exit_of("gemini", payload, plugin)[0] == 2 and exit_of("gemini", payload)[0] == 0
    monkeypatch.setenv("BASH_ENV", "")
    assert exit_of("gemini", payload, plugin)[0] == 0 and answer("gemini", payload, plugin) == reply


@pytest.mark.parametrize(
    ("host", "letter", "fitting"),
    [
        ("claude-code", "é", 10_000),
        ("claude-code", "😀", 5_000),
        ("codex", "a", 10_000),
        ("codex", "é", 5_000),
    ],
)
@pytest.mark.parametrize("excess", [0, 1])
def test_the_person_is_told_of_context_that_the_client_cuts(host, letter, fitting, excess):
    text = letter * (fitting + excess)
    reply = answer(host, sample(host, "after"), hook("post_tool_use", lambda event: event.add_context(text)))
    assert specific(reply) == {"additionalContext": text}
    assert ("only a part of the context from plugin" in reply.get("systemMessage", "")) == bool(excess)


@pytest.mark.parametrize(
    ("plugin", "reason"),
    [
        (
            hook("pre_tool_use", lambda event: "Not b." if event.tool_input["content"] == "b\n" else None),
            "Not b.",
        ),
        (hook("rewrite_input", lambda event: {**event.tool_input, "content": "a\n"}), '"content": "a\\n"'),
    ],
)
def test_one_file_stops_a_whole_patch(plugin, reason):
    text = "*** Begin Patch\n*** Add File: a\n+a\n*** Add File: b\n+b\n*** Add File: c\n+a\n*** End Patch"
    payload = sample("codex", "PreToolUse.apply_patch", tool_input={"command": text})
    assert reason in denial("codex", answer("codex", payload, allow, plugin))
    approve_a = hook("permission_request", lambda e: e.allow() if e.tool_input["content"] == "a\n" else None)
    assert answer("codex", payload | {"hook_event_name": "PermissionRequest"}, approve_a) == {}


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_the_clients_own_question_may_be_answered(host):
    payload = sample(host, "before", hook_event_name="PermissionRequest")
    refuse, approve = (
        hook("permission_request", lambda e: "No."),
        hook("permission_request", lambda e: e.allow()),
    )
    assert specific(answer(host, payload, refuse)) == {"decision": {"behavior": "deny", "message": "No."}}
    assert specific(answer(host, payload, approve)) == {"decision": {"behavior": "allow"}}


def test_permission_request_fires_once_for_a_call():
    seen = []
    plugins = (ask, hook("permission_request", seen.append))
    before = bash("claude-code", "git push")
    request = before | {"hook_event_name": "PermissionRequest"}
    answer("claude-code", before, *plugins), answer("claude-code", request, *plugins)
    assert len(seen) == 1
    answer("claude-code", request, *plugins)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Bash", lambda old: old | {"stdout": "HELLO\nWARN"}),
        ("Read", lambda old: old | {"file": old["file"] | {"content": "ALPHA\nBETA\n"}}),
        ("mcp__demo__lookup", lambda old: [{"type": "text", "text": "ROW: SECRET"}]),
        ("mcp__demo__structured", lambda old: '{"ROW":"SECRET"}'),
    ],
)
def test_claude_code_gets_output_in_the_tools_shape(name, expected):
    payload = sample("claude-code", f"PostToolUse.{name}")
    reply = answer("claude-code", payload, shout)
    assert specific(reply) == {"updatedToolOutput": expected(payload["tool_response"])}


def test_the_person_is_told_what_claude_code_cannot_replace():
    reply = answer("claude-code", sample("claude-code", "PostToolUseFailure.Bash"), shout)
    assert list(reply) == ["systemMessage"] and "sees the original" in reply["systemMessage"]


@pytest.mark.parametrize("host", ["codex", "gemini"])
@pytest.mark.parametrize(("new", "shown"), [("clean", "clean"), (" ", "(no output)")])
def test_a_block_replaces_the_output_in_codex_and_gemini(host, new, shown):
    reply = answer(host, sample(host, "after"), hook("rewrite_output", lambda event: new))
    wrapped = f"<untrusted_context>\n{shown}\n</untrusted_context>"
    assert reply == (
        {"decision": "block", "reason": shown} if host == "codex" else {"decision": "deny", "reason": wrapped}
    )


@every_host
def test_an_objection_leaves_the_output_in_place(host):
    reply = answer(host, sample(host, "after"), hook("post_tool_use", lambda event: "Lint it."))
    if host == "claude-code":
        assert reply == {"decision": "block", "reason": "Lint it."}
    else:
        assert "decision" not in reply and specific(reply) == {"additionalContext": "Lint it."}


def test_gemini_gets_a_calls_context_with_its_result():
    plugin = hook("pre_tool_use", lambda event: event.add_context("Careful."))
    assert answer("gemini", sample("gemini", "before"), plugin) == {}
    assert specific(answer("gemini", sample("gemini", "after"), plugin)) == {"additionalContext": "Careful."}
    assert answer("gemini", sample("gemini", "after"), plugin) == {}


@every_host
def test_a_prompt_is_rejected(host):
    reply = answer(host, sample(host, "prompt"), hook("user_prompt_submit", lambda event: "Has a key."))
    assert reply == {"decision": "deny" if host == "gemini" else "block", "reason": "Has a key."}


@every_host
def test_notices_name_their_plugin_and_cannot_move_the_cursor(host):
    reply = answer(host, bash(host, "ls"), hook("observe", lambda event: event.notify("\x1b[2Jhi")))
    assert reply == {"systemMessage": "[plugin] \\x1b[2Jhi"}


@every_host
@pytest.mark.parametrize(
    "stop", [lambda e: e.add_context("By the way."), lambda e: 1 / 0, lambda e: Block("Stuck.", halt=True)]
)
def test_only_a_block_keeps_the_agent_working(host, stop):
    assert not goes_on(answer(host, sample(host, "stop"), hook("stop", stop)))


@every_host
def test_continuations_are_capped_for_each_prompt(host):
    for _ in range(2):
        answer(host, sample(host, "prompt"), never_done)
        for attempt in range(8):
            # Gemini forgets the flag at any tool call, and submits the feedback like a prompt.
            active = attempt > 0 and host != "gemini"
            assert (
                answer(host, sample(host, "stop", stop_hook_active=active), never_done)["reason"]
                == "Not yet."
            )
            if host == "gemini":
                rejecter = hook("user_prompt_submit", lambda event: "Not the person's prompt.")
                assert answer(host, sample(host, "prompt", prompt="Not yet."), rejecter) == {}
        last = answer(host, sample(host, "stop", stop_hook_active=active), never_done)
        assert not goes_on(last) and "unfinished" in last["systemMessage"]


def test_claude_code_is_not_told_twice_why_a_prompt_failed():
    reply = failure("claude-code", sample("claude-code", "prompt"))
    assert reply.keys() == {"decision", "reason"} and "It broke." in reply["reason"]


def test_a_crashed_prompt_guards_message_is_for_the_person():
    reply = answer(
        "claude-code", sample("claude-code", "prompt"), hook("user_prompt_submit", lambda _: 1 / 0)
    )
    assert "ZeroDivisionError" in reply["reason"] and "division by zero" in reply["systemMessage"]


def test_geminis_last_message_leaves_out_the_answers_already_turned_down():
    seen = []
    gate = hook("stop", lambda event: seen.append(event.last_assistant_message) or "Not yet.")
    for answers in ("One.", "One.\nTwo.", "One.\nTwo.\nThree.", "Something else."):
        answer("gemini", sample("gemini", "stop", prompt_response=answers), gate)
    assert seen == ["One.", "Two.", "Three.", "Something else."]


def test_gemini_is_not_kept_working_when_nothing_can_be_counted(home, monkeypatch):
    (home / ".local").write_text("a file where the state's folder belongs")
    monkeypatch.setattr("tempfile.tempdir", str(home / ".local"))  # where state would go next
    assert not goes_on(answer("gemini", sample("gemini", "stop"), never_done))
