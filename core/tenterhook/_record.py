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
    return kind._types  # noqa: SLF001 - it is private so that no field can clash with it


def conforms(value: object, annotation: Any) -> bool:
    """Whether JSON-like data fits an annotation. What we can't judge fits."""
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


def type_name(annotation: Any) -> str:
    name = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return name.replace("collections.abc.", "").replace("typing.", "")
