"""Reads a patch in Codex's `apply_patch` format as the Write and Edit calls that it amounts to."""

import re
from typing import Any

Json = dict[str, Any]

_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_SHARED_CHARACTERS = 100_000


class _File:
    def __init__(self, tool: str, path: str, *, deletes: bool) -> None:
        self.tool, self.path, self.deletes = tool, path, deletes
        self.old: list[str] = []
        self.new: list[str] = []

    def take(self, line: str) -> None:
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


def calls_in(patch: str) -> list[tuple[str, Json]]:
    """One call for each file. A file that is deleted or moved away is a Write of nothing.

    A deletion also has `deletes`.
    """
    files: list[_File] = []
    updated: _File | None = None
    for line in patch.strip().replace("\r\n", "\n").split("\n"):
        header, _, path = line.strip().partition(": ")
        # Codex takes an indented header for a header, but within an update for context. It may be either.
        may_be_context = updated is not None and line.startswith(" ")
        if header not in _HEADERS or may_be_context:
            for file in filter(None, {updated, *files[-1:]}):
                file.take(line)
        if header in _HEADERS:
            tool = "Edit" if header in ("*** Update File", "*** Move to") else "Write"
            files.append(_File(tool, path, deletes=header == "*** Delete File"))
            if not may_be_context:
                if header == "*** Move to" and updated is not None:
                    updated.tool = "Write"
                updated = files[-1] if files[-1].tool == "Edit" else None
    if not files:
        raise ValueError("the patch names no file.")
    return [(file.tool, file.tool_input()) for file in files]


def result_parts(result: str, paths: list[str]) -> list[str]:
    """What each file's event gets of a patch's result.

    That is all of it, until the copies grow large. Then each has its own line, and the first has the rest.
    """
    if len(result) * len(paths) <= _SHARED_CHARACTERS:
        return [result] * len(paths)
    owners = {path: index for index, path in enumerate(paths)}
    parts: list[list[str]] = [[] for _ in paths]
    for line in result.splitlines():
        parts[owners.get(line[2:], 0) if re.match("[AMD] ", line) else 0].append(line)
    return ["\n".join(lines) for lines in parts]
