"""Questions to the project's own repository, which we read and never write."""

from __future__ import annotations

import os

from tenterhook import TenterhookError
from tenterhook.files import find_checkout

from .git import Git, names_in

# A repository's config may name programs, which must not run on our account, and more files to ignore.
OVERRIDES = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.excludesFile": os.devnull}


def project_git(folder: str, deadline: float, overrides: dict[str, str] | None = None) -> Git:
    settings = OVERRIDES | (overrides or {})
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return Git(folder, deadline, variables)


def index_stamp(folder: str) -> str | None:
    """Text that changes whenever the index of the repository around `folder` does. None without one."""
    if (checkout := find_checkout(folder)) is None:
        return None
    try:
        status = os.stat(os.path.join(checkout.git_dir, "index"))
    except OSError:
        return None
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def tracked_but_ignored(root: str, deadline: float) -> list[str]:
    try:
        listing = project_git(root, deadline).run(
            "ls-files", "-z", "-ci", "--exclude-per-directory=.gitignore"
        )
    except TenterhookError:  # a broken repository is a plain folder
        return []
    return names_in(listing)
