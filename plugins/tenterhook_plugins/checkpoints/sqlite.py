"""Copies a project's SQLite database with its WAL or journal, as one file that needs neither."""

import os
import shutil
import sqlite3
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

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


def sound_copy(path: str, folder: str, deadline: float) -> str:
    """Make a consistent copy in an empty folder, and return its path. Raise `OSError` if none can be made."""
    try:
        if not _copy_at_rest(path, copy := f"{folder}/at-rest"):
            # A read-only connection that closed last would leave a -wal and a -shm behind.
            with closing(sqlite3.connect(copy := f"{folder}/live")) as target:
                target.execute("PRAGMA synchronous = OFF")
                back_up(path, "mode=rw", target, deadline)
    except sqlite3.Error as error:
        raise OSError(None, str(error)) from error
    return copy


def back_up(path: str, options: str, target: sqlite3.Connection, deadline: float) -> None:
    """Copy a database, opened with these URI options, into another. Wait for locks until the deadline."""

    def give_up_when_late(status: int, remaining: int, total: int) -> None:
        if status != sqlite3.SQLITE_DONE and time.monotonic() > deadline:
            raise TimeoutError(None, "another program keeps the database locked")

    with closing(sqlite3.connect(f"{Path(path).as_uri()}?{options}", uri=True, timeout=0)) as source:
        source.backup(target, progress=give_up_when_late, sleep=0.001)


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
