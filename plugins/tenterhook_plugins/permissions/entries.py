"""Reads the entries of `deny`, `ask`, `allow` and `warn`, and tries them on a call."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile

from tenterhook import ToolEvent
from tenterhook.shell import Access, Command, Glob, Script

from .paths import describe, given_to
from .rules import RuleFinding, suggest

CONDITIONS = ("command", "tool", "writes", "reads")
# Claude Code's spelling, `Tool(TEXT)`.
KEY_OF_TOOL = {"Bash": "command", "Read": "reads", "Grep": "reads"}
KEY_OF_TOOL |= dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit"), "writes")
# As bare names in `allow`, these would lift nearly every rule.
GUARDED_TOOLS = {"PowerShell", *(tool for tool, key in KEY_OF_TOOL.items() if key != "reads")}
# Quoted text, or what joins two commands.
SEPARATOR = r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(\|\||&&|\|&?|(?<=\*);|;(?!\*))"""

NEVER_ALLOWED = {"deny", "search", "protected-branch", "wipe", "limit", "malformed"}
# An `allow` lifts these only if it names what they protect.
ALLOWED_BY_NAME = {"secret", "guard-config"}
ANY_NAME = "anyname"

JudgeText = Callable[[str], list[RuleFinding]]


class Lists:
    """Holds the entries of each list, and a notice for each entry that cannot be used."""

    def __init__(self, lists: Mapping[str, Sequence[object]]) -> None:
        self.notices: list[str] = []
        self._entries: dict[str, list[_ListEntry]] = {name: [] for name in lists}
        for name, entries in lists.items():
            for given in entries:
                try:
                    self._entries[name].append(_ListEntry(given, allows=name == "allow"))
                except _UnusableEntryError as error:
                    self.notices.append(f"In {name}, {error}.")
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None

    def findings(self, name: str, event: ToolEvent) -> Iterator[RuleFinding]:
        """Yield a finding for each part of a call that matches an entry of one list."""
        for entry in self._entries[name]:
            for finding in _matches(entry, name, event):
                yield replace(finding, message=entry.message)

    def read_globs(self, name: str, event: ToolEvent) -> list[Glob]:
        """List the globs of the files whose reading a list is about."""
        given = [entry.reads for entry in self._entries[name] if entry.reads]
        texts = [text for glob in given for text in _meanings(glob, event.checkout)]
        return [event.script.glob(text) for text in texts]

    def unreadable(self, event: ToolEvent) -> dict[str, str]:
        """Name the entry behind each glob that `deny` or `ask` keeps this call from reading."""
        return {
            glob: f"`{entry.text}` in {name}"
            for name in ("ask", "deny")
            for entry in self._entries[name]
            if entry.reads and not entry.writes and entry.matches_tool(event.tool_name)
            if not entry.command or _last_commands(entry, event.script)
            for glob in _meanings(entry.reads, event.checkout)
        }

    def allows(self, finding: RuleFinding, event: ToolEvent, judge: JudgeText) -> bool:
        """Say whether an `allow` entry lifts a finding. `judge` gives the findings of a shell command."""
        tool, script = event.tool_name, event.script
        if finding.rule in NEVER_ALLOWED or finding.leaks:
            return False
        return any(
            (entry.is_name_of(tool) or (entry.matches_tool(tool) and _covers(entry, finding, script)))
            and (finding.rule not in ALLOWED_BY_NAME or _names_its_object(entry, finding, judge))
            for entry in self._entries["allow"]
        )


# Reading an entry


class _UnusableEntryError(ValueError):
    """An entry is worth a notice, but must not stop the plugin from loading."""


