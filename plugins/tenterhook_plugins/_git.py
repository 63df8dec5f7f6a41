"""Asks git questions that change nothing, and keeps it from running the programs in its config."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterable, Sequence
from functools import partial

from tenterhook import TenterhookError
from tenterhook_plugins._lookups import look_up

GIT_TIMEOUT_SECONDS = 5
MAX_SECONDS = 600  # a deadline may be infinite, which a timeout may not
NO_PROGRAMS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "LC_ALL": "C",
}


class GitError(TenterhookError):
    """git is missing, failed or took too long."""


class GitTimeoutError(GitError):
    """git took too long."""


class Git:
    """Runs git in one folder until `deadline`, on the monotonic clock.

    The person's own config and environment count only if it is `personal`. Unless it is `online`, a partial
    clone does not fetch what it lacks.
    """

    def __init__(self, folder: str, deadline: float, *, personal: bool = False, online: bool = False) -> None:
        self._deadline, self._personal = deadline, personal
        self._command: tuple[str, ...] = ("git", "-C", folder, "--no-optional-locks", *NO_PROGRAMS)
        self._variables = {} if online else {"GIT_ALLOW_PROTOCOL": ""}
        if not personal:
            self._command += ("-c", f"core.excludesFile={os.devnull}")
            self._variables |= ISOLATION

    def switch_off_filters(self) -> None:
        """Keep git from running a filter, as it does to compare a file whose times leave doubt."""
        keys = self.fields("config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1))
        self._variables["GIT_CONFIG_COUNT"] = str(len(keys))  # `-c` cannot name a filter that has a `=`
        for number, key in enumerate(keys):
            self._variables[f"GIT_CONFIG_KEY_{number}"] = key
            self._variables[f"GIT_CONFIG_VALUE_{number}"] = "false" if key.endswith(".required") else ""

    def run(self, *arguments: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        """Return git's output. `ok` lists the exit statuses that are no failure."""
        command = (*self._command, *arguments)
        done = look_up((command, stdin, *self._variables.items()), partial(self._start, command, stdin))
        if done.returncode not in ok:
            cause = "; ".join(os.fsdecode(done.stderr).splitlines()[:3]) or f"status {done.returncode}"
            raise GitError(f"git failed: {cause}")
        return done.stdout

    def _start(self, command: Sequence[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        if (seconds := min(self._deadline - time.monotonic(), MAX_SECONDS)) <= 0:
            raise GitTimeoutError("git took too long")
        if self._personal:
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        else:
            inherited = {"PATH": os.environ.get("PATH", os.defpath)}
        try:
            return subprocess.run(
                command, env=inherited | self._variables, input=stdin, capture_output=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise GitTimeoutError("git took too long") from None
        except (OSError, ValueError) as error:
            raise GitError(f"git could not be run: {error}") from None

    def fields(self, *arguments: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> list[str]:
        """Return the fields of output that is asked for with `-z`."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok)).split("\0")[:-1]

    def ignored(self, names: Iterable[str]) -> set[str]:
        """Return those of the names that match an ignore rule, whether or not they are tracked or exist."""
        listing = b"".join(b"./%s\0" % os.fsencode(name) for name in names)  # `./` disarms a leading colon
        if not listing:
            return set()
        found = self.fields("check-ignore", "-z", "--no-index", "--stdin", stdin=listing, ok=(0, 1))
        return {name.removeprefix("./") for name in found}


def ask_git(
    folder: str, *arguments: str, stdin: str = "", seconds: float = GIT_TIMEOUT_SECONDS
) -> str | None:
    """Return what git prints under the person's own config, or None if it fails."""
    git = Git(folder, time.monotonic() + seconds, personal=True)
    try:
        return os.fsdecode(git.run(*arguments, stdin=os.fsencode(stdin)))
    except GitError:
        return None
