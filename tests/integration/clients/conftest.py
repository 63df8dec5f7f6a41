"""The real coding clients. These need `make test-clients`."""

import pytest

from tests.integration.clients.drivers import CLIENTS


@pytest.fixture(params=CLIENTS)
def client(request, home, project):
    """Each client in turn, with nothing installed in it yet. Narrow it by indirect parametrization."""
    return CLIENTS[request.param](home, project)
