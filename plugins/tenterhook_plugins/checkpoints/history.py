"""Works out which changes belong to a call, a turn or an undo, and which of these are undone."""

import math
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from operator import attrgetter

from tenterhook_plugins._git import Git, GitError

from .scan import is_log, is_remakable
from .sqlite import holds_database
from .store import Change, Operation, Timeline, blob_id
from .walk import lies_in, parents_of

MAX_OPEN_SECONDS = 3600  # for which a call is blamed if neither its result nor its turn's end is seen
GIT_SECONDS = 60
DRAFT = ".tenterhook-undo"  # one name, so that the next undo finds what a killed one left
UNEXPLAINED = "changed after the call had saved it"
_SNAPSHOT = attrgetter("snapshot")


class History:
    """Reads a timeline's labels. Use it under the lock in which it was made."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        operations = timeline.operations()
        self.operations = {operation.id: operation for operation in operations}
        self._calls = [operation for operation in operations if operation.kind != "turn"]
        self._turns: dict[int, list[Operation]] = defaultdict(list)
        self._undos: dict[int | None, list[Operation]] = defaultdict(list)
        for call in self._calls:
            if call.undoes is not None:
                self._undos[call.undoes].append(call)
            if call.turn is not None:
                self._turns[call.turn].append(call)
                # Its prompt may have been evicted, or lie in another checkout's timeline.
                turn = Operation("turn", call.first, None, call.turn, call.turn, call.session, time=call.time)
                self.operations.setdefault(call.turn, turn)
        self._ends = _ends_of(operations)

        changes = timeline.changes(min((operation.first for operation in operations), default=0))
        self._changes = [change for change in changes if _is_real(change)]
        self._by_name: dict[str, list[Change]] = defaultdict(list)
        for change in self._changes:
            self._by_name[change.name].append(change)
        self._first_seen = {change.name: change.snapshot for change in changes if change.old.is_unseen}
        self._names = sorted(self._by_name)
        self._owners: dict[Change, list[Operation]] = {}  # the likeliest first
        self._owned: dict[int, set[Change]] = {}  # by call
        self._promised_losses: set[Change] = set()
        self._beside_losses: set[Change] = set()  # a call's only because they were seen with its loss
        self._owed: dict[int, set[Change]] = defaultdict(set)  # promised, but more likely another call's
        self._attribute()

    def calls(self, operation: Operation) -> list[Operation]:
        """List a turn's calls, except any that may have been refused. Any other stands for itself."""
        if operation.kind != "turn":
            return [operation]
        return [call for call in self._turns[operation.id] if not _may_be_refused(call)]

    def changes(self, operation: Operation, *, live: bool = False) -> dict[str, list[Change]]:
        """Return each name's changes, oldest first. `live` adds those of ignored logs and databases."""
        return self._steps(operation, self._owned_by(self.calls(operation)), live)

    def changes_to_undo(
        self, operation: Operation, everything: bool, *, again: bool = False
    ) -> dict[str, list[Change]]:
        """Return what `changes` does, and what a call's promise covers though another more likely did it.

        `everything` adds what `left_out` lists. What is already taken back counts only with `again`.
        """
        found = self._owned_by(self.calls(operation) if again else self._remaining(operation))
        found.update(self._owed[operation.id])
        if everything or not self._owned.get(operation.id):
            found.update(self._since_saved(operation))
        if everything:
            found.update(self._unowned(operation))
        return self._steps(operation, found, live=everything)

    def left_out(self, operation: Operation) -> dict[str, str]:
        """Say why some changes at the time of this operation are not taken for its own."""
        owned = self._owned_by(self.calls(operation))
        between = {change.name: "changed between calls" for change in self._unowned(operation)}
        return self._unexplained(operation) | between | self._live_files(operation, owned)

    def doubts(self, operation: Operation) -> dict[str, str]:
        """Say why the changes to some names may be somebody else's work."""
        owned = self._owned_by(self.calls(operation))
        reasons = ((change.name, self._doubt(operation, change)) for change in sorted(owned))
        return self._unexplained(operation) | {name: reason for name, reason in reasons if reason}

    def is_undone(self, operation: Operation) -> bool:
        if operation.kind != "turn":
            return operation.id in self._undone
        calls = [call for call in self.calls(operation) if call.id in self._undone or self.changes(call)]
        return bool(calls) and all(call.id in self._undone for call in calls)

    def overlaps(self, operation: Operation) -> bool:
        """Say whether another call ran at the same time."""
        return operation.id in self._overlapping

    def latest(self, everything: bool = False, paths: Collection[str] = ()) -> Operation | None:
        """Return the latest call with a change in `paths` that is not undone."""
        for call in reversed(self._calls):
            if call.kind != "call" or _may_be_refused(call) or self.is_undone(call):
                continue
            undos = [undo for undo in self._standing_undos({call.id, call.turn}) if undo.last is not None]
            taken_back = {path for undo in undos for path in undo.named}
            found = self._owned_by([call])
            if everything and call.background:
                found.update(self._unowned(call))
            names = self._steps(call, found, live=everything)
            if any(lies_in(name, paths or [""]) and not lies_in(name, taken_back) for name in names):
                return call
        return None

    def _steps(self, operation: Operation, found: set[Change], live: bool) -> dict[str, list[Change]]:
        """Group changes by name, and join those with nothing between them."""
        skipped = {} if live else self._live_files(operation, found)
        steps: dict[str, list[Change]] = defaultdict(list)
        for change in sorted(found):
            earlier = steps[change.name]
            old = earlier.pop().old if earlier and earlier[-1].new == change.old else change.old
            if old != change.new and change.name not in skipped:
                earlier.append(change._replace(old=old))
        return {name: steps[name] for name in sorted(steps) if steps[name]}

    def _remaining(self, operation: Operation) -> list[Operation]:
        """List the calls that are not undone, and the undos that took back a part of them or were killed."""
        calls = self.calls(operation)
        calls = [call for call in calls if not self.is_undone(call)] or calls
        return calls + self._standing_undos({operation.id, *(call.id for call in calls)})

    def _standing_undos(self, targets: Collection[int | None]) -> list[Operation]:
        undos = (undo for target in targets for undo in self._undos.get(target, ()))
        return [undo for undo in undos if not self.is_undone(undo)]

    # Attribution.

    def _attribute(self) -> None:
        """Give each change to the calls that ran at the time, and of those to the likeliest."""
        for call in sorted(self._calls, key=_rank):
            during = self._during(call)
            self._owned[call.id] = {change for change in during if not self._is_taken(change, call)}
            for change in self._owned[call.id]:
                self._owners.setdefault(change, []).append(call)
        for call in self._calls:
            if call.promised:
                self._keep_promise(call)

    def _doubt(self, operation: Operation, change: Change) -> str:
        owners = self._owners_of(change)
        if any(operation.id not in (call.id, call.turn) and call.last is not None for call in owners):
            return "changed while another call ran"
        if change in self._promised_losses:
            return ""
        if change in self._beside_losses:
            return UNEXPLAINED
        if all(call.last is None for call in owners):
            return "changed after a call that was not seen to end"
        if all(call.only is None and not lies_in(change.name, call.named) for call in owners):
            return "changed while a program ran"
        return ""

    def _owned_by(self, calls: list[Operation]) -> set[Change]:
        return {change for call in calls for change in self._owned[call.id]}

    def _owners_of(self, change: Change) -> list[Operation]:
        return self._owners.get(change, [])

    def _during(self, call: Operation) -> list[Change]:
        end = self._ends[call.id]
        if call.only is None:
            return _between(self._changes, call.first, end)
        names = {name for target in call.only for name in self._names_below(target, call.first, end)}
        found = [change for name in names for change in _between(self._by_name[name], call.first, end)]
        # Writing a file may create its folders, and git removes the folders that it empties.
        for name in {parent for target in call.only for parent in parents_of(target)} - names:
            changes = _between(self._by_name.get(name, []), call.first, end)
            found += [change for change in changes if change.old.is_folder != change.new.is_folder]
        return found

    def _is_taken(self, change: Change, call: Operation) -> bool:
        """Say whether a likelier call has the change."""
        if not (owners := self._owners_of(change)) or _rank(owners[0]) == _rank(call):
            return False
        # Another session's script is no likelier than a call that names the file.
        return call.only is None or owners[0].only is not None or owners[0].session == call.session

    def _keep_promise(self, call: Operation) -> None:
        """Give a call the loss of each file that it was to destroy, whenever that was seen."""
        owned = self._owned[call.id]
        changed = {change.name for change in owned}
        losses = {loss.name: loss for target in call.promised for loss in self._losses(call, target)}
        seen_losses = set(losses.values())
        if call.only is None:
            losses = {name: loss for name, loss in losses.items() if name not in changed}
        else:
            # It can only destroy, so an edit before or after the loss is somebody else's.
            promised, is_open = set(call.promised), call.last is None
            for change in list(owned):
                if change.new.is_absent:
                    is_foreign = change.name in losses or (is_open and lies_in(change.name, promised))
                else:
                    is_foreign = is_open or lies_in(change.name, losses)
                if is_foreign:
                    owned.remove(change)
                    self._owners[change].remove(call)
        for loss in losses.values():
            others = self._owners_of(loss)
            if not _is_seen_to_delete(call, loss) and any(_is_seen_to_delete(each, loss) for each in others):
                self._owed[call.id].add(loss)  # it was probably refused, but it may have run first
                continue
            owned.add(loss)
            self._promised_losses.add(loss)
            self._owners.setdefault(loss, []).append(call)
        if seen_losses & owned:
            self._claim_overwrites(call, min(seen_losses & owned).snapshot, losses)

    def _claim_overwrites(self, call: Operation, snapshot: int, lost: Collection[str]) -> None:
        """Give a call what replaced its other promised files in the snapshot that shows it to have run."""
        owned, promised = self._owned[call.id], set(call.promised)
        for change in _between(self._changes, snapshot - 1, snapshot):
            is_at_stake = change.old.exists and lies_in(change.name, promised)
            if is_at_stake and change not in owned and change.name not in lost:
                owned.add(change)
                self._beside_losses.add(change)
                self._owners.setdefault(change, []).append(call)

    def _since_saved(self, call: Operation) -> list[Change]:
        """List the changes of each file that a promise saved, up to its loss or else its first change.

        It does not ask who made them, so the saved version can be had back however wrong the labels are.
        """
        found = []
        names = {name for top in call.promised for name in self._names_below(top, call.first, math.inf)}
        for name in names:
            later = _between(self._by_name[name], call.first, math.inf)
            first = next((change for change in later if not self._is_by_undo(change)), None)
            if first and later[0].old.exists:
                found += _between(later, call.first, (self._first_loss(call, name) or first).snapshot)
        return found

    def _unexplained(self, call: Operation) -> dict[str, str]:
        """Name the promised files that have changed, though the call was not seen to change them."""
        explained = {change.name for change in self._owned.get(call.id, ())}
        return dict.fromkeys({change.name for change in self._since_saved(call)} - explained, UNEXPLAINED)

    def _is_by_undo(self, change: Change) -> bool:
        return any(owner.kind == "undo" for owner in self._owners_of(change))

    def _losses(self, call: Operation, target: str) -> Iterator[Change]:
        whole = self._first_loss(call, target)
        # Once the result has seen the target gone, it has seen all that was in it gone too.
        end = call.last if whole and call.last is not None and whole.snapshot <= call.last else math.inf
        for name in self._names_below(target, call.first, end):
            if (loss := self._first_loss(call, name)) is None:
                continue
            changes = self._by_name[name]
            came_into_view = call.first < self._first_seen.get(name, call.first) <= loss.snapshot
            was_there = not came_into_view and _between(changes, call.first, math.inf)[0].old.exists
            if was_there or (whole and name != target and loss.snapshot <= whole.snapshot):
                yield loss

    def _first_loss(self, call: Operation, name: str) -> Change | None:
        """Find when a file was deleted, or became what git was to put in its place."""
        replacement = call.details.get("overwrites", {}).get(name)
        for index, change in enumerate(_between(self._by_name.get(name, []), call.first, math.inf)):
            # What git wrote may be deleted before any snapshot sees it.
            is_deleted = change.new.is_absent and (index == 0 or not replacement)
            is_loss = is_deleted or change.new.ref == replacement
            if index == 0 and "overwrites" in call.details:
                # git also makes folders, even in place of a file, and a database's copy is not git's blob.
                is_loss |= change.old.is_folder != change.new.is_folder
                is_loss |= bool(replacement) and holds_database(self.timeline, change.old)
            if is_loss and not self._is_by_undo(change):
                return change
        return None

    def _names_below(self, target: str, after: int, until: float) -> Collection[str]:
        """Return the names at or below a target: at least those that changed between two snapshots."""
        start, stop = (bisect_left(self._names, target + end) for end in "/0")  # "0" follows "/"
        first, last = (bisect_right(self._changes, number, key=_SNAPSHOT) for number in (after, until))
        if not target or last - first < stop - start:
            return {change.name for change in self._changes[first:last] if lies_in(change.name, [target])}
        return [name for name in (target, *self._names[start:stop]) if name in self._by_name]

    def _unowned(self, operation: Operation) -> list[Change]:
        """List the changes that no call is known to have made, from an operation's start to the next's."""
        if operation.kind == "undo":
            return []
        calls = self._turns[operation.id] if operation.kind == "turn" else [operation]
        end = max(self._ends.get(each.id, each.first) for each in [operation, *calls])
        following = bisect_left(self._calls, end, key=attrgetter("first"))
        if any(call.background for call in calls):
            end = math.inf
        elif operation.kind == "call":
            end = self._calls[following].first if following < len(self._calls) else math.inf
        return [
            change
            for change in _between(self._changes, operation.first, end)
            if all(_may_be_refused(call) and call is not operation for call in self._owners_of(change))
        ]

    def _live_files(self, operation: Operation, changes: Collection[Change]) -> dict[str, str]:
        """Pick the ignored logs and databases that no call named, as a running server writes those."""
        calls = self.calls(operation)
        if any(call.kind == "undo" for call in calls):
            return {}
        named = {name for call in calls for name in (*call.named, *call.promised, *(call.only or ()))}
        names = {change.name for change in changes} & self._live.keys()
        # One that was only moved goes back, unless a server has written it since or taken its old name.
        gone = (change for change in changes if change.new.is_absent and change.name not in self._live)
        moved = {change.old.ref for change in gone if change.old.is_held} - {blob_id(b"")}
        names = {name for name in names if self._by_name[name][-1].new.ref not in moved}
        return {name: self._live[name] for name in names if not lies_in(name, named)}

    @cached_property
    def _live(self) -> dict[str, str]:
        now = {name: changes[-1].new for name, changes in self._by_name.items()}
        files = [name for name, version in now.items() if version.exists and not version.is_folder]
        live = {}
        with suppress(GitError):  # outside a repository nothing is ignored
            git = Git(self.timeline.root, time.monotonic() + GIT_SECONDS)
            ignored = git.ignored(files)
            if ignored:
                ignored -= set(git.fields("ls-files", "-z"))
            for name in ignored:
                if is_log(name):
                    live[name] = "is an ignored log"
                elif holds_database(self.timeline, now[name]):
                    live[name] = "is an ignored database that no call named"
        return live

    @cached_property
    def _undone(self) -> set[int]:
        """Collect the calls and undos that a finished undo took back whole, unless it is undone itself."""
        undone: set[int] = set()
        for undo in reversed(self._calls):
            target = None if undo.undoes is None else self.operations.get(undo.undoes)
            if target and undo.last is not None and not undo.named and undo.id not in undone:
                undone.update(call.id for call in self.calls(target) if call.first <= undo.first)
        return undone

    @cached_property
    def _overlapping(self) -> set[int]:
        found: set[int] = set()
        longest = None
        for call in self._calls:
            if call.last is None:
                continue
            if longest and self._ends[longest.id] > call.first:
                found |= {longest.id, call.id}
            if longest is None or call.last > self._ends[longest.id]:
                longest = call
        return found


