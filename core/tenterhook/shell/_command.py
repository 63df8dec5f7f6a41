"""Presents one command of a script to plugins, and matches it against patterns such as `git push *`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from itertools import islice, takewhile

from tenterhook.files import canonical, fold
from tenterhook.shell._invocations import VALUE_OPTIONS, Invocation, code_of
from tenterhook.shell._read_only import is_read_only
from tenterhook.shell._values import (
    DOWNLOAD,
    OUTPUT,
    PLACEHOLDERS,
    TEMPORARY,
    UNKNOWN,
    Value,
    absolute,
    public_text,
    readable,
    unresolved,
)

# What makes a pattern one that could never match.
_QUOTED = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\""""
# What a shell takes for itself, so that it is never among a command's words.
_OPERATOR = r"\||&&|\(\) ?\{|\*;|;(?!\*)|(?<![-=])>(?!=)|(?<!\S)(?:&(?!\S)|[<(])"
_EXPANSION = r"\$[\w({]|`"
_KEYWORD = r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac)(?::\*)?"
MAX_GLOBAL_OPTIONS = 8

_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".ts", ".pl", ".rb")
# Their arguments are another command's, or their `-h` is not for help.
_HELP_ONLY_FIRST = {"sudo", "doas", "su", "pkexec"}
_NO_SHORT_HELP = {"shutdown", "reboot", "halt", "poweroff", "grep", "sort", "chown", "chmod", "ln", "touch"}
_NO_SHORT_HELP |= {"rm", "rsync", "tar"}
_HELP_AS_A_WORD = {"aws", "gcloud"}


