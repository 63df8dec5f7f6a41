"""The options that choose records."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

import click

DECISIONS = ("pass", "allow", "ask", "block", "invalid")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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
        """Whether the session and tool fit. All records of one call agree on those."""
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
        click.option("--until", metavar="TIME", callback=_moment, help="Likewise. A date includes its day."),
        click.option(
            "--since",
            metavar="TIME",
            callback=_moment,
            help="An age (30m, 12h, 7d, 2w) or an ISO date or time.",
        ),
        click.option("--decision", type=click.Choice(DECISIONS), multiple=True, help="May be repeated."),
        click.option("--tool", metavar="REGEX", callback=_regex, help="A tool's whole name."),
        click.option("--session", metavar="ID", help="A session's id, or its start."),
    ):
        command = option(command)
    return command


def _regex(ctx: click.Context, option: click.Parameter, text: str | None) -> re.Pattern[str] | None:
    try:
        return None if text is None else re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise click.BadParameter(f"not a valid regex: {error}") from None


def _moment(ctx: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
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
