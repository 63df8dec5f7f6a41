"""A server's tool as the agent takes it: a name that the API accepts, and results as text."""

import hashlib
import json
import re
from collections.abc import Container
from typing import Any

from mcp import types

from tenterhook import ToolError

from .connection import Connection

MAX_NAME = 128


def tool_name(server: str, tool: str, taken: Container[str], exact: Container[str]) -> str:
    """A name that had to be changed never takes the place of an `exact` one, which a hook may match."""
    wanted = f"mcp__{server}__{tool}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", wanted)
    if len(name) <= MAX_NAME and name not in taken and (name == wanted or name not in exact):
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: MAX_NAME - len(digest) - 1]}_{digest}"


class Tool:
    def __init__(self, name: str, listed: types.Tool, connection: Connection) -> None:
        self.name, self.description, self.input_schema = name, listed.description, listed.input_schema
        self._own_name, self._connection = listed.name, connection

    async def call(self, tool_input: dict[str, Any]) -> list[dict[str, str]] | str:
        """Answers in Claude Code's shapes: a list of blocks, or JSON text."""
        result = await self._connection.call(self._own_name, tool_input)
        texts = [text for text in map(_text_of, result.content) if text.strip()]
        structured = _structured_text(result)
        parts = [*texts, structured] if structured else texts
        if result.is_error:
            raise ToolError("\n".join(parts) or "The tool failed and gave no reason.")
        return [{"type": "text", "text": text} for text in parts] if texts else structured


def _structured_text(result: types.CallToolResult) -> str:
    """The structured content as JSON, or nothing if the text repeats it, as servers are advised to."""
    data = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    values = [_parsed(text) for text in texts]
    forms = [data]
    if isinstance(data, dict) and len(data) == 1:  # SDKs wrap what is no object, as {"result": ...}
        forms += data.values()
    if data is None or (texts and any(form in (texts, values, *texts, *values) for form in forms)):
        return ""
    text = json.dumps(data, ensure_ascii=False)
    for payload in filter(None, map(_media_in, result.content)):
        text = text.replace(json.dumps(payload), '"[not shown]"')
    return text


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _media_in(block: types.ContentBlock) -> str | None:
    match block:
        case types.ImageContent() | types.AudioContent():
            return block.data
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return resource.blob
    return None


def _text_of(block: types.ContentBlock) -> str:
    """The agent passes on only text, and redactors could not look inside anything else."""
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource():
            return f"[binary resource {block.resource.uri}, not shown]"
        case _:
            return f"[{block.type} ({block.mime_type}), not shown]"
