"""Claude Code's hook protocol, which the Claude Agent SDK speaks too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tenterhook._events import (
    Event,
    Notification,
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
    UserPromptSubmit,
)
from tenterhook._outcome import Note, Outcome
from tenterhook._record import field_types
from tenterhook.hosts._client import US, Answer, ClaudeLike, Folders, Json, Traits, with_notes
from tenterhook.hosts.claude_code import _results, paths

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

__all__ = ["ClaudeCode"]

_SKILL = "PreSkillShellCommand"  # a shell command inside a skill, which a hook can only refuse
_TASK_NOTIFICATION = "<task-notification>"
_TRAITS = Traits(can_ask=True, shows_calls=True, describes_project=True, hook_folder=".claude")


class ClaudeCode(ClaudeLike):
    name, title, program = "claude-code", "Claude Code", "claude"
    installer = "tenterhook.hosts.claude_code.settings:ClaudeCodeInstaller"
    traits = _TRAITS.replace(runs_claude_hooks=True)
    embeddings: Mapping[str, Traits] = {"claude-agent-sdk": _TRAITS}
    imitated = True
    events: Mapping[str, type[Event]] = {
        "SessionStart": SessionStart,
        "UserPromptSubmit": UserPromptSubmit,
        "PreToolUse": PreToolUse,
        "PermissionRequest": PermissionRequest,
        "PostToolUse": PostToolUse,
        "PostToolUseFailure": PostToolUseFailure,
        "Stop": Stop,
        "SessionEnd": SessionEnd,
        _SKILL: PreToolUse,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
        "PreCompact": PreCompact,
        "Notification": Notification,
    }
    later_events = (_SKILL, "SubagentStart", "SubagentStop", "PreCompact", "Notification")
    event_variables = (
        "CLAUDE_ENV_FILE",
        "CLAUDE_EFFORT",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
    )

    def recognizes(self, payload: Json) -> bool:
        """An imitator gives itself away by a field of its own. Without one, no other client need load."""
        if "prompt_id" in payload:
            return True
        return payload.keys() <= {"model"}.union(*map(field_types, self.events.values()))

    def project_dir(self, payload: Json, environ: Mapping[str, str], directory: str) -> str | None:
        return environ.get("CLAUDE_PROJECT_DIR")  # the hook's directory follows the agent's `cd`

    def read(self, payload: Json, **known: Any) -> list[Event]:
        kind, tool = self.events[payload["hook_event_name"]], payload.get("tool_name")
        if tool == "Monitor" and "command" in (payload.get("tool_input") or ()):
            known["tool_name"] = "Bash"  # it runs a shell command too
        if kind is PostToolUse:
            known |= _results.fields(tool, payload.get("tool_response"))
        elif kind is UserPromptSubmit and str(payload.get("prompt")).startswith(_TASK_NOTIFICATION):
            known["source"] = "task_notification"
        return [self.build(kind, payload, **known)]

    def can_ask(self, payload: Json) -> bool:
        return self.event_name(payload) != _SKILL

    def veto(self, payload: Json, answer: Answer) -> str | None:
        if self.event_name(payload) == _SKILL and answer.new_input is not None:
            return "A plugin rewrote this command, but a skill's command can only run as it is written."
        return super().veto(payload, answer)

    def dispatch(self, hooks: Hooks, event: Event, proceed: Callable[[Event], Outcome]) -> Outcome:
        if isinstance(event, SubagentStop) and event.agent_type == "":
            return Outcome()  # the client's own errand, such as writing a summary
        if (result := self.result_in(event)) is not None and hooks.implements("rewrite_output"):
            screened = Answer(result, proceed(result))
            return self.rejection(screened) or with_notes(proceed(event), *screened.outcome.notes)
        if not (isinstance(event, PreToolUse | PermissionRequest) and hooks.implements("permission_request")):
            return proceed(event)
        # The client may follow our question with a PermissionRequest, which plugins have already seen.
        if isinstance(event, PermissionRequest):
            with self.memory(hooks, event) as memory:
                is_our_question = memory.pop(self.fingerprint(event.tool_name, event.tool_input), False)
            return Outcome() if is_our_question else proceed(event)
        outcome = proceed(event)
        call = self.fingerprint(event.tool_name, outcome.tool_input)
        with self.memory(hooks, event) as memory:
            memory.pop(call, None)
            if outcome.decision == "ask":
                memory[call] = True
        return outcome

    def result_in(self, event: Event) -> Event | None:
        """What a monitor or a background subagent prints arrives as a prompt. This is it as a result."""
        if not (isinstance(event, UserPromptSubmit) and event.source == "task_notification"):
            return None
        for tag, tool in (("<event>", "Monitor"), ("<result>", "Agent")):
            if tag in event.prompt:
                shared = {name: getattr(event, name) for name in Event.__annotations__}
                return PostToolUse(**shared, tool_name=tool, output=event.prompt)
        return None

    def rejection(self, screened: Answer) -> Outcome | None:
        """The prompt's outcome, if a plugin rewrote the result in it. Claude Code cannot replace a prompt."""
        if screened.new_output is None:
            return None
        reason = (
            "A plugin rewrote a background task's output, which Claude Code cannot replace. "
            f"The model does not get it:\n{screened.new_output}"
        )
        return Outcome(decision="block", reason=reason, plugin=US, notes=screened.outcome.notes)

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        event, outcome = answer.event, answer.outcome
        if self.event_name(payload) == _SKILL:
            refusal = answer.reason or self.veto(payload, answer)
            top, _ = super().parts(payload, answer)
            return top, {"permissionDecision": refusal and "deny", "permissionDecisionReason": refusal}
        if isinstance(event, UserPromptSubmit) and event.host == self.name:  # which shows the reason itself
            outcome = outcome.replace(notes=tuple(note for note in outcome.notes if note != outcome.reason))
        outcome = with_notes(outcome, *(Note(text, "error", US) for text in self.shortfalls(answer)))
        top, specific = super().parts(payload, Answer(event, outcome))
        if (output := specific.pop("updatedToolOutput", None)) and isinstance(event, PostToolUse):
            specific["updatedToolOutput"] = _results.fitted(event, output, outcome.tool_response)
        if isinstance(event, UserPromptSubmit) and answer.reason and event.source != "user":
            specific["suppressOriginalPrompt"] = True  # it may hold a secret
        return top, specific

    def shortfalls(self, answer: Answer) -> list[str]:
        """What the plugins wanted and the client cannot do, for the person."""
        event = answer.event
        if answer.new_output is None:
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

    def folders(self, project_dir: str) -> Folders:
        return paths.folders(project_dir)
