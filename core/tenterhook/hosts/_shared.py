"""What the dialects have in common."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any

from tenterhook._model.events import (
    Event,
    PermissionRequest,
    PostToolUse,
    PreToolUse,
    ResultEvent,
    ToolEvent,
    UserPromptSubmit,
)
from tenterhook._model.outcome import Note, Outcome
from tenterhook._model.output import refit
from tenterhook._model.record import field_types
from tenterhook._model.text import printable

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

Json = dict[str, Any]

US = "tenterhook"
GUARDED = (UserPromptSubmit, PreToolUse, PermissionRequest)
_NOT_FROM_A_CLIENT = ("dry_run", "original_input", "output", "output_size", "host", "project_dir")


def build(kind: type[Event], payload: Mapping[str, Any], **known: Any) -> Event:
    """An event from the payload's fields of the same name. A missing or mistyped one raises TypeError."""
    fields: Json = {name: payload.get(name) for name in field_types(kind) if name not in _NOT_FROM_A_CLIENT}
    fields |= known
    needed = ("tool_name", "tool_input") if issubclass(kind, ToolEvent) else ()
    for name in ("prompt",) if kind is UserPromptSubmit else needed:
        if fields[name] is None:
            raise TypeError(f"{kind.__name__} needs {name}.")
    return kind(**fields)


def amended(outcome: Outcome, **changes: Any) -> Outcome:
    copy = Outcome()
    vars(copy).update(vars(outcome), **changes)
    return copy


def failed(event: Event, cause: str) -> Outcome:
    """The outcome when the plugins gave none: a guard blocks, output is withheld, and the agent may stop."""
    outcome = amended(Outcome(), notes=(Note(cause, "error", US),))
    if isinstance(event, ToolEvent):
        outcome = amended(outcome, tool_name=event.tool_name, tool_input=event.tool_input)
    if isinstance(event, GUARDED):
        return amended(outcome, decision="block", reason=cause, plugin=US)
    if isinstance(event, ResultEvent):
        text = f"[Output withheld. {cause}]"
        outcome = amended(outcome, output=text, tool_response=text)
        if isinstance(event, PostToolUse):
            with suppress(RecursionError):  # its depth may be the very cause
                return amended(outcome, tool_response=refit(event.tool_response, event.output, text))
    return outcome


def new_input(event: Event, outcome: Outcome) -> Json | None:
    rewritten = isinstance(event, PreToolUse) and outcome.tool_input != event.tool_input
    return outcome.tool_input if rewritten else None


def new_output(event: Event, outcome: Outcome) -> str | None:
    return outcome.output if isinstance(event, ResultEvent) and outcome.output != event.output else None


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text for text in texts if text and text.strip())


def objection(outcome: Outcome) -> str | None:
    return outcome.reason if outcome.blocked else None


def refusal(outcome: Outcome, client: str) -> str:
    """Why a call is refused in a client that cannot put our question to the person."""
    if outcome.decision == "block":
        return outcome.reason or ""
    return paragraphs(
        outcome.reason,
        f"This call needs the person's approval, which a hook cannot ask for in {client}. "
        "Don't work around it: ask them to do it themselves.",
    )


def try_again(tool_name: str, tool_input: Json) -> str:
    """Hands a rewrite to the model, where the client cannot apply it."""
    is_command = tool_name == "Bash" and tool_input.keys() == {"command"}
    wanted = tool_input["command"] if is_command else json.dumps(tool_input, ensure_ascii=False)
    return f"A plugin rewrote this call, so it did not run. Make it again with exactly this:\n{wanted}"


def for_the_person(outcome: Outcome, *more: str) -> str:
    lines = [f"[{note.plugin}] {note}" for note in outcome.notes if note.kind in ("notice", "error")]
    return printable("\n".join([*lines, *(f"[{US}] {line}" for line in more)]))


def halting(outcome: Outcome) -> Json:
    return {"continue": False, "stopReason": printable(outcome.reason or "")} if outcome.halt else {}


def assemble(event_name: str, top: Json, specific: Json) -> Json:
    """A reply with no null or empty text, for which some clients would discard all of it."""
    top, specific = (
        {key: value for key, value in part.items() if value is not None and value != ""}
        for part in (top, specific)
    )
    return {**top, "hookSpecificOutput": {"hookEventName": event_name, **specific}} if specific else top


def memory(hooks: Hooks, event: Event) -> AbstractContextManager[Json]:
    """What one hook process leaves for the session's next. It may raise OSError or TenterhookError."""
    return hooks.state(event.session_id, f"{US}.hosts", dry_run=event.dry_run)


def fingerprint(*values: object) -> str:
    """Stands for a call in `memory`, which must not keep the secrets that a call may hold."""
    from hashlib import sha256

    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()
