"""The table's columns for our agent and the tool runner. tests/frameworks and tests/clients run the rest."""

import pytest

from tests.conformance.hosts import AsyncToolRunner, OurAgent, ToolRunner
from tests.conformance.table import SCENARIOS, check, documented

HOSTS = "tenterhook claude-code codex gemini anthropic claude-agent-sdk pydantic-ai langchain"


@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("host", [OurAgent, ToolRunner, AsyncToolRunner])
def test_the_host_does_what_the_table_says(host, row):
    check(row, host())


def test_the_table_has_no_cell_that_goes_unchecked():
    table = documented()
    assert list(table) == list(SCENARIOS)
    assert {" ".join(cells) for cells in table.values()} == {HOSTS}
