"""What an adapter for a Python agent framework builds on. Ours use nothing else.

A guard is made once, and a session for each run:

    guard = Guard(hooks, "my-framework", options)
    session = Session(guard, conversation_id)
    reply = await Call(session, name, arguments, call_id).run(tool)
"""

import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, TypedDict, TypeVar

from tenterhook._errors import TenterhookError, printable
from tenterhook._events import (
    Event,
    PostModelCall,
    PreModelCall,
    PreToolUse,
    SessionStart,
    Stop,
    SubagentStop,
    UserPromptSubmit,
)
from tenterhook._hooks import Hooks
from tenterhook._outcome import Note, Outcome, ToolReply
from tenterhook.hosts._sdk_copy import claim

__all__ = [
    "Call",
    "Guard",
    "Names",
    "Options",
    "Passing",
    "Paused",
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

logger = logging.getLogger("tenterhook")


class StoppedError(TenterhookError):
    """A plugin rejected the prompt or ended the turn, so the run is unfinished."""

    def __init__(self, message: str, plugin: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.plugin, self.reason = plugin, reason


def _rejected(outcome: Outcome) -> StoppedError:
    plugin, reason = outcome.plugin or "", outcome.reason or ""
    return StoppedError(f"The prompt was rejected by {plugin}: {reason}", plugin, reason)


def _halted(outcome: Outcome) -> StoppedError:
    plugin, reason = outcome.plugin or "", outcome.reason or ""
    return StoppedError(f"{plugin} ended the turn: {reason}", plugin, reason)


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
    """Where the tools work. By default, where the host does."""
    permission_mode: Literal["default", "strict"] | None
    """With "strict", a call that no plugin allowed becomes a question."""
    metadata: Mapping[str, Any] | Callable[[Any], Mapping[str, Any] | None] | None
    """`event.metadata`, or a function that makes it from the framework's context."""


class Guard:
    """Attaches `Hooks` to a framework, and checks the options once. `host` becomes `event.host`."""

    def __init__(self, hooks: Hooks, host: str, options: Options) -> None:
        if not isinstance(hooks, Hooks):
            raise TypeError(f"An adapter takes Hooks.load() or Hooks([...]), not a {type(hooks).__name__}.")
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(
                f"There is no option {unknown[0]!r}. Choose from: {', '.join(Options.__annotations__)}."
            )
        self.hooks, self.ask = hooks, options.get("ask")
        self.notify = options.get("notify") or _log
        self._fields: dict[str, Any] = {"host": host}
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

    def fields(self, context: object = None, metadata: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Return the event fields that the options decide, given the framework's context or `metadata`."""
        if metadata is None:
            metadata = self._metadata(context) if callable(self._metadata) else self._metadata
        return {**self._fields, "metadata": _checked_metadata(metadata)}

    def names(self, tool: str) -> Names:
        """Return what plugins call this tool of the app's, and its arguments."""
        return self._names.get(tool) or Names(tool, {})

    def check_names(self, tools: Iterable[str]) -> None:
        """Warn once about keys of `tools=` that name no tool. It is no error, as tools can come and go."""
        if not self._unchecked:
            return
        known, unchecked, self._unchecked = list(tools), self._unchecked, set()
        for name in sorted(unchecked.difference(known)):
            self.warn(f"tools= maps {name!r}, but the tools are: {', '.join(known) or 'none'}.")

    def warn(self, text: str) -> None:
        """Tell the person what the adapter could not do."""
        self.notify(Note(text, "error", "tenterhook"))


def _checked_metadata(metadata: object) -> dict[str, Any]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping) or not all(isinstance(key, str) for key in metadata):
        raise TenterhookError(
            "metadata= is a dict with strings for keys, or a plain function that returns one, "
            f"not this {type(metadata).__name__}."
        )
    return dict(metadata)


def _log(note: Note) -> None:
    level = logging.WARNING if note.kind == "error" else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "%s: %s", note.plugin, printable(note))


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

    async def start(self) -> list[str]:
        """Announce a new conversation. Returns context for the model."""
        return list(map(str, (await self.fire(SessionStart)).context))

    async def submit(self, prompt: str, *, source: str = "user") -> tuple[str, list[str]]:
        """Return the prompt to send in this one's place, and context. May raise `StoppedError`."""
        outcome = await self.fire(UserPromptSubmit, prompt=prompt, source=source)
        if outcome.blocked:
            raise _rejected(outcome)
        return outcome.prompt or "", list(map(str, outcome.context))

    async def before_model(self, model: str) -> None:
        """Fire `PreModelCall`, and raise `StoppedError` if the model must not be called."""
        if self.guard.hooks.implements("pre_model_call"):
            outcome = await self.fire(PreModelCall, model=model)
            if outcome.blocked:
                raise _halted(outcome)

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
        return _split_structured(outcome, len(lines))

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
            raise _halted(outcome)
        return None


def _split_structured(outcome: Outcome, pieces: int) -> tuple[str, list[Any]]:
    """Split a rewritten answer into its text and the JSON on its last lines."""
    lines = (outcome.text or "").split("\n")
    start = len(lines) - pieces
    try:
        return "\n".join(lines[:start]), [json.loads(lines[start + index]) for index in range(pieces)]
    except (ValueError, IndexError):
        plugin = next(note.plugin for note in reversed(outcome.notes) if note.kind in ("rewrite", "error"))
        reason = "what it left of the structured output is not JSON"
        raise StoppedError(f"{plugin} withheld the answer: {reason}", plugin, reason) from None


class Passing(BaseException):
    """Takes something out through the kernel, which would read a tool's `Exception` as its failure."""

    def __init__(self, cargo: Any) -> None:
        self.cargo = cargo


class Call:
    """One tool call. Arguments go in and come out under the app's names, while events have the plugins'.

    `run` alone does everything. A framework that can pause calls `judge`, shows an open question with
    `arguments`, gives the answer to `settle`, and passes that outcome to `run`.
    """

    halt: StoppedError | None = None
    """Set by `run` if a plugin ended the turn. Hand back the result, and call the model no more."""

    def __init__(self, session: Session, name: str, arguments: Mapping[str, Any], call_id: str) -> None:
        self._session, self._names = session, session.guard.names(name)
        self._fields = {
            **session.fields,
            "tool_name": self._names.tool,
            "tool_use_id": call_id,
            "original_input": self._names.for_hooks(arguments),
        }
        self._event = PreToolUse(**self._fields, tool_input=self._fields["original_input"])

    def arguments(self, outcome: Outcome) -> Json:
        """Return the arguments that would run, after rewrites."""
        return self._names.for_app(outcome.tool_input)

    async def judge(self, approved: Mapping[str, Any] | None = None, *, rewrite: bool = True) -> Outcome:
        """Run the hooks before the tool, up to a question, which is left for `settle`.

        :param approved: Arguments that the person has approved or written, to judge in place of the model's.
        :param rewrite: False if they are known to be what the hooks' own rewrites left.
        """

        def hold(question: Outcome) -> NoReturn:
            raise Passing(question)

        event = self._event
        if approved is not None:
            event = PreToolUse(**self._fields, tool_input=self._names.for_hooks(approved))
        try:
            return await self._session.dispatch(
                event, ask=hold, approved=approved is not None, rewrite=rewrite
            )
        except Passing as held:
            question: Outcome = held.cargo
            return question

    async def settle(self, question: Outcome, answer: bool | None) -> Outcome:
        """Close a question. Without an answer it goes to the `ask` option, or else is refused."""
        ask = self._session.guard.ask if answer is None else lambda _: answer
        return await self._session.dispatch(self._event, ask=ask, resume=question)

    async def run(self, tool: Tool, before: Outcome | None = None) -> ToolReply:
        """Run the whole call, or what follows `before`. The tool raises `Passing(error)` to raise `error`."""
        reply = await self._run(tool, before)
        for outcome in (reply.after, reply.before):
            if outcome is not None and outcome.halt:
                self.halt = _halted(outcome)
        return reply

    async def _run(self, tool: Tool, before: Outcome | None) -> ToolReply:
        if before is not None and before.blocked:
            return ToolReply(before=before, is_error=True)
        guard = self._session.guard
        options: Json = {"ask": guard.ask, "notify": guard.notify, "resume": before}

        async def start(tool_input: Json) -> Any:
            return await tool(self._names.for_app(tool_input))

        try:
            if self._session.blocking:
                return guard.hooks.call_tool(self._event, lambda final: run_blocking(start(final)), **options)
            return await guard.hooks.acall_tool(self._event, start, **options)
        except Passing as passing:
            signal: BaseException = passing.cargo
        raise signal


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
