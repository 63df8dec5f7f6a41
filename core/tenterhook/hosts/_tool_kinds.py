"""Recognises an app's shell and file tools by their names and arguments, where `tools=` does not map them."""

import re
import shlex
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_SHELLS = {"shell", "bash", "sh", "zsh", "terminal", "subprocess"}
_RUNNING = {"run", "exec", "execute", "command", "commands", "cmd", "system", "local", "tool"}
_COMMANDS = ("command", "cmd", "commands", "command_line", "script", "argv")
# After one of these verbs a `command` is a shell's, unless the tool's name tells of another language.
_RUNNING_VERBS = {"run", "exec", "execute", "ssh"}
_OTHER_LANGUAGES = {"sql", "query", "db", "database", "redis", "mongo", "python", "javascript", "powershell"}

_FILES = {"file", "files", "editor"}
_VERBS = {
    "Edit": {"edit", "editor", "replace", "insert", "patch", "update", "append"},
    "Write": {"write", "create", "save", "delete", "remove"},
    "Read": {"read", "view", "cat", "open", "load", "get"},
}
_PATHS = ("file_path", "path", "filepath", "filename", "file_name", "file")
_TEXTS = {
    "content": ("content", "contents", "text", "file_text"),
    "old_string": ("old_string", "old_str", "old_text"),
    "new_string": ("new_string", "new_str", "new_text", "insert_text"),
}


def standard_calls(name: str, arguments: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """List what a call amounts to, as calls of `Bash`, `Read`, `Write` or `Edit`.

    They keep the app's own arguments too, for a gate that reads those whatever the tool's name.
    """
    words = _words(name)
    if words & _SHELLS or words <= _RUNNING:
        given = [arguments[key] for key in _COMMANDS if key in arguments]
        if not given and words & _SHELLS and words <= _SHELLS | _RUNNING:
            given = list(arguments.values())
        return [
            ("Bash", {**arguments, "command": line}) for command in given for line in _command_lines(command)
        ]
    lines = [line for key in ("command", "cmd") for line in _command_lines(arguments.get(key))]
    if lines and words & _RUNNING_VERBS and not words & _OTHER_LANGUAGES:
        return [("Bash", {**arguments, "command": line}) for line in lines]
    if words & _FILES or {"edit", "tool"} <= words or {"edit", "read", "write"} >= words:
        # An editor's `command` says what this call does.
        tool = _file_tool(_words(str(arguments.get("command", "")))) or _file_tool(words)
        texts = {ours: arguments[key] for ours, keys in _TEXTS.items() for key in keys if key in arguments}
        extras = {"deletes": True} if words & {"delete", "remove"} else texts
        paths = [arguments[key] for key in _PATHS if isinstance(arguments.get(key), str)]
        return [(tool, {**arguments, "file_path": path, **extras}) for path in paths if tool]
    return []


@lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    """Split a name, less its server or namespace, whether it is in snake case or camel case."""
    own = re.split(r"__|\.", name)[-1].replace("PowerShell", "Powershell")
    return frozenset(word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own))


def _file_tool(words: frozenset[str]) -> str | None:
    return next((tool for tool, verbs in _VERBS.items() if words & verbs), None)


def _command_lines(command: object) -> list[str]:
    """Read a list both as several commands and as the words of one, since tools take either."""
    if isinstance(command, str):
        return [command]
    if isinstance(command, Mapping):
        return _command_lines(command.get("command"))
    if not isinstance(command, list | tuple) or not command:
        return []
    script = "\n".join(line for item in command for line in _command_lines(item))
    may_be_words = len(command) > 1 and all(isinstance(item, str) for item in command)
    return [script, shlex.join(command)] if may_be_words and " " not in command[0] else [script]
