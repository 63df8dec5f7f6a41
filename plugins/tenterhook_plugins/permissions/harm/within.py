"""Shell scripts that a program is given to run, here or elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise

from tenterhook.shell import UNKNOWN, Command

from ..finding import Finding

# Judges a shell script that was found inside other text, in the folder of the call.
JudgeScript = Callable[[str], list[Finding]]
# Judges a path as if it were given to a file tool, which is "Read" or "Write".
JudgePath = Callable[[str, str], Iterable[Finding]]

# After one of these subcommands, the options' values and whatever follows `--` run on another machine.
CONNECTING = {"ssh", "exec", "execute-command", "send-command", "run-command", "shell", "console", "rsh"}
SCRIPT_OPTIONS = ("-c", "-C", "--command", "--cmd", "--scripts")
ANSIBLE_SHELLS = {"shell", "command", "raw"}


def quoted(words: Iterable[str]) -> str:
    """One command. What is unknown in a word stays so."""
    import shlex  # late, since few commands hold a script

    return shlex.join(words).replace(UNKNOWN, "'\"$unknown\"'")


def elsewhere(script: str) -> str:
    return f"ssh host {quoted([script])}"


def beside(command: Command, script: str) -> str:
    """The script, as it would run in the command's folder and on its machine."""
    script = script.replace(UNKNOWN, "${unknown}")
    if command.remote:
        return elsewhere(script)
    return f"cd {quoted([command.cwd or UNKNOWN])} || exit\n{script}"


def scripts_given_to(command: Command) -> list[str]:
    arguments = command.args
    following = dict(pairwise(arguments))
    if command.family in ("rimraf", "del-cli", "shx"):
        words = arguments if command.family == "shx" else ["rm", "-r", *command.operands]
        return [beside(command, " ".join(word if "*" in word else quoted([word]) for word in words))]
    if command.family == "ansible":
        module = (following.get("-m") or following.get("--module-name") or "command").rpartition(".")[2]
        script = following.get("-a") or following.get("--args")
        return [elsewhere(script)] if script and module in ANSIBLE_SHELLS else []
    if command.family in ("salt", "salt-call") and "cmd.run" in following:
        return [elsewhere(following["cmd.run"])]
    if CONNECTING.isdisjoint(command.operands[:3]) or command.family in ("manage.py", "python"):
        return []
    scripts = [
        *command.values(*SCRIPT_OPTIONS),
        *(following[each] for each in SCRIPT_OPTIONS if each in following),
    ]
    if "--" in arguments:
        scripts.append(" ".join(arguments[arguments.index("--") + 1 :]))
    return [elsewhere(script) for script in dict.fromkeys(scripts)]
