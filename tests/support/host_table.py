"""Holds each host to what docs/hosts.md says of it."""

import re
from pathlib import Path

from tenterhook.testing import conformance

PAGE = Path(__file__).parents[2] / "docs/hosts.md"


def rows(section):
    """The cells in the body of a section's table."""
    lines = re.findall(r"(?m)^\|(.*)\|$", section)[2:]
    return [[cell.strip() for cell in line.split("|")] for line in lines]


def documented():
    """{ability: {host: cell}}. A cell is "yes" unless the page names a gap."""
    text = re.sub(r"\[([^]]*)\]\([^)]*\)|`", lambda match: match[1] or "", PAGE.read_text(encoding="utf-8"))
    opening, everywhere, gaps, *_ = text.split("\n## ")
    kinds = {kind: names.split(", ") for kind, names in rows(opening)}
    no_gap = {host: "yes" for hosts in kinds.values() for host in hosts}
    table = {ability: dict(no_gap) for ability in re.findall(r"(?m)^- (.*)", everywhere)}
    for ability, names, gap in rows(gaps):
        if ability:  # a row with none continues the one above
            assert ability not in table
            cells = table[ability] = dict(no_gap)
        for name in names.split(", "):
            cells.update(dict.fromkeys(kinds.get(name, [name]), gap.partition(":")[0]))
    return table


SCENARIOS = list(conformance.SCENARIOS)


def check(row, host):
    cell = conformance.check(row, host, home=Path.home(), project=Path.cwd())
    assert cell == documented()[row][host.name]
