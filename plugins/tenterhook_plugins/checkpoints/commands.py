"""Provides `tenterhook checkpoints`, `diff` and `undo`. None of them loads a plugin or needs the config."""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import click

from tenterhook import TenterhookError, printable
from tenterhook.files import canonical, find_checkout
from tenterhook_plugins._losses.promise import without_links_above
from tenterhook_plugins.audit.log import forget_undos, record_undo

from . import display, location, version1
from .diff import FileChange
from .display import ListedCall
from .history import History
from .location import LOCK_SECONDS
from .scan import take_snapshot
from .store import Operation, Timeline, find_timeline, open_timeline, timelines_with
from .undo import Plan, UndoOptions, carry_out, make_plan

SNAPSHOT_SECONDS = 2
NO_CHECKPOINTS = (
    "No checkpoint has been taken in this project. They are taken while an agent works here, "
    "once `tenterhook install` has guarded it."
)
NO_CHANGES = "No call has changed a file in this project since checkpoints began."
SEE_LIST = "`tenterhook checkpoints` lists what there is."


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print each call and undo as JSON, one a line.")
@click.option("--forget", is_flag=True, help="Delete this project's checkpoints, after asking.")
@click.option("--yes", "-y", is_flag=True, help="With --forget, don't ask.")
def checkpoints(as_json: bool, forget: bool, yes: bool) -> None:
    """List the turns and calls that changed files, newest first."""
    own = _own_timeline()
    if forget:
        _forget(own, yes)
        return
    groups = _groups(own) if own.exists else []
    if not groups:
        display.warn(NO_CHANGES if own.exists else NO_CHECKPOINTS)
    elif as_json:
        calls = [call for _, members in groups for call in members]
        for call in sorted(calls, key=_order, reverse=True):
            click.echo(json.dumps(_as_json(call)))
    else:
        display.show(display.listing(groups, own.root))


@click.command()
@click.argument("id", type=int, required=False)
@click.option("--turn", is_flag=True, help="Show the whole turn that the call belongs to.")
def diff(id: int | None, turn: bool) -> None:
    """Show what a call or a turn changed.

    ID comes from `tenterhook checkpoints`. By default it is the latest call that is not yet undone.
    Secret files are only named, and secrets in other files are masked.
    """
    own = _own_timeline()
    id, timelines = _choose(own, id, turn, "show")

    def lines() -> Iterator[str]:
        for index, timeline in enumerate(timelines):
            with timeline.locked(LOCK_SECONDS):
                history = History(timeline)
                operation = history.operations[id]
                changes, left_out = history.changes(operation), history.left_out(operation)
                marks = _marks(history, operation)
            if not index:
                yield display.heading(operation, timeline.root, marks)
            if timeline.root != own.root:
                yield f"\nIn {printable(timeline.root)}:"
            elif not changes and len(timelines) == 1:
                yield "It changed nothing that an undo would take back."
            yield from display.patch(timeline, changes, left_out)

    display.show(lines())


