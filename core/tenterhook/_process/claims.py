"""Two entries, one verdict.

Where two settings files run us, a client sends both the same bytes, together or in turn. The first to claim
them judges, and leaves its verdict in a file for the other to repeat. Nobody counts on another entry: with
no verdict to repeat, because the other was skipped or died or nothing can be stored, each judges for itself.
"""

import fcntl
import marshal
import os
import time
from _blake2 import blake2b  # `hashlib` would load OpenSSL
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tenterhook._hooks import Hooks, engine_of
from tenterhook._process.request import Request
from tenterhook.files import data_dir, private_dir
from tenterhook.hosts import Answer

KEEP_SECONDS = 10
MAX_ALIKE = 16  # events with the very same bytes in that time, each of which has a file
_JUDGING = 0  # the byte of that file whose lock is the claim; each entry has a later one


def _folder() -> str:
    return os.path.join(data_dir(), "verdicts")


class Claim:
    """One event's file. `verdict` is another entry's, or None if the event is ours to judge."""

    def __init__(self, key: bytes, entry: str) -> None:
        self._key, self._entry = key, entry
        self._descriptor: int | None = None
        self._entries: list[str] = []
        self.verdict: Any = None

    def take(self, number: int, waited: Callable[[float], None]) -> bool:
        """False if this file is for another event, one that our entry has had already or is having."""
        name = f"{blake2b(self._key, digest_size=16).hexdigest()}-{number}"
        path = os.path.join(_folder(), name)
        self._descriptor = descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        if not _lock(descriptor, 1 + int.from_bytes(blake2b(self._entry.encode(), digest_size=3).digest())):
            return False
        while not _lock(descriptor, _JUDGING):
            started = time.monotonic()
            time.sleep(0.005)
            waited(time.monotonic() - started)
        found = os.fstat(descriptor)
        if _is_recent(found):
            with suppress(EOFError, ValueError, TypeError):  # it is new, or its judge died
                entries, salt, sealed = marshal.loads(os.pread(descriptor, found.st_size, 0))
                if self._entry in entries:
                    return False
                self._entries, self.verdict = entries, marshal.loads(self._cipher(sealed, salt))
        return True

    def share(self, verdict: Any) -> None:
        if self._descriptor is not None:
            salt = os.urandom(blake2b.SALT_SIZE)  # one event may get several verdicts, under one key
            sealed = self._cipher(marshal.dumps(verdict), salt)
            content = marshal.dumps(([*self._entries, self._entry], salt, sealed))
            with suppress(OSError):
                os.pwrite(self._descriptor, content, 0)  # `marshal` ignores what may be left after it

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _cipher(self, data: bytes, salt: bytes) -> bytes:
        """A verdict may quote a secret, so only a process that has the payload can read it.

        Plain text would not do: no process is left to delete the file of a session's last event.
        """
        size = len(data)
        blocks = (blake2b(b"%d" % start, key=self._key, salt=salt).digest() for start in range(0, size, 64))
        return (int.from_bytes(data) ^ int.from_bytes(b"".join(blocks)[:size])).to_bytes(size)


@contextmanager
def claim(
    request: Request, hooks: Hooks, waited: Callable[[float], None], identity: bytes | None = None
) -> Iterator[Claim]:
    """`waited` hears of the time that is spent waiting for another entry to judge."""
    identity = identity or request.client.identity(request.payload) or request.raw
    options, event = request.options, request.events[0]
    # Entries that load different plugins or config are different guards, and each has its say.
    engine = engine_of(hooks)
    impls = [(impl.plugin, impl.hook) for impl in engine.registry.impls]
    policy = (event.host, event.project_dir, engine.config_paths, impls)
    key = blake2b(ascii(policy).encode() + identity).digest()
    mine = Claim(key, f"{options.host} {options.entry or 'user'}")
    try:
        if not event.dry_run:
            private_dir(_folder())
            _forget_old()
            for number in range(MAX_ALIKE):
                if mine.take(number, waited):
                    break
                mine.release()
    except OSError:
        mine.release()
    try:
        yield mine
    finally:
        mine.release()


def pass_on(request: Request, hooks: Hooks, answer: Answer, verdict: Any) -> None:
    """Some clients give the next entry the call or result as we rewrote it. That is still this event."""
    if answer.new_input is None and answer.new_output is None:
        return
    client, payload = request.client, request.payload
    if (later := client.identity(payload, answer)) not in (None, client.identity(payload)):
        with claim(request, hooks, lambda seconds: None, later) as theirs:
            theirs.share(verdict)


def _forget_old() -> None:
    """Once in a while, whichever process comes by."""
    mark = os.path.join(_folder(), "tidied")
    with suppress(FileNotFoundError):
        if _is_recent(os.stat(mark)):
            return
    os.close(os.open(mark, os.O_WRONLY | os.O_CREAT, 0o600))
    os.utime(mark)
    with os.scandir(_folder()) as entries:
        for entry in entries:
            with suppress(OSError), open(entry.path, "r+b") as file:  # another process may be tidying too
                if not _is_recent(entry.stat()) and _lock(file.fileno(), _JUDGING):
                    os.unlink(entry.path)


def _is_recent(found: os.stat_result) -> bool:
    return abs(time.time() - found.st_mtime) < KEEP_SECONDS


def _lock(descriptor: int, byte: int) -> bool:
    """This kind of lock ends with its process, and a plugin's forked child does not inherit it."""
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except (BlockingIOError, PermissionError):
        return False
    return True
