"""Takes snapshots: decides what is held and what is only watched, copies it, and proves that it is held."""

import os
import re
import stat
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import NamedTuple

from tenterhook.files import Checkout, find_checkout
from tenterhook_plugins._git import Git, GitError
from tenterhook_plugins._losses import disposable

from . import location, sqlite
from .store import (
    ABSENT,
    INODE,
    LARGE_BYTES,
    MODE,
    MTIME,
    SIZE,
    UNSEEN,
    DamagedError,
    ManifestEntry,
    Snapshot,
    Stamp,
    StoreFullError,
    StoreLimits,
    Timeline,
    Version,
    stamp_of,
)
from .walk import (
    FORBIDDEN,
    LEFT_OUT,
    MANY_FILES,
    MAX_FILES,
    RECORD_SECONDS,
    TOO_MANY,
    UNREADABLE,
    UnfinishedError,
    Walk,
    is_racy,
    lies_in,
    parents_of,
    part_of,
    path_to,
)

MAX_FOLDER_FILES, MAX_FOLDER_BYTES = 2_000, 100_000_000  # held from each ignored folder
MAX_TOTAL_FILES, MAX_TOTAL_BYTES = 10_000, 300_000_000  # and from all together
MAX_LOG_BYTES = 1_000_000  # a larger log that git does not track is only watched, even if it is not ignored
MAX_ABSENT_NAMES = 1000
LOG_SAMPLE_BYTES = 500_000  # from each end of a log, to tell growth from an overwrite
BYTES_PER_SECOND = 150e6  # a copy that would not end in time at this rate is not begun
MAX_SLICE_SECONDS = 1.0  # for one large file of the backlog
TOO_BIG_SECONDS, TOO_SLOW_SECONDS = 86400, 60
READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a file may have become a link or a pipe

# Why a file is not held. Each reads after its name.
PENDING = "was not copied in time"
TOO_SLOW = "takes too long to copy"
MOVING = "changed while it was copied"
NO_ROOM = "does not fit in the store"
LOG = "is a log"
PAST_BUDGET = "is past the budget for ignored folders"
SPECIAL = "is not an ordinary file"

# Why the whole checkout is not walked.
TOO_BIG = "the project has too many files"
SLOW_WALK = "the project takes too long to scan"

_LOG_NAME = re.compile(r"\.log(\.\d+)?$|(^|/)nohup\.out$|(^|/)logs?/[^/]*\.(out|err|txt|jsonl)$")


class ScanResult(NamedTuple):
    snapshot: Snapshot
    lost: dict[str, str]
    """What was overwritten or deleted without a copy, with the reason why there was none."""
    has_backlog: bool
    shortfall: str
    """Why only named files were looked at, though the whole checkout was asked for."""


def is_log(name: str) -> bool:
    return _LOG_NAME.search(name) is not None


def is_remakable(version: Version) -> bool:
    """Say whether this is a folder that was left out because a tool can make it again."""
    return version.reason in LEFT_OUT.values()


def read_head(root: str) -> tuple[str, str]:
    """Return git's branch and commit, without running git. Each is empty if there is none."""
    if not (checkout := _checkout_at(root)):
        return "", ""

    def read(folder: str, name: str) -> str:
        return os.fsdecode(_read_git_file(f"{folder}/{name}")).strip()

    head = read(checkout.git_dir, "HEAD")
    if not head.startswith("ref: "):
        return "", head
    ref = head.removeprefix("ref: ")
    commit = read(checkout.common_dir, ref)
    if not commit:
        before, found, _ = f"{read(checkout.common_dir, 'packed-refs')}\n".partition(f" {ref}\n")
        commit = before.rpartition("\n")[2] if found else ""
    return ref.removeprefix("refs/heads/"), commit


def _count_tracked(root: str) -> int:
    """Return how many files git has checked out, from the header of its index, or 0 if that does not tell."""
    checkout = _checkout_at(root)
    if checkout and not os.path.exists(f"{checkout.git_dir}/info/sparse-checkout"):
        return int.from_bytes(_read_git_file(f"{checkout.git_dir}/index", 12)[8:])
    return 0


def _checkout_at(root: str) -> Checkout | None:
    checkout = find_checkout(root) if os.path.exists(f"{root}/.git") else None
    return checkout if checkout and checkout.root == root else None


