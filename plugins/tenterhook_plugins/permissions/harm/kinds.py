"""Judge a command that is not in the table, by the kinds of harm that any program can do."""

from __future__ import annotations

from tenterhook.shell import Command

from ..finding import Finding
from . import code, databases, subcommands, web, windows, within


def findings(command: Command, judge_script: within.JudgeScript) -> list[Finding]:
    """The most exact reading wins, so that one harm is reported once."""
    if command.family in windows.PROGRAMS:
        return list(windows.in_command(command, judge_script))
    if command.family in web.CLIENTS:
        return list(web.findings(command))
    if web.is_api_call(command) and (found := list(web.findings(command))):
        return found
    if command.family in code.MORE_INTERPRETERS and (found := list(code.in_arguments(command, judge_script))):
        return found
    if scripts := within.scripts_given_to(command):
        found = [finding for text in scripts for finding in judge_script(text)]
        return found or list(databases.findings(command))
    return list(databases.findings(command)) or list(subcommands.findings(command))
