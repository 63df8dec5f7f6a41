"""`tenterhook checkpoints` and `tenterhook undo`"""

from __future__ import annotations

import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

import click

from tenterhook import TenterhookError, printable
from tenterhook.files import canonical, find_checkout

from .journal import Call, Journal, undone
from .location import folders_for
from .store import Limits, Store
from .undo import Plan, history, latest_to_undo
from .workspace import Workspace, unsaved_by_default

MOST_SECONDS = 600
MOST_NAMES_LISTED, MOST_NAMES_PLANNED, LONGEST_CALL = 5, 40, 100
NOTHING = "No call has changed a file in this workspace since checkpoints began."


def checkpoints_command(limits: Limits) -> click.Command:
    @click.command()
    @click.option("--json", "as_json", is_flag=True, help="Print each as JSON, one a line.")
    def checkpoints(as_json: bool) -> None:
        """List the calls that changed files, and the undos, newest first."""
        histories = [_calls_in(store) for store in _nearest_stores(limits)]
        for calls in histories:
            done = undone(calls)
            for call in calls:
                if as_json:
                    click.echo(json.dumps(_as_json(call, call.id in done)))
                else:
                    _list(call, call.id in done)
        if not any(histories):
            click.echo(NOTHING, err=True)

    return checkpoints


def undo_command(limits: Limits) -> click.Command:
    @click.command()
    @click.argument("call_id", metavar="[ID]", type=int, required=False)
    @click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing.")
    @click.option("--yes", "-y", is_flag=True, help="Don't ask.")
    def undo(call_id: int | None, dry_run: bool, yes: bool) -> None:
        """Put back what one call changed or deleted.

        ID comes from `tenterhook checkpoints`. By default it is the latest call that is not yet undone.
        Files that the call created stay, and whatever is replaced is saved first.
        """
        store = _store_to_undo(limits, call_id)
        with _opened(store) as (workspace, calls):
            shown = Plan(_chosen(calls, call_id), store, workspace)
        _show(shown, store.root)
        if dry_run:
            return
        if not yes and shown.restored:
            if not sys.stdin.isatty():
                raise TenterhookError("Nothing was undone, as there is no terminal to ask. Add --yes.")
            click.confirm("Undo it?", abort=True)
        # The store was not kept locked while the person thought.
        with _opened(store) as (workspace, calls):
            plan = Plan(_chosen(calls, shown.call.id), store, workspace)
            if (plan.restored, plan.in_the_way, plan.refused) != (shown.restored, shown.in_the_way, {}):
                raise TenterhookError("The files changed meanwhile, so nothing was undone. Try again.")
            done = plan.carry_out()
        if done.earlier:
            click.echo(f"Undone. To get back what this replaced: tenterhook undo {done.id}")
        elif plan.restored:
            click.echo("Undone.")

    return undo


def _nearest_stores(limits: Limits) -> list[Store]:
    """List the stores of the nearest workspace. A worktree is not part of a checkout that it lies in."""
    root, checkout = canonical("."), find_checkout(".")
    top = checkout.root if checkout and checkout.linked else "/"
    while not (folders := folders_for(root)) and root != top:
        root = os.path.dirname(root)
    return [Store(root, limits, folder) for folder in folders]


def _calls_in(store: Store) -> list[Call]:
    with _opened(store) as (_, calls):
        return calls


def _store_to_undo(limits: Limits, call_id: int | None) -> Store:
    """Return the store with the latest call that is not yet undone, of those with this id."""
    stores = _nearest_stores(limits)
    if not stores:
        raise TenterhookError(f"There is nothing to undo. {NOTHING}")

    def rank(store: Store) -> tuple[bool, float]:
        calls = _calls_in(store)
        call = _find(calls, call_id)
        return (call.id not in undone(calls), call.started) if call else (False, 0)

    return max(stores, key=rank) if len(stores) > 1 else stores[0]


@contextmanager
def _opened(store: Store) -> Iterator[tuple[Workspace, list[Call]]]:
    workspace = Workspace(store.root, store.limits.file_bytes, partial(unsaved_by_default, store.root))
    with store.locked(time.monotonic() + MOST_SECONDS):
        journal = Journal(store)
        calls = history(store, workspace, journal)
        for problem in journal.damaged:
            click.echo(printable(f"Left out: {problem}"), err=True)
        yield workspace, calls


