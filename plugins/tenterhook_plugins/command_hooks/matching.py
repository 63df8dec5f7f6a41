"""`matcher` and `if`. Each raises ValueError for one that could never match."""

import os
import re
from fnmatch import fnmatchcase

from tenterhook import Event
from tenterhook.shell import simple_commands

_UNKNOWN = "…"  # how simple_commands spells what only running could tell
_PATH_FIELDS = {
    **dict.fromkeys(("Read", "Write", "Edit", "MultiEdit"), "file_path"),
    "NotebookEdit": "notebook_path",
}


class Matcher:
    """Everything, a list of exact names, or else an unanchored JavaScript regex."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise ValueError(f'"matcher" must be a string such as "Write|Edit", not {text!r:.80}')
        if re.fullmatch(r"Bash\(\w[^|]*[ :].*\)", text):
            raise ValueError(f'the matcher {text!r} is a permission rule, which belongs in "if"')
        if re.search(r"\(\?[a-zA-Z]+\)", text):
            raise ValueError(f"the matcher {text!r} has inline flags, which Claude Code's regexes lack")
        self._names: list[str] = []
        if text in ("", "*"):
            pattern = ""
        elif re.fullmatch(r"[\w\s|,-]+", text, re.ASCII):
            self._names = [name.strip() for name in re.split("[|,]", text)]
            pattern = f"^({'|'.join(self._names)})$"
        else:
            pattern = re.sub(r"\(\?<(?=\w)", "(?P<", text)  # JavaScript's named groups
        try:
            self._regex = re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"the matcher {text!r:.200} is not a valid regex: {error}") from None

    def matches(self, name: str) -> bool:
        return bool(self._regex.search(name) or (name == "Agent" and self._regex.search("Task")))

    def nearly_matches(self, name: str) -> bool:
        """The two usual slips: "bash" for Bash, and "mcp__db" for all of that server's tools."""
        spellings = (name, name.rpartition("__")[0] or name)
        return any(each.lower() == listed.lower() for each in spellings for listed in self._names)


class Condition:
    """One permission rule. Where it can't tell, it holds: the hook itself can look closer."""

    def __init__(self, text: str) -> None:
        rule = re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
        if not rule or re.search(r"\)\s*(\|\|?|,|&&)\s*[A-Z]\w*\(", text):
            raise ValueError(f'"if" must be one permission rule such as "Bash(git *)", not {text!r:.200}')
        self._tool, self._pattern = rule[1], rule[2] or "*"

    def holds(self, event: Event) -> bool:
        tool, tool_input = vars(event)["tool_name"], vars(event)["tool_input"]
        whole_server = self._tool.startswith("mcp__") and tool.startswith(f"{self._tool}__")
        if not (whole_server or fnmatchcase(tool, self._tool)):
            return False
        subject = tool_input.get("command" if tool == "Bash" else _PATH_FIELDS.get(tool))
        if self._pattern == "*" or not isinstance(subject, str):
            return True
        return (_runs if tool == "Bash" else _is_among)(subject, self._pattern, event)


def _runs(script: str, pattern: str, event: Event) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    commands = simple_commands(script, event.cwd)
    if commands is None or any(_UNKNOWN in words[0] for words in commands):
        return True
    names_arguments = " " in pattern.removesuffix(" *")
    if names_arguments and any(_UNKNOWN in word for words in commands for word in words):
        return True
    patterns = {pattern, pattern.removesuffix(" *")}
    # The parser has expanded ~ and dropped quotes, which the rule may spell out.
    patterns |= {re.sub("['\"]", "", " ".join(map(os.path.expanduser, each.split(" ")))) for each in patterns}
    return any(
        fnmatchcase(command, each.replace("[", "[[]").replace("?", "[?]"))
        for command in (script.strip(), *map(" ".join, commands))
        for each in patterns
    )


def _is_among(path: str, pattern: str, event: Event) -> bool:
    """Patterns are gitignore's, below //the root, ~/the home, /the project or the working directory."""
    roots = {"//": "/", "~/": os.path.expanduser("~"), "/": event.project_dir, "./": event.cwd, "": event.cwd}
    prefix = next(filter(pattern.startswith, roots))
    parts = pattern.removeprefix(prefix).rstrip("/").split("/")
    if len(parts) == 1 and prefix in ("", "./"):
        parts.insert(0, "**")
    path = os.path.join(event.cwd, os.path.expanduser(path))
    return any(
        _fits(os.path.relpath(spell(path), spell(roots[prefix])).split("/"), parts)
        for spell in (os.path.abspath, os.path.realpath)
        if "\0" not in path
    )


def _fits(names: list[str], parts: list[str]) -> bool:
    if not parts:
        return True  # a folder stands for all that is in it
    if parts[0] == "**":
        return any(_fits(names[start:], parts[1:]) for start in range(len(names)))
    return bool(names) and fnmatchcase(names[0], parts[0]) and _fits(names[1:], parts[1:])