class _PathsAfterDashes(click.Command):
    """Takes all after `--` for paths, which click would otherwise give to the id."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        if at == len(args) - 1 or "" in args[at:]:  # such as from an unset variable, so don't undo it all
            raise click.UsageError("Name at least one path after --, and no empty one.", ctx)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["paths"] = args[at + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PATH...]"]


@click.command(cls=_PathsAfterDashes)
@click.argument("id", type=int, required=False)
@click.option("--turn", is_flag=True, help="Take back the whole turn that the call belongs to.")
@click.option("--force", is_flag=True, help="Overwrite later work that conflicts. It is saved first.")
@click.option("--all", "everything", is_flag=True, help="Also roll back databases, logs and background work.")
@click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
@click.option("--yes", "-y", is_flag=True, help="Don't ask.")
def undo(
    id: int | None, turn: bool, force: bool, everything: bool, dry_run: bool, yes: bool, paths: list[str]
) -> None:
    """Take back what a call or a turn did to the files.

    ID comes from `tenterhook checkpoints`. By default it is the latest call that is not yet undone. With
    paths, only those are taken back. Later edits are kept, and whatever is replaced is saved first.
    """
    id, timelines = _choose(_own_timeline(), id, turn, "undo", everything, paths)
    plans = [
        make_plan(timeline, id, UndoOptions(names, force, everything))
        for timeline, names in _names_by_timeline(paths, timelines).items()
    ]
    for plan in [plan for plan in plans if _has_rows(plan)] or plans[:1]:
        display.show(display.plan_lines(plan, whole=dry_run), page=dry_run)
    if any(plan.is_blocked for plan in plans):
        raise TenterhookError(_ways_on(plans, id))
    has_work = any(plan.actions for plan in plans)
    if not has_work:
        click.echo("There is nothing to put back.")
    if dry_run:
        return
    if has_work:
        _confirm("Undo it?", yes, "Nothing was undone")
    if ids := [each.id for each in carry_out(plans) if each.only]:
        _record(plans)
        result = "Undone, except for what is lost" if any(plan.lost for plan in plans) else "Undone"
        click.echo(f"{result}. To take this back: {' && '.join(f'tenterhook undo {each}' for each in ids)}")


def _record(plans: list[Plan]) -> None:
    """Leave a record for `tenterhook audit`. The undo stands even if that fails."""
    try:
        for plan in plans:
            if plan.actions:
                undone = f"{plan.operation.kind} {plan.operation.id}"
                record_undo(plan.operation.session, plan.timeline.root, undone, sorted(plan.actions))
    except TenterhookError as error:
        display.warn(f"The audit log will not show this undo: {error}.")


def _has_rows(plan: Plan) -> bool:
    return bool(plan.actions or plan.kept or plan.lost or plan.is_blocked)


def _ways_on(plans: list[Plan], id: int) -> str:
    if any(plan.obstacles for plan in plans):
        return "Nothing was undone. Move aside what is in the way, and try again."
    return (
        "Nothing was undone, as later work conflicts. Undo that first, or else:\n"
        f"  tenterhook undo {id} -- PATH...  take back only other files\n"
        f"  tenterhook undo {id} --force     overwrite, after saving"
    )


def _confirm(question: str, yes: bool, refusal: str) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise TenterhookError(f"{refusal}, as there is no terminal to ask. Add --yes.")
    click.confirm(question, abort=True, err=not sys.stdout.isatty())


def _forget(own: Timeline, yes: bool) -> None:
    checkout = find_checkout(own.root)
    timelines = [each for each in _with_worktrees(own) if each is own or not (checkout and checkout.linked)]
    if not own.exists and location.summary(own.folder):  # the records of its undos outlive its copies
        timelines.insert(0, own)
    if not timelines:
        display.warn("There is nothing to forget: this project has no checkpoints.")
        return
    roots = printable(" and ".join(each.root for each in timelines))
    question = f"Delete the checkpoints of {roots}? No past call can then be undone."
    _confirm(question, yes, "Nothing was deleted")
    for timeline in timelines:
        for folder in version1.stores_by_root().get(timeline.root, {}):
            with location.lock(folder, LOCK_SECONDS):
                location.empty(folder)
        timeline.forget(LOCK_SECONDS)
        forget_undos(timeline.root)
    click.echo(f"Deleted the checkpoints of {roots}.")


# Finding what the person means.


def _own_timeline() -> Timeline:
    """Return the timeline of the current folder, with the calls of its version-1 stores in it."""
    here = canonical(".")
    for root, stores in version1.stores_by_root().items():
        if _name_in(root, here) is not None:
            for problem in version1.import_stores(stores, open_timeline(root), LOCK_SECONDS):
                display.warn(problem)
    return find_timeline(here)


def _with_worktrees(own: Timeline) -> list[Timeline]:
    """List a timeline and those of its repository's other checkouts, since a turn may go on in these."""
    checkout = find_checkout(own.root)
    roots = [root for root in checkout.worktrees() if root != own.root] if checkout else []
    return [each for each in (own, *(open_timeline(root) for root in roots)) if each.exists]


def _catch_up(timeline: Timeline) -> None:
    """Look at the files, since a call may have changed some after the last event."""
    try:
        with timeline.locked(LOCK_SECONDS):
            latest = timeline.snapshot()
            if latest and latest.number > 0 and os.path.isdir(timeline.root):
                unfinished = timeline.operations(open_only=True)
                named = {name for call in unfinished for name in call.only or call.named}
                # No later snapshot will see these go, so it falls to us to say so.
                lost = take_snapshot(timeline, time.monotonic() + SNAPSHOT_SECONDS, named).lost
                for name, reason in sorted(lost.items())[: display.MAX_LISTED]:
                    display.warn(f"{name} was changed or deleted, and has no copy: it {reason}.")
    except (OSError, TenterhookError) as error:
        display.warn(f"The latest changes may be missing: {error}")


def _groups(own: Timeline) -> list[tuple[Operation, list[ListedCall]]]:
    """List each turn with its calls that changed files, and whatever is outside a turn, newest first."""
    heads: dict[int, Operation] = {}
    members = defaultdict(list)
    for timeline in _with_worktrees(own):
        _catch_up(timeline)
        with timeline.locked(LOCK_SECONDS):
            history = History(timeline)
            if timeline is own:
                heads = history.operations
            for operation in history.operations.values():
                if operation.kind == "turn" or not (timeline is own or operation.turn in heads):
                    continue
                changes = history.changes(operation, live=True)
                if changes or operation.kind == "undo":
                    call = ListedCall(timeline, operation, changes, _marks(history, operation))
                    members[operation.turn or operation.id].append(call)
    groups = [(heads[id], sorted(calls, key=_order, reverse=True)) for id, calls in members.items()]
    return sorted(groups, key=lambda group: _order(group[1][0]), reverse=True)


def _order(call: ListedCall) -> tuple[int, int]:
    """Order calls by id, whatever the clock did. Those of version 1 come first, by their time."""
    return min(call.operation.first, 0), call.operation.id


