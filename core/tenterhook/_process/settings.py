"""The clients' settings files, and our entries in them."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from tenterhook._engine.hookspecs import is_guarded
from tenterhook._errors import ConfigError
from tenterhook._loading.config import read_text
from tenterhook._process.request import DEADLINE_SECONDS
from tenterhook._storage.files import write_atomically
from tenterhook.hosts import client_named
from tenterhook.hosts._client import Json

MARGIN_SECONDS = 10  # between our deadline and the client's, past which it lets the tool run


class Client(NamedTuple):
    host: str
    title: str
    program: str
    folder: str
    file: str
    timeout_unit: int = 1
    """How many of its units make a second."""

    def path(self, project: bool) -> str:
        return os.path.abspath(os.path.join(self.folder if project else self.user_folder(), self.file))

    def user_folder(self) -> str:
        if self.host == "gemini":
            return os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), self.folder)
        variable = "CODEX_HOME" if self.host == "codex" else "CLAUDE_CONFIG_DIR"
        return os.environ.get(variable) or os.path.expanduser(f"~/{self.folder}")

    def handlers(self, deadline: int | None) -> dict[str, Json]:
        """Our entry for each of the client's events."""
        command = shlex.join([*_launcher(), "hook", "--host", self.host])
        command += f" --deadline {deadline}" if deadline else ""
        timeout = int((deadline or DEADLINE_SECONDS) + MARGIN_SECONDS) * self.timeout_unit
        handlers = {}
        for name, kind in client_named(self.host).events.items():
            handler = handlers[name] = {"type": "command", "command": command, "timeout": timeout}
            # For when the command cannot even start. Not on a stop, where a block means "go on working".
            if is_guarded(kind) and self.host == "gemini":
                handler["command"] = f"{command} || exit 2"
            elif is_guarded(kind):
                handler["onFailure"] = "block"
            if (self.host, name) == ("codex", "SessionEnd"):
                handler["timeout"] = 3  # the most that Codex grants
        return handlers


CLIENTS = {
    client.host: client
    for client in (
        Client("claude-code", "Claude Code", "claude", ".claude", "settings.json"),
        Client("codex", "Codex", "codex", ".codex", "hooks.json"),
        Client("gemini", "Gemini CLI", "gemini", ".gemini", "settings.json", timeout_unit=1000),
    )
}


def _launcher() -> list[str]:
    """This very installation, wherever the client's PATH leads."""
    for script in (sys.argv[0], os.path.join(os.path.dirname(sys.executable), "tenterhook")):
        if os.path.basename(script) == "tenterhook" and os.path.isfile(script):
            return [os.path.abspath(script)]
    return [sys.executable, "-m", "tenterhook"]


def is_ours(handler: object) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = shlex.split(command) if isinstance(command, str) else []
    except ValueError:
        return False
    while words and re.match(r"\w+=", words[0]):
        del words[0]
    if "-m" in words[1:3]:
        del words[: words.index("-m") + 1]
    elif words[:1] == ["uvx"]:
        del words[0]
    return words[1:2] == ["hook"] and os.path.basename(words[0]) == "tenterhook"


class Settings:
    """One settings file. Changes touch only our own entries."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.original = read_text(path) if os.path.exists(path) else ""
        self.data = self._parse()

    def _parse(self) -> Json:
        try:
            data = json.loads(self.original.rstrip() or "{}", object_pairs_hook=_without_twins)
            json.dumps(data, allow_nan=False)
        except (ValueError, RecursionError) as error:
            hint = " Take out any comments and trailing commas." if "Expecting" in str(error) else ""
            raise ConfigError(f"{self.path} is not valid JSON: {error}.{hint}") from None
        events = data.get("hooks", {}) if isinstance(data, dict) else None
        if not isinstance(events, dict):
            raise ConfigError(f'{self.path} must hold a JSON object, and its "hooks" another.')
        settings: Json = data
        return settings

    def groups(self, event: str) -> Iterator[Json]:
        groups = self.data.get("hooks", {}).get(event)
        for group in groups if isinstance(groups, list) else ():
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                yield group

    def ours(self, event: str) -> list[tuple[Json, Json]]:
        """Our handlers for an event, each with its group."""
        return [(group, each) for group in self.groups(event) for each in group["hooks"] if is_ours(each)]

    def install(self, handlers: dict[str, Json]) -> None:
        events = self.data.setdefault("hooks", {})
        for event, handler in handlers.items():
            if not isinstance(events.setdefault(event, []), list):
                raise ConfigError(f'{self.path}: "{event}" under "hooks" must be a list.')
            # Updated where it stands, since Codex knows a trusted hook by its position.
            kept = next((each for group, each in self.ours(event) if sees_everything(group)), None)
            if kept is None:
                events[event].append({"hooks": [kept := {}]})
            kept.clear()
            kept.update(handler)
            self._remove(event, but=kept)

    def uninstall(self) -> None:
        for event in list(self.data.get("hooks", ())):
            self._remove(event)

    def _remove(self, event: str, but: Json | None = None) -> None:
        """Take our handlers out, and whatever that leaves empty."""
        events = self.data["hooks"]
        for group, handler in self.ours(event):
            if handler is not but:
                group["hooks"] = [each for each in group["hooks"] if each is not handler]
                events[event] = [each for each in events[event] if each is not group or group["hooks"]]
                if not events[event]:
                    del events[event]
                if not events:
                    del self.data["hooks"]

    @property
    def changed(self) -> bool:
        return self.data != self._parse()

    @property
    def text(self) -> str:
        """The settings as they now stand, with the file's own indentation and line ends."""
        indented = re.search(r"\n([ \t]+)\S", self.original)
        text = json.dumps(self.data, indent=indented[1] if indented else 2, ensure_ascii=False) + "\n"
        return text.replace("\n", "\r\n") if "\r\n" in self.original else text

    def save(self) -> None:
        os.makedirs(os.path.dirname(os.path.realpath(self.path)), exist_ok=True)
        write_atomically(self.path, self.text.encode(errors="backslashreplace"))


def sees_everything(group: Json) -> bool:
    return group.get("matcher") in (None, "", "*", ".*")


def _without_twins(pairs: list[tuple[str, Any]]) -> Json:
    table: Json = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"it has the key {key!r} twice, and one would be lost")
        table[key] = value
    return table
