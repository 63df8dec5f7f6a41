"""Finds the command hooks in Claude Code's settings files, and says which of them apply to an event."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from tenterhook import Event, TenterhookError, ToolEvent, printable
from tenterhook.files import canonical, matching_folder, read_json
from tenterhook.hosts import traits_of
from tenterhook.hosts.install import listings
from tenterhook.shell import Command, Glob

# Set for every hook, so that one which starts tenterhook cannot start itself again.
INSIDE_A_HOOK = "TENTERHOOK_COMMAND_HOOK"
_PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
_DEFAULT_TIMEOUT = 600
SESSION_END_TIMEOUT = 5  # the person is waiting to leave
_MAX_NAME = 160

_FIELDS: dict[str, tuple[tuple[type, ...], str]] = {
    "command": ((str,), "a string"),
    "args": ((list,), "a list of strings"),
    "if": ((str,), "a string"),
    "timeout": ((int, float), "a number of seconds"),
    "async": ((bool,), "true or false"),
    "asyncRewake": ((bool,), "true or false"),
    "statusMessage": ((str,), "a string"),
}
# Each event, and the field that its matcher is compared with.
EVENTS = {
    "SessionStart": "source",
    "UserPromptSubmit": None,
    "PreToolUse": "tool_name",
    "PermissionRequest": "tool_name",
    "PostToolUse": "tool_name",
    "PostToolUseFailure": "tool_name",
    "Stop": None,
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
    "PreCompact": "trigger",
    "Notification": "notification_type",
    "SessionEnd": "reason",
}
_PATH_FIELDS = {
    **dict.fromkeys(("Read", "Write", "Edit", "MultiEdit"), "file_path"),
    "NotebookEdit": "notebook_path",
}


class HookSettings:
    """Holds the files as they were when the session began, so that an edit cannot drop a guard midway."""

    def __init__(self, event: Event, files: list[str]) -> None:
        self.environment: dict[str, str] = {}
        self._handlers: list[Handler] = []
        off = "this process was started by one of them" if os.environ.get(INSIDE_A_HOOK) else None
        for path in _paths(event, files):
            document = _read(path, event)
            self._handlers += _handlers(path, document, event.notify)
            self._add_variables(document.get("env"))
            if (switch := document.get("disableAllHooks", False)) is True:
                off = f"{path} sets disableAllHooks"
            elif switch is not False:
                event.notify(f"{path}: disableAllHooks is ignored, since it must be true or false.")
        if off and self._handlers:
            event.notify(f"Command hooks are off: {off}.")
            self._handlers = []

    def matching(self, event: Event) -> list[Handler]:
        """List an event's handlers in file order. A repeated command comes once, on its strictest terms."""
        copies: dict[tuple[str, ...], list[Handler]] = {}
        for handler in self._handlers:
            if handler.matches(event):
                copies.setdefault(tuple(handler.argv(event.project_dir)), []).append(handler)
        return [
            max(same, key=lambda handler: (not handler.is_async, handler.fails_closed))
            for same in copies.values()
        ]

    def _add_variables(self, variables: object) -> None:
        for name, value in variables.items() if isinstance(variables, dict) else ():
            self.environment[name] = str(value).lower() if isinstance(value, bool) else str(value)


def _paths(event: Event, files: list[str]) -> list[str]:
    """List the settings files whose hooks we may run in this host and project."""
    traits = traits_of(event.host)
    if traits.runs_claude_hooks:
        return []
    names = [os.path.expanduser(name) for name in files]
    if traits.own_agent:
        user_folder = os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
        usual = (os.path.join(user_folder, "settings.json"), *_PROJECT_FILES)
        names[:0] = [name for name in usual if os.path.lexists(os.path.join(event.project_dir, name))]
    paths = [os.path.normpath(os.path.join(event.project_dir, name)) for name in names]
    own = {canonical(name) for name in names if os.path.isabs(name)}  # the others are the project's
    found: dict[str, str] = {}
    for path in paths:
        if traits.hook_folder and os.path.basename(os.path.dirname(path)) == traits.hook_folder:
            continue  # the client runs these itself
        if (real := canonical(path)) in own or event.trusted:
            found.setdefault(real, path)
        elif any(_handlers(path, _read(path, event), lambda problem: None)):
            event.notify(
                f"The hooks in {path} run only in a trusted folder. "
                f"Read them, then run `tenterhook trust` in {event.project_dir}."
            )
    return list(found.values())


