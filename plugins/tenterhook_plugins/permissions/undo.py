"""Which questions may give way to a checkpoint."""

from __future__ import annotations

import os

from tenterhook import PreToolUse

from .finding import Finding
from .git import global_values
from .judge import _script
from .workspace import Workspace, within


def promise_of_undo(event: PreToolUse, questions: list[Finding], workspace: Workspace) -> str | None:
    """The line that says how to undo the call, if a plugin has just saved all that it would destroy."""
    if not all(_may_be_relaxed(finding, event, workspace) for finding in questions):
        return None
    commands = tuple(dict.fromkeys(finding.command for finding in questions if finding.command))
    line = event.hook.make_undoable(event=event, commands=commands)
    return line if isinstance(line, str) and line else None


def _may_be_relaxed(finding: Finding, event: PreToolUse, workspace: Workspace) -> bool:
    command, access = finding.command, finding.access
    project = os.path.realpath(workspace.project)
    # Not a command that was found inside inline code or in another tool's input, or behind a wrapper of ours.
    if command is not None and command.source not in {each.source for each in _script(event).commands()}:
        return False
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
        folder is not None and within(os.path.realpath(os.path.join(folder, *moves)), project)
        for folder in command.folders
    )
