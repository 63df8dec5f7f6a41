"""Defines what a dispatch's steps yield, and takes them for a sync caller. `awaiting` does so for async."""

from collections.abc import Awaitable, Generator, Iterable
from typing import Any

from tenterhook._errors import PluginError


class Wait:
    """An awaitable and, once the steps go on, what came of it."""

    def __init__(self, awaitable: Awaitable[Any], timeout: float | None = None) -> None:
        self.awaitable, self.timeout = awaitable, timeout
        self.value: Any = None
        self.error: BaseException | None = None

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


def resolve(value: Any, timeout: float | None = None) -> Any:
    """Return the value, or what awaiting it gives, in sync code."""
    if not isinstance(value, Awaitable):
        return value
    wait = Wait(value, timeout)
    run_steps([wait])
    return wait.result()


def run_steps(steps: Iterable[Step]) -> None:
    """Take the steps on this thread."""
    for step in steps:
        if isinstance(step, Wait):
            from tenterhook._engine.threads import wait_in_background  # asyncio is slow to import

            wait_in_background(step)
