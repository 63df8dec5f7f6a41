"""Cursor's hook protocol. Unverified: Cursor needs an account, so this follows its documentation alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tenterhook import (
    Event,
    Note,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.files import canonical
from tenterhook.hosts import Answer, Client, Folders, Traits

from .._follow_up import without_follow_ups
from . import calls
from .calls import Json

if TYPE_CHECKING:
    from tenterhook import Hooks

_NOT_REPLACED = (
    "[tenterhook] A plugin rewrote this call's output, but Cursor can replace only an MCP tool's result. "
    "The model sees the original, with anything that was to be redacted."
)


class Cursor(Client):
    name, title, program = "cursor", "Cursor", "cursor"
    verified = False
    installer = "tenterhook_plugins.clients.cursor.settings:CursorInstaller"
    user_settings, project_settings = "~/.cursor/hooks.json", ".cursor/hooks.json"
    # It accepts an "ask" before a tool, and does not enforce it.
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".cursor")
    events: Mapping[str, type[Event]] = {
        "sessionStart": SessionStart,
        "beforeSubmitPrompt": UserPromptSubmit,
        "preToolUse": PreToolUse,
        "postToolUse": PostToolUse,
        "postToolUseFailure": PostToolUseFailure,
        "stop": Stop,
        "sessionEnd": SessionEnd,
        "subagentStart": SubagentStart,
        "subagentStop": SubagentStop,
        "preCompact": PreCompact,
    }

    def recognizes(self, payload: Json) -> bool:
        return "cursor_version" in payload

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        """It starts the person's own hooks in ~/.cursor, so `directory` tells nothing."""
        roots = payload.get("workspace_roots")
        return roots[0] if isinstance(roots, list) and roots else environ.get("CURSOR_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind = self.events[payload["hook_event_name"]]
        known["session_id"] = payload.get("conversation_id") or payload.get("session_id")
        known["cwd"] = os.path.join(known.get("project_dir") or "", payload.get("cwd") or "")
        if kind in (SubagentStart, SubagentStop):
            known |= {"agent_id": payload.get("subagent_id"), "agent_type": payload.get("subagent_type")}
        if kind in (Stop, SubagentStop):
            if payload.get("status") in ("aborted", "error"):
                return []  # the agent did not choose to stop
            known["stop_hook_active"] = bool(payload.get("loop_count"))
            known["last_assistant_message"] = payload.get("summary")
        if issubclass(kind, ToolEvent):
            if payload.get("failure_type") == "permission_denied":
                return []  # the call never ran
            tool, tool_input, folder = calls.as_our_call(payload)
            known |= {"tool_name": tool, "tool_input": tool_input, "cwd": os.path.join(known["cwd"], folder)}
            if kind is not PreToolUse:
                kind, result = calls.result(payload)
                known |= {**result, "duration_ms": payload.get("duration")}
        return [self.build(kind, payload, **known)]

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """A deletion only stands for a `Write`, so it could not carry one out."""
        return payload["tool_name"] != "Delete" and not (answer.new_input or {}).get("deletes")

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        """It takes no context with a prompt or before a tool, so that goes with the next result."""
        outcome = without_follow_ups(self, hooks, event, proceed)
        if isinstance(event, PostToolUse | PostToolUseFailure):
            with self.memory(hooks, event) as memory:
                earlier = [Note(text, "context", plugin) for text, plugin in memory.pop("context", ())]
            return outcome.replace(notes=(*earlier, *outcome.notes))
        if isinstance(event, UserPromptSubmit | PreToolUse) and outcome.context and not outcome.blocked:
            with self.memory(hooks, event) as memory:
                waiting = memory.setdefault("context", [])
                for note in outcome.context:
                    # "Make the approved call again" would come after that call.
                    if note.plugin != "tenterhook" and [note, note.plugin] not in waiting:
                        waiting.append([note, note.plugin])
        return outcome

    def reply(self, payload: Json, answer: Answer) -> Json:
        """Never nothing, which it takes for a failure."""
        event, refusal = answer.event, answer.reason
        shown = [answer.message]
        reply: Json = {}
        if isinstance(event, PreToolUse):
            reply = _permission(payload, answer)
            shown.insert(0, refusal and printable(refusal))
        elif isinstance(event, UserPromptSubmit):
            reply = {"continue": not refusal}
            shown.insert(0, refusal and printable(refusal))
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            reply = {"additional_context": answer.feedback}
            if answer.new_output is not None:
                if isinstance(event, PostToolUse) and payload["tool_name"].startswith(calls.MCP):
                    reply["updated_mcp_tool_output"] = _mcp_result(answer)
                else:
                    shown.append(_NOT_REPLACED)
        elif isinstance(event, Stop | SubagentStop) and refusal:
            reply = {"followup_message": answer.feedback}
        elif isinstance(event, SessionStart):
            reply = {"additional_context": answer.context}
        reply["user_message"] = "\n".join(filter(None, shown)) or None
        return {key: value for key, value in reply.items() if value is not None}

    def folders(self, project_dir: str) -> Folders:
        return Folders(
            guarded_names=(self.project_settings, ".cursor/mcp.json", "cursor/hooks.json"),
            scratch=(canonical(os.path.expanduser("~/.cursor/plans")) + "/",),
        )


def _permission(payload: Json, answer: Answer) -> Json:
    if answer.reason:
        return {"permission": "deny", "agent_message": answer.feedback}
    if answer.new_input is not None:  # it is documented only beside a permission
        return {"permission": "allow", "updated_input": calls.as_its_input(payload, answer.new_input)}
    return {"permission": "allow"} if answer.outcome.decision == "allow" else {}


def _mcp_result(answer: Answer) -> Json:
    """It must be an object."""
    if isinstance(response := answer.outcome.tool_response, dict):
        return response
    return {"content": [{"type": "text", "text": answer.new_output}]}
