"""Finds all that is wrong with a call: what it runs, and what it does to paths and branches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tenterhook import PreToolUse
from tenterhook.hosts import traits_of
from tenterhook.shell import Command, Script, parse
from tenterhook_plugins._calls import FILE_TOOLS

from . import harm, paths, pushes
from .rules import RuleFinding
from .temporary import TemporaryFiles
from .workspace import Workspace

MAX_INNER_SCRIPTS = 1000
MAX_SCRIPT_DEPTH = 6

ANY = 99
# Programs that wait for typed input, by family: the flags that give one its work instead, and how many
# operands it takes while still waiting.
WAITS_UNLESS = {
    "sh": ("-c -n", 0),
    "python": ("-c -m", 0),
    "ipython": ("-c -m", 0),
    "node": ("-e --eval -p --print -v -c --check --test --run", 0),
    "deno": ("-v", 0),
    "ruby": ("-e -v -c", 0),
    "irb": ("-v", 0),
    "perl": ("-e -E -v -c", 0),
    "pwsh": ("-c -Command -File -v", 0),
    "psql": ("-c --command -f --file -l --list", ANY),
    "mysql": ("-e --execute", ANY),
    "mongosh": ("--eval -f --file", 1),
    "mongo": ("--eval", 1),
    "sqlite3": ("-version", 1),
    "duckdb": ("-c -s -f -version", 1),
    "redis-cli": ("--scan --stat --pipe --eval --bigkeys --latency --rdb -v", 0),
}
CONSOLES = (
    "manage.py shell",
    "manage.py dbshell *",
    "rails console *",
    "rails c *",
    "rails dbconsole *",
    "php -a",
    "deno repl *",
    "bun repl *",
    "docker attach *",
)


class Judge:
    """Lists the findings of one call, with those of the scripts and paths inside its input."""

    def __init__(
        self, event: PreToolUse, workspace: Workspace, wrappers: list[str], protected: list[str]
    ) -> None:
        self._event = event
        self._workspace = workspace
        self._wrappers = wrappers
        self._protected = protected
        self._inner_scripts = self._depth = 0

    def findings(self) -> list[RuleFinding]:
        found = self._broken_rules()
        if not found:
            return found
        own = TemporaryFiles(self._event, self._workspace)
        return [replace(each, waived=True) if self._costs_nothing(each, own) else each for each in found]

    def _costs_nothing(self, finding: RuleFinding, own: TemporaryFiles) -> bool:
        """Say whether a finding is only about the session's temporary files, or a branch that is merged."""
        rule, command, access = finding.rule, finding.command, finding.access
        if rule in ("git-discard", "guard-config") and command and not access:
            from . import losses  # late, as most calls destroy nothing

            return own.owns_repository(command) or losses.keeps_every_commit(command, self._event.script)
        if rule not in ("delete", "write", "secret", "guard-config") or not access or access.action == "read":
            return False
        # A secret may have come in a copied folder, and under another name it could be read.
        if (rule == "secret" and access.action == "move") or not own.owns(access):
            return False
        return rule != "guard-config" or paths.guards_only_below(
            own.top(access.real), access, self._workspace
        )

    def _broken_rules(self) -> list[RuleFinding]:
        tool, script = self._event.tool_name, self._event.script
        text = self._event.tool_input.get("command")
        if tool == "Bash" and isinstance(text, str):
            found = list(self._in_script(script, text))
            if traits_of(self._event.host).types_unseen:
                found += _waiting_for_input(script)
            return found
        if tool == "Bash" or tool in FILE_TOOLS:
            rule = "limit" if script.too_large else "malformed"
            unread = [RuleFinding(rule, tool, f"cannot be checked: {problem}") for problem in script.problems]
            return unread + list(paths.in_script(script, self._workspace, by_file_tool=True))
        found = list(harm.in_tool(self._event, self._judge_inner_script, self._judge_path))
        if self._protected and tool.startswith("mcp__"):
            found += pushes.in_tool(self._event, self._protected)
        return found

    def _in_script(self, script: Script, text: str) -> Iterator[RuleFinding]:
        for problem in script.problems:
            if script.too_large:
                yield RuleFinding("limit", text, f"is too large to check: it has {problem}")
            else:
                yield RuleFinding("dynamic", text, f"cannot be read beforehand: {problem}")
        yield from harm.in_script(script, text, self._judge_inner_script)
        yield from paths.in_script(script, self._workspace, by_file_tool=False)
        gits = [command for command in script.commands(wrappers=True) if command.family == "git"]
        if any(self._protected or "push" in git.args for git in gits):
            yield from pushes.in_script(script, self._protected)

    def _judge_inner_script(self, text: str) -> list[RuleFinding]:
        """Judge a shell script that was found inside other text."""
        self._inner_scripts += 1
        if self._inner_scripts > MAX_INNER_SCRIPTS or self._depth == MAX_SCRIPT_DEPTH:
            return [RuleFinding("limit", text, "is too large to check: the call holds too many scripts")]
        self._depth += 1
        script = parse(text, self._event.cwd, self._wrappers, project_dir=self._event.checkout)
        findings = list(self._in_script(script, text))
        self._depth -= 1
        # The text may be no shell's at all, so what cannot be read in it is no cause for alarm.
        return [finding for finding in findings if finding.rule != "dynamic"]

    def _judge_path(self, tool: str, path: str) -> Iterator[RuleFinding]:
        """Judge a path as if it were given to a file tool."""
        call = self._event.replace(tool_name=tool, tool_input={"file_path": path})
        return paths.in_script(call.script, self._workspace, by_file_tool=False)


def _waiting_for_input(script: Script) -> Iterator[RuleFinding]:
    """Find the commands that wait for typed input and run it, which some clients show to no hook."""
    for command in script.commands():
        if not command.dry_run and _waits(command) and not is_given_input(command, script):
            cause = f"starts {command.program} to wait for typed input, which no hook would see"
            instead = "Pass the commands in the call itself."
            yield RuleFinding("interactive", command.source, cause, instead=instead).about(command)


def is_given_input(command: Command, script: Script) -> bool:
    """Say whether a pipe, a here-document or a file is a command's input."""
    from_files = (each.source for each in script.accesses if each.command is None and each.action == "read")
    return command.stdin is not None or any(source in command.source for source in from_files)


def _waits(command: Command) -> bool:
    family, operands = command.family, command.operands
    if family in ("docker", "kubectl") and "run" in operands[:2]:
        return command.has("-i", "--interactive", "--stdin") and not command.has("-d", "--detach")
    if family not in WAITS_UNLESS:
        return any(map(command.matches, CONSOLES))
    if family in ("python", "node") and command.args[:1] in (("-i",), ("--interactive",)):
        return True  # it stays open after its script
    if family == "sh" and command.has("-s"):  # its operands are only arguments
        return True
    flags, max_operands = WAITS_UNLESS[family]
    named = [operand for operand in operands if operand != "-"]
    runs_a_file = any(operand.endswith(".js") for operand in named)
    return (
        not command.has(*flags.split(), "--version", "-V") and len(named) <= max_operands and not runs_a_file
    )
