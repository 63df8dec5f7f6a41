"""Reads the names of tools, fields and subcommands as words."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"(?i:delete(?=[a-z]{3})|drop(?=all|db))|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def words_of(name: str) -> list[str]:
    """Split a name into words, so that `deleteMany`, `DELETE_MANY` and `deletemany` are alike."""
    return [word.lower() for word in _WORD.findall(name)]


def words_in(names: Iterable[str]) -> list[str]:
    return [word for name in names for word in words_of(name)]
