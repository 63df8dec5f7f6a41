"""Parses the text of a script into a tree of nodes, within limits on its size."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

MAX_CHARACTERS = 4_000_000
MAX_NESTING = 40
MAX_WORDS = 250_000
# A nested script is read again, and a variable is copied wherever it is used.
MAX_EXPANDED_CHARACTERS = 8 * MAX_CHARACTERS

# These are compiled on first use, since few commands need them all.
_BLANKS = r"(?>[ \t]+|\\\n|#.*)*+"
_BARE = r"""[^ \t\n;&|<>()'"\\$`]+"""
_IN_QUOTES = r'[^"\\$`]+'
_IN_HEREDOC = r"[^\\$`]+"
_IN_BRACES = r"""[^}'"\\$`]+"""
_IN_QUOTED_BRACES = r'[^}"\\$`]+'
_IN_PARENTHESES = r"""[^()'"\\$`]+"""
_NAME = r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]"
_compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)  # quicker to look up than re's own cache

_BARE_WORD = re.compile(rf"[ \t]*+(?!#)({_BARE}+)(?=[ \t\n;&|)]|\Z)")
# A keyword counts only as a whole, unquoted word.
_MAYBE_KEYWORD = re.compile(r"[a-z!{}\[]{1,8}(?=(?>\\\n)*+(?:[ \t\n;&|()<>]|\Z))")
_REDIRECTION = re.compile(r"([0-9]{0,9}|\{\w{1,64}\})(<<<|<<-|<<|<>|<&|>&|>>|[<>](?!\())|&>>?")
# After `>`, it overrides noclobber. `>! file` is zsh's spelling, and coding clients use zsh on macOS.
_CLOBBER = r"\||!(?=[ \t]*[^\s;&|<>()#])"

# What may follow a list of commands, and so cannot start one.
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
_OPENERS = ("{", "if", "while", "until", "for", "select", "case", "function")
_EMPTY_PARENTHESES = r"\([ \t]*\)"
_CASE_BREAK = r";;&|;;|;&"


class _ShellSyntaxError(Exception):
    """The text is not shell that we can vouch for."""


class LimitError(Exception):
    """The script is past a limit of size, nesting or expansions."""


