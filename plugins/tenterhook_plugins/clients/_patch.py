"""Reads a patch in the `apply_patch` format as the Write and Edit calls that it amounts to."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import takewhile
from operator import eq
from typing import Any

from tenterhook import PermissionRequest, PostToolUse, PreToolUse, ToolEvent
from tenterhook.files import file_text
from tenterhook.hosts import with_editor

from ._common import Json
from ._edits import PLAIN_PUNCTUATION, LineIndex, indent_of

_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_MAX_COPIED_CHARACTERS = 100_000  # of one result, over all of a patch's events
# A hunk's lines are looked for in each of these forms in turn.
_FORMS: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.strip().translate(PLAIN_PUNCTUATION),
)


Locate = Callable[[str], str]
"""Gives the absolute path that a client takes a path for."""


def below(folder: str) -> Locate:
    return lambda path: os.path.normpath(os.path.join(folder, path))


@dataclass(frozen=True)
class Dialect:
    """How a client applies a patch. The defaults are Codex's."""

    keeps_context: bool = True
    """Lines of context and line endings stay as the file has them, and not as the patch does."""
    fits_in: bool = False
    """New lines get the indentation that a hunk lacks, and follow its heading. No last newline is added."""


def patch_calls(event: ToolEvent, text: str, locate: Locate, dialect: Dialect) -> list[ToolEvent]:
    """Make an event for each file of the patch, with its share of the result."""
    patch = _Patch(_files_in(text), locate, dialect)
    events = [event] * len(patch.files)
    if isinstance(event, PostToolUse) and len(event.output) * len(events) > _MAX_COPIED_CHARACTERS:
        parts = _split_result(event.output, [file.path for file in patch.files])
        events = [event.replace(tool_response=part) for part in parts]
    calls = []
    for each, file in zip(events, patch.files, strict=True):
        tool_input = file.tool_input()
        if len(file.hunks) > 1 and isinstance(event, PreToolUse | PermissionRequest):
            tool_input |= patch.as_one_edit(file)
        calls.append(with_editor(file_call(each, file.tool, tool_input, locate), partial(patch.edit, file)))
    return calls


def file_call(event: ToolEvent, tool: str, tool_input: Json, locate: Locate) -> ToolEvent:
    """Turn an event into a call of a file tool."""
    located = {**tool_input, "file_path": locate(tool_input["file_path"])}
    return event.replace(tool_name=tool, tool_input=located, original_input=located)


@dataclass
class _Hunk:
    heading: str = ""
    """A line that comes somewhere before it."""
    lines: list[str] = field(default_factory=list)
    """Each begins with a space, `-` or `+`."""
    is_last: bool = False

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


@dataclass(eq=False)
class _PatchedFile:
    tool: str
    path: str
    deletes: bool
    hunks: list[_Hunk] = field(default_factory=list)
    moved_from: "_PatchedFile | None" = None

    def add_line(self, line: str) -> None:
        if line.startswith("@@") and self.tool == "Edit":
            self.hunks.append(_Hunk(line[2:].removeprefix(" ")))
        elif line.strip() == "*** End of File" and self.hunks and not line.startswith(" "):
            self.hunks[-1].is_last = True
        elif line[:1] == "+" or (line[:1] in ("", " ", "-") and self.tool == "Edit"):
            self.hunks = self.hunks or [_Hunk()]
            self.hunks[-1].lines.append(line or " ")

    def tool_input(self) -> Json:
        """Return the call's input. A file that is deleted or moved away is a Write of nothing."""
        if self.deletes:
            return {"file_path": self.path, "content": "", "deletes": True}
        old, new = ([line for hunk in self.hunks for line in hunk.side(sign)] for sign in "-+")
        if self.tool == "Write":
            return {"file_path": self.path, "content": "".join(f"{line}\n" for line in new)}
        strings = {"old_string": "\n".join(old), "new_string": "\n".join(new)}
        return {"file_path": self.path, **strings, "replace_all": False}


def _files_in(patch: str) -> list[_PatchedFile]:
    files: list[_PatchedFile] = []
    updated: _PatchedFile | None = None
    for line in patch.strip().replace("\r\n", "\n").split("\n"):
        header, _, path = line.strip().partition(": ")
        # Codex takes an indented header for a header, but within an update for context. It may be either.
        may_be_context = updated is not None and line.startswith(" ")
        if header not in _HEADERS or may_be_context:
            for file in filter(None, {updated, *files[-1:]}):
                file.add_line(line)
        if header in _HEADERS:
            tool = "Edit" if header in ("*** Update File", "*** Move to") else "Write"
            files.append(_PatchedFile(tool, path, deletes=header == "*** Delete File"))
            if not may_be_context:
                if header == "*** Move to" and updated is not None:
                    updated.tool, files[-1].moved_from = "Write", updated
                updated = files[-1] if tool == "Edit" else None
    if not files:
        raise ValueError("the patch names no file.")
    return files


