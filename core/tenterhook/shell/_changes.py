"""Works out what each file would hold after a call, by playing its accesses against the disk."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import Any

from tenterhook.files import file_text
from tenterhook.shell._globs import Disk
from tenterhook.shell._script import Access, ReplayableAccess, Script
from tenterhook.shell._values import DOWNLOAD, UNKNOWN, absolute, unresolved

MAX_FOLDER_FILES = 2_000
MAX_CHARACTERS = 50_000_000  # that are read for one call

Editor = Callable[[Mapping[str, Any], str | None], str | None]
"""Given a file tool's input and the file's text, returns its new text. None is absent or unknown."""

# The text that a stream editor's `s` command puts in, or its `a`, `i` or `c`.
_SCRIPT_TEXT = (
    r"(?m)(?<![a-zA-Z])s([/|#,@:!])(?>\\.|(?!\1).)*+\1((?>\\.|(?!\1).)*+)\1"
    r"|(?:^[\d$,]*|^/[^/\n]*/) *[aic]\\?\n? *(.+)"
)


@dataclass(frozen=True)
class Change:
    """What a call would do to one file."""

    path: str
    """Absolute."""
    before: str | None
    """None if the file is absent, is not UTF-8 text, or is too large."""
    after: str | None
    """None if the file is deleted, or if its text cannot be worked out."""
    added: tuple[str, ...]
    """The new lines, without their endings, as far as they are known."""


def changes_of(
    script: Script, tool: str, tool_input: Mapping[str, Any], editor: Editor | None, glob: str | None
) -> tuple[Change, ...]:
    """List the changes of a call, or those to the files that match a glob."""
    wanted = None if glob is None else script.glob(glob)
    files = _Files()
    for access in _writes_in_order(script):
        if tool == "Bash":
            files.play(access)
        elif access.real not in files.names:  # a file tool's path may have two spellings
            files.use_tool(access, tool, tool_input, editor)
    return tuple(
        change
        for real, path in files.names.items()
        if wanted is None or wanted.matches(path) or wanted.matches(real)
        if (change := files.change(real))
    )


def _writes_in_order(script: Script) -> list[ReplayableAccess]:
    """List the accesses that change what a local file holds, as they happen."""
    writes = [
        access
        for access in script.accesses
        if isinstance(access, ReplayableAccess)
        if access.known and not access.remote and access.action not in ("read", "chmod")
    ]
    return sorted(writes, key=lambda access: access.position)


class _Gap(Enum):
    ABSENT = "absent"
    UNKNOWN = "unknown"


_Content = str | Path | _Gap  # a path stands for what that file holds now, which is read only if needed


class _Files:
    """The disk as a call leaves it. Each file goes by its real path."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """The call's own spelling of each file that it writes."""
        self._contents: dict[str, _Content] = {}
        self._known_lines: defaultdict[str, list[str]] = defaultdict(list)  # in case the whole is unknown
        self._new_folders: set[str] = set()
        self._notebooks: set[str] = set()  # whose new lines are those of a cell
        self._parents: set[str] = set()  # of the files that are written
        self._characters_left = MAX_CHARACTERS
        self._disk = Disk("/")

    def change(self, real: str) -> Change | None:
        """Return what has become of a file, or None if it is there neither before nor after."""
        content = self._contents[real]
        if content is _Gap.ABSENT and not os.path.lexists(real):
            return None
        before, after = self._text(Path(real)), self._text(content)
        if content is _Gap.ABSENT:
            added = []
        elif after is None or real in self._notebooks:
            added = self._known_lines[real]
        else:
            added = _new_lines(before, after)
        return Change(self.names[real], before, after, tuple(added))

    def use_tool(self, access: Access, tool: str, given: Mapping[str, Any], editor: Editor | None) -> None:
        """Apply a call of a file tool."""
        if access.action == "delete":
            return self._set(access.path, access.real, _Gap.ABSENT)
        edits = given.get("edits") if tool == "MultiEdit" else [given]
        edits = [each for each in edits if isinstance(each, Mapping)] if isinstance(edits, list) else []
        text = self._text(Path(access.real))
        if tool == "NotebookEdit":
            self._notebooks.add(access.real)
        for edit in edits:
            new = edit.get({"Write": "content", "NotebookEdit": "new_source"}.get(tool, "new_string"))
            old = edit.get("old_string") if tool in ("Edit", "MultiEdit") else ""
            if isinstance(new, str):
                self._known_lines[access.real] += _new_lines(old if isinstance(old, str) else "", new)
            if editor is not None:
                text = editor(edit, text)
            elif not (isinstance(old, str) and isinstance(new, str)) or tool == "NotebookEdit":
                text = None
            elif tool == "Write" or not (old or text):
                text = new
            else:
                text = _replaced(text or "", old, new, bool(edit.get("replace_all")))
        return self._set(access.path, access.real, text if edits and text is not None else _Gap.UNKNOWN)

    def play(self, access: ReplayableAccess) -> None:
        """Apply one access of a shell script. One that may not happen leaves its file unknown."""
        effect, program = access.effect, access.command and access.command.family
        if effect.origin is not None and not unresolved(effect.origin):
            return self._copy(access, absolute(effect.origin, access.folder), effect.origin.glob)
        for path in self._matches(access.path) if access.glob else [access.path]:
            real = self._disk.resolve(path, effect.follows_link) if access.glob else access.real
            if access.action in ("delete", "move"):
                for name in self._files_at(real) if access.recursive or not _is_folder(real) else ():
                    self._set(path + name, real + name, _Gap.ABSENT)
            elif program == "mkdir":
                self._new_folders.add(real)
            elif access.action == "touch":
                if self._content(real) is _Gap.ABSENT:
                    self._set(path, real, "")
            elif not _is_folder(real):
                self._write(path, real, (*effect.change, "")[0], access.text, access.certain)
        return None

    def _write(self, path: str, real: str, kind: str, text: str, is_certain: bool) -> None:
        content: _Content = _Gap.UNKNOWN
        if kind == "script":
            found = re.findall(_SCRIPT_TEXT, text[:10_000])
            text = "\n".join(filter(None, (new or line for _, new, line in found))).replace("\\n", "\n")
        elif kind and is_certain and not unresolved(text):
            is_fresh = kind == "replace" or self._content(real) is _Gap.ABSENT
            if (start := "" if is_fresh else self._text(self._content(real))) is not None:
                content = start + text
        self._known_lines[real] += (line for line in _lines(text) if line not in (UNKNOWN, DOWNLOAD))
        self._set(path, real, content)

    def _copy(self, access: ReplayableAccess, origin: str, is_glob: bool) -> None:
        for source in self._matches(origin) if is_glob else [origin]:
            target = os.path.dirname(access.path) if access.glob else access.path
            if access.glob or self._disk.resolve(target) in self._new_folders:
                target = os.path.join(target, os.path.basename(source))
            real_source, real = self._disk.resolve(source), self._disk.resolve(target)
            for name in self._files_at(real_source):
                content = self._content(real_source + name)
                known = self._known_lines[real_source + name]
                if not access.certain or content is _Gap.ABSENT:  # an earlier command may have made it
                    known, content = _lines(self._text(content) or "") or known, _Gap.UNKNOWN
                self._known_lines[real + name] = [*dict.fromkeys([*self._known_lines[real + name], *known])]
                self._set(target + name, real + name, content)

    def _matches(self, wildcards: str) -> list[str]:
        return self._disk.expand(wildcards)[0] or [wildcards]

    def _files_at(self, real: str) -> list[str]:
        """List what to add to a path to name each of its files. A folder with too many stands for itself."""
        written = self._contents if real in self._parents else ()
        made = [path.removeprefix(real) for path in written if path.startswith(f"{real}/")]
        if not _is_folder(real):
            return made or [""]
        found = list(islice(_entries_below(real), MAX_FOLDER_FILES + 1))
        if len(found) > MAX_FOLDER_FILES:
            return ["", *made]
        return sorted({*made, *(path.removeprefix(real) for path in found if not _is_folder(path))})

    def _set(self, path: str, real: str, content: _Content) -> None:
        self.names.setdefault(real, path)
        self._contents[real] = content
        while (real := os.path.dirname(real)) not in self._parents:
            self._parents.add(real)

    def _content(self, real: str) -> _Content:
        return self._contents.get(real, Path(real) if os.path.lexists(real) else _Gap.ABSENT)

    def _text(self, content: _Content) -> str | None:
        if not isinstance(content, Path):
            return content.removeprefix("\ufeff") if isinstance(content, str) else None
        text = file_text(content) if self._characters_left > 0 else None
        self._characters_left -= len(text or "")
        return text


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _entries_below(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        yield from (os.path.join(folder, name) for name in (*files, *folders))


def _lines(text: str) -> list[str]:
    lines = re.split(r"\r\n?|\n", text)
    return lines if lines[-1] else lines[:-1]


def _new_lines(before: str | None, after: str | None) -> list[str]:
    """List the lines that are there more often than they were. Unlike a diff, this takes linear time."""
    spare, added = Counter(_lines(before or "")), []
    for line in _lines(after or ""):
        spare[line] -= 1
        if spare[line] < 0:
            added.append(line)
    return added


def _replaced(text: str, old: str, new: str, everywhere: bool) -> str | None:
    try:
        is_too_large = everywhere and text.count(old) * len(new) > MAX_CHARACTERS
        return replace_text(text, old, new, everywhere) if old and not is_too_large else None
    except LookupError:
        return None


def replace_text(text: str, old: str, new: str, everywhere: bool) -> str:
    """Make an `Edit`. A LookupError says, to follow the word "old_string", why it cannot be made."""
    # Models write LF whatever the file uses, so LF matches either ending and takes on the local one.
    new_lines: list[str] = re.split(r"\r?\n", new)
    pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
    if not (found := pattern.search(text)):
        raise LookupError("was not found in {}. Read the file and copy the text exactly.")
    second_character = found.start() + (2 if found[0].startswith("\r\n") else 1)
    if pattern.search(text, second_character) and not everywhere:
        raise LookupError("matches more than once in {}. Add nearby text, or set replace_all.")

    newline, last_newline = -1, text.rfind("\n")

    def replacement(match: re.Match[str]) -> str:
        nonlocal newline  # the next one, or else the last. Kept, so that a long line is searched once
        if newline < match.start():
            newline = text.find("\n", match.start()) if match.start() < last_newline else last_newline
        return ("\r\n" if text.endswith("\r", 0, max(0, newline)) else "\n").join(new_lines)

    return pattern.sub(replacement, text)
