"""One installed or local plugin: importing it, and building it with its settings."""

from __future__ import annotations

import inspect
import os
import sys
import typing
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from tenterhook._engine.engine import Engine
from tenterhook._engine.impls import Impl
from tenterhook._engine.registry import has_hooks, hook_classes
from tenterhook._errors import ConfigError, PluginError, describe
from tenterhook._loading import discovery
from tenterhook._loading.config import check_table

Settings = Mapping[str, tuple[Any, str]]  # name: (value, the file that set it)


class Plugin:
    """A plugin that config can name, whether or not it is loaded."""

    def __init__(self, name: str, origin: str, importer: Callable[[], object], *, enabled: bool) -> None:
        self.name, self.origin, self.importer, self.enabled = name, origin, importer, enabled
        self.built_in = False
        self.decided_by: str | None = None
        self.settings: dict[str, tuple[Any, str]] = {}
        self.impls: list[Impl] = []
        self.failure: BaseException | None = None

    @classmethod
    def installed(cls, point: discovery.EntryPoint) -> Plugin:
        origin = f"{point['distribution']} {point['version']}"
        plugin = cls(
            point["name"], origin, partial(discovery.load, point["value"]), enabled=not point["optional"]
        )
        plugin.built_in = point["distribution"] == "tenterhook"
        return plugin

    @classmethod
    def local(cls, path: str) -> Plugin:
        return cls(local_name(path), path, partial(_import_file, path), enabled=True)

    @property
    def remedy(self) -> str:
        return f"The person can fix it, or switch it off with `tenterhook plugins disable {self.name}`."

    @property
    def error(self) -> str | None:
        """Why it cannot load."""
        return None if self.failure is None else describe(self.failure)


def local_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _import_file(path: str) -> ModuleType:
    # Compiled afresh: a .pyc can't tell apart two saves within one second.
    try:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
    except OSError as error:
        raise PluginError(f"its file {os.path.basename(path)} cannot be read: {error.strerror}") from None
    module = ModuleType(f"_tenterhook_local_{local_name(path)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    if has_hooks(module) and (classes := hook_classes(module)):
        raise PluginError(
            f"it has hook functions, so class {classes[0].__name__} would never run. Split the file."
        )
    return module


def add_plugins(engine: Engine, plugins: list[tuple[object, str | None]]) -> None:
    """Add plugins that a program holds, each with the name that it wants, if any."""
    built = {}
    try:
        for plugin, wanted in plugins:
            name = str(wanted or getattr(plugin, "__name__", type(plugin).__name__)).rpartition(".")[2]
            if name in engine.names:
                name = f"{name}-{len(engine.names)}"
            engine.names.add(name)
            built[name] = build(plugin)
            engine.registry.declare_hooks(built[name])
        for name, plugin in built.items():
            impls = engine.registry.impls_of(plugin, name)
            if not impls and not hasattr(plugin, "tenterhook_hookspecs"):
                raise PluginError("it has no @hookimpl.")
            engine.registry.add(sorted(impls, key=lambda impl: impl.priority))
    except PluginError as error:
        raise PluginError(f"Plugin {name!r} cannot load: {error}") from None


def build(plugin: object, settings: Settings | None = None, name: str = "") -> object:
    """The object whose hookimpls run: a class's instance, or the plugin itself."""
    if isinstance(plugin, ModuleType) and not has_hooks(plugin) and (classes := hook_classes(plugin)):
        if len(classes) > 1:
            raise PluginError("it defines several plugin classes. Give each its own file or entry point.")
        if hasattr(plugin, "tenterhook_hookspecs") and not hasattr(classes[0], "tenterhook_hookspecs"):
            raise PluginError(f"tenterhook_hookspecs belongs on class {classes[0].__name__}.")
        plugin = classes[0]
    for key, (value, source) in (settings or {}).items():
        check_table({key: value}, _setting_types(plugin, key), source, f"[plugins.{name}] setting")
    if not isinstance(plugin, type):
        return plugin
    try:
        return plugin(**{key: value for key, (value, _) in (settings or {}).items()})
    except (TypeError, ValueError) as error:
        if not settings:
            raise PluginError(describe(error)) from error
        sources = " and ".join(dict.fromkeys(source for _, source in settings.values()))
        raise ConfigError(f"{sources}: [plugins.{name}]: {error}") from None


def _setting_types(plugin: object, key: str) -> dict[str, Any]:
    if not isinstance(plugin, type):
        return {}
    parameters = inspect.signature(plugin).parameters.values()
    named = [item for item in parameters if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)]
    try:
        hints = typing.get_type_hints(plugin.__init__)  # type: ignore[misc]
    except (NameError, TypeError):  # they name something imported only for type checkers
        hints = {}
    types = {item.name: hints.get(item.name, _type_of_default(item)) for item in named}
    if any(item.kind is item.VAR_KEYWORD for item in parameters):
        types.setdefault(key, Any)
    return types


def _type_of_default(parameter: inspect.Parameter) -> Any:
    kind = type(parameter.default)
    return {int: float, tuple: list}.get(kind, kind) if kind in (bool, int, float, str, list, tuple) else Any
