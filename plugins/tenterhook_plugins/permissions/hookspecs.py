"""The hooks through which `permissions` and a plugin that saves the workspace work together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tenterhook import Event, PreToolUse, hookspec

if TYPE_CHECKING:
    from tenterhook.shell import Command


@hookspec(firstresult=True)
def make_undoable(event: PreToolUse, commands: Sequence[Command]) -> str | None:
    """Fires instead of a question, when all of it is about deleting or discarding files of the project.

    `commands` are those in question, and empty where a file tool deletes. Return one line that tells the
    person how to undo, but only if all that the call would destroy has just been saved, or in a dry run
    could be. Without a result the person is asked. A failure blocks the call.
    """


@hookspec(firstresult=True)
def unsaved_paths(event: Event, paths: Iterable[str]) -> dict[str, str] | None:
    """`permissions` answers this: which of these absolute paths are never to be saved, and why.

    Each is "secret", "disposable" or "doubtful". A doubtful one lies where build output does, but may be
    somebody's work, so no undo may be promised for it.
    """