def _read_git_file(path: str, size: int = -1) -> bytes:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(size)
    return b""


# Snapshots.


def take_snapshot(
    timeline: Timeline,
    deadline: float,
    named: Iterable[str] = (),
    *,
    whole: bool = True,
    review: bool = False,
) -> ScanResult:
    """Record what has changed, and copy as much as the monotonic `deadline` allows. Call it under the lock.

    `named` files are copied first, whatever the budgets say. Without `whole`, nothing else is looked at.
    `review` judges again the folders that were left out and the files that are not held.
    """
    named = set(named)
    deadline = part_of(deadline, 0.9)  # the rest is for the commit
    walk, known, shortfall = _survey(timeline, deadline, named, whole=whole, review=review)
    files = _worth_reading(timeline, known, walk, named, review=review)
    files |= walk.files
    reasons = _sort_out(timeline.root, timeline.limits, walk, files, known, named, deadline)
    entries = dict(walk.entries)
    for name, stamp in files.items():
        reason, is_unchanged = reasons.get(name, PENDING), name not in walk.files
        if is_unchanged and (known[name].version.is_held or known[name].version.reason == reason):
            entries[name] = known[name]
        else:
            entries[name] = _unheld(stamp, reason)
    wanted = [name for name in files if name not in reasons]
    for name in _by_urgency(timeline.root, wanted, entries, named, deadline):
        limit = deadline if name in named else deadline - len(entries) * RECORD_SECONDS
        if time.monotonic() + files[name][SIZE] / BYTES_PER_SECOND < limit:
            entries[name] = _copy(timeline, name, files[name], limit)
    for name in filter(is_log, files):
        reason, stamp = entries[name].version.reason, files[name]
        is_in_time = time.monotonic() < deadline - len(entries) * RECORD_SECONDS
        if reason not in ("", SPECIAL) and entries[name] != known.get(name) and is_in_time:
            entries[name] = _unheld(stamp, reason, _checksum(f"{timeline.root}/{name}", stamp[SIZE]))

    if walk.has_asked_git:
        timeline.set("ignored folders", sorted(walk.ignored))
    if any(entries[name].version.reason == PENDING for name in wanted):
        timeline.set("has backlog", True)
    differences = {name: entries[name] for name in chain(walk.files, walk.entries) if name in known}
    lost = _losses(timeline.root, known, differences, walk.files)
    changes = _record(timeline, known, entries, named - walk.seen)
    if "" in walk.listed and not timeline.get("listed root"):
        timeline.set("listed root", True)
    snapshot = timeline.add_snapshot(changes, *read_head(timeline.root))
    return ScanResult(snapshot, lost, timeline.get("has backlog", False), shortfall)


def _worth_reading(
    timeline: Timeline, known: Mapping[str, ManifestEntry], walk: Walk, named: set[str], *, review: bool
) -> dict[str, Stamp]:
    """Return the files to read though their stamps are as they were: the named, and those to try again."""
    names = named & walk.seen
    for name in names - walk.files.keys():
        if name in known and known[name].version.is_folder:
            names.update(timeline.unheld_below(name))
    if review:  # the backlog is left to the background
        names.update(timeline.unheld_below("", but_for=PENDING))
    files = {}
    for name in filter(known.__contains__, (names & walk.seen) - walk.entries.keys()):
        version, stamp = known[name]
        if stamp and not version.is_folder and (version.reason or stamp[SIZE] <= LARGE_BYTES):
            files[name] = stamp
    return files


