"""Between a server's reply to `tools/call` and the response that plugins read and rewrite."""

from typing import Any

from tenterhook._data import text_of
from tenterhook._errors import ToolError
from tenterhook._outcome import ToolReply
from tenterhook._proxy.wire import Json

_READ_BY_THE_MODEL = ("content", "structuredContent")
_MISFIT = "The tool ran. A plugin changed its result, which no longer fits the tool's schema:"
_REQUIRED_TEXT = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}


class Returned:
    """What the server sent: a result, a failed result, or an error of the protocol."""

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
        """For the hooks after a tool. A failure raises."""
        if self._error is not None or self._result.get("isError"):
            raise ToolError(text_of(self._response))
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
            kept = error if is_unchanged else {"code": error.get("code", -32603)}
            message = error.get("message") if is_unchanged and not reply.feedback else reply.text
            return {"error": {**kept, "message": message}}
        result = self._result | extras
        if not is_unchanged:
            result = extras | self._rewritten(reply.after.tool_response, reply, schema)
        if reply.feedback:
            result["content"] = [*_blocks(result.get("content")), _text(reply.feedback)]
        return {"result": result}

    def _rewritten(self, new: Any, reply: ToolReply, schema: object) -> Json:
        """Only what the plugins returned goes on. Nothing is made up to fill a shape."""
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
            return {"content": [_text(f"{_MISFIT}\n{reply.output}"), *media], "isError": True}
        return {"content": [_text(reply.output), *media]}


def refusal(text: str) -> Json:
    return {"content": [_text(text)], "isError": True}


def _reads_the_same(response: Any, reply: ToolReply) -> bool:
    try:
        return text_of(response) == reply.output
    except RecursionError:  # and so it was withheld
        return False


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else []


def _is_media(block: Any) -> bool:
    return _is_content([block]) and block["type"] != "text" and not text_of([block])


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
