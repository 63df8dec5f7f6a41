"""Defines the options that choose records, and applies them."""

import os
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from pathlib import PurePath

import click

from tenterhook.files import canonical, find_checkout

from .reading import Record
from .rows import Row

DECISIONS = ("pass", "allow", "ask", "block", "invalid")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
_TIME_HELP = "today, yesterday, an age (30m, 12h, 7d, 2w), or an ISO date or time."


class Filter:
    """Says which records, or which rows, fit all the options."""

    def __init__(
        self,
        project: bool,
        session: str | None,
        tool: re.Pattern[str] | None,
        decision: tuple[str, ...],
        since: datetime | None,
        until: datetime | None,
    ) -> None:
        self._session, self._tool, self._decisions = session, tool, decision
        self._since, self._until = since, until
        self._is_here = _project_test() if project else None
        self.chooses_calls = bool(tool or decision)

    def takes(self, record: Record) -> bool:
        return (
            self._takes_place(record["session_id"], record["project_dir"], record["cwd"])
            and self._takes_call(record.get("tool_name", ""), {record["decision"]})
            and self._takes_time(record["time"])
        )

    def takes_row(self, row: Row) -> bool:
        decisions = {row.decision, row.objection, "ask" if row.was_asked else None}
        return (
            self._takes_place(row.session, row.project, row.cwd)
            and self._takes_call(row.tool if row.is_call else "", decisions)
            and self._takes_time(row.time)
        )

    def _takes_place(self, session: str, project: str, cwd: str) -> bool:
        if self._session is not None and not session.startswith(self._session):
            return False
        return self._is_here is None or self._is_here(project, cwd)

    def _takes_call(self, tool: str, decisions: set[str | None]) -> bool:
        if self._decisions and decisions.isdisjoint(self._decisions):
            return False
        return self._tool is None or bool(self._tool.fullmatch(tool))

    def _takes_time(self, moment: str) -> bool:
        if self._since is None and self._until is None:
            return True
        when = datetime.fromisoformat(moment).timestamp()
        is_early = self._since is not None and when < self._since.timestamp()
        return not is_early and (self._until is None or when <= self._until.timestamp())


def _project_test() -> Callable[[str, str], bool]:
    """Make a test of whether a session's project or current folder is in the project that we are in."""
    here, home = canonical("."), PurePath(canonical(os.path.expanduser("~")))
    checkout = find_checkout(here)
    roots = [checkout.root, *checkout.worktrees()] if checkout else [here]

    @lru_cache(maxsize=1024)
    def is_here(project: str, cwd: str) -> bool:
        began, current = PurePath(canonical(project)), PurePath(canonical(cwd))
        if any(folder.is_relative_to(root) for folder in (began, current) for root in roots):
            return True
        # Without git, only the session tells where the project begins. All of home is no project.
        return not checkout and PurePath(here).is_relative_to(began) and not home.is_relative_to(began)

    return is_here


def filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options whose values `Filter` takes."""
    for option in (
        click.option("--decision", type=click.Choice(DECISIONS), multiple=True, help="May be repeated."),
        click.option("--tool", metavar="REGEX", callback=_parse_regex, help="A tool's whole name."),
        click.option("--session", metavar="ID", help="A session's id, or its start."),
        click.option("--until", metavar="TIME", callback=_parse_time, help="Likewise. A day counts whole."),
        click.option("--since", metavar="TIME", callback=_parse_time, help=_TIME_HELP),
        click.option("--project", is_flag=True, help="Only the project that you are in."),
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
    text = text.strip()
    if text.lower() in _DAYS_AGO:
        text = str(date.today() - timedelta(_DAYS_AGO[text.lower()]))
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            return datetime.now().astimezone() - timedelta(**{_UNITS[age[2]]: float(age[1])})
        if option.name == "until" and re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
            return datetime.combine(date.fromisoformat(text), time.max).astimezone()
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f"{text!r} is neither an age (12h, 7d) nor a time (yesterday, 2026-03-01, 2026-03-01T14:30)"
        ) from None
