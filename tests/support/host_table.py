"""Holds each host to its column of the table in docs/hosts.md."""

import re
from pathlib import Path

from tenterhook.testing import conformance

PAGE = Path(__file__).parents[2] / "docs/hosts.md"


def documented():
    """{row: {host: cell}}, from the page's first table, without links."""
    table = re.search(r"(?m)(^\|.*\n)+", PAGE.read_text(encoding="utf-8"))[0]
    table = re.sub(r"\[([^]]*)\]\([^)]*\)|`", lambda match: match[1] or "", table)
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


SCENARIOS = list(conformance.SCENARIOS)


def check(row, host):
    cell = conformance.check(row, host, home=Path.home(), project=Path.cwd())
    assert cell == documented()[row][host.name]
