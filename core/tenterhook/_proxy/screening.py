"""Puts the text in any message of the server's to `rewrite_output`, and keeps the message's shape."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tenterhook._proxy.wire import Json

Rewrite = Callable[[str], str]

# Everything is read, whatever the method, except what is listed here.
_KEYWORDS = {
    *("protocolVersion", "supportedVersions", "resultType", "cacheScope", "nextCursor", "requestState"),
    *("method", "requestId", "progressToken", "elicitationId", "io.modelcontextprotocol/subscriptionId"),
    *("taskId", "status", "createdAt", "lastUpdatedAt", "lastModified", "taskSupport", "id", "toolUseId"),
    *("type", "role", "audience", "level", "mode", "includeContext", "mimeType", "blob"),
    *("$schema", "$ref", "format", "pattern", "required"),
}
_FOR_THE_CLIENT = ("capabilities", "icons", "io.modelcontextprotocol/serverInfo")
_FREE_FORM = ("data", "input", "structuredContent", "default", "examples")  # a key in these is no keyword
_PROSE = ("text", "message", "statusMessage", "description", "instructions", "systemPrompt", "data")


class _Field(NamedTuple):
    holder: Any
    key: str | int
    label: str
    """Its key, or that of the list that it is in. A label such as "password" may be what marks a secret."""

    @property
    def value(self) -> Any:
        return self.holder[self.key]


def screen(body: Json, rewrite: Rewrite, known: Collection[object] = ()) -> None:
    """Rewrite a message's body in place. `known` are values that came from the client, and so stay."""
    fields = [field for field in _fields(body, "") if field.value not in known]
    texts = [field for field in fields if field.label == "text"]
    others = [field for field in fields if field.label != "text"]
    # One event for a whole listing, unless a plugin cuts or wraps what it is given.
    if len(others) > 1 and _rewrite_together(others, rewrite):
        others = []
    for field in texts + others:
        field.holder[field.key] = _rewrite_alone(field, rewrite)


def _fields(holder: Any, above: str) -> Iterator[_Field]:
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        label = key if isinstance(key, str) else above
        if _is_protocol(holder, label, value) or not _has_data(value):
            continue
        is_custom = above == "_meta" and not label.startswith("io.modelcontextprotocol/")
        if is_custom or isinstance(value, str) or (label in _FREE_FORM and above != "properties"):
            yield _Field(holder, key, label)
        elif isinstance(value, dict | list):
            yield from _fields(value, label)


def _is_protocol(holder: Any, label: str, value: object) -> bool:
    if isinstance(value, dict | list):
        return label in _FOR_THE_CLIENT
    if label == "data" and isinstance(holder, dict):
        return holder.get("type") in ("image", "audio")
    if label == "name":  # a tool or a prompt is called by it, while a resource only shows it
        return "uri" not in holder
    return label in _KEYWORDS


def _has_data(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_data, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, bool | None) and value != ""


def _rewrite_together(fields: list[_Field], rewrite: Rewrite) -> bool:
    """Return False, and change nothing, if the plugins did not keep the shape."""
    values = _values_in(rewrite(_as_json(fields)), fields)
    if values is None:
        return False
    for field, value in zip(fields, values, strict=True):
        field.holder[field.key] = value
    return True


def _rewrite_alone(field: _Field, rewrite: Rewrite) -> Any:
    if field.label in _PROSE and isinstance(field.value, str):
        return rewrite(field.value)
    new = rewrite(old := _as_json([field]))
    if old in new:  # a label around an address or a choice would only spoil it
        return field.value
    return (_values_in(new, [field]) or [new])[0]


def _as_json(fields: list[_Field]) -> str:
    return json.dumps([{field.label: field.value} for field in fields], ensure_ascii=False)


def _values_in(text: str, fields: list[_Field]) -> list[Any] | None:
    with suppress(ValueError, LookupError, TypeError):
        values = [item[field.label] for item, field in zip(json.loads(text), fields, strict=True)]
        if all(type(value) is type(field.value) for value, field in zip(values, fields, strict=True)):
            return values
    return None
