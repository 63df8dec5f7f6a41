"""The scenarios behind the host table, for whoever adds a client or a framework.

@pytest.mark.parametrize("row", SCENARIOS)
def test_conformance(row):
    assert check(row, MyHost()) == GAPS.get(row, "yes")
"""

# Each module adds its scenarios, and this is the order of the table's rows.
from tenterhook.testing.conformance import _scenarios  # noqa: F401, I001
from tenterhook.testing.conformance._scenario import SCENARIOS, Host, Run, check

__all__ = ["SCENARIOS", "Host", "Run", "check"]
