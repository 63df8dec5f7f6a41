"""Hooks for LangChain's `create_agent`."""

import json
import uuid
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, NotRequired, Unpack

from tenterhook import Hooks, Outcome, TenterhookError, ToolError, ToolReply
from tenterhook.adapters._shared import Json, content_of, needs_extra, text_in, with_text
from tenterhook.hosts.frameworks import (
    Call,
    Guard,
    Options,
    Passing,
    Session,
    StoppedError,
    pack,
    run_blocking,
    unpack,
)

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, AgentState, hook_config
    from langchain.agents.middleware.types import (
        ExtendedModelResponse,
        ModelRequest,
        ModelResponse,
        PrivateStateAttr,
        ToolCallRequest,
    )
    from langchain_core.callbacks import BaseCallbackManager
    from langchain_core.messages import (
        AIMessage,
        BaseMessage,
        HumanMessage,
        RemoveMessage,
        ToolMessage,
        convert_to_messages,
    )
    from langchain_core.runnables.config import var_child_runnable_config
    from langgraph.constants import CONFIG_KEY_CHECKPOINTER
    from langgraph.errors import GraphBubbleUp, is_invalid_resume
    from langgraph.func import task
    from langgraph.prebuilt import ToolNode
    from langgraph.runtime import Runtime
    from langgraph.types import Command, interrupt
    from pydantic import TypeAdapter

__all__ = ["middleware"]

# Messages that we add carry a `MARK` in their `response_metadata`, which no model reads.

MARK = "tenterhook"
SEEN = "tenterhook_seen"  # marks a prompt that has met `rewrite_prompt`, and must not be rewritten twice


def marked(kind: str) -> Json:
    return {"response_metadata": {MARK: kind}}


def halt_in(messages: Sequence[BaseMessage]) -> str | None:
    """Return what to say in the model's place, if a plugin ended the turn at one of the latest calls."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage) and MARK in message.response_metadata:
            return str(message.response_metadata[MARK])
    return None


# One LangChain model call.

STRUCTURED = "The structured response was returned."


async def guard_model_call(session: Session, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
    if halt := halt_in(request.state["messages"]):
        return _ending(request, halt)
    # The reason for a rejection is for the person, and may quote the prompt.
    kept = [message for message in request.messages if message.response_metadata.get(MARK) != "rejected"]
    if len(kept) < len(request.messages):
        request = request.override(messages=kept)
    hooks = session.guard.hooks
    try:
        await session.before_model(_name(request.model))
        with _unstreamed() if hooks.implements("rewrite_answer") else nullcontext():
            response = handler(request) if session.blocking else await handler(request)
        if hooks.implements("rewrite_answer", "post_model_call"):
            return await _screened(session, request, response)
    except StoppedError as error:
        return _ending(request, str(error))
    return response


def _ending(request: ModelRequest[Any], text: str) -> Any:
    notice = AIMessage(text, **marked("halted"))
    if request.response_format is None:
        return notice
    # The graph would ask again and again for the structured response.
    return ExtendedModelResponse(ModelResponse([notice]), Command(update={"jump_to": "end"}))


def _name(model: Any) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


@contextmanager
def _unstreamed() -> Iterator[None]:
    """Hide the call from the callbacks that feed streams. The tag `nostream` misses `astream_events`."""
    config = (var_child_runnable_config.get() or {}).copy()
    if isinstance(manager := config.get("callbacks"), BaseCallbackManager):
        config["callbacks"] = quiet = manager.copy()
        for callback in manager.handlers:
            if hasattr(callback, "tap_output_iter"):
                quiet.remove_handler(callback)
    token = var_child_runnable_config.set(config)
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


async def _screened(session: Session, request: ModelRequest[Any], response: ModelResponse[Any]) -> Any:
    """Put an answer to the hooks. Messages after it reply to the calls that hold structured output."""
    answer, *replies = response.result
    assert isinstance(answer, AIMessage)
    answered = {reply.tool_call_id for reply in replies if isinstance(reply, ToolMessage)}
    given = {call["id"]: call["args"] for call in answer.tool_calls if call["id"] in answered}
    original, structured = text_in(answer.content), response.structured_response
    is_json = structured is not None and not given
    usage: Any = answer.usage_metadata or {}
    text, pieces = await session.after_model(
        answer.response_metadata.get("model_name") or _name(request.model),
        "" if is_json else original,
        usage.get("input_tokens", 0),
        usage.get("output_tokens", 0),
        [json.loads(original)] if is_json else list(given.values()),
    )
    if is_json and pieces != [json.loads(original)]:
        answer = _retold(answer, json.dumps(pieces[0], ensure_ascii=False), {})
    elif not is_json and (text, pieces) != (original, list(given.values())):
        answer = _retold(answer, text, dict(zip(given, pieces, strict=True)))
    else:
        return response
    if structured is not None:
        structured = TypeAdapter(type(structured)).validate_python(pieces[0])
        replies = [reply.model_copy(update={"content": STRUCTURED}) for reply in replies]  # they quote it
    return ModelResponse([answer, *replies], structured)


def _retold(answer: AIMessage, text: str, arguments: dict[Any, Json]) -> AIMessage:
    """Return the answer with this text and these arguments, less the provider's copies of the old ones."""
    content, extra = with_text(answer.content, text), dict(answer.additional_kwargs)
    extra.pop("parsed", None)
    if arguments:
        extra.pop("tool_calls", None)
        extra.pop("function_call", None)
    if isinstance(content, list):
        content = [block for block in content if block.get("call_id", block.get("id")) not in arguments]
    calls = [{**call, "args": arguments.get(call["id"], call["args"])} for call in answer.tool_calls]
    return answer.model_copy(update={"content": content, "tool_calls": calls, "additional_kwargs": extra})