class _ListEntry:
    """One entry of a list. It matches a call if all its conditions that are not empty do."""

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
            if isinstance(given, str):
                raise _UnusableEntryError(error) from None
            raise
        try:
            for pattern, _ in self.stages:
                nothing.commands(pattern)
        except ValueError as error:
            raise _UnusableEntryError(error) from None
        if allows:
            self._check_is_narrow()

    def _check_is_narrow(self) -> None:
        if len(self.stages) > 1:
            raise _UnusableEntryError(f"{self.text!r} is ignored. Give each command an entry of its own")
        words = shlex.split(self.command)
        program = next((word for word in words if not re.match(r"\w+=", word)), "")
        names_nothing = self.command and not (program.strip("*/:") or self.reads or self.writes)
        if names_nothing or self.text in GUARDED_TOOLS:
            raise _UnusableEntryError(
                f"{self.text!r} is ignored, as it names no program or path and would lift the rules for all"
            )

    def matches_tool(self, name: str) -> bool:
        """Say whether a tool fits the entry. `mcp__server` stands for all of that server's tools."""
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
    """Split a pattern into those of its commands, and say of each whether a pipe leads to it."""
    stages, start, piped = [], 0, False
    for match in re.finditer(SEPARATOR, command):
        if match[1]:
            stages.append((command[start : match.start()].strip(), piped))
            start, piped = match.end(), match[1] in ("|", "|&")
    stages.append((command[start:].strip(), piped))
    if not all(pattern for pattern, _ in stages):
        raise _UnusableEntryError(f"{command!r} can never match, as one of its commands is missing")
    # Whoever denies `curl * | sh` means `sh -s` too.
    return [(f"{each} *" if piped and each[-1] != "*" else each, piped) for each, piped in stages]


