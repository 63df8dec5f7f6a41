"""Checks plugins against the hookspecs, and keeps their hookimpls in call order.

pluggy doesn't say who returned a result, and its first exception ends the call. So one manager only finds
the real hookimpls, and a second one calls a guarded stand-in for each.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any

import pluggy

from tenterhook import _hookspecs
from tenterhook._data import conforms
from tenterhook._engine import reserved
from tenterhook._errors import (
    PluginError,
    StoreError,
    TenterhookError,
    describe,
    describe_for_model,
    sentence,
    suggest,
)
from tenterhook._events import Event, ToolEvent
from tenterhook._markers import ASYNC_TIMEOUT_SECONDS, PROJECT, ROLES, mark_hookimpl, meaning_of

# One hookspec, one hookimpl, and finding them in a plugin.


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


# Checks plugins against the hookspecs, and keeps their hookimpls in call order.
#
# pluggy doesn't say who returned a result, and its first exception ends the call. So one manager only finds
# the real hookimpls, and a second one calls a guarded stand-in for each.

CORE_SPECS = {spec.name: spec for spec in specs_in(_hookspecs)}


class Plan:
    """pluggy's calls for one kind of event, in order. A hook that nobody implements has none."""

    def __init__(self) -> None:
        self.rewrites: list[pluggy.HookCaller] = []
        self.verdicts: list[pluggy.HookCaller] = []
        self.observers: list[pluggy.HookCaller] = []


class Registry:
    def __init__(self) -> None:
        self.impls: list[Impl] = []
        self.notices: list[str] = []
        """What loading has to tell the person. It goes out with the next event."""
        self.wrappers: list[str] = []
        """The programs that, as plugins tell us, run the rest of their arguments."""
        self._ours = dict(CORE_SPECS)
        self._theirs: dict[str, Spec] = {}  # apart, since a plugin may have had one of our names first
        self._namespaces: list[object] = []
        self._plans: dict[type[Event], Plan] = {}
        self._plain_callers: dict[tuple[Spec, tuple[Impl, ...]], pluggy.HookCaller] = {}

    @property
    def specs(self) -> list[Spec]:
        return [*self._ours.values(), *self._theirs.values()]

    def spec_named(self, name: str, *, for_built_in: bool) -> Spec | None:
        theirs = None if for_built_in else self._theirs.get(name)
        return theirs or self._ours.get(name)

    def declare_hooks(self, plugin: object) -> None:
        namespace = getattr(plugin, "tenterhook_hookspecs", None)
        if namespace is None or namespace in self._namespaces:
            return
        for spec in specs_in(namespace):
            declared = self._ours if spec.built_in or spec.name in reserved.HOOKS else self._theirs
            if declared.setdefault(spec.name, spec) is not spec:
                raise PluginError(f"its tenterhook_hookspecs are wrong: {spec.name} is declared already.")
        self._namespaces.append(namespace)
        for impl in self.impls:
            self._bind(impl)
        self._plans.clear()

    def impls_of(self, plugin: object, name: str, remedy: str = "") -> list[Impl]:
        """Check a plugin and list its hookimpls, without adding them."""
        impls = impls_in(plugin, name, remedy)
        self._find_unmarked(plugin, name, [impl.function for impl in impls])
        for impl in impls:
            self._bind(impl)
        self.notices += (f"Plugin {name!r}: {notice}" for notice in getattr(plugin, "tenterhook_notices", ()))
        wrappers = getattr(plugin, "tenterhook_wrappers", [])
        if not conforms(wrappers, list[str]):
            raise PluginError("its tenterhook_wrappers must be a list of strings.")
        self.wrappers += filter(str.strip, wrappers)
        return impls

    def add(self, impls: Iterable[Impl]) -> None:
        """Append hookimpls to the call order."""
        self.impls.extend(impls)
        self._plans.clear()

    def without(self, impls: Collection[Impl]) -> Registry:
        from copy import copy

        other = copy(self)
        vars(other).update(impls=[impl for impl in self.impls if impl not in impls], _plans={})
        return other

    def implements(self, *hooks: str) -> bool:
        specs = [self.spec_named(hook, for_built_in=hook in CORE_SPECS) for hook in hooks]
        return any(impl.spec is not None and impl.spec in specs for impl in self.impls)

    def plan(self, kind: type[Event]) -> Plan:
        if (plan := self._plans.get(kind)) is not None:
            return plan
        takers = [
            (spec, spec.meaning.role) for spec in self.specs if spec.meaning and spec.meaning.takes(kind)
        ]
        if all(role.name == "observe" for _, role in takers):
            raise TenterhookError(
                f"No hook takes the event {kind.__name__}, so nothing would judge it. "
                "Is the plugin that declares it installed and on?"
            )
        plan = Plan()
        for spec, role in sorted(takers, key=lambda taker: list(ROLES).index(taker[1].name)):
            if impls := [impl for impl in self.impls if impl.spec is spec]:
                calls = plan.observers if role.name == "observe" else plan.verdicts
                calls = plan.rewrites if role.rewrites else calls
                calls.append(spec.caller(_stand_in(impl, position) for position, impl in enumerate(impls)))
        self._plans[kind] = plan
        return plan

    def plain_caller(self, spec: Spec, tool: str | None) -> pluggy.HookCaller:
        """The call of a hook without a role, which pluggy makes unguarded."""
        impls = tuple(
            impl for impl in self.impls if impl.spec is spec and impl.runs_for(tool) and not impl.is_shadowed
        )
        if (spec, impls) not in self._plain_callers:
            self._plain_callers[spec, impls] = spec.caller(impl.function for impl in impls)
        return self._plain_callers[spec, impls]

    def _bind(self, impl: Impl) -> None:
        ours, theirs = self._ours.get(impl.hook), None if impl.built_in else self._theirs.get(impl.hook)
        fitting = [spec for spec in (theirs, ours) if spec is not None and spec.fits(impl)]
        if fitting:
            impl.spec = fitting[0]
            _check(impl, impl.spec)
        elif spec := theirs or (None if impl.is_optional and impl.hook not in reserved.HOOKS else ours):
            takes = ", ".join(spec.arguments) or "nothing"
            raise PluginError(f"{impl.hook} takes {takes}, not {', '.join(impl.arguments)}.")
        elif not impl.is_optional:
            raise PluginError(
                f"there is no hook named {impl.hook!r}. {suggest(impl.hook, {*self._ours, *self._theirs})} "
                "If another plugin declares it, use @hookimpl(optionalhook=True)."
            )

    def _find_unmarked(self, plugin: object, name: str, marked: Collection[object]) -> None:
        for hook in sorted(set(dir(plugin)).intersection(CORE_SPECS).difference(reserved.ORDINARY_NAMES)):
            if hook in reserved.HOOKS:
                if callable(candidate := getattr(plugin, hook)) and candidate not in marked:
                    raise PluginError(
                        f"{hook} would never run: it must be a function or method with @hookimpl."
                    )
            elif inspect.isfunction(inspect.getattr_static(plugin, hook, None)):
                candidate = getattr(plugin, hook)
                if candidate not in marked and list(inspect.signature(candidate).parameters) == ["event"]:
                    self.notices.append(f"Plugin {name!r} has no @hookimpl on {hook}, so that is not a hook.")


