"""Small JSON documents that several processes share: plugin state and trusted folders."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenterhook._errors import TenterhookError
from tenterhook._storage.files import data_dir, private_dir, write_atomically

FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 30
KEEP_STATE_DAYS = 30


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
        os.close(descriptor)


class States:
    """A document per session and plugin: on disk, or in memory when nothing may be stored."""

    def __init__(self) -> None:
        import _thread  # threading.RLock is this too, but costs a hook process a millisecond

        self._memory: dict[tuple[str, str], str] = {}
        self._memory_lock = _thread.RLock()

    @contextmanager
    def open(self, session_id: str, plugin: str, *, dry_run: bool) -> Iterator[dict[str, Any]]:
        if dry_run or not session_id:
            with self._memory_lock:
                data = json.loads(self._memory.get((session_id, plugin), "{}"))
                yield data
                self._memory[session_id, plugin] = json.dumps(data)
            return
        sessions = os.path.join(data_dir(), "state")
        folder = os.path.join(sessions, _file_name(session_id))
        if not os.path.isdir(folder):
            _forget_old(private_dir(sessions))
        with edit(os.path.join(folder, f"{_file_name(plugin)}.json")) as data:
            yield data


def _file_name(name: str) -> str:
    """Readable, safe whatever `name` holds, and distinct on a disk that ignores case."""
    from binascii import crc32

    return f"{re.sub('[^A-Za-z0-9_-]', '_', name)[:100]}-{crc32(ascii(name).encode()):08x}"


def _forget_old(sessions: str) -> None:
    oldest = time.time() - KEEP_STATE_DAYS * 86400
    for entry in os.scandir(sessions):
        try:
            if entry.stat().st_mtime < oldest:
                import shutil

                shutil.rmtree(entry.path)
        except OSError:  # another process is tidying too
            continue
