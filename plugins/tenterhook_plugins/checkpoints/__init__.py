"""Saves the workspace before each call that could change it, so that the call can be undone.

`recorder` follows a call. It asks `targets` (with `spelling` and `discards`) what is at stake, has `snapshot`
(with `index`) save it in the `store`, and afterwards writes the `changes` to the `journal`. `undo` puts them
back, for `commands`. All of these are imported late, since a call that only reads must cost nothing.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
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
from tenterhook.files import canonical

from .location import roots_with_open_calls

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
            recorder = self._recorder(event, canonical(event.checkout))
            line = recorder.promise(event, commands)
        except (OSError, TenterhookError):
            return None  # the gate asks, and `observe` tries again and reports the cause
        return line and " ".join([line, *recorder.notices])

    # An observer runs last: it has the final input, knows of a block, and comes after the person's answer.
    @hookimpl
    def observe(self, event: Event) -> None:
        for root in _roots_concerned(event):
            if not event.dry_run:
                _record(self._recorder(event, root), event)
            elif isinstance(event, PreToolUse):
                self._recorder(event, root).verify()  # so that `doctor` and `check` report it

    @hookimpl
    def cli_commands(self) -> list[object]:
        from .commands import checkpoints_command, undo_command
        from .store import Limits

        limits = Limits(*self._limits)
        return [checkpoints_command(limits), undo_command(limits)]

    def _recorder(self, event: Event, root: str) -> Recorder:
        from .recorder import Recorder
        from .store import Limits
        from .workspace import unsaved_by_default

        def unsaved(paths: list[str]) -> Mapping[str, str]:
            ask_the_gate = getattr(event.hook, "unsaved_paths", None)
            answer = ask_the_gate(event=event, paths=paths) if ask_the_gate else None
            return unsaved_by_default(root, paths) if answer is None else answer

        return Recorder(event, root, Limits(*self._limits), unsaved)


def _roots_concerned(event: Event) -> list[str]:
    """List the workspaces in which the event begins or ends a call."""
    if isinstance(event, PreToolUse) and event.outcome.decision != "block":
        return [canonical(event.checkout)] if _may_write(event) else []
    if isinstance(event, PostToolUse | PostToolUseFailure):
        return roots_with_open_calls(event) if _may_write(event) else []
    if isinstance(event, Stop | SubagentStop) and event.outcome.blocked:
        return []
    return roots_with_open_calls(event) if isinstance(event, (PreToolUse, *ENDS_OF_A_TURN)) else []


def _record(recorder: Recorder, event: Event) -> None:
    try:
        if isinstance(event, PreToolUse):
            recorder.before(event, event.outcome)
        elif isinstance(event, ToolEvent):
            recorder.after(event, _goes_on(event))
        else:
            recorder.close_unfinished(session_is_over=isinstance(event, SessionEnd))
    except (OSError, TenterhookError) as error:
        problem = "No checkpoint was taken" if isinstance(event, PreToolUse) else "A checkpoint stays open"
        _notify_once(event, f"{problem}: {error}")
    for notice in recorder.notices:
        event.notify(notice)


def _notify_once(event: Event, text: str) -> None:
    """Tell the person, unless they have just been told. A broken git would come up at every call."""
    earlier = None
    with suppress(OSError, TenterhookError), event.state() as state:
        earlier, state["problem"] = state.get("problem"), text
    if earlier != text:
        event.notify(text)


def _may_write(event: ToolEvent) -> bool:
    return event.tool_name not in TOOLS_WITHOUT_FILES.split() and not event.script.read_only


def _goes_on(event: ToolEvent) -> bool:
    """Whether the command was left running."""
    response = getattr(event, "tool_response", None)
    was_moved = isinstance(response, dict) and bool(response.get("backgroundTaskId"))
    return was_moved or any(event.tool_input.get(flag) for flag in BACKGROUND_FLAGS)
