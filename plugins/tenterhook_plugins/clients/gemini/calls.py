"""Gemini CLI's tools, as the calls that plugins know, and back."""

import os
import re
from typing import Any

from tenterhook import ToolEvent

Json = dict[str, Any]

# Its tool: our name for it, and ours for its fields.
_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "run_shell_command": ("Bash", {"is_background": "run_in_background"}),
    "read_file": ("Read", {"start_line": "offset"}),
    "write_file": ("Write", {}),
    "replace": ("Edit", {"allow_multiple": "replace_all"}),
    "glob": ("Glob", {"dir_path": "path"}),
    "grep_search": ("Grep", {"dir_path": "path", "include_pattern": "glob"}),
    "web_fetch": ("WebFetch", {}),
    "google_web_search": ("WebSearch", {}),
    "invoke_agent": ("Agent", {"agent_name": "subagent_type"}),
}


def as_our_calls(payload: Json, event: ToolEvent) -> list[ToolEvent]:
    tool, renames = _TOOLS.get(event.tool_name) or (mcp_name(payload) or event.tool_name, {})
    # Gemini ignores a field that has our name for one of its own, so a gate must not go by it.
    given = {key: value for key, value in event.tool_input.items() if key not in renames.values()}
    tool_input = {renames.get(key, key): value for key, value in given.items()}
    inputs, cwd = [tool_input], event.cwd
    if tool == "Bash":
        cwd = os.path.join(cwd, tool_input.pop("dir_path", None) or "")
    elif tool in ("Read", "Write", "Edit") and isinstance(path := tool_input.get("file_path"), str):
        tool_input["file_path"] = _locate(path, cwd)
        for key in ("deletes", "edits"):  # which mean something to plugins, and nothing to Gemini
            tool_input.pop(key, None)
    elif tool == "WebFetch":
        urls = re.findall(r"(?i)https?://\S+", str(tool_input.get("prompt")))
        inputs = [{**tool_input, "url": url} for url in urls]
        if "url" in tool_input or not urls:
            inputs.append(tool_input)
    return [event.replace(tool_name=tool, tool_input=each, original_input=each, cwd=cwd) for each in inputs]


def as_its_input(payload: Json, tool_input: Json) -> Json:
    tool, renames = _TOOLS.get(payload["tool_name"], ("", {}))
    theirs = {ours: name for name, ours in renames.items()}
    renamed = {theirs.get(key, key): value for key, value in tool_input.items()}
    if tool == "Bash" and (folder := payload["tool_input"].get("dir_path")):
        renamed["dir_path"] = folder
    return renamed


def is_searched_for(payload: Json, tool_input: Json, cwd: str) -> bool:
    """Whether `replace` would look through the workspace for a file of this name, and edit what it finds."""
    path = tool_input.get("file_path")
    if payload["tool_name"] != "replace" or not isinstance(path, str) or tool_input.get("old_string") == "":
        return False
    return not os.path.isabs(path) and not os.path.exists(_locate(path, cwd))


def mcp_name(payload: Json) -> str | None:
    if context := payload.get("mcp_context"):
        return f"mcp__{context['server_name']}__{context['tool_name']}"
    parts = re.fullmatch("mcp_([^_]+)_(.+)", payload["tool_name"])
    return f"mcp__{parts[1]}__{parts[2]}" if parts else None


def _locate(path: str, cwd: str) -> str:
    """The file that Gemini opens: it forgives a leading @, and decodes as for a URL."""
    if path.startswith("@") and not os.path.exists(os.path.join(cwd, path.partition("/")[0])):
        path = path[1:].lstrip("/")
    if "%" in path:
        from urllib.parse import unquote

        path = unquote(path)
    return os.path.normpath(os.path.join(cwd, path))
