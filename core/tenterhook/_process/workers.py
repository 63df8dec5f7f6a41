"""The folder in which workers can be found. Each has a socket there, and a file that says whose it is.

A relay locks that file while it uses the socket.
"""

import json
import os
import socket
import time
from contextlib import chdir, suppress
from typing import NamedTuple

from tenterhook._process.handover import workers_folder

LEFT_OVER_SECONDS = 60


class Worker(NamedTuple):
    pid: int
    client_pid: int
    host: str
    session_id: str
    project_dir: str
    started: float


class Listener:
    """A worker's place in the folder. Raises OSError if it cannot have one."""

    def __init__(self, address: str, worker: Worker) -> None:
        self._path = os.path.join(workers_folder(), f"{address}.sock")
        self._socket = socket.socket(socket.AF_UNIX)
        with chdir(workers_folder()):
            _remove_left_overs(but=address)
            with open(f"{address}.lock", "w") as file:
                json.dump(worker, file)
            with suppress(FileNotFoundError):
                os.unlink(self._path)
            self._socket.bind(f"{address}.sock")
        os.chmod(self._path, 0o600)
        self._socket.listen()
        self._identity = self._identify()

    def accept(self, seconds: float) -> socket.socket | None:
        self._socket.settimeout(seconds)
        try:
            return self._socket.accept()[0]
        except TimeoutError:
            return None

    def is_in_place(self) -> bool:
        with suppress(OSError):
            return self._identify() == self._identity
        return False

    def _identify(self) -> tuple[int, int]:
        found = os.stat(self._path)
        return found.st_ino, found.st_mtime_ns

    def close(self) -> None:
        self._socket.close()

    def withdraw(self) -> None:
        if self.is_in_place():
            with suppress(OSError):
                os.unlink(self._path)
        self.close()


def running() -> list[Worker]:
    """This person's workers, oldest first."""
    found = []
    with suppress(OSError), chdir(workers_folder()):
        for address in filter(_is_listening, _addresses()):
            with suppress(OSError, ValueError, TypeError), open(f"{address}.lock") as file:
                found.append(Worker(*json.load(file)))
    return sorted(found, key=lambda worker: worker.started)


def _addresses() -> list[str]:
    return [name.removesuffix(".lock") for name in os.listdir() if name.endswith(".lock")]


def _is_listening(address: str) -> bool:
    probe = socket.socket(socket.AF_UNIX)
    try:
        probe.setblocking(False)
        probe.connect(f"{address}.sock")
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        probe.close()
    return True


def _remove_left_overs(but: str) -> None:
    for address in _addresses():
        with suppress(OSError), open(f"{address}.lock", "r+") as file:
            is_old = time.time() - os.stat(file.name).st_mtime > LEFT_OVER_SECONDS
            if is_old and address != but and not _is_listening(address):
                os.lockf(file.fileno(), os.F_TLOCK, 0)  # fails if a relay is starting a worker for it
                os.unlink(file.name)
                os.unlink(f"{address}.sock")