def _check(impl: Impl, spec: Spec) -> None:
    if spec.meaning is None:
        try:
            spec.caller([impl.function])
        except pluggy.PluginValidationError as error:
            raise PluginError(" ".join(str(error).split())) from None
        return
    if impl.is_wrapper:
        raise PluginError(f"{impl.hook} cannot be a wrapper, which could erase a block. Use observe instead.")
    kind = spec.meaning.on
    if impl.matches_tool and not (kind is Event or (kind is not None and issubclass(kind, ToolEvent))):
        raise PluginError(f"{impl.hook} has no tool, so @hookimpl(tool=...) would never match.")


def _stand_in(impl: Impl, position: int) -> Callable[..., object]:
    @mark_hookimpl
    def guarded(event: Any) -> object:
        return event._scope.call(impl, position)  # noqa: SLF001 - pluggy passes nothing but the event

    return guarded


def hook_classes(module: object) -> list[type]:
    """The plugin classes that a module defines."""
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == vars(module)["__name__"] and has_hooks(value)
    ]


def has_hooks(namespace: object) -> bool:
    """A guard whose @hookimpl was forgotten counts, so that it is reported."""
    members = (getattr(namespace, name, None) for name in dir(namespace) if not name.startswith("__"))
    return any(
        hasattr(member, f"{PROJECT}_impl") or _is_reserved_guard(member)
        for member in members
        if inspect.isroutine(member)
    )


def _is_reserved_guard(function: Any) -> bool:
    spec = CORE_SPECS.get(function.__name__) if function.__name__ in reserved.HOOKS else None
    return spec is not None and spec.meaning is not None and spec.meaning.role.guards
