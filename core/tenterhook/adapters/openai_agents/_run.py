"""What the OpenAI Agents adapter knows about one `Runner.run`, so that concurrent runs share nothing."""

import copy
import weakref
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from types import CellType, FrameType, FunctionType
from typing import Any
from uuid import uuid4

from agents import (
    Agent,
    AgentsException,
    FunctionTool,
    Handoff,
    ItemHelpers,
    Model,
    RunConfig,
    RunContextWrapper,
    ToolApprovalItem,
    UserError,
)
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal.tool_execution import function_needs_approval
from agents.run_internal.tool_use_tracker import AgentToolUseTracker
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall

from tenterhook import TenterhookError, install_command
from tenterhook.adapters._shared import Json, stopped_as
from tenterhook.hosts import frameworks
from tenterhook.hosts.frameworks import Guard, Paused, Session

# All that the OpenAI Agents adapter needs of the SDK's private parts. Where they differ, it refuses.

# ruff: noqa: SLF001


@dataclass
class Caller:
    """What `Runner.run` was given."""

    tracker: AgentToolUseTracker
    """There is one for each run. It closes the run's models."""
    config: RunConfig
    conversation: str | None
    has_session: bool
    interruptions: list[ToolApprovalItem]
    last_output: list[Any]
    """The response that paused. A question that is put a second time has lost what we wrote on its call."""


def caller_of(frame: FrameType | None) -> Caller | None:
    """The run that this frame works for, if any.

    The SDK tells an agent nothing of its run, and a wrapped model must know the run's provider, or the
    prompt would go to another one. So this reads the arguments of the runner's own frame.
    """
    while frame is not None and frame.f_globals.get("__name__", "").startswith("agents."):
        found = frame.f_locals
        if "tool_use_tracker" in found and "session" in found:
            config, session, state = found["run_config"], found["session"], found["run_state"]
            on_server = getattr(found["server_conversation_tracker"], "conversation_id", None)
            conversation = on_server or getattr(session, "session_id", None) or config.group_id
            waiting = state.get_interruptions() if state is not None else []
            output = state._model_responses[-1].output if waiting and state._model_responses else []
            return Caller(
                found["tool_use_tracker"], config, conversation, session is not None, waiting, output
            )
        frame = frame.f_back
    return None


def agent_behind(tool: object) -> Agent[Any] | None:
    """The agent whose `as_tool` made this."""
    return tool._agent_instance if isinstance(tool, FunctionTool) else None


def with_agent(tool: FunctionTool, agent: Agent[Any]) -> FunctionTool | None:
    """The same tool around another agent. `as_tool` keeps its agent and options only in a closure."""
    twin = copy.copy(tool)
    invoker: Any = twin.on_invoke_tool
    function = _rebound(getattr(invoker, "_invoke_tool_impl", None), tool._agent_instance, agent)
    if function is None or invoker is tool.on_invoke_tool:
        return None
    invoker._invoke_tool_impl, twin._agent_instance = function, agent
    return twin


def _rebound(function: object, old: object, new: object) -> Callable[..., Any] | None:
    """A copy of a function, decorated or not, that closes over `new`. None if it did not over `old`."""
    if not isinstance(function, FunctionType):
        return None
    if wrapped := getattr(function, "__wrapped__", None):
        old, new = wrapped, _rebound(wrapped, old, new)
    cells = function.__closure__ or ()
    if new is None or not any(cell.cell_contents is old for cell in cells):
        return None
    closure = tuple(CellType(new) if cell.cell_contents is old else cell for cell in cells)
    twin = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def target_of(handoff: Handoff[Any, Any]) -> Any:
    return handoff._agent_ref and handoff._agent_ref()


def set_target(handoff: Handoff[Any, Any], agent: Agent[Any]) -> None:
    """A saved `RunState` finds its agents through this."""
    handoff._agent_ref = weakref.ref(agent)


def nested_run(context: ToolContext[Any]) -> Any:
    """The unfinished run of the agent behind this call, if there is one."""
    scope = get_agent_tool_state_scope(context)
    return context.tool_call and peek_agent_tool_run_result(context.tool_call, scope_id=scope)


async def wants_approval(
    tool: FunctionTool, context: RunContextWrapper[Any], arguments: str, id: str
) -> bool:
    """The tool's own `needs_approval`, with the SDK's caution about arguments that it would convert."""
    if isinstance(tool.needs_approval, bool):
        return tool.needs_approval
    call = ResponseFunctionToolCall(type="function_call", name=tool.name, arguments=arguments, call_id=id)
    return (await function_needs_approval(tool, context, call)).outcome != "invoke"


def as_sent(tool: FunctionTool, context: ToolContext[Any], result: object) -> Any:
    """A result as the model would get it: a string, or a list of content parts."""
    assert context.tool_call is not None
    schema, adapter = tool.output_json_schema, tool._output_type_adapter
    return ItemHelpers.tool_call_output_item(
        context.tool_call, result, output_json_schema=schema, output_type_adapter=adapter
    )["output"]


def drop_output_type(tool: FunctionTool) -> None:
    """A refusal or a redacted result need not fit the type. `as_sent` has checked the tool's own."""
    tool._output_type_adapter = None


# What the OpenAI Agents adapter knows about one `Runner.run`, so that concurrent runs share nothing.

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
