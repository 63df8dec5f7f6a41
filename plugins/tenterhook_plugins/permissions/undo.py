"""Which questions may give way to a checkpoint."""

from __future__ import annotations

import os

from tenterhook import PreToolUse
from tenterhook.files import canonical

from .finding import Finding
from .git import global_values
from .workspace import Workspace, within


def promise_of_undo(event: PreToolUse, questions: list[Finding], workspace: Workspace) -> str | None:
    """The line that says how to undo the call, if a plugin has just saved all that it would destroy."""
    project = canonical(workspace.project)
    if not all(_may_be_relaxed(finding, workspace, project) for finding in questions):
        return None
    commands = tuple(dict.fromkeys(finding.command for finding in questions if finding.command))
    # What was found in inline code or in another tool's input is not in the shared script.
    shared = {None, *event.script.commands(), *event.script.accesses}
    if not all(finding.command in shared and finding.access in shared for finding in questions):
        return None
    line = event.hook.make_undoable(event=event, commands=commands)
    return line if isinstance(line, str) and line else None


def _may_be_relaxed(finding: Finding, workspace: Workspace, project: str) -> bool:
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
