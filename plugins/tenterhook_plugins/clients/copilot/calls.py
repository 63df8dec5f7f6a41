"""The tools of Copilot CLI and of VS Code, as the calls that plugins know, and back."""

import os
import re

from . import paths
from .payloads import Json

Call = tuple[str, Json]

# Its tool: our name for it, and ours for its fields. Copilot CLI also sends each under our name.
_CLI_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "bash": ("Bash", {}),
    "powershell": ("PowerShell", {}),
    "view": ("Read", {"path": "file_path"}),
    "create": ("Write", {"path": "file_path", "file_text": "content"}),
    "edit": ("Edit", {"path": "file_path", "old_str": "old_string", "new_str": "new_string"}),
    "grep": ("Grep", {}),
    "rg": ("Grep", {}),
    "glob": ("Glob", {}),
    "web_fetch": ("WebFetch", {}),
    "web_search": ("WebSearch", {}),
    "task": ("Agent", {"agent_type": "subagent_type"}),
}
_CLI_TOOLS |= {tool[0]: tool for tool in _CLI_TOOLS.values()}

_FILE = {"filePath": "file_path"}
_REPLACEMENT = {**_FILE, "oldString": "old_string", "newString": "new_string"}
_VS_CODE_TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "run_in_terminal": ("Bash", {"explanation": "description", "isBackground": "run_in_background"}),
    "send_to_terminal": ("Bash", {}),
    "create_and_run_task": ("Bash", {}),
    "read_file": ("Read", {**_FILE, "startLine": "offset"}),
    "view_image": ("Read", _FILE),
    "create_file": ("Write", _FILE),
    "replace_string_in_file": ("Edit", _REPLACEMENT),
    "multi_replace_string_in_file": ("Edit", _REPLACEMENT),
    "insert_edit_into_file": ("Edit", {**_FILE, "code": "new_string"}),
    "editFiles": ("Edit", {}),
    "edit_notebook_file": ("NotebookEdit", {"filePath": "notebook_path", "newCode": "new_source"}),
    "grep_search": ("Grep", {"query": "pattern", "includePattern": "glob"}),
    "file_search": ("Glob", {"query": "pattern"}),
    "fetch_webpage": ("WebFetch", {"query": "prompt"}),
    "runSubagent": ("Agent", {"agentName": "subagent_type"}),
}
# A field that lists several places, and ours for one of them.
_LISTS = {"Grep": ("paths", "path"), "Glob": ("paths", "path"), "WebFetch": ("urls", "url")}
_PATH_FIELDS = ("file_path", "notebook_path")
_OURS_ALONE = ("deletes", "edits")  # they would change what plugins see of a file call, and not what it does


def as_our_calls(name: str, given: object, cwd: str, project_dir: str) -> list[Call]:
    if (patch := _patch_in(name, given)) is not None:
        from ..codex.patch import calls_in

        return [(tool, _located(tool_input, cwd)) for tool, tool_input in calls_in(patch)]
    if not isinstance(given, dict):
        raise TypeError(f"the input of {name} must be a JSON object.")
    if (known := _CLI_TOOLS.get(name) or _VS_CODE_TOOLS.get(name)) is None:
        return [(_mcp_name(name, project_dir) or name, given)]
    tool, renames = known
    inputs = []
    for part in _parts(name, tool, given):
        kept = {key: value for key, value in part.items() if key not in (*renames, *_OURS_ALONE)}
        # Its own field comes last, and so beats one with our name, which it would ignore.
        inputs.append(kept | {ours: part[its] for its, ours in renames.items() if its in part})
    return [(tool, _located(tool_input, cwd)) for tool_input in inputs]


def our_name(name: str) -> str:
    """The same for both of the CLI's spellings of a tool."""
    return "Edit" if name == "apply_patch" else _CLI_TOOLS.get(name, (name,))[0]


def takes_rewrite(fields: Json) -> bool:
    """VS Code drops a rewrite that doesn't fit its tool's schema, and runs the original."""
    name = fields["tool_name"]
    is_vs_code = name in _VS_CODE_TOOLS or "tool_use_id" in fields
    return not is_vs_code and _patch_in(name, fields["tool_input"]) is None


def as_its_input(name: str, tool_input: Json) -> Json:
    tool, renames = _CLI_TOOLS.get(name, ("", {}))
    its = {ours: field for field, ours in renames.items()}
    if tool in ("Grep", "Glob"):
        its["path"] = "paths"
    return {its.get(key, key): value for key, value in tool_input.items()}


def _patch_in(name: str, given: object) -> str | None:
    if name not in ("Edit", "apply_patch"):
        return None
    if isinstance(given, dict) and (name == "apply_patch" or "path" not in given):
        given = given.get("input", given.get("patch"))
    if name == "apply_patch" and not isinstance(given, str):
        raise TypeError("apply_patch needs its patch as text.")
    return given if isinstance(given, str) else None


def _parts(name: str, tool: str, given: Json) -> list[Json]:
    """One input for each file, folder or URL that a call names."""
    if name == "multi_replace_string_in_file":
        return list(given["replacements"]) or [{}]
    if name == "create_and_run_task":
        task = given["task"]
        return [{"command": " ".join([task["command"], *task.get("args", ())])}]
    many, one = ("files", "file_path") if name == "editFiles" else _LISTS.get(tool, ("", ""))
    if not (many and given.get(many)):
        return [given]
    places = given[many] if isinstance(given[many], list) else [given[many]]
    rest = {key: value for key, value in given.items() if key != many}
    return [{**rest, one: place} for place in places] + ([rest] if one in rest else [])


def _located(tool_input: Json, cwd: str) -> Json:
    located = dict(tool_input)
    for field in _PATH_FIELDS:
        if isinstance(path := located.get(field), str) and path:
            if path.startswith("file://"):
                from urllib.parse import unquote, urlsplit

                path = unquote(urlsplit(path).path)
            located[field] = os.path.join(cwd, os.path.expanduser(path))
    return located


def _mcp_name(name: str, project_dir: str) -> str | None:
    """VS Code has mcp_SERVER_TOOL. Copilot CLI has SERVER-TOOL, and SERVER/TOOL in a permission request."""
    if parts := re.fullmatch("mcp_([^_]+)_(.+)", name) or re.fullmatch("(.+)/(.+)", name):
        return f"mcp__{parts[1]}__{parts[2]}"
    if "-" not in name:  # as in all of its own tools
        return None
    servers = [server for server in paths.mcp_servers(project_dir) if name.startswith(f"{server}-")]
    server = max(servers, key=len, default=name.partition("-")[0])
    return f"mcp__{server}__{name[len(server) + 1 :]}"
