"""Reads PowerShell and cmd roughly, and judges each statement by its first word."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator

from tenterhook.shell import Command
from tenterhook_plugins._names import word_set, words_of

from ..rules import RuleFinding
from .services import harm_of_sql
from .snippet import JudgeScript, quoted
from .verbs import does_harm, first_verb

_HARMS = {
    "remove-item ri rm rmdir rd del erase clear-content clc clear-recyclebin": ("delete", "deletes"),
    "taskkill tskill stop-process spps stop-service remove-service restart-service": ("system", "stops"),
    "stop-computer restart-computer": ("system", "shuts down or restarts"),
    "format format-volume clear-disk initialize-disk remove-partition diskpart": ("storage", "erases"),
}
HARMS = {name: harm for names, harm in _HARMS.items() for name in names.split()}
SHELLS = {"powershell", "pwsh", "cmd"}
# The ones that a POSIX shell on Windows, or in WSL, can start.
_STARTED = {*SHELLS, "taskkill", "tskill", "del", "rd", "remove-item", "diskpart", "robocopy"}
PROGRAMS = _STARTED | {f"{name}.exe" for name in _STARTED}
READERS = {"get-content", "gc", "type"}
# What PowerShell's own Remove- and Clear- commands take out of the running session.
OF_THE_SESSION = word_set("variable module host job history event pssession psdrive transcript")

_SKIPPED = r"""@'.*?(?:\n'@|\Z)|@".*?(?:\n"@|\Z)|<#.*?(?:#>|\Z)|#[^\n]*"""  # here-strings and comments
TOKEN = rf"""(?s){_SKIPPED}|(?:'[^']*'?|"[^"]*"?|`.|[^\s;|&(){{}},'"])+|[;|&(){{}}\n]"""
NOT_A_TARGET = r"-\w+(:\S+)?|/{1,2}\w{1,3}(:\S+)?|SilentlyContinue|\d?>.*"
MAX_SHELL_DEPTH = 4
SEPARATORS = set(";|&(){}\n")


def in_command(command: Command, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    return _in_statement([command.family, *command.args], judge_script)


def in_script(text: str, judge_script: JudgeScript, depth: int = 0) -> Iterator[RuleFinding]:
    words: list[str] = []
    for token in [*re.findall(TOKEN, text), ";"]:
        if token in SEPARATORS:
            yield from _in_statement(words, judge_script, depth)
            words = []
        elif token.lower() in ("=", "do") and (not words or words[0].startswith("$")):
            words = []  # a command follows `$name =`, and the `do` of cmd's loops
        elif not token.startswith(("#", "<#")):
            words.append(token.strip("'\"") if words or token.lower().endswith('.exe"') else token)


def _in_statement(words: list[str], judge_script: JudgeScript, depth: int = 0) -> Iterator[RuleFinding]:
    if [word.lower() for word in words[:2]] == ["if", "exist"]:
        words = words[3:]
    lowered = [word.lower() for word in words]
    if not words or "-whatif" in lowered or "/?" in lowered:
        return
    name = re.split(r"[\\/]", lowered[0])[-1].removesuffix(".exe")
    targets = [word for word in words[1:] if not re.fullmatch(NOT_A_TARGET, word)]
    if name in SHELLS and depth < MAX_SHELL_DEPTH:
        yield from in_script(_script_of(words[1:]), judge_script, depth + 1)
    elif harm := _harm_of(name, words, targets, judge_script):
        yield RuleFinding(harm[0], " ".join(words), harm[1])
    elif name in READERS:
        yield from judge_script(quoted(["cat", *map(_as_posix, targets)]))
    elif (
        re.fullmatch(r"[\w.-]+", name) and name not in HARMS and name not in PROGRAMS and not _is_cmdlet(name)
    ):
        yield from judge_script(quoted([name, *words[1:]]))  # an ordinary program, such as git


def _harm_of(
    name: str, words: list[str], targets: list[str], judge_script: JudgeScript
) -> tuple[str, str] | None:
    """Return the rule that a statement breaks and the cause, if it breaks one."""
    options = {word.lower().lstrip("/-") for word in words[1:]}
    if name in HARMS:
        rule, verb = HARMS[name]
        if _is_harmless(rule, targets, judge_script):
            return None
        return rule, f"{verb} {', '.join(targets) or 'what it is given'}"
    if name == "robocopy" and options & {"mir", "purge"} and "l" not in options:
        return "mirror", "deletes whatever the source lacks from the destination"
    if name in ("net", "sc") and targets[:1] == ["stop"]:
        return "system", f"stops {', '.join(targets[1:])}"
    if name in ("invoke-restmethod", "invoke-webrequest", "irm", "iwr") and "delete" in options:
        return "http-delete", "sends DELETE"
    if name.endswith(("directory]::delete", "file]::delete")):
        return "delete", "deletes files through .NET"
    if name == "invoke-sqlcmd" and (cause := next(filter(None, map(harm_of_sql, targets)), None)):
        return "database", cause
    if _is_cmdlet(name) and does_harm(words_of(words[0])) and name.partition("-")[2] not in OF_THE_SESSION:
        return "destructive", f"runs the destructive command {words[0]}"
    return None


def _is_cmdlet(name: str) -> bool:
    verb, dash, _ = name.partition("-")
    return bool(dash) and (first_verb([verb]) is not None or verb in ("select", "where", "foreach", "out"))


def _script_of(arguments: list[str]) -> str:
    for index, argument in enumerate(arguments):
        option = argument.lower().lstrip("/-") if argument.startswith(("/", "-")) else None
        if option in ("c", "k", "command"):
            return " ".join(arguments[index + 1 :])
        if option in ("e", "ec", "enc", "encodedcommand"):
            return _decoded("".join(arguments[index + 1 : index + 2]))
    return " ".join(argument for argument in arguments if not argument.startswith("-"))


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode("utf-16-le")
    except ValueError:  # PowerShell refuses it too
        return ""


def _is_harmless(rule: str, targets: list[str], judge_script: JudgeScript) -> bool:
    """Say whether it stops a process by its id, or deletes build output or a variable."""
    if rule == "system":
        return bool(targets) and all(map(str.isdigit, targets))
    return rule == "delete" and bool(targets) and all(_is_disposable(each, judge_script) for each in targets)


def _is_disposable(target: str, judge_script: JudgeScript) -> bool:
    path = _as_posix(target)
    names = path.split("/")
    is_below = not re.match(r"[/~$%]|\w:", path) and ".." not in names
    return path.lower().startswith("env:") or (
        is_below and not judge_script(quoted(["rm", "-r", "--", path]))
    )


def _as_posix(path: str) -> str:
    return re.sub(r"(?i)^(\$home|\$env:userprofile|%userprofile%|~)", "/home/user", path.replace("\\", "/"))