# What a LangChain tool returns or raises, before and after the hooks.

Change = Callable[[BaseMessage], BaseMessage | None]


class Returned:
    """A tool's result: its own message, and any others that a `Command` adds to the conversation."""

    def __init__(self, result: Any, request: ToolCallRequest) -> None:
        self._result, self._id = result, request.tool_call["id"] or ""
        self._own: ToolMessage | None = None
        self._others: list[Any] = []
        # A handoff repeats the history, which is no part of the result.
        history = request.state["messages"] if not isinstance(result, ToolMessage) else ()
        self._known = {message.id for message in history} - {None}
        _edit(result, self._collect)

    def response(self) -> Any:
        """Return all that the model would read."""
        own = self._own.content if self._own else None
        if self._own is not None and self._own.status == "error":
            raise ToolError(str(self._own.text))
        return {"result": own, "messages": self._others} if self._others else own

    def after(self, reply: ToolReply, halt: Exception | None) -> Any:
        """Return the result with the hooks' rewrites and feedback."""
        changes: Json = {}
        others: list[Any] = []
        if reply.is_error or reply.after is None:
            if not (self._own and self._own.status == "error" and reply.text == self._own.text):
                changes = {"status": "error", "content": reply.text}
        else:
            if self._others:
                reply, others = self._apart(reply)
            if (
                self._own
                and reply.after
                and (reply.feedback or reply.after.tool_response != self._own.content)
            ):
                changes["content"] = content_of(reply)
        contents = iter(others)

        def change(message: BaseMessage) -> BaseMessage | None:
            if self._is_own(message):
                if halt is not None:
                    changes["response_metadata"] = {**message.response_metadata, MARK: str(halt)}
                return message.model_copy(update=changes) if changes else message
            if not self._is_new(message):
                return message
            content = next(contents, None)
            return None if content is None else message.model_copy(update={"content": content})

        return _edit(self._result, change)

    def _apart(self, reply: ToolReply) -> tuple[ToolReply, list[Any]]:
        """Split the rewritten messages again. If a rewrite broke the shape, its text stands for them all."""
        assert reply.after is not None
        match reply.after.tool_response:
            case {"result": own, "messages": list(others)} if len(others) == len(self._others):
                after = reply.after.replace(tool_response=own, output=own if isinstance(own, str) else "")
                return reply.replace(after=after), others
        return reply, []

    def _collect(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage) and self._is_own(message):
            self._own = message
        elif self._is_new(message):
            self._others.append(message.content)
        return message

    def _is_own(self, message: BaseMessage) -> bool:
        return isinstance(message, ToolMessage) and message.tool_call_id == self._id

    def _is_new(self, message: BaseMessage) -> bool:
        return message.id not in self._known and not isinstance(message, RemoveMessage)


