"""Builds an engine from the entry points and the layers of config."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tenterhook._engine.engine import MAX_CONTINUATIONS, Engine, Watcher
from tenterhook._engine.registry import Impl, Unloadable
from tenterhook._errors import ConfigError, PluginError, TenterhookError, UntrustedError, suggest
from tenterhook._loading import discovery
from tenterhook._loading.config import (
    Config,
    exists,
    explicit_path,
    find_project_file,
    project_candidates,
    read,
)
from tenterhook._loading.plugin import Plugin, construct, imported_neighbours, local_name, plugin_in
from tenterhook._loading.settings import Settings
from tenterhook._stores import Store
from tenterhook._trust import is_trusted, trust_path
from tenterhook.files import canonical, system_config_paths, user_config_path

FLAGS = "the command line"


class Setup:
    """Everything that loading decided. Problems are collected, so that commands can still show them.

    With `workstation`, as in the `tenterhook` command, the plugins of that entry-point group start as on.
    Without `imports`, it only finds out which plugins are on, and runs none of their code.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        project_dir: str | os.PathLike[str] | None = None,
        enable: Iterable[str] = (),
        disable: Iterable[str] = (),
        *,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        store: Store | str | None = None,
        watcher: Watcher | None = None,
        workstation: bool = False,
        imports: bool = True,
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
            for point in discovery.scan():
                self._add(Plugin.installed(point, workstation=workstation))
            tables = {name: dict(table) for name, table in (settings or {}).items()}
            flags = Config(FLAGS, {"enable": list(enable), "disable": list(disable), "plugins": tables})
            self._read(explicit_path(config), os.fspath(project_dir or "."), flags)
            if not imports:
                return
            self._configure_engine(store)
        except TenterhookError as error:
            self.errors.append(error)  # and import nothing, since we can't tell what is disabled
            return
        self._import()
        self._block_for_broken()
        self._apply_untrusted()
        self._put_in_order()
        self.engine.config_paths = self.paths
        self.engine.fingerprints = {
            name: each.fingerprint for name, each in self.plugins.items() if each.enabled
        }
        self.engine.names.update(self.engine.fingerprints)
        self.engine.on_by_default = frozenset(
            name for name, each in self.plugins.items() if each.of_workstation and not each.decided_by
        )

    def _add(self, plugin: Plugin) -> None:
        """Add a plugin. If another has its name, neither can load, so that none can displace a guard."""
        first = self.plugins.setdefault(plugin.name, plugin)
        if first.origin == plugin.origin:
            return

        def clash() -> None:
            raise PluginError(f"both {first.origin} and {plugin.origin} provide it. Remove or rename one")

        first.importer = clash
        first.enabled = first.enabled or plugin.enabled

    def _look_for(self, paths: Iterable[str]) -> None:
        """Record whether each path is there, and the links on the way to it."""
        for path in paths:
            for each in (path, *map(str, filter(os.path.islink, Path(path).parents))):
                self.looked_for.setdefault(each, os.path.lexists(each))

    def _read(self, named: str | None, project_dir: str, flags: Config) -> None:
        """Read the layers, add their local plugins, and switch plugins on and off."""
        self._look_for([*self.paths, *([named] if named else project_candidates(project_dir))])
        self.project_file = named or find_project_file(project_dir)
        if self.project_file:
            self.paths += (self.project_file,)
            # A worktree shares the trust of its main checkout.
            folder = Path(canonical(os.path.dirname(self.project_file)))
            self._look_for([trust_path(), *(str(each / ".git") for each in (folder, *folder.parents))])
        self._layers = _read_layers(self.project_file, flags, is_named=named is not None)
        for rank, layer in enumerate(self._layers):
            layer.rank = rank
            self.paths += tuple(layer.load)
            of_project = layer.source == self.project_file != user_config_path()
            if layer.trusted:
                self._look_for(layer.load)
                for path in layer.load:
                    self._add(Plugin.local(path, of_project=of_project))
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
            self.engine.store = discovery.store_for(store)

    def _import(self) -> None:
        """Import and build each plugin that is on, and record why one cannot load."""
        for step in (self._build, self._check):  # every hookspec is declared before any hookimpl is checked
            for _, plugin in sorted(self.plugins.items()):
                try:
                    if plugin.enabled and plugin.failure is None:
                        step(plugin)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    plugin.failure = error
                    self.engine.report(error, plugin.name)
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
        self.registry.declare_hooks(plugin.instance, plugin.name)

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

    def _block_for_broken(self) -> None:
        """Make a plugin that cannot load stop everything, since nobody knows what it would have stopped."""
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

    def _apply_untrusted(self) -> None:
        """Let an untrusted project switch off what decides nothing and is not wanted. Report the rest."""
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
            is_wanted = name in self.switches.wanted or (plugin is not None and plugin.of_workstation)
            if affected and (is_wanted or any(impl.decides for impl in affected)):
                wants.append(f"disable {entry!r}")
            else:
                self.switches.switch_off(entry, project)
        if wants:
            self.untrusted = UntrustedError(
                f"{project.source} has settings that count only in a trusted folder: {', '.join(wants)}. "
                f"Read it, then run `tenterhook trust` in {os.path.dirname(project.source)}."
            )

    def _put_in_order(self) -> None:
        """Register the hookimpls that are on, in the order in which they are called."""
        order = dict.fromkeys(
            name for layer in reversed(self._layers) if layer.trusted for name in layer.order
        )
        rank = {name: position for position, name in enumerate(order)}
        hooks_off, shadowed = self.switches.hooks_off, self.switches.shadowed

        def place(impl: Impl) -> tuple[int, int, bool, str]:
            # Built-ins are outermost: first, or among trylast hooks last.
            built_in = self.plugins[impl.plugin].built_in
            later = built_in if impl.priority > 0 else not built_in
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


