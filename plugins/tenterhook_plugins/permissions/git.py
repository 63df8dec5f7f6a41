"""What we ask of git and of its files. Nothing here changes a repository."""

from __future__ import annotations

import os

from tenterhook.shell import Command

TIMEOUT_SECONDS = 5


def ask_git(folder: str, *arguments: str) -> str | None:
    """What git prints, or None when it fails."""
    import subprocess

    # A repository's own config could name an fsmonitor program, which must not run on our account.
    command = ["git", "-C", folder, "-c", "core.fsmonitor=false", *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=TIMEOUT_SECONDS,
            env=environment,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


def global_values(command: Command, option: str) -> list[str]:
    """git's own `-C` and `-c` come before the subcommand, which may have options of the same names."""
    args = command.args
    before = args[: args.index(command.operands[0])] if command.operands else args
    return [value for name, value in zip(before, args[1:], strict=False) if name == option]


def checkout_of(folder: str) -> str | None:
    """The top of the working tree that holds a folder."""
    while not any(os.path.isfile(os.path.join(folder, marker)) for marker in (".git/HEAD", ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def linked_worktrees(project: str) -> list[str]:
    """The other linked worktrees of the project's repository. Each must be listed by it, and point back."""
    checkout = checkout_of(os.path.realpath(project))
    if checkout is None:
        return []
    git_dir = _pointer(checkout, ".git") or os.path.join(checkout, ".git")
    listing = os.path.realpath(os.path.join(_pointer(git_dir, "commondir") or git_dir, "worktrees"))
    try:
        entries = [os.path.join(listing, name) for name in os.listdir(listing)]
    except OSError:
        return []
    folders = {entry: os.path.dirname(_pointer(entry, "gitdir") or "") for entry in entries}
    return [
        folder
        for entry, folder in folders.items()
        if folder not in ("", checkout) and _pointer(folder, ".git") == entry
    ]


def _pointer(folder: str, name: str) -> str | None:
    """The real path that one of git's one-line files names."""
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            line = os.fsdecode(file.readline(8192)).rstrip("\r\n").removeprefix("gitdir: ")
        return os.path.realpath(os.path.join(folder, line)) if line else None
    except (OSError, ValueError):
        return None
