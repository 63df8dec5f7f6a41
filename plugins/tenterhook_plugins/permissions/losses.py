"""Says what a deletion or a discard would really cost, by the rules that checkpoints go by."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from tenterhook.files import canonical, fold
from tenterhook.shell import Access, Command, Script
from tenterhook_plugins._git import GIT_TIMEOUT_SECONDS, ask_git
from tenterhook_plugins._losses.disposable import DISPOSABLE, classify, has_known_name, is_cache_name
from tenterhook_plugins._losses.promise import committed_files, discards_in, without_links_above

from .workspace import Workspace

MAX_FILES_COUNTED = 1_000
COUNTING_SECONDS = 1
COMMITTED = "committed and unchanged, so git could bring it back"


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
    path = without_links_above(path)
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


def cost(access: Access) -> str:
    """Say in a few words how many files a deletion would cost."""
    if access.action != "delete" or "/**/" in access.path:  # repeating a `find` would take too long
        return ""
    paths = access.paths()
    if paths and not access.glob:
        paths = (access.real,)
    seen = list(islice(_walk(paths, access.recursive), MAX_FILES_COUNTED))
    files = list(filter(None, seen))
    if not files:
        return ""
    # A repository that goes too brings nothing back, so only the one around the paths is asked.
    around = f"{canonical(os.path.commonpath(paths))}/" if len(paths) > 1 else without_links_above(paths[0])
    committed = committed_files(around, time.monotonic() + COUNTING_SECONDS)
    lost = sum(without_links_above(file) not in committed for file in files)
    is_all = len(seen) < MAX_FILES_COUNTED
    if not lost:
        return COMMITTED if is_all else ""
    return f"{'' if is_all else 'at least '}{lost:,} {'file' if lost == 1 else 'files'} would be lost"


def _walk(paths: tuple[str, ...], recursive: bool) -> Iterator[str]:
    """Yield each file's path, and an empty text for each folder, so that the caller can stop a long walk."""
    pending = list(paths)
    while pending:  # `os.walk` recurses before Python 3.12
        path = pending.pop()
        if os.path.islink(path) or not os.path.isdir(path):
            yield path if os.path.lexists(path) else ""
        elif recursive:
            yield ""
            with suppress(OSError), os.scandir(path) as entries:
                pending += (entry.path for entry in islice(entries, MAX_FILES_COUNTED))


def keeps_every_commit(command: Command, script: Script) -> bool:
    """Say whether a `git branch -D` deletes only branches whose commits are all on one that stays."""
    if not _deletes_branches(command) or command.wrapper or len(command.folders) != 1 or not command.cwd:
        return False
    commands = script.commands()
    if command not in commands or not command.source.startswith("git "):
        return False
    # Any other command could first add a commit to the branch, or take one from those that stay.
    for earlier in commands[: commands.index(command)]:
        switches = earlier.family == "git" and earlier.args[:-1] in (("checkout",), ("switch",))
        if not (earlier.read_only or earlier.program == "cd" or switches or _deletes_branches(earlier)):
            return False
    deleted = [name for each in commands if _deletes_branches(each) for name in each.operands[1:]]
    going = {f"refs/heads/{name}" for name in deleted}
    # Each must be spelt as git lists it, or it would not be left out of those that stay.
    if not going <= set((ask_git(command.cwd, "for-each-ref", "--format=%(refname)", *going) or "").split()):
        return False
    excluded = [f"--exclude={name}" for name in deleted]
    return ask_git(command.cwd, "rev-list", "-1", *going, "--not", *excluded, "--branches", "--remotes") == ""


def _deletes_branches(command: Command) -> bool:
    options = {word for word in command.args if word.startswith("-")}
    is_plain = command.family == "git" and command.args[:1] == ("branch",) and command.understood
    known = {"-D", "-d", "--delete", "-f", "--force", "-df", "-fd", "-q", "--quiet"}
    return is_plain and command.has("-D", "-d", "--delete") and options <= known and len(command.operands) > 1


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
