"""Finds the stores on this machine, locks them, and gives out the ids that they share."""

import glob
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from tenterhook import TenterhookError, data_dir
from tenterhook.files import canonical, find_checkout, private_dir, wait_for_lock
from tenterhook_plugins._lookups import disk_lookup

# A longer gap between two operations, or a jump of the clock, counts as this much use.
MAX_PAUSE_SECONDS = 3600
LOCK_SECONDS = 60  # for which a command waits for a store


class BusyError(TenterhookError):
    """Another process held a lock for too long."""


@disk_lookup
def root_for(folder: str) -> str:
    """Return the root of a folder's checkout, or the folder if it has none or that holds the home."""
    checkout = find_checkout(folder)
    return checkout.root if checkout and not holds_home(checkout.root) else canonical(folder)


def holds_home(root: str) -> bool:
    return f"{canonical(os.path.expanduser('~'))}/".startswith(f"{root.rstrip('/')}/")


def timeline_folder(root: str) -> str:
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
    return os.path.join(data_dir(), "checkpoints", "timelines", name)


def timeline_folders() -> list[str]:
    return _folders_in("checkpoints", "timelines")


def version1_folders() -> list[str]:
    return [folder for folder in _folders_in("checkpoints") if os.path.basename(folder) != "timelines"]


def version1_roots() -> dict[str, str]:
    """Map the folder of each version-1 store to its workspace, as the client spelt it."""
    formats = {folder: read_record(f"{folder}/format.json") for folder in version1_folders()}
    return {
        folder: str(each.get("workspace")) for folder, each in formats.items() if each.get("version") == 1
    }


def _folders_in(*names: str) -> list[str]:
    try:
        with os.scandir(os.path.join(data_dir(), *names)) as entries:
            return sorted(entry.path for entry in entries if entry.is_dir())
    except FileNotFoundError:
        return []


@contextmanager
def lock(folder: str, timeout: float) -> Iterator[None]:
    descriptor = os.open(os.path.join(private_dir(folder), "lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not wait_for_lock(descriptor, timeout):
            raise BusyError("another process is using the checkpoints")
        yield
    finally:
        os.close(descriptor)


def summary(folder: str) -> dict[str, Any]:
    """Return what other stores need to know of a timeline. It outlives the database."""
    return read_record(f"{folder}/summary.json")


def record_use(
    folder: str, root: str, limits: dict[str, float], id: int | None = None, keep: float = 0, above: int = 0
) -> tuple[int, float]:
    """Note that a timeline is in use, and keep it for `keep` more seconds of use.

    Return the operation's id, and the machine's seconds of use when that time is up. An `id` of 0 asks for
    a new one, which is greater than `above`.
    """
    with _lock_counter():
        own, now = summary(folder), time.time()
        counter = _counter(recount=not own)
        last = max(counter["id"], own.get("id", 0), above)
        if id is None:
            id = 0
        elif id == 0:
            id = last + 1
        used = counter["used"] + min(max(now - counter["time"], 0), MAX_PAUSE_SECONDS)
        counter = {"id": max(last, id), "used": used, "time": now}
        kept_until = used + keep if keep else 0
        own |= counter | {"root": root, "limits": limits, "expires": now + min(limits["seconds"], 1e12)}
        own["kept_until"] = max(kept_until, own.get("kept_until", 0))
        with suppress(OSError):
            own["inode"] = os.stat(root).st_ino
        _write_record(counter_path(), counter)
        _write_record(f"{folder}/summary.json", own)
    return id, kept_until


def seconds_of_use() -> float:
    """Return how long checkpoints have been in use on this machine. No change of the clock moves it far."""
    with _lock_counter():
        return float(_counter()["used"])


def _lock_counter() -> AbstractContextManager[None]:
    return lock(os.path.join(data_dir(), "checkpoints", "timelines"), 0.5)


def counter_path() -> str:
    return os.path.join(data_dir(), "checkpoint-counter.json")  # it must outlive the stores' folder


def _counter(*, recount: bool = False) -> dict[str, Any]:
    """Read the last id and the time of use. A lost counter is rebuilt from each timeline's copy."""
    counter = read_record(counter_path())
    if not recount and all(isinstance(counter.get(key), int | float) for key in ("id", "used", "time")):
        return counter
    copies = [counter, *map(summary, timeline_folders()), *map(_version1_counter, version1_folders())]
    highest = {
        key: max([0, *(each[key] for each in copies if isinstance(each.get(key), int | float))])
        for key in ("id", "used", "time")
    }
    return highest | {"time": highest["time"] or time.time()}


def _version1_counter(folder: str) -> dict[str, Any]:
    names = glob.glob("calls/*.json", root_dir=folder) + glob.glob("open/*.json", root_dir=folder)
    ids = [int(stem) for name in names if (stem := os.path.basename(name).removesuffix(".json")).isdecimal()]
    return {"id": max([read_record(f"{folder}/last.json").get("id", 0), *ids])}


def empty(folder: str, deadline: float = float("inf")) -> bool:
    """Delete a locked store of either version, but for its lock and last id. Return False at the deadline."""
    for name in ("timeline.db", "timeline.db-wal"):
        with suppress(FileNotFoundError), open(f"{folder}/{name}", "r+b") as file:
            os.unlink(file.name)
            file.truncate()  # or a process that has it open would keep the copies on the disk
    # Records go before what they refer to, in case this is cut short.
    first = ["format.json", "open", "calls", *glob.glob("objects/*", root_dir=folder)]
    for name in (*first, *set(os.listdir(folder)) - {"lock", "summary.json", "last.json"}):
        if time.monotonic() > deadline:
            return False
        remove(os.path.join(folder, name))
    return True


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)


def read_record(path: str) -> dict[str, Any]:
    """Read a JSON object. One that is missing or damaged is empty."""
    with suppress(OSError, ValueError), open(path, "rb") as file:
        if isinstance(record := json.load(file), dict):
            return record
    return {}


def _write_record(path: str, record: dict[str, Any]) -> None:
    """Overwrite a record with one write, which works on a full disk. A rename would wait for the disk."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(json.dumps(record).encode().ljust(os.fstat(file.fileno()).st_size))
