"""Showing other people's text."""

import re

# Controls (but not tab and newline), what reorders or breaks a line, and lone surrogates.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Spell out the characters with which `text` could move the cursor or disguise itself."""
    if text.isprintable():  # most is, and compiling the pattern costs a hook process a millisecond
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)
