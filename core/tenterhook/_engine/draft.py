"""One event as it stands, and what has been said about it."""

from typing import Any

from tenterhook._engine.engine import Notify
from tenterhook._model.data import copy_data, copy_object, same
from tenterhook._model.events import Event, Scope, StopEvent
from tenterhook._model.outcome import Note, NoteKind, Outcome
from tenterhook._model.output import refit
from tenterhook._model.record import field_types, unchecked

_INPUTS = ("tool_input", "original_input")
_BLANK_OUTCOME = dict(vars(Outcome()))
_UNCHANGEABLE = (str, bool, int, float, str | None, float | None)
_changeable: dict[type[Event], list[str]] = {}


class Draft:
    """Hooks get `event`, a copy. `fields` is the truth, against which that copy is checked."""

    def __init__(self, event: Event, notify: Notify | None) -> None:
        self.kind, self._notify = type(event), notify
        self.notes: list[Note] = []
        self.verdict: Note | None = None
        self.halt = False
        self.answer: bool | None = None
        self.fields = vars(event).copy()
        if "tool_input" in self.fields:
            self.fields["tool_input"] = copy_data(self.fields["tool_input"])

    def copy_for_hooks(self, scope: Scope) -> Event:
        shown = self.fields.copy()
        for name in _changeable_fields(self.kind):
            shown[name] = copy_data(shown[name], copy_object if name in _INPUTS else None)
        event = unchecked(self.kind, shown)
        object.__setattr__(event, "_scope", scope)
        return event

    def become(self, kind: type[Event]) -> None:
        self.kind, self.fields["hook_event_name"] = kind, kind.__name__

    def record(self, text: str, kind: NoteKind, plugin: str) -> Note:
        note = Note(text, kind, plugin)
        self.notes.append(note)
        if kind == "block":
            self.verdict = note
        elif kind in ("notice", "error") and self._notify is not None:
            self._notify(note)
        return note

    def rewrite(self, field: str, new: Any) -> None:
        old = self.fields[field]
        if isinstance(new, dict):
            # What the plugin left alone stays the caller's own object, and it keeps no hold on the rest.
            kept = {key: old[key] for key in new if key in old and same(new[key], old[key])}
            new = {key: kept[key] if key in kept else copy_data(new[key], copy_object) for key in new}
        for shaped in ("tool_response", "error") if field == "output" else ():
            if shaped in self.fields:
                self.fields[shaped] = refit(self.fields[shaped], old, new)
        self.fields[field] = new

    def outcome(self, *, for_host: bool = False) -> Outcome:
        """Only the host, which runs the tool, gets the very objects that it put in the input."""
        values, fields = _BLANK_OUTCOME.copy(), self.fields
        values["halt"], values["answer"], values["notes"] = self.halt, self.answer, tuple(self.notes)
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
        return unchecked(Outcome, values)


def _changeable_fields(kind: type[Event]) -> list[str]:
    if kind not in _changeable:
        _changeable[kind] = [name for name, hint in field_types(kind).items() if hint not in _UNCHANGEABLE]
    return _changeable[kind]


def strongest(notes: list[Note]) -> Note | None:
    """All questions as one, or else the first allow."""
    if asks := [note for note in notes if note.kind == "ask"]:
        asker = asks[0].plugin
        lines = (note if note.plugin == asker else f"{note.plugin}: {note}" for note in asks)
        return Note("\n".join(dict.fromkeys(lines)), "ask", asker)
    return next((note for note in notes if note.kind == "allow"), None)