def _survey(
    timeline: Timeline, deadline: float, named: set[str], *, whole: bool, review: bool
) -> tuple[Walk, Mapping[str, ManifestEntry], str]:
    """Walk the checkout if that can be done in time, or else what is named, or else only the names."""
    root, ignored = timeline.root, timeline.get("ignored folders", ())
    shortfall = _why_not_whole(timeline) if whole else ""
    if whole and not shortfall:
        manifest = timeline.manifest()
        walk = Walk(root, manifest, part_of(deadline, 0.85), ignored, review=review, settled=manifest.settled)
        try:
            if review:
                walk.ask_what_is_ignored()
            walk.run([""], named)
        except UnfinishedError as error:
            if max(error.names_met, _count_tracked(root)) > MAX_FILES:
                shortfall, seconds = TOO_BIG, TOO_BIG_SECONDS
            elif len(walk.files) + len(walk.entries) > MANY_FILES:  # the next walk will get further
                return walk, manifest, SLOW_WALK
            else:  # one slow walk alone may be down to a cold cache
                shortfall, seconds = SLOW_WALK, TOO_SLOW_SECONDS if timeline.get("paused") else 0
            timeline.set("paused", (time.time(), seconds, shortfall))
        else:
            timeline.set("paused", None)
            return walk, manifest, ""

    related = {each for name in named for each in path_to(name)}
    known = {name: entry for name in related if (entry := timeline.entry(name))}
    with suppress(UnfinishedError):
        folders = named - {""} if shortfall else named
        below = {key: entry for name in folders for key, entry in timeline.entries_below(name).items()}
        walk = Walk(root, known | below, part_of(deadline, 0.7), ignored)
        return walk.run(folders), known | below, shortfall
    with suppress(UnfinishedError):
        return Walk(root, known, deadline, ignored).run((), named), known, shortfall
    return Walk(root, {}, deadline), {}, shortfall or SLOW_WALK


def _why_not_whole(timeline: Timeline) -> str:
    if location.holds_home(timeline.root):
        return "the project holds your home folder"
    since, seconds, reason = timeline.get("paused", (0, 0, ""))
    return str(reason) if 0 <= time.time() - since < seconds else ""


def _record(
    timeline: Timeline,
    known: Mapping[str, ManifestEntry],
    entries: dict[str, ManifestEntry],
    missing: set[str],
) -> list[tuple[str, Version, Version]]:
    """Update the manifest, and return the changes. `missing` are the names that were looked for in vain."""
    was_whole: bool = timeline.get("listed root", False)
    absent = dict.fromkeys(timeline.get("absent", ()))  # the manifest has only what exists

    @cache
    def was_listed(folder: str) -> bool:
        if not folder:
            return was_whole
        version, stamp = known.get(folder) or ManifestEntry(old_version(folder))
        return bool(stamp and not version.reason) if version.is_folder else not version.is_unseen

    def old_version(name: str) -> Version:
        if name in known:
            return known[name].version
        return ABSENT if name in absent or was_listed(name.rpartition("/")[0]) else UNSEEN

    changes, updates, late_copies = [], {}, {}
    for name, entry in entries.items():
        if entry == (earlier := known.get(name)):
            continue
        old, old_stamp = earlier or (old_version(name), None)
        if old.is_unheld and not old.is_folder and old_stamp and old_stamp == entry.stamp:
            late_copies[name] = old
            continue
        updates[name] = entry
        if old not in (entry.version, UNSEEN):  # to come into view is no change
            changes.append((name, old, entry.version))

    unlisted = [name for name in missing if path_to(name) and old_version(name).is_unseen]
    found_absent = {each for name in unlisted for each in (name, *parents_of(name)) if each not in known}
    still_absent = [name for name in (*absent, *found_absent) if name and name not in entries]
    if still_absent != list(absent):
        timeline.set("absent", still_absent[-MAX_ABSENT_NAMES:])
    timeline.update_manifest(updates)
    for name, old in late_copies.items():
        timeline.fill(name, old, entries[name])
    return changes


def _losses(
    root: str,
    known: Mapping[str, ManifestEntry],
    entries: Mapping[str, ManifestEntry],
    files: Mapping[str, Stamp],
) -> dict[str, str]:
    """Return what has been overwritten or deleted without a copy, with the reason why there was none."""
    lost = {}
    surviving = set(map(_content_mark, files.values())) if entries else set()
    for name, (new, _) in entries.items():
        old, stamp = known[name]
        if not old.reason or old.reason == SPECIAL or is_remakable(old) or new.is_unseen:
            continue
        if old.is_folder or old.reason in FORBIDDEN or not stamp:
            has_shrunk = old.reason == new.reason == TOO_MANY and int(new.ref) < int(old.ref)
            is_lost = has_shrunk or stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode)
        else:
            is_lost = stamp[SIZE] > 0 and _content_mark(stamp) not in surviving
            if is_lost and is_log(name) and name in files:
                is_lost = not _has_grown(f"{root}/{name}", old, stamp, files[name])
        if is_lost:
            lost[name] = old.reason
    return lost


