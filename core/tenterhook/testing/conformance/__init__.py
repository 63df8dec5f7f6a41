"""The scenarios behind the host table, for whoever adds a client or a framework.

A host's own tests run them all:

    @pytest.mark.parametrize("row", SCENARIOS)
    def test_conformance(row):
        assert check(row, MyHost()) == GAPS.get(row, "yes")
"""

from tenterhook.testing.conformance import _scenarios  # noqa: F401 - fills SCENARIOS
from tenterhook.testing.conformance._runner import SCENARIOS, Host, Run, check

__all__ = ["SCENARIOS", "Host", "Run", "check"]
