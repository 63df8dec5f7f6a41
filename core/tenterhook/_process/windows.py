"""Refuses every command on native Windows. It may import nothing that needs POSIX."""

import json
import sys
from typing import NoReturn

from tenterhook._errors import ON_WINDOWS

_CANNOT_BE_BLOCKED = ("stop", "afteragent", "session", "subagent", "notif", "precomp")


def refuse(*, as_hook: bool) -> NoReturn:
    """Exit. A hook blocks, except at a stop, where that would send the agent back to work for ever."""
    event = _event_name().lower() if as_hook else ""
    if any(word in event for word in _CANNOT_BE_BLOCKED):
        print(json.dumps({"systemMessage": ON_WINDOWS}))
        sys.exit(0)
    print(ON_WINDOWS, file=sys.stderr)
    sys.exit(2 if as_hook else 1)


def _event_name() -> str:
    try:
        payload = json.loads(sys.stdin.buffer.read())
        unnamed = "stop" if "stopReason" in payload else ""  # as Copilot sends it
        return str(payload.get("hook_event_name") or payload.get("hookEventName") or unnamed)
    except Exception:  # a crash would exit with 1, which means "go ahead"
        return ""
