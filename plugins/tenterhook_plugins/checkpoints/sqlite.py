"""Copies a project's SQLite database with its WAL or journal, as one file that needs neither."""

import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .location import remove
from .store import CTIME, DamagedError, Stamp, Timeline, Version, stamp_of

HEADER = b"SQLite format 3\0"
JOURNALS = ("-wal", "-journal")
SIDECARS = (*JOURNALS, "-shm")
TICK_NS = 20_000_000  # two writes within one tick of the kernel's clock may get the same times


def is_database(path: str) -> bool:
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(path).st_mode):
            with open(path, "rb", buffering=0) as file:
                return file.read(len(HEADER)) == HEADER
    return False


def holds_database(timeline: Timeline, version: Version) -> bool:
    """Say whether a version is a held SQLite database."""
    with suppress(DamagedError):
        return version.is_held and next(timeline.chunks(version.ref), b"").startswith(HEADER)
    return False


def without_sidecar(name: str) -> str:
    """Return the name of the database that a file would belong to, going by its name."""
    return name.rpartition("-")[0] if name.endswith(SIDECARS) else name


def database_stamp(path: str) -> Stamp:
    """Return a stamp that changes with the database, and with any journal that has content."""
    ctime, mtime, size, *rest = stamp_of(os.lstat(path))
    for status in _journals(path).values():
        ctime, mtime = max(ctime, status.st_ctime_ns), max(mtime, status.st_mtime_ns)
        size += status.st_size
    return (ctime, mtime, size, *rest)


@contextmanager
def sound_copy(path: str, scratch: str, deadline: float) -> Iterator[str]:
    """Yield the path of a consistent copy, made in the folder `scratch`. Raise `OSError` if none can be."""
    remove(scratch)
    os.mkdir(scratch, 0o700)
    try:
        copy = f"{scratch}/at-rest"
        try:
            if not _copy_at_rest(path, copy):
                _back_up(path, copy := f"{scratch}/live", deadline)
        except sqlite3.Error as error:
            raise OSError(None, str(error)) from error
        yield copy
    finally:
        remove(scratch)


def _journals(path: str) -> dict[str, os.stat_result]:
    found = {}
    for suffix in JOURNALS:
        with suppress(OSError):
            if (status := os.lstat(path + suffix)).st_size and stat.S_ISREG(status.st_mode):
                found[suffix] = status
    return found


def _copy_at_rest(path: str, copy: str) -> bool:
    """Copy the files and recover the copy, which takes no lock. Return False if anyone wrote meanwhile."""
    stamp = database_stamp(path)
    if 0 <= (age := time.time_ns() - stamp[CTIME]) < TICK_NS:
        time.sleep((TICK_NS - age) / 1e9)
    if database_stamp(path) != stamp:
        return False
    journals = _journals(path)
    try:
        for suffix in ("", *journals):
            shutil.copyfile(path + suffix, copy + suffix)
    except FileNotFoundError:
        return False
    if database_stamp(path) != stamp:
        return False
    if journals:
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return True


def _back_up(path: str, copy: str, deadline: float) -> None:
    def give_up_when_late(status: int, remaining: int, total: int) -> None:
        if status != sqlite3.SQLITE_DONE and time.monotonic() > deadline:
            raise sqlite3.OperationalError("the database is locked")

    # A read-only connection that closed last would leave a -wal and a -shm behind.
    with (
        closing(sqlite3.connect(f"{Path(path).as_uri()}?mode=rw", uri=True, timeout=0)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        target.execute("PRAGMA synchronous = OFF")
        source.backup(target, progress=give_up_when_late, sleep=0.001)
