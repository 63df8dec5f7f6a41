"""One LangChain tool call: approval by interrupt, and results as messages."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.func import task
from langgraph.types import Command, interrupt

from tenterhook import Outcome, ToolError, ToolReply
from tenterhook.adapters._call import Call, Json, Passing, halt_reason, pack, unpack
from tenterhook.adapters._guard import Session, run_now

MARK = "tenterhook"
_MEDIA_TYPES = ("audio", "file", "image", "image_url", "input_audio", "video")


async def guard_call(session: Session, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
    asked = request.tool_call
    call_id = asked["id"] or ""
    call = Call(session, asked["name"], asked["args"], call_id)
    session.guard.check_names(tool.name for tool in request.runtime.tools)
    before, remark = None, ""
    if request.runtime.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER):
        before, remark = await _approve(session, call, request)
    result: Any = None

    async def run(final: Json) -> Any:
        nonlocal result
        try:
            returned = handler(request.override(tool_call={**asked, "args": final}))
            result = returned if session.blocking else await returned
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                raise Passing(error) from None
            raise
        return _response(result, call_id)

    reply = await call.run(run, before)
    if result is None:
        result = ToolMessage("", name=asked["name"], tool_call_id=call_id)
    return _edit(result, call_id, lambda message: _answer(message, reply, remark))


async def _approve(session: Session, call: Call, request: ToolCallRequest) -> tuple[Outcome, str]:
    """The settled outcome, and the person's words if they refused."""
    asked = request.tool_call
    outcome = await _once(session, call.judge)
    while outcome.decision == "ask":
        answer, remark, shown = None, "", call.arguments(outcome)
        if session.guard.ask is None:
            question = {
                "type": "tool_approval",
                "tool_call_id": asked["id"],
                "name": asked["name"],
                "args": shown,
                "description": f"{outcome.plugin}: {outcome.reason}",
            }
            approved, remark = _decision(interrupt(question), asked["name"], shown)
            if approved is not None and approved != shown:
                outcome = await _once(session, call.judge, approved)
                if outcome.decision != "ask" or call.arguments(outcome) != approved:
                    continue
            answer = approved is not None
        return await _once(session, call.settle, outcome, answer), remark
    return outcome, ""


def _decision(answer: object, name: str, shown: Json) -> tuple[Json | None, str]:
    """The arguments that a resume value approves, if any, and the words that came with a refusal."""
    match answer:
        case {"decisions": [only]}:
            return _decision(only, name, shown)
        case True | {"type": "approve"}:
            return shown, ""
        case {"type": "edit", "edited_action": {"args": dict(edited)} as action}:
            return (edited if action.get("name", name) == name else None), ""
        case {"message": str(message)}:
            return None, message
    return None, ""


async def _once(session: Session, step: Callable[..., Awaitable[Outcome]], *arguments: Any) -> Outcome:
    """A resumed node starts again from the top, but a task's result comes from the checkpoint."""

    async def packed() -> Json:
        return pack(await step(*arguments))

    def packed_now() -> Json:
        return run_now(packed())

    as_task: Any = task(name="Tenterhook.before_tool")
    return unpack(as_task(packed_now)().result() if session.blocking else await as_task(packed)())


def _edit(result: Any, call_id: str, change: Callable[[ToolMessage], ToolMessage]) -> Any:
    """Change the call's own message, wherever a tool has put it."""
    if isinstance(result, ToolMessage):
        return change(result) if result.tool_call_id == call_id else result
    if isinstance(result, list | tuple):
        return [_edit(item, call_id, change) for item in result]
    if isinstance(result, Command) and isinstance(result.update, dict) and "messages" in result.update:
        messages = result.update["messages"]
        parsed = convert_to_messages(messages if isinstance(messages, list) else [messages])
        return replace(result, update={**result.update, "messages": _edit(parsed, call_id, change)})
    return result


def _response(result: Any, call_id: str) -> Any:
    """What hooks get: the message's content, less its media."""
    found: list[ToolMessage] = []

    def collect(message: ToolMessage) -> ToolMessage:
        found.append(message)
        return message

    _edit(result, call_id, collect)
    if not found:
        return None
    message = found[-1]
    if message.status == "error":
        raise ToolError(str(message.text))
    return _without_media(message.content)


def _without_media(content: str | list[Any]) -> str | list[Any]:
    return content if isinstance(content, str) else [block for block in content if not _is_media(block)]


def _answer(message: ToolMessage, reply: ToolReply, remark: str) -> ToolMessage:
    changes: Json = {}
    if reply.is_error or reply.after is None:
        changes = {"status": "error", "content": f"{reply.text}\n\n{remark}".strip()}
    elif reply.feedback or reply.after.tool_response != _without_media(message.content):
        media = [block for block in message.content if _is_media(block)]
        changes["content"] = [{"type": "text", "text": reply.text}, *media] if media else reply.text
    if reason := halt_reason(reply):
        changes["response_metadata"] = {**message.response_metadata, MARK: reason}
    return message.model_copy(update=changes) if changes else message


def _is_media(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _MEDIA_TYPES
