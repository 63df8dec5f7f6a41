"""Runs a job in a child process, so that there is an answer whatever the plugins do.

They may print, read stdin, exit, crash, or hang where no signal reaches. Neither they nor their own
children hold the client's pipes, for which the client would wait until it let the tool run.
"""

import os
import select
import sys
import time
from collections.abc import Callable
from typing import NoReturn

GRACE_SECONDS = 2.0  # past the deadline for observers to finish, or past the answer for exit handlers
MAX_CHATTER_BYTES = 20_000
_SIGKILL = 9


class Channel:
    """The child's way to its parent: lines that say what it is doing, and at last the answer."""

    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "wb", closefd=False)  # noqa: SIM115 - open until the process ends

    def announce(self, activity: str) -> None:
        self._send(b"@" + activity.encode(errors="replace").replace(b"\n", b" "))

    def answer(self, line: bytes) -> None:
        self._send(b"=" + line)

    def _send(self, line: bytes) -> None:
        self._file.write(line + b"\n")
        self._file.flush()


class Child:
    def __init__(self, job: Callable[[Channel], NoReturn]) -> None:
        self.answer: bytes | None = None
        self.activity = "starting"
        self.chatter = b""  # what it printed
        self.status: int | None = None  # None if we had to kill it
        self._reports, to_reports = os.pipe()
        self._prints, to_prints = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(to_prints, 1)
            os.dup2(to_prints, 2)
            for descriptor in (self._reports, self._prints, to_prints):
                os.close(descriptor)
            job(Channel(to_reports))
        os.close(to_reports)
        os.close(to_prints)

    def wait(self, deadline: float) -> None:
        limit, pipes, unread = deadline + GRACE_SECONDS, [self._reports, self._prints], bytearray()
        while self._reports in pipes and (left := limit - time.monotonic()) > 0:
            for pipe in select.select(pipes, [], [], left)[0]:
                if not (data := os.read(pipe, 1 << 16)):
                    pipes.remove(pipe)
                elif pipe == self._prints:
                    self.chatter = (self.chatter + data)[-MAX_CHATTER_BYTES:]
                else:
                    unread += data
                    if b"\n" in data:
                        *lines, unread = unread.split(b"\n")
                        self._take(lines)
            if self.answer is not None:
                limit = min(limit, time.monotonic() + GRACE_SECONDS)
        os.kill(self._pid, _SIGKILL)  # if it has exited, its status stays
        status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        self.status = None if self._reports in pipes else status

    def _take(self, lines: list[bytearray]) -> None:
        for line in lines:
            if line.startswith(b"="):
                self.answer = bytes(line[1:])
            else:
                self.activity = line[1:].decode(errors="replace")


def read_stdin(limit: int, deadline: float) -> bytes:
    """All that arrives in time, or a little more than `limit` bytes."""
    data = bytearray()
    while len(data) <= limit and select.select([0], [], [], max(0, deadline - time.monotonic()))[0]:
        if not (chunk := os.read(0, 1 << 16)):
            break
        data += chunk
    return bytes(data)


def leave(status: int, stdout: bytes = b"", stderr: bytes = b"") -> NoReturn:
    """Answer and exit, without the interpreter's slow shutdown."""
    for stream, data in ((sys.stdout, stdout), (sys.stderr, stderr)):
        try:
            stream.buffer.write(data)
            stream.flush()
        except (OSError, ValueError, AttributeError):  # closed, which must not change the status
            continue
    os._exit(status)
