"""The smallest change of config that lets a call through. For the person alone: a model is never told."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress

from tenterhook.files import canonical
from tenterhook.shell import Access, Command

from .finding import Finding
from .lists import Lists
from .rules import FIXED_RULES, LEVELS
from .verdict import RETRY, Verdict
from .workspace import Workspace, within

WHERE = "under [plugins.permissions] in your config"
LIST_OF_RULE = {"deny": "deny", "ask": "ask", "protected-branch": "protected_branches"}
MAX_ENTRIES, MAX_ENTRY_LENGTH = 5, 300

Lifts = Callable[[Lists, Finding], bool]


def how_to_change(verdict: Verdict, workspace: Workspace, tool: str, lifts: Lifts) -> str:
    rules = list(dict.fromkeys(finding.rule for finding in verdict.findings))
    for rule in rules:
        if rule in RETRY:
            return f"No setting changes the rule {rule}."
        if rule in FIXED_RULES:
            return f"To change this, edit the {LIST_OF_RULE[rule]} list {WHERE}."
    entries = list(dict.fromkeys(_entry(finding, workspace, tool, lifts) for finding in verdict.findings))
    if len(entries) <= MAX_ENTRIES and all(0 < len(entry) <= MAX_ENTRY_LENGTH for entry in entries):
        return f"To let this through, put allow = [{', '.join(entries)}] {WHERE}."
    milder = LEVELS[LEVELS.index(verdict.level) + 1]
    table = ", ".join(f'{rule} = "{milder}"' for rule in rules)
    return f"No allow entry covers this. To change it, put rules = {{{table}}} {WHERE}."


def _entry(finding: Finding, workspace: Workspace, tool: str, lifts: Lifts) -> str:
    """Spell, in TOML, an entry that has been seen to lift the finding. It is empty if there is none."""
    candidates = []
    if finding.command:
        candidates.append(("command", _pattern(finding.command)))
    if access := finding.access:
        candidates.append(("reads" if access.action == "read" else "writes", _glob(access, workspace)))
    if not candidates and tool != "Bash":
        candidates.append(("tool", tool))
    for key, text in candidates:
        with suppress(ValueError):  # no entry can spell it
            if lifts(Lists({"allow": [{key: text}]}), finding):
                return _quoted(text) if key == "command" else f"{{{key} = {_quoted(text)}}}"
    return ""


def _pattern(command: Command) -> str:
    # What `find` hands to its commands is not what the person wrote.
    written = command.wrapper if command.wrapper and command.wrapper.family == "find" else command
    return shlex.join([written.program, *written.args])


def _glob(access: Access, workspace: Workspace) -> str:
    path = access.real if access.glob else re.sub(r"[*?[\\]", r"\\\g<0>", access.real)
    glob = f"/{path}"
    for start, folder in (("~", workspace.home), ("", workspace.event.checkout)):
        if within(path, real := canonical(folder)):
            glob = start + path.removeprefix(real)
    return glob


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