def _has_grown(path: str, old: Version, before: Stamp, now: Stamp) -> bool:
    """Say whether a log was only added to: it is no shorter, and still begins with what it had."""
    if now[INODE] != before[INODE] or now[SIZE] < before[SIZE]:
        return False
    checksum = old.ref.partition(" ")[2]
    return bool(checksum) and checksum == _checksum(path, before[SIZE])


def _checksum(path: str, size: int) -> str:
    """Return a checksum of both ends of a file's first `size` bytes, or "" if they cannot be read."""
    head = min(size, LOG_SAMPLE_BYTES)
    tail = min(size - head, LOG_SAMPLE_BYTES)
    with suppress(OSError), open(os.open(path, READ_FLAGS), "rb") as file:
        return f"{zlib.crc32(file.read(head) + os.pread(file.fileno(), tail, size - tail)):x}"
    return ""


def _content_mark(stamp: Stamp) -> tuple[int, int, int]:
    """Return the part of a stamp that `mv` and `chmod` leave as it is."""
    return stamp[MTIME], stamp[SIZE], stamp[INODE]


# What is held, and what is only watched.


def _sort_out(
    root: str,
    limits: StoreLimits,
    walk: Walk,
    files: Mapping[str, Stamp],
    known: Mapping[str, ManifestEntry],
    named: Collection[str],
    deadline: float,
) -> dict[str, str]:
    """Return the reason for each of these files that is not to be copied."""
    reasons, logs, new = {}, [], []
    for name, stamp in files.items():
        old = known[name].version if name in known else ABSENT
        if _is_special(stamp):
            reasons[name] = SPECIAL
        elif stamp[SIZE] > limits.file_bytes:
            reasons[name] = f"is larger than {limits.file_bytes / 1e6:g} MB"
        elif name in named:
            continue
        elif is_log(name) and not any(parent in named for parent in parents_of(name)):
            if old.reason == LOG:
                reasons[name] = LOG
            else:
                logs.append(name)
        elif not (old.is_held or old.reason == PENDING):
            new.append(name)

    if logs:
        untracked = set(logs) - _tracked(root, logs, deadline)
        ignored: set[str] = set()
        with suppress(GitError):
            ignored = Git(root, deadline).ignored(untracked)
        reasons |= {name: LOG for name in untracked if name in ignored or files[name][SIZE] > MAX_LOG_BYTES}
    if sum(files[name][SIZE] for name in new) > LARGE_BYTES:
        walk.ask_what_is_ignored()
    refused = _past_budget({name: files[name] for name in new}, known, walk.ignored)
    return reasons | dict.fromkeys(refused, PAST_BUDGET)


def _is_special(stamp: Stamp) -> bool:
    return not (stat.S_ISREG(stamp[MODE]) or stat.S_ISLNK(stamp[MODE]))


def _past_budget(
    new: Mapping[str, Stamp], known: Mapping[str, ManifestEntry], ignored: Collection[str]
) -> list[str]:
    """List the new files for which their ignored folder, or all together, have no room. Small ones win."""
    prefixes = tuple(f"{folder}/" for folder in ignored)
    candidates = sorted((stamp[SIZE], name) for name, stamp in new.items() if name.startswith(prefixes))
    if not candidates:
        return []
    counts: Counter[str] = Counter()  # by ignored folder, with the total under ""
    sizes: Counter[str] = Counter()

    @cache
    def outermost(folder: str) -> str:
        return [each for each in (folder, *parents_of(folder)) if each in ignored][-1]

    def count(folder: str, size: int) -> None:
        for key in (folder, ""):
            counts[key] += 1
            sizes[key] += size

    for name in (name for name in known if name.startswith(prefixes)):
        version, stamp = known[name]
        if version.is_held or version.reason == PENDING:
            count(outermost(name.rpartition("/")[0]), stamp[SIZE] if stamp else 0)
    refused = []
    for size, name in candidates:
        folder = outermost(name.rpartition("/")[0])
        fits = counts[folder] < MAX_FOLDER_FILES and sizes[folder] + size <= MAX_FOLDER_BYTES
        if fits and counts[""] < MAX_TOTAL_FILES and sizes[""] + size <= MAX_TOTAL_BYTES:
            count(folder, size)
        else:
            refused.append(name)
    return refused


def _tracked(root: str, names: Collection[str], deadline: float) -> set[str]:
    only = [f":(literal){name}" for name in names] if len(names) <= MANY_FILES else []
    try:
        return set(names).intersection(Git(root, deadline).fields("ls-files", "-z", "--", *only))
    except GitError:
        return set()


