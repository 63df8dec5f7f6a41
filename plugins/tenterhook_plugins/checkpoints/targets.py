"""What a call could destroy.

The shell API's account is enough to choose what to save. A promise needs proof, so it is made only for
commands whose effect is plain from their text and from the disk as it is before the call.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tenterhook import TenterhookError, ToolEvent
from tenterhook.files import canonical
from tenterhook.shell import Command

from .discards import discarded, is_discard
from .spelling import DoubtError, check_plain, expanded, is_program
from .workspace import Workspace

FILE_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")


class Targets(NamedTuple):
    """Names in the workspace, each with all below it."""

    proved: set[str]
    named: set[str]
    exact: bool
    """Whether the call can change nothing else."""


def likely_targets(event: ToolEvent, workspace: Workspace, deadline: float) -> Targets:
    destroyers = [command for command in event.script.commands() if _destroys(command)]
    if destroyers:
        try:
            return proved_targets(event, destroyers, workspace, deadline)
        except (DoubtError, TenterhookError, OSError):
            pass
    return Targets(set(), _named(event, workspace, ()), exact=event.tool_name in FILE_TOOLS)


def proved_targets(
    event: ToolEvent, asked_about: Sequence[Command], workspace: Workspace, deadline: float
) -> Targets:
    """All that is destroyed up to the last of these commands, or DoubtError."""
    script = event.script
    if script.problems:
        raise DoubtError
    if event.tool_name in FILE_TOOLS:
        return Targets(_inside((access.real for access in script.accesses), workspace), set(), exact=True)
    commands = script.commands(wrappers=True)
    sources = {command.source for command in asked_about}
    if not sources or not sources <= {command.source for command in commands}:
        raise DoubtError
    count = max(at for at, command in enumerate(commands) if command.source in sources) + 1
    proven, rest = commands[:count], commands[count:]
    others_follow = not all(command.read_only for command in rest)
    check_plain(event.tool_input["command"], proven[-1], others_follow)

    redirected = [each for each in script.accesses if each.command is None and each.action != "read"]
    if any(each.glob or not each.known for each in redirected):
        raise DoubtError
    names = {name for each in redirected if (name := workspace.name_of(each.real)) is not None}
    _follow(proven, names, workspace, deadline)
    return Targets(names, _named(event, workspace, proven), exact=script.understood and not others_follow)


def _follow(commands: Sequence[Command], names: set[str], workspace: Workspace, deadline: float) -> None:
    """Add what each command destroys."""
    links_moved = False
    for command in commands:
        # After a `sleep`, the checkpoint would be stale.
        is_idle = command.read_only and command.wrapper is None and command.program != "sleep"
        if is_idle and not _changes_folder_oddly(command):
            continue
        folders = [folder for folder in command.folders if folder is not None]
        if links_moved or not (_destroys(command) and command.understood) or None in command.folders:
            raise DoubtError
        ignores_may_change = command.operands[:1] == ("clean",) and _hold_a_gitignore(names, workspace)
        for folder in folders:
            if command.program == "git":
                discard = discarded(command, folder, workspace, deadline, ignores_may_change)
                paths, links_moved = discard.paths, links_moved or discard.moves_links
            else:
                paths = _removed(command, folder)
            names |= _inside(paths, workspace)


def _destroys(command: Command) -> bool:
    return is_program(command, "rm", "unlink") or is_discard(command)


def _changes_folder_oddly(command: Command) -> bool:
    """Only a plain `cd` surely leads where the shell API says."""
    if command.program != "cd":
        return False
    if len(command.args) != 1 or command.args[0].startswith("-"):
        return True
    if os.environ.get("CDPATH") or command.source.split()[0] != "cd":
        return True
    # Shells disagree on where `..` leads after a link.
    places = [os.path.join(folder or "/", command.args[0]) for folder in command.folders]
    return any(canonical(place) != canonical(os.path.normpath(place)) for place in places)


def _removed(command: Command, folder: str) -> list[str]:
    arguments = list(command.args)
    # BSD's rm takes every word after the first operand for a file.
    while arguments and arguments[0].startswith("-") and arguments[0] != "-":
        if arguments.pop(0) == "--":
            break
    words = expanded([word for word in arguments if word], folder, command)
    paths = [_without_links_above(os.path.join(folder, word)) for word in words]
    # A trailing slash reaches through a link, and some systems then remove the link too.
    paths += [
        _without_links_above(os.path.join(folder, word.rstrip("/"))) for word in words if word.endswith("/")
    ]
    enters_folders = any(word.startswith("-") and word != "-f" for word in command.args)
    return [path for path in paths if enters_folders or os.path.islink(path) or not os.path.isdir(path)]


def _without_links_above(path: str) -> str:
    if not os.path.islink(path):
        return canonical(path)
    parent, name = os.path.split(path)
    return os.path.normpath(os.path.join(canonical(parent), name))


def _inside(paths: Iterable[str], workspace: Workspace) -> set[str]:
    names = [workspace.name_of(path) for path in paths]
    if not all(names):  # outside, or the workspace itself
        raise DoubtError
    return set(filter(None, names))


def _hold_a_gitignore(names: set[str], workspace: Workspace) -> bool:
    return any(name.lower().endswith(".gitignore") for name in (*names, *workspace.walk(names).files))


def _named(event: ToolEvent, workspace: Workspace, already_proved: Sequence[Command]) -> set[str]:
    """What the shell API says is written. A folder counts only where all below it is at stake."""
    paths = []
    for access in event.script.accesses:
        if access.action == "read" or not access.paths() or access.command in already_proved:
            continue
        if not access.glob:
            meant = [access.real]
        elif access.action in ("write", "edit"):
            meant = [canonical(path) for path in access.paths()]
        else:
            meant = [_without_links_above(path) for path in access.paths()]
        paths += [
            path for path in meant if access.recursive or access.action == "move" or not os.path.isdir(path)
        ]
    return {name for path in paths if (name := workspace.name_of(path)) is not None}
