"""One text for a framework's sync and async paths."""

from collections.abc import Coroutine
from typing import Any, TypeVar

from tenterhook._errors import TenterhookError

T = TypeVar("T")


def run_blocking(flow: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that awaits nothing but a blocking `Session` and its calls.

    Those block where they would have waited, so the coroutine ends in its first step, on this thread.
    `asyncio.run` would not do: the caller may be inside an event loop, and its tool may start one.
    """
    steps = flow.__await__()
    try:
        next(steps)
    except StopIteration as end:
        result: T = end.value
        return result
    flow.close()
    raise TenterhookError("run_blocking got a coroutine that waits. Make its Session with blocking=True.")
