"""The entries of `deny`, `ask`, `allow` and `warn`, as config spells them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tenterhook.shell import Script

from .rules import suggest

CONDITIONS = ("command", "tool", "writes", "reads")
# Claude Code's spelling, `Tool(TEXT)`.
KEY_OF_TOOL = {"Bash": "command", "Read": "reads", "Grep": "reads"}
KEY_OF_TOOL |= dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "writes")
TOOLS = {*KEY_OF_TOOL, "Agent", "Glob", "PowerShell", "Skill", "Task", "TodoWrite", "WebFetch", "WebSearch"}


class NeverMatchesError(ValueError):
    """For a string that is worth a notice, but must not stop the plugin from loading."""


class Entry:
    """Every condition that is not empty must match."""

    def __init__(self, given: object) -> None:
        if isinstance(given, str):
            table = _table_for(given.strip())
        elif isinstance(given, Mapping):
            table = _checked(given)
        else:
            raise ValueError(
                f'an entry is a string or a table, as in {{command = "git push *"}}, not {given!r}'
            )
        self.command = table.get("command", "")
        self.tool = table.get("tool", "")
        self.writes = table.get("writes", "")
        self.reads = table.get("reads", "")
        self.message = table.get("message", "")
        conditions = ", ".join(f'{key} = "{table[key]}"' for key in CONDITIONS if key in table)
        self.text = given.strip() if isinstance(given, str) else f"{{{conditions}}}"
        nothing = Script()  # trying a pattern or a glob on it shows whether that can be read
        nothing.commands(self.command or None)
        try:
            nothing.writes(self.writes or None)
            nothing.reads(self.reads or None)
        except ValueError as error:
            raise (NeverMatchesError(error) if isinstance(given, str) else error) from None

    def matches_tool(self, name: str) -> bool:
        """`mcp__server` stands for all of that server's tools."""
        whole_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        return (
            not self.tool
            or fnmatchcase(name, self.tool)
            or (whole_server and fnmatchcase(name, f"{self.tool}__*"))
        )


def _table_for(text: str) -> dict[str, str]:
    if not text:
        raise ValueError("an entry is empty")
    call = re.fullmatch(r"([A-Z]\w*|mcp__[^\s(]*)\((.*)\)", text, re.DOTALL)
    if call and call[1] in KEY_OF_TOOL and call[2].strip():
        return {KEY_OF_TOOL[call[1]]: call[2].strip()}
    if call or text in TOOLS:
        tool = call[1] if call else text
        raise NeverMatchesError(
            f'{text!r} can never match. For every call of that tool, write {{tool = "{tool}"}}'
        )
    if re.match(r"\w+\(", text):
        raise NeverMatchesError(
            f"{text!r} can never match. Write Bash(PATTERN), Write(GLOB), Edit(GLOB) or Read(GLOB)"
        )
    return {"tool" if text.startswith("mcp__") else "command": text}


def _checked(table: Mapping[str, object]) -> dict[str, str]:
    keys = [*CONDITIONS, "message"]
    for key, value in table.items():
        if key not in keys:
            raise ValueError(f"an entry has no key {key!r}. {suggest(str(key), keys)}")
        if not isinstance(value, str) or not value.strip():
            raise ValueError(f"an entry's {key} must be a string that is not empty, not {value!r}")
    if not any(key in table for key in CONDITIONS):
        raise ValueError("an entry needs a command, tool, writes or reads")
    if re.search(r"[(|\s]", str(table.get("tool", "")).strip()):
        raise ValueError(
            f'the tool {table["tool"]!r} would never match: give one name, as in "mcp__db__drop_*"'
        )
    return {key: str(value).strip() for key, value in table.items()}
