"""Our hook command as shell text: the one place that spells it, and the one that recognises it."""

from __future__ import annotations

import os
import re
import shlex
from typing import NamedTuple

_QUOTED = r"""\\.|'[^']*'|"(?>[^"\\]|\\.)*+\""""
# Words keep their quotes, so that `--config "$HOME/x"` can be written back as it was.
_WORD = re.compile(rf"""(?!\#)(?>[<>]&|{_QUOTED}|[^\s'"\\;&|()`])++""", re.DOTALL)
_TOKEN = re.compile(rf"{_WORD.pattern}|\#[^\n]*|[^ \t]", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_RUNNER = re.compile(r"python[\d.]*|env|exec|uvx?|pipx|poetry")
_RELAY = "tenterhook/_process/relay.py"
_ENDING = re.compile(r"\s*((\|\||;)\s*(exit( \d+)?|true|:))?[\s;]*")
LOOK_FOR_US = '[ -n "$(command -v tenterhook)" ] || '
_ABSENCE = re.compile(re.escape(LOOK_FOR_US) + rf"(?:exit 0|\{{ echo ((?>{_QUOTED})++) >&2; exit 2; \}}); ")
FOR_A_WORKER = "--client-pid=$PPID"
_OWN_FLAGS = ("--host", "--entry", "--deadline", "--client-pid")


class HookCommand(NamedTuple):
    """Each part is shell text."""

    launcher: str
    """What starts us, up to the flags."""
    host: str | None = None
    entry: str | None = None
    """Which settings it is in, so that two entries can give one verdict."""
    deadline: str | None = None
    worker: bool = False
    variables: tuple[str, ...] = ()
    """The person's NAME=VALUE words."""
    flags: tuple[str, ...] = ()
    """The person's other words, such as --config FILE."""
    if_absent: str | None = None
    """On a machine that lacks tenterhook, the message to refuse with, or "" to pass. None doesn't look."""
    alone: bool = True
    """False if it was found as a part of a longer script."""

    def __str__(self) -> str:
        words = [*self.variables, self.launcher]
        for flag, value in (("--host", self.host), ("--entry", self.entry), ("--deadline", self.deadline)):
            if value:
                words += [flag, value]
        if self.worker:
            words.append(FOR_A_WORKER)
        line = " ".join([*words, *self.flags])
        if self.if_absent is None:
            return line
        action = f"{{ echo {self.if_absent} >&2; exit 2; }}" if self.if_absent else "exit 0"
        return f"{LOOK_FOR_US}{action}; {line}"

    @classmethod
    def find(cls, script: str) -> HookCommand | None:
        """The first command in a script that is ours, as any release or person may have written it."""
        if "tenterhook" not in script:
            return None
        if_absent = None
        if absence := _ABSENCE.match(script):
            if_absent, script = absence[1] or "", script[absence.end() :]
        for words in _simple_commands(script.strip()):
            if found := cls._from_words([word[0] for word in words]):
                alone = words[0].start() == 0 and _ENDING.fullmatch(script.strip(), words[-1].end())
                return found._replace(if_absent=if_absent, alone=bool(alone))
        return None

    @classmethod
    def _from_words(cls, words: list[str]) -> HookCommand | None:
        variables = []
        while words and (_ASSIGNMENT.match(words[0]) or words[0] in ("env", "{", "then", "else")):
            if "=" in (word := words.pop(0)):
                variables.append(word)
        if not (length := _launcher_length([_unquoted(word) for word in words])):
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
            entry=own.get("--entry"),
            deadline=own.get("--deadline"),
            worker="--client-pid" in own,
            variables=tuple(variables),
            flags=tuple(flags),
        )


def _simple_commands(script: str) -> list[list[re.Match[str]]]:
    commands: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(script):
        if _WORD.fullmatch(token[0]):
            commands[-1].append(token)
        else:
            commands.append([])
    return commands


def _launcher_length(words: list[str]) -> int:
    """How many of the first words start us. 0 if they start something else."""
    for index, word in enumerate(words):
        if word.endswith(_RELAY):
            return index + 1
        if os.path.basename(word) == "tenterhook" and words[index + 1 : index + 2] == ["hook"]:
            return index + 2
        if not (_RUNNER.fullmatch(os.path.basename(words[0])) or {"-m", "-I"} & set(words[1:3])):
            break
    return 0


def _unquoted(word: str) -> str:
    return "".join(shlex.split(word))
