"""Fits the names, schemas and results of a server's tools to the Messages API."""

import hashlib
import json
import re
from collections.abc import Container
from typing import Any

from mcp import types

from tenterhook import ToolError

Json = dict[str, Any]

_MAX_NAME = 128
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def tool_name(server: str, tool: str, taken: Container[str], exact: Container[str]) -> str:
    """Return a name that the API accepts. A changed one never replaces an `exact` one, which hooks match."""
    wanted = f"mcp__{server}__{tool}"
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", wanted)
    if len(name) <= _MAX_NAME and name not in taken and (name == wanted or name not in exact):
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: _MAX_NAME - len(digest) - 1]}_{digest}"


def repair_tool(tool: Any) -> Json:
    """Return a listed tool with a plain object at the root of its schema, or raise ValueError.

    The Messages API would refuse any other schema, and the whole request with it.
    """
    name = tool.get("name") if isinstance(tool, dict) else None
    if not (isinstance(name, str) and name):
        raise ValueError("a tool without a name is left out.")
    description, schema = str(tool.get("description") or ""), tool.get("inputSchema") or {}
    try:
        flat = _flattened(schema, schema)
    except (TypeError, AttributeError, LookupError, ValueError, RecursionError):
        raise ValueError(f"the tool {name!r} is left out: its schema does not describe an object.") from None
    if rules := {key: schema[key] for key in _COMBINATORS if key in schema}:
        # The flat schema accepts more than the server will, so the model reads the rest as text.
        description += f"\n\nThe input must also match this JSON Schema: {json.dumps(rules)}"
    return {"name": name, "description": description.strip(), "inputSchema": flat}


def _flattened(schema: Json, root: Json) -> Json:
    """Return an object schema that accepts at least what `schema` does."""
    if not _may_be_object(schema):
        raise ValueError
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref")}
    flat["type"] = "object"
    parts = [_follow(schema["$ref"], root)] if "$ref" in schema else []
    parts = [_flattened(part, root) for part in (*parts, *schema.get("allOf", ()))]
    for key in ("anyOf", "oneOf"):
        if key in schema:
            parts.append(_any_of([_flattened(each, root) for each in filter(_may_be_object, schema[key])]))
    properties, required = dict(flat.pop("properties", None) or {}), flat.pop("required", None) or []
    for part in parts:
        properties = part["properties"] | properties
        required = [*required, *part.get("required", ())]
    if not (
        isinstance(required, list)
        and all(isinstance(name, str) for name in required)
        and all(isinstance(each, dict | bool) for each in properties.values())
    ):
        raise ValueError
    flat["properties"] = properties
    if required:
        flat["required"] = list(dict.fromkeys(required))
    return flat


def _any_of(choices: list[Json]) -> Json:
    options: dict[str, list[Any]] = {}
    for choice in choices:
        for name, schema in choice["properties"].items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    required = [choice.get("required", ()) for choice in choices]
    always = [name for name in required[0] if all(name in names for names in required)]
    properties = {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in options.items()}
    return {"properties": properties, "required": always}


def _may_be_object(schema: Json) -> bool:
    kind = schema.get("type", "object")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


def _follow(reference: str, root: Json) -> Any:
    if not reference.startswith("#/"):
        raise ValueError
    target = root
    for step in reference.split("/")[1:]:
        target = target[step.replace("~1", "/").replace("~0", "~")]
    return target


def result_for_agent(result: types.CallToolResult) -> list[dict[str, str]] | str:
    """Return a result in Claude Code's shapes, a list of blocks or JSON text. A failure raises."""
    texts = [text for text in map(_text_of, result.content) if text.strip()]
    structured = _structured_text(result)
    parts = [*texts, structured] if structured else texts
    if result.is_error:
        raise ToolError("\n".join(parts) or "The tool failed and gave no reason.")
    return [{"type": "text", "text": text} for text in parts] if texts else structured


def _structured_text(result: types.CallToolResult) -> str:
    """Return the structured content as JSON, unless the text repeats it, as servers are advised to."""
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
    """Return a block as text. The agent passes on nothing else, which redactors could not look inside."""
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
