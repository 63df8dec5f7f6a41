"""Records the folders whose config may run code and switch guards off."""

import os
from typing import Any

from tenterhook import _stores
from tenterhook._errors import TenterhookError
from tenterhook.files import canonical, data_dir, find_checkout, fold


def trust_path() -> str:
    """Return the path of the file that lists the trusted folders."""
    return os.path.join(data_dir(), "trust.json")


def is_trusted(folder: str) -> bool:
    """Say whether a folder is trusted, itself or as a worktree of a trusted one."""
    stored = _folders_in(_stores.read(trust_path()))
    if not stored:
        return False
    if _entries_for(canonical(folder), stored):
        return True
    main = in_main_checkout(folder)
    return main is not None and bool(_entries_for(main, stored))


def set_trusted(folder: str, trusted: bool) -> None:
    """Give a folder trust, or take it back."""
    real = canonical(folder)
    with _stores.edit(trust_path()) as data:
        stored = _folders_in(data)
        others = set(stored) - _entries_for(real, stored)
        data["folders"] = sorted(others | {real} if trusted else others)


def _folders_in(data: dict[str, Any]) -> list[str]:
    folders = data.get("folders", [])
    if not isinstance(folders, list) or not all(isinstance(folder, str) for folder in folders):
        raise TenterhookError(f"{trust_path()} must hold a list of folders. Delete it to start afresh.")
    return folders


def _entries_for(real: str, stored: list[str]) -> set[str]:
    """Find the entries that spell a folder. One that has since become a link to it does not count."""
    folded = fold(real)
    return {entry for entry in stored if fold(entry) == folded and canonical(entry) == real}


def in_main_checkout(folder: str) -> str | None:
    """Return the same folder in its repository, if this one is in a linked worktree."""
    checkout = find_checkout(folder)
    if checkout is None or not checkout.linked:
        return None
    below = os.path.relpath(canonical(folder), checkout.root)
    return os.path.normpath(os.path.join(checkout.main_root, below))
