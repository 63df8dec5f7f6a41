"""What a shell may remember at one point of a script: its folder and its variables."""

from __future__ import annotations

from .syntax import LimitError
from .values import TEMPORARY, UNKNOWN, Value, absolute

MAX_FOLDERS = 16
MAX_VARIABLES = 2_000


class State:
    """Never changed in place. `folders` has several entries after a branch or a `cd` that may fail."""

    def __init__(self, folders: tuple[str, ...], variables: dict[str, str], remote: bool = False) -> None:
        self.folders = folders
        self.variables = variables
        self.remote = remote
        self.previous: tuple[str, ...] = (UNKNOWN,)
        self.pushed: tuple[tuple[str, ...], ...] = ()

    def copy(self) -> State:
        state = State(self.folders, self.variables, self.remote)
        state.previous, state.pushed = self.previous, self.pushed
        return state

    def assign(self, variables: dict[str, str]) -> State:
        if not variables:
            return self
        state = self.copy()
        state.variables = self.variables | variables
        if len(state.variables) > MAX_VARIABLES:
            raise LimitError(f"more than {MAX_VARIABLES:,} variables")
        return state

    def enter(self, path: str) -> State:
        # No folder has a name this long, and a chain of `cd`s must not grow one without end.
        known = not getattr(path, "glob", False) and max(map(len, self.folders)) + len(path) < 1024
        return self._move(_few([absolute(path if known else UNKNOWN, folder) for folder in self.folders]))

    def change_folder(self, program: str, operands: list[Value]) -> State:
        """The state after a successful `cd`, `pushd` or `popd`."""
        if program == "popd":
            state = self._move(self.pushed[-1] if self.pushed else (UNKNOWN,))
            state.pushed = self.pushed[:-1]
        elif operands == ["-"]:
            state = self._move(self.previous)
        else:
            default = self.variables.get("HOME", UNKNOWN) if program == "cd" else UNKNOWN
            state = self.enter(operands[0] if operands else default)
        if program == "pushd":
            state.pushed = (*self.pushed[-MAX_FOLDERS:], self.folders)
        return state

    def _move(self, folders: tuple[str, ...]) -> State:
        state = self.copy()
        state.folders, state.previous = folders, self.folders
        return state


def either(first: State | None, second: State | None) -> State | None:
    """The state where two paths through a script meet. None is a path that never gets there."""
    if first is None or second is None or first is second:
        return first or second
    state = first.copy()
    state.folders = _few([*first.folders, *second.folders])
    state.previous = _few([path for path in first.previous + second.previous if path != UNKNOWN] or [UNKNOWN])
    state.pushed = max(first.pushed, second.pushed, key=len)
    if first.variables is not second.variables:
        state.variables = dict(first.variables)
        for name, value in first.variables.items() ^ second.variables.items():
            only_here = name not in first.variables or name not in second.variables
            state.variables[name] = value if only_here and TEMPORARY in value else UNKNOWN
    return state


def _few(folders: list[str]) -> tuple[str, ...]:
    """Each unguarded `cd` doubles them: keep the shallowest, where most is at stake, and the latest."""
    folders = list(dict.fromkeys(folders))
    if len(folders) > MAX_FOLDERS:
        half = MAX_FOLDERS // 2
        shallowest = sorted(folders, key=lambda folder: folder.count("/"))[: half - 2]
        folders = list(dict.fromkeys([folders[0], *shallowest, UNKNOWN, *folders[-half:]]))
    return tuple(folders)
