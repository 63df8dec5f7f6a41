"""Text as a reader takes it: without a terminal's colour codes, and without the NULs of UTF-16."""

import re
from bisect import bisect_right

from .tokens import Span

_COLOUR = r"(?:\x1b|\\{1,8}u001[bB])(?:\[[0-9;:]{0,40}[mK]|\(B)"
# UTF-16 has a NUL at every other place. A lone one divides, as in the output of `env -0`.
_NUL = r"\0(?:(?=.\0)|(?<=\0.\0))|\\u0000(?:(?=\\?.\\u0000)|(?<=\\u0000.\\u0000))"
_CUES = ("\x1b", "\0", "\\u00")


class Visible:
    def __init__(self, original: str) -> None:
        self.text = original
        self._starts, self._shifts = [0], [0]  # of each stretch that is kept
        if any(cue in original for cue in _CUES):
            self.text = re.sub(f"{_COLOUR}|{_NUL}", self._drop, original, flags=re.DOTALL)

    def in_original(self, span: Span) -> Span:
        start, end, kind = span
        return self._place(start), self._place(end - 1) + 1, kind

    def _drop(self, match: re.Match[str]) -> str:
        self._starts.append(match.start() - self._shifts[-1])
        self._shifts.append(self._shifts[-1] + len(match[0]))
        return ""

    def _place(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._starts, position) - 1]
