"""The life of a call's checkpoint: taken before the call, and turned into a list of changes after it."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Sequence

from tenterhook import Event, Outcome, TenterhookError, ToolEvent
from tenterhook.shell import Command

from .changes import fill_in
from .eviction import HOUR
from .git import Git
from .journal import Call, Journal
from .snapshot import Saver
from .spelling import DoubtError
from .store import Limits, Store
from .targets import Targets, likely_targets, proved_targets
from .workspace import Survey, Unsaved, Workspace, lies_in

# Well inside the time that a client gives a hook, even if the gate's checkpoint is taken again.
MOST_SECONDS = 20
STALE_AFTER_SECONDS = 2
LONGEST_TEXT = 2000


class Recorder:
    def __init__(self, event: Event, root: str, limits: Limits, unsaved: Unsaved) -> None:
        self._event = event
        self._store = Store(root, limits)
        self._journal = Journal(self._store)
        self._workspace = Workspace(root, limits.file_bytes, unsaved)
        self._deadline = time.monotonic() + MOST_SECONDS
        self.notices: list[str] = []

    def promise(self, event: ToolEvent, commands: Sequence[Command]) -> str | None:
        """The line for the person, if a checkpoint holds all that the commands would destroy."""
        try:
            targets = proved_targets(event, commands, self._workspace, self._deadline)
        except DoubtError:
            return None
        survey = self._workspace.walk(targets.proved)
        if survey.refused or survey.doubtful or survey.size > self._store.limits.store_bytes:
            return None
        saved = "Saved first, except build output and caches" if survey.disposable else "Saved first"
        if event.dry_run:
            self.verify()
            return f"{saved}, so `tenterhook undo` could take this back."
        with self._store.locked(self._deadline):
            call = self._new_call(event)
            call.promised = call.provisional = True
            if not self._save(call, targets, survey):
                return None
        return f"{saved}. To take this back: tenterhook undo {call.id}"

    def before(self, event: ToolEvent, outcome: Outcome) -> None:
        """Every plugin has spoken, and so has the person if we could ask them."""
        with self._store.locked(self._deadline):
            key = _key(event)
            call = next(
                (each for each in self._journal.open_calls() if each.provisional and each.key == key), None
            )
            if outcome.decision == "block":
                if call:
                    self._journal.forget(call)
            elif call:
                try:
                    self._confirm(call, event, outcome)
                except (OSError, TenterhookError) as error:  # the one that was promised is still there
                    self.notices.append(f"Checkpoint {call.id} could not be brought up to date: {error}")
            else:
                targets = likely_targets(event, self._workspace, self._deadline)
                if targets.proved or targets.named or not targets.exact:
                    call = self._new_call(event)
                    call.asked = outcome.decision == "ask"
                    self._save(call, targets, self._workspace.walk(targets.proved))

    def after(self, event: ToolEvent, goes_on: bool) -> None:
        with self._store.locked(self._deadline):
            calls = [call for call in self._journal.open_calls() if call.session == event.session_id]
            key = _key(event)
            matches = [call for call in calls if call.key == key]
            matches += [call for call in calls if call.tool_use_id and call.tool_use_id == event.tool_use_id]
            if not matches:
                return
            call = matches[0]
            call.in_background = goes_on
            if call.asked or goes_on:
                call.asked = False
                self._journal.keep_open(call)
            if goes_on:
                return
            call.finished = True
            fill_in(call, self._store, self._workspace)
            # A client may report on a slow command before it has got to its deletion.
            may_yet_delete = call.promised and call.exact and any(map(self._workspace.status, call.targets))
            if call.names or not may_yet_delete:
                self._journal.close(call)

    def close_unfinished(self, session_is_over: bool) -> None:
        """The turn is over, so what changes from here on is not these calls' doing."""
        with self._store.locked(self._deadline):
            for call in self._journal.open_calls():
                goes_on = call.agent != self._event.agent_id or (call.promised and call.in_background)
                if call.session == self._event.session_id and (session_is_over or not goes_on):
                    fill_in(call, self._store, self._workspace)
                    self._journal.close(call)

    def _confirm(self, call: Call, event: ToolEvent, outcome: Outcome) -> None:
        call.provisional, call.asked = False, outcome.decision == "ask"
        self._journal.keep_open(call)
        if outcome.answer is not None or time.time() - call.saved > STALE_AFTER_SECONDS:
            targets = likely_targets(event, self._workspace, self._deadline)
            survey = self._workspace.walk(targets.proved)
            is_in_doubt = survey.refused or survey.doubtful or (call.targets and not targets.proved)
            if is_in_doubt or not self._save(call, targets, survey):
                self.notices.append(f"What changed while this call waited is not in checkpoint {call.id}.")

    def _new_call(self, event: ToolEvent) -> Call:
        call = Call(
            text=_text(event)[:LONGEST_TEXT],
            session=event.session_id,
            agent=event.agent_id,
            key=_key(event),
            tool_use_id=event.tool_use_id,
        )
        for twin in [each for each in self._journal.open_calls() if each.key == call.key]:
            # The same call comes again, after a pause for approval or as a retry.
            fill_in(twin, self._store, self._workspace)
            if not twin.names or (twin.asked and twin.tool_use_id):
                call.id = twin.id
            else:
                self._journal.close(twin)
        return call

    def _save(self, call: Call, targets: Targets, proved: Survey) -> bool:
        """Take the checkpoint. For a promise it is kept only if it holds all that is proved."""
        store, started = self._store, time.time()
        wanted = self._workspace.walk(targets.named - targets.proved)
        wanted.files |= proved.files
        wanted.folders |= proved.folders
        wanted.refused |= proved.refused
        names = targets.proved | targets.named
        roots = sorted(name for name in names if not name or not lies_in(os.path.dirname(name), names))
        saver = Saver(store, self._workspace, roots, wanted)
        snapshot = saver.save()
        self.notices += saver.notices
        if call.promised and not saver.holds(snapshot, proved.files):
            return False
        if not call.id:
            self._journal.number(call)
        call.tree, call.targets, call.exact = snapshot.tree, roots, targets.exact
        call.started, call.saved = started, time.time()
        store.write(f"before/{call.id}.json", {"modes": snapshot.modes, "unsaved": snapshot.unsaved})
        self._mark_overlaps(call)
        self._journal.keep_open(call)
        return True

    def _mark_overlaps(self, call: Call) -> None:
        for other in self._journal.open_calls():
            is_running = other.started > call.started - HOUR and not other.asked
            if is_running and other.id not in (call.id, *call.overlaps):
                call.overlaps.append(other.id)
                other.overlaps.append(call.id)
                self._journal.keep_open(other)

    def verify(self) -> None:
        """Raise if no checkpoint could be taken. A dry run stores nothing, so it has no other way to know."""
        folder = self._store.folder
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise TenterhookError(f"{folder} is not a writable folder, so nothing can be saved")
        Git(folder, self._deadline).run("--version")  # Apple ships a stub that only fails


def _text(event: ToolEvent) -> str:
    given = event.tool_input
    if event.tool_name == "Bash":
        return str(given.get("command", ""))
    subject = given.get("file_path") or given.get("notebook_path")
    return f"{event.tool_name} {subject}" if subject else event.tool_name


def _key(event: ToolEvent) -> str:
    """Some clients give a call no id, and one patch may be several calls with the same id."""
    parts = [event.session_id, event.agent_id, event.tool_use_id, _text(event)]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
