"""Which paths are build output or caches that can be made again."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

from .workspace import Place, Workspace

NAMES = {"node_modules", "dist", "build", "_build", "target", "coverage", "htmlcov", "venv", ".venv", ".tox"}
NAMES |= {".next", "__pycache__"}
PATTERNS = (".*_cache", "*.egg-info", "*.pyc")
GIT_TIMEOUT_SECONDS = 5


def is_disposable(place: Place, workspace: Workspace) -> bool:
    # A wildcard is matched as text: `*.pyc` is disposable, while `*` and `build*` are not.
    names = workspace.relative(place) or []
    if not any(name in NAMES or any(fnmatchcase(name, each) for each in PATTERNS) for name in names):
        return False
    repository = _repository(os.path.dirname(place.real))
    if repository is None:
        return True
    if repository not in workspace.tracked:
        workspace.tracked[repository] = _tracked_disposables(repository)
    tracked = workspace.tracked[repository]
    if tracked is None:
        return False
    return not any(map(place.may_be, tracked)) if place.glob else place.real not in tracked


def _repository(folder: str) -> str | None:
    while not any(os.path.isfile(os.path.join(folder, marker)) for marker in (".git/index", ".git")):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def _tracked_disposables(repository: str) -> set[str] | None:
    """The files and every folder above them, or None when git cannot tell us."""
    import subprocess

    specs = [f":(glob)**/{name}{below}" for name in (*NAMES, *PATTERNS) for below in ("", "/**")]
    # A repository's own config could name an fsmonitor program, which must not run on our account.
    command = ["git", "-C", repository, "-c", "core.fsmonitor=false", "ls-files", "-z", "--", *specs]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        listing = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=GIT_TIMEOUT_SECONDS,
            env=environment,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    found: set[str] = set()
    for name in filter(None, listing.split(b"\0")):
        path = os.path.join(repository, os.fsdecode(name))
        while path not in found:
            found.add(path)
            path = os.path.dirname(path)
    return found