def _read(path: str, event: Event) -> dict[str, Any]:
    """Return a settings file's object, or an empty one after telling the person what is wrong."""
    if not os.path.lexists(path):
        event.notify(f"{path} is ignored: No such file or directory.")
    try:
        return read_json(path, event.notify)
    except TenterhookError as error:
        event.notify(f"{error} Its hooks are ignored.")
        return {}


def _handlers(path: str, document: dict[str, Any], warn: Callable[[str], object]) -> Iterator[Handler]:
    for name in [name for name in document if name in EVENTS]:
        warn(f'{path}: {name} is skipped: it belongs inside "hooks".')
    for listing in listings(document, lambda problem: warn(f"{path}: {problem}")):
        if listing.is_ours:  # whose plugins are running already
            continue
        try:
            yield Handler(path, listing.event, listing.matcher, listing.handler)
        except ValueError as error:
            entry = listing.handler
            command = entry.get("command") if isinstance(entry, dict) else entry
            quoted = f" (`{command!s:.200}`)" if command else ""
            warn(f"{path}: {listing.place}{quoted} is skipped: {error}.")


class Handler:
    """Describes one command hook, from its entry in a settings file. A bad entry raises ValueError."""

    def __init__(self, path: str, event_name: str, matcher: object, given: object) -> None:
        entry = _checked(given)
        if event_name not in EVENTS:
            raise ValueError(f"the event {event_name} is not supported, only {', '.join(EVENTS)}")
        self._path, self._event_name, self._field = path, event_name, EVENTS[event_name]
        if "if" in entry and self._field != "tool_name":
            raise ValueError(f'"if" is about a tool call, so it never holds on {event_name}')
        self._matcher = _Matcher(matcher if self._field else "")
        self._has_warned = False
        self._condition = _Condition(entry["if"]) if entry.get("if") else None
        self._command: str = entry["command"]
        self._args: list[str] | None = entry.get("args")
        self.name = _on_one_line(" ".join([self._command, *(self._args or ())]))
        self.status: str | None = entry.get("statusMessage")
        default = SESSION_END_TIMEOUT if event_name == "SessionEnd" else _DEFAULT_TIMEOUT
        self.timeout: float = entry.get("timeout", default)
        self.is_async: bool = entry.get("async", False) or entry.get("asyncRewake", False)
        self.fails_closed = entry.get("onFailure") == "block"

    def __str__(self) -> str:
        return f"{self._event_name} hook `{self.name}` in {self._path}"

    def matches(self, event: Event) -> bool:
        if event.hook_event_name != self._event_name:
            return False
        name = (getattr(event, self._field) or "") if self._field else ""
        if not self._matcher.matches(name):
            if not self._has_warned and self._matcher.nearly_matches(name):
                self._has_warned = True
                event.notify(f"The {self} does not run for {name}: its matcher needs the whole, exact name.")
            return False
        return self._condition is None or self._condition.holds(event)

    def argv(self, project_dir: str) -> list[str]:
        if self._args is None:
            return ["/bin/sh", "-c", self._command]
        return [word.replace("${CLAUDE_PROJECT_DIR}", project_dir) for word in (self._command, *self._args)]


def _checked(entry: object) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ValueError('it must be an object, such as {"type": "command", "command": "./check.sh"}')
    if "type" not in entry:
        raise ValueError('it needs "type": "command"')
    if entry["type"] != "command":
        raise ValueError(f'the handler type {entry["type"]!r:.80} is not supported, only "command"')
    for key, (types, wanted) in _FIELDS.items():
        if key in entry and type(entry[key]) not in types:
            raise ValueError(f'"{key}" must be {wanted}, not {entry[key]!r:.80}')
    if not entry.get("command", "").strip():
        raise ValueError('it has no "command"')
    if not all(isinstance(word, str) for word in entry.get("args", ())):
        raise ValueError('"args" must be a list of strings')
    if not 0 < entry.get("timeout", 1) < 1e12:
        raise ValueError('"timeout" must be a positive number of seconds')
    if entry.get("onFailure", "block") not in ("block", "continue"):
        raise ValueError(f'"onFailure" must be "block" or "continue", not {entry["onFailure"]!r:.80}')
    return entry


