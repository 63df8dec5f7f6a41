"""Each way by which a tool's result or failure reaches a Pydantic AI model, led through the hooks."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import CallToolsNode, RunContext, ToolReturn
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    RunCancelled,
    SkipToolExecution,
    ToolFailed,
    UsageLimitExceeded,
    UserError,
)
from pydantic_ai.messages import ModelRequest, RetryPromptPart, ToolCallPart, ToolReturnPart, UserPromptPart

from tenterhook import Outcome, ToolError
from tenterhook.adapters._pydantic_ai_state import Execution, RunState
from tenterhook.adapters._pydantic_ai_values import Returned
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Call, Passing

Tool = Callable[[Json], Awaitable[Any]]
_SIGNALS = (ApprovalRequired, CallDeferred, RunCancelled, UsageLimitExceeded, UserError)


async def run_tool(
    run: RunState, call: Call, tool: Tool, before: Outcome, execution: Execution | None = None
) -> Any:
    """The tool's result after the hooks. Within an `execution`, an exception goes on as it is."""
    returned: Returned | None = None
    raised: Exception | None = None

    async def attempt(final: Json) -> Any:
        nonlocal returned, raised
        try:
            result = await tool(final)
        except SkipToolExecution as skip:
            result = skip.result
        except _SIGNALS as signal:
            raise Passing(signal) from None
        except Exception as error:
            raised = error
            if isinstance(error, ToolFailed | ModelRetry):
                raise ToolError(error.message) from error
            raise
        returned = Returned(result)
        return returned.response

    reply = await call.run(attempt, before)
    run.note_halt(call)
    if returned is not None and not reply.is_error:
        return returned.after(reply)
    if isinstance(raised, ModelRetry):
        raise ModelRetry(reply.text)
    if execution is None or raised is None or isinstance(raised, ToolFailed | ToolError):
        raise ToolFailed(reply.text)
    execution.failure = call, reply, raised
    raise raised


async def execute(run: RunState, part: ToolCallPart, handler: Tool, arguments: Json) -> Any:
    """`on_tool_execute_error` gets a tool's own exception, so whatever it makes of that meets the hooks."""
    execution = run.executions[part.tool_call_id] = Execution(part)
    try:
        ending = await handler(arguments)
        if execution.failure is None:
            return ending
    except Exception as error:
        if execution.failure is None:
            raise
        ending = error
    finally:
        run.executions.pop(part.tool_call_id, None)
    call, reply, raised = execution.failure
    if ending is raised or reply.before is None:
        raise ToolFailed(reply.text)
    return await run_tool(run, call, _ending_in(ending), reply.before)


async def screen_deferred(
    run: RunState, ctx: RunContext[Any], node: CallToolsNode[Any, Any], request: ModelRequest
) -> None:
    """Results that the app supplied for calls that it ran itself."""
    calls = {
        part.tool_call_id: part
        for part in node.model_response.tool_calls
        if part.tool_call_id in run.deferred or _is_external(ctx, part.tool_name)
    }
    run.deferred.clear()
    if not calls:
        return
    parts, asked = list(request.parts), None
    for index, part in enumerate(parts):
        if isinstance(part, UserPromptPart):  # a `ToolReturn`'s content, which follows the results
            if asked is not None and part.content != node.user_prompt:
                content = await _screened(run, asked, part.content)
                parts[index] = replace(part, content=content if isinstance(content, list) else str(content))
        elif isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_call_id in calls:
            outcome = part.outcome if isinstance(part, ToolReturnPart) else "failed"
            if outcome != "denied":
                asked = calls[part.tool_call_id]
                ending = part.content if outcome == "success" else ToolFailed(str(part.content))
                parts[index] = replace(part, content=await _screened(run, asked, ending))
    request.parts = parts


def _is_external(ctx: RunContext[Any], name: str) -> bool:
    tools = (ctx.tool_manager and ctx.tool_manager.tools) or {}
    return name in tools and tools[name].tool_def.kind == "external"


async def _screened(run: RunState, asked: ToolCallPart, ending: object) -> Any:
    arguments, names = asked.args_as_dict(), run.session.guard.names(asked.tool_name)
    call = Call(run.session, asked.tool_name, arguments, asked.tool_call_id)
    has_run = Outcome(tool_name=names.tool, tool_input=names.for_hooks(arguments))
    try:
        result = await run_tool(run, call, _ending_in(ending), has_run)
    except ToolFailed as failure:
        return failure.message
    if not isinstance(result, ToolReturn):
        return result
    value = result.return_value
    return [*(value if isinstance(value, list) else [value]), *(result.content or ())]


def _ending_in(ending: object) -> Tool:
    async def tool(arguments: Json) -> Any:
        if isinstance(ending, Exception):
            raise ending
        return ending

    return tool
