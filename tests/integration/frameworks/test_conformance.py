"""The table's columns for the frameworks that need an extra."""

import pytest

from tests.integration.frameworks.hosts import AgentSdk, LangChain, PydanticAI
from tests.support.host_table import SCENARIOS, check

HOSTS = [
    *(PydanticAI(way) for way in ("callback", "handler", "pause")),
    *(LangChain(way, is_async) for way in ("callback", "interrupt") for is_async in (False, True)),
    *(AgentSdk(way) for way in ("callback", "can_use_tool")),
]


@pytest.mark.filterwarnings("ignore:can_use_tool will not be invoked")  # for a hook's question, it is
@pytest.mark.parametrize("row", SCENARIOS)
@pytest.mark.parametrize("host", HOSTS, ids=repr)
def test_the_host_does_what_the_table_says(host, row):
    check(row, host)
