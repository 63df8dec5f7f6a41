"""Running git's plumbing, untouched by the person's config and environment."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tenterhook import TenterhookError

ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks
    "LC_ALL": "C",
}
MOST_PATH_ARGUMENTS = 200


class OutOfTimeError(TenterhookError):
    """The work would have kept the agent waiting for too long."""


class _Process(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """git has closed its output by now. A timed wait would poll, and add a millisecond to each run."""
        return super().wait()


class Git:
    """Runs git in one folder. `deadline` is on the monotonic clock, and each process keeps `lock` open."""

    def __init__(
        self,
        folder: str,
        deadline: float,
        variables: Mapping[str, str] | None = None,
        lock: int | None = None,
    ) -> None:
        self.folder = folder
        self.deadline = deadline
        self.variables = dict(variables or {})
        self.lock = lock

    def using(self, **variables: str) -> Git:
        return Git(self.folder, self.deadline, self.variables | variables, self.lock)

    def run(
        self, *arguments: str, names: Iterable[str] = (), end: bytes = b"\0", ok: Sequence[int] = (0,)
    ) -> bytes:
        """Its output. `names` are its input, and `ok` the exit statuses that are no failure."""
        data = b"".join(os.fsencode(name) + end for name in names)
        return self._finish(self.start(arguments), data, ok)

    def together(self, *commands: Sequence[str], meanwhile: Callable[[], None] | None = None) -> list[bytes]:
        """The outputs of commands that run side by side, and beside some work of our own."""
        processes = []
        try:
            for command in commands:
                processes.append(self.start(command))
            if meanwhile:
                meanwhile()
            return [self._finish(process, b"", (0,)) for process in processes]
        finally:
            for process in processes:
                _end(process)

    def start(self, arguments: Sequence[str]) -> subprocess.Popen[bytes]:
        try:
            return _Process(
                ["git", *arguments],
                cwd=self.folder,
                env={"PATH": os.environ.get("PATH", os.defpath), **ISOLATION, **self.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # If we are killed, the store stays locked until git has ended too.
                pass_fds=() if self.lock is None else (self.lock,),
                umask=0o077,
            )
        except FileNotFoundError as error:
            if error.filename == "git":
                raise TenterhookError("checkpoints need git, which is not on the PATH") from None
            raise

    def _finish(self, process: subprocess.Popen[bytes], data: bytes, ok: Sequence[int]) -> bytes:
        try:
            output, errors = process.communicate(data, timeout=self.deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise OutOfTimeError("git took too long") from None
        finally:
            _end(process)
        if process.returncode not in ok:
            cause = "; ".join(os.fsdecode(errors).splitlines()[:3]) or f"status {process.returncode}"
            raise TenterhookError(f"git failed: {cause}")
        return output


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def names_in(output: bytes) -> list[str]:
    """The fields of output that was asked for with `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


class Difference(NamedTuple):
    old_mode: str
    new_mode: str
    old_blob: str
    new_blob: str
    status: str


def differences_in(output: bytes) -> dict[str, Difference]:
    """The lines of a raw diff, by path."""
    fields = names_in(output)
    return {
        name: Difference(*summary[1:].split())
        for summary, name in zip(fields[::2], fields[1::2], strict=True)
    }


def only(names: Iterable[str]) -> list[str]:
    """Arguments that narrow a listing. With too many names, it is quicker to list everything."""
    wanted = list(names)
    return ["--", *wanted] if len(wanted) <= MOST_PATH_ARGUMENTS and "" not in wanted else []
