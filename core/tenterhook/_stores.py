"""Stores plugins' state between events, and the small JSON documents that several processes share."""

import json
import logging
import os
import re
import shutil
import threading
import time
from binascii import crc32
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

from tenterhook._errors import TenterhookError
from tenterhook.files import data_dir, private_dir, wait_for_lock, write_atomically

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 30
KEEP_STATE_DAYS = 30
FEW_SESSIONS = 32
_DAY = 86_400


class Store(Protocol):
    """Keeps a JSON dict for each session and owner."""

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        """Lock the dict against every other holder, and save it if the block ends without an exception.

        The block may begin on one thread and end on another. A store that cannot lock, read or save
        raises `StoreError`, and never waits for ever.
        """


class MemoryStore:
    """Keeps state in this process, for a dry run or a session without a name."""

    def __init__(self) -> None:
        self._saved: dict[tuple[str, str], str] = {}
        self._locks: dict[tuple[int, str, str], threading.Lock] = {}

    @contextmanager
    def open(self, session_id: str, owner: str) -> Iterator[dict[str, Any]]:
        # By process, since a forked child inherits a lock as it stands.
        lock = self._locks.setdefault((os.getpid(), session_id, owner), threading.Lock())
        if not lock.acquire(timeout=LOCK_WAIT_SECONDS):
            raise TenterhookError(f"The state of {owner} stayed locked for {LOCK_WAIT_SECONDS} s.")
        try:
            data = json.loads(self._saved.get((session_id, owner), "{}"))
            yield data
            self._saved[session_id, owner] = json.dumps(data)
        finally:
            lock.release()


class FileStore:
    """Keeps state on disk, in a folder for each session, with a file for each owner."""

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        sessions = os.path.join(data_dir(), "state")
        folder = os.path.join(sessions, _file_name(session_id))
        if not os.path.isdir(folder):
            _remove_old_sessions(private_dir(sessions))
        return edit(os.path.join(folder, f"{_file_name(owner)}.json"))


class ProgramStore(FileStore):
    """Keeps state on disk, or in memory where the data folder cannot be written, as in many containers."""

    def __init__(self) -> None:
        self._memory = MemoryStore()

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        return super().open(session_id, owner) if self._has_disk else self._memory.open(session_id, owner)

    @cached_property
    def _has_disk(self) -> bool:
        if path := unwritable_path(os.path.join(data_dir(), "state")):
            logging.getLogger("tenterhook").warning(
                "%s cannot be written, so state is kept in this process's memory. To keep budgets and "
                "paused calls past its end, pass store= or set XDG_STATE_HOME.",
                path,
            )
        return path is None


def unwritable_path(folder: str) -> str | None:
    """Create a private folder. Return None if it can be written, and otherwise the path that is at fault."""
    try:
        return None if os.access(private_dir(folder), os.W_OK) else folder
    except OSError as error:
        return str(error.filename)


def _file_name(name: str) -> str:
    """Return a readable file name that is safe for any `name`, and distinct on a disk that ignores case."""
    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:100]}-{crc32(ascii(name).encode()):08x}"


def _remove_old_sessions(sessions: str) -> None:
    """Remove old sessions: a few at once, or many once a day on a thread that nobody waits for."""
    swept = os.path.join(data_dir(), "cache", "swept")
    with suppress(OSError):
        if abs(time.time() - os.path.getmtime(swept)) < _DAY:
            return
    with os.scandir(sessions) as entries:
        first = list(islice(entries, FEW_SESSIONS))
    if len(first) < FEW_SESSIONS:
        _remove_expired(first)
    else:
        write(swept, {})
        threading.Thread(target=_remove_expired, args=(os.scandir(sessions),), daemon=True).start()


def _remove_expired(sessions: Iterable[os.DirEntry[str]]) -> None:
    oldest = time.time() - KEEP_STATE_DAYS * _DAY
    for entry in sessions:
        with suppress(OSError):  # another process is removing it too
            if entry.stat().st_mtime < oldest:
                shutil.rmtree(entry.path)


# Shared documents: state and trusted folders.


def read(path: str) -> dict[str, Any]:
    """Return a document's data, which is empty if there is no such file."""
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        version, data = document["version"], dict(document["data"])
        if not isinstance(version, int):
            raise TypeError(f"its version must be a number, not {version!r:.40}")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TenterhookError(f"{path} cannot be read ({error}). Delete it to start afresh.") from None
    if version != FORMAT_VERSION:
        raise TenterhookError(f"{path} has format version {version}. Upgrade tenterhook to read it.")
    return data


def write(path: str, data: dict[str, Any]) -> None:
    """Replace a document's data, in a file that only its owner can read."""
    private_dir(os.path.dirname(path))
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, "data": data}).encode(), 0o600)


@contextmanager
def edit(path: str) -> Iterator[dict[str, Any]]:
    """Lock a document and yield it. Changes are saved unless the block raises."""
    import fcntl  # Windows has none

    private_dir(os.path.dirname(path))
    descriptor = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not wait_for_lock(descriptor, LOCK_WAIT_SECONDS):
            raise TenterhookError(f"{path}.lock stayed locked for {LOCK_WAIT_SECONDS} s.")
        data = read(path)
        before = json.dumps(data)
        yield data
        if json.dumps(data) != before:
            write(path, data)
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child has a copy
        os.close(descriptor)
