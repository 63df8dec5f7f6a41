"""Finds secrets in text and masks them, in linear time. `redact`, `audit`, checkpoints and the gate share it.

A secret is given away by its value (`known`), by its form (`tokens`), or only by its place (`named`).
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from .known import KnownValues, known_values
from .named import named_secrets
from .tokens import PLACEHOLDER_NAME, Span, VisibleText, private_keys, tokens
from .variables import printed_variables

__all__ = [
    "IN_LOG",
    "IN_OUTPUT",
    "KnownValues",
    "Secret",
    "compile_patterns",
    "find_secrets",
    "known_values",
    "mask",
    "placeholders",
]

# What stands in a secret's place. The log has its own word, so that `redact` doesn't take a replayed
# call for one that writes its placeholder.
IN_OUTPUT, IN_LOG = "REDACTED", "MASKED"
_WORDS = IN_OUTPUT, IN_LOG, "LEAKED"  # the last is the log's, for what a client could not mask

_MAX_CACHED = 2_000  # characters of a text

Kind = Literal["known", "custom", "token", "guess"]


class Secret(NamedTuple):
    start: int
    end: int
    name: str
    """A known value's variable, or else a word such as `github-token`."""
    kind: Kind


def placeholders(text: str, word: str = IN_OUTPUT) -> list[re.Match[str]]:
    return list(re.finditer(rf"\[{word}:{PLACEHOLDER_NAME}\]", text)) if f"[{word}:" in text else []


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


def find_secrets(
    text: str,
    patterns: Sequence[re.Pattern[str]] = (),
    known: KnownValues | None = None,
    harmless: Callable[[set[str]], Collection[str]] | None = None,
) -> list[Secret]:
    """Return where the secrets are, in order and without overlaps. Masked text has none.

    `harmless` is given the texts of the guesses, and returns those to leave alone.
    """
    found = _by_value(text, known) if known else []
    by_text = _by_text_cached if len(text) <= _MAX_CACHED else _by_text
    found += by_text(text, tuple(patterns))
    if not found:
        return []
    secrets = _merged(text, found)
    guesses = {text[each.start : each.end] for each in secrets if each.kind == "guess"}
    if harmless and guesses and (cleared := harmless(guesses)):
        return [
            each for each in secrets if each.kind != "guess" or text[each.start : each.end] not in cleared
        ]
    return secrets


def mask(text: str, secrets: Iterable[Secret], word: str = IN_OUTPUT) -> str:
    parts: list[str] = []
    position = 0
    for start, end, name, _ in secrets:
        placeholder = f"[{word}:{name}]"
        if text[start:end].isdigit() and (key := re.search(r'(\\*"): ?\Z', text[max(0, start - 20) : start])):
            placeholder = f"{key[1]}{placeholder}{key[1]}"  # it was a number, and the JSON should stay valid
        parts += text[position:start], placeholder, "\n" * text.count("\n", start, end)  # lines keep numbers
        position = end
    return "".join([*parts, text[position:]])


def _by_value(text: str, known: KnownValues) -> list[Secret]:
    visible = VisibleText(text)
    return [Secret(*visible.in_original(span), "known") for span in known.find(visible.text)]


def _by_text(text: str, patterns: tuple[re.Pattern[str], ...]) -> tuple[Secret, ...]:
    """Find the secrets that the text alone gives away. They may overlap."""
    visible = VisibleText(text)
    found = [
        Secret(*visible.in_original(span), kind)
        for kind, spans in _candidates(visible.text, patterns)
        for span in spans
    ]
    if len(visible.text) < len(text):  # a colour code may be all that sets a token apart
        found += (Secret(*span, "token") for span in tokens(text))
        found += (Secret(*span, "custom") for span in _custom(text, patterns))
    return tuple(found)


# Several plugins search one call's text, and every record of the log repeats its session's fields.
_by_text_cached = lru_cache(maxsize=256)(_by_text)


def _candidates(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[tuple[Kind, Iterable[Span]]]:
    yield "token", tokens(text)
    yield "guess", named_secrets(text)
    yield "guess", printed_variables(text)
    yield "custom", _custom(text, patterns)
    if "PRIVATE KEY" in text:
        yield "token", private_keys(text)


def _merged(text: str, found: list[Secret]) -> list[Secret]:
    """Join the secrets that overlap, under the surest one's name. What lies in a placeholder is dropped."""
    certainty = {"known": 2, "custom": 1, "token": 1, "guess": 0}
    masked = [Secret(*match.span(), "", "guess") for word in _WORDS for match in placeholders(text, word)]
    merged: list[Secret] = []
    for secret in sorted(masked + found, key=lambda secret: (secret.start, -secret.end)):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif (last := merged[-1]).name or secret.end > last.end:
            surest = last if last.name and certainty[last.kind] >= certainty[secret.kind] else secret
            merged[-1] = Secret(last.start, max(last.end, secret.end), surest.name, surest.kind)
    return [secret for secret in merged if secret.name]


def _custom(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[Span]:
    for pattern in patterns:
        for match in pattern.finditer(text):
            start, end = match.span("secret" if match.groupdict().get("secret") is not None else 0)
            if start < end:
                yield start, end, "custom"
