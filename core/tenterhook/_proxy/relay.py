"""Passes messages both ways. Only `tools/call`, and the reply to it, stop on their way."""

import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any

from tenterhook._engine.threads import submit
from tenterhook._errors import ToolError, describe
from tenterhook._model.events import SessionEnd
from tenterhook._model.outcome import Note
from tenterhook._proxy import questions, wire
from tenterhook._proxy.call import Call, Session
from tenterhook._proxy.wire import BadLine, Json

GRACE_SECONDS = 5.0  # for each step of shutting down


class Relay:
    def __init__(self, session: Session, process: "subprocess.Popen[bytes]") -> None:
        self._session, self._process = session, process
        self._client, self._server = session.client, session.server
        self._lock = threading.Lock()
        self._calls: dict[Any, Call] = {}
        self._serving: set[Call] = set()  # until their replies are sent
        self._others: dict[Any, object] = {}  # the method of each other request that awaits a reply
        self._server_gone: str | None = None
        self._client_gone = False
        self._either_gone = threading.Event()

    def run(self) -> int:
        """Relay until either side ends. Returns our exit status."""
        _start(self._read_client)
        server_reader = _start(self._read_server)
        with suppress(KeyboardInterrupt):
            self._either_gone.wait()
        was_first = self._server_gone is not None and not self._client_gone
        self._wait_for(lambda: all(call.sent.is_set() for call in list(self._calls.values())))
        self._server.hang_up()
        for end in (self._process.terminate, self._process.kill):
            try:
                self._process.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                end()
        server_reader.join(GRACE_SECONDS)
        self._wait_for(lambda: not self._serving)
        self._session.give_up_on_pauses(0)
        self._session.hooks.dispatch(SessionEnd(**self._session.fields), notify=self._session.notify)
        return 1 if was_first else 0

    def _wait_for(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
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
                    self._take_request(message)
                else:
                    self._take_other(message)
        finally:
            self._client_gone = True
            for call in list(self._calls.values()):
                call.from_client.put({})
            self._either_gone.set()

    def _take_request(self, request: Json) -> None:
        request_id, method, params = request["id"], request["method"], _params(request)
        if method == "initialize":
            self._session.capabilities = params.get("capabilities")
        if method == "tools/call" and (problem := _why_unjudgeable(params)):
            return self._client.refuse(request_id, wire.INVALID_PARAMS, problem)
        with self._lock:
            if self._server_gone is not None:
                return self._client.refuse(request_id, wire.INTERNAL_ERROR, self._server_gone)
            if request_id in self._calls or request_id in self._others:
                return self._client.refuse(request_id, wire.INVALID_REQUEST, "this id is in use.")
            if method == "tools/call":
                call = self._calls[request_id] = Call(self._session, request)
                self._serving.add(call)
                return submit(lambda: Context().run(self._serve, request_id, call))
            self._others[request_id] = method
        return self._server.send(request)

    def _take_other(self, message: Json) -> None:
        """A notification, or the reply to a request of the server's or of ours."""
        method, cancelled = message.get("method"), _params(message).get("requestId")
        if method == "tools/call":
            self._warn("Dropped a tools/call that has no id.")
        elif str(message.get("id")).startswith(questions.OURS):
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

    def _serve(self, request_id: object, call: Call) -> Callable[[], None]:
        """Returns how to reply, as `submit` wants."""
        try:
            reply = call.reply()
        except BaseException as error:
            self._warn(f"A call failed inside the proxy: {describe(error)}.")
            text = f"tenterhook proxy: the call failed with {type(error).__name__}."
            reply = {"error": {"code": wire.INTERNAL_ERROR, "message": text}}
        return lambda: self._reply(request_id, call, reply)

    def _reply(self, request_id: object, call: Call, reply: Json) -> None:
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
                    self._fail(None if message.is_request else message.id, problem)
                elif "method" in message and not message.keys() & {"result", "error"}:
                    self._client.send(message)
                else:
                    self._take_reply(message)
        finally:
            self._lose_server()

    def _take_reply(self, reply: Json) -> None:
        """The reply to a cancelled call is dropped, since no hook would see it."""
        reply_id = reply.get("id")
        if (call := self._calls.get(reply_id)) is not None:
            call.from_server.put(reply)
        elif (method := self._others.pop(reply_id, None)) is not None:
            if method == "tools/list":
                with suppress(LookupError, TypeError, AttributeError):  # the client will say what is wrong
                    tools = reply["result"]["tools"]
                    self._session.output_schemas |= {tool["name"]: tool.get("outputSchema") for tool in tools}
            self._client.send(reply)
        elif reply_id is None:
            self._warn("The server sent a reply that names no request.")

    def _fail(self, request_id: object, problem: str) -> None:
        if (call := self._calls.get(request_id)) is not None:
            call.from_server.put(ToolError(problem, error_type="server_error"))
        elif self._others.pop(request_id, None) is not None:
            self._client.refuse(request_id, wire.INTERNAL_ERROR, problem)

    def _lose_server(self) -> None:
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


def _params(message: Json) -> Json:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def _why_unjudgeable(params: Json) -> str | None:
    if not isinstance(params.get("name"), str) or not isinstance(params.get("arguments"), dict | None):
        return "tools/call needs a name, and its arguments as an object."
    if params.get("task") is not None:
        return "a call cannot run as a task, since no hook would see its result."
    return None


def _start(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
