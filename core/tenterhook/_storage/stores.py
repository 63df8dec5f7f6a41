"""Where state lives between events."""

import _thread  # importing `threading` would cost every hook process a millisecond
import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from typing import Any, Protocol

from tenterhook._errors import TenterhookError
from tenterhook._storage import documents
from tenterhook._storage.files import data_dir, private_dir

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
    """For a dry run, or a session without a name."""

    def __init__(self) -> None:
        self._saved: dict[tuple[str, str], str] = {}
        self._locks: dict[tuple[int, str, str], _thread.LockType] = {}

    @contextmanager
    def open(self, session_id: str, owner: str) -> Iterator[dict[str, Any]]:
        # By process, since a forked child inherits a lock as it stands.
        lock = self._locks.setdefault((os.getpid(), session_id, owner), _thread.allocate_lock())
        if not lock.acquire(timeout=documents.LOCK_WAIT_SECONDS):
            raise TenterhookError(f"The state of {owner} stayed locked for {documents.LOCK_WAIT_SECONDS} s.")
        try:
            data = json.loads(self._saved.get((session_id, owner), "{}"))
            yield data
            self._saved[session_id, owner] = json.dumps(data)
        finally:
            lock.release()


class FileStore:
    """A folder for each session, with a file for each owner."""

    def open(self, session_id: str, owner: str) -> AbstractContextManager[dict[str, Any]]:
        sessions = os.path.join(data_dir(), "state")
        folder = os.path.join(sessions, _file_name(session_id))
        if not os.path.isdir(folder):
            _tidy(private_dir(sessions))
        return documents.edit(os.path.join(folder, f"{_file_name(owner)}.json"))


def _file_name(name: str) -> str:
    """Readable, safe whatever `name` holds, and distinct on a disk that ignores case."""
    from binascii import crc32

    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:100]}-{crc32(ascii(name).encode()):08x}"


def _tidy(sessions: str) -> None:
    """Forget old sessions: a few at once, or many once a day on a thread that nobody waits for."""
    swept = os.path.join(data_dir(), "cache", "swept")
    with suppress(OSError):
        if abs(time.time() - os.path.getmtime(swept)) < _DAY:
            return
    with os.scandir(sessions) as entries:
        first = list(islice(entries, FEW_SESSIONS))
    if len(first) < FEW_SESSIONS:
        _forget_old(first)
    else:
        documents.write(swept, {})
        _thread.start_new_thread(_forget_old, (os.scandir(sessions),))


def _forget_old(sessions: Iterable[os.DirEntry[str]]) -> None:
    oldest = time.time() - KEEP_STATE_DAYS * _DAY
    for entry in sessions:
        with suppress(OSError):  # another process is tidying too
            if entry.stat().st_mtime < oldest:
                import shutil

                shutil.rmtree(entry.path)
