"""Checks plugins and puts their hookimpls in call order.

pluggy doesn't say who returned a result, and its first exception ends the call. So one manager only
validates the real plugins, and a second one calls a guarded stand-in for each hookimpl.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any

import pluggy

from tenterhook._engine import hookspecs as _hookspecs
from tenterhook._engine.markers import ASYNC_TIMEOUT_SECONDS, PROJECT, mark_hookimpl
from tenterhook._errors import PluginError, describe, sentence, suggest

_TOOLLESS = ("session_start", "user_prompt_submit", "stop", "session_end", *_hookspecs.COLLECTING)
_ORDINARY_NAMES = ("stop", "observe")


class Impl:
    """One hookimpl of one plugin."""

    def __init__(
        self, plugin: str, hook: str, function: Callable[..., object], *, priority: int = 0, remedy: str = ""
    ) -> None:
        self.plugin, self.hook, self.function = plugin, hook, function
        self.priority, self.remedy = priority, remedy or "Fix or remove it."
        self.takes_event = True
        options: Any = getattr(function, "tenterhook_options", (None, ASYNC_TIMEOUT_SECONDS))
        self.matches_tool, self.timeout = options

    def failure(self, error: BaseException) -> str:
        # A redactor's exception may well quote the secret that it choked on.
        cause = describe(error, with_message=self.hook != "rewrite_output")
        return f"Plugin {self.plugin!r} failed in {self.hook}: {sentence(cause)} {self.remedy}"


class _Holder:
    """Presents one function to pluggy as a plugin."""

    def __init__(self, name: str, function: object) -> None:
        setattr(self, name, function)

    def __dir__(self) -> list[str]:
        return list(vars(self))


class _Validator(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        # Examining every object's two dozen dunders was half the cost of loading.
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


class Registry:
    def __init__(self) -> None:
        self.impls: list[Impl] = []
        self._specs: list[Any] = [_hookspecs]
        self._validator = _Validator(PROJECT)
        self._validator.add_hookspecs(_hookspecs)

    def declare_hooks(self, plugin: object) -> None:
        specs = getattr(plugin, "tenterhook_hookspecs", None)
        if specs is not None and specs not in self._specs:
            try:
                self._validator.add_hookspecs(specs)
            except (ValueError, pluggy.PluginValidationError) as error:
                raise PluginError(f"its tenterhook_hookspecs are wrong: {error}") from None
            self._specs.append(specs)

    def impls_of(self, plugin: object, name: str, remedy: str = "") -> list[Impl]:
        """Validate a plugin and list its hookimpls, without adding them."""
        if inspect.isroutine(plugin):
            plugin = _Holder(plugin.__name__, plugin)
        try:
            self._validator.register(plugin, name)
        except pluggy.PluginValidationError as error:
            raise PluginError(" ".join(str(error).split())) from None
        try:
            callers = self._validator.get_hookcallers(plugin) or ()
            found = [(caller, impl) for caller in callers for impl in caller.get_hookimpls()]
        finally:
            self._validator.unregister(plugin)
        _reject_unmarked(plugin, [impl.function for _, impl in found])
        return [self._checked(caller, impl, remedy) for caller, impl in found]

    def _checked(self, caller: pluggy.HookCaller, found: pluggy.HookImpl, remedy: str) -> Impl:
        hook = caller.name
        if not caller.has_spec() and not found.optionalhook:
            raise PluginError(
                f"there is no hook named {hook!r}. {suggest(hook, _hookspecs.ALL)} "
                "If another plugin declares it, use @hookimpl(optionalhook=True)."
            )
        if (found.wrapper or found.hookwrapper) and hook in _hookspecs.ALL:
            raise PluginError(f"{hook} cannot be a wrapper, which could erase a block. Use observe instead.")
        impl = Impl(
            found.plugin_name, hook, found.function, priority=found.trylast - found.tryfirst, remedy=remedy
        )
        impl.takes_event = "event" in found.argnames + found.kwargnames
        if impl.matches_tool and hook in _TOOLLESS:
            raise PluginError(f"{hook} has no tool, so @hookimpl(tool=...) would never match.")
        return impl

    def add(self, impls: Iterable[Impl]) -> None:
        """Append hookimpls to the call order."""
        self.impls.extend(impls)
        vars(self).pop("hook", None)

    def implements(self, *hooks: str) -> bool:
        return any(impl.hook in hooks for impl in self.impls)

    @cached_property
    def hook(self) -> Any:
        manager = pluggy.PluginManager(PROJECT)
        for specs in self._specs:
            manager.add_hookspecs(specs)
        for position, impl in enumerate(reversed(self.impls)):  # pluggy calls the last one first
            function = _stand_in(impl) if impl.hook in _hookspecs.ALL else impl.function
            if impl.hook not in _hookspecs.COLLECTING:
                manager.register(_Holder(impl.hook, function), f"{impl.plugin}#{position}")
        return manager.hook


def _stand_in(impl: Impl) -> Callable[..., object]:
    @mark_hookimpl
    def guarded(event: Any) -> object:
        return event._dispatch.call(impl)

    return guarded


def _reject_unmarked(plugin: object, marked: Collection[object]) -> None:
    for name in set(dir(plugin)).intersection(_hookspecs.ALL).difference(_ORDINARY_NAMES):
        candidate = getattr(plugin, name)
        if callable(candidate) and candidate not in marked:
            raise PluginError(f"{name} would never run: it must be a function or method with @hookimpl.")


def hook_classes(module: object) -> list[type]:
    """The plugin classes that a module defines."""
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == vars(module)["__name__"] and has_hooks(value)
    ]


def has_hooks(namespace: object) -> bool:
    members = (getattr(namespace, name, None) for name in dir(namespace) if not name.startswith("__"))
    return any(
        inspect.isroutine(member)
        and (hasattr(member, f"{PROJECT}_impl") or member.__name__ in _hookspecs.GUARDS)
        for member in members
    )
