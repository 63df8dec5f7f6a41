"""Reads a patch in the `apply_patch` format as the Write and Edit calls that it amounts to."""

import os
import re
from dataclasses import dataclass, field

from tenterhook import PostToolUse, ToolEvent

from ._common import Json

_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_MAX_COPIED_CHARACTERS = 100_000  # of one result, over all of a patch's events


def patch_calls(event: ToolEvent, patch: str, folder: str) -> list[ToolEvent]:
    """Make an event for each file of the patch, with its share of the result."""
    calls = calls_in(patch)
    events = [event] * len(calls)
    if isinstance(event, PostToolUse) and len(event.output) * len(calls) > _MAX_COPIED_CHARACTERS:
        parts = _split_result(event.output, [tool_input["file_path"] for _, tool_input in calls])
        events = [event.replace(tool_response=part) for part in parts]
    return [file_call(each, *call, folder) for each, call in zip(events, calls, strict=True)]


def file_call(event: ToolEvent, tool: str, tool_input: Json, folder: str) -> ToolEvent:
    """Turn an event into a call of a file tool, whose path is taken from `folder`."""
    located = {**tool_input, "file_path": os.path.normpath(os.path.join(folder, tool_input["file_path"]))}
    return event.replace(tool_name=tool, tool_input=located, original_input=located)


def calls_in(patch: str) -> list[tuple[str, Json]]:
    """Return one call for each file. A file that is deleted or moved away is a Write of nothing."""
    files: list[_PatchedFile] = []
    updated: _PatchedFile | None = None
    for line in patch.strip().replace("\r\n", "\n").split("\n"):
        header, _, path = line.strip().partition(": ")
        # Codex takes an indented header for a header, but within an update for context. It may be either.
        may_be_context = updated is not None and line.startswith(" ")
        if header not in _HEADERS or may_be_context:
            for file in filter(None, {updated, *files[-1:]}):
                file.add_line(line)
        if header in _HEADERS:
            tool = "Edit" if header in ("*** Update File", "*** Move to") else "Write"
            files.append(_PatchedFile(tool, path, deletes=header == "*** Delete File"))
            if not may_be_context:
                if header == "*** Move to" and updated is not None:
                    updated.tool = "Write"
                updated = files[-1] if tool == "Edit" else None
    if not files:
        raise ValueError("the patch names no file.")
    return [(file.tool, file.tool_input()) for file in files]


@dataclass(eq=False)
class _PatchedFile:
    tool: str
    path: str
    deletes: bool
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)

    def add_line(self, line: str) -> None:
        if line[:1] in ("", " ", "-") and self.tool == "Edit":
            self.old.append(line[1:])
        if line[:1] == "+" or (line[:1] in ("", " ") and self.tool == "Edit"):
            self.new.append(line[1:])

    def tool_input(self) -> Json:
        if self.deletes:
            return {"file_path": self.path, "content": "", "deletes": True}
        if self.tool == "Write":
            return {"file_path": self.path, "content": "".join(f"{line}\n" for line in self.new)}
        old, new = "\n".join(self.old), "\n".join(self.new)
        return {"file_path": self.path, "old_string": old, "new_string": new, "replace_all": False}


def _split_result(result: str, paths: list[str]) -> list[str]:
    """Give each file the result's line about it, and the first file the rest."""
    owners = {path: index for index, path in enumerate(paths)}
    parts: list[list[str]] = [[] for _ in paths]
    for line in result.splitlines():
        parts[owners.get(line[2:], 0) if re.match("[AMD] ", line) else 0].append(line)
    return ["\n".join(lines) for lines in parts]
