"""Track which calls may run just before which. Unlike a shell's state, this carries on past a subshell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from tenterhook.shell._calls import Call, Step, Steps

T = TypeVar("T")


class Ends(NamedTuple):
    """The last steps of some code if it succeeds, if it fails, and if it fails with nothing to test that."""

    ok: Steps
    failed: Steps
    ignored: Steps

    @property
    def untested(self) -> Steps:
        return [self.ok, self.ignored]

    def join(self, other: Ends) -> Ends:
        return Ends([self.ok, other.ok], [self.failed, other.failed], [self.ignored, other.ignored])


NEVER = Ends([], [], [])


class Order:
    def __init__(self) -> None:
        self._jumps: dict[str, Ends] = dict.fromkeys(("exit", "return", "break", "continue"), NEVER)
        self.resume((None, "ok"))

    def resume(self, steps: Steps) -> None:
        """Go on from these steps. Code that calls nothing may succeed or fail."""
        self.ends = Ends(steps, steps, steps)

    def add(self, call: Call) -> None:
        call.previous = self.ends.untested
        self.ends = Ends((call, "ok"), (call, "failed"), (call, "ignored"))
        if call.program in self._jumps:
            status = "".join(call.arguments)
            fails = call.program in ("exit", "return") and status.isdigit() and status != "0"
            ends = self.ends._replace(ok=[]) if fails else self.ends
            self._jumps[call.program] = self._jumps[call.program].join(ends)
            self.ends = NEVER

    @contextmanager
    def catching(self, *jumps: str) -> Iterator[None]:
        """Mark code at whose end these builtins arrive, or all four if none is named."""
        outer = {name: self._jumps[name] for name in jumps or self._jumps}
        self._jumps |= dict.fromkeys(outer, NEVER)
        yield
        for name in outer:
            if self._jumps[name] is not NEVER:
                self.ends = self.ends.join(self._jumps[name])
        self._jumps |= outer

    def alternatives(self, choices: Iterable[T]) -> Iterator[T]:
        """Yield choices of which only one is run, so that each starts from the same place."""
        start, ends = self.ends, NEVER
        for choice in choices:
            self.ends = start
            yield choice
            ends = ends.join(self.ends)
        self.ends = ends


def flatten(steps: Steps) -> list[Step]:
    found, pending, seen = [], [steps], set()
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending += item
    return list(dict.fromkeys(reversed(found)))
