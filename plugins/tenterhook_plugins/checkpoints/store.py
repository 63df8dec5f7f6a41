"""Stores one checkout's timeline in SQLite: contents, snapshots, changes and operations.

docs/checkpoints.md describes the format. A name is a path relative to the root, as `os.fsdecode` gives it.
"""

import hashlib
import json
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO, Any, Literal, NamedTuple

from tenterhook import TenterhookError
from tenterhook.files import private_dir

from . import location
from .location import BusyError as BusyError

FORMAT = 2
LARGE_BYTES = 10_000_000  # a larger content lies beside the database, and is never whole in memory
CHUNK_BYTES = 1 << 20
PROMISE_SECONDS = 86400  # of use
SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE content (ref TEXT PRIMARY KEY, size INTEGER, data BLOB);
CREATE TABLE snapshot (number INTEGER PRIMARY KEY AUTOINCREMENT, time REAL, branch BLOB, commit_id TEXT);
CREATE TABLE change (
    snapshot INTEGER, name BLOB, old_mode INTEGER, old_ref TEXT, old_reason TEXT,
    new_mode INTEGER, new_ref TEXT, new_reason TEXT, PRIMARY KEY (snapshot, name)
) WITHOUT ROWID;
CREATE INDEX change_by_name ON change (name);
CREATE TABLE manifest (
    name BLOB PRIMARY KEY, revision INTEGER, mode INTEGER, ref TEXT, reason TEXT, stamp TEXT
) WITHOUT ROWID;
CREATE INDEX manifest_by_revision ON manifest (revision);
CREATE TABLE operation (
    id INTEGER PRIMARY KEY, turn INTEGER, session TEXT, first INTEGER, last INTEGER,
    kept_until REAL, fields TEXT
);
CREATE INDEX operation_by_session ON operation (session, last);
CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""

Stamp = tuple[int, ...]


class StoreFullError(TenterhookError):
    """A copy does not fit within the limits."""


class DamagedError(TenterhookError):
    """A copy is missing or does not match its hash, or the database cannot be read."""


class Limits(NamedTuple):
    file_bytes: float = 500e6
    store_bytes: float = 1000e6
    seconds: float = 14 * 86400
    total_bytes: float = 5000e6
    """For all stores together. One store may still reach `store_bytes`."""


class Version(NamedTuple):
    """What was at a name at one time."""

    mode: int
    ref: str = ""
    """The blob id of a held content. Otherwise any text that tells this version from the name's others."""
    reason: str = ""
    """Why the content is not held, or why a folder was not entered."""

    @property
    def is_absent(self) -> bool:
        return self == ABSENT

    @property
    def is_unseen(self) -> bool:
        """Nobody looked, so there may or may not have been something."""
        return self == UNSEEN

    @property
    def exists(self) -> bool:
        return self.mode != 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_held(self) -> bool:
        """It is a file or link whose content the store has."""
        return bool(self.ref) and not self.reason

    @property
    def is_unheld(self) -> bool:
        """It was seen, but not copied or not entered."""
        return self.exists and bool(self.reason)


ABSENT = Version(0)
UNSEEN = Version(0, reason="unseen")


class Entry(NamedTuple):
    """The latest that is known of a name. Without a stamp, it must be read again."""

    version: Version
    stamp: Stamp | None = None


class Snapshot(NamedTuple):
    number: int
    time: float
    branch: str = ""
    commit: str = ""


class Change(NamedTuple):
    """A name was `old` until the snapshot with this number found it `new`."""

    snapshot: int
    name: str
    old: Version
    new: Version


@dataclass
class Operation:
    """Labels the changes with `first < snapshot <= last` as a turn, a call or an undo."""

    kind: Literal["turn", "call", "undo"]
    first: int
    last: int | None = None
    """None until a result is seen."""
    id: int = 0
    turn: int | None = None
    """The id of its turn. A turn has its own id here, in each timeline that it reaches."""
    session: str = ""
    agent: str | None = None
    key: str = ""
    """What pairs the events before and after a call."""
    text: str = ""
    time: float = field(default_factory=time.time)
    only: list[str] | None = None
    """The names that it alone can change, if they are known."""
    named: list[str] = field(default_factory=list)
    promised: list[str] = field(default_factory=list)
    """Names whose contents, with all below them, are kept for a day of use. "" is the root."""
    asked: bool = False
    background: bool = False
    undoes: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    """Anything else, as JSON."""


def stamp_of(status: os.stat_result) -> Stamp:
    return (status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode)


def blob_id(content: bytes) -> str:
    digest = _new_digest(len(content))
    digest.update(content)
    return digest.hexdigest()


