"""Takes the snapshots that events call for, and labels them with turns and calls.

It runs in the process that `service` starts. All that it must remember is in the timelines, since that
process may be replaced between any two events.
"""

import hashlib
import os
import pickle
import select
import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from tenterhook import TenterhookError, printable
from tenterhook_plugins._lookups import disk_lookup
from tenterhook_plugins._losses.promise import Targets

from . import FRESH_SECONDS, eviction, scan
from .location import BusyError
from .service import CallInfo, Message, Origin
from .store import FREE_SHARE, Operation, StoreLimits, Timeline, open_timeline

MAX_NAME = 200
MAX_NAMES = 10
MAX_UNDOS = 5
MAX_IDLE_LOSSES = 2  # a file that changes this often between a turn's calls is written by a server
MAX_UNDO_AGE = 86400  # for a new session to be told of it
LOCK_SECONDS = 5  # longer than an event waits, since a late snapshot is better than none
SLICE_SECONDS = 0.1
IDLE_SECONDS = 0.02  # between slices of the backlog, so that other processes get the lock
REPLY_SECONDS = 0.4  # kept back from a snapshot, to commit it and answer
FULL = "the store is full, or less than a tenth of the disk is free"


@dataclass
class _Session:
    """What the timeline in which a session began keeps of it."""

    turn: int | None = None
    prompt_id: str = ""
    roots: list[str] = field(default_factory=list)
    """The other checkouts that its calls have reached."""
    told: dict[str, int] = field(default_factory=dict)
    """For each root, the snapshot up to which the model has been told of undos."""


