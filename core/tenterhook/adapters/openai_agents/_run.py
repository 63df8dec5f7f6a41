"""What the OpenAI Agents adapter knows about one `Runner.run`, so that concurrent runs share nothing."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

from agents import (
    Agent,
    AgentsException,
    ModelProvider,
    RunContextWrapper,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    ToolTimeoutError,
    UserError,
)

from tenterhook import TenterhookError, ToolError, ToolReply
from tenterhook.adapters._shared import Json
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Call, Session, Tool

T = TypeVar("T")

MARK = "tenterhook"
OWNER = "paused_runs"


class StoppedError(frameworks.StoppedError, AgentsException):
    """A plugin rejected the prompt or ended the turn, so the run is unfinished."""


class UnguardableError(TenterhookError, UserError):
    """Something would get past the hooks."""


class WordedError(ToolError):
    """A failure in the words that the app has for the model. Any other ends the run."""

    def __init__(self, text: object, cause: Exception) -> None:
        is_timeout = isinstance(cause, ToolTimeoutError | TimeoutError)
        super().__init__(str(text), error_type=type(cause).__name__, is_timeout=is_timeout)


@dataclass
class Notes:
    """What the model has been told that the SDK's history lacks. It is stored while the run is paused."""

    prompts: dict[str, Json] = field(default_factory=dict)
    """What the hooks made of each prompt."""
    asides: dict[str, list[Any]] = field(default_factory=dict)
    """Answers that a stop hook sent back, and its messages, by the id of the call that came next."""
    continued: bool = False


@dataclass
class Delegation:
    """A call of an agent that works as a tool."""

    run: "Run"
    call_id: str
    subruns: list["Run"] = field(default_factory=list)

    def is_paused(self, output: object) -> bool:
        if not self.subruns:  # the SDK starts none while the subagent's questions are still unanswered
            return output is None
        return any(run.result and run.result.interruptions for run in self.subruns)


class Run:
    # These are set for each turn, since a handoff changes them.
    agent: Agent[Any]
    context: RunContextWrapper[Any]
    session: Session
    can_pause: bool
    adopt: Callable[[Agent[Any]], Agent[Any]]
    """Returns the guarded copy of an agent that this one leads to."""

    def __init__(self, conversation: str | None, has_session: bool, parent: Delegation | None) -> None:
        self._conversation, self.has_session = conversation, has_session
        self.id, self.agent_id = uuid4().hex, parent.call_id if parent else None
        if parent is not None:
            self.id, self._conversation = parent.run.id, parent.run.session_id
            parent.subruns.append(self)
        self.own_provider: ModelProvider | None = None
        """The SDK closes a provider that it made, so we close one that we made in its place."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """Set once the first turn has begun."""
        self.result: RunResult | RunResultStreaming | None = None
        self.notes, self._is_stored = Notes(), False
        self.is_resumed = self.has_called_model = False
        self.interruptions: list[ToolApprovalItem] = []
        """Those of the state that this run resumes."""
        self.marks: dict[str, Json] = {}
        """What we wrote on the calls that it paused at."""
        self.approved: set[str] = set()
        """The calls that the person was shown before this run, and said yes to."""
        self.judged: dict[str, Call] = {}
        """This turn's calls that have been judged, and that the SDK has yet to make."""
        self.waiting: set[str] = set()
        """The calls that are to interrupt the run."""
        self.handoff_id = self.transfer_message = ""
        self.calls_model_next = False
        """Nothing among this turn's calls can pause or finish the run."""
        self.halt: frameworks.StoppedError | None = None

    @property
    def session_id(self) -> str:
        return self._conversation or self.id

    def restore(self, state: RunState[Any]) -> None:
        """Go on from a run that paused."""
        self.is_resumed, self.interruptions = True, state.get_interruptions()
        if not self.interruptions:
            return
        # A question that is put a second time has lost its mark, but the response that paused has not.
        response = state.to_json(context_serializer=lambda _: {})["last_model_response"] or {}
        self.marks = {item["call_id"]: mark for item in response.get("output", []) if (mark := mark_of(item))}
        if self.agent_id is None:
            self.id = next((mark["run"] for mark in self.marks.values() if "run" in mark), self.id)

    async def make(self, call: Call, tool: Tool) -> ToolReply:
        """Run a call. A halt ends the run, if possible after the turn's results are in the history."""
        reply = await call.run(tool)
        if call.error is not None and not isinstance(call.error, WordedError):
            raise call.error
        self.halt = self.halt or call.halt
        if self.halt and not self.calls_model_next:
            raise self.halt
        return reply

    async def save(self) -> None:
        if not self.session.guard.is_idle:
            await self._with_store(lambda runs, key: runs.update({key: asdict(self.notes)}))

    async def load(self) -> None:
        self.notes = Notes(**await self._with_store(dict.get) or {})

    async def forget(self) -> None:
        if self._is_stored:
            await self._with_store(lambda runs, key: runs.pop(key, None))

    async def _with_store(self, action: Callable[[Json, str], T]) -> T | None:
        """Act on the stored notes of runs, given this one's key. A run can go on if the store fails."""
        self._is_stored = True
        try:
            async with self.session.state(OWNER) as runs:
                return action(runs, f"{self.id}/{self.agent_id or ''}")
        except (OSError, TenterhookError) as error:
            self.session.guard.warn(f"A paused run may lose the context that plugins gave it: {error}")
            return None


CURRENT: ContextVar[Run | None] = ContextVar("tenterhook_run", default=None)
PARENT: ContextVar[Delegation | None] = ContextVar("tenterhook_parent", default=None)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def current_run() -> Run:
    run = CURRENT.get()
    if run is None:
        raise UnguardableError(
            "A guarded agent works only in a run that Runner starts with a guarded agent. "
            "Give guard() the agent that the run starts with."
        )
    return run


def mark_of(call: Json) -> Json:
    """Return what we wrote on a paused call. Whoever holds the state can change it, so it opens no gate."""
    mark: Json = (call.get("provider_data") or {}).get(MARK, {})
    return mark


def add_mark(call: Any, **mark: str) -> None:
    """Write on a call. The SDK saves `provider_data` with it, and we keep that from the model."""
    data = getattr(call, "provider_data", None) or {}
    call.provider_data = {**data, MARK: {**data.get(MARK, {}), **mark}}
