"""Has pydantic check a setting, and convert it from what TOML can say to what its annotation asks for."""

import dataclasses
import os
import sys
import typing
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import pydantic
import pydantic_core
import typing_extensions

_PROBLEMS = {
    "missing": "it is missing",
    "missing_argument": "it is missing",
    "extra_forbidden": "there is no such key",
    "unexpected_keyword_argument": "there is no such key",
}


class WrongValueError(ValueError):
    """Says what is wrong with the part of a setting at `key`, such as "rules[0].name"."""

    def __init__(self, problem: str, key: str, value: object = None) -> None:
        super().__init__(problem)
        self.key, self.value = key, value


def convert(key: str, value: Any, annotation: Any, folder: Path) -> Any:
    """Return a setting's value in its annotated type. A relative path starts at `folder`."""
    if sys.version_info < (3, 12):
        _support_typed_dicts(annotation, set())
    try:
        adapter = pydantic.TypeAdapter(
            dict[str, annotation], config=pydantic.ConfigDict(arbitrary_types_allowed=True)
        )
    except pydantic_core.SchemaError:  # such as a Protocol, which no value can be checked against
        return value
    try:
        return _anchored(_validate(adapter, {key: value})[key], folder)
    except pydantic.ValidationError as error:
        raise _deepest_problem(error, {key: value}) from None


def _validate(adapter: pydantic.TypeAdapter[Any], table: dict[str, Any]) -> Any:
    """Validate strictly, so that `true` is no number. Only from JSON does a table then become a dataclass."""
    try:
        return adapter.validate_python(table, strict=True, extra="forbid")
    except pydantic.ValidationError:
        with suppress(pydantic_core.PydanticSerializationError):
            return adapter.validate_json(pydantic_core.to_json(table), strict=True, extra="forbid")
        raise


def _deepest_problem(error: pydantic.ValidationError, table: dict[str, Any]) -> WrongValueError:
    """Pick the problem that lies furthest inside, since a union has one for each of its members."""
    problems = [(_path_to(problem, table), problem) for problem in error.errors()]
    path, problem = max(problems, key=lambda each: (len(each[0]), "missing" not in each[1]["type"]))
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
    if problem["type"] in _PROBLEMS:
        return WrongValueError(_PROBLEMS[problem["type"]], key)
    if problem["type"] in ("value_error", "assertion_error"):  # the plugin's own words
        return WrongValueError(problem["msg"].partition(", ")[2].rstrip("."), key)
    wanted = dict.fromkeys(other["msg"] for place, other in problems if place == path)
    text = " or ".join(wanted).replace("Input should be", "it must be").replace(" or it must be ", " or ")
    for theirs, ours in (
        ("a valid ", "a "),
        ("a array", "a list"),
        ("an object", "a table"),
        ("a i", "an i"),
    ):
        text = text.replace(theirs, ours)
    return WrongValueError(text, key, problem["input"])


def _path_to(problem: pydantic_core.ErrorDetails, value: Any) -> list[str | int]:
    """Return a problem's place, less the names of union members that pydantic puts in it."""
    path = []
    for step in problem["loc"]:
        if isinstance(value, dict | list):
            with suppress(LookupError, TypeError):
                value = value[step]  # type: ignore[index]
                path.append(step)
    return [*path, problem["loc"][-1]] if "missing" in problem["type"] else path


def _anchored(value: Any, folder: Path) -> Any:
    """Make every path in a converted value absolute."""
    if isinstance(value, PurePath):
        return type(value)(folder.absolute(), os.path.expanduser(value))
    if type(value) is dict:
        return {_anchored(key, folder): _anchored(item, folder) for key, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_anchored(item, folder) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_anchored(item, folder) for item in value))
    for name in _field_names(type(value)):
        if hasattr(value, name):
            object.__setattr__(value, name, _anchored(getattr(value, name), folder))  # it may be frozen
    return value


def _field_names(kind: type) -> list[str]:
    if issubclass(kind, pydantic.BaseModel):
        return list(kind.model_fields)
    return [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []


def _support_typed_dicts(annotation: Any, seen: set[type]) -> None:
    """Give each `typing.TypedDict` a twin from typing_extensions, as pydantic demands on Python 3.11."""
    inner = typing.get_args(annotation)
    is_typed_dict = typing.is_typeddict(annotation)
    if (is_typed_dict or dataclasses.is_dataclass(annotation)) and annotation not in seen:
        seen.add(annotation)
        hints = typing.get_type_hints(annotation, include_extras=True)
        inner = tuple(hints.values())
        if is_typed_dict:
            twin = typing_extensions.TypedDict(annotation.__name__, hints)  # type: ignore[misc]
            twin.__required_keys__ = annotation.__required_keys__
            annotation.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(twin)
    for each in inner:
        _support_typed_dicts(each, seen)
