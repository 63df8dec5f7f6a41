"""Codex's tools, as the calls that plugins know."""

import os
from typing import Any

from tenterhook import PostToolUse, ToolEvent

_PATCH_PROGRAMS = ("apply_patch", "applypatch")  # Codex puts both on its shell's PATH
_QUOTING = str.maketrans("", "", "'\"\\\n$")  # which may stand in the middle of a program's name


def as_our_calls(event: ToolEvent) -> list[ToolEvent]:
    if event.tool_name == "view_image":
        return [_file_call(event, "Read", {"file_path": event.tool_input.get("path")}, event.cwd)]
    if event.tool_name == "apply_patch":
        if not isinstance(patch := event.tool_input.get("command"), str):
            raise TypeError("apply_patch needs its patch in tool_input.command.")
        return patch_calls(event, patch, event.cwd)
    calls = [event]
    for patch, folder in shell_patches(event):
        if patch is not None and folder is not None:
            # The command's own event has its output.
            quiet = event.replace(tool_response="") if isinstance(event, PostToolUse) else event
            calls += patch_calls(quiet, patch, folder)
    return calls


def shell_patches(event: ToolEvent) -> list[tuple[str | None, str | None]]:
    """Each patch that a command line applies, with each folder where it could. None is for an unknown one."""
    line = event.tool_input.get("command") if event.tool_name == "Bash" else None
    if not (isinstance(line, str) and "patch" in line.translate(_QUOTING).lower()):
        return []
    from tenterhook.shell import UNKNOWN, parse

    found = []
    for command in parse(line, cwd=event.cwd).commands():
        if command.program in _PATCH_PROGRAMS and not command.remote and not command.dry_run:
            patch = command.inputs[0] if command.args and command.inputs else command.stdin or ""
            # Only an added line may hold what running alone can tell.
            is_known = "*** Begin Patch" in patch and " File: " in patch
            is_known &= not any(UNKNOWN in row for row in patch.split("\n") if not row.startswith("+"))
            found += [(patch if is_known else None, folder) for folder in command.folders]
    return found


def patch_calls(event: ToolEvent, patch: str, folder: str) -> list[ToolEvent]:
    """An event for each file of the patch, with its share of the result."""
    from .patch import calls_in, result_parts

    calls = calls_in(patch)
    events = [event] * len(calls)
    if isinstance(event, PostToolUse):
        parts = result_parts(event.output, [tool_input["file_path"] for _, tool_input in calls])
        events = [event if part is event.output else event.replace(tool_response=part) for part in parts]
    return [_file_call(each, *call, folder) for each, call in zip(events, calls, strict=True)]


def _file_call(event: ToolEvent, tool: str, tool_input: dict[str, Any], folder: str) -> ToolEvent:
    located = {**tool_input, "file_path": os.path.normpath(os.path.join(folder, tool_input["file_path"]))}
    return event.replace(tool_name=tool, tool_input=located, original_input=located)
