"""One event's way through the hooks, such that no hookimpl can break the rules or go unnamed."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, cast

from tenterhook._data import copy_data, copy_object, jsonable, refit, same
from tenterhook._engine.engine import KERNEL, Engine, Notify
from tenterhook._engine.registry import Impl
from tenterhook._engine.waiting import LEAVE_LOOP, Step, Steps, Wait, run_steps
from tenterhook._errors import PluginError, TenterhookError, ToolError
from tenterhook._events import (
    OUTSIDE_A_HOOK,
    Event,
    PermissionRequest,
    PreToolUse,
    ResultEvent,
    Scope,
    StateBlock,
    StopEvent,
    SubagentStop,
    ToolEvent,
)
from tenterhook._markers import Meaning
from tenterhook._outcome import Block, Note, NoteKind, Outcome
from tenterhook._data import from_fields as unchecked
from tenterhook._events import field_types

# One event as it stands, and what has been said about it.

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
        self.halt = self.gave_up = False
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
        values["gave_up"] = self.gave_up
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


# The cap on how often stop hooks may send an agent back to work.


def cap_continuations(engine: Engine, draft: Draft) -> None:
    """Count this stop, and turn a block past the cap into the end of the turn."""
    fields, limit = draft.fields, engine.max_continuations
    counter = "subagent continuations" if issubclass(draft.kind, SubagentStop) else "continuations"
    key = f"{counter}:{fields['agent_id'] or ''}"
    try:
        with engine.state(fields["session_id"], KERNEL, dry_run=fields["dry_run"]) as state:
            count = state.get(key, 0) if fields["stop_hook_active"] else 0
            state[key] = count if draft.verdict is None else count + 1
        problem = f"Gave up after {count} forced continuations" if count >= limit else None
    except (OSError, TenterhookError) as error:
        # Without a count only a first attempt is known to be under the cap.
        is_first = limit > 0 and not fields["stop_hook_active"]
        problem = None if is_first else f"Gave up, since continuations cannot be counted ({error})"
    if draft.verdict is not None and problem and not draft.halt:
        draft.halt = draft.gave_up = True
        draft.record(f"{problem}; the work is unfinished: {draft.verdict}", "error", draft.verdict.plugin)


# How one plugin calls the hooks that another declared.


class DeclaredHooks:
    """`event.hook`: the plain hooks that plugins declared, as one plugin sees them."""

    def __init__(self, engine: Engine, caller: Impl, tool: str | None) -> None:
        self._registry, self._caller, self._tool = engine.registry, caller, tool

    def __getattr__(self, name: str) -> Any:
        spec = self._registry.spec_named(name, for_built_in=self._caller.built_in)
        if spec is None:
            raise AttributeError(f"no plugin declares the hook {name!r}")
        if spec.meaning is not None:
            raise PluginError(f"{name} has a role, so `hooks.dispatch` fires it, and event.hook cannot")
        return self._registry.plain_caller(spec, self._tool)


# One event's way through the hooks, such that no hookimpl can break the rules or go unnamed.

if TYPE_CHECKING:
    from tenterhook.shell import Script

Ask = Callable[[Outcome], bool | Awaitable[bool]]
Validate = Callable[[dict[str, Any]], object]
Veto = Callable[[Outcome], str | None]
_SKIP_ALL = sys.maxsize
_FIELD_NAMES = {"tool_input": "input", "text": "answer"}


class Dispatch:
    """`steps` is the whole sequence. It yields wherever it must wait, so one text serves sync and async."""

    def __init__(
        self,
        engine: Engine,
        event: Event,
        *,
        notify: Notify | None,
        ask: Ask | None,
        resume: Outcome | None,
        validate: Validate | None = None,
        veto: Veto | None = None,
        approved: bool = False,
        rewrite: bool = True,
    ) -> None:
        """`Hooks.dispatch` and `Hooks.call_tool` describe the options."""
        if not isinstance(event, Event) or type(event) is Event:
            raise TypeError(f"dispatch takes an event such as PreToolUse, not {type(event).__name__}.")
        self._engine, self._plan = engine, engine.registry.plan(type(event))
        self._ask, self._resume, self._validate = ask, resume, validate
        self._veto, self._approved, self._may_rewrite = veto, approved, rewrite
        self.on_loop = False
        """These steps are being taken on an async caller's event loop."""
        self.cancelled = False
        self.impl: Impl | None = None
        """The hookimpl that is running."""
        self._notes_before = 0  # how many there were when it began
        self._next_position = 0  # the hookimpls before this one have run
        self._pending: Step | None = None  # why pluggy's call ended early
        self._final: Outcome | None = None  # set once the observers' turn has come
        self.scripts: dict[tuple[str, ...], Script] = {}
        self._position = 0  # of the hookimpl that is running
        self._script_shown: Script | None = None  # to that hookimpl
        self._repeated: list[Impl] = []  # these blocked a call with guesses, and are shown it without
        self.draft = Draft(event, notify)
        self._event = self.draft.copy_for_hooks(self)
        engine.latest = self

    def run(self) -> Outcome:
        """Take the steps on this thread."""
        try:
            run_steps(self.steps())
        except KeyboardInterrupt:
            self.observe_interruption()
            raise
        return self.draft.outcome(for_host=True)

    # The sequence

    def steps(self) -> Steps:
        draft = self.draft
        if unshown := self._engine.load_notices:
            notices, unshown[:] = list(unshown), []
            for notice in notices:
                draft.record(notice, "notice", KERNEL)
        if issubclass(draft.kind, ResultEvent) and self._keeps_call_records():
            from tenterhook._engine.call_records import restore_call

            yield LEAVE_LOOP
            restore_call(self._engine, cast(ToolEvent, draft.copy_for_hooks(self)))
        if self._resume is not None:
            self._take_up(self._resume)
        else:
            given = draft.fields.get("tool_input")
            if self._plan.rewrites and self._may_rewrite:
                yield from self._call_hooks(self._plan.rewrites)
            yield from self._call_hooks(self._plan.verdicts)
            if draft.verdict is None and (
                draft.notes or self._veto or self._event.permission_mode == "strict"
            ):
                yield from self._weigh(given)
        if draft.verdict is not None and draft.verdict.kind == "ask" and self._ask is not None:
            yield from self._ask_the_person(self._ask, draft.verdict)
        is_blocked = draft.verdict is not None and draft.verdict.kind == "block"
        if issubclass(draft.kind, PreToolUse) and not is_blocked and self._keeps_call_records():
            from tenterhook._engine.call_records import record_call

            yield LEAVE_LOOP
            record_call(self._engine, cast(ToolEvent, self._event))
        if issubclass(draft.kind, StopEvent) and self._plan.verdicts:
            yield LEAVE_LOOP
            cap_continuations(self._engine, draft)
        if self._plan.observers:
            yield from self._observe()

    def _keeps_call_records(self) -> bool:
        """Say whether this is a real shell call whose result some plugin will see."""
        fields, implements = self.draft.fields, self._engine.registry.implements
        if fields["tool_name"] != "Bash" or fields["dry_run"]:
            return False
        return implements("rewrite_output", "post_tool_use", "post_tool_use_failure", "observe")

    def _take_up(self, question: Outcome) -> None:
        self.draft.fields["tool_input"] = copy_data(question.tool_input)
        self.draft.notes[:0] = [note for note in question.notes if note.kind not in ("notice", "error")]
        self.draft.verdict = Note(question.reason or "", "ask", question.plugin or KERNEL)
        self._refresh()

    def _weigh(self, given: object) -> Steps:
        """Nobody blocks, so the questions and allows decide."""
        draft = self.draft
        is_call = issubclass(draft.kind, PreToolUse)
        if is_call and self._approved and not same(draft.fields["tool_input"], given):
            rewrites = [note for note in draft.notes if note.kind == "rewrite"]
            draft.record("it changed the call after it was approved", "ask", rewrites[-1].plugin)
        draft.verdict = strongest(draft.notes)
        if is_call and draft.verdict is None and self._event.permission_mode == "strict":
            draft.verdict = draft.record("no plugin allowed this call, and the mode is strict", "ask", KERNEL)
        if is_call and draft.verdict is not None and draft.verdict.kind == "ask":
            yield from self._request_permission()
        if self._veto is not None and not (draft.verdict is not None and draft.verdict.kind == "block"):
            yield LEAVE_LOOP
            if reason := self._veto(draft.outcome()):
                draft.record(reason, "block", KERNEL)

    def _request_permission(self) -> Steps:
        draft = self.draft
        kind, question, earlier = draft.kind, draft.verdict, len(draft.notes)
        draft.become(PermissionRequest)
        self._refresh()
        try:
            yield from self._call_hooks(self._engine.registry.plan(PermissionRequest).verdicts)
        finally:
            draft.become(kind)
            self._refresh()
        if draft.verdict is question and (reply := strongest(draft.notes[earlier:])) is not None:
            draft.verdict = strongest(draft.notes) if reply.kind == "ask" else reply

    def _ask_the_person(self, ask: Ask, question: Note) -> Steps:
        if not inspect.iscoroutinefunction(ask):
            yield LEAVE_LOOP
        self._stop_if_cancelled()
        answer = ask(self.draft.outcome())
        if isinstance(answer, Awaitable):
            yield (wait := Wait(answer))
            answer = wait.result()
        self._stop_if_cancelled()
        self.draft.answer = answer is True
        if self.draft.answer:
            self.draft.verdict = Note(question, "allow", question.plugin)
        else:
            self.draft.record("Permission denied by user", "block", question.plugin)

    def _observe(self) -> Steps:
        self._stop_if_cancelled()
        self._final = self.draft.outcome()
        yield from self._call_hooks(self._plan.observers)

    def observe_interruption(self) -> None:
        """Ctrl-C or a cancellation cut the steps short. Observers must hear of it."""
        self.impl = self._pending = None
        if self._final is not None:
            return
        self.cancelled = False
        self.draft.record("Interrupted before the hooks had finished.", "block", KERNEL)
        for field in self.draft.fields.keys() & {"output", "text"}:
            self.draft.rewrite(field, "[Output withheld: the hooks were interrupted.]")
        if "prompt" in self.draft.fields and self._plan.rewrites:
            self.draft.rewrite("prompt", "[Prompt withheld: the hooks were interrupted.]")
        self._refresh()
        run_steps(self._observe())

    # Running hookimpls

    def _call_hooks(self, callers: list[Any]) -> Steps:
        """A stand-in that must wait ends pluggy's call. We wait, and call again for those that are left."""
        for caller in callers:
            if self._final is None and self.draft.verdict is not None and self.draft.verdict.kind == "block":
                return
            self._next_position = 0
            caller(event=self._event)
            while (step := self._pending) is not None:
                self._pending = None
                yield step
                if isinstance(step, Wait):
                    self._finish(step)
                caller(event=self._event)

    def call(self, impl: Impl, position: int) -> object:
        """What pluggy runs in a hookimpl's place. A result other than None ends a firstresult call."""
        if position < self._next_position or self._pending is not None:
            return None
        if impl.matches_tool and not impl.runs_for(self.draft.fields.get("tool_name")):
            return None
        if self.on_loop and not impl.is_async:
            self._next_position, self._pending = position, LEAVE_LOOP
            return self._pending
        if self.cancelled:
            raise KeyboardInterrupt
        event, draft = self._event, self.draft
        if self._engine.watcher is not None:
            self._engine.watcher.starting(f"the plugin {impl.plugin!r} ran {impl.hook}")
        self.impl, self._notes_before = impl, len(draft.notes)
        self._position, self._script_shown = position, None
        try:
            result = impl.function(event) if impl.takes_event else impl.function()
            if result is None and self._final is None and same(event.__dict__, draft.fields):
                self.impl = None
                return None
            if isinstance(result, Awaitable):
                self._next_position, self._pending = position + 1, Wait(result, impl.timeout)
                return self._pending
            return self._accept(impl, result)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._fail(impl, error)

    def _finish(self, wait: Wait) -> None:
        impl = self._running()
        try:
            self._accept(impl, wait.result())
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._fail(impl, error)

    def _accept(self, impl: Impl, result: object) -> Block | None:
        if not same(self._event.__dict__, self.draft.fields):
            raise PluginError("it changed the event in place; return a new value from a rewrite hook")
        block = None if result is None else self._apply(impl, _meaning(impl), result)
        self.impl = None
        if self._final is not None:
            self._final = self.draft.outcome()  # so that one observer cannot mislead the next
        return block

    def _apply(self, impl: Impl, meaning: Meaning, result: object) -> Block | None:
        allowed: list[type] = []
        if meaning.field is not None:
            allowed.append(dict if meaning.field == "tool_input" else str)
            if isinstance(result, allowed[0]):
                self._rewrite(impl, meaning.field, result)
                return None
        if meaning.role.refuses:
            allowed += [str, Block] if meaning.role.firstresult else [Block]
        if not isinstance(result, tuple(allowed)):
            choices = " or ".join(["None", *(f"a {kind.__name__}" for kind in allowed)])
            raise PluginError(f"it returned a {type(result).__name__}, but may only return {choices}")
        block = result if isinstance(result, Block) else Block(str(result))
        shown = self._script_shown
        if meaning.asks and not impl.is_shadowed and shown and shown.without_guesses() is not shown:
            # A guess only asks. The block stands if the hookimpl repeats it when it sees no guess.
            self.draft.record(
                block.reason.strip() or f"{impl.plugin} objects to this call", "ask", impl.plugin
            )
            self._repeated.append(impl)
            self._next_position, self._pending = self._position, LEAVE_LOOP
            return block
        return self._block(impl, block)

    def _rewrite(self, impl: Impl, field: str, new: Any) -> None:
        draft = self.draft
        if same(new, draft.fields[field]):
            return
        name = _FIELD_NAMES.get(field, field)
        if impl.is_shadowed:  # new output or a new prompt is not quoted, since it is not masked yet
            shown = f": {jsonable(new)}" if field == "tool_input" else ""
            draft.record(f"would rewrite the {name}{shown}", "shadow", impl.plugin)
            return
        if field == "tool_input" and self._validate is not None:
            try:
                self._validate(copy_data(new, copy_object))
            except ToolError as error:
                raise PluginError(f"it made the input invalid: {error}") from None
        draft.rewrite(field, new)
        self._refresh()
        earlier = draft.notes[: self._notes_before]
        draft.notes[: self._notes_before] = [note for note in earlier if note.kind != "allow"]
        draft.record(f"rewrote the {name}", "rewrite", impl.plugin)

    def _fail(self, impl: Impl, error: BaseException) -> Block | None:
        self.impl = None
        meaning = _meaning(impl)
        # The exception of a hook that masks text may well quote the secret that it choked on.
        may_quote = meaning.role.failure != "withholds"
        self._engine.report(error, with_message=may_quote)
        self.draft.record(impl.failure(error, with_message=may_quote), "error", impl.plugin)
        failure = "is reported" if impl.is_shadowed else meaning.role.failure
        if failure == "withholds" and meaning.field is not None:
            name = _FIELD_NAMES.get(meaning.field, meaning.field).capitalize()
            self.draft.rewrite(meaning.field, f"[{name} withheld. {impl.failure_for_model(error)}]")
        self._refresh()
        if self._final is not None:
            self._final = self.draft.outcome()
        if failure == "blocks":
            return self._block(impl, Block(impl.failure_for_model(error)))
        return None

    def _block(self, impl: Impl, block: Block) -> Block | None:
        reason = block.reason if block.reason.strip() else f"Blocked by {impl.plugin}"
        if impl.is_shadowed:
            self.draft.record(f"would block: {reason}", "shadow", impl.plugin)
            return None
        self._next_position, self.draft.halt = _SKIP_ALL, block.halt
        self.draft.record(reason, "block", impl.plugin)
        return block

    def _refresh(self) -> None:
        self._event = self.draft.copy_for_hooks(self)

    def _stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise KeyboardInterrupt

    # What the running hookimpl may do through its event

    def _running(self) -> Impl:
        if self.impl is None:
            raise TenterhookError(OUTSIDE_A_HOOK)
        return self.impl

    def add(self, text: str, kind: NoteKind) -> None:
        impl = self._running()
        if not isinstance(text, str):
            raise PluginError(f"it gave the event a {type(text).__name__} where text belongs")
        if kind in ("ask", "allow") and not _meaning(impl).asks:
            raise PluginError(f"event.{kind}() does not work in {impl.hook}, where nobody is asked")
        if kind == "context" and self._final is not None:
            raise PluginError("an observer cannot add context, since the outcome is final")
        if impl.is_shadowed and kind != "notice":
            text, kind = f"would {'add context' if kind == 'context' else kind}: {text}", "shadow"
        self.draft.record(text, kind, impl.plugin)

    def script(self, event: ToolEvent) -> Script:
        from tenterhook.shell._script import script_of

        key = (event.tool_name, repr(event.tool_input))
        if key not in self.scripts:
            wrappers, original = self._engine.registry.wrappers, event.original_input.get("command")
            self.scripts[key] = script_of(
                event.tool_name, event.tool_input, event.cwd, event.checkout, wrappers, original
            )
        script = self.scripts[key]
        self._script_shown = script.without_guesses() if self.impl in self._repeated else script
        return self._script_shown

    def state(self) -> StateBlock:
        fields = self.draft.fields
        return self._engine.state(fields["session_id"], self._running().plugin, dry_run=fields["dry_run"])

    def final_outcome(self) -> Outcome:
        self._running()
        if self._final is None:
            raise TenterhookError("event.outcome is known only in the observe hook")
        return self._final

    def declared_hooks(self) -> Any:

        return DeclaredHooks(self._engine, self._running(), self.draft.fields.get("tool_name"))

    def config_paths(self) -> tuple[str, ...]:
        return self._engine.config_paths

    def extend_deadline(self, seconds: float) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
            raise PluginError(f"event.extend_deadline() takes seconds, not {seconds!r}")
        if self._engine.watcher is not None:
            self._engine.watcher.extend_deadline(seconds)


def _meaning(impl: Impl) -> Meaning:
    assert impl.spec is not None and impl.spec.meaning is not None
    return impl.spec.meaning
