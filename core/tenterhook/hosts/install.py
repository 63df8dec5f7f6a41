"""Puts tenterhook into a client's settings, and finds it there.

A client whose hooks are a JSON file in Claude Code's shape needs nothing from here. Any other subclasses
`Installer`. docs/extending.md shows how.
"""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from tenterhook._errors import ConfigError
from tenterhook._events import PreToolUse
from tenterhook.files import read_text
from tenterhook.hosts._client import Client
from tenterhook.hosts._hook_command import HookCommand
from tenterhook.hosts._json_text import JsonText

__all__ = ["Entry", "Finding", "Installer", "Listing", "listings"]

# A handler with one of these does not run for every call, or is not waited for.
_NARROWING = ("if", "once")
_DETACHING = ("async", "asyncRewake")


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
    """Yield every handler under "hooks". `warn` hears of each part that is skipped for its shape."""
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


class Finding(NamedTuple):
    """One line of `doctor`. A "problem" makes it fail."""

    level: Literal["ok", "info", "warning", "problem"]
    text: str


class Entry(NamedTuple):
    """Our command for one of the client's events, as it stands in a file or is to be written there."""

    path: str
    event: str
    command: str
    """Shell text."""
    timeout: float | None
    """The seconds that the client waits, if the file says."""
    guards: bool = False
    """In an entry to be written: the client must block if the command fails."""
    partial: bool = False
    """In an entry that was read: the client runs it for only some calls."""
    listing: Listing | None = None
    """In an entry that was read from JSON: its place and all its keys."""

    @property
    def shared(self) -> bool:
        """Whether it is meant to be committed, as those of `install --shared` are."""
        command = HookCommand.find(self.command)
        return command is not None and command.scope == "shared"


