"""The table's columns for opencode and pi."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tenterhook.testing import conformance
from tests.integration.clients.chat_model import ChatModel
from tests.integration.clients.drivers import TIME_LIMIT
from tests.integration.clients.javascript_drivers import Opencode, Pi, put, run_of
from tests.support.host_table import SCENARIOS, check
from tests.support.real_clients import Host, audit_rows, guard, seen
from tests.support.secrets import KEY


def wait_for(find):
    limit = time.monotonic() + TIME_LIMIT / 3
    while not (found := find()):
        assert time.monotonic() < limit
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """What opencode's terminal interface talks to. It is slow to start, so one serves every scenario."""
    home = tmp_path_factory.mktemp("opencode")
    client, log = Opencode(home, home), home / "printed"
    with log.open("w") as file:
        process = subprocess.Popen(
            [client.program, "serve", "--hostname", "127.0.0.1", "--port", "0"],
            cwd=home,
            env={**client.environment, **client.offline},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        yield wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+(?=\s)", log.read_text()))[0], log
    finally:
        process.kill()
        process.wait()


class ServedOpencode(Host):
    def __init__(self, client, server):
        super().__init__(client)
        self.url, self.log = server

    def run(self, replies, prompt="Go.", answer=False, routes=None):
        model, start = ChatModel(replies, routes), len(self.log.read_text())
        with self._session(model) as post:
            self._prompt(post, prompt)
        return seen(run_of(model, self.log.read_text()[start:]))

    def run_subagent(self, replies):
        return self.run(self.client.subagent("SUBTASK"), routes={"SUBTASK": replies})

    def run_compaction(self):
        with self._session(ChatModel([])) as post:
            self._prompt(post, "Go.")
            post("summarize", providerID="mock", modelID="mock").raise_for_status()

    def run_notification(self):
        self.client.config["permission"] = {"bash": "ask"}
        with self._session(ChatModel([self.bash("touch asked.ran")])) as post:
            post("prompt_async", parts=[{"type": "text", "text": "Go."}])
            wait_for(lambda: self._decisions("Notification"))

    def _prompt(self, post, prompt):
        response = post("message", parts=[{"type": "text", "text": prompt}])
        if response.is_success and "error" not in response.json()["info"]:
            wait_for(lambda: "pass" in self._decisions("Stop"))

    @contextmanager
    def _session(self, model):
        client = self.client
        client.install("--project")
        plugin = client.project / ".opencode/plugins/tenterhook.js"
        own_home = f'"command": "export HOME={client.home}; '
        plugin.write_text(plugin.read_text().replace('"command": "', own_home))
        here = {"directory": str(client.project)}
        with model.serve() as url, httpx2.Client(base_url=self.url, params=here, timeout=TIME_LIMIT) as api:
            client.configure(client.project, url)
            session = api.post("/session", json={}).json()["id"]
            try:
                yield lambda action, **body: api.post(f"/session/{session}/{action}", json=body)
            finally:
                api.post("/instance/dispose")
            wait_for(lambda: self._decisions("SessionEnd"))

    def _decisions(self, event):
        path = self.client.home / "observed.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [line["decision"] for line in map(json.loads, lines) if line["event"] == event]


class PiHost(Host):
    def run(self, replies, prompt="Go.", answer=False):
        """Only a question needs the mode that has dialogs."""
        if answer is None or "ASK" not in json.dumps(replies):
            return super().run(replies, prompt)
        self.client.install()
        return seen(*self.client.converse(replies, [{"type": "prompt", "message": prompt}], answer))

    def run_compaction(self):
        self.client.install()
        put(self.client.home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 1}})
        commands = [{"type": "prompt", "message": "Go."}] * 2 + [{"type": "compact"}]
        return seen(*self.client.converse([], commands, False))

    def run_notification(self):
        return self.run([self.bash("true # ASK")])


@pytest.mark.parametrize("row", SCENARIOS)
def test_opencode_does_what_the_table_says(row, server, home, project):
    check(row, ServedOpencode(Opencode(home, project), server))


@pytest.mark.parametrize("row", SCENARIOS)
def test_pi_does_what_the_table_says(row, home, project):
    check(row, PiHost(Pi(home, project)))


def test_opencode_masks_the_persons_own_command_once_in_every_request(server, home, project, sent):
    host, model = ServedOpencode(Opencode(home, project), server), ChatModel([])
    policy = Path(conformance.__file__).parent / "_plugins/policy.py"  # whose observer tells of the end
    guard(host.client, policy.read_text(), install=["--project"])
    (project / "notes").write_text(f"before {KEY} after")
    with host._session(model) as post:
        for action in ("message", "message", "summarize"):  # the first also asks for a title
            post("shell", agent="build", command="cat notes").raise_for_status()
            body = {"parts": [{"type": "text", "text": "Go."}], "providerID": "mock", "modelID": "mock"}
            post(action, **body).raise_for_status()
    assert len(sent) == 4 and all("before [REDACTED:github-token] after" in body for body in sent)
    assert KEY not in str(sent)
    assert [row["rewritten_by"] for row in audit_rows(host.client, "PostToolUse")] == [["redact"]] * 3
