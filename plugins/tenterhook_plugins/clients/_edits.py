"""Edits a file's text as each client's own tool does, for `event.changes`.

Each function gives None where the client would refuse the edit, or would go by mere likeness.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any, TypeVar
from unicodedata import normalize

from tenterhook import Event, ToolEvent
from tenterhook.hosts import with_editor

AnyEvent = TypeVar("AnyEvent", bound=Event)
Input = Mapping[str, Any]
Editor = Callable[[Input, str | None], str | None]

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
PLAIN_PUNCTUATION = _QUOTES | str.maketrans(
    "\u201a\u201b\u201e\u201f\u2010\u2011\u2012\u2013\u2014\u2015\u2212\xa0", "''\"\"------- "
)


def edited_by(event: AnyEvent, editors: Mapping[str, Editor]) -> AnyEvent:
    """Give an event the client's editor for its tool, if there is one."""
    editor = editors.get(event.tool_name) if isinstance(event, ToolEvent) else None
    return with_editor(event, editor) if editor else event


class LineIndex:
    """Finds runs of lines in linear time, comparing them in a form such as `str.strip`."""

    def __init__(self, lines: list[str], form: Callable[[str], str]) -> None:
        formed = [f"\n{form(line)}" for line in lines]
        self._form, self._text = form, "".join([*formed, "\n"])
        self._offsets = list(accumulate(map(len, formed), initial=0))

    def find(self, wanted: list[str], start: int = 0) -> int | None:
        """Return the first index, from `start` on, at which these lines stand."""
        needle = "".join(f"\n{self._form(line)}" for line in wanted) + "\n"
        offset = self._text.find(needle, self._offsets[start])
        return None if offset < 0 else bisect_left(self._offsets, offset)


def _editor(replace: Callable[[str, str, str, bool], str | None]) -> Editor:
    """Make an editor of a function that sees only LF. An empty `old_string` makes a new file."""

    def edit(given: Input, text: str | None) -> str | None:
        old, new = given.get("old_string"), given.get("new_string")
        if not (isinstance(old, str) and isinstance(new, str)):
            return None
        if not (old and text):
            return None if old or text else new
        after = replace(_lf(text), _lf(old), _lf(new), bool(given.get("replace_all")))
        return after and _with_endings_of(text, after)

    return edit


def _lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _with_endings_of(before: str, after: str) -> str:
    return _lf(after).replace("\n", "\r\n") if "\r\n" in before else after


def _exactly(text: str, old: str, new: str, everywhere: bool) -> str | None:
    count = text.count(old)
    is_too_large = count * len(new) > 50_000_000
    return text.replace(old, new) if count == 1 or (count and everywhere and not is_too_large) else None


@_editor
def claude_edit(text: str, old: str, new: str, everywhere: bool) -> str | None:
    """Replace exact text. Deleting the end of a line takes its newline too."""
    if (everywhere or text.count(old) == 1) and not new and not old.endswith("\n") and f"{old}\n" in text:
        old += "\n"
    return _exactly(text, old, new, everywhere)


@_editor
def copilot_edit(text: str, old: str, new: str, everywhere: bool) -> str | None:
    """Replace exact text, once. Deleting whole lines takes their last newline too."""
    if not new and not old.endswith("\n") and text.count(old) == 1 and f"\n{old}\n" in f"\n{text}":
        old += "\n"
    return _exactly(text, old, new, everywhere=False)


def claude_notebook(given: Input, text: str | None) -> str | None:
    """Replace or delete a cell. One that is inserted gets a random id."""
    try:
        notebook, mode = json.loads(text or ""), given.get("edit_mode", "replace")
        cells = notebook["cells"]
        [index] = (index for index, cell in enumerate(cells) if cell.get("id") == given["cell_id"])
        if mode == "delete":
            del cells[index]
        elif mode == "replace" and given.get("cell_type") in (None, cells[index]["cell_type"]):
            cells[index]["source"] = given["new_source"]
            if cells[index]["cell_type"] == "code":
                cells[index] |= {"execution_count": None, "outputs": []}
        else:
            return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return json.dumps(notebook, indent=1, ensure_ascii=False)


@_editor
def gemini_edit(text: str, old: str, new: str, everywhere: bool) -> str | None:
    """Replace exact text, or else lines that are indented otherwise. The last newline stays as it was."""
    if old in text:
        after = _exactly(text, old, new, everywhere)
    else:
        lines, wanted = re.findall(r".*\n|.+", text), old.split("\n")
        index = LineIndex(lines, str.strip)
        if (start := index.find(wanted)) is None or index.find(wanted, start + 1) is not None:
            return None
        own, its, end = indent_of(new), indent_of(lines[start]), start + len(wanted)
        block = "\n".join(
            line.strip() and its + (line.removeprefix(own) if line.startswith(own) else line.lstrip())
            for line in new.split("\n")
        )
        after = "".join([*lines[:start], new and block.removesuffix("\n") + "\n", *lines[end:]])
    return None if after is None else after.removesuffix("\n") + ("\n" if text.endswith("\n") else "")


def gemini_write(given: Input, text: str | None) -> str | None:
    """Write a file with the line endings that it had."""
    return _with_endings_of(text or "", new) if isinstance(new := given.get("content"), str) else None


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


@_editor
def opencode_edit(text: str, old: str, new: str, everywhere: bool) -> str | None:
    """Replace exact text, or else lines that are indented otherwise."""
    if old not in text:
        lines, wanted = text.split("\n"), old.removesuffix("\n").split("\n")
        if (start := LineIndex(lines, str.strip).find(wanted)) is None:
            return None
        old = "\n".join(lines[start : start + len(wanted)])
    if everywhere:  # JavaScript's `replaceAll` reads these patterns
        if re.search(r"\$[`']", new):
            return None
        new = re.sub(r"\$[$&]", lambda match: "$" if match[0] == "$$" else old, new)
    return _exactly(text, old, new, everywhere) if old else None


def pi_edit(edits: list[Input], given: Input, text: str | None) -> str | None:
    """Make all of a call's edits, each to the original text. `given` counts if it is the only one."""
    pairs = [(each.get("old_string"), each.get("new_string")) for each in (edits if edits[1:] else [given])]
    strings = [(_lf(old), _lf(new)) for old, new in pairs if isinstance(old, str) and isinstance(new, str)]
    if not text or len(strings) < len(pairs):
        return None
    original = base = _lf(text)
    if any(old not in base for old, _ in strings):  # then it rewrites the lines that it touches
        base, strings = _loosened(base), [(_loosened(old), new) for old, new in strings]
    if any(not old or base.count(old) != 1 for old, _ in strings):
        return None
    lines, parts, position = original.split("\n"), [], 0
    for start, old, new in [
        *sorted((base.index(old), old, new) for old, new in strings),
        (len(base), "", ""),
    ]:
        if start < position:
            return None
        between, first = base[position:start].split("\n"), base.count("\n", 0, position)
        whole = range(0 if base[position - 1 : position] in ("", "\n") else 1, len(between) - bool(old))
        parts += ["\n".join(lines[first + n] if n in whole else part for n, part in enumerate(between)), new]
        position = start + len(old)
    return _with_endings_of(text, "".join(parts))


def _loosened(text: str) -> str:
    lines = normalize("NFKC", text).translate(PLAIN_PUNCTUATION).split("\n")
    return "\n".join(line.rstrip() for line in lines)
