"""Prints rows by session and turn, with totals by rule. Rich's tables hold every row, and read markup."""

import os
import shutil
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

import click
from rich.cells import cell_len, set_cell_size

from tenterhook import printable
from tenterhook_plugins._calls import WRITING_TOOLS

from .reading import Reader
from .rows import Row, Turn, counted

_STYLES: dict[str, dict[str, Any]] = {
    **{kind: {"fg": "red"} for kind in ("block", "invalid", "leak")},
    "ask": {"fg": "yellow"},
    "allow": {"fg": "green"},
    "undo": {"fg": "magenta"},
    "turn": {"fg": "cyan"},
    "heading": {"bold": True},
    "aside": {"dim": True},
}
_ACTIONS = ("asked", "blocked", "leaked", "allowed", "invalid", "rewritten", "not replaced", "shadow")
_PAGE = 1000  # rows that are grouped and aligned together, with --limit
_MAX_FOLDED = 20_000  # rows that one screen may stand for
_MAX_COLUMN, _MAX_TOOL, _MIN_WIDTH, _MIN_HEIGHT = 40, 12, 40, 20
_PIPE_WIDTH, _PIPE_HEIGHT = 200, 100

# When the screen is too small, lines are kept in this order.
_SESSION, _STOPPED, _TURN, _QUESTION, _ROUTINE = range(5)


