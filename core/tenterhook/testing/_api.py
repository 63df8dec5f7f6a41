"""Imitates the Messages API: its responses, the ways in which they break, its rules and its server."""

import itertools
import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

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
    """Build an error response."""
    response = plain({"type": "error", "error": _error(status, message)})
    return Response(status, {**response.headers, **(headers or {})}, response.chunks)


def plain(body: Json, fault: str | None = None) -> Response:
    """Build a whole JSON body, which any fault cuts in half."""
    data = json.dumps(body).encode()
    sent = data[: len(data) // 2] if fault else data
    return Response(200, {"content-type": "application/json"}, [sent], cut=bool(fault))


def streamed(message: Json, fault: str | None = None) -> Response:
    """Build a message's stream of events, broken as `fault` says."""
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


Turns = list[tuple[str, list[Json]]]


class RequestRules:
    """Checks what the API demands of a request. A breach raises ValueError."""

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


@contextmanager
def serve(respond: Callable[[str, bytes], Response]) -> Iterator[str]:
    """Answer HTTP requests on loopback with `respond`, and yield the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # an interrupted client hangs up
                super().handle()

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = respond(urlsplit(self.path).path, body)
            data = b"".join(response.chunks)
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            # A body shorter than promised is how the client tells a cut from a clean end.
            self.send_header("content-length", str(len(data) + response.cut))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)
            if response.cut:
                self.close_connection = True

        do_GET = do_HEAD = do_POST  # noqa: N815

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
