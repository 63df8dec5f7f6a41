"""Read what lies between words: blanks, operators, keywords, redirections and the bodies of heredocs."""

from __future__ import annotations

import re

from tenterhook.shell._syntax import Budget, Redirect, ShellSyntaxError, Text, Word
from tenterhook.shell._words import BLANKS, ScriptReader, WordReader

# A keyword counts only as a whole, unquoted word.
PLAIN_WORD = re.compile(r"[a-z!{}\[]{1,8}(?=(?>\\\n)*+(?:[ \t\n;&|()<>]|\Z))")
REDIRECTION = re.compile(r"([0-9]{0,9}|\{\w{1,64}\})(<<<|<<-|<<|<>|<&|>&|>>|[<>](?!\())|&>>?")
# After `>`, it overrides noclobber. `>! file` is zsh's spelling, and coding clients use zsh on macOS.
CLOBBER = r"\||!(?=[ \t]*[^\s;&|<>()#])"


class Scanner(WordReader):
    """Each method first skips the blanks and the comment before what it reads."""

    def __init__(
        self, text: str, position: int, budget: Budget, read_script: ScriptReader, in_substitution: bool
    ) -> None:
        super().__init__(text, position, budget, read_script)
        self._in_substitution = in_substitution
        self._heredocs: list[Redirect] = []  # those whose body starts on the next line

    def skip_blanks(self) -> None:
        if self.at((" ", "\t", "\\", "#")):
            self.take(BLANKS)

    def skip_lines(self) -> None:
        self.skip_blanks()
        while self.at("\n"):
            self.position += 1
            self.budget.spend()
            heredocs, self._heredocs = self._heredocs, []
            for heredoc in heredocs:
                self._read_body(heredoc)
            self.skip_blanks()

    def at_end(self) -> bool:
        self.skip_blanks()
        return self.position >= len(self.text)

    def take_end(self) -> bool:
        """Whether the script ends here: with the text, or for a substitution with its parenthesis."""
        if not (self.at_end() or (self._in_substitution and self.at(")"))):
            return False
        if self._heredocs:
            self._heredocs = []
            raise ShellSyntaxError("a heredoc has no body")
        if self._in_substitution:
            self.expect(")")
        return True

    def operator(self, pattern: str) -> str:
        self.skip_blanks()
        return self.take(pattern) if self.at((";", "&", "|", "(", ")")) else ""

    def next_word(self) -> str:
        """The word that comes next, if it could be a keyword. It is not consumed."""
        self.skip_blanks()
        match = PLAIN_WORD.match(self.text, self.position)
        return match[0] if match else ""

    def keyword(self, *keywords: str) -> str:
        word = self.next_word()
        if word not in keywords:
            return ""
        self.position += len(word)
        self.budget.spend()
        return word

    def expect(self, closer: str) -> None:
        if not (self.operator(r"\)") if closer == ")" else self.keyword(closer)):
            raise ShellSyntaxError(f"a closing {closer} is missing") if self.at_end() else self.unexpected()

    def unexpected(self) -> ShellSyntaxError:
        self.budget.spend()
        if self.at_end():
            return ShellSyntaxError("it ends in the middle of a command")
        return ShellSyntaxError(f"{self.next_word() or self.text[self.position]!r} is out of place")

    def optional_word(self) -> Word | None:
        self.skip_blanks()
        word = self.word()
        return word if word.source else None

    def required_word(self) -> Word:
        if word := self.optional_word():
            return word
        raise self.unexpected()

    def test_words(self) -> list[Word]:
        """All of `[[ ... ]]`, inside which operators are only text."""
        words = [self.required_word()]
        while words[-1].source != "]]":
            self.take(r"(?>[ \t\n&|()]|\\\n|[<>](?!\())*+")
            words.append(self.word())
            if not words[-1].source:
                raise ShellSyntaxError("a closing ]] is missing")
        return words

    def redirect(self) -> Redirect | None:
        self.skip_blanks()
        match = REDIRECTION.match(self.text, self.position)
        if not match:
            return None
        self.position = match.end()
        descriptor, operator = match[1] or "", match[2] or match[0]
        if operator.endswith(">"):
            self.take(CLOBBER)
        target = self.optional_word()
        if target is None:
            raise ShellSyntaxError(f"nothing follows {operator}")
        redirect = Redirect(descriptor, operator, target)
        if operator in ("<<", "<<-"):
            self._heredocs.append(redirect)
        return redirect

    def _read_body(self, heredoc: Redirect) -> None:
        """Put the body in the place of the delimiter."""
        written = heredoc.target.source.replace("\\\n", "")
        delimiter = "".join(part.text for part in heredoc.target.parts if isinstance(part, Text))
        if "$" in written or "`" in written:  # a delimiter is never expanded
            delimiter = re.sub(r"""['"\\]""", "", written)
        quoted = any(quote in written for quote in "'\"\\")
        lines, ended = self._lines_until(delimiter, indent="\t" if heredoc.operator == "<<-" else "")
        body = "".join(lines)
        reader = WordReader(body, 0, self.budget, self.read_script)
        heredoc.target = Word(body, [Text(body, True)] if quoted else reader.heredoc())
        if not ended:
            raise ShellSyntaxError("a heredoc never ends")

    def _lines_until(self, delimiter: str, indent: str) -> tuple[list[str], bool]:
        lines: list[str] = []
        while self.position < len(self.text):
            end = self.text.find("\n", self.position)
            if end < 0:
                end = len(self.text)
            line = self.text[self.position : end].lstrip(indent)
            if self._in_substitution and line.startswith(delimiter + ")"):
                self.position = end - len(line) + len(delimiter)
                return lines, True
            self.position = end + 1
            if line == delimiter:
                return lines, True
            lines.append(line + "\n")
        return lines, False
