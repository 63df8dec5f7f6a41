"""What `install` asks in a terminal."""

import os
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import click

from tenterhook._errors import TenterhookError
from tenterhook._loading import config
from tenterhook.cli._common import say
from tenterhook.cli._config_file import editing
from tenterhook.files import user_config_path

_SCRATCH = ["/tmp", "$TMPDIR"]
_BENEFITS = {
    "checkpoints": "saves the workspace before each change, so `tenterhook undo` works and `rm` need not ask",
    "scratch": f"lets the agent write and delete in {' and '.join(_SCRATCH)} without asking",
    "audit": "keeps a log of every call, for `tenterhook audit`",
}


def is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def agrees(question: str) -> bool:
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    return click.confirm(question, default=True)


def offer_built_ins() -> None:
    """One question, about whatever the person's config has not decided."""
    path = user_config_path()
    try:
        if not (offered := _undecided(path)):
            return
        say("\nThese are off until you enable them:")
        for name in offered:
            say(f"  {name:11}  {_BENEFITS[name]}")
        if agrees(f"Enable {'them' if offered[1:] else 'it'} in {path}?"):
            with editing(path) as table:
                _enable(table, offered)
            say(f"Enabled {', '.join(offered)}.", "green")
    except (TenterhookError, OSError) as error:
        say(f"Your config was left as it is: {error}", "yellow")


def mention_built_ins() -> None:
    """For when nobody can be asked."""
    with suppress(TenterhookError):  # `doctor` reports a wrong config
        undecided = _undecided(user_config_path())
        if "checkpoints" in undecided:
            say("Undo what an agent did:    tenterhook plugins enable checkpoints")
        if "audit" in undecided:
            say("Keep a log of every call:  tenterhook plugins enable audit")


def _undecided(path: str) -> list[str]:
    if not os.path.lexists(path):
        return list(_BENEFITS)
    own = config.read(path)
    decided = {*own.enable, *own.require, *own.disable, *own.plugins.get("permissions", ())}
    return [name for name in _BENEFITS if name not in decided]


def _enable(table: MutableMapping[str, Any], names: list[str]) -> None:
    import tomlkit

    for name in names:
        if name != "scratch":
            table.setdefault("enable", tomlkit.array()).append(name)
    if "scratch" in names:
        if "plugins" not in table:
            table["plugins"] = {"permissions": {"scratch": _SCRATCH}}
        elif "permissions" not in table["plugins"]:
            table["plugins"]["permissions"] = {"scratch": _SCRATCH}
        else:
            table["plugins"]["permissions"]["scratch"] = _SCRATCH
