"""Finding a repository by git's own files, where starting git would cost more than the whole event."""

import os


def checkout_of(folder: str) -> str | None:
    """The top of the working tree that holds a folder."""
    while not any(os.path.isfile(os.path.join(folder, marker)) for marker in (".git/HEAD", ".git")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def git_dir_of(folder: str) -> str | None:
    """Where that working tree has its HEAD and index. In a linked worktree or a submodule, `.git` says."""
    checkout = checkout_of(folder)
    return checkout and (_named_in(checkout, ".git") or os.path.join(checkout, ".git"))


def linked_worktrees(project: str) -> list[str]:
    """The other linked worktrees of the project's repository. Each must be listed by it, and point back."""
    checkout = checkout_of(os.path.realpath(project))
    if checkout is None or (git_dir := git_dir_of(checkout)) is None:
        return []
    listing = os.path.realpath(os.path.join(_named_in(git_dir, "commondir") or git_dir, "worktrees"))
    try:
        entries = [os.path.join(listing, name) for name in os.listdir(listing)]
    except OSError:
        return []
    folders = {entry: os.path.dirname(_named_in(entry, "gitdir") or "") for entry in entries}
    return [
        folder
        for entry, folder in folders.items()
        if folder not in ("", checkout) and _named_in(folder, ".git") == entry
    ]


def first_line(folder: str, name: str) -> str:
    """Of one of git's files. It is empty if the file cannot be read."""
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(8192)).rstrip("\r\n")
    except OSError:
        return ""


def _named_in(folder: str, name: str) -> str | None:
    """The real path that such a file holds."""
    path = first_line(folder, name).removeprefix("gitdir: ")
    return os.path.realpath(os.path.join(folder, path)) if path and "\0" not in path else None
