"""Works out which folders a server is there to work in."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from tenterhook import data_dir
from tenterhook.files import canonical
from tenterhook_plugins.proxy.wire import Json

_LAUNCHER = r"bunx?|cargo|deno|dotnet|go|java|node|p?np[mx]|pipx|poetry|python[\d.]*|tsx|uvx?|yarn"
_LAUNCHER_WORD = r"-.*|dlx|exec|run|tool"
_OPTION_WITH_VALUE = r"-C|-cp|-p|--(cwd|dir|directory|env-file|from|package|prefix|project|python|with.*)"


def place_fields(command: Sequence[str]) -> Json:
    """Return the fields that tell an event where it is, and which folders are workspaces."""
    cwd, named = os.getcwd(), _named_folders(command)
    workspaces = [folder for folder in dict.fromkeys([cwd, *named]) if not _holds_the_home(folder)]
    return {
        # A server may start a relative path at a folder that it was given, so assume the riskiest.
        "cwd": next(filter(_holds_the_home, named), cwd),
        "project_dir": workspaces[0] if workspaces else _empty_folder(),
        "metadata": {"workspaces": workspaces},
    }


def _named_folders(command: Sequence[str]) -> list[str]:
    words = [word.partition("=")[2] if word.startswith("-") else word for word in _server_arguments(command)]
    # A bare word such as `dev` or `run` is a subcommand, even where a folder has that name.
    paths = [os.path.expanduser(word) for word in words if "/" in word or word in ("~", ".", "..")]
    return [canonical(path) for path in paths if os.path.isdir(path)]


def _server_arguments(command: Sequence[str]) -> Sequence[str]:
    """Return the words after the server's program, script or package. Folders before it hold its code."""
    launchers = [at for at, word in enumerate(command) if re.fullmatch(_LAUNCHER, os.path.basename(word))]
    at = launchers[-1] + 1 if launchers else 0
    while at < len(command) and re.fullmatch(_LAUNCHER_WORD, command[at]):
        at += 2 if re.fullmatch(_OPTION_WITH_VALUE, command[at]) else 1
    return command[at + 1 :]


def _holds_the_home(folder: str) -> bool:
    return f"{canonical(os.path.expanduser('~'))}/".startswith(f"{canonical(folder).rstrip('/')}/")


def _empty_folder() -> str:
    """Every event has a `project_dir`, and plugins may run commands there."""
    folder = os.path.join(data_dir(), "no-workspace")
    with suppress(OSError):  # the gate needs only its name
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder
