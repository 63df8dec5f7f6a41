"""Imports a plugin, from its entry point or its file, and builds it with its settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from tenterhook._engine.engine import Engine
from tenterhook._engine.registry import Impl, has_hooks, hook_classes
from tenterhook._errors import ConfigError, PluginError, TenterhookError, describe, suggest
from tenterhook._loading import discovery
from tenterhook._loading.settings import Settings
from tenterhook.files import canonical


class Plugin:
    """A plugin that config can name, whether or not it is loaded."""

    def __init__(self, name: str, origin: str, importer: Callable[[], object], *, enabled: bool) -> None:
        self.name, self.origin, self.importer, self.enabled = name, origin, importer, enabled
        self.built_in = False
        self.of_workstation = False
        """It is on because the `tenterhook` command runs it, unless config says otherwise."""
        self.of_project = False
        """The project's config loads it, so its name means nothing elsewhere."""
        self.decided_by: str | None = None
        self.settings = Settings(name)
        self.instance: object = None
        self.impls: list[Impl] = []
        self.failure: BaseException | None = None

    @classmethod
    def installed(cls, point: discovery.EntryPoint, *, workstation: bool) -> Plugin:
        of_workstation = workstation and point.group == discovery.WORKSTATION_GROUP
        origin = f"{point.distribution} {point.version}"
        plugin = cls(
            point.name,
            origin,
            partial(discovery.load_plugin, point),
            enabled=of_workstation or point.group == discovery.GROUP,
        )
        plugin.built_in = point.distribution == "tenterhook"
        plugin.of_workstation = of_workstation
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


def add_plugins(
    engine: Engine,
    plugins: list[tuple[object, str | None]],
    settings: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """Add plugins that a program holds or names, each with the name that it wants, if any."""
    named = [(plugin, wanted or _name_of(plugin)) for plugin, wanted in plugins]
    for name in (settings or {}).keys() - {name for _, name in named}:
        raise TenterhookError(f"There are settings for {name!r}, but no plugin was given by that name.")
    built = {}
    try:
        for plugin, wanted in named:
            name = f"{wanted}-{len(engine.names)}" if wanted in engine.names else wanted
            engine.names.add(name)
            imported = plugin_in(_import_installed(plugin) if isinstance(plugin, str) else plugin)
            own_settings = Settings(name, imported)
            own_settings.add((settings or {}).get(wanted, {}), "settings", lambda part: True)
            built[name] = construct(imported, own_settings)
            engine.registry.declare_hooks(built[name], name)
        for name, plugin in built.items():
            impls = engine.registry.impls_of(plugin, name)
            if not impls and not hasattr(plugin, "tenterhook_hookspecs"):
                raise PluginError("it has no @hookimpl.")
            engine.registry.add(sorted(impls, key=lambda impl: impl.priority))
    except PluginError as error:
        raise PluginError(f"Plugin {name!r} cannot load: {error}") from error.__cause__


def _name_of(plugin: object) -> str:
    if isinstance(plugin, str):
        return plugin
    return str(getattr(plugin, "__name__", type(plugin).__name__)).rpartition(".")[2]


def _import_installed(name: str) -> object:
    installed = discovery.names(discovery.GROUP)
    if name not in installed:
        raise TenterhookError(
            f"No plugin named {name!r} is installed. If it is yours, run `pip install -e .` first. "
            + suggest(name, installed)
        )
    try:
        return discovery.load_plugin(discovery.entry_point(discovery.GROUP, name))
    except Exception as error:
        raise PluginError(f"{describe(error)}.") from error


def plugin_in(imported: object) -> object:
    """Return a module's one plugin class if it has no hook functions, or else what was imported."""
    if not isinstance(imported, ModuleType) or has_hooks(imported) or not (classes := hook_classes(imported)):
        return imported
    if len(classes) > 1:
        raise PluginError("it defines several plugin classes. Give each its own file or entry point.")
    if hasattr(imported, "tenterhook_hookspecs") and not hasattr(classes[0], "tenterhook_hookspecs"):
        raise PluginError(f"tenterhook_hookspecs belongs on class {classes[0].__name__}.")
    return classes[0]


def construct(plugin: object, settings: Settings) -> object:
    """Return the object whose hookimpls run: a class's instance, or the plugin itself."""
    if not isinstance(plugin, type):
        return plugin
    if missing := settings.missing():
        raise PluginError(f"it needs the setting {missing[0]!r}, in the table [plugins.{settings.name}].")
    arguments = settings.arguments()
    try:
        return plugin(**arguments)
    except (TypeError, ValueError) as error:
        if not settings.files:
            raise PluginError(describe(error)) from error
        raise ConfigError(f"{' and '.join(settings.files)}: [plugins.{settings.name}]: {error}") from error


# Importing a plugin from its file, and the files that it imports from beside it.


class _FreshLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile afresh, since a .pyc can't tell apart two saves within one second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _NeighbourFinder:
    """Finds the modules beside a plugin. It is asked last, so that none hides an installed one."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self.found: dict[str, tuple[str, str]] = {}
        """Each module's plugin folder, and its own file or folder."""

    def prefer(self, folder: str) -> None:
        """Search a plugin's folder before the others."""
        if self not in sys.meta_path:
            sys.meta_path.append(self)
        self._folders = [folder, *(other for other in self._folders if other != folder)]
        # Another folder's `helpers` must not stand in for this one's.
        stale = {name for name, (home, _) in self.found.items() if home != folder}
        for name in [name for name in sys.modules if name.partition(".")[0] in stale]:
            del sys.modules[name]
        for name in stale:
            del self.found[name]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for folder in self._folders if path is None else ():
            sys.path_importer_cache.pop(folder, None)  # its listing may be a moment too old
            if (spec := PathFinder.find_spec(name, [folder])) is not None:
                if isinstance(spec.loader, SourceFileLoader):
                    spec.loader = _FreshLoader(name, spec.loader.path)
                is_package = spec.submodule_search_locations is not None
                self.found[name] = folder, os.path.join(folder, name) if is_package else str(spec.origin)
                return spec
        return None


_neighbours = _NeighbourFinder()


def local_name(path: str) -> str:
    """Return the name of the plugin in a file."""
    return os.path.splitext(os.path.basename(path))[0]


def import_file(path: str) -> ModuleType:
    """Import a local plugin, which may in turn import the files beside it."""
    name = f"_tenterhook_local_{local_name(path)}"
    try:
        code = _FreshLoader(name, path).get_code(name)
    except OSError as error:
        raise PluginError(f"its file {os.path.basename(path)} cannot be read: {error.strerror}") from None
    _neighbours.prefer(os.path.dirname(canonical(path)))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    exec(code, vars(module))
    if has_hooks(module) and (classes := hook_classes(module)):
        raise PluginError(
            f"it has hook functions, so class {classes[0].__name__} would never run. Split the file."
        )
    return module


def imported_neighbours() -> list[str]:
    """List the imported files beside the latest local plugin. They decide what it does too."""
    return [path for _, path in _neighbours.found.values()]
