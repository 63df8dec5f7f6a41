import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from itertools import count
from pathlib import Path

from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tenterhook.testing.conformance import Run
from tenterhook_plugins.proxy import relay
from tenterhook_plugins.proxy.call import ProxySession
from tenterhook_plugins.proxy.wire import Peer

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
        self._input, self._output, self._ids = self.process.stdin, self.process.stdout, count(1)

    def write(self, line):
        self._input.write(line + b"\n")
        self._input.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def request(self, method, **params):
        self.send(id=(request_id := next(self._ids)), method=method, params=params)
        return request_id

    def start(self, name, arguments=None, **params):
        return self.request("tools/call", name=name, arguments=arguments or {}, **params)

    def read(self):
        return json.loads(self._output.readline())

    def call(self, name, arguments=None, **params):
        request_id, reply = self.start(name, arguments, **params), self.read()
        assert reply["id"] == request_id
        return reply.get("result", reply)

    def initialize(self, **capabilities):
        self.request("initialize", capabilities=capabilities)
        return self.read()

    def close(self):
        """Returns what the proxy wrote on stderr."""
        self._input.close()
        self.unread = self._output.read()
        self.process.wait()
        self._errors.seek(0)
        return self._errors.read().decode()


class InProcessWire(Wire):
    """The same, with the relay on a thread of this process. Only the server is a process."""

    def __init__(self):
        proxy_input, self._input = pipe()
        self._output, proxy_output = pipe()
        self._ids, self._notes = count(1), []
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = subprocess.Popen(SERVER, **pipes, start_new_session=True)
        hooks = hooks_from(Setup(disable=["checkpoints"], workstation=True))  # they start a process
        peers = Peer(proxy_input, proxy_output), Peer(server.stdout, server.stdin)
        fields = {"host": "proxy", "session_id": "one", "cwd": os.getcwd()}
        session = ProxySession(hooks, self._notes.append, *peers, "demo", fields)

        def serve():
            with proxy_output, closing(hooks):
                relay.Proxy(session, server).run()

        threading.Thread(target=serve, daemon=True).start()

    def close(self):
        """Returns the notes for the person."""
        self._input.close()
        self.unread = self._output.read()
        return "\n".join(map(str, self._notes))


def pipe():
    reading_end, writing_end = os.pipe()
    return os.fdopen(reading_end, "rb"), os.fdopen(writing_end, "wb")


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
