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
from tenterhook.files import data_dir, private_dir, write_atomically

# Small JSON documents that several processes share: plugin state and trusted folders.

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 30


def read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        version, data = document["version"], dict(document["data"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TenterhookError(f"{path} cannot be read ({error}). Delete it to start afresh.") from None
    if version != FORMAT_VERSION:
        raise TenterhookError(f"{path} has format version {version}. Upgrade tenterhook to read it.")
    return data


def write(path: str, data: dict[str, Any]) -> None:
    private_dir(os.path.dirname(path))
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, "data": data}).encode(), 0o600)


@contextmanager
def edit(path: str) -> Iterator[dict[str, Any]]:
    """Lock a document and yield it. Changes are saved unless the block raises."""
    private_dir(os.path.dirname(path))
    with _locked(f"{path}.lock"):
        data = read(path)
        before = json.dumps(data)
        yield data
        if json.dumps(data) != before:
            write(path, data)


@contextmanager
def _locked(path: str) -> Iterator[None]:
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # Polled, so that a holder that never lets go gives an error instead of a hang.
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TenterhookError(f"{path} stayed locked for {LOCK_WAIT_SECONDS} s.") from None
                time.sleep(0.002)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if a forked child has a copy
        os.close(descriptor)


# Where state lives between events.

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
        if not lock.acquire(timeout=LOCK_WAIT_SECONDS):
            raise TenterhookError(f"The state of {owner} stayed locked for {LOCK_WAIT_SECONDS} s.")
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
        return edit(os.path.join(folder, f"{_file_name(owner)}.json"))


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
        write(swept, {})
        _thread.start_new_thread(_forget_old, (os.scandir(sessions),))


def _forget_old(sessions: Iterable[os.DirEntry[str]]) -> None:
    oldest = time.time() - KEEP_STATE_DAYS * _DAY
    for entry in sessions:
        with suppress(OSError):  # another process is tidying too
            if entry.stat().st_mtime < oldest:
                import shutil

                shutil.rmtree(entry.path)
