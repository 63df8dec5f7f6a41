"""A model that follows a script, behind the real SDK or a loopback server."""

from __future__ import annotations

import itertools
import json
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from tenterhook.testing._api import FAULTS, Json, RequestRules, Response, error, plain, serve, streamed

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
        self._rules = RequestRules() if strict else None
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
