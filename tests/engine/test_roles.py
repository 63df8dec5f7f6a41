"""A hook's meaning comes from its hookspec, whoever declares it."""

import asyncio
from types import ModuleType

import pytest

from tenterhook import (
    Block,
    Event,
    Hooks,
    Notification,
    PreCompact,
    Stop,
    SubagentStart,
    SubagentStop,
    TenterhookError,
    UserPromptSubmit,
    hookimpl,
    hookspec,
)
from tests.support.plugins import bash, install, plugin, raises, result, write


class Deploy(Event):
    text: str = ""
    regions: list[str] | None = None


class Specs:
    @hookspec(role="rewrite", on=Deploy, field="text")
    def rewrite_deploy(self, event): ...

    @hookspec(firstresult=True, role="gate", on=Deploy, asks=True)
    def pre_deploy(self, event): ...


class Deploys:
    tenterhook_hookspecs = Specs


def test_a_declared_event_is_rewritten_judged_and_observed():
    seen = []
    hooks = Hooks(
        [
            plugin("gate", pre_deploy=lambda event: f"not {event.text}"),
            plugin("late", pre_deploy=pytest.fail, observe=lambda event: seen.append(event.outcome)),
            plugin("pin", rewrite_deploy=lambda event: f"{event.text}.1"),
            Deploys,
        ]
    )
    outcome = hooks.dispatch(Deploy(text="v2"))
    assert (outcome.decision, outcome.plugin, outcome.reason) == ("block", "gate", "not v2.1")
    assert asyncio.run(hooks.adispatch(Deploy(text="v2"))) == outcome
    assert seen == [outcome, outcome] and outcome.text == "v2.1"


@pytest.mark.parametrize("fault", [raises(ValueError()), lambda e: False, lambda e: e.regions.append("us")])
def test_a_declared_gate_that_fails_blocks(fault):
    event = Deploy(regions=["eu"])
    outcome = Hooks([Deploys, plugin("p", pre_deploy=fault)]).dispatch(event)
    assert "'p' failed in pre_deploy" in outcome.reason and event.regions == ["eu"]


@pytest.mark.parametrize(("answer", "decision"), [(True, "allow"), (False, "block")])
def test_a_declared_gate_can_ask(answer, decision):
    hooks = Hooks([Deploys, plugin("p", pre_deploy=lambda event: event.ask("on a Friday?"))])
    assert hooks.dispatch(Deploy()).blocked
    assert hooks.dispatch(Deploy(), ask=lambda outcome: answer).decision == decision


def test_an_event_that_no_hookspec_takes_is_an_error():
    with pytest.raises(TenterhookError, match="No hook takes the event Deploy"):
        Hooks([plugin("watch", observe=lambda event: None)]).dispatch(Deploy())


DECLARER = f"from {__name__} import Specs as tenterhook_hookspecs"
GUARD = "from tenterhook import hookimpl\n@hookimpl\ndef pre_deploy(event): return 'no'"


def test_a_plugin_that_cannot_load_blocks_a_declared_gate(site):
    install(site, "zeploys", DECLARER)
    assert not Hooks.load().dispatch(Deploy()).blocked
    install(site, "broken", "import nowhere")
    assert Hooks.load().dispatch(Deploy()).plugin == "broken"


def test_switching_a_declared_gate_off_needs_trust(site, project):
    install(site, "deploys", DECLARER)
    install(site, "freeze", GUARD)
    write(project / "tenterhook.toml", 'disable = ["freeze"]')
    with pytest.raises(TenterhookError, match="tenterhook trust"):
        Hooks.load()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"role": "gaet", "on": Deploy}, "Did you mean 'gate'"),
        ({"role": "gate", "on": Deploy}, "needs firstresult=True"),
        ({"role": "gate", "firstresult": True}, "needs on="),
        ({"on": Deploy}, "needs a role"),
        ({"role": "rewrite", "on": Deploy, "field": "regions"}, "names a field"),
        ({"role": "listen", "on": Deploy, "asks": True}, "can ask"),
    ],
)
def test_a_wrong_hookspec_says_why(options, message):
    with pytest.raises(TypeError, match=message):
        hookspec(**options)


@pytest.mark.parametrize(
    ("hook", "kind"),
    [("subagent_start", SubagentStart), ("pre_compact", PreCompact), ("notification", Notification)],
)
def test_every_listener_runs_and_none_can_block(hook, kind):
    listeners = [lambda event: "no", raises(ValueError()), lambda event: event.add_context("heard")]
    outcome = Hooks([plugin("p", **{hook: each}) for each in listeners]).dispatch(kind())
    assert (outcome.blocked, len(outcome.errors), outcome.context) == (False, 2, ("heard",))