class Command:
    """A simple command, with its variables, quotes and braces resolved as far as possible."""

    family: str
    """One lower-case name for programs that work alike: `sh` for `bash` and `zsh`, `pip` for `pip3.12`."""
    wrapper: Command | None
    """The command that runs this one, such as `sudo`, `bash -c`, `xargs` or `find`."""
    remote: bool
    """Whether it runs on another machine or in a container."""
    guessed: bool
    """Whether it is only the arguments of an unknown program, which may or may not run it."""

    def __init__(
        self, call: Invocation, wrapper: Command | None, downloads: Container[str], project_dir: str
    ) -> None:
        self._project_dir = project_dir
        self._call = call
        self._downloads = downloads
        self.family = call.program
        self.wrapper = wrapper
        self.remote = call.state.remote
        self.guessed = call.guessed

    def __repr__(self) -> str:
        return f"<Command {' '.join([self.program, *self.args])!r}>"

    @property
    def program(self) -> str:
        """The program's name, without its folder."""
        call = self._call
        return _as_written(call.words[0]) if unresolved(call.basename) else call.basename

    @cached_property
    def args(self) -> tuple[str, ...]:
        """The words after the program. One that cannot be worked out stays as written."""
        return tuple(map(_as_written, self._call.words[1:]))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """The arguments that are neither options nor their values. Subcommands come first."""
        return tuple(map(_as_written, self._call.options.operands))

    @property
    def source(self) -> str:
        """The command as it was written, with its wrappers."""
        if self.wrapper and not self._call.source.strip(PLACEHOLDERS):  # it is written nowhere
            return self.wrapper.source
        return readable(self._call.source)

    @property
    def cwd(self) -> str | None:
        """Where it runs if every `cd` worked. None if that is unknown."""
        return self._local(self._call.state.expected)

    @property
    def folders(self) -> tuple[str | None, ...]:
        """Everywhere that it could run, since a `cd` may fail. None stands for an unknown folder."""
        return tuple(dict.fromkeys(map(self._local, self._call.state.folders)))

    @property
    def exports(self) -> tuple[str, ...]:
        """Each `NAME=value` that it may get from an earlier `export`. An unknown value stays as written."""
        call = self._call
        variables = call.state.variables
        return tuple(
            readable(f"{name}={written if unresolved(value) else value}")
            for name, written in call.exports.items()
            if name in variables and name not in call.environment
            for value in variables.possibilities(name)
            if isinstance(value, str) and (written or not unresolved(value))
        )

    @property
    def understood(self) -> bool:
        """Whether the program and every argument could be worked out."""
        return not any(map(unresolved, self._call.words))

    def matches(self, pattern: str, *, strict: bool = False) -> bool:
        """Match a pattern such as `git push *`, as for `deny`, or with `strict` as for `allow`."""
        wanted = compile_pattern(pattern)
        if strict:
            return wanted.matches_strictly(self._call, self._project_dir)
        return wanted.matches_loosely(self._call, self._project_dir)

    def has(self, *flags: str) -> bool:
        """Say whether any of the flags is given. `-an` has `-n`, while in `-m -n` it is the message."""
        return not self._call.options.flags.isdisjoint(flags)

    def values(self, *options: str) -> tuple[str, ...]:
        """Return what was given for any of these options, in order."""
        return tuple(_as_written(value) for name, value in self._call.options.values if name in options)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The texts that it is handed: each argument, option value and `<(...)`, and lastly `stdin`."""
        call = self._call
        words = (*call.arguments, *(value for _, value in call.options.values), call.stdin or Value())
        return tuple(dict.fromkeys(public_text(word.content or word) for word in words if word))

    @property
    def stdin(self) -> str | None:
        """What a pipe or a heredoc feeds it. None for a terminal or a file."""
        return None if self._call.stdin is None else public_text(self._call.stdin)

    @cached_property
    def code(self) -> str | None:
        """Program text that it runs, and that the script's commands don't account for.

        That is an interpreter's inline code, a download, or text for a shell that cannot be worked out.
        """
        call = self._call
        if unresolved(call.basename):
            evaluated = call.wrapper is not None and call.wrapper.program in ("eval", "source")
            # `eval "$(tool)"` is accounted for by the tool.
            return None if evaluated and not call.words[0].strip(OUTPUT) else public_text(call.basename)
        if call.basename.endswith(_SCRIPT_SUFFIXES) and self._is_download(call.words[0]):
            return DOWNLOAD
        code = code_of(call)
        if code is None:
            return None
        if code.origin == "file":
            return DOWNLOAD if self._is_download(code.text) else None
        if call.program not in ("sh", "source"):
            return public_text(code.text)
        piped = code.origin == "stdin" and call.stdin is not None and call.stdin.piped
        return public_text(code.text) if piped and unresolved(code.text) else None

    @cached_property
    def dry_run(self) -> bool:
        """Whether the program does nothing: it gives help, rehearses, or a function takes its place."""
        call = self._call
        arguments, options = call.arguments, call.options
        if call.shadowed or arguments in (["--help"], ["--version"], ["-V"]):
            return True
        if call.program in _HELP_ONLY_FIRST:
            return False
        if options.has("--dry-run|--dryrun|--dry_run") and "none" not in options.get("--dry-run"):
            return True
        if call.program in _HELP_AS_A_WORD and "help" in arguments[:1] + arguments[-1:]:
            return True
        short = arguments[-1:] == ["-h"] and options.has("-h") and not options.after_dashes
        return (short and call.program not in _NO_SHORT_HELP) or options.has("--help|-help")

    @cached_property
    def read_only(self) -> bool:
        """Whether the program, with these arguments, is known to change nothing. Redirections are apart."""
        return not self.guessed and is_read_only(self._call)

    def _local(self, folder: str) -> str | None:
        return None if self.remote or unresolved(folder) or TEMPORARY in folder else folder

    def _is_download(self, path: str) -> bool:
        fetched = any(
            public_text(absolute(path, folder)) in self._downloads for folder in self._call.state.folders
        )
        return fetched or path.startswith(("http://", "https://"))


def _as_written(word: Value) -> str:
    return readable(word.written or word)


# Patterns


class _Pattern:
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

    def matches_loosely(self, call: Invocation, project_dir: str) -> bool:
        """Match generously: also without global options, and before a last `*`, with flags in any place."""
        return self._has_environment(call, strict=False) and any(
            _words_match_loosely([program, *rest], name, each)
            for each in (call, *_script_file_run_by(call))
            for wanted, *rest in self._readings
            for program, name in _names_to_compare(wanted, each, project_dir)
        )

    def matches_strictly(self, call: Invocation, project_dir: str) -> bool:
        """Match strictly: `rm tmp/*` covers neither `rm tmp/a /etc/hosts`, `rm tmp/../a` nor `rm tmp/$X`."""
        return self._has_environment(call, strict=True) and any(
            _words_match_strictly(["", *rest], ["", *call.words[1:]])
            and _surely_runs(wanted, call, project_dir)
            for wanted, *rest in self._readings
        )

    def _has_environment(self, call: Invocation, strict: bool) -> bool:
        """Say whether the call has the pattern's `NAME=value` words."""
        return all(
            any(_text_matches(wanted, value) for value in _possible_values(name, call, strict))
            for name, wanted in self._environment.items()
        )


def _split(text: str) -> list[str]:
    """Split a pattern into words. Raise ValueError for one that could never match."""
    with_home = re.sub(r"\$HOME\b|\$\{HOME\}", "~", text)
    try:
        words = [os.path.expanduser(word) for word in shlex.split(with_home)]
    except ValueError as error:
        raise ValueError(f"the pattern {text!r} cannot be read: {str(error).lower()}") from None
    if (
        not words
        or text.startswith("Bash(")
        or re.fullmatch(_KEYWORD, words[0])
        or re.search(_OPERATOR, re.sub(_QUOTED, "_", text))
        or re.search(_EXPANSION, re.sub(r"\\.|'[^']*'", "_", with_home))
    ):
        raise ValueError(
            f"the pattern {text!r} would never match: give one command with no redirection or variable, "
            'as in "git push *"'
        )
    return words


_cached_pattern = lru_cache(maxsize=1024)(_Pattern)


