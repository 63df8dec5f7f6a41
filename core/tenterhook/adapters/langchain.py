"""Hooks for LangChain's `create_agent`."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired, Unpack

from tenterhook import Hooks
from tenterhook.adapters._shared import Json, needs_extra, text_in, with_text
from tenterhook.hosts.frameworks import Guard, Options, Session, StoppedError, run_blocking

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, hook_config
    from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
    from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
    from langgraph.runtime import Runtime

    from tenterhook.adapters._langchain_marks import MARK, halt_in, marked
    from tenterhook.adapters._langchain_model import guard_model_call
    from tenterhook.adapters._langchain_tools import guard_call

__all__ = ["middleware"]


def middleware(hooks: Hooks, **options: Unpack[Options]) -> AgentMiddleware[Any, Any]:
    """Put this last in `create_agent(middleware=[...])`, so that nothing changes a call behind the gates."""
    return Tenterhook(Guard(hooks, "langchain", options))


class State(AgentState[Any]):
    tenterhook_session: NotRequired[Annotated[str, PrivateStateAttr]]
    tenterhook_continued: NotRequired[Annotated[bool, PrivateStateAttr]]


class Tenterhook(AgentMiddleware[State, Any]):
    state_schema = State

    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: State, runtime: Runtime[Any]) -> Json:
        return run_blocking(_begin(self._session(state, runtime, blocking=True), state))

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: State, runtime: Runtime[Any]) -> Json:
        return await _begin(self._session(state, runtime), state)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        session = self._session(request.state, request.runtime, blocking=True)
        return run_blocking(guard_model_call(session, request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await guard_model_call(self._session(request.state, request.runtime), request, handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        session = self._session(request.state, request.runtime, blocking=True)
        return run_blocking(guard_call(session, request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Awaitable[Any]]) -> Any:
        return await guard_call(self._session(request.state, request.runtime), request, handler)

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: State, runtime: Runtime[Any]) -> Json | None:
        return run_blocking(_stop(self._session(state, runtime, blocking=True), state))

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> Json | None:
        return await _stop(self._session(state, runtime), state)

    def _session(self, state: Any, runtime: Any, *, blocking: bool = False) -> Session:
        info = runtime.execution_info
        session_id = state.get("tenterhook_session") or (info and info.thread_id) or uuid.uuid4()
        # An agent inside a tool or another graph has its parent's thread, and a namespace of its own.
        agent_id = info and info.checkpoint_ns.rpartition("|")[0]
        return Session(
            self._guard, str(session_id), context=runtime, blocking=blocking, agent_id=agent_id or None
        )


async def _begin(session: Session, state: State) -> Json:
    update: Json = {"tenterhook_session": session.fields["session_id"], "tenterhook_continued": False}
    context = [] if "tenterhook_session" in state else await session.start()
    prompts, changes, ending = _prompts(state), list[Any](), []
    if prompts:
        original = "\n\n".join(filter(None, (text_in(message.content) for message in prompts)))
        try:
            prompt, more = await session.submit(original)
            context += more
            changes = [] if prompt == original else _rewritten(prompts, prompt)
        except StoppedError as error:
            # Raising would leave the prompt in the checkpoint, for the model to read on the next turn.
            changes = [RemoveMessage(message.id or "") for message in prompts]
            ending, update["jump_to"] = [AIMessage(str(error), **marked("rejected"))], "end"
    if context:
        changes.append(HumanMessage("\n\n".join(context), **marked("context")))
    return {**update, "messages": [*changes, *ending]} if changes else update


def _prompts(state: State) -> list[HumanMessage]:
    """What the person has written since the agent last did anything."""
    prompts: list[HumanMessage] = []
    for message in reversed(state["messages"]):
        if isinstance(message, AIMessage | ToolMessage):
            break
        if isinstance(message, HumanMessage) and MARK not in message.response_metadata:
            prompts.insert(0, message)
    return prompts


def _rewritten(prompts: list[HumanMessage], text: str) -> list[Any]:
    """The last message takes the new text. The others keep only their media."""
    changes: list[Any] = []
    for message in prompts:
        is_last = message is prompts[-1]
        content = with_text(message.content, text if is_last else "")
        if content or is_last:
            changes.append(message.model_copy(update={"content": content}))
        else:
            changes.append(RemoveMessage(message.id or ""))
    return changes


async def _stop(session: Session, state: State) -> Json | None:
    messages = state["messages"]
    reply = next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)
    if reply is None or MARK in reply.response_metadata or halt_in(messages):
        return None
    if reply.tool_calls and messages[-1] is reply:  # other middleware cut the run short
        return None
    continued = state.get("tenterhook_continued", False)
    try:
        more = await session.stop(str(reply.text), continued=continued, messages=list(messages))
    except StoppedError as error:
        halt: Json = {"messages": [AIMessage(str(error), **marked("halted"))]}
        return {**halt, "structured_response": None} if "structured_response" in state else halt
    if more is None:
        return None
    sent_back = HumanMessage(more, **marked("stop"))
    return {"messages": [sent_back], "tenterhook_continued": True, "jump_to": "model"}
