"""Try the `deny`, `ask`, `allow` and `warn` lists on a call."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial

from tenterhook import ToolEvent
from tenterhook.shell import Access, Command, Glob, Script

from .entries import Entry, UnusableEntryError
from .files import describe
from .finding import Finding

NEVER_ALLOWED = {"deny", "protected-branch", "wipe", "limit", "malformed"}
# An `allow` lifts these only if it names what they protect.
ALLOWED_BY_NAME = {"secret", "guard-config"}
ANY_NAME = "anyname"

JudgeText = Callable[[str], list[Finding]]


class Lists:
    def __init__(self, lists: Mapping[str, Sequence[object]]) -> None:
        self.notices: list[str] = []
        self._entries: dict[str, list[Entry]] = {name: [] for name in lists}
        for name, entries in lists.items():
            for given in entries:
                try:
                    self._entries[name].append(Entry(given, allows=name == "allow"))
                except UnusableEntryError as error:
                    self.notices.append(f"In {name}, {error}.")
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None

    def findings(self, name: str, event: ToolEvent, script: Script) -> Iterator[Finding]:
        for entry in self._entries[name]:
            for finding in _matches(entry, name, event, script):
                finding.message = entry.message
                yield finding

    def read_globs(self, name: str, checkout: str) -> list[Glob]:
        """List the globs of the files whose reading a list is about."""
        return [Glob(entry.reads, checkout) for entry in self._entries[name] if entry.reads]

    def allows(self, finding: Finding, tool: str, script: Script, judge: JudgeText) -> bool:
        return finding.rule not in NEVER_ALLOWED and any(
            (entry.is_name_of(tool) or (entry.matches_tool(tool) and _covers(entry, finding, script)))
            and (finding.rule not in ALLOWED_BY_NAME or _names_its_object(entry, finding, judge))
            for entry in self._entries["allow"]
        )


def _matches(entry: Entry, name: str, event: ToolEvent, script: Script) -> list[Finding]:
    """A finding for each path, else for each command, so that an `allow` can lift some and leave the rest."""
    if not entry.matches_tool(event.tool_name):
        return []
    matches = f"matches `{entry.text}` in {name}"
    found = [Finding(name, event.tool_name, matches)]
    if entry.command and not entry.is_name_of(event.tool_name):
        commands = _last_commands(entry, script)
        found = [Finding(name, command.source, matches).about(command) for command in commands]
    for glob, reading in ((entry.reads, True), (entry.writes, False)):
        if glob and found:
            compiled = cache(partial(Glob, glob, event.checkout))
            found = [
                Finding(name, access.source, f"{describe(access, path)}, which {matches}").about(
                    access.command, access
                )
                for access in script.accesses
                if (access.action == "read") == reading
                for path in _matching_paths(access, glob, compiled)[:1]
            ]
    return found


def _last_commands(entry: Entry, script: Script) -> list[Command]:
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


def _names_its_object(entry: Entry, finding: Finding, judge: JudgeText) -> bool:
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


def _matching_paths(access: Access, glob: str, compiled: Callable[[], Glob]) -> tuple[str, ...]:
    """`migrations/$NAME` cannot be worked out, but what is known of it is enough for `migrations/**`."""
    if access.known or access.remote:
        return access.paths(glob)
    return (access.path,) if compiled().matches(access.path) else ()


def _covers(entry: Entry, finding: Finding, script: Script) -> bool:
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
def _is_copy(entry: Entry, command: Command | None, script: Script) -> bool:
    accesses = [each for each in script.accesses if each.command is command]
    both_ways = len({access.action == "read" for access in accesses}) == 2
    return both_ways and all(
        each.within(entry.reads if each.action == "read" else entry.writes) for each in accesses
    )


def _covers_command(pattern: str, command: Command) -> bool:
    """A pattern for a wrapper covers the wrapped command only if it names that program too."""
    words = pattern.split()
    named = command.program in words or (command.program == "rm" and "-delete" in words)
    paths = (word for word in words if word.endswith(f"/{command.program}") and "=" not in word)
    named = named or any(command.matches(f"{shlex.quote(path)} *", strict=True) for path in paths)
    layer: Command | None = command
    while layer and layer.source == command.source:
        if (layer is command or named) and layer.matches(pattern, strict=True):
            return True
        layer = layer.wrapper
    return False
