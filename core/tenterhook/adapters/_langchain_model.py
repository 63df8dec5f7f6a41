"""One LangChain model call."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command
from pydantic import TypeAdapter

from tenterhook.adapters._langchain_marks import MARK, halt_in, marked
from tenterhook.adapters._shared import Json, text_in, with_text
from tenterhook.hosts.frameworks import Session, StoppedError

STRUCTURED = "The structured response was returned."


async def guard_model_call(session: Session, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
    if halt := halt_in(request.state["messages"]):
        return _ending(request, halt)
    hooks, request = session.guard.hooks, _without_rejections(request)
    try:
        if hooks.implements("pre_model_call"):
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


def _without_rejections(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The reason is for the person, and may quote the prompt."""
    kept = [message for message in request.messages if message.response_metadata.get(MARK) != "rejected"]
    return request if len(kept) == len(request.messages) else request.override(messages=kept)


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
    """Messages after the answer reply to the calls that hold structured output."""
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
    """Providers repeat a call in the content and in `additional_kwargs`, but `tool_calls` is enough."""
    content, extra = with_text(answer.content, text), dict(answer.additional_kwargs)
    extra.pop("parsed", None)
    if arguments:
        extra.pop("tool_calls", None)
        extra.pop("function_call", None)
    if isinstance(content, list):
        content = [block for block in content if block.get("call_id", block.get("id")) not in arguments]
    calls = [{**call, "args": arguments.get(call["id"], call["args"])} for call in answer.tool_calls]
    return answer.model_copy(update={"content": content, "tool_calls": calls, "additional_kwargs": extra})
