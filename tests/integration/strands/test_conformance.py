"""The table's column for Strands."""

from dataclasses import dataclass

import pytest
from strands import tool
from strands.session import SnapshotSessionManager
from strands.storage import InMemoryStorage

from tenterhook import Hooks
from tenterhook.adapters.strands import plugin
from tests.integration.strands.support import agent_for, answers
from tests.support.host_table import SCENARIOS, check
from tests.support.hosts import TOOLS, InProcess, shell


@tool
def run_shell(cmd: str) -> str:
    """Run a command."""
    return shell(cmd, RuntimeError)


@dataclass
class Strands(InProcess):
    asks_by: str
    name = "strands"

    def converse(self, hooks, model, prompt):
        storage = InMemoryStorage()
        if self.asks_by == "interrupt":
            self.options["ask"] = None

        def step(hooks, given):
            """As another process would: with new objects, and the session from storage."""
            return agent_for(
                model,
                run_shell,
                agent_for(model, run_shell, name="helper").as_tool(),
                plugins=[plugin(hooks, tools=TOOLS, interrupts=self.answer is not None, **self.options)],
                session_manager=SnapshotSessionManager("one", storage=storage),
                callback_handler=lambda data="", **_: self.shown.append(data),
            )(given)

        result = step(hooks, prompt)
        while result.interrupts:
            result = step(
                Hooks.load(), answers(result, self.decide(result.interrupts[0].reason["args"]["cmd"]))
            )
        return str(result)

    def run_subagent(self, replies):
        return self.run([{"tool": "helper", "input": {"input": "SUBTASK"}}], routes={"SUBTASK": replies})


@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("way", ["callback", "interrupt"])
def test_the_host_does_what_the_table_says(way, row):
    check(row, Strands(way))
