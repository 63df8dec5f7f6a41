"""Matches paths against the globs of `.gitignore`, and looks up a shell's wildcards on the disk."""

from __future__ import annotations

import os
import re
import sys
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from tenterhook._errors import ON_WINDOWS, TenterhookError
from tenterhook.files import canonical, find_checkout, fold, ignores_case

MAX_WILDCARD_LENGTH = 4096
MAX_NAMES_LISTED = 50_000


class Glob:
    """A line of `.gitignore` in the project directory, and in the same folder of its other worktrees.

    `~/` starts at home instead, and `//` at the root.
    """

    def __init__(self, text: str, project_dir: str | Disk) -> None:
        if not text.strip() or text.startswith("!"):
            raise ValueError(f'the glob {text!r} would never match: name files, as in "migrations/**"')
        disk = project_dir if isinstance(project_dir, Disk) else Disk(project_dir)
        elsewhere, rest = None, text
        if text.startswith("//"):
            elsewhere = "/"
        elif text == "~" or text.startswith("~/"):
            elsewhere, rest = os.path.expanduser("~"), text[1:] or "/"
        parts = [part for part in rest.split("/") if part not in ("", ".")]
        anchored = "/" in rest.rstrip("/") or parts in ([], [".."])
        if elsewhere:
            own, others = [elsewhere, disk.resolve(elsewhere)], []
            self._ignores_case = ignores_case(os.path.join(elsewhere, *parts[:-1]))
        else:
            own, others = disk.project_spellings, disk.project_in_other_worktrees
            self._ignores_case = disk.project_ignores_case
        while parts[:1] == [".."]:
            own = [os.path.dirname(base) for base in own]
            own.append(disk.resolve(own[0]))
            others = [os.path.dirname(base) for base in others]
            del parts[0]
        if parts[-1:] == ["**"]:  # all that is inside, but not the folder itself
            parts[-1] = "*"
        self._parts = [_for_fnmatch(self._folded(part)) for part in (parts if anchored else ["**", *parts])]
        self._only_folders = text.endswith("/")
        self._own = tuple({self._as_prefix(base) for base in own})
        self._bases = {*self._own, *map(self._as_prefix, others)}
        # A worktree may lie inside the main checkout. To a call in it, its files are its own alone.
        self._bases_inside = {*self._own} | {
            base for base in self._bases if not any(each.startswith(base) for each in self._own)
        }

    def matches(self, path: str, *, whole: bool = False, sweeping: bool = False) -> bool:
        """Say whether an absolute path matches.

        A folder meant `whole` also matches `folder/*`, and if `sweeping`, any glob that starts there.
        """
        folder = self._as_prefix(path)
        for base in self._bases_inside if folder.startswith(self._own) else self._bases:
            if sweeping and base.startswith(folder):
                return True
            if folder.startswith(base):
                names = folder[len(base) :].split("/")[:-1]
                if self._names_match(path, names, whole, sweeping):
                    return True
        return False

    def _names_match(self, path: str, names: list[str], whole: bool, sweeping: bool) -> bool:
        parts, end = self._parts, len(self._parts)
        reached = {0}  # how many parts the names so far may have used up
        named: set[int] = set()  # the same, where the last name met a part other than `**`
        for name in names:
            if end in reached:  # a folder covers all below it
                return True
            for start in sorted(reached):
                while start + 1 < end and parts[start] == "**":
                    start += 1
                    reached.add(start)
            named = {
                index + 1 for index in reached if parts[index] != "**" and fnmatchcase(name, parts[index])
            }
            reached = named | {index for index in reached if parts[index] == "**"}
        if end in reached:
            return not self._only_folders or sweeping or os.path.isdir(path)
        return any(sweeping or (whole and set(parts[index:]) <= {"*", "**"}) for index in named)

    def _folded(self, text: str) -> str:
        return fold(text, case=self._ignores_case)

    def _as_prefix(self, path: str) -> str:
        return self._folded(path.rstrip("/") + "/")


