"""What several built-ins need to know about calls."""

from tenterhook import Event, PostToolUseFailure, PreToolUse
from tenterhook.hosts import traits_of


def was_invalid(event: Event) -> bool:
    """A call with an unknown tool or bad input fails without a PreToolUse."""
    return isinstance(event, PostToolUseFailure) and event.error_type in ("unknown_tool", "invalid_input")


def was_refused(event: PreToolUse) -> bool:
    """For an observer. A question that a client takes to the person may yet be approved."""
    handed_over = event.outcome.decision == "ask" and traits_of(event.host).can_ask
    return event.outcome.blocked and not handed_over
