"""A child process for other people's code, which may print, exit, crash, or hang where no signal reaches.

Neither it nor its own children hold our stdout or stderr. A client would wait for those to close, time
out, and let the tool run.
"""

import os
import select
import time

GRACE_SECONDS = 2.0  # past the deadline for observers to finish, or past the answer for exit handlers
MAX_CHATTER_BYTES = 20_000
_SIGKILL = 9


class Parent:
    """As the child sees it. It hears, a line each, what the child is doing and at last the answer."""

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
    """As the parent sees it."""

    def __init__(self, pid: int, reports: int, prints: int) -> None:
        self._pid, self._reports, self._prints = pid, reports, prints
        self.answer: bytes | None = None
        self.activity = "loading the plugins"
        self.chatter = b""  # what it printed
        self.status: int | None = None  # None if we had to kill it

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
        os.close(self._reports)
        os.close(self._prints)

    def _take(self, lines: list[bytearray]) -> None:
        for line in lines:
            if line.startswith(b"="):
                self.answer = bytes(line[1:])
            else:
                self.activity = line[1:].decode(errors="replace")


def fork() -> Parent | Child:
    """Returns twice: to each of the two processes, the other one."""
    reports, to_reports = os.pipe()
    prints, to_prints = os.pipe()
    if pid := os.fork():
        os.close(to_reports)
        os.close(to_prints)
        return Child(pid, reports, prints)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(to_prints, 1)
    os.dup2(to_prints, 2)
    for descriptor in (reports, prints, to_prints):
        os.close(descriptor)
    return Parent(to_reports)
