"""Merges each plugin's settings across the layers of config, and hides the secrets among them."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from tenterhook._data import resolve_annotation
from tenterhook._errors import ConfigError, suggest, suggest_or_upgrade

HIDDEN = "[hidden]"
_PASSWORD = r"pass(word|wd|phrase)?s?|pwd|pin"
_SECRET = rf"{_PASSWORD}|secrets?|tokens?|(api)?keys?|credentials?|auth|authorization|cookie|dsn|webhook"
# A URL's password, a bearer token, and `token=...` in a query or a command.
_INSIDE_TEXT = rf"(?i)(://[^/\s:@]*:)[^/\s]+(?=@)|(\bBearer\s+|(?<![a-z])(?:{_SECRET})=)[^\s&'\"]+"
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_TYPE_BY_DEFAULT = {bool: bool, int: int | float, float: int | float, str: str, list: list, tuple: list}

IsStricter = Callable[[str, Any, Any], bool]


class Settings:
    """One plugin's settings, merged across the layers.

    A plugin's class marks the settings that can only tighten it, in `tenterhook_tightens`. Such a list
    (marked `None`) adds up. Such a table merges by key, and is marked with a function that says whether an
    entry is at least as strict as the one that it replaces. Any other setting may loosen. It is replaced
    whole, unless it is a list that `tenterhook_adds_up` names.

    Without the plugin, which is so if it is off, nothing is checked and nothing adds up.
    """

    def __init__(self, name: str, plugin: object = None) -> None:
        self.name, self._plugin = name, plugin
        self.tightening: Mapping[str, IsStricter | None] = getattr(plugin, "tenterhook_tightens", {})
        self._adding_up: Collection[str] = getattr(plugin, "tenterhook_adds_up", ())
        self.values: dict[str, Any] = {}
        """The merged settings, as they were written."""
        self.sources: dict[str, list[tuple[Any, str]]] = {}
        """Each setting's parts, with the file that each came from."""

    def add(self, table: Mapping[str, Any], source: str, may_loosen: Callable[[str], bool]) -> None:
        """Take in one layer's table. `may_loosen` is asked about each part that does not just tighten."""
        for key, value in table.items():
            if key in self.tightening or may_loosen(key):
                if self._plugin is not None:
                    self._convert(key, value, source)  # to report a mistake even if a later layer hides it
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
                    parts = {next(iter(part[0])): part for part in self.sources.get(key, [])}
                    self.sources[key] = list({**parts, name: ({name: entry}, source)}.values())
        elif key not in self.tightening or may_loosen(key):
            self.values[key], self.sources[key] = value, [(value, source)]

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(source for parts in self.sources.values() for _, source in parts))

    def arguments(self) -> dict[str, Any]:
        """Return the settings as the plugin's constructor wants them."""
        arguments = {}
        for key, value in self.values.items():
            parts = [self._convert(key, *part) for part in self.sources.get(key) or [(value, "")]]
            arguments[key] = reduce(_join, parts)
        return arguments

    def missing(self) -> list[str]:
        """List the settings that have no default, and that no layer gives."""
        required = (name for name, each in parameters(self._plugin).items() if each.default is each.empty)
        return [name for name in required if name not in self.values]

    def _convert(self, key: str, value: Any, source: str) -> Any:
        """Check one layer's value, and convert it to its annotation."""
        where, known = f"{source}: [plugins.{self.name}]", parameters(self._plugin)
        if key in known:
            from tenterhook._loading.conversion import WrongValueError, convert  # pydantic is slow to import

            try:
                return convert(key, value, _annotation(self._plugin, known[key]), Path(source).parent)
            except WrongValueError as error:
                shown = without_secrets(error.key, error.value)
                found = "" if error.value is None else f", not {shown!r:.80}"
                raise ConfigError(f"{where}: setting {error.key!r}: {error}{found}.") from None
        if _takes_any(self._plugin):
            return value
        is_ours = getattr(self._plugin, "__module__", "").startswith("tenterhook_plugins.")
        hint = (suggest_or_upgrade if is_ours else suggest)(key, known)
        if key in ("disable", "enable", "require", "shadow", "order", "store", "load") and key not in hint:
            hint += " If you meant tenterhook's own, it belongs above the first [table] line."
        raise ConfigError(f"{where}: unknown setting {key!r}. {hint}")


def _join(first: Any, second: Any) -> Any:
    return first | second if isinstance(first, dict | set | frozenset) else first + second


def parameters(plugin: object) -> dict[str, inspect.Parameter]:
    """Return a plugin's settings: the arguments of its class, if it is one."""
    found = inspect.signature(plugin).parameters if isinstance(plugin, type) else {}
    return {name: each for name, each in found.items() if each.kind in _BY_NAME}


def _takes_any(plugin: object) -> bool:
    found = inspect.signature(plugin).parameters.values() if isinstance(plugin, type) else ()
    return any(each.kind is each.VAR_KEYWORD for each in found)


def _annotation(plugin: Any, parameter: inspect.Parameter) -> Any:
    """Return a setting's type. Where it has none that can be resolved, go by its default."""
    module = vars(sys.modules[plugin.__module__]) if plugin.__module__ in sys.modules else {}
    names = {**module, **getattr(plugin.__init__, "__globals__", {}), **vars(plugin)}
    if (annotation := resolve_annotation(parameter.annotation, names)) is None:
        return _TYPE_BY_DEFAULT.get(type(parameter.default), Any)
    return annotation


def without_secrets(name: str, value: Any) -> Any:
    """Hide the secrets in a setting's value. A number can only be a password, so `max_tokens` is shown."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    pattern = _PASSWORD if isinstance(value, int | float) else _SECRET
    if not isinstance(value, bool) and any(re.fullmatch(pattern, word.lower()) for word in words):
        return HIDDEN
    if isinstance(value, dict):
        return {key: without_secrets(str(key), item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets("", item) for item in value]
    if isinstance(value, str):
        return re.sub(_INSIDE_TEXT, lambda match: (match[1] or match[2]) + HIDDEN, value)
    return value
