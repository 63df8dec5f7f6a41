"""Appends a JSON line to `audit.jsonl` for each call that succeeded. The built-in `audit` records more."""

import json
from datetime import UTC, datetime
from pathlib import Path

from tenterhook import Event, PostToolUse, hookimpl


@hookimpl
def observe(event: Event) -> None:
    if isinstance(event, PostToolUse) and not event.dry_run:
        record = {"time": datetime.now(UTC).isoformat(), "tool": event.tool_name, "input": event.tool_input}
        with Path(event.project_dir, "audit.jsonl").open("a", encoding="utf-8") as log:
            print(json.dumps(record), file=log)
