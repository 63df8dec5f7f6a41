"""What the OpenAI Agents adapter knows about one `Runner.run`, so that concurrent runs share nothing."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any
from uuid import uuid4

from agents import Agent, AgentsException, Model, RunContextWrapper, UserError
from openai.types.responses import ResponseFunctionToolCall

from tenterhook import TenterhookError, install_command
from tenterhook.adapters._openai_internals import Caller
from tenterhook.adapters._shared import Json, stopped_as
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Guard, Paused, Session

MARK = "tenterhook"
OWNER = "paused_runs"


class StoppedError(frameworks.StoppedError, AgentsException):
    """A plugin rejected the prompt or ended the turn, so the run is unfinished."""


class UnguardableError(TenterhookError, UserError):
    """Something would get past the hooks."""


def as_run_error() -> AbstractContextManager[None]:
    """The SDK adds `run_data` to errors of its own kind, and wraps any other that a tool raises."""
    return stopped_as(StoppedError)


@dataclass
class Notes:
    """What the model has been told that the SDK's history lacks. It is stored while the run is paused."""

    prompts: dict[str, Json] = field(default_factory=dict)
    """What the hooks made of each prompt."""
    asides: dict[str, list[Any]] = field(default_factory=dict)
    """Answers that a stop hook sent back, and its messages, by the id of the call that came next."""
    continued: bool = False


class Run:
    # These are set for each turn, since a handoff changes them.
    agent: Agent[Any]
    model: Model
    session: Session
    can_pause: bool

    def __init__(self, caller: Caller, context: RunContextWrapper[Any]) -> None:
        self.context, self.has_session = context, caller.has_session
        self.is_resumed = bool(caller.interruptions)
        self.marks = {item.call_id: mark_of(item) for item in caller.last_output if mark_of(item)}
        self.id: str = next((mark["run"] for mark in self.marks.values() if "run" in mark), uuid4().hex)
        self._session_id = caller.conversation or self.id
        self.agent_id: str | None = None
        if parent := PARENT.get():
            run, self.agent_id = parent
            self.id, self._session_id = run.id, run.session.fields["session_id"]
        self.notes, self._is_stored = Notes(), False
        self.has_called_model = False
        self.judged: dict[str, Paused] = {}
        self.waiting: set[str] = set()
        """The calls that are to interrupt the run."""
        self.approved: set[str] = set()
        """The calls that the person was shown before this run, and said yes to."""
        self.handoff_id = self.transfer_message = ""
        self.calls_model_next = False
        """Nothing among this turn's calls can pause or finish the run."""
        self._halt: frameworks.StoppedError | None = None

    def begin_turn(self, agent: Agent[Any], model: Model, guard: Guard, can_pause: bool) -> None:
        self.agent, self.model, self.can_pause = agent, model, can_pause
        subagent: Json = {"agent_id": self.agent_id, "agent_type": agent.name} if self.agent_id else {}
        self.session = Session(guard, self._session_id, context=self.context, **subagent)

    def halt(self, error: frameworks.StoppedError | None) -> None:
        """End the run, if possible after the turn's results have gone into the history."""
        self._halt = self._halt or error
        if not self.calls_model_next:
            self.end_if_halted()

    def end_if_halted(self) -> None:
        if self._halt is not None:
            with as_run_error():
                raise self._halt

    async def save(self) -> None:
        self._is_stored = True
        async with self._stored() as runs:
            runs[self._key] = asdict(self.notes)

    async def load(self) -> None:
        self._is_stored = True
        async with self._stored() as runs:
            self.notes = Notes(**runs.get(self._key, {}))

    async def forget(self) -> None:
        if self._is_stored:
            async with self._stored() as runs:
                runs.pop(self._key, None)

    @property
    def _key(self) -> str:
        return f"{self.id}/{self.agent_id or ''}"

    @asynccontextmanager
    async def _stored(self) -> AsyncIterator[Json]:
        """A run can go on without its notes, so a store that fails is only reported."""
        is_open = False
        try:
            async with self.session.state(OWNER) as runs:
                is_open = True
                yield runs
        except (OSError, TenterhookError) as error:
            self.session.guard.warn(f"A paused run may lose the context that plugins gave it: {error}")
            if not is_open:
                yield {}


CURRENT: ContextVar[Run | None] = ContextVar("tenterhook_run", default=None)
"""Set as each turn begins, in the task that goes on to call the model and the tools."""
PARENT: ContextVar[tuple[Run, str] | None] = ContextVar("tenterhook_parent", default=None)
"""While an agent works as a tool: the run that called it, and the call's id."""


def current_run() -> Run:
    run = CURRENT.get()
    if run is None:
        raise UnguardableError(
            "A guarded agent's model and tools work only under Runner, and in a version of openai-agents "
            f"that tenterhook supports. To get one, run: {install_command('openai-agents')}"
        )
    return run


def provider_data(call: object) -> Json:
    """The SDK saves this with a call, and never sends it to the model."""
    data = call.get("provider_data") if isinstance(call, dict) else getattr(call, "provider_data", None)
    return data or {}


def mark_of(call: object) -> Json:
    """What we wrote on a paused call. Whoever holds the `RunState` can change it, so it opens no gate."""
    mark: Json = provider_data(call).get(MARK, {})
    return mark


def marked(call: ResponseFunctionToolCall, mark: Json) -> ResponseFunctionToolCall:
    return call.model_copy(update={"provider_data": {**provider_data(call), MARK: mark}})
