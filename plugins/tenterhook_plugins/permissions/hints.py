"""The smallest change of config that lets a call through. For the person alone: a model is never told."""

from __future__ import annotations

import json
import os
import re
import shlex

from tenterhook.shell import Access, Command

from .finding import Finding
from .lists import NEVER_ALLOWED, covers_command
from .rules import FIXED_RULES, LEVELS
from .verdict import RETRY, Verdict
from .workspace import Workspace, within

WHERE = "under [plugins.permissions] in your config"
LIST_OF_RULE = {"deny": "deny", "ask": "ask", "protected-branch": "protected_branches"}
MOST_ENTRIES, LONGEST_ENTRY = 5, 300


def how_to_change(verdict: Verdict, workspace: Workspace, tool: str) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in verdict.findings))
    for rule in rules:
        if rule in RETRY:
            return f"No setting changes the rule {rule}."
        if rule in FIXED_RULES:
            return f"To change this, edit the {LIST_OF_RULE[rule]} list {WHERE}."
    entries = list(dict.fromkeys(_entry(finding, workspace, tool) for finding in verdict.findings))
    if len(entries) <= MOST_ENTRIES and all(0 < len(entry) <= LONGEST_ENTRY for entry in entries):
        return f"To let this through, put allow = [{', '.join(entries)}] {WHERE}."
    milder = LEVELS[LEVELS.index(verdict.level) + 1]
    table = ", ".join(f'{rule} = "{milder}"' for rule in rules)
    return f"No allow entry covers this. To change it, put rules = {{{table}}} {WHERE}."


def _entry(finding: Finding, workspace: Workspace, tool: str) -> str:
    """In TOML. It is empty if there is none."""
    if finding.rule in NEVER_ALLOWED:
        return ""
    if finding.command:
        return _for_command(finding.command)
    if finding.access:
        return _for_path(finding.access, workspace)
    return "" if tool == "Bash" else f"{{tool = {_quoted(tool)}}}"


def _for_command(command: Command) -> str:
    # What `find` hands to its commands is not what the person wrote.
    written = command.wrapper if command.wrapper and command.wrapper.family == "find" else command
    pattern = shlex.join([written.program, *written.args])
    try:
        return _quoted(pattern) if covers_command(pattern, command) else ""
    except ValueError:  # no pattern can spell it
        return ""


def _for_path(access: Access, workspace: Workspace) -> str:
    path = access.real if access.glob else re.sub(r"[*?[\\]", r"\\\g<0>", access.real)
    glob = f"/{path}"
    for start, folder in (("~", workspace.home), ("", workspace.project)):
        if within(path, real := os.path.realpath(folder)):
            glob = start + path.removeprefix(real)
    key = "reads" if access.action == "read" else "writes"
    return f"{{{key} = {_quoted(glob)}}}" if glob and access.within(glob) else ""


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
