import itertools
import json
import signal
from types import SimpleNamespace

import pytest

from tenterhook import Block, TenterhookError, hookimpl
from tests.support.agent import Chat, bash, blocks, call, offering, press_ctrl_c, run, together, use


def test_events_come_in_order_and_say_where_they_are_from(project):
    chat = run([bash("true")])
    names = "SessionStart UserPromptSubmit PreToolUse PostToolUse Stop SessionEnd"
    assert [event.hook_event_name for event in chat.events()] == names.split()
    assert {(e.host, e.session_id, e.cwd, e.project_dir) for e in chat.events()} == {
        ("tenterhook", chat.agent.session_id, str(project), str(project))
    }
    stop = chat.events("Stop")[0]
    assert (stop.last_assistant_message, len(stop.messages)) == ("done", 4)


def test_a_blocked_call_is_an_error_result_and_its_neighbours_run(project):
    @hookimpl
    def pre_tool_use(event):
        return "Not that one." if "two" in event.tool_input["command"] else None

    chat = run([together(bash("echo one"), bash("touch two"), bash("echo three"))], [pre_tool_use])
    assert (chat.outputs, chat.errors) == (["one\n", "Not that one.", "three\n"], [False, True, False])
    assert len(chat.events("PreToolUse")) == 3
    assert not (project / "two").exists()


@pytest.mark.parametrize(
    ("turn", "complaint"),
    [
        (call("Bash"), "'command' is a required property"),
        (bash("touch ran", extra=1), "'extra' was unexpected"),
        (bash(7), "command: 7 is not of type 'string'"),
        (bash(["touch ran"]), "is not of type 'string'"),
        (bash("touch ran\0"), "NUL"),
        (call("Read", file_path="a\0b"), "NUL"),
        (call("Shell", command="touch ran"), "The tools are: Bash, Read, Write, Edit, Glob, Grep"),
    ],
)
def test_a_malformed_call_fails_before_any_gate_and_its_neighbours_run(turn, complaint, project):
    chat = run([together(bash("true"), turn, bash("true"))])
    assert chat.errors == [False, True, False]
    assert complaint in chat.outputs[1]
    assert len(chat.events("PreToolUse")) == 2
    [failure] = chat.events("PostToolUseFailure")
    assert failure.error_type == ("unknown_tool" if turn["tool"] == "Shell" else "invalid_input")
    assert not (project / "ran").exists()


def test_input_is_checked_again_after_a_rewrite(project):
    @hookimpl
    def rewrite_input():
        return {"command": ["touch ran"]}

    assert "made the input invalid" in use(bash("true"), [rewrite_input])
    assert not (project / "ran").exists()


def test_a_rewrite_runs_but_history_keeps_the_models_own_call():
    @hookimpl
    def rewrite_input():
        return {"command": "echo rewritten"}

    chat = run([bash("echo original")], [rewrite_input])
    assert chat.outputs == ["rewritten\n"]
    assert blocks(chat.model.requests[1], "tool_use")[0]["input"] == {"command": "echo original"}


def test_hooks_see_absolute_paths(project, home):
    chat = run([call("Read", file_path="sub/../a"), call("Grep", pattern="x", path="~")])
    first, second = chat.events("PreToolUse")
    assert (first.tool_input["file_path"], second.tool_input["path"]) == (str(project / "a"), str(home))


@pytest.mark.parametrize("guard", [lambda: False, lambda: 1 / 0])
def test_a_broken_guard_denies(guard, project):
    plugin = SimpleNamespace(pre_tool_use=hookimpl(guard))
    assert use(bash("touch ran"), [plugin]).startswith("ERROR")
    assert not (project / "ran").exists()


def test_a_broken_observer_only_warns():
    @hookimpl
    def observe():
        raise RuntimeError("boom")

    chat = run([bash("echo hi")], [observe])
    assert (chat.outputs, chat.result.finished) == (["hi\n"], True)
    assert "boom" in chat.notes[0]


@pytest.mark.parametrize(("ask", "ran"), [(None, False), (lambda _: False, False), (lambda _: True, True)])
def test_strict_mode_runs_only_what_the_person_approves(ask, ran, project):
    run([bash("touch ran")], permission_mode="strict", ask=ask)
    assert (project / "ran").exists() == ran


def test_a_rejected_prompt_and_its_context_are_never_sent():
    @hookimpl
    def user_prompt_submit(event):
        event.add_context(f"about {event.prompt}")
        return "No secrets." if "secret" in event.prompt else None

    @hookimpl
    def session_start(event):
        event.add_context("house rules")

    with Chat([], [user_prompt_submit, session_start]) as chat:
        assert "No secrets." in chat.run("a secret").reason
        chat.run("hello")
    [request] = chat.model.requests
    assert [block["text"] for block in blocks(request)] == ["hello", "house rules", "about hello"]


