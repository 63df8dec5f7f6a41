"""Brace expansion, for the words of a script and for the globs of search tools."""

from __future__ import annotations

import re

from tenterhook.shell._syntax import Budget, Part, Text

Spelling = list[Part]

MAX_RANGE = 64
RANGE = r"(?:(-?\d{1,18})\.\.(-?\d{1,18})|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d{1,18}))?"


def expand_braces(text: str) -> list[str]:
    """The texts that braces stand for, as in a shell: `*.{js,ts}` gives `*.js` and `*.ts`.

    Raises LimitError if there are too many.
    """
    return [
        "".join(part.text for part in spelling if isinstance(part, Text))
        for spelling in spellings_of([Text(text, False)], Budget())
    ]


def spellings_of(parts: list[Part], budget: Budget) -> list[Spelling]:
    if not any("{" in _unquoted(part) for part in parts):
        return [parts]
    # One entry for each open brace: the spellings before it, and its alternatives so far.
    opened: list[tuple[list[Spelling], list[Spelling]]] = []
    spellings: list[Spelling] = [[]]
    for token in _tokens(parts):
        sign = _unquoted(token)
        if sign == "{":
            opened.append((spellings, []))
            spellings = [[]]
        elif sign == "," and opened:
            opened[-1][1].extend(spellings)
            spellings = [[]]
        elif sign == "}" and opened:
            before, alternatives = opened.pop()
            if not alternatives:
                spellings = _range(spellings) or [[Text("{", True), *each, token] for each in spellings]
            spellings = _product(before, alternatives + spellings, budget)
        else:
            spellings = _product(spellings, [[token]], budget)
    return [parts] if opened else spellings


def _unquoted(part: Part) -> str:
    return part.text if isinstance(part, Text) and not part.quoted else ""


def _tokens(parts: list[Part]) -> list[Part]:
    """The parts, with each unquoted brace and comma on its own."""
    tokens: list[Part] = []
    for part in parts:
        if text := _unquoted(part):
            tokens += [Text(piece, False) for piece in re.split(r"([{,}])", text) if piece]
        else:
            tokens.append(part)
    return tokens


def _product(heads: list[Spelling], tails: list[Spelling], budget: Budget) -> list[Spelling]:
    count = len(heads) * len(tails)
    budget.spend(count, count * (len(heads[0]) + len(tails[0])))
    return [head + tail for head in heads for tail in tails]


def _range(inside: list[Spelling]) -> list[Spelling]:
    """`{1..3}` or `{a..c}`. A long one becomes its ends, and a pattern for all that lies between."""
    match = re.fullmatch(RANGE, _unquoted(inside[0][0])) if len(inside) == len(inside[0]) == 1 else None
    if not match:
        return []
    first, last, step = match[1] or match[3], match[2] or match[4], int(match[5] or 1) or 1
    start, end = (int(first), int(last)) if match[1] else (ord(first), ord(last))
    numbers = range(start, end + 1, step) if start <= end else range(start, end - 1, -step)
    if len(numbers) > MAX_RANGE:
        texts = [first, "[0-9]*", last]
    elif match[1]:
        padded = any(re.match(r"-?0\d", each) for each in (first, last))
        texts = [str(number).zfill(max(len(first), len(last)) if padded else 0) for number in numbers]
    else:
        texts = [chr(number) for number in numbers]
    return [[Text(text, False)] for text in texts]
