"""Finds secrets in text and masks them, in linear time. `redact` and `audit` share it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from .named import named_secrets
from .tokens import Span, VisibleText, private_keys, tokens

# What stands in a secret's place. The log has its own word, so that `redact` doesn't take a replayed
# call for one that writes its placeholder.
IN_OUTPUT, IN_LOG = "REDACTED", "MASKED"


def placeholders(text: str, word: str = IN_OUTPUT) -> list[re.Match[str]]:
    return list(re.finditer(rf"\[{word}:[a-z-]{{1,32}}\]", text)) if f"[{word}:" in text else []


def compile_patterns(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    compiled = []
    for number, pattern in enumerate(patterns, 1):  # named by number, since a pattern may spell out a secret
        try:
            compiled.append(re.compile(pattern, re.MULTILINE))
        except re.error as error:
            raise ValueError(f"entry {number} of patterns is not a valid regex: {error}") from None
        if compiled[-1].fullmatch(""):
            raise ValueError(f"entry {number} of patterns matches empty text")
    return compiled


def find_secrets(text: str, patterns: Sequence[re.Pattern[str]] = ()) -> list[Span]:
    """Return where the secrets are, in order and without overlaps. Masked text has none."""
    visible = VisibleText(text)
    found = list(map(visible.in_original, _candidates(visible.text, patterns)))
    if len(visible.text) < len(text):  # a colour code may be all that sets a token apart
        found += *tokens(text), *_custom(text, patterns)
    if not found:
        return []
    masked = [(*match.span(), "") for word in (IN_OUTPUT, IN_LOG) for match in placeholders(text, word)]
    merged: list[Span] = []
    for start, end, kind in sorted(masked + found, key=lambda span: (span[0], -span[1])):
        if not merged or start >= merged[-1][1]:
            merged.append((start, end, kind))
        elif end > merged[-1][1]:
            merged[-1] = (merged[-1][0], end, merged[-1][2] or kind)
    return [span for span in merged if span[2]]


def mask(text: str, secrets: Iterable[Span], word: str = IN_OUTPUT) -> str:
    parts: list[str] = []
    position = 0
    for start, end, kind in secrets:
        placeholder = f"[{word}:{kind}]"
        if text[start:end].isdigit() and text.endswith(('":', '": '), 0, start):
            placeholder = f'"{placeholder}"'  # it was a number, and the JSON should stay valid
        parts += text[position:start], placeholder, "\n" * text.count("\n", start, end)  # lines keep numbers
        position = end
    return "".join([*parts, text[position:]])


def _candidates(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[Span]:
    yield from tokens(text)
    yield from named_secrets(text)
    yield from _custom(text, patterns)
    if "PRIVATE KEY" in text:
        yield from private_keys(text)


def _custom(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[Span]:
    for pattern in patterns:
        for match in pattern.finditer(text):
            start, end = match.span("secret" if match.groupdict().get("secret") is not None else 0)
            if start < end:
                yield start, end, "custom"
