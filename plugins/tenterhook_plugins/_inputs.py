"""Walks through a tool's input. The items of a list go by the name of the list's field."""

from collections.abc import Container, Iterator, Mapping

Names = tuple[str, ...]


def texts_in(value: object, skipped: Container[str] = ()) -> Iterator[tuple[str, str]]:
    """Yield each text, in order and at any depth, with the name of its field. Some fields may be skipped."""
    pending, seen = [("", value)], set()
    while pending:
        name, value = pending.pop()
        if isinstance(value, str):
            yield name, value
        elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:  # it may hold itself
            seen.add(id(value))
            if isinstance(value, Mapping):
                inner = [(str(key), item) for key, item in value.items() if key not in skipped]
            else:
                inner = [(name, item) for item in value]
            pending += reversed(inner)


def fields_in(value: object, depth: int, names: Names = ()) -> Iterator[tuple[Names, object]]:
    """Yield each value down to a depth, whole objects too, with the names that lead to it."""
    if isinstance(value, list) and depth:
        for item in value:
            yield from fields_in(item, depth - 1, names)
        return
    yield names, value
    if isinstance(value, Mapping) and depth:
        for name, item in value.items():
            yield from fields_in(item, depth - 1, (*names, str(name)))
