"""Things that the person may not know they are missing."""

import os

from tenterhook import TenterhookError, _config
from tenterhook._loading import Setup

_CLAUDE_SETTINGS = ("~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json")


def unused_command_hooks(setup: Setup) -> str | None:
    """A plugin that is off is never imported, so it cannot say this itself."""
    plugin = setup.plugins.get("command_hooks")
    if plugin is None or plugin.enabled:
        return None
    files = [name for name in _CLAUDE_SETTINGS if _has_hooks(os.path.expanduser(name))]
    if not files:
        return None
    return (
        f"The command hooks in {' and '.join(files)} don't run in tenterhook's agent. "
        "To run them: tenterhook plugins enable command_hooks"
    )


def _has_hooks(path: str) -> bool:
    import json
    import re

    try:
        settings = json.loads(_config.read_text(path))
        handlers = [
            item for groups in settings["hooks"].values() for group in groups for item in group["hooks"]
        ]
        return any(not re.search(r"tenterhook\W* hook\b", handler["command"]) for handler in handlers)
    except (TenterhookError, ValueError, LookupError, TypeError, AttributeError):
        return False
