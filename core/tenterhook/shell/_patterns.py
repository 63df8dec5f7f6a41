"""Patterns of commands, such as `git push *`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice

from tenterhook.shell._calls import Call
from tenterhook.shell._programs import program_of
from tenterhook.shell._valued import VALUED
from tenterhook.shell._values import Value, unresolved

NEVER_A_WORD = {"|", "&&", "||", ";", ">", ">>", "<"}
MOST_GLOBAL_OPTIONS = 8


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
        return any(
            _catches(words, name, each)
            for each in (call, *_script_file_run_by(call))
            for name in {each.basename, each.name}
            for words in self._readings
        )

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
    if any(_matches(pattern, [name, *rest]) for rest in (call.words[1:], *_from_the_subcommand_on(call))):
        return True
    flags = [word for word in pattern if word.startswith("-")]
    return (
        pattern[-1] == "*"
        and all(_has_flag(options.flags, flag) for flag in flags)
        and _matches([word for word in pattern if word not in flags], [name, *options.operands])
    )


def _from_the_subcommand_on(call: Call) -> Iterator[list[Value]]:
    """Each reading of the arguments. After an option that we don't know, a word may be its value."""
    arguments = call.arguments
    operands = set(call.options.operands)
    places = (index for index, word in enumerate(arguments) if word in operands)
    for index in islice(places, MOST_GLOBAL_OPTIONS):
        yield arguments[index:]
        before = arguments[index - 1] if index else ""
        may_be_a_value = call.program not in VALUED and before.startswith("-") and "=" not in before
        if not may_be_a_value and not arguments[index].startswith("+"):  # as in `cargo +nightly`
            return


def _script_file_run_by(call: Call) -> list[Call]:
    """`bash deploy.sh` is another way to write `./deploy.sh`."""
    program = program_of(call)
    if program is None or program.origin != "file" or program.text not in call.arguments:
        return []
    words = call.arguments[call.arguments.index(Value(program.text)) :]
    return [Call(words, call.source, call.state, call.stdin, call)]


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
