"""Reads the MCP servers that the plugin's settings and .mcp.json describe."""

import os
import re
from typing import Any

from tenterhook import Event, TenterhookError
from tenterhook.files import read_json

_TRANSPORTS = {"stdio": "stdio", "http": "http", "streamable-http": "http", "sse": "sse"}
_FIELDS: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("type", "command", "cwd", "url"), (str, "a string")),
    "args": (list, "a list of strings"),
    **dict.fromkeys(("env", "headers"), (dict, "an object whose values are strings")),
    "disabled": (bool, "true or false"),
}


class Server:
    """Describes one server. A bad entry raises a ValueError, which quotes no value: one may be a token."""

    def __init__(self, name: str, entry: object, *, typos_are_errors: bool = False) -> None:
        if not isinstance(entry, dict):
            raise ValueError('it must be an object with a "command" or a "url"')
        for key, value in entry.items():
            if key in _FIELDS:
                _check(key, value)
            elif typos_are_errors:  # .mcp.json is shared with clients that have keys of their own
                raise ValueError(f"unknown key {key!r}. Choose from: {', '.join(_FIELDS)}")
        kind = entry.get("type", "http" if "url" in entry else "stdio")
        if kind not in _TRANSPORTS:
            raise ValueError(f"the type {kind!r} is not supported, only stdio, http and sse")
        self.name, self.transport, self._entry = name, _TRANSPORTS[kind], entry
        self.disabled: bool = entry.get("disabled", False)
        needed = "command" if self.transport == "stdio" else "url"
        if not (entry.get(needed) or self.disabled):
            raise ValueError(f'it needs a "{needed}"')

    def get(self, key: str, project_dir: str) -> Any:
        """Return a field with ${NAME} and ${NAME:-default} filled in, or None if it is absent."""
        variables = {**os.environ, "CLAUDE_PROJECT_DIR": project_dir}

        def value_of(reference: re.Match[str]) -> str:
            name, default = reference.groups()
            if default is None and name not in variables:
                raise ValueError(f'its "{key}" needs the environment variable {name}, which is not set')
            return variables.get(name) or default or ""

        def fill(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: fill(item) for name, item in value.items()}
            if isinstance(value, list):
                return [fill(item) for item in value]
            text = str(value).lower() if isinstance(value, bool) else str(value)
            return re.sub(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", value_of, text)

        return fill(self._entry[key]) if key in self._entry else None


def _check(key: str, value: Any) -> None:
    kind, wanted = _FIELDS[key]
    items = value if isinstance(value, list) else []
    if isinstance(value, dict):
        items = list(value.values())
    # A port is often written as a number.
    if not isinstance(value, kind) or not all(isinstance(item, str | int | float) for item in items):
        raise ValueError(f'"{key}" must be {wanted}')


def project_servers(event: Event) -> dict[str, Server]:
    """Return the servers in a trusted project's .mcp.json, and tell the person of any that is left out."""
    path = os.path.join(event.project_dir, ".mcp.json")
    try:
        document = read_json(path, event.notify)
    except TenterhookError as error:
        event.notify(f"{error} Its servers are ignored.")
        return {}
    if not document:
        return {}
    if not isinstance(entries := document.get("mcpServers"), dict):
        event.notify(f'{path} is ignored: its servers belong in an object named "mcpServers".')
        return {}
    if entries and not event.trusted:
        event.notify(
            f"The servers in {path} start only in a trusted folder. "
            f"Read it, then run `tenterhook trust` in {event.project_dir}."
        )
        return {}
    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = Server(name, entry)
        except ValueError as error:
            event.notify(f"{path}: the server {name!r} is skipped: {error}.")
    return servers
