"""The log on disk: one file that processes append to, and its older parts beside it."""

import fcntl
import os
import stat
import time

from tenterhook import TenterhookError

PARTS = 10  # a full log has about this many, and loses one at a time
LOCK_WAIT_SECONDS = 2.0
_DAY = 86400
_PART = ".part-"


def append(path: str, line: bytes, max_bytes: float, max_days: float) -> None:
    try:
        while not _try_append(path, line, max_bytes, max_days):
            pass
    except OSError as error:
        raise TenterhookError(f"cannot write {path}: {error.strerror}, so a record is missing") from None


def older_parts(path: str) -> list[str]:
    """Oldest first."""
    folder, prefix = os.path.split(path + _PART)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    numbers = [name[len(prefix) :] for name in names if name.startswith(prefix)]
    return [path + _PART + number for number in sorted(filter(str.isdecimal, numbers), key=int)]


def _try_append(path: str, line: bytes, max_bytes: float, max_days: float) -> bool:
    """False if the file has just become an older part, by our hand or another's."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
    try:
        locked = _lock(descriptor)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "Not a regular file")
        if not _is_at(path, status):
            return False
        if status.st_size:
            is_full = status.st_size + len(line) > max_bytes / PARTS
            is_stale = status.st_mtime // _DAY < time.time() // _DAY and max_days != float("inf")
            if locked and (is_full or is_stale):
                _set_aside(path, status, max_bytes - max(max_bytes / PARTS, len(line)), max_days)
                return False
            if os.pread(descriptor, 1, status.st_size - 1) != b"\n":
                line = b"\n" + line  # a writer died in mid-line
        while line:
            line = line[os.write(descriptor, line) :]
        return True
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> bool:
    """A suspended holder must not stall every agent. Unlocked, one O_APPEND write still lands whole."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            time.sleep(0.002)
    return False


def _is_at(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except FileNotFoundError:
        return False


def _set_aside(path: str, status: os.stat_result, room: float, max_days: float) -> None:
    """Make the file the newest part, and drop the parts that are too old or don't fit in `room`."""
    parts = older_parts(path)
    number = int(parts[-1].rpartition(_PART)[2]) + 1 if parts else 1
    oldest = time.time() - max_days * _DAY
    room -= status.st_size
    for part in reversed(parts):
        part_status = os.stat(part)
        room -= part_status.st_size
        if room < 0 or part_status.st_mtime < oldest:
            os.unlink(part)
    # Last, because others can start a new file, with a lock of its own, as soon as this one has gone.
    if status.st_mtime < oldest:
        os.unlink(path)
    else:
        os.rename(path, f"{path}{_PART}{number:06}")
