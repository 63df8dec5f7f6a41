"""From entry points and config files to hookimpls in call order."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from tenterhook._engine import reserved
from tenterhook._engine.engine import MAX_CONTINUATIONS, Engine
from tenterhook._engine.impls import Impl, Unloadable
from tenterhook._engine.watcher import Watcher
from tenterhook._errors import ConfigError, PluginError, TenterhookError, UntrustedError, suggest
from tenterhook._loading import config as _config
from tenterhook._loading import discovery as _discovery
from tenterhook._loading.config import Config
from tenterhook._loading.plugin import Plugin, build, local_name
from tenterhook._storage.files import user_config_path
from tenterhook._storage.trust import is_trusted

FLAGS = "the command line"


class Setup:
    """Everything that loading decided. Problems are collected, so that commands can still show them."""

    def __init__(
        self,
        config: str | os.PathLike[str] | None = None,
        project_dir: str | os.PathLike[str] | None = None,
        enable: Iterable[str] = (),
        disable: Iterable[str] = (),
        entry_points: list[_discovery.EntryPoint] | None = None,
        *,
        watcher: Watcher | None = None,
    ) -> None:
        self.plugins: dict[str, Plugin] = {}
        self.engine = Engine()
        self.engine.watcher = watcher
        self.registry = self.engine.registry
        self.agent: dict[str, Any] = {}
        self.notices = self.registry.notices
        self.errors: list[TenterhookError] = []
        self.untrusted: UntrustedError | None = None
        self.paths: tuple[str, ...] = ()
        self.project_file: str | None = None
        self.all_known = False  # the config could be read, so `plugins` has the local ones too
        self._configs: list[Config] = []  # weakest first
        self._distrusted: Config | None = None  # the parts of the project's file that wait for trust
        self._hooks_off: dict[str, str] = {}  # "plugin:hook": the file that says so
        try:
            for point in _discovery.scan() if entry_points is None else entry_points:
                self._offer(Plugin.installed(point))
            self._read(_config.explicit_path(config), os.fspath(project_dir or "."))
            self._configs.append(Config(FLAGS, {"enable": list(enable), "disable": list(disable)}))
            self._arrange()
        except TenterhookError as error:
            self.errors.append(error)  # and import nothing, since we can't tell what is disabled
            return
        self._import()
        self._weigh_distrusted()
        self._put_in_order()
        self.engine.agent_settings, self.engine.config_paths = self.agent, self.paths
        self.engine.max_continuations = self.agent.get("max_continuations", MAX_CONTINUATIONS)
        self.engine.names.update(name for name, plugin in self.plugins.items() if plugin.enabled)

    def _offer(self, plugin: Plugin) -> None:
        first = self.plugins.setdefault(plugin.name, plugin)
        if plugin.name not in reserved.PLUGINS and first.built_in != plugin.built_in:
            self.plugins[plugin.name] = plugin if first.built_in else first
        elif first.origin != plugin.origin:

            def clash() -> None:
                raise PluginError(f"both {first.origin} and {plugin.origin} provide it. Remove or rename one")

            first.importer, first.enabled = clash, first.enabled or plugin.enabled

    def _read(self, explicit: str | None, project_dir: str) -> None:
        self.project_file = explicit or _config.find_project_file(project_dir)
        has_user_file = _config.exists(user_config_path())
        user = _config.read(user_config_path()) if has_user_file else Config(user_config_path(), {})
        self._configs.append(user)
        self.paths = (user.source, *user.load)
        if self.project_file in (None, user.source):
            return
        assert self.project_file is not None
        project = _config.read(self.project_file)
        self.paths += (project.source, *project.load)
        self._protect(user.require, project)
        if not explicit and not is_trusted(os.path.dirname(project.source)):
            self._distrusted = project
            local = set(map(local_name, project.load))
            harmless = {
                key: [name for name in names if name.partition(":")[0] not in local]
                for key, names in (("enable", project.enable), ("require", project.require))
            }
            project = Config(project.source, harmless)
        self._configs.append(project)

    def _protect(self, required: list[str], project: Config) -> None:
        for name in required:
            switches = [entry for entry in project.disable if entry.partition(":")[0] == name]
            if project.plugins.pop(name, None) or switches:
                project.disable = [entry for entry in project.disable if entry not in switches]
                self.notices.append(
                    f"{project.source} may not disable or reconfigure {name!r}, which your config requires."
                )

    def _arrange(self) -> None:
        for config in self._configs:
            for path in config.load:
                self._offer(Plugin.local(path))
        self.all_known = True
        for config in self._configs:
            self.agent.update(config.agent)
            for entry in config.enable + config.require:
                self._switch(entry, True, config.source)
            for entry in config.disable:
                self._switch(entry, False, config.source)
            for name in config.order:
                self._find(name, config.source)
            for name, settings in config.plugins.items():
                if plugin := self._find(name, config.source):
                    plugin.settings.update({key: (value, config.source) for key, value in settings.items()})

    def _find(self, name: str, source: str, *, needed: bool = False) -> Plugin | None:
        if name not in self.plugins:
            message = (
                f"{source} names the plugin {name!r}, which is not installed. {suggest(name, self.plugins)}"
            )
            if needed:
                raise ConfigError(message)
            self.notices.append(message)  # `pip uninstall` must not lock anyone out
        return self.plugins.get(name)

    def _switch(self, entry: str, on: bool, source: str) -> None:
        name, one_hook, _ = entry.partition(":")
        plugin = self._find(name, source, needed=on)
        if plugin is not None and not one_hook:
            plugin.enabled, plugin.decided_by = on, source
        elif on:
            self._hooks_off.pop(entry, None)
        else:
            self._hooks_off[entry] = source

    def _import(self) -> None:
        built: dict[Plugin, object] = {}

        def construct(plugin: Plugin) -> None:
            if self.engine.watcher is not None:
                self.engine.watcher.starting(f"loading the plugin {plugin.name!r}")
            instance = build(plugin.importer(), plugin.settings, plugin.name)
            self.registry.declare_hooks(instance)
            built[plugin] = instance

        def validate(plugin: Plugin) -> None:
            plugin.impls = self.registry.impls_of(built[plugin], plugin.name, plugin.remedy)
            if not plugin.impls and not hasattr(built[plugin], "tenterhook_hookspecs"):
                self.notices.append(f"Plugin {plugin.name!r} has no @hookimpl, so it does nothing.")

        for step in (construct, validate):  # every hookspec is declared before any hookimpl is checked
            for _, plugin in sorted(self.plugins.items()):
                try:
                    if plugin.enabled and plugin.failure is None:
                        step(plugin)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    plugin.failure = error
                    self.engine.report(f"Plugin {plugin.name!r} cannot load: {plugin.error}.", error)
                    if isinstance(error, ConfigError):
                        self.errors.append(error)
        self._stand_in_for_broken()

    def _stand_in_for_broken(self) -> None:
        """Nobody knows what a plugin that cannot load would have stopped, so it stops everything."""
        guards = [spec for spec in self.registry.specs if spec.meaning and spec.meaning.role.guards]
        required = {name: config.source for config in self._configs for name in config.require}
        for name, plugin in self.plugins.items():
            if plugin.failure is None:
                continue
            plugin.impls = [Unloadable(name, spec, plugin.failure, plugin.remedy) for spec in guards]
            if name in required:
                message = f"{required[name]} requires the plugin {name!r}, which cannot load: {plugin.error}."
                self.errors.append(ConfigError(message))

    def _weigh_distrusted(self) -> None:
        """An untrusted project may still switch off what neither gates nor rewrites."""
        if (project := self._distrusted) is None:
            return
        wants = [key for key in ("load", "order", "plugins", "agent") if getattr(project, key)]
        for entry in project.disable:
            name, _, hook = entry.partition(":")
            plugin = self.plugins.get(name)
            if plugin is not None and plugin.decided_by == FLAGS:
                continue
            if plugin is not None and any(impl.decides for impl in plugin.impls if hook in ("", impl.hook)):
                wants.append(f"disable {entry!r}")
            else:
                self._switch(entry, False, project.source)
        if wants:
            self.untrusted = UntrustedError(
                f"{project.source} has settings that count only in a trusted folder: {', '.join(wants)}. "
                f"Read it, then run `tenterhook trust` in {os.path.dirname(project.source)}."
            )

    def _put_in_order(self) -> None:
        order = dict.fromkeys(name for config in reversed(self._configs) for name in config.order)
        rank = {name: position for position, name in enumerate(order)}

        def place(impl: Impl) -> tuple[int, int, bool, str]:
            # Built-ins are outermost: first, or among trylast hooks last.
            later = self.plugins[impl.plugin].built_in == (impl.priority > 0)
            return rank.get(impl.plugin, len(rank)), impl.priority, later, impl.plugin

        impls = [impl for plugin in self.plugins.values() if plugin.enabled for impl in plugin.impls]
        self.registry.add(
            impl for impl in sorted(impls, key=place) if f"{impl.plugin}:{impl.hook}" not in self._hooks_off
        )
        for entry, source in self._hooks_off.items():
            name, _, hook = entry.partition(":")
            plugin = self.plugins.get(name)
            if plugin and plugin.enabled and not plugin.error:
                hooks = {impl.hook for impl in plugin.impls}
                if hook not in hooks:
                    self.notices.append(f"{source}: {name!r} has no hook {hook!r}. {suggest(hook, hooks)}")
