"""Finds the commands and tools that do harm, whatever paths they name.

`known` lists commands by name. The other modules know kinds of harm, and so also judge programs and tools
that we have never heard of: by their `verbs`, by what they tell `services` such as a database, and by the
`code` and the shell scripts that they are given. `live` finds what reaches real users, such as a deployment.
`mcp` and `windows` judge the calls that are not bash.
"""

from __future__ import annotations

from collections.abc import Iterator

from tenterhook import PreToolUse
from tenterhook.shell import Command, Script
from tenterhook_plugins._names import word_set

from ..rules import RuleFinding
from . import code, known, live, mcp, services, verbs, windows
from .snippet import JudgePath, JudgeScript, scripts_given_to

# Their operands are text, paths or the names of tests, or else `known` has all the say.
PLAIN = word_set(
    """
    : [ [[ (( test true false echo printf cd pushd popd pwd export local declare typeset readonly set unset
    read trap exit return shift wait sleep alias unalias type which whereis whatis hash help man info tldr
    apropos history eval source kill pgrep pidof ps top lsof last date env printenv id whoami uname seq expr
    cat tac head tail less more bat nl od xxd hexdump strings base64 cut sort uniq paste join comm diff cmp
    column fold fmt tr wc tee sed awk jq grep rg ag ack find fd locate ls eza tree stat file du df basename
    dirname realpath readlink md5sum sha256sum shasum patch mkdir rmdir mktemp touch cp mv ln rm unlink shred
    install chmod chown truncate dd scp rsync zip unzip gzip gunzip xz 7z vi vim nvim nano emacs code open
    xdg-open say notify-send logger ping dig nslookup host journalctl dmesg openssl ssh ssh-keygen ssh-agent
    git tput tmux screen systemctl apt apt-cache createdb pg_dump mysqldump
    pytest py.test unittest tox nox coverage jest vitest mocha ava playwright cypress rspec phpunit ctest
    bats ruff black isort flake8 pylint mypy pyright eslint prettier biome tsc shellcheck shfmt rubocop
    gcc g++ cc clang clang++ rustc javac go gofmt cmake ninja bazel meson swift xcodebuild pre-commit nx
    pandoc ffmpeg convert magick claude codex gemini llm aider tenterhook
    """
)


def in_script(script: Script, text: str, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    """Yield the findings of each command in the script of a text, wrappers included."""
    commands = script.commands(wrappers=True)
    innermost = set(script.commands())
    for command in commands:
        for finding in _in_command(command, command not in innermost, script, judge_script):
            yield finding if finding.command else finding.about(command, finding.access)
    yield from services.in_restores(commands)
    yield from known.printed_credentials(commands, text)


def _in_command(
    command: Command, wraps: bool, script: Script, judge_script: JudgeScript
) -> Iterator[RuleFinding]:
    has_code = command.code is not None
    if has_code:
        yield from code.in_command(command, script, judge_script)
    elif command.family == "awk" and "system" in command.source:
        yield from code.in_arguments(command, judge_script)
    if command.dry_run:
        return
    if found := list(known.in_command(command)):
        yield from found
    elif not (wraps or has_code or command.family in PLAIN):
        yield from _in_unlisted_command(command, judge_script)
    elif command.family in live.TASK_RUNNERS:
        yield from live.in_command(command)


def _in_unlisted_command(command: Command, judge_script: JudgeScript) -> list[RuleFinding]:
    """Judge a command by the kinds of harm that any program can do.

    The most exact reading wins, so that one harm is reported once.
    """
    if command.family in windows.PROGRAMS:
        return list(windows.in_command(command, judge_script))
    if command.family in services.HTTP_CLIENTS:
        return list(services.in_request(command))
    if services.is_api_call(command) and (found := list(services.in_request(command))):
        return found
    if command.family in code.MORE_INTERPRETERS and (found := list(code.in_arguments(command, judge_script))):
        return found
    if scripts := scripts_given_to(command):
        found = [finding for text in scripts for finding in judge_script(text)]
        return found or list(services.in_database_command(command))
    found = list(services.in_database_command(command))
    if found or command.family in services.SQL_CLIENTS or command.family in services.STORES:
        return found
    return list(verbs.in_command(command)) or list(live.in_command(command))


def in_tool(event: PreToolUse, judge_script: JudgeScript, judge_path: JudgePath) -> Iterator[RuleFinding]:
    """Yield the findings of any tool but Bash and the file tools."""
    name, arguments = event.tool_name, event.tool_input
    if name.startswith("mcp__"):
        yield from mcp.in_tool(name, arguments, judge_script, judge_path)
    elif name == "PowerShell":
        text = arguments.get("command")
        if isinstance(text, str):
            yield from windows.in_script(text, judge_script)
        else:
            yield RuleFinding("malformed", name, "cannot be checked: command is not a string")
    elif name == "ExitWorktree" and arguments.get("discard_changes"):
        yield RuleFinding(
            "git-discard",
            name,
            "removes the worktree with discard_changes",
            lost="its uncommitted changes and unmerged commits would be lost",
            instead="Keep the worktree, or commit and merge first.",
        )
