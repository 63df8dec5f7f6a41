"""Patterns of commands, such as `git push *`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice, takewhile

from tenterhook.files import canonical, fold
from tenterhook.shell._calls import Call
from tenterhook.shell._programs import program_of
from tenterhook.shell._valued import VALUED
from tenterhook.shell._values import PLACEHOLDERS, UNKNOWN, Value, unresolved

QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
# What a shell takes for itself, so that it is never among a command's words.
OPERATOR = r"\||&&|\(\) ?\{|\*;|;(?!\*)|(?<![-=])>(?!=)|(?<!\S)(?:&(?!\S)|[<(])"
EXPANSION = r"\$[\w({]|`"
KEYWORD = r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac)(?::\*)?"
MAX_GLOBAL_OPTIONS = 8


class Pattern:
    """A command's words, in which `*` is any text. A last `*` also matches no arguments at all."""

    def __init__(self, text: str) -> None:
        words = _split(text)
        assignments = list(takewhile(lambda word: re.match(r"\w+=", word), words))
        self._environment = dict(word.removesuffix(":*").split("=", 1) for word in assignments)
        readings = [words[len(assignments) :] or ["*"]]
        *start, last = readings[0]
        if last.endswith(":*"):  # Claude Code's `git push:*`, unless it is Rails's `db:*`
            readings.append([*start, *filter(None, [last.removesuffix(":*")]), "*"])
        elif not start and last.endswith("*"):  # as in `./scripts/*`, which goes on into the arguments
            readings.append([last, "*"])
        self._readings = readings

    def catches(self, call: Call, project_dir: str) -> bool:
        """Match generously: also without global options, and before a last `*`, with flags in any place."""
        return self._is_set_for(call, strict=False) and any(
            _catches([program, *rest], name, each)
            for each in (call, *_script_file_run_by(call))
            for wanted, *rest in self._readings
            for program, name in _names_to_compare(wanted, each, project_dir)
        )

    def covers(self, call: Call, project_dir: str) -> bool:
        """Match strictly: `rm tmp/*` covers neither `rm tmp/a /etc/hosts`, `rm tmp/../a` nor `rm tmp/$X`."""
        return self._is_set_for(call, strict=True) and any(
            _covers(["", *rest], ["", *call.words[1:]]) and _surely_runs(wanted, call, project_dir)
            for wanted, *rest in self._readings
        )

    def _is_set_for(self, call: Call, strict: bool) -> bool:
        """Say whether the call has the pattern's `NAME=value` words. A variable may not be exported."""
        for name, wanted in self._environment.items():
            layer: Call | None = call
            while layer and name not in layer.environment:
                layer = layer.wrapper
            values = [layer.environment[name]] if layer else []
            if not (layer or strict) and name in call.state.variables:
                values = list(map(str, call.state.variables.possibilities(name)))
            if not any(_fits(wanted, value) for value in values):
                return False
        return True


def _split(text: str) -> list[str]:
    import shlex

    with_home = re.sub(r"\$HOME\b|\$\{HOME\}", "~", text)
    try:
        words = [os.path.expanduser(word) for word in shlex.split(with_home)]
    except ValueError as error:
        raise ValueError(f"the pattern {text!r} cannot be read: {str(error).lower()}") from None
    if (
        not words
        or text.startswith("Bash(")
        or re.fullmatch(KEYWORD, words[0])
        or re.search(OPERATOR, re.sub(QUOTED, "_", text))
        or re.search(EXPANSION, re.sub(r"\\.|'[^']*'", "_", with_home))
    ):
        raise ValueError(
            f"the pattern {text!r} would never match: give one command with no redirection or variable, "
            'as in "git push *"'
        )
    return words


_remembered = lru_cache(maxsize=1024)(Pattern)


def compiled(text: str) -> Pattern:
    depends_on_home = "~" in text or "HOME" in text
    return Pattern(text) if depends_on_home else _remembered(text)


def _names_to_compare(wanted: str, call: Call, project_dir: str) -> Iterator[tuple[str, str]]:
    """Yield each way to spell the pattern's program beside the call's, for a generous match."""
    folder, slash, name = wanted.rpartition("/")
    by_path = "/" in call.words[0] or bool(call.wrapper and program_of(call.wrapper))
    may_be_on_path = not slash or folder.endswith(("bin", "*"))
    if not slash or ("*" not in name and (by_path or may_be_on_path)):
        yield from ((name, each) for each in {call.basename, call.name})
    if wanted.startswith("*"):  # as in `*/.ssh/*`, which may mean an argument
        yield wanted, call.words[0]
    elif slash and by_path:
        top, rest = _anchored(wanted, project_dir)
        paths = [each for path in _paths_of(call) for each in (path, canonical(path))]
        # Where the start of the path is unknown, or is not the project, its spelling still counts.
        written = os.path.normpath(re.sub(f"^[{PLACEHOLDERS}]+/", "", call.words[0]))
        if _fits(os.path.normpath(wanted), written) or any(_is_below(top, rest, path) for path in paths):
            yield "", ""


def _surely_runs(wanted: str, call: Call, project_dir: str) -> bool:
    """Say whether the call runs a program that the pattern names, in every folder where it may be."""
    if "/" not in wanted:
        return _fits(wanted, call.basename) and (wanted == "*" or not unresolved(call.basename))
    if "/" not in call.words[0] or call.state.remote:
        return False
    top, rest = _anchored(wanted, project_dir)
    paths = _paths_of(call)
    if "*" in os.path.basename(wanted):  # a wildcard does not name what a link leads to, far away
        tops = (top, canonical(project_dir))
        if not all(any(_is_below(each, "*", canonical(path)) for each in tops) for path in paths):
            return False
    return all(not unresolved(path) and _is_below(top, rest, path) for path in paths)


def _anchored(wanted: str, project_dir: str) -> tuple[str, str]:
    """Split a program's path into the real folder before any wildcard, and the rest."""
    folder, slash, _ = wanted.partition("*")[0].rpartition("/")
    start = "/" if wanted.startswith("*") else project_dir
    return canonical(os.path.join(start, folder + slash)), wanted[len(folder + slash) :] or "*"


def _paths_of(call: Call) -> list[str]:
    """List where the program may be. The last link stays, as `.venv/bin/python` is not its target."""
    paths = (os.path.join(folder, call.words[0]) for folder in call.state.folders)
    return [
        UNKNOWN if unresolved(path) else os.path.join(canonical(os.path.dirname(path)), call.basename)
        for path in paths
    ]


def _is_below(top: str, rest: str, path: str) -> bool:
    start = top.rstrip("/") + "/"
    return path.startswith(start) and _fits(fold(rest, case=False), fold(path[len(start) :], case=False))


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
    for index in islice(places, MAX_GLOBAL_OPTIONS):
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
    glob, command = " ".join(pattern), " ".join(words)
    return _fits(glob, command) or _fits(glob.removesuffix(" *"), command)


def _fits(glob: str, text: str) -> bool:
    return fnmatchcase(text, glob.replace("[", "[[]").replace("?", "[?]"))


def _has_flag(given: set[str], flag: str) -> bool:
    """`-rf` may be given as `-f -r`."""
    letters = {"-" + letter for letter in flag[1:]}
    return any(fnmatchcase(each, flag) for each in given) or (flag[1:].isalpha() and letters <= given)
