"""Lets a worker be found for its session's next event, and tells it when it is stale.

Each worker has a socket in the workers' folder, and a file that says whose it is. Relays queue on that file.
"""

import json
import os
import site
import socket
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, NamedTuple

from tenterhook._process.handover import workers_folder

_LEFT_OVER_SECONDS = 60
_SECOND = 10**9


class WorkerInfo(NamedTuple):
    pid: int
    client_pid: int
    """It is 0 if no entry has named the client."""
    host: str
    session_id: str
    project_dir: str
    started: float


def running() -> list[WorkerInfo]:
    """List this person's workers, oldest first."""
    found = []
    with suppress(OSError), chdir(workers_folder()):
        for address in filter(_is_listening, _addresses()):
            with suppress(OSError, ValueError, TypeError):
                found.append(WorkerInfo(*json.loads(Path(f"{address}.lock").read_bytes())))
    return sorted(found, key=lambda worker: worker.started)


class Listener:
    """A worker's socket. Raises OSError if it cannot have one."""

    def __init__(self, address: str, info: WorkerInfo) -> None:
        self._path = Path(workers_folder(), f"{address}.sock")
        self._socket = socket.socket(socket.AF_UNIX)
        with chdir(workers_folder()):  # the whole path may be too long for a socket
            _remove_left_overs()
            record = Path(f"{address}.lock")
            record.touch(0o600)
            record.write_text(json.dumps(info))
            self._path.unlink(missing_ok=True)
            self._socket.bind(self._path.name)
        self._path.chmod(0o600)
        self._socket.listen()
        self._identity = self._identify()
        os.register_at_fork(after_in_child=self._socket.close)

    def accept(self, seconds: float) -> socket.socket | None:
        self._socket.settimeout(seconds)
        try:
            return self._socket.accept()[0]
        except TimeoutError:
            return None

    def is_in_place(self) -> bool:
        """Say whether the socket's file is still ours."""
        with suppress(OSError):
            return self._identify() == self._identity
        return False

    def close(self) -> None:
        if self.is_in_place():
            with suppress(OSError):
                self._path.unlink()
        self._socket.close()

    def _identify(self) -> tuple[int, int]:
        found = self._path.stat()
        return found.st_ino, found.st_mtime_ns


def _addresses() -> list[str]:
    return [path.stem for path in Path().glob("*.lock")]


def _is_listening(address: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(f"{address}.sock")
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _remove_left_overs() -> None:
    for address in _addresses():
        with suppress(OSError), open(f"{address}.lock", "r+") as file:
            is_old = time.time() - os.stat(file.name).st_mtime > _LEFT_OVER_SECONDS
            if is_old and not _is_listening(address):
                os.lockf(file.fileno(), os.F_TLOCK, 0)  # fails if a relay is starting a worker for it
                os.unlink(file.name)
                os.unlink(f"{address}.sock")


class WatchedFiles:
    """Watches the files that the loaded plugins depend on, through Python's audit events."""

    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}
        self._existed: dict[str, bool] = {}
        self._is_loading = False
        # Installing or removing a package changes its folder, so the files in it need no watching.
        installed = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
        self._unwatched = tuple(folder + os.sep for folder in (*installed, "/dev", "/proc", "/sys"))
        for folder in sys.path:
            self._stamps[folder] = _stamp(folder)
        for module in list(sys.modules.values()):
            self._watch(getattr(module, "__file__", None))
        sys.addaudithook(self._on_audit_event)

    def have_changed(self) -> bool:
        if any(os.path.lexists(path) != existed for path, existed in self._existed.items()):
            return True
        return any(_stamp(path) != stamp for path, stamp in list(self._stamps.items()))

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Watch all that is read in this block. Outside it only imports count, since a hook reads afresh."""
        self._is_loading = True
        try:
            yield
        finally:
            self._is_loading = False

    def watch_existence(self, existed: Mapping[str, bool]) -> None:
        """Watch whether these paths come or go. Merely looking for a file raises no audit event."""
        self._existed.update(existed)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            if isinstance(path, str) and path.endswith(".pyc"):
                with suppress(ValueError):  # it is not an import's
                    path = source_from_cache(path)
                self._watch(path)
            elif self._is_loading and flags & os.O_ACCMODE != os.O_WRONLY:
                self._watch(path)
        elif event == "exec":  # a file beside a local plugin is imported without a look for its .pyc
            if (path := getattr(arguments[0], "co_filename", "")).endswith(".py"):
                self._watch(path)
        elif event in ("os.listdir", "os.scandir") and self._is_loading:
            self._watch(arguments[0] or ".")

    def _watch(self, path: object) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.fsdecode(path)  # a relative one stays so, and follows the working directory
            if name not in self._stamps and not (name + os.sep).startswith(self._unwatched):
                self._stamps[name] = _stamp(name)


def _stamp(path: str) -> object:
    """Return a value that differs once a file, or the link that leads to it, has changed."""
    target = None
    try:
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            target = os.readlink(path)
            found = os.stat(path)
    except (OSError, ValueError) as error:
        return target, type(error)
    if found.st_ctime_ns % _SECOND == 0 and abs(time.time_ns() - found.st_ctime_ns) < 2 * _SECOND:
        return object()  # this disk keeps whole seconds, so a second save might not show
    return target, found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
