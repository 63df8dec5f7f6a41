"""The one walker of hook settings: events, each with groups, each with handlers."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tenterhook.hosts.install._command import HookCommand


class Listing(NamedTuple):
    """One handler as a settings file lists it. Nothing about it has been checked."""

    event: str
    position: tuple[int, ...]
    """The index of its group, if there are groups, and then its own."""
    matcher: Any
    handler: Any

    @property
    def keys(self) -> tuple[str | int, ...]:
        """The way to the handler from the top of the file."""
        *group, index = self.position
        return ("hooks", self.event, *group, "hooks", index) if group else ("hooks", self.event, index)

    @property
    def place(self) -> str:
        """Such as hooks.Stop[0].hooks[1]."""
        return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.keys)[1:]

    @property
    def command(self) -> str | None:
        """What it runs, as shell text."""
        command = self.handler.get("command") if isinstance(self.handler, dict) else None
        if not isinstance(command, str):
            return None
        if not isinstance(arguments := self.handler.get("args"), list):
            return command
        quoted = shlex.join([command, *map(str, arguments)])
        return quoted.replace("${CLAUDE_PROJECT_DIR}", "'\"${CLAUDE_PROJECT_DIR}\"'")

    @property
    def is_ours(self) -> bool:
        """Whether it runs tenterhook's hook command and nothing else."""
        found = HookCommand.find(self.command or "")
        return found is not None and found.alone


def listings(
    document: Mapping[str, Any], warn: Callable[[str], object] = lambda problem: None, *, grouped: bool = True
) -> Iterator[Listing]:
    """Every handler under "hooks". `warn` hears of each part that is skipped for its shape."""
    if not isinstance(events := document.get("hooks", {}), dict):
        warn('"hooks" is skipped: it must be an object, with a list for each event.')
        return
    for event, items in events.items():
        if not isinstance(items, list):
            warn(f"hooks.{event} is skipped: it must be a list, not {items!r:.200}.")
            continue
        for number, item in enumerate(items):
            matcher = item.get("matcher", "") if isinstance(item, dict) else ""
            if not grouped:
                yield Listing(event, (number,), matcher, item)
            elif isinstance(item, dict) and isinstance(item.get("hooks"), list):
                for index, handler in enumerate(item["hooks"]):
                    yield Listing(event, (number, index), matcher, handler)
            else:
                place = f"hooks.{event}[{number}]"
                warn(f'{place} is skipped: it needs a list named "hooks", but is {item!r:.200}.')
