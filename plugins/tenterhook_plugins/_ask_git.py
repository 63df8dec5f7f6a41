"""Asks git questions under the person's own config. `_losses.git` asks without it."""

import os
import subprocess

from tenterhook_plugins._lookups import disk_lookup

GIT_TIMEOUT_SECONDS = 5


@disk_lookup
def ask_git(
    folder: str, *arguments: str, stdin: str = "", seconds: float = GIT_TIMEOUT_SECONDS, offline: bool = False
) -> str | None:
    """Run a git command that changes nothing. Return what it prints, or None if it fails.

    With `offline`, a partial clone does not fetch what it lacks.
    """
    # A repository's own config could name an fsmonitor program, which must not run on our account.
    command = ["git", "-C", folder, "-c", "core.fsmonitor=false", *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    if offline:
        environment["GIT_NO_LAZY_FETCH"] = "1"
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(stdin),
            capture_output=True,
            check=True,
            timeout=seconds,
            env=environment,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)
