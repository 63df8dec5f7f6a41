"""What an adapter for a Python agent framework builds on. Ours use nothing else.

A guard is made once, and a session for each run:

    guard = Guard(hooks, "my-framework", options)
    session = Session(guard, conversation_id)
    reply = await Call(session, name, arguments, call_id).run(tool)
"""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypedDict, TypeVar

from tenterhook._engine.engine import KERNEL, log_note
from tenterhook._errors import TenterhookError
from tenterhook._events import (
    Event,
    PostModelCall,
    PostToolUseFailure,
    PreModelCall,
    PreToolUse,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    UserPromptSubmit,
    with_standard_calls,
)
from tenterhook._hooks import Hooks, engine_of
from tenterhook._outcome import Note, Outcome, ToolReply
from tenterhook.hosts._sdk_copy import claim
from tenterhook.hosts._tool_kinds import standard_calls

__all__ = [
    "Call",
    "Guard",
    "Names",
    "Options",
    "Passing",
    "Paused",
    "Question",
    "Session",
    "StoppedError",
    "claim",
    "keep_paused",
    "pack",
    "run_blocking",
    "take_paused",
    "unpack",
]

T = TypeVar("T")
Json = dict[str, Any]
Tool = Callable[[Json], Coroutine[Any, Any, Any]]
ToolMap = Mapping[str, str | tuple[str, Mapping[str, str]]]


