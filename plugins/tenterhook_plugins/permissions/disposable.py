"""Which paths are build output or caches that can be made again."""

from __future__ import annotations

import os

from tenterhook.files import fold
from tenterhook.shell import Access

from .git import ask_git
from .workspace import Workspace

NAMES = {"node_modules", "dist", "build", "_build", "target", "coverage", "htmlcov", "venv", ".venv", ".tox"}
NAMES |= {".next", "__pycache__"}
SUFFIXES = (".egg-info", ".pyc")
CACHE = "_cache"  # the end of a hidden folder's name


def is_disposable(access: Access, workspace: Workspace) -> bool:
    tracked = _tracked_near(access.real, workspace)
    if tracked is None:
        return False
    return not any(map(access.may_be, tracked)) if access.glob else fold(access.real) not in tracked


def kind_of_leftover(path: str, workspace: Workspace) -> str | None:
    """Whether it is "disposable", or only "doubtful": a script named build, or a new file among sources."""
    tracked = _tracked_near(path, workspace)
    if tracked is None or fold(path) in tracked:
        return None
    for name in reversed(workspace.names_below_root(path) or ()):
        is_script = name in NAMES and os.path.isfile(path)
        if _is_disposable_name(name) and fold(path) not in tracked and not is_script:
            return "disposable"
        path = os.path.dirname(path)
    return "doubtful"


def _is_disposable_name(name: str) -> bool:
    # A wildcard is matched as text: `*.pyc` is disposable, while `*` and `build*` are not.
    return name in NAMES or name.endswith(SUFFIXES) or (name.startswith(".") and name.endswith(CACHE))


def _tracked_near(path: str, workspace: Workspace) -> set[str] | None:
    """What git tracks under such names. None if the path has no such name, or git cannot tell us."""
    if not any(map(_is_disposable_name, workspace.names_below_root(path) or ())):
        return None
    checkout = workspace.checkout_of(os.path.dirname(path))
    if checkout is None:
        return set()
    if checkout.root not in workspace.tracked:
        workspace.tracked[checkout.root] = _tracked_disposables(checkout.root)
    return workspace.tracked[checkout.root]


def _tracked_disposables(checkout: str) -> set[str] | None:
    """List the files and the folders above them, also folded: git may spell them unlike the disk."""
    names = (*NAMES, *(f"*{suffix}" for suffix in SUFFIXES), f".*{CACHE}")
    specs = [f":(glob,icase)**/{name}{below}" for name in names for below in ("", "/**")]
    listing = ask_git(checkout, "ls-files", "-z", "--", *specs)
    if listing is None:
        return None
    found: set[str] = set()
    for name in filter(None, listing.split("\0")):
        path = os.path.join(checkout, name)
        while path not in found:
            found.add(path)
            path = os.path.dirname(path)
    return found | {fold(path) for path in found}
