"""Codex's hook protocol: Claude Code's names, fewer powers, and a reply is void if it has any extra key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tenterhook import (
    Event,
    PermissionRequest,
    PostToolUse,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    ToolEvent,
    UserPromptSubmit,
)
from tenterhook.hosts import Answer, ClaudeLike, Folders, Traits

from . import calls, paths

Json = dict[str, Any]

_SCRIPT_NOTE = (
    "The call ran, so don't repeat it. A plugin rewrote its output, which Codex can only throw as an error, "
    "so unless you caught that, the rest of the script did not run. The output:"
)


class Codex(ClaudeLike):
    name, title, program = "codex", "Codex", "codex"
    installer = "tenterhook_plugins.clients.codex.settings:CodexInstaller"
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".codex", types_unseen=True)
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PermissionRequest": PermissionRequest,
        "PostToolUse": PostToolUse,  # also for a command that failed, which Codex doesn't say
        "Stop": Stop,
        "SessionEnd": SessionEnd,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
        "PreCompact": PreCompact,
    }
    later_events = ("SubagentStart", "SubagentStop", "PreCompact")
    command_variables = ("CODEX_TOOL_CALL_ID", "CODEX_THREAD_ID")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        if payload["hook_event_name"] == "UserPromptSubmit":
            known["prompt_id"] = payload.get("turn_id")
        [event] = super().read(payload, **known)
        return [*calls.as_our_calls(event)] if isinstance(event, ToolEvent) else [event]

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """Codex applies a rewrite only together with an approval, and only to a call in its own shape."""
        is_its_own = answer.outcome.tool_name == payload["tool_name"]
        return is_its_own and answer.outcome.decision in ("allow", "ask")

    def veto(self, payload: Json, answer: Answer) -> str | None:
        event = answer.event
        if not isinstance(event, PreToolUse):
            return super().veto(payload, answer)
        if any(None in found for found in calls.shell_patches(event)):
            return (
                "This command's patch, or the folder for it, cannot be worked out. Use the apply_patch tool."
            )
        if payload["tool_name"] == "Bash" and event.tool_name != "Bash" and answer.outcome.decision == "ask":
            # Codex may send this patch again as a call of its own, which one approval would not cover.
            return f"{answer.reason}\n\nUse the apply_patch tool for this, so that the person can be asked."
        return None

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        top, specific = super().parts(payload, answer)
        event = answer.event
        if isinstance(event, ToolEvent):
            top = {"systemMessage": answer.message}  # it cannot end the turn
        if isinstance(event, PreToolUse) and not answer.reason:
            specific = {"additionalContext": answer.context}
            if answer.new_input is not None:  # it counts a bare allow as a failed hook
                specific |= {"permissionDecision": "allow", "updatedInput": answer.new_input}
        elif isinstance(event, PermissionRequest) and specific["decision"]:
            specific["decision"].pop("interrupt", None)
        elif isinstance(event, PostToolUse):
            # A block's reason takes the result's place, so an objection travels as context.
            specific = {"additionalContext": answer.feedback}
            if answer.new_output is not None:
                top |= {"decision": "block", "reason": _replacement(payload, answer.new_output)}
        return top, specific

    def folders(self, project_dir: str) -> Folders:
        return paths.folders()


def _replacement(payload: Json, output: str) -> str:
    """Most models call tools from JavaScript, where a replaced result is thrown as an error."""
    is_in_script = any(
        str(payload.get(key)).startswith("exec-") for key in ("tool_use_id", "parent_tool_use_id")
    )
    return f"{_SCRIPT_NOTE}\n{output}" if is_in_script else output
