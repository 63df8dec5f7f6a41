"""The folders whose config may run code and switch guards off."""

import os

from tenterhook import _stores
from tenterhook.files import canonical, data_dir, find_checkout, fold


def _path() -> str:
    return os.path.join(data_dir(), "trust.json")


def is_trusted(folder: str) -> bool:
    stored = _stores.read(_path()).get("folders", ())
    if not stored:
        return False
    if _entries_for(canonical(folder), stored):
        return True
    main = in_main_checkout(folder)
    return main is not None and bool(_entries_for(main, stored))


def set_trusted(folder: str, trusted: bool) -> None:
    real = canonical(folder)
    with _stores.edit(_path()) as data:
        stored = data.get("folders", ())
        others = set(stored) - _entries_for(real, stored)
        data["folders"] = sorted(others | {real} if trusted else others)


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
