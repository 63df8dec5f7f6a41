"""Cursor's tools and results, as those that plugins know, and back."""

import json
from typing import Any

from tenterhook import Event, PostToolUse, PostToolUseFailure

Json = dict[str, Any]

MCP = "MCP:"
_NAMES = {"Shell": "Bash", "Task": "Agent", "Delete": "Write", "ReadFile": "Read"}
_FOLDER_FIELDS = ("working_directory", "cwd")
# Its fields that have another name here. Its manual does not list them all, so both spellings are read.
_RENAMES = {
    "Read": {"path": "file_path"},
    "Write": {"path": "file_path", "contents": "content"},
    "Grep": {"file_path": "path"},
}


def as_our_call(payload: Json) -> tuple[str, Json, str]:
    """The tool, its input, and the folder that it names to run in, if any."""
    name, given = payload.get("tool_name"), _parsed(payload.get("tool_input"))
    if not (isinstance(name, str) and isinstance(given, dict)):
        raise TypeError("a call needs a tool_name, and an object as its tool_input.")
    if name.startswith(MCP):
        return f"mcp__{payload.get('mcp_server_name') or 'unknown'}__{name.removeprefix(MCP)}", given, ""
    tool: str = _NAMES.get(name, name)
    if tool == "Bash":
        folder = next(filter(None, map(given.get, _FOLDER_FIELDS)), "")
        return tool, {key: value for key, value in given.items() if key not in _FOLDER_FIELDS}, folder
    renames = _renames(tool, given)
    tool_input = {renames.get(key) or key: value for key, value in given.items()}
    if tool == "Write":
        tool_input.pop("deletes", None)  # which means something to plugins, and nothing to Cursor
    if name == "Delete":
        tool_input |= {"content": "", "deletes": True}
    return tool, tool_input, ""


def as_its_input(payload: Json, tool_input: Json) -> Json:
    name, given = payload["tool_name"], _parsed(payload["tool_input"])
    tool = _NAMES.get(name) or str(name)
    if tool == "Bash":
        return tool_input | {key: given[key] for key in _FOLDER_FIELDS if key in given}
    its = {ours: field for field, ours in _renames(tool, given).items()}
    return {its.get(key, key): value for key, value in tool_input.items()}


def result(payload: Json) -> tuple[type[Event], Json]:
    """The kind of event, and its fields."""
    if payload["hook_event_name"] == "postToolUseFailure":
        is_timeout = payload.get("failure_type") == "timeout"
        return PostToolUseFailure, {"error": payload.get("error_message"), "is_timeout": is_timeout}
    response = _parsed(payload.get("tool_output"))
    if payload["tool_name"] != "Shell" or not isinstance(response, dict):
        return PostToolUse, {"tool_response": response}
    text = "\n".join(str(response[key]) for key in ("output", "stdout", "stderr") if response.get(key))
    if response.get("exitCode"):
        return PostToolUseFailure, {"error": f"Exit code {response['exitCode']}\n{text}"}
    return PostToolUse, {"tool_response": response, "output": text or "(no output)"}


def _renames(tool: str, given: Json) -> dict[str, str]:
    return {its: ours for its, ours in _RENAMES.get(tool, {}).items() if its in given and ours not in given}


def _parsed(value: object) -> Any:
    """Some objects arrive as their JSON."""
    if not (isinstance(value, str) and value.lstrip().startswith(("{", "["))):
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value
