"""A model that follows a script, behind the real SDK or a loopback server."""

from __future__ import annotations

import itertools
import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

# The Messages API's responses as bytes, and the ways in which they break.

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


# What the Messages API demands of a request. A breach raises ValueError.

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


# A loopback HTTP server for the scripted model.


@contextmanager
def serve(respond: Callable[[str, bytes], Response]) -> Iterator[str]:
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


# A model that follows a script, behind the real SDK or a loopback server.

if TYPE_CHECKING:
    import anthropic

Reply = str | Mapping[str, Any]

_MESSAGE_KEYS = {"text", "thinking", "tool", "input", "content", "stop_reason", "stop_details"}
_KEYS = _MESSAGE_KEYS | {"status", "error", "headers", "fault", "delay"}


class ScriptedModel:
    """Stands in for the Messages API: serves `replies` in order, and then the text "done".

    A reply is a string, or a dict such as these:

        {"tool": "Bash", "input": {"command": "ls"}, "text": "Let me look.", "thinking": "Hm."}
        {"content": [BLOCK, ...], "stop_reason": "max_tokens"}
        {"status": 429, "error": "Slow down", "headers": {"retry-after": "1"}}
        {"text": "Two words", "fault": "overloaded", "delay": 0.5}

    `delay` is in seconds. A `fault` breaks the stream before its stop reason, with an error event
    ("overloaded"), a dropped connection ("cut") or a clean end ("eof"); or just after it ("late_cut",
    "late_eof"); or garbles a call's input ("bad_json").

    A conversation whose first message contains a key of `routes` draws on that key's replies instead,
    which suits subagents.

    A request that the real API would refuse gets a 400. So does one that rewrites earlier messages.
    Pass `strict=False` for a coding client: nothing is checked, and a request that offers no tools
    (for a title, say) is answered "ok", takes no reply and is not recorded.
    """

    def __init__(
        self,
        replies: Iterable[Reply] = (),
        *,
        routes: Mapping[str, Iterable[Reply]] | None = None,
        strict: bool = True,
    ) -> None:
        self.requests: list[Json] = []
        """The body of each request, oldest first."""
        self._replies = iter(replies)
        self._routes = {marker: iter(route) for marker, route in (routes or {}).items()}
        self._rules = Rules() if strict else None
        self._ids = itertools.count(1)
        self._lock = threading.Lock()

    def client(self) -> anthropic.Anthropic:
        """Return a real SDK client that reaches this model in process, with no socket."""
        import anthropic
        import httpx2

        def body(response: Response) -> Iterator[bytes]:
            yield from response.chunks
            if response.cut:
                raise httpx2.RemoteProtocolError("the scripted connection was cut")

        def handle(request: httpx2.Request) -> httpx2.Response:
            response = self._respond(request.url.path, request.read())
            return httpx2.Response(response.status, headers=response.headers, content=body(response))

        return anthropic.Anthropic(
            api_key="scripted",
            base_url="http://scripted.invalid",
            max_retries=0,
            http_client=httpx2.Client(transport=httpx2.MockTransport(handle), trust_env=False),
        )

    def serve(self) -> AbstractContextManager[str]:
        """Serve this model on loopback for the `with` block, which gets the value for ANTHROPIC_BASE_URL."""

        return serve(self._respond)

    def _respond(self, path: str, raw: bytes) -> Response:
        if path == "/v1/messages/count_tokens":
            return plain({"input_tokens": len(raw) // 4})
        if path != "/v1/messages":
            return error(404, f"{path} is not scripted")
        try:
            request = json.loads(raw)
            with self._lock:
                turn = self._next_turn(request)
                message = self._message(turn, request, size=len(raw))
        except ValueError as problem:
            return error(400, str(problem))
        time.sleep(turn.get("delay", 0))
        if "status" in turn:
            return error(turn["status"], turn.get("error", "scripted error"), turn.get("headers"))
        return (streamed if request.get("stream") else plain)(message, turn.get("fault"))

    def _next_turn(self, request: Json) -> Mapping[str, Any]:
        if request.get("thread", {}).get("type") == "continue":
            raise ValueError("the scripted model keeps no threads: give the tool runner thread=False")
        if not self._rules and not request.get("tools"):
            return {"text": "ok"}
        self.requests.append(request)
        if self._rules:
            self._rules.check(request)
        opening = json.dumps(request["messages"][:1], ensure_ascii=False)
        replies = next((route for marker, route in self._routes.items() if marker in opening), self._replies)
        reply = next(replies, "done")
        if isinstance(reply, str):
            return {"text": reply}
        if reply.keys() - _KEYS or reply.get("fault") not in (None, *FAULTS):
            raise ValueError(f"the script has an unknown key or fault in {reply!r}")
        return reply

    def _message(self, turn: Mapping[str, Any], request: Json, size: int) -> Json:
        blocks = [{"type": "thinking", "thinking": turn["thinking"]}] if "thinking" in turn else []
        blocks += [dict(block) for block in turn.get("content", [])]
        if "text" in turn:
            blocks.append({"type": "text", "text": turn["text"]})
        if "tool" in turn:
            blocks.append({"type": "tool_use", "name": turn["tool"], "input": turn.get("input", {})})
        for block in blocks:
            if block["type"] == "tool_use":
                block.setdefault("id", f"toolu_scripted{next(self._ids):04d}")
            elif block["type"] == "thinking":
                block.setdefault("signature", f"signature{next(self._ids):04d}")
                if self._rules:
                    self._rules.bind(block, request)
        has_calls = any(block["type"] == "tool_use" for block in blocks)
        return {
            "id": f"msg_scripted{len(self.requests):04d}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model"),
            "content": blocks,
            "stop_reason": turn.get("stop_reason", "tool_use" if has_calls else "end_turn"),
            "stop_details": turn.get("stop_details"),
            "stop_sequence": None,
            "usage": {"input_tokens": size // 4, "output_tokens": len(json.dumps(blocks)) // 4},
        }
