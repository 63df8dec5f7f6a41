"""Defines `@hookspec` and `@hookimpl`, and the roles that say what a hook's result and failure mean."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, overload

import pluggy

from tenterhook._errors import suggest
from tenterhook._events import Event, field_types

PROJECT = "tenterhook"
ASYNC_TIMEOUT_SECONDS = 60.0
_REWRITABLE = ("tool_input", "output", "prompt", "text")  # what an outcome can hand back to the host

_mark_hookspec = pluggy.HookspecMarker(PROJECT)
mark_hookimpl = pluggy.HookimplMarker(PROJECT)

Function = TypeVar("Function", bound=Callable[..., object])
RoleName = Literal["rewrite", "filter", "gate", "review", "listen", "observe", "collect"]


class Role(NamedTuple):
    """What a hook's result means, and what its failure does."""

    name: str
    failure: Literal["blocks", "withholds", "is reported"] = "is reported"
    rewrites: bool = False
    """A result replaces a field of the event, and the next hookimpl sees it."""
    refuses: bool = False
    """A result may be a `Block`."""

    @property
    def firstresult(self) -> bool:
        return self.refuses and not self.rewrites

    @property
    def guards(self) -> bool:
        """Whether a plugin that cannot load counts as failing here."""
        return self.failure != "is reported"

    @property
    def decides(self) -> bool:
        """Whether it can change what the agent does or reads, so that switching it off needs trust."""
        return self.rewrites or self.refuses


# In the order in which an event meets them.
ROLES = {
    role.name: role
    for role in (
        Role(name="rewrite", failure="blocks", rewrites=True, refuses=True),
        Role(name="filter", failure="withholds", rewrites=True),
        Role(name="gate", failure="blocks", refuses=True),
        Role(name="review", refuses=True),
        Role(name="listen"),
        Role(name="observe"),
        Role(name="collect"),
    )
}


class Meaning:
    """What `@hookspec` says beyond pluggy's options."""

    def __init__(self, role: str, on: type[Event] | None, field: str | None, asks: bool) -> None:
        if role not in ROLES:
            raise TypeError(f"There is no role {role!r}. {suggest(role, ROLES)}")
        self.role, self.on, self.field, self.asks = ROLES[role], on, field, asks
        if on is None and role in ("listen", "collect"):
            return
        if not (isinstance(on, type) and issubclass(on, Event)):
            raise TypeError(f"A hook with role={role!r} needs on=, a subclass of Event, not {on!r}.")
        fields = [name for name in _REWRITABLE if name in field_types(on)]
        if field not in (fields if self.role.rewrites else [None]):
            raise TypeError(
                f"field= goes with the roles 'rewrite' and 'filter', and names a field of {on.__name__} "
                f"that is one of: {', '.join(_REWRITABLE)}."
            )
        if asks and self.role.failure != "blocks":
            raise TypeError("Only a hook with the role 'gate' or 'rewrite' can ask.")

    def takes(self, kind: type[Event]) -> bool:
        """Say whether such an event fires the hook."""
        return self.on is not None and issubclass(kind, self.on)


def meaning_of(function: object) -> Meaning | None:
    """Return a hookspec's meaning, or None if it is a plain pluggy hookspec."""
    meaning: Meaning | None = getattr(function, "tenterhook_meaning", None)
    return meaning


@overload
def hookspec(function: Function) -> Function: ...


@overload
def hookspec(
    function: None = ...,
    firstresult: bool = ...,
    historic: bool = ...,
    warn_on_impl: Warning | None = ...,
    warn_on_impl_args: Mapping[str, Warning] | None = ...,
    *,
    role: RoleName | None = ...,
    on: type[Event] | None = ...,
    field: str | None = ...,
    asks: bool = ...,
) -> Callable[[Function], Function]: ...


def hookspec(
    function: Any = None,
    firstresult: bool = False,
    historic: bool = False,
    warn_on_impl: Warning | None = None,
    warn_on_impl_args: Mapping[str, Warning] | None = None,
    *,
    role: RoleName | None = None,
    on: type[Event] | None = None,
    field: str | None = None,
    asks: bool = False,
) -> Any:
    """Declare a hook. Without a role it is a plain pluggy hook, which a plugin calls through `event.hook`.

    :param role: What a result means and what a failure does.
    :param on: The event that fires it.
    :param field: The event's field that a "rewrite" or "filter" replaces.
    :param asks: Whether its hookimpls may call `event.ask` and `event.allow`.

    The other options are pluggy's.
    """
    meaning = None
    if role is not None:
        meaning = Meaning(role, on, field, asks)
        if firstresult != meaning.role.firstresult:
            raise TypeError(f"A hook with role={role!r} needs firstresult={meaning.role.firstresult}.")
    elif on or field or asks:
        raise TypeError("A hook that an event fires needs a role, such as role='gate'.")

    def mark(function: Any) -> Any:
        getattr(function, "__func__", function).tenterhook_meaning = meaning
        return _mark_hookspec(
            firstresult=firstresult,
            historic=historic,
            warn_on_impl=warn_on_impl,
            warn_on_impl_args=warn_on_impl_args,
        )(function)

    return mark if function is None else mark(function)


@overload
def hookimpl(function: Function, /) -> Function: ...
@overload
def hookimpl(
    *,
    tool: str | None = ...,
    timeout: float | None = ...,
    tryfirst: bool = ...,
    trylast: bool = ...,
    specname: str | None = ...,
    optionalhook: bool = ...,
    wrapper: bool = ...,
) -> Callable[[Function], Function]: ...
def hookimpl(
    function: Any = None,
    /,
    *,
    tool: str | None = None,
    timeout: float | None = ASYNC_TIMEOUT_SECONDS,
    **pluggy_options: Any,
) -> Any:
    """Mark a function as a hook implementation.

    :param tool: Run only for tools whose whole name matches this regex.
    :param timeout: Seconds after which an `async def` hook is cancelled and counts as failed.

    The other options are pluggy's.
    """
    matches_tool = None if tool is None else re.compile(tool).fullmatch

    def mark(function: Any) -> Any:
        if not callable(plain := getattr(function, "__func__", function)):  # under @staticmethod too
            raise TypeError(f"@hookimpl takes keyword arguments, as in @hookimpl(tool={function!r})")
        plain.tenterhook_options = (matches_tool, timeout)
        mark_hookimpl(plain, **pluggy_options)
        return function

    return mark if function is None else mark(function)
