"""Mending a listed tool whose schema the Messages API would refuse, and the whole request with it."""

import json
from typing import Any

Json = dict[str, Any]

_COMBINATORS = ("allOf", "anyOf", "oneOf")


def repaired(tool: Any) -> Json:
    """The fields that we use, with a schema that is a plain object at its root. Or else a ValueError."""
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
    """An object schema that accepts at least what `schema` does."""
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
    return flat | {"properties": properties} | ({"required": [*dict.fromkeys(required)]} if required else {})


def _any_of(choices: list[Json]) -> Json:
    options: dict[str, list[Any]] = {}
    for choice in choices:
        for name, schema in choice["properties"].items():
            if schema not in options.setdefault(name, []):
                options[name].append(schema)
    always = [
        name for name in choices[0].get("required", ()) if all(name in c.get("required", ()) for c in choices)
    ]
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
