"""Hooks for LangChain's `create_agent`."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, Unpack

from tenterhook import Hooks, Stop
from tenterhook.adapters._guard import Guard, Options, Session, needs_extra, run_now

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, hook_config
    from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
    from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, ToolMessage
    from langgraph.runtime import ExecutionInfo, Runtime

    from tenterhook.adapters._langchain_tools import MARK, guard_call

__all__ = ["middleware"]

Update = dict[str, Any]


def middleware(hooks: Hooks, **options: Unpack[Options]) -> AgentMiddleware[Any, Any]:
    """Put this last in `create_agent(middleware=[...])`, so that nothing changes a call behind the gates."""
    return Tenterhook(Guard(hooks, "langchain", options))


class State(AgentState[Any]):
    tenterhook_session: NotRequired[Annotated[str, PrivateStateAttr]]
    tenterhook_continued: NotRequired[Annotated[bool, PrivateStateAttr]]


class Tenterhook(AgentMiddleware[State, Any]):
    """Messages that we add carry a `MARK` in their `response_metadata`, which no model reads."""

    state_schema = State

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: State, runtime: Runtime[Any]) -> Update:
        return run_now(_begin(self._session(state, runtime.execution_info, blocking=True), state))

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> Update:
        return await _begin(self._session(state, runtime.execution_info), state)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return _halt(request.state["messages"]) or handler(_without_rejections(request))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return _halt(request.state["messages"]) or await handler(_without_rejections(request))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        session = self._session(request.state, request.runtime.execution_info, blocking=True)
        return run_now(guard_call(session, request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]) -> Any:
        return await guard_call(
            self._session(request.state, request.runtime.execution_info), request, handler
        )

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return run_now(_stop(self._session(state, runtime.execution_info, blocking=True), state))

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return await _stop(self._session(state, runtime.execution_info), state)

    def _session(self, state: State, info: ExecutionInfo | None, *, blocking: bool = False) -> Session:
        session_id = state.get("tenterhook_session") or (info and info.thread_id) or uuid.uuid4()
        # An agent inside a tool or another graph has its parent's thread, and a namespace of its own.
        agent_id = info and info.checkpoint_ns.rpartition("|")[0]
        return Session(self._guard, blocking=blocking, session_id=str(session_id), agent_id=agent_id or None)


async def _begin(session: Session, state: State) -> Update:
    prompts: list[HumanMessage] = []
    for message in reversed(state["messages"]):
        if isinstance(message, AIMessage | ToolMessage):
            break
        if isinstance(message, HumanMessage) and MARK not in message.response_metadata:
            prompts.insert(0, message)
    prompt = "\n\n".join(message.text for message in prompts) if prompts else None
    rejection, context = await session.begin(prompt, is_new="tenterhook_session" not in state)
    added: list[Any] = [HumanMessage("\n\n".join(context), **_marked("context"))] if context else []
    update = {"tenterhook_session": session.fields["session_id"], "tenterhook_continued": False}
    if rejection is None:
        return {**update, "messages": added} if added else update
    # Raising would leave the prompt in the checkpoint, for the model to read on the next turn.
    removals = [RemoveMessage(message.id or "") for message in prompts]
    notice = AIMessage(rejection, **_marked("rejected"))
    return {**update, "messages": [*removals, *added, notice], "jump_to": "end"}


async def _stop(session: Session, state: State) -> Update | None:
    messages = state["messages"]
    reply = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    if reply is None or MARK in reply.response_metadata or _halt(messages):
        return None
    if reply.tool_calls and messages[-1] is reply:  # other middleware cut the run short
        return None
    outcome = await session.fire(
        Stop,
        stop_hook_active=state.get("tenterhook_continued", False),
        last_assistant_message=str(reply.text),
        messages=list(messages),
    )
    if not outcome.blocked:
        return None
    more = HumanMessage("\n\n".join([outcome.reason or "", *outcome.context]), **_marked("stop"))
    return {"messages": [more], "tenterhook_continued": True, "jump_to": "model"}


def _halt(messages: list[AnyMessage]) -> AIMessage | None:
    """What to say in the model's place, if a plugin ended the turn at one of the latest calls."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage) and MARK in message.response_metadata:
            return AIMessage(message.response_metadata[MARK], **_marked("halted"))
    return None


def _without_rejections(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The reason is for the person, and may quote the prompt."""
    kept = [message for message in request.messages if message.response_metadata.get(MARK) != "rejected"]
    return request if len(kept) == len(request.messages) else request.override(messages=kept)


def _marked(kind: str) -> Update:
    return {"response_metadata": {MARK: kind}}