def _on_one_line(command: str) -> str:
    text, half = printable(" ".join(command.split())), _MAX_NAME // 2
    return text if len(text) <= _MAX_NAME else f"{text[:half]}...{text[-half:]}"


# Whether a handler applies to an event


class _Matcher:
    """Applies a `matcher`: everything, a list of exact names, or else an unanchored JavaScript regex."""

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
        """Detect the two usual slips: "bash" for Bash, and "mcp__db" for all of that server's tools."""
        spellings = (name, name.rpartition("__")[0] or name)
        return any(each.lower() == listed.lower() for each in spellings for listed in self._names)


class _Condition:
    """Applies the permission rule in an `if`. Where it cannot tell, it holds, so that the hook decides."""

    def __init__(self, text: str) -> None:
        rule = re.fullmatch(r"([\w*-]+)(?:\((.*)\))?", text.strip(), re.DOTALL)
        if not rule or re.search(r"\)\s*(\|\|?|,|&&)\s*[A-Z]\w*\(", text):
            raise ValueError(f'"if" must be one permission rule such as "Bash(git *)", not {text!r:.200}')
        self._tool, self._pattern = rule[1], (rule[2] or "").strip() or "*"

    def holds(self, event: Event) -> bool:
        assert isinstance(event, ToolEvent)  # a handler for any other has no condition
        tool, tool_input = event.tool_name, event.tool_input
        whole_server = self._tool.startswith("mcp__") and tool.startswith(f"{self._tool}__")
        if not (whole_server or fnmatchcase(tool, self._tool)):
            return False
        subject = tool_input.get("command" if tool == "Bash" else _PATH_FIELDS.get(tool, ""))
        if self._pattern == "*" or not isinstance(subject, str):
            return True
        if tool == "Bash":
            return _command_matches(subject, self._pattern, event)
        return _path_matches(subject, self._pattern, event)


def _command_matches(text: str, pattern: str, event: ToolEvent) -> bool:
    pattern = re.sub(r":\*$", " *", pattern)
    commands = event.script.commands(wrappers=True)
    doubtful = [command for command in commands if not command.understood]
    names_arguments = " " in pattern.removesuffix(" *")
    if event.script.problems or any(names_arguments or not _is_name(each.program) for each in doubtful):
        return True
    patterns = {pattern, pattern.removesuffix(" *")}
    # The parser has expanded ~ and dropped quotes, which the rule may spell out.
    patterns |= {re.sub("['\"]", "", " ".join(map(os.path.expanduser, each.split(" ")))) for each in patterns}
    lines = [text.strip(), *map(_command_text, commands)]
    return any(
        fnmatchcase(line, each.replace("[", "[[]").replace("?", "[?]")) for line in lines for each in patterns
    )


def _command_text(command: Command) -> str:
    """Spell a command with its program's folder, if given: to Claude Code, /usr/bin/git is not git."""
    spelt = re.search(rf"""([^\s'"]*/)?{re.escape(command.program)}(?![\w./-])""", command.source)
    return " ".join([os.path.expanduser(spelt[0]) if spelt else command.program, *command.args])


def _is_name(program: str) -> bool:
    """Say whether a program is a plain name, and not something that only running could tell."""
    return re.fullmatch(r"[\w.+\[-]+", program) is not None


def _path_matches(path: str, pattern: str, event: Event) -> bool:
    """Match a gitignore pattern, below //the root, ~/the home, /the project or the working directory."""
    if "\0" in path:
        return False
    path = os.path.join(event.cwd, os.path.expanduser(path))
    start = matching_folder(event.project_dir, path) if pattern.startswith("/") else event.cwd
    is_anywhere = pattern.startswith("**/") or "/" not in pattern.rstrip("/")
    for spell in (os.path.normpath, canonical):
        # A name that may be anywhere also counts above the folder that the agent has gone to.
        folder = os.path.commonpath([spell(start), os.path.dirname(spell(path))]) if is_anywhere else start
        if Glob(re.sub("^!", r"\\!", pattern), folder).matches(spell(path)):
            return True
    return False
