"""The Messages API's responses as bytes, and the ways in which they break."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]

FAULTS = ("overloaded", "cut", "eof", "late_cut", "late_eof", "bad_json")

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    chunks: list[bytes]
    cut: bool = False
    """The connection drops after the chunks."""


def error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    response = plain({"type": "error", "error": _error(status, message)})
    return Response(status, {**response.headers, **(headers or {})}, response.chunks)


def plain(body: Json, fault: str | None = None) -> Response:
    """A whole JSON body, which any fault cuts in half."""
    data = json.dumps(body).encode()
    sent = data[: len(data) // 2] if fault else data
    return Response(200, {"content-type": "application/json"}, [sent], cut=bool(fault))


def streamed(message: Json, fault: str | None = None) -> Response:
    opening: Json = {**message, "content": [], "stop_reason": None, "stop_details": None}
    chunks = [_event("message_start", message=opening)]
    for index, block in enumerate(message["content"]):
        chunks += _block_events(index, block, garble=fault == "bad_json")
    if fault == "overloaded":
        chunks.append(_event("error", error=_error(529, "Overloaded")))
    elif fault not in ("cut", "eof"):
        ending = {key: message[key] for key in ("stop_reason", "stop_details", "stop_sequence")}
        chunks.append(_event("message_delta", delta=ending, usage=message["usage"]))
        if fault not in ("late_cut", "late_eof"):
            chunks.append(_event("message_stop"))
    return Response(200, {"content-type": "text/event-stream"}, chunks, cut=fault in ("cut", "late_cut"))


def _block_events(index: int, block: Json, garble: bool) -> Iterator[bytes]:
    empty: Json = {}
    deltas: list[Json] = []
    if block["type"] == "text":
        empty = {"text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in re.findall(r"\S+\s*|\s+", block["text"])]
    elif block["type"] == "thinking":
        empty = {"thinking": "", "signature": ""}
        deltas = [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    elif block["type"] == "tool_use":
        empty = {"input": {}}
        deltas = [
            {"type": "input_json_delta", "partial_json": "{]" if garble else json.dumps(block["input"])}
        ]
    yield _event("content_block_start", index=index, content_block={**block, **empty})
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _event(name: str, **fields: object) -> bytes:
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()


def _error(status: int, message: str) -> Json:
    return {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": message}
