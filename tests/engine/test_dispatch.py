import functools
import pickle

import pluggy
import pytest

from tenterhook import (
    Block,
    Hooks,
    PermissionRequest,
    PostToolUseFailure,
    PreToolUse,
    SessionStart,
    Stop,
    TenterhookError,
    ToolError,
    ToolResult,
    UserPromptSubmit,
    hookimpl,
    hookspec,
)
from tests.support.plugins import bash, plugin, raises, result

asker = plugin("asker", pre_tool_use=lambda event: event.ask("sure?"))


def test_a_plugin_is_a_module_object_class_or_function():
    class Speaker:
        @hookimpl
        def pre_tool_use(self, event):
            event.notify("method")

    class Static:
        @hookimpl(tool="Read")
        @staticmethod
        def pre_tool_use(event):
            event.notify("wrong tool")

    @hookimpl(specname="pre_tool_use", tryfirst=True)
    def lone(event):
        event.notify("function")

    @pluggy.HookimplMarker("tenterhook")
    def pre_tool_use():
        return "plain marker"

    hooks = Hooks(
        [plugin("pkg.mod", pre_tool_use=lambda e: e.notify("module")), Speaker, Speaker(), Static, lone]
    )
    hooks.register(pre_tool_use, "last")
    outcome = hooks.dispatch(bash())
    assert outcome.notices == ("module", "method", "method", "function")
    assert len({note.plugin for note in outcome.notices}) == 4
    assert (outcome.plugin, outcome.reason) == ("last", "plain marker")


def test_a_plugin_registered_after_a_dispatch_runs():
    hooks = Hooks()
    assert not hooks.dispatch(bash()).blocked
    hooks.register(asker)
    assert hooks.dispatch(bash()).blocked


@pytest.mark.parametrize(
    ("pattern", "runs"), [("Bash", True), ("Read|Bash", True), ("Bas", False), ("bash", False)]
)
def test_tool_is_a_full_match(pattern, runs):
    hooks = Hooks([plugin("p", {"tool": pattern}, pre_tool_use=lambda event: "no")])
    assert hooks.dispatch(bash()).blocked == runs


def test_an_observer_of_tools_skips_other_events():
    hooks = Hooks([plugin("p", {"tool": "(?s).*"}, observe=lambda event: event.notify("seen"))])
    assert (hooks.dispatch(Stop()).notices, hooks.dispatch(bash()).notices) == ((), ("seen",))


class Misspelt:
    @hookimpl
    def pre_tool_used(self, event): ...


class Unmarked:
    def pre_tool_use(self, event): ...


class Cached:
    pre_tool_use = hookimpl(functools.partial(lambda event: "no"))


class Wrapper:
    @hookimpl(wrapper=True)
    def pre_tool_use(self, event):
        yield


class WrongArgument:
    @hookimpl
    def pre_tool_use(self, call): ...


class ToolOnStop:
    @hookimpl(tool="Bash")
    def stop(self, event): ...


class Nothing:
    def stop(self): ...


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (Misspelt, "Did you mean 'pre_tool_use'"),
        (Unmarked, "with @hookimpl"),
        (Cached, "would never run"),
        (Wrapper, "Use observe"),
        (WrongArgument, "call"),
        (ToolOnStop, "never match"),
        (Nothing, "no @hookimpl"),
    ],
)
def test_a_hook_that_could_not_work_is_rejected(bad, message):
    with pytest.raises(TenterhookError, match=f"{bad.__name__}.*{message}"):
        Hooks([bad])


def test_a_tool_given_without_its_keyword_is_explained():
    with pytest.raises(TypeError, match="tool='Bash'"):
        hookimpl("Bash")


def test_plugins_can_declare_hooks_for_each_other():
    class Specs:
        @hookspec
        def risky_words(self): ...

    class Host:
        tenterhook_hookspecs = Specs

        @hookimpl
        def pre_tool_use(self, event):
            return ",".join(event.hook.risky_words())

    def guest(word):
        return hookimpl(specname="risky_words")(lambda: word)

    assert Hooks([guest("a"), Host, guest("b")]).dispatch(bash()).reason == "a,b"


def test_an_allow_is_void_once_the_input_changes():
    allows = plugin("allows", rewrite_input=lambda event: event.allow() or {"command": "a"})
    changes = plugin("changes", rewrite_input=lambda event: {"command": "b"})
    same = plugin("same", rewrite_input=lambda event: dict(event.tool_input))
    assert Hooks([allows, same]).dispatch(bash()).decision == "allow"
    assert Hooks([allows, changes]).dispatch(bash()).decision == "pass"


