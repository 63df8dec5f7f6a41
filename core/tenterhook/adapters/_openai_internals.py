"""All that the OpenAI Agents adapter needs of the SDK's private parts. Where they differ, it refuses."""

# ruff: noqa: SLF001

import copy
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, FrameType, FunctionType
from typing import Any

from agents import Agent, FunctionTool, Handoff, ItemHelpers, RunConfig, RunContextWrapper, ToolApprovalItem
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal.tool_execution import function_needs_approval
from agents.run_internal.tool_use_tracker import AgentToolUseTracker
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall


@dataclass
class Caller:
    """What `Runner.run` was given."""

    tracker: AgentToolUseTracker
    """There is one for each run. It closes the run's models."""
    config: RunConfig
    conversation: str | None
    has_session: bool
    interruptions: list[ToolApprovalItem]
    last_output: list[Any]
    """The response that paused. A question that is put a second time has lost what we wrote on its call."""


def caller_of(frame: FrameType | None) -> Caller | None:
    """The run that this frame works for, if any.

    The SDK tells an agent nothing of its run, and a wrapped model must know the run's provider, or the
    prompt would go to another one. So this reads the arguments of the runner's own frame.
    """
    while frame is not None and frame.f_globals.get("__name__", "").startswith("agents."):
        found = frame.f_locals
        if "tool_use_tracker" in found and "session" in found:
            config, session, state = found["run_config"], found["session"], found["run_state"]
            on_server = getattr(found["server_conversation_tracker"], "conversation_id", None)
            conversation = on_server or getattr(session, "session_id", None) or config.group_id
            waiting = state.get_interruptions() if state is not None else []
            output = state._model_responses[-1].output if waiting and state._model_responses else []
            return Caller(
                found["tool_use_tracker"], config, conversation, session is not None, waiting, output
            )
        frame = frame.f_back
    return None


def agent_behind(tool: object) -> Agent[Any] | None:
    """The agent whose `as_tool` made this."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def with_agent(tool: FunctionTool, agent: Agent[Any]) -> FunctionTool | None:
    """The same tool around another agent. `as_tool` keeps its agent and options only in a closure."""
    twin = copy.copy(tool)
    invoker: Any = twin.on_invoke_tool
    function = _rebound(getattr(invoker, "_invoke_tool_impl", None), tool._agent_instance, agent)
    if function is None or invoker is tool.on_invoke_tool:
        return None
    invoker._invoke_tool_impl, twin._agent_instance = function, agent
    return twin


def _rebound(function: object, old: object, new: object) -> Callable[..., Any] | None:
    """A copy of a function, decorated or not, that closes over `new`. None if it did not over `old`."""
    if not isinstance(function, FunctionType):
        return None
    if wrapped := getattr(function, "__wrapped__", None):
        old, new = wrapped, _rebound(wrapped, old, new)
    cells = function.__closure__ or ()
    if new is None or not any(cell.cell_contents is old for cell in cells):
        return None
    closure = tuple(CellType(new) if cell.cell_contents is old else cell for cell in cells)
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def target_of(handoff: Handoff[Any, Any]) -> Any:
    return handoff._agent_ref and handoff._agent_ref()


def set_target(handoff: Handoff[Any, Any], agent: Agent[Any]) -> None:
    """A saved `RunState` finds its agents through this."""
    handoff._agent_ref = weakref.ref(agent)


def nested_run(context: ToolContext[Any]) -> Any:
    """The unfinished run of the agent behind this call, if there is one."""
    scope = get_agent_tool_state_scope(context)
    return context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)


async def wants_approval(
    tool: FunctionTool, context: RunContextWrapper[Any], arguments: str, id: str
) -> bool:
    """The tool's own `needs_approval`, with the SDK's caution about arguments that it would convert."""
    if isinstance(tool.needs_approval, bool):
        return tool.needs_approval
    call = ResponseFunctionToolCall(type="function_call", name=tool.name, arguments=arguments, call_id=id)
    return (await function_needs_approval(tool, context, call)).outcome != "invoke"


def as_sent(tool: FunctionTool, context: ToolContext[Any], result: object) -> Any:
    """A result as the model would get it: a string, or a list of content parts."""
    assert context.tool_call is not None
    schema, adapter = tool.output_json_schema, tool._output_type_adapter
    return ItemHelpers.tool_call_output_item(
        context.tool_call, result, output_json_schema=schema, output_type_adapter=adapter
    )["output"]


def drop_output_type(tool: FunctionTool) -> None:
    """A refusal or a redacted result need not fit the type. `as_sent` has checked the tool's own."""
    tool._output_type_adapter = None