def _table_for(text: str) -> dict[str, str]:
    """Return the table that a string is short for."""
    if not text:
        raise ValueError("an entry is empty")
    call = re.fullmatch(r"([A-Z]\w*|mcp__[^\s(]*)\((.*)\)", text, re.DOTALL)
    if call is None:
        if re.match(r"\w+\(", text):
            raise _UnusableEntryError(
                f"{text!r} can never match. Write Bash(PATTERN), Write(GLOB), Edit(GLOB) or Read(GLOB)"
            )
        return {"tool" if text.startswith("mcp__") else "command": text}
    tool, inner = call[1], call[2].strip()
    if tool in KEY_OF_TOOL and inner:
        if tool != "Bash" and re.search(r"^\$\{?[A-Z]|\{.*,.*\}", inner):
            raise _UnusableEntryError(f"{text!r} would never match: a glob has no variables or braces")
        return {KEY_OF_TOOL[tool]: inner}
    if inner == "*" and tool not in GUARDED_TOOLS:
        return {"tool": tool}
    raise _UnusableEntryError(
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


# Trying an entry on a call


def _matches(entry: _ListEntry, name: str, event: ToolEvent) -> list[RuleFinding]:
    """List a finding for each path, or else each command, so that an `allow` can lift only some."""
    if not entry.matches_tool(event.tool_name):
        return []
    script = event.script
    matches = f"matches `{entry.text}` in {name}"
    found = [RuleFinding(name, event.tool_name, matches)]
    if entry.command and not entry.is_name_of(event.tool_name):
        commands = _last_commands(entry, script)
        found = [RuleFinding(name, command.source, matches).about(command) for command in commands]
    for glob, reading in ((entry.reads, True), (entry.writes, False)):
        if glob and found:
            globs = _meanings(glob, event.checkout)
            found = [
                RuleFinding(name, access.source, f"{describe(access, path)}, which {matches}").about(
                    access.command, access
                )
                for access in script.accesses or given_to(event)
                if (access.action == "read") == reading
                for path in _matching_paths(access, globs, event)[:1]
            ]
    return found


def _last_commands(entry: _ListEntry, script: Script) -> list[Command]:
    """Find the commands that match an entry's last pattern, and come after those that match the others."""
    (first, _), *others = entry.stages
    found = list(script.commands(first, wrappers=True))
    for pattern, piped in others:
        earlier, follows, found = set(found), None, []
        for command in script.commands(wrappers=True):
            if piped and follows and not _is_piped(command) and command.source != follows.source:
                follows = None
            if follows and (not piped or _is_piped(command)) and command.matches(pattern):
                found.append(command)
            if command in earlier:
                follows = command
    return found


def _is_piped(command: Command) -> bool:
    return command.stdin is not None and "<<" not in command.source


def _names_its_object(entry: _ListEntry, finding: RuleFinding, judge: JudgeText) -> bool:
    """Say whether the entry itself breaks the finding's rule, whatever its wildcards stand for.

    So `cat .env*` and `Read(~/.ssh/**)` name a secret, while `cat *` and `Read(~/**)` only take one in.
    """
    access, command = finding.access, finding.command
    if access and (glob := entry.reads if access.action == "read" else entry.writes):
        if os.path.basename(glob) in map(os.path.basename, (access.path, access.real)):
            return bool(os.path.basename(glob).strip("*"))
        path = os.path.expanduser(glob[1:] if glob.startswith("/") else glob)
        sample = f"{'cat' if access.action == 'read' else 'tee'} -- {shlex.quote(path)}"
        access = None  # the glob is known to cover it
    elif entry.command and (command or access):
        if "*" not in entry.command:
            return command is not None
        start = f"cd {shlex.quote(command.cwd)} && " if command and command.cwd else ""
        sample = start + re.sub(r":\*$", " *", entry.command)
    else:
        return not (access or command or "*" in entry.text)
    return any(
        each.rule == finding.rule and (access is None or _stands_for(each.access, access))
        for filler in (ANY_NAME, "")
        for each in judge(re.sub(r"\*+", filler, sample))
    )


def _stands_for(sample: Access | None, access: Access) -> bool:
    return sample is not None and fnmatchcase(access.path, sample.path.replace(ANY_NAME, "*") + "*")


def _meanings(glob: str, project: str) -> list[str]:
    """List what a glob in `deny`, `ask` or `warn` may mean.

    `/etc/**` starts at the project. Where the project has no `etc`, its author may well mean the root's.
    """
    if not re.match(r"/[^/]", glob):
        return [glob]
    named = takewhile(lambda name: not re.search(r"[*?[]", name), glob.split("/"))
    return [glob] if os.path.lexists(os.path.join(project, *named)) else [glob, f"/{glob}"]


def _matching_paths(access: Access, globs: list[str], event: ToolEvent) -> list[str]:
    """List the paths of an access that match any of the globs."""
    if access.known or access.remote:
        return [path for glob in globs for path in access.paths(glob)]
    # `migrations/$NAME` cannot be worked out, but what is known of it is enough for `migrations/**`.
    return [access.path for glob in globs if event.script.glob(glob).matches(access.path)]


def _covers(entry: _ListEntry, finding: RuleFinding, script: Script) -> bool:
    """Say whether an `allow` entry's command and globs take in what a finding is about."""
    access = finding.access
    commands = [finding.command] if finding.command else []
    if entry.writes or entry.reads:
        if access is None:
            return False
        glob = entry.reads if access.action == "read" else entry.writes
        if not glob or not access.within(glob):
            return False
        # With both, the entry is about a copy from the one to the other.
        if entry.writes and entry.reads and not _is_copy(entry, access.command, script):
            return False
        # A redirection counts as its command's only for an entry that names the path.
        if entry.command and not commands:
            commands = [each for each in script.commands() if access.source in each.source]
    return not entry.command or any(_covers_command(entry.command, command) for command in commands)


@lru_cache(maxsize=1)  # a command's findings come one after another
def _is_copy(entry: _ListEntry, command: Command | None, script: Script) -> bool:
    accesses = [each for each in script.accesses if each.command is command]
    both_ways = len({access.action == "read" for access in accesses}) == 2
    return both_ways and all(
        each.within(entry.reads if each.action == "read" else entry.writes) for each in accesses
    )


def _covers_command(pattern: str, command: Command) -> bool:
    """Say whether a pattern covers a command. One for its wrapper must name the program too.

    One with no wildcard means one command in one place, so it must also name the way to another machine.
    """
    words = re.findall(r"""[^\s'"]+""", pattern)
    named = command.program in words or (command.program == "rm" and "-delete" in words)
    paths = (word for word in words if word.endswith(f"/{command.program}") and "=" not in word)
    is_exact = "*" not in pattern
    named = named or any(is_exact or command.matches(f"{shlex.quote(path)} *", strict=True) for path in paths)
    layer: Command | None = command
    while layer and (layer.source == command.source or (is_exact and command.remote)):
        in_place = not (is_exact and layer.remote)
        if in_place and (layer is command or named) and layer.matches(pattern, strict=True):
            return True
        layer = layer.wrapper
    return False
