"""Finds known values in text, however they are encoded, cut or wrapped."""

import base64
import html
import json
import re
import shlex
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from .tokens import Span
from .variables import is_random

# Every stretch of `_PIECE` characters holds a whole sample, so only every `_STRIDE`th one is looked up.
_PIECE, _SAMPLE = 12, 7
_STRIDE = _PIECE - _SAMPLE + 1
_MAX_SHARING = 8  # forms to a sample. Any others are found by their next one
_BLOCK = 512
_MAX_ENCODED = 20_000  # characters of values. Any more are searched for only as they stand, to bound memory
# What a key has in common with others of its kind: `sk-ant-api03-`, or all of a JWT but its signature.
_COMMON_START = re.compile(r"eyJ[\w-]+\.[\w-]+\.|(?:(?:[a-z]{1,12}|[A-Z]{1,12})\d{0,2}[-_./])*")


class _Form(NamedTuple):
    text: str
    value: str
    shortest: int  # how much of it gives the value away


class ValueSearch:
    """Searches for many values at once. The time does not grow with the number of random ones."""

    def __init__(self) -> None:
        self._exact: list[tuple[str, str]] = []
        self._samples: dict[str, list[tuple[_Form, int]]] = {}
        self._room = _MAX_ENCODED

    def add(self, value: str, *, plain_only: bool = False) -> None:
        plain_only = plain_only or len(value) > self._room
        self._room -= 0 if plain_only else len(value)
        is_key = is_random(value)
        own = _COMMON_START.sub("", value, count=1) if is_key and not plain_only else ""
        if len(own) >= _PIECE:
            for form in map(_squeeze, _forms(own)):
                self._index(_Form(form, value, max(_PIECE, _PIECE * len(form) // len(own))))
        if own != value:
            for form in [value] if plain_only else _forms(value):
                # Without its spaces, ordinary text could spell a value of plain words, but not its encodings.
                if (is_key or form != value) and len(squeezed := _squeeze(form)) >= _PIECE:
                    self._index(_Form(squeezed, value, len(squeezed)))
                else:
                    self._exact.append((form, value))

    def _index(self, form: _Form) -> None:
        for offset in range(len(form.text) - _SAMPLE + 1):
            sharing = self._samples.setdefault(form.text[offset : offset + _SAMPLE], [])
            if len(sharing) < _MAX_SHARING:
                sharing.append((form, offset))

    def find(self, text: str) -> Iterator[Span]:
        """Yield where each value lies, and the value. The spans may overlap."""
        for form, value in self._exact:
            start = text.find(form)
            while start >= 0:
                end = start + len(form)
                beside = text[start - 1 : start], text[end : end + 1]
                if not (form.isdigit() and any(map(str.isdigit, beside))):  # as in a longer number
                    yield start, end, value
                start = text.find(form, end)
        if self._samples and len(text) >= _PIECE:
            yield from self._pieces(text)

    def _pieces(self, original: str) -> Iterator[Span]:
        squeezed, samples = _Squeezed(original), self._samples
        text = squeezed.text
        reached: dict[_Form, int] = {}
        compared: dict[_Form, tuple[int, int]] = {}  # where each was last laid, and how far it agreed
        for at in [at for at in range(0, len(text), _STRIDE) if text[at : at + _SAMPLE] in samples]:
            for form, offset in samples[text[at : at + _SAMPLE]]:
                origin = at - offset
                last_origin, agreed = compared.get(form, (0, 0))
                if at + _SAMPLE <= reached.get(form, 0) or (origin == last_origin and offset < agreed):
                    continue
                first, last = _extend(text, origin, form.text, offset)
                compared[form] = origin, last
                if last - first < form.shortest:
                    continue
                reached[form] = origin + last
                is_cut = first > 0, last < len(form.text)
                if not any(is_cut) or _is_telling_piece(form.text[first:last]):
                    start, end = squeezed.place(origin + first), squeezed.place(reached[form] - 1) + 1
                    yield *_trimmed(original, start, end, *is_cut), form.value


@lru_cache(maxsize=256)  # a log repeats the same cut
def _is_telling_piece(piece: str) -> bool:
    return is_random(piece, 10)  # words are no giveaway


def _trimmed(text: str, start: int, end: int, start_is_cut: bool, end_is_cut: bool) -> tuple[int, int]:
    """Leave out what agrees with a cut value by chance: the start of the next word, or half an escape."""
    if start_is_cut and (stray := re.match(r"\S{1,3}(\s|\\n)+", text[start:end])):
        start += stray.end()
    elif start_is_cut and text[start - 1 : start] == "\\":
        start += 1
    may_stray = end_is_cut and _squeeze(tail := text[max(start, end - 5) : end]) != tail
    if may_stray and (stray := re.search(r"(?<!\s)(\s|\\n){1,80}\S{1,3}\Z", text[start:end])):
        end = start + stray.start()
    return start, end


def _extend(text: str, origin: int, form: str, offset: int) -> tuple[int, int]:
    """Return the stretch of `form` around `offset` that agrees with the text, if laid on it at `origin`."""
    if origin >= 0 and text.startswith(form, origin):
        return 0, len(form)
    first, last = offset, offset + _SAMPLE
    while first > max(0, -origin) and text[origin + first - 1] == form[first - 1]:
        first -= 1
    while last < min(len(form), len(text) - origin) and text[origin + last] == form[last]:
        last += 1
    return first, last


def _forms(value: str) -> list[str]:
    """List the ways in which programs print a value."""
    forms: list[str] = []
    for plain in dict.fromkeys((value, unquote(value))):
        data = plain.encode(errors="replace")
        escaped = json.dumps(plain)[1:-1]
        forms += plain, plain[::-1], data.hex(), data.hex().upper()
        forms += quote(data, safe=""), quote(data), quote_plus(data)
        forms += (
            html.escape(plain),
            html.escape(plain, quote=False),
            html.escape(plain).replace("#x27", "#39"),
        )
        forms += repr(plain)[1:-1], repr(data)[2:-1], re.sub(r'(["$`\\])', r"\\\1", plain)
        forms += shlex.quote(plain).removeprefix("'").removesuffix("'"), plain.replace("'", r"'\''")
        forms += escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1]
        forms.append(re.sub("[<>&]", lambda sign: f"\\u{ord(sign[0]):04x}", escaped))  # as Go writes JSON
        for shift in range(3):  # in base64, the characters at each end depend on what stands beside it
            encoded = base64.b64encode(bytes(shift) + data).decode()
            encoded = encoded[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
            forms += encoded, encoded.replace("+", "-").replace("/", "_")
    return [form for form in dict.fromkeys(forms) if len(form) >= min(len(value), 8) and form]


def _without_escaped_breaks(text: str) -> str:
    return text.replace("\\n", "  ").replace("\\r", "  ")


def _squeeze(text: str) -> str:
    return "".join(_without_escaped_breaks(text).split())


class _Squeezed:
    """Holds text without its spaces and line breaks, and maps places back."""

    def __init__(self, original: str) -> None:
        self._spaced = spaced = _without_escaped_breaks(original)
        blocks = ["".join(spaced[at : at + _BLOCK].split()) for at in range(0, len(spaced), _BLOCK)]
        self.text = "".join(blocks)
        self._starts = [0, *accumulate(map(len, blocks))]

    def place(self, position: int) -> int:
        block = bisect_right(self._starts, position) - 1
        wanted, end = position - self._starts[block] + 1, block * _BLOCK
        while wanted:  # take that many characters, and then as many more as were spaces
            start, end = end, end + wanted
            wanted -= len("".join(self._spaced[start:end].split()))
        return end - 1
