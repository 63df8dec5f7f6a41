"""Copying, comparing and serialising what tools take and return, which is JSON only most of the time."""

from collections.abc import Callable, Iterator
from typing import Any

_SCALARS = (str, int, float, bytes, type(None))
_LONGEST_INTEGER_BITS = 14_000  # Python refuses to print more than 4,300 digits
MAX_DEPTH = 200  # so that copying a result cannot overflow the stack
_CYCLE = "[circular reference]"


def copy_data(value: Any, copy_other: Callable[[Any], Any] | None = None) -> Any:
    """Copy dicts and lists all the way down. Other objects are shared, unless `copy_other` copies them."""
    if isinstance(value, dict):
        copy = dict(value)
        for key, item in value.items():
            if type(item) is not str:
                copy[key] = copy_data(item, copy_other)
        return copy
    if isinstance(value, list):
        return [copy_data(item, copy_other) for item in value]
    return value if copy_other is None or isinstance(value, _SCALARS) else copy_other(value)


def copy_object(value: Any) -> Any:
    """A copy through which the original cannot be changed. A lock or a socket inside it is shared."""
    import copy

    try:
        return copy.deepcopy(value)
    except (TypeError, copy.Error):
        if isinstance(value, tuple):
            return tuple(copy_data(list(value), copy_object))
    try:
        shell = copy.copy(value)
        vars(shell).update(copy_data(vars(value), copy_object))
    except (TypeError, copy.Error, RecursionError):
        return value
    return shell


def same(left: Any, right: Any, compared: dict[tuple[int, int], object] | None = None) -> bool:
    """Like `==`, but also for an object's copy where the class has no `__eq__`, or one like numpy's."""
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
    """What `copy.deepcopy` would rebuild it from."""
    return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]


def without_cycles(value: Any) -> Any:
    """The value itself, unless a cycle or a huge integer keeps it from being copied or printed."""
    return jsonable(value) if _is_unprintable(value, set()) else value


def _is_unprintable(value: Any, parents: set[int]) -> bool:
    if not isinstance(value, dict | list | tuple):
        return isinstance(value, int) and value.bit_length() > _LONGEST_INTEGER_BITS
    if id(value) in parents:
        return True
    if len(parents) > MAX_DEPTH:
        raise RecursionError(f"the result is nested more than {MAX_DEPTH} levels deep")
    parents.add(id(value))
    for item in value.values() if isinstance(value, dict) else value:
        if type(item) is not str and _is_unprintable(item, parents):
            return True
    parents.remove(id(value))
    return False


def jsonable(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """A copy that `json.dumps` takes. Dataclasses and pydantic models become dicts, and the rest text."""
    if isinstance(value, int) and value.bit_length() > _LONGEST_INTEGER_BITS:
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
