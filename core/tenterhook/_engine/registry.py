"""Checks plugins against the hookspecs, and keeps their hookimpls in call order.

pluggy doesn't say who returned a result, and its first exception ends the call. So one manager only finds
the real hookimpls, and a second one calls a guarded stand-in for each.
"""

import copy
import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, get_args

import pluggy

from tenterhook import _events, _hookspecs
from tenterhook._data import conforms, resolve_annotation
from tenterhook._errors import (
    PluginError,
    StoreError,
    TenterhookError,
    describe,
    describe_for_model,
    sentence,
    suggest_or_upgrade,
)
from tenterhook._events import Event, PostToolUse, PostToolUseFailure, PreToolUse, StopEvent, ToolEvent
from tenterhook._markers import ASYNC_TIMEOUT_SECONDS, PROJECT, ROLES, mark_hookimpl, meaning_of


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


class Spec:
    """One hookspec. Its `meaning` is None if it is a plain pluggy hook."""

    def __init__(self, found: pluggy.HookCaller) -> None:
        assert found.spec is not None
        self.name, self.function = found.name, found.spec.function
        self.arguments, self._namespace = found.spec.argnames, found.spec.namespace
        self.meaning = meaning_of(self.function)
        if self.meaning is not None and self.arguments != (("event",) if self.meaning.on else ()):
            raise PluginError(f"its hookspec {self.name} has a role, so it must take only `event`.")

    def caller(self, functions: Iterable[object]) -> pluggy.HookCaller:
        """Build pluggy's own call of these hookimpls, in this order."""
        manager = _Manager(PROJECT)
        needs_class = self.meaning is None and inspect.isclass(self._namespace)  # to tell `self` apart
        namespace: Any = self._namespace if needs_class else _Holder(self.name, self.function)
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
        self.is_async = inspect.iscoroutinefunction(function)
        self.built_in = _package(function) in ("tenterhook", "tenterhook_plugins")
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
        """Say whether its `tool=` option lets it run for this tool."""
        return self.matches_tool is None or (tool is not None and self.matches_tool(tool) is not None)

    def failure(self, error: BaseException, *, with_message: bool = True) -> str:
        """Describe a failure for the person."""
        cause = describe(error, with_message=with_message, package=_package(self.function))
        return self._failure(cause, error)

    def failure_for_model(self, error: BaseException) -> str:
        """Describe a failure without its message or place."""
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
    """List the hookspecs of a module or a class."""
    manager = _Manager(PROJECT)
    try:
        manager.add_hookspecs(namespace)
    except ValueError as error:
        raise PluginError(f"its tenterhook_hookspecs are wrong: {error}") from None
    return [Spec(caller) for caller in vars(manager.hook).values()]


def _impls_in(plugin: object, name: str, remedy: str) -> list[Impl]:
    """List a plugin's hookimpls as pluggy finds them, not yet checked against any hookspec."""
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


CORE_SPECS = {spec.name: spec for spec in specs_in(_hookspecs)}


@dataclass
class CallPlan:
    """pluggy's calls for one kind of event, in order. A hook that nobody implements has none."""

    rewrites: list[pluggy.HookCaller] = field(default_factory=list)
    verdicts: list[pluggy.HookCaller] = field(default_factory=list)
    observers: list[pluggy.HookCaller] = field(default_factory=list)
    has_async_hooks: bool = False
    stores_for_later: bool = False
    """It is a stop that a hook may refuse, or a call whose result a hook may ask about."""


