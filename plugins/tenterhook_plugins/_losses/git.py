"""Asks git questions, untouched by the person's config and environment, and runs no program of theirs."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence

from tenterhook import TenterhookError

ISOLATION = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks
    "LC_ALL": "C",
}
# A repository's config may name programs, which must not run on our account, and more files to ignore.
OVERRIDES = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.excludesFile": os.devnull}
MAX_SECONDS = 600  # a deadline may be infinite, which a timeout may not


class GitError(TenterhookError):
    """git is missing, failed or took too long."""


class Git:
    """Runs git in one folder until `deadline`, on the monotonic clock. `settings` override its config."""

    def __init__(self, folder: str, deadline: float, settings: Mapping[str, str] | None = None) -> None:
        self._folder = folder
        self._deadline = deadline
        config = {**OVERRIDES, **(settings or {})}
        self._environment = {"PATH": os.environ.get("PATH", os.defpath), **ISOLATION}
        self._environment["GIT_CONFIG_COUNT"] = str(len(config))
        for number, (key, value) in enumerate(config.items()):
            self._environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}

    def run(self, *arguments: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> bytes:
        """Return git's output. `ok` lists the exit statuses that are no failure."""
        if time.monotonic() >= self._deadline:
            raise GitError("git took too long")
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self._folder,
                env=self._environment,
                input=stdin,
                capture_output=True,
                timeout=min(self._deadline - time.monotonic(), MAX_SECONDS),
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise GitError("git took too long") from None
        except (OSError, ValueError) as error:
            raise GitError(f"git could not be run: {error}") from None
        if done.returncode not in ok:
            cause = "; ".join(os.fsdecode(done.stderr).splitlines()[:3]) or f"status {done.returncode}"
            raise GitError(f"git failed: {cause}")
        return done.stdout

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
