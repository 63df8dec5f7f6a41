"""Counts the session's tool calls, and reports them when the agent stops."""

from tenterhook import Event, PostToolUseFailure, PreToolUse, Stop, hookimpl
from tenterhook_plugins._calls import ASKING_CLIENTS, was_invalid


@hookimpl
def observe(event: Event) -> None:
    if isinstance(event, PreToolUse):
        handed_over = event.outcome.decision == "ask" and event.host in ASKING_CLIENTS
        _count(event, calls=1, blocked=event.outcome.blocked and not handed_over)
    elif isinstance(event, PostToolUseFailure):
        _count(event, calls=was_invalid(event), failed=1)
    elif isinstance(event, Stop) and not event.outcome.blocked:
        with event.state() as state:
            calls, blocked, failed = (state.get(name, 0) for name in ("calls", "blocked", "failed"))
        event.notify(f"session used {calls} tool calls ({blocked} blocked, {failed} failed)")


def _count(event: Event, **increments: int) -> None:
    with event.state() as state:
        for name, increment in increments.items():
            state[name] = state.get(name, 0) + increment
