"""Gets one whole reply from the model, and retries when the network or the API fails."""

from __future__ import annotations

import json
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from tenterhook import TenterhookError
from tenterhook.agent._transcript import THINKING, Json

if TYPE_CHECKING:
    import anthropic

RETRY_WAITS = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each retry
MAX_WAIT_SECONDS = 60
INPUT_COUNTERS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")

_NO_KEY = """\
There is no API key. To get going, do one of these:
  export ANTHROPIC_API_KEY=...    with a key from https://platform.claude.com
  export ANTHROPIC_BASE_URL=...   for a compatible server, with any ANTHROPIC_API_KEY that it accepts
  tenterhook demo                 to watch the hooks at work, with no key or network
  tenterhook install              to guard Claude Code or another client, which needs no key here"""
_TRANSIENT_TYPES = (None, "api_error", "overloaded_error", "rate_limit_error", "timeout_error")
_DISCARDED = ("refusal", "schema_enforcement_failed")
_TOO_LONG = "Start a new session, and give it less to read."
_REMEDIES = {
    401: "Check ANTHROPIC_API_KEY.",
    403: "Check what ANTHROPIC_API_KEY is allowed to use.",
    404: "Check the model's name (--model) and ANTHROPIC_BASE_URL.",
    413: _TOO_LONG,
}


class ModelError(TenterhookError):
    """No usable reply could be had."""


class _TransientError(Exception):
    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


@dataclass(frozen=True)
class ModelReply:
    """One whole reply from the model."""

    content: list[Json]
    """Fit to be replayed. Empty if the model said nothing, or nothing that may be kept."""
    stop_reason: str
    explanation: str
    usage: Json

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.content if block["type"] == "tool_use"]

    @property
    def input_tokens(self) -> int:
        return sum(self.usage.get(counter, 0) for counter in INPUT_COUNTERS)

    def with_text(self, text: str) -> ModelReply:
        """Return the reply with `text` in place of all of its own."""
        if text == self.text or not self.content:
            return self
        others = [block for block in self.content if block["type"] != "text"]
        thoughts = len(list(takewhile(lambda block: block["type"] in THINKING, others)))
        blocks = [*others[:thoughts], {"type": "text", "text": text}, *others[thoughts:]]
        return replace(self, content=_replayable(blocks))


def connect() -> anthropic.Anthropic:
    """Build a client from the environment, or say what is missing."""
    import anthropic
    import httpx2

    try:
        client = anthropic.Anthropic()
    except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
        raise TenterhookError(
            f"Cannot set up the API client. Check the ANTHROPIC_ variables: {error}"
        ) from error
    key = client.api_key or client.auth_token or ""
    if not (key or client.credentials):
        raise TenterhookError(_NO_KEY)
    # Otherwise the HTTP library's complaint would quote the key.
    if not (key.isascii() and key.isprintable() and key == key.strip()):
        raise TenterhookError("ANTHROPIC_API_KEY holds a stray space, line break or non-ASCII character.")
    if client.base_url.scheme not in ("http", "https"):
        raise TenterhookError("ANTHROPIC_BASE_URL must start with http:// or https://.")
    return client


