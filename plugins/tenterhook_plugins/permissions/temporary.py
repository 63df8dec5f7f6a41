"""Keeps track of what a coding client's session has made in the temporary folders, which is its to change.

Before a call we note which of the paths that it names are absent, and after it, which of those are there.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from tenterhook import PostToolUse, PostToolUseFailure, PreToolUse, ToolEvent
from tenterhook.files import canonical, find_checkout, fold
from tenterhook.hosts import clients
from tenterhook.shell import Access, Command
from tenterhook_plugins._calls import made_in_replay

from .branches import git_folders, global_values
from .memory import call_key, keep_latest, memory
from .workspace import Workspace, within

MAX_ENTRIES = 100_000  # in a folder that is searched for moved files
CLOCK_SLACK = 0.02  # the disk's clock ticks more coarsely than ours
# What these write may be older than the call, and may be a link.
COPIERS = {"cp", "rsync", "scp", "tar", "unzip", "7z", "wget", "gunzip", "bunzip2", "unxz"}
REMOVE_SOURCES = ("--remove-source-files", "--remove-files")
PATH_IN_TEXT = r"""(?<![\w/])/[^\s'"`,;:()]+"""
ANOTHER_REPOSITORY = r"(?i)work-?tree|git.dir|GIT_(INDEX|COMMON)"


class TemporaryFiles:
    """Says which temporary paths are the session's own, as one call finds them."""

    def __init__(self, event: ToolEvent, workspace: Workspace) -> None:
        self._event, self._workspace = event, workspace
        self._script = event.script
        self._scratchpad = _scratchpad(event)

    def owns(self, access: Access) -> bool:
        """Say whether all that an access changes was made by this session, or is new."""
        if access.remote or not access.known or not self._base(access.real) or not access.understood:
            return False
        paths = list(map(canonical, access.paths())) if access.glob else [access.real]
        if access.glob and self._has_moved_in(_fixed_part(access.real)):
            return False
        if access.action == "delete" and (self._may_make_links or self.top(access.real) in self._unnamed):
            reaches_in = access.glob or re.search(r"/\.?['\"]?(\s|$)", access.source)
            if not all(os.path.isdir(path if reaches_in else os.path.dirname(path)) for path in paths):
                return False  # the way there may lead through a link that is not there yet
        return all(map(self._owns_path, paths))

    def owns_repository(self, command: Command) -> bool:
        """Say whether a git command works on a repository that this session has made."""
        if command.family != "git" or None in command.folders:
            return False
        if re.search(ANOTHER_REPOSITORY, str(self._event.tool_input.get("command"))):
            return False
        if global_values(command, "-C") and not command.understood:
            return False
        for place in filter(None, git_folders(command)):
            checkout = find_checkout(place)
            # Without one yet, the call may copy a linked worktree there, which shares its repository.
            places = [checkout.root, checkout.common_dir] if checkout else [self.top(place) or place]
            if not all(map(self._owns_path, places)):
                return False
            if not checkout and any(os.path.isfile(f"{each}/.git") for each in self._script.reads()):
                return False
        return True

    def top(self, path: str) -> str | None:
        """Return the outermost path that the session has made, or this call makes, at or above a real one."""
        if not self._base(path):
            return None
        return next((top for top in (*self._made, *self._new) if within(path, top)), None)

    def before_call(self) -> None:
        """Note what a call that is about to run may make, and where it moves other files."""
        commands = self._script.commands()
        runs_mktemp = any(command.family == "mktemp" for command in commands)
        mentioned = self._named | self._mentioned(commands)
        if not (runs_mktemp or self._moved_now or any(map(self._base, mentioned))):
            return
        replaced = {top for top in self._made if top in self._named and self._owns_path(top)}
        # What is renamed within the session's own files stays as old as it is.
        sources = (self.top(each.real) for each in self._script.accesses if each.action == "move")
        now = time.time()
        since = min([now, *(self._made[top]["since"] for top in sources if top in self._made)])
        call: dict[str, Any] = {
            "started": now,
            "since": since,
            "paths": sorted(self._absent(mentioned) | replaced),
            "copies": any(command.family in COPIERS for command in commands),
        }
        if runs_mktemp:
            call["listed"] = {folder: _names_in(folder) for folder in self._folders}
        moved = {*self._made, *call["paths"]} if "/" in self._moved_now else self._moved_now
        gone = {*self._stored.get("moved", ())} - {*self._moved_before}
        with memory(self._event) as state:
            keep_latest(state.setdefault("making", {}), call_key(self._event), call)
            state["moved"] = sorted({*state.get("moved", ())} - gone | moved)

    def _mentioned(self, commands: Iterable[Command]) -> set[str]:
        """Return the real paths that programs may take their words for, as `/tmp/a` in `--out=/tmp/a`."""
        paths: set[str] = set()
        for command in commands:
            if not (command.read_only or command.remote):
                paths.update(os.path.join(command.cwd or "", word) for word in (".", *command.operands))
                paths.update(path for text in command.inputs for path in re.findall(PATH_IN_TEXT, text))
        return {canonical(path) for path in paths if path.startswith(tuple(self._workspace.tmp))}

    def _base(self, path: str) -> str | None:
        """Return the temporary folder that a real path lies below, unless it meets a workspace or a home."""
        base = next((folder for folder in self._folders if path.startswith(f"{folder}/")), None)
        if base is None:
            return None
        workspace = self._workspace
        homes = [home for home in workspace.homes if within(home, base)]
        kept = map(fold, [*workspace.roots, *workspace.worktrees, *homes])
        return None if any(within(fold(path), each) or within(each, fold(path)) for each in kept) else base

    @cached_property
    def _folders(self) -> list[str]:
        """The temporary folders, with the innermost first."""
        folders = set(map(canonical, self._workspace.tmp)) if is_tracked(self._event) else set()
        if self._scratchpad and not any(within(self._scratchpad, folder) for folder in folders):
            folders.add(os.path.dirname(self._scratchpad))
        return sorted(folders, key=len, reverse=True)

    @cached_property
    def _stored(self) -> dict[str, Any]:
        with memory(self._event) as state:
            return dict(state)

    @cached_property
    def _made(self) -> dict[str, dict[str, Any]]:
        """What the session has made, and is still the same file or folder."""
        made = {
            path: each for path, each in self._stored.get("made", {}).items() if _inode(path) == each["inode"]
        }
        return ({self._scratchpad: {"since": 0}} if self._scratchpad else {}) | made

    @cached_property
    def _named(self) -> set[str]:
        """The real paths that the call says it will write or create."""
        accesses = (each for each in self._script.accesses if each.known and not (each.remote or each.glob))
        named = {each.real for each in accesses if each.action in ("write", "edit", "touch")}
        return named.union(*map(_repositories_made_by, self._script.commands()))

    @cached_property
    def _new(self) -> set[str]:
        """The outermost absent paths that the call is about to create, or that a replayed session made."""
        return self._new_by_name | self._unnamed | set(filter(self._base, made_in_replay.get() or ()))

    @cached_property
    def _new_by_name(self) -> set[str]:
        """The outermost absent paths that the call says it will create."""
        return self._absent(self._named)

    @cached_property
    def _unnamed(self) -> set[str]:
        """The outermost absent paths that a program may create, in a way that we cannot see."""
        deleting = {access.command for access in self._script.accesses if access.action == "delete"}
        programs = [command for command in self._script.commands() if command not in deleting]
        return self._absent(self._mentioned(programs)) - self._new_by_name

    def _absent(self, paths: set[str]) -> set[str]:
        tops = set()
        for path in paths:
            if self._base(path) and not os.path.lexists(path):
                while not os.path.lexists(os.path.dirname(path)):
                    path = os.path.dirname(path)
                if self._base(path) and not any(within(path, top) for top in self._made):
                    tops.add(path)
        return tops

    @cached_property
    def _may_make_links(self) -> bool:
        return any(
            command.family in ("ln", "mv", *COPIERS) or _repositories_made_by(command)
            for command in self._script.commands()
        )

    @cached_property
    def _linked_now(self) -> list[str]:
        """Where the call makes links, which cannot be followed yet."""
        links = (each for each in self._script.accesses if each.command and each.command.family == "ln")
        return [_fixed_part(each.real) if each.known else "/" for each in links]

    @cached_property
    def _moved_before(self) -> list[str]:
        """Where earlier calls put files that are not the session's, unless all of that place is gone."""
        moved = self._stored.get("moved", ())
        return [path for path in moved if not any(within(path, top) for top in self._new)]

    @cached_property
    def _moved_now(self) -> set[str]:
        """Where the call puts files that are not the session's. The root stands for an unknown place."""
        places: set[str] = set()
        moves: dict[Command, list[Access]] = {each: [] for each in self._script.commands() if _moves(each)}
        for access in self._script.accesses:
            if access.command and access.command in moves:
                moves[access.command].append(access)
        for command, accesses in moves.items():
            sources = [each for each in accesses if each.action in ("move", "read")]
            if sources and all(self._is_plainly_own(each, places) for each in sources):
                continue
            written = [each for each in accesses if each.action == "write"]
            places |= {_fixed_part(each.real) if each.known else "/" for each in written}
            if not accesses and not command.dry_run:  # as for `xargs mv`
                places.add("/")
        return {place for place in places if place == "/" or self._base(place)}

    def _is_plainly_own(self, source: Access, moved_now: set[str]) -> bool:
        if source.temporary:
            return True
        path = _fixed_part(source.real)
        moved = [*self._moved_before, *moved_now]
        is_mixed = any(within(path, each) or within(each, path) for each in moved)
        return source.known and not is_mixed and self._is_made_here(path)

    def _has_moved_in(self, path: str) -> bool:
        moved = [*self._moved_before, *self._moved_now, *self._linked_now]
        return any(within(path, each) or within(each, path) for each in moved)

    def _owns_path(self, path: str) -> bool:
        return bool(self._base(path)) and not self._has_moved_in(path) and self._is_made_here(path)

    def _is_made_here(self, path: str) -> bool:
        top = self.top(path)
        if top is None or top not in self._made:
            return top is not None
        # A script or the person may have moved something in too. That keeps its time of last change.
        since, copying = self._made[top]["since"] - CLOCK_SLACK, self._stored.get("copying", ())
        try:
            for count, status in enumerate(_statuses(path)):
                is_copy = any(start - CLOCK_SLACK <= status.st_ctime <= end for start, end in copying)
                has_twin = count > 0 and stat.S_ISREG(status.st_mode) and status.st_nlink > 1
                if count > MAX_ENTRIES or (status.st_mtime < since and not (is_copy or has_twin)):
                    return False
        except OSError:
            return False
        return True


def is_tracked(event: ToolEvent) -> bool:
    """Say whether the call is a coding client's."""
    return event.host in clients()


def before_call(event: PreToolUse, workspace: Workspace) -> None:
    if not event.script.read_only and is_tracked(event):
        TemporaryFiles(event, workspace).before_call()


def after_call(event: PostToolUse | PostToolUseFailure, state: dict[str, Any]) -> None:
    """Look at what a call has made."""
    call = state.get("making", {}).pop(call_key(event), None)
    if call is None:
        return
    made = state.setdefault("made", {})
    paths = list(call["paths"])
    for folder, before in call.get("listed", {}).items():
        # Other programs make files there too, so the call must have printed the name.
        paths += [f"{folder}/{name}" for name in {*_names_in(folder)} - {*before} if name in event.output]
    for path in paths:
        if inode := _inode(path):
            since = min(call["since"], made.get(path, call)["since"])
            keep_latest(made, path, {"inode": inode, "since": since})
    for path in [path for path in made if not os.path.lexists(path)]:
        del made[path]
    if call["copies"]:
        state["copying"] = [*state.get("copying", ())[-100:], (call["started"], time.time())]


def _scratchpad(event: ToolEvent) -> str | None:
    """Return the folder that the client has made for this session."""
    folder = event.metadata.get("scratchpad_dir")
    is_usable = isinstance(folder, str) and os.path.isabs(folder) and is_tracked(event)
    return canonical(str(folder)) if is_usable else None


def _moves(command: Command) -> bool:
    is_git_mv = command.family == "git" and command.operands[:1] == ("mv",)
    return not command.remote and (command.family == "mv" or is_git_mv or command.has(*REMOVE_SOURCES))


def _repositories_made_by(command: Command) -> set[str]:
    """Return where `git init` or `git clone` may put a repository."""
    if command.family != "git" or command.operands[:1] not in (("init",), ("clone",)) or not command.cwd:
        return set()
    last = command.operands[-1]
    names = [last, os.path.basename(last.rstrip("/")).removesuffix(".git")]
    folder = os.path.join(command.cwd, *global_values(command, "-C"))
    return {canonical(os.path.join(folder, name)) for name in names if command.understood}


def _fixed_part(path: str) -> str:
    """Return a path up to its first name with a wildcard."""
    return re.sub(r"(?s)/[^/]*[*?[].*", "", path) or "/"


def _inode(path: str) -> int | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino if status.st_uid == os.geteuid() else None


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _statuses(path: str) -> Iterator[os.stat_result]:
    """Yield the status of a path and of all below it, without following links."""
    pending = [path] if os.path.lexists(path) else []
    while pending:
        status = os.lstat(path := pending.pop())
        yield status
        if stat.S_ISDIR(status.st_mode):
            pending += (f"{path}/{name}" for name in os.listdir(path))
