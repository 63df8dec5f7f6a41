"""The hook protocol of GitHub Copilot: its CLI, and VS Code, which reads the same files."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tenterhook import (
    Event,
    Notification,
    Outcome,
    PermissionRequest,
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
from tenterhook.hosts import Answer, ClaudeLike, Folders, Traits

from .._follow_up import without_follow_ups
from . import calls, paths, payloads, transcript
from .payloads import Json, fields_of

if TYPE_CHECKING:
    from tenterhook import Hooks

_FAILED_COMMAND = r"<shellId: [^\n]* completed with exit code -?[1-9]\d*>"
_UNHEEDED = ("systemMessage", "continue", "stopReason")  # by the CLI


class Copilot(ClaudeLike):
    name, title, program = "copilot", "Copilot", "copilot"
    installer = "tenterhook_plugins.clients.copilot.settings:CopilotInstaller"
    traits = Traits(can_ask=True, shows_calls=True, describes_project=True)
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PermissionRequest": PermissionRequest,
        "PostToolUse": PostToolUse,
        "PostToolUseFailure": PostToolUseFailure,
        "Stop": Stop,
        "SessionEnd": SessionEnd,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
        "PreCompact": PreCompact,
        "Notification": Notification,
    }

    def recognizes(self, payload: Json) -> bool:
        is_stamped = "timestamp" in payload and "permission_mode" not in payload
        return is_stamped and str(self.event_name(payload)) in self.events

    def event_name(self, payload: Json) -> object:
        return payloads.event_name(payload)

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("COPILOT_PROJECT_DIR") or environ.get("CLAUDE_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind, fields = self.events[str(self.event_name(payload))], fields_of(payload)
        if fields.get("agent_id") and fields["agent_id"] == fields.get("session_id"):
            if kind is Stop:
                return []  # a SubagentStop follows
            known["session_id"] = fields.get("parent_agent_id") or fields["session_id"]
        if kind is Stop and fields.get("transcript_path") and not fields.get("last_assistant_message"):
            is_cli = os.environ.get("COPILOT_CLI") and "stop_reason" in fields
            when = payloads.milliseconds(fields.get("timestamp")) if is_cli else None
            known["last_assistant_message"] = transcript.last_message(fields["transcript_path"], when)
        if kind is SessionStart and fields.get("source") == "new":
            known["source"] = "startup"
        if kind is PostToolUse and (text := _result_text(fields)) is not None:
            last_line = text.rstrip().rpartition("\n")[2]
            is_shell = str(fields.get("tool_name")).lower().endswith(("bash", "powershell"))
            if is_shell and re.fullmatch(_FAILED_COMMAND, last_line):
                kind, known["error"] = PostToolUseFailure, text
            else:
                known["tool_response"] = text
        if not issubclass(kind, ToolEvent):
            return [self.build(kind, fields, **known)]
        if kind is PermissionRequest:  # which may be about a path or a URL, and no tool's input
            fields["tool_input"] = fields.get("tool_input") or {}
        cwd = os.path.abspath(fields.get("cwd") or "")
        project_dir = known.get("project_dir") or cwd
        if not isinstance(fields.get("tool_name"), str):
            raise TypeError(f"{kind.__name__} needs tool_name.")
        return [
            self.build(kind, fields, **known, tool_name=tool, tool_input=tool_input)
            for tool, tool_input in calls.as_our_calls(
                fields["tool_name"], fields.get("tool_input"), cwd, project_dir
            )
        ]

    def identity(self, payload: Json, answer: Answer | None = None) -> bytes | None:
        """It runs hooks in turn, and gives each the call or result as the one before has left it."""
        fields = fields_of(payload)
        if "tool_name" not in fields or "tool_use_id" in fields:
            return None
        tool_input, text = fields.get("tool_input"), _result_text(fields)
        if answer is not None and answer.new_input is not None and not answer.reason:
            tool_input = calls.as_its_input(fields["tool_name"], answer.new_input)
        if answer is not None and text is not None:
            text = answer.new_output or text
        when = payloads.milliseconds(fields.get("timestamp"))
        place = [fields.get(name) for name in ("session_id", "agent_id", "cwd")]
        call = [calls.our_name(fields["tool_name"]), tool_input, text, fields.get("error")]
        return json.dumps([self.event_name(payload), when, *place, *call], sort_keys=True).encode()

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        """A question drops the rewrite: it shows the original call, and a yes runs that."""
        return answer.outcome.decision != "ask" and calls.takes_rewrite(fields_of(payload))

    def veto(self, payload: Json, answer: Answer) -> str | None:
        """The CLI can replace a prompt, and VS Code cannot."""
        is_cli = os.environ.get("COPILOT_CLI") and "transcript_path" not in payload
        return None if is_cli and answer.outcome.prompt else super().veto(payload, answer)

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        if isinstance(event, PermissionRequest) and not hooks.implements("permission_request"):
            return Outcome()  # it comes even when nobody would be asked, so observers would count calls twice
        return without_follow_ups(self, hooks, event, proceed)

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        """The CLI reads most fields at the top, and VS Code in `hookSpecificOutput`. Each skips the rest."""
        top, specific = super().parts(payload, answer)
        event, outcome, fields = answer.event, answer.outcome, fields_of(payload)
        if isinstance(event, PermissionRequest):
            top |= specific.pop("decision") or {}
        elif isinstance(event, PreToolUse):
            if specific.get("updatedInput") is not None:
                specific["updatedInput"] = calls.as_its_input(fields["tool_name"], specific["updatedInput"])
            top |= {key: specific[key] for key in ("permissionDecision", "permissionDecisionReason")}
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            # A block's reason would take the result's place, so an objection travels as context.
            top |= {"decision": None, "reason": None, **_replacement(fields, answer)}
            specific = {"additionalContext": answer.feedback}
        elif isinstance(event, Stop | SubagentStop):
            specific = {key: top.get(key) for key in ("decision", "reason")}
        elif isinstance(event, UserPromptSubmit) and answer.reason:
            top |= {"continue": False, "stopReason": printable(answer.reason)}
        elif isinstance(event, UserPromptSubmit) and outcome.prompt != event.prompt:
            top["modifiedPrompt"] = outcome.prompt
        return top | {"additionalContext": specific.get("additionalContext")}, specific

    def reply(self, payload: Json, answer: Answer) -> Json | None:
        """The CLI shows a notice only as a line of progress, and reads nothing else in such a line."""
        reply = super().reply(payload, answer)
        if reply and "systemMessage" in reply and reply.keys() <= {*_UNHEEDED}:
            reply |= {"type": "progress", "message": reply["systemMessage"]}
        return reply

    def folders(self, project_dir: str) -> Folders:
        return paths.folders()


def _result_text(fields: Json) -> str | None:
    """The text of a result that can be replaced."""
    result = fields.get("tool_result")
    return None if result is None else str(result.get("text_result_for_llm") or "")


def _replacement(fields: Json, answer: Answer) -> Json:
    if answer.new_output is None:
        return {}
    if "tool_result" in fields:
        return {"modifiedResult": {"resultType": "success", "textResultForLlm": answer.new_output}}
    warning = (
        "[tenterhook] A plugin rewrote this call's output, but Copilot cannot replace it. "
        "The model sees the original, with anything that was to be redacted."
    )
    return {"systemMessage": "\n".join(filter(None, (answer.message, warning)))}