class ModelClient:
    """Streams replies through the SDK, with retries that the person is told about."""

    def __init__(
        self, client: anthropic.Anthropic, emit: Callable[[Json], object], warn: Callable[[str], None]
    ) -> None:
        # The SDK's own retries are silent, obey any Retry-After and do not cover a broken stream.
        self._client = client.with_options(max_retries=0)
        self._emit, self._warn = emit, warn

    def reply(self, **request: Any) -> ModelReply:
        waits = enumerate(RETRY_WAITS, 1)
        while True:
            try:
                return self._attempt(request)
            except _TransientError as problem:
                retry, wait = next(waits, (0, 0))
                wait = max(wait, problem.wait)
                if not retry:
                    raise ModelError(f"{problem}. Gave up after {len(RETRY_WAITS)} retries.") from problem
                if wait > MAX_WAIT_SECONDS:
                    raise ModelError(
                        f"{problem}. It asks for a wait of {wait:g} s: try again then."
                    ) from problem
                self._warn(f"{problem}. Retry {retry} of {len(RETRY_WAITS)} in {wait:g} s.")
                time.sleep(wait)

    def _attempt(self, request: Json) -> ModelReply:
        import anthropic

        self._emit({"type": "request"})
        try:
            return self._stream(request)
        except anthropic.APIStatusError as error:
            raise _classify(error) from error
        except anthropic.APIConnectionError as error:
            cause = str(error.__cause__ or error).rstrip(".")
            raise _TransientError(
                f"The connection to {self._client.base_url.host} failed: {cause}"
            ) from error
        except anthropic.AnthropicError as error:
            raise ModelError(str(error)) from error
        except (ValueError, LookupError, AttributeError, TypeError, RuntimeError) as error:
            # What the SDK raises for bad JSON, and for events that are incomplete or out of order.
            raise _TransientError(f"The reply was malformed ({type(error).__name__})") from error

    def _stream(self, request: Json) -> ModelReply:
        import anthropic

        inputs: defaultdict[int, list[str]] = defaultdict(list)
        message = None
        with self._client.messages.stream(**request) as stream:
            try:
                for event in stream:
                    if event.type == "text":
                        self._emit({"type": "text", "text": event.text})
                    elif event.type == "content_block_start" and event.content_block.type != "text":
                        self._emit({"type": "working"})
                    elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
                        inputs[event.index].append(event.delta.partial_json)
                    elif event.type == "message_delta" and event.delta.stop_reason:
                        message = stream.current_message_snapshot
            except anthropic.APIError:
                if not message:  # with its stop reason in hand, the reply is whole
                    raise
        if not message:
            raise _TransientError("The reply ended early")
        return _check(message, ["".join(parts) for parts in inputs.values()])


def _replayable(blocks: list[Json]) -> list[Json]:
    """Drop what the API would not take back: blank text, and thinking alone."""
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    return [] if all(block["type"] in THINKING for block in blocks) else blocks


def _check(message: anthropic.types.Message, raw_inputs: list[str]) -> ModelReply:
    """Turn the SDK's message into a reply, or raise if it is malformed."""
    blocks: list[Json] = [block.to_dict(exclude_none=True, warnings=False) for block in message.content]
    reply = ModelReply(
        content=[] if message.stop_reason in _DISCARDED else _replayable(blocks),
        stop_reason=str(message.stop_reason),
        explanation=getattr(message.stop_details, "explanation", None) or "",
        usage=message.usage.to_dict(exclude_none=True, warnings=False),
    )
    ids = {call["id"] for call in reply.calls if isinstance(call["input"], dict) and call["name"]}
    if len(ids) < len(reply.calls):
        raise _TransientError("The reply held a malformed tool call")
    if reply.stop_reason == "tool_use":
        if not reply.calls:
            raise _TransientError("The reply announced a tool call but held none")
        for raw in raw_inputs:
            json.loads(raw or "{}")  # the SDK would accept half a call
    return reply


def _classify(error: anthropic.APIStatusError) -> Exception:
    """Return the error to raise: one that is worth a retry, or a final one with its remedy."""
    status, headers = error.status_code, error.response.headers
    detail = " ".join((error.api_message or error.response.reason_phrase).split())[:500].rstrip(".")
    if status == 200:  # an error event in the stream
        cause, transient = f"The API broke off ({error.type}: {detail})", error.type in _TRANSIENT_TYPES
    else:
        cause, transient = f"The API answered {status} ({detail})", status in (408, 409, 429) or status >= 500
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        transient = advice == "true"
    if transient:
        try:
            return _TransientError(cause, float(headers.get("retry-after", 0)))
        except ValueError:
            return _TransientError(cause)
    remedy = _TOO_LONG if "too long" in detail else _REMEDIES.get(status, "")
    return ModelError(f"{cause}. {remedy}".strip())
