"""The text in a Strands message."""

from collections.abc import Sequence
from typing import Any


def text_of(block: Any) -> str | None:
    match block:
        case {"text": str(text)} | {"guardContent": {"text": {"text": str(text)}}}:
            return text
        case {"citationsContent": {"content": list(parts)}}:
            return "".join(part.get("text", "") for part in parts)
    return None


def text_in(content: Sequence[Any], between: str = "") -> str:
    return between.join(filter(None, map(text_of, content)))


def with_text(content: Sequence[Any], text: str) -> list[Any]:
    """The content, with this text in place of all that it had."""
    place = next((index for index, block in enumerate(content) if text_of(block) is not None), len(content))
    others = [block for block in content if text_of(block) is None]
    if text.strip():
        others.insert(place, {"text": text})
    return others
