"""Try the `deny`, `ask`, `allow` and `warn` lists on a call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tenterhook import ToolEvent
from tenterhook.shell import Access, Command, Glob, Script

from .entries import Entry, NeverMatchesError
from .files import describe
from .finding import Finding

NEVER_ALLOWED = {"deny", "protected-branch", "wipe", "limit", "malformed"}


class Lists:
    def __init__(self, lists: Mapping[str, Sequence[object]]) -> None:
        self.notices: list[str] = []
        self._entries: dict[str, list[Entry]] = {name: [] for name in lists}
        for name, entries in lists.items():
            for given in entries:
                try:
                    self._entries[name].append(Entry(given))
                except NeverMatchesError as error:
                    self.notices.append(f"In {name}, {error}.")
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None

    def findings(self, name: str, event: ToolEvent, script: Script) -> Iterator[Finding]:
        for entry in self._entries[name]:
            for finding in _matches(entry, name, event, script):
                finding.message = entry.message
                yield finding

    def allows(self, finding: Finding, tool: str, script: Script) -> bool:
        return finding.rule not in NEVER_ALLOWED and any(
            entry.matches_tool(tool) and _covers(entry, finding, script) for entry in self._entries["allow"]
        )


def _matches(entry: Entry, name: str, event: ToolEvent, script: Script) -> list[Finding]:
    """A finding for each path, else for each command, so that an `allow` can lift some and leave the rest."""
    if not entry.matches_tool(event.tool_name):
        return []
    matches = f"matches `{entry.text}` in {name}"
    found = [Finding(name, event.tool_name, matches)]
    if entry.command:
        commands = script.commands(entry.command, wrappers=True)
        found = [Finding(name, command.source, matches).about(command) for command in commands]
    for glob, reading in ((entry.reads, True), (entry.writes, False)):
        if glob and found:
            found = [
                Finding(name, access.source, f"{describe(access, path)}, which {matches}").about(
                    access.command, access
                )
                for access in script.accesses
                if (access.action == "read") == reading
                for path in _matching_paths(access, glob, event.project_dir)[:1]
            ]
    return found


def _matching_paths(access: Access, glob: str, project_dir: str) -> tuple[str, ...]:
    """`migrations/$NAME` cannot be worked out, but what is known of it is enough for `migrations/**`."""
    if access.known or access.remote:
        return access.paths(glob)
    return (access.path,) if Glob(glob, project_dir).matches(access.path) else ()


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
        others = [each for each in script.accesses if each.command is access.command]
        if entry.writes and entry.reads and not _is_copy(entry, others):
            return False
        # A redirection counts as its command's only for an entry that names the path.
        commands = commands or [each for each in script.commands() if access.source in each.source]
    return not entry.command or any(covers_command(entry.command, command) for command in commands)


def _is_copy(entry: Entry, accesses: list[Access]) -> bool:
    both_ways = len({access.action == "read" for access in accesses}) == 2
    return both_ways and all(
        each.within(entry.reads if each.action == "read" else entry.writes) for each in accesses
    )


def covers_command(pattern: str, command: Command) -> bool:
    """A pattern for a wrapper covers the wrapped command only if it names that program too."""
    names = {word.rpartition("/")[2] for word in pattern.split()}
    named = command.program in names or (command.program == "rm" and "-delete" in names)
    layer: Command | None = command
    while layer and layer.source == command.source:
        if (layer is command or named) and layer.matches(pattern, strict=True):
            return True
        layer = layer.wrapper
    return False
