"""A parsed script, and the limits on reading one."""

from __future__ import annotations

MAX_CHARACTERS = 4_000_000
MAX_NESTING = 40
MAX_WORDS = 250_000
# A nested script is read again, and a variable is copied wherever it is used.
MAX_EXPANDED_CHARACTERS = 8 * MAX_CHARACTERS


class ShellSyntaxError(Exception):
    """The text is not shell that we can vouch for."""


class LimitError(Exception):
    """The script is past a limit of size, nesting or expansions."""


class Budget:
    """The work left for one script, shared with every script nested in it. It is also the nesting guard."""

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


class Text:
    """Literal characters, with their quotes removed."""

    def __init__(self, text: str, quoted: bool) -> None:
        self.text = self.source = text
        self.quoted = quoted


class Variable:
    """`$name` or `${name<modifier><inner>}`. Arithmetic is a variable without a name."""

    source = ""  # as it was written

    def __init__(self, name: str, quoted: bool, modifier: str = "", inner: list[Part] | None = None) -> None:
        self.name = name
        self.quoted = quoted
        self.modifier = modifier
        self.inner = inner or []


class Substitution:
    """A script inside a word. `sign` is the character before its parenthesis: `$`, `<` or `>`."""

    source = ""  # as it was written

    def __init__(self, sign: str, quoted: bool, body: Node) -> None:
        self.sign = sign
        self.quoted = quoted
        self.body = body


class Array:
    """The list in `name=(a b)`."""

    quoted = True
    source = "(…)"

    def __init__(self, words: list[Word]) -> None:
        self.words = words


Part = Text | Variable | Substitution | Array


class Word:
    def __init__(self, source: str, parts: list[Part]) -> None:
        self.source = source
        self.parts = parts


class Redirect:
    """For a heredoc the target is its body."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target
        self.source = f"{descriptor}{operator} {target.source}"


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

    def __init__(
        self,
        kind: str,
        children: list[Node] | None = None,
        words: list[Word] | None = None,
        problem: str = "",
    ) -> None:
        self.kind = kind
        self.children = children or []
        self.words = words or []
        self.redirects: list[Redirect] = []
        self.problem = problem

    @property
    def source(self) -> str:
        return " ".join([word.source for word in self.words] + [each.source for each in self.redirects])
