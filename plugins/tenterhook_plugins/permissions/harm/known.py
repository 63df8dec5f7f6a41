"""The commands that we know by name. To add one, add a row to one of the three tables."""

from __future__ import annotations

from collections.abc import Iterator

from tenterhook.shell import Command

from ..finding import Finding
from . import rows_git, rows_machine, rows_services
from .row import Row

_BY_PROGRAM: dict[str, list[Row]] = {}
for _row in (*rows_machine.ROWS, *rows_git.ROWS, *rows_services.ROWS):
    for _program in _row.programs:
        _BY_PROGRAM.setdefault(_program, []).append(_row)


def findings(command: Command) -> Iterator[Finding]:
    return (row.finding(command) for row in _BY_PROGRAM.get(command.family, ()) if row.matches(command))
