"""Says what can be made again: checkpoints leave it out, and the gate lets it be deleted unasked."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from tenterhook.files import find_checkout, fold
from tenterhook_plugins._git import Git, GitError

DISPOSABLE = "disposable"
MARKED = "marked"
"""A tool made the folder, but git does not ignore it, so somebody may keep work there."""

OUTPUT_NAMES = {"node_modules", "dist", "build", "_build", "target", "coverage", "htmlcov"}
OUTPUT_NAMES |= {"venv", ".venv", ".tox", ".next"}
# npm, pnpm and Yarn leave the last four in node_modules.
CACHE_MARKERS = {"CACHEDIR.TAG", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"}
MARKERS = {*CACHE_MARKERS, "pyvenv.cfg", "CMakeCache.txt"}
REPOSITORY_NAMES = {".git", ".hg", ".jj", ".svn", ".bzr", ".sl", ".pijul", "_darcs"}
MAX_PATH_ARGUMENTS = 200


def has_known_name(name: str) -> bool:
    """Say whether build output or a cache goes by this name."""
    return name in OUTPUT_NAMES or name.endswith(".egg-info") or is_cache_name(name)


def is_cache_name(name: str) -> bool:
    is_hidden_cache = name.startswith(".") and name.endswith("_cache")
    return is_hidden_cache or name == "__pycache__" or name.endswith(".pyc")


def classify(paths: Iterable[str], deadline: float) -> dict[str, str]:
    """Return DISPOSABLE or MARKED for each of these real paths that is so.

    A cache is disposable, and so is a folder that git ignores if it has a known name or a marker. Nothing is
    where git tracks a file or fails to answer, nor is a repository.
    """
    by_root: dict[str | None, dict[str, bool]] = defaultdict(dict)
    marked = set()
    for path in paths:
        name, is_link = os.path.basename(path), os.path.islink(path)
        is_folder = os.path.isdir(path) and not is_link
        inside = _present(path, MARKERS) if is_folder else set()
        is_named = has_known_name(name) and (is_folder or is_link or _is_pyc(path))
        if not (inside or is_named) or (is_folder and _present(path, REPOSITORY_NAMES)):
            continue
        if inside:
            marked.add(path)
        checkout = find_checkout(os.path.dirname(path))
        # A link holds nobody's work, so it counts as a cache does.
        is_cache = is_link or is_cache_name(name) or not inside.isdisjoint(CACHE_MARKERS)
        by_root[checkout.root if checkout else None][path] = is_cache

    kinds = {}
    for root, caches in by_root.items():
        with suppress(GitError):
            tracked, ignored = _ask_git(root, caches, deadline) if root else ((), ())
            for path in caches.keys() - tracked:
                if caches[path] or path in ignored:
                    kinds[path] = DISPOSABLE
                elif path in marked:
                    kinds[path] = MARKED
    return kinds


def _is_pyc(path: str) -> bool:
    return path.endswith(".pyc") and os.path.isfile(path)


def _present(folder: str, names: set[str]) -> set[str]:
    return {name for name in names if os.path.lexists(f"{folder}/{name}")}


def _ask_git(root: str, is_cache: dict[str, bool], deadline: float) -> tuple[set[str], set[str]]:
    """Return the paths in which git tracks something, and those in which it ignores everything."""
    git = Git(root, deadline)
    paths = {os.path.relpath(path, root): path for path in is_cache}
    tracked = _with_listed_files(git, paths, "--cached")
    # Asking about a new file in the folder also finds one that ignores itself, as a virtualenv may.
    probes = {f"{name}/new-file": name for name in paths.keys() - tracked if not is_cache[paths[name]]}
    ignored = {probes[probe] for probe in git.ignored(probes)}
    ignored -= _with_listed_files(git, ignored, "--others", "--exclude-standard")
    return {paths[name] for name in tracked}, {paths[name] for name in ignored}


def _with_listed_files(git: Git, names: Collection[str], *options: str) -> set[str]:
    """Return the names at or below which `git ls-files` lists something, however it spells them."""
    if not names:
        return set()
    wanted = [f":(literal,icase){name}" for name in names] if len(names) <= MAX_PATH_ARGUMENTS else []
    listed: set[str] = set()
    for name in map(fold, git.fields("ls-files", "-z", *options, "--", *wanted)):
        while name and name not in listed:
            listed.add(name)
            name = name.rpartition("/")[0]
    return {name for name in names if fold(name) in listed}