class Budget:
    """Counts the work spent on one script and all nested in it. A `with` block is one level of nesting."""

    def __init__(self) -> None:
        self.words = self.characters = self.nesting = 0

    def spend(self, words: int = 1, characters: int = 0) -> None:
        self.words += words
        self.characters += characters
        if self.words > MAX_WORDS:
            raise LimitError(f"more than {MAX_WORDS:,} words and expansions")
        if self.characters > MAX_EXPANDED_CHARACTERS:
            raise LimitError(f"more than {MAX_EXPANDED_CHARACTERS:,} characters once expanded")

    def __enter__(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise LimitError(f"more than {MAX_NESTING} levels of nesting")

    def __exit__(self, *_: object) -> None:
        self.nesting -= 1


# The tree


class Text:
    """Literal characters, with their quotes removed."""

    def __init__(self, text: str, quoted: bool) -> None:
        self.text = self.source = text
        self.quoted = quoted


@dataclass(eq=False)
class Variable:
    """`$name` or `${name<modifier><inner>}`. Arithmetic is a variable without a name."""

    name: str
    quoted: bool
    modifier: str = ""
    inner: list[Part] = field(default_factory=list)
    source: str = ""  # as it was written


@dataclass(eq=False)
class Substitution:
    """A script inside a word."""

    sign: str  # the character before its parenthesis: `$`, `<` or `>`
    quoted: bool
    body: Node
    source: str = ""  # as it was written


class Array:
    """The list in `name=(a b)`."""

    quoted = True
    source = "(…)"

    def __init__(self, words: list[Word]) -> None:
        self.words = words


Part = Text | Variable | Substitution | Array


@dataclass(eq=False)
class Word:
    source: str
    parts: list[Part]


class Redirect:
    """A redirection. For a heredoc, the target is its body."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target
        self.source = f"{descriptor}{operator} {target.source}"


@dataclass(eq=False)
class Node:
    """A simple command (kind `command`) or a construct that holds other nodes.

    | kind | words | children |
    | --- | --- | --- |
    | sequence, pipeline, subshell, not | | in order |
    | chain | | the first, then one `&&` or `||` node around each of the others |
    | if | | condition, body, condition, body ... and perhaps an else body |
    | while | | the condition and the body |
    | for | its variable and items | the body |
    | case | the subject and patterns | one body for each branch |
    | function | its name | its body |
    | unparsed | | the commands that could be made out; `problem` says what was wrong |
    """

    kind: str
    children: list[Node] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    problem: str = ""

    @property
    def source(self) -> str:
        return " ".join([word.source for word in self.words] + [each.source for each in self.redirects])


# The parser, from words up to statements


def parse_syntax(text: str, budget: Budget) -> Node:
    """Parse a script. A part with bad syntax becomes an `unparsed` node, and raises nothing."""
    budget.spend(characters=len(text))
    return _read_script(text, 0, budget)[0]


def _read_script(text: str, start: int, budget: Budget, in_substitution: bool = False) -> tuple[Node, int]:
    """Return the script that begins at `start`, and where it ends: in a substitution, after its `)`."""
    parser = _ScriptParser(text, start, budget, in_substitution)
    with budget:
        return parser.script(), parser.position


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


def _escapable(plain: str) -> str:
    """Return the characters that a backslash still escapes inside quotes, backticks or a heredoc."""
    return '$`\\"' if plain is _IN_QUOTES else "$`\\"


class _WordReader:
    """Reads one word: its quotes, escapes and expansions."""

    def __init__(self, text: str, position: int, budget: Budget) -> None:
        self.text = text
        self.position = position
        self.budget = budget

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
        parts = self._parts(_BARE, quoted=False)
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
            parts += self._parts(_BARE, quoted=False)
        return Word(self.text[start : self.position], parts)

    def heredoc(self) -> list[Part]:
        """Read all of the text as the body of a heredoc."""
        return self._parts(_IN_HEREDOC, quoted=True)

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
                parts.append(self._written_from(start, self._backticks(quoted, _escapable(plain))))
            elif sign == "'":
                parts.append(Text(self._enclosed(r"'[^']*'", "'"), True))
            elif sign == '"' and plain is not _IN_QUOTES:
                self.position += 1
                parts += self._parts(_IN_QUOTES, quoted=True) or [Text("", True)]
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
        if character and (not quoted or character in _escapable(plain)):
            return [Text(character, True)]
        return [Text("\\" + character, True)]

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
        name = self.take(_NAME)
        return [Variable(name, quoted) if name else Text("$", quoted)]

    def _braced(self, quoted: bool) -> Variable:
        self.position += 1
        name = self.take(_NAME)
        modifier = self.take(r":?[-=?+]|%%|##|[^\w}'\"\\$`]")
        with self.budget:
            inner = self._parts(_IN_QUOTED_BRACES if quoted else _IN_BRACES, quoted)
        self._close("}")
        return Variable(name, quoted, modifier, inner)

    def _substitution(self, quoted: bool) -> Substitution:
        sign = self.text[self.position]
        body, self.position = _read_script(self.text, self.position + 2, self.budget, in_substitution=True)
        return Substitution(sign, quoted, body)

    def _backticks(self, quoted: bool, escapable: str) -> Substitution:
        escaped = self._enclosed(r"(?s)`(?>[^`\\]|\\.)*+`", "`")
        script = re.sub(r"\\(.)", lambda match: match[1] if match[1] in escapable else match[0], escaped)
        return Substitution("$", quoted, _read_script(script, 0, self.budget)[0])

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
            parts = self._parts(_IN_PARENTHESES, quoted=False)
            while self.at("("):
                self.budget.spend()
                parts += self._parenthesised()
                parts += self._parts(_IN_PARENTHESES, quoted=False)
        self._close(")")
        return parts

    def _enclosed(self, pattern: str, quote: str) -> str:
        if text := self.take(pattern):
            return text[1:-1]
        self.position = len(self.text)  # all the rest is inside the quote
        raise _ShellSyntaxError(f"a closing {quote} is missing")

    def _close(self, closer: str) -> None:
        if not self.at(closer):
            raise _ShellSyntaxError(f"a closing {closer} is missing")
        self.position += 1


class _Scanner(_WordReader):
    """Reads what lies between words: operators, keywords, redirections and the bodies of heredocs.

    Each method first skips the blanks and the comment before what it reads.
    """

    def __init__(self, text: str, position: int, budget: Budget, in_substitution: bool) -> None:
        super().__init__(text, position, budget)
        self._in_substitution = in_substitution
        self._heredocs: list[Redirect] = []  # those whose body starts on the next line

    def skip_blanks(self) -> None:
        if self.text.startswith((" ", "\t", "\\", "#"), self.position):
            self.take(_BLANKS)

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
        """Say whether the script ends here: with the text, or for a substitution with its parenthesis."""
        if not (self.at_end() or (self._in_substitution and self.at(")"))):
            return False
        if self._heredocs:
            self._heredocs = []
            raise _ShellSyntaxError("a heredoc has no body")
        if self._in_substitution:
            self.expect(")")
        return True

    def operator(self, pattern: str) -> str:
        self.skip_blanks()
        return self.take(pattern) if self.at((";", "&", "|", "(", ")")) else ""

    def next_word(self) -> str:
        """Return the word that comes next, if it could be a keyword, without moving past it."""
        self.skip_blanks()
        match = _MAYBE_KEYWORD.match(self.text, self.position)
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
            if self.at_end():
                raise _ShellSyntaxError(f"a closing {closer} is missing")
            raise self.unexpected()

    def unexpected(self) -> _ShellSyntaxError:
        self.budget.spend()
        if self.at_end():
            return _ShellSyntaxError("it ends in the middle of a command")
        return _ShellSyntaxError(f"{self.next_word() or self.text[self.position]!r} is out of place")

    def bare_word(self) -> Word | None:
        """Read a word that has no quote or expansion. Most are so, and this is the quick way."""
        match = _BARE_WORD.match(self.text, self.position)
        if not match:
            return None
        self.budget.spend()
        self.position = match.end()
        return Word(match[1], [Text(match[1], False)])

    def optional_word(self) -> Word | None:
        self.skip_blanks()
        word = self.word()
        return word if word.source else None

    def required_word(self) -> Word:
        if word := self.optional_word():
            return word
        raise self.unexpected()

    def test_words(self) -> list[Word]:
        """Read all of `[[ ... ]]`, inside which operators are only text."""
        words = [self.required_word()]
        while words[-1].source != "]]":
            self.take(r"(?>[ \t\n&|()]|\\\n|[<>](?!\())*+")
            words.append(self.word())
            if not words[-1].source:
                raise _ShellSyntaxError("a closing ]] is missing")
        return words

    def redirect(self) -> Redirect | None:
        self.skip_blanks()
        match = _REDIRECTION.match(self.text, self.position)
        if not match:
            return None
        self.position = match.end()
        descriptor, operator = match[1] or "", match[2] or match[0]
        if operator.endswith(">"):
            self.take(_CLOBBER)
        target = self.optional_word()
        if target is None:
            raise _ShellSyntaxError(f"nothing follows {operator}")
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
        reader = _WordReader(body, 0, self.budget)
        heredoc.target = Word(body, [Text(body, True)] if quoted else reader.heredoc())
        if not ended:
            raise _ShellSyntaxError("a heredoc never ends")

    def _lines_until(self, delimiter: str, indent: str) -> tuple[list[str], bool]:
        """Read a heredoc's lines, and say whether its delimiter was found."""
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


class _ScriptParser(_Scanner):
    """Builds the tree by recursive descent. Each method reads one rule of bash's grammar."""

    def __init__(self, text: str, position: int, budget: Budget, in_substitution: bool) -> None:
        super().__init__(text, position, budget, in_substitution)
        self._commands: list[Node] = []  # the simple ones, in the top-level statement being read

    def script(self) -> Node:
        """Read on past any mistake, since a shell runs the lines before it and zsh may see none."""
        script = Node("sequence")
        while True:
            self._commands = []
            start = self.position
            try:
                self.skip_lines()
                if self.take_end():
                    return script
                start = self.position
                script.children.append(self._statement())
            except _ShellSyntaxError as error:
                script.children.append(Node("unparsed", self._commands, problem=str(error)))
                if self.at_end():
                    return script
                if self.position == start and not self.keyword(*_CLOSERS):
                    self.position += 1

    def _list(self, may_be_empty: bool = False) -> Node:
        body = Node("sequence")
        self.skip_lines()
        while not self._at_closer():
            body.children.append(self._statement())
            self.skip_lines()
        if not body.children and not may_be_empty:
            raise self.unexpected()
        return body

    def _list_until(self, closer: str) -> Node:
        body = self._list()
        self.expect(closer)
        return body

    def _at_closer(self) -> bool:
        return self.at_end() or self.at((")", ";;", ";&")) or self.next_word() in _CLOSERS

    def _statement(self) -> Node:
        chain = self._chain()
        if self.operator("&"):
            return Node("subshell", [chain])
        if not (self.operator(r";(?![;&])") or self.at("\n") or self._at_closer()):
            raise self.unexpected()
        return chain

    def _chain(self) -> Node:
        links = [self._pipeline()]
        while operator := self.operator(r"&&|\|\|"):
            self.skip_lines()
            links.append(Node(operator, [self._pipeline()]))
        return Node("chain", links) if len(links) > 1 else links[0]

    def _pipeline(self) -> Node:
        negated = False
        while self.keyword("!"):
            negated = not negated
        stages = [self._command()]
        while self.operator(r"\|&|\|(?!\|)"):
            self.skip_lines()
            stages.append(self._command())
        pipeline = Node("pipeline", stages) if len(stages) > 1 else stages[0]
        return Node("not", [pipeline]) if negated else pipeline

    def _command(self) -> Node:
        self.budget.spend(0, 16)
        word = self.next_word()
        if word in _CLOSERS:
            raise self.unexpected()
        # Before a simple command, `time` is left to be a wrapper like any other.
        if word == "time" and self.take(r"time( +-p)?[ \t]*(?=\(|(\{|!|\[\[|for|while|until|if|case)\s)"):
            with self.budget:
                return self._pipeline()
        if word not in (*_OPENERS, "[[") and not self.at("("):
            return self._simple_command()
        with self.budget:
            node = self._compound()
        while redirect := self.redirect():
            node.redirects.append(redirect)
        return node

    def _simple_command(self) -> Node:
        command = Node("command")
        self._commands.append(command)
        while True:
            if word := self.bare_word():
                command.words.append(word)
            elif redirect := self.redirect():
                command.redirects.append(redirect)
            elif word := self.optional_word():
                command.words.append(word)
            else:
                break
        if not command.words and not command.redirects:
            raise self.unexpected()
        if len(command.words) == 1 and not command.redirects and self.operator(_EMPTY_PARENTHESES):
            self._commands.pop()
            return self._function(command.words[0])
        return command

    def _compound(self) -> Node:
        if self.at("((") and (arithmetic := self.arithmetic()):
            return Node("command", words=[Word("((", [Text("((", True)]), Word("… ))", [arithmetic])])
        if self.operator(r"\("):
            return Node("subshell", [self._list_until(")")])
        match self.keyword(*_OPENERS):
            case "{":
                return self._list_until("}")
            case "if":
                return self._if()
            case "while":
                return Node("while", [self._list_until("do"), self._list_until("done")])
            case "until":
                return Node("while", [Node("not", [self._list_until("do")]), self._list_until("done")])
            case "for" | "select":
                return self._for()
            case "case":
                return self._case()
            case "function":
                name = self.required_word()
                self.operator(_EMPTY_PARENTHESES)
                return self._function(name)
        return Node("command", words=self.test_words())

    def _function(self, name: Word) -> Node:
        self.skip_lines()
        if self.next_word() not in (*_OPENERS, "[[") and not self.at("("):
            raise self.unexpected()
        return Node("function", [self._command()], [name])

    def _if(self) -> Node:
        node = Node("if", [self._list_until("then"), self._list()])
        while self.keyword("elif"):
            node.children += [self._list_until("then"), self._list()]
        if self.keyword("else"):
            node.children.append(self._list())
        self.expect("fi")
        return node

    def _for(self) -> Node:
        self.skip_blanks()
        if self.at("(("):
            return Node("while", [self._compound(), self._for_body()])
        name = self.required_word()
        if not re.fullmatch(r"\w+", name.source):
            raise _ShellSyntaxError("a loop's variable has no plain name")
        self.skip_lines()
        items = []
        if self.keyword("in"):
            while item := self.optional_word():
                items.append(item)
        return Node("for", [self._for_body()], [name, *items])

    def _for_body(self) -> Node:
        self.operator(";")
        self.skip_lines()
        if self.keyword("{"):
            return self._list_until("}")
        self.expect("do")
        return self._list_until("done")

    def _case(self) -> Node:
        node = Node("case", words=[self.required_word()])
        self.skip_lines()
        self.expect("in")
        self.skip_lines()
        while not self.keyword("esac"):
            self.operator(r"\(")
            node.words.append(self.required_word())
            while self.operator(r"\|"):
                node.words.append(self.required_word())
            self.expect(")")
            node.children.append(self._list(may_be_empty=True))
            if not self.operator(_CASE_BREAK) and self.next_word() != "esac":
                raise self.unexpected()
            self.skip_lines()
        return node
