"""Where sync and async meet. pluggy's call is synchronous, so a dispatch always runs on some thread,
and the coroutines of async hookimpls run on an event loop that the thread waits for.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from tenterhook._errors import PluginError

T = TypeVar("T")

CLEAN_UP_SECONDS = 3.0  # how long a cancelled coroutine gets to end its subprocesses
IDLE_SECONDS = 30.0
INTERRUPTIONS = (KeyboardInterrupt, asyncio.CancelledError)

_thread = threading.local()


class Cancelled(KeyboardInterrupt):
    """The caller of `adispatch` was cancelled, which the kernel treats like Ctrl-C."""


class Bridge:
    """Lets a thread await things on a loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.cancelled = False
        self._task: asyncio.Task[None] | None = None

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def wait(self, awaitable: Awaitable[T], timeout: float | None) -> T:
        result: Future[T] = Future()

        async def settle() -> None:
            # Nothing may escape: a SystemExit would take the caller's loop down.
            try:
                self.check()
                result.set_result(await awaitable)
            except BaseException as error:
                if not result.done():
                    result.set_exception(error)

        def start() -> None:
            self._task = self.loop.create_task(settle())
            self._task.add_done_callback(finish)

        def finish(_: object) -> None:
            if asyncio.iscoroutine(awaitable):
                awaitable.close()  # in case it never started
            if not result.done():
                result.set_exception(Cancelled())

        self.loop.call_soon_threadsafe(start)
        try:
            result.exception(timeout)
        except BaseException as error:  # the timeout, Ctrl-C or a hook process's deadline
            asyncio.run_coroutine_threadsafe(self._end_task(), self.loop)
            wait([result], CLEAN_UP_SECONDS)
            if isinstance(error, TimeoutError):
                raise PluginError(f"it timed out after {timeout:g} s") from None
            raise
        self.check()
        return result.result()

    async def cancel(self) -> None:
        self.cancelled = True
        await self._end_task()

    async def _end_task(self) -> None:
        if self._task is not None and self._task.cancel():
            await asyncio.wait([self._task], timeout=CLEAN_UP_SECONDS)


def run_coroutine(awaitable: Awaitable[T], timeout: float | None = None, bridge: Bridge | None = None) -> T:
    """Await from sync code, whether or not this thread is running a loop."""
    if bridge is None:
        bridge = Bridge(_background_loop(os.getpid(), getattr(_thread, "depth", 0)))
    return bridge.wait(awaitable, timeout)


@functools.cache
def _background_loop(pid: int, depth: int) -> asyncio.AbstractEventLoop:
    """One lasting loop, so that plugins can keep connections. Code on it waits on the next one down."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _thread.depth = depth + 1
        loop.run_forever()

    threading.Thread(target=serve, name="tenterhook-loop", daemon=True).start()
    return loop


async def in_thread(work: Callable[[Bridge], T]) -> T:
    """Run `work` on a thread of our own. The loop's pool could be starved by the hooks that use it."""
    loop = asyncio.get_running_loop()
    bridge, context = Bridge(loop), contextvars.copy_context()
    done = asyncio.Event()
    result: Future[T] = Future()

    def job() -> Callable[[], object]:
        try:
            result.set_result(context.run(work, bridge))
        except BaseException as error:
            result.set_exception(error)
        return lambda: loop.call_soon_threadsafe(done.set)

    _submit(job)
    try:
        await done.wait()
    except asyncio.CancelledError:
        await bridge.cancel()
        raise
    return result.result()


def detach(work: Callable[[], object]) -> None:
    """Start `work` on a thread, and don't wait for it."""
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="tenterhook-report", daemon=True).start()


Job = Callable[[], Callable[[], object]]  # does the work, and returns how to report it

_idle: list[SimpleQueue[Job]] = []
os.register_at_fork(after_in_child=_idle.clear)


def _submit(job: Job) -> None:
    """An unbounded pool of daemon threads: a hung hook must not hold up other calls, or the exit."""
    try:
        _idle.pop().put(job)
    except IndexError:
        threading.Thread(target=_work, args=(job,), name="tenterhook-dispatch", daemon=True).start()


def _work(job: Job) -> None:
    inbox: SimpleQueue[Job] = SimpleQueue()
    while True:
        report = job()
        _idle.append(inbox)  # before reporting, so that the caller's next dispatch finds this thread
        with suppress(RuntimeError):  # the caller's loop has closed
            report()
        del job, report
        try:
            job = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:  # claimed at the last moment
                job = inbox.get()
