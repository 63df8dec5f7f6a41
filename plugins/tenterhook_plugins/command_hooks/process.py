"""One hook's command, within bounds of time and memory, for an async caller."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tenterhook import ProcessGroup

MAX_STDOUT = 16_000_000  # bytes; room for the largest result that a hook might hand back
MAX_STDERR = 1_000_000


class Finished(NamedTuple):
    status: int | None
    """Negative for a signal. None if it never started or never ended; then `stderr` says so."""
    stdout: bytes = b""
    stderr: bytes = b""
    flooded: bool = False
    """There was more on stdout than this."""


async def run(argv: list[str], stdin: bytes, cwd: str, env: Mapping[str, str], timeout: float) -> Finished:
    stdout, stderr = _Head(MAX_STDOUT), _Head(MAX_STDERR)
    try:
        group = ProcessGroup(argv, stdin=stdin, stdout=stdout.add, stderr=stderr.add, cwd=cwd, env=env)
    except (OSError, ValueError) as error:
        return Finished(None, stderr=f"could not start: {error}".encode(errors="replace"))
    # Threads of its own: in the loop's pool, one hook might have to wait for another.
    threads = ThreadPoolExecutor(max_workers=2)
    waiting = threads.submit(group.wait, timeout)
    try:
        status = await asyncio.shield(asyncio.wrap_future(waiting))
    except BaseException:
        await asyncio.shield(asyncio.wrap_future(threads.submit(group.end)))
        raise
    finally:
        threads.shutdown(wait=False)
    if status is None:
        return Finished(None, stderr=f"timed out after {timeout:g} s".encode())
    return Finished(status, bytes(stdout.kept), bytes(stderr.kept), stdout.size > MAX_STDOUT)


class _Head:
    """The start of some output, and its whole size."""

    def __init__(self, limit: int) -> None:
        self.kept, self.size, self._limit = bytearray(), 0, limit

    def add(self, chunk: bytes) -> None:
        self.kept += chunk[: max(0, self._limit - self.size)]
        self.size += len(chunk)
