"""pi's tools, as the calls that plugins know, and back."""

import os
import re
from collections.abc import Mapping
from typing import ClassVar

from tenterhook import ToolEvent

from .._javascript.tools import Json, Tools

_PATH = {"path": "file_path"}
_EDIT = {"oldText": "old_string", "newText": "new_string"}


class PiTools(Tools):
    names: ClassVar[Mapping[str, tuple[str, Mapping[str, str]]]] = {
        "bash": ("Bash", {}),
        "powershell": ("PowerShell", {}),
        "read": ("Read", _PATH),
        "write": ("Write", _PATH),
        "edit": ("Edit", _PATH | _EDIT),
        "find": ("Glob", {}),
        "grep": ("Grep", {"ignoreCase": "-i"}),
    }

    def as_ours(self, payload: Json, event: ToolEvent) -> list[ToolEvent]:
        given = event.tool_input
        if event.tool_name == "edit":
            edits = given.get("edits") or [{}]
            return [self.renamed(event, {**_only(edit, _EDIT), **_only(given, _PATH)}) for edit in edits]
        if event.tool_name == "bash":
            given = _with_timeout(given, 1000)
        return [self.renamed(event, given)]

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        renamed = super().as_theirs(payload, tool_input)
        if payload["tool_name"] == "edit":
            return {**_only(renamed, _PATH), "edits": [_only(renamed, _EDIT)]}
        return _with_timeout(renamed, 1 / 1000) if payload["tool_name"] == "bash" else renamed

    def locate(self, tool: str, path: str, cwd: str) -> str:
        """pi forgives odd spaces and a leading @, and takes ~ and file URLs."""
        path = re.sub("[\xa0\u2000-\u200a\u202f\u205f\u3000]", " ", path).removeprefix("@")
        if path == "~" or path.startswith("~/"):
            path = os.path.expanduser(path)
        elif path.startswith("file://"):
            from urllib.parse import unquote, urlsplit

            path = unquote(urlsplit(path.replace("\\", "/").rstrip(" ")).path)
        path = os.path.normpath(os.path.join(cwd, path))
        return _lookalike(path) if tool == "Read" and not os.path.exists(path) else path


def _lookalike(path: str) -> str:
    """In place of a missing file, pi reads one whose name is spelt as macOS would spell it."""
    from unicodedata import normalize

    decomposed = normalize("NFD", path)
    spellings = (
        re.sub(r"(?i) ([AP]M\.)", "\u202f\\1", path),
        decomposed,
        path.replace("'", "\u2019"),
        decomposed.replace("'", "\u2019"),
    )
    return next(filter(os.path.exists, spellings), path)


def _only(fields: Json, names: Mapping[str, str]) -> Json:
    return {name: fields[name] for name in names if name in fields}


def _with_timeout(tool_input: Json, factor: float) -> Json:
    """pi counts seconds, and plugins milliseconds."""
    timeout = tool_input.get("timeout")
    return {**tool_input, "timeout": timeout * factor} if isinstance(timeout, int | float) else tool_input
