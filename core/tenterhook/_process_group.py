"""Runs a command so that it can be ended with all that it started.

`subprocess.run` and asyncio wait for the pipes to close, which a background child can put off for ever,
and on a timeout they kill only the first process.
"""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

Sink = Callable[[bytes], object]

_CHUNK = 1 << 20  # no pipe holds more
_POLL = 0.02
_LINGER = 0.2  # seconds for output that is still on its way through a child, such as tee
_GRACE = 0.5  # seconds between TERM and KILL
# `read` returns when our end of its pipe closes, which the system sees to however we die.
_WATCHDOG = 'read line; kill -s TERM -- "-$1" && { sleep 1; kill -s KILL -- "-$1"; }'


class ProcessGroup:
    """Starts a command with no terminal, in a process group of its own. Raises what `Popen` raises.

    :param stdout: Called during `wait` with each piece of output.
    :param stderr: Likewise. Without it, errors are part of `stdout`.
    :param detach_jobs: If false, background jobs that outlast `wait` still end when this process dies.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        stdout: Sink,
        stderr: Sink | None = None,
        stdin: bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        detach_jobs: bool = True,
    ) -> None:
        self._process = process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
            bufsize=0,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        self._detach_jobs, self._is_gone = detach_jobs, False
        self._watchdog = ExitStack()
        self._pipes = _Pipes()
        self._pipes.feed(process.stdin, stdin)
        self._pipes.read(process.stdout, stdout)
        self._pipes.read(process.stderr, stderr)

    def wait(self, timeout: float) -> int | None:
        """Return the exit status, which is negative for a signal, or None after `timeout` seconds.

        Call it once. A timeout, an exception or the death of this process ends the group. Otherwise
        background jobs go on, and what they print is discarded.
        """
        try:
            self._watchdog.enter_context(self.watchdog(self._process.pid))
            self._pump(lambda: self._process.poll() is None, timeout)
        finally:
            try:
                if (status := self._process.poll()) is None:
                    self.end()
                self._pipes.stop_feeding()
                self._pump(self._pipes.are_open, _LINGER)
            finally:
                self._drain_in_background()
        return status

    def end(self) -> None:
        """End whatever is left of the group: TERM, then KILL. Any thread may call this at any time."""
        deadline = time.monotonic() + _GRACE
        try:
            self._signal(signal.SIGTERM)
            while self._signal(0) and time.monotonic() < deadline:
                time.sleep(_POLL)
        finally:  # a second Ctrl-C skips the wait, not the kill
            if self._signal(signal.SIGKILL):
                with suppress(subprocess.TimeoutExpired):  # it may have become root
                    self._process.wait(_GRACE)

    @staticmethod
    @contextmanager
    def watchdog(group_id: int) -> Iterator[None]:
        """End any process group if this process dies inside the `with` block, even by SIGKILL."""
        with subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "tenterhook-watchdog", str(group_id)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # out of reach of a signal to our own group
        ) as watchdog:
            try:
                yield
            finally:
                watchdog.kill()

    def _pump(self, goes_on: Callable[[], bool], seconds: float) -> None:
        deadline, pause = time.monotonic() + seconds, _POLL / 100
        while goes_on() and time.monotonic() < deadline:
            if self._pipes.are_open():
                self._pipes.transfer(_POLL)
            else:  # the exit usually follows the end of the output at once
                time.sleep(pause := min(2 * pause, _POLL))

    def _drain_in_background(self) -> None:
        """Keep emptying the pipes of background jobs, which would otherwise stall or die."""

        def drain() -> None:
            with self._watchdog:  # only while the group exists, since its number may be used again
                self._pump(lambda: self._signal(0), float("inf"))
            self._pump(self._pipes.are_open, float("inf"))

        self._pipes.discard_the_rest()
        has_jobs = self._signal(0)
        if self._detach_jobs or not has_jobs:
            self._watchdog.close()
        if has_jobs or self._pipes.are_open():
            threading.Thread(target=drain, daemon=True).start()

    def _signal(self, number: int) -> bool:
        """Signal the group, and say whether it still exists."""
        self._process.poll()  # a zombie counts as a member until it is reaped
        if not self._is_gone:
            try:
                os.killpg(self._process.pid, number)
            except (ProcessLookupError, PermissionError):
                self._is_gone = True  # the system may give its number to a stranger
        return not self._is_gone


class _Pipes:
    """Moves bytes as fast as the command reads and writes them, which may be never."""

    def __init__(self) -> None:
        self._selector = selectors.PollSelector()  # it has no descriptor of its own to close
        self._sinks: dict[IO[bytes], Sink] = {}
        self._stdin: IO[bytes] | None = None
        self._unsent = memoryview(b"")

    def feed(self, pipe: IO[bytes] | None, data: bytes) -> None:
        if pipe is not None:
            os.set_blocking(pipe.fileno(), False)
            self._stdin, self._unsent = pipe, memoryview(data)
            self._selector.register(pipe, selectors.EVENT_WRITE, pipe)

    def read(self, pipe: IO[bytes] | None, sink: Sink | None) -> None:
        if pipe is not None and sink is not None:
            self._sinks[pipe] = sink
            self._selector.register(pipe, selectors.EVENT_READ, pipe)

    def are_open(self) -> bool:
        return bool(self._selector.get_map())

    def transfer(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            pipe = key.data
            if key.events == selectors.EVENT_WRITE:
                self._write(pipe)
            elif not (chunk := pipe.read(_CHUNK)):
                self._close(pipe)
            elif pipe in self._sinks:
                self._sinks[pipe](chunk)

    def discard_the_rest(self) -> None:
        self._sinks.clear()

    def stop_feeding(self) -> None:
        if self._stdin is not None:
            self._close(self._stdin)
            self._stdin, self._unsent = None, memoryview(b"")

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError):
            self._unsent = self._unsent[pipe.write(self._unsent) or 0 :]
            if self._unsent:
                return
        self.stop_feeding()

    def _close(self, pipe: IO[bytes]) -> None:
        self._selector.unregister(pipe)
        pipe.close()
