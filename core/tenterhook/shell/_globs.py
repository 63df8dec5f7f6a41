"""Matches paths against the globs of `.gitignore`, and looks up a shell's wildcards on the disk."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from tenterhook.files import canonical, find_checkout, fold, ignores_case

MAX_WILDCARD_LENGTH = 4096
MAX_NAMES_LISTED = 50_000


class Glob:
    """A line of `.gitignore` in the project directory, and in the same folder of its other worktrees.

    `~/` starts at home instead, and `//` at the root.
    """

    def __init__(self, text: str, project_dir: str | Project) -> None:
        if not text.strip() or text.startswith("!"):
            raise ValueError(f'the glob {text!r} would never match: name files, as in "migrations/**"')
        project = project_dir if isinstance(project_dir, Project) else Project(project_dir)
        elsewhere, rest = None, text
        if text.startswith("//"):
            elsewhere = "/"
        elif text == "~" or text.startswith("~/"):
            elsewhere, rest = os.path.expanduser("~"), text[1:] or "/"
        parts = [part for part in rest.split("/") if part not in ("", ".")]
        anchored = "/" in rest.rstrip("/") or parts in ([], [".."])
        if elsewhere:
            own, others = [elsewhere, canonical(elsewhere)], []
            self._ignores_case = ignores_case(os.path.join(elsewhere, *parts[:-1]))
        else:
            own, others = project.spellings, project.in_other_worktrees
            self._ignores_case = project.ignores_case
        while parts[:1] == [".."]:
            own, others = ([os.path.dirname(base) for base in bases] for bases in (own, others))
            own, parts = [*own, canonical(own[0])], parts[1:]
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
        """Whether an absolute path matches.

        A folder meant `whole` also matches `folder/*`, and if `sweeping`, any glob that starts there.
        """
        folder = self._as_prefix(path)
        for base in self._bases_inside if folder.startswith(self._own) else self._bases:
            if sweeping and base.startswith(folder):
                return True
            if folder.startswith(base) and self._fits(
                path, folder[len(base) :].split("/")[:-1], whole, sweeping
            ):
                return True
        return False

    def _fits(self, path: str, names: list[str], whole: bool, sweeping: bool) -> bool:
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
    unescaped = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], part)
    return unescaped.replace("[^", "[!")


class Disk:
    def __init__(self, project_dir: str) -> None:
        self.listing = Listing()
        self._names: dict[str, Any] = {}
        self._project = Project(project_dir)
        self._globs: dict[str, Glob] = {}

    def glob(self, text: str) -> Glob:
        if text not in self._globs:
            self._globs[text] = Glob(text, self._project)
        return self._globs[text]

    def resolve(self, path: str, follow_last: bool) -> str:
        """Return the canonical path, except that a symlink at the very end may be left alone."""
        if not follow_last:
            parent, name = os.path.split(path)
            if name and os.path.islink(link := os.path.join(canonical(parent, self._names), name)):
                return link
        return canonical(path, self._names)


class Project:
    """Where globs start. One call's globs share it, so that the disk is asked only once."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @cached_property
    def spellings(self) -> list[str]:
        return list(dict.fromkeys((self.folder, canonical(self.folder))))

    @cached_property
    def in_other_worktrees(self) -> list[str]:
        checkout = find_checkout(self.folder)
        if checkout is None:
            return []
        below = os.path.relpath(self.spellings[-1], checkout.root)
        return [os.path.normpath(os.path.join(root, below)) for root in checkout.worktrees()[1:]]

    @cached_property
    def ignores_case(self) -> bool:
        return ignores_case(self.folder)


class Listing:
    """Lists folders for all the wildcards of one call, up to a limit."""

    def __init__(self) -> None:
        self.count = 0

    def of(self, folder: str) -> list[os.DirEntry[str]]:
        if self.count > MAX_NAMES_LISTED:
            return []
        try:
            with os.scandir(folder or "/") as found:
                entries = list(found)
        except OSError:  # the shell would find nothing there either
            return []
        self.count += len(entries)
        return entries

    def below(self, top: str) -> list[str]:
        entries = self.of(top)
        for entry in entries:  # it grows as we go, so the shallowest come first
            if entry.is_dir(follow_symlinks=False):
                entries += self.of(entry.path)
        return [entry.path for entry in entries]


def wildcards_match(glob: str, path: str) -> bool:
    """As a shell matches: `*` passes neither a slash nor a leading dot. `**`, as for `find`, passes both."""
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


def on_disk(glob: str, listing: Listing) -> tuple[list[str], bool]:
    """The paths that a shell's wildcards stand for, and whether the search got to its end."""
    if len(glob) > MAX_WILDCARD_LENGTH:
        return [], False
    head, deep, tail = glob.partition("/**/")
    paths = [""]
    for pattern in head.split("/")[1:]:
        if re.search(r"[*?[]", pattern):
            entries = (entry for folder in paths for entry in listing.of(folder))
            paths = [entry.path for entry in entries if _name_matches(pattern, entry.name)]
        else:
            paths = [f"{folder}/{pattern}" for folder in paths]
    if deep:
        paths = [
            path for top in paths for path in listing.below(top) if fnmatchcase(path[len(top) :], f"*/{tail}")
        ]
    return sorted(filter(os.path.lexists, paths)), listing.count <= MAX_NAMES_LISTED
