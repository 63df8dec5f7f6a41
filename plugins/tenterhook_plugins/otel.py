"""Emits each verdict as an OpenTelemetry log event, through the application's own provider."""

import json
import time
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tenterhook import (
    Event,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    TenterhookError,
    hookimpl,
    install_command,
)

try:  # the API made its logs public in 1.46
    logs = import_module("opentelemetry.logs" if find_spec("opentelemetry.logs") else "opentelemetry._logs")
except ImportError as error:
    raise TenterhookError(f"it needs the OpenTelemetry API, so run `{install_command('otel')}`") from error

EVENT_NAME = "tenterhook.verdict"


class Otel:
    """Sends who decided what about which tool, and nothing that a call or a conversation holds.

    Args:
        arguments: Send a call's input too, and the reasons for a verdict on it, which often quote it.
        output: Send a call's output too, as rewritten, and all other reasons.
    """

    def __init__(self, arguments: bool = False, output: bool = False) -> None:
        self._arguments, self._output = arguments, output
        self._logger = logs.get_logger("tenterhook")

    @hookimpl
    def observe(self, event: Event) -> None:
        outcome = event.outcome
        if event.dry_run or not self._is_verdict(event, outcome):
            return
        attributes = {**_identity(event), **_verdict(outcome), **self._content(event, outcome)}
        self._logger.emit(
            event_name=EVENT_NAME,
            timestamp=time.time_ns(),
            severity_number=logs.SeverityNumber["WARN" if outcome.blocked or outcome.errors else "INFO"],
            attributes={name: value for name, value in attributes.items() if value not in (None, "", [])},
        )

    def _is_verdict(self, event: Event, outcome: Outcome) -> bool:
        """Say whether to emit: for every call, and if a plugin stepped in, would have, or failed."""
        if isinstance(event, PreToolUse) or (self._output and outcome.output is not None):
            return True
        return any(note.kind not in ("context", "notice") for note in outcome.notes)

    def _content(self, event: Event, outcome: Outcome) -> dict[str, Any]:
        content: dict[str, Any] = {}
        sends_reason = self._arguments if isinstance(event, PreToolUse) else self._output
        if sends_reason:
            content["tenterhook.reason"] = outcome.reason
        if self._arguments and outcome.tool_name is not None:
            content["gen_ai.tool.call.arguments"] = json.dumps(event.to_dict()["tool_input"])
        if self._output and isinstance(event, PostToolUse | PostToolUseFailure):
            content["gen_ai.tool.call.result"] = event.output
        return content


def _identity(event: Event) -> dict[str, Any]:
    metadata = {
        f"tenterhook.metadata.{key}": value if isinstance(value, str | int | float) else json.dumps(value)
        for key, value in event.to_dict()["metadata"].items()
    }
    return {
        "tenterhook.event": event.hook_event_name,
        "tenterhook.host": event.host,
        "gen_ai.conversation.id": event.session_id,
        "gen_ai.agent.id": event.agent_id,
        "gen_ai.agent.name": event.agent_type,
        "gen_ai.request.model": getattr(event, "model", None),
        "gen_ai.tool.name": getattr(event, "tool_name", None),
        "gen_ai.tool.call.id": getattr(event, "tool_use_id", None),
        **metadata,
    }


def _verdict(outcome: Outcome) -> dict[str, Any]:
    def plugins(kind: str) -> list[str]:
        return list(dict.fromkeys(note.plugin for note in outcome.notes if note.kind == kind))

    return {
        "tenterhook.decision": outcome.decision,
        "tenterhook.plugin": outcome.plugin,
        "tenterhook.answer": outcome.answer,
        "tenterhook.halt": outcome.halt or None,
        "tenterhook.rewritten_by": plugins("rewrite"),
        "tenterhook.failed": plugins("error"),
        "tenterhook.shadow": plugins("shadow"),
    }
