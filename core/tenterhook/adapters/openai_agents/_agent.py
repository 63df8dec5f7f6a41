"""Guarded copies of an OpenAI agent and of every agent that it can reach."""

import asyncio
import copy
import json
import weakref
from typing import Any, ClassVar, TypeVar, cast

import agents
from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool

from tenterhook.adapters._shared import Json, resolved
from tenterhook.adapters.openai_agents._model import guarded_model
from tenterhook.adapters.openai_agents._run import CURRENT, UnguardableError, WordedError, current_run
from tenterhook.adapters.openai_agents._tools import guarded_tool, parsed, take_answers
from tenterhook.hosts.frameworks import Call, Guard, Session

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)


class GuardedAgent(Agent[Any]):
    """Goes before the agent's own class. The team is on the class, so that `clone` keeps it."""

    tenterhook_team: ClassVar["Team"]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, guarded_model(value) if name == "model" else value)

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """Begin a turn, and return its guarded tools. The SDK calls this first in each, and to resume one."""
        team = self.tenterhook_team
        team.enlist(self)
        tools = await super().get_all_tools(run_context)
        team.check(self, tools)
        if run := CURRENT.get():
            subagent: Json = {"agent_id": run.agent_id, "agent_type": self.name} if run.agent_id else {}
            run.session = Session(team.guard, run.session_id, context=run_context, **subagent)
            run.agent, run.context, run.adopt = self, run_context, team.adopt
            run.can_pause = team.pause and team.guard.ask is None
            if run.loop is None:
                run.loop = asyncio.get_running_loop()
                team.check_names(self, tools)
                if run.is_resumed:
                    await take_answers(run)
        return [guarded_tool(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        current_run()  # refuses a turn in an unguarded run, whose model no hook would stand before
        return await super().get_system_prompt(run_context)


class Team:
    """The agents under one guard."""

    def __init__(self, guard: Guard, pause: bool) -> None:
        self.guard, self.pause = guard, pause
        self._copies: dict[int, tuple[Agent[Any], GuardedAgent]] = {}
        """By the original's id. The original is kept, so that the id stays its own."""
        self._reported: set[tuple[str, str]] = set()

    def member(self, agent: AnyAgent) -> AnyAgent:
        """Return the guarded copy of an agent."""
        if not isinstance(agent, Agent):
            raise TypeError(f"guard() takes an agents.Agent, not a {type(agent).__name__}.")
        if isinstance(agent, GuardedAgent):
            if agent.tenterhook_team.guard.hooks is not self.guard.hooks:
                raise UnguardableError(
                    f"The agent {agent.name!r} is guarded by other hooks. Use the original."
                )
            return agent
        if id(agent) not in self._copies:
            self.check(agent, agent.tools)
            kind = type(type(agent).__name__, (GuardedAgent, type(agent)), {"tenterhook_team": self})
            twin: GuardedAgent = object.__new__(kind)
            for name, value in vars(agent).items():
                setattr(twin, name, list(value) if type(value) is list else value)
            self._copies[id(agent)] = agent, twin  # before its handoffs, which may lead back to it
            self.enlist(twin)
        return cast(AnyAgent, self._copies[id(agent)][1])

    def enlist(self, agent: GuardedAgent) -> None:
        """Make an agent lead only to guarded ones. Its lists may have grown since the last time."""
        agent.tools[:] = map(self._tool, agent.tools)
        agent.handoffs[:] = map(self._handoff, agent.handoffs)

    def _tool(self, tool: Tool) -> Tool:
        # The SDK has no public way to the agent behind a tool, and restores a paused subagent from it.
        inner = tool._agent_instance if isinstance(tool, FunctionTool) else None  # noqa: SLF001
        if inner is None or self.member(inner) is inner:
            return tool
        twin = copy.copy(cast(FunctionTool, tool))
        twin._agent_instance = self.member(inner)  # noqa: SLF001
        return twin

    def _handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        handoff = given if isinstance(given, Handoff) else agents.handoff(given)
        if isinstance(handoff.on_invoke_handoff, Transfer):
            return handoff
        guarded = copy.copy(handoff)
        guarded.on_invoke_handoff, guarded.failure_error_function = Transfer(handoff), _explain
        vars(guarded)["get_transfer_message"] = lambda agent: current_run().transfer_message
        # Nor has it one to a handoff's agent, and restores a run that paused there from it.
        reference: Any = handoff._agent_ref  # noqa: SLF001
        if target := reference and reference():
            guarded._agent_ref = weakref.ref(self.member(target))  # noqa: SLF001
        return guarded

    def adopt(self, agent: Agent[Any]) -> Agent[Any]:
        """Return the guarded copy of an agent that may be new each time, and so must not be kept."""
        visitors = Team(self.guard, self.pause)
        visitors._copies, visitors._reported = dict(self._copies), self._reported
        return visitors.member(agent)

    def check(self, agent: Agent[Any], tools: list[Tool]) -> None:
        """Refuse a tool that would act on this machine unjudged, and report one that works at the API."""
        for tool in tools:
            if isinstance(tool, FunctionTool):
                continue
            what = f"The {type(tool).__name__} of the agent {agent.name!r}"
            if not (isinstance(tool, HOSTED) or (isinstance(tool, agents.ShellTool) and not tool.executor)):
                raise UnguardableError(f"{what} would run where no hook sees it. Make it a function tool.")
            if (agent.name, tool.name) not in self._reported:
                self._reported.add((agent.name, tool.name))
                self.guard.warn(f"{what} runs at the API, where no hook sees its calls or results.")

    def check_names(self, agent: Agent[Any], tools: list[Tool]) -> None:
        """Report keys of `tools=` that name no tool, unless another agent's MCP servers may have them."""
        team = [twin for _, twin in self._copies.values()]
        if not any(other.mcp_servers for other in team if other is not agent):
            every = [*tools, *(tool for other in team for tool in other.tools)]
            names = [tool.qualified_name for tool in every if isinstance(tool, FunctionTool)]
            names += [way.tool_name for other in team for way in other.handoffs if isinstance(way, Handoff)]
            self.guard.check_names(dict.fromkeys(names))


class _NotTransferredError(Exception):
    """Its text is for the model, which stays with the same agent."""


def _explain(context: RunContextWrapper[Any], error: Exception) -> str:
    if isinstance(error, _NotTransferredError):
        return str(error)
    raise error


class Transfer:
    """Makes a handoff a call like any other, which leads to a guarded agent."""

    def __init__(self, handoff: Handoff[Any, Any]) -> None:
        self._handoff = handoff

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        run, handoff, given = current_run(), self._handoff, parsed(arguments)
        if given is None:
            raise _NotTransferredError(f"The arguments of {handoff.tool_name} must be a JSON object.")
        targets: list[Agent[Any]] = []

        async def transfer(final: Json) -> str:
            try:
                targets.append(run.adopt(await handoff.on_invoke_handoff(context, json.dumps(final))))
            except Exception as error:
                if handoff.failure_error_function is None or isinstance(error, UnguardableError):
                    raise
                text = await resolved(handoff.failure_error_function(context, error))
                raise WordedError(text, error) from error
            return handoff.get_transfer_message(targets[0])

        reply = await run.make(Call(run.session, handoff.tool_name, given, run.handoff_id), transfer)
        if reply.is_error:
            raise _NotTransferredError(reply.text)
        run.transfer_message = reply.text
        return targets[0]
