"""The JSON that a hook prints, checked as strictly as Claude Code checks it."""

import json
import re
from typing import Any

# A key's type, or the values that it may have.
Shape = dict[str, type | tuple[str, ...]]

_TOP: Shape = {
    "continue": bool,
    "stopReason": str,
    "suppressOutput": bool,
    "systemMessage": str,
    "decision": ("approve", "block"),
    "reason": str,
    "hookSpecificOutput": dict,
}
_AFTER_A_TOOL: Shape = {"additionalContext": str, "updatedToolOutput": object, "updatedMCPToolOutput": object}
_SPECIFIC: dict[str, Shape] = {
    "SessionStart": {"additionalContext": str},
    "UserPromptSubmit": {"additionalContext": str},
    "PreToolUse": {
        "additionalContext": str,
        "permissionDecision": ("allow", "deny", "ask", "defer"),
        "permissionDecisionReason": str,
        "updatedInput": dict,
    },
    "PermissionRequest": {"decision": dict},
    "PostToolUse": _AFTER_A_TOOL,
    "PostToolUseFailure": _AFTER_A_TOOL,
    "Stop": {"additionalContext": str},
    "SubagentStart": {"additionalContext": str},
    "SubagentStop": {"additionalContext": str},
    "PreCompact": {},
    "Notification": {"additionalContext": str},
    "SessionEnd": {},
}
_PERMISSION: Shape = {"behavior": ("allow", "deny"), "message": str, "interrupt": bool, "updatedInput": dict}
_KNOWN = {key for shape in (_TOP, *_SPECIFIC.values()) for key in shape}
_TYPE_NAMES: dict[object, str] = {bool: "true or false", str: "a string", dict: "an object"}
_AN_ANSWER = re.compile(r'\{\s*"(?:' + "|".join(sorted(_KNOWN)) + r')"\s*:')


class Answer:
    """`top` and `specific` hold only keys that mean something on this event, each with a valid value.

    Raises ValueError for output that Claude Code would discard.
    """

    def __init__(self, stdout: str, event_name: str) -> None:
        top = _parse(stdout)
        self.is_json = top is not None
        self.misplaced: list[str] = []
        self.top = self._pick(top or {}, _TOP)
        specific = self.top.get("hookSpecificOutput", {"hookEventName": event_name})
        if specific.get("hookEventName") != event_name:
            raise ValueError(f'printed a hookSpecificOutput without "hookEventName": "{event_name}"')
        self.specific = self._pick(specific, _SPECIFIC[event_name])
        if "decision" in self.specific:
            self.specific["decision"] = self._pick({"behavior": None, **specific["decision"]}, _PERMISSION)

    def _pick(self, given: dict[str, Any], shape: Shape) -> dict[str, Any]:
        self.misplaced += [key for key in given if key in _KNOWN and key not in shape]
        picked = {key: value for key, value in given.items() if key in shape}
        for key, value in picked.items():
            wanted = shape[key]
            if not (value in wanted if isinstance(wanted, tuple) else isinstance(value, wanted)):
                words = " or ".join(map(repr, wanted)) if isinstance(wanted, tuple) else _TYPE_NAMES[wanted]
                raise ValueError(f'printed JSON whose "{key}" must be {words}, not {json.dumps(value):.80}')
        return picked


def _parse(stdout: str) -> dict[str, Any] | None:
    """None for plain text."""
    if not stdout.startswith("{"):
        if _AN_ANSWER.search(stdout):
            raise ValueError("printed text around its JSON, which belongs alone on stdout")
        return None
    try:
        parsed: dict[str, Any] = json.loads(stdout, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data"):
            raise ValueError("printed text around its JSON, which belongs alone on stdout") from None
        raise ValueError(f"printed malformed JSON ({error})") from None
    return parsed


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