# Copying.


def _by_urgency(
    root: str, names: list[str], entries: Mapping[str, ManifestEntry], named: Collection[str], deadline: float
) -> list[str]:
    """Order files: the named, then what git lacks, then the newest. Large ones come last among their like."""
    tracked = _tracked(root, names, part_of(deadline, 0.5)) if len(names) > MANY_FILES else ()
    inside = tuple(f"{name}/" for name in named)

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        stamp = entries[name].stamp or (0, 0, 0)
        is_named = name in named or name.startswith(inside)
        return not is_named, name in tracked, stamp[SIZE] > LARGE_BYTES, -stamp[MTIME]

    return sorted(names, key=rank)


def _unheld(stamp: Stamp, reason: str, checksum: str = "") -> ManifestEntry:
    ref = "" if reason == SPECIAL else f"{hash(stamp):x} {checksum}".rstrip()
    return ManifestEntry(Version(stamp[MODE], ref, reason), stamp)


def _copy(timeline: Timeline, name: str, stamp: Stamp, deadline: float) -> ManifestEntry:
    """Store a file as it is now. If that fails, return an entry for `stamp` that says why."""
    path, started = os.path.join(timeline.root, name), time.time_ns()
    try:
        ref, copied = _store(timeline, path, stamp, deadline)
    except StoreFullError:
        return _unheld(stamp, NO_ROOM)
    except FileNotFoundError:
        return _unheld(stamp, MOVING)
    except PermissionError:
        return _unheld(stamp, UNREADABLE)
    except OSError as error:
        return _unheld(stamp, f"could not be copied: {error.strerror}")
    if ref is None:
        return _unheld(stamp, PENDING if time.monotonic() > deadline else MOVING)
    return ManifestEntry(Version(copied[MODE], ref), None if is_racy(copied, started) else copied)


def _store(timeline: Timeline, path: str, stamp: Stamp, deadline: float) -> tuple[str | None, Stamp]:
    """Return the blob id, or None if the file moved or time ran out, and the stamp of what was read."""
    if stat.S_ISLNK(stamp[MODE]):
        return timeline.put(os.fsencode(os.readlink(path))), stamp
    with open(os.open(path, READ_FLAGS), "rb") as file:
        stamp = stamp_of(os.fstat(file.fileno()))
        if not stat.S_ISREG(stamp[MODE]) or stamp[SIZE] > timeline.limits.file_bytes:
            return None, stamp
        if not file.peek(len(sqlite.HEADER)).startswith(sqlite.HEADER):
            ref = timeline.put_file(file, stamp[SIZE], deadline)
            return ref if stamp_of(os.fstat(file.fileno())) == stamp else None, stamp
    stamp = sqlite.database_stamp(path)
    with timeline.scratch() as folder, open(sqlite.sound_copy(path, folder, deadline), "rb") as file:
        return timeline.put_file(file, os.path.getsize(file.name), deadline), stamp


def copy_backlog(timeline: Timeline, seconds: float) -> bool:
    """Take the lock, and copy for a while what snapshots had no time for. Return whether more is left."""
    with timeline.locked():
        deadline, queue = time.monotonic() + seconds, timeline.backlog
        if not queue and timeline.get("has backlog") and _why_not_whole(timeline) != TOO_BIG:
            manifest = timeline.manifest()
            names = [name for name, entry in manifest.items() if entry.version.reason == PENDING]
            queue += reversed(_by_urgency(timeline.root, names, manifest, (), deadline + MAX_SLICE_SECONDS))
            timeline.set("has backlog", bool(queue))
        has_worked = bool(queue)
        while queue:
            name = queue.pop()
            version, stamp = timeline.entry(name) or ManifestEntry(ABSENT)
            if stamp and version.reason == PENDING:
                entry = _copy(timeline, name, stamp, max(deadline, time.monotonic() + MAX_SLICE_SECONDS))
                if entry.version.reason == PENDING:
                    entry = _unheld(stamp, TOO_SLOW)
                elif not _has_stamp(os.path.join(timeline.root, name), stamp):
                    entry = _unheld(stamp, MOVING)
                timeline.fill(name, version, entry)
            if time.monotonic() > deadline:
                break
        return has_worked


def _has_stamp(path: str, stamp: Stamp) -> bool:
    with suppress(OSError):
        return stamp in (stamp_of(os.lstat(path)), sqlite.database_stamp(path))
    return False