def test_each_subagent_has_a_cap_of_its_own():
    hooks = Hooks([plugin("p", stop=lambda e: "main", subagent_stop=lambda e: "sub")], max_continuations=1)

    def stop(kind, agent, again):
        outcome = hooks.dispatch(kind(session_id="s", agent_id=agent, stop_hook_active=again))
        return outcome.reason if outcome.blocked else None

    assert [stop(SubagentStop, "a", False), stop(SubagentStop, "a", True)] == ["sub", None]
    assert [stop(SubagentStop, "b", True), stop(Stop, "a", True), stop(Stop, None, True)] == [
        "sub",
        "main",
        "main",
    ]
    assert not isinstance(SubagentStop(), Stop)


def test_teardown_runs_once_for_every_plugin():
    log, notes = [], []

    class Closes:
        @hookimpl
        async def teardown(self):
            log.append("closed")

    hooks = Hooks([hookimpl(specname="teardown")(lambda: 1 / 0), Closes])
    hooks.close(notify=notes.append)
    hooks.close(notify=notes.append)
    assert log == ["closed"] and len(notes) == 1 and "ZeroDivisionError" in notes[0]


def test_a_host_can_veto_what_it_cannot_carry_out_and_observers_see_that():
    seen = []
    rewriter = plugin(
        "p",
        rewrite_input=lambda event: {"command": "new"},
        rewrite_prompt=lambda event: "new",
        observe=lambda event: seen.append((event.outcome.decision, event.outcome.plugin)),
    )
    hooks = Hooks([rewriter])
    assert hooks.dispatch(bash(), veto=lambda outcome: outcome.tool_input["command"]).reason == "new"
    assert hooks.dispatch(UserPromptSubmit(), veto=lambda outcome: outcome.prompt).reason == "new"
    assert hooks.dispatch(bash(), rewrite=False, veto=lambda outcome: None).tool_input == {"command": "ls"}
    assert seen == [("block", "tenterhook"), ("block", "tenterhook"), ("pass", None)]
    assert Hooks([plugin("p", pre_tool_use=lambda e: Block("no"))]).dispatch(bash(), veto=pytest.fail).blocked


def test_the_tool_filter_works_on_a_plain_hook():
    class Plain:
        @hookspec
        def advice(self): ...

    asker = plugin("asker", post_tool_use=lambda event: ",".join(event.hook.advice()))
    asker.tenterhook_hookspecs = Plain
    advisers = [hookimpl(specname="advice", tool=tool)(lambda tool=tool: tool) for tool in ("Bash", "Read")]
    hooks = Hooks([asker, *advisers])
    assert hooks.dispatch(result("")).reason == "Bash"
    assert hooks.dispatch(result("").replace(tool_name="Read")).reason == "Read"


# Names


def test_an_ordinary_member_with_a_hooks_name_is_left_alone():
    class Ordinary:
        @hookimpl
        def stop(self, event): ...

        def notification(self, title, text):
            pytest.fail("not a hook")

        def observe(self, *values):
            pytest.fail("not a hook")

        def teardown(self):
            pytest.fail("not a hook")

    hooks = Hooks([Ordinary])
    assert hooks.dispatch(Notification()).notes == ()
    hooks.close()


@pytest.mark.parametrize("hook", ["pre_tool_use", "stop", "observe", "rewrite_prompt", "pre_compact"])
@pytest.mark.parametrize(
    "member",
    [lambda self, event: None, staticmethod(lambda event: None), classmethod(lambda cls, event: None)],
    ids=["method", "staticmethod", "classmethod"],
)
def test_an_unmarked_method_that_takes_just_the_event_is_an_error(hook, member):
    forgetful = type("Forgetful", (), {hook: member, "session_end": hookimpl(lambda self, event: None)})
    with pytest.raises(TenterhookError, match=f"{hook} would never run"):
        Hooks([forgetful])


def test_a_guard_whose_decorator_hides_its_mark_is_an_error():
    module = plugin("wrapped", session_end=lambda event: None)
    module.pre_tool_use = lambda *args, **kwargs: "no"
    with pytest.raises(TenterhookError, match="pre_tool_use would never run"):
        Hooks([module])


@pytest.mark.parametrize(
    "source",
    [
        "def pre_tool_use(event): return 'no'",
        "class Guard:\n    def pre_tool_use(self, event): return 'no'",
        "class Guard:\n    def rewrite_prompt(self, event): return 'masked'",
    ],
)
def test_a_plugin_whose_only_guard_lacks_its_mark_blocks(source, project):
    write(project / "forgetful.py", source)
    outcome = Hooks.load(write(project / "c.toml", 'load = ["forgetful.py"]')).dispatch(bash())
    assert outcome.blocked and "would never run" in outcome.reason


def declaring(name, hook):
    module = ModuleType(name)
    module.tenterhook_hookspecs = type("Specs", (), {hook: hookspec(lambda self, text: None)})
    return module


@pytest.mark.parametrize(("hook", "first"), [("greeting", "one"), ("notification", "tenterhook")])
def test_two_hooks_of_one_name_are_an_error_that_names_both_plugins(hook, first):
    with pytest.raises(TenterhookError, match=f"both '{first}' and 'two' declare the hook {hook}"):
        Hooks([declaring("one", "greeting"), declaring("two", hook)])
