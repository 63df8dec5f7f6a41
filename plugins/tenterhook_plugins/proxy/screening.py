"""Shows the plugins the text in the server's messages, and fits their rewrites back into each message."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from tenterhook import PostToolUse, ToolError, ToolReply

from .wire import INTERNAL_ERROR, Json

Rewrite = Callable[[str], str]

_READ_BY_THE_MODEL = ("content", "structuredContent")
_SCHEMA_MISMATCH = "The tool ran. A plugin changed its result, which no longer fits the tool's schema:"
_OBJECTION = "The tool ran, and a plugin objects to its result:"
_FEEDBACK = "tenterhook_feedback"  # the key in `structuredContent`
_REQUIRED_TEXT = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}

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


# The reply to `tools/call`


class ServerReply:
    """Holds the server's answer to a call: a result, a failed result, or an error of the protocol."""

    def __init__(self, message: Json) -> None:
        self._error = message.get("error")
        result = message.get("result")
        self._result: Json = result if isinstance(result, dict) else {"content": result}
        self._response: Any = self._result.get("content")
        if self._error is not None:
            is_bare = isinstance(self._error, dict) and all(
                key in ("code", "message") or value is None for key, value in self._error.items()
            )
            self._response = self._error.get("message") if is_bare else self._error
        elif self._result.get("structuredContent") is not None:
            self._response = {key: self._result.get(key) for key in _READ_BY_THE_MODEL}

    def response(self) -> Any:
        """Return the response for the hooks after a tool, or raise `ToolError` for a failure."""
        if self._error is not None or self._result.get("isError"):
            raise ToolError(_as_text(self._response))
        return self._response

    def extras(self) -> Json:
        """Return the members that `response` leaves out, such as `_meta`."""
        return {key: value for key, value in self._result.items() if key not in _READ_BY_THE_MODEL}

    def reply_for_client(self, reply: ToolReply, schema: object, extras: Json) -> Json:
        """Build the reply. `schema` is the tool's `outputSchema`, and `extras` have been screened."""
        assert reply.after is not None
        is_unchanged = _reads_the_same(self._response, reply)
        if self._error is not None:
            error = self._error if isinstance(self._error, dict) else {}
            kept = error if is_unchanged else {"code": error.get("code", INTERNAL_ERROR)}
            message = error.get("message") if is_unchanged and not reply.feedback else reply.text
            return {"error": {**kept, "message": message}}
        result = self._result | extras
        if not is_unchanged:
            result = extras | self._rewritten(reply.after.tool_response, reply, schema)
        if reply.feedback:
            result["content"] = [*_blocks(result.get("content")), _text_block(reply.feedback)]
            if (structured := result.get("structuredContent")) is not None:  # some clients show only this
                with_feedback = (
                    {**structured, _FEEDBACK: reply.feedback} if isinstance(structured, dict) else {}
                )
                if with_feedback and _fits(with_feedback, schema):
                    result["structuredContent"] = with_feedback
                elif reply.after.blocked:  # of an error they show the text
                    media = list(filter(_is_media, result["content"]))
                    result = extras | {"content": [_text_block(f"{_OBJECTION}\n{reply.text}"), *media]}
                    result["isError"] = True
        return {"result": result}

    def _rewritten(self, new: Any, reply: ToolReply, schema: object) -> Json:
        """Build a result from what the plugins returned. Nothing is made up to fill a shape."""
        was_structured = self._result.get("structuredContent") is not None
        if not was_structured and _is_content(new):
            return {"content": new}
        is_whole = isinstance(new, dict) and new.keys() == set(_READ_BY_THE_MODEL)
        if was_structured and is_whole and _is_content(new["content"] or []):
            structured = new["structuredContent"]
            if type(structured) is type(self._result["structuredContent"]) and _fits(structured, schema):
                return {"content": new["content"] or [], "structuredContent": structured}
        media = [block for block in _blocks(self._result.get("content")) if _is_media(block)]
        if was_structured and not reply.is_error:  # a client checks no error against the schema
            return {"content": [_text_block(f"{_SCHEMA_MISMATCH}\n{reply.output}"), *media], "isError": True}
        return {"content": [_text_block(reply.output), *media]}


def refusal(text: str) -> Json:
    return {"content": [_text_block(text)], "isError": True}


def _reads_the_same(response: Any, reply: ToolReply) -> bool:
    after = reply.after
    try:
        if after is not None and not after.notes and not reply.is_error and after.tool_response == response:
            return True  # the usual case, which need not be turned into text again
        return _as_text(response) == reply.output
    except RecursionError:  # and so it was withheld
        return False


def _as_text(response: Any) -> str:
    """Return the text that the hooks read for a response."""
    return PostToolUse(tool_name="", tool_response=response).output


def _text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else []


def _is_media(block: Any) -> bool:
    return _is_content([block]) and block["type"] != "text" and not _as_text([block])


def _is_content(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(block, dict)
        and str(block.get("type")) in _REQUIRED_TEXT
        and all(isinstance(block.get(key), str) for key in _REQUIRED_TEXT[block["type"]])
        for block in content
    )


def _fits(value: Any, schema: Any) -> bool:
    if schema is None:
        return True
    from jsonschema import FormatChecker, validators  # slow to import, and most results are never rewritten
    from referencing import Registry

    try:  # with an empty registry, no reference is fetched
        validator = validators.validator_for(schema)(
            schema, registry=Registry(), format_checker=FormatChecker()
        )
        return bool(validator.is_valid(value))
    except Exception:  # a schema that cannot be applied vouches for nothing
        return False


# Any other message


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
    """Rewrite the fields in one event. Return False, with no change, if the shape was not kept."""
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
