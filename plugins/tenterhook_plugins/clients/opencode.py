"""Guards opencode, through the plugin in opencode.js."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from tenterhook import Event, PreToolUse, SubagentStart, SubagentStop, ToolEvent
from tenterhook.files import canonical, find_checkout
from tenterhook.hosts import Answer, Folders, Traits
from tenterhook.hosts.install import Finding

from ._common import Json, ToolTable, project_folders
from ._edits import edited_by, opencode_edit
from ._javascript import EVENTS, FILE_NAME, JavaScriptClient, JavaScriptInstaller, Tools
from ._patch import Dialect, below, patch_calls

_PLUGIN = f"plugins/{FILE_NAME}"
_CONFIG_FILES = ("opencode.json", "opencode.jsonc")
# Each of these can bring code into opencode's process, where it could undo ours.
_CODE = ("plugins/", "plugin/", "tools/", "tool/", "package.json", *_CONFIG_FILES)
_PATH = {"filePath": "file_path"}
_EDIT = {"oldString": "old_string", "newString": "new_string", "replaceAll": "replace_all"}
_HEADER = r"(?m)^(\*\*\* (?:Add File|Update File|Delete File|Move to)):(.*)"
# What JavaScript's `trim` takes off.
_SPACES = " \t\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class OpencodeTools(Tools):
    """Translates opencode's tools to the calls that plugins know, and back."""

    names: ClassVar[ToolTable] = {
        "bash": ("Bash", {}),
        "read": ("Read", _PATH),
        "write": ("Write", _PATH),
        "edit": ("Edit", _PATH | _EDIT),
        "glob": ("Glob", {}),
        "grep": ("Grep", {"include": "glob"}),
        "webfetch": ("WebFetch", {}),
        "websearch": ("WebSearch", {}),
        "task": ("Agent", {}),
    }

    def as_ours(self, payload: Json, event: ToolEvent) -> list[ToolEvent]:
        if event.tool_name == "apply_patch":
            try:
                return self._patch_calls(event)
            except (TypeError, ValueError):
                if isinstance(event, PreToolUse):
                    raise
                return [event]  # opencode's own complaint about the patch, which the model needs
        if event.tool_name == "bash":
            tool_input = dict(event.tool_input)
            folder = os.path.normpath(os.path.join(event.cwd, tool_input.pop("workdir", None) or ""))
            return [self.renamed(event.replace(cwd=folder), tool_input)]
        names = _mcp_names(event.tool_name, payload.get("mcp_servers", ()))
        calls = [event.replace(tool_name=name) for name in names] or super().as_ours(payload, event)
        return [edited_by(call, {"Edit": opencode_edit}) for call in calls]

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        renamed = super().as_theirs(payload, tool_input)
        if payload["tool_name"] == "bash" and (folder := payload["tool_input"].get("workdir")):
            renamed["workdir"] = folder
        return renamed

    def locate(self, tool: str, path: str, cwd: str) -> str:
        return path if os.path.isabs(path) else os.path.normpath(os.path.join(cwd, path))

    def _patch_calls(self, event: ToolEvent) -> list[ToolEvent]:
        """Split a patch into calls. Its format is Codex's, but any space, or none, may surround a path."""
        if not isinstance(patch := event.tool_input.get("patchText"), str):
            raise TypeError("apply_patch needs its patch in patchText.")
        patch = re.sub(_HEADER, lambda header: f"{header[1]}: {header[2].strip(_SPACES)}", patch)
        patch = re.sub(r"(?m)^(\*\*\* End of File)?\n", "", patch)  # it heeds neither
        return patch_calls(event, patch, below(event.cwd), Dialect(keeps_context=False))


def _mcp_names(tool: str, servers: list[str]) -> list[str]:
    """List the MCP tools that a name may mean: `git_hub_push` may belong to `git` or to `git_hub`."""
    spellings = sorted({re.sub(r"[^a-zA-Z0-9_-]", "_", server) for server in servers})
    return [f"mcp__{each}__{tool[len(each) + 1 :]}" for each in spellings if tool.startswith(f"{each}_")]


class Opencode(JavaScriptClient):
    name = title = program = "opencode"
    installer = "tenterhook_plugins.clients.opencode:OpencodeInstaller"
    traits = Traits(shows_calls=True, describes_project=True)
    events: Mapping[str, type[Event]] = {
        **EVENTS,
        "SubagentStart": SubagentStart,
        "SubagentStop": SubagentStop,
    }
    command_variables = ("TENTERHOOK_IN_COMMAND",)  # opencode.js sets it, since opencode has none
    tools = OpencodeTools()

    def typed(self, prompt: str) -> str:
        """Take off the quotes that `opencode run` puts around an argument that has a space."""
        return prompt.strip().removeprefix('"').removesuffix('"')

    def can_rewrite(self, payload: Json, answer: Answer) -> bool:
        return str(payload["tool_name"]) != "apply_patch"

    def folders(self, project_dir: str) -> Folders:
        return Folders(
            guarded_names=(*_CONFIG_FILES, *(f".opencode/{name}" for name in _CODE)),
            guarded=(
                *(f"{folder}/{name}" for folder in _user_folders() for name in _CODE),
                f"{_user_folder()}/config.json",
            ),
            scratch=(canonical(_xdg("XDG_DATA_HOME", "~/.local/share")) + "/plans/",),
        )


class OpencodeInstaller(JavaScriptInstaller):
    """Knows where our plugin goes, and what keeps opencode from loading it."""

    code = ("tenterhook_plugins.clients", "opencode.js")

    def paths(self, scope: str) -> list[str]:
        return [os.path.join(_user_folder() if scope == "user" else os.path.abspath(".opencode"), _PLUGIN)]

    def sources(self) -> dict[str, str]:
        found = {f"{folder}/.opencode/{_PLUGIN}": "project" for folder in _project_folders()}
        found |= {f"{folder}/{_PLUGIN}": "user" for folder in _user_folders()}
        return found | {f"{_user_folder()}/{name}": "user" for name in _CONFIG_FILES}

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


def _user_folder() -> str:
    return _xdg("XDG_CONFIG_HOME", "~/.config")


def _user_folders() -> list[str]:
    """List the folders that opencode loads plugins from, in any project."""
    given = os.environ.get("OPENCODE_CONFIG_DIR")
    return [_user_folder(), os.path.expanduser("~/.opencode"), *([os.path.abspath(given)] if given else [])]


def _xdg(variable: str, default: str) -> str:
    return os.path.abspath(os.path.join(os.environ.get(variable) or os.path.expanduser(default), "opencode"))
