"""The shape of Claude Code's replies, which other clients imitate."""

from __future__ import annotations

from tenterhook._model.events import (
    PermissionRequest,
    PreToolUse,
    ResultEvent,
    SessionStart,
    StopEvent,
    SubagentStart,
    UserPromptSubmit,
)
from tenterhook._model.text import printable
from tenterhook.hosts._answer import Answer
from tenterhook.hosts._client import Client, Json


class ClaudeLike(Client):
    """A client that reads replies as Claude Code does. Override `parts` where it differs."""

    def reply(self, payload: Json, answer: Answer) -> Json | None:
        # Some clients discard a whole reply for one null or empty text.
        top, specific = (
            {key: value for key, value in part.items() if value is not None and value != ""}
            for part in self.parts(payload, answer)
        )
        if specific:
            top["hookSpecificOutput"] = {"hookEventName": self.event_name(payload), **specific}
        return top or None

    def parts(self, payload: Json, answer: Answer) -> tuple[Json, Json]:
        """The reply's own fields, and those of its `hookSpecificOutput`. Any that is None is left out."""
        event, outcome = answer.event, answer.outcome
        top: Json = {"systemMessage": answer.message}
        if outcome.halt:
            top |= {"continue": False, "stopReason": printable(outcome.reason or "")}
        specific: Json = {}
        if isinstance(event, PreToolUse):
            specific = {"additionalContext": answer.context, **self._permission_decision(payload, answer)}
        elif isinstance(event, PermissionRequest):
            specific = {"decision": _behavior(answer)}
        elif isinstance(event, StopEvent):
            if answer.reason:  # context alone would make the agent go on
                top |= {"decision": "block", "reason": answer.feedback}
        elif isinstance(event, UserPromptSubmit | ResultEvent):
            specific = {"additionalContext": answer.context, "updatedToolOutput": answer.new_output}
            if answer.reason:
                top |= {"decision": "block", "reason": answer.reason}
        elif isinstance(event, SessionStart | SubagentStart):
            specific = {"additionalContext": answer.context}
        return top, specific

    def _permission_decision(self, payload: Json, answer: Answer) -> Json:
        decision = answer.outcome.decision
        if decision == "block" or (decision == "ask" and not self.can_ask(payload)):
            return {"permissionDecision": "deny", "permissionDecisionReason": answer.reason}
        return {
            "permissionDecision": None if decision == "pass" else decision,
            "permissionDecisionReason": printable(answer.outcome.reason or ""),
            "updatedInput": answer.new_input,
        }


def _behavior(answer: Answer) -> Json | None:
    """With none, the client asks the person."""
    if answer.outcome.decision == "block":
        interrupt = {"interrupt": True} if answer.outcome.halt else {}
        return {"behavior": "deny", "message": answer.reason, **interrupt}
    return {"behavior": "allow"} if answer.outcome.decision == "allow" else None
