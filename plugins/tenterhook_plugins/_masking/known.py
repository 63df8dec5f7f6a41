"""Keeps the values of a project's secrets, from its secret files and the environment, in memory alone."""

import os
import re
import stat
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from tenterhook.files import find_checkout
from tenterhook_plugins._git import ask_git
from tenterhook_plugins._lookups import disk_lookup
from tenterhook_plugins._names import word_set

from .search import ValueSearch
from .tokens import Span, VisibleText
from .variables import (
    EXAMPLE_WORDS,
    is_random,
    is_secret_file,
    key_lines,
    secret_parts,
    variables_in,
)

MAX_FILE_BYTES = 1_000_000
MAX_WATCHED = 2_000  # folders. Any others are searched now and then, for a limited time
SEARCH_SECONDS, _SECONDS_BETWEEN_SEARCHES = 2.0, 120.0
# So many folders and files, nearest the root first, are checked at every event, and the rest this often.
_NEAREST, _SWEEP_SECONDS = 24, 5.0
_SETTLING_NANOSECONDS = 50_000_000  # a second change within one tick of the disk's clock would not show
_GIT_SECONDS, _MAX_SHORT = 3, 10
_NOT_THE_PROJECTS = word_set(
    """.git .hg .jj .svn node_modules .venv venv site-packages vendor Pods target __pycache__ .cache .tox
    .mypy_cache .ruff_cache .pytest_cache .gradle .next"""
)


def known_values(project_dir: str, *worktrees: str) -> "KnownValues":
    """Return what this process knows of a project's secrets, brought up to date."""
    known = _of_project(project_dir)
    _refresh(known, *worktrees)
    return known


