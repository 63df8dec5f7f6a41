"""Hooks for the OpenAI Agents SDK."""

from typing import Any, TypeVar, Unpack

from tenterhook import Hooks
from tenterhook.adapters._shared import needs_extra
from tenterhook.hosts.frameworks import Guard, Options

with needs_extra("openai-agents"):
    from agents import Agent

    from tenterhook.adapters.openai_agents._agent import GuardedAgent, Team
    from tenterhook.adapters.openai_agents._run import StoppedError, UnguardableError
    from tenterhook.adapters.openai_agents._runner import ORIGINALS, wrap_runner

__all__ = ["StoppedError", "guard"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

wrap_runner()


def guard(agent: AnyAgent, hooks: Hooks, *, pause: bool = True, **options: Unpack[Options]) -> AnyAgent:
    """Return a guarded copy of this agent, its handoffs and the agents that it uses as tools.

    From then on, `Runner` refuses the original.

    :param pause: Without `ask`, a question interrupts the run. If this is False, it is refused instead.
    """
    if isinstance(agent, GuardedAgent):
        raise UnguardableError(f"The agent {agent.name!r} is guarded already. Give guard() the original.")
    guarded = Team(Guard(hooks, "openai-agents", options, StoppedError), pause).member(agent)
    ORIGINALS[id(agent)] = agent
    return guarded