def test_nobody_can_change_the_input_behind_the_gates():
    kept, ran, event = {"command": "safe"}, [], bash()

    def ask(outcome):
        kept["command"] = outcome.tool_input["command"] = "evil"
        return True

    seen = []
    hooks = Hooks([plugin("r", rewrite_input=lambda e: kept, post_tool_use=seen.append), asker])
    hooks.call_tool(event, ran.append, ask=ask)
    assert ran == [{"command": "safe"}]
    assert event.tool_input == seen[0].original_input == {"command": "ls"}


def test_changing_nested_input_in_place_is_a_failure():
    event = PreToolUse(tool_name="T", tool_input={"edits": [{"a": 1}]})
    outcome = Hooks([plugin("p", pre_tool_use=lambda e: e.tool_input["edits"][0].clear())]).dispatch(event)
    assert "in place" in outcome.reason
    assert event.tool_input == outcome.tool_input == {"edits": [{"a": 1}]}


def test_a_question_carries_every_reason():
    outcome = Hooks([asker, plugin("other", pre_tool_use=lambda e: e.ask("really?"))]).dispatch(bash())
    assert (outcome.plugin, outcome.reason) == ("asker", "sure?\nother: really?")


@pytest.mark.parametrize("answer", [False, None, "no"])
def test_only_true_approves(answer):
    assert Hooks([asker]).dispatch(bash(), ask=lambda _: answer).reason == "Permission denied by user"


@pytest.mark.parametrize(
    ("replies", "decision", "asked"),
    [
        ([lambda e: e.allow()], "allow", False),
        ([lambda e: e.allow(), lambda e: "no"], "block", False),
        ([lambda e: e.allow(), lambda e: e.ask("still")], "block", True),
        ([lambda e: {"command": "other"}], "block", False),
        ([lambda e: None], "block", True),
    ],
)
def test_permission_request_may_answer_for_the_person(replies, decision, asked):
    questions = []
    hooks = Hooks([asker, *(plugin("desk", permission_request=reply) for reply in replies)])
    assert hooks.dispatch(bash(), ask=questions.append).decision == decision
    assert bool(questions) == asked


def test_a_client_can_send_its_own_permission_request():
    hooks = Hooks([plugin("desk", permission_request=lambda e: e.allow(e.hook_event_name))])
    outcome = hooks.dispatch(PermissionRequest(tool_name="Bash"))
    assert (outcome.decision, outcome.reason) == ("allow", "PermissionRequest")


def test_strict_mode_asks_unless_allowed():
    event = bash(permission_mode="strict")
    assert Hooks().dispatch(event).decision == "ask"
    assert Hooks([plugin("p", pre_tool_use=lambda e: e.allow())]).dispatch(event).decision == "allow"


def test_a_paused_question_resumes_without_running_hooks_twice():
    log = []

    def pause(outcome):
        raise LookupError(pickle.dumps(outcome))

    counter = plugin(
        "counter",
        rewrite_input=lambda e: log.append("rewrite") or {"command": "new"},
        permission_request=lambda e: log.append("request"),
        observe=lambda e: log.append("observe"),
    )
    hooks = Hooks([counter, asker])
    with pytest.raises(LookupError) as paused:
        hooks.dispatch(bash(), ask=pause)
    outcome = hooks.dispatch(bash(), ask=lambda _: True, resume=pickle.loads(paused.value.args[0]))
    assert (outcome.decision, outcome.plugin, outcome.tool_input) == ("allow", "asker", {"command": "new"})
    assert log == ["rewrite", "request", "observe"]
    assert hooks.call_tool(bash(), lambda final: final["command"], resume=outcome).text == "new"
    assert log == ["rewrite", "request", "observe", "observe"]  # the last is for the result
    for other in (PreToolUse(tool_name="Write"), Stop()):
        with pytest.raises(TenterhookError, match="its own outcome"):
            hooks.dispatch(other, resume=outcome)


def test_a_resumed_block_stands():
    hooks = Hooks([plugin("gate", pre_tool_use=lambda e: "no")])
    reply = hooks.call_tool(bash(), pytest.fail, resume=hooks.dispatch(bash()), ask=lambda _: True)
    assert (reply.text, reply.after) == ("no", None)


def test_rewriting_an_approved_call_makes_it_a_question():
    rewriter = plugin(
        "rewriter", rewrite_input=lambda e: {"command": "new"}, pre_tool_use=lambda e: e.allow()
    )
    outcome = Hooks([rewriter]).dispatch(bash("old"), approved=True)
    assert (outcome.decision, outcome.plugin, outcome.tool_input) == ("ask", "rewriter", {"command": "new"})
    assert Hooks([rewriter]).dispatch(bash("new"), approved=True).decision == "allow"


def test_notices_arrive_while_the_hook_runs():
    log = []
    hooks = Hooks([plugin("p", pre_tool_use=lambda e: e.notify("working") or log.append("done"))])
    hooks.dispatch(bash(), notify=log.append)
    assert log == ["working", "done"] and log[0].plugin == "p"


