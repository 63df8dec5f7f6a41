"""Things that the person may not know they are missing."""

import json
import os

from tenterhook._loading.config import MAX_BYTES
from tenterhook._loading.setup import Setup
from tenterhook.hosts.install import listings
from tenterhook_plugins.clients.claude_code import ClaudeCode, ClaudeCodeInstaller


def unused_command_hooks(setup: Setup) -> str | None:
    """A plugin that is off is never imported, so it cannot say this itself."""
    plugin = setup.plugins.get("command_hooks")
    if plugin is None or plugin.enabled:
        return None
    sources = ClaudeCodeInstaller(ClaudeCode()).sources()
    files = [_short(path, scope) for path, scope in sources.items() if scope != "system" and _has_hooks(path)]
    if not files:
        return None
    return (
        f"The command hooks in {' and '.join(files)} don't run in tenterhook's agent. "
        "To run them: tenterhook plugins enable command_hooks"
    )


def _has_hooks(path: str) -> bool:
    """Whether it lists a command besides our own."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_BYTES:
            return False
        with open(path, "rb") as file:
            document = json.load(file)
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(document, dict) and any(
        each.command and not each.is_ours for each in listings(document)
    )


def _short(path: str, scope: str) -> str:
    if scope == "project":
        return os.path.relpath(path)
    home = os.path.join(os.path.expanduser("~"), "")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path
