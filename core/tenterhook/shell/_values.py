"""Holds what is known without running anything: of a word, of a command's output, and of a shell's state.

A value is a string. Each stretch that only running could tell is one placeholder character, a Unicode
noncharacter, so it survives slicing, joining and being parsed again as part of a nested script.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from tenterhook.shell._syntax import LimitError

UNKNOWN = "\ufdd0"  # an unresolved variable
OUTPUT = "\ufdd1"  # what some command prints
DOWNLOAD = "\ufdd2"  # text from the network
TEMPORARY = "\ufdd3"  # the name that mktemp picks
ELSEWHERE = "\ufdd4"  # a folder on another machine or in a container
PLACEHOLDERS = UNKNOWN + OUTPUT + DOWNLOAD + TEMPORARY + ELSEWHERE

REMOTE_ROOT = f"/{ELSEWHERE}/root"
REMOTE_HOME = f"/{ELSEWHERE}/home"
REMOTE_START = f"/{ELSEWHERE}/some/folder"  # where a remote command begins
PATH_MAX = 4096

MAX_VARIABLES = 5_000
MAX_RECENT = 64  # assignments that are kept apart from the shared ones
MAX_POSSIBILITIES = 8
MAX_FOLDERS = 16
MAX_FOLDER_NAME = 1024

# A string, or the items of an array or of `$@`.
Content = str | tuple[str, ...]
# A variable has several where paths through the script have met.
Possibilities = tuple[Content, ...]


class Value(str):
    """A word or an output, with what else is known of it."""

    glob = False  # it has wildcards that are not quoted
    deep = False  # it stands for a folder and everything below, as an unfiltered `find` does
    piped = False  # as standard input, it came through a pipe and not a heredoc
    content: Value | None = None  # for `<(...)`, what reading this file gives
    found: tuple[Value, ...] = ()  # for the output of `find`, the paths in it
    written: str | None = None  # for a word that cannot be worked out, how it was written, less its quotes


def literal(text: str) -> Value:
    """Clean outside text of our placeholders, and of what no path can hold: NUL, half a surrogate pair."""
    text = text.replace("\0", "").encode(errors="replace").decode()
    for placeholder in PLACEHOLDERS:
        text = text.replace(placeholder, "?")
    return Value(text)


def as_glob(text: str) -> Value:
    """Return the text as a value whose wildcards are live."""
    value = Value(text)
    value.glob = True
    return value


def unresolved(text: str) -> bool:
    """Say whether some of the text is known only once the script runs."""
    return UNKNOWN in text or OUTPUT in text or DOWNLOAD in text


def absolute(path: str, folder: str) -> str:
    """Return the normalised path, which is relative only when its start is unresolved."""
    joined = path if unresolved(path[:1]) else os.path.join(folder, path)
    if unresolved(joined) and ".." in joined:
        return UNKNOWN + "/" + os.path.basename(joined)
    return os.path.normpath(joined).replace("//", "/")


def readable(text: str) -> str:
    """Show each placeholder as an ellipsis."""
    return str(text) if text.isascii() else text.translate(dict.fromkeys(map(ord, PLACEHOLDERS), "…"))


def public_text(text: str) -> str:
    """Leave only the two placeholders that are public: DOWNLOAD, and UNKNOWN for all the others."""
    return text.replace(OUTPUT, UNKNOWN).replace(TEMPORARY, UNKNOWN).replace(ELSEWHERE, UNKNOWN)


# What a shell remembers


class ShellState:
    """A shell's folder and variables at one point of a script. It is never changed in place."""

    def __init__(self, folders: tuple[str, ...], variables: Variables, remote: bool = False) -> None:
        self.folders = folders  # several after a branch, or a `cd` that may fail
        self.expected = folders[-1]  # the folder if every `cd` has worked
        self.variables = variables
        self.remote = remote
        self.cd_failed = False  # only a `cd` that fails leads here
        self.previous_folders: tuple[str, ...] = (UNKNOWN,)  # `$OLDPWD`
        self.pushed: tuple[tuple[tuple[str, ...], str], ...] = ()  # `folders` and `expected` at each pushd

    def copy(self) -> ShellState:
        state = ShellState(self.folders, self.variables)
        vars(state).update(vars(self))
        return state

    def after_failed_cd(self) -> ShellState:
        state = self.copy()
        state.cd_failed = True
        return state

    def assign(self, variables: Mapping[str, Content]) -> ShellState:
        return (
            self.assign_any({name: (content,) for name, content in variables.items()}) if variables else self
        )

    def assign_any(self, variables: dict[str, Possibilities]) -> ShellState:
        """Return the state in which each of these variables holds one of its possibilities."""
        return self.with_variables(self.variables.updated(variables)) if variables else self

    def with_variables(self, variables: Variables) -> ShellState:
        state = self.copy()
        state.variables = variables
        return state

    def enter(self, path: str) -> ShellState:
        known = UNKNOWN if getattr(path, "glob", False) else path

        def below(folder: str) -> str:
            entered = absolute(known, folder)
            return entered if len(entered) < MAX_FOLDER_NAME else UNKNOWN  # or it could grow without end

        return self._move(_limit_folders([below(folder) for folder in self.folders]), below(self.expected))

    def change_folder(self, program: str, operands: list[Value]) -> ShellState:
        """Return the state after a successful `cd`, `pushd` or `popd`."""
        if program == "popd":
            state = self._move(*self.pushed[-1]) if self.pushed else self._move((UNKNOWN,), UNKNOWN)
            state.pushed = self.pushed[:-1]
        elif operands == ["-"]:
            state = self._move(self.previous_folders, self.previous_folders[-1])
        else:
            default = self.variables["HOME"] if program == "cd" else UNKNOWN
            state = self.enter(operands[0] if operands else default)
        if program == "pushd":
            state.pushed = (*self.pushed[-MAX_FOLDERS:], (self.folders, self.expected))
        return state

    def _move(self, folders: tuple[str, ...], expected: str) -> ShellState:
        state = self.copy()
        state.folders, state.expected, state.previous_folders = folders, expected, self.folders
        return state


