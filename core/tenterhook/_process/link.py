"""A worker's end of a relay's call, and what it tells the relay while plugins run."""

from __future__ import annotations

import _socket
import faulthandler
import fcntl
import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from tenterhook._engine.engine import Watcher
from tenterhook._events import ResultEvent, StopEvent
from tenterhook._process import failures, handover, relay
from tenterhook._process.handover import MARGIN_SECONDS
from tenterhook._process.request import Request

if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # the same, without the enums that take a millisecond to build

Result = tuple[int, bytes] | str
"""An exit status and what to print, or the cause for which the relay must refuse the event itself."""

SPARE_SECONDS = 10


def die_after(seconds: float) -> None:
    """For when no relay is left to end us. The kernel does it, so it works wherever we hang."""
    signal.setitimer(signal.ITIMER_REAL, seconds + SPARE_SECONDS)


class Link:
    """Reads a relay's call, and from then on prints to that relay. Raises EOFError if it brings none."""

    def __init__(self, channel: _socket.socket) -> None:
        self._channel = channel
        _, attachments, _, _ = channel.recvmsg(1, _socket.CMSG_SPACE(8))
        if not attachments:
            raise EOFError
        printed, self._lifeline = memoryview(attachments[0][2]).cast("i")
        os.set_inheritable(self._lifeline, False)
        for stream in (1, 2):
            os.dup2(printed, stream)
        os.close(printed)
        self.arguments: list[str]
        self.payload: bytes
        self.environment: dict[bytes, bytes]
        self.directory: str
        self.address: str | None
        """Where the session's later events will look for us, if we may stay."""
        self.ran_site: bool
        """Whether the relay's Python has run `sitecustomize` and `.pth` files, as ours has."""
        self.arguments, self.payload, seconds, *surroundings = handover.receive(channel)
        self.environment, self.directory, self.address, self.ran_site = surroundings
        self._deadline = time.monotonic() + seconds
        die_after(seconds)

    @classmethod
    def greet(cls, channel: _socket.socket) -> Link:
        """For a relay that did not start us, and must know whom to kill."""
        handover.send(channel, os.getpid())
        return cls(channel)

    def promise(self, reply: bytes, placeholder: str, lateness: str) -> None:
        """Leave the reply to use should we die or be late. From here on we die with the relay."""
        self._send("fallback", (reply, placeholder.encode(), lateness))
        with suppress(OSError):  # this is fatal on Linux; elsewhere, `die_after` has to do
            fcntl.fcntl(self._lifeline, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def announce(self, activity: str) -> None:
        self._send("activity", activity)

    def postpone(self, seconds: float) -> None:
        self._deadline += seconds
        die_after(max(self._deadline - time.monotonic(), 0))
        self._send("extension", seconds)

    def answer(self, answer: Result, stays: bool) -> None:
        with suppress(OSError):
            fcntl.fcntl(self._lifeline, fcntl.F_SETFL, 0)
        flush()
        self._send("answer", (answer, stays))

    def close(self) -> None:
        if self._channel.fileno() >= 0:
            self._channel.close()
            os.close(self._lifeline)

    def stay_open_until_exit(self) -> None:
        """So that the relay waits for exit handlers, and for plugins' files to be flushed."""
        self._channel.detach()

    def _send(self, kind: str, value: object) -> None:
        with suppress(OSError):  # the relay is gone
            handover.send(self._channel, (kind, value))


class Reporter(Watcher):
    """Tells the present relay what the plugins are doing, and the log how they fail."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.has_heard_failure = False
        self._pid = os.getpid()
        self._activity = "starting"
        self._spare_seconds = 0.0  # by which this event's deadline can still be extended
        os.register_at_fork(after_in_child=lambda: self.link.close())
        faulthandler.enable(2)
        faulthandler.register(signal.SIGUSR2, 2, chain=True)

    def begin(self, request: Request) -> None:
        options, placeholder = request.options, os.urandom(16).hex()
        self.link.promise(request.failure(placeholder), placeholder, options.lateness)
        self._spare_seconds = 0.0
        if isinstance(request.events[0], ResultEvent | StopEvent):
            # Only an entry that has a name was installed with the long timeout.
            longest = relay.LONGEST_SECONDS - MARGIN_SECONDS if options.entry else 0
            self._spare_seconds = max(longest - options.deadline, MARGIN_SECONDS / 2)

    def starting(self, activity: str) -> None:
        self._end_if_forked(0)
        self._activity = activity
        self.link.announce(activity)

    def failed(self, error: BaseException, *, with_message: bool = True) -> None:
        status = error.code if isinstance(error, SystemExit) else 1
        self._end_if_forked(status if isinstance(status, int) else int(status is not None))
        self.has_heard_failure = True
        failures.record(self._activity, error, with_message=with_message)

    def extend_deadline(self, seconds: float) -> None:
        if (granted := min(seconds, self._spare_seconds)) > 0:
            self._spare_seconds -= granted
            self.link.postpone(float(granted))

    def _end_if_forked(self, status: int) -> None:
        """A plugin's child has come back from its hook, and must not go on to judge the event as well."""
        if os.getpid() != self._pid:
            flush()
            os._exit(status)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a plugin may have closed or replaced it
            stream.flush()
