"""One `tools/call`: the hooks before it, any question, the server, and the hooks after it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from tenterhook._errors import ToolError
from tenterhook._hooks import Hooks
from tenterhook._model.events import PreToolUse
from tenterhook._model.outcome import Note, Outcome, ToolReply
from tenterhook._proxy import questions
from tenterhook._proxy.questions import Paused, Pauses
from tenterhook._proxy.results import Returned, refusal
from tenterhook._proxy.wire import Json, Peer

_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"  # in each request, from protocol 2026-07-28
_RETRY_FIELDS = ("requestState", "inputResponses")


@dataclass
class Session:
    """What all the calls of one proxy share."""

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
    pauses: Pauses = field(default_factory=Pauses)

    def settle(self, event: PreToolUse, question: Outcome, answer: bool | None) -> Outcome:
        ask = None if answer is None else lambda _: answer
        return self.hooks.dispatch(event, resume=question, ask=ask, notify=self.notify)

    def give_up_on_pauses(self, older_than: float) -> None:
        """Observers hear of a question that was never answered."""
        for paused in self.pauses.take_older_than(older_than):
            self.settle(paused.event, paused.outcome, None)


class _Pause(BaseException):
    """Carries a question out through the kernel, which would take an `Exception` for a tool's failure."""

    def __init__(self, cargo: Any) -> None:
        self.cargo = cargo


class Call:
    """`reply` runs on a thread of its own. The relay's threads deliver what it waits for."""

    def __init__(self, session: Session, request: Json) -> None:
        self._session, self._request, self._params = session, request, dict(request["params"])
        meta = self._params.get("_meta")
        self._meta: Json = meta if isinstance(meta, dict) else {}
        self._retries = _CAPABILITIES in self._meta  # it answers a question by making the call again
        self._event = PreToolUse(
            **session.fields,
            tool_name=f"mcp__{session.server_name}__{self._params['name']}",
            tool_input=self._params.get("arguments") or {},
            tool_use_id=str(
                self._meta.get("claudecode/toolUseId") or self._meta.get("callId") or request["id"]
            ),
        )
        self.question_id = questions.new_key()
        self.from_client: SimpleQueue[Json] = SimpleQueue()
        self.from_server: SimpleQueue[Json | ToolError] = SimpleQueue()
        self.is_cancelled = False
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
        self._session.give_up_on_pauses(questions.KEEP_SECONDS)
        before = self._resumed()
        if before is None:
            try:
                before = self._session.hooks.dispatch(self._event, ask=_pause, notify=self._session.notify)
            except _Pause as pause:
                can_ask = questions.shows_forms(self._meta.get(_CAPABILITIES, self._session.capabilities))
                if can_ask and self._retries:
                    asking = {"inputRequests": {"tenterhook": questions.elicitation(pause.cargo)}}
                    return self._input_required(asking, Paused(self._event, pause.cargo))
                answer = self._ask(pause.cargo) if can_ask else None
                before = self._session.settle(self._event, pause.cargo, answer)
        return self._refused(ToolReply(before=before)) if before.blocked else self._run(before)

    def _resumed(self) -> Outcome | None:
        """The settled outcome, if this is the repeat of a call that we hold."""
        key = self._params.get("requestState")
        if not (isinstance(key, str) and key.startswith(questions.OURS)):
            return None
        _, responses = (self._params.pop(name, None) for name in _RETRY_FIELDS)
        if (paused := self._session.pauses.take(key, self._event)) is None:
            return None
        self._event = paused.event
        if paused.outcome.decision == "ask":
            ours = responses.get("tenterhook") if isinstance(responses, dict) else None
            return self._session.settle(self._event, paused.outcome, questions.answer_in(ours))
        for_server = zip(_RETRY_FIELDS, (paused.server_state, responses), strict=True)
        self._params.update({name: value for name, value in for_server if value is not None})
        return paused.outcome

    def _ask(self, question: Outcome) -> bool | None:
        if self.is_cancelled:
            return None
        self._session.client.send({"id": self.question_id, **questions.elicitation(question)})
        if not (response := self.from_client.get()):
            withdrawal = {"method": "notifications/cancelled", "params": {"requestId": self.question_id}}
            self._session.client.send(withdrawal)
        return questions.answer_in(response.get("result"))

    def _run(self, before: Outcome) -> Json:
        returned: list[Returned] = []

        def call_server(arguments: Json) -> Any:
            message = self._exchange(arguments)
            result = message.get("result")
            if isinstance(result, dict) and result.get("resultType") == "input_required":
                raise _Pause(result)
            returned.append(Returned(message))
            return returned[0].response()

        session = self._session
        try:
            reply = session.hooks.call_tool(self._event, call_server, resume=before, notify=session.notify)
        except _Pause as pause:  # the server asks too; our verdict travels with its state
            asking = {key: pause.cargo[key] for key in ("inputRequests", "_meta") if key in pause.cargo}
            return self._input_required(asking, Paused(self._event, before, pause.cargo.get("requestState")))
        if not returned:
            return self._refused(reply)
        return returned[0].reply_for_client(reply, session.output_schemas.get(self._params["name"]))

    def _exchange(self, arguments: Json) -> Json:
        with self._sending:
            with suppress(Empty):  # it was cancelled, or the server has ended
                if isinstance(failure := self.from_server.get_nowait(), ToolError):
                    raise failure
            if self.is_cancelled:
                raise ToolError("The client cancelled the call.", error_type="interrupt")
            if arguments or "arguments" in self._params:
                self._params["arguments"] = arguments
            self._session.server.send({**self._request, "params": self._params})
            self.sent.set()
        if isinstance(message := self.from_server.get(), ToolError):
            raise ToolError(f"{message} The call may have run.", error_type=message.error_type)
        return message

    def _input_required(self, asking: Json, paused: Paused) -> Json:
        key = self._session.pauses.keep(paused)
        return {"result": {**asking, "resultType": "input_required", "requestState": key}}

    def _refused(self, reply: ToolReply) -> Json:
        return {"result": refusal(reply.text) | ({"resultType": "complete"} if self._retries else {})}


def _pause(question: Outcome) -> NoReturn:
    raise _Pause(question)
