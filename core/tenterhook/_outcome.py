"""Defines what hooks and tools answer, and what a host is told."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

Decision = Literal["pass", "allow", "ask", "block"]
NoteKind = Literal["context", "notice", "error", "rewrite", "allow", "ask", "block", "shadow", "secret"]


@dataclass(frozen=True)
class Block:
    """A hook's refusal. A plain string does the same; `halt` also ends the agent's turn."""

    reason: str
    halt: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"Block's reason must be str, not {type(self.reason).__name__}.")
        if not isinstance(self.halt, bool | None):
            raise TypeError(f"Block's halt must be bool, not {type(self.halt).__name__}.")


class Note(str):
    """Something that a plugin said or did: a string that knows its `kind` and its `plugin`."""

    kind: NoteKind
    plugin: str

    def __new__(cls, text: str, kind: NoteKind, plugin: str) -> Self:
        note = super().__new__(cls, text)
        note.kind, note.plugin = kind, plugin
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self.kind, self.plugin


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What all plugins together made of one event."""

    decision: Decision = "pass"
    reason: str | None = None
    plugin: str | None = None
    """Who decided. None for a pass."""
    halt: bool = False
    """The turn ends here. On Stop: it ends although a plugin wanted more work."""
    gave_up: bool = False
    """The cap on continuations ended the turn, and no plugin asked for the halt."""
    answer: bool | None = None
    """The person's answer, if they were asked."""
    tool_name: str | None = None
    tool_input: Any = None
    """The input after rewrites: run this, not what the model sent."""
    output: str | None = None
    """The result's text after rewrites."""
    tool_response: Any = None
    """The result in the host's own shape, after rewrites."""
    prompt: str | None = None
    """The prompt after rewrites: send this, not what the person typed."""
    text: str | None = None
    """The model's answer after rewrites."""
    notes: tuple[Note, ...] = ()
    """Everything that plugins said, in order."""

    @property
    def blocked(self) -> bool:
        """True for a block, and for a question that nobody answered."""
        return self.decision in ("block", "ask")

    @property
    def context(self) -> tuple[Note, ...]:
        """Text for the model."""
        return self._notes("context")

    @property
    def notices(self) -> tuple[Note, ...]:
        """Text for the person."""
        return self._notes("notice")

    @property
    def errors(self) -> tuple[Note, ...]:
        """What went wrong in hooks, also for the person."""
        return self._notes("error")

    @property
    def secrets(self) -> tuple[Note, ...]:
        """The names of the secrets that plugins found in a call's input, or a result's original output."""
        return tuple(dict.fromkeys(self._notes("secret")))

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values in some fields."""
        return dataclasses.replace(self, **changes)

    def _notes(self, kind: NoteKind) -> tuple[Note, ...]:
        return tuple(note for note in self.notes if note.kind == kind)


@dataclass(frozen=True)
class ToolResult:
    """Return this from a tool whose text or true size can't be told from its response."""

    response: Any
    _: KW_ONLY
    output: str | None = None
    output_size: int | None = None


@dataclass(frozen=True, kw_only=True)
class ToolReply:
    """The outcomes before and after one call, and what to tell the model about it."""

    before: Outcome | None = None
    """None if the input was invalid."""
    after: Outcome | None = None
    """None if the call was refused."""
    is_error: bool = False

    @property
    def output(self) -> str:
        """The tool's result or error, or the reason why it did not run."""
        if self.after is not None:
            return self.after.output or ""
        if self.before is not None and self.before.decision == "ask":
            return (
                f"Permission denied: the call needs approval and there is nobody to ask. {self.before.reason}"
            )
        return (self.before and self.before.reason) or ""

    @property
    def feedback(self) -> str:
        """The plugins' objection to the result, and their context."""
        objection = [self.after.reason] if self.after and self.after.blocked and self.after.reason else []
        context = [note for outcome in (self.before, self.after) if outcome for note in outcome.context]
        return "\n\n".join([*objection, *context])

    @property
    def text(self) -> str:
        """Output and feedback together. Never blank, which the Messages API refuses for an error."""
        return "\n\n".join(part for part in (self.output, self.feedback) if part.strip()) or "(no output)"

    @property
    def halt(self) -> bool:
        """A plugin wants the turn to end."""
        return any(outcome.halt for outcome in (self.before, self.after) if outcome)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with other values in some fields."""
        return dataclasses.replace(self, **changes)
