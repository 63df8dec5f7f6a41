"""Finds the stores on this machine, locks them, and gives out the ids that they share."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from tenterhook import Event, TenterhookError, data_dir
from tenterhook.files import (
    canonical,
    find_checkout,
    fold,
    matching_folder,
    private_dir,
    wait_for_lock,
    write_atomically,
)

MAX_PAUSE_SECONDS = 600  # a longer gap between two operations, or a jump of the clock, counts as this much use


class BusyError(TenterhookError):
    """Another process held a lock for too long."""


def root_for(folder: str) -> str:
    """Return the root of the checkout that holds a folder, or the folder if none does or that holds the home."""
    checkout = find_checkout(folder)
    return checkout.root if checkout and not holds_home(checkout.root) else canonical(folder)


def holds_home(root: str) -> bool:
    return f"{canonical(os.path.expanduser('~'))}/".startswith(f"{root.rstrip('/')}/")


def timeline_folder(root: str) -> str:
    return os.path.join(data_dir(), "checkpoints", "timelines", hashlib.sha256(os.fsencode(root)).hexdigest()[:24])


def timeline_roots() -> dict[str, str]:
    """Map the folder of each timeline to its root."""
    summaries = {folder: summary(folder) for folder in _folders_in("checkpoints", "timelines")}
    return {folder: each["root"] for folder, each in summaries.items() if "root" in each}


def version1_roots() -> dict[str, str]:
    """Map the folder of each version-1 store to its workspace, as the client spelt it."""
    formats = {folder: read_record(f"{folder}/format.json") for folder in _folders_in("checkpoints")}
    return {folder: str(each.get("workspace")) for folder, each in formats.items() if each.get("version") == 1}


def _folders_in(*names: str) -> list[str]:
    try:
        with os.scandir(os.path.join(data_dir(), *names)) as entries:
            return sorted(entry.path for entry in entries if entry.is_dir())
    except FileNotFoundError:
        return []


@contextmanager
def lock(folder: str, timeout: float, name: str = "lock") -> Iterator[None]:
    descriptor = os.open(os.path.join(private_dir(folder), name), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not wait_for_lock(descriptor, timeout):
            raise BusyError("another process is using the checkpoints")
        yield
    finally:
        os.close(descriptor)


def summary(folder: str) -> dict[str, Any]:
    return read_record(f"{folder}/summary.json")


def register(folder: str, root: str, max_age: float) -> None:
    _write_record(f"{folder}/summary.json", summary(folder) | {"root": root})


def record_use(folder: str, id: int, keep: float, max_age: float) -> tuple[int, float]:
    with lock(data_dir(), 1, "checkpoints/lock"):
        path = os.path.join(data_dir(), "checkpoints", "counter.json")
        last = read_record(path).get("id", 0)
        id = id or last + 1
        _write_record(path, {"id": max(id, last), "time": time.time()})
    return id, keep


def empty(folder: str) -> None:
    for name in sorted(set(os.listdir(folder)) - {"lock", "summary.json"}):
        remove(os.path.join(folder, name))


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)


def read_record(path: str) -> dict[str, Any]:
    """Read a JSON object. One that is missing or damaged is empty."""
    with suppress(FileNotFoundError, ValueError), open(path, "rb") as file:
        if isinstance(record := json.load(file), dict):
            return record
    return {}


def _write_record(path: str, record: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(record).encode(), 0o600)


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
