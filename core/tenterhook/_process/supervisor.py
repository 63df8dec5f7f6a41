"""Sees to it that the client gets exactly one answer, in time."""

from __future__ import annotations

import faulthandler
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    import signal

    from tenterhook._process.child import Parent
else:
    import _signal as signal  # the same, without the enums that take a millisecond to build

LAST_RESORT_SECONDS = 5


class DeadlineExceeded(BaseException):
    """Raised in whichever hook is running at the deadline. `except Exception` doesn't swallow it."""

    __module__ = "builtins"  # so that messages have its bare name


class Supervisor:
    def __init__(self, deadline: float, lateness: str, answer_for_failure: Callable[[str], bytes]) -> None:
        self._deadline, self._lateness, self._answer_for_failure = deadline, lateness, answer_for_failure
        self._parent: Parent | None = None
        self.overdue: DeadlineExceeded | None = None
        self._stdout = os.dup(1)
        os.dup2(2, 1)  # one stray line would void the reply
        self._set_alarm()
        # If a parser hangs in C, exit with 1, which the installed settings turn into a block.
        faulthandler.dump_traceback_later(self._seconds_left() + LAST_RESORT_SECONDS, exit=True, file=2)

    def _seconds_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    def _set_alarm(self) -> None:
        def interrupt(*_: object) -> None:
            self.overdue = DeadlineExceeded(self._lateness)
            raise self.overdue

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, self._seconds_left())

    def isolate(self) -> None:
        """Go on in a child process. This one waits, and answers for the child if it has to."""
        from tenterhook._process.child import Child, fork

        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it ignored, we could not wait
        other = fork()
        if not isinstance(other, Child):
            self._parent = other
            os.close(self._stdout)
            self._set_alarm()
            return
        other.wait(self._deadline)
        if other.answer is None:
            cause = self._lateness if other.status is None else _death(other.status)
            other.answer = self._answer_for_failure(f"{cause} while {other.activity}")
        _write(self._stdout, other.answer)
        leave(0, stderr=other.chatter)

    def watched(self, function: Callable[..., object], activity: str) -> Callable[..., object]:
        """The same function, but `activity` is named if it takes the child process down."""
        if (parent := self._parent) is None:
            return function

        def announced(*arguments: Any) -> object:
            parent.announce(activity)
            return function(*arguments)

        return announced

    def answer(self, reply: bytes) -> NoReturn:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if self._parent is None:
            _write(self._stdout, reply)
            leave(0)
        self._parent.answer(reply)
        sys.exit(0)  # plugins may have exit handlers, threads or unflushed files


def _death(status: int) -> str:
    return (
        f"its process was killed by signal {-status}" if status < 0 else f"its process exited with {status}"
    )


def read_stdin(limit: int, deadline: float) -> bytes:
    """All that arrives in time, or a little more than `limit` bytes."""
    data = bytearray()
    while len(data) <= limit and select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (chunk := os.read(0, 1 << 16)):
            break
        data += chunk
    return bytes(data)


def leave(status: int, stdout: bytes = b"", stderr: bytes = b"") -> NoReturn:
    """Exit without the interpreter's slow shutdown."""
    _write(1, stdout)
    _write(2, stderr)
    os._exit(status)


def _write(descriptor: int, data: bytes) -> None:
    with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)
