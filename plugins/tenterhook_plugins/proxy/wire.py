"""Reads and writes JSON-RPC messages, one to a line."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

Json = dict[str, Any]
MAX_LINE_BYTES = 32_000_000
PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603

_EDGE_BYTES = 500
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\\x00-\x1f]*")'
_OTHER_FIELD = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"'
_ID_AT_START = rb"\A\s*\{\s*(?:" + _OTHER_FIELD + rb"\s*,\s*)*" + _ID
_ID_AT_END = _ID + rb"(?:\s*,\s*" + _OTHER_FIELD + rb")*\s*\}\s*\Z"


class BadLine:
    """Says what is wrong with a line and, if its ends still show that, which request it belongs to."""

    def __init__(self, problem: str, start: bytes, end: bytes) -> None:
        self.problem = problem
        edges = start[:_EDGE_BYTES] + end[-_EDGE_BYTES:]
        self.is_response = bool(
            start.lstrip().startswith(b"{")
            and b'"jsonrpc"' in edges
            and re.search(rb'"(result|error)"\s*:', edges)
            and not re.search(rb'"method"\s*:', start[:_EDGE_BYTES].partition(b'"result"')[0])
        )
        found = re.search(_ID_AT_START, start[:_EDGE_BYTES]) or re.search(_ID_AT_END, end[-_EDGE_BYTES:])
        self.id: str | int | None = json.loads(found[1].decode(errors="replace")) if found else None


class Peer:
    """Exchanges messages with the client or the server. Any thread may send."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._lock = reader, writer, threading.Lock()

    def messages(self) -> Iterator[Json | BadLine]:
        while line := self._reader.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                yield BadLine(f"is over the limit of {MAX_LINE_BYTES:,} bytes", line, self._skip_rest(line))
            elif line.strip():
                yield _parse(line)

    def _skip_rest(self, end: bytes) -> bytes:
        while not end.endswith(b"\n") and (more := self._reader.readline(1 << 20)):
            end = end[-_EDGE_BYTES:] + more
        return end

    def send(self, message: Json) -> None:
        """Send a message. A peer that has gone is noticed where its messages end, not here."""
        line = json.dumps({"jsonrpc": "2.0", **message}, separators=(",", ":")).encode() + b"\n"
        with self._lock, suppress(OSError, ValueError):
            self._writer.write(line)
            self._writer.flush()

    def refuse(self, request_id: object, code: int, text: str) -> None:
        self.send({"id": request_id, **error_reply(text, code)})

    def hang_up(self) -> None:
        if self._lock.acquire(timeout=1):  # a peer that reads nothing holds up a sender for good
            with suppress(OSError):
                self._writer.close()
            self._lock.release()


def error_reply(text: str, code: int = INTERNAL_ERROR) -> Json:
    return {"error": {"code": code, "message": f"tenterhook proxy: {text}"}}


def params_of(message: Json) -> Json:
    params = message.get("params")
    return params if isinstance(params, dict) else {}


def as_json_rpc(message: Json) -> Json | None:
    """Return just the members of a request, a notification or a response, or None if it is none of them.

    A lenient client might take any other member for a result.
    """
    outcome = "error" if message.get("error") is not None else "result"
    if message.get("jsonrpc") != "2.0":
        return None
    if "method" not in message:
        return {"id": message.get("id"), outcome: message[outcome]} if outcome in message else None
    if isinstance(message["method"], str) and message.get(outcome) is None:
        return {key: message[key] for key in ("id", "method", "params") if key in message}
    return None


def _parse(line: bytes) -> Json | BadLine:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError) as error:
        return BadLine(f"is not valid JSON ({error})", line, line)
    if not isinstance(message, dict) or type(message.get("id")) not in (str, int, type(None)):
        return BadLine("is not a single JSON-RPC message", b"", b"")
    return message
