"""Hooks for Strands Agents."""

from typing import Unpack

from tenterhook import Hooks, TenterhookError
from tenterhook.adapters._shared import needs_extra
from tenterhook.hosts.frameworks import Guard, Options

with needs_extra("strands"):
    from strands import Agent
    from strands.multiagent.base import MultiAgentBase
    from strands.plugins import MultiAgentPlugin, Plugin

    from tenterhook.adapters.strands._agents import attach, guard_team, watch_agents
    from tenterhook.adapters.strands._run import Policy

__all__ = ["plugin"]


def plugin(hooks: Hooks, *, interrupts: bool = True, **options: Unpack[Options]) -> "Tenterhook":
    """Return a plugin for an `Agent`, a `Swarm` or a graph. One will serve any number of them.

    :param interrupts: Without `ask`, a question interrupts the run. With False, it is refused.
    """
    return Tenterhook(Policy(Guard(hooks, "strands", options), interrupts))


class Tenterhook(Plugin, MultiAgentPlugin):
    name = "tenterhook"

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy
        watch_agents()

    def init_agent(self, agent: Agent) -> None:
        if not isinstance(agent, Agent):
            raise TenterhookError(f"tenterhook guards an Agent, and cannot guard a {type(agent).__name__}.")
        attach(agent).policy = self._policy

    def init_multi_agent(self, orchestrator: MultiAgentBase) -> None:
        guard_team(orchestrator, self._policy)
