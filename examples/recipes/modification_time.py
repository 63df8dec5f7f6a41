"""Tells the model when the file that it works on last changed."""

from datetime import datetime
from pathlib import Path

from tenterhook import PreToolUse, hookimpl


@hookimpl(tool="Read|Edit|Write")
def pre_tool_use(event: PreToolUse) -> None:
    for path in map(Path, event.reads() + event.writes()):
        if path.is_file():
            event.add_context(f"Last modified: {datetime.fromtimestamp(path.stat().st_mtime):%Y-%m-%d %H:%M}")
