"""Claude Code's hook protocol. `events` and `reply` are pure, and serve the Claude Agent SDK too."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tenterhook._errors import TenterhookError
from tenterhook._model.events import (
    Event,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    UserPromptSubmit,
)
from tenterhook._model.outcome import Outcome
from tenterhook._model.text import printable
from tenterhook.hosts import _shared
from tenterhook.hosts._shared import Json

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

HOST = "claude-code"
EVENTS: dict[str, type[Event]] = {
    "SessionStart": SessionStart,
    "UserPromptSubmit": UserPromptSubmit,
    "PreToolUse": PreToolUse,
    "PermissionRequest": PermissionRequest,
    "PostToolUse": PostToolUse,
    "PostToolUseFailure": PostToolUseFailure,
    "Stop": Stop,
    "SessionEnd": SessionEnd,
}
_STREAMS = ("stdout", "stderr")


def project_dir() -> str | None:
    return os.environ.get("CLAUDE_PROJECT_DIR")


def events(payload: Mapping[str, Any], **known: Any) -> list[Event]:
    """The one event that a payload stands for. Its name must be in `EVENTS`; `known` fields win."""
    kind, tool = EVENTS[payload["hook_event_name"]], payload.get("tool_name")
    if tool == "Monitor" and "command" in (payload.get("tool_input") or ()):
        known["tool_name"] = "Bash"  # it runs a shell command too
    response: Any = payload.get("tool_response")
    if kind is PostToolUse and tool == "Bash" and _has_streams(response):
        known["output"] = "\n".join(filter(None, (response.get(name) for name in _STREAMS)))
        known["output_size"] = response.get("persistedOutputSize")
    return [_shared.build(kind, payload, **{"host": HOST, **known})]


def _has_streams(response: Any) -> bool:
    return isinstance(response, dict) and any(response.get(name) for name in _STREAMS)


def dispatch(hooks: Hooks, event: Event) -> Outcome:
    """The client may follow our question with a PermissionRequest, which plugins have already seen."""
    if not (isinstance(event, PreToolUse | PermissionRequest) and hooks.implements("permission_request")):
        return hooks.dispatch(event)
    if isinstance(event, PermissionRequest):
        with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
            if memory.pop(_shared.fingerprint(event.tool_name, event.tool_input), False):
                return Outcome()
        return hooks.dispatch(event)
    outcome = hooks.dispatch(event)
    call = _shared.fingerprint(event.tool_name, outcome.tool_input)
    with suppress(OSError, TenterhookError), _shared.memory(hooks, event) as memory:
        memory.pop(call, None)
        if outcome.decision == "ask":
            memory[call] = True
    return outcome


def reply(payload: Mapping[str, Any], event: Event, outcome: Outcome) -> Json:
    """What to answer the client. It is empty if there is nothing to say."""
    top: Json = {"systemMessage": _shared.for_the_person(outcome, *shortfalls(event, outcome))}
    top |= _shared.halting(outcome)
    specific: Json = {"additionalContext": _shared.paragraphs(*outcome.context)}
    if isinstance(event, PreToolUse):
        specific |= _before_tool(event, outcome)
    elif isinstance(event, PermissionRequest):
        specific = {"decision": permission(outcome, can_interrupt=True)}
    elif isinstance(event, Stop | SessionEnd):
        specific = {}  # on Stop, context alone would make the agent go on
        if outcome.blocked:
            top |= {"decision": "block", "reason": _shared.paragraphs(outcome.reason, *outcome.context)}
    elif outcome.blocked:
        top |= {"decision": "block", "reason": outcome.reason}
        if isinstance(event, UserPromptSubmit) and event.host == HOST:  # which shows the reason itself
            others = tuple(note for note in outcome.notes if note != outcome.reason)
            top["systemMessage"] = _shared.for_the_person(_shared.amended(outcome, notes=others))
    if isinstance(event, PostToolUse) and (output := _shared.new_output(event, outcome)) is not None:
        specific["updatedToolOutput"] = _fitted(event, output, outcome)
    return _shared.assemble(event.hook_event_name, top, specific)


def _before_tool(event: PreToolUse, outcome: Outcome) -> Json:
    if outcome.decision == "block":
        return {"permissionDecision": "deny", "permissionDecisionReason": outcome.reason}
    return {
        "permissionDecision": None if outcome.decision == "pass" else outcome.decision,
        "permissionDecisionReason": printable(outcome.reason or ""),
        "updatedInput": _shared.new_input(event, outcome),
    }


def permission(outcome: Outcome, *, can_interrupt: bool) -> Json | None:
    """The answer to a PermissionRequest. With none, the client asks the person."""
    if outcome.decision == "block":
        interrupt = {"interrupt": True} if outcome.halt and can_interrupt else {}
        return {"behavior": "deny", "message": outcome.reason, **interrupt}
    return {"behavior": "allow"} if outcome.decision == "allow" else None


def _fitted(event: PostToolUse, output: str, outcome: Outcome) -> Any:
    if event.tool_name == "Bash" and _has_streams(event.tool_response):
        return {**event.tool_response, "stdout": output, "stderr": "", "isImage": False}
    return outcome.tool_response or "(no output)"


def shortfalls(event: Event, outcome: Outcome) -> list[str]:
    """What the plugins wanted and the client cannot do, for the person."""
    if _shared.new_output(event, outcome) is None:
        return []
    if isinstance(event, PostToolUseFailure):
        return [
            f"A plugin rewrote the output of a failed {event.tool_name} call, but Claude Code cannot "
            "replace that. The model sees the original, with anything that was to be redacted."
        ]
    response = event.tool_response if isinstance(event, PostToolUse) else None
    if isinstance(response, dict) and (path := response.get("persistedOutputPath")):
        return [f"A plugin rewrote this output, but Claude Code keeps the original in {path}."]
    return []
