"""Where our plugin goes in opencode, and what keeps opencode from loading it."""

import os
from collections.abc import Iterator
from pathlib import Path

from tenterhook.files import find_checkout
from tenterhook.hosts.install import Finding

from .._javascript.settings import FILE_NAME, JavaScriptInstaller
from .._project import project_folders
from .paths import CONFIG_FILES, user_folder, user_folders

_PLUGIN = f"plugins/{FILE_NAME}"


class OpencodeInstaller(JavaScriptInstaller):
    code = ("tenterhook_plugins.clients.opencode", "plugin.js")

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(user_folder() if scope == "user" else os.path.abspath(".opencode"), _PLUGIN)]

    def sources(self) -> dict[str, str]:
        found = {f"{folder}/.opencode/{_PLUGIN}": "project" for folder in _project_folders()}
        found |= {f"{folder}/{_PLUGIN}": "user" for folder in user_folders()}
        return found | {f"{user_folder()}/{name}": "user" for name in CONFIG_FILES}

    def obstacles(self, path: str) -> Iterator[Finding]:
        switches = ["OPENCODE_PURE"]
        if self.sources()[path] == "project":
            switches.append("OPENCODE_DISABLE_PROJECT_CONFIG")
        for name in switches:
            if os.environ.get(name, "").lower() not in ("", "0", "false", "no", "off", "n"):
                yield Finding("problem", f"{name} is set, so opencode skips {path}.")


def _project_folders() -> list[str]:
    """List the folders from here up to the top of the repository, or without one, of the disk."""
    if find_checkout("."):
        return project_folders()
    return [str(folder) for folder in (Path.cwd(), *Path.cwd().parents)]
