"""Edits a config file for a command, and keeps everything else in it as the person wrote it."""

import codecs
import difflib
import os
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tenterhook._errors import ConfigError, TenterhookError
from tenterhook._loading import config
from tenterhook._trust import is_trusted
from tenterhook.cli._common import can_ask, confirm, given_config, load_setup, say, warn
from tenterhook.files import (
    PROJECT_FILE,
    PYPROJECT,
    find_checkout,
    read_text,
    user_config_path,
    write_atomically,
)


def project_config_path() -> str:
    """Return the project's config file. A new one goes in the nearest trusted folder, or at the top."""
    if found := config.explicit_path(given_config()) or config.find_project_file("."):
        return found
    here = Path.cwd()
    top = Path(checkout.root) if (checkout := find_checkout(here)) else here
    trusted = (each for each in (here, *here.parents) if each.is_relative_to(top) and is_trusted(str(each)))
    return str(next(trusted, top) / PROJECT_FILE)


def add_to_setting(
    plugin: str, key: str, items: Sequence[str | dict[str, str]], *, project: bool = False, yes: bool = False
) -> None:
    """Add to a list among a plugin's settings, from inside a click command. Warn if that has no effect.

    :param project: Edit the project's config, not the person's own. This gives the project no trust.
    :param yes: Show the lines that change, but don't ask before writing them.
    """
    path = project_config_path() if project else user_config_path()
    present = config.read(path).plugins.get(plugin, {}).get(key, []) if config.exists(path) else []
    if not isinstance(present, list):
        raise ConfigError(f"{path}: [plugins.{plugin}] setting {key!r} must be a list.")
    if new := [item for item in items if item not in present]:
        with editing_config(
            path, review=lambda lines: _review(f"{plugin}.{key} in {path}", lines, yes)
        ) as table:
            _append(table, plugin, key, new)
        say("Written.")
    else:
        say(f"{path} has that already.")
    setup = load_setup()
    loaded = setup.plugins.get(plugin)
    in_effect = loaded.settings.values.get(key, []) if loaded else []
    if setup.errors or any(item not in in_effect for item in items):
        causes = setup.errors or ([setup.untrusted] if project and setup.untrusted else setup.notices)
        warn(" ".join(["But it has no effect yet.", *map(str, causes)]))


def _append(table: Any, plugin: str, key: str, items: list[str | dict[str, str]]) -> None:
    import tomlkit
    from tomlkit.items import AoT, InlineTable

    for name, header in (("plugins", tomlkit.table(is_super_table=True)), (plugin, tomlkit.table())):
        table = table.setdefault(name, tomlkit.inline_table() if isinstance(table, InlineTable) else header)
    array = table.setdefault(key, tomlkit.array())
    for item in items:
        if isinstance(item, dict) and not isinstance(array, AoT):
            array.append(inline := tomlkit.inline_table())  # which spaces its keys, as a dict's would not be
            inline.update(item)
        elif isinstance(item, str) and isinstance(array, AoT):
            raise ConfigError(f"[[plugins.{plugin}.{key}]] holds only tables. Add {item!r} to it by hand.")
        else:
            array.append(item)


def _review(place: str, lines: list[str], yes: bool) -> None:
    say(f"For {place}:")
    for line in lines:
        say(f"  {line}".rstrip(), "green" if line.startswith("+") else "red")
    if yes:
        return
    if not can_ask():
        raise TenterhookError("Nothing was written, as there is no terminal to ask. Add --yes.")
    confirm("Write this?", abort=True)


@contextmanager
def editing_config(path: str, review: Callable[[list[str]], None] | None = None) -> Iterator[Any]:
    """Yield our table in a config file, and save it with its comments, order, line ends and BOM kept.

    `review` is first given the lines that change, each marked `+` or `-`, and raises to keep the file.
    """
    import tomlkit

    text = read_text(path) if os.path.lexists(path) else ""
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
    except tomlkit.exceptions.TOMLKitError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    if os.path.basename(path) == PYPROJECT:
        yield document.setdefault("tool", tomlkit.table(True)).setdefault("tenterhook", tomlkit.table())
    else:
        yield document
    edited = tomlkit.dumps(document)
    try:
        is_faithful = tomllib.loads(edited) == document.unwrap()
    except tomllib.TOMLDecodeError:
        is_faithful = False
    if not is_faithful:  # tomlkit can misplace a key among dotted keys and inline tables
        raise ConfigError(f"{path} is laid out in a way that cannot be edited safely. Edit it by hand.")
    if review:
        lines = difflib.ndiff(text.splitlines(), edited.splitlines())
        review([line for line in lines if line[0] in "+-" and line[1:].strip()])
        if text != (read_text(path) if os.path.lexists(path) else ""):
            raise ConfigError(f"{path} has changed meanwhile, so nothing was written. Try again.")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    has_bom = os.path.exists(path) and Path(path).read_bytes().startswith(codecs.BOM_UTF8)
    edited = edited.replace("\n", "\r\n" if "\r\n" in text else "\n")
    write_atomically(path, edited.encode("utf-8-sig" if has_bom else "utf-8"))
