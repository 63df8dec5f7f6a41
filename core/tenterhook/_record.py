"""Read-only, type-checked records. Dataclasses would cost every hook process several milliseconds."""

from collections.abc import Collection, Mapping
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Literal,
    Self,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from tenterhook._data import conforms as conforms
from tenterhook._data import type_name as type_name
from tenterhook._errors import suggest

_JSON_OBJECT = dict[str, Any]


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record:
    """Annotated class attributes become keyword arguments. `None` stands for a field's default."""

    _types: ClassVar[dict[str, Any]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        cls._types = {**cls._types, **cls.__annotations__}
        cls._defaults = {name: getattr(cls, name, ...) for name in cls._types}

    def __init__(self, **given: Any) -> None:
        cls, fields, types = type(self), self.__dict__, self._types
        fields.update(self._defaults)
        for name, value in given.items():
            if name not in fields:
                raise TypeError(f"{cls.__name__} has no field {name!r}. {suggest(name, types)}")
            if value is not None:
                fields[name] = value if type(value) is types[name] else self._checked(name, value)
        for name, value in fields.items():
            if value is ...:
                raise TypeError(f"{cls.__name__} needs {name}.")
        self.__post_init__()

    def _checked(self, name: str, value: object) -> object:
        if hasattr(value, "__fspath__"):
            value = value.__fspath__()
        if not conforms(value, self._types[name]):
            expected, found = type_name(self._types[name]), type(value).__name__
            raise TypeError(f"{type(self).__name__}'s {name} must be {expected}, not {found}.")
        return value

    def __post_init__(self) -> None:
        """Fill in the defaults that depend on other fields."""

    def replace(self, **changes: Any) -> Self:
        """A copy with other values in some fields."""
        copy = object.__new__(type(self))
        Record.__init__(copy, **{**vars(self), **changes})
        return copy

    def __repr__(self) -> str:
        cls = type(self)
        shown = (
            f"{name}={value!r}" for name, value in vars(self).items() if value != getattr(cls, name, ...)
        )
        return f"{cls.__name__}({', '.join(shown)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    if not TYPE_CHECKING:  # a visible __setattr__ would make type checkers accept any assignment

        def __setattr__(self, name: str, value: object) -> None:
            raise AttributeError(f"{type(self).__name__}.{name} is read-only")


AnyRecord = TypeVar("AnyRecord", bound=Record)


def unchecked(kind: type[AnyRecord], fields: dict[str, Any]) -> AnyRecord:
    """A record from all its fields, which are known to be right. The engine makes some for every event."""
    record = object.__new__(kind)
    object.__setattr__(record, "__dict__", fields)
    return record


def field_types(kind: type[Record]) -> dict[str, Any]:
    if hasattr(kind, '__dataclass_fields__'):
        return {name: field.type for name, field in kind.__dataclass_fields__.items()}
    return kind._types  # noqa: SLF001 - it is private so that no field can clash with it


