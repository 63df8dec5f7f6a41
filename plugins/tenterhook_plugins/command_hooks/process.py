"""One command, within bounds of time and memory.

asyncio's own subprocesses wait for the pipes to close, which a hook's background child can put off for
ever, and a cancellation while one starts would leave its children running.
"""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, NamedTuple

MAX_STDOUT = 16_000_000  # bytes; room for the largest result that a hook might hand back
MAX_STDERR = 1_000_000
_CHUNK = 1 << 20  # no pipe holds more
_POLL = 0.02
_LINGER = 0.2  # seconds for output that is still on its way through a child, such as tee
_GRACE = 0.5  # seconds between TERM and KILL


class Finished(NamedTuple):
    status: int | None
    """Negative for a signal. None if it never started or never ended; then `stderr` says so."""
    stdout: bytes = b""
    stderr: bytes = b""
    flooded: bool = False
    """There was more on stdout than this."""


async def run(argv: list[str], stdin: bytes, cwd: str, env: Mapping[str, str], timeout: float) -> Finished:
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, cwd=cwd, env=env, start_new_session=True
        )
    except (OSError, ValueError) as error:
        return Finished(None, stderr=f"could not start: {error}".encode(errors="replace"))
    assert process.stdin and process.stdout and process.stderr
    feeder = _Feeder(process.stdin, stdin)
    stdout, stderr = _Reader(process.stdout, MAX_STDOUT), _Reader(process.stderr, MAX_STDERR)
    try:
        async with asyncio.timeout(timeout):
            while process.poll() is None:
                if stdout.ended.done():
                    await asyncio.sleep(_POLL / 10)  # the exit usually follows at once
                else:
                    await asyncio.wait([stdout.ended], timeout=_POLL)
        await asyncio.wait([stdout.ended, stderr.ended], timeout=_LINGER)
    except BaseException as error:
        await _end_group(process)
        if not isinstance(error, TimeoutError):
            raise
        return Finished(None, stderr=f"timed out after {timeout:g} s".encode())
    finally:
        feeder.close()
        out, err = stdout.take(), stderr.take()
    return Finished(process.returncode, out, err, stdout.size > MAX_STDOUT)


class _Feeder:
    """Writes as fast as the command reads, which may be never."""

    def __init__(self, pipe: IO[bytes], data: bytes) -> None:
        self._pipe, self._rest, self._loop = pipe, memoryview(data), asyncio.get_running_loop()
        os.set_blocking(pipe.fileno(), False)
        self._loop.add_writer(pipe, self._write)

    def _write(self) -> None:
        try:
            self._rest = self._rest[self._pipe.write(self._rest) or 0 :]
        except BrokenPipeError:
            self.close()
        if not self._rest:
            self.close()

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_writer(self._pipe)
            self._pipe.close()


class _Reader:
    """Keeps the start of the output, and drains the rest so that no writer is stalled or killed."""

    def __init__(self, pipe: IO[bytes], limit: int) -> None:
        self._pipe, self._limit, self._loop = pipe, limit, asyncio.get_running_loop()
        self._kept = bytearray()
        self.size = 0
        self.ended: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(pipe.fileno(), False)
        self._loop.add_reader(pipe, self._read)

    def _read(self) -> None:
        chunk: bytes | None = self._pipe.read(_CHUNK)
        if chunk:
            self._kept += chunk[: max(0, self._limit - len(self._kept))]
            self.size += len(chunk)
        elif chunk is not None:
            self._loop.remove_reader(self._pipe)
            self._pipe.close()
            self.ended.set_result(None)

    def take(self) -> bytes:
        if not self.ended.done():
            self._read()
        kept, self._kept, self._limit = self._kept, bytearray(), 0
        return bytes(kept)


async def _end_group(process: subprocess.Popen[bytes]) -> None:
    def send(number: int) -> bool:
        process.poll()  # a zombie counts as a member until it is reaped
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
            return True
        return False

    alive = send(signal.SIGTERM)
    try:
        for _ in range(round(_GRACE / _POLL)):
            if alive:
                await asyncio.sleep(_POLL)
                alive = send(0)
    finally:  # a second cancellation skips the wait, not the kill
        if alive and send(signal.SIGKILL):
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
