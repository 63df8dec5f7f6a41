"""The table's columns for our agent and the tool runner. The tests in tests/integration run the rest."""

from pathlib import Path

import pytest

from tenterhook import TenterhookError
from tenterhook.testing import conformance
from tests.support.host_table import SCENARIOS, check, documented
from tests.support.hosts import AsyncToolRunner, OurAgent, ToolRunner

HOSTS = (
    "tenterhook claude-code codex gemini copilot opencode pi "
    "anthropic claude-agent-sdk pydantic-ai langchain strands openai-agents proxy"
)


@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("host", [OurAgent, ToolRunner, AsyncToolRunner])
def test_the_host_does_what_the_table_says(host, row):
    check(row, host())


def test_the_table_has_no_cell_that_goes_unchecked():
    table = documented()
    assert sorted(table) == sorted(SCENARIOS)
    assert {" ".join(cells) for cells in table.values()} == {HOSTS}


class Unguarded(ToolRunner):
    def guard(self, hooks, client, tool):
        return client, [tool]


def test_a_scenario_brings_its_own_home_and_fails_a_host_that_does_not_block(home, project):
    assert conformance.check("Block a call", ToolRunner()) == "yes"
    with pytest.raises(AssertionError):
        conformance.check("Block a call", Unguarded())
    assert Path.cwd() == project and Path.home() == home and not [*home.iterdir(), *project.iterdir()]


def test_a_scenario_never_replaces_a_config(home):
    conformance.check("Block a call", ToolRunner(), home=home)
    with pytest.raises(TenterhookError, match="needs a home of its own"):
        conformance.check("Block a call", ToolRunner(), home=home)
