"""Spells an entry's command as shell text, and recognises it in a client's settings."""

import os
import re
import shlex
from typing import NamedTuple, Self

LAUNCHER_PATH = ".local/share/tenterhook/hook"  # in the home folder
CLIENT_PID = "--client-pid=$PPID"

_LAUNCHER = f'"$HOME/{LAUNCHER_PATH}"'
_HAS_LAUNCHER = f"[ -s {_LAUNCHER} ]"  # an empty script would pass everything
_IS_ON_PATH = '[ -n "$(command -v tenterhook)" ]'

# The ways to start tenterhook that `install` has written, and the test that goes before each.
THROUGH_LAUNCHER = f"/bin/sh {_LAUNCHER}"
FROM_PATH = "tenterhook hook"
LAUNCHER_OR_PATH = '"$@"'  # its test sets these arguments
_TESTS = {
    LAUNCHER_OR_PATH: (
        f"set -- {THROUGH_LAUNCHER}; {_HAS_LAUNCHER} || {{ set -- {FROM_PATH}; {_IS_ON_PATH}; }}"
    ),
    THROUGH_LAUNCHER: _HAS_LAUNCHER,
    FROM_PATH: _IS_ON_PATH,
}

# These are compiled on first use, since every worker imports this module and few need them.
_QUOTED = r"""\\.|'[^']*'|"(?>[^"\\]|\\.)*+\""""
# Words keep their quotes, so that `--config "$HOME/x"` can be written back as it was.
_TOKEN = rf"""(?s)(?P<word>(?!\#)(?>[<>]&|{_QUOTED}|[^\s'"\\;&|()`])++)|\#[^\n]*|[^ \t]"""
_ASSIGNMENT = r"[A-Za-z_]\w*="
_RUNNER = r"python[\d.]*|sh|env|exec|uvx?|pipx|poetry"
_RELAY = "tenterhook/_process/relay.py"
_PRELUDE = (
    rf"(?P<test>{'|'.join(map(re.escape, _TESTS.values()))}) \|\| "
    rf"(?:exit 0|\{{ echo (?P<message>(?>{_QUOTED})++) >&2; exit 2; \}}); "
)
_ENDING = r"\s*((\|\||;)\s*(exit( \d+)?|true|:))?[\s;]*"
_OWN_FLAGS = ("--host", "--entry", "--deadline", "--client-pid")


class HookCommand(NamedTuple):
    """The parts of a command that runs tenterhook for an event. Each is shell text."""

    program: str
    """What starts tenterhook, up to the flags."""
    host: str | None = None
    scope: str | None = None
    """Which settings it is in, so that two entries can give one verdict."""
    deadline: str | None = None
    variables: tuple[str, ...] = ()
    """The person's NAME=VALUE words."""
    flags: tuple[str, ...] = ()
    """The person's other words, such as --config FILE."""
    refusal: str | None = None
    """The message to refuse with where the program is missing. With none, the event passes."""
    alone: bool = True
    """False if it was found as a part of a longer script."""

    def __str__(self) -> str:
        words = [*self.variables, self.program]
        for flag, value in (("--host", self.host), ("--entry", self.scope), ("--deadline", self.deadline)):
            if value:
                words += [flag, value]
        words += [CLIENT_PID, *self.flags]
        if_missing = f"{{ echo {self.refusal} >&2; exit 2; }}" if self.refusal else "exit 0"
        return f"{_TESTS[self.program]} || {if_missing}; {' '.join(words)}"

    @classmethod
    def find(cls, script: str) -> Self | None:
        """Find the first command in a script that is ours, as any release or person may have written it."""
        if "tenterhook" not in script:
            return None
        script = script.strip()
        prelude = re.search(_PRELUDE, script)
        rest = script[prelude.end() :] if prelude else script
        sets_arguments = prelude is not None and prelude["test"] == _TESTS[LAUNCHER_OR_PATH]
        for words in _simple_commands(rest):
            if found := cls._from_words([word[0] for word in words], sets_arguments):
                is_first = words[0].start() == 0 and (prelude is None or prelude.start() == 0)
                is_last = re.fullmatch(_ENDING, rest[words[-1].end() :]) is not None
                refusal = prelude["message"] if prelude else None
                return found._replace(refusal=refusal, alone=is_first and is_last)
        return None

    @classmethod
    def _from_words(cls, words: list[str], sets_arguments: bool) -> Self | None:
        variables = []
        while words and (re.match(_ASSIGNMENT, words[0]) or words[0] in ("env", "{", "then", "else")):
            word = words.pop(0)
            if "=" in word:
                variables.append(word)
        if sets_arguments and words[:1] == [LAUNCHER_OR_PATH]:
            length = 1
        else:
            length = _program_length([_unquoted(word) for word in words])
        if not length:
            return None
        own, flags, rest = {}, [], iter(words[length:])
        for word in rest:
            flag, equals, value = word.partition("=")
            if flag in _OWN_FLAGS:
                own[flag] = value if equals else next(rest, "")
            else:
                flags.append(word)
        return cls(
            " ".join(words[:length]),
            host=own.get("--host"),
            scope=own.get("--entry"),
            deadline=own.get("--deadline"),
            variables=tuple(variables),
            flags=tuple(flags),
        )


def runs_only(script: str, programs: list[str]) -> bool:
    """Say whether a script starts one of these programs, with no expansion and no flag to load code."""
    command = HookCommand.find(script)
    if command is None or not command.alone or command.variables or command.flags:
        return False
    if command.program not in programs:
        return False
    for known in (*_TESTS.values(), command.program, CLIENT_PID):
        script = script.replace(known, "", 1)
    return not re.search(r"[$`<]|>(?!&2;)", script)


def _simple_commands(script: str) -> list[list[re.Match[str]]]:
    """Split a script at its operators, into the words of each command."""
    commands: list[list[re.Match[str]]] = [[]]
    for token in re.finditer(_TOKEN, script):
        if token["word"]:
            commands[-1].append(token)
        else:
            commands.append([])
    return commands


def _program_length(words: list[str]) -> int:
    """Count the first words that start tenterhook. Return 0 if they start something else."""
    for index, word in enumerate(words):
        if word.endswith((_RELAY, LAUNCHER_PATH)):
            return index + 1
        if os.path.basename(word) == "tenterhook" and words[index + 1 : index + 2] == ["hook"]:
            return index + 2
        is_python = "-m" in words[1:3] or "-I" in words[1:3]  # whatever its name
        if not (is_python or re.fullmatch(_RUNNER, os.path.basename(words[0]))):
            break
    return 0


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))
