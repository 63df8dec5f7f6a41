"""opencode, through the plugin in plugin.js."""

from __future__ import annotations

from collections.abc import Mapping

from tenterhook import Event, SubagentStart, SubagentStop
from tenterhook.hosts import Answer, Folders, Traits

from .._javascript import EVENTS, JavaScriptClient
from .._javascript.tools import Json
from . import paths
from .calls import OpencodeTools


class Opencode(JavaScriptClient):
    name = title = program = "opencode"
    installer = "tenterhook_plugins.clients.opencode.settings:OpencodeInstaller"
    traits = Traits(shows_calls=True, describes_project=True)
    events: Mapping[str, type[Event]] = {
        **EVENTS,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
    }
    command_variables = ("TENTERHOOK_IN_COMMAND",)  # plugin.js sets it, since opencode has none
    tools = OpencodeTools()

    def typed(self, prompt: str) -> str:
        """`opencode run` puts quotes around an argument that has a space."""
        return prompt.strip().removeprefix('"').removesuffix('"')

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        return str(payload["tool_name"]) != "apply_patch"

    def folders(self, project_dir: str) -> Folders:
        return paths.folders()
