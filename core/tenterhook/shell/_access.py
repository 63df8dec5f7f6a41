"""Something that a call does to a path."""

from __future__ import annotations

import os
from functools import cached_property

from tenterhook.shell._command import Command
from tenterhook.shell._disk import Disk
from tenterhook.shell._effect import Effect
from tenterhook.shell._globs import on_disk, wildcards_match
from tenterhook.shell._values import (
    ELSEWHERE,
    PATH_MAX,
    REMOTE_HOME,
    REMOTE_ROOT,
    REMOTE_START,
    TEMPORARY,
    absolute,
    marked,
    unresolved,
)


class Access:
    """One path, and what is done to it. Where a `cd` may fail, there is an access for each folder."""

    action: str
    """`read`, `write`, `edit` (in place), `delete`, `move` (away), `touch` (and mkdir) or `chmod`."""
    path: str
    """Absolute, unless its start is `UNKNOWN` or it is remote and starts at `~` or `.`."""
    recursive: bool
    """Whether all below the path is meant too."""
    glob: bool
    """Whether the wildcards in the path are live."""
    known: bool
    """Whether all of the path could be worked out. The rest is `UNKNOWN`."""
    temporary: bool
    """Whether it is, or lies in, what `mktemp` made in this script."""
    remote: bool
    """Whether it is on another machine or in a container."""
    expected: bool = True
    """False if the path is reached only when a `cd` fails."""
    guessed: bool = False
    """Whether the command that does it is a guess."""
    source: str
    """The command or the redirection, as it was written."""
    command: Command | None
    """None for a redirection or a file tool."""
    text: str
    """What is known of the text that is written, or of an edit's script or strings."""

    def __init__(
        self, effect: Effect, folder: str, remote: bool, source: str, command: Command | None, disk: Disk
    ) -> None:
        path = absolute(effect.path, folder)
        self.action = effect.action
        self.recursive = effect.recursive
        self.glob = effect.path.glob
        self.remote = remote or ELSEWHERE in path
        self.temporary = TEMPORARY in path and not unresolved(path)
        self.known = TEMPORARY not in path and not unresolved(path)
        self.path = marked(_as_seen_there(path))
        self.source = source
        self.command = command
        self.text = marked("\n".join(effect.change[1:]))
        self._effect = effect
        self._joined = os.path.join(folder, effect.path)
        self._disk = disk

    def __repr__(self) -> str:
        return f"<Access {self.action} {self.path!r}>"

    @cached_property
    def real(self) -> str:
        """Where the program ends up by following symlinks. `rm` and `mv` don't follow the last."""
        if self.remote or not self.known or len(self._joined) > PATH_MAX:
            return self.path
        return self._disk.resolve(self._joined, self._effect.follows_link)

    @cached_property
    def _found(self) -> tuple[list[str], bool]:
        return on_disk(self.path, self._disk.listing) if self.glob else ([], True)

    @property
    def understood(self) -> bool:
        """Whether it is known, and the search for what its wildcards stand for got to its end."""
        return self.known and (self.remote or self._found[1])

    def paths(self, glob: str | None = None) -> tuple[str, ...]:
        """The local paths meant, or those that match a glob. As in a shell, an idle wildcard stays."""
        if self.remote or not self.known:
            return ()
        found, complete = self._found
        paths = found if found and complete else [*found, self.path]
        if glob is None:
            return tuple(paths)
        wanted = self._disk.glob(glob)
        sweeping = self.recursive and self.action != "read"
        whole = self.recursive or self.action in ("read", "write")
        return tuple(
            path
            for path in paths
            if any(wanted.matches(each, whole=whole, sweeping=sweeping) for each in {path, self._real(path)})
        )

    def within(self, glob: str) -> bool:
        """Whether all that is meant surely matches a glob, wherever symlinks lead."""
        if self.remote or not self.understood:
            return False
        wanted = self._disk.glob(glob)
        return all(wanted.matches(self._real(path), whole=self.recursive) for path in self.paths())

    def _real(self, path: str) -> str:
        return self.real if path == self.path else self._disk.resolve(path, follow_last=True)

    def may_be(self, path: str) -> bool:
        """Whether this absolute path is the one meant, by either spelling or through the wildcards."""
        spellings = {self.path, self.real}
        return path in spellings or (self.glob and any(wildcards_match(each, path) for each in spellings))

    def result(self, before: str) -> str | None:
        """The text of a file that held `before`, afterwards. None if that cannot be worked out."""
        kind, *texts = self._effect.change or ("unknown",)
        if kind in ("replace", "append") and not unresolved(texts[0]):
            return texts[0] if kind == "replace" else before + texts[0]
        if kind != "edit":
            return None
        after = before
        for old, new in zip(texts[::2], texts[1::2], strict=True):
            if old not in after:
                return None
            after = after.replace(old, new) if old else after + new
        return after


def _as_seen_there(path: str) -> str:
    if not path.startswith(f"/{ELSEWHERE}"):
        return path
    if path.startswith(REMOTE_HOME):
        return "~" + path.removeprefix(REMOTE_HOME)
    if path.startswith(REMOTE_ROOT):
        return path.removeprefix(REMOTE_ROOT) or "/"
    if path.startswith(REMOTE_START):
        return "." + path.removeprefix(REMOTE_START)
    if path.startswith(os.path.dirname(REMOTE_START)):
        return os.path.relpath(path, REMOTE_START)
    return path.removeprefix(f"/{ELSEWHERE}") or "/"
