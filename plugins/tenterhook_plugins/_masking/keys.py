"""Private keys in PEM armour, however they are quoted, numbered, indented or cut.

Each line of the body is masked by itself, so that whatever surrounds the lines keeps its structure.
"""

import re
from collections.abc import Iterator

from .tokens import Span

_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# An escaped line break, or a run of base64, in which JSON may have escaped a slash or a plus.
_RUN = re.compile(r"\\{1,8}[nrt]|((?>[A-Za-z0-9+/=]++|\\{1,8}/|\\{1,8}u00(?:2[bB]|3[dD]))++)")
_LINE_END = re.compile(r"""[ \t"',;+]{0,8}(?:[\r\n]|\\{1,8}[rn]|-----END|\Z)""")
_LINE_BREAK = re.compile(r"(?:\s|\\{1,8}[nrt])+")
_LONGEST_KEY = 20_000
_LONGEST_GAP = 300  # between two lines: headers, or the file name that grep puts in front
_FULL_LINE = 32


def private_keys(text: str) -> Iterator[Span]:
    markers = list(_MARKER.finditer(text))
    for before, after in zip([None, *markers], [*markers, None], strict=True):
        start, end = before.end() if before else 0, after.start() if after else len(text)
        opened, closed = before and before[1] == "BEGIN", after and after[1] == "END"
        if opened:
            yield from _after_begin(text, start, min(end, start + _LONGEST_KEY), bool(closed))
        if closed:  # the beginning, or the middle, may have been cut away
            yield from _before_end(text, max(start, end - _LONGEST_KEY), end)


def _after_begin(text: str, last: int, end: int, closed: bool) -> Iterator[Span]:
    in_body = False
    for run in _runs(text, last, end):
        if run.start() - last > _LONGEST_GAP:
            return
        is_full = _is_full_line(run[0])
        is_next = _LINE_BREAK.fullmatch(text, last, run.start()) or (in_body and closed)
        if is_full or (is_next and _LINE_END.match(text, run.end())):
            yield *run.span(), "private-key"
            last, in_body = run.end(), in_body or is_full


def _before_end(text: str, start: int, last: int) -> Iterator[Span]:
    short = None  # the last line
    for run in reversed(list(_runs(text, start, last))):
        if last - run.end() > _LONGEST_GAP:
            return
        if _is_full_line(run[0]):
            yield from ((*line.span(), "private-key") for line in (run, short) if line)
            last, short = run.start(), run
        elif short and run[0] != run[0].lower() and _LINE_BREAK.fullmatch(text, run.end(), last):
            yield *run.span(), "private-key"  # what a cut left of a line
        elif short is None and _LINE_END.match(text, run.end()):
            short = run


def _runs(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    return (run for run in _RUN.finditer(text, start, end) if run[1] and run[1] != "+")


def _is_full_line(run: str) -> bool:
    return len(run) >= _FULL_LINE and run != run.lower()