def _edit(result: Any, change: Change) -> Any:
    """Change or drop each message, wherever a tool has put it."""
    if isinstance(result, BaseMessage):
        return change(result)
    if isinstance(result, list | tuple):
        return [kept for item in result if (kept := _edit(item, change)) is not None]
    if not isinstance(result, Command):
        return result

    def edited(key: str, value: Any) -> Any:
        if key != "messages" or not value:
            return value
        return _edit(convert_to_messages(value if isinstance(value, list) else [value]), change)

    update: Any = result.update
    if isinstance(update, dict):
        update = {key: edited(key, value) for key, value in update.items()}
    elif isinstance(update, list | tuple):
        update = tuple((key, edited(key, value)) for key, value in update)
    elif hasattr(update, "messages"):  # a dataclass or a model, which may be frozen
        update = copy(update)
        object.__setattr__(update, "messages", edited("messages", update.messages))
    return replace(result, update=update)


async def as_screened(call: Call, error: Exception, text: str) -> Exception:
    """Return a tool's exception, or a copy with the hooks' text, as outer middleware may quote it."""
    name = type(error).__name__
    message = text.removeprefix(f"{name}: ")
    if message == str(error):
        return error
    namespace = {"__str__": lambda _: message, "__repr__": lambda _: f"{name}({message!r})"}
    members = [await _screened_value(call, error.exceptions)] if isinstance(error, ExceptionGroup) else []
    kinds: tuple[Any, ...] = type(error).__mro__
    for kind in kinds:
        with suppress(TypeError):  # some classes cannot be extended, so take the nearest that can
            twin: Exception = kind.__new__(type(name, (kind,), namespace), message, *members)
            break
    vars(twin).update(await _screened_value(call, vars(error)))
    vars(twin).pop("__notes__", None)
    if "message" in vars(twin):
        vars(twin)["message"] = message
    twin.args = (message,)
    if isinstance(twin, OSError) and isinstance(error, OSError):
        twin.errno = error.errno
    return twin.with_traceback(error.__traceback__)


