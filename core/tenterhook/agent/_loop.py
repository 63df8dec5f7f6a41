"""The agent loop. It fires hooks and obeys them; every policy lives in a plugin."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from tenterhook import Hooks, Note, Outcome, PreToolUse, Stop, ToolError, UserPromptSubmit
from tenterhook._engine.blocking import resolve
from tenterhook.agent._model import ModelError, ModelReply
from tenterhook.agent._session import AgentSession
from tenterhook.agent._tools import INTERRUPTED, InterruptedToolError
from tenterhook.agent._transcript import Json

if TYPE_CHECKING:
    import anthropic

Ask = Callable[[Outcome], bool | str]

_CUT_OFF = "Not run: the reply hit max_tokens, so this call may be incomplete. Work in smaller steps."
MAX_INCOMPLETE_REPLIES = 4  # paused or cut-off replies in a row
_ENDINGS = {
    "max_tokens": "The reply was cut off at max_tokens. Ask for less, or raise it under [agent].",
    "pause_turn": "The model kept pausing without finishing.",
    "refusal": "The model refused to go on.",
    "model_context_window_exceeded": "The model's context window is full. Start a new session.",
}


def approve_all(outcome: Outcome) -> bool:
    """Approve every call. With this as `ask`, no notification says that the agent is waiting."""
    return True


@dataclass(frozen=True)
class Result:
    """How one prompt ended."""

    text: str
    """The model's answer, or as much of one as there is."""
    reason: str | None = None
    """Why the work is unfinished."""

    @property
    def finished(self) -> bool:
        return self.reason is None


class Agent:
    """One conversation with a model, whose prompts, tool calls and stops all pass through `hooks`.

    :param client: By default, one made from the ANTHROPIC_ environment variables.
    :param model: By default ANTHROPIC_MODEL, or else the config's.
    :param resume: The `session_id` of an earlier conversation to carry on.
    :param metadata: A JSON dict that every event carries, such as the tenant and the user.
    :param ask: Approves a call by returning True. A string refuses it, and the model reads those words.
        Without `ask`, every question is refused.
    :param notify: Gets each notice and error, from plugins and from the agent.
    :param on_event: Gets each transcript record, and the progress between them.
    :param limits: `max_tokens`, `max_turns`, `command_timeout` or `max_output`, in place of the config's.
    """

    def __init__(
        self,
        hooks: Hooks,
        *,
        client: anthropic.Anthropic | None = None,
        model: str | None = None,
        cwd: str | os.PathLike[str] = ".",
        permission_mode: str = "default",
        resume: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        ask: Ask | None = None,
        notify: Callable[[Note], object] | None = None,
        on_event: Callable[[Json], object] | None = None,
        **limits: float,
    ) -> None:
        self._hooks, self._ask = hooks, ask
        self._session = AgentSession(
            hooks,
            client=client,
            model=model,
            cwd=cwd,
            permission_mode=permission_mode,
            resume=resume,
            metadata=metadata or {},
            notify=notify or (lambda note: None),
            emit=on_event or (lambda event: None),
            limits=limits,
        )
        self._transcript = self._session.transcript

    @property
    def session_id(self) -> str:
        return self._transcript.session_id

    def run(self, prompt: str) -> Result:
        """Work on one prompt. After a KeyboardInterrupt, which propagates, the agent can be run again."""
        if not prompt.strip():
            return Result("", "The prompt is empty.")
        try:
            self._session.start()
            outcome = self._session.fire(UserPromptSubmit, prompt=prompt)
            if outcome.blocked:
                return Result("", f"The prompt was rejected by {outcome.plugin}: {outcome.reason}")
            if not outcome.prompt or outcome.prompt.isspace():
                return Result("", "A hook left the prompt empty.")
            self._session.say(outcome.prompt, source="prompt")
            return self._work()
        except ModelError as error:
            return Result("", str(error))
        except BaseException:
            self._transcript.close_calls(INTERRUPTED)
            raise

    def close(self) -> None:
        """Fire SessionEnd, and end whatever commands left running."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(self) -> Result:
        """Call the model and its tools in turn, until it stops or a limit is reached."""
        continued, incomplete, paused, limit = False, 0, "", self._session.limits.max_turns
        for _ in range(limit):
            reply = self._session.next_reply()
            text, paused = paused + reply.text, ""
            incomplete = incomplete + 1 if reply.stop_reason in ("pause_turn", "max_tokens") else 0
            match reply.stop_reason:
                case "tool_use" | "max_tokens" if reply.calls and incomplete < MAX_INCOMPLETE_REPLIES:
                    if reason := self._call_tools(reply):
                        return Result("", reason)
                case "pause_turn" if not reply.calls and incomplete < MAX_INCOMPLETE_REPLIES:
                    paused = text
                case "end_turn" | "stop_sequence" if not reply.calls:
                    outcome = self._session.fire(
                        Stop,
                        stop_hook_active=continued,
                        last_assistant_message=text,
                        messages=self._transcript.messages,
                    )
                    if outcome.halt:
                        return Result(text, f"{outcome.plugin} is not satisfied: {outcome.reason}")
                    if not outcome.blocked:
                        return Result(text)
                    continued = True
                    self._session.say(outcome.reason or "", source="stop")
                case other:
                    self._transcript.close_calls(f"Not run: the reply ended with {other}.")
                    reason = _ENDINGS.get(other, f"The reply ended unexpectedly, with {other}.")
                    return Result("" if reply.calls else text, f"{reason} {reply.explanation}".strip())
        return Result("", f"Stopped after {limit} turns. To allow more, raise max_turns under [agent].")

    def _call_tools(self, reply: ModelReply) -> str | None:
        """Answer each call in order. Returns a reason if a plugin ends the turn."""
        for block in reply.calls:
            call = _ToolUse(self._session, block, self._ask, cut_off=reply.stop_reason == "max_tokens")
            if halt := call.answer(self._hooks):
                self._transcript.close_calls("Not run: a hook ended the turn.")
                return f"{halt.plugin} ended the turn: {halt.reason}"
        return None


class _ToolUse:
    """One of the model's tool calls, from its input to its result in the transcript."""

    def __init__(self, session: AgentSession, block: Json, ask: Ask | None, *, cut_off: bool) -> None:
        self._session, self._ask_person, self._cut_off = session, ask, cut_off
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
            ask=self._ask if self._ask_person else None,
            notify=session.notify,
        )
        text = session.tools.for_model(self._name, reply)
        if words := session.screen_refusal(self._words):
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
        assert self._ask_person is not None
        if self._ask_person is not approve_all:
            self._session.announce_question(f"The agent needs your permission to use {self._name}.")
        answer = resolve(self._ask_person(outcome))
        if isinstance(answer, str):
            self._words = answer
        return answer is True

    def _run(self, tool_input: Json) -> object:
        try:
            return self._session.tools.call(self._name, tool_input)
        except InterruptedToolError as error:
            self._interruption = error.signal
            raise