def merge(first: ShellState | None, second: ShellState | None) -> ShellState | None:
    """Return the state where two paths through a script meet. None is a path that never gets there."""
    if first is None or second is None or first is second:
        return first or second
    state = first.copy()
    state.folders = _limit_folders([*first.folders, *second.folders])
    state.cd_failed = first.cd_failed and second.cd_failed
    expected = {each.expected for each in (first, second) if each.cd_failed == state.cd_failed}
    state.expected = expected.pop() if len(expected) == 1 else UNKNOWN
    previous = [path for path in first.previous_folders + second.previous_folders if path != UNKNOWN]
    state.previous_folders = _limit_folders(previous or [UNKNOWN])
    state.pushed = max(first.pushed, second.pushed, key=len)
    merged = {}
    for name in first.variables.differences(second.variables):
        setters = [each.variables for each in (first, second) if name in each.variables]
        if len(setters) == 1 and TEMPORARY in setters[0][name]:
            # Where it is set at all, it is a `mktemp` result.
            merged[name] = setters[0].possibilities(name)
        else:
            merged[name] = limit_possibilities(
                first.variables.possibilities(name) + second.variables.possibilities(name)
            )
    return state.assign_any(merged)


def _limit_folders(folders: list[str]) -> tuple[str, ...]:
    """Keep the shallowest folders, where most is at stake, and the latest. Each bare `cd` doubles them."""
    folders = list(dict.fromkeys(folders))
    if len(folders) > MAX_FOLDERS:
        half = MAX_FOLDERS // 2
        shallowest = sorted(folders, key=lambda folder: folder.count("/"))[: half - 2]
        folders = list(dict.fromkeys([folders[0], *shallowest, UNKNOWN, *folders[-half:]]))
    return tuple(folders)


class Variables:
    """What each variable may hold. Versions share a `base`, so that an assignment copies little."""

    def __init__(
        self, base: dict[str, Possibilities], recent: dict[str, Possibilities] | None = None
    ) -> None:
        self.base = base
        self.recent = recent or {}

    def __getitem__(self, name: str) -> str:
        """Return the variable's text, or UNKNOWN if there is any doubt about it."""
        first, *others = self.possibilities(name)
        return first if isinstance(first, str) and not others else UNKNOWN

    def __contains__(self, name: str) -> bool:
        return name in self.recent or name in self.base

    def possibilities(self, name: str) -> Possibilities:
        return self.recent.get(name) or self.base.get(name, (UNKNOWN,))

    def all(self) -> dict[str, Possibilities]:
        return self.base | self.recent

    def updated(self, changes: dict[str, Possibilities]) -> Variables:
        if len(self.base) > MAX_VARIABLES:
            raise LimitError(f"more than {MAX_VARIABLES:,} variables and functions")
        variables = Variables(self.base, self.recent | changes)
        return variables if len(variables.recent) < MAX_RECENT else Variables(variables.all())

    def differences(self, other: Variables) -> list[str]:
        """List the variables that may hold something else in `other`."""
        shared = self.base is other.base
        ours, theirs = (self.recent, other.recent) if shared else (self.all(), other.all())
        names = {name for name, _ in ours.items() ^ theirs.items()}
        return [name for name in names if self.possibilities(name) != other.possibilities(name)]


def limit_possibilities(contents: Iterable[Content]) -> Possibilities:
    """Drop the duplicates. Of too many, keep the latest and make the rest unknown."""
    distinct = tuple(dict.fromkeys(contents))
    if len(distinct) <= MAX_POSSIBILITIES:
        return distinct
    return tuple(dict.fromkeys([UNKNOWN, *distinct[1 - MAX_POSSIBILITIES :]]))
