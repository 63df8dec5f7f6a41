"""A call of any tool as a script: the shell's and the file tools' alike."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tenterhook.shell._access import Access
from tenterhook.shell._effect import Effect
from tenterhook.shell._script import Script, ShellScript, is_file
from tenterhook.shell._values import Value, literal, pattern

READING = ("Read", "Grep", "Glob")
WRITING = ("Write", "Edit", "MultiEdit", "NotebookEdit")
PATH_ARGUMENTS = {"NotebookEdit": "notebook_path", "Grep": "path"}


def script_of(
    tool_name: str,
    tool_input: Mapping[str, Any],
    cwd: str,
    project_dir: str,
    wrappers: Sequence[str] = (),
    original: object = None,
) -> Script:
    if tool_name == "Bash":
        return ShellScript(tool_input.get("command"), cwd, project_dir, wrappers, original)
    if tool_name in READING or tool_name in WRITING:
        return FileCall(tool_name, tool_input, cwd, project_dir)
    script = Script(project_dir)
    if tool_name == "PowerShell":
        script.problems = ("PowerShell is not parsed",)
    return script


class FileCall(Script):
    def __init__(self, tool: str, arguments: Mapping[str, Any], cwd: str, project_dir: str) -> None:
        super().__init__(project_dir)
        self._tool = tool
        if tool == "Glob":  # it lists names, and reads no file
            return
        key = PATH_ARGUMENTS.get(tool, "file_path")
        given = arguments.get(key) or ("." if tool == "Grep" else arguments.get("file_path"))
        if not isinstance(given, str) or not given or "\0" in given:
            self.problems = (f"{key} is not a path",)
            return
        # Some hosts use the path as it is. Others trim it, and drop `..` before following symlinks.
        text = literal(given)
        spellings = (os.path.expanduser(text), os.path.normpath(os.path.expanduser(text.strip())))
        effects = [_effect(tool, arguments, literal(path)) for path in dict.fromkeys(spellings)]
        if tool == "Grep" and isinstance(glob := arguments.get("glob"), str):
            effects += self._searched(literal(spellings[0]), literal(glob))
        accesses = (Access(effect, cwd, False, f"{tool} {text}", None, self._disk) for effect in effects)
        self.accesses = tuple(filter(is_file, accesses))

    @property
    def read_only(self) -> bool:
        return self._tool in READING and not self.problems

    def _searched(self, folder: str, globs: str) -> list[Effect]:
        """Grep's `glob` may list several, and each may have braces: `*.{pem,key}`."""
        from tenterhook.shell._braces import expand_braces
        from tenterhook.shell._syntax import LimitError

        try:
            fields = [field for each in globs.split() for field in expand_braces(each)]
        except LimitError as error:
            self.problems, self.too_large = (str(error),), True
            return []
        names = [name for field in fields for name in field.split(",") if not name.startswith("!")]
        return [Effect("read", pattern(f"{folder}/{name}")) for name in names]


def _effect(tool: str, arguments: Mapping[str, Any], path: Value) -> Effect:
    if tool in READING:
        return Effect("read", path, recursive=tool == "Grep")
    if tool == "Write" and arguments.get("deletes") is True:  # how a host passes on a patch's deletion
        return Effect("delete", path)
    if tool == "Write":
        action, kind, texts = "write", "replace", [arguments.get("content")]
    else:
        edits = arguments.get("edits", [arguments]) if tool == "MultiEdit" else [arguments]
        edits = (
            [edit if isinstance(edit, Mapping) else {} for edit in edits] if isinstance(edits, list) else []
        )
        action, kind = "edit", "edit"
        texts = [edit.get(key) for edit in edits for key in ("old_string", "new_string")]
    known = [text for text in texts if isinstance(text, str)]
    return Effect(action, path, change=(kind, *known) if known and len(known) == len(texts) else ())
