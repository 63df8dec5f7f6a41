"""From entry points and config files to an engine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from tenterhook._engine import reserved
from tenterhook._engine.engine import MAX_CONTINUATIONS, Engine, Watcher
from tenterhook._engine.registry import Impl, Unloadable
from tenterhook._errors import ConfigError, PluginError, TenterhookError, UntrustedError, suggest
from tenterhook._loading import discovery
from tenterhook._loading.config import Config, Settings, explicit_path, find_project_file
from tenterhook._loading.discovery import store_for
from tenterhook._loading.layers import FLAGS, Switches, read_layers
from tenterhook._loading.plugin import Plugin, construct, imported_neighbours, plugin_in
from tenterhook._stores import Store
from tenterhook.files import system_config_paths, user_config_path


class Setup:
    """Everything that loading decided. Problems are collected, so that commands can still show them."""

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        project_dir: str | os.PathLike[str] | None = None,
        enable: Iterable[str] = (),
        disable: Iterable[str] = (),
        entry_points: list[discovery.EntryPoint] | None = None,
        *,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        store: Store | str | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        self.engine = Engine()
        self.engine.watcher = watcher
        self.registry, self.notices = self.engine.registry, self.engine.load_notices
        self.plugins: dict[str, Plugin] = {}
        self.errors: list[TenterhookError] = []
        self.untrusted: UntrustedError | None = None
        self.paths: tuple[str, ...] = (*system_config_paths(), user_config_path())
        """The files that decide which hooks run. Some may not exist."""
        self.looked_for: dict[str, bool] = {}
        """Each path whose coming or going may change the result, and whether it was there beforehand."""
        self.project_file: str | None = None
        self.all_known = False
        """The config could be read, so `plugins` has the local ones too."""
        self.switches = Switches(self.plugins, self.notices)
        self._layers: list[Config] = []
        self._needs_trust: list[str] = []
        try:
            for point in discovery.scan() if entry_points is None else entry_points:
                self._offer(Plugin.installed(point))
            tables = {name: dict(table) for name, table in (settings or {}).items()}
            flags = Config(FLAGS, {"enable": list(enable), "disable": list(disable), "plugins": tables})
            self._read(explicit_path(config), os.fspath(project_dir or "."), flags)
            self._configure_engine(store)
        except TenterhookError as error:
            self.errors.append(error)  # and import nothing, since we can't tell what is disabled
            return
        self._import()
        self._stand_in_for_broken()
        self._weigh_untrusted()
        self._put_in_order()
        self.engine.config_paths = self.paths
        self.engine.fingerprints = {
            name: each.fingerprint for name, each in self.plugins.items() if each.enabled
        }
        self.engine.names.update(self.engine.fingerprints)

    def _offer(self, plugin: Plugin, earlier: Iterable[Config] = ()) -> None:
        first = self.plugins.setdefault(plugin.name, plugin)
        # Else a later layer could get rid of a required built-in by loading a file of its name.
        is_required = any(plugin.name in layer.require for layer in earlier)
        if plugin.name not in reserved.PLUGINS and first.built_in != plugin.built_in and not is_required:
            self.plugins[plugin.name] = plugin if first.built_in else first
        elif first.origin != plugin.origin:

            def clash() -> None:
                raise PluginError(f"both {first.origin} and {plugin.origin} provide it. Remove or rename one")

            first.importer, first.enabled = clash, first.enabled or plugin.enabled

    def _read(self, named: str | None, project_dir: str, flags: Config) -> None:
        self.project_file = named or find_project_file(project_dir)
        self.paths += (self.project_file,) if self.project_file else ()
        self._layers = read_layers(self.project_file, flags, is_named=named is not None)
        for rank, layer in enumerate(self._layers):
            layer.rank = rank
            self.paths += tuple(layer.load)
            of_project = layer.source == self.project_file != user_config_path()
            for path in layer.load if layer.trusted else ():
                self._offer(Plugin.local(path, of_project=of_project), self._layers[:rank])
        self.all_known = True
        for layer in self._layers:
            self.switches.apply(layer)
            for name in [*layer.order, *layer.plugins] if layer.trusted else ():
                self.switches.find(name, layer)

    def _configure_engine(self, store: Store | str | None) -> None:
        trusted = [layer for layer in self._layers if layer.trusted]
        self.engine.agent_settings = {key: value for layer in trusted for key, value in layer.agent.items()}
        self.engine.max_continuations = self.engine.agent_settings.get("max_continuations", MAX_CONTINUATIONS)
        if store is None:
            store = next((layer.store for layer in reversed(trusted) if layer.store), None)
        if store is not None:
            self.engine.store = store_for(store)

    def _import(self) -> None:
        for step in (self._build, self._check):  # every hookspec is declared before any hookimpl is checked
            for _, plugin in sorted(self.plugins.items()):
                try:
                    if plugin.enabled and plugin.failure is None:
                        step(plugin)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    plugin.failure = error
                    self.engine.report(error)
                    if isinstance(error, ConfigError):
                        self.errors.append(error)
        for plugin in self.plugins.values():
            if not plugin.enabled:
                self._merge_settings(plugin, None)

    def _build(self, plugin: Plugin) -> None:
        if self.engine.watcher is not None:
            self.engine.watcher.starting(f"loading the plugin {plugin.name!r}")
        imported = plugin_in(plugin.importer())
        if plugin.origin in self.paths:  # a local one
            self.paths += tuple(imported_neighbours())
        self._merge_settings(plugin, imported)
        plugin.instance = construct(imported, plugin.settings)
        self.registry.declare_hooks(plugin.instance)

    def _check(self, plugin: Plugin) -> None:
        plugin.impls = self.registry.impls_of(plugin.instance, plugin.name, plugin.remedy)
        if not plugin.impls and not hasattr(plugin.instance, "tenterhook_hookspecs"):
            self.notices.append(f"Plugin {plugin.name!r} has no @hookimpl, so it does nothing.")

    def _merge_settings(self, plugin: Plugin, imported: object) -> None:
        def may_loosen(layer: Config, part: str) -> bool:
            if not plugin.enabled:  # its settings do nothing, and are only listed
                return layer.trusted
            if not self.switches.may_loosen(plugin.name, layer):
                return False
            if not layer.trusted:
                self._needs_trust.append(f"plugins.{plugin.name}.{part}")
            return layer.trusted

        plugin.settings = Settings(plugin.name, imported)
        for layer in self._layers:
            plugin.settings.add(layer.plugins.get(plugin.name, {}), layer.source, partial(may_loosen, layer))

    def _stand_in_for_broken(self) -> None:
        """Nobody knows what a plugin that cannot load would have stopped, so it stops everything."""
        guards = [spec for spec in self.registry.specs if spec.meaning and spec.meaning.role.guards]
        for name, plugin in self.plugins.items():
            if plugin.failure is None:
                continue
            if name in self.switches.shadowed:
                self.notices.append(f"The shadowed plugin {name!r} cannot load: {plugin.error}.")
                plugin.impls = []
                continue
            plugin.impls = [Unloadable(name, spec, plugin.failure, plugin.remedy) for spec in guards]
            if layer := self.switches.required_by(name):
                message = f"{layer.source} requires the plugin {name!r}, which cannot load: {plugin.error}."
                self.errors.append(ConfigError(message))

    def _weigh_untrusted(self) -> None:
        """An untrusted project may still switch off what decides nothing, unless the person wants it."""
        project = next((layer for layer in self._layers if not layer.trusted), None)
        if project is None:
            return
        wants = [key for key in ("load", "order", "shadow", "store", "agent") if getattr(project, key)]
        wants += self._needs_trust
        for name in project.plugins if not project.load else ():
            self.switches.find(name, project)
        for entry in project.disable:
            name, _, hook = entry.partition(":")
            plugin = self.plugins.get(name)
            if plugin is not None and plugin.decided_by == FLAGS:
                continue
            affected = [impl for impl in plugin.impls if hook in ("", impl.hook)] if plugin else []
            if affected and (name in self.switches.wanted or any(impl.decides for impl in affected)):
                wants.append(f"disable {entry!r}")
            else:
                self.switches.switch_off(entry, project)
        if wants:
            self.untrusted = UntrustedError(
                f"{project.source} has settings that count only in a trusted folder: {', '.join(wants)}. "
                f"Read it, then run `tenterhook trust` in {os.path.dirname(project.source)}."
            )

    def _put_in_order(self) -> None:
        order = dict.fromkeys(
            name for layer in reversed(self._layers) if layer.trusted for name in layer.order
        )
        rank = {name: position for position, name in enumerate(order)}
        hooks_off, shadowed = self.switches.hooks_off, self.switches.shadowed

        def place(impl: Impl) -> tuple[int, int, bool, str]:
            # Built-ins are outermost: first, or among trylast hooks last.
            later = self.plugins[impl.plugin].built_in == (impl.priority > 0)
            return rank.get(impl.plugin, len(rank)), impl.priority, later, impl.plugin

        impls = [impl for plugin in self.plugins.values() if plugin.enabled for impl in plugin.impls]
        for impl in impls:
            impl.is_shadowed = impl.plugin in shadowed or impl.entry in shadowed
        # A plugin that cannot load has no hooks to pick from.
        kept = [impl for impl in impls if impl.entry not in hooks_off or isinstance(impl, Unloadable)]
        self.registry.add(sorted(kept, key=place))
        for entry, source in (hooks_off | shadowed).items():
            name, one_hook, hook = entry.partition(":")
            plugin = self.plugins[name]
            hooks = {impl.hook for impl in plugin.impls}
            if one_hook and plugin.enabled and not plugin.error and hook not in hooks:
                self.notices.append(f"{source}: {name!r} has no hook {hook!r}. {suggest(hook, hooks)}")
