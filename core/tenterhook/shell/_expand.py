"""Expand a word as far as is possible without running anything: braces, `~`, variables, word splitting."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from tenterhook.shell._state import State
from tenterhook.shell._syntax import Budget, Part, Substitution, Text, Variable, Word
from tenterhook.shell._values import OUTPUT, UNKNOWN, Value, pattern


class Expander:
    def __init__(self, state: State, budget: Budget, run: Callable[[Substitution], Value]) -> None:
        self.state = state
        self.budget = budget
        self.run = run

    def fields(self, word: Word) -> list[Value]:
        """The arguments that a word becomes."""
        first = word.parts[0] if word.parts else None
        if len(word.parts) == 1 and isinstance(first, Substitution) and first.sign == "<":
            file = Value("/dev/fd/63")
            file.content = self.run(first)
            return [file]
        braced = any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in word.parts)
        return [
            field
            for parts in (self._braces(word) if braced else [word.parts])
            for field in self._split(parts)
        ]

    def text(self, word: Word) -> str:
        """The one string that an assignment or a heredoc becomes."""
        return "".join([text for text, _ in self._pieces(word.parts, stored=True)])

    def _split(self, parts: list[Part]) -> list[Value]:
        fields: list[list[tuple[str, bool]]] = [[]]
        for text, part in self._pieces(parts, stored=False):
            if part.quoted or isinstance(part, Text):
                fields[-1].append((text, part.quoted))
                continue
            for index, piece in enumerate(re.split(r"[ \t\n]+", text)):
                self.budget.spend()
                if index:
                    fields.append([])
                if piece:
                    fields[-1].append((piece, False))
        return [_join(field) for field in fields if field]

    def _pieces(self, parts: list[Part], stored: bool) -> list[tuple[str, Part]]:
        pieces: list[tuple[str, Part]] = []
        for part in parts:
            if isinstance(part, Variable):
                text = self._variable(part, stored)
            elif isinstance(part, Substitution):
                output = self.run(part).rstrip("\n")
                text = output if part.sign == "$" else "/dev/fd/63"
            elif not pieces and not part.quoted and "~" in part.text:
                text = re.sub(r"^(\w+=)?~([\w.+-]*)(?=/|$)", self._tilde, part.text)
            else:
                text = part.text
            self.budget.spend(0, len(text))
            pieces.append((text.replace(OUTPUT, UNKNOWN) if stored else text, part))
        return pieces

    def _variable(self, variable: Variable, stored: bool) -> str:
        with self.budget:
            inner = "".join([text for text, _ in self._pieces(variable.inner, stored)])
        value = self.state.variables[variable.name]
        if variable.name == "PWD":
            # With several candidates, `.` is judged against each; a variable would outlive that meaning.
            value = self.state.folders[0] if len(self.state.folders) == 1 else UNKNOWN if stored else "."
        if not variable.modifier and not inner:
            return value
        if variable.modifier == "%" and inner == "/":
            return value.removesuffix("/")
        return value if value and variable.modifier.lstrip(":") in ("-", "=", "?") else UNKNOWN

    def _tilde(self, match: re.Match[str]) -> str:
        user = match[2]
        if user in ("", "+", "-"):
            home = self._variable(Variable({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user], True), stored=False)
        else:
            home = os.path.expanduser("~" + user).replace("~", "/home/")
        return (match[1] or "") + home

    def _braces(self, word: Word) -> list[list[Part]]:
        # One entry for each open brace: the spellings before it, and its alternatives so far.
        opened: list[tuple[list[list[Part]], list[list[Part]]]] = []
        spellings: list[list[Part]] = [[]]
        for part in _brace_tokens(word):
            sign = part.text if isinstance(part, Text) and not part.quoted else ""
            if sign == "{":
                opened.append((spellings, []))
                spellings = [[]]
            elif sign == "," and opened:
                opened[-1][1].extend(spellings)
                spellings = [[]]
            elif sign == "}" and opened:
                before, alternatives = opened.pop()
                if not alternatives:
                    spellings = _range(spellings[0]) or [[Text("{", True), *each, part] for each in spellings]
                spellings = self._product(before, alternatives + spellings)
            else:
                spellings = self._product(spellings, [[part]])
        return [word.parts] if opened else spellings

    def _product(self, heads: list[list[Part]], tails: list[list[Part]]) -> list[list[Part]]:
        count = len(heads) * len(tails)
        self.budget.spend(count, count * (len(heads[0]) + len(tails[0])))
        return [head + tail for head in heads for tail in tails]


def _brace_tokens(word: Word) -> list[Part]:
    tokens: list[Part] = []
    for part in word.parts:
        if isinstance(part, Text) and not part.quoted:
            tokens += [Text(text, False) for text in re.split(r"([{,}])", part.text) if text]
        else:
            tokens.append(part)
    return tokens


def _range(parts: list[Part]) -> list[list[Part]]:
    """`{1..500}` is judged by its two ends."""
    if len(parts) == 1 and isinstance(parts[0], Text) and not parts[0].quoted:
        ends = re.fullmatch(r"(-?\d+|[a-zA-Z])\.\.(-?\d+|[a-zA-Z])(?:\.\.-?\d+)?", parts[0].text)
        if ends:
            return [[Text(end, False)] for end in ends.groups()]
    return []


def _join(pieces: list[tuple[str, bool]]) -> Value:
    joined = "".join([text for text, _ in pieces])
    wild = any(not quoted and ("*" in text or "?" in text or "[" in text) for text, quoted in pieces)
    return pattern(joined) if wild else Value(joined)
