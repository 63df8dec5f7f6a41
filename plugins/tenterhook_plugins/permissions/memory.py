"""Keeps what the gate remembers of a session, and lets a yes to reading or writing a file last."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from tenterhook import PostToolUse, PreToolUse, TenterhookError, ToolEvent
from tenterhook.hosts import clients, traits_of
from tenterhook_plugins._calls import FILE_TOOLS, was_refused

from .rules import RuleFinding

LASTING_RULES = ("secret", "write", "ask")
EDITORS = ("tee", "sed", "perl")
# In these modes something other than the person may answer a client's question.
UNATTENDED_MODES = ("bypassPermissions", "dontAsk", "auto")
MAX_KEPT = 500


@contextmanager
def memory(event: ToolEvent) -> Iterator[dict[str, Any]]:
    """Open the session's state. If the store fails, nothing is remembered, and so the gate asks."""
    stack, state = ExitStack(), {}
    with suppress(OSError, TenterhookError):
        state = stack.enter_context(event.state())
    try:
        yield state
    finally:
        with suppress(OSError, TenterhookError):
            stack.close()


def call_key(event: ToolEvent) -> str:
    """Name a call, which some clients give no id. One patch may be several calls with the same id."""
    subject = [event.tool_input.get(name) for name in ("command", "file_path", "notebook_path", "path")]
    return _digest(event.agent_id, event.tool_use_id, event.tool_name, subject)


def keep_latest(table: dict[str, Any], key: str, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    for old in list(table)[:-MAX_KEPT]:
        del table[old]


def not_yet_approved(event: PreToolUse, questions: list[RuleFinding]) -> list[RuleFinding]:
    """Leave out the questions to which the person has said yes in this session."""
    keys = [_lasting_key(finding, event) for finding in questions]
    if not any(keys):
        return questions
    with memory(event) as state:
        approved, calls = state.get("approved", {}), state.get("approved_in", {})

    def is_approved(key: str | None) -> bool:
        holds = approved.get(key) in ("", event.permission_mode)
        return holds and not (key in calls and _was_answered_by_a_hook(*calls[key]))

    return [each for each, key in zip(questions, keys, strict=True) if not is_approved(key)]


def note_question(event: PreToolUse, shown: list[RuleFinding]) -> None:
    """Note what a yes to this call would approve."""
    keys = [key for finding in shown if (key := _lasting_key(finding, event))]
    if keys and _is_answerable(event):
        with memory(event) as state:
            keep_latest(state.setdefault("asked", {}), call_key(event), keys)


def note_answer(event: PreToolUse) -> None:
    """Keep the person's yes. A question that the client puts stays open until the call has run."""
    outcome = event.outcome
    if not (_is_answerable(event) and any(note.kind == "ask" for note in outcome.notes)):
        return
    with memory(event) as state:
        key = call_key(event)
        if outcome.decision == "ask":
            if not was_refused(event) and key in state.get("asked", ()):
                keep_latest(state.setdefault("handed_over", {}), key, state["asked"].pop(key))
            return
        state.get("handed_over", {}).pop(key, None)
        keys = state.get("asked", {}).pop(key, ())
        if outcome.answer:  # and not a plugin's allow
            _approve(keys, event, state, by_client=event.dry_run and traits_of(event.host).can_ask)


def _is_answerable(event: PreToolUse) -> bool:
    """Say whether a yes may follow. A dry run gets one only from a replay, which resumes the call."""
    return not event.dry_run or event.is_repeat


def may_concern(event: ToolEvent) -> bool:
    """Say whether a result can tell us anything, which only a client's can."""
    return not event.dry_run and (traits_of(event.host).can_ask or event.host in clients())


def note_result(event: ToolEvent, state: dict[str, Any]) -> None:
    """Take a call's success for a yes to the client's question. A failure may be how it reports a no."""
    keys = state.get("handed_over", {}).pop(call_key(event), ())
    if isinstance(event, PostToolUse):
        _approve(keys, event, state, by_client=True)


def _approve(keys: list[str], event: ToolEvent, state: dict[str, Any], *, by_client: bool) -> None:
    only_in = event.permission_mode if by_client and event.permission_mode in UNATTENDED_MODES else ""
    for key in keys:
        keep_latest(state.setdefault("approved", {}), key, only_in)
        keep_latest(state.setdefault("approved_in", {}), key, [_transcript_of(event), event.tool_use_id])


def _transcript_of(event: ToolEvent) -> str:
    """Return the transcript that holds a call. Claude Code gives each subagent one of its own."""
    path = event.transcript_path
    return f"{path.removesuffix('.jsonl')}/subagents/agent-{event.agent_id}.jsonl" if event.agent_id else path


def _was_answered_by_a_hook(transcript: str, tool_use_id: str) -> bool:
    """Say whether another hook answered the question about a call.

    No payload tells that. Claude Code's transcript does, but only a moment after the call's result.
    """
    call = f'"{tool_use_id}"'.encode(errors="replace")
    with suppress(OSError), open(transcript, "rb") as lines:
        return any(b'"hook_permission_decision"' in line and call in line for line in lines)
    return False


def _lasting_key(finding: RuleFinding, event: PreToolUse) -> str | None:
    """Name what a yes approves for the session, unless it holds only once."""
    access = finding.access
    if finding.rule not in LASTING_RULES or finding.leaks or access is None or not event.session_id:
        return None
    if access.glob or access.remote or access.guessed or not access.known or os.path.isdir(access.real):
        return None
    if event.tool_name not in ("Bash", *FILE_TOOLS) or access not in event.script.accesses:
        return None
    if access.action == "read":
        is_lasting = event.script.read_only  # so what is read goes nowhere else
    else:
        is_plain = access.command is None or access.command.family in EDITORS
        is_lasting = is_plain and access.action in ("write", "edit")
    appends = access.command.has("-a", "--append") if access.command else ">>" in access.source
    kind = "append" if appends and event.tool_name == "Bash" else access.action
    return _digest(event.tool_name, kind, access.real, finding.rule, finding.cause) if is_lasting else None


def _digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]
