"""Swarms and graphs."""

import uuid
from collections.abc import Iterator
from typing import Any

from strands import Agent
from strands.hooks import (
    AfterMultiAgentInvocationEvent,
    BeforeMultiAgentInvocationEvent,
    MultiAgentInitializedEvent,
)
from strands.multiagent import Swarm
from strands.multiagent.base import MultiAgentBase
from strands.multiagent.graph import Graph

from tenterhook import TenterhookError
from tenterhook.adapters._strands_attach import attach
from tenterhook.adapters._strands_run import CALLER, OwnSession, Policy, Team
from tenterhook.adapters._strands_turns import tool_names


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
