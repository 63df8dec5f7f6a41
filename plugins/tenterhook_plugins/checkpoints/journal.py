"""The record of calls: one file each, in `open` until the call has ended and in `calls` afterwards."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Any

from tenterhook import TenterhookError

from .store import Store
from .workspace import Version


class Call:
    """A tool call or an undo."""

    id: int = 0
    text: str = ""
    started: float = 0.0
    saved: float = 0.0
    """When its checkpoint was complete."""
    session: str = ""
    agent: str | None = None
    key: str = ""
    """What pairs the events before and after it."""
    tool_use_id: str = ""
    tree: str = ""
    """While it is open, the git tree of the workspace before it."""
    exact: bool = False
    """It can change nothing but its targets."""
    promised: bool = False
    """It passed the gate because it can be undone."""
    provisional: bool = False
    """It was saved for the gate, and other plugins have yet to speak."""
    asked: bool = False
    """It was left to the person, who may have refused."""
    in_background: bool = False
    finished: bool = False
    undoes: int | None = None

    def __init__(self, **fields: Any) -> None:
        self.targets: list[str] = []
        self.overlaps: list[int] = []
        self.deleted: dict[str, Version] = {}
        self.changed: dict[str, Version] = {}
        self.created: list[str] = []
        self.unsaved: dict[str, str] = {}  # what no checkpoint holds, and why
        vars(self).update(fields)
        for versions in (self.deleted, self.changed):
            versions.update({name: Version(*version) for name, version in versions.items()})

    @property
    def earlier(self) -> dict[str, Version]:
        """What an undo puts back."""
        return self.deleted | self.changed

    @property
    def names(self) -> list[str]:
        return sorted({*self.deleted, *self.changed, *self.created, *self.unsaved})


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.damaged: list[str] = []

    def open_calls(self) -> list[Call]:
        # A call is in both folders if we were killed while closing it.
        ids = self._ids("open")
        for each in [each for each in ids if os.path.exists(self._store.path(f"calls/{each}.json"))]:
            self._store.remove(f"open/{each}.json")
            ids.remove(each)
        return self._read("open", ids)

    def closed_calls(self, ids: Iterable[int] | None = None) -> list[Call]:
        return self._read("calls", self._ids("calls") if ids is None else ids)

    def closed_after(self, call: Call) -> list[Call]:
        return self.closed_calls(each for each in self._ids("calls") if each > call.id)

    def number(self, call: Call) -> None:
        """Give it an id that no call has had."""
        try:
            last = int(self._store.read("last.json")["id"])
        except (FileNotFoundError, KeyError, TenterhookError):
            last = max(self._ids("calls") + self._ids("open"), default=0)
        call.id, call.started = last + 1, call.started or time.time()
        self._store.write(
            "last.json", {"id": call.id, "expires": time.time() + min(self._store.limits.seconds, 1e12)}
        )

    def keep_open(self, call: Call) -> None:
        self._store.write(f"open/{call.id}.json", vars(call))

    def close(self, call: Call) -> None:
        """A tool call that changed nothing leaves no record."""
        if call.names or call.undoes is not None:
            call.tree, call.targets = "", []
            self._store.write(f"calls/{call.id}.json", vars(call))
        self._store.remove(f"open/{call.id}.json", f"before/{call.id}.json")

    def forget(self, call: Call) -> None:
        self._store.remove(*(f"{folder}/{call.id}.json" for folder in ("open", "calls", "before")))

    def _ids(self, folder: str) -> list[int]:
        stems = (name.removesuffix(".json") for name in os.listdir(self._store.path(folder)))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def _read(self, folder: str, ids: Iterable[int]) -> list[Call]:
        calls = []
        for each in ids:
            try:
                calls.append(Call(**self._store.read(f"{folder}/{each}.json")))
            except FileNotFoundError:
                continue
            except TenterhookError as error:
                self.damaged.append(str(error))
        return calls


def undone(calls: Iterable[Call]) -> set[int]:
    """The ids of the calls with a finished undo that has not been undone in its turn."""
    ids: set[int] = set()
    for call in sorted(calls, key=lambda call: -call.id):
        if call.undoes is not None and call.finished and call.id not in ids:
            ids.add(call.undoes)
    return ids
