"""Holds one event while its hooks run: its fields as rewritten, the notes, and the verdict so far."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from tenterhook._data import copy_data, copy_object, from_fields, same
from tenterhook._engine.engine import Notify, log_note
from tenterhook._events import Attachments, Event, StopEvent, attach, field_types
from tenterhook._outcome import Note, NoteKind, Outcome
from tenterhook._responses import refit

_INPUTS = ("tool_input", "original_input")
_BLANK_OUTCOME = vars(Outcome())
_IMMUTABLE_TYPES = (str, bool, int, float, str | None, int | None, float | None)


class Draft:
    """Keeps the event's true `fields`. Hooks get a copy, which is checked against them after each hook."""

    def __init__(self, event: Event, notify: Notify | None, attachments: Attachments) -> None:
        self.kind = type(event)
        self._notify = notify
        self._attachments = attachments  # for each copy
        self.notes: list[Note] = []
        self._said: tuple[tuple[str, NoteKind, str], ...] = ()
        self.verdict: Note | None = None
        self.halt = self.gave_up = False
        self.answer: bool | None = None
        self.fields = vars(event).copy()
        if "tool_input" in self.fields:
            self.fields["tool_input"] = copy_data(self.fields["tool_input"])

    @property
    def decision(self) -> NoteKind | None:
        """The kind of the verdict so far."""
        return None if self.verdict is None else self.verdict.kind

    def copy_for_hooks(self) -> Event:
        """Return an event whose effects go to the dispatch, and through which `fields` cannot be changed."""
        shown = self.fields.copy()
        for name, copy_other in _mutable_fields(self.kind):  # type: ignore[arg-type]  # a class is hashable
            shown[name] = copy_data(shown[name], copy_other)
        return attach(from_fields(self.kind, shown), self._attachments)

    def become(self, kind: type[Event], **more: Any) -> None:
        """Turn into another kind of event, which has `more` fields or else fewer."""
        for name in field_types(self.kind).keys() - field_types(kind).keys():
            self.fields.pop(name, None)
        self.kind = kind
        self.fields.update(more, hook_event_name=kind.__name__)

    def record(self, text: str, kind: NoteKind, plugin: str, *, is_logged: bool = False) -> Note:
        """Add a note. A block becomes the verdict, and the person gets a notice or an error at once."""
        note = Note(text, kind, plugin)
        if kind != "block" and (text, kind, plugin) in self._said:
            return note
        self.notes.append(note)
        notify = None if is_logged and self._notify is log_note else self._notify
        if kind == "block":
            self.verdict = note
        elif kind in ("notice", "error") and notify is not None:
            notify(note)
        return note

    def ignore_repeats_of(self, notes: Iterable[Note]) -> None:
        """Leave out whatever the gates say again when they judge a call for a second time."""
        self._said += tuple((str(note), note.kind, note.plugin) for note in notes)

    def rewrite(self, field: str, new: Any) -> None:
        """Replace a field. New output replaces the text in the response or the error too."""
        old = self.fields[field]
        if isinstance(new, dict):
            # What the plugin left alone stays the caller's own object, and it keeps no hold on the rest.
            kept = {key: old[key] for key in new if key in old and same(new[key], old[key])}
            new = {key: kept[key] if key in kept else copy_data(new[key], copy_object) for key in new}
        if field == "output":
            for shaped in self.fields.keys() & {"tool_response", "error"}:
                self.fields[shaped] = refit(self.fields[shaped], old, new)
        self.fields[field] = new

    def outcome(self, *, for_host: bool = False) -> Outcome:
        """Return the outcome so far. Only the host gets the very objects that it put in the input."""
        values, fields = _BLANK_OUTCOME.copy(), self.fields
        values["halt"], values["gave_up"] = self.halt, self.gave_up
        values["answer"], values["notes"] = self.answer, tuple(self.notes)
        if "tool_input" in fields:
            values["tool_name"] = fields.get("tool_name")
            values["tool_input"] = (
                fields["tool_input"] if for_host else copy_data(fields["tool_input"], copy_object)
            )
        if "output" in fields:
            values.update(output=fields["output"], tool_response=copy_data(fields.get("tool_response")))
        values["prompt"], values["text"] = fields.get("prompt"), fields.get("text")
        if self.verdict is not None:
            may_stop = self.halt and issubclass(self.kind, StopEvent)
            values["decision"] = "pass" if may_stop else self.verdict.kind
            values.update(reason=str(self.verdict), plugin=self.verdict.plugin)
        return from_fields(Outcome, values)


@cache
def _mutable_fields(kind: type[Event]) -> list[tuple[str, Callable[[Any], Any] | None]]:
    """List the fields that must be copied, each with how to copy what is no dict or list inside it."""
    names = [name for name, hint in field_types(kind).items() if hint not in _IMMUTABLE_TYPES]
    return [(name, copy_object if name in _INPUTS else None) for name in names]


def strongest(notes: list[Note]) -> Note | None:
    """Return all the questions as one note, or else the first allow."""
    if asks := [note for note in notes if note.kind == "ask"]:
        asker = asks[0].plugin
        lines = (note if note.plugin == asker else f"{note.plugin}: {note}" for note in asks)
        return Note("\n".join(dict.fromkeys(lines)), "ask", asker)
    return next((note for note in notes if note.kind == "allow"), None)
