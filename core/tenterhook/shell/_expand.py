"""Expands a word as far as is possible without running anything: braces, `~`, variables, word splitting."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice, product
from math import prod

from tenterhook.shell._syntax import Array, Budget, Part, Substitution, Text, Variable, Word
from tenterhook.shell._values import (
    OUTPUT,
    TEMPORARY,
    UNKNOWN,
    Content,
    ShellState,
    Value,
    as_glob,
    unresolved,
)

MAX_RANGE = 64
_RANGE = r"(?:(-?\d{1,18})\.\.(-?\d{1,18})|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d{1,18}))?"

MAX_READINGS = 16
_PIPE = "/dev/fd/63"  # what `<(...)` becomes
_EXPANDING = frozenset("*?[{~")
# The modifiers in `${name:-default}`, `${name:+alternative}` and `${name%suffix}`.
_DEFAULTS = ("-", ":-", "=", ":=")
_ALTERNATIVES = ("+", ":+")
_TRIMS = ("%", "%%", "#", "##")

_Spelling = list[Part]  # one of the words that braces stand for


class Expander:
    """Expands the words of one command. Its substitutions are followed once, however often it is read."""

    def __init__(
        self, state: ShellState, budget: Budget, run: Callable[[Substitution, ShellState], Value]
    ) -> None:
        self.state = state
        self.defaults: dict[str, str] = {}  # what `${name:=default}` has assigned
        self._budget = budget
        self._run = run
        self._outputs: dict[Substitution, Value] = {}
        self._chosen: dict[str, Content | None] = {}  # None is for a variable that is not set

    def readings(self, words: list[Word]) -> Iterator[None]:
        """Yield once for each choice of what the words' variables hold, and expand by it meanwhile."""
        choices: dict[str, list[Content | None]] = {}
        for variable in _variables_in([part for word in words for part in word.parts]):
            name = "@" if _is_argument(variable.name) else variable.name
            options: list[Content | None] = list(self.state.variables.possibilities(name))
            if variable.modifier in _DEFAULTS + _ALTERNATIVES and UNKNOWN in options and name != "PWD":
                options.append(None)
            if len(options) > len(choices.get(name, [UNKNOWN])):
                choices[name] = options
        if not choices:
            self.defaults, self._chosen = {}, {}
            yield
            return
        combinations = list(islice(product(*choices.values()), MAX_READINGS))
        if prod(map(len, choices.values())) > MAX_READINGS:
            combinations.append((UNKNOWN,) * len(choices))
        state = self.state
        for combination in combinations:
            self.state, self.defaults = state, {}
            self._chosen = dict(zip(choices, combination, strict=True))
            yield

    def assign(self, variables: dict[str, Content]) -> None:
        """Set variables for the words that follow, as in `a=1 b=$a`."""
        self.state = self.state.assign(variables)
        for name in variables:
            self._chosen.pop(name, None)

    def fields(self, word: Word) -> list[Value]:
        """Return the arguments that a word becomes."""
        first = word.parts[0] if word.parts else None
        if len(word.parts) == 1 and isinstance(first, Text) and _is_literal(first):  # as most words are
            self._budget.spend(0, len(first.text))
            return [Value(first.text)]
        if len(word.parts) == 1 and isinstance(first, Substitution) and first.sign == "<":
            file = Value(_PIPE)
            file.content = self._output(first)
            return [file]
        return [field for parts in _brace_spellings(word.parts, self._budget) for field in self._split(parts)]

    def text(self, word: Word) -> Value:
        """Return the one string that an assignment or a heredoc becomes."""
        return self._text(word.parts, stored=True)

    def _text(self, parts: list[Part], stored: bool) -> Value:
        pieces = [self._piece(part, index == 0, stored) for index, part in enumerate(parts)]
        text = "".join([piece if isinstance(piece, str) else " ".join(piece) for piece in pieces])
        if stored:
            text = text.replace(OUTPUT, UNKNOWN)
        return as_glob(text) if any(map(_is_glob, pieces)) else Value(text)

    def _split(self, parts: list[Part]) -> list[Value]:
        """Expand the parts, and split what is unquoted at its blanks."""
        fields: list[list[str]] = [[]]
        for index, part in enumerate(parts):
            piece = self._piece(part, index == 0, stored=False)
            texts = [piece] if isinstance(piece, str) else list(piece)
            if not part.quoted:
                if not isinstance(part, Text):
                    texts = re.split(r"[ \t\n]+", " ".join(texts))
                texts = [as_glob(text) if _has_wildcards(text) else text for text in texts]
            for position, text in enumerate(texts):
                if position:
                    self._budget.spend()
                    fields.append([])
                if text or part.quoted:
                    fields[-1].append(text)
        values = [_joined(field) for field in fields if field]
        for value in values:
            if unresolved(value) or TEMPORARY in value:
                value.written = "".join(part.source for part in parts)
        return values

    def _piece(self, part: Part, is_first: bool, stored: bool) -> Content:
        """Expand one part. `stored` says that the result goes into a variable or a heredoc."""
        piece: Content
        if isinstance(part, Text):
            piece = part.text
            if is_first and not part.quoted and "~" in piece:
                piece = re.sub(r"^(\w+=)?~([\w.+-]*)(?=/|$)", self._tilde, piece)
        elif isinstance(part, Variable):
            piece = self._variable(part, stored)
        elif isinstance(part, Substitution):
            output = self._output(part).rstrip("\n")
            piece = output if part.sign == "$" else _PIPE
        else:
            for word in part.words:  # for the commands in it
                self.text(word)
            piece = UNKNOWN
        self._budget.spend(0, len(piece) if isinstance(piece, str) else sum(map(len, piece)) + len(piece))
        return piece

    def _output(self, substitution: Substitution) -> Value:
        if substitution not in self._outputs:
            self._outputs[substitution] = self._run(substitution, self.state)
        return self._outputs[substitution]

    def _variable(self, variable: Variable, stored: bool) -> Content:
        with self._budget:
            inner = self._text(variable.inner, stored)
        content, modifier = self._content(variable.name, stored), variable.modifier
        if isinstance(content, tuple):
            if variable.name == "@" or (modifier == "[" and inner == "@]"):
                return content if modifier in ("", "[") else UNKNOWN
            content = content[0] if content else None
        is_missing = content is None or (not content and modifier.startswith(":"))
        if modifier in _DEFAULTS and is_missing:
            if "=" in modifier:
                self.defaults[variable.name] = inner
            return inner
        if modifier in _ALTERNATIVES:
            return "" if is_missing else inner
        if content is None:
            return UNKNOWN
        if modifier in _TRIMS:
            return _trimmed(content, modifier, inner)
        is_plain = not modifier and not inner
        return content if is_plain or modifier in _DEFAULTS or (content and "?" in modifier) else UNKNOWN

    def _content(self, name: str, stored: bool) -> Content | None:
        """Return what a variable holds in this reading, or None if it is not set."""
        if name in ("PWD", "OLDPWD"):
            folders = self.state.folders if name == "PWD" else self.state.previous_folders
            if len(folders) == 1:
                return folders[0]
            # With several candidates, `.` is judged against each; a variable would outlive that meaning.
            return "." if name == "PWD" and not stored else UNKNOWN
        if _is_argument(name):
            arguments = self._content("@", stored)
            if isinstance(arguments, tuple):
                return arguments[int(name) - 1] if int(name) <= len(arguments) else None
            return None if arguments is None else UNKNOWN
        if name in self._chosen:
            return self._chosen[name]
        first, *others = self.state.variables.possibilities(name)
        return UNKNOWN if others else first

    def _tilde(self, match: re.Match[str]) -> str:
        assignment, user = match[1] or "", match[2]
        if user not in ("", "+", "-"):
            return assignment + os.path.expanduser("~" + user).replace("~", "/home/")
        folder = self._content({"": "HOME", "+": "PWD", "-": "OLDPWD"}[user], stored=False)
        return assignment + (folder if isinstance(folder, str) else UNKNOWN)


