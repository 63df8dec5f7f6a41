"""Guarded copies of an OpenAI agent and of every agent that it can reach."""

import copy
import inspect
import json
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast
from weakref import WeakKeyDictionary

import agents
from agents import Agent, FunctionTool, Handoff, Model, RunContextWrapper, Tool

from tenterhook import ToolError
from tenterhook.adapters._shared import Json, resolved
from tenterhook.adapters.openai_agents import _run as internals
from tenterhook.adapters.openai_agents._model import GuardedModel
from tenterhook.adapters.openai_agents._run import CURRENT, Run, UnguardableError, current_run
from tenterhook.adapters.openai_agents._tools import guarded_tool, parsed, resume
from tenterhook.hosts.frameworks import Call, Guard

# An OpenAI Agents handoff: a call like any other, which leads to a guarded agent.

Adopt = Callable[[Agent[Any]], Agent[Any]]


def guarded_handoff(handoff: Handoff[Any, Any], adopt: Adopt) -> Handoff[Any, Any]:
    outer = copy.copy(handoff)
    outer.on_invoke_handoff, outer.failure_error_function = Transfer(handoff, adopt), _explain
    vars(outer)["get_transfer_message"] = lambda agent: current_run().transfer_message
    return outer


class _NotTransferredError(Exception):
    """Its text is for the model, which stays with the same agent."""


def _explain(context: RunContextWrapper[Any], error: Exception) -> str:
    if isinstance(error, _NotTransferredError):
        return str(error)
    raise error


class Transfer:
    def __init__(self, handoff: Handoff[Any, Any], adopt: Adopt) -> None:
        self._handoff, self._adopt = handoff, adopt

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        run, handoff, given = current_run(), self._handoff, parsed(arguments)
        if given is None:
            raise _NotTransferredError(f"The arguments of {handoff.tool_name} must be a JSON object.")
        targets: list[Agent[Any]] = []
        fatal: list[Exception] = []

        async def transfer(final: Json) -> str:
            try:
                targets.append(self._adopt(await handoff.on_invoke_handoff(context, json.dumps(final))))
            except Exception as error:
                if handoff.failure_error_function is None or isinstance(error, UnguardableError):
                    fatal.append(error)
                    raise
                text = await resolved(handoff.failure_error_function(context, error))
                raise ToolError(str(text), error_type=type(error).__name__) from error
            return handoff.get_transfer_message(targets[0])

        call = Call(run.session, handoff.tool_name, given, run.handoff_id)
        reply = await call.run(transfer)
        if fatal:
            raise fatal[0]
        run.halt(call.halt)
        if reply.is_error:
            raise _NotTransferredError(reply.text)
        run.transfer_message = reply.text
        return targets[0]


# Guarded copies of an OpenAI agent and of every agent that it can reach.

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

_RUNS: WeakKeyDictionary[object, Run] = WeakKeyDictionary()


class GuardedAgent(Agent[Any]):
    """Goes before the agent's own class. The team is on the class, so that `clone` keeps it."""

    tenterhook_team: ClassVar["Team"]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model" and not isinstance(value, GuardedModel):
            value = GuardedModel(value)
        super().__setattr__(name, value)

    def _uses_implicit_model_settings(self) -> bool:
        return False  # or the SDK, which sees no model's name, would drop that model's default settings

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The SDK calls this first in each turn, and to resume one."""
        frame, team = inspect.currentframe(), self.tenterhook_team
        caller = internals.caller_of(frame and frame.f_back)
        del frame  # or it would keep itself alive
        team.enlist(self)
        tools = await super().get_all_tools(run_context)
        team.check(self, tools)
        if caller is None:
            CURRENT.set(None)
        else:
            team.check_names(self, tools)
            CURRENT.set(await _begin_turn(self, caller, run_context))
        return [guarded_tool(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]


async def _begin_turn(agent: GuardedAgent, caller: internals.Caller, context: RunContextWrapper[Any]) -> Run:
    if caller.config.model is not None:
        raise UnguardableError(
            f"RunConfig(model=...) would take the agent {agent.name!r} past the hooks. "
            "Set the model on the agent, or give RunConfig a model_provider."
        )
    given = cast(GuardedModel, agent.model).given
    model = given if isinstance(given, Model) else caller.config.model_provider.get_model(given)
    caller.tracker.record_model(model)
    is_new, team = caller.tracker not in _RUNS, agent.tenterhook_team
    if is_new:
        _RUNS[caller.tracker] = Run(caller, context)
    run = _RUNS[caller.tracker]
    run.begin_turn(agent, model, team.guard, team.pause and team.guard.ask is None)
    if is_new and run.is_resumed:
        await resume(run, caller.interruptions)
    return run


class Team:
    """The agents under one guard."""

    def __init__(self, guard: Guard, pause: bool) -> None:
        self.guard, self.pause = guard, pause
        self._copies: dict[int, tuple[Agent[Any], GuardedAgent]] = {}
        """By the original's id. The original is kept, so that the id stays its own."""
        self._reported: set[tuple[str, str]] = set()

    def member(self, agent: AnyAgent) -> AnyAgent:
        """The guarded copy of an agent."""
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
        inner = internals.agent_behind(tool)
        if inner is None or not isinstance(tool, FunctionTool) or self.member(inner) is inner:
            return tool
        if twin := internals.with_agent(tool, self.member(inner)):
            return twin
        raise UnguardableError(
            f"The agent behind the tool {tool.name!r} cannot be reached. "
            "Make the tool with guard(agent, hooks).as_tool(...)."
        )

    def _handoff(self, given: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        handoff = given if isinstance(given, Handoff) else agents.handoff(given)
        if isinstance(handoff.on_invoke_handoff, Transfer):
            return handoff
        guarded = guarded_handoff(handoff, self._newcomer)
        if target := internals.target_of(handoff):
            internals.set_target(guarded, self.member(target))
        return guarded

    def _newcomer(self, agent: Agent[Any]) -> Agent[Any]:
        """A handoff may make a new agent each time, and its copy must not outlive the run."""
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
        """The tools of another agent's MCP servers are not known yet, and any name may be one of them."""
        team = [twin for _, twin in self._copies.values()]
        if not any(other.mcp_servers for other in team if other is not agent):
            every = [*tools, *(tool for other in team for tool in other.tools)]
            names = [tool.qualified_name for tool in every if isinstance(tool, FunctionTool)]
            names += [way.tool_name for other in team for way in other.handoffs if isinstance(way, Handoff)]
            self.guard.check_names(dict.fromkeys(names))