class StoppedError(TenterhookError):
    """A plugin rejected the prompt or ended the turn, so the run is unfinished."""

    def __init__(self, message: str, plugin: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.plugin, self.reason = plugin, reason


def run_blocking(flow: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that awaits nothing but a blocking `Session` and its calls, and return its result.

    Those block where they would have waited, so the coroutine ends in its first step, on this thread.
    `asyncio.run` would not do: the caller may be inside an event loop, and its tool may start one.
    """
    steps = flow.__await__()
    try:
        next(steps)
    except StopIteration as end:
        result: T = end.value
        return result
    flow.close()
    raise TenterhookError("run_blocking got a coroutine that waits. Make its Session with blocking=True.")


class Names:
    """Maps one tool's name and arguments between the app's spelling and the plugins'.

    No two arguments ever share a name, so neither can hide the other from a gate.
    """

    def __init__(self, tool: str, arguments: Mapping[str, str]) -> None:
        self.tool = tool
        taken = [name for name in arguments.values() if name not in arguments]
        freed = [name for name in arguments if name not in arguments.values()]
        self._ours = {**arguments, **dict(zip(taken, freed, strict=True))}
        self._theirs = {ours: theirs for theirs, ours in self._ours.items()}

    def for_hooks(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {self._ours.get(name, name): value for name, value in arguments.items()}

    def for_app(self, tool_input: Mapping[str, Any]) -> dict[str, Any]:
        return {self._theirs.get(name, name): value for name, value in tool_input.items()}


def _read_tool_map(tools: ToolMap) -> dict[str, Names]:
    if not isinstance(tools, Mapping):
        raise TenterhookError(
            'tools= maps names, as in {"run_shell": ("Bash", {"cmd": "command"})}; '
            f"it cannot be a {type(tools).__name__}."
        )
    return {name: _read_entry(name, entry) for name, entry in tools.items()}


def _read_entry(name: object, entry: object) -> Names:
    if not isinstance(name, str):
        raise TenterhookError(f"The keys of tools= are the tools' names, not {name!r}.")
    match entry:
        case str(tool):
            return Names(tool, {})
        case (str(tool), Mapping() as arguments) if all(
            isinstance(word, str) for pair in arguments.items() for word in pair
        ):
            if len(set(arguments.values())) < len(arguments):
                raise TenterhookError(f"tools[{name!r}] gives two arguments the same name: {arguments!r}.")
            return Names(tool, arguments)
    raise TenterhookError(
        f'tools[{name!r}] must be a name or a pair, such as ("Bash", {{"cmd": "command"}}), not {entry!r}.'
    )


class Options(TypedDict, total=False):
    """The options that every adapter takes."""

    tools: ToolMap | None
    """The app's tool and argument names, mapped to the ones that plugins know."""
    ask: Callable[[Outcome], bool | Awaitable[bool]] | None
    """Approves a call by returning True."""
    notify: Callable[[Note], object] | None
    """Gets each notice and error. By default, the "tenterhook" logger does."""
    cwd: str | os.PathLike[str] | None
    """Where the tools work. By default, where the host does, and the model is told nothing of it."""
    permission_mode: Literal["default", "strict"] | None
    """With "strict", a call that no plugin allowed becomes a question."""
    metadata: Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None
    """`event.metadata`, or a function that makes it from the framework's context."""


class Guard:
    """Attaches `Hooks` to a framework, and checks the options once. `host` becomes `event.host`.

    :param stopped: The error that ends a run, if the framework needs one of its own kind.
    """

    def __init__(
        self, hooks: Hooks, host: str, options: Options, stopped: type[StoppedError] = StoppedError
    ) -> None:
        if not isinstance(hooks, Hooks):
            raise TypeError(f"An adapter takes Hooks.load() or Hooks([...]), not a {type(hooks).__name__}.")
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(
                f"There is no option {unknown[0]!r}. Choose from: {', '.join(Options.__annotations__)}."
            )
        self.hooks, self.ask, self.stopped = hooks, options.get("ask"), stopped
        self.notify = options.get("notify") or log_note
        self._fields: dict[str, Any] = {"host": host, "has_folder": bool(options.get("cwd"))}
        if mode := options.get("permission_mode"):
            if mode not in ("default", "strict"):
                raise TenterhookError(f"permission_mode is 'default' or 'strict', not {mode!r}.")
            self._fields["permission_mode"] = mode
        if cwd := options.get("cwd"):
            if not os.path.isdir(cwd):
                raise TenterhookError(f"{cwd} is not a folder.")
            self._fields["cwd"] = os.path.abspath(cwd)
        self._metadata = options.get("metadata")
        if not callable(self._metadata):
            _checked_metadata(self._metadata)
        self._names = _read_tool_map(options.get("tools") or {})
        self._unchecked = set(self._names)
        self._known = {"Bash", "Read", "Write", "Edit", *(names.tool for names in self._names.values())}

    @property
    def is_idle(self) -> bool:
        """Whether there is no plugin and no strict mode, so that the adapter must leave no trace."""
        return not engine_of(self.hooks).registry.impls and self._fields.get("permission_mode") != "strict"

    def fields(self, context: object = None, metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the event fields that the options decide, given the framework's context or `metadata`."""
        if metadata is None:
            metadata = self._metadata(context) if callable(self._metadata) else self._metadata
        return {**self._fields, "metadata": _checked_metadata(metadata)}

    def names(self, tool: str) -> Names:
        """Return what plugins call this tool of the app's, and its arguments."""
        return self._names.get(tool) or Names(tool, {})

    def recognise(self, event: PreToolUse) -> PreToolUse:
        """Have a call of a shell or file tool that `tools=` does not map judged as what it is."""
        return event if event.tool_name in self._known else with_standard_calls(event, standard_calls)

    def check_names(self, tools: Iterable[str]) -> None:
        """Warn once about keys of `tools=` that name no tool. It is no error, as tools can come and go."""
        if not self._unchecked:
            return
        known, unchecked, self._unchecked = list(tools), self._unchecked, set()
        for name in sorted(unchecked.difference(known)):
            self.warn(f"tools= maps {name!r}, but the tools are: {', '.join(known) or 'none'}.")

    def warn(self, text: str) -> None:
        """Tell the person what the adapter could not do."""
        self.notify(Note(text, "error", KERNEL))


def _stopped(guard: Guard, outcome: Outcome, message: str = "{plugin} ended the turn") -> StoppedError:
    plugin, reason = outcome.plugin or "", outcome.reason or ""
    return guard.stopped(f"{message.format(plugin=plugin)}: {reason}", plugin, reason)


def _checked_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping) or not all(isinstance(key, str) for key in metadata):
        raise TenterhookError(
            "metadata= is a dict with strings for keys, or a plain function that returns one, "
            f"not this {type(metadata).__name__}."
        )
    return dict(metadata)


class Session:
    """Fires one conversation's events, other than a tool call's. It is cheap, and keeps nothing itself.

    :param context: The framework's own, for a `metadata` function.
    :param blocking: For a sync caller, who passes each coroutine to `run_blocking`.
    :param fields: More fields for every event, such as `agent_id`.
    """

    def __init__(
        self, guard: Guard, session_id: str, *, context: object = None, blocking: bool = False, **fields: Any
    ) -> None:
        self.guard, self.blocking = guard, blocking
        self.fields = {
            **guard.fields(context, fields.pop("metadata", None)),
            "session_id": session_id,
            **fields,
        }

    async def dispatch(self, event: Event, **options: Any) -> Outcome:
        """Dispatch an event, with the options of `Hooks.dispatch`."""
        if isinstance(event, PreToolUse):
            self.guard.recognise(event)
        if self.blocking:
            return self.guard.hooks.dispatch(event, notify=self.guard.notify, **options)
        return await self.guard.hooks.adispatch(event, notify=self.guard.notify, **options)

    async def fire(self, kind: type[Event], **fields: Any) -> Outcome:
        """Dispatch an event that has the session's fields and these."""
        return await self.dispatch(kind(**{**self.fields, **fields}))

    @asynccontextmanager
    async def state(self, owner: str) -> AsyncIterator[dict[str, Any]]:
        """Lock `Hooks.state` for this session, without stalling an event loop."""
        locked = self.guard.hooks.state(self.fields["session_id"], owner)
        if self.blocking:
            with locked as data:
                yield data
        else:
            async with locked as data:
                yield data

    async def start(self, *, subagent: bool = False) -> list[str]:
        """Announce a new conversation, or a subagent in one. Returns context for the model."""
        return list(map(str, (await self.fire(SubagentStart if subagent else SessionStart)).context))

    async def submit(self, prompt: str, *, source: str = "user") -> tuple[str, list[str]]:
        """Return the prompt to send in this one's place, and context. May raise `StoppedError`."""
        outcome = await self.fire(UserPromptSubmit, prompt=prompt, source=source)
        if outcome.blocked:
            raise _stopped(self.guard, outcome, "The prompt was rejected by {plugin}")
        return outcome.prompt or "", list(map(str, outcome.context))

    async def replay(self, prompt: str, *, is_unanswered: bool = False) -> str | None:
        """Return what to send in place of an earlier prompt, or None if it must be left out.

        :param is_unanswered: It may have been stored though a gate rejected it, so it is judged in any case.
        """
        if not (is_unanswered or self.guard.hooks.implements("rewrite_prompt")):
            return prompt
        try:
            return (await self.submit(prompt, source="history"))[0]
        except StoppedError as error:
            self.guard.warn(f"An earlier prompt is kept from the model. {error}")
            return None

    async def before_model(self, model: str) -> None:
        """Fire `PreModelCall`, and raise `StoppedError` if the model must not be called."""
        if self.guard.hooks.implements("pre_model_call"):
            outcome = await self.fire(PreModelCall, model=model)
            if outcome.blocked:
                raise _stopped(self.guard, outcome)

    async def after_model(
        self, model: str, text: str, input_tokens: int, output_tokens: int, structured: Sequence[Any] = ()
    ) -> tuple[str, list[Any]]:
        """Return the answer to hand on: its text, and its `structured` output as JSON data.

        Hooks read each piece of structured output as one more line of the text. If they leave of it
        something that is not JSON, this raises `StoppedError`.
        """
        if not self.guard.hooks.implements("rewrite_answer", "post_model_call"):
            return text, list(structured)
        lines = [json.dumps(piece, ensure_ascii=False) for piece in structured]
        whole = "\n".join([text, *lines] if text else lines)
        outcome = await self.fire(
            PostModelCall, model=model, text=whole, input_tokens=input_tokens, output_tokens=output_tokens
        )
        if outcome.text == whole:
            return text, list(structured)
        return _split_structured(self.guard, outcome, len(lines))

    async def stop(
        self, answer: str, *, continued: bool, messages: list[Any] | None = None, subagent: bool = False
    ) -> str | None:
        """Return what to send the agent back to work with, if anything. May raise `StoppedError`.

        :param continued: The agent has been sent back already for this prompt.
        :param subagent: The event is `SubagentStop`.
        """
        kind = SubagentStop if subagent else Stop
        outcome = await self.fire(
            kind, stop_hook_active=continued, last_assistant_message=answer, messages=messages
        )
        if outcome.blocked:
            return "\n\n".join([outcome.reason or "", *outcome.context])
        # At the cap on continuations the answer stands, and the person has been told that it falls short.
        if outcome.halt and not outcome.gave_up:
            raise _stopped(self.guard, outcome)
        return None


def _split_structured(guard: Guard, outcome: Outcome, pieces: int) -> tuple[str, list[Any]]:
    """Split a rewritten answer into its text and the JSON on its last lines."""
    lines = (outcome.text or "").split("\n")
    start = len(lines) - pieces
    try:
        return "\n".join(lines[:start]), [json.loads(lines[start + index]) for index in range(pieces)]
    except (ValueError, IndexError):
        plugin = next(note.plugin for note in reversed(outcome.notes) if note.kind in ("rewrite", "error"))
        reason = "what it left of the structured output is not JSON"
        raise guard.stopped(f"{plugin} withheld the answer: {reason}", plugin, reason) from None


class Passing(BaseException):
    """Takes something out through the kernel, which would read a tool's `Exception` as its failure."""

    def __init__(self, cargo: Any) -> None:
        self.cargo = cargo


@dataclass(frozen=True)
class Question:
    """What the person is shown of a call that waits for them."""

    arguments: Json
    """After rewrites, and under the app's names."""
    plugin: str = ""
    reason: str = ""


def _hold(question: Outcome) -> NoReturn:
    raise Passing(question)


class Call:
    """One tool call. Arguments go in and come out under the app's names, while events have the plugins'.

    `run` alone does everything. A framework that can pause calls `begin` first, and then `resume` for as
    long as it gets a `Question`.

    :param key: What a paused call is stored under, if not its id.
    """

    verdict: Outcome | None = None
    """What the hooks and the person have made of the call so far."""
    error: Exception | None = None
    """Set by `run` if the tool raised this. The hooks have seen it, so let the framework have it."""
    halt: StoppedError | None = None
    """Set by `run` if a plugin ended the turn. Hand back the result, and call the model no more."""

    def __init__(
        self,
        session: Session,
        name: str,
        arguments: Mapping[str, Any],
        call_id: str,
        *,
        key: str | None = None,
    ) -> None:
        self._session, self._names = session, session.guard.names(name)
        self._name, self._id, self._key = name, call_id, key or call_id
        self._start_from(arguments)

    def _start_from(self, arguments: Mapping[str, Any]) -> None:
        self._given, tool_input = dict(arguments), self._names.for_hooks(arguments)
        fields = {**self._session.fields, "tool_name": self._names.tool, "tool_use_id": self._id}
        self._event = self._session.guard.recognise(PreToolUse(**fields, tool_input=tool_input))

    @property
    def final(self) -> Json:
        """The arguments that would run as things stand."""
        return self._given if self.verdict is None else self.arguments(self.verdict)

    @property
    def question(self) -> Question | None:
        """What the person has yet to answer, if the verdict is a question."""
        if self.verdict is None or self.verdict.decision != "ask":
            return None
        return Question(self.final, self.verdict.plugin or "", self.verdict.reason or "")

    def arguments(self, outcome: Outcome) -> Json:
        """Return the arguments that would run, after rewrites."""
        return self._names.for_app(outcome.tool_input)

    def show(self, question: Question) -> Json:
        """Return a question as plain data, for a framework whose interrupts take any value."""
        return {
            "type": "tool_approval",
            "tool_call_id": self._id,
            "name": self._name,
            "args": question.arguments,
            "description": f"{question.plugin}: {question.reason}",
        }

    # Pausing and resuming

    async def begin(self, *, can_pause: bool = True, store: bool = True) -> Question | None:
        """Judge the call. If it must wait for the person, store it and return the question.

        :param can_pause: False if the framework cannot ask, so that a question goes to `ask` or is refused.
        :param store: False if you keep `pack(call.verdict)` yourself.
        """
        if self._session.guard.ask is None and can_pause:
            return await self._wait_for(await self.judge(), can_pause, store)
        self.verdict = await self._session.dispatch(self._event, ask=self._session.guard.ask)
        return None

    async def keep(self) -> None:
        """Store the call and its verdict for `resume`, as when the tool itself pauses."""
        assert self.verdict is not None
        await keep_paused(self._session, {self._key: Paused(self._name, self._given, self.verdict)})

    async def resume(
        self,
        answer: bool | Mapping[str, Any] | None,
        question: Question | None = None,
        *,
        remark: str = "",
        can_pause: bool = True,
        store: bool = True,
        earlier: Outcome | None = None,
    ) -> Question | None:
        """Take the person's answer, and judge the call again. Return a new question, as `begin` does.

        :param answer: Yes, no, the arguments as they edited them, or None if nobody answered.
        :param question: What they were shown. Nothing rests on it but which question they have answered.
        :param remark: Their words, for the model.
        :param earlier: The verdict, if you kept it yourself. With none here or in the store, the call is
            judged afresh.
        """
        if earlier is None and store:
            earlier = await self._take(question)
        question = question or Question(self._given if earlier is None else self.arguments(earlier))
        if isinstance(answer, Mapping) and answer != question.arguments:
            outcome = await self._edited(dict(answer), question, earlier)
        elif answer is True or isinstance(answer, Mapping):
            outcome = await self._approved(question, earlier)
        else:
            self.verdict = _with_context(await self._refused(answer, question, earlier), remark)
            return None
        return await self._wait_for(_with_context(outcome, remark), can_pause, store)

    async def _wait_for(self, outcome: Outcome, can_pause: bool, store: bool) -> Question | None:
        self.verdict = outcome
        if outcome.decision != "ask":
            return None
        if self._session.guard.ask is not None or not can_pause:
            await self.settle(outcome, None)
            return None
        if store:
            await self.keep()
        return self.question

    async def _take(self, question: Question | None) -> Outcome | None:
        """Return the stored verdict, if it is about the call that the person was shown."""
        paused = (await take_paused(self._session, self._key)).get(self._key)
        if paused is None or (paused.name, paused.outcome.tool_name) != (self._name, self._names.tool):
            return None
        if question is not None and self.arguments(paused.outcome) != question.arguments:
            return None
        self._start_from(paused.arguments)
        return paused.outcome

    async def _approved(self, question: Question, earlier: Outcome | None) -> Outcome:
        if earlier is not None:
            return await self._held(self._event, resume=earlier, approved=True)
        shown = question.arguments
        outcome = await self.judge(shown, rewrite=not await self._rewrites_give(shown))
        # A reason has a line for each question, and those of any plugin but the first begin with its name.
        answered = question.reason.splitlines()
        is_new = question.plugin and any(
            line not in answered and f"{outcome.plugin}: {line}" not in answered
            for line in (outcome.reason or "").splitlines()
        )
        return outcome if is_new else await self._answered(outcome, shown)

    async def _edited(self, edited: Json, question: Question, earlier: Outcome | None) -> Outcome:
        outcome = await self._answered(await self.judge(edited), edited)
        shown = question.arguments
        changes = [
            f"{name} is {json.dumps(value, ensure_ascii=False, default=str)}"
            for name, value in edited.items()
            if name not in shown or shown[name] != value
        ]
        changes += [f"{name} is left out" for name in shown if name not in edited]
        # What they edited may hold a secret that a rewrite put in.
        told = await self.screen(f"The person edited this call, so that {', and '.join(changes)}.")
        edits = [note for note in earlier.context if note.plugin == KERNEL] if earlier else []
        return _with_context(outcome, *edits, told)

    async def _refused(self, answer: bool | None, question: Question, earlier: Outcome | None) -> Outcome:
        """Close the question, so that observers hear of it."""
        if earlier is None or earlier.decision != "ask":
            asker = question.plugin or KERNEL
            earlier = Outcome(
                decision="ask",
                plugin=asker,
                reason=question.reason,
                tool_name=self._names.tool,
                tool_input=self._names.for_hooks(question.arguments),
                notes=(Note(question.reason, "ask", asker),) if question.plugin else (),
            )
        ask = None if answer is None else lambda _: False
        return await self._session.dispatch(self._event, ask=ask, resume=earlier)

    async def _answered(self, outcome: Outcome, approved: Json) -> Outcome:
        """Say yes to a question about the very arguments that the person has approved."""
        if outcome.decision == "ask" and self.arguments(outcome) == approved:
            return await self._held(self._event, resume=outcome, approved=True)
        return outcome

    async def _rewrites_give(self, shown: Json) -> bool:
        """Say whether these are the model's arguments as rewritten, which must not be rewritten twice."""
        if shown == self._given:
            return False
        outcome = await self._only("rewrite_input", self._event)
        return outcome.decision != "block" and self.arguments(outcome) == shown

    # The steps of those, for a framework that needs them apart

    async def judge(self, approved: Mapping[str, Any] | None = None, *, rewrite: bool = True) -> Outcome:
        """Run the hooks before the tool, up to a question, which is left for `settle`.

        :param approved: Arguments that the person has approved or written, to judge in place of the model's.
        :param rewrite: False if they are known to be what the hooks' own rewrites left.
        """
        event = self._event
        if approved is not None:
            event = event.replace(tool_input=self._names.for_hooks(approved))
        self.verdict = await self._held(event, approved=approved is not None, rewrite=rewrite)
        return self.verdict

    async def settle(self, question: Outcome, answer: bool | None) -> Outcome:
        """Close a question. Without an answer it goes to the `ask` option, or else is refused."""
        ask = self._session.guard.ask if answer is None else lambda _: answer
        self.verdict = await self._session.dispatch(self._event, ask=ask, resume=question)
        return self.verdict

    async def _held(self, event: PreToolUse, **options: Any) -> Outcome:
        try:
            return await self._session.dispatch(event, ask=_hold, **options)
        except Passing as held:
            question: Outcome = held.cargo
            return question

    # Running

    async def run(self, tool: Tool, before: Outcome | None = None) -> ToolReply:
        """Run the whole call, or what follows its verdict. `Passing(error)` from the tool raises `error`."""
        self.error = None
        reply = await self._run(tool, before or self.verdict)
        self.verdict = reply.before
        for outcome in (reply.after, reply.before):
            if outcome is not None and outcome.halt:
                self.halt = _stopped(self._session.guard, outcome)
        return reply

    async def _run(self, tool: Tool, before: Outcome | None) -> ToolReply:
        if before is not None and before.blocked:
            return ToolReply(before=before, is_error=True)
        guard = self._session.guard
        options: Json = {"ask": guard.ask, "notify": guard.notify, "resume": before}
        signals: list[BaseException] = []

        async def start(tool_input: Json) -> Any:
            try:
                return await tool(self._names.for_app(tool_input))
            except Exception as error:
                self.error = error
                raise
            except SystemExit as error:  # the hooks hear of it as a failure, but no framework would go on
                signals.append(error)
                raise

        try:
            if self._session.blocking:
                reply = guard.hooks.call_tool(
                    self._event, lambda final: run_blocking(start(final)), **options
                )
            else:
                reply = await guard.hooks.acall_tool(self._event, start, **options)
        except Passing as passing:
            signals.append(passing.cargo)
        if signals:
            raise signals[0]
        return reply

    async def screen(self, text: str) -> str:
        """Put more text about this call, such as the framework's words for an error, to `rewrite_output`."""
        if not self._session.guard.hooks.implements("rewrite_output"):
            return text
        fields = {**vars(self._event), "tool_input": self._names.for_hooks(self.final)}
        return (await self._only("rewrite_output", PostToolUseFailure(**fields, error=text))).output or ""

    async def _only(self, hook: str, event: Event) -> Outcome:
        hooks, notify = self._session.guard.hooks.only(hook), self._session.guard.notify
        if self._session.blocking:
            return hooks.dispatch(event, notify=notify)
        return await hooks.adispatch(event, notify=notify)


def _with_context(outcome: Outcome, *texts: str) -> Outcome:
    notes = [Note(text, "context", KERNEL) for text in texts if text]
    return outcome.replace(notes=(*outcome.notes, *notes)) if notes else outcome


# Paused calls

FORMAT_VERSION = 1
_STATE_OWNER = "paused_calls"
_STORED_FIELDS = (
    "decision",
    "reason",
    "plugin",
    "halt",
    "answer",
    "tool_name",
    "tool_input",
    "output",
    "tool_response",
)


@dataclass
class Paused:
    """A call that waits for the person, perhaps until another process resumes it."""

    name: str
    arguments: Json
    """Before rewrites, and under the app's names."""
    outcome: Outcome
    """An open question, or a settled outcome if the tool itself paused."""


def pack(outcome: Outcome) -> Json:
    """Turn an outcome into plain data. Whoever can write that can pass the gates, so keep it from clients."""
    fields = {name: getattr(outcome, name) for name in _STORED_FIELDS}
    notes = [[str(note), note.kind, note.plugin] for note in outcome.notes]
    return {"version": FORMAT_VERSION, "outcome": {**fields, "notes": notes}}


def unpack(data: Json) -> Outcome:
    """Turn what `pack` made back into an outcome."""
    if data["version"] != FORMAT_VERSION:
        raise TenterhookError(f"A paused call has format version {data['version']}. Upgrade tenterhook.")
    fields = data["outcome"]
    return Outcome(**{**fields, "notes": tuple(Note(*note) for note in fields["notes"])})


async def keep_paused(session: Session, calls: dict[str, Paused]) -> None:
    """Store calls by their ids. A store that fails is reported, and they will be judged afresh."""
    try:
        async with session.state(_STATE_OWNER) as state:
            kept = state.setdefault("calls", {})
            for call_id, call in calls.items():
                kept[call_id] = {"name": call.name, "arguments": call.arguments, **pack(call.outcome)}
    except (OSError, TenterhookError) as error:
        session.guard.warn(f"A paused call could not be stored, so it will be judged afresh: {error}")


async def take_paused(session: Session, *call_ids: str) -> dict[str, Paused]:
    """Take these calls out of the store. Each is given out once, so that a replay meets the gates.

    Of any other, pass the arguments that the person saw to `Call.judge`.
    """
    try:
        async with session.state(_STATE_OWNER) as state:
            kept = state.get("calls", {})
            found = {call_id: kept[call_id] for call_id in call_ids if call_id in kept}
            taken = {
                key: Paused(data["name"], data["arguments"], unpack(data)) for key, data in found.items()
            }
            state["calls"] = {call_id: data for call_id, data in kept.items() if call_id not in taken}
    except (OSError, TenterhookError) as error:
        session.guard.warn(f"Paused calls could not be read, so they are judged afresh: {error}")
        return {}
    return taken
