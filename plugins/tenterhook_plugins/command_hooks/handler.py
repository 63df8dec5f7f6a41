"""One command hook, as its entry in a settings file describes it."""

from __future__ import annotations

from typing import Any

from tenterhook import Event, printable

from .matching import Condition, Matcher

DEFAULT_TIMEOUT = 600
SESSION_END_TIMEOUT = 5  # the person is waiting to leave
_NAME_LENGTH = 160

_FIELDS: dict[str, tuple[tuple[type, ...], str]] = {
    "command": ((str,), "a string"),
    "args": ((list,), "a list of strings"),
    "if": ((str,), "a string"),
    "timeout": ((int, float), "a number of seconds"),
    "async": ((bool,), "true or false"),
    "asyncRewake": ((bool,), "true or false"),
    "statusMessage": ((str,), "a string"),
}
# Each event, and the field that its matcher is compared with.
EVENTS = {
    "SessionStart": "source",
    "UserPromptSubmit": None,
    "PreToolUse": "tool_name",
    "PermissionRequest": "tool_name",
    "PostToolUse": "tool_name",
    "PostToolUseFailure": "tool_name",
    "Stop": None,
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
    "PreCompact": "trigger",
    "Notification": "notification_type",
    "SessionEnd": "reason",
}


class Handler:
    def __init__(self, path: str, event_name: str, matcher: object, given: object) -> None:
        """Raises ValueError for a bad entry."""
        entry = _checked(given)
        if event_name not in EVENTS:
            raise ValueError(f"the event {event_name} is not supported, only {', '.join(EVENTS)}")
        self._path, self._event_name, self._field = path, event_name, EVENTS[event_name]
        if "if" in entry and self._field != "tool_name":
            raise ValueError(f'"if" is about a tool call, so it never holds on {event_name}')
        self._matcher = Matcher(matcher if self._field else "")
        self._has_warned = False
        self._condition = Condition(entry["if"]) if entry.get("if") else None
        self._command: str = entry["command"]
        self._args: list[str] | None = entry.get("args")
        self.name = _on_one_line(" ".join([self._command, *(self._args or ())]))
        self.status: str | None = entry.get("statusMessage")
        default = SESSION_END_TIMEOUT if event_name == "SessionEnd" else DEFAULT_TIMEOUT
        self.timeout: float = entry.get("timeout", default)
        self.is_async: bool = entry.get("async", False) or entry.get("asyncRewake", False)
        self.fails_closed = entry.get("onFailure") == "block"

    def __str__(self) -> str:
        return f"{self._event_name} hook `{self.name}` in {self._path}"

    def matches(self, event: Event) -> bool:
        if event.hook_event_name != self._event_name:
            return False
        if self._field and not self._matcher.matches(name := getattr(event, self._field) or ""):
            if not self._has_warned and self._matcher.nearly_matches(name):
                self._has_warned = True
                event.notify(f"The {self} does not run for {name}: its matcher needs the whole, exact name.")
            return False
        return self._condition is None or self._condition.holds(event)

    def argv(self, project_dir: str) -> list[str]:
        if self._args is None:
            return ["/bin/sh", "-c", self._command]
        return [word.replace("${CLAUDE_PROJECT_DIR}", project_dir) for word in (self._command, *self._args)]


def _checked(entry: object) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ValueError('it must be an object, such as {"type": "command", "command": "./check.sh"}')
    if "type" not in entry:
        raise ValueError('it needs "type": "command"')
    if entry["type"] != "command":
        raise ValueError(f'the handler type {entry["type"]!r:.80} is not supported, only "command"')
    for key, (types, wanted) in _FIELDS.items():
        if key in entry and type(entry[key]) not in types:
            raise ValueError(f'"{key}" must be {wanted}, not {entry[key]!r:.80}')
    if not entry.get("command", "").strip():
        raise ValueError('it has no "command"')
    if not all(isinstance(word, str) for word in entry.get("args", ())):
        raise ValueError('"args" must be a list of strings')
    if not 0 < entry.get("timeout", 1) < 1e12:
        raise ValueError('"timeout" must be a positive number of seconds')
    if entry.get("onFailure", "block") not in ("block", "continue"):
        raise ValueError(f'"onFailure" must be "block" or "continue", not {entry["onFailure"]!r:.80}')
    return entry


def _on_one_line(command: str) -> str:
    text, half = printable(" ".join(command.split())), _NAME_LENGTH // 2
    return text if len(text) <= _NAME_LENGTH else f"{text[:half]}...{text[-half:]}"
