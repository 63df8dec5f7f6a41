"""What several built-ins need to know about hosts and calls."""

from tenterhook import Event, PostToolUseFailure

# These show calls and ask questions themselves.
CODING_CLIENTS = ("claude-code", "codex", "gemini", "claude-agent-sdk")


def was_invalid(event: Event) -> bool:
    """A call with an unknown tool or bad input fails without a PreToolUse."""
    return isinstance(event, PostToolUseFailure) and event.error_type in ("unknown_tool", "invalid_input")
