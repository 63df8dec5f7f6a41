"""Saves the workspace before each call that could change it, so that the call can be undone.

`recorder` follows a call. It asks `targets` (with `spelling` and `discards`) what is at stake, has `snapshot`
(with `index`) save it in the `store`, and afterwards writes the `changes` to the `journal`. `undo` puts them
back, for `commands`. All of these are imported late, since a call that only reads must cost nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tenterhook import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionEnd,
    Stop,
    SubagentStop,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
    hookimpl,
)

from .location import has_open_calls

if TYPE_CHECKING:
    from tenterhook.shell import Command

    from .recorder import Recorder

# These change no file themselves. A subagent's own calls have their own events.
TOOLS_WITHOUT_FILES = (
    "Agent AskUserQuestion BashOutput EnterPlanMode ExitPlanMode LS Skill Task TaskCreate TaskGet TaskList "
    "TaskOutput TaskUpdate TodoWrite ToolSearch WebFetch WebSearch"
)
ENDS_OF_A_TURN = (Stop, SubagentStop, UserPromptSubmit, SessionEnd)
BACKGROUND_FLAGS = ("run_in_background", "is_background")


class Checkpoints:
    """Saves the workspace before each call that could change it, for `tenterhook undo`.

    Args:
        max_file_megabytes: A larger file is not saved, so deleting it needs approval.
        max_megabytes: The most that one workspace's checkpoints may take.
        max_days: How long a checkpoint is kept.
    """

    def __init__(
        self, max_file_megabytes: float = 10, max_megabytes: float = 1000, max_days: float = 14
    ) -> None:
        given = {
            "max_file_megabytes": max_file_megabytes,
            "max_megabytes": max_megabytes,
            "max_days": max_days,
        }
        for name, bound in given.items():
            if not bound > 0:
                raise ValueError(f"{name} must be more than 0, or inf for no limit")
        self._limits = (max_file_megabytes * 1e6, max_megabytes * 1e6, max_days * 86400)

    @hookimpl(optionalhook=True)
    def make_undoable(self, event: PreToolUse, commands: Sequence[Command]) -> str | None:
        try:
            recorder = self._recorder(event)
            line = recorder.promise(event, commands)
        except (OSError, TenterhookError):
            return None  # the gate asks, and `observe` tries again and reports the cause
        return line and " ".join([line, *recorder.notices])

    # An observer runs last: it has the final input, knows of a block, and comes after the person's answer.
    @hookimpl
    def observe(self, event: Event) -> None:
        if event.dry_run or not _matters(event):
            return
        recorder = self._recorder(event)
        try:
            if isinstance(event, PreToolUse):
                recorder.before(event, event.outcome)
            elif isinstance(event, ToolEvent):
                recorder.after(event, _goes_on(event))
            else:
                recorder.close_unfinished(session_is_over=isinstance(event, SessionEnd))
        except (OSError, TenterhookError) as error:
            problem = (
                "No checkpoint was taken" if isinstance(event, PreToolUse) else "A checkpoint stays open"
            )
            event.notify(f"{problem}: {error}")
        for notice in recorder.notices:
            event.notify(notice)

    @hookimpl
    def cli_commands(self) -> list[object]:
        from .commands import checkpoints_command, undo_command
        from .store import Limits

        limits = Limits(*self._limits)
        return [checkpoints_command(limits), undo_command(limits)]

    def _recorder(self, event: Event) -> Recorder:
        from .recorder import Recorder
        from .store import Limits
        from .workspace import unsaved_by_default

        def unsaved(paths: list[str]) -> Mapping[str, str]:
            ask_the_gate = getattr(event.hook, "unsaved_paths", None)
            answer = ask_the_gate(event=event, paths=paths) if ask_the_gate else None
            return unsaved_by_default(event.project_dir, paths) if answer is None else answer

        return Recorder(event, Limits(*self._limits), unsaved)


def _matters(event: Event) -> bool:
    if isinstance(event, PreToolUse):
        return has_open_calls(event.project_dir) if event.outcome.decision == "block" else _may_write(event)
    if isinstance(event, PostToolUse | PostToolUseFailure):
        return has_open_calls(event.project_dir) and _may_write(event)
    if isinstance(event, Stop | SubagentStop) and event.outcome.blocked:
        return False
    return isinstance(event, ENDS_OF_A_TURN) and has_open_calls(event.project_dir)


def _may_write(event: ToolEvent) -> bool:
    return event.tool_name not in TOOLS_WITHOUT_FILES.split() and not event.script.read_only


def _goes_on(event: ToolEvent) -> bool:
    """Whether the command was left running."""
    response = getattr(event, "tool_response", None)
    was_moved = isinstance(response, dict) and bool(response.get("backgroundTaskId"))
    return was_moved or any(event.tool_input.get(flag) for flag in BACKGROUND_FLAGS)
