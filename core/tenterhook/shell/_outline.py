"""Reduce a script to an outline that tree-sitter reads correctly.

Its bash grammar misreads some words, redirections, heredocs and newlines without flagging an error. So it
gets `w` for each word or redirection and `;` for each newline that ends a command; the originals are kept.

    for f in "$a"/*; do cat <<E >$f | wc⏎…⏎E⏎done      for w in w ; do w w w | w ; done
"""

from __future__ import annotations

import re

from tenterhook.shell._syntax import Budget, Redirect, ShellSyntaxError, Text, Word
from tenterhook.shell._words import ScriptReader, WordReader

WORD = "w"
REDIRECT = ">w"  # only after a compound command; in a simple one, a redirection is one more `w`
CLOSERS = {"fi", "done", "esac", "}", ")", REDIRECT}
KEYWORDS = {"if", "then", "elif", "else", "fi", "case", "esac", "{", "}"}
KEYWORDS |= {"for", "select", "while", "until", "do", "done"}
NOT = "n"  # piped into what it negates, since the grammar allows no `!` before a compound command
PATTERN_END = " )"  # told apart from the `)` that closes a subshell

BLANK = r"(?:[ \t]+|\\\n|#.*)*+"
REDIRECTION = r"[0-9]*(?:<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\())|&>>?"
OPERATOR = r";;&|;;|;&|&&|\|\||\|&|\([ \t]*\)|[;&|()\n]"


class Outline(WordReader):
    def __init__(self, text: str, position: int, budget: Budget, read_script: ScriptReader) -> None:
        super().__init__(text, position, budget, read_script)
        self.symbols: list[str] = []
        self.originals: dict[int, Word | Redirect] = {}  # by index in `symbols`
        self._open: list[str] = []  # "(", "case" or, where a case expects one, "pattern"
        self._heredocs: list[Redirect] = []  # those whose body starts on the next line

    def read(self, until_parenthesis: bool) -> None:
        while True:
            self.take(BLANK)
            if self.position >= len(self.text) or (until_parenthesis and self.at(")") and not self._open):
                break
            self.budget.spend()
            if self.at("((") and (arithmetic := self.arithmetic()):
                if self._last() != "for":
                    self._add(Word("((", [Text("((", True)]))
                self._end_test(Word("… ))", [arithmetic]))
            elif redirection := self.take(REDIRECTION):
                self._redirect(redirection)
            elif operator := self.take(OPERATOR):
                self._operator(operator, until_parenthesis)
            elif self.at("!(") and self._last() != WORD and not self._inside("pattern"):
                self._word(Word(self.take("!"), []))
            else:
                self._word(self.word())
        if self._heredocs:
            raise ShellSyntaxError("a heredoc has no body")
        if until_parenthesis:
            self._close(")")

    def _last(self, back: int = 1) -> str:
        return self.symbols[-back] if len(self.symbols) >= back else ""

    def _inside(self, construct: str) -> bool:
        return self._open[-1:] == [construct]

    def _add(self, original: Word | Redirect, symbol: str = WORD) -> None:
        self.originals[len(self.symbols)] = original
        self.symbols.append(symbol)

    def _end_command(self) -> None:
        if self._last() == WORD or self._last() in CLOSERS:
            self.symbols.append(";")

    def _end_test(self, word: Word) -> None:
        """After `))` or `]]`, a keyword needs no semicolon before it."""
        self._add(word)
        self.take(BLANK)
        if self.at(("do", "then")):
            self._end_command()

    def _word(self, word: Word) -> None:
        text = word.source.replace("\\\n", "")
        if text == "in" and self._last() == ";" and self._last(3) in ("for", "case"):
            self.symbols.pop()
        if self._last(2) in ("for", "case") and text in ("in", "do"):
            self._keyword(text)
        elif self._last() in (WORD, "for", "case", "in") or self._inside("pattern"):
            if text == "esac" and self._inside("pattern"):
                self._keyword(text)
            else:
                self._add(word)
        elif text in KEYWORDS:
            self._keyword(text)
        elif text == "!":
            self.symbols += [NOT, "|"]
        elif text == "function":
            self.take(BLANK)
            self._add(self.word())
            self.take(r"[ \t]*\([ \t]*\)")
            self.symbols.append("()")
        elif text == "[[":
            self._test(word)
        elif text != "time" or not self.take(r"( +-p)?[ \t]+(?=[({!]|(for|while|until|if|case)\s)"):
            self._add(word)

    def _keyword(self, keyword: str) -> None:
        if keyword != "in":
            self._end_command()
        elif self._last(2) == "case":
            self._open.append("pattern")
        if keyword == "esac" and (self._inside("case") or self._inside("pattern")):
            self._open.pop()
        self.symbols.append("for" if keyword == "select" else keyword)

    def _test(self, word: Word) -> None:
        """Inside `[[ ]]` operators are only text."""
        while word.source != "]]":
            self._add(word)
            self.budget.spend()
            self.take(r"(?:[ \t\n&|()]|\\\n|[<>](?!\())*+")
            word = self.word()
            if not word.source:
                raise ShellSyntaxError("a closing ]] is missing")
        self._end_test(word)

    def _operator(self, operator: str, in_substitution: bool) -> None:
        if operator == "\n":
            self._end_command()
            for heredoc in self._heredocs:
                self._read_body(heredoc, in_substitution)
            self._heredocs.clear()
        elif operator in (";;", ";&", ";;&") and self._inside("case"):
            self._open[-1] = "pattern"
            self.symbols.append(";;")
        elif self._inside("pattern") and operator in "()":
            if operator == ")":
                self._open[-1] = "case"
                self.symbols.append(PATTERN_END)
        else:
            if operator == "(":
                self._open.append("(")
            elif operator == ")" and self._inside("("):
                self._open.pop()
            self.symbols.append("|" if operator == "|&" else "".join(operator.split()))

    def _redirect(self, text: str) -> None:
        operator = text.lstrip("0123456789")
        self.take(BLANK)
        redirect = Redirect(text.removesuffix(operator), operator, self.word())
        if not redirect.target.source:
            raise ShellSyntaxError(f"nothing follows {operator}")
        if operator in ("<<", "<<-"):
            self._heredocs.append(redirect)
        self._add(redirect, REDIRECT if self._last() in CLOSERS else WORD)

    def _read_body(self, heredoc: Redirect, in_substitution: bool) -> None:
        delimiter = re.sub(r"""['"\\]""", "", heredoc.target.source)
        indent = "\t" if heredoc.operator == "<<-" else ""
        lines = []
        while self.position < len(self.text):
            end = self.text.find("\n", self.position)
            end = len(self.text) if end < 0 else end
            line = self.text[self.position : end].lstrip(indent)
            if line == delimiter or (in_substitution and line.startswith(delimiter + ")")):
                self.position = end - len(line) + len(delimiter)
                if line == delimiter:
                    self.take("\n")
                break
            lines.append(line + "\n")
            self.position = end + 1
        else:
            delimiter = ""
        body = "".join(lines)
        quoted = any(quote in heredoc.target.source for quote in "'\"\\")
        heredoc.target = Word(body, [Text(body, True)] if quoted else self.heredoc(body))
        if not delimiter:
            raise ShellSyntaxError("a heredoc never ends")
