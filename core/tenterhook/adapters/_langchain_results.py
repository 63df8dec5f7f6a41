"""What a LangChain tool returns or raises, before and after the hooks."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage, convert_to_messages
from langgraph.prebuilt.tool_node import ToolInvocationError
from langgraph.types import Command

from tenterhook import ToolError, ToolReply
from tenterhook.adapters._langchain_marks import MARK
from tenterhook.adapters._shared import Json, content_of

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
        """All that the model would read."""
        own = self._own.content if self._own else None
        if self._own is not None and self._own.status == "error":
            raise ToolError(str(self._own.text))
        return {"result": own, "messages": self._others} if self._others else own

    def after(self, reply: ToolReply, remark: str, halt: Exception | None) -> Any:
        """The result with the hooks' rewrites and feedback."""
        changes: Json = {}
        others: list[Any] = []
        if reply.is_error or reply.after is None:
            changes = {"status": "error", "content": f"{reply.text}\n\n{remark}".strip()}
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
        """If a rewrite broke the shape, its text stands for all the messages."""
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
        return [edited for item in result if (edited := _edit(item, change)) is not None]
    if not isinstance(result, Command):
        return result
    # An update may also be pairs, a dataclass or a model, and nothing public reads them all.
    pairs = result._update_as_tuples()  # noqa: SLF001
    if not any(key == "messages" for key, _ in pairs):
        return result
    update = tuple(
        (key, _edit(_parsed(value), change) if key == "messages" and value else value) for key, value in pairs
    )
    return replace(result, update=dict(update) if isinstance(result.update, dict) else update)


def _parsed(messages: Any) -> list[BaseMessage]:
    return convert_to_messages(messages if isinstance(messages, list) else [messages])


def stand_in(error: Exception, text: str) -> Exception:
    """The tool's exception for outer middleware to retry or handle: of its class, but with the hooks' text.

    It is also a `ToolInvocationError`, the one kind that LangGraph turns into an error result if nobody
    catches it.
    """
    name = type(error).__name__
    message = text.removeprefix(f"{name}: ")
    namespace = {"message": text, "__str__": lambda _: message, "__repr__": lambda _: f"{name}({message!r})"}
    kinds: tuple[Any, ...] = type(error).__mro__
    for kind in kinds:
        with suppress(TypeError):  # some classes cannot be extended, so take the nearest that can
            copy: Exception = kind.__new__(type(name, (kind, ToolInvocationError), namespace))
            break
    else:
        copy = Exception.__new__(type(name, (ToolInvocationError,), namespace))
    vars(copy).update(vars(error), message=text)
    vars(copy).pop("__notes__", None)
    copy.args = (message,)
    if isinstance(copy, OSError) and isinstance(error, OSError):
        copy.errno = error.errno
    return copy
