"""Read one word: its quotes, escapes and expansions."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache

from tenterhook.shell._syntax import (
    Array,
    Budget,
    Node,
    Part,
    ShellSyntaxError,
    Substitution,
    Text,
    Variable,
    Word,
)

# Given the text, where to start and whether a `)` ends the script: the script and where it ended.
ScriptReader = Callable[[str, int, bool, Budget], tuple[Node, int]]

# Patterns that few commands need are left for `re` to compile on first use.
BLANKS = r"(?>[ \t]+|\\\n|#.*)*+"
BARE = r"""[^ \t\n;&|<>()'"\\$`]+"""
IN_QUOTES = r'[^"\\$`]+'
IN_HEREDOC = r"[^\\$`]+"
IN_BRACES = r"""[^}'"\\$`]+"""
IN_QUOTED_BRACES = r'[^}"\\$`]+'
IN_PARENTHESES = r"""[^()'"\\$`]+"""
NAME = r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]"
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)  # quicker to look up than re's own cache


def unescape(text: str) -> str:
    """Interpret backslash escapes as `$'...'`, `printf` and `echo -e` do."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "xu01234567":
            return chr(int(code[1:], 16) if code[0] in "xu" else int(code, 8)).strip("\0")
        return {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return re.sub(
        r"""\\(x[0-9a-fA-F]{1,2}|u[0-9a-cA-C][0-9a-fA-F]{3}|[0-7]{1,3}|[ntr\\'"])""", character, text
    )


class WordReader:
    def __init__(self, text: str, position: int, budget: Budget, read_script: ScriptReader) -> None:
        self.text = text
        self.position = position
        self.budget = budget
        self.read_script = read_script

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def take(self, pattern: str) -> str:
        """Move past the pattern, if it is here, and return what it matched."""
        match = _compiled(pattern).match(self.text, self.position)
        if not match:
            return ""
        self.position = match.end()
        return match[0]

    def word(self) -> Word:
        self.budget.spend()
        start = self.position
        parts = self._parts(BARE, quoted=False)
        while self.at(("(", "<(", ">(")):
            if not self.at("("):
                parts.append(self._substitution(quoted=False))
            elif parts and self.text[self.position - 1] == "=":
                parts.append(self._array())
            elif parts and self.text[self.position - 1] in "?*+@!" and not self.at("()"):
                # An extended glob: some names, and we need not know which.
                parts += [Variable("", False, inner=self._parenthesised()), Text("*", False)]
            else:
                break
            parts += self._parts(BARE, quoted=False)
        return Word(self.text[start : self.position], parts)

    def heredoc(self) -> list[Part]:
        """Read all of the text as the body of a heredoc."""
        return self._parts(IN_HEREDOC, quoted=True)

    def arithmetic(self, quoted: bool = False) -> Variable | None:
        """Read `((...))`, unless it proves to be one subshell inside another."""
        depth = 0
        for match in re.compile(r"[()]").finditer(self.text, self.position + 1):
            self.budget.spend()
            depth += 1 if match[0] == "(" else -1
            if depth == 0:
                closed = self.text.startswith(")", match.end())
                return Variable("", quoted, inner=self._parenthesised()) if closed else None
        return None

    def _parts(self, plain: str, quoted: bool) -> list[Part]:
        """Read up to the first character that neither is plain nor starts a quote or an expansion."""
        parts: list[Part] = []
        while True:
            if text := self.take(plain):
                parts.append(Text(text, quoted))
            start = self.position
            sign = self.text[start : start + 1]
            if sign == "\\":
                parts += self._escape(plain, quoted)
            elif sign == "$":
                parts += [self._written_from(start, part) for part in self._dollar(quoted)]
            elif sign == "`":
                escapable = '$`\\"' if plain is IN_QUOTES else "$`\\"
                parts.append(self._written_from(start, self._backticks(quoted, escapable)))
            elif sign == "'":
                parts.append(Text(self._enclosed(r"'[^']*'", "'"), True))
            elif sign == '"' and plain is not IN_QUOTES:
                self.position += 1
                parts += self._parts(IN_QUOTES, quoted=True) or [Text("", True)]
                self._close('"')
            else:
                return parts
            self.budget.spend()

    def _written_from(self, start: int, part: Part) -> Part:
        if not isinstance(part, Text):
            part.source = self.text[start : self.position]
        return part

    def _escape(self, plain: str, quoted: bool) -> list[Part]:
        character = self.take(r"(?s)\\.?")[1:]
        if character == "\n":
            return []
        removed = character and (
            not quoted or character in "$`\\" or (character == '"' and plain is IN_QUOTES)
        )
        return [Text(character if removed else "\\" + character, True)]

    def _dollar(self, quoted: bool) -> list[Part]:
        self.position += 1
        if self.at("((") and (arithmetic := self.arithmetic(quoted)):
            return [arithmetic]
        if self.at("("):
            self.position -= 1
            return [self._substitution(quoted)]
        if self.at("{"):
            return [self._braced(quoted)]
        if self.at("'") and not quoted:
            return [Text(unescape(self._enclosed(r"(?s)'(?>[^'\\]|\\.)*+'", "'")), True)]
        if self.at('"') and not quoted:
            return []
        name = self.take(NAME)
        return [Variable(name, quoted) if name else Text("$", quoted)]

    def _braced(self, quoted: bool) -> Variable:
        self.position += 1
        name = self.take(NAME)
        modifier = self.take(r":?[-=?+]|%%|##|[^\w}'\"\\$`]")
        with self.budget:
            inner = self._parts(IN_QUOTED_BRACES if quoted else IN_BRACES, quoted)
        self._close("}")
        return Variable(name, quoted, modifier, inner)

    def _substitution(self, quoted: bool) -> Substitution:
        sign = self.text[self.position]
        body, self.position = self.read_script(self.text, self.position + 2, True, self.budget)
        return Substitution(sign, quoted, body)

    def _backticks(self, quoted: bool, escapable: str) -> Substitution:
        escaped = self._enclosed(r"(?s)`(?>[^`\\]|\\.)*+`", "`")
        script = re.sub(r"\\(.)", lambda match: match[1] if match[1] in escapable else match[0], escaped)
        return Substitution("$", quoted, self.read_script(script, 0, False, self.budget)[0])

    def _array(self) -> Array:
        self.position += 1
        words = []
        with self.budget:
            while True:
                self.take(r"(?>[ \t\n]+|\\\n|#.*)*+")
                word = self.word()
                if not word.source:
                    break
                words.append(word)
        self._close(")")
        return Array(words)

    def _parenthesised(self) -> list[Part]:
        self.position += 1
        with self.budget:
            parts = self._parts(IN_PARENTHESES, quoted=False)
            while self.at("("):
                self.budget.spend()
                parts += self._parenthesised()
                parts += self._parts(IN_PARENTHESES, quoted=False)
        self._close(")")
        return parts

    def _enclosed(self, pattern: str, quote: str) -> str:
        if text := self.take(pattern):
            return text[1:-1]
        self.position = len(self.text)  # all the rest is inside the quote
        raise ShellSyntaxError(f"a closing {quote} is missing")

    def _close(self, closer: str) -> None:
        if not self.at(closer):
            raise ShellSyntaxError(f"a closing {closer} is missing")
        self.position += 1