# Proofs.


def unheld(timeline: Timeline, targets: Iterable[str], deadline: float) -> dict[str, str]:
    """Return what at or below the targets could not be put back, with the reasons. Nothing is a proof.

    Call it under the same lock as a snapshot that named them. It reads each file and checks each copy,
    because a write through mmap may leave the stamp alone, and a disk may damage a copy.
    """
    targets = set(targets)
    walk, files, reasons = _examine(timeline.root, targets, deadline, timeline.get("ignored folders", ()))
    manifest = {name: entry for top in targets for name, entry in timeline.entries_below(top).items()}
    if not reasons:
        reasons = dict.fromkeys(walk.listed - manifest.keys() - {""}, PENDING)
    for name, stamp in files.items():
        known = manifest.get(name)
        is_in_time = time.monotonic() < deadline
        if known and known.stamp == stamp and is_in_time and _is_intact(timeline, name, known):
            continue
        if known and (known.version.reason == PAST_BUDGET or stamp[SIZE] > timeline.limits.file_bytes):
            reasons[name] = known.version.reason or MOVING
        elif not known or time.monotonic() + stamp[SIZE] / BYTES_PER_SECOND > deadline:
            reasons[name] = PENDING
        elif (entry := _copy(timeline, name, stamp, deadline)).version.reason:
            reasons[name] = entry.version.reason
        elif known.version.reason and known.stamp == stamp:
            timeline.fill(name, known.version, entry)
        elif entry != known:
            timeline.update_manifest({name: entry})
        if name in reasons and time.monotonic() > deadline:
            break
    return reasons


def _is_intact(timeline: Timeline, name: str, entry: ManifestEntry) -> bool:
    """Say whether a small file has the very bytes of its copy, which is quicker than to store it again."""
    version, stamp = entry
    with suppress(OSError, DamagedError):
        if stamp and version.is_held and stamp[SIZE] <= LARGE_BYTES:
            descriptor = os.open(f"{timeline.root}/{name}", READ_FLAGS)
            try:
                content = os.read(descriptor, stamp[SIZE] + 1)
            finally:
                os.close(descriptor)
            return len(content) == stamp[SIZE] and content == timeline.read(version.ref)
    return False


def unholdable(root: str, targets: Iterable[str], limits: StoreLimits, deadline: float) -> dict[str, str]:
    """Return what `unheld` would after a snapshot, as far as that can be told without a store."""
    targets = set(targets)
    walk, files, reasons = _examine(root, targets, deadline)
    sorted_out = _sort_out(root, limits, walk, files, {}, targets, deadline)
    reasons |= {name: reason for name, reason in sorted_out.items() if reason != LOG}
    for name, stamp in files.items():
        if stat.S_ISREG(stamp[MODE]) and not os.access(os.path.join(root, name), os.R_OK):
            reasons[name] = UNREADABLE
    return reasons


def _examine(
    root: str, targets: set[str], deadline: float, ignored: Iterable[str] | None = None
) -> tuple[Walk, dict[str, Stamp], dict[str, str]]:
    """Walk the targets afresh. Return the files to hold, and what else is in the way of a proof."""
    walk = Walk(root, {}, part_of(deadline, 0.8), ignored or (), review=True)
    walk.has_asked_git = ignored is not None  # git would walk the whole checkout to answer
    try:
        walk.run(targets)
    except UnfinishedError:
        return walk, {}, dict.fromkeys(targets, TOO_MANY)
    passing = ("", LEFT_OUT[disposable.DISPOSABLE])
    reasons = {name: entry.version.reason for name, entry in walk.entries.items()}
    reasons = {name: reason for name, reason in reasons.items() if reason not in passing}
    files = {name: stamp for name, stamp in walk.files.items() if lies_in(name, targets)}
    reasons |= {name: SPECIAL for name, stamp in files.items() if _is_special(stamp)}
    for name in targets - {""} - walk.files.keys() - walk.entries.keys():
        if name not in walk.seen and not _is_absent(os.path.join(root, name)):
            reasons[name] = "is out of reach"
        elif name in walk.seen and sqlite.without_sidecar(name) not in targets:
            reasons[name] = "is a part of a database"
    return walk, {name: stamp for name, stamp in files.items() if name not in reasons}, reasons


def _is_absent(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