def compile_pattern(text: str) -> _Pattern:
    """Return the parsed pattern, from a cache unless it depends on the home folder."""
    depends_on_home = "~" in text or "HOME" in text
    return _Pattern(text) if depends_on_home else _cached_pattern(text)


def _possible_values(name: str, call: Invocation, strict: bool) -> list[str]:
    """List what an environment variable may hold for a call."""
    layer: Invocation | None = call
    while layer:
        if name in layer.environment:
            return [layer.environment[name]]
        layer = layer.wrapper
    if strict or name not in call.state.variables:  # the shell's own variable may not be exported
        return []
    return [str(content) for content in call.state.variables.possibilities(name)]


def _names_to_compare(wanted: str, call: Invocation, project_dir: str) -> Iterator[tuple[str, str]]:
    """Yield each way to spell the pattern's program beside the call's, for a generous match."""
    folder, slash, name = wanted.rpartition("/")
    by_path = "/" in call.words[0] or bool(call.wrapper and code_of(call.wrapper))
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
        if _text_matches(os.path.normpath(wanted), written) or any(
            _is_below(top, rest, path) for path in paths
        ):
            yield "", ""  # the program matches, so only the arguments are left to compare


def _surely_runs(wanted: str, call: Invocation, project_dir: str) -> bool:
    """Say whether the call runs a program that the pattern names, in every folder where it may be."""
    if "/" not in wanted:
        return _text_matches(wanted, call.basename) and (wanted == "*" or not unresolved(call.basename))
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


def _paths_of(call: Invocation) -> list[str]:
    """List where the program may be. The last link stays, as `.venv/bin/python` is not its target."""
    paths = (os.path.join(folder, call.words[0]) for folder in call.state.folders)
    return [
        UNKNOWN if unresolved(path) else os.path.join(canonical(os.path.dirname(path)), call.basename)
        for path in paths
    ]


def _is_below(top: str, rest: str, path: str) -> bool:
    start = top.rstrip("/") + "/"
    return path.startswith(start) and _text_matches(
        fold(rest, case=False), fold(path[len(start) :], case=False)
    )


def _words_match_loosely(pattern: list[str], name: str, call: Invocation) -> bool:
    if "*" not in pattern[0] and pattern[0] != name:
        return False
    options = call.options
    if any(_words_match(pattern, [name, *rest]) for rest in (call.words[1:], *_from_the_subcommand_on(call))):
        return True
    flags = [word for word in pattern if word.startswith("-")]
    return (
        pattern[-1] == "*"
        and all(_has_flag(options.flags_by_any_name(), flag) for flag in flags)
        and _words_match([word for word in pattern if word not in flags], [name, *options.operands])
    )


def _from_the_subcommand_on(call: Invocation) -> Iterator[list[Value]]:
    """Yield the arguments from each word that may be the subcommand, and not an unknown option's value."""
    arguments = call.arguments
    operands = set(call.options.operands)
    places = (index for index, word in enumerate(arguments) if word in operands)
    for index in islice(places, MAX_GLOBAL_OPTIONS):
        yield arguments[index:]
        before = arguments[index - 1] if index else ""
        may_be_a_value = call.program not in VALUE_OPTIONS and before.startswith("-") and "=" not in before
        if not may_be_a_value and not arguments[index].startswith("+"):  # as in `cargo +nightly`
            return


def _script_file_run_by(call: Invocation) -> list[Invocation]:
    """Read `bash deploy.sh` as `./deploy.sh`."""
    code = code_of(call)
    if code is None or code.origin != "file" or code.text not in call.arguments:
        return []
    words = call.arguments[call.arguments.index(Value(code.text)) :]
    return [Invocation(words, call.source, call.state, call.stdin, call)]


def _words_match_strictly(pattern: list[str], words: list[str]) -> bool:
    pinned = pattern[:-1] if pattern[-1] == "*" else pattern
    if "*" not in pattern and len(words) != len(pattern):
        return False
    for wanted, word in zip(pinned, words, strict=False):
        if wanted != "*" and (unresolved(word) or word.count("..") > wanted.count("..")):
            return False
    if not any("*" in wanted for wanted in pattern):  # joined, `'a b' c` would equal `a 'b c'`
        return pattern == words
    return _words_match(pattern, words)


def _words_match(pattern: list[str], words: list[str]) -> bool:
    glob, command = " ".join(pattern), " ".join(words)
    return _text_matches(glob, command) or _text_matches(glob.removesuffix(" *"), command)


def _text_matches(glob: str, text: str) -> bool:
    return fnmatchcase(text, glob.replace("[", "[[]").replace("?", "[?]"))


def _has_flag(given: set[str], flag: str) -> bool:
    """Say whether the flag is given. `-rf` may be given as `-f -r`."""
    letters = {"-" + letter for letter in flag[1:]}
    return any(fnmatchcase(each, flag) for each in given) or (flag[1:].isalpha() and letters <= given)