def _read_layers(project_file: str | None, flags: Config, *, is_named: bool) -> list[Config]:
    """Read the layers, weakest first. A project's is trusted if its folder is, or the person named it."""
    layers = [read(path) for path in system_config_paths() if exists(path)]
    for layer in layers:
        layer.binds_flags = True
    if exists(user_config_path()):
        layers.append(read(user_config_path()))
    if project_file is not None and project_file not in [layer.source for layer in layers]:
        layers.append(project := read(project_file))
        project.trusted = is_named or is_trusted(os.path.dirname(project_file))
    return [*layers, flags]


class Switches:
    """Applies each layer's `enable`, `require`, `disable` and `shadow`, as far as that layer may."""

    def __init__(self, plugins: dict[str, Plugin], notices: list[str]) -> None:
        self._plugins, self._notices = plugins, notices
        self._requirers: dict[str, list[Config]] = {}
        self.hooks_off: dict[str, str] = {}
        """The file that switches off each "plugin:hook"."""
        self.shadowed: dict[str, str] = {}
        """The file that shadows each "plugin" or "plugin:hook"."""
        self.wanted: set[str] = set()
        """The plugins that a trusted layer asks for by name."""

    def apply(self, layer: Config) -> None:
        """Apply one layer. An untrusted one's `disable` waits until it is known what each plugin does."""
        unloaded = set() if layer.trusted else set(map(local_name, layer.load))
        for entry in layer.enable + layer.require:
            if _plugin_of(entry) not in unloaded:
                self._switch_on(entry, layer)
        for name in set(map(_plugin_of, layer.require)) - unloaded:
            self._require(name, layer)
        if layer.trusted:
            self.wanted.update(map(_plugin_of, layer.enable + layer.require), map(local_name, layer.load))
            for entry in layer.disable:
                self.switch_off(entry, layer)
            for entry in layer.shadow:
                name = _plugin_of(entry)
                if self.find(name, layer) and self.may_loosen(name, layer, "shadow"):
                    self.shadowed[entry] = layer.source

    def switch_off(self, entry: str, layer: Config) -> None:
        plugin = self.find(_plugin_of(entry), layer)
        if plugin is None or not self.may_loosen(plugin.name, layer):
            return
        if ":" in entry:
            self.hooks_off[entry] = layer.source
        else:
            plugin.enabled, plugin.decided_by = False, layer.source

    def required_by(self, name: str) -> Config | None:
        return next(iter(self._requirers.get(name, ())), None)

    def may_loosen(self, name: str, layer: Config, verb: str = "disable or reconfigure") -> bool:
        """Say whether no earlier layer requires the plugin. Flags are bound only by the system's."""
        for requirer in self._requirers.get(name, ()):
            if requirer.rank < layer.rank and (requirer.binds_flags or layer.source != FLAGS):
                notice = f"{layer.source} may not {verb} {name!r}, which {requirer.source} requires."
                if notice not in self._notices:
                    self._notices.append(notice)
                return False
        return True

    def find(self, name: str, layer: Config, *, needed: bool = False) -> Plugin | None:
        """Return the plugin that a layer names. A missing one gets a notice, or an error if `needed`."""
        if name not in self._plugins:
            hint = suggest(name, self._plugins)
            message = f"{layer.source} names the plugin {name!r}, which is not installed. {hint}"
            if needed:
                raise ConfigError(message)
            self._notices.append(message)  # `pip uninstall` must not lock anyone out
        return self._plugins.get(name)

    def _switch_on(self, entry: str, layer: Config) -> None:
        plugin = self.find(_plugin_of(entry), layer, needed=True)
        if plugin is not None and ":" not in entry:
            plugin.enabled, plugin.decided_by = True, layer.source
        self.hooks_off.pop(entry, None)

    def _require(self, name: str, layer: Config) -> None:
        """Make a plugin run whole, whatever the layers before have switched off."""
        self._switch_on(name, layer)
        self._requirers.setdefault(name, []).append(layer)
        for entries in (self.hooks_off, self.shadowed):
            for entry in [entry for entry in entries if _plugin_of(entry) == name]:
                del entries[entry]


def _plugin_of(entry: str) -> str:
    return entry.partition(":")[0]