def test_feedback_survives_shortening_inside_the_result():
    @hookimpl
    def post_tool_use(event):
        event.add_context("a hint")
        return "an objection"

    assert use(bash("seq 1000"), [post_tool_use], max_output=20).endswith("an objection\n\na hint")


def test_a_stop_result_becomes_a_user_message():
    @hookimpl
    def stop(event):
        return None if event.stop_hook_active else "Run the tests."

    chat = run(["first", "second"], [stop])
    assert (chat.result.text, chat.result.finished) == ("second", True)
    assert chat.model.requests[1]["messages"][-1]["content"] == [{"type": "text", "text": "Run the tests."}]


def test_a_stop_hook_that_never_passes_is_capped_for_each_prompt():
    @hookimpl
    def stop():
        return "More."

    with Chat(itertools.cycle([call("Read", file_path="none"), "there"]), [stop]) as chat:
        assert not chat.run().finished
        assert not chat.run().finished
    assert [event.stop_hook_active for event in chat.events("Stop")] == [False, *[True] * 8] * 2


def test_turns_are_capped_and_the_conversation_can_go_on():
    with Chat([bash("true")] * 3, max_turns=3) as chat:
        assert "max_turns" in chat.run().reason
        assert chat.run("carry on").finished


def test_a_halt_ends_the_turn_and_answers_the_other_calls(project):
    @hookimpl
    def pre_tool_use():
        return Block("Out of budget.", halt=True)

    with Chat([together(bash("true"), bash("touch ran"))], [pre_tool_use]) as chat:
        assert "Out of budget." in chat.run().reason
        chat.run("again")
    assert chat.errors == [True, True]
    assert not (project / "ran").exists()


def test_ctrl_c_in_the_second_of_three_commands(project):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
    turn = together(bash("echo one"), bash(f"sleep 0.1; {press_ctrl_c()}; sleep 30"), bash("touch three"))
    with Chat([turn]) as chat:
        with pytest.raises(KeyboardInterrupt):
            chat.run()
        assert chat.run("carry on").finished
    *results, text = chat.model.requests[-1]["messages"][-1]["content"]
    assert [result.get("is_error", False) for result in results] == [False, True, True]
    assert (results[0]["content"], text["text"]) == ("one\n", "carry on")
    [failure] = chat.events("PostToolUseFailure")
    assert (failure.is_interrupt, failure.is_timeout) == (True, False)
    assert not (project / "three").exists()


@pytest.mark.parametrize("hook", ["session_start", "agent_tools", "pre_tool_use", "rewrite_output", "stop"])
def test_ctrl_c_in_a_hook_leaves_the_conversation_usable(hook):
    presses = [KeyboardInterrupt()]

    def interrupted():
        if presses:
            raise presses.pop()

    with Chat([bash("echo sec''ret")], [SimpleNamespace(**{hook: hookimpl(interrupted)})]) as chat:
        with pytest.raises(KeyboardInterrupt):
            chat.run()
        assert chat.run("carry on").finished
    if hook == "rewrite_output":
        assert "secret" not in json.dumps(chat.model.requests)


def test_a_surrogate_in_a_prompt_is_scrubbed():
    with Chat([]) as chat:
        assert chat.run("caf\udce9").finished
    assert blocks(chat.model.requests[0])[0]["text"] == "caf\\udce9"


def test_plugins_tools_go_through_the_hooks():
    def add(a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    async def shout(text: str) -> str:
        """Shout."""
        return text.upper()

    def crash() -> str:
        """Fail."""
        raise RuntimeError("boom")

    echo = SimpleNamespace(
        name="echo", description="Echo.", input_schema={"type": "object"}, call=lambda x: x
    )
    turn = together(
        call("add", a=2), call("shout", text="hi"), call("echo", x=None), call("add", a="2"), call("crash")
    )
    chat = run([turn], [offering(add, shout, echo, crash)])
    assert chat.outputs[:3] == ["3", "HI", '{"x": null}']
    assert chat.errors == [False, False, False, True, True]
    assert [event.tool_name for event in chat.events("PreToolUse")] == ["add", "shout", "echo", "crash"]
    assert chat.model.requests[0]["tools"][6]["description"] == "Add two numbers."


def test_a_bad_tool_costs_only_itself():
    def tool(name, **schema):
        return SimpleNamespace(name=name, description="", input_schema={"type": "object", **schema}, call=str)

    def undocumented(a: int): ...

    bad = [tool("Bash"), tool("a.b"), tool("root", anyOf=[{}]), tool("wrong", required=3), undocumented, 7]
    chat = run([call("good")], [offering(*bad, tool("good"))])
    assert chat.errors == [False]
    assert [note.split()[2] for note in chat.notes] == ["Bash", "a.b", "root", "wrong", "undocumented", "7"]


@pytest.mark.parametrize(
    "options", [{"max_turn": 3}, {"max_turns": 0}, {"permission_mode": "Strict"}, {"cwd": "no"}]
)
def test_a_wrong_argument_is_refused(options):
    with pytest.raises(TenterhookError):
        Chat([], **options)