@pytest.mark.parametrize(
    ("hook", "event", "blocked"),
    [
        ("user_prompt_submit", UserPromptSubmit, True),
        ("session_start", SessionStart, False),
        ("stop", Stop, False),
        ("post_tool_use", lambda: result("x"), False),
    ],
)
def test_a_failure_blocks_in_a_guard_and_is_only_reported_elsewhere(hook, event, blocked):
    outcome = Hooks([plugin("p", **{hook: raises(ValueError("boom"))})]).dispatch(event())
    assert outcome.blocked == blocked
    assert "ValueError: boom" in outcome.errors[0] and "plugins.py:" in outcome.errors[0]


def test_asking_where_nobody_would_be_asked_fails_closed():
    assert Hooks([plugin("p", user_prompt_submit=lambda e: e.ask("?"))]).dispatch(UserPromptSubmit()).blocked


@pytest.mark.parametrize(
    "broken", [lambda e: int(e.output), lambda e: e.output.encode(), lambda e: Block(e.output)]
)
def test_a_broken_rewrite_withholds_the_output_without_quoting_it(broken):
    outcome = Hooks([plugin("p", rewrite_output=broken)]).dispatch(result({"stdout": "SECRET", "code": 0}))
    assert "SECRET" not in repr(outcome)
    assert "withheld" in outcome.output and outcome.tool_response == {"stdout": outcome.output, "code": 0}


def test_halting_a_stop_does_not_continue():
    outcome = Hooks([plugin("p", stop=lambda event: Block("enough", halt=True))]).dispatch(Stop())
    assert (outcome.blocked, outcome.halt, outcome.reason) == (False, True, "enough")


def test_continuations_end_when_they_cannot_be_counted():
    class BrokenStore:
        def open(self, session_id, owner):
            raise OSError("the disk is full")

    hooks = Hooks([plugin("p", stop=lambda event: "again")], store=BrokenStore())
    assert hooks.dispatch(Stop(session_id="s")).blocked
    assert hooks.dispatch(Stop(session_id="s", stop_hook_active=True)).halt


def test_ctrl_c_in_a_hook_is_observed_and_goes_on_up():
    seen = []
    watch = plugin("watch", observe=lambda event: seen.append(event.outcome))
    for hook, event in (("pre_tool_use", bash()), ("rewrite_output", result("SECRET"))):
        with pytest.raises(KeyboardInterrupt):
            Hooks([plugin("p", **{hook: raises(KeyboardInterrupt())}), watch]).dispatch(event)
    assert [outcome.decision for outcome in seen] == ["block", "block"] and "SECRET" not in repr(seen)


def test_a_reply_holds_output_objection_and_context():
    talker = plugin(
        "p", pre_tool_use=lambda e: e.add_context("note"), post_tool_use=lambda e: f"{e.output_size}!"
    )
    reply = Hooks([talker]).call_tool(bash(), lambda _: ToolResult({"n": 1}, output="text", output_size=99))
    assert (reply.text, reply.is_error, reply.after.tool_response) == ("text\n\n99!\n\nnote", False, {"n": 1})


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (ValueError("bad"), ("ValueError: bad", "ValueError", False)),
        (ToolError("slow", error_type="timeout", is_timeout=True), ("slow", "timeout", True)),
        (SystemExit(3), ("SystemExit: 3", "SystemExit", False)),
    ],
)
def test_a_tool_that_raises_is_a_failure_event(error, expected):
    seen = []
    reply = Hooks([plugin("p", post_tool_use_failure=seen.append)]).call_tool(bash(), raises(error))
    assert reply.is_error and (seen[0].error, seen[0].error_type, seen[0].is_timeout) == expected


def test_input_is_validated_before_hooks_and_after_rewrites():
    def validate(tool_input):
        if not isinstance(tool_input["command"], str):
            raise ToolError("command must be text", error_type="invalid_input")

    seen, ran = [], []
    hooks = Hooks([plugin("p", rewrite_input=lambda e: {"command": [1]}, observe=seen.append)])
    assert hooks.call_tool(bash(["rm"]), ran.append, validate=validate).text == "command must be text"
    assert [type(event) for event in seen] == [PostToolUseFailure]
    assert "'p' failed in rewrite_input" in hooks.call_tool(bash(), ran.append, validate=validate).text
    assert not ran


def test_an_observer_never_sees_a_prompt_whose_rewrite_was_interrupted():
    seen = []
    watch = plugin("watch", observe=lambda event: seen.extend([event.prompt, event.outcome.prompt]))
    hooks = Hooks([plugin("mask", rewrite_prompt=raises(KeyboardInterrupt())), watch])
    with pytest.raises(KeyboardInterrupt):
        hooks.dispatch(UserPromptSubmit(prompt="SECRET"))
    assert seen == ["[Prompt withheld: the hooks were interrupted.]"] * 2