class Recorder:
    """Answers one request at a time."""

    _caller: Origin

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._unfinished: dict[str, Timeline] = {}
        self._reported: dict[str, Counter[str]] = defaultdict(Counter)  # in each session's turn

    def answer(self, method: str, caller: Origin, *arguments: object) -> tuple[object, str, list[Message]]:
        """Return a request's result, why it failed, and what there is to tell."""
        self._caller, self._messages = caller, []
        try:
            return getattr(self, method)(*arguments), "", self._messages
        except (OSError, TenterhookError) as error:
            return None, str(error), self._messages
        except Exception as error:
            return None, repr(error), self._messages

    def work(self) -> bool:
        """Copy or evict for a moment. Return whether more is left to do."""
        for folder, timeline in list(self._unfinished.items()):
            with suppress(OSError, TenterhookError):  # the next request reports it, or starts the work again
                if timeline.exists and (
                    scan.copy_backlog(timeline, SLICE_SECONDS) or eviction.tidy(timeline, SLICE_SECONDS)
                ):
                    return True
            del self._unfinished[folder]
        return False

    # Sessions and turns.

    def start_session(self, root: str) -> None:
        with self._locked(root) as timeline:
            self._snapshot(timeline, review=True)
            # What went since the last session was no call's doing.
            if not timeline.operations(open_only=True):
                self._messages = [message for message in self._messages if message.kind != "notice"]

    def start_turn(self, root: str, prompt: str, prompt_id: str, is_typed: bool) -> None:
        """Begin a turn, unless the prompt joins the one under way, and tell the model of undos."""
        with self._session() as (timeline, session):
            self._reported.pop(self._caller.session, None)
            first = self._snapshot(timeline, review=True)
            session.roots = list(filter(os.path.isdir, session.roots))
            if session.turn is None or (is_typed and not (prompt_id and prompt_id == session.prompt_id)):
                turn = Operation("turn", first, session=self._caller.session, text=prompt)
                session.turn, session.prompt_id = timeline.save(turn).id, prompt_id
        undos = []
        for each in {self._caller.project, root, *session.roots}:
            with self._locked(each) as timeline:
                if each == root != self._caller.project:
                    self._snapshot(timeline, review=True)
                undos += self._untold_undos(timeline, session)
        with self._session() as (_, stored):
            stored.told |= session.told
        if undos:
            lines = [line for _, line in sorted(undos)[-MAX_UNDOS:]]
            intro = "The user took back changes with `tenterhook undo`. Read these files again before use."
            self._messages.append(Message("context", "\n".join([intro, *lines])))

    def end_turn(self, root: str) -> None:
        """Take a snapshot in each checkout that the turn has reached."""
        with self._session() as (timeline, session):
            last = self._snapshot(timeline)
            if turn := timeline.operation(session.turn or 0):
                turn.last = last
                timeline.save(turn)
        for each in {root, *session.roots} - {self._caller.project}:
            if os.path.isdir(each):
                with self._locked(each) as timeline:
                    if each == root or (session.turn and timeline.operations(turn=session.turn)):
                        self._snapshot(timeline)

    def _untold_undos(self, timeline: Timeline, session: _Session) -> list[tuple[int, str]]:
        """Describe the undos since the session's last prompt or, for a new one, since anybody's."""
        is_new = timeline.root not in session.told
        told = timeline.get("told", 0) if is_new else session.told[timeline.root]
        lines = []
        for undo in timeline.operations(since=told + 1):
            is_stale = is_new and undo.time < time.time() - MAX_UNDO_AGE
            if undo.kind == "undo" and undo.last is not None and undo.only and not is_stale:
                target = timeline.operation(undo.undoes or 0)
                what = f"the {target.kind} {_quoted(target.text)}" if target else "a turn"
                place = "" if timeline.root == self._caller.project else f" in {_quoted(timeline.root)}"
                lines.append((undo.id, f"- Undid {what}{place}: {_listed(map(_quoted, undo.only))}"))
        latest = timeline.snapshot()
        session.told[timeline.root] = latest.number if latest else 0
        timeline.set("told", session.told[timeline.root])
        return lines

    # Calls.

    def unheld(self, root: str, names: set[str]) -> dict[str, str]:
        """Save these names, and say why any of them is not held."""
        with self._locked(root) as timeline:
            self._snapshot(timeline, names, whole=False)
            return scan.unheld(timeline, names, self._caller.deadline)

    def uncopied(self, root: str, files: set[str], size: int) -> dict[str, str]:
        """Say why any of these files cannot be copied. With room for their `size`, none is tried yet."""
        with self._locked(root) as timeline:
            space = timeline.space()
            if space.used + 2 * size < space.allowed:  # a copy may take more than its file
                return {}
            self._snapshot(timeline, files, whole=False)
            reasons = {name: entry.version.reason for name in files if (entry := timeline.entry(name))}
        return {name: reason for name, reason in reasons.items() if reason not in ("", scan.PENDING)}

    def promise(self, root: str, call: CallInfo, targets: Targets) -> int | dict[str, str]:
        """Return the call's id if all that it would destroy is held, or else why some of it is not."""
        turn = self._turn(root)
        with self._locked(root) as timeline:
            first = self._snapshot(timeline, targets.named, whole=not call.is_file_tool, call="starts")
            if unheld := scan.unheld(timeline, targets.proved, self._caller.deadline):
                return unheld
            operation = self._label(timeline, call, targets, turn, first)
            operation.promised = sorted(targets.proved)
            operation.details["waits"] = True
            return timeline.save(operation).id

    def start_call(self, root: str, call: CallInfo, targets: Targets, asked: bool, waits: bool) -> None:
        """Take the last snapshot before a call. One that `waits` for approval will come again."""
        turn = self._turn(root)
        with self._locked(root) as timeline:
            earlier, previous = self._waiting(timeline, call), timeline.snapshot()
            is_fresh = earlier is not None and 0 <= time.time() - earlier.time < FRESH_SECONDS
            whole = not (call.is_file_tool or is_fresh)
            first = self._snapshot(timeline, targets.named, whole=whole, call="starts")
            if previous and time.monotonic() > self._caller.deadline:
                first = previous.number  # the call may have run by now
            operation = self._label(timeline, call, targets, turn, first)
            operation.asked, operation.details["waits"] = asked, waits
            # The proof stands unless something has changed since.
            if earlier and earlier.promised and timeline.changes(earlier.first):
                operation.promised = sorted(targets.proved) or earlier.promised
                if unheld := scan.unheld(timeline, operation.promised, self._caller.deadline):
                    self._notify(f"Checkpoint {earlier.id} lacks what changed while the call waited", unheld)
            timeline.save(operation)

    def cancel_call(self, root: str, call: CallInfo) -> None:
        """Leave no changes to a call that was promised and then blocked."""
        with self._locked(root) as timeline:
            if operation := self._waiting(timeline, call):
                operation.last, operation.promised = operation.first, []
                timeline.save(operation)

    def end_call(self, named: dict[str, set[str]], call: CallInfo) -> None:
        """Take the snapshot after a call. It may have begun in another checkout than those in `named`."""
        if self._pair(call, {*named, self._caller.project}):
            return
        with self._session() as (_, session):
            others = set(session.roots) - named.keys()
        if not self._pair(call, others):
            for root, names in named.items():
                with self._locked(root) as timeline:
                    self._snapshot(timeline, names, whole=not call.is_file_tool, call="ends")

    def _pair(self, call: CallInfo, roots: set[str]) -> bool:
        """End a call wherever it is open in these checkouts, and say whether it was in any."""
        is_paired = False
        for root in roots:
            with self._locked(root) as timeline:
                if operation := self._open_call(timeline, call):
                    whole = not call.is_file_tool
                    operation.last = self._snapshot(timeline, operation.named, whole=whole, call="ends")
                    operation.background |= call.background
                    timeline.save(operation)
                    is_paired = True
        return is_paired

    def _label(
        self, timeline: Timeline, call: CallInfo, targets: Targets, turn: int | None, first: int
    ) -> Operation:
        """Make a call's operation, or bring up to date the one whose id the person was given."""
        operation = self._waiting(timeline, call) or Operation("call", first)
        operation.first, operation.turn, operation.time = first, turn, time.time()
        operation.session, operation.agent = self._caller.session, self._caller.agent
        operation.key, operation.text = self._key(call), call.masked_text
        operation.named, operation.background = sorted(targets.named), call.background
        operation.only = operation.named if targets.exact else None
        if targets.overwrites:
            operation.details["overwrites"] = dict(targets.overwrites)
        return operation

    def _waiting(self, timeline: Timeline, call: CallInfo) -> Operation | None:
        operation = self._open_call(timeline, call)
        if operation and operation.key == self._key(call) and operation.details.get("waits"):
            return operation
        return None

    def _open_call(self, timeline: Timeline, call: CallInfo) -> Operation | None:
        """Find a call that has no result. Of two alike take the later, as the other may be refused."""
        key = self._key(call)
        key_end = f" {call.id}" if call.id else key
        calls = timeline.operations(session=self._caller.session, open_only=True, key_end=key_end)
        same = [each for each in calls if each.key == key]
        same = same or [each for each in calls if call.id and each.key.partition(" ")[2] == call.id]
        return same[-1] if same else None

    def _key(self, call: CallInfo) -> str:
        # Some clients give a call no id, and one patch may be several calls with the same id.
        digest = hashlib.sha256(ascii((self._caller.agent, call.text)).encode())
        return f"{digest.hexdigest()[:16]} {call.id}"

    def _turn(self, root: str) -> int | None:
        """Return the session's turn, and note that it has reached this checkout."""
        with self._session() as (_, session):
            if root not in (self._caller.project, *session.roots):
                session.roots.append(root)
            return session.turn

    # What every request needs.

    @contextmanager
    def _locked(self, root: str) -> Iterator[Timeline]:
        with open_timeline(root, StoreLimits(*self._caller.limits)).locked(LOCK_SECONDS) as timeline:
            yield timeline

    @contextmanager
    def _session(self) -> Iterator[tuple[Timeline, _Session]]:
        key = f"session {self._caller.session}"
        with self._locked(self._caller.project) as timeline:
            session = _Session(**timeline.get(key, {}))
            yield timeline, session
            if vars(session) != timeline.get(key):
                timeline.set(key, vars(session), expires=True)

    def _snapshot(
        self,
        timeline: Timeline,
        named: Collection[str] = (),
        *,
        whole: bool = True,
        review: bool = False,
        call: Literal["starts", "ends"] | None = None,
    ) -> int:
        """Take a snapshot, report what it finds lost, and return its number."""
        now = time.monotonic()
        seconds = self._caller.deadline - now
        # With next to no time left, it is better to be late than to give up on the walk.
        deadline = now + (max(seconds - REPLY_SECONDS, seconds / 2) if seconds > REPLY_SECONDS else 1)
        result = scan.take_snapshot(timeline, deadline, named, whole=whole, review=review)
        if result.has_backlog or whole:
            self._unfinished[timeline.folder] = timeline
        reported = self._reported[self._caller.session]
        if result.shortfall and call and not reported[result.shortfall]:
            reported[result.shortfall] += 1
            text = f"Only files that calls name are saved in this turn: {result.shortfall}"
            self._messages.append(Message("notice", text))
        if timeline.get("wanted"):
            self._messages.append(Message("problem", f"Some files are not saved: {FULL}"))
        lost = {}
        for name, reason in result.lost.items():
            path = os.path.join(timeline.root, name)
            if reported[path] < MAX_IDLE_LOSSES or not os.path.lexists(path):
                lost[name] = reason
            if call != "ends":
                reported[path] += 1
        if lost:
            self._notify("Changed or deleted, with no copy to undo it from", lost)
        return result.snapshot.number

    def _notify(self, what: str, reasons: dict[str, str]) -> None:
        names = _listed(f"{_quoted(name)} ({reasons[name]})" for name in sorted(reasons))
        self._messages.append(Message("notice", f"{what}: {names}"))


