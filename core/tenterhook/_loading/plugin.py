"""One installed or local plugin, and building it with its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any

from tenterhook._engine.engine import Engine
from tenterhook._engine.impls import Impl
from tenterhook._engine.registry import has_hooks, hook_classes
from tenterhook._errors import ConfigError, PluginError, describe
from tenterhook._loading import discovery
from tenterhook._loading.local import import_file, local_name
from tenterhook._loading.settings import Settings


class Plugin:
    """A plugin that config can name, whether or not it is loaded."""

    def __init__(self, name: str, origin: str, importer: Callable[[], object], *, enabled: bool) -> None:
        self.name, self.origin, self.importer, self.enabled = name, origin, importer, enabled
        self.built_in = False
        self.of_project = False
        """The project's config loads it, so its name means nothing elsewhere."""
        self.decided_by: str | None = None
        self.settings = Settings(name)
        self.instance: object = None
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
    def local(cls, path: str, *, of_project: bool) -> Plugin:
        plugin = cls(local_name(path), path, partial(import_file, path), enabled=True)
        plugin.of_project = of_project
        return plugin

    @property
    def remedy(self) -> str:
        where = " --project" if self.of_project else ""
        return (
            f"The person can fix it, or switch it off with `tenterhook plugins disable {self.name}{where}`."
        )

    @property
    def fingerprint(self) -> str:
        shadowed = [impl.hook for impl in self.impls if impl.is_shadowed]
        return repr((self.origin, sorted(self.settings.values.items()), shadowed, self.failure is None))

    @property
    def error(self) -> str | None:
        """Why it cannot load."""
        return None if self.failure is None else describe(self.failure)


def add_plugins(engine: Engine, plugins: list[tuple[object, str | None]]) -> None:
    """Add plugins that a program holds, each with the name that it wants, if any."""
    built = {}
    try:
        for plugin, wanted in plugins:
            name = str(wanted or getattr(plugin, "__name__", type(plugin).__name__)).rpartition(".")[2]
            if name in engine.names:
                name = f"{name}-{len(engine.names)}"
            engine.names.add(name)
            built[name] = construct(plugin_in(plugin), Settings(name))
            engine.registry.declare_hooks(built[name])
        for name, plugin in built.items():
            impls = engine.registry.impls_of(plugin, name)
            if not impls and not hasattr(plugin, "tenterhook_hookspecs"):
                raise PluginError("it has no @hookimpl.")
            engine.registry.add(sorted(impls, key=lambda impl: impl.priority))
    except PluginError as error:
        raise PluginError(f"Plugin {name!r} cannot load: {error}") from None


def plugin_in(imported: object) -> object:
    """A module that defines one plugin class, and no hook functions, stands for that class."""
    if not isinstance(imported, ModuleType) or has_hooks(imported) or not (classes := hook_classes(imported)):
        return imported
    if len(classes) > 1:
        raise PluginError("it defines several plugin classes. Give each its own file or entry point.")
    if hasattr(imported, "tenterhook_hookspecs") and not hasattr(classes[0], "tenterhook_hookspecs"):
        raise PluginError(f"tenterhook_hookspecs belongs on class {classes[0].__name__}.")
    return classes[0]


def construct(plugin: object, settings: Settings) -> object:
    """The object whose hookimpls run: a class's instance, or the plugin itself."""
    if not isinstance(plugin, type):
        return plugin
    try:
        return plugin(**settings.values)
    except (TypeError, ValueError) as error:
        if not settings.files:
            raise PluginError(describe(error)) from error
        raise ConfigError(f"{' and '.join(settings.files)}: [plugins.{settings.name}]: {error}") from None


def build(imported: object, values: Mapping[str, tuple[Any, str]], name: str) -> object:
    """Construct a plugin from settings that no layer limits, each with its source."""
    plugin = plugin_in(imported)
    settings = Settings(name, plugin)
    for key, (value, source) in values.items():
        settings.add({key: value}, source, lambda part: True)
    return construct(plugin, settings)
