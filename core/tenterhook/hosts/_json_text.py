"""Edits JSON as text, so that comments, spacing and the spelling of every other value stay as they are."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

Keys = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?>[^"\\]|\\.)*+"?|(//[^\r\n]*|/\*.*?(?:\*/|\Z))', re.DOTALL)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


class _Span(NamedTuple):
    """A member of an object, or an item of a list."""

    start: int
    value: int
    end: int


class JsonText:
    """A JSON document. Text that is not one, or that would lose a value in being read, is a ValueError."""

    def __init__(self, text: str, *, comments: bool = False, repeated_keys: bool = False) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'\n([ \t]+)"', text)
        self._indent = indented[1] if indented else "  "
        self._set(text)
        if not (self._uncommented if comments else text).strip():
            self._set(f"{text.strip()}{self._newline}{{}}{self._newline}".lstrip())
        make_object = dict if repeated_keys else _with_unique_keys
        data = json.loads(self._uncommented if comments else self.text, object_pairs_hook=make_object)
        json.dumps(data, allow_nan=False)  # refuses a number such as 1e999, which was read as infinity
        if "\n" not in text.strip() and text == self._uncommented:  # one line has no layout to keep
            self._set(self._serialize(data, "") + self._newline)

    def get(self, keys: Keys = ()) -> Any:
        value = json.loads(self._uncommented)
        for key in keys:
            value = value[key]
        return value

    def put(self, keys: Keys, value: object) -> None:
        """Replace a value, or add it at the end of its object or list."""
        *outer, key = keys
        parent = self._find(outer)
        children = self._children(parent)
        if key in children:
            if self.get(keys) != value:
                old = children[key]
                self._splice(old.value, old.end, self._serialize(value, self._margin(old.start)))
            return
        closing = parent.end - 1
        margin = self._margin(parent.value) + self._indent
        name = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        added = self._newline + margin + name + self._serialize(value, margin)
        after_comments = len(self.text[:closing].rstrip())
        if not children and after_comments == closing:
            added += self._newline + self._margin(parent.value)
        self._splice(after_comments, after_comments, added)
        if children:
            last = list(children.values())[-1]
            self._splice(last.end, last.end, ",")

    def remove(self, keys: Keys) -> None:
        """Take a value out. Comments inside it stay behind."""
        *outer, key = keys
        children = self._children(self._find(outer))
        start, _, end = children[key]
        comma = self._uncommented.find(",", end, _skip(self._uncommented, end))
        if comma < 0 and len(children) > 1:
            comma = self._uncommented.rindex(",", 0, start)
        comments = filter(None, _STRING_OR_COMMENT.findall(self.text[start:end]))
        kept = "".join(comment + self._newline + self._margin(start) for comment in comments)
        before, after = self.text[:start] + kept, self.text[end:]
        if comma >= end:
            after = self.text[end:comma] + self.text[comma + 1 :]
        elif comma >= 0:
            gap = before[comma + 1 :]
            before = before[:comma] + (gap if gap.strip() else "")
        if after.startswith(("\r", "\n")):
            before = before.rstrip()
        self._set(before + after)
        parent = self._find(outer)
        if not self.text[parent.value + 1 : parent.end - 1].strip():
            self._splice(parent.value + 1, parent.end - 1, "")

    def _set(self, text: str) -> None:
        self.text = text
        # The same text with spaces for its comments, so that an offset in one is right in the other.
        self._uncommented = _STRING_OR_COMMENT.sub(
            lambda found: re.sub(r"\S", " ", found[1] or "") or found[0], text
        )

    def _splice(self, start: int, end: int, new: str) -> None:
        self._set(self.text[:start] + new + self.text[end:])

    def _serialize(self, value: object, margin: str) -> str:
        text = json.dumps(value, indent=self._indent, ensure_ascii=False)
        return text.replace("\n", self._newline + margin)

    def _margin(self, offset: int) -> str:
        """Return the indentation of the line that holds an offset."""
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def _find(self, keys: Keys) -> _Span:
        start = _skip(self._uncommented, 0)
        span = _Span(start, start, len(self._uncommented.rstrip()))
        for key in keys:
            span = self._children(span)[key]
        return span

    def _children(self, parent: _Span) -> dict[str | int, _Span]:
        decode = json.JSONDecoder().raw_decode
        children: dict[str | int, _Span] = {}
        end = parent.value + 1
        while (start := _skip(self._uncommented, end)) < parent.end - 1:
            key, value = len(children), start
            if self._uncommented[parent.value] == "{":
                key, after_key = decode(self._uncommented, start)
                value = _skip(self._uncommented, after_key)
            end = decode(self._uncommented, value)[1]
            children[key] = _Span(start, value, end)
        return children


def _skip(text: str, offset: int) -> int:
    """Return the offset past any spaces and separators."""
    gap = _BETWEEN_VALUES.match(text, offset)
    return gap.end() if gap else offset


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"it has the key {key!r} twice, and one would be lost")
        table[key] = value
    return table
