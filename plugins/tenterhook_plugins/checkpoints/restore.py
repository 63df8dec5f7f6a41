"""Writes held versions to the disk, each in one step."""

import fcntl
import os
import shutil
import signal
import sqlite3
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

from tenterhook import TenterhookError

from .history import DRAFT
from .sqlite import SIDECARS, back_up, holds_database
from .store import Timeline, Version

BUSY_SECONDS = 10
HEADER_BYTES = 100  # of a SQLite database


def identity_of(status: os.stat_result) -> object:
    """Return what tells a file from a later one. The ctime is no part, as removing a hard link changes it."""
    return (status.st_ino, status.st_size, status.st_mtime_ns)


def restore(
    timeline: Timeline,
    versions: Mapping[str, tuple[Version, Version]],
    identities: Mapping[str, object],
    caches: Iterable[str],
) -> None:
    """Turn each name from its first version into its second, and remove the caches.

    It stops at a file whose identity is no longer the one that was saved.
    """
    root = timeline.root

    def checked(name: str) -> str:
        path = os.path.join(root, name)
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            raise TenterhookError(f"a link has appeared above {name}")
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            is_same = stat.S_ISDIR(status.st_mode) or identity_of(status) == identities.get(name)
            is_file = stat.S_ISREG(status.st_mode)
            if not (is_same or (is_file and holds_database(timeline, versions[name][0]))):
                raise TenterhookError(f"{name} has just changed")
        return path

    os.makedirs(root, exist_ok=True)
    modes = _make_writable({os.path.dirname(os.path.join(root, name)) for name in versions})
    try:
        for name in caches:
            shutil.rmtree(checked(name))
        # Removals come first, which a rename that changes only case depends on.
        for name, (current, wanted) in sorted(versions.items(), reverse=True):
            if current.is_folder and not wanted.is_folder:
                os.rmdir(path := checked(name))
                modes.pop(path, None)
            elif current.is_held and not wanted.is_held:
                remove = _remove_database if holds_database(timeline, current) else _remove
                remove(checked(name))
        for name, (current, wanted) in sorted(versions.items()):
            if wanted.is_folder:
                os.makedirs(path := checked(name), 0o700, exist_ok=True)
                modes[path] = wanted.mode
            elif wanted.is_held:
                replace = _replace_database if holds_database(timeline, current) else _replace
                replace(timeline, checked(name), wanted)
    finally:
        for path, mode in sorted(modes.items(), reverse=True):
            os.chmod(path, stat.S_IMODE(mode))


@contextmanager
def unpacked(timeline: Timeline, refs: Mapping[str, str]) -> Iterator[str]:
    """Yield a folder with these contents under these names."""
    with timeline.scratch() as folder:
        for name, ref in refs.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.writelines(timeline.chunks(ref))
        yield folder


def _make_writable(folders: Iterable[str]) -> dict[str, int]:
    """Let the owner write in these folders, and return the modes that this changed."""
    modes = {}
    for path in folders:
        if os.path.realpath(path) == path and os.path.isdir(path) and not os.access(path, os.W_OK):
            modes[path] = os.stat(path).st_mode
            os.chmod(path, stat.S_IMODE(modes[path]) | stat.S_IRWXU)
    return modes


def _replace(timeline: Timeline, path: str, version: Version) -> None:
    draft = os.path.join(os.path.dirname(path), DRAFT)
    _remove(draft)
    try:
        if version.is_link:
            os.symlink(timeline.read(version.ref), draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.writelines(timeline.chunks(version.ref))
            os.chmod(draft, stat.S_IMODE(version.mode))
        os.replace(draft, path)
    finally:
        _remove(draft)


def _replace_database(timeline: Timeline, path: str, version: Version) -> None:
    """Restore through SQLite if it can be, because a server may have the database open without a lock."""
    if holds_database(timeline, version) and os.access(path, os.W_OK) and os.stat(path).st_nlink == 1:
        try:
            with (
                unpacked(timeline, {"saved": version.ref}) as folder,
                closing(sqlite3.connect(path, timeout=0)) as live,
            ):
                back_up(f"{folder}/saved", "immutable=1", live, time.monotonic() + BUSY_SECONDS)
        except TimeoutError:
            raise TenterhookError(f"another program keeps {path} locked") from None
        except sqlite3.Error as error:
            # SQLite copies neither a damaged database, nor into a WAL with another size of page.
            if error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_READONLY"):
                raise TenterhookError(f"{path} cannot be written ({error})") from None
            if os.path.lexists(f"{path}-shm"):  # the last connection to close removes it
                raise TenterhookError(f"another program has {path} open") from None
        else:
            _write_header(path, next(timeline.chunks(version.ref))[:HEADER_BYTES])
            os.chmod(path, stat.S_IMODE(version.mode))
            return
    _remove_sidecars(path)
    _replace(timeline, path, version)


def _write_header(path: str, header: bytes) -> None:
    """Put back the counters that a backup advances, so that the file is the same byte for byte.

    A connection relies on them. So it takes a lease, which Linux grants only if nobody has the file open.
    """
    if sys.platform == "linux":
        with suppress(OSError), open(path, "r+b", buffering=0) as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default for a broken lease would kill us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            has_sidecars = any(os.path.lexists(path + end) for end in SIDECARS)
            if not has_sidecars and file.read(HEADER_BYTES)[28:40] == header[28:40]:  # the same pages
                os.pwrite(file.fileno(), header, 0)


def _remove_database(path: str) -> None:
    _remove_sidecars(path)
    _remove(path)


def _remove_sidecars(path: str) -> None:
    for end in SIDECARS:
        _remove(path + end)


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