class KnownValues:
    """A project's secret values. It only grows, since a value that has left `.env` may still be live."""

    def __init__(self, root: str) -> None:
        self._root, self._checkout = root, find_checkout(root)
        self._lock = threading.RLock()
        self._names: dict[str, dict[str, None]] = {}  # of each value, in the order of learning
        self._search = ValueSearch()
        self._is_public: dict[str, bool] = {}
        self._environment: dict[str, str] = {}
        self._stamps: dict[str, object] = {}
        self._files: dict[str, None] = {}
        # Whether to look below each folder. A home is no project, and its folders are not ours to list.
        self._folders = {root: not Path.home().is_relative_to(root)}
        self._unwatched: dict[str, None] = {}
        self.too_large: list[str] = []
        """The folders that there was no time to search to the end."""
        if self._checkout:
            above = (
                each for each in Path(root).resolve().parents if each.is_relative_to(self._checkout.root)
            )
            self._folders |= dict.fromkeys(map(str, above), False)
        self._next_sweep = self._next_search = 0.0
        self._start_commit: str | None = None

    def start_at(self, commit: str) -> None:
        """Set the commit whose text is no secret. By default it is HEAD, when that is first needed."""
        with self._lock:
            self._start_commit, self._is_public = commit, {}

    def refresh(self, *worktrees: str) -> None:
        """Learn what is new in the secret files and the environment."""
        with self._lock:
            for worktree in set(worktrees) - self._folders.keys():
                self._folders = {worktree: True, **self._folders}
            if (environment := dict(os.environ)) != self._environment:
                for name, value in sorted(environment.items() - self._environment.items()):
                    self._learn_variable(name, value, random_is_enough=False)
                self._environment = environment
            is_sweep = time.monotonic() >= self._next_sweep
            if is_sweep:
                self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            unsearched = self._check(deque(islice(self._folders, None if is_sweep else _NEAREST)))
            if time.monotonic() >= self._next_search:
                self._next_search = time.monotonic() + _SECONDS_BETWEEN_SEARCHES
                unsearched = list(self._unwatched)
            self._read_below(self._root, unsearched)
            for path in list(islice(self._files, None if is_sweep else _NEAREST)):
                self.read_file(path)

    def read_folder(self, path: str) -> None:
        """Learn the values in the secret files below a folder, unless `refresh` keeps up with those."""
        with self._lock:
            is_known = self._folders.get(path) and self._root not in self.too_large
            if not is_known and path not in self.too_large and _NOT_THE_PROJECTS.isdisjoint(Path(path).parts):
                self._read_below(path, [path])

    def read_file(self, path: str) -> None:
        """Learn the values in a secret file, now and whenever it changes."""
        with self._lock, suppress(OSError):
            self._files[path] = None
            status = self._if_changed(path)
            if status and stat.S_ISREG(status.st_mode):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    self.learn(os.path.basename(path), file.read(MAX_FILE_BYTES))

    def learn(self, file_name: str, text: str) -> None:
        """Learn the values in the text of a secret file."""
        text = VisibleText(text).text
        is_full_of_ids = file_name.endswith(".tfstate")
        with self._lock:
            for name, value in variables_in(file_name, text):
                self._learn_variable(name, value, random_is_enough=not is_full_of_ids)
            self._learn_keys(file_name, text)

    def find(self, text: str) -> list[Span]:
        """Return where the values lie in a text, with their names. The spans may overlap."""
        with self._lock:
            if not (found := list(self._search.find(text))):
                return []
            secret = self._still_secret({value for _, _, value in found})
            names = {value: next(iter(self._names[value])) for value in secret}
        return [(start, end, names[value]) for start, end, value in found if value in names]

    def variables(self) -> set[str]:
        """Name every variable that holds a secret."""
        with self._lock:
            return {name for value in self._still_secret(set(self._names)) for name in self._names[value]}

    def in_tracked_files(self, values: Collection[str], *commits: str) -> set[str]:
        """Return the values that a tracked file holds in any of the commits, or else as it now stands."""
        return self._grep(values, *commits, "--")

    def head(self) -> str:
        """Return the commit that is checked out, or nothing."""
        return (self._git("rev-parse", "--quiet", "--verify", "HEAD") or "").strip()

    def _check(self, folders: deque[str]) -> list[str]:
        """Read the watched folders that have changed. Return the new ones that there is no room to watch."""
        unwatched = []
        while folders:
            folder, below = folders.popleft(), []
            with suppress(OSError):
                below = self._list(folder) if self._if_changed(folder) else []
            for path in below if self._folders[folder] else ():
                if path in self._folders or path in self._unwatched:
                    continue
                if len(self._folders) < MAX_WATCHED:
                    self._folders[path] = True
                    folders.append(path)
                else:
                    self._unwatched[path] = None
                    unwatched.append(path)
        return unwatched

    def _read_below(self, top: str, folders: list[str]) -> None:
        """Read the secret files at and below some folders of `top`, for as long as there is time."""
        pending, deadline = deque(folders), time.monotonic() + SEARCH_SECONDS
        while pending and time.monotonic() < deadline:
            with suppress(OSError):
                pending += self._list(pending.popleft())
        if pending and top not in self.too_large:
            self.too_large.append(top)

    def _list(self, folder: str) -> list[str]:
        """Read the secret files in a folder, and return its subfolders, but for dependencies and caches."""
        below = []
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir(follow_symlinks=False):
                if is_secret_file(entry.name):
                    self.read_file(entry.path)
            elif entry.name not in _NOT_THE_PROJECTS:
                below.append(entry.path)
        return below

    def _if_changed(self, path: str) -> os.stat_result | None:
        status = os.stat(path)
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if self._stamps.get(path) == stamp:
            return None
        is_settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLING_NANOSECONDS
        self._stamps[path] = stamp if is_settled else None
        return status

    def _learn_variable(self, name: str, value: str, *, random_is_enough: bool) -> None:
        for part in secret_parts(name, value, in_file=random_is_enough):
            self._add(name, part, plain_only=False)
        self._learn_keys(name, value)

    def _learn_keys(self, name: str, text: str) -> None:
        for line in key_lines(text):  # only whole lines, since a piece may be of the public half
            self._add(name, line, plain_only=True)

    def _add(self, name: str, value: str, *, plain_only: bool) -> None:
        if value not in self._names:
            self._search.add(value, plain_only=plain_only)
        label = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:64] or "secret"  # fit for a placeholder
        self._names.setdefault(value, {})[label] = None

    def _still_secret(self, values: set[str]) -> set[str]:
        if unjudged := values - self._is_public.keys():
            public = self._public(unjudged)
            self._is_public |= {value: value in public for value in unjudged}
        return {value for value in values if not self._is_public[value]}

    def _public(self, values: set[str]) -> set[str]:
        """Return the values that are no secret. A random one must be in a committed example file."""
        words = {value for value in values if not is_random(value, 12)}
        public = {word for word in words if word in self._root}
        if self._start_commit is None:
            self._start_commit = self.head()
        if self._start_commit:
            examples = [f"*.{word}{ending}" for word in EXAMPLE_WORDS for ending in ("", ".*")]
            public |= self._grep(words - public, self._start_commit, "--")
            public |= self._grep(values - words, self._start_commit, "--", *examples)
        return public

    def _grep(self, values: Collection[str], *where: str) -> set[str]:
        """Return the values that git finds. They go on stdin, as anyone can read a process's arguments."""
        lines = sorted(value for value in values if value and value.isprintable())
        # A very short value is everywhere, so listing its matches would take long.
        short = [value for value in lines if len(value) < 4][:_MAX_SHORT]
        found = {
            value for value in short if self._git("grep", "-IFq", "-f-", *where, stdin=value) is not None
        }
        if others := [value for value in lines if len(value) >= 4]:
            options = "-IFoh", "--no-color", "--no-line-number", "--no-column", "-f-"
            printed = self._git("grep", *options, *where, stdin="\n".join(others)) or ""
            matches = "\n".join(set(printed.splitlines()))  # of two that overlap, only the longer
            found.update(value for value in others if value in matches)
        return found

    def _git(self, *arguments: str, stdin: str = "") -> str | None:
        """Return what git prints, or None if it fails. Then nothing is unmasked."""
        if self._checkout is None:
            return None
        return ask_git(self._checkout.root, *arguments, stdin=stdin, seconds=_GIT_SECONDS)


_of_project = lru_cache(maxsize=64)(KnownValues)
_refresh = disk_lookup(KnownValues.refresh)
