"""Takes each call through the hooks before it, any question, the server and the hooks after it."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from tenterhook import Hooks, Note, Outcome, PostToolUse, PreToolUse, ToolError, ToolReply, printable

from .screening import ServerReply, refusal, screen
from .wire import Json, Peer, error_reply, params_of

TOOL_CALL = "tools/call"
JUDGED_METHODS = (TOOL_CALL, "resources/read", "prompts/get")
KEY_PREFIX = "tenterhook-"  # starts each request id and request state that we make
_PAUSE_SECONDS = 3600
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"  # in each request, from protocol 2026-07-28
_RETRY_FIELDS = ("requestState", "inputResponses")
_PROTOCOL_FIELDS = ("_meta", *_RETRY_FIELDS)
# A required field, since a client may accept an empty form by itself.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this call"}},
    "required": ["approve"],
}

Exchange = Callable[[Json], Json]  # sends a call with these arguments, and returns the response


@dataclass(frozen=True)
class _PausedCall:
    """A call that the client will make again, with the answers to our question or to the server's."""

    event: PreToolUse
    outcome: Outcome
    server_state: str | None = None
    since: float = field(default_factory=time.monotonic)


class _PausedCalls:
    """Holds paused calls. The client gets only a key, which works once, and only for the same call."""

    def __init__(self) -> None:
        self._calls: dict[str, _PausedCall] = {}
        self._lock = threading.Lock()

    def keep(self, paused: _PausedCall) -> str:
        with self._lock:
            self._calls[key := _new_key()] = paused
        return key

    def take(self, key: str, event: PreToolUse) -> _PausedCall | None:
        with self._lock:
            paused = self._calls.get(key)
            if paused is None or _identity(paused.event) != _identity(event):
                return None
            return self._calls.pop(key)

    def take_older_than(self, seconds: float) -> list[_PausedCall]:
        with self._lock:
            old = [key for key, paused in self._calls.items() if paused.since <= time.monotonic() - seconds]
            return [self._calls.pop(key) for key in old]


@dataclass
class ProxySession:
    """Holds what all the calls of one proxy share, and puts the server's messages to the hooks."""

    hooks: Hooks
    notify: Callable[[Note], object]
    client: Peer
    server: Peer
    server_name: str
    fields: Json
    """Those of every event."""
    capabilities: Any = None
    """The client's, if it gave them once, in `initialize`."""
    output_schemas: Json = field(default_factory=dict)
    pauses: _PausedCalls = field(default_factory=_PausedCalls)
    tasks: dict[str, tuple[PreToolUse, Outcome]] = field(default_factory=dict)
    """The call behind each task, and its verdict."""

    def __post_init__(self) -> None:
        self._rewriters = self.hooks.only("rewrite_output")
        self._observers = self.hooks.only("observe")

    def event_for(self, name: str, arguments: Json, use_id: str = "") -> PreToolUse:
        tool_name = f"mcp__{self.server_name}__{name}"
        return PreToolUse(**self.fields, tool_name=tool_name, tool_input=arguments, tool_use_id=use_id)

    def screen(self, body: Json, source: PreToolUse, known: Collection[object] = ()) -> None:
        """Let the plugins rewrite, in place, what is not a tool's own result."""

        def rewrite(text: str) -> str:
            call = {name: getattr(source, name) for name in ("tool_name", "tool_input", "tool_use_id")}
            event = PostToolUse(**self.fields, **call, tool_response=text)
            return self._rewriters.dispatch(event, notify=self.notify).output or ""

        if self.hooks.implements("rewrite_output"):
            screen(body, rewrite, known)

    def screen_message(self, message: Json, request: Json) -> None:
        """Screen a response to `request`, or a request or notification, which is its own `request`."""
        member = next((key for key in ("params", "result", "error") if key in message), None)
        if member is None:
            return
        asked = params_of(request) if request is not message else {}
        content = message[member] if isinstance(message[member], dict) else {}
        task = self.tasks.get(str(asked.get("taskId", content.get("taskId"))))
        source = task[0] if task else self.event_for(str(request["method"]), asked)
        finished: Json = {}
        if task:  # its result goes through the hooks of the tool that was called
            ending = {key: content.pop(key) for key in ("result", "error") if content.get(key)}
            if ending:
                finished = self.run_tool(*task, lambda _: ending)
        body: Json = {member: message[member]}
        self.screen(body, source, list(asked.values()))
        message.update(body)
        content.update(finished)

    def run_tool(self, event: PreToolUse, before: Outcome, exchange: Exchange) -> Json:
        """Get the server's response from `exchange`, and take it through the hooks after a tool."""
        returned: list[ServerReply] = []

        def call_server(arguments: Json) -> Any:
            returned.append(ServerReply(exchange(arguments)))
            return returned[0].response()

        reply = self.hooks.call_tool(event, call_server, resume=before, notify=self.notify)
        if not returned:
            return {"result": refusal(reply.text)}
        self.screen(extras := returned[0].extras(), event)
        return returned[0].reply_for_client(reply, self.output_schemas.get(event.tool_name), extras)

    def fetch(self, request: Json, event: PreToolUse, before: Outcome, exchange: Exchange) -> Json:
        """Get a resource or a prompt from `exchange`, screen it, and show it to the observers."""
        message: Json = {}

        def call_server(arguments: Json) -> Any:
            response = exchange(arguments)
            self.screen_message(response, request)
            message.update(response)
            if "error" in response:
                raise ToolError(json.dumps(response["error"], ensure_ascii=False))
            return response["result"]

        reply = self._observers.call_tool(event, call_server, resume=before, notify=self.notify)
        return message or error_reply(reply.output)

    def settle(self, event: PreToolUse, question: Outcome, answer: bool | None) -> Outcome:
        ask = None if answer is None else lambda _: answer
        return self.hooks.dispatch(event, resume=question, ask=ask, notify=self.notify)

    def expire_pauses(self, older_than: float) -> None:
        """Settle old questions as unanswered, so that observers hear of them."""
        for paused in self.pauses.take_older_than(older_than):
            if paused.outcome.decision == "ask":
                self.settle(paused.event, paused.outcome, None)


