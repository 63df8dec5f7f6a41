"""Copilot's two spellings of a payload, as one.

An event that is registered as `PreToolUse` has snake_case fields, and one registered as `preToolUse` has
camelCase fields and no name. A few events are always sent in the second way.
"""

import json
import re
from contextlib import suppress
from typing import Any

Json = dict[str, Any]

# The first of these that a nameless payload has tells its event.
_TELLING_FIELDS = {
    "toolResult": "PostToolUse",
    "toolName error": "PostToolUseFailure",
    "toolName": "PreToolUse",
    "agentName stopReason": "SubagentStop",
    "agentName": "SubagentStart",
    "stopReason": "Stop",
    "prompt": "UserPromptSubmit",
    "source": "SessionStart",
    "trigger": "PreCompact",
    "reason": "SessionEnd",
}


def event_name(payload: Json) -> object:
    if "hook_event_name" in payload:
        return payload["hook_event_name"]
    if isinstance(name := payload.get("hookName"), str):
        return name[:1].upper() + name[1:]
    return next((name for keys, name in _TELLING_FIELDS.items() if payload.keys() >= {*keys.split()}), None)


def fields_of(payload: Json) -> Json:
    fields = _snake_case(payload)
    if "tool_args" in fields:
        fields["tool_input"] = fields.pop("tool_args")
    if isinstance(fields.get("tool_input"), str):
        with suppress(ValueError):  # a patch is no JSON
            fields["tool_input"] = json.loads(fields["tool_input"])
    if isinstance(fields.get("tool_result"), dict):
        fields["tool_result"] = _snake_case(fields["tool_result"])
    return fields


def milliseconds(timestamp: object) -> object:
    """The second spelling's time for the first's."""
    from datetime import datetime

    try:
        return round(datetime.fromisoformat(str(timestamp)).timestamp() * 1000)
    except ValueError:
        return timestamp


def _snake_case(fields: Json) -> Json:
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): value for name, value in fields.items()}