async def _screened_value(call: Call, value: Any) -> Any:
    """Put the texts in an exception's attribute to `rewrite_output`. Any other object stays as it is."""
    if isinstance(value, Exception):
        return await as_screened(call, value, await call.screen(str(value)))
    if type(value) is str:
        return await call.screen(value)
    if type(value) is bytes:
        return (await call.screen(value.decode(errors="replace"))).encode(errors="replace")
    if type(value) is dict:
        return {key: await _screened_value(call, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)([await _screened_value(call, item) for item in value])
    return value


# One LangChain tool call, with approval by interrupt.

Step = Callable[[], Awaitable[object]]
NOT_LAST = (
    "Middleware that wraps tool calls is listed after tenterhook's, where it could change a call that the "
    "gates have judged. List tenterhook's middleware last."
)
# By the id of a call's runtime, which its retries share: the guard, what failed, and the verdict on it.
_failed: dict[int, tuple[object, Any, Outcome | None]] = {}


async def guard_call(session: Session, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
    asked, runtime, guard = request.tool_call, request.runtime, session.guard
    # Only the last middleware is handed the tool node's own function.
    if handler.__module__ != ToolNode.__module__ and guard.hooks.implements("rewrite_input", "pre_tool_use"):
        raise TenterhookError(NOT_LAST)
    name = request.tool.name if request.tool else asked["name"]  # earlier middleware may swap the tool
    call = Call(session, name, asked["args"], asked["id"] or "")
    guard.check_names(tool.name for tool in runtime.tools)
    # A retry of the very same call is neither rewritten nor put to the person again.
    failed_guard, failed_call, verdict = _failed.get(id(runtime), (None, None, None))
    if failed_guard is guard and failed_call == (name, asked):
        call.verdict = verdict
    elif runtime.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER):
        await _approve(session, call, name)
    returned: Returned | None = None

    async def run(final: Json) -> Any:
        nonlocal returned
        try:
            result = handler(request.override(tool_call={**asked, "args": final}))
            returned = Returned(result if session.blocking else await result, request)
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                raise Passing(error) from None
            raise
        return returned.response()

    reply = await call.run(run)
    if returned is None and call.error is not None and call.halt is None:
        _failed[id(runtime)] = guard, (name, deepcopy(asked)), call.verdict
        weakref.finalize(runtime, _failed.pop, id(runtime), None)
        raise await as_screened(call, call.error, reply.text)
    if returned is None:
        returned = Returned(ToolMessage("", name=asked["name"], tool_call_id=asked["id"] or ""), request)
    return returned.after(reply, call.halt)


async def _approve(session: Session, call: Call, name: str) -> None:
    """Settle the call's verdict. A resumed node starts from the top, so each step is a checkpointed task."""
    is_fresh = await _once(session, call, call.judge)
    while call.verdict and (question := call.question):
        step: Step = partial(call.settle, call.verdict, None)
        if session.guard.ask is None:
            answer, remark = _answer_in(interrupt(call.show(question)), name)
            step = partial(call.resume, answer, remark=remark, earlier=call.verdict, store=False)
        is_fresh = await _once(session, call, step)
    if not (is_fresh or (call.verdict and call.verdict.blocked)):
        # The tool itself paused. An interrupt of ours would now be handed the answer that is meant for it.
        await call.resume(True, earlier=call.verdict, can_pause=False, store=False)


def _answer_in(value: object, name: str) -> tuple[bool | Json, str]:
    """Read a resume value as yes, no or edited arguments, and the words that came with a refusal."""
    match value:
        case {"decisions": [only]}:
            return _answer_in(only, name)
        case True | {"type": "approve"}:
            return True, ""
        case {"type": "edit", "edited_action": {"args": dict(edited)} as action}:
            return (edited if action.get("name", name) == name else False), ""
        case {"message": str(message)}:
            return False, message
    return False, ""


async def _once(session: Session, call: Call, step: Step) -> bool:
    """Take a step, or else read the call's verdict after it from the checkpoint and return False."""
    is_fresh = False

    async def packed() -> Json:
        nonlocal is_fresh
        is_fresh = True
        await step()
        assert call.verdict is not None
        return pack(call.verdict)

    as_task: Any = task(name="Tenterhook.before_tool")
    data = as_task(lambda: run_blocking(packed()))().result() if session.blocking else await as_task(packed)()
    call.verdict = unpack(data)
    return is_fresh


def middleware(hooks: Hooks, **options: Unpack[Options]) -> AgentMiddleware[Any, Any]:
    """Return the middleware for `create_agent`. List it after any other that wraps tool calls."""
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
    rewrites = session.guard.hooks.implements("rewrite_prompt")
    for message in _unseen(state, prompts) if rewrites else ():
        changes.append(_changed(message, await session.replay(text_in(message.content))))
    if prompts:
        original = "\n\n".join(filter(None, (text_in(message.content) for message in prompts)))
        try:
            prompt, more = await session.submit(original)
            context += more
            if prompt != original:  # the last message takes the new text, and the others keep their media
                for message in prompts[:-1]:
                    changes.append(_changed(message, "" if with_text(message.content, "") else None))
                changes.append(_changed(prompts[-1], prompt))
            elif rewrites:
                changes += [_changed(message, text_in(message.content)) for message in prompts]
        except StoppedError as error:
            # Raising would leave the prompt in the checkpoint, for the model to read on the next turn.
            changes += [_changed(message, None) for message in prompts]
            ending, update["jump_to"] = [AIMessage(str(error), **marked("rejected"))], "end"
    if context:
        changes.append(HumanMessage("\n\n".join(context), **marked("context")))
    return {**update, "messages": [*changes, *ending]} if changes else update


def _unseen(state: State, prompts: list[HumanMessage]) -> list[HumanMessage]:
    """Return the earlier prompts that no hook has seen, as in a history that the app passes."""
    latest = {message.id for message in prompts}
    earlier = (each for each in state["messages"] if isinstance(each, HumanMessage) and each.id not in latest)
    return [message for message in earlier if message.response_metadata.keys().isdisjoint((MARK, SEEN))]


def _changed(prompt: HumanMessage, text: str | None) -> BaseMessage:
    """Return the update that gives a prompt this text and marks it as seen, or with None removes it."""
    if text is None:
        return RemoveMessage(prompt.id or "")
    content = prompt.content if text == text_in(prompt.content) else with_text(prompt.content, text)
    metadata = {**prompt.response_metadata, SEEN: True}
    return prompt.model_copy(update={"content": content, "response_metadata": metadata})


def _prompts(state: State) -> list[HumanMessage]:
    """Return what the person has written since the agent last did anything."""
    prompts: list[HumanMessage] = []
    for message in reversed(state["messages"]):
        if isinstance(message, AIMessage | ToolMessage):
            break
        if isinstance(message, HumanMessage) and MARK not in message.response_metadata:
            prompts.insert(0, message)
    return prompts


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
