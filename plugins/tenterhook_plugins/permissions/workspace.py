"""Where a path leads: into the workspace, to scratch space, or elsewhere."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import cached_property

from tenterhook import PreToolUse
from tenterhook.shell._values import PLACEHOLDERS, REMOTE_HOME, Value, absolute, unresolved

PATH_MAX = 4096


class Place:
    """A path as it is spelt (`path`, absolute and normalised) and with symlinks resolved (`real`)."""

    def __init__(self, path: str, real: str, glob: bool, remote: bool) -> None:
        self.path = path
        self.real = real
        self.glob = glob
        self.remote = remote
        self.unresolved = unresolved(self.path)
        self.spellings = (self.path,) if self.path == self.real else (self.path, self.real)

    def may_be(self, path: str) -> bool:
        return path in self.spellings or (
            self.glob and any(glob_matches(each, path) for each in self.spellings)
        )


class Workspace:
    def __init__(self, event: PreToolUse, more_roots: list[str], secrets: list[str]) -> None:
        self.event = event
        self.cwd = os.path.abspath(event.cwd)
        self.home = os.path.abspath(os.path.expanduser("~"))
        self.project = os.path.abspath(event.project_dir)
        self.more_roots = [self.locate(root) for root in more_roots]
        self.more_secrets = secrets
        # Looked up at most once for a call, however many paths it names.
        self.guarded: list[str] = []
        self.tracked: dict[str, set[str] | None] = {}
        self._resolved: dict[str, str] = {}

    def place(self, value: Value, folder: str, remote: bool = False, follow: bool = True) -> Place:
        """Without `follow`, a symlink at the very end is the place itself."""
        path = real = absolute(value, folder)
        joined = os.path.join(folder, value)
        if not (remote or unresolved(path) or len(joined) > PATH_MAX):
            parent, name = os.path.split(joined)
            real = self._step(self._resolve(parent), name, follow)
        return Place(path, real, value.glob, remote)

    def with_real(self, paths: list[str]) -> list[str]:
        return list(dict.fromkeys([*paths, *(self.place(Value(path), self.cwd).real for path in paths)]))

    def _resolve(self, folder: str) -> str:
        """`os.path.realpath`, except that no folder is looked at twice."""
        below = []
        while folder not in self._resolved and folder.strip("/"):
            below.append(folder)
            folder = os.path.dirname(folder)
        real = self._resolved.get(folder, "/")
        for path in reversed(below):
            real = self._resolved[path] = self._step(real, os.path.basename(path), follow=True)
        return real

    @staticmethod
    def _step(real_folder: str, name: str, follow: bool) -> str:
        path = os.path.normpath(os.path.join(real_folder, name))
        return os.path.realpath(path) if follow and os.path.islink(path) else path

    def locate(self, setting: str) -> str:
        """A path from the settings, where a relative one starts at the project."""
        return os.path.normpath(os.path.join(self.project, os.path.expanduser(os.path.expandvars(setting))))

    @cached_property
    def roots(self) -> list[str]:
        return self.with_real([self.project, *self.more_roots])

    @cached_property
    def homes(self) -> list[str]:
        return [*self.with_real([self.home]), REMOTE_HOME]

    @cached_property
    def scratch(self) -> list[str]:
        return self.with_real(["/tmp"])

    def relative(self, place: Place) -> list[str] | None:
        """The path's names from the nearest workspace root down, or None when it is outside."""
        roots = [] if place.remote else [root for root in self.roots if within(place.real, root)]
        return place.real[len(max(roots, key=len)) :].strip("/").split("/") if roots else None

    def is_outside(self, place: Place) -> bool:
        """Whether it is surely neither in the workspace nor in /tmp."""
        known = place.real
        if place.unresolved:
            for placeholder in PLACEHOLDERS:
                known = known.partition(placeholder)[0]
            if any(f"{root}/".startswith(known) for root in self.roots + self.scratch):
                return False
        if self.relative(place) is not None:
            return False
        # A home folder that lies in /tmp, as in some containers, is no scratch space.
        at_home = any(within(known, home) for home in self.homes if home not in ("/", *self.scratch))
        return at_home or not any(within(known, folder) for folder in self.scratch)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def glob_matches(glob: str, path: str) -> bool:
    """As a shell matches: `*` passes neither a slash nor a leading dot. `**` passes any folders."""
    if len(glob) > PATH_MAX:
        return False
    head, deep, tail = glob.partition("/**/")
    names = path.split("/")
    if deep:
        depth = head.count("/") + 1
        return glob_matches(head, "/".join(names[:depth])) and fnmatchcase(
            "/".join(names[depth - 1 :]), f"*/{tail}"
        )
    patterns = glob.split("/")
    return len(patterns) == len(names) and all(
        name == pattern or (fnmatchcase(name, pattern) and (name[:1] != "." or pattern[:1] == "."))
        for pattern, name in zip(patterns, names, strict=True)
    )
