"""Which commands and tools do harm, whatever paths they name."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tenterhook import PreToolUse
from tenterhook.shell import Command, Script

from . import code, commands
from .finding import Finding

# Judges a shell script that was found inside other text, in the folder of the call.
JudgeScript = Callable[[str], list[Finding]]


def in_command(command: Command, script: Script, judge_script: JudgeScript) -> Iterator[Finding]:
    """Called for every command of a script, wrappers included."""
    yield from code.findings(command)
    if not command.dry_run:
        yield from commands.findings(command)


def in_tool(event: PreToolUse, judge_script: JudgeScript) -> Iterator[Finding]:
    """Called for every tool but Bash and the file tools."""
    if event.tool_name == "ExitWorktree" and event.tool_input.get("discard_changes"):
        yield Finding(
            "git-discard",
            event.tool_name,
            "removes the worktree with discard_changes",
            lost="its uncommitted changes and unmerged commits would be lost",
            instead="Keep the worktree, or commit and merge first.",
        )