def _variables_in(parts: list[Part]) -> Iterator[Variable]:
    for part in parts:
        if isinstance(part, Variable):
            yield part
            yield from _variables_in(part.inner)
        elif isinstance(part, Array):
            for word in part.words:
                yield from _variables_in(word.parts)


def _trimmed(text: str, modifier: str, affix: str) -> str:
    """Work out `${name%suffix}` or `${name#prefix}`, where the affix is plain text."""
    if _has_wildcards(affix) or unresolved(affix) or (unresolved(text) and affix != "/"):
        return UNKNOWN
    trimmed = text.removesuffix(affix) if "%" in modifier else text.removeprefix(affix)
    if not _is_glob(text):
        return trimmed
    return as_glob(trimmed) if trimmed != text else UNKNOWN


def _is_literal(part: Text) -> bool:
    # No placeholder is ASCII.
    return part.text.isascii() and (part.quoted or _EXPANDING.isdisjoint(part.text))


def _is_argument(name: str) -> bool:
    return name.isdigit() and name != "0"


def _has_wildcards(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _is_glob(piece: Content) -> bool:
    """Say whether its wildcards are live. In a loop's variable, they are so even inside quotes."""
    return isinstance(piece, Value) and piece.glob


def _joined(pieces: list[str]) -> Value:
    text = "".join(pieces)
    return as_glob(text) if any(map(_is_glob, pieces)) else Value(text)


# Braces


def expand_braces(text: str) -> list[str]:
    """List the texts that braces stand for, as in a shell: `*.{js,ts}` gives `*.js` and `*.ts`.

    Raises LimitError if there are too many.
    """
    return [
        "".join(part.text for part in spelling if isinstance(part, Text))
        for spelling in _brace_spellings([Text(text, False)], Budget())
    ]


def _brace_spellings(parts: list[Part], budget: Budget) -> list[_Spelling]:
    if not any("{" in _unquoted(part) for part in parts):
        return [parts]
    # One entry for each open brace: the spellings before it, and its alternatives so far.
    opened: list[tuple[list[_Spelling], list[_Spelling]]] = []
    spellings: list[_Spelling] = [[]]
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
    """Split the parts so that each unquoted brace and comma is on its own."""
    tokens: list[Part] = []
    for part in parts:
        if text := _unquoted(part):
            tokens += [Text(piece, False) for piece in re.split(r"([{,}])", text) if piece]
        else:
            tokens.append(part)
    return tokens


def _product(heads: list[_Spelling], tails: list[_Spelling], budget: Budget) -> list[_Spelling]:
    count = len(heads) * len(tails)
    budget.spend(count, count * (len(heads[0]) + len(tails[0])))
    return [head + tail for head in heads for tail in tails]


def _range(inside: list[_Spelling]) -> list[_Spelling]:
    """Expand `{1..3}` or `{a..c}`. A long one becomes its ends, and a glob for all that lies between."""
    match = re.fullmatch(_RANGE, _unquoted(inside[0][0])) if len(inside) == len(inside[0]) == 1 else None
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
