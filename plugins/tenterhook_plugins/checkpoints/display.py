"""Lays out the list of turns, a diff and the plan of an undo for a terminal.

Every text that a model or a project supplied goes through `printable` before it gets a colour.
"""

import os
import shutil
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

import click
from rich.cells import cell_len, set_cell_size

from tenterhook import printable

from .diff import (
    FileChange,
    NotTextError,
    Secrets,
    count_lines,
    file_changes,
    folders_above,
    patch_lines,
    shared_ends,
)
from .store import Change, Operation, Timeline
from .undo import Action, Plan
from .walk import lies_below, parents_of

MAX_LISTED, MAX_PLANNED = 8, 40  # files of one call, and names of one kind in a plan
MIN_FOLDED = 6  # a folder that comes or goes with this many files is one row
MIN_NAME_WIDTH, MIN_WIDTH, PIPE_WIDTH = 32, 50, 120
SEE_DRY_RUN = "--dry-run lists them all"
INDENT = " " * 11
VERB_COLOURS = {"replace": "yellow", "merge": "yellow", "remove": "red", "restore": "green"}
PATCH_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
UNITS = {"day": 86400, "hour": 3600, "minute": 60}


class ListedCall(NamedTuple):
    """A call or an undo, with what it changed."""

    timeline: Timeline
    operation: Operation
    changes: Mapping[str, list[Change]]
    marks: list[str]


class Row(NamedTuple):
    verb: str
    name: str
    remark: str


def show(lines: Iterable[str], *, page: bool = True) -> None:
    """Print lines, through a pager if they would not fit the terminal."""
    is_terminal = sys.stdout.isatty()
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    lines, height = iter(lines), shutil.get_terminal_size().lines
    first = list(islice(lines, height))
    if page and is_terminal and len(first) == height:
        os.environ["LESS"] = f"{os.environ.get('LESS', '-FX')} -R"
        click.echo_via_pager((f"{line}\n" for line in chain(first, lines)), color=colour)
    else:
        for line in chain(first, lines):
            click.echo(line, color=colour)


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def heading(operation: Operation, root: str, marks: Sequence[str] = ()) -> str:
    start = f"{click.style(f'{operation.kind} {operation.id}', fg='yellow')}  {_dim(_age(operation.time))}  "
    return _titled(start, operation, root, marks, bold=True)


# The list.


def listing(groups: Iterable[tuple[Operation, list[ListedCall]]], root: str) -> Iterator[str]:
    """Yield each turn with its calls. A call or an undo outside any turn stands for itself."""
    for index, (head, calls) in enumerate(groups):
        if index:
            yield ""
        is_undone = all("undone" in call.marks for call in calls)
        if head.kind == "turn":
            yield heading(head, root, ["undone"] if is_undone else [])
        else:
            yield heading(head, root, calls[0].marks)
        for call in calls:
            if head.kind == "turn":
                marks = [mark for mark in call.marks if not (is_undone and mark == "undone")]
                start = click.style(f"  {call.operation.id:>5}  ", fg="yellow")
                yield _titled(start, call.operation, call.timeline.root, marks)
            if call.timeline.root != root:
                yield _dim(f"{INDENT}in {_fit_name(call.timeline.root, _width() - 14)}")
            yield from _file_rows(call)


def _file_rows(call: ListedCall) -> Iterator[str]:
    files = file_changes(call.changes)
    implied = folders_above(files)
    folded = _fold({file.name: file.verb for file in files}, implied)
    moves = Counter(map(_folder_move, files))
    rows: dict[str, FileChange | str] = {}  # a file's lines are counted only if its row is printed
    for file in files:
        if file.name in folded:
            summary = f"{file.verb}, {_count(folded[file.name], 'file')}"
            rows[_spelling(file)] = click.style(summary, fg="red" if file.verb == "deleted" else "green")
        elif (move := _folder_move(file)) and moves[move] >= MIN_FOLDED:
            rows[move] = _dim(f"moved, {_count(moves[move], 'file')}")
        elif not (_is_implied(file, implied) or lies_below(file.name, folded)):
            rows[_spelling(file)] = file
    listed = list(rows)
    if len(listed) > MAX_LISTED + 1:  # "and 1 more" would save no line
        del listed[MAX_LISTED:]
    room = _width() - len(INDENT)
    width = min(max([MIN_NAME_WIDTH, *(cell_len(_one_line(name)) for name in listed)]), room - 24)
    for name in listed:
        row = rows[name]
        summary = row if isinstance(row, str) else _summary(call.timeline, row, room - width - 2)
        yield f"{INDENT}{set_cell_size(_fit_name(name, width), width)}  {summary}"
    if len(listed) < len(rows):
        yield INDENT + _dim(f"and {len(rows) - len(listed):,} more: tenterhook diff {call.operation.id}")


