"""Runs the hooks for one event, checks each result, and records which plugin gave it."""

import inspect
import sys
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from tenterhook._data import copy_data, copy_object, jsonable, same
from tenterhook._engine.blocking import run_steps
from tenterhook._engine.draft import Draft, strongest
from tenterhook._engine.engine import KERNEL, Engine, Notify
from tenterhook._engine.registry import CORE_SPECS, Impl, Registry
from tenterhook._engine.scripts import Scripts
from tenterhook._engine.waiting import LEAVE_LOOP, Step, Steps, Wait
from tenterhook._errors import PluginError, TenterhookError, ToolError
from tenterhook._events import (
    OUTSIDE_A_HOOK,
    Attachments,
    Event,
    PermissionRequest,
    PreToolUse,
    StandardCalls,
    StateBlock,
    StopEvent,
    SubagentStop,
    ToolEvent,
    attachments_of,
)
from tenterhook._markers import Meaning
from tenterhook._outcome import Block, Note, NoteKind, Outcome
from tenterhook.shell import Script

Ask = Callable[[Outcome], bool | Awaitable[bool]]
Validate = Callable[[dict[str, Any]], object]
Veto = Callable[[Outcome], str | None]
_SKIP_ALL = sys.maxsize
_FIELD_NAMES = {"tool_input": "input", "text": "answer"}
_VERBS = {"context": "add context", "secret": "mask"}