def _for_fnmatch(part: str) -> str:
    """Translate the backslash escapes and the `[^...]` of `.gitignore`."""
    unescaped = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], part)
    return unescaped.replace("[^", "[!")


class Disk:
    """Looks up what the paths and globs of one call need to know of the disk, each thing only once."""

    def __init__(self, project_dir: str) -> None:
        if sys.platform == "win32":  # its paths have no root named "/", so a walk up one would never end
            raise TenterhookError(ON_WINDOWS)
        self._project_dir = project_dir
        self._globs: dict[str, Glob] = {}
        self._canonical_cache: dict[str, Any] = {}
        self._names_listed = 0

    @cached_property
    def project_spellings(self) -> list[str]:
        return list(dict.fromkeys((self._project_dir, self.resolve(self._project_dir))))

    @cached_property
    def project_in_other_worktrees(self) -> list[str]:
        checkout = find_checkout(self._project_dir)
        if checkout is None:
            return []
        below = os.path.relpath(self.project_spellings[-1], checkout.root)
        return [os.path.normpath(os.path.join(root, below)) for root in checkout.worktrees()[1:]]

    @cached_property
    def project_ignores_case(self) -> bool:
        return ignores_case(self._project_dir)

    def glob(self, text: str) -> Glob:
        if text not in self._globs:
            self._globs[text] = Glob(text, self)
        return self._globs[text]

    def resolve(self, path: str, follow_last: bool = True) -> str:
        """Return the canonical path, except that a symlink at the very end may be left alone."""
        if not follow_last:
            parent, name = os.path.split(path)
            if name and os.path.islink(link := os.path.join(self.resolve(parent), name)):
                return link
        return canonical(path, self._canonical_cache)

    def expand(self, glob: str) -> tuple[list[str], bool]:
        """List the paths that a shell's wildcards stand for, and say whether the search got to its end."""
        if len(glob) > MAX_WILDCARD_LENGTH:
            return [], False
        head, deep, tail = glob.partition("/**/")
        paths = [""]
        for pattern in head.split("/")[1:]:
            if re.search(r"[*?[]", pattern):
                entries = (entry for folder in paths for entry in self._entries(folder))
                paths = [entry.path for entry in entries if _name_matches(pattern, entry.name)]
            else:
                paths = [f"{folder}/{pattern}" for folder in paths]
        if deep:
            paths = [path for top in paths for path in self._find_below(top, f"*/{tail}")]
        return sorted(filter(os.path.lexists, paths)), self._names_listed <= MAX_NAMES_LISTED

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        if self._names_listed > MAX_NAMES_LISTED:
            return []
        try:
            with os.scandir(folder or "/") as found:
                entries = list(found)
        except OSError:  # the shell would find nothing there either
            return []
        self._names_listed += len(entries)
        return entries

    def _find_below(self, top: str, pattern: str) -> list[str]:
        entries = self._entries(top)
        for entry in entries:  # it grows as we go, so the shallowest come first
            if entry.is_dir(follow_symlinks=False):
                entries += self._entries(entry.path)
        return [entry.path for entry in entries if fnmatchcase(entry.path[len(top) :], pattern)]


def wildcards_match(glob: str, path: str) -> bool:
    """Match as a shell does: `*` passes neither a slash nor a leading dot, and `find`'s `**` passes both."""
    if len(glob) > MAX_WILDCARD_LENGTH:
        return False
    head, deep, tail = glob.partition("/**/")
    names = path.split("/")
    if deep:
        depth = head.count("/") + 1
        below = "/".join(names[depth - 1 :])
        return wildcards_match(head, "/".join(names[:depth])) and fnmatchcase(below, f"*/{tail}")
    patterns = glob.split("/")
    return len(patterns) == len(names) and all(map(_name_matches, patterns, names))


def _name_matches(pattern: str, name: str) -> bool:
    pattern, name = fold(pattern, case=False), fold(name, case=False)
    return name == pattern or (fnmatchcase(name, pattern) and (name[:1] != "." or pattern[:1] == "."))
