"""Checks, copies, compares and serialises what tools take and return, which is JSON only most of the time."""

import copy
import inspect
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
