from contextlib import closing

import pytest

from tests.plugins.proxy.support import InProcessWire
from tests.support.plugins import user_config, write

POLICY = """
    from pathlib import Path
    from tenterhook import hookimpl

    @hookimpl
    def rewrite_input(event):
        if "amount" in event.tool_input:
            return {**event.tool_input, "amount": event.tool_input["amount"] // 2}

    @hookimpl
    def pre_tool_use(event):
        if "amount" in event.tool_input:
            event.ask("that is money")
        return "not that one" if event.tool_name == "mcp__demo__forbidden" else None

    @hookimpl
    def rewrite_output(event):
        if "CRASH" in event.output:
            raise ValueError
        return event.output.replace("SECRET", "***").replace("4111", "[card]").replace("Ada", "[name]")

    @hookimpl
    def observe(event):
        if hasattr(event, "tool_name"):
            with Path("seen").open("a") as file:
                kind = getattr(event, "error_type", event.hook_event_name)
                print(kind, event.outcome.decision, file=file)
"""


@pytest.fixture
def policy(home):
    write(home / "policy.py", POLICY)
    user_config(home, 'load = ["~/policy.py"]')


@pytest.fixture
def wire(policy):
    with closing(InProcessWire()) as wire:
        yield wire