@dataclass
class _Patch:
    """Applies a patch in memory, once a plugin asks."""

    files: list[_PatchedFile]
    locate: Locate
    dialect: Dialect

    def edit(self, file: _PatchedFile, tool_input: Mapping[str, Any], before: str | None) -> str | None:
        """Return what a file holds after the whole patch, which may name it more than once."""
        return self._texts[self._path(file)]

    def as_one_edit(self, file: _PatchedFile) -> Json:
        """Return the strings of one Edit that reaches from the first hunk to the last, if they fit."""
        before = file_text(self._path(file.moved_from or file))
        if not before or (after := self._applied(file, before)) is None:
            return {}
        old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
        start = max(_shared_lines(old, new) - 1, 0)
        spare = max(_shared_lines(old[start:][::-1], new[start:][::-1]) - 1, 0)
        old_string, new_string = ("".join(lines[start : len(lines) - spare]) for lines in (old, new))
        if before.count(old_string) != 1:
            old_string, new_string = before, after
        return {"old_string": old_string, "new_string": new_string}

    @cached_property
    def _texts(self) -> dict[str, str | None]:
        texts: dict[str, str | None] = {}
        moved = {file.moved_from for file in self.files}
        for file in self.files:
            path, source = self._path(file), self._path(file.moved_from or file)
            if file.tool == "Edit":
                before = texts[source] if source in texts else file_text(source)
                texts[source], texts[path] = None, None if before is None else self._applied(file, before)
            elif file not in moved:
                texts[path] = None if file.deletes else file.tool_input()["content"]
        return texts

    def _path(self, file: _PatchedFile) -> str:
        return self.locate(file.path)

    def _applied(self, file: _PatchedFile, before: str) -> str | None:
        """Return the text with the file's hunks applied, or None if one does not fit."""
        is_crlf = self.dialect.keeps_context and before.partition("\n")[0].endswith("\r")
        ending = "\r\n" if is_crlf else "\n"
        lines = before.replace(ending, "\n").removesuffix("\n").split("\n") if before else []
        seek = partial(_seek, cache(partial(LineIndex, lines)))
        result, appended, copied, position = [], [], 0, 0
        for hunk in file.hunks:
            if hunk.heading:
                if (found := seek([hunk.heading], position)) is None:
                    return None
                position = found + 1
            rows, old = hunk.lines, hunk.side("-")
            if not old and not (hunk.heading and self.dialect.fits_in):
                appended += hunk.side("+")
                continue
            found = seek(old, max(position, len(lines) - len(old)) if hunk.is_last else position)
            if found is None and rows[-1] == " ":  # a blank line that only ends the hunk
                rows, old, found = rows[:-1], old[:-1], seek(old[:-1], position)
            if found is None:
                return None
            result += [*lines[copied:found], *self._replacement(rows, lines[found : found + len(old)])]
            copied = position = found + len(old)
        after = "".join(line + ending for line in (*result, *lines[copied:], *appended))
        return after.removesuffix(ending) if self.dialect.fits_in and before[-1:] not in "\n" else after

    def _replacement(self, rows: list[str], matched: list[str]) -> Iterator[str]:
        """Yield the lines that take the place of those that a hunk matched."""
        pairs = zip((row[1:] for row in rows if row[0] != "+"), matched, strict=True)
        own, its = next(((own, its) for own, its in pairs if own.strip()), ("", ""))
        missing = indent_of(its)[len(indent_of(own)) :] if self.dialect.fits_in else ""
        originals = iter(matched)
        for sign, line in ((row[0], row[1:]) for row in rows):
            original = line and missing + line if sign == "+" else next(originals)
            if sign != "-":
                yield original if self.dialect.keeps_context else line


def _shared_lines(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _seek(index_of: Callable[[Callable[[str], str]], LineIndex], wanted: list[str], start: int) -> int | None:
    """Find where some lines come next, in the strictest form that matches."""
    places = (index_of(form).find(wanted, start) for form in _FORMS)
    return next((place for place in places if place is not None), None)


def _split_result(result: str, paths: list[str]) -> list[str]:
    """Give each file the result's line about it, and the first file the rest."""
    owners = {path: index for index, path in enumerate(paths)}
    parts: list[list[str]] = [[] for _ in paths]
    for line in result.splitlines():
        parts[owners.get(line[2:], 0) if re.match("[AMD] ", line) else 0].append(line)
    return ["\n".join(lines) for lines in parts]
