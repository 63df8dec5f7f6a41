"""Puts our hooks and middleware on a Strands agent, and on each agent that its tools start."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

from strands import Agent
from strands.handlers import null_callback_handler
from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent, HookOrder
from strands.middleware import ExecuteToolStage, InvokeModelStage, TypedEvent

from tenterhook.adapters._strands_model import guard_model_call
from tenterhook.adapters._strands_run import CALLER, Policy, Run, Team, new_run
from tenterhook.adapters._strands_tools import guard_call
from tenterhook.adapters._strands_turns import begin, finish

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
