"""Gemini CLI's hook protocol."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tenterhook import (
    Event,
    Note,
    Notification,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.hosts import Answer, Client, Folders, Traits

from . import calls, paths, results
from .calls import Json

if TYPE_CHECKING:
    from tenterhook import Hooks


class Gemini(Client):
    name, title, program = "gemini", "Gemini CLI", "gemini"
    installer = "tenterhook_plugins.clients.gemini.settings:GeminiInstaller"
    # It has an undocumented "ask", but that overrides the person's deny rules and aborts a headless run.
    traits = Traits(shows_calls=True, describes_project=True, hook_folder=".gemini")
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "BeforeAgent": UserPromptSubmit,
        "BeforeTool": PreToolUse,
        "AfterTool": PostToolUse,
        "AfterAgent": Stop,
        "SessionEnd": SessionEnd,
        "PreCompress": PreCompact,
        "Notification": Notification,
    }
    later_events = ("PreCompress", "Notification")
    command_variables = ("GEMINI_CLI",)

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("GEMINI_PROJECT_DIR")

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind = self.events[payload["hook_event_name"]]
        if kind is Stop:
            known["last_assistant_message"] = payload.get("prompt_response")
        elif kind is PostToolUse:
            kind, result = results.read(payload)
            known |= result
        elif kind is Notification and payload.get("notification_type") == "ToolPermission":
            known["notification_type"] = "permission_prompt"
        event = self.build(kind, payload, **known)
        return [*calls.as_our_calls(payload, event)] if isinstance(event, ToolEvent) else [event]

    def typed(self, prompt: str) -> str:
        """A headless run puts the session's context in front of the prompt."""
        return re.sub(r"(?s)\A<hook_context>.*?</hook_context>", "", prompt)

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        return answer.outcome.tool_name != "WebFetch"  # its URLs are somewhere in a prompt

    def veto(self, payload: Json, answer: Answer) -> str | None:
        if not isinstance(answer.event, PreToolUse):
            return super().veto(payload, answer)
        tool_input = answer.new_input or payload["tool_input"]
        if calls.is_searched_for(payload, tool_input, answer.event.cwd):
            return (
                f"There is no {tool_input['file_path']} in {answer.event.cwd}, so Gemini CLI would search "
                "for it and edit a file that was not checked. Make the call again with the file's full path."
            )
        return None

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        """Make up for two gaps: no context before a tool, and no lasting sign of a forced continuation."""
        if isinstance(event, Stop) and hooks.implements("stop"):
            return self._stop(hooks, event, proceed)
        if isinstance(event, UserPromptSubmit):
            with self.memory(hooks, event) as memory:
                if memory.pop("feedback", None) == self.fingerprint(event.prompt):
                    return Outcome()  # a stop hook's feedback, which Gemini submits like a prompt
                memory.pop("continuing", None)
                memory.pop("context", None)
        outcome = proceed(event)
        if isinstance(event, PreToolUse) and outcome.context and not outcome.blocked:
            with self.memory(hooks, event) as memory:
                memory.setdefault("context", []).extend([note, note.plugin] for note in outcome.context)
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            with self.memory(hooks, event) as memory:
                earlier = [Note(text, "context", plugin) for text, plugin in memory.pop("context", ())]
            outcome = outcome.replace(notes=(*earlier, *outcome.notes))
        return outcome

    def _stop(self, hooks: Hooks, event: Stop, proceed: Callable[[Event], Outcome]) -> Outcome:
        """Gemini's `stop_hook_active` is false again after any tool call, which would defeat the cap.

        Its `prompt_response` also starts with the answers that a stop hook has already turned down.
        """
        with self.memory(hooks, event) as memory:
            active = memory.pop("continuing", False) or event.stop_hook_active
            length, earlier = memory.pop("answers", (0, None))
            memory["remembers"] = True
        with self.memory(hooks, event) as memory:
            # If we cannot tell, the kernel cannot count either, and gives up.
            active = not memory.pop("remembers", False) or active
        message = answers = event.last_assistant_message
        if active and self.fingerprint(answers[:length]) == earlier:
            message = answers[length:].strip() or answers
        outcome = proceed(event.replace(stop_hook_active=active, last_assistant_message=message))
        if outcome.blocked:
            with self.memory(hooks, event) as memory:
                memory.update(continuing=True, feedback=self.fingerprint(Answer(event, outcome).feedback))
                memory["answers"] = len(answers), self.fingerprint(answers)
        return outcome

    def reply(self, payload: Json, answer: Answer) -> Json:
        """Never nothing, for then Gemini would take stderr for the reply."""
        reason, specific = _decision(payload, answer)
        reply: Json = {"decision": "deny", "reason": reason} if reason else {}
        if answer.message:
            reply["systemMessage"] = answer.message
        if answer.outcome.halt:
            reply |= {"continue": False, "stopReason": printable(answer.outcome.reason or "")}
        if specific := {key: value for key, value in specific.items() if value is not None}:
            reply["hookSpecificOutput"] = {"hookEventName": payload["hook_event_name"], **specific}
        return reply

    def folders(self, project_dir: str) -> Folders:
        return paths.folders()


def _decision(payload: Json, answer: Answer) -> tuple[str | None, Json]:
    """The reason of a denial, and the `hookSpecificOutput`."""
    event = answer.event
    if isinstance(event, PostToolUse | PostToolUseFailure):
        # A denial's reason takes the result's place. It is also the only way to add to a tool's error.
        is_error = (payload.get("tool_response") or {}).get("error")
        if answer.new_output is None and not (answer.feedback and is_error):
            return None, {"additionalContext": answer.feedback}
        output = results.replacement(payload, answer.new_output or event.output or "(no output)")
        return "\n\n".join(filter(None, (output, answer.feedback))), {}
    if answer.reason and isinstance(event, PreToolUse | Stop):
        return answer.feedback, {}
    if answer.new_input is not None:
        return None, {"tool_input": calls.as_its_input(payload, answer.new_input)}
    if answer.reason and isinstance(event, UserPromptSubmit):
        return answer.reason, {}
    return None, {
        "additionalContext": answer.context if isinstance(event, SessionStart | UserPromptSubmit) else None
    }