class Dispatch:
    """Takes one event through `steps`, which yields wherever it must wait, and so serves sync and async."""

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
        """Take the options that `Hooks.dispatch` and `Hooks.call_tool` describe."""
        if not isinstance(event, Event) or type(event) is Event:
            raise TypeError(f"dispatch takes an event such as PreToolUse, not {type(event).__name__}.")
        self._engine, self._plan = engine, engine.registry.plan(type(event))
        self._ask, self._resume, self._validate = ask, resume, validate
        self._veto, self._approved, self._may_rewrite = veto, approved, rewrite
        self.on_loop = False
        """These steps are being taken on an async caller's event loop."""
        self.is_repeat = resume is not None
        from_host = attachments_of(event)
        self._standard_calls = from_host.standard_calls
        self.cancelled = False
        self.impl: Impl | None = None
        """The hookimpl that is running."""
        self._notes_before = 0  # how many there were when it began
        self._next_position = 0  # the hookimpls before this one have run
        self._pending: Step | None = None  # why pluggy's call ended early
        self._wait: Wait | None = None  # for the latest async hookimpl
        self._final: Outcome | None = None  # set once the observers' turn has come
        self._saw_guesses: Impl | None = None  # the last one to be shown a script with guesses in it
        self._judged_twice: tuple[Impl, ...] = ()  # these are shown the script without them
        self.draft = Draft(event, notify, Attachments(self, from_host.editor))
        self._event = self.draft.copy_for_hooks()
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
        """Run the rewrites, the hooks that judge, the question to the person, and the observers."""
        draft, plan = self.draft, self._plan
        if self._engine.load_notices:
            self._show_load_notices()
        if self.on_loop and plan.has_async_hooks:
            yield from self._scripts.prepare_for_async_hooks(self._event)
        if self._resume is not None:
            yield from self._resume_call(self._resume)
            if self._resume.decision != "ask" and draft.decision not in ("ask", "block"):
                return  # the observers have seen this outcome
        else:
            given = draft.fields.get("tool_input")
            if plan.rewrites and self._may_rewrite:
                yield from self._call_hooks(plan.rewrites)
            yield from self._call_hooks(plan.verdicts)
            if self._standard_calls is not None:
                yield from self._judge_standard_calls(self._standard_calls)
            is_strict = self._event.permission_mode == "strict"
            if draft.verdict is None and (draft.notes or self._veto or is_strict):
                yield from self._resolve_asks_and_allows(given)
        if draft.verdict is not None and draft.verdict.kind == "ask" and self._ask is not None:
            yield from self._ask_the_person(self._ask)
        if plan.stores_for_later:
            yield LEAVE_LOOP
            self._store_for_later()
        if plan.observers:
            yield from self._observe()

    def _show_load_notices(self) -> None:
        notices = list(self._engine.load_notices)
        self._engine.load_notices.clear()
        for notice in notices:
            self.draft.record(notice, "notice", KERNEL)

    def _resume_call(self, earlier: Outcome) -> Steps:
        """Take the answer to a paused call's question. If the call is to run, judge it again."""
        draft = self.draft
        draft.fields["tool_input"], draft.answer = copy_data(earlier.tool_input), earlier.answer
        draft.notes[:0] = [note for note in earlier.notes if note.kind not in ("notice", "error")]
        if earlier.decision != "pass":
            draft.verdict = Note(earlier.reason or "", earlier.decision, earlier.plugin or KERNEL)
        self._refresh()
        if draft.decision == "ask" and self._approved:
            self._take_answer(True)
        elif draft.decision == "ask" and self._ask is not None:
            yield from self._ask_the_person(self._ask)
        if not self._approved:
            self._ask = None  # it holds the answer to that question, and to no other
        if draft.decision not in ("ask", "block"):
            yield from self._judge_again(earlier)

    def _judge_again(self, earlier: Outcome) -> Steps:
        """Put a resumed call to today's gates. Only a block or a new question changes its verdict."""
        draft, known = self.draft, len(self.draft.notes)
        draft.ignore_repeats_of(earlier.notes)
        yield from self._call_hooks(self._plan.verdicts)
        if self._standard_calls is not None:
            yield from self._judge_standard_calls(self._standard_calls)
        question = strongest(draft.notes[known:])
        if draft.decision == "block":
            draft.answer = None
        elif question is not None and question.kind == "ask" and question != earlier.reason:
            draft.verdict, draft.answer = question, None
            yield from self._request_permission()

    def _judge_standard_calls(self, standard_calls: StandardCalls) -> Steps:
        """Show the gates an app's own shell or file tool as one that they know. That can allow nothing."""
        draft = self.draft
        own = {name: draft.fields[name] for name in ("tool_name", "tool_input", "original_input")}
        for name, tool_input in standard_calls(own["tool_name"], own["tool_input"]):
            known, was_repeat, self.is_repeat = len(draft.notes), self.is_repeat, True
            draft.ignore_repeats_of(draft.notes)
            draft.fields.update(tool_name=name, tool_input=tool_input, original_input=tool_input)
            self._refresh()
            try:
                yield from self._call_hooks(self._plan.verdicts)
            finally:
                draft.notes[known:] = [note for note in draft.notes[known:] if note.kind != "allow"]
                draft.fields.update(own)
                self.is_repeat = was_repeat
                self._refresh()

    def _resolve_asks_and_allows(self, given: object) -> Steps:
        """Find the verdict where no plugin blocks. `given` is the input before rewrites."""
        draft = self.draft
        is_call = issubclass(draft.kind, PreToolUse)
        if is_call and self._approved and not same(draft.fields["tool_input"], given):
            rewrites = [note for note in draft.notes if note.kind == "rewrite"]
            draft.record("it changed the call after it was approved", "ask", rewrites[-1].plugin)
        draft.verdict = strongest(draft.notes)
        if is_call and draft.verdict is None and self._event.permission_mode == "strict":
            draft.verdict = draft.record("no plugin allowed this call, and the mode is strict", "ask", KERNEL)
        if is_call and draft.decision == "ask":
            yield from self._request_permission()
        if self._veto is not None and draft.decision != "block":
            yield LEAVE_LOOP
            if reason := self._veto(draft.outcome()):
                draft.record(reason, "block", KERNEL)

    def _request_permission(self) -> Steps:
        draft = self.draft
        kind, question, earlier = draft.kind, draft.verdict, len(draft.notes)
        assert question is not None
        draft.become(PermissionRequest, reason=str(question), asked_by=question.plugin)
        self._refresh()
        try:
            yield from self._call_hooks(self._engine.registry.plan(PermissionRequest).verdicts)
        finally:
            draft.become(kind)
            self._refresh()
        if draft.verdict is question and (reply := strongest(draft.notes[earlier:])) is not None:
            draft.verdict = strongest(draft.notes) if reply.kind == "ask" else reply

    def _ask_the_person(self, ask: Ask) -> Steps:
        if not inspect.iscoroutinefunction(ask):
            yield LEAVE_LOOP
        self._stop_if_cancelled()
        answer = ask(self.draft.outcome())
        if isinstance(answer, Awaitable):
            yield (wait := Wait(answer))
            answer = wait.result()
        self._stop_if_cancelled()
        self._take_answer(answer is True)

    def _take_answer(self, answer: bool) -> None:
        question, self.draft.answer = self.draft.verdict, answer
        assert question is not None
        if answer:
            self.draft.verdict = Note(question, "allow", question.plugin)
        else:
            self.draft.record("Permission denied by user", "block", question.plugin)

    def _store_for_later(self) -> None:
        """Store what a later event needs: the count of stops, or what a call's paths stand for."""
        if isinstance(self._event, StopEvent):
            _cap_continuations(self._engine, self.draft)
        elif isinstance(self._event, PreToolUse) and self.draft.decision != "block":
            self._scripts.record(self._event)

    def _observe(self) -> Steps:
        self._stop_if_cancelled()
        self._renew_final()
        yield from self._call_hooks(self._plan.observers)

    def _renew_final(self) -> None:
        """Make a new outcome for the next observer, so that one cannot mislead another."""
        self._final = self._engine.for_observers(self.draft.outcome())

    def observe_interruption(self) -> None:
        """Tell the observers that Ctrl-C or a cancellation cut the steps short."""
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
        """Make pluggy's calls. A stand-in that must wait ends one, so wait and call again for the rest."""
        for caller in callers:
            if self._final is None and self.draft.decision == "block":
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
        """Run one hookimpl for its stand-in. A result other than None ends pluggy's firstresult call."""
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
        try:
            result = impl.function(event) if impl.takes_event else impl.function()
            if result is None and self._final is None and same(event.__dict__, draft.fields):
                self.impl = None
                return None
            if isinstance(result, Awaitable):
                self._next_position = position + 1
                self._pending = self._wait = Wait(result, impl.timeout)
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
        """Check that a hookimpl left the event alone, and apply its result."""
        if not same(self._event.__dict__, self.draft.fields):
            raise PluginError("it changed the event in place; return a new value from a rewrite hook")
        block = None if result is None else self._apply(impl, _meaning(impl), result)
        self.impl = None
        if self._final is not None:
            self._renew_final()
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
        if self._saw_guesses is impl and meaning.asks and not impl.is_shadowed:
            self._ask_and_judge_again(impl, block)
            return block
        return self._block(impl, block)

    def _ask_and_judge_again(self, impl: Impl, block: Block) -> None:
        """Turn a block that may rest on a guessed command into a question, and call the hookimpl again.

        The second time it is shown no guesses, so if it blocks again, the block stands.
        """
        reason = self._masked(block.reason.strip() or f"{impl.plugin} objects to this call")
        self.draft.record(reason, "ask", impl.plugin)
        self._judged_twice += (impl,)
        position = [each for each in self._engine.registry.impls if each.spec is impl.spec].index(impl)
        self._next_position, self._pending, self._saw_guesses = position, LEAVE_LOOP, None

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
        """Report a hookimpl's failure, and block or withhold as its role demands."""
        self.impl = None
        meaning = _meaning(impl)
        # The exception of a hook that masks text may well quote the secret that it choked on.
        may_quote = meaning.role.failure != "withholds"
        is_logged = self._engine.report(error, impl.entry, may_quote=may_quote)
        text = self._masked(impl.failure(error, with_message=may_quote))
        self.draft.record(text, "error", impl.plugin, is_logged=is_logged)
        failure = "is reported" if impl.is_shadowed else meaning.role.failure
        if failure == "withholds" and meaning.field is not None:
            name = _FIELD_NAMES.get(meaning.field, meaning.field).capitalize()
            self.draft.rewrite(meaning.field, f"[{name} withheld. {impl.failure_for_model(error)}]")
        self._refresh()
        if self._final is not None:
            self._renew_final()
        if failure == "blocks":
            return self._block(impl, Block(impl.failure_for_model(error)))
        return None

    def _block(self, impl: Impl, block: Block) -> Block | None:
        reason = self._masked(block.reason) if block.reason.strip() else f"Blocked by {impl.plugin}"
        if impl.is_shadowed:
            self.draft.record(f"would block: {reason}", "shadow", impl.plugin)
            return None
        self._next_position, self.draft.halt = _SKIP_ALL, bool(block.halt)
        self.draft.record(reason, "block", impl.plugin)
        if _meaning(impl).field == "prompt":  # the rewrites that are skipped might have masked it
            self.draft.rewrite("prompt", self._masked(self.draft.fields["prompt"]))
            self._refresh()
        return block

    def _masked(self, text: str) -> str:
        """Put a plugin's words through the `mask_text` hooks."""
        spec = CORE_SPECS["mask_text"]
        for impl in self._engine.registry.impls:
            if impl.spec is spec and not impl.is_shadowed:
                given = {"event": self._event, "text": text}
                try:
                    result = impl.function(*(given[name] for name in impl.arguments))
                    if not isinstance(result, str | None):
                        raise PluginError(f"it returned a {type(result).__name__}, not a str")
                except Exception as error:
                    self._engine.report(error, impl.entry, may_quote=False)
                    return f"[Text withheld. {impl.failure(error, with_message=False)}]"
                text = text if result is None else result
        return text

    def _refresh(self) -> None:
        """Give the next hookimpl a new copy of the event."""
        self._event = self.draft.copy_for_hooks()

    def _stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise KeyboardInterrupt

    # What the running hookimpl may do through its event: the `Scope` protocol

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
        text = self._masked(text)
        if impl.is_shadowed and kind != "notice":
            text, kind = f"would {_VERBS.get(kind, kind)}: {text}", "shadow"
        self.draft.record(text, kind, impl.plugin)

    @cached_property
    def _scripts(self) -> Scripts:
        return Scripts(self._engine)

    def script(self, event: ToolEvent) -> Script:
        script = self._scripts.get(event)
        certain = script.without_guesses()
        if self.impl in self._judged_twice:
            return certain
        self._saw_guesses = None if certain is script else self.impl
        return script

    def state(self, key: str | None) -> StateBlock:
        fields, owner = self.draft.fields, self._running().plugin
        if key is None:
            return self._engine.state(fields["session_id"], owner, dry_run=fields["dry_run"])
        if not isinstance(key, str) or not key:  # an empty one would join all who lack a name
            raise PluginError("event.state() takes a key that is a string, and not empty")
        return self._engine.shared_state(key, owner, dry_run=fields["dry_run"])

    def final_outcome(self) -> Outcome:
        self._running()
        if self._final is None:
            raise TenterhookError("event.outcome is known only in the observe hook")
        return self._final

    def declared_hooks(self) -> Any:
        self._running()
        return _DeclaredHooks(self._engine.registry, self.draft.fields.get("tool_name"))

    def config_paths(self) -> tuple[str, ...]:
        return self._engine.config_paths

    def on_by_default(self) -> frozenset[str]:
        return self._engine.on_by_default

    def extend_deadline(self, seconds: float) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
            raise PluginError(f"event.extend_deadline() takes seconds, not {seconds!r}")
        if self._wait is not None:
            self._wait.extend(seconds)
        if self._engine.watcher is not None:
            self._engine.watcher.extend_deadline(seconds)


class _DeclaredHooks:
    """Gives a plugin the plain hooks that others declared, as `event.hook`."""

    def __init__(self, registry: Registry, tool: str | None) -> None:
        self._registry, self._tool = registry, tool

    def __getattr__(self, name: str) -> Any:
        spec = self._registry.spec_named(name)
        if spec is None:
            raise AttributeError(f"no plugin declares the hook {name!r}")
        if spec.meaning is not None:
            raise PluginError(f"{name} has a role, so `hooks.dispatch` fires it, and event.hook cannot")
        return self._registry.plain_caller(spec, self._tool)


def _cap_continuations(engine: Engine, draft: Draft) -> None:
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


def _meaning(impl: Impl) -> Meaning:
    assert impl.spec is not None and impl.spec.meaning is not None
    return impl.spec.meaning
