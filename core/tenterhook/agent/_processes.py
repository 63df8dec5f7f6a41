"""Child processes with bounded time and output, which never outlive the session."""

from __future__ import annotations

import codecs
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from tenterhook.agent._output import Capture

_CHUNK = 1 << 16
_POLL = 0.02
_GRACE = 0.5  # seconds between TERM and KILL
_LARGEST_PIPE = 1 << 20


class Finished(NamedTuple):
    output: str
    size: int
    exit_code: int | None
    """None after a timeout."""


class Processes:
    def __init__(self, cwd: str, max_output: int) -> None:
        self._cwd = cwd
        self._max_output = max_output
        self._background: set[int] = set()

    def run(self, argv: list[str], timeout: float) -> Finished:
        """Run `argv` in a process group of its own, with stderr folded into stdout."""
        capture = Capture(self._max_output)
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        deadline = time.monotonic() + timeout
        process = subprocess.Popen(
            argv,
            cwd=self._cwd,
            env={name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # no terminal: it cannot read the person's typing
        )
        try:
            # Wait for the process, not for the pipe to close: a background child may hold that open.
            for chunk in _chunks(process):
                capture.add(decode(chunk))
                if process.poll() is not None or time.monotonic() > deadline:
                    break
        finally:
            if (exit_code := process.poll()) is None:
                _terminate([process.pid], process)
            capture.add(decode(_leftover(process), True))
            self._adopt(process)
        return Finished(capture.text(), capture.size, exit_code)

    def close(self) -> None:
        """End whatever commands left running in the background."""
        _terminate(self._background.copy())
        self._background.clear()

    def _adopt(self, process: subprocess.Popen[bytes]) -> None:
        """Keep background children going, by emptying their pipe, until they end or `close` ends them."""
        group = process.pid

        def drain() -> None:
            with process:
                for _ in _chunks(process):
                    process.poll()
                    if not (group in self._background and _signal(group, 0)):
                        break
            self._background.discard(group)  # the system may now give its number to a stranger

        # One that we may not kill (it became root) is not waited for here.
        if process.poll() is None or _signal(group, 0):
            self._background.add(group)
            threading.Thread(target=drain, daemon=True).start()
        else:
            with process:  # closes the pipe
                pass


def _chunks(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Yield output as it comes, and an empty chunk at intervals while there is none. Never ends."""
    assert process.stdout
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            if not selector.select(_POLL):
                yield b""
            elif chunk := os.read(process.stdout.fileno(), _CHUNK):
                yield chunk
            else:
                break
    pause = 0.0002  # the exit usually follows the end of the output at once
    while True:
        yield b""
        time.sleep(pause := min(2 * pause, _POLL))


def _leftover(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    os.set_blocking(process.stdout.fileno(), False)
    try:
        return os.read(process.stdout.fileno(), _LARGEST_PIPE)
    except BlockingIOError:
        return b""


def _signal(group: int, number: int) -> bool:
    """Signal a process group, and say whether it still exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def _terminate(groups: Collection[int], leader: subprocess.Popen[bytes] | None = None) -> None:
    deadline = time.monotonic() + _GRACE
    try:
        groups = [group for group in groups if _signal(group, signal.SIGTERM)]
        while groups and time.monotonic() < deadline:
            time.sleep(_POLL)
            if leader:
                leader.poll()  # a zombie counts as a member until it is reaped
            groups = [group for group in groups if _signal(group, 0)]
    finally:  # a second Ctrl-C skips the wait, not the kill
        for group in groups:
            _signal(group, signal.SIGKILL)
