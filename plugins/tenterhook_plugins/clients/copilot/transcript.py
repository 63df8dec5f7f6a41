"""What the model said last, which a stop's payload leaves out."""

import json
import os
import time
from contextlib import suppress

MAX_TAIL_BYTES = 4_000_000
PATIENCE_SECONDS = 3.0


def last_message(path: str, stopped_at: object = None) -> str:
    """The CLI writes its transcript late, so this waits until it holds `stopped_at`, the stop's time."""
    limit = time.monotonic() + PATIENCE_SECONDS
    tail = _tail(path)
    while stopped_at and f'"timestamp":{stopped_at}'.encode() not in tail and time.monotonic() < limit:
        time.sleep(0.02)
        tail = _tail(path)
    for line in reversed(tail.splitlines()):
        if b'"assistant.message"' in line:
            with suppress(ValueError, LookupError, TypeError):  # it may be half written
                if (entry := json.loads(line))["type"] == "assistant.message":
                    return str(entry["data"]["content"] or "")
    return ""


def _tail(path: str) -> bytes:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            file.seek(max(os.path.getsize(path) - MAX_TAIL_BYTES, 0))
            return file.read()
    return b""