def _marks(history: History, operation: Operation) -> list[str]:
    is_open = operation.kind != "turn" and (operation.last is None or operation.details.get("unfinished"))
    marks = {
        "undone": history.is_undone(operation),
        "unfinished": is_open,
        "perhaps refused": is_open and operation.asked,
        "background": operation.background,
        "overlapping": history.overlaps(operation) or operation.details.get("overlapping"),
    }
    return [mark for mark, applies in marks.items() if applies]


def _choose(
    own: Timeline, id: int | None, turn: bool, verb: str, everything: bool = False, paths: Sequence[str] = ()
) -> tuple[int, list[Timeline]]:
    """Return the id of the call or turn that is meant, and the timelines that have a part of it."""
    if id is None and not own.exists:
        raise TenterhookError(f"There is nothing to {verb}. {NO_CHECKPOINTS}")
    for timeline in _with_worktrees(own):
        _catch_up(timeline)
    operation, timeline = _find(own, id) if id is not None else _latest(own, verb, everything, paths)
    if turn and operation.turn is None and operation.kind == "call":
        display.warn(f"Call {operation.id} is not part of any turn, so it is taken alone.")
    if operation.turn is None or not (turn or operation.kind == "turn"):
        return operation.id, [timeline]
    return operation.turn, sorted(timelines_with(operation.turn), key=lambda each: each.root != own.root)


def _latest(own: Timeline, verb: str, everything: bool, paths: Sequence[str]) -> tuple[Operation, Timeline]:
    """Find the latest call that is not undone: in this checkout, or wherever one of its turns went on."""
    with own.locked(LOCK_SECONDS):
        turns = {operation.turn for operation in own.operations()} - {None}
    found = []
    for timeline, names in _names_by_timeline(paths, _with_worktrees(own)).items():
        with timeline.locked(LOCK_SECONDS):
            call = History(timeline).latest(everything=everything, paths=names)
        if call and (timeline is own or call.turn in turns):
            found.append((call, timeline))
    if not found:
        where = f" in {', '.join(paths)}" if paths else ""
        raise TenterhookError(f"There is nothing left to {verb}{where}. {SEE_LIST}")
    return max(found, key=lambda pair: pair[0].id)


def _find(own: Timeline, id: int) -> tuple[Operation, Timeline]:
    """Find an id anywhere on this machine. One from version 1 was unique only in its own project."""
    holders = timelines_with(id)
    for timeline in sorted(holders, key=lambda each: each.root != own.root):
        with timeline.locked(LOCK_SECONDS):
            operation = History(timeline).operations[id]
        if timeline.root == own.root or "old_id" not in operation.details:
            return operation, timeline
    if own.exists:
        with own.locked(LOCK_SECONDS):
            namesakes = version1.operations_once_called(id, own)
        if namesakes:
            rows = "".join(f"\n  {click.unstyle(display.heading(each, own.root))}" for each in namesakes)
            raise TenterhookError(f"Version 0.2 gave the id {id} to several calls here. Choose one:{rows}")
    if roots := [root for root in version1.roots_with(id) if location.root_for(root) != own.root]:
        raise TenterhookError(f"There is no checkpoint {id} here. Try it in {' or '.join(roots)}.")
    raise TenterhookError(f"There is no checkpoint {id}: it is too old, or was forgotten. {SEE_LIST}")


def _names_by_timeline(paths: Sequence[str], timelines: list[Timeline]) -> dict[Timeline, list[str]]:
    """Give each path to the innermost checkout that holds it. Without paths, every checkout is meant."""
    if not paths:
        return {timeline: [] for timeline in timelines}
    found = defaultdict(list)
    for path in paths:
        # A link is itself what is named, so only the way to it is resolved.
        resolve = canonical if path.endswith("/") else without_links_above
        whole = resolve(os.path.abspath(path))
        holders = [each for each in timelines if _name_in(each.root, whole) is not None]
        if not holders:
            raise TenterhookError(f"{path} is outside {timelines[0].root}, so nothing was undone.")
        timeline = max(holders, key=lambda each: len(each.root))
        found[timeline].append(_name_in(timeline.root, whole) or "")
    return found


def _name_in(root: str, path: str) -> str | None:
    """Return a path's name in a root, or None if it lies outside."""
    return path[len(root) :].lstrip("/") if os.path.commonpath([root, path]) == root else None


def _as_json(call: ListedCall) -> dict[str, Any]:
    operation = call.operation
    files = [FileChange(name, steps) for name, steps in call.changes.items()]
    saved = [file for file in files if not file.old.is_unheld]
    return {
        "id": str(operation.id),
        "turn": None if operation.turn is None else str(operation.turn),
        "time": datetime.fromtimestamp(operation.time).astimezone().isoformat(timespec="seconds"),
        "call": operation.text,
        "session_id": operation.session,
        "files": sorted(call.changes),
        "deleted": [file.name for file in saved if file.verb == "deleted"],
        "changed": [file.name for file in saved if file.verb == "changed"],
        "created": [file.name for file in saved if file.verb == "created"],
        "unsaved": {file.name: file.old.reason for file in files if file.old.is_unheld},
        "undoes": None if operation.undoes is None else str(operation.undoes),
        **{mark: mark in call.marks for mark in ("undone", "unfinished", "overlapping")},
    }
