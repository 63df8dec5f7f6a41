"""One workspace's store: a bare git repository with our own files beside git's.

docs/checkpoints.md describes the format.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tenterhook import TenterhookError

from .git import Git, OutOfTimeError
from .location import folder_for

VERSION = 1
GIT_FILES = {
    "HEAD": "ref: refs/heads/unused\n",
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding\n",
    "config": """\
[core]
    repositoryFormatVersion = 0
    fileMode = true
    symlinks = true
    ignoreCase = false
    autocrlf = false
    fsmonitor = false
    protectNTFS = false
    excludesFile = /dev/null
    attributesFile = /dev/null
    hooksPath = /dev/null
    looseCompression = 1
    bigFileThreshold = 1024g
[gc]
    auto = 0
""",
}


class Limits(NamedTuple):
    file_bytes: float
    store_bytes: float
    seconds: float


class Store:
    """Use it only inside `locked`."""

    git: Git
    state: dict[str, Any]
    """What the index cannot say. It may be lost at any time, together with the index."""

    def __init__(self, root: str, limits: Limits, folder: str | None = None) -> None:
        self.root = root
        self.limits = limits
        self.folder = folder or folder_for(root)

    def path(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    @property
    def exists(self) -> bool:
        return os.path.exists(self.path("format.json"))

    @contextmanager
    def locked(self, deadline: float) -> Iterator[None]:
        _make_private(self.folder)
        with exclusively(self.folder, deadline) as lock:
            variables = {"GIT_DIR": self.folder, "GIT_WORK_TREE": self.root, "GIT_LITERAL_PATHSPECS": "1"}
            self.git = Git(self.root, deadline, variables, lock)
            if not self.exists:
                self._create()
            self._check_format()
            try:
                self.state = self.read("state.json")
            except (FileNotFoundError, TenterhookError):
                self.forget_index()
            yield

    @contextmanager
    def changing_index(self) -> Iterator[None]:
        """The state is away meanwhile, so that after any failure or kill the index is built afresh."""
        self.remove("state.json", "index.lock")
        yield
        self.write("state.json", self.state)

    def forget_index(self) -> None:
        self.state = {}
        self.remove("state.json", "index", "index.lock")

    def has_object(self, name: str) -> bool:
        """A power cut can leave an object empty. git would never write it again, so it is removed."""
        path = f"{self.folder}/objects/{name[:2]}/{name[2:]}"
        with suppress(FileNotFoundError):
            if os.stat(path).st_size:
                return True
            os.unlink(path)
        return False

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self.path(name))

    def write(self, name: str, data: object) -> None:
        self._write_text(name, json.dumps(data))

    def remove(self, *names: str) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(self.path(name))

    def _write_text(self, name: str, text: str) -> None:
        draft = self.path("draft")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(text)
        os.replace(draft, self.path(name))

    def _create(self) -> None:
        for name in ("objects", "refs", "info", "calls", "open", "before"):
            _make_private(self.path(name))
        for name, text in GIT_FILES.items():
            self._write_text(name, text)
        self.write("format.json", {"version": VERSION, "workspace": self.root})

    def _check_format(self) -> None:
        version = self.read("format.json").get("version")
        if version != VERSION:
            raise TenterhookError(
                f"the checkpoints in {self.folder} have format {version}, and this tenterhook reads {VERSION}"
            )


def read_json(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        try:
            data = json.load(file)
        except ValueError as error:
            raise TenterhookError(f"{path} is damaged: {error}") from None
    if not isinstance(data, dict):
        raise TenterhookError(f"{path} is damaged: it is not a JSON object")
    return data


@contextmanager
def exclusively(folder: str, deadline: float) -> Iterator[int]:
    """The system frees this lock when its holder ends, so it is never stale."""
    lock = os.open(os.path.join(folder, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise OutOfTimeError("another process is using the checkpoints") from None
                time.sleep(0.005)
        yield lock
    finally:
        os.close(lock)


def _make_private(folder: str) -> None:
    if not os.path.isdir(folder):
        _make_private(os.path.dirname(folder))
        os.makedirs(folder, 0o700, exist_ok=True)