def _folder_move(file: FileChange) -> str:
    """Spell the move of the folder with which a file moved unchanged, or else return ""."""
    if file.moved_from and file.old == file.new:
        folders, found, _ = _spelling(file).rpartition("}/")
        return folders + found
    return ""


def _summary(timeline: Timeline, file: FileChange, width: int) -> str:
    added = removed = 0
    words = [] if file.verb == "changed" else [file.verb]
    try:
        added, removed = count_lines(timeline, file)
    except NotTextError as why:
        words.append(str(why))
    counts = [click.style(f"+{added:,}", fg="green")] if added else []
    counts += [click.style(f"-{removed:,}", fg="red")] if removed else []
    text = ", ".join(words + _other_changes(file)) or ("" if counts else "changed")
    room = width - sum(len(click.unstyle(count)) + 1 for count in counts)
    return " ".join([*counts, _dim(_fit(text, room))] if text else counts)


def _other_changes(file: FileChange) -> list[str]:
    old, new = file.old, file.new
    if old.is_link or new.is_link:
        return ["link"]
    if old.exists and new.exists and old.mode != new.mode:
        was, now = (f"{version.mode & 0o7777:o}" for version in (old, new))
        return [f"mode {was} → {now}" if old.is_folder == new.is_folder else "a file for a folder"]
    return []


def _is_implied(file: FileChange, folders: set[str]) -> bool:
    return file.name in folders and file.verb != "changed"


def _fold(verbs: Mapping[str, str], folders: set[str]) -> dict[str, int]:
    """Count the files of each big folder that comes or goes with all that is in it."""
    totals: Counter[str] = Counter()
    mixed = set()
    for name, verb in verbs.items():
        for parent in parents_of(name):
            if name not in folders:
                totals[parent] += 1
            if verbs.get(parent) != verb or verb == "changed":
                mixed.add(parent)
    whole = {name: total for name, total in totals.items() if total >= MIN_FOLDED and name not in mixed}
    return {name: total for name, total in whole.items() if not lies_below(name, whole)}


def _spelling(file: FileChange) -> str:
    """Spell a name, and a move as `src/{old → new}/name`."""
    if not file.moved_from:
        return file.name + ("/" if file.old.is_folder or file.new.is_folder else "")
    old, new = file.moved_from.split("/"), file.name.split("/")
    start, end = shared_ends(old, new)
    if start + end == min(len(old), len(new)):  # a move up or down, which would leave one side empty
        start, end = (start - 1, end) if start else (0, end - 1)
    middle = " → ".join("/".join(parts[start : len(parts) - end]) for parts in (old, new))
    return "/".join([*old[:start], f"{{{middle}}}", *old[len(old) - end :]]) if start or end else middle


# A diff.


def patch(
    timeline: Timeline, changes: Mapping[str, list[Change]], left_out: Mapping[str, str]
) -> Iterator[str]:
    files, secrets = file_changes(changes), Secrets(timeline, warn)
    secrets.learn(files)
    implied, is_apart = folders_above(files), True
    for file in files:
        if _is_implied(file, implied):
            continue
        words = _other_changes(file)
        try:
            hunks = patch_lines(timeline, file, secrets)
        except NotTextError as why:
            hunks, words = [], [*words, str(why)]
        if hunks and file.new.is_unseen:
            words.append("compared with the next version that was seen")
        if is_apart or hunks:
            yield ""
        is_apart = bool(hunks)
        if words or not hunks:
            summary = _one_line(", ".join([file.verb, *words]))
            yield f"{click.style(_one_line(_spelling(file)), bold=True)}  {_dim(summary)}"
        if hunks:
            old = "/dev/null" if file.old.is_absent else f"a/{file.moved_from or file.name}"
            new = "/dev/null" if file.new.is_absent else f"b/{file.name}"
            yield from (click.style(_one_line(line), bold=True) for line in (f"--- {old}", f"+++ {new}"))
            yield from (click.style(printable(line), fg=PATCH_COLOURS.get(line[0])) for line in hunks)
    if others := {name: reason for name, reason in left_out.items() if name not in changes}:
        yield from ("", "Not part of this:")
        yield from _aligned(_reasons("", others))


# The plan of an undo.


