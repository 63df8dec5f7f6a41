"""Which files count, and the handlers in them."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from tenterhook import Event
from tenterhook.files import canonical
from tenterhook.hosts import traits_of
from tenterhook.hosts.install import listings
from tenterhook_plugins._json_file import read_object

from .handler import EVENTS, Handler

# Set for every hook, so that one which starts tenterhook cannot start itself again.
INSIDE_A_HOOK = "TENTERHOOK_COMMAND_HOOK"
PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")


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
    traits = traits_of(event.host)
    if traits.runs_claude_hooks:
        return []
    names = [os.path.expanduser(name) for name in files]
    if traits.own_agent:
        user_folder = os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
        usual = (os.path.join(user_folder, "settings.json"), *PROJECT_FILES)
        names[:0] = [name for name in usual if os.path.lexists(os.path.join(event.project_dir, name))]
    paths = [os.path.normpath(os.path.join(event.project_dir, name)) for name in names]
    own = {canonical(name) for name in names if os.path.isabs(name)}  # the others are the project's
    found: dict[str, str] = {}
    for path in paths:
        if traits.hook_folder and os.path.basename(os.path.dirname(path)) == traits.hook_folder:
            continue  # the client runs these itself
        if (real := canonical(path)) in own or event.trusted:
            found.setdefault(real, path)
        elif any(_handlers(path, read_object(path, event.notify), lambda problem: None)):
            event.notify(
                f"The hooks in {path} run only in a trusted folder. "
                f"Read them, then run `tenterhook trust` in {event.project_dir}."
            )
    return list(found.values())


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
            warn(f"{path}: {listing.place}{f' (`{command!s:.200}`)' if command else ''} is skipped: {error}.")
