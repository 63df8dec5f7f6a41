"""Takes a dispatch's steps for an async caller: sync hooks on a thread, and async ones on its loop."""

import asyncio
import threading
from collections.abc import Callable

from tenterhook._engine.dispatch import Dispatch
from tenterhook._engine.threads import CLEAN_UP_SECONDS, await_into, detach, in_thread
from tenterhook._engine.waiting import LEAVE_LOOP, Step, Wait

INTERRUPTIONS = (KeyboardInterrupt, asyncio.CancelledError)


class Awaiting:
    """Runs one dispatch. No thread waits for a coroutine, so a call held up in an async hook has none."""

    def __init__(self, dispatch: Dispatch) -> None:
        self._dispatch, self._steps = dispatch, dispatch.steps()
        self._busy = threading.Lock()  # held while a thread takes steps
        self._step: Step | None = None
        self._error: BaseException | None = None

    async def run(self) -> None:
        try:
            self._advance(on_loop=True)
            while self._step is not None:
                if self._step is LEAVE_LOOP:
                    await in_thread(self._advance_on_thread)
                else:
                    await self._await_in_task()
        except INTERRUPTIONS:
            self._dispatch.cancelled = True
            detach(self._observe_interruption)
            raise

    def _advance(self, *, on_loop: bool) -> None:
        self._dispatch.on_loop = on_loop
        self._step = next(self._steps, None)

    def _advance_on_thread(self) -> None:
        with self._busy:
            while self._step is LEAVE_LOOP and not self._dispatch.cancelled:
                self._advance(on_loop=False)

    async def _await_in_task(self) -> None:
        """Await hooks in a task of their own, where they cannot swallow or fake a cancellation."""
        task = asyncio.create_task(self._await_while_possible())
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            self._dispatch.cancelled = True
            task.cancel()
            await asyncio.wait([task], timeout=CLEAN_UP_SECONDS)
            raise
        if self._error is not None:
            raise self._error

    async def _await_while_possible(self) -> None:
        try:
            while isinstance(wait := self._step, Wait):
                stop_timer = _start_timer(wait)
                await await_into(wait)
                stop_timer()
                if self._dispatch.cancelled:
                    return
                self._advance(on_loop=True)
        except BaseException as error:  # a KeyboardInterrupt that leaves a task takes the loop down
            self._error = error

    def _observe_interruption(self) -> None:
        """Run the observers for a caller that has gone, once the hook that it left behind returns."""
        with self._busy:
            self._steps.close()
            self._dispatch.on_loop = False
            self._dispatch.observe_interruption()


def _start_timer(wait: Wait) -> Callable[[], None]:
    """Cancel this task at the timeout. A hook that catches the cancellation has timed out all the same."""
    task, expired = asyncio.current_task(), False
    if wait.timeout is None or task is None:
        return lambda: None
    timer: asyncio.TimerHandle

    def expire() -> None:
        nonlocal expired, timer
        if left := wait.seconds_left():  # the hook has extended its deadline
            timer = task.get_loop().call_later(left, expire)
        else:
            expired = task.cancel()

    timer = task.get_loop().call_later(wait.timeout, expire)

    def stop() -> None:
        timer.cancel()
        if expired:
            task.uncancel()
            wait.time_out()

    return stop
