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

from tenterhook._engine.registry import Impl, has_hooks, hook_classes
from tenterhook._errors import ConfigError, PluginError, describe
from tenterhook._loading import discovery as _discovery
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
        self.error: str | None = None

    @classmethod
    def installed(cls, point: _discovery.EntryPoint) -> Plugin:
        origin = f"{point['distribution']} {point['version']}"
        plugin = cls(
            point["name"], origin, partial(_discovery.load, point["value"]), enabled=not point["optional"]
        )
        plugin.built_in = point["distribution"] == "tenterhook"
        return plugin

    @classmethod
    def local(cls, path: str) -> Plugin:
        return cls(local_name(path), path, partial(_import_file, path), enabled=True)

    @property
    def remedy(self) -> str:
        return f"The person can fix it, or switch it off with `tenterhook plugins disable {self.name}`."

    def break_down(self, error: BaseException) -> None:
        """Nobody knows what a plugin that cannot load would have stopped, so it stops everything."""
        self.error = describe(error)

        def refuse(event: object) -> None:
            raise PluginError(f"it cannot load: {self.error}")

        hooks = ("user_prompt_submit", "pre_tool_use", "permission_request", "rewrite_output")
        self.impls = [Impl(self.name, hook, refuse, remedy=self.remedy) for hook in hooks]


def local_name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _import_file(path: str) -> ModuleType:
    # Compiled afresh: a .pyc can't tell apart two saves within one second.
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    module = ModuleType(f"_tenterhook_local_{local_name(path)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(code, vars(module))
    if has_hooks(module) and (classes := hook_classes(module)):
        raise PluginError(
            f"it has hook functions, so class {classes[0].__name__} would never run. Split the file."
        )
    return module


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
