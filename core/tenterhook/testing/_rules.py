"""What the Messages API demands of a request. A breach raises ValueError."""

from __future__ import annotations

import itertools
import re
from typing import Any

from tenterhook.testing._wire import Json

Turns = list[tuple[str, list[Json]]]


class Rules:
    def __init__(self) -> None:
        self._histories: dict[str, list[tuple[str, Json]]] = {}  # by opening block
        self._thoughts: dict[str, tuple[str, list[Any]]] = {}  # by signature

    def bind(self, thinking: Json, request: Json) -> None:
        """Tie a thinking block to the system prompt and tools that it was made under."""
        self._thoughts[thinking["signature"]] = (thinking["thinking"], _preamble(request))

    def check(self, request: Json) -> None:
        _check_tools(request.get("tools") or [])
        turns = _turns(request.get("messages") or [])
        _require(turns and turns[0][0] == "user", "messages must start with a user message")
        _check_pairs(turns)
        history = []
        for role, blocks in turns:
            for block in blocks:
                _check_content(block)
                if block["type"] == "thinking":
                    self._check_thinking(block, request)
                elif block["type"] != "redacted_thinking":
                    history.append((role, block))
        opening = repr(history[0])
        earlier = self._histories.get(opening, []) if len(turns) > 1 else []
        _require(history[: len(earlier)] == earlier, "history must be append-only")
        self._histories[opening] = history

    def _check_thinking(self, block: Json, request: Json) -> None:
        if made := self._thoughts.get(block.get("signature", "")):
            _require(block["thinking"] == made[0], "a thinking block was modified")
            _require(_preamble(request) == made[1], "system or tools changed under a thinking block")
        _require(block.get("signature"), "a thinking block needs its signature")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _preamble(request: Json) -> list[Any]:
    return [request.get("system"), request.get("tools")]


def _blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    # Cache markers move from request to request without changing the history.
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in content]


def _turns(messages: list[Json]) -> Turns:
    """Join neighbouring messages of one role, as the API does."""
    _require(all(message["content"] for message in messages), "messages must have non-empty content")
    return [
        (role, [block for message in group for block in _blocks(message["content"])])
        for role, group in itertools.groupby(messages, key=lambda message: message["role"])
    ]


def _check_tools(tools: list[Json]) -> None:
    names = [tool.get("name", "") for tool in tools]
    _require(len(set(names)) == len(names), "tool names must be unique")
    for name, tool in zip(names, tools, strict=True):
        _require(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name), f"invalid tool name {name!r}")
        schema = tool.get("input_schema", {"type": "object"})
        _require(schema.get("type") == "object", f"{name}: input_schema must be of type object")
        _require(
            not schema.keys() & {"anyOf", "oneOf", "allOf"},
            f"{name}: input_schema does not support oneOf, allOf or anyOf at the top level",
        )
        for key in schema.get("properties", ()):
            _require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key), f"{name}: invalid property key {key!r}")


def _check_pairs(turns: Turns) -> None:
    calls: list[str] = []
    for _, blocks in [*turns, ("user", [])]:
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        _require(sorted(results) == sorted(calls), f"tool_use ids {calls} got tool_result ids {results}")
        _require(
            all(block["type"] == "tool_result" for block in blocks[: len(results)]),
            "tool_result blocks must come first in their message",
        )
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        _require(len(set(calls)) == len(calls), "tool_use ids must be unique")


def _check_content(block: Json) -> None:
    if block["type"] == "text":
        _require(block["text"].strip(), "text blocks must contain non-whitespace text")
    elif block["type"] == "tool_use":
        _require(isinstance(block["input"], dict), "tool_use input must be an object")
    elif block["type"] == "tool_result" and block.get("is_error"):
        parts = _blocks(block.get("content") or "")
        _require(
            all(part["type"] == "text" and part["text"].strip() for part in parts),
            "an error result needs non-empty, text-only content",
        )
