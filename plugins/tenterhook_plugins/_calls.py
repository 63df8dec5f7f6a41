"""Holds what the built-ins share about a call: its kind, its subject and what became of it."""

import json
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from tenterhook import Event, PostToolUseFailure, PreToolUse
from tenterhook.hosts import traits_of

INVITATION = "If this need not be asked, see `tenterhook allow`."  # ends each of the gate's questions
# While a call is replayed, the paths that its session has made so far. Otherwise None.
made_in_replay: ContextVar[Iterable[str] | None] = ContextVar("made_in_replay", default=None)

WRITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
FILE_TOOLS = (*WRITING_TOOLS, "Read", "Grep", "Glob")
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "pattern", "query")


def subject_of(tool_input: dict[str, Any], cwd: str) -> str:
    """Return the part of an input by which a person would know the call."""
    subject = next((tool_input[key] for key in _SUBJECTS if isinstance(tool_input.get(key), str)), None)
    if subject is None:
        subject = json.dumps(tool_input, ensure_ascii=False, default=str)
    return str(subject.removeprefix(cwd + "/"))


def is_replay() -> bool:
    """Say whether the event is one of a replay's, whose notices nobody sees."""
    return made_in_replay.get() is not None


def was_invalid(event: Event) -> bool:
    """Say whether a call had an unknown tool or bad input, and so failed without a PreToolUse."""
    return isinstance(event, PostToolUseFailure) and event.error_type in ("unknown_tool", "invalid_input")


def was_refused(event: PreToolUse) -> bool:
    """Tell an observer whether a call will not run. A question that a client asks may yet be approved."""
    handed_over = event.outcome.decision == "ask" and traits_of(event.host).can_ask
    return event.outcome.blocked and not handed_over
