"""The entries of `deny`, `ask`, `allow` and `warn`, as config spells them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tenterhook.shell import Script

from .rules import suggest

CONDITIONS = ("command", "tool", "writes", "reads")
# Claude Code's spelling, `Tool(TEXT)`.
KEY_OF_TOOL = {"Bash": "command", "Read": "reads", "Grep": "reads"}
KEY_OF_TOOL |= dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "writes")
# As bare names in `allow`, these would lift nearly every rule.
GUARDED_TOOLS = {"PowerShell", *(tool for tool, key in KEY_OF_TOOL.items() if key != "reads")}
# Quoted text, or what joins two commands.
JOINT = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(\|\||&&|\|&?|(?<=\*);|;(?!\*))"""


class UnusableEntryError(ValueError):
    """For an entry that is worth a notice, but must not stop the plugin from loading."""


class Entry:
    """Every condition that is not empty must match."""

    def __init__(self, given: object, *, allows: bool = False) -> None:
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
        self.stages = _stages(self.command) if self.command else []
        """The pattern of each command in `command`, and whether a pipe leads to it."""
        self._bare_name = self.text if re.fullmatch(r"\**\w[\w.*-]*", self.text) else ""
        self._allows = allows
        nothing = Script()  # trying a pattern or a glob on it shows whether that can be read
        try:
            nothing.writes(self.writes or None)
            nothing.reads(self.reads or None)
        except ValueError as error:
            raise (UnusableEntryError(error) if isinstance(given, str) else error) from None
        try:
            for pattern, _ in self.stages:
                nothing.commands(pattern)
        except ValueError as error:
            raise UnusableEntryError(error) from None
        if allows:
            self._check_is_narrow()

    def _check_is_narrow(self) -> None:
        if len(self.stages) > 1:
            raise UnusableEntryError(f"{self.text!r} is ignored. Give each command an entry of its own")
        words = shlex.split(self.command)
        program = next((word for word in words if not re.match(r"\w+=", word)), "")
        names_nothing = self.command and not (program.strip("*/:") or self.reads or self.writes)
        if names_nothing or self.text in GUARDED_TOOLS:
            raise UnusableEntryError(
                f"{self.text!r} is ignored, as it names no program or path and would lift the rules for all"
            )

    def matches_tool(self, name: str) -> bool:
        """`mcp__server` stands for all of that server's tools."""
        whole_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        return (
            not self.tool
            or fnmatchcase(name, self.tool)
            or (whole_server and fnmatchcase(name, f"{self.tool}__*"))
        )

    def is_name_of(self, tool: str) -> bool:
        """Say whether the entry is a tool's bare name. Only `allow` has to name an MCP tool's server."""
        if not self._bare_name or (tool in KEY_OF_TOOL and "*" in self._bare_name):
            return False
        on_a_server = tool.startswith("mcp__") and tool.endswith(f"__{self._bare_name}")
        return fnmatchcase(tool, self._bare_name) or (on_a_server and not self._allows)


def _stages(command: str) -> list[tuple[str, bool]]:
    stages, start, piped = [], 0, False
    for match in re.finditer(JOINT, command):
        if match[1]:
            stages.append((command[start : match.start()].strip(), piped))
            start, piped = match.end(), match[1] in ("|", "|&")
    stages.append((command[start:].strip(), piped))
    if not all(pattern for pattern, _ in stages):
        raise UnusableEntryError(f"{command!r} can never match, as one of its commands is missing")
    # Whoever denies `curl * | sh` means `sh -s` too.
    return [(f"{each} *" if piped and each[-1] != "*" else each, piped) for each, piped in stages]


def _table_for(text: str) -> dict[str, str]:
    if not text:
        raise ValueError("an entry is empty")
    call = re.fullmatch(r"([A-Z]\w*|mcp__[^\s(]*)\((.*)\)", text, re.DOTALL)
    if call is None:
        if re.match(r"\w+\(", text):
            raise UnusableEntryError(
                f"{text!r} can never match. Write Bash(PATTERN), Write(GLOB), Edit(GLOB) or Read(GLOB)"
            )
        return {"tool" if text.startswith("mcp__") else "command": text}
    tool, inner = call[1], call[2].strip()
    if tool in KEY_OF_TOOL and inner:
        if tool != "Bash" and re.search(r"^\$\{?[A-Z]|\{.*,.*\}", inner):
            raise UnusableEntryError(f"{text!r} would never match: a glob has no variables or braces")
        return {KEY_OF_TOOL[tool]: inner}
    if inner == "*" and tool not in GUARDED_TOOLS:
        return {"tool": tool}
    raise UnusableEntryError(
        f'{text!r} can never match. For every call of that tool, write {{tool = "{tool}"}}'
    )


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