class _Pause(BaseException):
    """Carries a question or a task past the kernel, which takes an `Exception` for a tool's failure."""

    def __init__(self, value: Any) -> None:
        self.value = value


class ProxiedCall:
    """Serves one judged request, on a thread of its own. The relay's threads deliver what it waits for."""

    def __init__(self, session: ProxySession, request: Json) -> None:
        self._session, self._request, self._params = session, request, dict(params_of(request))
        meta = self._params.get("_meta")
        self._meta: Json = meta if isinstance(meta, dict) else {}
        self._answers_by_retry = _CAPABILITIES in self._meta
        use_id = self._meta.get("claudecode/toolUseId") or self._meta.get("callId") or request["id"]
        self._is_tool = request["method"] == TOOL_CALL
        if self._is_tool:
            name, arguments = self._params["name"], self._params.get("arguments") or {}
        else:
            name = request["method"]
            arguments = {
                key: self._params.pop(key) for key in params_of(request) if key not in _PROTOCOL_FIELDS
            }
        self._event = session.event_for(name, arguments, str(use_id))
        self.question_id = _new_key()
        self.from_client: SimpleQueue[Json] = SimpleQueue()
        self.from_server: SimpleQueue[Json | ToolError] = SimpleQueue()
        self.is_cancelled = self.awaits_response = False
        self.sent = threading.Event()
        self._sending = threading.Lock()  # so that a cancellation never overtakes its call

    def cancel(self, notification: Json) -> None:
        with self._sending:
            self.is_cancelled = True
            if self.sent.is_set():
                self._session.server.send(notification)
        self.from_client.put({})
        self.from_server.put(ToolError("The client cancelled the call.", error_type="interrupt"))

    def reply(self) -> Json:
        self._session.expire_pauses(_PAUSE_SECONDS)
        before = self._resumed()
        if before is None:
            try:
                before = self._session.hooks.dispatch(self._event, ask=_pause, notify=self._session.notify)
            except _Pause as pause:
                can_ask = _shows_forms(self._meta.get(_CAPABILITIES, self._session.capabilities))
                if can_ask and self._answers_by_retry:
                    asking = {"inputRequests": {"tenterhook": _elicitation(pause.value)}}
                    return self._input_required(asking, _PausedCall(self._event, pause.value))
                answer = self._ask(pause.value) if can_ask else None
                before = self._session.settle(self._event, pause.value, answer)
        reply = self._refuse(ToolReply(before=before).text) if before.blocked else self._run(before)
        if self._answers_by_retry and isinstance(reply.get("result"), dict):
            reply["result"].setdefault("resultType", "complete")
        return reply

    def _resumed(self) -> Outcome | None:
        """Return the settled outcome, if this is the repeat of a paused call."""
        key = self._params.get("requestState")
        if not (isinstance(key, str) and key.startswith(KEY_PREFIX)):
            return None
        _, responses = (self._params.pop(name, None) for name in _RETRY_FIELDS)
        if (paused := self._session.pauses.take(key, self._event)) is None:
            return None
        self._event = paused.event
        if paused.outcome.decision == "ask":
            ours = responses.get("tenterhook") if isinstance(responses, dict) else None
            return self._session.settle(self._event, paused.outcome, _answer_in(ours))
        for_server = zip(_RETRY_FIELDS, (paused.server_state, responses), strict=True)
        self._params.update({name: value for name, value in for_server if value is not None})
        return self._session.settle(self._event, paused.outcome, None)  # the gates judge it again

    def _ask(self, question: Outcome) -> bool | None:
        if self.is_cancelled:
            return None
        self._session.client.send({"id": self.question_id, **_elicitation(question)})
        if not (response := self.from_client.get()):
            withdrawal = {"method": "notifications/cancelled", "params": {"requestId": self.question_id}}
            self._session.client.send(withdrawal)
        return _answer_in(response.get("result"))

    def _refuse(self, text: str) -> Json:
        return {"result": refusal(text)} if self._is_tool else error_reply(text)

    def _run(self, before: Outcome) -> Json:
        try:
            if self._is_tool:
                return self._session.run_tool(self._event, before, self._exchange)
            return self._session.fetch(self._request, self._event, before, self._exchange)
        except _Pause as pause:
            result: Json = pause.value
        self._session.screen(result, self._event)
        if result["resultType"] == "task":
            self._session.tasks[str(result.get("taskId"))] = self._event, before
            return {"result": result}
        # The server asks too, and our verdict travels with its state.
        asking: Json = {key: result[key] for key in ("inputRequests", "_meta") if key in result}
        return self._input_required(asking, _PausedCall(self._event, before, result.get("requestState")))

    def _exchange(self, arguments: Json) -> Json:
        with self._sending:
            with suppress(Empty):  # it was cancelled, or the server has ended
                if isinstance(failure := self.from_server.get_nowait(), ToolError):
                    raise failure
            if self.is_cancelled:
                raise ToolError("The client cancelled the call.", error_type="interrupt")
            if not self._is_tool:
                self._params |= arguments
            elif arguments or "arguments" in self._params:
                self._params["arguments"] = arguments
            self.awaits_response = True
            self._session.server.send({**self._request, "params": self._params})
            self.sent.set()
        if isinstance(message := self.from_server.get(), ToolError):
            raise ToolError(f"{message} The call may have run.", error_type=message.error_type)
        result = message.get("result")
        if isinstance(result, dict) and result.get("resultType") in ("input_required", "task"):
            raise _Pause(result)
        return message

    def _input_required(self, asking: Json, paused: _PausedCall) -> Json:
        key = self._session.pauses.keep(paused)
        return {"result": {**asking, "resultType": "input_required", "requestState": key}}


def _pause(question: Outcome) -> NoReturn:
    raise _Pause(question)


def _identity(event: PreToolUse) -> str:
    return json.dumps([event.tool_name, event.tool_input], sort_keys=True)


def _new_key() -> str:
    return KEY_PREFIX + secrets.token_hex(16)


def _shows_forms(capabilities: Any) -> bool:
    modes = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    return isinstance(modes, dict) and (not modes or "form" in modes)


def _elicitation(question: Outcome) -> Json:
    call = json.dumps(question.tool_input, ensure_ascii=False, indent=2)
    message = printable(f"{question.plugin}: {question.reason}\n\n{question.tool_name} {call}")
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": _FORM}}


def _answer_in(result: Any) -> bool | None:
    """Return the person's answer, or None if nobody gave one, as when a headless client cancels."""
    action = result.get("action") if isinstance(result, dict) else None
    if action == "accept" and isinstance(content := result.get("content"), dict):
        approve = content.get("approve")
        return approve if isinstance(approve, bool) else None
    return False if action == "decline" else None
