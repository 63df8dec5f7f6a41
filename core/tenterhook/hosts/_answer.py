"""An outcome in the terms that a client's reply needs."""

from __future__ import annotations

from typing import Any

from tenterhook._model.events import Event, PreToolUse, ResultEvent, StopEvent, ToolEvent
from tenterhook._model.outcome import Note, Outcome
from tenterhook._model.text import printable

US = "tenterhook"


class Answer:
    """What the plugins made of an event. Each text is None where there is nothing to say."""

    def __init__(self, event: Event, outcome: Outcome) -> None:
        self.event, self.outcome = event, outcome

    @classmethod
    def failed(cls, event: Event, cause: str) -> Answer:
        """For when the plugins gave none: a guard blocks, output is withheld, and the agent may stop."""
        outcome = Outcome(notes=(Note(cause, "error", US),))
        if isinstance(event, ToolEvent):
            outcome = outcome.replace(tool_name=event.tool_name, tool_input=event.tool_input)
        if isinstance(event, ResultEvent):
            text = f"[Output withheld. {cause}]"
            outcome = outcome.replace(output=text, tool_response=text)
        elif _is_guarded(type(event)):
            outcome = outcome.replace(decision="block", reason=cause, plugin=US)
        return cls(event, outcome)

    @property
    def reason(self) -> str | None:
        """Why the call or prompt is refused, the objection to a result, or why the agent must go on."""
        return self.outcome.reason if self.outcome.blocked else None

    @property
    def context(self) -> str | None:
        """What the plugins tell the model."""
        return paragraphs(*self.outcome.context)

    @property
    def feedback(self) -> str | None:
        """`reason` and `context`, for a client that has one field for both."""
        return paragraphs(self.reason, self.context)

    @property
    def message(self) -> str | None:
        """What the plugins tell the person, safe for a terminal."""
        notes = (note for note in self.outcome.notes if note.kind in ("notice", "error"))
        return printable("\n".join(f"[{note.plugin}] {note}" for note in notes)) or None

    @property
    def new_input(self) -> dict[str, Any] | None:
        """The call's input, if a plugin rewrote it."""
        is_new = isinstance(self.event, PreToolUse) and self.outcome.tool_input != self.event.tool_input
        return self.outcome.tool_input if is_new else None

    @property
    def new_output(self) -> str | None:
        """The result's text, if a plugin rewrote it. Never blank, which clients take for no answer."""
        if not isinstance(self.event, ResultEvent) or self.outcome.output in (None, self.event.output):
            return None
        return paragraphs(self.outcome.output) or "(no output)"


def paragraphs(*texts: str | None) -> str | None:
    return "\n\n".join(text for text in texts if text and text.strip()) or None


def with_notes(outcome: Outcome, *notes: Note) -> Outcome:
    return outcome.replace(notes=(*outcome.notes, *notes))


def _is_guarded(kind: type[Event]) -> bool:
    try:
        from tenterhook._engine.hookspecs import is_guarded
    except Exception:  # pluggy is broken, so block wherever a block doesn't mean "go on working"
        return not issubclass(kind, StopEvent)
    return is_guarded(kind)
