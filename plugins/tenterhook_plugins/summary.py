"""Counts the session's tool calls, and reports them when the agent stops."""

from tenterhook import Event, PostToolUseFailure, PreToolUse, Stop, UserPromptSubmit, hookimpl
from tenterhook.hosts import traits_of
from tenterhook_plugins._calls import is_replay, was_invalid, was_refused


@hookimpl
def observe(event: Event) -> None:
    if is_replay():
        return
    if isinstance(event, PreToolUse):
        _count(event, calls=1, blocked=was_refused(event))
    elif isinstance(event, PostToolUseFailure):
        _count(event, calls=was_invalid(event), failed=1)
    elif isinstance(event, UserPromptSubmit) and event.source == "user" and _host_shows_calls(event):
        with event.state() as state:
            state.pop("troubled", None)  # left by a turn that was interrupted
    elif isinstance(event, Stop) and not event.outcome.blocked:
        _report(event)


def _count(event: Event, calls: int, blocked: int = 0, failed: int = 0) -> None:
    with event.state() as state:
        for name, increment in (("calls", calls), ("blocked", blocked), ("failed", failed)):
            state[name] = state.get(name, 0) + increment
        if blocked or failed:
            state["troubled"] = True


def _report(event: Stop) -> None:
    with event.state() as state:
        calls, blocked, failed = (state.get(name, 0) for name in ("calls", "blocked", "failed"))
        troubled = state.pop("troubled", False)
    if troubled or not _host_shows_calls(event):
        event.notify(f"session used {calls} tool calls ({blocked} blocked, {failed} failed)")


def _host_shows_calls(event: Event) -> bool:
    """Say whether the person sees every call anyway, so that a turn that went well needs no remark."""
    return traits_of(event.host).shows_calls
