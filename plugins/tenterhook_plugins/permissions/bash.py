"""Judge a shell script: every command that it could run, and every file that it could open."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from tenterhook.shell._calls import Call, Opening
from tenterhook.shell._state import State
from tenterhook.shell._syntax import LimitError
from tenterhook.shell._trace import trace
from tenterhook.shell._values import DOWNLOAD

from . import code, commands, files
from .effects import EFFECTS
from .files import Access
from .rules import Finding
from .workspace import Workspace

if TYPE_CHECKING:
    from .patterns import Patterns

NEVER_ALLOWED = {"deny", "wipe"}


def judge_script(
    text: object, workspace: Workspace, patterns: Patterns | None, wrappers: list[str]
) -> list[Finding]:
    if not isinstance(text, str):
        return [Finding("malformed", "Bash", "command is not a string")]
    try:
        script = trace(text, cwd=workspace.cwd, home=workspace.home, wrappers=wrappers)
    except LimitError as error:
        return [Finding("limit", text, str(error))]
    findings = [Finding("dynamic", text, problem) for problem in script.problems]
    downloads: set[str] = set()
    for opening in script.openings:
        findings += _judge_accesses([_access(opening)], opening.source, opening.state, workspace, downloads)
    for call in script.calls:
        found = list(_judge_call(call, workspace, downloads))
        if patterns:
            found += patterns.findings(call)
            if found and patterns.allows(call):
                found = [finding for finding in found if finding.rule in NEVER_ALLOWED]
        findings += found
    return findings


def _judge_call(call: Call, workspace: Workspace, downloads: set[str]) -> Iterator[Finding]:
    yield from (Finding(rule, call.source) for rule in code.broken_rules(call, downloads))
    if call.shadowed or commands.does_nothing(call):
        return
    yield from (Finding(rule, call.source) for rule in commands.broken_rules(call))
    if effects := EFFECTS.get(call.program):
        yield from _judge_accesses(effects(call), call.source, call.state, workspace, downloads)


def _access(opening: Opening) -> Access:
    if opening.operator in ("<", "<&"):
        return Access("read", opening.path)
    kind = "append" if opening.operator.endswith(">>") else "replace"
    return Access("write", opening.path, change=(kind, opening.content))


def _judge_accesses(
    accesses: Iterable[Access], part: str, state: State, workspace: Workspace, downloads: set[str]
) -> Iterator[Finding]:
    for access in accesses:
        if not access.path:
            continue
        folders = state.folders[:1] if access.path.startswith("/") else state.folders
        doubt = ", as a cd before it may fail" if len(folders) > 1 else ""
        for folder in folders:
            place = workspace.place(access.path, folder, state.remote, access.follows_link)
            if access.change[1:] == (DOWNLOAD,):
                downloads.add(place.path)
            for rule in files.broken_rules(access, place, workspace):
                yield Finding(rule, part, place.real + doubt)
