"""Finds the text of a tool's response for hooks to read, and puts their rewrite back in its shape.

Only three shapes are taken for prose: a string, content blocks, and a flat dict such as a shell's result.
Anything else is read whole, as JSON, so that nothing in it is hidden. A host that knows better says so.
"""

import json
from collections.abc import Iterator
from typing import Any

from tenterhook._data import copy_data

_TEXT_KEYS = ("output", "stdout", "stderr", "content", "text")
_SHELL_STATUS_KEYS = ("exit_code", "interrupted", "isImage", "noOutputExpected")
_EXIT_STATUS_KEYS = ("code", "exitCode", "return_code", "returncode", "status")
_MEDIA_TYPES = ("audio", "image", "image_url", "input_audio", "pdf", "video")
_MIME_KEYS = ("media_type", "mimeType", "mime_type")
_PAYLOAD_KEYS = ("base64", "blob", "data", "file", "image_url", "input_audio", "resource", "source")
_MEDIA_KEYS = ("type", "cache_control", *_MIME_KEYS, *_PAYLOAD_KEYS)

_Place = tuple[Any, Any]  # a dict or a list, and a key in it


def text_of(response: Any) -> str:
    """Return all of a response that the model reads as text."""
    if response is None or isinstance(response, str):
        return response or ""
    places = _prose(response)
    if places is None:
        return _as_json(_set_media_aside(response)[0])
    texts = [holder[key] for holder, key in places]
    whole = response.get("output") if isinstance(response, dict) else None
    return whole if whole and all(text in whole for text in texts) else "\n".join(texts)


def refit(response: Any, old: str, new: str) -> Any:
    """Put the `new` text for the `old` into a response: in its own shape where it fits, or else as text."""
    if not isinstance(response, dict | list):
        return new
    fitted = copy_data(response)
    places = _prose(fitted)
    if places is None and old == text_of(response):
        return _refit_json(response, new)
    if places is not None and old == "\n".join(holder[key] for holder, key in places):
        return _refit_prose(fitted, places, old, new)
    return _refit_stated(fitted, old, new)


def _prose(response: Any) -> list[_Place] | None:
    """Find the text, if the response holds nothing else that a model would read."""
    if isinstance(response, dict) and "type" not in response:
        texts = [key for key in response if key in _TEXT_KEYS and isinstance(response[key], str)]
        status = [key for key in response if _is_shell_status(response, key)]
        is_prose = texts and len(texts) + len(status) == len(response)
        return [(response, key) for key in texts if response[key]] if is_prose else None
    blocks = response if isinstance(response, list) else [response]
    if blocks and all(_is_text_block(block) or _is_bare_media(block) for block in blocks):
        return [(block, "text") for block in blocks if block.get("text")]
    return None


def _is_shell_status(response: dict[Any, Any], key: object) -> bool:
    """Say whether a key holds only a status. A `code` could be a secret, unless small and beside `stdout`."""
    if not isinstance(response[key], int):
        return False
    is_exit_status = key in _EXIT_STATUS_KEYS and "stdout" in response and abs(response[key]) < 256
    return is_exit_status or key in _SHELL_STATUS_KEYS


def _is_text_block(block: object) -> bool:
    if not (isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)):
        return False
    return all(key in ("type", "text", "cache_control") or value is None for key, value in block.items())


def _is_bare_media(block: Any) -> bool:
    return _is_media(block) and all(key in _MEDIA_KEYS or value is None for key, value in block.items())


def _is_media(block: object) -> bool:
    """Say whether a block is media. A file or a document counts only if it says that it is not text."""
    if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
        return False
    payloads = [block[key] for key in _PAYLOAD_KEYS if key in block]
    holders = [each for each in (block, *payloads) if isinstance(each, dict)]
    mimes = [str(each[key]) for each in holders for key in _MIME_KEYS if key in each]
    is_binary = any(mime.startswith(("image/", "audio/", "video/", "application/pdf")) for mime in mimes)
    has_text = any(holder.get("text") for holder in holders[1:])
    return bool(payloads) and not has_text and (block["type"] in _MEDIA_TYPES or is_binary)


def _places(holder: Any) -> Iterator[_Place]:
    """Find every value that is no dict or list. A piece of media counts as one value."""
    is_media = _is_media(holder)
    for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
        if isinstance(value, dict | list) and not (is_media and key in _PAYLOAD_KEYS):
            yield from _places(value)
        else:
            yield holder, key


def _set_media_aside(response: Any) -> tuple[Any, dict[str, Any]]:
    """Return a copy with a label in place of each piece of media, and the pieces by label."""
    root = [copy_data(response)]
    pieces: dict[str, Any] = {}
    for holder, key in _places(root):
        if key in _PAYLOAD_KEYS and _is_media(holder):
            label = f"[media {len(pieces) + 1}]"
            pieces[label], holder[key] = holder[key], label
    return root[0], pieces


def _as_json(response: Any) -> str:
    try:
        return json.dumps(response, ensure_ascii=False, default=str)
    except TypeError:  # keys that JSON lacks
        return str(response)


def _refit_json(response: Any, new: str) -> Any:
    try:
        parsed = json.loads(new)
    except ValueError:
        return new
    if not isinstance(parsed, dict if isinstance(response, dict) else list):
        return new
    if pieces := _set_media_aside(response)[1]:
        for holder, key in _places(parsed):
            if isinstance(holder[key], str):
                holder[key] = pieces.get(holder[key], holder[key])
    return parsed


def _refit_prose(fitted: Any, places: list[_Place], old: str, new: str) -> Any:
    if len(places) == 1:
        [(holder, key)] = places
        holder[key] = new
    elif places and old.count("\n") == new.count("\n"):  # each part can keep its own lines
        lines = iter(new.split("\n"))
        for holder, key in places:
            holder[key] = "\n".join(next(lines) for _ in holder[key].split("\n"))
    elif isinstance(fitted, list) or "type" in fitted:
        blocks = fitted if isinstance(fitted, list) else [fitted]
        return [{"type": "text", "text": new}, *filter(_is_media, blocks)]
    elif places:
        return new
    else:
        fitted[next(key for key in _TEXT_KEYS if key in fitted)] = new
    return fitted


def _refit_stated(fitted: Any, old: str, new: str) -> Any:
    """Refit a response whose text the host stated, blanking every string that may hold the old text."""
    strings = [
        (holder, key)
        for holder, key in _places(fitted)
        if isinstance(holder[key], str) and holder[key] and not (key in _PAYLOAD_KEYS and _is_media(holder))
    ]
    main = [(holder, key) for holder, key in strings if holder[key] == old]
    main = main or [(holder, key) for holder, key in strings if key in _TEXT_KEYS][:1]
    for holder, key in strings:
        text = holder[key]
        is_word = len(text.split()) == 1
        overlaps_old = old != "" and (text in old or old in text)
        if not is_word or (overlaps_old and text not in new):
            holder[key] = ""
    for holder, key in main:
        holder[key] = new
    return fitted
