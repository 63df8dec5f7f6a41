"""Takes a dispatch's steps for a sync caller."""

from collections.abc import Awaitable, Iterable
from typing import Any

from tenterhook._engine.waiting import Step, Wait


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
