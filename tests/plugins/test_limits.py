from concurrent.futures import ThreadPoolExecutor

import pytest

from tenterhook import Hooks, PostModelCall, PostToolUse, Stop, TenterhookError, UserPromptSubmit
from tenterhook_plugins.limits import Limits
from tests.support import agent
from tests.support.plugins import bash, plugin, raises, user_config


def judge(event):
    if event.commands("ask"):
        event.ask("?")
    return "no" if event.commands("no") else None


gate = plugin("gate", pre_tool_use=judge)


def decisions(plugins, commands, **fields):
    return [
        Hooks(plugins).dispatch(bash(each, session_id="s", **fields)).decision for each in commands.split()
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_only_calls_that_may_run_are_counted(order):
    plugins = [Limits(max_tool_calls=2), gate][::order]
    assert decisions(plugins, "ls no ask ls ls") == ["pass", "block", "ask", "pass", "block"]
    assert not Hooks(plugins).dispatch(bash(session_id="another")).blocked


def test_a_question_that_the_client_asks_counts():
    assert decisions([Limits(max_tool_calls=1), gate], "ask ls", host="claude-code") == ["ask", "block"]


def test_a_call_that_was_paused_counts_once():
    hooks, call = Hooks([Limits(max_tool_calls=1), gate]), bash("ask", session_id="s", tool_use_id="1")
    with pytest.raises(InterruptedError):
        hooks.dispatch(call, ask=raises(InterruptedError()))
    assert not hooks.dispatch(call, ask=lambda outcome: True).blocked
    assert "max_tool_calls" in hooks.dispatch(bash(session_id="s", tool_use_id="2")).reason


def test_calls_side_by_side_get_exactly_the_budget():
    with ThreadPoolExecutor(8) as pool:
        verdicts = list(pool.map(lambda _: decisions([Limits(max_tool_calls=5)], "ls"), range(40)))
    assert verdicts.count(["pass"]) == 5


def test_tokens_end_the_run_and_the_session_stays_spent():
    with agent.Chat([agent.bash("true")] * 3, [Limits(max_total_tokens=1)]) as chat:
        assert "max_total_tokens" in chat.run().reason and not chat.run("again").finished
    [reply] = chat.events("PostModelCall")
    assert len(chat.model.requests) == 1
    assert f"used {reply.input_tokens + reply.output_tokens:,} tokens" in chat.result.reason


@pytest.mark.parametrize(
    ("between", "runs_again"),
    [
        (PostToolUse(tool_name="Read", tool_input={"file_path": "a"}), False),
        (UserPromptSubmit(source="system"), False),
        (PostToolUse(tool_name="Edit", tool_input={"file_path": "a"}), True),
        (UserPromptSubmit(), True),
    ],
)
def test_a_failing_call_is_refused_until_something_changes(between, runs_again):
    hooks = Hooks([Limits(max_repeats=2)])

    def runs(command):
        return hooks.call_tool(bash(command), raises(OSError())).after is not None

    assert [runs(command) for command in "aabab"] == [True, True, True, False, True]
    hooks.dispatch(between)
    assert runs("a") == runs_again


@pytest.mark.parametrize("line", ["max_repeats = 0", "max_tool_calls = -1", "max_total_tokens = 'many'"])
def test_a_wrong_limit_is_a_config_error(home, line):
    user_config(home, f"enable = ['limits']\n[plugins.limits]\n{line}")
    with pytest.raises(TenterhookError, match=line.split()[0]):
        Hooks.load()


def test_a_call_can_be_resumed_in_a_session_with_no_count_yet():
    call = bash("ask", session_id="s", tool_use_id="1")
    question = Hooks([gate]).dispatch(call)
    outcome = Hooks([Limits(max_tool_calls=1), gate]).dispatch(call, resume=question, approved=True)
    assert (outcome.decision, outcome.errors) == ("allow", ())


@pytest.mark.parametrize(("tokens", "notices"), [(None, 1), (0, 1), (5, 0)])
def test_a_token_budget_that_the_host_cannot_count_is_reported_once(tokens, notices):
    hooks = Hooks([Limits(max_total_tokens=100)])
    if tokens is not None:
        hooks.dispatch(PostModelCall(session_id="s", input_tokens=tokens))
    events = [Stop(session_id="s"), bash(session_id="s"), bash(session_id="s")]
    said = [notice for event in events for notice in hooks.dispatch(event).notices]
    assert len(said) == notices and all("max_total_tokens limits nothing" in notice for notice in said)
