"""Keeps the stores within their limits of age and size.

The oldest contents go first, and the changes that named them say so. Records go only by whole turns, so that
no undo does half of its job in silence. What the manifest names, and what is promised, always stays.
"""

import glob
import os
import time
from collections.abc import Container
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tenterhook import TenterhookError

from . import location
from .store import AT_OR_BELOW, PROMISE_SECONDS, Timeline, name_range

EVICTED = "was evicted from the store"
HOUR = 3600
RETRY_SECONDS = 60  # for a store that stays full
# Freeing more than is needed leaves room for the next calls, and spares them this work.
FULL, FULL_AFTERWARDS = 0.9, 0.8
IS_CURRENT = "EXISTS (SELECT 1 FROM manifest WHERE ref = {})"
# The contents that a change was the last to need, oldest first.
REPLACED = f"""
SELECT snapshot, old_ref FROM change AS this
WHERE snapshot <= ? AND old_reason = '' AND old_ref != '' AND NOT {IS_CURRENT.format("this.old_ref")}
AND NOT EXISTS (SELECT 1 FROM change WHERE old_ref = this.old_ref AND snapshot > this.snapshot)
AND NOT EXISTS (SELECT 1 FROM change WHERE new_ref = this.old_ref AND snapshot > this.snapshot)
ORDER BY snapshot
"""
IS_UNUSED = f"""
NOT {IS_CURRENT.format("copy.ref")}
AND NOT EXISTS (SELECT 1 FROM change WHERE old_ref = copy.ref AND old_reason = '')
AND NOT EXISTS (SELECT 1 FROM change WHERE new_ref = copy.ref AND new_reason = '')
"""


class _OutOfTimeError(Exception):
    pass


def tidy(timeline: Timeline, seconds: float = 0.2) -> bool:
    """Evict for about `seconds`, if that is due. Return True if more is left. Call it outside the lock."""
    if not timeline.exists:
        return False
    with suppress(location.BusyError), timeline.locked(min(seconds, 1)):
        since = abs(time.time() - timeline.get("tidied", 0))
        if since < min(RETRY_SECONDS if _is_full(timeline) else HOUR, timeline.limits.seconds):
            return False
        with suppress(_OutOfTimeError):
            _Eviction(timeline, time.monotonic() + seconds).run()
            return False
    return True


def _is_full(timeline: Timeline) -> bool:
    space = timeline.space()
    return space.used > space.allowed * FULL or bool(timeline.get("wanted") or timeline.get("wanted large"))


class _Other(NamedTuple):
    last_used: float
    folder: str
    size: int


