"""Defines what a dispatch's steps yield, for `blocking` or `awaiting` to wait for."""

import time
from collections.abc import Awaitable, Generator
from typing import Any

from tenterhook._errors import PluginError

_MAX_SECONDS = 1e9  # a lock refuses to wait for infinity


class Wait:
    """An awaitable and, once the steps go on, what came of it."""

    def __init__(self, awaitable: Awaitable[Any], timeout: float | None = None) -> None:
        self.awaitable, self.timeout = awaitable, timeout
        self._started = time.monotonic()
        self.value: Any = None
        self.error: BaseException | None = None

    def seconds_left(self) -> float | None:
        """Return how much longer to wait, or None if there is no limit."""
        return None if self.timeout is None else max(self._started + self.timeout - time.monotonic(), 0)

    def extend(self, seconds: float) -> None:
        if self.timeout is not None:
            self.timeout = min(self.timeout + seconds, _MAX_SECONDS)

    def time_out(self) -> None:
        self.error = PluginError(f"it timed out after {self.timeout:g} s")

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class LeaveLoop:
    """What comes next may block, so it must not run on the caller's event loop."""


LEAVE_LOOP = LeaveLoop()
Step = Wait | LeaveLoop
Steps = Generator[Step, None, None]
