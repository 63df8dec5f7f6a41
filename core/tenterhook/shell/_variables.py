"""What a script's variables may hold."""

from __future__ import annotations

from collections.abc import Iterable

from tenterhook.shell._syntax import LimitError
from tenterhook.shell._values import UNKNOWN

MAX_VARIABLES = 5_000
MAX_RECENT = 64
MAX_POSSIBILITIES = 8

# A string, or the items of an array or of `$@`.
Content = str | tuple[str, ...]
# A variable has several where paths through the script have met.
Possibilities = tuple[Content, ...]


class Variables:
    """Never changed in place. Versions share what is `settled`, so that an assignment copies little."""

    def __init__(
        self, settled: dict[str, Possibilities], recent: dict[str, Possibilities] | None = None
    ) -> None:
        self.settled = settled
        self.recent = recent or {}

    def __getitem__(self, name: str) -> str:
        """The variable's text, if there is no doubt about it."""
        first, *others = self.possibilities(name)
        return first if isinstance(first, str) and not others else UNKNOWN

    def __contains__(self, name: str) -> bool:
        return name in self.recent or name in self.settled

    def possibilities(self, name: str) -> Possibilities:
        return self.recent.get(name) or self.settled.get(name, (UNKNOWN,))

    def all(self) -> dict[str, Possibilities]:
        return self.settled | self.recent

    def updated(self, changes: dict[str, Possibilities]) -> Variables:
        if len(self.settled) > MAX_VARIABLES:
            raise LimitError(f"more than {MAX_VARIABLES:,} variables and functions")
        variables = Variables(self.settled, self.recent | changes)
        return variables if len(variables.recent) < MAX_RECENT else Variables(variables.all())

    def differences(self, other: Variables) -> list[str]:
        shared = self.settled is other.settled
        ours, theirs = (self.recent, other.recent) if shared else (self.all(), other.all())
        names = {name for name, _ in ours.items() ^ theirs.items()}
        return [name for name in names if self.possibilities(name) != other.possibilities(name)]


def few(contents: Iterable[Content]) -> Possibilities:
    """Each of them once. Of too many, the latest are kept, and the rest are unknown."""
    distinct = tuple(dict.fromkeys(contents))
    if len(distinct) <= MAX_POSSIBILITIES:
        return distinct
    return tuple(dict.fromkeys([UNKNOWN, *distinct[1 - MAX_POSSIBILITIES :]]))
