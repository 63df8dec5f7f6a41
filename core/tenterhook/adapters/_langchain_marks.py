"""Messages that we add carry a `MARK` in their `response_metadata`, which no model reads."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from tenterhook.adapters._shared import Json

MARK = "tenterhook"


def marked(kind: str) -> Json:
    return {"response_metadata": {MARK: kind}}


def halt_in(messages: Sequence[BaseMessage]) -> str | None:
    """What to say in the model's place, if a plugin ended the turn at one of the latest calls."""
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage) and MARK in message.response_metadata:
            return str(message.response_metadata[MARK])
    return None
