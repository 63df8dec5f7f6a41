"""Hooks for the OpenAI Agents SDK."""

from typing import Any, TypeVar, Unpack

from tenterhook import Hooks
from tenterhook.adapters._shared import needs_extra
from tenterhook.hosts.frameworks import Guard, Options

with needs_extra("openai-agents"):
    from agents import Agent

    from tenterhook.adapters.openai_agents._agent import GuardedAgent, Team
    from tenterhook.adapters.openai_agents._run import StoppedError, UnguardableError

__all__ = ["StoppedError", "guard"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


def guard(agent: AnyAgent, hooks: Hooks, *, pause: bool = True, **options: Unpack[Options]) -> AnyAgent:
    """The agent to run: a guarded copy of this one, its handoffs and the agents that it uses as tools.

    :param pause: Without `ask`, a question interrupts the run. If this is False, it is refused instead.
    """
    if isinstance(agent, GuardedAgent):
        raise UnguardableError(f"The agent {agent.name!r} is guarded already. Give guard() the original.")
    return Team(Guard(hooks, "openai-agents", options), pause).member(agent)
