"""Finds, reads and checks config files."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tenterhook._data import conforms, type_name
from tenterhook._errors import ConfigError, suggest_or_upgrade
from tenterhook._loading.settings import without_secrets
from tenterhook.files import PROJECT_FILE, PYPROJECT, read_text

_KEYS = {
    "disable": list[str],
    "enable": list[str],
    "require": list[str],
    "shadow": list[str],
    "order": list[str],
    "store": str,
    "load": list[str],
    "plugins": dict[str, dict[str, Any]],
    "agent": dict[str, Any],
}
_AGENT_KEYS = {
    "model": str,
    "max_tokens": int,
    "max_turns": int,
    "max_continuations": int,
    "command_timeout": float,
    "max_output": int,
}


class Config:
    """What one file, or the command line, asks for."""

    def __init__(self, source: str, table: Mapping[str, Any]) -> None:
        check_table(table, _KEYS, source, "key")
        self.source = source
        self.rank = 0
        """Its place among the layers, from the weakest."""
        self.trusted = True
        self.binds_flags = False
        """Not even a flag may loosen what it requires."""
        self.shadow: list[str] = table.get("shadow", [])
        self.store: str = table.get("store", "")
        self.disable: list[str] = table.get("disable", [])
        self.enable: list[str] = table.get("enable", [])
        self.require: list[str] = table.get("require", [])
        self.order: list[str] = table.get("order", [])
        folder = os.path.dirname(source)
        self.load = [
            os.path.normpath(os.path.join(folder, os.path.expanduser(path))) for path in table.get("load", [])
        ]
        self.plugins: dict[str, dict[str, Any]] = table.get("plugins", {})
        self.agent: dict[str, Any] = table.get("agent", {})
        check_table(self.agent, _AGENT_KEYS, source, "[agent] setting")
        for key, value in self.agent.items():
            if key != "model" and not (0 < value < 1e12 or (key, value) == ("max_continuations", 0)):
                raise ConfigError(
                    f"{source}: [agent] setting {key!r} must be a positive number, not {value}."
                )
        for name in set(self.disable).intersection(self.enable + self.require):
            raise ConfigError(f"{source}: {name!r} is switched both on and off. Remove one of the two.")


def check_table(table: Mapping[str, Any], types: Mapping[str, Any], source: str, noun: str) -> None:
    """Refuse a key that is unknown, or a value of the wrong type."""
    for key, value in table.items():
        if key not in types:
            misplaced = noun != "key" and key in _KEYS
            hint = "It belongs above the first [table] line." if misplaced else suggest_or_upgrade(key, types)
            raise ConfigError(f"{source}: unknown {noun} {key!r}. {hint}")
        if not conforms(value, types[key]):
            shown = without_secrets(key, value)
            raise ConfigError(f"{source}: {noun} {key!r} must be {type_name(types[key])}, not {shown!r:.80}.")


# Finding and reading the files.


def exists(path: str) -> bool:
    """Say whether a config file is there. One that is out of reach may hold a guard, so it is an error."""
    try:
        os.lstat(path)
    except NotADirectoryError:
        return False
    except FileNotFoundError:
        folder = next(filter(os.path.lexists, Path(path).parents))
        if not os.path.exists(folder):
            raise ConfigError(f"{path} cannot be read: {folder} is a link that leads nowhere.") from None
        return False
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    return True


def explicit_path(given: str | os.PathLike[str] | None) -> str | None:
    """Return the config file that the person named, by an argument or in the environment."""
    path = given or os.environ.get("TENTERHOOK_CONFIG")
    return os.path.abspath(os.path.expanduser(path)) if path else None


def project_candidates(start: str) -> list[str]:
    """List the places where a project's config may be, at or above `start`, nearest first."""
    first = Path(os.path.abspath(start))
    return [str(folder / name) for folder in (first, *first.parents) for name in (PROJECT_FILE, PYPROJECT)]


def find_project_file(start: str) -> str | None:
    """Return the nearest tenterhook.toml, or pyproject.toml that has our table, at or above `start`."""
    for path in project_candidates(start):
        if exists(path) and (os.path.basename(path) == PROJECT_FILE or _mentions_us(path)):
            return path
    return None


def _mentions_us(pyproject: str) -> bool:
    """Say whether a pyproject.toml has our table. A broken one counts if it seems to, and so is reported."""
    if os.path.exists(pyproject) and not os.path.isfile(pyproject):
        return False
    try:
        with open(pyproject, "rb") as file:
            content = file.read().replace(b"\0", b"")  # or our name would not be seen in UTF-16
    except OSError as error:
        raise ConfigError(f"{pyproject} cannot be read: {error.strerror}. It may hold our config.") from None
    if b"tenterhook" not in content:
        return False
    try:
        tools = _parse(pyproject).get("tool")
    except ConfigError:
        return re.search(rb"""(?m)^[^#\n]*?\btool["']?\s*\.\s*["']?tenterhook\b(?!-)""", content) is not None
    return isinstance(tools, dict) and "tenterhook" in tools


def read(path: str) -> Config:
    """Read a config file, or our table in a pyproject.toml."""
    table = _parse(path)
    if os.path.basename(path) == PYPROJECT:
        tools = table.get("tool")
        table = tools.get("tenterhook", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict):
            raise ConfigError(f"{path}: tool.tenterhook must be a table.")
    return Config(path, table)


def _parse(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
