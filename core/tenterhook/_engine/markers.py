"""The decorators."""

import re
from collections.abc import Callable
from typing import Any, TypeVar, overload

import pluggy

PROJECT = "tenterhook"
ASYNC_TIMEOUT_SECONDS = 60.0

Function = TypeVar("Function", bound=Callable[..., object])

hookspec = pluggy.HookspecMarker(PROJECT)
mark_hookimpl = pluggy.HookimplMarker(PROJECT)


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