def serve() -> None:
    """Answer requests until the parent is done or gone. Between them and after them, copy the backlog."""
    recorder = Recorder()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while request := pickle.load(sys.stdin.buffer):
            pickle.dump(recorder.answer(*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()
            while not select.select([sys.stdin], [], [], IDLE_SECONDS)[0] and recorder.work():
                pass
    while recorder.work():
        time.sleep(IDLE_SECONDS)


@disk_lookup
def verify(root: str, limits: StoreLimits) -> None:
    """Raise if nothing could be saved. A dry run creates no store, so it has no other way to know."""
    timeline = Timeline(root, limits)
    folder = timeline.folder
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise TenterhookError(f"{folder} is not a writable folder, so nothing can be saved")
    disk = shutil.disk_usage(folder)
    room = disk.free - disk.total * FREE_SHARE
    if timeline.exists:
        with suppress(BusyError), closing(timeline), timeline.locked(SLICE_SECONDS):
            space = timeline.space()
            room = space.allowed - space.used
    if room <= 0:
        raise TenterhookError(f"nothing can be saved in {folder}: {FULL}")


def _quoted(text: str) -> str:
    """Make a name or command one short line, so that it cannot pass for our own words."""
    line = text[:MAX_NAME].replace("\n", "\\n").replace('"', '\\"')
    return f'"{printable(line)}{"..." if len(text) > MAX_NAME else ""}"'


def _listed(items: Iterable[str]) -> str:
    items = list(items)
    rest = f" and {len(items) - MAX_NAMES:,} more" if len(items) > MAX_NAMES else ""
    return ", ".join(items[:MAX_NAMES]) + rest
