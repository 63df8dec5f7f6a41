"""What must outlive a Pydantic AI run that ends to wait for approval.

The verdict goes to the store, since a chat frontend can write the history. The history gets the arguments
that the person is shown, so a process without that store judges those afresh, and never the model's.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart

from tenterhook import TenterhookError
from tenterhook.adapters._pydantic_ai_history import carry, digest, marks_in, open_calls, with_arguments
from tenterhook.adapters._pydantic_ai_state import RunState
from tenterhook.adapters._shared import Json, question_about
from tenterhook.hosts.frameworks import Call, Paused, keep_paused, take_paused

OWNER = "paused_calls"


class Pauses:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._calls: dict[str, Paused] = {}
        self._carried: dict[str, Json] = {}
        self._rumoured: dict[str, Paused] = {}
        """Questions that only the history tells of. They serve to record a refusal, and for nothing else."""
        self.edited: set[str] = set()
        self.continued = False
        """A stop hook has sent the agent back to work on this prompt."""

    def note_edit(self, ctx: RunContext[Any], call: ToolCallPart) -> None:
        """By identity, since an edit that undoes a rewrite is equal to the model's own arguments."""
        replies = (message for message in ctx.messages if isinstance(message, ModelResponse))
        if not any(part.args is call.args for reply in replies for part in reply.tool_calls):
            self.edited.add(call.tool_call_id)

    def pause(self, call_id: str, paused: Paused, given: Json, shown: Json) -> None:
        """What no rewrite touched travels as it was written: a `SecretStr` is shown only as stars."""
        execution = self._run.executions.get(call_id)
        written = execution.part.args_as_dict() if execution else given
        kept = {name: value for name, value in written.items() if name in shown or name not in given}
        changed = {name: value for name, value in shown.items() if name not in given or value != given[name]}
        self._calls[call_id], self._carried[call_id] = paused, {**kept, **changed}

    def resume(self, call_id: str) -> Paused | None:
        self._rumoured.pop(call_id, None)
        return self._calls.pop(call_id, None)

    async def close(self) -> None:
        """A call that the person refused never comes back to us, but observers must hear of it."""
        refused, self._calls, self._rumoured = self._rumoured | self._calls, {}, {}
        for call_id, paused in refused.items():
            if paused.outcome.decision == "ask":
                await self._call(call_id, paused).settle(paused.outcome, False)

    def shown(self, requests: DeferredToolRequests) -> DeferredToolRequests:
        """The requests, with the arguments that would really run."""
        waiting = [part.tool_call_id for part in (*requests.approvals, *requests.calls)]
        calls = {call_id: self._calls[call_id] for call_id in waiting if call_id in self._calls}
        final = {key: self._call(key, paused).arguments(paused.outcome) for key, paused in calls.items()}
        return replace(
            requests,
            approvals=with_arguments(requests.approvals, final),
            calls=with_arguments(requests.calls, final),
            validated_args={**requests.validated_args, **final},
        )

    async def save(self, requests: DeferredToolRequests, history: list[ModelMessage]) -> DeferredToolRequests:
        """Keep the paused calls, and return the requests to show."""
        shown = self.shown(requests)
        waiting = [part.tool_call_id for part in (*requests.approvals, *requests.calls)]
        calls = {call_id: self._calls.pop(call_id) for call_id in waiting if call_id in self._calls}
        await self.close()
        await keep_paused(self._run.session, calls)
        with suppress(OSError, TenterhookError):  # reported just now
            async with self._run.session.state(OWNER) as state:
                state["continued"] = self.continued
        carry(history, calls, self._carried)
        return shown

    async def load(self, history: list[ModelMessage]) -> None:
        """Take up the calls that the history leaves open."""
        waiting = open_calls(history)
        if not waiting:
            return
        self._run.deferred.update(waiting)
        self._calls = await take_paused(self._run.session, *waiting)
        with suppress(OSError, TenterhookError):  # reported just now
            async with self._run.session.state(OWNER) as state:
                self.continued = state.get("continued", False)
        for call_id, mark in marks_in(history).items():
            if call_id not in waiting:
                continue
            part, stored = waiting[call_id], self._calls.get(call_id)
            if stored is not None and mark.get("digest") != digest(stored.outcome):
                del self._calls[call_id]  # another process has since shown the person something else
            if isinstance(plugin := mark.get("plugin"), str):
                self._rumoured[call_id] = self._question(part, plugin, str(mark.get("reason")))

    def _question(self, part: ToolCallPart, plugin: str, reason: str) -> Paused:
        names, shown = self._run.session.guard.names(part.tool_name), part.args_as_dict()
        question = question_about(names, shown, plugin, reason)
        return Paused(part.tool_name, shown, question)

    def _call(self, call_id: str, paused: Paused) -> Call:
        return Call(self._run.session, paused.name, paused.arguments, call_id)
