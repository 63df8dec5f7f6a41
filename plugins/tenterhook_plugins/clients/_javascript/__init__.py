"""Clients that run no hook commands, but load JavaScript. A file of ours calls the command for them.

Both ends of the protocol are therefore ours: bridge.js is the other.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from tenterhook import (
    Event,
    Notification,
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
from tenterhook.hosts import Answer, Client

from .tools import Json, Tools

PROTOCOL = 1  # in every reply, so that the bridge takes neither silence nor another program's JSON for a pass
EVENTS: Mapping[str, type[Event]] = {
    kind.__name__: kind
    for kind in (
        SessionStart,
        UserPromptSubmit,
        PreToolUse,
        PostToolUse,
        PostToolUseFailure,
        Stop,
        SessionEnd,
        PreCompact,
        Notification,
    )
}


class JavaScriptClient(Client):
    """A payload has our names for events and their fields, and the client's for tools and theirs."""

    events = EVENTS
    tools: ClassVar[Tools]

    def read(self, payload: Json, **known: Any) -> list[Event]:
        [event] = super().read(payload, **known)
        return [*self.tools.as_ours(payload, event)] if isinstance(event, ToolEvent) else [event]

    def veto(self, payload: Json, answer: Answer) -> str | None:
        return None  # it can replace a prompt

    def reply(self, payload: Json, answer: Answer) -> Json:
        event, outcome = answer.event, answer.outcome
        reply: Json = {
            "tenterhook": PROTOCOL,
            "reason": answer.reason,
            "halt": outcome.halt or None,
            "context": answer.context,
            "message": answer.message,
            "output": answer.new_output,
        }
        if isinstance(event, UserPromptSubmit) and outcome.prompt != event.prompt:
            reply["prompt"] = outcome.prompt
        if isinstance(event, PreToolUse) and outcome.decision != "block":
            if answer.new_input is not None:
                reply["input"] = self.tools.as_theirs(payload, answer.new_input)
            if outcome.decision == "ask" and self.can_ask(payload):
                final = payload["tool_input"] if answer.new_input is None else reply["input"]
                reply["question"] = _shown(payload["tool_name"], final)
        if outcome.reason and (outcome.blocked or outcome.halt):
            reply["shown"] = printable(outcome.reason)
        return {key: value for key, value in reply.items() if value is not None}


def _shown(tool: str, tool_input: Json) -> str:
    """The whole call as it would run, since one yes covers every event that it stands for."""
    if tool == "bash" and isinstance(command := tool_input.get("command"), str):
        return printable(command)
    return printable(f"{tool} {json.dumps(tool_input, indent=2, ensure_ascii=False)}")
