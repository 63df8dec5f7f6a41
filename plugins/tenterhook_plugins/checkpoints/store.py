"""Stores one checkout's timeline in SQLite: contents, snapshots, changes and operations.

docs/checkpoints.md describes the format. A name is a path relative to the root, as `os.fsdecode` gives it.
"""

import errno
import hashlib
import json
import os
import shutil
import sqlite3
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from pathlib import PurePath
from typing import IO, Any, Literal, NamedTuple

from tenterhook import TenterhookError
from tenterhook.files import find_checkout, private_dir

from . import location

FORMAT = 2
LARGE_BYTES = 10_000_000  # a larger content lies beside the database, and is never whole in memory
CHUNK_BYTES = 1 << 20
MAX_WAL_BYTES = 1_000_000
LARGE_SHARE = 0.5  # of a store's limit
FREE_SHARE = 0.1  # of the disk
PROMISE_SECONDS = 86400  # of use
SETTINGS = """
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = FAST;
PRAGMA wal_autocheckpoint = 128;
PRAGMA journal_size_limit = 600000;
"""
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
CREATE INDEX change_by_old ON change (old_ref);
CREATE INDEX change_by_new ON change (new_ref);
CREATE TABLE manifest (
    name BLOB PRIMARY KEY, revision INTEGER, mode INTEGER, ref TEXT, reason TEXT, stamp TEXT
) WITHOUT ROWID;
CREATE INDEX manifest_by_revision ON manifest (revision);
CREATE INDEX manifest_by_ref ON manifest (ref);
CREATE TABLE operation (
    id INTEGER PRIMARY KEY, turn INTEGER, session TEXT, first INTEGER, last INTEGER,
    kept_until REAL, fields TEXT
);
CREATE INDEX operation_by_session ON operation (session, last);
CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT, expires REAL) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
AT_OR_BELOW = "(name = ? OR name > ? AND name < ?)"
ENTRY = "printf('%d|%s|%s|%s', mode, ref, stamp, reason)"

# A stamp tells whether a file may have changed. It is a plain tuple, since a walk makes one for each file.
Stamp = tuple[int, ...]
CTIME, MTIME, SIZE, INODE, MODE = range(5)
stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode"
)


class StoreFullError(TenterhookError):
    """A copy does not fit within the limits."""


class DamagedError(TenterhookError):
    """A copy is missing or does not match its hash, or the database cannot be read."""


class StoreLimits(NamedTuple):
    file_bytes: float = 500e6
    store_bytes: float = 1000e6
    seconds: float = 14 * 86400
    total_bytes: float = 5000e6
    """For all stores together. One store may still reach `store_bytes`."""


class Space(NamedTuple):
    """The bytes that a store takes and may take, in all and for large contents."""

    used: int
    allowed: float
    large_used: int
    large_allowed: float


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


class ManifestEntry(NamedTuple):
    """The latest that is known of a name. Without a stamp, it must be read again."""

    version: Version
    stamp: Stamp | None = None


class Listing(NamedTuple):
    """What a folder held while it had this stamp."""

    stamp: Stamp
    bases: list[str]
    names: list[str]
    fingerprint: int | None = None
    """The hash of their stamps, if the manifest agreed with those."""
    subfolders: Sequence[tuple[str, Stamp]] = ()


