"""Makes the event after a tool from the event before it and what the tool did."""

import time
from typing import Any

from tenterhook._data import copy_data
from tenterhook._engine.dispatch import Validate
from tenterhook._errors import ToolError
from tenterhook._events import PostToolUse, PostToolUseFailure, PreToolUse, ToolEvent, field_types
from tenterhook._outcome import Outcome, ToolResult


class ToolCall:
    """Times one call, and makes the event for each way in which it can end."""

    def __init__(self, event: PreToolUse) -> None:
        self._fields = {name: getattr(event, name) for name in field_types(ToolEvent)}
        del self._fields["hook_event_name"]
        self._started: float | None = None

    def invalid(self, validate: Validate | None) -> PostToolUseFailure | None:
        """Return the failure event if `validate` refuses the input."""
        try:
            if validate is not None:
                validate(copy_data(self._fields["tool_input"]))
        except ToolError as error:
            return self.failed(error)
        return None

    def start(self, before: Outcome) -> dict[str, Any]:
        """Start the clock, and return a copy of the final input that no plugin has held."""
        self._fields["tool_input"], self._started = before.tool_input, time.monotonic()
        tool_input: dict[str, Any] = copy_data(before.tool_input)
        return tool_input

    def returned(self, response: Any) -> PostToolUse:
        result = response if isinstance(response, ToolResult) else ToolResult(response)
        try:
            return PostToolUse(
                **self._timed(),
                tool_response=result.response,
                output=result.output or "",
                output_size=result.output_size or 0,
                exit_code=_exit_code(result.response),
            )
        except Exception as error:  # the tool has run, so there must be a result
            text = f"[Output withheld: the tool ran, but its result cannot be read ({type(error).__name__}).]"
            return PostToolUse(**self._timed(), tool_response=text)

    def failed(self, error: BaseException) -> PostToolUseFailure:
        if not isinstance(error, ToolError):
            name = type(error).__name__
            error = ToolError(
                f"{name}: {_text(error)}", error_type=name, is_timeout=isinstance(error, TimeoutError)
            )
        return PostToolUseFailure(
            **self._timed(),
            error=str(error),
            error_type=error.error_type,
            is_interrupt=error.error_type == "interrupt",
            is_timeout=error.is_timeout,
            output_size=error.output_size or 0,
            exit_code=error.exit_code,
        )

    def interrupted(self, error: BaseException) -> PostToolUseFailure:
        text = str(error) or "Interrupted by the user."
        return PostToolUseFailure(**self._timed(), error=text, error_type="interrupt", is_interrupt=True)

    def _timed(self) -> dict[str, Any]:
        if self._started is None:
            return self._fields
        return {**self._fields, "duration_ms": round((time.monotonic() - self._started) * 1000)}


def _exit_code(response: object) -> int | None:
    code = response.get("exit_code") if isinstance(response, dict) else None
    return code if type(code) is int else None


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # such as a KeyError of an integer too long to print
        return "(its message cannot be read)"
