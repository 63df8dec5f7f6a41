"""Whether a script is written so plainly that its words mean just what they say."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase

from tenterhook.shell import Command

_KNOWN_VARIABLE = r"\$(?:HOME|PWD|\{HOME\}|\{PWD\})(?=[/\"])"
_QUOTED = rf"""'[^']*+'|"(?>[^"\\$`]|\\.|\$\?|{_KNOWN_VARIABLE})*+"|\\.|\$\?"""
_COMMENT = r"(?<![^\s;&|])#[^\n]*"
_STREAM_COPY = r"[<>]&|&>"
_EVALUATED = r"""[$`()'"\\]|<<|(?<!\S)[{}](?!\S)"""
_FIRST_WORDS = r"(?:\A|[;&|\n])[ \t]*(?>(?:if|then|elif|else|time|!)[ \t]+)*+([^\s;&|]*)"
_LOOPS = {"for", "while", "until", "select", "repeat", "foreach", "function", "coproc", "case"}


class DoubtError(Exception):
    """What a call would destroy cannot be proved."""


def bare(text: str) -> str:
    """The text with what is quoted or commented out blanked, so that only the shell's own syntax is left."""

    def blank(match: re.Match[str]) -> str:
        return (" " if match[0].startswith(("#", "\\\n")) else "_") * len(match[0])

    return re.sub(f"{_QUOTED}|{_COMMENT}|{_STREAM_COPY}", blank, text, flags=re.DOTALL)


def check_plain(text: str, last: Command, others_follow: bool) -> None:
    """Up to `last` nothing may be assigned, substituted or repeated, and nothing may run beside it."""
    syntax = bare(text)
    # `source` has its own spacing, and its redirections last.
    words = re.split(r" (?:\d*[<>]|&>)", last.source)[0].split()
    spelt = re.finditer(r"(?:\s|\\\n)+".join(map(re.escape, words)), text)
    ends = [match.end() + len(re.split(r"[;&|\n]", syntax[match.end() :], maxsplit=1)[0]) for match in spelt]
    if not ends or "&" in syntax.replace("&&", ""):
        raise DoubtError
    before = syntax[: ends[-1]]
    first_words = re.findall(_FIRST_WORDS, before)
    if re.search(_EVALUATED, before) or any(word in _LOOPS or "=" in word for word in first_words):
        raise DoubtError
    is_piped = any(syntax.startswith("|", end) and not syntax.startswith("||", end) for end in ends)
    if others_follow and (is_piped or re.search(r"\bif\s", before)):
        raise DoubtError


def is_program(command: Command, *names: str) -> bool:
    """Whether it is the system's own program, run directly."""
    spellings = [f"{folder}{name}" for name in names for folder in ("", "\\", "/bin/", "/usr/bin/")]
    return command.wrapper is None and command.source.split()[0] in spellings


def expanded(words: list[str], folder: str, command: Command) -> list[str]:
    """List the words, and all that their wildcards could stand for, whichever options the shell has set."""
    syntax = bare(command.source)
    if re.search(r"\[|\*\*|\.\.[^\s/]*\}", syntax):
        raise DoubtError
    patterns = [word for word in words if re.search("[*?]", word)] if re.search("[*?]", syntax) else []
    return [*words, *(match for word in patterns for match in _matches(word, folder))]


def _matches(word: str, folder: str) -> list[str]:
    parent, pattern = os.path.split(word)
    if re.search("[*?]", parent):
        raise DoubtError
    try:
        names = os.listdir(os.path.join(folder, parent))
    except (FileNotFoundError, NotADirectoryError):
        names = []
    # `?` is a byte or a character, as the locale has it.
    pattern = pattern.lower().replace("?", "*").replace("[", "[[]")
    matches = [os.path.join(parent, name) for name in names if fnmatchcase(name.lower(), pattern)]
    if any(match.startswith("-") for match in matches):  # the program would take it for an option
        raise DoubtError
    return matches
