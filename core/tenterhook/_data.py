"""Checks, copies, compares and serialises what tools take and return, which is JSON only most of the time."""

import copy
import inspect
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from types import SimpleNamespace, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")

_SCALARS = (str, int, float, bytes, type(None))
_MAX_INTEGER_BITS = 14_000  # Python refuses to print more than 4,300 digits
_MAX_DEPTH = 200  # so that copying a result cannot overflow the stack
_CYCLE = "[circular reference]"
_JSON_OBJECT = dict[str, Any]


def conforms(value: object, annotation: Any) -> bool:
    """Say whether JSON-like data fits an annotation. An annotation that we cannot judge always fits."""
    if annotation is Any or type(value) is annotation:
        return True
    if annotation == _JSON_OBJECT and type(value) is dict:  # every tool event has two
        return all(isinstance(key, str) for key in value)
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is Literal:
        return value in arguments
    if origin in (bool, type(None)) or (isinstance(origin, type) and issubclass(origin, str)):
        return isinstance(value, origin)
    if origin in (int, float):
        return isinstance(value, (int, origin)) and not isinstance(value, bool)
    if not (isinstance(origin, type) and hasattr(origin, "__iter__")):
        return True
    if issubclass(origin, Mapping):
        key_type, item_type = arguments or (Any, Any)
        return isinstance(value, dict) and all(
            conforms(key, key_type) and conforms(item, item_type) for key, item in value.items()
        )
    if not arguments and not issubclass(origin, Collection):
        return True
    item_types = [option for option in arguments if option is not ...] or [Any]
    return isinstance(value, list | tuple) and all(
        any(conforms(item, option) for option in item_types) for item in value
    )


def resolve_annotation(annotation: Any, names: dict[str, Any]) -> Any:
    """Evaluate an annotation that may be text. Return None if there is none, or it cannot be evaluated."""
    if annotation in (None, inspect.Parameter.empty):
        return None
    try:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        return get_type_hints(holder, names, include_extras=True)["it"]
    except (NameError, AttributeError, TypeError, SyntaxError):  # as for a name that only mypy imports
        return None


def type_name(annotation: Any) -> str:
    """Spell an annotation for an error message."""
    name = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return name.replace("collections.abc.", "").replace("typing.", "")


def from_fields(kind: type[T], fields: dict[str, Any]) -> T:
    """Build a dataclass from all its fields without its `__init__`, which is too slow for every dispatch."""
    instance = object.__new__(kind)
    object.__setattr__(instance, "__dict__", fields)
    return instance


def copy_data(value: Any, copy_other: Callable[[Any], Any] | None = None) -> Any:
    """Copy dicts and lists all the way down. Other objects are shared, unless `copy_other` copies them."""
    if isinstance(value, dict):
        copied = dict(value)
        for key, item in value.items():
            if type(item) is not str:
                copied[key] = copy_data(item, copy_other)
        return copied
    if isinstance(value, list):
        return [copy_data(item, copy_other) for item in value]
    return value if copy_other is None or isinstance(value, _SCALARS) else copy_other(value)


def copy_object(value: Any) -> Any:
    """Copy an object so that the copy cannot change it. A lock or a socket inside it is shared."""
    try:
        return copy.deepcopy(value)
    except (TypeError, copy.Error):
        if isinstance(value, tuple):
            return tuple(copy_data(list(value), copy_object))
    try:
        shallow = copy.copy(value)
        vars(shallow).update(copy_data(vars(value), copy_object))
    except (TypeError, copy.Error, RecursionError):
        return value
    return shallow


def same(left: Any, right: Any, compared: dict[tuple[int, int], object] | None = None) -> bool:
    """Compare as `==` does, and also match a copy whose class has no `__eq__`, or one like numpy's."""
    try:
        if left is right or (left == right) is True:
            return True
    except Exception:  # as for an array, whose comparison has no truth value
        pass
    compared = {} if compared is None else compared
    if (id(left), id(right)) in compared:  # a cycle
        return True
    compared[id(left), id(right)] = left, right  # kept alive, so that no id is used again
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key], compared) for key in left)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(
            same(*pair, compared) for pair in zip(left, right, strict=True)
        )
    if type(left) is not type(right) or isinstance(left, _SCALARS):
        return False
    try:
        return same(_contents(left), _contents(right), compared)
    except TypeError:  # one that `copy_object` had to share, and so it has been replaced
        return False


def _contents(value: object) -> list[object]:
    """Return what `copy.deepcopy` would rebuild the value from."""
    return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]


def without_cycles(value: Any) -> Any:
    """Return the value, or a JSON copy if a cycle or a huge integer keeps it from being printed."""
    return jsonable(value) if _is_unprintable(value, set()) else value


def _is_unprintable(value: Any, parents: set[int]) -> bool:
    if not isinstance(value, dict | list | tuple):
        return isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS
    if id(value) in parents:
        return True
    if len(parents) > _MAX_DEPTH:
        raise RecursionError(f"the result is nested more than {_MAX_DEPTH} levels deep")
    parents.add(id(value))
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) is not str and _is_unprintable(item, parents):
            return True
    parents.remove(id(value))
    return False


def jsonable(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """Copy a value for `json.dumps`. Dataclasses and pydantic models become dicts, and the rest text."""
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        return hex(value)
    if isinstance(value, str | int | float | None):
        return value
    if id(value) in parents:
        return _CYCLE
    parents = (*parents, id(value))
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): jsonable(value[key], parents) for key in value}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item, parents) for item in value]
    fields = getattr(type(value), "__dataclass_fields__", None) or getattr(type(value), "model_fields", None)
    if not isinstance(fields, dict):
        return str(value)
    shown = [name for name, field in fields.items() if getattr(field, "repr", True) and hasattr(value, name)]
    return {name: jsonable(getattr(value, name), parents) for name in shown}


# A tool's response, and the text of it that hooks read and rewrite.
#
# Only three shapes are taken for prose: a string, content blocks, and a flat dict such as a shell's result.
# Anything else is read whole, as JSON, so that nothing in it is hidden. A host that knows better says so.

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
