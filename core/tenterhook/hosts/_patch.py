"""Reads a patch in Codex's `apply_patch` format as the Write and Edit calls that it amounts to."""

from tenterhook.hosts._shared import Json

_HEADERS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")


class _File:
    def __init__(self, tool: str, path: str) -> None:
        self.tool, self.path = tool, path
        self.old: list[str] = []
        self.new: list[str] = []

    def take(self, line: str) -> None:
        if line[:1] in ("", " ", "-") and self.tool == "Edit":
            self.old.append(line[1:])
        if line[:1] == "+" or (line[:1] in ("", " ") and self.tool == "Edit"):
            self.new.append(line[1:])

    def tool_input(self) -> Json:
        if self.tool == "Write":
            return {"file_path": self.path, "content": "".join(f"{line}\n" for line in self.new)}
        old, new = "\n".join(self.old), "\n".join(self.new)
        return {"file_path": self.path, "old_string": old, "new_string": new, "replace_all": False}


def calls_in(patch: str) -> list[tuple[str, Json]]:
    """One call for each file. A file that is deleted or moved away is a Write of nothing."""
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
            files.append(_File("Edit" if header in ("*** Update File", "*** Move to") else "Write", path))
            if not may_be_context:
                if header == "*** Move to" and updated is not None:
                    updated.tool = "Write"
                updated = files[-1] if files[-1].tool == "Edit" else None
    if not files:
        raise ValueError("the patch names no file.")
    return [(file.tool, file.tool_input()) for file in files]
