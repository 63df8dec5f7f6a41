"""The user's own deny, ask and allow lists."""

from __future__ import annotations

import shlex
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from .rules import Finding

if TYPE_CHECKING:
    from .._shell.calls import Call


class Pattern:
    """A command's words, in which `*` is any text. A last `*` also matches no arguments at all."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self.words = shlex.split(text)
        except ValueError as error:
            raise ValueError(f"the pattern {text!r} cannot be read: {str(error).lower()}") from None
        if text.startswith("Bash(") or text.endswith(":*") or {"|", "&&", "||", ";"}.intersection(self.words):
            raise ValueError(f'the pattern {text!r} would never match: give one command, as in "git push *"')
        self.words[0] = self.words[0].rpartition("/")[2]
        self._glob = " ".join(self.words).replace("[", "[[]").replace("?", "[?]")

    def matches(self, words: list[str]) -> bool:
        command = " ".join(words)
        return fnmatchcase(command, self._glob) or fnmatchcase(command, self._glob.removesuffix(" *"))


class Patterns:
    def __init__(self, deny: list[str], ask: list[str], allow: list[str]) -> None:
        self._stops = [("deny", Pattern(text)) for text in deny] + [("ask", Pattern(text)) for text in ask]
        self._allows = [Pattern(text) for text in allow]

    def findings(self, call: Call) -> list[Finding]:
        spellings = [[call.basename, *call.words[1:]]]
        if call.options.operands:  # also without global options, so that `git push *` sees `git -C x push`
            start = next(i for i, word in enumerate(call.arguments) if word is call.options.operands[0])
            spellings.append([call.basename, *call.arguments[start:]])
        return [
            Finding(rule, call.source, pattern.text)
            for rule, pattern in self._stops
            if any(map(pattern.matches, spellings))
        ]

    def allows(self, call: Call) -> bool:
        """A pattern for a wrapper covers the wrapped command only if it names that program too."""
        layer: Call | None = call
        while layer and layer.source == call.source:
            words = [layer.basename, *layer.words[1:]]
            for pattern in self._allows:
                # `rm tmp/*` must not cover `rm tmp/a /etc/hosts` or `rm tmp/../src`.
                same_shape = "*" in pattern.words or (
                    len(words) == len(pattern.words)
                    and " ".join(words).count("..") <= pattern.text.count("..")
                )
                named = layer is call or call.basename in pattern.words or call.words[0] in pattern.words
                if same_shape and named and pattern.matches(words):
                    return True
            layer = layer.wrapper
        return False
