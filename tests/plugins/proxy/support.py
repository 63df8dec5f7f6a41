import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from tenterhook.testing.conformance import Run

SERVER = [sys.executable, "-S", str(Path(__file__).with_name("server.py"))]
PROXY = [sys.executable, "-m", "tenterhook", "proxy"]
MODERN = {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}}}


class Wire:
    """A client that speaks to the proxy line by line."""

    def __init__(self, *options, name="demo", server=SERVER, cwd=None):
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*PROXY, "--name", name, *options, "--", *map(str, server)],
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        self._ids = count(1)

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def request(self, method, **params):
        self.send(id=(request_id := next(self._ids)), method=method, params=params)
        return request_id

    def start(self, name, arguments=None, **params):
        return self.request("tools/call", name=name, arguments=arguments or {}, **params)

    def read(self):
        return json.loads(self.process.stdout.readline())

    def call(self, name, arguments=None, **params):
        request_id, reply = self.start(name, arguments, **params), self.read()
        assert reply["id"] == request_id
        return reply.get("result", reply)

    def initialize(self, **capabilities):
        self.request("initialize", capabilities=capabilities)
        return self.read()

    def close(self):
        """Returns what the proxy wrote on stderr."""
        self.process.stdin.close()
        self.unread = self.process.stdout.read()
        self.process.wait()
        self._errors.seek(0)
        return self._errors.read().decode()


def text_in(result):
    return "\n".join(block.get("text", "") for block in result["content"])


class Proxy:
    """For the conformance scenarios. There is no model, so this makes the calls that one would."""

    name = "proxy"

    def bash(self, command):
        return {"tool": "run", "input": {"command": command}}

    def run(self, replies, prompt="Go.", answer=False):
        wire, results, asked = Wire(name="shell"), [], []
        wire.initialize(**({} if answer is None else {"elicitation": {}}))
        for reply in replies:
            if isinstance(reply, str):
                break
            wire.start(reply["tool"], reply["input"])
            while "method" in (message := wire.read()):
                asked.append(json.loads(message["params"]["message"].partition("__run ")[2])["command"])
                wire.send(id=message["id"], result={"action": "accept", "content": {"approve": answer}})
            results.append(text_in(message["result"]))
        return Run(len(results) + 1, "\n".join([prompt, *results]), results, wire.close(), asked)
