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
        data = result.structured_content
        structured = "" if data is None else json.dumps(data, ensure_ascii=False)
        if result.is_error:
            raise ToolError("\n".join(texts) or structured or "The tool failed and gave no reason.")
        return [{"type": "text", "text": text} for text in texts] or structured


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