class _Eviction:
    """One slice of the work. Each step leaves the store whole, so it can stop after any of them."""

    def __init__(self, timeline: Timeline, deadline: float) -> None:
        self.timeline = timeline
        self.deadline = deadline
        self.now, self.used = time.time(), location.seconds_of_use()

    def run(self) -> None:
        timeline = self.timeline
        self._tidy_other_stores()
        expired = self._last_snapshot_older_than(timeline.limits.seconds)
        self._evict_contents(expired)
        self._drop_records(expired)
        self._delete_unused()
        timeline.execute("DELETE FROM state WHERE expires < ?", self.now)
        if _is_full(timeline):
            self._make_room()
        for key in ("wanted", "wanted large"):
            timeline.set(key, None)
        timeline.set("tidied", self.now)
        timeline.shrink()

    def _check_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise _OutOfTimeError

    # This store.

    def _make_room(self) -> None:
        timeline = self.timeline
        horizon, space = self._last_snapshot_older_than(HOUR), timeline.space()
        wanted = timeline.get("wanted large", 0)
        large = timeline.large_sizes()
        is_current = f"SELECT {IS_CURRENT.format('?')}"
        current = sum(size for ref, size in large.items() if self._value(is_current, ref))
        if current + wanted > space.large_allowed:
            wanted = 0  # it would not fit even then
        self._evict_contents(horizon, space.large_used + wanted - space.large_allowed, only=large)

        wanted = max(wanted, timeline.get("wanted", 0))
        target = space.allowed * FULL_AFTERWARDS
        if wanted < space.allowed:
            target = min(target, space.allowed - wanted)
        if timeline.space().used > target:
            self._drop_records(self._evict_contents(horizon, timeline.space().used - target))
            self._delete_unused()

    def _last_snapshot_older_than(self, seconds: float) -> int:
        """Return the number up to which all snapshots are older."""
        younger = "SELECT number FROM snapshot WHERE time >= ? ORDER BY number LIMIT 1"
        latest = "SELECT max(number) FROM snapshot"
        return self._value(f"SELECT coalesce(({younger}) - 1, ({latest}), ?)", self.now - seconds, -(2**62))

    @cached_property
    def _promised(self) -> set[str]:
        """Collect what promised calls and undos changed, also after a result, which can be early."""
        timeline, refs = self.timeline, set[str]()
        since: dict[str, int] = {}
        select = "SELECT old_ref, new_ref FROM change WHERE snapshot > ? AND"
        kept = timeline.execute(
            "SELECT id FROM operation WHERE kept_until > ? ORDER BY first DESC", self.used
        )
        for operation in filter(None, (timeline.operation(id) for (id,) in kept)):
            since |= dict.fromkeys(operation.promised, operation.first)
            if operation.last is not None:
                refs.update(*timeline.execute(f"{select} snapshot <= ?", operation.first, operation.last))
            elif operation.kind == "undo":  # it was killed
                since |= dict.fromkeys(operation.only or [""], operation.first)
        for name, first in since.items():
            refs.update(*timeline.execute(f"{select} {AT_OR_BELOW}", first, *name_range(name)))
        return refs

    def _evict_contents(
        self, horizon: int, excess: float = float("inf"), only: Container[str] | None = None
    ) -> int:
        """Free `excess` bytes, up to the snapshot `horizon`, and return the last snapshot reached."""
        for snapshot, ref in self.timeline.execute(REPLACED, horizon):
            if excess > 0 and ref not in self._promised and (only is None or ref in only):
                for side in ("old", "new"):
                    self.timeline.execute(
                        f"UPDATE change SET {side}_reason = ? WHERE {side}_ref = ?", EVICTED, ref
                    )
                excess -= self.timeline.delete_content(ref)
                self._check_time()
            if excess <= 0:
                return int(snapshot)
        return horizon

    def _drop_records(self, horizon: int) -> None:
        """Delete the snapshots, changes and operations up to `horizon`, short of any turn that must stay."""
        timeline = self.timeline
        turns = timeline.execute(
            "SELECT min(first), max(coalesce(last, first + 1)) AS finish, max(kept_until) > ? AS kept"
            " FROM operation GROUP BY coalesce(turn, id) ORDER BY kept DESC, finish DESC",
            self.used,
        )
        for first, finish, kept in turns:
            if kept or finish > horizon:
                horizon = min(horizon, first)
        timeline.execute("DELETE FROM operation WHERE first < ?", horizon)
        for (number,) in timeline.execute(
            "SELECT DISTINCT snapshot FROM change WHERE snapshot <= ?", horizon
        ):
            timeline.execute("DELETE FROM change WHERE snapshot = ?", number)
            self._check_time()
        if timeline.row("SELECT 1 FROM snapshot WHERE number < ? LIMIT 1", horizon):
            timeline.execute("DELETE FROM snapshot WHERE number < ?", horizon)
            timeline.execute("DELETE FROM manifest WHERE mode = 0")
            timeline.set("pruned", timeline.get("revision", 0))

    def _delete_unused(self) -> None:
        """Delete the copies that nothing names, such as that of a file that changed while it was read."""
        timeline = self.timeline
        unused = [ref for (ref,) in timeline.execute(f"SELECT ref FROM content AS copy WHERE {IS_UNUSED}")]
        is_unused = f"SELECT {IS_UNUSED} FROM (SELECT ? AS ref) AS copy"
        for ref in (*unused, *(ref for ref in timeline.large_sizes() if self._value(is_unused, ref))):
            timeline.delete_content(ref)
            self._check_time()
        for name in ("draft", "scratch"):  # left by a process that was killed while it copied
            location.remove(f"{timeline.folder}/{name}")
        with suppress(FileNotFoundError):
            if self.now - os.path.getmtime(damaged := f"{timeline.folder}/damaged") > timeline.limits.seconds:
                location.remove(damaged)

    def _value(self, query: str, *values: object) -> int:
        return int(self.timeline.row(query, *values)[0])

    # The other stores, from which nothing else would evict once their projects are out of use.

    def _tidy_other_stores(self) -> None:
        limits = self.timeline.limits
        folders = {*location.timeline_folders(), *location.version1_folders()} - {self.timeline.folder}
        others = sorted(_Other(_record(each).get("time", 0), each, self._size(each)) for each in folders)
        total = sum(other.size for other in others)
        allowed = max(limits.total_bytes, limits.store_bytes) * FULL - self.timeline.space().used
        for other in others:
            with suppress(OSError, TenterhookError):
                if other.size and self._empty_if_unused(other.folder, needs_room=total > allowed):
                    total -= other.size
        self.timeline.set("other stores", total)

    def _empty_if_unused(self, folder: str, *, needs_room: bool) -> bool:
        with location.lock(folder, 0):
            record = _record(folder)
            is_idle = self.now - record.get("time", self.now) > HOUR
            if not (record.get("expires", self.now) < self.now or (needs_room and is_idle)):
                return False
            if self.used < record.get("kept_until", 0):
                return False
            if self.used < PROMISE_SECONDS and _has_version1_promise(folder):
                return False
            Timeline("", self.timeline.limits, folder).check_format()
            self.timeline.set(f"size of {folder}", None)
            if not location.empty(folder, self.deadline):
                raise _OutOfTimeError
            return True

    def _size(self, folder: str) -> int:
        """Measure a store's copies. A version-1 store has many files, so it is measured once."""
        key = f"size of {folder}"
        if not os.path.isdir(f"{folder}/objects"):
            return _total_size(folder, "timeline.db*", "large/*", "draft", "damaged/**")
        if (size := self.timeline.get(key)) is None:
            self.timeline.set(key, size := _total_size(folder, "objects", "objects/*/*"), expires=True)
            self._check_time()
        return int(size)


def _record(folder: str) -> dict[str, float]:
    """Return when a store of either version was last used and expires. It is empty for an unknown version."""
    with suppress(OSError):
        if location.read_record(f"{folder}/format.json").get("version", 1) == 1:
            last = f"{folder}/last.json"
            return location.read_record(last) | {"time": os.path.getmtime(last)}
    return location.summary(folder)


def _has_version1_promise(folder: str) -> bool:
    calls = (*Path(folder).glob("calls/*.json"), *Path(folder).glob("open/*.json"))
    return any(location.read_record(str(path)).get("promised") for path in calls)


def _total_size(folder: str, *patterns: str) -> int:
    size = 0
    for pattern in patterns:
        for name in glob.iglob(pattern, root_dir=folder, recursive=True):
            with suppress(FileNotFoundError):
                size += os.path.getsize(f"{folder}/{name}")
    return size
