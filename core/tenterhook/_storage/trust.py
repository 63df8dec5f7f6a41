"""The folders whose config may run code and switch guards off."""

import os

from tenterhook._storage import documents
from tenterhook._storage.files import data_dir


def _path() -> str:
    return os.path.join(data_dir(), "trust.json")


def is_trusted(folder: str) -> bool:
    folders, real = documents.read(_path()).get("folders", ()), os.path.realpath(folder)
    return real in folders or (bool(folders) and in_main_checkout(real) in folders)


def set_trusted(folder: str, trusted: bool) -> None:
    real = os.path.realpath(folder)
    with documents.edit(_path()) as data:
        others = set(data.get("folders", ())) - {real}
        data["folders"] = sorted(others | {real} if trusted else others)


def in_main_checkout(folder: str) -> str | None:
    """The same folder in its repository, if this one is in a linked worktree that the repository lists.

    Anyone can write a `.git` file that points at a repository. Only the repository can point back.
    """
    top = folder
    while not os.path.lexists(marker := os.path.join(top, ".git")):
        if top == (top := os.path.dirname(top)):
            return None
    entry = _follow(marker)
    if entry is None or os.path.islink(marker) or _follow(os.path.join(entry, "gitdir")) != marker:
        return None
    git_dir, listing = os.path.split(os.path.dirname(entry))
    if listing != "worktrees" or not os.path.isfile(os.path.join(git_dir, "HEAD")):
        return None
    repository = os.path.dirname(git_dir) if os.path.basename(git_dir) == ".git" else git_dir
    return os.path.normpath(os.path.join(repository, os.path.relpath(folder, top)))


def _follow(pointer: str) -> str | None:
    """The path that one of git's one-line files holds."""
    if not os.path.isfile(pointer):
        return None
    try:
        with open(pointer, "rb") as file:
            target = os.fsdecode(file.readline(8192)).removeprefix("gitdir: ").rstrip("\r\n")
        return os.path.realpath(os.path.join(os.path.dirname(pointer), target))
    except (OSError, ValueError):
        return None
