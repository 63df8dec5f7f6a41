"""Copies the calls of version-1 stores into a timeline. docs/checkpoints.md describes their format.

The old store is only read, and one transaction takes all of it, so a kill at any point loses nothing.
"""

import json
import os
import stat
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tenterhook.files import canonical
from tenterhook_plugins._masking import IN_LOG, find_secrets, mask

from . import location
from .store import ABSENT, UNSEEN, Operation, Timeline, Version, blob_id

# Old calls are numbered by their time from here, so that they stay in order before the first snapshot.
FIRST_NUMBER = -(2**60)
READ_ERRORS = (OSError, ValueError, LookupError, TypeError, zlib.error)

Changes = Iterator[tuple[str, Version, Version]]


def stores_by_root() -> dict[str, dict[str, str]]:
    """Map each checkout to its old stores and their workspaces. Each subfolder and spelling had its own."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for folder, spelling in location.version1_roots().items():
        found[location.root_for(spelling)][folder] = canonical(spelling)
    return found


def import_stores(stores: dict[str, str], timeline: Timeline, timeout: float) -> list[str]:
    """Add the old calls that a timeline lacks. Return a line about each that cannot be read."""
    problems = []
    with timeline.locked(timeout, ignore_limits=True):
        imported: dict[str, bool] = timeline.get("version1", {})
        calls = []
        for folder, workspace in stores.items():
            # After a kill a call may be in both folders, and then it has ended.
            for path in [*Path(folder, "calls").glob("*.json"), *Path(folder, "open").glob("*.json")]:
                key = f"{os.path.basename(folder)}/{path.stem}"
                try:
                    if key not in imported:
                        calls.append(OldCall(path, workspace, timeline))
                        imported[key] = True
                except READ_ERRORS as error:
                    problems.append(f"Left out {path}, which cannot be read: {error}")
        if calls:
            _add(sorted(calls, key=lambda call: call.operation.first), timeline)
            timeline.set("version1", imported)
    return problems


def operations_once_called(id: int, timeline: Timeline) -> list[Operation]:
    """List the calls that had this id in an old store. They have new ids if there are several."""
    return [each for each in timeline.operations() if each.details.get("old_id") == id]


def roots_with(id: int) -> list[str]:
    """List the workspaces whose old stores have a call with this id."""
    stores = location.version1_roots().items()
    return sorted({root for folder, root in stores if any(Path(folder).glob(f"*/{id}.json"))})


class OldCall:
    """Reads one call's record. It says what was there before the call, but not what the call left."""

    def __init__(self, path: Path, workspace: str, timeline: Timeline) -> None:
        self.folder = path.parent.parent
        self._below = os.path.relpath(workspace, timeline.root)
        record = json.loads(path.read_bytes())
        self.is_open = bool(record.get("tree"))
        self.id, self.undoes = int(record["id"]), record.get("undoes")
        self.is_finished = bool(record.get("finished"))
        self.deleted = {self._name(name) for name in record["deleted"]}
        self.created = sorted(map(self._name, record["created"]))
        earlier, unsaved = record["deleted"] | record["changed"], record["unsaved"]
        if self.is_open:
            earlier, unsaved = self._at_stake(record)
        self.earlier = {self._name(name): Version(*version) for name, version in earlier.items()}
        self.earlier |= {self._name(name): Version(stat.S_IFREG, "", why) for name, why in unsaved.items()}
        self.operation = Operation(
            kind="call" if self.undoes is None else "undo",
            first=FIRST_NUMBER + 2 * round(record["started"] * 1e6),
            session=record.get("session", ""),
            agent=record.get("agent"),
            text=mask(record["text"], find_secrets(record["text"]), IN_LOG),
            time=record["started"],
            asked=bool(record.get("asked")),
            details={
                "version": 1,
                "old_id": self.id,
                "unfinished": not self.is_finished,
                "overlapping": bool(record["overlaps"]),
            },
        )

    def changes(self) -> Changes:
        """Yield the changes of a call that has ended."""
        yield from ((name, ABSENT, UNSEEN) for name in self.created if name not in self.earlier)
        for name, old in self.earlier.items():
            yield name, old, ABSENT if name in self.deleted else UNSEEN

    def _name(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._below, name))

    def _at_stake(self, record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """Return what an open call could change: the versions that were saved, and why others were not."""
        before = json.loads((self.folder / f"before/{self.id}.json").read_bytes())
        modes = before["modes"]
        saved = {name: (mode, "") for name, mode in modes.items() if stat.S_ISDIR(mode)}
        saved |= {name: (modes.get(name, mode), ref) for name, mode, ref in self._tree(record["tree"], "")}
        targets = tuple(name and f"{name}/" for name in record["targets"]) if record.get("exact") else ("",)
        return (
            {name: version for name, version in saved.items() if f"{name}/".startswith(targets)},
            {name: why for name, why in before["unsaved"].items() if f"{name}/".startswith(targets)},
        )

    def _tree(self, ref: str, folder: str) -> Iterator[tuple[str, int, str]]:
        """Yield the name, mode and blob id of each file in a git tree."""
        content, start = self._read_object(ref), 0
        while start < len(content):
            end = content.index(b"\0", start)
            mode, _, name = os.fsdecode(content[start:end]).partition(" ")
            start = end + 21
            if stat.S_ISDIR(int(mode, 8)):
                yield from self._tree(content[end + 1 : start].hex(), f"{folder}{name}/")
            else:
                yield folder + name, int(mode, 8), content[end + 1 : start].hex()

    def _read_object(self, ref: str) -> bytes:
        stored = (self.folder / "objects" / ref[:2] / ref[2:]).read_bytes()
        return zlib.decompress(stored).partition(b"\0")[2]

    def copy(self, version: Version, timeline: Timeline) -> Version:
        """Put a version's content in the timeline, or else return the version as one that is not held."""
        if not version.is_held:
            return version
        with suppress(OSError, zlib.error):
            if blob_id(content := self._read_object(version.ref)) == version.ref:
                return Version(version.mode, timeline.put(content))
        return Version(version.mode, version.ref, "had a damaged copy")


def _add(calls: list[OldCall], timeline: Timeline) -> None:
    """Add calls, oldest first. Each keeps its id, unless another store gave that to a call too."""
    uses = Counter(call.id for call in calls)
    ids: dict[tuple[Path, int], int] = {}
    for index, call in enumerate(calls):
        operation = call.operation
        found = _changes_since(call, calls[index + 1 :], timeline) if call.is_open else call.changes()
        changes = [(name, call.copy(old, timeline), new) for name, old, new in found]
        if call.is_open and not changes:
            continue
        if uses[call.id] == 1 and not timeline.operation(call.id):
            operation.id = call.id
        if call.is_finished and call.undoes is not None:
            operation.undoes = ids.get((call.folder, call.undoes), call.undoes)
        while timeline.snapshot(operation.first):
            operation.first += 2
        operation.last = operation.first + 1
        operation.only = [name for name, _, _ in changes]
        timeline.add_snapshot(number=operation.first, when=operation.time)
        timeline.add_snapshot(changes, number=operation.last, when=operation.time)
        ids[call.folder, call.id] = timeline.save(operation).id


def _changes_since(call: OldCall, later: list[OldCall], timeline: Timeline) -> Changes:
    """Compare what an open call saved with the disk. Leave out what a later call can put back as it was."""
    for name, old in call.earlier.items():
        next_seen = [other.earlier.get(name) for other in later if other.is_finished]
        if old in next_seen + [change.old for change in timeline.changes(0, name=name)[:1]]:
            continue
        path = os.path.join(timeline.root, name)
        if not os.path.lexists(path):
            yield name, old, ABSENT
        elif not old.is_unheld and not _is_on_disk(old, path):
            yield name, old, UNSEEN


def _is_on_disk(version: Version, path: str) -> bool:
    if os.path.islink(path):
        return version.is_link and version.ref == blob_id(os.fsencode(os.readlink(path)))
    if os.stat(path).st_mode != version.mode or not os.access(path, os.R_OK):
        return False
    return version.is_folder or version.ref == blob_id(Path(path).read_bytes())
