"""Puts our hooks and middleware on an agent, on those that its tools start, and on swarms and graphs."""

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
    AfterModelCallEvent,
    AfterMultiAgentInvocationEvent,
    AfterToolCallEvent,
    BeforeInvocationEvent,
    BeforeMultiAgentInvocationEvent,
    HookOrder,
    MultiAgentInitializedEvent,
)
from strands.middleware import (
    ExecuteToolStage,
    InvokeModelStage,
    ModelStopReason,
    ToolResultEvent,
    TypedEvent,
)
from strands.multiagent import Swarm
from strands.multiagent.base import MultiAgentBase
from strands.multiagent.graph import Graph

from tenterhook import TenterhookError
from tenterhook.adapters.strands._run import Memory, OwnSession, Policy, Run, Team, current_caller, new_run
from tenterhook.adapters.strands._tools import Returned, guard_call, screen_result
from tenterhook.adapters.strands._turns import (
    begin,
    finish,
    guard_model_call,
    screen_answer,
    text_in,
    tool_names,
)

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
        # The texts that our layers handed on. The app's hooks and middleware may put others in their place.
        self._results: dict[str, str] = {}
        self._answer: str | None = None
        agent.add_hook(self._after_call, AfterToolCallEvent, order=LAST)
        agent.add_hook(self._after_model_call, AfterModelCallEvent, order=LAST)
        agent.add_hook(self._before, BeforeInvocationEvent, order=LAST)
        agent.add_hook(self._after, AfterInvocationEvent, order=LAST)
        for stage in STAGES:
            self.go_innermost(agent, stage)

    def go_innermost(self, agent: Agent, stage: Any) -> None:
        """Add a layer inside all the others. It relieves the one that we added before."""

        async def layer(context: Any, proceed: Layer) -> AsyncGenerator[TypedEvent, None]:
            # A direct call of a tool belongs to no invocation, so it makes a new run.
            run = (self._known(context) or self._new(context)) if self._innermost[stage] is layer else None
            async with aclosing(STAGES[stage](run, context, proceed) if run else proceed(context)) as events:
                async for event in events:
                    if run and isinstance(event, ToolResultEvent):
                        self._results[context.tool_use["toolUseId"]] = Returned(event).as_text()
                    elif run and isinstance(event, ModelStopReason):
                        self._answer = text_in(event.message["content"])
                    yield event

        self._innermost[stage] = layer
        _add_middleware(agent, stage, layer)

    def _known(self, source: Any) -> Run | None:
        return self._runs.get(source.invocation_context) if source.invocation_context else None

    def _new(self, source: Any) -> Run | None:
        return new_run(source.agent, self.policy, self.teams, source.invocation_state)

    async def _before(self, event: BeforeInvocationEvent) -> None:
        earlier, run = self._known(event), self._new(event)
        if event.invocation_context:
            self._runs[event.invocation_context] = run
        if run and not event.cancel:
            await begin(run, event, earlier.sent_back if earlier else None)

    async def _after(self, event: AfterInvocationEvent) -> None:
        if run := self._known(event):
            await finish(run, event)

    async def _after_call(self, event: AfterToolCallEvent) -> None:
        ours = self._results.pop(event.tool_use["toolUseId"], None)
        if run := self._known(event) or self._new(event):
            await screen_result(run, event, ours)

    async def _after_model_call(self, event: AfterModelCallEvent) -> None:
        ours, self._answer = self._answer, None
        if (run := self._known(event)) and event.stop_response:
            await screen_answer(run, event.stop_response.message, ours)


def attach(agent: Agent) -> Attachment:
    if agent not in _attached:
        _attached[agent] = Attachment(agent)
    return _attached[agent]


@cache
def watch_agents() -> None:
    """Wrap three methods of `Agent`, once. They behave as before for an agent that no plugin covers.

    Strands tells a plugin neither of the agents that a tool starts nor of middleware that is added later,
    so without this both would go unguarded, and nothing could even report it.
    """
    stream, structured_output = Agent.stream_async, Agent.structured_output_async

    @wraps(stream)
    def stream_async(agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
        events: Any = stream(agent, *args, **kwargs)
        if caller := current_caller():
            attach(agent)
            if caller.run.session.guard.hooks.implements("rewrite_output") and not caller.is_over:
                events = _muted(agent, events)
        is_waiting = agent in _attached and any(key.startswith("call:") for key in Memory(agent).all())
        return _explained(events) if is_waiting else events

    @wraps(structured_output)
    async def structured_output_async(agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
        if current_caller():
            attach(agent)
        return await structured_output(agent, *args, **kwargs)

    @wraps(_add_middleware)
    def add_middleware(agent: Agent, stage_or_phase: Any, handler: Any) -> None:
        _add_middleware(agent, stage_or_phase, handler)
        for stage in STAGES:
            if stage_or_phase in (stage, stage.Wrap) and agent in _attached:
                _attached[agent].go_innermost(agent, stage)

    for wrapper in (stream_async, structured_output_async, add_middleware):
        setattr(Agent, wrapper.__name__, wrapper)


async def _muted(agent: Agent, events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """Run a subagent without its callback, which would hand on a tool's output before the rewrite."""
    callback, agent.callback_handler = agent.callback_handler, null_callback_handler
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    finally:
        if callback is not null_callback_handler:  # or an overlapping run would leave it muted
            agent.callback_handler = callback


async def _explained(events: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    """Name the cause when Strands refuses a new prompt because a call is waiting."""
    try:
        async with aclosing(events):
            async for event in events:
                yield event
    except TypeError as error:
        if "resume from interrupt" in str(error):
            error.add_note(
                "A call is waiting for an answer to result.interrupts. If nobody will answer tenterhook's "
                "questions, give its plugin ask= or interrupts=False."
            )
        raise


# Swarms and graphs.


def guard_team(orchestrator: MultiAgentBase, policy: Policy) -> None:
    """Guard the agents of a swarm or a graph for as long as it runs."""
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
        is_outermost = current_caller() is None and not any(member.teams for member in members)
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
    """Yield what does the work, however deep the swarms and graphs are nested."""
    for node_id, node in orchestrator.nodes.items():
        if isinstance(node.executor, Swarm | Graph):
            yield from _nodes(node.executor)
        else:
            yield node_id, node.executor
