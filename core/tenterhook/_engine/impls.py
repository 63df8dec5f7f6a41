"""One hookspec, one hookimpl, and finding them in a plugin."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from tenterhook._engine.markers import ASYNC_TIMEOUT_SECONDS, PROJECT
from tenterhook._engine.roles import meaning_of
from tenterhook._errors import PluginError, StoreError, describe, describe_for_model, sentence


class _Holder:
    """Presents one function to pluggy as a plugin."""

    def __init__(self, name: str, function: object) -> None:
        setattr(self, name, function)

    def __dir__(self) -> list[str]:
        return list(vars(self))


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        # Examining every object's two dozen dunders was half the cost of loading.
        return None if name.startswith("__") else super().parse_hookimpl_opts(plugin, name)


def _package(function: object) -> str:
    return str(getattr(function, "__module__", "")).partition(".")[0]


def _is_built_in(function: object) -> bool:
    return _package(function) in ("tenterhook", "tenterhook_plugins")


class Spec:
    """One hookspec. Its `meaning` is None if it is a plain pluggy hook."""

    def __init__(self, found: pluggy.HookCaller) -> None:
        assert found.spec is not None
        self.name, self.function = found.name, found.spec.function
        self.arguments, self._namespace = found.spec.argnames, found.spec.namespace
        self.meaning, self.built_in = meaning_of(self.function), _is_built_in(self.function)
        if self.meaning is not None and self.arguments != (("event",) if self.meaning.on else ()):
            raise PluginError(f"its hookspec {self.name} has a role, so it must take only `event`.")

    def fits(self, impl: Impl) -> bool:
        return set(impl.arguments) <= set(self.arguments)

    def caller(self, functions: Iterable[object]) -> pluggy.HookCaller:
        """pluggy's own call of these hookimpls, in this order."""
        manager = _Manager(PROJECT)
        namespace: Any = _Holder(self.name, self.function) if self.meaning else self._namespace
        manager.add_hookspecs(namespace)
        for function in reversed(list(functions)):  # pluggy calls the last one first
            manager.register(_Holder(self.name, function))
        caller: pluggy.HookCaller = getattr(manager.hook, self.name)
        return caller


class Impl:
    """One hookimpl of one plugin. Its `spec` is None while no plugin declares its hook."""

    def __init__(self, plugin: str, hook: str, function: Callable[..., object], remedy: str = "") -> None:
        self.plugin, self.hook, self.function = plugin, hook, function
        self.remedy = remedy or "Fix or remove it."
        self.spec: Spec | None = None
        self.arguments: tuple[str, ...] = ("event",)
        self.takes_event = True
        self.priority = 0
        self.is_optional = self.is_wrapper = self.is_shadowed = False
        self.is_async, self.built_in = inspect.iscoroutinefunction(function), _is_built_in(function)
        options: Any = getattr(function, "tenterhook_options", (None, ASYNC_TIMEOUT_SECONDS))
        self.matches_tool, self.timeout = options

    @property
    def entry(self) -> str:
        """Its name in config."""
        return f"{self.plugin}:{self.hook}"

    @property
    def decides(self) -> bool:
        """Whether it may change what the agent does or reads. What a plain hook does, nobody knows."""
        return self.spec is None or self.spec.meaning is None or self.spec.meaning.role.decides

    def runs_for(self, tool: str | None) -> bool:
        return self.matches_tool is None or (tool is not None and self.matches_tool(tool) is not None)

    def failure(self, error: BaseException, *, with_message: bool = True) -> str:
        """For the person."""
        cause = describe(error, with_message=with_message, package=_package(self.function))
        return self._failure(cause, error)

    def failure_for_model(self, error: BaseException) -> str:
        return self._failure(describe_for_model(error), error)

    def _failure(self, cause: str, error: BaseException) -> str:
        remedy = "Try again when the store works." if isinstance(error, StoreError) else self.remedy
        return f"Plugin {self.plugin!r} failed in {self.hook}: {sentence(cause)} {remedy}"


class Unloadable(Impl):
    """Stands for a plugin that cannot load, in each hook where it might have stopped something."""

    def __init__(self, plugin: str, spec: Spec, error: BaseException, remedy: str) -> None:
        def fail(event: object) -> None:
            raise PluginError

        super().__init__(plugin, spec.name, fail, remedy)
        self.spec, self._error = spec, error

    def failure(self, error: BaseException, *, with_message: bool = True) -> str:
        return self._failure(describe(self._error), self._error)

    def failure_for_model(self, error: BaseException) -> str:
        return self._failure(describe_for_model(self._error), self._error)

    def _failure(self, cause: str, error: BaseException) -> str:
        return f"Plugin {self.plugin!r} cannot load: {sentence(cause)} {self.remedy}"


def specs_in(namespace: Any) -> list[Spec]:
    manager = _Manager(PROJECT)
    try:
        manager.add_hookspecs(namespace)
    except ValueError as error:
        raise PluginError(f"its tenterhook_hookspecs are wrong: {error}") from None
    return [Spec(caller) for caller in vars(manager.hook).values()]


def impls_in(plugin: object, name: str, remedy: str) -> list[Impl]:
    """A manager that knows no hookspec finds them, since a name alone does not say which one is meant."""
    manager = _Manager(PROJECT)
    manager.register(_Holder(plugin.__name__, plugin) if inspect.isroutine(plugin) else plugin)
    impls = []
    for caller in vars(manager.hook).values():
        for found in caller.get_hookimpls():
            impl = Impl(name, caller.name, found.function, remedy)
            impl.arguments, impl.takes_event = found.argnames, "event" in found.argnames + found.kwargnames
            impl.priority = found.trylast - found.tryfirst
            impl.is_optional, impl.is_wrapper = found.optionalhook, found.wrapper or found.hookwrapper
            impls.append(impl)
    return impls
