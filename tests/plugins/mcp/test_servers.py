"""The agent against real server processes."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenterhook import hookimpl
from tenterhook_plugins.mcp import Mcp
from tests.plugins.mcp.support import HERE, offered, paged, plain, problems, text, tool
from tests.support.agent import Chat, call, is_running, press_ctrl_c, run, wait_until

SDK_SERVER = [sys.executable, str(HERE / "sdk_server.py")]


@contextmanager
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen([*SDK_SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
    with process:
        try:
            yield url, process
        finally:
            process.kill()


def test_sdk_servers_work_on_stdio_http_and_sse(monkeypatch):
    monkeypatch.setenv("TOKEN", "dummy")
    headers = {"Authorization": "Bearer ${TOKEN}"}
    with http_server() as (url, process):
        servers = {
            "stdio": {"command": SDK_SERVER[0], "args": SDK_SERVER[1:]},
            "http": {"url": f"{url}/mcp", "headers": headers},
            "sse": {"type": "sse", "url": f"{url}/sse", "headers": headers},
        }
        calls = [call(f"mcp__{name}__add", a=1, b=2) for name in servers]
        locked = {"locked": {"url": f"{url}/mcp?key=hidden"}}
        with Chat([*calls, "done", *calls], [Mcp(servers | locked, start_timeout=100)]) as chat:
            chat.run()
            assert chat.outputs == ["3", "3", "3"]
            process.kill()
            process.wait()
            chat.run()
    assert chat.errors[3:] == [False, True, True] and "'http' is lost" in chat.outputs[4]
    (notice,) = problems(chat)
    assert "'locked' is left out" in notice and "401" in notice and "hidden" not in notice


def test_an_http_server_that_forgot_the_session_gets_a_new_one():
    sessions = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            info = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "x", "version": "1"}}
            results = {
                "initialize": {**info, "capabilities": {"tools": {}}},
                "tools/list": {"tools": [tool("ping")]},
                "tools/call": text("pong"),
            }
            sessions.extend(["new"] * (request["method"] == "initialize"))
            forgotten = request["method"] == "tools/call" and self.headers["Mcp-Session-Id"] == "1"
            result = None if forgotten else results.get(request["method"])
            self.send_response(200 if result else 404 if "id" in request else 202)
            self.send_header("Content-Type", "application/json")
            if request["method"] == "initialize":
                self.send_header("Mcp-Session-Id", str(len(sessions)))
            self.end_headers()
            if result:
                self.wfile.write(
                    json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()
                )

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        chat = run(
            [call("mcp__web__ping")], [Mcp({"web": {"url": f"http://127.0.0.1:{server.server_port}"}})]
        )
        server.shutdown()
    assert chat.outputs == ["pong"] and len(sessions) == 2


def test_calls_go_through_the_hooks_like_any_other():
    class Policy:
        @hookimpl(tool="mcp__db__find")
        def rewrite_input(self, event):
            return {**event.tool_input, "limit": 5}

        @hookimpl(tool="mcp__db__crash")
        def pre_tool_use(self):
            return "not that one"

        @hookimpl
        def rewrite_output(self, event):
            return event.output.replace("secret", "***")

    server = plain(tool("find", {"type": "object", "required": ["q"]}), "crash")
    calls = [call("mcp__db__crash"), call("mcp__db__find"), call("mcp__db__find", q="secret")]
    chat = run(calls, [Mcp({"db": server}), Policy])
    assert chat.outputs[0] == "not that one" and "'q' is a required property" in chat.outputs[1]
    assert chat.events("PostToolUse")[0].tool_response == text('find got {"q": "***", "limit": 5}')["content"]


def test_every_page_of_tools_is_read():
    chat = run([], [Mcp({"s": paged([tool("c")], [], [tool("a"), tool("b")])})])
    assert list(offered(chat)) == ["mcp__s__a", "mcp__s__b", "mcp__s__c"]


def test_a_server_that_cannot_start_costs_only_its_own_tools(capfd):
    servers = {
        "absent": {"command": "./absent"},
        "broken": {"command": "sh", "args": ["-c", "echo no such database >&2; exit 1"]},
        "unset": {"command": "${ABSENT}"},
        "good": plain("echo"),
    }
    chat = run([call("mcp__good__echo")], [Mcp(servers)])
    absent, broken, unset = sorted(problems(chat))
    assert "No such file" in absent and "no such database" in broken and "variable ABSENT" in unset
    assert chat.outputs == ["echo got {}"] and capfd.readouterr() == ("", "")


MUTE = "echo $$ >pid; cat >/dev/null"


def test_a_mute_server_is_given_up_on_and_ended(project):
    chat = run([], [Mcp({"mute": {"command": "sh", "args": ["-c", MUTE]}}, start_timeout=0.3)])
    assert chat.result.finished and "did not start within 0.3 s" in problems(chat)[0]
    assert not is_running((project / "pid").read_text())


def test_ctrl_c_stops_the_wait_for_a_server(project):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    mute = {"command": "sh", "args": ["-c", f"read request; {press_ctrl_c()}; {MUTE}"]}
    with Chat([], [Mcp({"mute": mute})]) as chat:
        with pytest.raises(KeyboardInterrupt):
            chat.run()
        assert chat.run().finished and "had not started yet" in problems(chat)[0]
    assert not is_running((project / "pid").read_text())


def test_a_server_that_dies_costs_only_its_own_tools():
    calls = map(call, ["mcp__a__crash", "mcp__a__echo", "mcp__b__echo"])
    chat = run(calls, [Mcp({"a": plain("crash", "echo"), "b": plain("echo")})])
    assert chat.errors == [True, True, False] and all("'a' is lost" in each for each in chat.outputs[:2])


def test_a_server_is_usable_after_a_timeout_or_an_error():
    calls = map(call, ["mcp__a__hang", "mcp__a__unknown", "mcp__a__echo"])
    chat = run(calls, [Mcp({"a": plain("hang", "unknown", "echo")}, timeout=1)])
    timeout, error = chat.events("PostToolUseFailure")
    assert (timeout.is_timeout, timeout.error_type, error.is_timeout) == (True, "timeout", False)
    assert chat.outputs[1:] == ["The MCP server 'a' failed: Method not found", "echo got {}"]


def test_a_server_is_usable_after_ctrl_c_in_a_call():
    @hookimpl(tool="mcp__a__hang")
    def pre_tool_use():
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    calls = map(call, ["mcp__a__hang", "mcp__a__echo"])
    with Chat(calls, [Mcp({"a": plain("hang", "echo")}), pre_tool_use]) as chat:
        with pytest.raises(KeyboardInterrupt):
            chat.run()
        chat.run()
    assert chat.errors == [True, False]


def test_each_session_has_its_own_process_which_gets_no_api_key_and_ends_with_it(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    plugin, about = (
        Mcp({"a": plain("about", env={"PORT": 80, "MODE": "${MODE:-quiet}"})}),
        call("mcp__a__about"),
    )
    with Chat([about, "done", about], [plugin]) as first:
        first.run()
        second = json.loads(run([about], [plugin]).outputs[0])
        first.run()
    one, again = map(json.loads, first.outputs)
    assert one["pid"] == again["pid"] != second["pid"] and one["cwd"] == str(project)
    assert (one["env"]["PORT"], one["env"]["MODE"]) == ("80", "quiet") and "ANTHROPIC_API_KEY" not in one[
        "env"
    ]
    wait_until(lambda: not (is_running(one["pid"]) or is_running(second["pid"])), 5)


def test_a_variable_whose_name_a_shell_would_drop_reaches_the_server():
    chat = run([call("mcp__a__about")], [Mcp({"a": plain("about", env={"my-key": "1"})})])
    assert json.loads(chat.outputs[0])["env"]["my-key"] == "1"
