"""Runs sync code on threads for an async caller, and awaits on a background loop for a sync one."""

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from tenterhook._engine.waiting import Wait

T = TypeVar("T")
CLEAN_UP_SECONDS = 3.0  # how long a cancelled coroutine gets to end its subprocesses
_IDLE_SECONDS = 30.0

_Job = Callable[[], Callable[[], object]]  # does the work, and returns how to report it

_thread = threading.local()
_idle: list[SimpleQueue[_Job]] = []
os.register_at_fork(after_in_child=_idle.clear)


async def await_into(wait: Wait) -> None:
    """Await, and put the value or any error into `wait`. A SystemExit would take the loop down."""
    try:
        wait.value = await wait.awaitable
    except BaseException as error:
        wait.error = error


def wait_in_background(wait: Wait) -> None:
    """Await from sync code, whether or not this thread is running a loop."""
    finished = threading.Event()
    attempt = Wait(wait.awaitable)  # a result that comes too late must not count

    async def run() -> None:
        await await_into(attempt)
        finished.set()

    loop = _background_loop(os.getpid(), getattr(_thread, "depth", 0))
    running = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        while not finished.wait(wait.seconds_left()) and wait.seconds_left():
            pass  # the hook has extended its deadline
        if finished.is_set():
            wait.value, wait.error = attempt.value, attempt.error
        else:
            wait.time_out()
    finally:
        if not finished.is_set():  # the timeout, or Ctrl-C
            running.cancel()
            finished.wait(CLEAN_UP_SECONDS)


@functools.cache
def _background_loop(pid: int, depth: int) -> asyncio.AbstractEventLoop:
    """Return a lasting loop, so that plugins can keep connections. Code on it waits on the next one."""
    loop = asyncio.new_event_loop()

    def serve() -> None:
        _thread.depth = depth + 1
        loop.run_forever()

    threading.Thread(target=serve, name="tenterhook-loop", daemon=True).start()
    return loop


async def in_thread(work: Callable[[], T]) -> T:
    """Run `work` on a thread of our own. The loop's pool could be starved by the hooks that use it."""
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    done = asyncio.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def job() -> Callable[[], object]:
        try:
            results.append(context.run(work))
        except BaseException as error:
            errors.append(error)
        return lambda: loop.call_soon_threadsafe(done.set)

    _submit(job)
    await done.wait()
    if errors:
        raise errors[0]
    return results[0]


def detach(work: Callable[[], object]) -> None:
    """Start `work` on a thread, and don't wait for it."""
    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="tenterhook-report", daemon=True).start()


def _submit(job: _Job) -> None:
    """Give a job to an unbounded pool of daemon threads. A hung hook must hold up no call, nor the exit."""
    try:
        _idle.pop().put(job)
    except IndexError:
        threading.Thread(target=_work, args=(job,), name="tenterhook-dispatch", daemon=True).start()


def _work(job: _Job) -> None:
    inbox: SimpleQueue[_Job] = SimpleQueue()
    while True:
        report = job()
        _idle.append(inbox)  # before reporting, so that the caller's next dispatch finds this thread
        with suppress(RuntimeError):  # the caller's loop has closed
            report()
        del job, report
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:  # claimed at the last moment
                job = inbox.get()
