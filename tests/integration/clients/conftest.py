"""The real coding clients. These need `make test-clients`."""

import pytest

from tests.integration.clients.chat_model import ChatModel
from tests.integration.clients.drivers import CLIENTS


@pytest.fixture(params=CLIENTS)
def client(request, home, project):
    """Each client in turn, with nothing installed in it yet. Narrow it by indirect parametrization."""
    return CLIENTS[request.param](home, project)


@pytest.fixture
def sent(monkeypatch):
    """The body of every request to a `ChatModel`, even of one for a title or a summary."""
    bodies, respond = [], ChatModel._respond

    def record(model, path, body):
        bodies.append(body.decode())
        return respond(model, path, body)

    monkeypatch.setattr(ChatModel, "_respond", record)
    return bodies
