"""Passes messages both ways. The plugins judge each call, and read all that the server sends."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue
from typing import Any

from tenterhook import Note, SessionEnd, ToolError

from . import wire
from .call import JUDGED_METHODS, KEY_PREFIX, TOOL_CALL, ProxiedCall, ProxySession
from .wire import BadLine, Json, params_of

_GRACE_SECONDS = 5.0  # for each step of shutting down
_SIGNAL_SECONDS = 1.0  # between TERM and KILL


class Proxy:
    """Relays between a client and a server process, and ends the server when it is done."""

    def __init__(self, session: ProxySession, process: subprocess.Popen[bytes]) -> None:
        self._session, self._process = session, process
        self._client, self._server = session.client, session.server
        self._lock = threading.Lock()
        self._calls: dict[Any, ProxiedCall] = {}
        self._serving: set[ProxiedCall] = set()  # until their replies are sent
        self._unserved: SimpleQueue[tuple[object, ProxiedCall]] = SimpleQueue()
        self._idle_threads = threading.Semaphore(0)
        self._others: dict[Any, Json] = {}  # each other request that awaits a reply
        self._server_gone: str | None = None
        self._client_gone = False
        self._either_gone = threading.Event()

    def run(self) -> int:
        """Relay until either side ends, and return the exit status."""
        server_reader = _start_thread(self._read_server)
        server_ended_first = False
        try:
            with suppress(KeyboardInterrupt):  # after a signal, the server is not waited for
                _start_thread(self._read_client)
                while not self._either_gone.wait(0.5):  # a signal that another thread takes does not wake us
                    pass
                server_ended_first = self._server_gone is not None and not self._client_gone
                self._wait_for(lambda: all(call.sent.is_set() for call in list(self._calls.values())))
                self._server.hang_up()
                self._wait_for(lambda: self._process.poll() is not None)
            self._signal_server(signal.SIGTERM)
            self._wait_for(lambda: not self._signal_server(0), _SIGNAL_SECONDS)
        finally:
            self._signal_server(signal.SIGKILL)
        server_reader.join(_GRACE_SECONDS)
        self._wait_for(lambda: not self._serving)
        self._session.expire_pauses(0)
        self._session.hooks.dispatch(SessionEnd(**self._session.fields), notify=self._session.notify)
        return 1 if server_ended_first else 0

    def _signal_server(self, number: int) -> bool:
        """Signal the server and its children, and say whether any is left."""
        self._process.poll()  # a zombie counts until it is reaped
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _wait_for(self, is_done: Callable[[], bool], seconds: float = _GRACE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _warn(self, text: str) -> None:
        self._session.notify(Note(text, "error", "tenterhook"))

    # From the client

    def _read_client(self) -> None:
        try:
            for message in self._client.messages():
                if isinstance(message, BadLine):
                    self._client.refuse(message.id, wire.PARSE_ERROR, f"this message {message.problem}.")
                elif "method" in message and "id" in message:
                    self._handle_request(message)
                else:
                    self._handle_other(message)
        finally:
            self._client_gone = True
            for call in list(self._calls.values()):
                call.from_client.put({})
            self._either_gone.set()

    def _handle_request(self, request: Json) -> None:
        request_id, method, params = request["id"], request["method"], params_of(request)
        if method == "initialize":
            self._session.capabilities = params.get("capabilities")
        if method == TOOL_CALL and (problem := _call_problem(params)):
            return self._client.refuse(request_id, wire.INVALID_PARAMS, problem)
        with self._lock:
            if self._server_gone is not None:
                return self._client.refuse(request_id, wire.INTERNAL_ERROR, self._server_gone)
            if request_id in self._calls or request_id in self._others:
                return self._client.refuse(request_id, wire.INVALID_REQUEST, "this id is in use.")
            if method in JUDGED_METHODS:
                call = self._calls[request_id] = ProxiedCall(self._session, request)
                self._serving.add(call)
                self._unserved.put((request_id, call))
                if not self._idle_threads.acquire(blocking=False):
                    _start_thread(self._serve_calls)
                return None
            self._others[request_id] = request
        return self._server.send(request)

    def _handle_other(self, message: Json) -> None:
        """Handle a notification, or the reply to a request of the server's or of ours."""
        method, cancelled = message.get("method"), params_of(message).get("requestId")
        if method in JUDGED_METHODS:
            self._warn(f"Dropped a {method} that has no id.")
        elif str(message.get("id")).startswith(KEY_PREFIX):
            for call in list(self._calls.values()):
                if call.question_id == message["id"]:
                    call.from_client.put(message)
        elif method != "notifications/cancelled" or not isinstance(cancelled, str | int):
            self._server.send(message)
        elif (cancelled_call := self._calls.get(cancelled)) is not None:
            cancelled_call.cancel(message)
        else:
            self._others.pop(cancelled, None)
            self._server.send(message)

    def _serve_calls(self) -> None:
        """Serve one call after another. A `ThreadPoolExecutor` would wait for a hung hook at the exit."""
        while True:
            Context().run(self._serve, *self._unserved.get())
            self._idle_threads.release()

    def _serve(self, request_id: object, call: ProxiedCall) -> None:
        try:
            reply = call.reply()
        except BaseException as error:
            self._warn(f"A call failed inside the proxy: {type(error).__name__}: {error}.")
            reply = wire.error_reply(f"the call failed with {type(error).__name__}.")
        del self._calls[request_id]  # first, since the client may use the id again once it has the reply
        if not call.is_cancelled:
            self._client.send({"id": request_id, **reply})
        self._serving.remove(call)

    # From the server

    def _read_server(self) -> None:
        try:
            for message in self._server.messages():
                if isinstance(message, BadLine):
                    self._warn(problem := f"The server sent a line that {message.problem}.")
                    if message.is_response:
                        self._fail(message.id, problem)
                elif (valid := wire.as_json_rpc(message)) is None:
                    self._warn("Dropped a line from the server that is not a JSON-RPC message.")
                elif "method" in valid:
                    self._forward(valid, valid)
                else:
                    self._handle_reply(valid)
        finally:
            self._handle_server_exit()

    def _handle_reply(self, reply: Json) -> None:
        """Route a reply. One to a cancelled call is dropped, since no hook would see it."""
        if (call := self._calls.get(reply["id"])) is not None and call.awaits_response:
            call.awaits_response = False
            call.from_server.put(reply)
        elif (request := self._others.pop(reply["id"], None)) is not None:
            if request["method"] == "tools/list":
                with suppress(LookupError, TypeError, AttributeError):  # the client will say what is wrong
                    for tool in reply["result"]["tools"]:
                        name = self._session.event_for(tool["name"], {}).tool_name
                        self._session.output_schemas[name] = tool.get("outputSchema")
            self._forward(reply, request)
        else:
            self._warn("Dropped a reply from the server that no request awaits.")

    def _forward(self, message: Json, request: Json) -> None:
        """Screen a message on the thread that read it, so that the server's order is kept."""
        try:
            self._session.screen_message(message, request)
            self._client.send(message)
        except Exception as error:
            problem = (
                f"A message from the server was withheld, since it cannot be read ({type(error).__name__})."
            )
            self._warn(problem)
            if "id" in message:
                asker = self._server if message is request else self._client
                asker.refuse(message["id"], wire.INTERNAL_ERROR, problem)

    def _fail(self, request_id: object, problem: str) -> None:
        if (call := self._calls.get(request_id)) is not None:
            call.from_server.put(ToolError(problem, error_type="server_error"))
        elif self._others.pop(request_id, None) is not None:
            self._client.refuse(request_id, wire.INTERNAL_ERROR, problem)

    def _handle_server_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = "" if self._process.returncode is None else f" with status {self._process.returncode}"
        problem = f"The server {self._session.server_name!r} has ended{status}."
        with self._lock:
            self._server_gone = problem
        if not self._client_gone:
            self._warn(problem)
        for request_id in [*self._calls, *self._others]:
            self._fail(request_id, problem)
        for call in list(self._calls.values()):
            call.from_client.put({})
        self._either_gone.set()


def _call_problem(params: Json) -> str | None:
    if not isinstance(params.get("name"), str) or not isinstance(params.get("arguments"), dict | None):
        return "tools/call needs a name, and its arguments as an object."
    if params.get("task") is not None:
        return "a call cannot ask to run as a task."
    return None


def _start_thread(work: Callable[[], object]) -> threading.Thread:
    """Run `work` on a daemon thread, so that a hung hook holds up neither other calls nor the exit."""
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
