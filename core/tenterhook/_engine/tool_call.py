"""One tool call: the hooks before it, the tool, and the hooks after it. Written once, for sync and async."""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from tenterhook._engine.runner import Validate
from tenterhook._errors import ToolError
from tenterhook._model.events import Event, PostToolUse, PostToolUseFailure, PreToolUse
from tenterhook._model.outcome import Outcome, ToolReply, ToolResult
from tenterhook._model.record import copy_data


async def take_through(
    event: PreToolUse,
    validate: Validate | None,
    dispatch: Callable[[Event], Awaitable[Outcome]],
    run: Callable[[dict[str, Any]], Awaitable[Any]],
    interruption: tuple[type[BaseException], ...],
    report: Callable[[Event], object],
) -> ToolReply:
    """If an `interruption` ends the tool, its event goes to `report`, as the caller will await no more."""
    call: dict[str, Any] = {**vars(event), "hook_event_name": None}
    try:
        if validate is not None:
            validate(copy_data(event.tool_input))
    except ToolError as error:
        return ToolReply(after=await dispatch(_failure(error, call)), is_error=True)
    before = await dispatch(event)
    if before.blocked:
        return ToolReply(before=before, is_error=True)
    call["tool_input"] = before.tool_input
    started = time.monotonic()
    try:
        try:
            response = await run(copy_data(before.tool_input))
        finally:
            call["duration_ms"] = round((time.monotonic() - started) * 1000)
    except interruption as error:
        text = str(error) or "Interrupted by the user."
        report(PostToolUseFailure(**call, error=text, error_type="interrupt", is_interrupt=True))
        raise
    except (Exception, SystemExit) as error:
        return ToolReply(before=before, after=await dispatch(_failure(error, call)), is_error=True)
    if isinstance(response, ToolResult):
        call.update(output=response.output, output_size=response.output_size)
        response = response.response
    return ToolReply(before=before, after=await dispatch(PostToolUse(**call, tool_response=response)))


def _failure(error: BaseException, call: dict[str, Any]) -> PostToolUseFailure:
    if not isinstance(error, ToolError):
        name = type(error).__name__
        error = ToolError(f"{name}: {error}", error_type=name, is_timeout=isinstance(error, TimeoutError))
    return PostToolUseFailure(
        **call,
        error=str(error),
        error_type=error.error_type,
        is_timeout=error.is_timeout,
        output_size=error.output_size or 0,
    )
