"""What a shell may remember at one point of a script: its folder and its variables."""

from __future__ import annotations

from tenterhook.shell._syntax import LimitError
from tenterhook.shell._values import TEMPORARY, UNKNOWN, Value, absolute

MAX_FOLDERS = 16
MAX_FOLDER_NAME = 1024
MAX_VARIABLES = 5_000
MAX_RECENT = 64


class Variables:
    """Never changed in place. Versions share what is `settled`, so that an assignment copies little."""

    def __init__(self, settled: dict[str, str], recent: dict[str, str] | None = None) -> None:
        self.settled = settled
        self.recent = recent or {}

    def __getitem__(self, name: str) -> str:
        return self.recent[name] if name in self.recent else self.settled.get(name, UNKNOWN)

    def __contains__(self, name: str) -> bool:
        return name in self.recent or name in self.settled

    def all(self) -> dict[str, str]:
        return self.settled | self.recent

    def updated(self, changes: dict[str, str]) -> Variables:
        if len(self.settled) > MAX_VARIABLES:
            raise LimitError(f"more than {MAX_VARIABLES:,} variables and functions")
        variables = Variables(self.settled, self.recent | changes)
        return variables if len(variables.recent) < MAX_RECENT else Variables(variables.all())

    def differences(self, other: Variables) -> list[str]:
        shared = self.settled is other.settled
        ours, theirs = (self.recent, other.recent) if shared else (self.all(), other.all())
        return [name for name, _ in ours.items() ^ theirs.items() if self[name] != other[name]]


class State:
    """Never changed in place. `folders` has several entries after a branch or a `cd` that may fail."""

    def __init__(self, folders: tuple[str, ...], variables: Variables, remote: bool = False) -> None:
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
        state.variables = self.variables.updated(variables)
        return state

    def enter(self, path: str) -> State:
        known = UNKNOWN if getattr(path, "glob", False) else path
        folders = [absolute(known, folder) for folder in self.folders]
        # A chain of `cd`s must not grow a name without end.
        return self._move(_few([each if len(each) < MAX_FOLDER_NAME else UNKNOWN for each in folders]))

    def change_folder(self, program: str, operands: list[Value]) -> State:
        """The state after a successful `cd`, `pushd` or `popd`."""
        if program == "popd":
            state = self._move(self.pushed[-1] if self.pushed else (UNKNOWN,))
            state.pushed = self.pushed[:-1]
        elif operands == ["-"]:
            state = self._move(self.previous)
        else:
            default = self.variables["HOME"] if program == "cd" else UNKNOWN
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
    merged = {}
    for name in first.variables.differences(second.variables):
        # Where it is set at all, it is a `mktemp` result.
        values = [each.variables[name] for each in (first, second) if name in each.variables]
        merged[name] = values[0] if len(values) == 1 and TEMPORARY in values[0] else UNKNOWN
    return state.assign(merged)


def _few(folders: list[str]) -> tuple[str, ...]:
    """Each unguarded `cd` doubles them: keep the shallowest, where most is at stake, and the latest."""
    folders = list(dict.fromkeys(folders))
    if len(folders) > MAX_FOLDERS:
        half = MAX_FOLDERS // 2
        shallowest = sorted(folders, key=lambda folder: folder.count("/"))[: half - 2]
        folders = list(dict.fromkeys([folders[0], *shallowest, UNKNOWN, *folders[-half:]]))
    return tuple(folders)
