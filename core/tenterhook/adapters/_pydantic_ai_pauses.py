"""What must outlive a Pydantic AI run that ends to wait for approval.

It is kept in the session's state. The message history would travel further, but a chat frontend can
write that, and whoever can write a paused call can run it without the gates.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart

from tenterhook import Event, Hooks, Outcome, SessionStart, hookimpl
from tenterhook.adapters._call import Call, Json, pack, unpack
from tenterhook.adapters._guard import Session


@dataclass
class Paused:
    name: str
    arguments: Json
    """Before rewrites."""
    outcome: Outcome
    """An open question, or a settled outcome if the tool itself paused."""


class Pauses:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.calls: dict[str, Paused] = {}
        self.edited: set[str] = set()
        self.continued = False
        """A stop hook has sent the agent back to work on this prompt."""

    def note_edit(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        """By identity, since an edit that undoes a rewrite is equal to the model's own arguments."""
        replies = (message for message in ctx.messages if isinstance(message, ModelResponse))
        if not any(part.args is call.args for reply in replies for part in reply.tool_calls):
            self.edited.add(call.tool_call_id)

    async def close(self) -> None:
        """A call that the person refused never comes back to us, but observers must hear of it."""
        while self.calls:
            call_id, paused = self.calls.popitem()
            if paused.outcome.decision == "ask":
                await self._call(call_id, paused).settle(paused.outcome, False)

    async def save(self, requests: DeferredToolRequests) -> DeferredToolRequests:
        """Keep the paused calls, and return the requests with the arguments that would really run."""
        calls, final = {}, {}
        for part in (*requests.approvals, *requests.calls):
            if paused := self.calls.pop(call_id := part.tool_call_id, None):
                calls[call_id] = {"name": paused.name, "arguments": paused.arguments, **pack(paused.outcome)}
                final[call_id] = self._call(call_id, paused).arguments(paused.outcome)
        await self.close()
        await self._state(continued=self.continued, calls=calls)

        def shown(parts: list[ToolCallPart]) -> list[ToolCallPart]:
            return [replace(part, args=final.get(part.tool_call_id, part.args)) for part in parts]

        return replace(
            requests,
            approvals=shown(requests.approvals),
            calls=shown(requests.calls),
            validated_args={**requests.validated_args, **final},
        )

    async def load(self, history: list[ModelMessage]) -> None:
        """Take up the calls that the history leaves open."""
        answered: set[str] = set()
        for message in reversed(history):
            if isinstance(message, ModelResponse):
                waiting = {part.tool_call_id for part in message.tool_calls} - answered
                break
            answered.update(part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart))
        else:
            return
        stored = await self._state() if waiting else {}
        self.continued = stored.get("continued", False)
        for call_id, data in stored.get("calls", {}).items():
            if call_id in waiting:
                self.calls[call_id] = Paused(data["name"], data["arguments"], unpack(data))

    def _call(self, call_id: str, paused: Paused) -> Call:
        return Call(self._session, paused.name, paused.arguments, call_id)

    async def _state(self, **changes: Any) -> Json:
        """A plugin's state is already locked, versioned, private and tidied away in time."""
        stored: Json = {}

        @hookimpl(specname="session_start")
        def paused_calls(event: Event) -> None:
            with event.state() as state:
                state.update(changes)
                stored.update(state)

        event = SessionStart(session_id=self._session.fields["session_id"])
        await Hooks([paused_calls]).adispatch(event, notify=self._session.guard.notify)
        return stored
