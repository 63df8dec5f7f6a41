"""Agents within tools, swarms and graphs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from strands import Agent, tool
from strands.multiagent import GraphBuilder, Swarm
from strands.multiagent.base import MultiAgentBase
from strands.session import SnapshotSessionManager
from strands.storage import InMemoryStorage
from strands.vended_tools.graph import make_graph
from strands.vended_tools.subagent import make_subagent
from strands.vended_tools.swarm import make_swarm

from tenterhook import Block, Hooks, hookimpl
from tenterhook.adapters.strands import plugin
from tenterhook.hosts.frameworks import StoppedError
from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import (
    SECRET,
    TOOLS,
    MaskOutput,
    MaskPrompt,
    Policy,
    agent_for,
    answers,
    bash,
    model_for,
    pretend_shell,
    received,
)

MEMBER = {"name": "helper", "instructions": "Help."}
EDGE = {"from_node": "helper", "to_node": "next"}
INPUTS = {
    "as_tool": {"input": "SUBTASK"},
    "function": {"input": "SUBTASK"},
    "subagent": {"task": "SUBTASK"},
    "swarm": {"task": "SUBTASK", "agents": [MEMBER]},
    "graph": {"task": "SUBTASK", "nodes": [MEMBER, {**MEMBER, "name": "next"}], "edges": [EDGE]},
}


def script(way, replies):
    return ScriptedModel([{"tool": way, "input": INPUTS[way]}], routes={"SUBTASK": replies}, strict=False)


def parent(model, ran, guard, **options):
    """It has every kind of subagent, none with a plugin of its own."""
    shell = pretend_shell(ran)

    def helper():
        return Agent(model_for(model), tools=[shell])

    @tool
    def function(input: str) -> str:
        """Ask for help."""
        return str(helper()(input))

    tools = [shell, helper().as_tool(name="as_tool"), function, make_subagent(), make_swarm(), make_graph()]
    return Agent(model_for(model), tools=tools, plugins=[guard], **options)


@pytest.mark.parametrize("way", INPUTS)
def test_a_subagent_is_guarded_in_its_parents_session(way, capsys):
    ran, policy, model = [], Policy(), script(way, [bash("forbidden"), bash("ls"), f"It is {SECRET}."])
    agent = parent(model, ran, plugin(Hooks([policy, MaskOutput()]), tools=TOOLS, metadata={"tenant": "a"}))
    agent("Go.")
    assert ran == ["ls"] and policy.verdicts() == [("forbidden", "block"), ("ls", "pass")]
    assert {(event.session_id, event.metadata["tenant"]) for event, _ in policy.seen} == {
        (agent.session_id, "a")
    }
    assert [bool(event.agent_id) for event in policy.events("PreToolUse")] == [False, True, True]
    assert len(policy.events("SessionStart")) == len(policy.events("Stop")) == 1
    assert len(policy.events("SubagentStart")) == len(policy.events("SubagentStop")) > 0
    assert "It is [masked]." in received(model) and SECRET not in capsys.readouterr().out


@pytest.mark.parametrize("way", [way for way in INPUTS if way != "function"])
def test_a_subagents_question_reaches_the_caller_and_is_resumed_elsewhere(way, monkeypatch, tmp_path):
    ran, model, storage = [], script(way, [bash("push")]), InMemoryStorage()

    def step(prompt):
        guard = plugin(Hooks([Policy()]), tools=TOOLS)
        return parent(model, ran, guard, session_manager=SnapshotSessionManager("one", storage=storage))(
            prompt
        )

    result = step("Go.")
    assert [each.reason["args"] for each in result.interrupts] == [{"cmd": "nice push"}] and ran == []
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert step(answers(result, True)).stop_reason == "end_turn" and ran == ["nice push"]


@pytest.mark.parametrize("way", ["thread", "pool"])
def test_an_agent_that_a_tool_starts_on_another_thread_is_guarded(way):
    ran, policy = [], Policy()
    helper = agent_for(
        ScriptedModel([bash("forbidden"), "", bash("forbidden")], strict=False), pretend_shell(ran)
    )

    @tool
    def function(input: str) -> str:
        """Ask for help."""
        if way == "pool":
            return str(pool.submit(helper, input).result())
        thread = threading.Thread(target=helper, args=[input])
        thread.start()
        thread.join()
        return "done"

    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # its thread is older than the call
        agent_for(script("function", []), function, plugins=[plugin(Hooks([policy]), tools=TOOLS)])("Go.")
        assert ran == [] and policy.verdicts() == [("forbidden", "block")]
        pool.submit(helper, "Alone.").result()
    assert ran == ["forbidden"]


def test_a_guarded_agent_on_a_thread_that_outlives_the_call_keeps_its_own_session():
    policy, is_over = Policy(), threading.Event()
    guard = plugin(Hooks([policy]))
    other = agent_for(ScriptedModel(), plugins=[guard])
    worker = threading.Thread(target=lambda: is_over.wait(30) and other("Later."))

    @tool
    def function(input: str) -> None:
        """Start the worker."""
        worker.start()

    agent = agent_for(script("function", []), function, plugins=[guard])
    agent("Go.")
    is_over.set()
    worker.join()
    assert [event.session_id for event in policy.events("Stop")] == [agent.session_id, other.session_id]


def test_a_callback_that_a_subagent_inherits_hears_nothing_unmasked():
    events = []
    guard = plugin(Hooks([MaskOutput()]))
    parent(script("subagent", [SECRET]), [], guard, callback_handler=lambda **event: events.append(event))(
        "Go."
    )
    assert "[masked]" in str(events) and SECRET not in str(events)


def test_a_question_within_a_plain_tool_is_refused():
    ran, model = [], script("function", [bash("push")])
    assert not parent(model, ran, plugin(Hooks([Policy()]), tools=TOOLS))("Go.").interrupts
    assert ran == [] and "nobody to ask" in received(model)


@pytest.mark.parametrize("way", INPUTS)
def test_a_halt_in_a_subagent_ends_the_whole_turn(way):
    class Halter:
        @hookimpl
        def pre_tool_use(self, event):
            return Block("enough", halt=True) if event.agent_id else None

    model = script(way, [bash("ls")])
    with pytest.raises(StoppedError, match="enough"):
        parent(model, [], plugin(Hooks([Halter()])))("Go.")
    assert len(model.requests) == 2


def test_a_shared_subagent_answers_to_whoever_calls_it():
    ran, policies = [], [Policy(), Policy()]
    helper = agent_for(
        ScriptedModel([bash("one"), "", bash("two"), "", bash("forbidden")], strict=False), pretend_shell(ran)
    )
    for policy in policies:
        guard = plugin(Hooks([policy]), tools=TOOLS)
        agent_for(script("as_tool", []), helper.as_tool(name="as_tool"), plugins=[guard])("Go.")
    helper("Alone.")
    assert [policy.verdicts() for policy in policies] == [[("one", "pass")], [("two", "pass")]]
    assert ran == ["one", "two", "forbidden"]


def test_a_subagent_with_the_same_plugin_is_judged_once():
    policy, model = Policy(), script("as_tool", [bash("ls")])
    guard = plugin(Hooks([policy]), tools=TOOLS)
    helper = agent_for(model, pretend_shell([]), plugins=[guard])
    agent_for(model, helper.as_tool(name="as_tool"), plugins=[guard])("Go.")
    assert policy.verdicts() == [("ls", "pass")] and len({event.session_id for event, _ in policy.seen}) == 1


def test_an_agent_that_a_hook_consults_is_no_subagent():
    class Judge(Policy):
        @hookimpl
        async def pre_model_call(self):
            await agent_for(ScriptedModel()).invoke_async("Is it fine?")

    judge = Judge()
    parent(script("as_tool", []), [], plugin(Hooks([judge])))("Go.")
    assert len(judge.events("SubagentStart")) == 1


def graph_of(nodes, plugins=(), session_manager=None):
    builder = GraphBuilder()
    for name, node in nodes.items():
        builder.add_node(node, name)
    if len(nodes) == 2:
        builder.add_edge(*nodes)
    if session_manager:
        builder.set_session_manager(session_manager)
    return builder.set_plugins(list(plugins)).set_max_node_executions(5).build()


def team(kind, models, ran, guard, session_manager=None):
    agents = {name: agent_for(model, pretend_shell(ran), name=name) for name, model in models.items()}
    if kind == "swarm":
        return Swarm(list(agents.values()), plugins=[guard], session_manager=session_manager)
    return graph_of({"inner": graph_of(agents)} if kind == "nested" else agents, [guard], session_manager)


def two_models(kind, replies):
    handoff = {"tool": "handoff_to_agent", "input": {"agent_name": "second", "message": "Yours."}}
    return {
        "first": ScriptedModel([handoff] if kind == "swarm" else [], strict=False),
        "second": ScriptedModel(replies, strict=False),
    }


@pytest.mark.parametrize("kind", ["swarm", "graph", "nested"])
def test_all_the_agents_of_a_team_are_guarded_in_one_session(kind):
    ran, notes, policy, models = [], [], Policy(), two_models(kind, [bash("forbidden"), bash("ls")])
    guard = plugin(Hooks([policy, MaskPrompt()]), tools=TOOLS, notify=notes.append)
    team(kind, models, ran, guard)(f"Use {SECRET}.")
    assert ran == ["ls"] and notes == [] and policy.events("PreToolUse")[-1].agent_id == "second"
    assert len({event.session_id for event, _ in policy.seen}) == len(policy.events("SessionStart")) == 1
    assert all("[masked]" in received(model) and SECRET not in received(model) for model in models.values())


@pytest.mark.parametrize("kind", ["swarm", "graph"])
def test_a_teams_question_is_resumed_by_new_objects(kind):
    ran, models, storage, policy = [], two_models(kind, [bash("push")]), InMemoryStorage(), Policy()

    def step(prompt):
        guard = plugin(Hooks([policy]), tools=TOOLS)
        return team(kind, models, ran, guard, SnapshotSessionManager("one", storage=storage))(prompt)

    result = step("Go.")
    assert [each.reason["args"] for each in result.interrupts] == [{"cmd": "nice push"}]
    assert not step(answers(result, True)).interrupts and ran == ["nice push"]
    assert {event.session_id for event, _ in policy.seen} == {"one"}


def test_a_node_that_cannot_be_guarded_is_reported_at_once():
    class Custom(MultiAgentBase):
        async def invoke_async(self, task, invocation_state=None, **options):
            raise AssertionError("it is never run")

    notes = []
    graph_of({"odd": Custom()}, [plugin(Hooks([]), notify=notes.append)])
    assert notes == ["The node 'odd' is not guarded: it is a Custom, not an Agent."]


def test_a_swarm_that_lacks_the_plugin_is_reported():
    notes = []
    guarded = agent_for(ScriptedModel(), name="first", plugins=[plugin(Hooks([]), notify=notes.append)])
    Swarm([guarded, agent_for(ScriptedModel(), name="second")])("Go.")
    assert len(notes) == 1 and "Put it in the Swarm's own plugins" in notes[0]
