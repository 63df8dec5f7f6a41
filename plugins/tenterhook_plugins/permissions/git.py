"""What we ask of git. Nothing here changes a repository."""

from __future__ import annotations

import os

from tenterhook.shell import Command

TIMEOUT_SECONDS = 5


def ask_git(folder: str, *arguments: str) -> str | None:
    """What git prints, or None when it fails."""
    import subprocess

    # A repository's own config could name an fsmonitor program, which must not run on our account.
    command = ["git", "-C", folder, "-c", "core.fsmonitor=false", *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=TIMEOUT_SECONDS,
            env=environment,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


def global_values(command: Command, option: str) -> list[str]:
    """git's own `-C` and `-c` come before the subcommand, which may have options of the same names."""
    args = command.args
    before = args[: args.index(command.operands[0])] if command.operands else args
    return [value for name, value in zip(before, args[1:], strict=False) if name == option]
