"""What several built-ins need to know about hosts and calls."""

from tenterhook import Event, PostToolUseFailure

# These take an open question to the person, and don't tell us the answer.
ASKING_CLIENTS = ("claude-code", "claude-agent-sdk")
# These show calls themselves.
CODING_CLIENTS = (*ASKING_CLIENTS, "codex", "gemini")


def was_invalid(event: Event) -> bool:
    """A call with an unknown tool or bad input fails without a PreToolUse."""
    return isinstance(event, PostToolUseFailure) and event.error_type in ("unknown_tool", "invalid_input")
