"""The decorators."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

import pluggy

from tenterhook._engine.roles import Meaning, RoleName
from tenterhook._model.events import Event

PROJECT = "tenterhook"
ASYNC_TIMEOUT_SECONDS = 60.0

Function = TypeVar("Function", bound=Callable[..., object])

mark_hookspec = pluggy.HookspecMarker(PROJECT)
mark_hookimpl = pluggy.HookimplMarker(PROJECT)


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
        return mark_hookspec(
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
