"""What a Strands tool returns, before and after the hooks."""

import json
from typing import Any, cast

from strands.middleware import ToolResultEvent
from strands.types.tools import ToolResult

from tenterhook import ToolError, ToolReply
from tenterhook.adapters._shared import Json, text_block

FRAME = ("toolUseId", "status", "isError", "cancelled")
MEDIA = ({"image"}, {"video"}, {"audio"})
TEXT_FORMATS = ("csv", "html", "md", "txt")


class Returned:
    """Hooks read all of a result but its media: as prose if that is all there is, and else as JSON."""

    def __init__(self, event: ToolResultEvent) -> None:
        self._event, result = event, cast(Json, event.tool_result)
        content = result.get("content", [])
        items = content if isinstance(content, list) else [content]  # Strands checks nothing here
        self._content = [item if isinstance(item, dict) else {"text": str(item)} for item in items]
        self._frame = {key: value for key, value in result.items() if key in FRAME}
        self._extras = {key: value for key, value in result.items() if key not in (*FRAME, "content")}
        self._blocks = [_legible(block) for block in self._content if set(block) not in MEDIA]

    def response(self) -> Any:
        """Raises `ToolError` for a failure."""
        if self._frame.get("status") == "error":
            error = self._event.exception
            kind = type(error).__name__ if error else "tool_error"
            raise ToolError(self._as_text(), error_type=kind, is_timeout=isinstance(error, TimeoutError))
        return self._as_data()

    def after(self, reply: ToolReply) -> ToolResultEvent:
        """The result with the hooks' rewrites and feedback."""
        response = reply.after.tool_response if reply.after else None
        is_same = reply.output == self._as_text() if reply.is_error else response == self._as_data()
        result: Json | None = {"content": list(self._content), **self._extras}
        if not is_same:
            result = None if reply.is_error else self._refitted(response)
        if result is None:  # a structured copy would still hold what the text has lost
            media = [block for block in self._content if set(block) in MEDIA]
            result = {"content": [{"text": reply.output or "(no output)"}, *media]}
        if reply.feedback:
            result["content"].append({"text": reply.feedback})
        return ToolResultEvent(cast(ToolResult, {**result, **self._frame}), self._event.exception)

    def _as_data(self) -> Any:
        if self._extras or not all(map(_is_text, self._blocks)):
            return {"content": self._blocks, **self._extras}
        texts = [block["text"] for block in self._blocks]
        return [text_block(text) for text in texts] if len(texts) > 1 else "".join(texts)

    def _as_text(self) -> str:
        parts = [*self._blocks, self._extras] if self._extras else self._blocks
        return "\n".join(
            part["text"] if _is_text(part) else json.dumps(part, ensure_ascii=False, default=str)
            for part in parts
        )

    def _refitted(self, response: Any) -> Json | None:
        """None if a rewrite has not kept the shape."""
        if isinstance(response, list):
            response = {"content": [{"text": block.get("text")} for block in response]}
        blocks = response.get("content") if isinstance(response, dict) else None
        if not isinstance(blocks, list) or list(map(_shape, blocks)) != list(map(_shape, self._blocks)):
            return None
        rewritten = iter(blocks)
        content = [old if set(old) in MEDIA else _restored(next(rewritten), old) for old in self._content]
        extras = {key: response[key] for key in self._extras if key in response}
        return {"content": [block for block in content if block != {"text": ""}], **extras}


def refusal(call_id: str, text: str) -> ToolResultEvent:
    return ToolResultEvent({"toolUseId": call_id, "status": "error", "content": [{"text": text}]})


def _is_text(block: Json) -> bool:
    return set(block) == {"text"} and isinstance(block["text"], str)


def _shape(block: Any) -> Any:
    """What must stay as it is for Strands to read a block."""
    if not isinstance(block, dict):
        return None
    if isinstance(document := block.get("document"), dict):
        return {key: type(value) for key, value in document.items()}
    return {key: key == "json" or type(value) for key, value in block.items()}


def _text_source(block: Json) -> bytes | None:
    match block:
        case {"document": {"format": kind, "source": {"bytes": bytes(data)}}} if kind in TEXT_FORMATS:
            return data
    return None


def _legible(block: Json) -> Json:
    """A document with its text, if it is text, in place of its bytes."""
    if not isinstance(block.get("document"), dict):
        return block
    data = _text_source(block)
    source = "[media]" if data is None else data.decode(errors="replace")
    return {**block, "document": {**block["document"], "source": source}}


def _restored(new: Json, old: Json) -> Json:
    if not isinstance(old.get("document"), dict):
        return new
    is_text = _text_source(old) is not None
    source = {"bytes": new["document"]["source"].encode()} if is_text else old["document"].get("source")
    return {**new, "document": {**new["document"], "source": source}}
