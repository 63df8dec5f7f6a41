"""Patterns of commands, such as `git push *`."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import lru_cache

from tenterhook.shell._calls import Call
from tenterhook.shell._values import unresolved

NEVER_A_WORD = {"|", "&&", "||", ";", ">", ">>", "<"}


class Pattern:
    """A command's words, in which `*` is any text. A last `*` also matches no arguments at all."""

    def __init__(self, text: str) -> None:
        import shlex

        try:
            words = [os.path.expanduser(word.replace("$HOME", "~")) for word in shlex.split(text)]
        except ValueError as error:
            raise ValueError(f"the pattern {text!r} cannot be read: {str(error).lower()}") from None
        if (
            not words
            or "=" in words[0]
            or text.startswith("Bash(")
            or NEVER_A_WORD.intersection(text.split())
        ):
            raise ValueError(
                f'the pattern {text!r} would never match: give one bare command, as in "git push *"'
            )
        words[0] = words[0].rpartition("/")[2]
        self._readings = [words]
        if words[-1].endswith(":*"):  # Claude Code's `git push:*`, unless it is Rails's `db:*`
            self._readings.append([*words[:-1], words[-1].removesuffix(":*"), "*"])

    def catches(self, call: Call) -> bool:
        """Generous: also without global options, and before a last `*`, with the flags in any place."""
        names = {call.basename, call.name}
        return any(_catches(words, name, call) for words in self._readings for name in names)

    def covers(self, call: Call) -> bool:
        """Strict: `rm tmp/*` covers neither `rm tmp/a /etc/hosts`, `rm tmp/../src` nor `rm tmp/$X`."""
        return any(_covers(words, [call.basename, *call.words[1:]]) for words in self._readings)


_remembered = lru_cache(maxsize=1024)(Pattern)


def compiled(text: str) -> Pattern:
    depends_on_home = "~" in text or "$HOME" in text
    return Pattern(text) if depends_on_home else _remembered(text)


def _catches(pattern: list[str], name: str, call: Call) -> bool:
    if "*" not in pattern[0] and pattern[0] != name:
        return False
    options = call.options
    start = next((index for index, word in enumerate(call.arguments) if options.operands[:1] == [word]), 0)
    if any(_matches(pattern, [name, *rest]) for rest in (call.words[1:], call.arguments[start:])):
        return True
    flags = [word for word in pattern if word.startswith("-")]
    return (
        pattern[-1] == "*"
        and all(_has_flag(options.flags, flag) for flag in flags)
        and _matches([word for word in pattern if word not in flags], [name, *options.operands])
    )


def _covers(pattern: list[str], words: list[str]) -> bool:
    pinned = pattern[:-1] if pattern[-1] == "*" else pattern
    if "*" not in pattern and len(words) != len(pattern):
        return False
    for wanted, word in zip(pinned, words, strict=False):
        if wanted != "*" and (unresolved(word) or word.count("..") > wanted.count("..")):
            return False
    return _matches(pattern, words)


def _matches(pattern: list[str], words: list[str]) -> bool:
    glob, command = " ".join(pattern).replace("[", "[[]").replace("?", "[?]"), " ".join(words)
    return fnmatchcase(command, glob) or fnmatchcase(command, glob.removesuffix(" *"))


def _has_flag(given: set[str], flag: str) -> bool:
    """`-rf` may be given as `-f -r`."""
    letters = {"-" + letter for letter in flag[1:]}
    return any(fnmatchcase(each, flag) for each in given) or (flag[1:].isalpha() and letters <= given)
