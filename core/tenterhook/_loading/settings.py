"""One plugin's settings, merged across the layers.

A plugin's class marks the settings that can only tighten it, in `tenterhook_tightens`. Such a list (marked
`None`) adds up. Such a table merges by key, and is marked with a function that says whether an entry is at
least as strict as the one that it replaces. Any other setting may loosen. It is replaced whole, unless
it is a list that `tenterhook_adds_up` names.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from tenterhook._loading.config import check_table

IsStricter = Callable[[str, Any, Any], bool]


class Settings:
    def __init__(self, name: str, plugin: object = None) -> None:
        """Without the plugin, which is so if it is off, nothing is checked and nothing adds up."""
        self.name, self._plugin = name, plugin
        self.tightening: Mapping[str, IsStricter | None] = getattr(plugin, "tenterhook_tightens", {})
        self._adding_up: Collection[str] = getattr(plugin, "tenterhook_adds_up", ())
        self.values: dict[str, Any] = {}
        self.sources: dict[str, list[tuple[Any, str]]] = {}
        """Each setting's parts, with the file that each came from."""

    def add(self, table: Mapping[str, Any], source: str, may_loosen: Callable[[str], bool]) -> None:
        """Take in one layer's table. `may_loosen` is asked about each part that does not just tighten."""
        for key, value in table.items():
            if key in self.tightening or may_loosen(key):
                if self._plugin is not None:
                    types = _setting_types(self._plugin, key)
                    check_table({key: value}, types, source, f"[plugins.{self.name}] setting")
                self._merge(key, value, source, may_loosen)

    def _merge(self, key: str, value: Any, source: str, may_loosen: Callable[[str], bool]) -> None:
        is_stricter = self.tightening.get(key)
        adds_up = key in self._adding_up or (key in self.tightening and is_stricter is None)
        if adds_up and isinstance(value, list | tuple):
            entries = self.values[key] = list(self.values.get(key) or ())
            if new := [entry for entry in value if entry not in entries]:
                entries += new
                self.sources.setdefault(key, []).append((new, source))
        elif is_stricter is not None and isinstance(value, dict):
            merged = self.values.setdefault(key, {})
            for name, entry in value.items():
                if is_stricter(name, entry, merged.get(name)) or may_loosen(f"{key}.{name}"):
                    merged[name] = entry
                    others = [part for part in self.sources.get(key, []) if name not in part[0]]
                    self.sources[key] = [*others, ({name: entry}, source)]
        elif key not in self.tightening or may_loosen(key):
            self.values[key], self.sources[key] = value, [(value, source)]

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(source for parts in self.sources.values() for _, source in parts))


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
