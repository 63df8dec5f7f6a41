"""Finds the scripts in a command's arguments or in code of any language, and says where they run."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from tenterhook.shell import UNKNOWN, Command

from ..rules import RuleFinding

# Judges a shell script that was found inside other text, in the folder of the call.
JudgeScript = Callable[[str], list[RuleFinding]]
# Judges a path as if it were given to a file tool, which is "Read" or "Write".
JudgePath = Callable[[str, str], Iterable[RuleFinding]]

# After one of these subcommands, the options' values and whatever follows `--` run on another machine.
CONNECTING = {"ssh", "exec", "execute-command", "send-command", "run-command", "shell", "console", "rsh"}
SCRIPT_OPTIONS = ("-c", "-C", "--command", "--cmd", "--scripts")
ANSIBLE_SHELLS = {"shell", "command", "raw"}

# What is only text in each language. An unclosed one runs to the end, which keeps the search linear.
STRING = r"""'(?>[^'\\\n]|\\.)*+'?|"(?>[^"\\\n]|\\.)*+"?"""
TEXT = {
    "osascript": STRING,
    "python": r"""'''[\s\S]*?(?:'''|\Z)|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|#.*|""" + STRING,
    "node": r"`[^`]*`?|(?<![\\:])//.*|/\*[\s\S]*?(?:\*/|\Z)|" + STRING,
    **dict.fromkeys(["perl", "ruby", "php"], r"(?<![^\s=(;{])`[^`]*`?|" + STRING),
}
# Each string is taken out of the code, and leaves its number between two NULs.
LITERAL = r"[rbf]{0,2}\x00(\d+)\x00"
RUNNERS = (
    "system|popen|Popen|run|call|check_call|check_output|getoutput|getstatusoutput|shell_exec|passthru"
    r"|exec|execSync|execFile|execFileSync|execa|spawn|spawnSync|os\.execute"
    r"|(?i:do (?:shell )?script)|doShellScript|doScript"
)
RUNS_A_COMMAND = (
    rf"\b(?:{RUNNERS})[\s(]+(?:args=)?(?:shlex\.split\()?(\[?\s*{LITERAL}[^()\n;={{}}]{{0,2000}})"
)


def quoted(words: Iterable[str]) -> str:
    """Join words into one command. What is unknown in a word stays so."""
    return shlex.join(words).replace(UNKNOWN, "'\"$unknown\"'")


def elsewhere(script: str) -> str:
    """Wrap a script so that it is judged as running on another machine."""
    return f"ssh host {quoted([script])}"


def beside(command: Command, script: str) -> str:
    """Wrap a script so that it is judged as running in a command's folder and on its machine."""
    script = script.replace(UNKNOWN, "${unknown}")
    if command.remote:
        return elsewhere(script)
    return f"cd {quoted([command.cwd or UNKNOWN])} || exit\n{script}"


def scripts_given_to(command: Command) -> list[str]:
    """List the shell scripts that a program is given to run, here or elsewhere."""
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


class Snippet:
    """Reads code in any language roughly: enough to tell its calls from its strings and comments."""

    def __init__(self, language: str, text: str) -> None:
        self._language = language
        self._strings: list[str] = []
        # The code without its comments, and with a number for each string.
        self.bare = re.sub(TEXT.get(language, STRING), self._set_apart, text.replace("\0", ""))

    def first_arguments(self, functions: str) -> list[str]:
        """List the strings with which the functions that fit a pattern are called."""
        calls = re.findall(rf"\b(?:{functions})\s*\(\s*(?:text\()?{LITERAL}", self.bare)
        return [self._strings[int(number)] for number in calls]

    def shell_scripts(self) -> Iterator[str]:
        for call in re.finditer(RUNS_A_COMMAND, self.bare):
            arguments = [each.strip(" []") for each in call[1].split(",")]
            words = [self._value(argument) for argument in arguments if argument]
            is_a_list = "[" in call[1] or " " not in words[0]
            yield quoted(words) if is_a_list else words[0]

    def _set_apart(self, match: re.Match[str]) -> str:
        text = match[0]
        quote = text[:3] if text[:3] in ("'''", '"""') else text[0]
        if quote[0] not in "'\"`":
            return " "
        content = text.removeprefix(quote).removesuffix(quote)
        if content == "recursive":  # a key of Node's options
            return content
        content = re.sub(r"""\\(['"\\n])""", lambda escape: "\n" if escape[1] == "n" else escape[1], content)
        # What the language fills in is unknown.
        self._strings.append(re.sub(r"[$#]?\{[^{},]+\}|%s", UNKNOWN, content))
        literal = f"\0{len(self._strings) - 1}\0"
        return f"system({literal})" if quote == "`" and self._language != "node" else literal

    def _value(self, expression: str) -> str:
        """Join an expression's strings. What stands between them, other than an operator, is unknown."""
        pieces = re.split(LITERAL, expression)
        between = [UNKNOWN if piece.strip(" +.&") else "" for piece in pieces[::2]]
        strings = [self._strings[int(number)] for number in pieces[1::2]]
        if len(strings) == 1 and UNKNOWN in strings[0]:  # the rest is what fills it in
            return strings[0]
        return "".join(gap + string for gap, string in zip(between, [*strings, ""], strict=True))
