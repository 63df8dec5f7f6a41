"""Which calls `approve_read_only` spares the client's own prompt. Reading alone is not quite enough."""

from __future__ import annotations

import os
import re

from tenterhook.shell import Access, Command, Script

from .git import global_values
from .secrets import is_secret_path
from .workspace import Workspace, with_real, within

SHOW_NO_CONTENTS = {"[", "cd", "du", "echo", "find", "ls", "stat", "test", "tree", "wc"}


def needs_no_prompt(script: Script, workspace: Workspace) -> bool:
    return (
        script.read_only
        and not any(_may_show_secrets(access, workspace) for access in script.accesses)
        and not any(_names_a_secret(command, workspace) for command in script.commands())
        and all(_in_our_repository(each, workspace) for each in script.commands() if each.family == "git")
    )


def _may_show_secrets(access: Access, workspace: Workspace) -> bool:
    """The `secret` rule goes by names as written, so it misses what a wildcard or a search finds."""
    return any(
        is_secret_path(path, workspace, reading=True)
        or _is_private(path, workspace)
        or any(within(home, path) for home in workspace.homes)
        for path in map(os.path.realpath, access.paths())
    )


def _names_a_secret(command: Command, workspace: Workspace) -> bool:
    """In any place, since many options read a file and then quote it: `-fFILE`, `--file=FILE`, `-L1:FILE`."""
    names = {re.split("[=:]", word)[-1] for word in command.args}
    names.update(word[2:] if word.startswith("-") else word for word in command.args)
    paths = [
        os.path.normpath(os.path.join(folder or "/", name)) for folder in command.folders for name in names
    ]
    if command.family not in SHOW_NO_CONTENTS and any(_is_private(path, workspace) for path in paths):
        return True
    return any(is_secret_path(path, workspace, reading=True) for path in paths)


def _is_private(path: str, workspace: Workspace) -> bool:
    """Any program may keep a login in a hidden file at home, and /proc has each process's environment."""
    homes = [home for home in workspace.homes if path.startswith(f"{home}/.")]
    if not homes:
        return within(path, "/proc")
    projects = with_real([workspace.project])
    return any(project in homes for project in projects) or not any(within(path, each) for each in projects)


def _in_our_repository(command: Command, workspace: Workspace) -> bool:
    """A repository's config can name programs that `git status` runs, so we trust only the workspace's."""
    for folder in command.folders:
        path = os.path.realpath(os.path.join(folder or "/", *global_values(command, "-C")))
        names = workspace.names_below_root(path) if folder else None
        if names is None:
            return False
        for _ in filter(None, names):
            if os.path.lexists(f"{path}/.git") or os.path.lexists(f"{path}/HEAD"):
                return False
            path = os.path.dirname(path)
    return True
