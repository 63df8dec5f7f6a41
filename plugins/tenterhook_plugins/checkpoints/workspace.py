"""The workspace's files, and which of them a checkpoint may hold.

A *name* is a path from the workspace's root. The root's own name is empty.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import takewhile
from typing import NamedTuple

from tenterhook import SessionStart, data_dir
from tenterhook.files import canonical

MOST_FILES = 100_000
MAX_DEPTH = 100
SECRET, DISPOSABLE, DOUBTFUL = "secret", "disposable", "doubtful"

Unsaved = Callable[[list[str]], Mapping[str, str]]
"""Of some absolute paths, those that are SECRET, DISPOSABLE or DOUBTFUL."""


class Version(NamedTuple):
    """A file, link or folder as it once was."""

    mode: int
    blob: str = ""
    """The git object that holds a file's bytes or a link's destination."""


class Survey:
    """Some of the workspace, sorted by whether it can be saved."""

    def __init__(self) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.folders: dict[str, os.stat_result] = {}
        self.refused: dict[str, str] = {}  # with the reason
        self.disposable: set[str] = set()
        self.doubtful: set[str] = set()  # those of the disposable ones that may be somebody's work

    @property
    def size(self) -> int:
        return sum(status.st_size for status in self.files.values())


class Workspace:
    def __init__(self, root: str, max_file_bytes: float, unsaved: Unsaved) -> None:
        self.root = root
        self._prefix = root.rstrip("/") + "/"
        self.max_file_bytes = max_file_bytes
        self._unsaved = unsaved
        self._data = canonical(data_dir()) + "/"
        self._is_folder = {"": True}

    @property
    def holds_home(self) -> bool:
        return self.name_of(canonical(os.path.expanduser("~"))) is not None

    @property
    def list_new_files(self) -> list[str]:
        """The arguments with which git lists what is neither saved nor ignored."""
        arguments = ["ls-files", "-z", "--others", "--exclude-standard"]
        if own_data := self.name_of(self._data):
            arguments.append("--exclude=/" + re.sub(r"[*?[\\]", r"\\\g<0>", own_data))
        return arguments

    def path(self, name: str) -> str:
        return self._prefix + name

    def name_of(self, path: str) -> str | None:
        """None if the path, whose links must be resolved, is outside."""
        return path[len(self._prefix) :] if (path + "/").startswith(self._prefix) else None

    def status(self, name: str) -> os.stat_result | None:
        """None if nothing is there, or if the way to it passes through a link."""
        parent = name.rpartition("/")[0]
        unknown = list(takewhile(lambda folder: folder not in self._is_folder, parents_of(name)))
        for folder in reversed(unknown):
            above = self.status(folder)
            self._is_folder[folder] = above is not None and stat.S_ISDIR(above.st_mode)
        try:
            return os.lstat(self._prefix + name) if self._is_folder[parent] else None
        except (FileNotFoundError, NotADirectoryError):
            return None

    def version(self, name: str, status: os.stat_result) -> Version:
        if stat.S_ISLNK(status.st_mode):
            return Version(stat.S_IFLNK, blob_id(os.fsencode(os.readlink(self.path(name)))))
        if not stat.S_ISREG(status.st_mode) or status.st_size > self.max_file_bytes:
            return Version(status.st_mode)
        with io.FileIO(self.path(name)) as file:
            return Version(status.st_mode, blob_id(file.readall()))

    def has(self, name: str, version: Version) -> bool:
        """Whether this very version is there."""
        try:
            status = self.status(name)
            return status is not None and self.version(name, status) == version
        except (FileNotFoundError, PermissionError):
            return False

    def survey(self, names: Iterable[str], into: Survey | None = None) -> Survey:
        """Sort these names, without entering folders."""
        survey = into or Survey()
        present = {}
        for name in names:
            try:
                if status := self.status(name):
                    present[name] = status
            except OSError as error:
                survey.refused[name] = f"cannot be read: {error.strerror}"
        verdicts = self._unsaved([self.path(name) for name in present if name]) if present else {}
        for name, status in present.items():
            verdict = verdicts.get(self.path(name))
            if verdict in (DISPOSABLE, DOUBTFUL) and not os.path.lexists(self.path(f"{name}/.git")):
                survey.disposable.add(name)
                if verdict == DOUBTFUL:
                    survey.doubtful.add(name)
            elif reason := "is a secret" if verdict == SECRET else self._obstacle(name, status):
                survey.refused[name] = reason
            else:
                (survey.folders if stat.S_ISDIR(status.st_mode) else survey.files)[name] = status
        return survey

    def walk(self, names: Iterable[str], most: int = MOST_FILES, skipped: Iterable[str] = ()) -> Survey:
        """Sort these names and all below them, whether git ignores it or not."""
        survey, seen = Survey(), set(skipped)
        level, most = set(names) - seen, most + len(seen)
        while level:
            seen |= level
            self.survey(level, into=survey)
            folders, level = level & survey.folders.keys(), set()
            for folder in folders:
                try:
                    inside = os.listdir(self.path(folder))
                except OSError as error:
                    survey.refused[folder] = f"cannot be read: {error.strerror}"
                    continue
                if len(seen) + len(level) + len(inside) > most:
                    survey.refused[folder] = "holds too many files"
                elif inside and folder.count("/") >= MAX_DEPTH:
                    survey.refused[folder] = f"lies more than {MAX_DEPTH} folders deep"
                elif folder and ".git" in inside:
                    survey.refused[folder] = "holds a repository"
                else:
                    level.update(os.path.join(folder, name) for name in inside)
            level -= seen
        return survey

    def _obstacle(self, name: str, status: os.stat_result) -> str | None:
        if "/.git/" in f"/{name.lower()}/":
            return "belongs to git"
        if f"{self.path(name)}/".startswith(self._data):
            return "is tenterhook's own data"
        if stat.S_ISDIR(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            return "is not an ordinary file"
        if status.st_size > self.max_file_bytes:
            return f"is larger than {self.max_file_bytes / 1e6:g} MB"
        return None if os.access(self.path(name), os.R_OK) else "cannot be read"


def unsaved_by_default(root: str, paths: list[str]) -> Mapping[str, str]:
    """What the gate would say with no settings, for when it is not there to ask."""
    from tenterhook_plugins.permissions import Permissions

    return Permissions().unsaved_paths(SessionStart(cwd=root), paths)


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def parents_of(name: str) -> Iterator[str]:
    """The folders above, nearest first, without the root."""
    while name := name.rpartition("/")[0]:
        yield name


def lies_in(name: str, roots: Container[str]) -> bool:
    while name and name not in roots:
        name = name.rpartition("/")[0]
    return name in roots
