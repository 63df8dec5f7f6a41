"""The layers of config, weakest first, and which plugins and hooks they leave on."""

from __future__ import annotations

import os

from tenterhook._errors import ConfigError, suggest
from tenterhook._loading import config as files
from tenterhook._loading.config import Config
from tenterhook._loading.plugin import Plugin, local_name
from tenterhook._trust import is_trusted
from tenterhook.files import system_config_paths, user_config_path

FLAGS = "the command line"


def read_layers(project_file: str | None, flags: Config, *, is_named: bool) -> list[Config]:
    """A project's file is trusted if its folder is, or if the person named it."""
    layers = [files.read(path) for path in system_config_paths() if files.exists(path)]
    for layer in layers:
        layer.binds_flags = True
    if files.exists(user_config_path()):
        layers.append(files.read(user_config_path()))
    if project_file is not None and project_file not in [layer.source for layer in layers]:
        layers.append(project := files.read(project_file))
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
        """An untrusted layer's `disable` waits until it is known what each plugin does."""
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
                if self.find(_plugin_of(entry), layer) and self.may_loosen(
                    _plugin_of(entry), layer, "shadow"
                ):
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
        """Not if an earlier layer requires the plugin. Flags are bound only by the system's."""
        for requirer in self._requirers.get(name, ()):
            if requirer.rank < layer.rank and (requirer.binds_flags or layer.source != FLAGS):
                notice = f"{layer.source} may not {verb} {name!r}, which {requirer.source} requires."
                if notice not in self._notices:
                    self._notices.append(notice)
                return False
        return True

    def find(self, name: str, layer: Config, *, needed: bool = False) -> Plugin | None:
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
        """It runs whole, whatever the layers before have switched off."""
        self._switch_on(name, layer)
        self._requirers.setdefault(name, []).append(layer)
        for entries in (self.hooks_off, self.shadowed):
            for entry in [entry for entry in entries if _plugin_of(entry) == name]:
                del entries[entry]


def _plugin_of(entry: str) -> str:
    return entry.partition(":")[0]
