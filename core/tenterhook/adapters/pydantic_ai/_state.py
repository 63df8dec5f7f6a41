"""What must outlive a Pydantic AI run that ends to wait for approval.

The verdict goes to the store, since a chat frontend can write the history. The history gets the arguments
that the person is shown, so a process without that store judges those afresh, and never the model's.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart

from tenterhook import Outcome, TenterhookError, ToolReply
from tenterhook.adapters._shared import Json, question_about, stopped_as
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Call, Paused, Session, keep_paused, take_paused

# What the parts of one Pydantic AI run share.


class StoppedError(frameworks.StoppedError, AgentRunError):
    """A plugin rejected the prompt or ended the turn, so the run has no output of the type it promised."""


def as_run_error() -> AbstractContextManager[None]:
    """An `AgentRunError` gets the conversation so far, with which the app can go on."""
    return stopped_as(StoppedError)


@dataclass
class Execution:
    """A call, from the outermost of our hooks to the innermost."""

    part: ToolCallPart
    failure: tuple[Call, ToolReply, Exception] | None = None
    """The tool raised this, and other capabilities may yet recover."""


@dataclass
class RunState:
    session: Session = field(init=False)
    """Made as the run begins, when its context is complete."""
    executions: dict[str | None, Execution] = field(default_factory=dict)
    deferred: set[str] = field(default_factory=set)
    """Calls whose results, if they get any, will come from the app and not through our toolset."""
    halt: frameworks.StoppedError | None = None

    def note_halt(self, call: Call) -> None:
        self.halt = self.halt or call.halt

    def end_if_halted(self) -> None:
        if self.halt is not None:
            with as_run_error():
                raise self.halt


# What a Pydantic AI history carries of a paused call. A frontend can write it, so none of it is a verdict.
#
# The call itself has the arguments that the person is shown. The response's metadata has a mark for it, with
# the model's own arguments, the question, and a digest that ties it to the stored verdict.

MARK = "tenterhook"


def carry(history: list[ModelMessage], calls: dict[str, Paused], shown: dict[str, Json]) -> None:
    marks: dict[str, Json] = {}
    for call_id, part in open_calls(history).items():
        if call_id in calls:
            outcome = calls[call_id].outcome
            marks[call_id] = {"args": part.args, "digest": digest(outcome)}
            if outcome.decision == "ask":
                marks[call_id].update(plugin=outcome.plugin, reason=outcome.reason)
    if marks:
        _amend(history, {call_id: shown[call_id] for call_id in marks}, marks)


def restore(history: list[ModelMessage]) -> None:
    """Once the calls have run, the model reads its own arguments again: a rewrite may have added a secret."""
    if marks := marks_in(history):
        _amend(history, {call_id: mark["args"] for call_id, mark in marks.items() if "args" in mark}, {})


def marks_in(history: list[ModelMessage]) -> dict[str, Json]:
    index = _last_response(history)
    marks = None if index is None else (history[index].metadata or {}).get(MARK)
    if not isinstance(marks, dict):
        return {}
    return {call_id: mark for call_id, mark in marks.items() if isinstance(mark, dict)}


def open_calls(history: list[ModelMessage]) -> dict[str, ToolCallPart]:
    index = _last_response(history)
    parts = [] if index is None else [part for message in history[index:] for part in message.parts]
    answered = {part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)}
    calls = (part for part in parts if isinstance(part, ToolCallPart))
    return {part.tool_call_id: part for part in calls if part.tool_call_id not in answered}


def digest(outcome: Outcome) -> str:
    return sha256(json.dumps(outcome.tool_input, sort_keys=True, default=str).encode()).hexdigest()


def with_arguments(parts: Sequence[Any], arguments: dict[str, Any]) -> list[Any]:
    """These parts, with other arguments for the calls of these ids."""
    return [
        replace(part, args=arguments[part.tool_call_id])
        if isinstance(part, ToolCallPart) and part.tool_call_id in arguments
        else part
        for part in parts
    ]


def _amend(history: list[ModelMessage], arguments: dict[str, Any], marks: dict[str, Json]) -> None:
    """By a copy, since the app may hold the response in an earlier run's history."""
    index = _last_response(history)
    assert index is not None
    response = history[index]
    assert isinstance(response, ModelResponse)
    metadata = {key: value for key, value in (response.metadata or {}).items() if key != MARK}
    if marks:
        metadata[MARK] = marks
    history[index] = replace(
        response, parts=with_arguments(response.parts, arguments), metadata=metadata or None
    )


def _last_response(history: list[ModelMessage]) -> int | None:
    places = reversed(range(len(history)))
    return next((index for index in places if isinstance(history[index], ModelResponse)), None)


# What must outlive a Pydantic AI run that ends to wait for approval.
#
# The verdict goes to the store, since a chat frontend can write the history. The history gets the arguments
# that the person is shown, so a process without that store judges those afresh, and never the model's.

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