class Registry:
    """Holds the hookspecs and the hookimpls of a set of plugins."""

    def __init__(self) -> None:
        self.impls: list[Impl] = []
        self.notices: list[str] = []
        """What loading has to tell the person. It goes out with the next event."""
        self.wrappers: list[str] = []
        """The programs that, as plugins tell us, run the rest of their arguments."""
        self._specs = dict(CORE_SPECS)
        self._declared_by = dict.fromkeys(CORE_SPECS, PROJECT)
        self._namespaces: list[object] = []
        self._plans: dict[type[Event], CallPlan] = {}
        self._plain_callers: dict[tuple[Spec, tuple[Impl, ...]], pluggy.HookCaller] = {}

    @property
    def specs(self) -> list[Spec]:
        return list(self._specs.values())

    def spec_named(self, name: str) -> Spec | None:
        return self._specs.get(name)

    def declare_hooks(self, plugin: object, name: str) -> None:
        """Add the hookspecs in a plugin's `tenterhook_hookspecs`."""
        namespace = getattr(plugin, "tenterhook_hookspecs", None)
        if namespace is None or namespace in self._namespaces:
            return
        specs = {spec.name: spec for spec in specs_in(namespace)}
        for hook in specs:
            if hook in self._specs:
                first = self._declared_by[hook]
                raise PluginError(f"both {first!r} and {name!r} declare the hook {hook}. Rename one.")
        self._specs.update(specs)
        self._declared_by.update(dict.fromkeys(specs, name))
        self._namespaces.append(namespace)
        for impl in self.impls:
            self._bind(impl)
        self._plans.clear()

    def impls_of(self, plugin: object, name: str, remedy: str = "") -> list[Impl]:
        """Check a plugin and list its hookimpls, without adding them."""
        impls = _impls_in(plugin, name, remedy)
        _reject_unmarked(plugin, [impl.function for impl in impls])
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

    def without(self, impls: Collection[Impl]) -> Self:
        """Return a registry that shares everything with this one but these hookimpls."""
        other = copy.copy(self)
        vars(other).update(impls=[impl for impl in self.impls if impl not in impls], _plans={})
        return other

    def implements(self, *hooks: str) -> bool:
        """Say whether any plugin implements one of these hooks."""
        return any(impl.spec is not None and impl.hook in hooks for impl in self.impls)

    def plan(self, kind: type[Event]) -> CallPlan:
        """Return the calls to make for a kind of event."""
        if (plan := self._plans.get(kind)) is None:
            plan = self._plans[kind] = self._build_plan(kind)
        return plan

    def _build_plan(self, kind: type[Event]) -> CallPlan:
        roles = {spec: spec.meaning.role for spec in self.specs if spec.meaning and spec.meaning.takes(kind)}
        if all(role.name == "observe" for role in roles.values()):
            raise TenterhookError(
                f"No hook takes the event {kind.__name__}, so nothing would judge it. "
                "Is the plugin that declares it installed and on?"
            )
        plan = CallPlan(has_async_hooks=any(impl.is_async for impl in self._impls_for(kind)))
        for spec in sorted(roles, key=lambda spec: list(ROLES).index(roles[spec].name)):
            impls = [impl for impl in self.impls if impl.spec is spec]
            if not impls:
                continue
            caller = spec.caller(_stand_in(impl, position) for position, impl in enumerate(impls))
            if roles[spec].rewrites:
                plan.rewrites.append(caller)
            elif roles[spec].name == "observe":
                plan.observers.append(caller)
            else:
                plan.verdicts.append(caller)
        if issubclass(kind, StopEvent):
            plan.stores_for_later = bool(plan.verdicts)
        elif issubclass(kind, PreToolUse):
            after = self._impls_for(PostToolUse) + self._impls_for(PostToolUseFailure)
            plan.stores_for_later = any(impl.runs_for("Bash") for impl in after)
        return plan

    def _impls_for(self, kind: type[Event]) -> list[Impl]:
        specs = [spec for spec in self.specs if spec.meaning and spec.meaning.takes(kind)]
        return [impl for impl in self.impls if impl.spec in specs]

    def plain_caller(self, spec: Spec, tool: str | None) -> pluggy.HookCaller:
        """Return the call of a hook without a role, which pluggy makes unguarded."""
        impls = tuple(
            impl for impl in self.impls if impl.spec is spec and impl.runs_for(tool) and not impl.is_shadowed
        )
        if (spec, impls) not in self._plain_callers:
            self._plain_callers[spec, impls] = spec.caller(impl.function for impl in impls)
        return self._plain_callers[spec, impls]

    def _bind(self, impl: Impl) -> None:
        if spec := self._specs.get(impl.hook):
            _check(impl, spec)
            impl.spec = spec
        elif not impl.is_optional:
            raise PluginError(
                f"there is no hook named {impl.hook!r}. {suggest_or_upgrade(impl.hook, self._specs)} "
                "If another plugin declares it, use @hookimpl(optionalhook=True)."
            )


