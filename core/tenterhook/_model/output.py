"""Between a tool's response, in any shape, and the plain text that authors read and rewrite."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tenterhook._model.record import copy_data

# Keys under which tools put prose. A response with strings elsewhere is read as JSON, so none is hidden.
_TEXT_KEYS = {"", "content", "filenames", "output", "stderr", "stdout", "text"}
# Keys that say what a response is. If one of these changes or a field goes, a client keeps the original.
_LABEL_KEYS = {"action", "exitMeaning", "kind", "mode", "outcome", "role", "status", "type", "unanswered"}
_LABEL_KEYS |= {"cell_type", "media_type", "mediaType", "mimeType", "old_cell_type", "taskType"}
_MEDIA_TYPES = ("audio", "image")

Slot = tuple[Any, Any, str]  # a string's container, its index there, and the nearest key above it


def text_of(response: Any) -> str:
    if response is None:
        return ""
    slots = list(_slots([response]))
    is_prose = all(key in _TEXT_KEYS or holder[index] == "" for holder, index, key in slots)
    is_array = isinstance(response, list) and not all(isinstance(block, dict) for block in response)
    if not slots or not is_prose or is_array or _has_data_keys(response):
        return _as_json(response)
    texts = [holder[index] for holder, index, _ in slots if holder[index]]
    whole = response.get("output") if isinstance(response, dict) else None
    if isinstance(whole, str) and all(text in whole for text in texts):
        return whole
    return "\n".join(texts)


def refit(response: Any, old: str, new: str) -> Any:
    """A response of the same shape that holds the `new` text and nothing of the `old`."""
    if not isinstance(response, dict | list):
        return new
    if old == _as_json(response):
        try:
            parsed = json.loads(new)
        except ValueError:
            parsed = None
        if isinstance(parsed, dict if isinstance(response, dict) else list):
            return parsed
        response = _without_data(response, new)
    fitted = copy_data(response)
    slots = sorted(_slots(fitted), key=_prominence)
    if not slots:
        return {**fitted, "output": new} if isinstance(fitted, dict) else [*fitted, new]
    filled = [(holder, index) for holder, index, _ in slots if holder[index]]
    joined = "\n".join(str(holder[index]) for holder, index in filled)
    if old and old == joined and old.count("\n") == new.count("\n"):  # each part can keep its own lines
        lines = iter(new.split("\n"))
        for holder, index in filled:
            holder[index] = "\n".join(next(lines) for _ in str(holder[index]).split("\n"))
        return fitted
    for position, (holder, index, _) in enumerate(slots):
        holder[index] = new if position == 0 or (old and holder[index] == old) else ""
    return fitted


def _prominence(slot: Slot) -> tuple[bool, int]:
    """New text goes where a model will read it: in the first field for prose, or else in the longest."""
    holder, index, key = slot
    return (False, 0) if key in _TEXT_KEYS else (True, -len(str(holder[index])))


def _as_json(response: Any) -> str:
    try:
        return json.dumps(response, ensure_ascii=False, default=str)
    except TypeError:  # keys that JSON lacks
        return str(response)


def _slots(holder: Any, above: str = "") -> Iterator[Slot]:
    is_dict = isinstance(holder, dict)
    is_media = is_dict and holder.get("type") in _MEDIA_TYPES
    for index, value in holder.items() if is_dict else enumerate(holder):
        key = str(index) if is_dict else above
        if is_media and key in ("data", "file", "source"):
            continue
        if isinstance(value, dict | list):
            yield from _slots(value, key)
        elif isinstance(value, str):
            if key != "filePath" and not (key in _LABEL_KEYS and re.fullmatch("[a-z_/+-]{1,32}", value)):
                yield holder, index, key
        elif not isinstance(value, int | float | None):
            yield holder, index, "?"  # an object that only its JSON text shows


def _is_name(key: object) -> bool:
    """Whether a key reads as a field's name, rather than as data such as a token or an address."""
    return isinstance(key, str) and len(key) <= 32 and bool(re.fullmatch(r"[^\W\d]+\d{0,3}[^\W\d]*", key))


def _has_data_keys(value: Any) -> bool:
    if isinstance(value, dict):
        return not all(map(_is_name, value)) or any(map(_has_data_keys, value.values()))
    return isinstance(value, list) and any(map(_has_data_keys, value))


def _without_data(value: Any, new: str) -> Any:
    """Read as JSON, numbers, objects and unusual keys were part of the old text too."""
    if isinstance(value, dict):
        kept = (key for key in value if _is_name(key) or str(key) in new)
        return {key: _without_data(value[key], new) for key in kept}
    if isinstance(value, list):
        return [_without_data(item, new) for item in value]
    if isinstance(value, str | bool | None):
        return value
    return 0 if isinstance(value, int | float) else ""
