"""Appends a JSON line to `failures.jsonl` for each call that failed."""

import json
from pathlib import Path

from tenterhook import Event, PostToolUseFailure, hookimpl


@hookimpl
def observe(event: Event) -> None:
    if isinstance(event, PostToolUseFailure) and not event.dry_run:
        record = {"tool": event.tool_name, "type": event.error_type, "error": event.error}
        with Path(event.project_dir, "failures.jsonl").open("a", encoding="utf-8") as log:
            print(json.dumps(record), file=log)
