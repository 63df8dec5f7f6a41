"""Swarms and graphs."""

import uuid
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

from strands import Agent
from strands.handlers import null_callback_handler
from strands.hooks import (
    AfterInvocationEvent,
    AfterMultiAgentInvocationEvent,
    BeforeInvocationEvent,
    BeforeMultiAgentInvocationEvent,
    HookOrder,
    MultiAgentInitializedEvent,
)
from strands.middleware import ExecuteToolStage, InvokeModelStage, TypedEvent
from strands.multiagent import Swarm
from strands.multiagent.base import MultiAgentBase
from strands.multiagent.graph import Graph

from tenterhook import TenterhookError
from tenterhook.adapters.strands._run import CALLER, OwnSession, Policy, Run, Team, new_run
from tenterhook.adapters.strands._tools import guard_call
from tenterhook.adapters.strands._turns import begin, finish, guard_model_call, tool_names

# Puts our hooks and middleware on a Strands agent, and on each agent that its tools start.

Layer = Callable[..., AsyncGenerator[TypedEvent, None]]

LAST = HookOrder.SDK_LAST + 1  # after other hooks have changed the prompt, and the session has been saved
STAGES: dict[Any, Layer] = {ExecuteToolStage: guard_call, InvokeModelStage: guard_model_call}

_add_middleware = Agent.add_middleware
_attached: WeakKeyDictionary[Agent, "Attachment"] = WeakKeyDictionary()


class Attachment:
    """Strands cannot take hooks off again, so these do nothing in a run that no plugin covers."""

    def __init__(self, agent: Agent) -> None:
        self.policy: Policy | None = None
        self.teams: list[Team] = []
        self._runs: WeakKeyDictionary[Any, Run | None] = WeakKeyDictionary()
        self._innermost: dict[Any, Layer] = {}
        agent.add_hook(self._before, BeforeInvocationEvent, order=LAST)
        agent.add_hook(self._after, AfterInvocationEvent, order=LAST)
        for stage in STAGES:
            self.go_innermost(agent, stage)

    def go_innermost(self, agent: Agent, stage: Any) -> None:
        """Add a layer inside all the others. It relieves the one that we added before."""

        async def layer(context: Any, proceed: Layer) -> AsyncGenerator[TypedEvent, None]:
            run = self._run_of(context) if self._innermost[stage] is layer else None
            async with aclosing(STAGES[stage](run, context, proceed) if run else proceed(context)) as events:
                async for event in events:
                    yield event

        self._innermost[stage] = layer
        _add_middleware(agent, stage, layer)

    def _known(self, source: Any) -> Run | None:
        return self._runs.get(source.invocation_context) if source.invocation_context else None

    def _new(self, source: Any) -> Run | None:
        return new_run(source.agent, self.policy, self.teams, source.invocation_state)

    def _run_of(self, context: Any) -> Run | None:
        """A direct call of a tool belongs to no invocation."""
        return self._known(context) or self._new(context)

    async def _before(self, event: BeforeInvocationEvent) -> None:
        earlier, run = self._known(event), self._new(event)
        if event.invocation_context:
            self._runs[event.invocation_context] = run
        if run and not event.cancel:
            await begin(run, event, earlier.sent_back if earlier else None)

    async def _after(self, event: AfterInvocationEvent) -> None:
        if run := self._known(event):
            await finish(run, event)


def attach(agent: Agent) -> Attachment:
    if agent not in _attached:
        _attached[agent] = Attachment(agent)
    return _attached[agent]


@cache
def watch_agents() -> None:
    """Wrap three methods of `Agent`, once. They behave as before for an agent that no plugin covers.

    Strands tells a plugin neither of the agents that a tool starts nor of middleware that is added later.
    """
    wrappers: dict[str, Callable[..., Any]] = {
        "stream_async": _adopting,
        "structured_output_async": _attaching,
        "add_middleware": _staying_innermost,
    }
    for name, wrap in wrappers.items():
        setattr(Agent, name, wrap(getattr(Agent, name)))


def _adopting(stream: Layer) -> Layer:
    @wraps(stream)
    def start(agent: Agent, /, *args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
        events, caller = stream(agent, *args, **kwargs), CALLER.get()
        if caller is None:
            return events
        attach(agent)
        return (
            _muted(agent, events) if caller.run.session.guard.hooks.implements("rewrite_output") else events
        )

    return start


async def _muted(agent: Agent, events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """A subagent's answer is a tool's output, which its callback would hand on before the rewrite."""
    callback, agent.callback_handler = agent.callback_handler, null_callback_handler
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    finally:
        if callback is not null_callback_handler:  # or an overlapping run would leave it muted
            agent.callback_handler = callback


def _attaching(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    async def attach_and_call(agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
        if CALLER.get() is not None:
            attach(agent)
        return await method(agent, *args, **kwargs)

    return attach_and_call


def _staying_innermost(add: Callable[..., None]) -> Callable[..., None]:
    @wraps(add)
    def add_outside_ours(agent: Agent, stage_or_phase: Any, handler: Any) -> None:
        add(agent, stage_or_phase, handler)
        for stage in STAGES:
            if stage_or_phase in (stage, stage.Wrap) and agent in _attached:
                _attached[agent].go_innermost(agent, stage)

    return add_outside_ours


# Swarms and graphs.


def guard_team(orchestrator: MultiAgentBase, policy: Policy) -> None:
    """Its agents are the plugin's while it runs."""
    if not isinstance(orchestrator, Swarm | Graph):
        raise TenterhookError(f"tenterhook cannot find the agents of a {type(orchestrator).__name__}.")
    session_id = getattr(orchestrator.session_manager, "session_id", None) or str(uuid.uuid4())
    team, is_started = Team(policy, session_id), False

    def report(event: MultiAgentInitializedEvent) -> None:
        for node_id, executor in _nodes(event.source):
            if not isinstance(executor, Agent):
                policy.guard.warn(
                    f"The node {node_id!r} is not guarded: it is a {type(executor).__name__}, not an Agent."
                )

    async def enlist(event: BeforeMultiAgentInvocationEvent) -> None:
        nonlocal is_started
        agents = {agent: node_id for node_id, agent in _nodes(event.source) if isinstance(agent, Agent)}
        policy.guard.check_names(dict.fromkeys(name for agent in agents for name in tool_names(agent)))
        team.node_ids.update(agents.items())
        members = [attach(agent) for agent in agents]
        is_outermost = CALLER.get() is None and not any(member.teams for member in members)
        if is_outermost and not is_started:
            session = OwnSession(policy.guard, session_id, context=event.invocation_state or {})
            team.context, is_started = await session.start(), True
        for member in members:
            if team not in member.teams:
                member.teams.append(team)

    def dismiss(event: AfterMultiAgentInvocationEvent) -> None:
        for member in (attach(agent) for agent in team.node_ids):
            member.teams = [other for other in member.teams if other is not team]

    orchestrator.add_hook(report, MultiAgentInitializedEvent)
    orchestrator.add_hook(enlist, BeforeMultiAgentInvocationEvent)
    orchestrator.add_hook(dismiss, AfterMultiAgentInvocationEvent)


def _nodes(orchestrator: Any) -> Iterator[tuple[str, object]]:
    """What does the work, however deep the swarms and graphs are nested."""
    for node_id, node in orchestrator.nodes.items():
        if isinstance(node.executor, Swarm | Graph):
            yield from _nodes(node.executor)
        else:
            yield node_id, node.executor