def show_table(rows: Iterable[Row], limit: int | None, reader: Reader, *, wants_calls: bool) -> None:
    """Print the last `limit` rows, all for 0, or one screen for None. Then print the totals of all."""
    totals = _Totals()
    rows = map(totals.add, rows)
    if limit is None:
        lines = _lines(deque(rows, _MAX_FOLDED))
        reader.clear_progress()
        height = shutil.get_terminal_size().lines if sys.stdout.isatty() else _PIPE_HEIGHT
        height = max(height, _MIN_HEIGHT)
        rules = totals.by_rule(max_rules=height // 6)
        room = height - len(rules) - 5  # the summary, the note, a gap, and the shell's two lines
        shown = _fit(lines, room, wants_calls)
        _print(shown)
        listed = sum(line.repeats for line in shown if line.row and line.row.is_call)
        is_whole = len(shown) == len(lines) and totals.rows <= _MAX_FOLDED
    else:
        rows = iter(deque(rows, limit)) if limit else rows
        listed = 0
        while page := list(islice(rows, _PAGE)):
            reader.clear_progress()
            _print(_lines(page))
            listed += sum(row.is_call for row in page)
        rules, is_whole = totals.by_rule(), not 0 < limit < totals.rows
    if not totals.rows:
        click.echo("No records match.")
        return
    click.echo("\n".join(["", *rules, coloured(totals.summary(), "heading")]))
    if not is_whole:
        turns = sum(line.rank == _TURN for line in shown) if limit is None else totals.counts["turn"]
        part = f"{counted(turns, 'turn')} and " if turns < totals.counts["turn"] else ""
        note = f"Listed: {part}{counted(listed, 'call')}. Add --limit 0 for all, or --session ID for one."
        click.echo(coloured(note, "aside"))


class _Totals:
    """Counts every row that matches, whether or not it is listed."""

    def __init__(self) -> None:
        self.rows = 0
        self.counts: Counter[str] = Counter()
        self._turns: dict[str, Turn | None] = {}  # each session's latest
        self._actions: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._latest: dict[tuple[str, str], str] = {}

    def add(self, row: Row) -> Row:
        self.rows += 1
        self.counts.update(_marks(row))
        self.counts["turn"] += row.turn != self._turns.get(row.session)
        self._turns[row.session] = row.turn
        for rule, plugin, action in row.actions:
            self._actions[rule, plugin][action] += 1
            self._latest[rule, plugin] = row.subject or row.tool
        return row

    def summary(self) -> str:
        turns = f"{counted(self.counts['turn'], 'turn')}, " if self.counts["turn"] else ""
        return f"{counted(len(self._turns), 'session')}, {turns}{_described(self.counts)}"

    def by_rule(self, max_rules: int | None = None) -> list[str]:
        """Return a table of the rules and plugins that acted, the one that asked most often first."""
        ranked = sorted(self._actions.items(), key=lambda item: [-item[1][each] for each in _ACTIONS])
        if not ranked:
            return []
        latest = dict(self._latest)
        if max_rules and len(ranked) > max_rules:
            others = ranked[max_rules - 1 :]
            key = (f"{len(others)} others", "")
            latest[key] = ", ".join(rule or plugin for (rule, plugin), _ in others)
            ranked[max_rules - 1 :] = [(key, sum((counts for _, counts in others), Counter()))]
        actions = [action for action in _ACTIONS if any(counts[action] for _, counts in ranked)]
        lines = [
            [key[0] or "-", key[1] or "-", *(f"{counts[action]:,}" for action in actions), latest[key]]
            for key, counts in ranked
        ]
        return aligned([["Rule", "Plugin", *map(str.capitalize, actions), "Latest"], *lines])


def _marks(row: Row) -> list[str]:
    """List what a row counts as."""
    marks = {
        "call": row.is_call,
        "asked": row.was_asked,
        "blocked": "block" in (row.decision, row.objection),
        "undo": row.decision == "undo",
        "leak": row.leaked,
    }
    return [mark for mark, applies in marks.items() if applies]


def _described(counts: Counter[str], edited: int = 0) -> str:
    parts = [counted(counts["call"], "call")]
    parts += [f"{counted(edited, 'file')} edited"] if edited else []
    parts += [f"{counts[mark]:,} {mark}" for mark in ("asked", "blocked") if counts[mark]]
    parts += [counted(counts[mark], mark) for mark in ("undo", "leak") if counts[mark]]
    return ", ".join(parts)


@dataclass(eq=False)
class _Line:
    """A session's heading, a turn's, or a row. `aside` stands at the right edge."""

    rank: int
    time: str
    text: str
    aside: str
    parent: "_Line | None" = None
    row: Row | None = None
    repeats: int = 1
    calls: int = 0
    """Those of a turn, by which the busiest are kept."""


def _lines(rows: Iterable[Row]) -> list[_Line]:
    """Group rows by local day, session and turn."""
    sessions: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        sessions[local_time(row.time)[:10], row.session].append(row)
    lines = []
    for (day, session), members in sessions.items():
        first = members[0]
        title = "  ".join([day, short_session(session, None), _short_path(first.project), first.host])
        heading = _Line(_SESSION, members[-1].time, title, _aside(members, with_marks=False))
        lines.append(heading)
        turns: defaultdict[Turn | None, list[Row]] = defaultdict(list)
        for row in members:
            turns[row.turn].append(row)
        for turn, its_rows in turns.items():
            parent = heading
            if turn is not None:
                parent = _Line(_TURN, its_rows[0].time, turn.prompt, _aside(its_rows), heading)
                parent.calls = sum(row.is_call for row in its_rows)
                if local_time(turn.time)[:10] == day:
                    parent.time = turn.time
                lines.append(parent)
            lines += (_row_line(row, parent) for row in its_rows if not row.starts_turn or row.shadow)
    return lines


def _aside(rows: list[Row], *, with_marks: bool = True) -> str:
    """Count the calls, and either the questions among them or the files that file tools changed."""
    counts = Counter(mark for row in rows for mark in _marks(row))
    edited = {row.subject for row in rows if row.tool in WRITING_TOOLS and row.result.startswith("ok")}
    if not counts["call"]:
        return ""
    if with_marks:
        return _described(Counter({mark: counts[mark] for mark in ("call", "asked", "blocked")}))
    return _described(Counter(call=counts["call"]), len(edited))


def _row_line(row: Row, parent: _Line) -> _Line:
    if {"blocked", "undo", "leak"}.intersection(_marks(row)):
        rank = _STOPPED
    else:
        rank = _QUESTION if row.was_asked or row.shadow or row.decision == "invalid" else _ROUTINE
    remarks = "; ".join(filter(None, [row.reason, *row.shadow]))
    text = f"{row.subject}  # {remarks}".lstrip() if remarks else row.subject
    agent = f"agent {row.agent[:8]}" if row.agent else ""
    aside = ", ".join(filter(None, [row.leaked and f"leaked {row.leaked}", agent, row.by, row.result]))
    return _Line(rank, row.time, text, aside, parent, row)


def _fit(lines: list[_Line], room: int, wants_calls: bool) -> list[_Line]:
    """Choose the lines that matter most, each with its headings, from the latest day backwards."""
    if len(lines) <= room:
        return lines
    distinct: dict[object, _Line] = {}
    for line in lines:
        if line.rank < _ROUTINE or wants_calls:
            key = (line.parent, line.rank, line.row.decision, line.text) if line.row else line
            if distinct.setdefault(key, line) is not line:
                distinct[key].repeats += 1

    def importance(line: _Line) -> tuple[str, int, int, str]:
        moment = local_time(line.time)
        return moment[:10], -(_STOPPED if wants_calls else line.rank), line.calls, moment

    kept: set[_Line] = set()
    for line in sorted(distinct.values(), key=importance)[::-1]:  # among equals, the later first
        needed = set(filter(None, [line, line.parent, line.parent and line.parent.parent])) - kept
        if len(kept) + len(needed) <= room and (line.row or not wants_calls):
            kept |= needed
    return [line for line in lines if line in kept]


def _print(lines: list[_Line]) -> None:
    rows = [line.row for line in lines if line.row]
    decision_width = max((len(row.decision) for row in rows), default=0)
    tool_width = min(max((cell_len(row.tool) for row in rows), default=0), _MAX_TOOL)
    cells = []
    for line in lines:
        start, kind, aside_kind = "", "heading", "aside"
        if line.row:
            row, kind = line.row, ""
            tool = one_line(row.tool)
            decision = coloured(one_line(row.decision).ljust(decision_width), row.decision)
            start = f"  {local_time(line.time)[11:16]}    {decision}  "
            text = f"{tool}{' ' * (tool_width - cell_len(tool))}  " if tool else ""
            text += (f"({line.repeats} times) " if line.repeats > 1 else "") + one_line(line.text)
            aside_kind = "leak" if row.leaked else "aside"
        elif line.rank == _TURN:
            start, kind, text = f"  {local_time(line.time)[11:16]}  ", "turn", f"> {one_line(line.text)}"
        else:
            text = one_line(line.text)
        aside = clip(one_line(line.aside), line_width() // 2)
        fixed = cell_len(click.unstyle(start)) + (cell_len(aside) + 2 if aside else 0)
        cells.append((start, text, kind, coloured(aside, aside_kind), fixed))
    width = min(line_width(), max((fixed + cell_len(text) for _, text, _, _, fixed in cells), default=0))
    for start, text, kind, aside, fixed in cells:
        room = max(width - fixed, 4)
        click.echo(f"{start}{coloured(set_cell_size(clip(text, room), room), kind)}  {aside}".rstrip())


def local_time(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def short_session(session: str, agent: str | None) -> str:
    return (session[:8] or "-") + (f"/{agent[:8]}" if agent else "")


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def clip(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def line_width() -> int:
    return max(shutil.get_terminal_size().columns, _MIN_WIDTH) if sys.stdout.isatty() else _PIPE_WIDTH


def coloured(text: str, kind: str) -> str:
    style = None if os.environ.get("NO_COLOR") else _STYLES.get(kind)
    return click.style(text, **style) if style and text else text


def _short_path(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path.removeprefix(home)}" if f"{path}/".startswith(f"{home}/") else path


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """Return a table whose first line is its headings. The last column gets the width that is left."""
    cells = [[one_line(cell) for cell in line] for line in lines]
    widths = [min(_MAX_COLUMN, max(map(cell_len, column))) for column in zip(*cells, strict=True)][:-1]
    table = []
    for *others, last in cells:
        padded = [set_cell_size(clip(cell, width), width) for cell, width in zip(others, widths, strict=True)]
        table.append(clip("  ".join([*padded, last]).rstrip(), line_width()))
    return [coloured(table[0], "heading"), *table[1:]]
