"""`matcher` and `if`. Each raises ValueError for one that could never match."""

import os
import re
from fnmatch import fnmatchcase

from tenterhook import Event, ToolEvent
from tenterhook.files import canonical, fold, ignores_case, matching_folder
from tenterhook.shell import Command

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
        assert isinstance(event, ToolEvent)  # a handler for any other has no condition
        tool, tool_input = event.tool_name, event.tool_input
        whole_server = self._tool.startswith("mcp__") and tool.startswith(f"{self._tool}__")
        if not (whole_server or fnmatchcase(tool, self._tool)):
            return False
        subject = tool_input.get("command" if tool == "Bash" else _PATH_FIELDS.get(tool, ""))
        if self._pattern == "*" or not isinstance(subject, str):
            return True
        return (_runs if tool == "Bash" else _is_among)(subject, self._pattern, event)


def _runs(text: str, pattern: str, event: ToolEvent) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    commands = event.script.commands(wrappers=True)
    doubtful = [command for command in commands if not command.understood]
    names_arguments = " " in pattern.removesuffix(" *")
    if event.script.problems or any(names_arguments or not _is_name(each.program) for each in doubtful):
        return True
    patterns = {pattern, pattern.removesuffix(" *")}
    # The parser has expanded ~ and dropped quotes, which the rule may spell out.
    patterns |= {re.sub("['\"]", "", " ".join(map(os.path.expanduser, each.split(" ")))) for each in patterns}
    lines = [text.strip(), *map(_line, commands)]
    return any(
        fnmatchcase(line, each.replace("[", "[[]").replace("?", "[?]")) for line in lines for each in patterns
    )


def _line(command: Command) -> str:
    """With the program's folder, if it was given one: to Claude Code, /usr/bin/git is not git."""
    spelt = re.search(rf"""([^\s'"]*/)?{re.escape(command.program)}(?![\w./-])""", command.source)
    return " ".join([os.path.expanduser(spelt[0]) if spelt else command.program, *command.args])


def _is_name(program: str) -> bool:
    """As opposed to something that only running could tell, which stays as it was written."""
    return re.fullmatch(r"[\w.+\[-]+", program) is not None


def _is_among(path: str, pattern: str, event: Event) -> bool:
    """Patterns are gitignore's, below //the root, ~/the home, /the project or the working directory."""
    if "\0" in path:
        return False
    path = os.path.join(event.cwd, os.path.expanduser(path))
    project = matching_folder(event.project_dir, path) if pattern.startswith("/") else event.project_dir
    roots = {"//": "/", "~/": os.path.expanduser("~"), "/": project, "./": event.cwd, "": event.cwd}
    prefix = next(filter(pattern.startswith, roots))
    root = roots[prefix]
    case = ignores_case(root)
    parts = fold(pattern.removeprefix(prefix), case=case).rstrip("/").split("/")
    if len(parts) == 1 and prefix in ("", "./"):
        parts.insert(0, "**")
    spellings = {os.path.relpath(path, root), os.path.relpath(canonical(path), canonical(root))}
    return any(_fits(fold(each, case=case).split("/"), parts) for each in spellings)


def _fits(names: list[str], parts: list[str]) -> bool:
    if not parts:
        return True  # a folder stands for all that is in it
    if parts[0] == "**":
        return any(_fits(names[start:], parts[1:]) for start in range(len(names)))
    return bool(names) and fnmatchcase(names[0], parts[0]) and _fits(names[1:], parts[1:])