def _is_real(change: Change) -> bool:
    """Tell a change on the disk from a change in what was looked at."""
    old, new = change.old, change.new
    if old.is_folder and new.is_folder:
        return old.mode != new.mode
    if all(version.is_absent or is_remakable(version) for version in (old, new)):
        return False
    if old.is_unseen or (new.is_unseen and change.snapshot > 0):  # version 1's calls come before the first
        return False
    return old != new and change.name.rpartition("/")[2] != DRAFT


def _may_be_refused(call: Operation) -> bool:
    return call.asked and call.last is None and not call.promised


def _is_seen_to_delete(call: Operation, loss: Change) -> bool:
    """Say whether a call can only destroy, and a loss came between its start and its result."""
    is_deletion = bool(call.promised) and call.only is not None
    return is_deletion and call.last is not None and call.first < loss.snapshot <= call.last


def _rank(call: Operation) -> int:
    """Order calls by how surely a change in their time is theirs, surest first."""
    if call.last is None:
        return 2
    return 1 if call.only is None else 0


def _between(changes: list[Change], after: int, until: float) -> list[Change]:
    return changes[bisect_right(changes, after, key=_SNAPSHOT) : bisect_right(changes, until, key=_SNAPSHOT)]


def _ends_of(operations: list[Operation]) -> dict[int, float]:
    """Return each operation's end. A call without a result ends with its turn, or at the next like it."""
    ends: dict[int, float] = {}
    prompts: dict[str, float] = {}
    followers: dict[object, float] = {}
    turns = {operation.id: operation.last for operation in operations if operation.kind == "turn"}
    starts = {operation.turn: operation.id for operation in reversed(operations) if operation.turn}
    for index, operation in reversed(list(enumerate(operations))):
        if operation.last is not None:
            ends[operation.id] = operation.last
        elif operation.kind == "turn":
            ends[operation.id] = prompts.get(operation.session, math.inf)
        else:
            like = (operation.session, operation.agent, repr(operation.only))
            bounds = [prompts.get(operation.session, math.inf), followers.get(like, math.inf)]
            if (stop := turns.get(operation.turn or 0)) and stop > operation.first:
                bounds.append(stop)
            late = bisect_right(operations, operation.time + MAX_OPEN_SECONDS, index, key=attrgetter("time"))
            if late < len(operations):
                bounds.append(operations[late].first)
            ends[operation.id] = min(bounds)
            followers[like] = operation.first
        if starts.get(operation.turn or 0) == operation.id:  # a prompt, or a worktree's first call after one
            prompts[operation.session] = operation.first
    return ends