def _find(calls: list[Call], call_id: int | None) -> Call | None:
    if call_id is None:
        return latest_to_undo(calls)
    return next((call for call in calls if call.id == call_id), None)


def _chosen(calls: list[Call], call_id: int | None) -> Call:
    call = _find(calls, call_id)
    if call_id is None:
        problem = "There is nothing left to undo."
    else:
        problem = f"There is no checkpoint {call_id} here: that call changed nothing, or it is too old."
    if call is None:
        raise TenterhookError(f"{problem} `tenterhook checkpoints` lists what there is.")
    return call


def _as_json(call: Call, is_undone: bool) -> dict[str, Any]:
    return {
        "id": str(call.id),
        "time": datetime.fromtimestamp(call.started).astimezone().isoformat(timespec="seconds"),
        "call": call.text,
        "session_id": call.session,
        "files": call.names,
        "deleted": sorted(call.deleted),
        "changed": sorted(call.changed),
        "created": sorted(call.created),
        "unsaved": call.unsaved,
        "undoes": None if call.undoes is None else str(call.undoes),
        "undone": is_undone,
        "unfinished": not call.finished,
        "overlapping": bool(call.overlaps),
    }


def _list(call: Call, is_undone: bool) -> None:
    marks = {
        "undone": is_undone,
        "unfinished": not call.finished,
        "perhaps refused": call.asked,
        "overlapping": call.overlaps,
    }
    remarks = ", ".join(mark for mark, applies in marks.items() if applies)
    when = f"{datetime.fromtimestamp(call.started):%b %d %H:%M}"
    click.echo(f"{call.id:>4}  {when}  {_title(call)}" + (f"  ({remarks})" if remarks else ""))
    groups = {
        "deleted": call.deleted,
        "changed": call.changed,
        "created": call.created,
        "not saved": call.unsaved,
    }
    for verb, names in groups.items():
        if names:
            shown = [_spelt(name, call) for name in sorted(names)[:MOST_NAMES_LISTED]]
            more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
            click.echo(f"      {verb}: {', '.join(shown)}{more}")


def _show(plan: Plan, root: str) -> None:
    call = plan.call
    click.echo(f"Undo {call.id} in {_line(root)}: {_title(call)}")
    # What would be replaced comes first, so that a long plan does not hide it.
    names = sorted({*plan.restored, *plan.in_the_way}, key=lambda name: (name not in plan.in_the_way, name))
    for name in names[:MOST_NAMES_PLANNED]:
        click.echo(f"  {'replace' if name in plan.in_the_way else 'restore'}  {_spelt(name, call)}")
    if len(names) > MOST_NAMES_PLANNED:
        click.echo(
            f"  and {len(names) - MOST_NAMES_PLANNED:,} more, which `tenterhook checkpoints --json` lists"
        )
    for name, reason in sorted(call.unsaved.items())[:MOST_NAMES_PLANNED]:
        click.echo(f"  {_line(name)} cannot come back: it {reason}, so it was not saved.")
    if not names:
        click.echo("There is nothing to put back." + (" What it created stays." if call.created else ""))
    elif not call.exact and call.undoes is None and (call.overlaps or not call.finished):
        how = "ran beside another" if call.finished else "was not seen to end"
        click.echo(f"This call {how}, so some of these changes may not be its own.")
    if plan.refused:
        name, reason = min(plan.refused.items())
        raise TenterhookError(
            f"Nothing was undone: {name} is in the way and cannot be saved first, as it {reason}. "
            "Move it aside and try again."
        )


def _title(call: Call) -> str:
    text = _line(call.text)
    return text if len(text) <= LONGEST_CALL else text[: LONGEST_CALL - 1] + "…"


def _spelt(name: str, call: Call) -> str:
    version = call.deleted.get(name) or call.changed.get(name)
    return _line(name) + ("/" if version and stat.S_ISDIR(version.mode) else "")


def _line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
