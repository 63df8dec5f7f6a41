"""The `hooktester` fixture. Every pytest run loads this, so it imports the tester only when that is used."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tenterhook.testing import HookTester

_TESTERS = pytest.StashKey[list["HookTester"]]()


@pytest.fixture
def hooktester(request: pytest.FixtureRequest) -> Callable[..., HookTester]:
    """Makes a `HookTester`. If the test fails, its report shows which plugin decided what."""
    from tenterhook.testing import HookTester

    testers = request.node.stash[_TESTERS] = list[HookTester]()
    request.addfinalizer(testers.clear)

    def make(*plugins: object, **options: Any) -> HookTester:
        testers.append(HookTester(*plugins, **options))
        return testers[-1]

    return make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        report.sections += [("tenterhook events", tester.report()) for tester in item.stash.get(_TESTERS, [])]
    return report
