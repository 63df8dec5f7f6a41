"""Plans an undo against the disk as it is, and carries the plan out."""

import math
import os
import shlex
import stat
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tenterhook import TenterhookError
from tenterhook.files import fold
from tenterhook_plugins._git import Git, GitError
from tenterhook_plugins._losses.disposable import REPOSITORY_NAMES, is_cache_name

from .history import DRAFT, GIT_SECONDS, History
from .location import LOCK_SECONDS
from .restore import identity_of, restore, unpacked
from .scan import is_remakable, take_snapshot
from .sqlite import SIDECARS, holds_database, without_sidecar
from .store import ABSENT, Change, Operation, Snapshot, Timeline, Version
from .walk import lies_in, parents_of

CLOCK_SLACK_SECONDS = 0.05  # a file's times come from a coarser clock than ours
MAX_NAMES_IN_COMMAND = 10


class UndoOptions(NamedTuple):
    paths: Sequence[str] = ()
    """Names to undo, each with all below it. By default, all."""
    force: bool = False
    everything: bool = False


class Action(NamedTuple):
    current: Version
    wanted: Version
    merged: bool = False
    doubt: str = ""
    """Why the change may be somebody else's work."""


@dataclass
class Plan:
    """Says what an undo would do in one checkout. Each reason reads after its name."""

    timeline: Timeline
    operation: Operation
    options: UndoOptions
    actions: dict[str, Action] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    """What cannot come back."""
    conflicts: dict[str, str] = field(default_factory=dict)
    obstacles: dict[str, str] = field(default_factory=dict)
    """What stops even a forced undo."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_blocked(self) -> bool:
        return bool(self.obstacles or (self.conflicts and not self.options.force))


def make_plan(timeline: Timeline, operation_id: int, options: UndoOptions) -> Plan:
    """Take a snapshot, and work out how to reverse a call, a turn or an undo. No file is changed."""
    with timeline.locked(LOCK_SECONDS, ignore_limits=True):
        return _Planner(timeline, operation_id, options).plan


def carry_out(plans: Sequence[Plan]) -> list[Operation]:
    """Carry out all the plans if they still hold, or else none. Return the undos."""
    with ExitStack() as locks:
        for plan in sorted(plans, key=lambda plan: plan.timeline.folder):
            locks.enter_context(plan.timeline.locked(LOCK_SECONDS, ignore_limits=True))
        planners = [_Planner(plan.timeline, plan.operation.id, plan.options) for plan in plans]
        for shown, planner in zip(plans, planners, strict=True):
            if planner.summarize(shown) != planner.summarize(planner.plan):
                raise TenterhookError("The files changed meanwhile, so nothing was undone. Try again.")
            if planner.plan.is_blocked:
                name, reason = min((planner.plan.obstacles or planner.plan.conflicts).items())
                raise TenterhookError(f"Nothing was undone: {name} {reason}.")
        return [_carry_out(planner) for planner in planners]


def _carry_out(planner: "_Planner") -> Operation:
    plan, timeline = planner.plan, planner.plan.timeline
    undo = Operation(
        "undo",
        planner.snapshot.number,
        session=plan.operation.session,
        text=f"undo {plan.operation.id}",
        only=sorted(plan.actions),
        named=list(plan.options.paths),
        undoes=plan.operation.id,
    )
    timeline.save(undo)
    timeline.commit()  # first, so that a kill at any point loses nothing
    versions = {name: (action.current, action.wanted) for name, action in plan.actions.items()}
    try:
        restore(timeline, versions, planner.identities, planner.caches)
    except (OSError, TenterhookError) as error:
        raise TenterhookError(
            f"The undo stopped partway: {error}. Nothing is lost. Run it again to finish it, "
            f"or take it back with `tenterhook undo {undo.id}`."
        ) from error
    files = [name for name, action in plan.actions.items() if action.wanted.is_held]
    undo.last = take_snapshot(timeline, math.inf, files).snapshot.number
    timeline.save(undo)
    timeline.commit()
    return undo


class _Planner:
    """Makes a plan, under the timeline's lock."""

    def __init__(self, timeline: Timeline, operation_id: int, options: UndoOptions) -> None:
        self._timeline = timeline
        self._listing = cache(self._list)
        self.identities: dict[str, object] = {}
        """Tells each file that was saved from any later one."""
        self.caches: list[str] = []
        """Caches that go with a folder that is removed."""
        self._remove_drafts()

        # The first snapshot tells which names matter, and the second holds what is at them.
        calls = timeline.operations(turn=operation_id)
        if operation := timeline.operation(operation_id):
            calls.append(operation)
        if not calls:
            raise TenterhookError(f"There is no call or turn {operation_id} in {timeline.root}.")
        take_snapshot(timeline, math.inf, {name for call in calls for name in call.only or call.named})
        history = History(timeline)
        self.plan = Plan(timeline, history.operations[operation_id], options)
        self.snapshot = self._hold(self._steps(history))
        self._history = History(timeline)

        self._reverse_changes()
        self._keep_what_was_moved_in()
        self._clear_sidecars()
        self._make_room()
        self._check_copies()
        self._keep_folders_in_use()
        self._check_spelling()
        self.plan.actions = dict(sorted(self.plan.actions.items()))
        if self.plan.actions:
            self._check_repository()

    def summarize(self, plan: Plan) -> dict[str, tuple[Version | None, Version]]:
        """Return what a person agrees to, without a database's content, which may change all the time."""
        return {
            name: (None if holds_database(self._timeline, action.current) else action.current, action.wanted)
            for name, action in plan.actions.items()
        }

    # The disk.

    def _path(self, name: str) -> str:
        return os.path.join(self._timeline.root, name)

    def _list(self, folder: str) -> set[str]:
        """List a folder under the spelling that the disk has, and never through a link."""
        status = self._status(folder) if folder else None
        if folder and not (status and stat.S_ISDIR(status.st_mode)):
            return set()
        try:
            return set(os.listdir(self._path(folder)))
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise TenterhookError(f"Nothing was undone, as a folder cannot be read: {error}") from None

    def _status(self, name: str) -> os.stat_result | None:
        folder, _, base = name.rpartition("/")
        with suppress(FileNotFoundError):
            return os.lstat(self._path(name)) if base in self._listing(folder) else None
        return None

    def _children(self, folder: str) -> list[str]:
        return [f"{folder}/{base}" for base in sorted(self._listing(folder))]

    def _current(self, name: str) -> Version:
        if not (status := self._status(name)):
            return ABSENT
        if stat.S_ISDIR(status.st_mode):
            return Version(status.st_mode)
        self.identities.setdefault(name, identity_of(status))
        entry = self._timeline.entry(name)
        if entry and entry.version.mode == status.st_mode:
            return entry.version
        return Version(status.st_mode, reason="is not saved")

    def _remove_drafts(self) -> None:
        killed = [undo for undo in self._timeline.operations(open_only=True) if undo.kind == "undo"]
        for folder in {os.path.dirname(name) for undo in killed for name in undo.only or ()}:
            if self._status(draft := os.path.join(folder, DRAFT)):
                os.unlink(self._path(draft))
        self._listing.cache_clear()

    def _hold(self, steps: dict[str, list[Change]]) -> Snapshot:
        """Save whatever may be replaced or removed, even where snapshots leave it out."""
        names = {*steps, *(name + end for name in steps for end in SIDECARS)}
        names |= {parent for name in steps for parent in parents_of(name)}
        were_files = {name for name, changes in steps.items() if changes and changes[0].old.is_held}
        present = {name: now for name in names if (now := self._current(name)).exists}
        wanted = [name for name, now in present.items() if name in were_files or not now.is_folder]
        return take_snapshot(self._timeline, math.inf, wanted, whole=False).snapshot

    # What each name should become.

    def _steps(self, history: History) -> dict[str, list[Change]]:
        """Return the changes to reverse. A name that is already taken back may have none."""
        operation, options = self.plan.operation, self.plan.options
        steps = history.changes_to_undo(operation, options.everything)
        if options.paths or history.is_undone(operation):  # it is asked for again, perhaps after a new loss
            for name, changes in history.changes_to_undo(operation, options.everything, again=True).items():
                is_due = options.force or self._current(name) == changes[-1].new
                steps.setdefault(name, changes if is_due else [])
        paths = options.paths or [""]
        return {name: changes for name, changes in steps.items() if _is_safe(name) and lies_in(name, paths)}

    def _reverse_changes(self) -> None:
        plan, operation, paths = self.plan, self.plan.operation, self.plan.options.paths
        steps = self._steps(self._history)
        left_out = self._history.left_out(operation)
        doubts = self._history.doubts(operation)
        if plan.options.everything:
            doubts = left_out | doubts
        else:
            for name, reason in left_out.items():
                if name not in steps and lies_in(name, paths or [""]):
                    plan.kept[name] = f"{reason}; `undo {operation.id} --all` takes it back"
        for path in paths:
            if not any(lies_in(name, [path]) for name in (*steps, *plan.kept)):
                raise TenterhookError(
                    f"Nothing was undone: {operation.kind} {operation.id} did not change {path}."
                )
        promised = {name for call in self._history.calls(operation) for name in call.promised}
        for name, changes in steps.items():
            if changes:
                self._reverse(name, changes, lies_in(name, promised), doubts.get(name, ""))

    def _reverse(self, name: str, steps: list[Change], is_promised: bool, doubt: str) -> None:
        plan, current, original = self.plan, self._current(name), steps[0].old
        if original.is_unheld and original != current:
            plan.lost[name] = original.reason
            return
        if any(step.new.is_unseen for step in steps):  # version 1 did not record what a call left
            if original.is_absent and current.exists:
                plan.kept[name] = "was created by the call, but may hold later work"
            elif not original.is_absent:
                self._want(name, original, doubt="may have changed since" if current.exists else "")
            return

        version: Version | None = current
        for step in reversed(steps):
            version = version and self._step_back(version, step, is_promised)
        if version is None and not (plan.options.everything and holds_database(self._timeline, current)):
            plan.conflicts[name] = "has changed since" if current.exists else "was deleted since"
        wanted = version or original
        self._want(name, wanted, wanted.is_held and wanted.ref != original.ref, doubt)

    def _step_back(self, version: Version, step: Change, is_promised: bool) -> Version | None:
        """Take one change out of a version. Return None if it conflicts with later work."""
        old, new = (Version(each.mode) if each.is_folder else each for each in (step.old, step.new))
        if version in (old, new) or (version.is_absent and is_promised):
            return old
        if version.is_folder and (new.is_folder or old.is_folder):  # only its mode is later work
            return version if old.is_folder else old
        if old.is_absent and version.is_unheld:
            return old  # it will be kept
        if not all(each.is_held and stat.S_ISREG(each.mode) for each in (version, old, new)):
            return None
        ref = _merge(self._timeline, version.ref, new.ref, old.ref)
        return Version(old.mode if version.mode == new.mode else version.mode, ref) if ref else None

    def _want(self, name: str, wanted: Version, merged: bool = False, doubt: str = "") -> None:
        current = self._current(name)
        if wanted == current:
            self.plan.actions.pop(name, None)
        else:
            self.plan.actions[name] = Action(current, wanted, merged, doubt)

    def _keep(self, name: str, reason: str) -> None:
        del self.plan.actions[name]
        self.plan.kept[name] = reason

    def _keep_what_was_moved_in(self) -> None:
        """A new name with an old time may be the only copy of something that no snapshot saw."""
        plan = self.plan
        if plan.operation.kind == "undo" or plan.options.everything:
            return
        known = {step.old.ref for steps in self._steps(self._history).values() for step in steps}
        manifest = self._timeline.manifest()
        known |= {entry.version.ref for name, entry in manifest.items() if name not in plan.actions}
        for name, (current, wanted, *_) in list(plan.actions.items()):
            status = self._status(name)
            if status and wanted.is_absent and stat.S_ISREG(current.mode) and current.ref not in known:
                slack = CLOCK_SLACK_SECONDS if status.st_mtime % 1 else 2  # some disks count whole seconds
                if status.st_mtime < plan.operation.time - slack:
                    self._keep(name, "is older than the call, and may be the only copy; --all removes it")

    def _clear_sidecars(self) -> None:
        """Never leave a database beside the log or journal of another."""
        actions = self.plan.actions
        for name in list(actions):
            main = without_sidecar(name)
            if main not in actions and holds_database(self._timeline, self._current(main)):
                del actions[name]
                self.plan.conflicts.pop(name, None)
        for name, (current, wanted, *_) in list(actions.items()):
            if holds_database(self._timeline, wanted):
                for sidecar in (name + end for end in SIDECARS):
                    actions.pop(sidecar, None)
                    self.plan.conflicts.pop(sidecar, None)
                    self.plan.kept.pop(sidecar, None)
                    if not holds_database(self._timeline, current):  # whose copy would include them
                        self._want(sidecar, ABSENT)

    def _make_room(self) -> None:
        """Plan a folder above each name that comes back, and an empty place for each file."""
        plan = self.plan
        files = {name for name, action in plan.actions.items() if action.wanted.is_held}
        for name, action in list(plan.actions.items()):
            if not action.wanted.exists:
                continue
            if file := next((parent for parent in parents_of(name) if parent in files), None):
                self._want(name, ABSENT)
                plan.lost[name] = f"lay below {file}, which comes back as a file; undo it alone to get it"
                continue
            for parent in parents_of(name):
                above = plan.actions.get(parent)
                if (above.wanted if above else self._current(parent)).is_folder:
                    continue
                if (current := self._current(parent)).is_folder:
                    del plan.actions[parent]
                    continue
                if current.exists and not (above and above.wanted.is_absent):
                    plan.conflicts[parent] = f"stands where the folder of {name} was"
                self._want(parent, self._last_folder(parent))
            if action.current.is_folder and not action.wanted.is_folder:
                self._empty(name, name)

    def _last_folder(self, name: str) -> Version:
        changes = self._timeline.changes(0, name=name)
        modes = [change.old.mode for change in changes if change.old.is_folder]
        return Version(modes[-1] if modes else stat.S_IFDIR | 0o755)

    def _empty(self, folder: str, top: str) -> None:
        entry = self._timeline.entry(folder)
        if self._listing(folder) & REPOSITORY_NAMES or (entry and entry.version.is_unheld):
            reason = entry.version.reason if entry and entry.version.reason else "holds a repository"
            self.plan.obstacles[folder] = f"is in the way and cannot be saved first, as it {reason}"
            return
        for name in self._contents(folder):
            if name not in self.plan.actions:
                self.plan.conflicts[top] = "is a folder with later work in it"
            self._want(name, ABSENT)
            if self._current(name).is_folder:
                self._empty(name, top)

    def _contents(self, folder: str) -> list[str]:
        """List what a folder holds, besides caches and the sidecars of its databases."""
        names = self._children(folder)
        mains = {without_sidecar(name) for name in names if name.endswith(SIDECARS)}
        databases = [main for main in mains if holds_database(self._timeline, self._current(main))]
        sidecars = {main + end for main in databases for end in SIDECARS}
        return [name for name in names if name not in sidecars and not self._is_cache(name)]

    def _is_cache(self, name: str) -> bool:
        entry = self._timeline.entry(name) if is_cache_name(os.path.basename(name)) else None
        return bool(entry and entry.version.is_folder and is_remakable(entry.version))

    def _check_copies(self) -> None:
        """Destroy only what is held, and write only what is sound."""
        plan, verify = self.plan, cache(self._timeline.verify)
        for name, (current, wanted, *_) in list(plan.actions.items()):
            if wanted.is_unheld:
                plan.lost[name] = plan.actions.pop(name).wanted.reason
            elif wanted.is_held and not verify(wanted.ref):
                del plan.actions[name]
                plan.conflicts[name] = plan.lost[name] = "has a damaged copy in the store"
            elif current.is_unheld or (current.is_held and not verify(current.ref)):
                reason = f"cannot be saved first, as it {current.reason or 'has a damaged copy in the store'}"
                if wanted.is_absent and not self._is_in_the_way(name):
                    self._keep(name, reason)
                else:
                    plan.obstacles[name] = f"is in the way and {reason}"

    def _is_in_the_way(self, name: str) -> bool:
        others = [*parents_of(name), without_sidecar(name)]
        return any(self.plan.actions[other].wanted.is_held for other in others if other in self.plan.actions)

    def _keep_folders_in_use(self) -> None:
        actions = self.plan.actions
        for name, (current, wanted, *_) in sorted(actions.items(), reverse=True):
            if not current.is_folder or wanted.is_folder:
                continue
            if all(child in actions and actions[child].wanted.is_absent for child in self._contents(name)):
                self.caches += filter(self._is_cache, self._children(name))
            elif wanted.is_absent:
                self._keep(name, "is not empty")

    def _check_spelling(self) -> None:
        """On a disk that ignores case, a name may be taken by a file that is spelt otherwise."""
        actions = self.plan.actions
        removed = {fold(name) for name, action in actions.items() if action.wanted.is_absent}
        for name, action in actions.items():
            folder = os.path.dirname(name)
            is_free = action.current.is_absent and (not folder or self._current(folder).is_folder)
            if is_free and os.path.lexists(self._path(name)) and fold(name) not in removed:
                self.plan.obstacles[name] = "is taken by a name that differs only in case"

    # git.

    def _check_repository(self) -> None:
        plan, now = self.plan, self.snapshot
        numbers = range(max(plan.operation.first, 0), now.number + 1)
        heads = [head for number in numbers if (head := self._timeline.snapshot(number)) and head.commit]
        if not (heads and now.commit) or heads[0].number != plan.operation.first:
            return
        git = Git(self._timeline.root, time.monotonic() + GIT_SECONDS)
        start = heads[0]
        if start.branch != now.branch and any(self._is_switch(git, *pair) for pair in pairwise(heads)):
            was = start.branch or start.commit[:8]
            plan.conflicts["HEAD"] = f"has left {was} since; switch back first"
        elif start.commit != now.commit:
            plan.notes.append(f"Commits stay as they are. HEAD was at {start.commit[:8]} before.")
        with suppress(GitError):
            self._note_staged(git)

    def _is_switch(self, git: Git, before: Snapshot, after: Snapshot) -> bool:
        """Tell a move to another branch's files from `git switch -c`, even if a commit followed that."""
        if before.branch == after.branch or before.commit == after.commit:
            return False
        with suppress(GitError, OSError, ValueError):
            reflog = f"logs/refs/heads/{after.branch}"
            path = self._path(os.fsdecode(git.run("rev-parse", "--git-path", reflog)).removesuffix("\n"))
            with open(path, "rb") as file:  # its first line records the branch's creation
                _, commit, *_, created, _zone = file.readline().partition(b"\t")[0].split()
            is_new = int(created) >= int(before.time) - 1 and os.path.getmtime(path) >= before.time
            return not (is_new and commit.decode() == before.commit)
        return True

    def _note_staged(self, git: Git) -> None:
        """Name the command that takes a `git mv`, `git add` or `git rm` out of the index."""
        fields = git.fields("diff-index", "--cached", "--name-status", "--no-renames", "-z", "HEAD", "--")
        names = [
            name
            for status, name in zip(fields[::2], fields[1::2], strict=True)
            if (action := self.plan.actions.get(name))
            and ((status == "A" and action.wanted.is_absent) or (status == "D" and action.current.is_absent))
        ]
        if len(names) > MAX_NAMES_IN_COMMAND:
            self.plan.notes.append("git's index stays as it is. To unstage everything: git reset")
        elif names:
            command = shlex.join(["git", "restore", "--staged", *(f":/{name}" for name in names)])
            self.plan.notes.append(f"git's index stays as it is. To unstage these files: {command}")


def _is_safe(name: str) -> bool:
    """Say whether a name lies in the checkout, and outside every version control's folder."""
    return not {"", ".", "..", *REPOSITORY_NAMES}.intersection(fold(name).split("/"))


def _merge(timeline: Timeline, ours: str, base: str, theirs: str) -> str | None:
    """Merge three contents and store the result. Return None on a conflict, or if git cannot merge them."""
    if base == theirs or ours == theirs:
        return ours
    if base == ours:
        return theirs
    refs = {"ours": ours, "base": base, "theirs": theirs}
    if any(map(timeline.is_large, refs.values())):
        return None
    with suppress(TenterhookError), unpacked(timeline, refs) as folder:
        return timeline.put(Git(folder, time.monotonic() + GIT_SECONDS).run("merge-file", "-p", *refs))
    return None