def _check(impl: Impl, spec: Spec) -> None:
    """Refuse a hookimpl that could not work as its hookspec says."""
    if not set(impl.arguments) <= set(spec.arguments):
        takes = ", ".join(spec.arguments) or "nothing"
        raise PluginError(f"{impl.hook} takes {takes}, not {', '.join(impl.arguments)}.")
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
    expected = _annotated_events(impl.function)
    if kind and expected and not any(issubclass(kind, each) or issubclass(each, kind) for each in expected):
        given = " | ".join(each.__name__ for each in _annotated_events(spec.function) or [kind])
        raise PluginError(
            f"{impl.hook} is given a {given}, not a {expected[0].__name__}. Mend its annotation."
        )


def _annotated_events(function: Callable[..., object]) -> list[type[Event]]:
    """List the kinds of event that a function's annotation says it takes. An unclear one gives none."""
    function = inspect.unwrap(function)
    written = getattr(function, "__annotations__", {}).get("event")
    annotation = resolve_annotation(written, vars(_events) | getattr(function, "__globals__", {}))
    kinds = list(get_args(annotation) or [annotation])
    return kinds if all(isinstance(each, type) and issubclass(each, Event) for each in kinds) else []


def _stand_in(impl: Impl, position: int) -> Callable[..., object]:
    """Return what pluggy calls in a hookimpl's place. It hands the call to the event's dispatch."""

    @mark_hookimpl
    def guarded(event: Any) -> object:
        return event._attachments.scope.call(impl, position)  # noqa: SLF001 - pluggy passes only the event

    return guarded


def hook_names(plugin: object) -> list[str]:
    """List the hooks that a plugin implements, even if it is a class that has not been constructed."""
    return sorted({impl.hook for impl in _impls_in(plugin, "", "")})


def hook_classes(module: object) -> list[type]:
    """List the plugin classes that a module defines."""
    return [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == vars(module)["__name__"] and has_hooks(value)
    ]


def has_hooks(namespace: object) -> bool:
    """Say whether a module or a class has a hookimpl. A guard without its mark counts, to be reported."""
    for name in dir(namespace):
        member = None if name.startswith("__") else getattr(namespace, name, None)
        if inspect.isroutine(member) and (
            hasattr(member, f"{PROJECT}_impl") or (_is_guard(name) and _looks_like_hookimpl(name, member))
        ):
            return True
    return False


def _reject_unmarked(plugin: object, marked: Collection[object]) -> None:
    """Refuse a function that looks like a hookimpl but that pluggy did not find."""
    for hook in CORE_SPECS:
        member = inspect.getattr_static(plugin, hook, None)  # so that no property is run
        if callable(member) or isinstance(member, classmethod):
            function = getattr(plugin, hook)
            if function not in marked and _looks_like_hookimpl(hook, function):
                raise PluginError(
                    f"{hook} would never run: it must be a function or method with @hookimpl. "
                    "If it is not a hook, rename it."
                )


def _looks_like_hookimpl(hook: str, function: Callable[..., object]) -> bool:
    """Say whether a hook's namesake takes just `event`, or is a guard that hides what it takes."""
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except ValueError:  # as for some functions that are written in C
        return False
    if parameters and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:
        return _is_guard(hook)  # a decorator without `functools.wraps` loses the mark too
    return [each.name for each in parameters] == ["event"]


def _is_guard(hook: str) -> bool:
    spec = CORE_SPECS.get(hook)
    return spec is not None and spec.meaning is not None and spec.meaning.role.guards
