"""Where Codex keeps its settings."""

import os

from tenterhook.hosts import Folders

_FILES = ("hooks.json", "config.toml")


def user_folder() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))


def folders() -> Folders:
    return Folders(
        guarded_names=tuple(f".codex/{name}" for name in _FILES),
        guarded=(*(os.path.join(user_folder(), name) for name in _FILES), "/etc/codex/"),
    )
