"""Wraps the public methods of `Runner` and `RunState`, since the SDK tells an agent nothing of its run.

The hooks must stand before the model that the run's config picks, and need its session and saved state.
Runs of other agents go on as they were asked for.
"""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from agents import Agent, RunConfig, Runner, RunState

from tenterhook.adapters._shared import Json
from tenterhook.adapters.openai_agents._agent import GuardedAgent
from tenterhook.adapters.openai_agents._model import GuardedProvider, guarded_model
from tenterhook.adapters.openai_agents._run import CURRENT, PARENT, Run, UnguardableError, setting

ORIGINALS: WeakValueDictionary[int, Agent[Any]] = WeakValueDictionary()
"""The agents that `guard` was given, by their ids."""

_REWRITES = ("rewrite_prompt", "rewrite_input", "rewrite_output", "rewrite_answer")
_closing: set[asyncio.Task[None]] = set()  # an event loop holds its tasks only weakly


def wrap_runner() -> None:
    for owner, name, wrap in (
        (Runner, "run", _run),
        (Runner, "run_sync", _run_sync),
        (Runner, "run_streamed", _run_streamed),
        (RunState, "from_json", _load),
        (RunState, "from_string", _load),
    ):
        method = getattr(owner, name)
        setattr(owner, name, staticmethod(functools.wraps(method)(wrap(method))))


def _run(method: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        with _entered(starting_agent, input, options) as (agent, run):
            if run is None:
                return await method(agent, input, **options)
            try:
                run.result = await method(agent, input, **options)
                return run.result
            finally:
                if run.own_provider:
                    await run.own_provider.aclose()

    return wrapper


def _run_sync(method: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(starting_agent: Agent[Any], input: Any, **options: Any) -> Any:
        with _entered(starting_agent, input, options) as (agent, run):
            try:
                return method(agent, input, **options)
            finally:
                if run and run.own_provider and run.loop:
                    run.loop.run_until_complete(run.own_provider.aclose())

    return wrapper


def _run_streamed(method: Callable[..., Any]) -> Callable[..., Any]:
    # Unlike the other two, this takes its options by position too.
    names = list(inspect.signature(method).parameters)[2:]

    def wrapper(starting_agent: Agent[Any], input: Any, *more: Any, **options: Any) -> Any:
        options = dict(zip(names[: len(more)], more, strict=True), **options)
        with _entered(starting_agent, input, options) as (agent, run):
            result = method(agent, input, **options)
        if run is not None:
            run.result = result
            if provider := run.own_provider:
                result.run_loop_task.add_done_callback(lambda _: _close_soon(provider))
        return result

    return wrapper


def _close_soon(provider: Any) -> None:
    task = asyncio.create_task(provider.aclose())
    _closing.add(task)
    task.add_done_callback(_closing.discard)


def _load(method: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(initial_agent: Agent[Any], *more: Any, **options: Any) -> Any:
        _refuse_original(initial_agent)
        with setting(CURRENT, None):  # the SDK lists the agent's tools, but no turn begins
            return await method(initial_agent, *more, **options)

    return wrapper


def _refuse_original(agent: Agent[Any]) -> None:
    if ORIGINALS.get(id(agent)) is agent:
        raise UnguardableError(
            f"This is the unguarded original of the agent {agent.name!r}. Use the agent that guard() "
            "returned, or use agent.clone() to run it without hooks."
        )


@contextmanager
def _entered(agent: Agent[Any], given: object, options: Json) -> Iterator[tuple[Agent[Any], Run | None]]:
    """Yield the agent to start with, and its run if it is guarded. The run's config goes into `options`."""
    parent, run = PARENT.get(), None
    if parent is not None:
        agent = parent.run.adopt(agent)
    if isinstance(agent, GuardedAgent):
        config = options.get("run_config")
        has_provider = isinstance(config, RunConfig) or "model_provider" in (config or {})
        config = options["run_config"] = _guarded_config(agent, config)
        session = options.get("session")
        conversation = options.get("conversation_id") or getattr(session, "session_id", None)
        run = Run(conversation or config.group_id, session is not None, parent)
        run.own_provider = None if has_provider else config.model_provider
        if isinstance(given, RunState):
            _refuse_unguarded_state(given)
            run.restore(given)
    else:
        _refuse_original(agent)
    with setting(CURRENT, run), setting(PARENT, None):
        yield agent, run


def _guarded_config(agent: GuardedAgent, given: RunConfig | Json | None) -> RunConfig:
    config = copy.copy(given) if isinstance(given, RunConfig) else RunConfig(**given or {})
    config.model = guarded_model(config.model)
    if not isinstance(config.model_provider, GuardedProvider):
        config.model_provider = GuardedProvider(config.model_provider)  # type: ignore[assignment]
    if agent.tenterhook_team.guard.hooks.implements(*_REWRITES):
        # The SDK records answers, errors and MCP results before any hook can see them.
        config.trace_include_sensitive_data = False
    return config


def _refuse_unguarded_state(state: RunState[Any]) -> None:
    for item in state.get_interruptions():
        if not isinstance(item.agent, GuardedAgent):
            raise UnguardableError(
                f"This RunState would resume the agent {item.agent.name!r} without hooks. "
                "Load it with RunState.from_string, and the agent that guard() returned."
            )