class Manifest(Mapping[str, ManifestEntry]):
    """Holds each name's entry as the text of `ENTRY`, which takes a third of the memory."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.revision = 0
        self.settled: dict[str, Listing] = {}
        """The folders that a walk found just as they are recorded here."""

    def __getitem__(self, name: str) -> ManifestEntry:
        return _entry(self.texts[name])

    def __contains__(self, name: object) -> bool:
        return name in self.texts

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)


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


def blob_id(content: bytes) -> str:
    digest = _new_digest(len(content))
    digest.update(content)
    return digest.hexdigest()


class Timeline:
    """Reads and writes one checkout's store. All but `exists` and `forget` work only inside `locked`."""

    def __init__(self, root: str, limits: StoreLimits | None = None, folder: str | None = None) -> None:
        self.root = root
        self.folder = folder or location.timeline_folder(root)
        # The commands read no config, so they go by the limits that the timeline last ran with.
        self.limits = limits or _stored_limits(self.folder)
        self.backlog: list[str] = []
        """The names that this process has yet to copy, the most urgent last."""
        self._path = os.path.join(self.folder, "timeline.db")
        self._large = os.path.join(self.folder, "large")
        self._connection: sqlite3.Connection | None = None
        self._failure: sqlite3.Error | None = None
        self._inode = 0
        self._manifest = Manifest()
        self._is_locked = self._ignores_limits = False
        self._kept_names: list[str] = []
        self._reserved = 0.0

    @property
    def exists(self) -> bool:
        return os.path.exists(self._path)

    # Locking and committing.

    @contextmanager
    def locked(self, timeout: float = 1.0, *, ignore_limits: bool = False) -> Iterator["Timeline"]:
        """Hold the lock and one transaction, which an exception rolls back. It creates the store."""
        with location.lock(self.folder, timeout):
            self._is_locked, self._ignores_limits = True, ignore_limits
            self._kept_names, self._reserved, self._failure = [], 0, None
            try:
                self._connect()
                yield self
                self.commit()
            except BaseException as error:
                self._roll_back()
                if self._failure and isinstance(error, Exception):
                    raise self._explain(self._failure) from error
                raise
            finally:
                self._is_locked = False

    def commit(self) -> None:
        """Keep what is written so far. After a promise or an undo, wait until the disk has it."""
        self._commit()
        if self._kept_names or self._ignores_limits:
            # SQLite syncs the database itself whenever it moves pages out of the log.
            for path in (*self._large_to_sync(), self._large, f"{self._path}-wal", self.folder):
                _sync(path)
            with suppress(FileNotFoundError):
                _sync(location.counter_path())
            self._kept_names = []
        if os.path.getsize(f"{self._path}-wal") > MAX_WAL_BYTES:
            self.shrink()

    def shrink(self) -> None:
        """Commit, and give the space of the log and of deleted rows back to the disk."""
        self._commit()
        with self._database() as database, suppress(sqlite3.OperationalError):  # a full disk keeps the log
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _large_to_sync(self) -> list[str]:
        """Leave out the large copies on which nothing rests, since one of them could take seconds."""
        refs = list(self.large_sizes())
        if refs and not self._ignores_limits:
            entries = (entry for name in self._kept_names for entry in self.entries_below(name).values())
            kept = {entry.version.ref for entry in entries}
            refs = [ref for ref in refs if ref in kept]
        return [os.path.join(self._large, ref) for ref in refs]

    def execute(self, statement: str, *values: object) -> list[Any]:
        with self._database() as database:
            return database.execute(statement, values).fetchall()

    def row(self, query: str, *values: object) -> Any:
        """Return a query's first row, or None."""
        return next(iter(self.execute(query, *values)), None)

    def _execute_many(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        with self._database() as database:
            database.executemany(statement, rows)

    def _commit(self) -> None:
        if self._failure:  # somebody caught it, but SQLite may have rolled back what came before
            raise self._failure
        with self._database() as database:
            database.commit()

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        """Lend the connection, and tell its errors from those of a project's database or another store."""
        if not (self._is_locked and self._connection):
            raise RuntimeError("a timeline is used only inside `locked`")
        try:
            yield self._connection
        except sqlite3.Error as error:
            self._failure = error
            raise

    def _decode(self, text: str) -> Any:
        """Read JSON from the database, where SQLite does not notice damage within a value."""
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            self._failure = sqlite3.DatabaseError("a record cannot be read")
            self._failure.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise self._failure from None

    def _connect(self) -> None:
        # Another process may have deleted the database, or set it aside.
        if self._connection and self.exists and os.stat(self._path).st_ino == self._inode:
            with self._database() as database:
                _read_format(database, self.folder)  # a later release may have taken it over meanwhile
            return
        self.close()
        if not self.exists:
            location.remove(f"{self._path}-shm")  # a process may still share it with a deleted database
            os.close(os.open(self._path, os.O_CREAT, 0o600))
        try:
            self._connection = database = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
            is_new = not _read_format(database, self.folder)
            database.executescript(SETTINGS)
            private_dir(self._large)
            if is_new:
                location.record_use(self.folder, self.root, self.limits._asdict())
                database.executescript(SCHEMA)
        except sqlite3.Error as error:
            raise self._explain(error) from error
        self._inode = os.stat(self._path).st_ino

    def _roll_back(self) -> None:
        self._manifest = Manifest()
        if self._connection:
            with suppress(sqlite3.Error):
                self._connection.rollback()

    def close(self) -> None:
        """Close the database. The next `locked` opens it again."""
        self._roll_back()
        if self._connection:
            self._connection.close()
        self._connection, self._inode = None, 0

    def _explain(self, error: sqlite3.Error) -> TenterhookError:
        """Turn SQLite's error into ours, and set a damaged database aside so that the next call is saved."""
        self.close()
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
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
            self.close()
            self.check_format()
            location.empty(self.folder)

    def check_format(self) -> None:
        """Raise if a later release wrote the store. This works without the lock, and on a damaged store."""
        if self.exists:
            with suppress(sqlite3.Error), closing(sqlite3.connect(self._path, timeout=0.5)) as connection:
                _read_format(connection, self.folder)

    # Contents.

    def put(self, content: bytes) -> str:
        """Store a content, or mend its copy, and return its blob id."""
        ref = blob_id(content)
        is_new = not self.row("SELECT 1 FROM content WHERE ref = ?", ref)
        if is_new or not self.verify(ref):
            data = zlib.compress(content, 1)
            if is_new:
                self._reserve(len(data), large=False)
            self.execute("REPLACE INTO content VALUES (?, ?, ?)", ref, len(data), data)
        return ref

    def put_file(self, file: IO[bytes], size: int, deadline: float = float("inf")) -> str | None:
        """Store an open file. Return None if it has not `size` bytes, or at the monotonic `deadline`."""
        if size <= LARGE_BYTES:
            content = file.read(size + 1)
            return self.put(content) if len(content) == size else None
        if size not in self.large_sizes().values():  # otherwise it may be there already, and need no room
            self._reserve(size, large=True)
        digest, draft = _new_digest(size), os.path.join(self.folder, "draft")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
                while copy.tell() <= size and (chunk := file.read(CHUNK_BYTES)):
                    if time.monotonic() > deadline:
                        return None
                    digest.update(chunk)
                    copy.write(chunk)
                if copy.tell() != size:
                    return None
            if not self.is_large(ref := digest.hexdigest()):
                self._reserve(size, large=True)
            os.replace(draft, os.path.join(self._large, ref))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise StoreFullError("the disk is full") from error
            raise
        finally:
            location.remove(draft)
        return ref

    def read(self, ref: str) -> bytes:
        return b"".join(self.chunks(ref))

    def chunks(self, ref: str) -> Iterator[bytes]:
        """Yield a content in pieces. `DamagedError` may follow the last, so use none of it before the end."""
        with suppress(zlib.error, OSError, TypeError):
            if row := self.row("SELECT data FROM content WHERE ref = ?", ref):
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

    def large_sizes(self) -> dict[str, int]:
        with os.scandir(self._large) as entries:
            return {entry.name: entry.stat().st_size for entry in entries}

    def delete_content(self, ref: str) -> int:
        """Delete a copy, and return the bytes that it took."""
        if self.is_large(ref):
            size = os.path.getsize(path := os.path.join(self._large, ref))
            self._commit()  # a rollback could not bring the file back
            os.unlink(path)
            return size
        row = self.row("SELECT size FROM content WHERE ref = ?", ref)
        self.execute("DELETE FROM content WHERE ref = ?", ref)
        return int(row[0]) if row else 0

    def space(self) -> Space:
        pages, free_pages, page_bytes = (
            self.row(f"PRAGMA {name}")[0] for name in ("page_count", "freelist_count", "page_size")
        )
        large = sum(self.large_sizes().values())
        used = (pages - free_pages) * page_bytes + large
        disk = shutil.disk_usage(self.folder)
        allowed = min(
            self.limits.store_bytes,
            max(self.limits.total_bytes, self.limits.store_bytes) - self.get("other stores", 0),
            used + disk.free - disk.total * FREE_SHARE,
        )
        return Space(used, allowed, large, allowed * LARGE_SHARE)

    def _reserve(self, size: int, *, large: bool) -> None:
        """Raise unless `size` more bytes fit. Nothing is evicted here, since a snapshot is half written."""
        if self._ignores_limits:
            return
        if large or size > self._reserved:
            space = self.space()
            room = space.allowed - space.used
            if size > room or (large and size > space.large_allowed - space.large_used):
                self.set("wanted large" if large else "wanted", size)  # for the next eviction
                raise StoreFullError("the checkpoint store is full")
            self._reserved = min(room / 2, CHUNK_BYTES)  # small copies share one measurement
        self._reserved -= size

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """Yield an empty folder. It is in the store, as what goes there may be secret."""
        location.remove(folder := os.path.join(self.folder, "scratch"))
        try:
            yield private_dir(folder)
        finally:
            location.remove(folder)

    # The manifest.

    def manifest(self) -> Manifest:
        """Return every name's entry. Only what has changed since the last call is loaded."""
        if self._manifest.revision < self.get("pruned", 0):
            self._manifest = Manifest()
        manifest, query = self._manifest, f"SELECT name, mode, {ENTRY} FROM manifest WHERE revision > ?"
        with self._database() as database:
            for encoded, exists, text in database.execute(query, [manifest.revision]):
                name = sys.intern(os.fsdecode(encoded))
                manifest.settled.pop(name.rpartition("/")[0], None)
                if exists:
                    manifest.texts[name] = text
                else:
                    manifest.texts.pop(name, None)
        manifest.revision = self.get("revision", 0)
        return manifest

    def entry(self, name: str) -> ManifestEntry | None:
        """Return one name's entry, without loading the manifest."""
        row = self.row(f"SELECT {ENTRY} FROM manifest WHERE name = ? AND mode", os.fsencode(name))
        return _entry(row[0]) if row else None

    def entries_below(self, name: str) -> dict[str, ManifestEntry]:
        """Return the entries of a name and all below it, without loading the manifest."""
        query = f"SELECT name, {ENTRY} FROM manifest WHERE mode AND {AT_OR_BELOW}"
        return {os.fsdecode(each): _entry(text) for each, text in self.execute(query, *name_range(name))}

    def unheld_below(self, name: str, but_for: str = "") -> list[str]:
        """List the names at or below this one that are not held, except those with the reason `but_for`."""
        query = f"SELECT name FROM manifest WHERE mode AND reason NOT IN ('', ?) AND {AT_OR_BELOW}"
        return [os.fsdecode(each) for (each,) in self.execute(query, but_for, *name_range(name))]

    def update_manifest(self, entries: Mapping[str, ManifestEntry]) -> None:
        """Set these names' entries. A version that does not exist takes the name out."""
        if not entries:
            return
        self.set("revision", revision := self.get("revision", 0) + 1)
        rows = (
            (os.fsencode(name), revision, *version, stamp and " ".join(map(str, stamp)))
            for name, (version, stamp) in entries.items()
        )
        self._execute_many("REPLACE INTO manifest VALUES (?, ?, ?, ?, ?, ?)", rows)

    def fill(self, name: str, unheld: Version, entry: ManifestEntry) -> None:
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
        self.execute("INSERT INTO snapshot VALUES (?, ?, ?, ?)", number, when, os.fsencode(branch), commit)
        snapshot = Snapshot(self.row("SELECT last_insert_rowid()")[0], when, branch, commit)
        rows = ((snapshot.number, os.fsencode(name), *old, *new) for name, old, new in changes)
        self._execute_many("INSERT INTO change VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return snapshot

    def snapshot(self, number: int | None = None) -> Snapshot | None:
        """Return the snapshot with this number, or else the latest."""
        row = self.row(
            "SELECT * FROM snapshot WHERE number = coalesce(?, (SELECT max(number) FROM snapshot))", number
        )
        return Snapshot(row[0], row[1], os.fsdecode(row[2]), row[3]) if row else None

    def changes(self, after: int, *, name: str | None = None) -> list[Change]:
        """List the changes after a snapshot, oldest first, of all names or of one."""
        statement = "SELECT * FROM change WHERE snapshot > ?"
        values: list[object] = [after]
        if name is not None:
            statement += " AND name = ?"
            values.append(os.fsencode(name))
        rows = self.execute(f"{statement} ORDER BY snapshot, name", *values)
        return [Change(row[0], os.fsdecode(row[1]), Version(*row[2:5]), Version(*row[5:])) for row in rows]

    # Operations.

    def save(self, operation: Operation) -> Operation:
        """Add an operation or replace the one with its id. One without an id is given a new one."""
        keep = PROMISE_SECONDS if operation.promised or operation.kind == "undo" else 0
        kept_until = 0.0
        if keep or not self.row("SELECT 1 FROM operation WHERE id = ?", operation.id):
            highest = self.row("SELECT max(id) FROM operation")[0] or 0  # a power cut may set the count back
            operation.id, kept_until = location.record_use(
                self.folder, self.root, self.limits._asdict(), operation.id, keep, highest
            )
        if operation.kind == "turn":
            operation.turn = operation.id
        self._kept_names += [""] if operation.kind == "undo" else operation.promised
        session, fields = json.dumps(operation.session), json.dumps(vars(operation))
        row = (operation.id, operation.turn, session, operation.first, operation.last, kept_until, fields)
        self.execute("REPLACE INTO operation VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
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
        key_end: str = "",
    ) -> list[Operation]:
        """List operations, oldest first. `since` leaves out those that ended before that snapshot."""
        filters: dict[str, object] = {}
        if turn is not None:
            filters["turn = ?"] = turn
        if session is not None:
            filters["session = ?"] = json.dumps(session)
        if since is not None:
            filters["(last IS NULL OR last >= ?)"] = since
        if key_end:  # a rough sieve, which spares decoding the many calls that never had a result
            filters["instr(fields, ?)"] = json.dumps(key_end)[1:]
        if open_only:
            filters["last IS ?"] = None
        found = self._operations(" AND ".join(filters) or "TRUE", *filters.values())
        return [each for each in found if each.key.endswith(key_end)]

    def _operations(self, condition: str, *values: object) -> list[Operation]:
        rows = self.execute(f"SELECT fields FROM operation WHERE {condition} ORDER BY first, id", *values)
        return [Operation(**self._decode(fields)) for (fields,) in rows]

    # Small values that belong to the whole timeline.

    def get(self, key: str, default: Any = None) -> Any:
        row = self.row("SELECT value FROM state WHERE key = ?", json.dumps(key))
        return self._decode(row[0]) if row else default

    def set(self, key: str, value: object, *, expires: bool = False) -> None:
        """Store a value as JSON. None deletes the key. One that `expires` lasts as long as a snapshot."""
        if value is None:
            self.execute("DELETE FROM state WHERE key = ?", json.dumps(key))
        else:
            until = time.time() + self.limits.seconds if expires else None
            self.execute("REPLACE INTO state VALUES (?, ?, ?)", json.dumps(key), json.dumps(value), until)


def name_range(name: str) -> tuple[bytes, bytes, bytes]:
    """Return the values for `AT_OR_BELOW`. In ASCII, "0" follows "/"."""
    encoded = os.fsencode(name)
    return (b"", b"", b"\xff" * 256) if name in ("", ".") else (encoded, encoded + b"/", encoded + b"0")


def open_timeline(root: str, limits: StoreLimits | None = None) -> Timeline:
    """Return this process's timeline for a root that `location.root_for` gave. It creates nothing."""
    folder = location.timeline_folder(root)
    timeline = _cached_timeline(root, limits, folder, os.getpid()) if limits else Timeline(root)
    if not timeline.exists:
        with suppress(OSError, TenterhookError):
            _follow_rename(timeline)
        timeline.limits = limits or _stored_limits(folder)
    return timeline


def find_timeline(folder: str) -> Timeline:
    """Return the nearest timeline at or above a folder, or else the folder's own, which is empty."""
    own = PurePath(location.root_for(folder))
    checkout = find_checkout(folder)
    is_checkout = checkout is not None and checkout.root == str(own)
    for root in map(str, (own, *own.parents)):
        if is_checkout and location.holds_home(root):
            break
        if (timeline := open_timeline(root)).exists:
            return timeline
        if checkout and checkout.linked and root == checkout.root:
            break
    return open_timeline(str(own))


def _follow_rename(timeline: Timeline) -> None:
    """Take over the store of a root that is gone, if this root is that very folder."""
    inode = os.stat(timeline.root).st_ino
    for folder in location.timeline_folders():
        summary = location.summary(folder)
        earlier = Timeline(timeline.root, folder=folder)
        if summary.get("inode") != inode or not earlier.exists:
            continue
        if os.path.isdir(summary["root"]) and not os.path.islink(summary["root"]):
            continue
        with earlier.locked(0.5):
            rows = earlier.execute(f"SELECT name, {ENTRY} FROM manifest WHERE stamp NOT NULL LIMIT 1000")
        # A new folder often gets a deleted one's inode, but its files never get their times of change.
        if any(_is_on_disk(timeline.root, name, _entry(text)) for name, text in rows):
            with location.lock(folder, 0.5):
                earlier.close()
                if not timeline.exists:
                    location.remove(timeline.folder)
                    os.rename(folder, timeline.folder)
                    location.record_use(timeline.folder, timeline.root, earlier.limits._asdict())
            return


def _is_on_disk(root: str, name: bytes, entry: ManifestEntry) -> bool:
    with suppress(OSError):
        return entry.stamp == stamp_of(os.lstat(os.path.join(root, os.fsdecode(name))))
    return False


@lru_cache(maxsize=4)
def _cached_timeline(root: str, limits: StoreLimits, folder: str, pid: int) -> Timeline:
    return Timeline(root, limits, folder)


def _all_timelines() -> list[Timeline]:
    roots = {folder: location.summary(folder).get("root") for folder in location.timeline_folders()}
    timelines = (Timeline(root, folder=folder) for folder, root in roots.items() if root)
    return [timeline for timeline in timelines if timeline.exists]


def timelines_with(id: int) -> list[Timeline]:
    """List the timelines on this machine that hold the call, undo or turn with this id."""
    found, failure = [], None
    for timeline in _all_timelines():
        try:
            with timeline.locked(5):
                if timeline.operation(id) or (id.bit_length() < 64 and timeline.operations(turn=id)):
                    found.append(timeline)
        except location.BusyError:
            raise
        except TenterhookError as error:  # another project's broken store must not stop an undo here
            failure = error
    if failure and not found:
        raise failure
    return found


def _stored_limits(folder: str) -> StoreLimits:
    stored = location.summary(folder).get("limits", {})
    return StoreLimits(**{name: stored[name] for name in StoreLimits._fields if name in stored})


def _read_format(connection: sqlite3.Connection, folder: str) -> int:
    found: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if found not in (0, FORMAT):
        raise TenterhookError(
            f"the checkpoints in {folder} have format {found}, and this tenterhook reads {FORMAT}"
        )
    return found


def _entry(text: str) -> ManifestEntry:
    mode, ref, stamp, reason = text.split("|", 3)
    return ManifestEntry(Version(int(mode), ref, reason), tuple(map(int, stamp.split())) or None)


def _new_digest(size: int) -> "hashlib._Hash":
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
