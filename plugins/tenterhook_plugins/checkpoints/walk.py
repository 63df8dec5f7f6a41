"""Finds by `lstat` what differs from the manifest, and decides which folders to enter."""

import os
import re
import stat
import sys
import time
from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse

from tenterhook import data_dir
from tenterhook.files import canonical, find_checkout
from tenterhook_plugins._git import Git, GitError
from tenterhook_plugins._losses import disposable

from . import sqlite
from .store import ABSENT, CTIME, MODE, MTIME, UNSEEN, Listing, ManifestEntry, Stamp, Version, stamp_of

MAX_FILES = 100_000
MAX_IGNORED_FILES = 30_000  # that are watched, in all ignored folders together
MAX_DEPTH = 100
MANY_FILES = 200  # fewer new ones are not worth a question to git
COARSE_TICK_NS = 2_100_000_000  # FAT counts in steps of two seconds
RECORD_SECONDS = 25e-6  # kept in hand to store each difference

# People keep work in these too, as a stock .gitignore hides them. A build seldom makes such files.
SHARED_WITH_PEOPLE = ("build", "_build", "dist", "target", "coverage")
_HANDWRITTEN = re.compile(r"\.(md|rst|txt|tex|docx|ipynb|py|sh|ps1|sql|toml|ya?ml)$|^(Docker|Make)file")
MAX_HANDWRITTEN = 50  # in one folder, and as many of its subfolders are searched

# Why a folder is not entered. Each reads after its name.
LEFT_OUT = {
    disposable.DISPOSABLE: "can be made again",
    disposable.MARKED: "was made by a tool, but is not ignored",
}
REPOSITORY = "belongs to version control"
WORKTREE = "is another worktree"
OWN_DATA = "is tenterhook's own data"
FORBIDDEN = (REPOSITORY, WORKTREE, OWN_DATA)  # not even a named file is looked at in these
MOUNTED = "is on another disk"
TOO_DEEP = f"lies more than {MAX_DEPTH} folders deep"
TOO_MANY = "holds too many files"
UNREADABLE = "cannot be read"


class UnfinishedError(Exception):
    """The walk ran out of time, or met more than `MAX_FILES` names. What it has found is still true."""

    def __init__(self, names_met: int) -> None:
        self.names_met = names_met


