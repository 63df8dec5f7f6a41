"""Which commands and tools do harm, whatever paths they name.

`known` lists commands by name. The other modules know kinds of harm, and so also judge programs and tools
that we have never heard of: by their `verbs`, by what they tell a database or a web service, and by the
code and the shell scripts that they are given.
"""

from __future__ import annotations

from collections.abc import Iterator

from tenterhook import PreToolUse
from tenterhook.shell import Command, Script

from ..rules import Finding
from . import code, databases, known, snippet, subcommands, web, windows
from . import known as credentials
from .snippet import JudgePath, JudgeScript
from .verbs import DUMPERS, PLAIN

# Judge a command that is not in the table, by the kinds of harm that any program can do.


def findings(command: Command, judge_script: snippet.JudgeScript) -> list[Finding]:
    """The most exact reading wins, so that one harm is reported once."""
    if command.family in windows.PROGRAMS:
        return list(windows.in_command(command, judge_script))
    if command.family in web.CLIENTS:
        return list(web.findings(command))
    if web.is_api_call(command) and (found := list(web.findings(command))):
        return found
    if command.family in code.MORE_INTERPRETERS and (found := list(code.in_arguments(command, judge_script))):
        return found
    if scripts := snippet.scripts_given_to(command):
        found = [finding for text in scripts for finding in judge_script(text)]
        return found or list(databases.findings(command))
    return list(databases.findings(command)) or list(subcommands.findings(command))


# Which commands and tools do harm, whatever paths they name.
#
# `known` lists commands by name. The other modules know kinds of harm, and so also judge programs and tools
# that we have never heard of: by their `verbs`, by what they tell a database or a web service, and by the
# code and the shell scripts that they are given.


def in_script(script: Script, judge_script: JudgeScript) -> Iterator[Finding]:
    commands = script.commands(wrappers=True)
    innermost = set(script.commands())
    for command in commands:
        for finding in _in_command(command, command not in innermost, script, judge_script):
            yield finding if finding.command else finding.about(command, finding.access)
    if any(command.family in DUMPERS for command in commands):
        from . import databases

        yield from databases.in_restores(commands)
    if any(command.family in credentials.PROGRAMS for command in commands):
        yield from credentials.credential_findings(commands)


def _in_command(
    command: Command, wraps: bool, script: Script, judge_script: JudgeScript
) -> Iterator[Finding]:
    # The imports are late, since most commands are plain and a hook process must start quickly.
    has_code = command.code is not None
    if has_code:
        from . import code

        yield from code.findings(command, script, judge_script)
    elif command.family == "awk" and "system" in command.source:
        from . import code

        yield from code.in_arguments(command, judge_script)
    if command.dry_run:
        return
    if found := list(known.findings(command)):
        yield from found
    elif not (wraps or has_code or command.family in PLAIN):
        yield from findings(command, judge_script)


def in_tool(event: PreToolUse, judge_script: JudgeScript, judge_path: JudgePath) -> Iterator[Finding]:
    """Called for every tool but Bash and the file tools."""
    name, arguments = event.tool_name, event.tool_input
    if name.startswith("mcp__"):
        from . import mcp

        yield from mcp.findings(name, arguments, judge_script, judge_path)
    elif name == "PowerShell":
        from . import windows

        text = arguments.get("command")
        if isinstance(text, str):
            yield from windows.in_script(text, judge_script)
        else:
            yield Finding("malformed", name, "cannot be checked: command is not a string")
    elif name == "ExitWorktree" and arguments.get("discard_changes"):
        yield Finding(
            "git-discard",
            name,
            "removes the worktree with discard_changes",
            lost="its uncommitted changes and unmerged commits would be lost",
            instead="Keep the worktree, or commit and merge first.",
        )
