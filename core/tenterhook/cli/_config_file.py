"""Editing a config file, with its comments, order and line ends kept."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tenterhook._errors import ConfigError
from tenterhook._loading import config
from tenterhook.files import write_atomically


@contextmanager
def editing(path: str) -> Iterator[Any]:
    """Our table in the file, which is saved unless the block raises."""
    import tomlkit

    text = config.read_text(path) if os.path.lexists(path) else ""
    try:
        document = tomlkit.parse(text.replace("\r\n", "\n"))
    except tomlkit.exceptions.TOMLKitError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from None
    if os.path.basename(path) == config.PYPROJECT:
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
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_atomically(path, edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
