"""opencode's tools, as the calls that plugins know, and back."""

import os
import re
from collections.abc import Mapping
from typing import ClassVar

from tenterhook import PreToolUse, ToolEvent

from .._javascript.tools import Json, Tools

_PATH = {"filePath": "file_path"}
_EDIT = {"oldString": "old_string", "newString": "new_string", "replaceAll": "replace_all"}
_HEADER = r"(?m)^(\*\*\* (?:Add File|Update File|Delete File|Move to)):(.*)"
# What JavaScript's `trim` takes off.
_SPACES = " \t\v\f\r\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x200B)))


class OpencodeTools(Tools):
    names: ClassVar[Mapping[str, tuple[str, Mapping[str, str]]]] = {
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
        return [event.replace(tool_name=name) for name in names] or super().as_ours(payload, event)

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        renamed = super().as_theirs(payload, tool_input)
        if payload["tool_name"] == "bash" and (folder := payload["tool_input"].get("workdir")):
            renamed["workdir"] = folder
        return renamed

    def locate(self, tool: str, path: str, cwd: str) -> str:
        return path if os.path.isabs(path) else os.path.normpath(os.path.join(cwd, path))

    def _patch_calls(self, event: ToolEvent) -> list[ToolEvent]:
        """The format is Codex's, except that any space, or none, may surround a path."""
        from ..codex.calls import patch_calls

        if not isinstance(patch := event.tool_input.get("patchText"), str):
            raise TypeError("apply_patch needs its patch in patchText.")
        patch = re.sub(_HEADER, lambda header: f"{header[1]}: {header[2].strip(_SPACES)}", patch)
        return patch_calls(event, patch, event.cwd)


def _mcp_names(tool: str, servers: list[str]) -> list[str]:
    """`git_hub_push` may be a tool of the server `git` or of `git_hub`. With both, it is judged as each."""
    spellings = sorted({re.sub(r"[^a-zA-Z0-9_-]", "_", server) for server in servers})
    return [f"mcp__{each}__{tool[len(each) + 1 :]}" for each in spellings if tool.startswith(f"{each}_")]
