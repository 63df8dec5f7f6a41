"""Things that the person may not know they are missing."""

import os
from collections.abc import Iterator

from tenterhook._loading import config as _config
from tenterhook._loading.setup import Setup

_PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")


def unused_command_hooks(setup: Setup) -> str | None:
    """A plugin that is off is never imported, so it cannot say this itself."""
    plugin = setup.plugins.get("command_hooks")
    if plugin is None or plugin.enabled:
        return None
    user = os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude", "settings.json")
    files = [name for name in (user, *_PROJECT_SETTINGS) if _has_hooks(os.path.expanduser(name))]
    if not files:
        return None
    return (
        f"The command hooks in {' and '.join(files)} don't run in tenterhook's agent. "
        "To run them: tenterhook plugins enable command_hooks"
    )


def _has_hooks(path: str) -> bool:
    """Whether there is a command besides `tenterhook hook`, however wrong the entries around it are."""
    import json
    import re

    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _config.MAX_BYTES:
            return False
        with open(path, "rb") as file:
            commands = list(_commands(json.load(file)["hooks"]))
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False
    return any(not re.search(r"tenterhook\W* hook\b", command) for command in commands)


def _commands(value: object) -> Iterator[str]:
    if isinstance(value, dict) and "command" in value:
        yield f"{value['command']} {' '.join(map(str, value.get('args') or ()))}"
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _commands(item)
