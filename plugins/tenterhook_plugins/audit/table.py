"""Chooses records by the commands' options, and prints rows and totals as aligned text."""

import os
import re
import shutil
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

import click
from rich.cells import cell_len, set_cell_size

from tenterhook import printable

from .reading import CallRow, Reader

DECISIONS = ("pass", "allow", "ask", "block", "invalid")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

_HEADINGS = ("Time", "Session", "Tool", "Decision", "By", "Result", "Call")
_COLOURS = {"block": "red", "invalid": "red", "ask": "yellow", "allow": "green"}
_PAGE = 1000  # rows that are aligned together
_MAX_COLUMN, _MIN_LAST_COLUMN, _PIPE_WIDTH = 40, 24, 200


class Filter:
    def __init__(
        self,
        session: str | None,
        tool: re.Pattern[str] | None,
        decision: tuple[str, ...],
        since: datetime | None,
        until: datetime | None,
    ) -> None:
        self._session, self._tool, self._decisions = session, tool, decision
        self._since, self._until = since, until

    def takes_call(self, record: dict[str, Any]) -> bool:
        """Say whether the session and tool fit. All records of one call agree on those."""
        if self._session is not None and not record["session_id"].startswith(self._session):
            return False
        return self._tool is None or bool(self._tool.fullmatch(record.get("tool_name", "")))

    def takes_verdict(self, moment: str, *decisions: str | None) -> bool:
        if self._decisions and not any(decision in self._decisions for decision in decisions):
            return False
        if self._since is None and self._until is None:
            return True
        when = datetime.fromisoformat(moment).timestamp()
        is_early = self._since is not None and when < self._since.timestamp()
        return not is_early and (self._until is None or when <= self._until.timestamp())

    def takes(self, record: dict[str, Any]) -> bool:
        return self.takes_call(record) and self.takes_verdict(record["time"], record["decision"])


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options whose values `Filter` takes."""
    for option in (
        click.option(
            "--until", metavar="TIME", callback=_parse_time, help="Likewise. A date includes its day."
        ),
        click.option(
            "--since",
            metavar="TIME",
            callback=_parse_time,
            help="An age (30m, 12h, 7d, 2w) or an ISO date or time.",
        ),
        click.option("--decision", type=click.Choice(DECISIONS), multiple=True, help="May be repeated."),
        click.option("--tool", metavar="REGEX", callback=_parse_regex, help="A tool's whole name."),
        click.option("--session", metavar="ID", help="A session's id, or its start."),
    ):
        command = option(command)
    return command


def _parse_regex(ctx: click.Context, option: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise click.BadParameter(f"not a valid regex: {error}") from None


def _parse_time(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip()):
            return datetime.now().astimezone() - timedelta(**{_UNITS[age[2]]: float(age[1])})
        if option.name == "until" and re.fullmatch(r"\d{4}-?\d\d-?\d\d", text.strip()):
            return datetime.combine(date.fromisoformat(text.strip()), time.max).astimezone()
        return datetime.fromisoformat(text.strip()).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is neither an age (12h, 7d) nor a time (2026-03-01, 2026-03-01T14:30)"
        ) from None


# The table. Rich's own tables hold every row in memory, and read markup.


def show_table(rows: Iterable[CallRow], limit: int, reader: Reader) -> None:
    """Print the last `limit` rows, or all of them for 0, and the totals of all."""
    totals: Counter[tuple[str, str]] = Counter()
    count = 0

    def counted() -> Iterator[CallRow]:
        nonlocal count
        for row in rows:
            count += 1
            totals.update(row.actions)
            yield row

    shown = iter(deque(counted(), limit)) if limit else counted()
    headings = [_HEADINGS]
    widths: list[int] = []
    while page := list(islice(shown, _PAGE)):
        reader.clear_progress()
        say_aligned([*headings, *map(_cells, page)], widths)
        headings = []
    if not count:
        click.echo("No records match.")
        return
    if 0 < limit < count:
        click.echo(
            f"\nThese are the last {limit:,} of {count:,} rows, which --limit 0 lists. Totals cover all."
        )
    actions = [
        action for action in (*DECISIONS, "rewrite", "shadow") if any(done == action for _, done in totals)
    ]
    plugins = sorted({plugin for plugin, _ in totals})
    if plugins:
        click.echo()
        lines = [[plugin, *(f"{totals[plugin, action]:,}" for action in actions)] for plugin in plugins]
        say_aligned([["Plugin", *map(str.title, actions)], *lines], [])


def local_time(moment: str) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def short_session(session: str, agent: str | None) -> str:
    return (session[:8] or "-") + (f"/{agent[:8]}" if agent else "")


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", " ")


def clip(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def line_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH


def coloured(text: str, decision: str) -> str:
    colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(decision)
    return click.style(text, fg=colour) if colour else text


def say_aligned(lines: Sequence[Sequence[str]], widths: list[int]) -> None:
    """Print columns. `widths` grows to fit, for the next page, and the last column gets what is left."""
    cells = [[one_line(cell) for cell in line] for line in lines]
    needed = [min(_MAX_COLUMN, max(map(cell_len, column))) for column in zip(*cells, strict=True)][:-1]
    widths[:] = map(max, needed, widths or needed)
    room = line_width() - sum(widths) - 2 * len(widths)
    gap = "  "
    if room < _MIN_LAST_COLUMN:  # in a narrow terminal the last column goes under the others
        gap, room = "\n    ", max(line_width() - 4, _MIN_LAST_COLUMN)
    text: list[str] = []
    for *others, last in cells:
        padded = [set_cell_size(clip(cell, width), width) for cell, width in zip(others, widths, strict=True)]
        first = "  ".join(coloured(cell, cell.strip()) for cell in padded)
        text += (line.rstrip() for line in f"{first}{gap}{clip(last, room)}".split("\n"))
    click.echo("\n".join(text))


def _cells(row: CallRow) -> tuple[str, ...]:
    remarks = "; ".join(filter(None, [row.reason, *row.shadow]))
    call = f"{row.subject}  # {remarks}".lstrip() if remarks else row.subject
    session = short_session(row.session, row.agent)
    return local_time(row.time), session, row.tool, row.decision, row.by, row.result or "-", call