class Walk:
    """Compares some of the disk with `known`. A `review` trusts no earlier listing or verdict.

    It adds to `settled` each folder whose files are all as known, which a later walk then passes quickly.
    """

    def __init__(
        self,
        root: str,
        known: Mapping[str, ManifestEntry],
        deadline: float,
        ignored: Iterable[str] = (),
        *,
        review: bool = False,
        settled: dict[str, Listing] | None = None,
    ) -> None:
        self.files: dict[str, Stamp] = {}
        """The files, links and the like whose stamp is new."""
        self.entries: dict[str, ManifestEntry] = {}
        """The folders whose entry is new, and the names that have gone. A listed folder has a stamp."""
        self.seen: set[str] = set()
        self.listed: set[str] = set()
        self.ignored = set(ignored)
        """The folders that git ignores, as last heard."""
        self.has_asked_git = False
        self._root, self._prefix = root, root.rstrip("/") + "/"
        self._known, self._deadline, self._review = known, deadline, review
        self._device = 0
        self._folders: dict[str, str] = {}  # those that are there, each with the reason why it is not entered
        with suppress(FileNotFoundError, NotADirectoryError):  # a script may delete the whole project
            self._device, self._folders = os.stat(self._prefix).st_dev, {"": ""}
        self._queue: deque[tuple[str, Stamp]] = deque()
        self._room: int | None = None
        self._settled = {} if settled is None else settled
        self._tops: Collection[str] = ()
        self._named: set[str] = set()

    def run(self, enter: Collection[str], look_at: Iterable[str] = ()) -> "Walk":
        """Look at both sets of names, at all below the first, and at every known name."""
        self._tops, self._named = enter, {*enter, *look_at} - {""}
        for name in self._named:
            self._reach(name)
        tops = [name for name in enter if name in self._folders and not lies_below(name, enter)]
        above = {parent for name in tops for parent in parents_of(name)}
        for name, reason in self._left_out(above).items():
            self._set_folder(name, self._stamp(name), reason)
            self._keep_handwritten(name)
        for name in tops:
            if not any(self._folders[each] for each in (name, *parents_of(name))):
                self._queue.append((name, self._stamp(name)))
        try:
            self._enter_all()
            for name in sorted(filterfalse(self.seen.__contains__, self._known)):
                self._check_time()
                self._look_at(name)
        finally:
            self._join_databases()
        return self

    def ask_what_is_ignored(self) -> None:
        if not self.has_asked_git:
            self.has_asked_git = True
            with suppress(GitError):
                options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
                listed = Git(self._root, part_of(self._deadline, 0.5)).fields("ls-files", *options)
                self.ignored = {name[:-1] for name in listed if name.endswith("/")}

    # Single names.

    def _reach(self, name: str) -> None:
        self._check_time()
        for each in path_to(name):
            if each not in self.seen:
                self._look_at(each)

    def _look_at(self, name: str) -> None:
        """Look at one name after its parent, so never through a link."""
        parent, known = name.rpartition("/")[0], self._known.get(name)
        stamp, gone = None, ABSENT
        if self._folders.get(parent) in FORBIDDEN or self.entries.get(parent) == ManifestEntry(UNSEEN):
            gone = UNSEEN
        elif parent in self._folders and parent not in self.listed:
            try:
                stamp = stamp_of(os.lstat(self._prefix + name))
            except (FileNotFoundError, NotADirectoryError, ValueError):
                pass
            except OSError:  # it may well be there, so what is held stays held
                if known and known.version.is_folder:
                    self._folders[name] = UNREADABLE
                return
        if stamp is None:
            self.files.pop(name, None)  # it may have been there a moment ago
            if known:
                self.entries[name] = ManifestEntry(gone)
            return
        self.seen.add(name)
        if reason := self._forbidden(name):
            self._set_folder(name, stamp, reason)
        elif not stat.S_ISDIR(stamp[MODE]):
            if not known or known.stamp != stamp:
                self.files[name] = stamp
        else:
            self._folders[name] = ""
            if not known or not known.version.is_folder:
                self.entries[name] = ManifestEntry(Version(stamp[MODE]))

    def _stamp(self, name: str) -> Stamp:
        return stamp_of(os.lstat(self._prefix + name))

    def _forbidden(self, name: str) -> str:
        path = self._prefix + name
        if name.rpartition("/")[2] in disposable.REPOSITORY_NAMES:
            return REPOSITORY
        if os.path.islink(path):
            return ""
        if all(os.path.exists(f"{path}/{part}") for part in ("HEAD", "objects", "refs")):  # a bare repository
            return REPOSITORY
        checkout = find_checkout(path) if os.path.isfile(f"{path}/.git") else None
        if checkout and checkout.linked and checkout.root == path:
            return WORKTREE
        return OWN_DATA if path == self._own_data else ""

    @cached_property
    def _own_data(self) -> str:
        return canonical(data_dir())

    # Folders.

    def _enter_all(self) -> None:
        """Enter the queued folders, shallow ones first. git is asked about all the doubtful ones at once."""
        while self._queue:
            doubtful = {}
            while self._queue:
                name, stamp = self._queue.popleft()
                if not self._enter(name, stamp, is_cleared=not name):
                    doubtful[name] = stamp
            left_out = self._left_out(doubtful)
            for name, stamp in doubtful.items():
                if name in left_out:
                    self._set_folder(name, stamp, left_out[name])
                    self._keep_handwritten(name)
                else:
                    self._enter(name, stamp, is_cleared=True)

    def _left_out(self, names: Collection[str]) -> dict[str, str]:
        kinds = disposable.classify([self._prefix + name for name in names], self._deadline)
        self._check_time()  # a git that was cut short has called nothing disposable
        return {path.removeprefix(self._prefix): LEFT_OUT[kind] for path, kind in kinds.items()}

    def _keep_handwritten(self, folder: str) -> None:
        """Look at the notes and scripts near the top of a folder that only its name marks as build output."""
        if folder.rpartition("/")[2] in SHARED_WITH_PEOPLE:
            for name in _handwritten(self._prefix, folder):
                if lies_in(name, self._tops):
                    self._reach(name)

    def _enter(self, name: str, stamp: Stamp, *, is_cleared: bool) -> bool:
        """List a folder, or note why not. Return False if git must first say whether it can be made again."""
        known = self._known.get(name)
        is_unchanged = known is not None and known.stamp == stamp
        if known and known.version.reason and is_unchanged and not self._review:
            self._folders[name] = known.version.reason
            if known.version.reason in LEFT_OUT.values() and lies_in(name, self._named):
                self._keep_handwritten(name)
            return True
        must_judge = bool(name) and (not known or not is_unchanged or bool(known.version.reason))
        try:
            descriptor = os.open(self._prefix + name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                listing = self._list(name, stamp, descriptor, afresh=must_judge or self._review)
                if must_judge:
                    if reason := self._obstacle(name, descriptor, listing):
                        self._set_folder(name, stamp, reason)
                        return True
                    is_doubtful = disposable.has_known_name(name.rpartition("/")[2])
                    if not is_cleared and (is_doubtful or not disposable.MARKERS.isdisjoint(listing.bases)):
                        return False
                    if not self._has_room(name, listing):
                        self._set_folder(name, stamp, TOO_MANY, str(len(listing.names)))
                        return True
                self._check_time(len(listing.names))
                if must_judge:
                    self._set_folder(name, stamp, "")
                self._compare(name, descriptor, listing)
            finally:
                os.close(descriptor)
        except (FileNotFoundError, NotADirectoryError):  # it has just gone, and all in it
            self._folders.pop(name, None)
            self.entries.pop(name, None)
        except OSError:
            if not name:
                raise
            self._set_folder(name, stamp, UNREADABLE)
        return True

    def _list(self, folder: str, stamp: Stamp, descriptor: int, *, afresh: bool) -> Listing:
        listing = self._settled.pop(folder, None)
        if afresh or not listing or listing.stamp != stamp:
            self._check_time()
            stamp = () if is_racy(stamp, time.time_ns()) else stamp
            prefix, bases = folder and f"{folder}/", os.listdir(descriptor)
            if listing and listing.bases == bases:
                return listing._replace(stamp=stamp)
            names = [sys.intern(prefix + base) for base in bases]  # the manifest has the same strings
            listing = Listing(stamp, bases, names)
        return listing

    def _compare(self, folder: str, descriptor: int, listing: Listing) -> None:
        """Stat all in a folder, which is most of what an event costs."""
        try:
            stamps = [stamp_of(os.lstat(base, dir_fd=descriptor)) for base in listing.bases]
        except FileNotFoundError:
            stamps = [_stamp_if_there(base, descriptor) for base in listing.bases]
        self.seen.update(listing.names)
        self.listed.add(folder)
        self._folders[folder], fingerprint = "", hash(tuple(stamps))
        if fingerprint == listing.fingerprint:
            self._queue += listing.subfolders
            self._settled[folder] = listing
            return
        subfolders, is_settled = [], True
        for base, name, stamp in zip(listing.bases, listing.names, stamps, strict=True):
            known = self._known.get(name)
            if not stamp:
                self.seen.discard(name)
            elif base in disposable.REPOSITORY_NAMES:
                self._set_folder(name, stamp, REPOSITORY)
            elif stat.S_ISDIR(stamp[MODE]):
                subfolders.append((name, stamp))
                if known:
                    continue
                self.entries[name] = ManifestEntry(Version(stamp[MODE]))  # in case time runs out
            elif known and known.stamp == stamp:
                continue
            else:
                self.files[name] = stamp
            is_settled = False
        self._queue += subfolders
        if is_settled:
            self._settled[folder] = listing._replace(fingerprint=fingerprint, subfolders=subfolders)

    def _obstacle(self, name: str, descriptor: int, listing: Listing) -> str:
        if os.fstat(descriptor).st_dev != self._device:
            return MOUNTED
        return TOO_DEEP if listing.names and name.count("/") >= MAX_DEPTH else self._forbidden(name)

    def _has_room(self, name: str, listing: Listing) -> bool:
        """Say whether a folder's new names can be watched. Only an ignored folder's ever cannot."""
        new = sum(each not in self._known for each in listing.names)
        if new and len(self.files) + new > MANY_FILES:
            self.ask_what_is_ignored()
        if not new or not lies_in(name, self.ignored):
            return True
        if self._room is None:
            prefixes = tuple(f"{folder}/" for folder in self.ignored)
            self._room = MAX_IGNORED_FILES - sum(each.startswith(prefixes) for each in self._known)
        if new > self._room:
            return False
        self._room -= new
        return True

    def _set_folder(self, name: str, stamp: Stamp, reason: str, ref: str = "") -> None:
        self._folders[name] = reason
        entry = ManifestEntry(Version(stamp[MODE], ref, reason), None if reason in FORBIDDEN else stamp)
        if entry != self._known.get(name):
            self.entries[name] = entry

    def _check_time(self, coming: int = 0) -> None:
        differences = len(self.files) + len(self.entries)
        is_late = time.monotonic() + differences * RECORD_SECONDS > self._deadline
        if is_late or len(self.seen) + coming > MAX_FILES:
            raise UnfinishedError(len(self.seen) + coming)

    def _join_databases(self) -> None:
        """Let each database stand for its sidecars."""
        new = [name for name in self.files if name.endswith(sqlite.SIDECARS)]
        # What was recorded while its database was gone is a sidecar again when that is back.
        new += [name + end for name in self.files for end in sqlite.SIDECARS if name + end in self._known]
        for name in new:
            main = sqlite.without_sidecar(name)
            if name in self.seen and sqlite.is_database(self._prefix + main):
                self.files.pop(name, None)
                if name in self._known:
                    self.entries[name] = ManifestEntry(UNSEEN)
                with suppress(FileNotFoundError):
                    self.files[main] = stamp = sqlite.database_stamp(self._prefix + main)
                    if main in self._known and self._known[main].stamp == stamp:
                        del self.files[main]


def _stamp_if_there(base: str, descriptor: int) -> Stamp:
    with suppress(FileNotFoundError):
        return stamp_of(os.lstat(base, dir_fd=descriptor))
    return ()


def _handwritten(prefix: str, top: str) -> Iterator[str]:
    """Yield the files in a folder and its subfolders that a person may have written, going by their kind."""
    for folder, subfolders, files in os.walk(prefix + top):
        if not disposable.MARKERS.isdisjoint(files):
            subfolders.clear()
            continue
        subfolders[:] = sorted(subfolders)[:MAX_HANDWRITTEN] if folder == prefix + top else []
        if len(found := list(filter(_HANDWRITTEN.search, files))) <= MAX_HANDWRITTEN:
            yield from (f"{folder.removeprefix(prefix)}/{base}" for base in found)


def part_of(deadline: float, share: float) -> float:
    """Return the moment at which this share of the time that is left will have passed."""
    now = time.monotonic()
    return now + (deadline - now) * share


def is_racy(stamp: Stamp, now: int) -> bool:
    """Say whether a write within the same tick of the disk's clock could yet leave this stamp as it is."""
    tick = sqlite.TICK_NS if stamp[CTIME] % 10_000_000 else COARSE_TICK_NS
    return abs(now - stamp[CTIME]) < tick or abs(now - stamp[MTIME]) < tick


def parents_of(name: str) -> Iterator[str]:
    """Yield the folders above a name, nearest first, without the root."""
    while name := name.rpartition("/")[0]:
        yield name


def path_to(name: str) -> list[str]:
    """List the folders down to a name, then the name and the files that could be one database with it."""
    if name.count("/") > MAX_DEPTH:
        return []
    main = sqlite.without_sidecar(name)
    return [*reversed([*parents_of(name)]), main, *(main + suffix for suffix in sqlite.SIDECARS)]


def lies_in(name: str, roots: Container[str]) -> bool:
    """Say whether a name is one of the roots, or below one."""
    while name and name not in roots:
        name = name.rpartition("/")[0]
    return name in roots


def lies_below(name: str, roots: Container[str]) -> bool:
    return bool(name) and lies_in(name.rpartition("/")[0], roots)
