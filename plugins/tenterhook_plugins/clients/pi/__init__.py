"""pi, through the extension in extension.js."""

from __future__ import annotations

from tenterhook.hosts import Folders, Traits

from .._javascript import JavaScriptClient
from .._javascript.tools import Json
from . import paths
from .calls import PiTools


class Pi(JavaScriptClient):
    name = title = program = "pi"
    installer = "tenterhook_plugins.clients.pi.settings:PiInstaller"
    traits = Traits(can_ask=True, shows_calls=True, describes_project=True)
    command_variables = ("PI_SESSION_ID",)
    tools = PiTools()

    def can_ask(self, payload: Json) -> bool:
        """It has no dialogs in its print and JSON modes."""
        return payload.get("can_ask") is True

    def folders(self, project_dir: str) -> Folders:
        return paths.folders()
