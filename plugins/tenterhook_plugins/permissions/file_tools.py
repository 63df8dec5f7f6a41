"""Judge a call of Write, Edit, MultiEdit, NotebookEdit, Read or Grep."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from tenterhook.shell._values import literal, pattern

from .files import Access, broken_rules, in_git
from .rules import Finding
from .workspace import Workspace

PATH_ARGUMENTS = {"NotebookEdit": "notebook_path", "Grep": "path"}


def judge_file_tool(tool: str, arguments: Mapping[str, Any], workspace: Workspace) -> list[Finding]:
    key = PATH_ARGUMENTS.get(tool, "file_path")
    given = arguments.get(key) or ("." if tool == "Grep" else arguments.get("file_path"))
    if not isinstance(given, str) or "\0" in given:
        return [Finding("malformed", tool, f"{key} is not a path")]
    # Some hosts hand the path to the system as it is. Others trim it and drop `..` before following symlinks.
    text = literal(given)
    paths = [literal(os.path.expanduser(text)), literal(os.path.normpath(os.path.expanduser(text.strip())))]
    if tool in ("Read", "Grep"):
        paths += [pattern(f"{paths[0]}/{glob}") for glob in _globs(arguments.get("glob"))]
        accesses = [Access("read", path) for path in paths]
    else:
        accesses = [Access("alter", path, change=_change(tool, arguments)) for path in dict.fromkeys(paths)]
    findings = []
    for access in accesses:
        place = workspace.place(access.path, workspace.cwd)
        rules = list(broken_rules(access, place, workspace))
        if access.action == "alter" and (workspace.relative(place) is None or in_git(place, workspace)):
            rules.append("write")
        findings += [
            Finding(rule, f"{tool} {given}", "" if place.real == given else place.real) for rule in rules
        ]
    return findings


def _globs(glob: object) -> list[str]:
    """Grep's `glob` may list several, and each may have braces: `*.{pem,key}`."""
    globs = []
    for each in literal(glob).split() if isinstance(glob, str) else ():
        head, _, rest = each.partition("{")
        choices, _, tail = rest.partition("}")
        globs += [head + choice + tail for choice in choices.split(",")] if rest else each.split(",")
    return [each for each in globs if not each.startswith("!")]


def _change(tool: str, arguments: Mapping[str, Any]) -> tuple[str, ...]:
    if tool == "Write":
        kind, texts = "replace", [arguments.get("content")]
    else:
        edits = arguments.get("edits", [arguments])
        edits = (
            [edit if isinstance(edit, Mapping) else {} for edit in edits] if isinstance(edits, list) else []
        )
        kind, texts = "edit", [edit.get(key) for edit in edits for key in ("old_string", "new_string")]
    known = [text for text in texts if isinstance(text, str)]
    return (kind, *known) if known and len(known) == len(texts) else ()
