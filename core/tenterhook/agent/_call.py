"""One of the model's tool calls, from its input to the result in the transcript."""

from __future__ import annotations

from collections.abc import Callable

from tenterhook import Hooks, Outcome, PreToolUse, ToolError
from tenterhook._engine.blocking import resolve
from tenterhook.agent._builtins import InterruptedToolError
from tenterhook.agent._session import Session
from tenterhook.agent._transcript import Json

Ask = Callable[[Outcome], bool | str]

_CUT_OFF = "Not run: the reply hit max_tokens, so this call may be incomplete. Work in smaller steps."


def approve_all(outcome: Outcome) -> bool:
    """The `ask` for which nobody is kept waiting."""
    return True


class Call:
    def __init__(self, session: Session, block: Json, ask: Ask | None, *, cut_off: bool) -> None:
        self._session, self._person, self._cut_off = session, ask, cut_off
        self._id, self._name = block["id"], block["name"]
        self._input = session.tools.normalise(self._name, block["input"])
        self._words = ""  # with which the person refused
        self._interruption: KeyboardInterrupt | None = None

    def answer(self, hooks: Hooks) -> Outcome | None:
        """Take the call through the hooks and the tool. Returns the outcome that ends the turn, if any."""
        session = self._session
        session.emit({"type": "tool", "id": self._id, "name": self._name, "input": self._input})
        reply = hooks.call_tool(
            PreToolUse(tool_name=self._name, tool_input=self._input, tool_use_id=self._id, **session.fields),
            self._run,
            validate=self._validate,
            ask=self._ask if self._person else None,
            notify=session.notify,
        )
        text = session.tools.for_model(self._name, reply)
        if words := session.pass_on(self._words):
            text += f"\n\nThe user said: {words}"
        session.transcript.add_result(self._id, text, reply.is_error)
        if self._interruption is not None:
            session.transcript.close_calls()
            raise self._interruption
        return next((outcome for outcome in (reply.before, reply.after) if outcome and outcome.halt), None)

    def _validate(self, tool_input: Json) -> None:
        if self._cut_off:  # half a call can still satisfy its schema
            raise ToolError(_CUT_OFF, error_type="invalid_input")
        self._session.tools.validate(self._name, tool_input)

    def _ask(self, outcome: Outcome) -> bool:
        assert self._person is not None
        if self._person is not approve_all:
            self._session.call_the_person(f"The agent needs your permission to use {self._name}.")
        answer = resolve(self._person(outcome))
        if isinstance(answer, str):
            self._words = answer
        return answer is True

    def _run(self, tool_input: Json) -> object:
        try:
            return self._session.tools.call(self._name, tool_input)
        except InterruptedToolError as error:
            self._interruption = error.signal
            raise
