"""What a shell may remember at one point of a script: its folder and its variables."""

from __future__ import annotations

from collections.abc import Mapping

from tenterhook.shell._values import TEMPORARY, UNKNOWN, Value, absolute
from tenterhook.shell._variables import Content, Possibilities, Variables, few

MAX_FOLDERS = 16
MAX_FOLDER_NAME = 1024


class State:
    """Never changed in place. `folders` has several entries after a branch or a `cd` that may fail."""

    def __init__(self, folders: tuple[str, ...], variables: Variables, remote: bool = False) -> None:
        self.folders = folders
        self.expected = folders[-1]  # the folder if every `cd` has worked
        self.variables = variables
        self.remote = remote
        self.cd_failed = False  # only a `cd` that fails leads here
        self.previous: tuple[str, ...] = (UNKNOWN,)
        self.pushed: tuple[tuple[tuple[str, ...], str], ...] = ()  # `folders` and `expected` at each pushd

    def copy(self) -> State:
        state = State(self.folders, self.variables, self.remote)
        state.expected, state.previous, state.pushed = self.expected, self.previous, self.pushed
        state.cd_failed = self.cd_failed
        return state

    def after_failed_cd(self) -> State:
        state = self.copy()
        state.cd_failed = True
        return state

    def assign(self, variables: Mapping[str, Content]) -> State:
        return self.allow({name: (content,) for name, content in variables.items()}) if variables else self

    def allow(self, variables: dict[str, Possibilities]) -> State:
        """The state in which each of these variables holds one of its possibilities."""
        return self.with_variables(self.variables.updated(variables)) if variables else self

    def with_variables(self, variables: Variables) -> State:
        state = self.copy()
        state.variables = variables
        return state

    def enter(self, path: str) -> State:
        known = UNKNOWN if getattr(path, "glob", False) else path

        def below(folder: str) -> str:
            entered = absolute(known, folder)
            return entered if len(entered) < MAX_FOLDER_NAME else UNKNOWN  # or it could grow without end

        return self._move(_few_folders([below(folder) for folder in self.folders]), below(self.expected))

    def change_folder(self, program: str, operands: list[Value]) -> State:
        """The state after a successful `cd`, `pushd` or `popd`."""
        if program == "popd":
            state = self._move(*self.pushed[-1]) if self.pushed else self._move((UNKNOWN,), UNKNOWN)
            state.pushed = self.pushed[:-1]
        elif operands == ["-"]:
            state = self._move(self.previous, self.previous[-1])
        else:
            default = self.variables["HOME"] if program == "cd" else UNKNOWN
            state = self.enter(operands[0] if operands else default)
        if program == "pushd":
            state.pushed = (*self.pushed[-MAX_FOLDERS:], (self.folders, self.expected))
        return state

    def _move(self, folders: tuple[str, ...], expected: str) -> State:
        state = self.copy()
        state.folders, state.expected, state.previous = folders, expected, self.folders
        return state


def either(first: State | None, second: State | None) -> State | None:
    """The state where two paths through a script meet. None is a path that never gets there."""
    if first is None or second is None or first is second:
        return first or second
    state = first.copy()
    state.folders = _few_folders([*first.folders, *second.folders])
    state.cd_failed = first.cd_failed and second.cd_failed
    expected = {each.expected for each in (first, second) if each.cd_failed == state.cd_failed}
    state.expected = expected.pop() if len(expected) == 1 else UNKNOWN
    previous = [path for path in first.previous + second.previous if path != UNKNOWN]
    state.previous = _few_folders(previous or [UNKNOWN])
    state.pushed = max(first.pushed, second.pushed, key=len)
    merged = {}
    for name in first.variables.differences(second.variables):
        setters = [each.variables for each in (first, second) if name in each.variables]
        if len(setters) == 1 and TEMPORARY in setters[0][name]:
            # Where it is set at all, it is a `mktemp` result.
            merged[name] = setters[0].possibilities(name)
        else:
            merged[name] = few(first.variables.possibilities(name) + second.variables.possibilities(name))
    return state.allow(merged)


def _few_folders(folders: list[str]) -> tuple[str, ...]:
    """Each unguarded `cd` doubles them: keep the shallowest, where most is at stake, and the latest."""
    folders = list(dict.fromkeys(folders))
    if len(folders) > MAX_FOLDERS:
        half = MAX_FOLDERS // 2
        shallowest = sorted(folders, key=lambda folder: folder.count("/"))[: half - 2]
        folders = list(dict.fromkeys([folders[0], *shallowest, UNKNOWN, *folders[-half:]]))
    return tuple(folders)
