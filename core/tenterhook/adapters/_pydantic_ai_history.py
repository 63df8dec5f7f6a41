"""What a Pydantic AI history carries of a paused call. A frontend can write it, so none of it is a verdict.

The call itself has the arguments that the person is shown. The response's metadata has a mark for it, with
the model's own arguments, the question, and a digest that ties it to the stored verdict.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart

from tenterhook import Outcome
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Paused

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
