"""Lets a question give way to a promise of undo, and declares the hook through which one is made."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tenterhook import PreToolUse, hookspec
from tenterhook.files import canonical
from tenterhook.shell import Command

from .branches import global_values
from .rules import RuleFinding
from .workspace import Workspace, within


@hookspec(firstresult=True)
def make_undoable(event: PreToolUse, commands: Sequence[Command], obstacles: list[str]) -> str | None:
    """Fires instead of a question, when all of it is about deleting or discarding files of the project.

    `commands` are those in question, and empty where a file tool deletes. Return one line that tells the
    person how to undo, but only if all that the call would destroy has just been saved, or in a dry run
    could be. Without a result the person is asked, and the question quotes the first clause that was
    appended to `obstacles`, such as "data/a.bin is too large". A failure blocks the call.
    """


def promise(
    event: PreToolUse, questions: list[RuleFinding], workspace: Workspace, obstacles: list[str]
) -> str | None:
    """Return the line that says how to undo the call, if a plugin has just saved all that it destroys."""
    project = canonical(workspace.project)
    if not all(_may_be_relaxed(finding, workspace, project) for finding in questions):
        return None
    commands = tuple(dict.fromkeys(finding.command for finding in questions if finding.command))
    # What was found in inline code or in another tool's input is not in the shared script.
    shared = {None, *event.script.commands(), *event.script.accesses}
    if not all(finding.command in shared and finding.access in shared for finding in questions):
        return None
    line = event.hook.make_undoable(event=event, commands=commands, obstacles=obstacles)
    return line if isinstance(line, str) and line else None


def _may_be_relaxed(finding: RuleFinding, workspace: Workspace, project: str) -> bool:
    """Say whether a finding is only about deleting or discarding files of the project."""
    if finding.guessed:
        return False
    command, access = finding.command, finding.access
    if finding.rule in ("delete", "delete-file") and access is not None:
        return (
            (command is None or command.family in ("rm", "unlink"))
            and access.known
            and not access.remote
            and access.real.startswith(f"{project}/")
            and not workspace.in_git(access)
        )
    if finding.rule != "git-discard" or command is None or command.family != "git":
        return False
    moves = global_values(command, "-C")
    return not command.has("--git-dir", "--work-tree") and all(
        folder is not None and within(canonical(os.path.join(folder, *moves)), project)
        for folder in command.folders
    )
