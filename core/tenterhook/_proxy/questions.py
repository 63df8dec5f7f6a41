"""Asking the person through the client, and the calls that wait meanwhile."""

import json
import secrets
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from tenterhook._errors import printable
from tenterhook._events import PreToolUse
from tenterhook._outcome import Outcome
from tenterhook._proxy.wire import Json

OURS = "tenterhook-"  # starts each request id and request state that we make
KEEP_SECONDS = 3600
# A required field, since a client may accept an empty form by itself.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this call"}},
    "required": ["approve"],
}


def new_key() -> str:
    return OURS + secrets.token_hex(16)


def shows_forms(capabilities: Any) -> bool:
    modes = capabilities.get("elicitation") if isinstance(capabilities, dict) else None
    return isinstance(modes, dict) and (not modes or "form" in modes)


def elicitation(question: Outcome) -> Json:
    call = json.dumps(question.tool_input, ensure_ascii=False, indent=2)
    message = printable(f"{question.plugin}: {question.reason}\n\n{question.tool_name} {call}")
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": _FORM}}


def answer_in(result: Any) -> bool | None:
    """None if nobody answered, as when a headless client cancels the form."""
    action = result.get("action") if isinstance(result, dict) else None
    if action == "accept" and isinstance(content := result.get("content"), dict):
        return approve if isinstance(approve := content.get("approve"), bool) else None
    return False if action == "decline" else None


@dataclass
class Paused:
    """A call that the client will make again, with the answers to our question or to the server's."""

    event: PreToolUse
    outcome: Outcome
    server_state: str | None = None
    since: float = field(default_factory=time.monotonic)


class Pauses:
    """The client holds only a key, which works once, and only for the same call."""

    def __init__(self) -> None:
        self._calls: dict[str, Paused] = {}
        self._lock = threading.Lock()

    def keep(self, paused: Paused) -> str:
        with self._lock:
            self._calls[key := new_key()] = paused
        return key

    def take(self, key: str, event: PreToolUse) -> Paused | None:
        with self._lock:
            paused = self._calls.get(key)
            if paused is None or _identity(paused.event) != _identity(event):
                return None
            return self._calls.pop(key)

    def take_older_than(self, seconds: float) -> list[Paused]:
        with self._lock:
            old = [key for key, paused in self._calls.items() if paused.since <= time.monotonic() - seconds]
            return [self._calls.pop(key) for key in old]


def _identity(event: PreToolUse) -> str:
    return json.dumps([event.tool_name, event.tool_input], sort_keys=True)
