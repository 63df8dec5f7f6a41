"""Where opencode keeps its plugins, config and plans."""

import os

from tenterhook.files import canonical
from tenterhook.hosts import Folders

CONFIG_FILES = ("opencode.json", "opencode.jsonc")
# Each of these can bring code into opencode's process, where it could undo ours.
_CODE = ("plugins/", "plugin/", "tools/", "tool/", "package.json", *CONFIG_FILES)


def user_folder() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config")


def user_folders() -> list[str]:
    """All that opencode loads plugins from, in any project."""
    given = os.environ.get("OPENCODE_CONFIG_DIR")
    return [user_folder(), os.path.expanduser("~/.opencode"), *([os.path.abspath(given)] if given else [])]


def folders() -> Folders:
    return Folders(
        guarded_names=(*CONFIG_FILES, *(f".opencode/{name}" for name in _CODE)),
        guarded=(
            *(f"{folder}/{name}" for folder in user_folders() for name in _CODE),
            f"{user_folder()}/config.json",
        ),
        scratch=(canonical(_xdg("XDG_DATA_HOME", "~/.local/share")) + "/plans/",),
    )


def _xdg(variable: str, default: str) -> str:
    return os.path.abspath(os.path.join(os.environ.get(variable) or os.path.expanduser(default), "opencode"))
