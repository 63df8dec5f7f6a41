"""Says what a deletion or a discard would really cost, by the rules that checkpoints go by."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence

from tenterhook.files import canonical, fold
from tenterhook.shell import Access, Command, Script
from tenterhook_plugins._losses.disposable import DISPOSABLE, classify, has_known_name, is_cache_name
from tenterhook_plugins._losses.promise import discards_in

from .workspace import GIT_TIMEOUT_SECONDS, Workspace, ask_git


def disposable(deletions: Sequence[Access], workspace: Workspace) -> set[Access]:
    """Return the deletions that take only caches, and build output that git ignores or that is absent."""
    found = set()
    places: dict[Access, list[list[str]]] = {}
    for access in deletions:
        if not access.known or not workspace.holds(access):
            continue
        names = list(filter(has_known_name, workspace.names_below_root(access.real) or ()))
        if not access.glob:
            places[access] = [_with_folders_above(access.real, workspace)]
        elif not names:  # a wildcard is matched as text: `*.pyc` may be disposable, while `*` is not
            continue
        elif any(map(is_cache_name, names)) or not access.understood:
            if _spares_work(access, names, workspace):
                found.add(access)
        else:
            places[access] = [_with_folders_above(path, workspace) for path in access.paths()]

    candidates = {path for each in places.values() for chain in each for path in chain}
    kinds = classify(candidates, time.monotonic() + GIT_TIMEOUT_SECONDS)
    fine = {path for path in candidates if kinds.get(path) == DISPOSABLE or _is_absent_output(path)}
    return found | {access for access, each in places.items() if not any(map(fine.isdisjoint, each))}


def _with_folders_above(path: str, workspace: Workspace) -> list[str]:
    """List a path, with its links resolved, and the folders between it and the workspace's root."""
    path = os.path.join(canonical(os.path.dirname(path)), os.path.basename(path))
    depth = len(list(filter(None, workspace.names_below_root(path) or ())))
    return [path.rsplit("/", above)[0] for above in range(depth)]


def _is_absent_output(path: str) -> bool:
    return has_known_name(os.path.basename(path)) and not os.path.lexists(path)


def _spares_work(access: Access, names: list[str], workspace: Workspace) -> bool:
    """Ask git, without a search of our own, whether a wildcard finds only caches or what is ignored."""
    is_cache = any(map(is_cache_name, names))
    checkout = workspace.checkout_of(os.path.dirname(access.real))
    if checkout is None:
        return is_cache
    options = () if is_cache else ("--others", "--exclude-standard")
    specs = [f":(glob,icase)**/{name}{below}" for name in names for below in ("", "/**")]
    listing = ask_git(checkout.root, "ls-files", "-z", "--cached", *options, "--", *specs)
    if listing is None:
        return False
    files = (f"{checkout.root}/{name}" for name in listing.split("\0")[:-1])
    work = {file.rsplit("/", above)[0] for file in files for above in range(file.count("/"))}
    return not any(map(access.may_be, work | set(map(fold, work))))  # git may spell them unlike the disk


def discarded(script: Script, watched_in: Callable[[str], list[str]]) -> Iterator[tuple[Command, str]]:
    """Yield each watched path that one of git's discards would take. `watched_in` lists those at a path."""
    for command, discard in discards_in(script, time.monotonic() + GIT_TIMEOUT_SECONDS):
        for path in (watched for each in discard.paths for watched in watched_in(each)):
            if not (discard.spares_ignored and _is_all_ignored(path)):
                yield command, path


def _is_all_ignored(path: str) -> bool:
    """Say whether `git clean` spares all at a path, by the person's own ignore rules too."""
    folder, name = os.path.split(path)
    return ask_git(folder, "ls-files", "--others", "--exclude-standard", "--", f":(literal){name}") == ""
