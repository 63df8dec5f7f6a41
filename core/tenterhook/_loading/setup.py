"""From entry points and config files to hookimpls in call order."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from tenterhook._engine import hookspecs as _hookspecs
from tenterhook._engine.registry import Impl, Registry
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
    ) -> None:
        self.plugins: dict[str, Plugin] = {}
        self.registry = Registry()
        self.agent: dict[str, Any] = {}
        self.notices: list[str] = []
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

    def _offer(self, plugin: Plugin) -> None:
        first = self.plugins.setdefault(plugin.name, plugin)
        if first.origin != plugin.origin:

            def clash() -> None:
                raise PluginError(f"both {first.origin} and {plugin.origin} provide it. Remove or rename one")

            first.importer, first.enabled = clash, first.enabled or plugin.enabled

    def _read(self, explicit: str | None, project_dir: str) -> None:
        self.project_file = explicit or _config.find_project_file(project_dir)
        has_user_file = os.path.lexists(user_config_path())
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
                    if plugin.enabled and plugin.error is None:
                        step(plugin)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    plugin.break_down(error)
                    if isinstance(error, ConfigError):
                        self.errors.append(error)
        required = {name: config.source for config in self._configs for name in config.require}
        for name, plugin in self.plugins.items():
            if plugin.error is not None and name in required:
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
            affected = [impl.hook for impl in plugin.impls if hook in ("", impl.hook)] if plugin else []
            # A hook that another plugin declared may be a gate too.
            if any(hook in _hookspecs.DECIDING or hook not in _hookspecs.ALL for hook in affected):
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
