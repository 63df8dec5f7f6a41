"""Codex's hook protocol: Claude Code's names, fewer powers, and a reply is void if it has any extra key."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tenterhook._errors import TenterhookError
from tenterhook._model.events import Event, PermissionRequest, PostToolUse, PreToolUse, ToolEvent
from tenterhook._model.outcome import Outcome
from tenterhook.hosts import _shared, claude_code
from tenterhook.hosts._shared import Json

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

HOST = "codex"
# Codex doesn't say whether a command failed.
EVENTS = {name: kind for name, kind in claude_code.EVENTS.items() if name != "PostToolUseFailure"}


def project_dir() -> str | None:
    """Codex starts hooks where the session began. The payload's `cwd` is wherever the model chose."""
    return os.getcwd()


def events(payload: Mapping[str, Any], **known: Any) -> list[Event]:
    kind = EVENTS[payload["hook_event_name"]]
    event = _shared.build(kind, payload, host=HOST, **known)
    if not isinstance(event, ToolEvent):
        return [event]
    if event.tool_name == "apply_patch":
        from tenterhook.hosts._patch import calls_in

        if not isinstance(patch := event.tool_input.get("command"), str):
            raise TypeError("apply_patch needs its patch in tool_input.command.")
        calls = calls_in(patch)
    elif event.tool_name == "view_image":
        calls = [("Read", {"file_path": event.tool_input.get("path")})]
    else:
        return [event]
    for _, tool_input in calls:
        tool_input["file_path"] = os.path.normpath(os.path.join(event.cwd, tool_input["file_path"]))
    return [
        _shared.build(kind, payload, host=HOST, tool_name=tool, tool_input=tool_input, **known)
        for tool, tool_input in calls
    ]


def dispatch(hooks: Hooks, event: Event) -> Outcome:
    """Codex applies a rewrite only together with an approval, so the model is asked to make the new call.

    That call is judged but not rewritten again, or a plugin that adds a prefix would never be content.
    """
    if not (isinstance(event, PreToolUse) and hooks.implements("rewrite_input")):
        return hooks.dispatch(event)
    call, suggested = event, False
    with suppress(OSError, TenterhookError), _shared.memory(hooks, call) as memory:
        suggested = memory.pop(_shared.fingerprint(call.cwd, call.tool_name, call.tool_input), False)

    def refuse_rewrite(outcome: Outcome) -> str | None:
        can_apply = outcome.decision == "allow" and _is_sendable(call)
        if outcome.tool_input == call.tool_input or outcome.decision == "ask" or can_apply:
            return None
        with suppress(OSError, TenterhookError), _shared.memory(hooks, call) as memory:
            memory[_shared.fingerprint(call.cwd, call.tool_name, outcome.tool_input)] = True
        return _shared.try_again(call.tool_name, outcome.tool_input)

    return hooks.dispatch(call, rewrite=not suggested, veto=refuse_rewrite)


def _is_sendable(event: PreToolUse) -> bool:
    return event.tool_name not in ("Write", "Edit", "Read")  # ours, with no way back to Codex's


def reply(payload: Mapping[str, Any], event: Event, outcome: Outcome) -> Json:
    if not isinstance(event, ToolEvent):
        return claude_code.reply(payload, event, outcome)
    top: Json = {"systemMessage": _shared.for_the_person(outcome)}
    specific: Json = {"additionalContext": _shared.paragraphs(*outcome.context)}
    if isinstance(event, PreToolUse):
        specific |= _before_tool(event, outcome)
    elif isinstance(event, PermissionRequest):
        specific = {"decision": claude_code.permission(outcome, can_interrupt=False)}
    elif isinstance(event, PostToolUse):
        # A block's reason takes the result's place, so an objection travels as context.
        specific = {"additionalContext": _shared.paragraphs(_shared.objection(outcome), *outcome.context)}
        if (output := _shared.new_output(event, outcome)) is not None:
            top |= {"decision": "block", "reason": _shared.paragraphs(output) or "(no output)"}
    return _shared.assemble(event.hook_event_name, top, specific)


def _before_tool(event: PreToolUse, outcome: Outcome) -> Json:
    if outcome.blocked:
        reason = _shared.refusal(outcome, "Codex")
    elif (tool_input := _shared.new_input(event, outcome)) is None:
        return {}  # Codex counts a bare allow as a failed hook
    elif outcome.decision == "allow" and _is_sendable(event):
        return {"permissionDecision": "allow", "updatedInput": tool_input}
    else:
        reason = _shared.try_again(event.tool_name, tool_input)
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}
