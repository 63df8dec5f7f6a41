"""Where a workspace's store is. This is all that an event imports when there is nothing to do."""

import hashlib
import json
import os
from contextlib import suppress
from functools import lru_cache

from tenterhook import Event, data_dir
from tenterhook.files import canonical, find_checkout, fold, matching_folder


def folder_for(root: str) -> str:
    """Return the store in which the calls of a workspace, named by its canonical path, are saved."""
    folder = _named_after(root)
    return folder if os.path.isdir(folder) else next(iter(folders_for(root)), folder)


def folders_for(root: str) -> list[str]:
    """List a workspace's stores. Version 0.2 made one for each way in which a client spelt its path."""
    own, found = _named_after(root), []
    parent = os.path.dirname(own)
    with suppress(OSError):
        for name in sorted(os.listdir(parent)):
            with suppress(OSError, ValueError, LookupError, TypeError):
                spelling = _workspace_of(folder := os.path.join(parent, name))
                if folder != own and fold(spelling) == fold(root) and canonical(spelling) == root:
                    found.append(folder)
    return [own, *found] if os.path.exists(os.path.join(own, "format.json")) else found


def roots_with_open_calls(event: Event) -> list[str]:
    """List the project's worktrees with an open call, since a call may end in another than it began in."""
    checkout = find_checkout(event.project_dir)
    others = checkout.worktrees()[1:] if checkout else []
    roots = [event.project_dir, *(matching_folder(event.project_dir, other) for other in others)]
    return [root for root in map(canonical, roots) if _has_open_calls(root)]


def _has_open_calls(root: str) -> bool:
    try:
        return bool(os.listdir(os.path.join(folder_for(root), "open")))
    except OSError:
        return False


def _named_after(root: str) -> str:
    return os.path.join(data_dir(), "checkpoints", hashlib.sha256(os.fsencode(root)).hexdigest()[:24])


@lru_cache(maxsize=1024)
def _workspace_of(folder: str) -> str:
    with open(os.path.join(folder, "format.json"), "rb") as file:
        return str(json.load(file)["workspace"])
