"""The example service: two workers with a home each, one Valkey and a scripted model."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import text_in
from tests.support.adapters import results

EXAMPLE = Path(__file__).parents[3] / "examples/support-service"
FIND, REFUND = ({"tool": tool, "input": {"order": 1001}} for tool in ("find_order", "refund"))

pytestmark = pytest.mark.timeout(300)


class Worker:
    def __init__(self, stack, home, **variables):
        self.log = home / "tenterhook/audit.jsonl"
        homes = dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(home))
        # The socket listens already, so a request waits for the worker to start.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            process = subprocess.Popen(
                [sys.executable, "-m", "uvicorn", "app:app", "--fd", str(listener.fileno())],
                cwd=EXAMPLE,
                env={**os.environ, **homes, **variables, "ANTHROPIC_API_KEY": "dummy"},
                pass_fds=[listener.fileno()],
            )
        stack.enter_context(process)
        stack.callback(process.kill)

    def post(self, ticket="acme/tickets/7", **body):
        return httpx2.post(f"{self.url}/{ticket}", json=body, timeout=120)

    def send(self, ticket="acme/tickets/7", **body):
        response = self.post(ticket, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def records(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


@pytest.fixture
def start(server, tmp_path):
    with ExitStack() as stack:

        def start_workers(*replies, **options):
            model = ScriptedModel(replies, **options)
            shared = {"VALKEY_URL": server.url, "ANTHROPIC_BASE_URL": stack.enter_context(model.serve())}
            return model, Worker(stack, tmp_path / "one", **shared), Worker(stack, tmp_path / "two", **shared)

        yield start_workers


def last_result(model):
    return text_in(results(model)[-1]["content"])


def test_a_ticket_moves_between_the_workers(start, server):
    replies = [FIND, REFUND, "Refunded. Write to help@example.com.", FIND, "A kettle.", FIND, "No more."]
    model, first, second = start(*replies, FIND, "Not found.")

    [(call, shown)] = first.send(text="I am other@example.com. Refund order 1001.")["waiting"].items()
    assert (shown["tool"], shown["arguments"]) == ("refund", {"order": 1001})
    assert not server.client.exists("refunds:acme")
    assert second.send(approve={call: True}) == {"answer": "Refunded. Write to [address]."}
    assert server.client.hgetall("refunds:acme") == {b"1001": b"4900"}
    assert first.post(approve={call: True}).status_code == 409

    second.send(text="What was it?")
    assert "kettle" in last_result(model) and "[address]" in last_result(model)
    first.send(text="Look again.")
    assert "used its 3 tool calls" in last_result(model)
    second.send("globex/tickets/7", text="Find order 1001.")
    assert "There is no order 1001." in last_result(model)

    records = first.records() + second.records()
    assert {(record["session_id"], record["metadata"]["tenant"]) for record in records} == {
        ("acme/7", "acme"),
        ("globex/7", "globex"),
    }
    [verdict] = [
        each for each in records if (each["event"], each.get("tool_name")) == ("PreToolUse", "refund")
    ]
    assert (verdict["decision"], verdict["plugin"]) == ("allow", "policy") and verdict in second.records()
    assert "I am [address]." in json.dumps(model.requests)
    assert "@example.com" not in f"{model.requests}{records}{server.client.get('ticket:acme/7')}"


def test_nothing_but_one_clear_approval_pays(start, server):
    replies = [REFUND, "Declined.", REFUND, {"status": 400, "error": "a@example.com"}, "Done."]
    model, first, second = start(*replies, strict=False)  # a retry sends another result for the same call
    [call] = first.send(text="Refund order 1001.")["waiting"]
    for body, status in [
        ({}, 422),
        ({"approve": {call: "no"}}, 422),
        ({"approve": {"another": True}}, 409),
        ({"text": "Just do it."}, 409),
        ({"ticket": "globex/tickets/7", "approve": {call: True}}, 409),
    ]:
        assert second.post(**body).status_code == status
    assert second.send(approve={call: False}) == {"answer": "Declined."}
    assert not server.client.exists("refunds:acme")

    [call] = second.send(text="Please.")["waiting"]
    failed = first.post(approve={call: True})
    assert failed.status_code == 502 and "@" not in failed.text
    with ThreadPoolExecutor() as pool:
        retries = pool.map(lambda worker: worker.post(approve={call: True}).status_code, (first, second))
    assert sorted(retries) == [200, 409] and "refunded already" in last_result(model)

    server.kill()
    assert first.post(text="Hello?").status_code == 503
