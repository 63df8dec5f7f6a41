"""Finds the text in each of Claude Code's results, and puts new text back into them.

Claude Code checks a replacement against the tool's schema, and shows the model the original if it misfits.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tenterhook import PostToolUse

from ._common import Json

_TEXT_KEYS = ("content", "output", "result", "stdout", "text")
# Keys whose values the schemas restrict to a few words.
_LABEL_KEYS = {"action", "exitMeaning", "kind", "mode", "outcome", "role", "status", "type", "unanswered"}
_LABEL_KEYS |= {"cell_type", "media_type", "mediaType", "mimeType", "old_cell_type", "taskType"}
_SHELLS = ("Bash", "PowerShell")


def output_fields(tool: object, response: Any) -> Json:
    """Return the event's `output` and `output_size`. Without them, the whole response is read."""
    if not isinstance(response, dict):
        return {}
    if tool in _SHELLS and "stdout" in response:
        stdout = "[image]" if response.get("isImage") is True else response["stdout"]
        text = "\n".join(filter(None, (stdout, response.get("stderr"))))
        if not text and response.get("structuredContent"):
            return {}
        return {"output": text, "output_size": response.get("persistedOutputSize")}
    if tool == "Read" and isinstance(file := response.get("file"), dict):
        if response.get("type") == "notebook":
            return {"output": json.dumps(_without_images(file.get("cells")), ensure_ascii=False)}
        return {"output": file.get("content")}
    if tool in ("Grep", "Glob") and "filenames" in response:
        return {"output": response.get("content") or "\n".join(response["filenames"])}
    return {}


def exit_code(payload: Json) -> int | None:
    """Return the status of a command that has ended, from what Claude Code itself puts in a result."""
    response = payload.get("tool_response")
    if payload.get("tool_name") not in _SHELLS:
        return None
    if not isinstance(response, dict):
        headline = re.match(r"Exit code (\d{1,10})(?:\n|\Z)", str(payload.get("error")))
        return int(headline[1]) if headline else None
    if response.get("interrupted") or response.get("backgroundTaskId"):
        return None
    if response.get("returnCodeInterpretation"):  # it excuses a status of 1 from grep, diff, test or find
        return 1 if payload["tool_name"] == "Bash" else None
    return 0


def fit_output(event: PostToolUse, output: str, reshaped: Any) -> Any:
    """Return the tool's response with `output` for its text. `reshaped` is the kernel's attempt at that."""
    tool, response = event.tool_name, event.tool_response
    if tool.startswith("mcp__") or not isinstance(response, dict):  # any shape will do
        return reshaped or output
    if tool in _SHELLS and "stdout" in response:
        kept = {key: value for key, value in response.items() if key != "structuredContent"}
        return {**kept, "stdout": output, "stderr": "", "isImage": False}
    if tool == "Read" and isinstance(file := response.get("file"), dict):
        if "content" not in file:  # a notebook or media, which text replaces
            lines, path = output.count("\n") + 1, event.tool_input.get("file_path", "")
            file = {"filePath": path, "numLines": lines, "startLine": 1, "totalLines": lines}
        return {"type": "text", "file": {**file, "content": output}}
    if tool in ("Grep", "Glob") and "filenames" in response:
        if response.get("content") or response.get("mode") in ("content", "count"):
            return {**response, "content": output, "filenames": []}
        return {**response, "filenames": output.split("\n"), "numFiles": response.get("numFiles") or 1}
    with suppress(RecursionError):
        if _has_shape(reshaped, response):
            return reshaped
        return _holding_only(output, response)
    return output


def _without_images(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "[image]" if key == "image_data" else _without_images(value[key]) for key in value}
    return [_without_images(item) for item in value] if isinstance(value, list) else value


def _has_shape(new: Any, old: Any, key: str = "") -> bool:
    """Say whether a schema that took `old` takes `new`, as far as one example can tell."""
    if isinstance(old, dict) and isinstance(new, dict):
        names = filter(_is_name, old)
        return all(name in new and _has_shape(new[name], old[name], name) for name in names)
    if isinstance(old, list) and isinstance(new, list):
        return all(map(_has_shape, new, old))
    return new == old if _is_label(key, old) else type(new) is type(old)


def _holding_only(output: str, response: Json) -> Json:
    """Return a response of the same shape, with `output` where a model will read it and no old data."""
    fields = list(_text_fields(response))
    if not fields:
        return {**_blank(response), "output": output}
    prose = [path for path, _ in fields if path[-1] in _TEXT_KEYS]
    longest, _ = max(fields, key=lambda field: len(field[1]))
    path = prose[0] if prose else longest
    blank: Json = _blank(response)
    holder = blank
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = output
    return blank


def _text_fields(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, dict):
        for key in filter(_is_name, value):
            yield from _text_fields(value[key], (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _text_fields(item, (*path, index))
    elif isinstance(value, str) and not _is_label(path[-1], value):
        yield path, value


def _blank(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _blank(value[name], name) for name in value if _is_name(name)}
    if isinstance(value, list):
        return [_blank(item) for item in value]
    if isinstance(value, bool | None) or _is_label(key, value):
        return value
    return "" if isinstance(value, str) else 0


def _is_label(key: object, value: object) -> bool:
    is_word = isinstance(value, str) and bool(re.fullmatch("[a-z_/+-]{1,32}", value))
    return key == "filePath" or (key in _LABEL_KEYS and is_word)


def _is_name(key: str) -> bool:
    """Say whether a key reads as a field's name, and not as data such as a token or an address."""
    return len(key) <= 32 and bool(re.fullmatch(r"[^\W\d]+\d{0,3}[^\W\d]*", key))