class Timeline:
    """Reads and writes one checkout's store. All but `exists` and `forget` work only inside `locked`."""

    def __init__(self, root: str, limits: Limits, folder: str | None = None) -> None:
        self.root = root
        self.limits = limits
        self.folder = folder or location.timeline_folder(root)
        self._path = os.path.join(self.folder, "timeline.db")
        self._large = os.path.join(self.folder, "large")
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._manifest: dict[str, Entry] = {}
        self._revision = 0
        self._is_locked = self._needs_sync = self._ignores_limits = False

    @property
    def exists(self) -> bool:
        return os.path.exists(self._path)

    # Locking and committing.

    @contextmanager
    def locked(self, timeout: float = 1.0, *, ignore_limits: bool = False) -> Iterator["Timeline"]:
        """Hold the lock and one transaction, which an exception rolls back. It creates the store if need be."""
        with location.lock(self.folder, timeout):
            self._is_locked, self._ignores_limits = True, ignore_limits
            try:
                self._connect()
                yield self
                self.commit()
            except BaseException as error:
                self._roll_back()
                if isinstance(error, sqlite3.Error):
                    raise self._explain(error) from error
                raise
            finally:
                self._is_locked = False

    def commit(self) -> None:
        """Keep what is written so far. After a promise or an undo, wait until the disk has it."""
        self._db.commit()
        if self._needs_sync:
            large = [os.path.join(self._large, name) for name in os.listdir(self._large)]
            # SQLite syncs the database itself whenever it moves pages out of the log.
            for path in (*large, self._large, f"{self._path}-wal", self.folder):
                _sync(path)
            self._needs_sync = False

    def execute(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    @property
    def _db(self) -> sqlite3.Connection:
        if not (self._is_locked and self._connection):
            raise RuntimeError("a timeline is used only inside `locked`")
        return self._connection

    def _connect(self) -> None:
        # Another process may have deleted the database, or set it aside.
        if self._connection and self.exists and os.stat(self._path).st_ino == self._inode:
            return
        self._close()
        if not self.exists:
            os.close(os.open(self._path, os.O_CREAT, 0o600))
        self._connection = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
        found = self.execute("PRAGMA user_version").fetchone()[0]
        if found not in (0, FORMAT):
            raise TenterhookError(
                f"the checkpoints in {self.folder} have format {found}, and this tenterhook reads {FORMAT}"
            )
        self._db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = FAST;"
            "PRAGMA wal_autocheckpoint = 128; PRAGMA journal_size_limit = 600000;"
        )
        private_dir(self._large)
        if not found:
            location.register(self.folder, self.root, self.limits.seconds)
            self._db.executescript(SCHEMA)
        self._inode = os.stat(self._path).st_ino

    def _roll_back(self) -> None:
        self._manifest, self._revision = {}, 0
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.rollback()

    def _close(self) -> None:
        self._roll_back()
        if self._connection:
            self._connection.close()
        self._connection, self._inode = None, 0

    def _explain(self, error: sqlite3.Error) -> TenterhookError:
        """Turn SQLite's error into ours, and set a damaged database aside so that the next call is saved."""
        self._close()
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return TenterhookError(f"the checkpoints in {self.folder} cannot be used: {error}")
        aside = os.path.join(self.folder, "damaged")
        location.remove(aside)
        private_dir(aside)
        for name in ("large", "timeline.db-wal", "timeline.db-shm", "timeline.db"):
            with suppress(FileNotFoundError):
                os.rename(os.path.join(self.folder, name), os.path.join(aside, name))
        return DamagedError(f"the checkpoints are damaged ({error}), and were moved to {aside}")

    def forget(self, timeout: float = 5.0) -> None:
        """Delete every copy and record."""
        with location.lock(self.folder, timeout):
            self._close()
            location.empty(self.folder)

    # Contents.

    def put(self, content: bytes) -> str:
        """Store a content, or mend its copy, and return its blob id."""
        ref = blob_id(content)
        if not self.verify(ref):
            data = zlib.compress(content, 1)
            self._reserve(len(data), large=False)
            self.execute("REPLACE INTO content VALUES (?, ?, ?)", ref, len(data), data)
        return ref

    def put_file(self, file: IO[bytes], size: int, deadline: float = float("inf")) -> str | None:
        """Store an open file. Return None if it has not `size` bytes, or at the monotonic `deadline`."""
        if size <= LARGE_BYTES:
            content = file.read(size + 1)
            return self.put(content) if len(content) == size else None
        self._reserve(size, large=True)
        digest, draft = _new_digest(size), os.path.join(self._large, "draft")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
                while copy.tell() <= size and (chunk := file.read(CHUNK_BYTES)):
                    if time.monotonic() > deadline:
                        return None
                    digest.update(chunk)
                    copy.write(chunk)
                if copy.tell() != size:
                    return None
            os.replace(draft, os.path.join(self._large, digest.hexdigest()))
        finally:
            location.remove(draft)
        return digest.hexdigest()

    def read(self, ref: str) -> bytes:
        return b"".join(self.chunks(ref))

    def chunks(self, ref: str) -> Iterator[bytes]:
        """Yield a content in pieces. `DamagedError` may follow the last, so use none of it before the end."""
        with suppress(zlib.error, FileNotFoundError, TypeError):
            if row := self.execute("SELECT data FROM content WHERE ref = ?", ref).fetchone():
                content = zlib.decompress(row[0])
                if blob_id(content) == ref:
                    yield content
                    return
            else:
                with open(os.path.join(self._large, ref), "rb") as file:
                    digest = _new_digest(os.fstat(file.fileno()).st_size)
                    while chunk := file.read(CHUNK_BYTES):
                        digest.update(chunk)
                        yield chunk
                if digest.hexdigest() == ref:
                    return
        raise DamagedError(f"the saved copy {ref} is missing or damaged")

    def verify(self, ref: str) -> bool:
        """Say whether the store has a copy that matches this blob id."""
        try:
            for _ in self.chunks(ref):
                pass
        except DamagedError:
            return False
        return True

    def is_large(self, ref: str) -> bool:
        return os.path.isfile(os.path.join(self._large, ref))

    def _reserve(self, size: int, *, large: bool) -> None:
        pass

    # The manifest.

    def manifest(self) -> Mapping[str, Entry]:
        """Return every name's entry. Only what has changed since the last call is loaded."""
        if self._revision < self.get("pruned", 0):
            self._manifest, self._revision = {}, 0
        for name, revision, *entry in self.execute("SELECT * FROM manifest WHERE revision > ?", self._revision):
            self._revision = max(self._revision, revision)
            if entry[0]:
                self._manifest[os.fsdecode(name)] = _entry(*entry)
            else:
                self._manifest.pop(os.fsdecode(name), None)
        return self._manifest

    def entry(self, name: str) -> Entry | None:
        """Return one name's entry, without loading the manifest."""
        row = self.execute("SELECT * FROM manifest WHERE name = ? AND mode", os.fsencode(name)).fetchone()
        return _entry(*row[2:]) if row else None

    def entries_below(self, name: str) -> dict[str, Entry]:
        """Return the entries of a name and all below it, without loading the manifest."""
        rows = self.execute(f"SELECT * FROM manifest WHERE mode AND {AT_OR_BELOW}", *name_range(name))
        return {os.fsdecode(row[0]): _entry(*row[2:]) for row in rows}

    def update_manifest(self, entries: Mapping[str, Entry]) -> None:
        """Set these names' entries. A version that does not exist takes the name out."""
        if not entries:
            return
        self.set("revision", revision := self.get("revision", 0) + 1)
        rows = (
            (os.fsencode(name), revision, *version, stamp and " ".join(map(str, stamp)))
            for name, (version, stamp) in entries.items()
        )
        self._db.executemany("REPLACE INTO manifest VALUES (?, ?, ?, ?, ?, ?)", rows)

    def fill(self, name: str, unheld: Version, entry: Entry) -> None:
        """Put a late copy in place of the version that was only seen, in the manifest and in past changes."""
        self.update_manifest({name: entry})
        for side in ("old", "new"):
            columns = f"({side}_mode, {side}_ref, {side}_reason)"
            statement = f"UPDATE change SET {columns} = (?, ?, ?) WHERE name = ? AND {columns} = (?, ?, ?)"
            self.execute(statement, *entry.version, os.fsencode(name), *unheld)

    # Snapshots and changes.

    def add_snapshot(
        self,
        changes: Iterable[tuple[str, Version, Version]] = (),
        branch: str = "",
        commit: str = "",
        *,
        number: int | None = None,
        when: float | None = None,
    ) -> Snapshot:
        """Append a snapshot with its changes, each a name, old and new. The manifest stays as it is."""
        when = time.time() if when is None else when
        added = self.execute("INSERT INTO snapshot VALUES (?, ?, ?, ?)", number, when, os.fsencode(branch), commit)
        snapshot = Snapshot(added.lastrowid or 0, when, branch, commit)
        rows = ((snapshot.number, os.fsencode(name), *old, *new) for name, old, new in changes)
        self._db.executemany("INSERT INTO change VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return snapshot

    def snapshot(self, number: int | None = None) -> Snapshot | None:
        """Return the snapshot with this number, or else the latest."""
        row = self.execute(
            "SELECT * FROM snapshot WHERE number = coalesce(?, (SELECT max(number) FROM snapshot))", number
        ).fetchone()
        return Snapshot(row[0], row[1], os.fsdecode(row[2]), row[3]) if row else None

    def changes(self, after: int, until: int | None = None, name: str | None = None) -> list[Change]:
        """List the changes with `after < snapshot <= until`, oldest first, of all names or of one."""
        statement = "SELECT * FROM change WHERE snapshot > ? AND snapshot <= ?"
        values: list[object] = [after, float("inf") if until is None else until]
        if name is not None:
            statement += " AND name = ?"
            values.append(os.fsencode(name))
        rows = self.execute(f"{statement} ORDER BY snapshot, name", *values)
        return [Change(row[0], os.fsdecode(row[1]), Version(*row[2:5]), Version(*row[5:])) for row in rows]

    # Operations.

    def save(self, operation: Operation) -> Operation:
        """Add an operation or replace the one with its id. One without an id is given a new one."""
        is_kept = bool(operation.promised) or operation.kind == "undo"
        keep = PROMISE_SECONDS if is_kept else 0
        operation.id, kept_until = location.record_use(self.folder, operation.id, keep, self.limits.seconds)
        if operation.kind == "turn":
            operation.turn = operation.id
        self._needs_sync |= is_kept
        self.execute(
            "REPLACE INTO operation VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(operation.id, operation.turn, json.dumps(operation.session), operation.first, operation.last),
            *(kept_until, json.dumps(vars(operation))),
        )
        return operation

    def operation(self, id: int) -> Operation | None:
        return next(iter(self._operations("id = ?", id)), None) if id.bit_length() < 64 else None

    def operations(
        self,
        *,
        turn: int | None = None,
        session: str | None = None,
        open_only: bool = False,
        since: int | None = None,
    ) -> list[Operation]:
        """List operations, oldest first. `since` keeps those that are open, or end at or after that snapshot."""
        filters = {
            "turn = ?": turn,
            "session = ?": None if session is None else json.dumps(session),
            "(last IS NULL OR last >= ?)": since,
        }
        given = {test: value for test, value in filters.items() if value is not None}
        return self._operations(" AND ".join(["last IS NULL" if open_only else "1", *given]), *given.values())

    def _operations(self, condition: str, *values: object) -> list[Operation]:
        rows = self.execute(f"SELECT fields FROM operation WHERE {condition} ORDER BY first, id", *values)
        return [Operation(**json.loads(fields)) for (fields,) in rows]

    # Small values that belong to the whole timeline.

    def get(self, key: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM state WHERE key = ?", json.dumps(key)).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, key: str, value: object) -> None:
        """Store a value as JSON. None deletes the key."""
        if value is None:
            self.execute("DELETE FROM state WHERE key = ?", json.dumps(key))
        else:
            self.execute("REPLACE INTO state VALUES (?, ?)", json.dumps(key), json.dumps(value))


AT_OR_BELOW = "(name = ? OR name > ? AND name < ?)"


def name_range(name: str) -> tuple[bytes, bytes, bytes]:
    """Return the values for `AT_OR_BELOW`. In ASCII, "0" follows "/"."""
    encoded = os.fsencode(name)
    return (b"", b"", b"\xff" * 256) if name in ("", ".") else (encoded, encoded + b"/", encoded + b"0")


def open_timeline(root: str, limits: Limits) -> Timeline:
    """Return this process's timeline for a root that `location.root_for` gave. It creates nothing."""
    return _cached_timeline(root, limits, location.timeline_folder(root), os.getpid())


@lru_cache(maxsize=4)
def _cached_timeline(root: str, limits: Limits, folder: str, pid: int) -> Timeline:
    return Timeline(root, limits, folder)


def all_timelines(limits: Limits) -> list[Timeline]:
    timelines = (Timeline(root, limits, folder) for folder, root in location.timeline_roots().items())
    return [timeline for timeline in timelines if timeline.exists]


def timelines_with(id: int, limits: Limits) -> list[Timeline]:
    """List the timelines on this machine that hold the call, undo or turn with this id."""
    found = []
    for timeline in all_timelines(limits):
        with timeline.locked(5):
            if timeline.operation(id) or timeline.operations(turn=id):
                found.append(timeline)
    return found


def _entry(mode: int, ref: str, reason: str, stamp: str | None) -> Entry:
    return Entry(Version(mode, ref, reason), tuple(map(int, stamp.split())) if stamp else None)


def _new_digest(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
