"""Running hookimpls against one event, so that none can break the rules or go unnamed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from tenterhook._engine import hookspecs as _hookspecs
from tenterhook._errors import PluginError, ToolError
from tenterhook._model.events import Event, PermissionRequest, PreToolUse
from tenterhook._model.outcome import Block, Decision, Note, NoteKind, Outcome
from tenterhook._model.output import refit
from tenterhook._model.record import copy_data

if TYPE_CHECKING:
    from tenterhook._engine.registry import Impl
    from tenterhook._engine.threads import Bridge
    from tenterhook._hooks import Hooks

Notify = Callable[[Note], object]
Validate = Callable[[dict[str, Any]], object]

_BEFORE_A_TOOL = ("rewrite_input", "pre_tool_use", "permission_request")
_CONTAINERS = ("tool_input", "original_input", "tool_response", "messages")
_BLANK_OUTCOME = vars(Outcome())


def resolve(value: Any, bridge: Bridge | None, timeout: float | None = None) -> Any:
    """The value itself, or what awaiting it gives."""
    if not isinstance(value, Awaitable):
        return value
    from tenterhook._engine.threads import run_coroutine

    return run_coroutine(value, timeout, bridge)


class Runner:
    """Hooks get a copy of the event. `fields` is the truth, against which that copy is checked."""

    impl: Impl | None = None  # the hookimpl that is running
    final: Outcome | None = None
    verdict: Note | None = None
    halt = False
    answer: bool | None = None

    def __init__(
        self,
        hooks: Hooks,
        event: Event,
        notify: Notify | None,
        bridge: Bridge | None,
        validate: Validate | None,
    ) -> None:
        if not isinstance(event, Event) or type(event) is Event:
            raise TypeError(f"dispatch takes an event such as PreToolUse, not {type(event).__name__}.")
        self.hooks, self.registry = hooks, hooks._registry
        self.notify, self.bridge, self.validate = notify, bridge, validate
        self.notes: list[Note] = []
        self.fields = vars(event).copy()
        if "tool_input" in self.fields:
            self.fields["tool_input"] = copy_data(self.fields["tool_input"])
        self._show(type(event))

    def call(self, impl: Impl) -> Block | None:
        """What pluggy runs in a hookimpl's place. A non-None result ends a firstresult call."""
        event = self.event
        if impl.matches_tool and not (
            "tool_name" in self.fields and impl.matches_tool(self.fields["tool_name"])
        ):
            return None
        if self.verdict is not None and self.verdict.kind == "block" and impl.hook in _BEFORE_A_TOOL:
            return None
        if self.bridge is not None:
            self._check_cancelled()
        self.impl, earlier = impl, len(self.notes)
        try:
            result = impl.function(event) if impl.takes_event else impl.function()
            if result is not None:
                result = resolve(result, self.bridge, impl.timeout)
            if event.__dict__ != self.fields:
                raise PluginError("it changed the event in place; return a new value from a rewrite hook")
            return None if result is None else self._apply(impl, result, earlier)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._fail(impl, error)
        finally:
            self.impl = None
            if self.final is not None:
                self.final = self._outcome()  # so that one observer cannot mislead the next

    def _apply(self, impl: Impl, result: object, earlier: int) -> Block | None:
        if impl.hook == "rewrite_input" and isinstance(result, dict):
            self._replace_input(impl, result, earlier)
        elif impl.hook == "rewrite_output" and isinstance(result, str):
            if result != self.fields["output"]:
                self._replace_output(result)
                self.record("rewrote the output", "rewrite", impl.plugin)
        elif isinstance(result, _results_of(impl.hook)):
            return self._block(impl, result if isinstance(result, Block) else Block(str(result)))
        else:
            raise PluginError(
                f"it returned a {type(result).__name__}, but may only return {_allowed(impl.hook)}"
            )
        return None

    def _fail(self, impl: Impl, error: BaseException) -> Block | None:
        self._show(type(self.event))
        message = self.record(impl.failure(error), "error", impl.plugin)
        if impl.hook == "rewrite_output":
            self._replace_output(f"[Output withheld. {message}]")
        elif impl.hook in _hookspecs.GUARDS:
            return self._block(impl, Block(message))
        return None

    def _block(self, impl: Impl, block: Block) -> Block:
        self.halt = block.halt
        self.record(
            block.reason if block.reason.strip() else f"Blocked by {impl.plugin}", "block", impl.plugin
        )
        return block

    def _replace_input(self, impl: Impl, new: dict[str, Any], earlier: int) -> None:
        if new == self.fields["tool_input"]:
            return
        try:
            if self.validate is not None:
                self.validate(copy_data(new))
        except ToolError as error:
            raise PluginError(f"it made the input invalid: {error}") from None
        self.fields["tool_input"] = copy_data(new)
        self._show(PreToolUse)
        self.notes[:earlier] = [note for note in self.notes[:earlier] if note.kind != "allow"]
        self.record("rewrote the input", "rewrite", impl.plugin)

    def _replace_output(self, new: str) -> None:
        if "output" in self.fields:
            shaped = "error" if "error" in self.fields else "tool_response"
            self.fields[shaped] = refit(self.fields[shaped], self.fields["output"], new)
            self.fields["output"] = new
            self._show(type(self.event))

    # What a running hookimpl may do

    def add(self, text: str, kind: NoteKind) -> None:
        assert self.impl is not None
        if not isinstance(text, str):
            raise PluginError(f"it gave the event a {type(text).__name__} where text belongs")
        if kind in ("ask", "allow") and self.impl.hook not in _BEFORE_A_TOOL:
            raise PluginError(f"event.{kind}() works only in {', '.join(_BEFORE_A_TOOL)}")
        if kind == "context" and self.final is not None:
            raise PluginError("an observer cannot add context, since the outcome is final")
        self.record(text, kind, self.impl.plugin)

    def state(self) -> AbstractContextManager[dict[str, Any]]:
        assert self.impl is not None
        return self._state(self.impl.plugin)

    # Bookkeeping

    def _state(self, plugin: str) -> AbstractContextManager[dict[str, Any]]:
        return self.hooks._states.open(self.event.session_id, plugin, dry_run=self.event.dry_run)

    def record(self, text: str, kind: NoteKind, plugin: str) -> Note:
        note = Note(text, kind, plugin)
        self.notes.append(note)
        if kind == "block":
            self.verdict = note
        elif kind in ("notice", "error") and self.notify is not None:
            self.notify(note)
        return note

    def _check_cancelled(self) -> None:
        if self.bridge is not None:
            self.bridge.check()

    def _show(self, kind: type[Event]) -> None:
        """Give hooks a fresh copy of the event as it now stands."""
        self.event = object.__new__(kind)
        object.__setattr__(self.event, "_dispatch", self)
        if issubclass(kind, PreToolUse | PermissionRequest):
            self.fields["hook_event_name"] = (
                "PreToolUse" if issubclass(kind, PreToolUse) else "PermissionRequest"
            )
        shown = self.event.__dict__
        shown.update(self.fields)
        for name in _CONTAINERS:
            if name in shown:
                shown[name] = copy_data(shown[name])

    def _outcome(self) -> Outcome:
        outcome = object.__new__(Outcome)  # these values need no checking, and this runs for every event
        values, fields = outcome.__dict__, self.fields
        values.update(_BLANK_OUTCOME, halt=self.halt, answer=self.answer, notes=tuple(self.notes))
        if "tool_name" in fields:
            values["tool_name"], values["tool_input"] = fields["tool_name"], copy_data(fields["tool_input"])
        if "output" in fields:
            values["output"], values["tool_response"] = (
                fields["output"],
                copy_data(fields.get("tool_response")),
            )
        if self.verdict is not None:
            stops = self.halt and fields["hook_event_name"] == "Stop"
            decision: Decision | NoteKind = "pass" if stops else self.verdict.kind
            values.update(decision=decision, reason=str(self.verdict), plugin=self.verdict.plugin)
        return outcome


def _results_of(hook: str) -> tuple[type, ...]:
    if hook == "rewrite_input":
        return (Block,)
    return (str, Block) if hook in _hookspecs.DECIDING and hook != "rewrite_output" else ()


def _allowed(hook: str) -> str:
    special = {"rewrite_input": "None, a dict or a Block", "rewrite_output": "None or a str"}
    return special.get(hook, "None, a str or a Block" if _results_of(hook) else "None")