class Installer:
    """Knows where a client keeps its hooks, how ours are written there, and what could stop them.

    As it stands, it edits a JSON file in Claude Code's shape. For another kind of file, override `entries`,
    `write` and `remove`. No method changes a file: `write` and `remove` return the new text of each, or None
    to delete it. A scope is "user", "project", or "shared" for a project's file that will be committed.
    """

    timeout_unit: ClassVar[int] = 1
    """How many of the client's units make a second."""
    grouped: ClassVar[bool] = True
    """False if an event lists its handlers directly, with no {"hooks": [...]} around them."""
    required: ClassVar[Mapping[str, Any]] = {}
    """What the file must hold beside "hooks", such as {"version": 1}."""
    project_variables: ClassVar[Sequence[str]] = ()
    """The environment variables in which the client gives a hook the project's folder."""
    continues_by_exit_status: ClassVar[bool] = False
    """True if a reply at a stop may be an exit status, which the entry must then pass on."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def paths(self, scope: str) -> list[str]:
        """List the file to install in, and then any that our entries are to be moved out of."""
        path = self.client.user_settings if scope == "user" else self.client.project_settings
        if not path:
            kind = "user" if scope == "user" else "project"
            raise ConfigError(f"{self.client.title} has no {kind} settings to install in.")
        return [os.path.abspath(os.path.expanduser(path))]

    def sources(self) -> dict[str, str]:
        """Map each file that the client takes hooks from here to "project", "user" or "system"."""
        found = {}
        for scope in ("project", "user"):
            try:
                found.update(dict.fromkeys(self.paths(scope), scope))
            except ConfigError:
                continue
        return found

    def accepts_comments(self, path: str) -> bool:
        """Say whether the client accepts comments in this JSON file."""
        return False

    def read(self, path: str) -> dict[str, Any]:
        """Return a JSON file's object, or an empty one if there is no file. Raises TenterhookError."""
        document: dict[str, Any] = self._open(path).get()
        return document

    def setting(self, path: str, *keys: str) -> Any:
        """Return a value nested in a JSON file, or None if it is not there or the file cannot be read."""
        try:
            value: Any = self._open(path, repeated_keys=True).get()  # as in clients, the last one counts
        except ConfigError:
            return None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def entries(self, path: str) -> list[Entry]:
        """List the entries in a file that run our command, even as a part of a longer one."""
        return [
            Entry(
                path,
                each.event,
                each.command,
                self._timeout_of(each.handler),
                partial=not _sees_everything(each) or any(map(each.handler.get, _NARROWING)),
                listing=each,
            )
            for each in listings(self.read(path), grouped=self.grouped)
            if each.command and HookCommand.find(each.command)
        ]

    def handler(self, entry: Entry) -> dict[str, Any]:
        """Return the JSON for one entry."""
        handler: dict[str, Any] = {"type": "command", "command": entry.command}
        if entry.timeout is not None:
            handler["timeout"] = round(entry.timeout * self.timeout_unit)
        return handler

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        """Return the changes that make these our entries in a file."""
        file = self._open(path)
        for key, value in {**self.required, "hooks": {}}.items():
            if key not in file.get():
                file.put([key], value)
        for entry in entries:
            if entry.event not in file.get(["hooks"]):
                file.put(["hooks", entry.event], [])
            if not isinstance(file.get(["hooks", entry.event]), list):
                raise ConfigError(f'{path}: "{entry.event}" under "hooks" must be a list.')
            self._write_one(file, entry)
        return {path: file.text}

    def remove(self, path: str) -> dict[str, str | None]:
        """Return the changes that take our entries out of a file, except any that does more than run us."""
        file = self._open(path)
        ours = self._ours(file)
        for listing in reversed(ours):
            self._take_out(path, file, listing)
        return {path: file.text} if ours else {}

    def is_pinned(self, path: str, listing: Listing) -> bool:
        """Say whether the client knows somebody's hook by its position, so that it must not move up."""
        return False

    def advice(self, scope: str) -> list[str]:
        """List what the person must do after `install`."""
        return [f"Restart any running {self.client.title} session."]

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        """Report what could keep the client from running these entries. There may be no entries."""
        yield from ()

    def invocation(self, entry: Entry) -> list[str]:
        """Return the arguments with which the client starts an entry, so that `doctor` can do the same."""
        return ["/bin/sh", "-c", entry.command]

    def probe(self, session_id: str) -> dict[str, Any]:
        """Return the client's payload for a harmless call, which `doctor` puts to our command."""
        return {
            "hook_event_name": next(name for name, kind in self.client.events.items() if kind is PreToolUse),
            "session_id": session_id,
            "cwd": os.getcwd(),
            "tool_name": "Bash",
            "tool_input": {"command": "echo tenterhook doctor"},
        }

    def _open(self, path: str, *, repeated_keys: bool = False) -> JsonText:
        comments = self.accepts_comments(path)
        text = read_text(path) if os.path.exists(path) else ""
        try:
            file = JsonText(text, comments=comments, repeated_keys=repeated_keys)
        except (ValueError, RecursionError) as error:
            hint = ""
            if isinstance(error, json.JSONDecodeError) and error.msg.startswith(("Expecting", "Illegal")):
                hint = f" Take out any {'' if comments else 'comments and '}trailing commas."
            raise ConfigError(f"{path} is not valid JSON: {error}.{hint}") from None
        document = file.get()
        if not (isinstance(document, dict) and isinstance(document.get("hooks", {}), dict)):
            raise ConfigError(f'{path} must hold a JSON object, and its "hooks" another.')
        return file

    def _ours(self, file: JsonText) -> list[Listing]:
        return [each for each in listings(file.get(), grouped=self.grouped) if each.is_ours]

    def _write_one(self, file: JsonText, entry: Entry) -> None:
        handler = self.handler(entry)
        ours = [each for each in self._ours(file) if each.event == entry.event]
        # Updated where it stands, since a client may know a trusted hook by its position.
        if kept := next(filter(_sees_everything, ours), None):
            for key in (*_NARROWING, *_DETACHING, "args", "onFailure"):
                if key in kept.handler and key not in handler:
                    file.remove([*kept.keys, key])
            for key, value in handler.items():
                if isinstance(value, dict) and isinstance(kept.handler.get(key), dict):
                    value = kept.handler[key] | value  # such as the person's own variables in "env"
                file.put([*kept.keys, key], value)
        else:
            end = len(file.get(["hooks", entry.event]))
            file.put(["hooks", entry.event, end], {"hooks": [handler]} if self.grouped else handler)
        for listing in reversed(ours):
            if listing is not kept:
                self._take_out(entry.path, file, listing)

    def _take_out(self, path: str, file: JsonText, listing: Listing) -> None:
        """Remove a handler, and whatever that leaves empty, unless another hook would lose its place."""
        keys = listing.keys
        siblings = [
            each for each in listings(file.get(), grouped=self.grouped) if each.event == listing.event
        ]
        later = [each for each in siblings if each.position > listing.position and not each.is_ours]
        if not any(self.is_pinned(path, each) for each in later):
            if self.grouped and len(file.get(keys[:-1])) == 1:
                keys = keys[:-2]  # a group goes with its last handler
            while len(keys) > 1 and len(file.get(keys[:-1])) == 1:
                keys = keys[:-1]
        file.remove(keys)

    def _timeout_of(self, handler: Mapping[str, Any]) -> float | None:
        if any(map(handler.get, _DETACHING)):
            return 0
        timeout = handler.get("timeout")
        return timeout / self.timeout_unit if isinstance(timeout, int | float) else None


def _sees_everything(listing: Listing) -> bool:
    return listing.matcher in (None, "", "*", ".*")