def plan_lines(plan: Plan, *, whole: bool) -> Iterator[str]:
    """Yield what an undo would do, or what stops it. Long lists are cut short unless `whole`."""
    operation, root = plan.operation, plan.timeline.root
    start = f"Undo {click.style(f'{operation.kind} {operation.id}', fg='yellow')}  "
    yield _titled(start, operation, root, bold=True)
    yield _dim(f"in {_fit_name(root, _width() - 3)}")
    if plan.is_blocked:
        groups = [_reasons("conflict", {} if plan.options.force else plan.conflicts)]
        groups.append(_reasons("blocked", plan.obstacles))
    else:
        forced = {name: reason for name, reason in plan.conflicts.items() if name not in plan.lost}
        lost = {name: f"cannot come back: it {reason}" for name, reason in plan.lost.items()}
        groups = [*_action_rows(plan), _reasons("forced", forced), _reasons("keep", plan.kept)]
        groups.append(_reasons("lost", lost))
    for group in groups:
        if len(group) > MAX_PLANNED and not whole:
            group[MAX_PLANNED:] = [Row(group[0].verb, f"and {len(group) - MAX_PLANNED:,} more", SEE_DRY_RUN)]
    yield from _aligned([row for group in groups for row in group])
    if not plan.is_blocked:
        if doubts := sorted({action.doubt for action in plan.actions.values()} - {""}):
            legend = f"? marks what {', or '.join(doubts)}. If that was your edit, it goes too."
            yield from map(_dim, textwrap.wrap(legend, _width(), subsequent_indent="  "))
        yield from map(_one_line, plan.notes)


def _action_rows(plan: Plan) -> list[list[Row]]:
    """Group the actions by verb. What is overwritten comes first, so that a long plan does not hide it."""
    verbs = {name: _verb(action) for name, action in plan.actions.items()}
    implied = {parent for name in verbs for parent in parents_of(name)}
    folded = _fold(verbs, implied)
    doubtful = {name for name, action in plan.actions.items() if action.doubt}
    doubtful |= {parent for name in doubtful for parent in parents_of(name) if parent in folded}
    rows: dict[str, list[Row]] = {verb: [] for verb in VERB_COLOURS}
    for name, action in plan.actions.items():
        verb, is_folder = verbs[name], (action.wanted if action.wanted.exists else action.current).is_folder
        if name not in folded and (lies_below(name, folded) or (name in implied and verb != "replace")):
            continue
        remarks = ["?"] if name in doubtful else []
        if name in folded:
            remarks.append(_count(folded[name], "file"))
        if action.merged:
            remarks.append("keeps later edits")
        rows[verb].append(Row(verb, name + ("/" if is_folder else ""), " ".join(remarks)))
    return list(rows.values())


def _verb(action: Action) -> str:
    if action.wanted.is_absent:
        return "remove"
    return "restore" if action.current.is_absent else "merge" if action.merged else "replace"


def _reasons(verb: str, reasons: Mapping[str, str]) -> list[Row]:
    return [Row(verb, name, reason) for name, reason in sorted(reasons.items())]


def _aligned(rows: list[Row]) -> Iterator[str]:
    """Set rows in columns. No name is cut, and a remark is wrapped."""
    width = min(max((cell_len(_one_line(row.name)) for row in rows), default=0), _width() // 2)
    for verb, name, remark in rows:
        colour = VERB_COLOURS.get(verb, None if verb == "keep" else "red")
        start = f"  {click.style(f'{verb:7}', fg=colour)}  " if verb else "  "
        start += _one_line(name) + " " * (width - cell_len(_one_line(name)))
        indent = cell_len(click.unstyle(start)) + 2
        first, *rest = textwrap.wrap(_one_line(remark), max(_width() - indent, 20)) or [""]
        yield f"{start}  {_dim(first)}" if first else start.rstrip()
        yield from (" " * indent + _dim(line) for line in rest)


# Text.


def _titled(
    start: str, operation: Operation, root: str, marks: Sequence[str] = (), bold: bool = False
) -> str:
    """Follow `start` with as much of a prompt or command as fits, and its marks."""
    end = f"  ({', '.join(marks)})" if marks else ""
    text = " ".join(operation.text.replace(f" {root}/", " ", 1).split()) or "(no prompt was seen)"
    if operation.undoes is not None:
        text = f"took back {operation.undoes}"
    text = _fit(text, _width() - cell_len(click.unstyle(start) + end))
    return start + click.style(text, bold=bold or None) + (end and click.style(end, fg="magenta"))


def _age(moment: float) -> str:
    seconds = time.time() - moment
    if not -60 < seconds < 14 * UNITS["day"]:
        return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M}"
    for unit, length in UNITS.items():
        if seconds >= length:
            return f"{_count(int(seconds // length), unit)} ago"
    return "just now"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _width() -> int:
    """Return the terminal's width, even if the output goes through `head` on its way there."""
    widths = (
        os.get_terminal_size(each.fileno()).columns for each in (sys.stdout, sys.stderr) if each.isatty()
    )
    return max(next(widths, 0) or PIPE_WIDTH, MIN_WIDTH)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _fit(text: str, width: int) -> str:
    text, width = _one_line(text), max(width, 10)
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _fit_name(name: str, width: int) -> str:
    """Shorten a path from its start, since its end says more."""
    name = _one_line(name)
    return name if cell_len(name) <= width else "…" + set_cell_size(name[::-1], width - 1).rstrip()[::-1]


def _dim(text: str) -> str:
    return click.style(text, dim=True)
