"""The user's own deny, ask and allow lists."""

from __future__ import annotations

import os
import shlex
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tenterhook.shell._values import unresolved

from .rules import Finding

if TYPE_CHECKING:
    from tenterhook.shell._calls import Call

NEVER_A_WORD = {"|", "&&", "||", ";", ">", ">>", "<"}


class Pattern:
    """A command's words, in which `*` is any text. A last `*` also matches no arguments at all."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self.words = [os.path.expanduser(word.replace("$HOME", "~")) for word in shlex.split(text)]
        except ValueError as error:
            raise ValueError(f"the pattern {text!r} cannot be read: {str(error).lower()}") from None
        of_a_client = text.startswith("Bash(") or text.endswith(":*")
        if of_a_client or "=" in self.words[0] or NEVER_A_WORD.intersection(text.split()):
            raise ValueError(
                f'the pattern {text!r} would never match: give one bare command, as in "git push *"'
            )
        self.words[0] = self.words[0].rpartition("/")[2]

    def stops(self, call: Call) -> bool:
        """Generous: also without global options, and before a last `*`, with the flags in any place."""
        options = call.options
        start = next((i for i, word in enumerate(call.arguments) if options.operands[:1] == [word]), 0)
        if any(
            _matches(self.words, [call.basename, *rest]) for rest in (call.words[1:], call.arguments[start:])
        ):
            return True
        flags = [word for word in self.words if word.startswith("-")]
        return (
            self.words[-1] == "*"
            and all(_has_flag(options.flags, flag) for flag in flags)
            and _matches(
                [word for word in self.words if word not in flags], [call.basename, *options.operands]
            )
        )

    def allows(self, words: list[str]) -> bool:
        """Strict: `rm tmp/*` covers neither `rm tmp/a /etc/hosts`, `rm tmp/../src` nor `rm tmp/$X`."""
        pinned = self.words[:-1] if self.words[-1] == "*" else self.words
        if "*" not in self.words and len(words) != len(self.words):
            return False
        for wanted, word in zip(pinned, words, strict=False):
            if wanted != "*" and (unresolved(word) or word.count("..") > wanted.count("..")):
                return False
        return _matches(self.words, words)


def _matches(pattern: list[str], words: list[str]) -> bool:
    glob, command = " ".join(pattern).replace("[", "[[]").replace("?", "[?]"), " ".join(words)
    return fnmatchcase(command, glob) or fnmatchcase(command, glob.removesuffix(" *"))


def _has_flag(given: set[str], flag: str) -> bool:
    """`-rf` may be given as `-f -r`."""
    letters = {"-" + letter for letter in flag[1:]}
    return any(fnmatchcase(each, flag) for each in given) or (flag[1:].isalpha() and letters <= given)


class Patterns:
    def __init__(self, deny: list[str], ask: list[str], allow: list[str]) -> None:
        self._stops = [("deny", Pattern(text)) for text in deny] + [("ask", Pattern(text)) for text in ask]
        self._allows = [Pattern(text) for text in allow]

    def findings(self, call: Call) -> list[Finding]:
        return [
            Finding(rule, call.source, pattern.text) for rule, pattern in self._stops if pattern.stops(call)
        ]

    def allows(self, call: Call) -> bool:
        """A pattern for a wrapper covers the wrapped command only if it names that program too."""
        layer: Call | None = call
        while layer and layer.source == call.source:
            words = [layer.basename, *layer.words[1:]]
            for pattern in self._allows:
                named = layer is call or call.basename in pattern.words or call.words[0] in pattern.words
                if named and pattern.allows(words):
                    return True
            layer = layer.wrapper
        return False
