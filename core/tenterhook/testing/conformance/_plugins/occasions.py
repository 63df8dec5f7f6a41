"""Hooks for the events that only some hosts have."""

from tenterhook import Notification, PreCompact, SubagentStart, SubagentStop, hookimpl


@hookimpl
def subagent_start(event: SubagentStart) -> None:
    event.add_context("context-for-subagent")


@hookimpl
def subagent_stop(event: SubagentStop) -> str | None:
    return "the subagent's tests still fail" if "UNFINISHED" in event.last_assistant_message else None


@hookimpl
def pre_compact(event: PreCompact) -> None:
    event.notify(f"compacting: {event.trigger}")


@hookimpl
def notification(event: Notification) -> None:
    event.notify(f"notified: {event.message}")
