"""Judges text that is run as a program: downloads, the unknown, and an interpreter's inline code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise

from tenterhook.shell import DOWNLOAD, Command, Script

from ..rules import RuleFinding
from .services import harm_of_methods, harm_of_sql, looks_like_sql, shown_address
from .snippet import TEXT, JudgeScript, Snippet, beside, quoted
from .verbs import targets_production

# The interpreters whose code the shell parser does not single out, and the words that it follows.
MORE_INTERPRETERS = {"bun": "node", "deno": "node", "lua": "lua", "rscript": "r"}
BEFORE_CODE = ("-e", "--eval", "eval")
DOWNLOADERS = ("curl", "wget", "fetch", "http")
MAX_COMMANDS_SEARCHED = 500

TREE_DELETERS = "rmtree|remove_tree|rm_rf|rm_r|remove_dir|emptyDirSync"
DELETES_A_TREE = rf"\b({TREE_DELETERS})(?:\s*\(|\s+as\b|\s+\x00)|map\((?:shutil\.)?(rmtree)"
REMOVERS = r"\b(?:rm|rmdir|unlink|remove)(?:Sync)?\s*\("
RUNS_SQL = r"execute\w{0,12}|exec|query\w{0,12}|raw|run|sql|statement"
OPENS_A_FILE = "open|Path|readFile|readFileSync|File.read|file_get_contents"
# In AppleScript's words or in JavaScript's, as osascript runs both.
APPLESCRIPT = (
    ("privilege", r"(?<!without )administrator\s*privileges(?![\s:]*false)", "runs as another user"),
    ("power", r"(?m)(\bto +|^[ \t]*|\.)(shut ?down|restart)\b", "shuts down or restarts the machine"),
    ("destructive", r"\bdelete\s+\(?every\b", "deletes every item that it selects"),
    ("inline-code", r"\bempty\s+(the\s+)?trash\b", "empties the Trash"),
)


def in_command(command: Command, script: Script, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    """Judge the `code` of a command that has some."""
    text = command.code or ""
    snippet = Snippet(command.family, text) if command.family in TEXT else None
    if DOWNLOAD in (snippet.bare if snippet else text):
        cause = f"runs code that it downloads from {_download_before(command, script)}"
        yield RuleFinding(
            "remote-code", command.source, cause, instead="Save it to a file, and read it first."
        )
    elif snippet is None:
        cause = "runs a program or a script that only running would reveal"
        yield RuleFinding("dynamic", command.source, cause, instead="Write the command out.")
    if snippet and command.family == "osascript":
        for rule, words, cause in APPLESCRIPT:
            if re.search(words, snippet.bare, re.IGNORECASE):
                yield RuleFinding(rule, command.source, cause)
    if snippet:
        yield from _in_code_of(command, snippet, judge_script)


def in_arguments(command: Command, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    """Judge the code in the arguments of awk, or of one of MORE_INTERPRETERS."""
    texts = [text for before, text in pairwise(command.args) if before in BEFORE_CODE]
    for text in command.operands[:1] if command.family == "awk" else texts:
        snippet = Snippet(MORE_INTERPRETERS.get(command.family, "awk"), text)
        yield from _in_code_of(command, snippet, judge_script)


def _in_code_of(command: Command, snippet: Snippet, judge_script: JudgeScript) -> Iterator[RuleFinding]:
    def judge(text: str) -> list[RuleFinding]:
        return judge_script(beside(command, text))

    return in_snippet(snippet, command.source, judge, in_production=targets_production(command))


def in_snippet(
    snippet: Snippet, part: str, judge_script: JudgeScript, *, in_production: bool = False
) -> Iterator[RuleFinding]:
    """Judge what code deletes, and the SQL, shell scripts and files that it names."""
    code = snippet.bare
    if match := re.search(DELETES_A_TREE, code):
        yield RuleFinding("inline-code", part, f"deletes a folder tree with {match[1] or match[2]}")
    elif _removes_recursively(code):
        yield RuleFinding("inline-code", part, "deletes a folder tree with a recursive removal")
    statements = filter(looks_like_sql, snippet.first_arguments(RUNS_SQL))
    harms = (harm_of_sql(statement, in_production=in_production) for statement in statements)
    if cause := harm_of_methods(code) or next(filter(None, harms), None):
        yield RuleFinding("database", part, cause)
    if match := re.search(r"\b(requests|httpx|axios)\.delete\(", code):
        yield RuleFinding("http-delete", part, f"sends DELETE with {match[1]}")
    for script in snippet.shell_scripts():
        yield from judge_script(script)
    if paths := snippet.first_arguments(OPENS_A_FILE):
        for finding in judge_script(quoted(["cat", "--", *paths])):
            yield RuleFinding(finding.rule, part, finding.cause).about(None, finding.access)


def _download_before(runner: Command, script: Script) -> str:
    address = "the network"
    for command in script.commands(wrappers=True)[:MAX_COMMANDS_SEARCHED]:
        addresses = [word for word in command.operands if "://" in word]
        if command.family in DOWNLOADERS:
            address = next(iter([*addresses, *command.operands[-1:]]), address)
        if command is runner:
            return shown_address(addresses[0] if addresses and address == "the network" else address)
    return shown_address(address)


def _removes_recursively(code: str) -> bool:
    removing: list[bool] = []  # for each open parenthesis, whether it is within a call that removes
    for token in re.findall(rf"{REMOVERS}|[()]|\brecursive\b(?!\s*[:=]\s*(?i:false))", code):
        if token == ")":
            del removing[-1:]
        elif token != "recursive":
            removing.append(token != "(" or removing[-1:] == [True])
        elif removing[-1:] == [True]:
            return True
    # Node's options may also be set up beforehand, and passed by name.
    has_options = re.search(r"=\s*\{[^{}]*\brecursive\s*:\s*true", code)
    return bool(has_options and re.search(r"\brm(dir)?(Sync)?\s*\(", code))
