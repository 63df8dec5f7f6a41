"""Holds what the built-ins share about a call: what became of it, and what the gate and a replay agree on."""

from collections.abc import Iterable
from contextvars import ContextVar

from tenterhook import Event, PostToolUseFailure, PreToolUse
from tenterhook.hosts import traits_of

INVITATION = "If this need not be asked, see `tenterhook allow`."  # ends each of the gate's questions
# The paths that the session has made so far, while one of its calls is replayed.
made_in_replay: ContextVar[Iterable[str]] = ContextVar("made_in_replay", default=())


def was_invalid(event: Event) -> bool:
    """Say whether a call had an unknown tool or bad input, and so failed without a PreToolUse."""
    return isinstance(event, PostToolUseFailure) and event.error_type in ("unknown_tool", "invalid_input")


def was_refused(event: PreToolUse) -> bool:
    """Tell an observer whether a call will not run. A question that a client asks may yet be approved."""
    handed_over = event.outcome.decision == "ask" and traits_of(event.host).can_ask
    return event.outcome.blocked and not handed_over
