"""Small things that several of our adapters need."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any

from tenterhook import ToolReply, install_command

Json = dict[str, Any]

MAX_QUESTIONS = 3  # about one call: a handler's edit and a plugin's rewrite could undo each other for ever
KEPT_CHANGING = "Permission denied: a plugin changed the call each time that it was edited."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"This adapter needs its framework ({error}). Run: {install_command(extra)}", name=error.name
        ) from error


async def resolved(value: Any) -> Any:
    """Return what an app's callback returned, whether or not it is async."""
    return await value if isawaitable(value) else value


def content_of(reply: ToolReply) -> str | list[Json]:
    """Return a result and the plugins' feedback, as content blocks if the tool gave those."""
    response = reply.after.tool_response if reply.after else None
    if not isinstance(response, list):
        return reply.text
    items = [*response, reply.feedback]
    blocks = [item if isinstance(item, dict) else text_block(str(item)) for item in items]
    return [block for block in blocks if not _is_blank(block)] or reply.text


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_in(content: str | list[Any], between: str = "") -> str:
    """Return the text of a message's content, without its media and tool calls."""
    if isinstance(content, str):
        return content
    return between.join(item if isinstance(item, str) else item["text"] for item in content if _is_text(item))


def with_text(content: str | list[Any], text: str) -> str | list[Any]:
    """Return a message's content, with this text in place of all that it had."""
    if isinstance(content, str):
        return text
    place = next((index for index, item in enumerate(content) if _is_text(item)), 0)
    others = [item for item in content if not _is_text(item)]
    if text.strip():
        others.insert(place, text_block(text))
    return others


def _is_text(item: Any) -> bool:
    return isinstance(item, str) or item.get("type") == "text"


def _is_blank(block: Json) -> bool:
    """Say whether this is a text block without text, which the Messages API refuses."""
    return _is_text(block) and not str(block.get("text", "")).strip()
