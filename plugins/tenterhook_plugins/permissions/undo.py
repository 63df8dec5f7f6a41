"""Lets a question give way to a promise of undo, and declares the hook through which one is made."""

from __future__ import annotations

from collections.abc import Sequence

from tenterhook import PreToolUse, hookspec
from tenterhook.files import canonical
from tenterhook.shell import Command

from .branches import git_folders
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
    is_only_loss = all(finding.rule in ("delete", "delete-file", "git-discard") for finding in questions)
    if not is_only_loss or not event.hook.make_undoable.get_hookimpls():
        return None
    obstacles += filter(None, (_obstacle(finding, workspace, project) for finding in questions))
    if obstacles:
        return None
    commands = tuple(dict.fromkeys(finding.command for finding in questions if finding.command))
    # What was found in inline code or in another tool's input is not in the shared script.
    shared = {None, *event.script.commands(), *event.script.accesses}
    if not all(finding.command in shared and finding.access in shared for finding in questions):
        obstacles.append("the deletion is inside other code or input")
        return None
    line = event.hook.make_undoable(event=event, commands=commands, obstacles=obstacles)
    return line if isinstance(line, str) and line else None


def _obstacle(finding: RuleFinding, workspace: Workspace, project: str) -> str | None:
    """Say why a deletion or a discard is about more than the files of the project, if it is."""
    command, access = finding.command, finding.access
    if finding.guessed:
        return "an unknown program runs it"
    if any(subject.remote for subject in (command, access) if subject):
        return "it happens on another machine or in a container"
    if finding.rule == "git-discard" and command and command.family == "git":
        is_inside = all(folder and within(folder, project) for folder in git_folders(command))
        if is_inside and not command.has("--git-dir", "--work-tree"):
            return None
        return "git may work outside the project"
    if access is None or (command and command.family not in ("rm", "unlink")):
        return "only a plain `rm`, `unlink` or git command is covered"
    if not access.known:
        return "the path cannot be worked out"
    if not access.real.startswith(f"{project}/"):
        return f"{access.real} is not inside the project"
    return f"{access.real} belongs to version control" if workspace.in_git(access) else None
