"""Which files count, and the handlers in them."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from tenterhook import Event
from tenterhook_plugins._json_file import read_object

from .handler import Handler

# Set for every hook, so that one which starts tenterhook cannot start itself again.
INSIDE_A_HOOK = "TENTERHOOK_COMMAND_HOOK"
PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
# A client runs the hooks in its own folder itself.
_CLIENT_FOLDERS = {"claude-agent-sdk": ".claude", "codex": ".codex", "gemini": ".gemini"}


class Settings:
    """The files as they were when the session began, so that editing one cannot drop a guard midway."""

    def __init__(self, event: Event, files: list[str]) -> None:
        self.environment: dict[str, str] = {}
        self._handlers: list[Handler] = []
        off = "this process was started by one of them" if os.environ.get(INSIDE_A_HOOK) else None
        for path in _paths(event, files):
            document = read_object(path, event.notify)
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
        """In file order. A command that is listed twice runs once, on its strictest terms."""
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
    if event.host == "claude-code":
        return []
    names = [os.path.expanduser(name) for name in files]
    if event.host in ("tenterhook", "check"):  # `check` tells what the agent would run
        user_folder = os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
        usual = (os.path.join(user_folder, "settings.json"), *PROJECT_FILES)
        names[:0] = [name for name in usual if os.path.lexists(os.path.join(event.project_dir, name))]
    paths = [os.path.normpath(os.path.join(event.project_dir, name)) for name in names]
    own = {os.path.realpath(name) for name in names if os.path.isabs(name)}  # the others are the project's
    found: dict[str, str] = {}
    for path in paths:
        if os.path.basename(os.path.dirname(path)) == _CLIENT_FOLDERS.get(event.host):
            continue
        if (real := os.path.realpath(path)) in own or event.trusted:
            found.setdefault(real, path)
        elif any(_handlers(path, read_object(path, event.notify), lambda problem: None)):
            event.notify(
                f"The hooks in {path} run only in a trusted folder. "
                f"Read them, then run `tenterhook trust` in {event.project_dir}."
            )
    return list(found.values())


def _handlers(path: str, document: dict[str, Any], warn: Callable[[str], object]) -> Iterator[Handler]:
    for place, event_name, matcher, entry in _entries(document, lambda problem: warn(f"{path}: {problem}")):
        try:
            if handler := Handler.read(path, event_name, matcher, entry):
                yield handler
        except ValueError as error:
            command = entry.get("command") if isinstance(entry, dict) else entry
            warn(f"{path}: {place}{f' (`{command!s:.200}`)' if command else ''} is skipped: {error}.")


def _entries(document: dict[str, Any], warn: Callable[[str], object]) -> Iterator[tuple[str, str, Any, Any]]:
    """Each handler's place, event, matcher and JSON."""
    for name in filter(Handler.EVENTS.__contains__, document):
        warn(f'{name} is skipped: it belongs inside "hooks".')
    if not isinstance(events := document.get("hooks", {}), dict):
        warn('"hooks" is skipped: it must be an object, with a list for each event.')
        return
    for name, groups in events.items():
        if not isinstance(groups, list):
            warn(f"hooks.{name} is skipped: it must be a list, not {groups!r:.200}.")
            continue
        for number, group in enumerate(groups):
            place = f"hooks.{name}[{number}]"
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                for index, entry in enumerate(group["hooks"]):
                    yield f"{place}.hooks[{index}]", name, group.get("matcher", ""), entry
            else:
                warn(f'{place} is skipped: it needs a list named "hooks", but is {group!r:.200}.')
