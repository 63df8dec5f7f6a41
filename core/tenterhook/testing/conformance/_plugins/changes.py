"""Writes down what each call would change, and each result's status."""

import json
import os

from tenterhook import Event, PostToolUse, PostToolUseFailure, PreToolUse, hookimpl


@hookimpl
def observe(event: Event) -> None:
    with open(os.path.expanduser("~/changes.jsonl"), "a", encoding="utf-8") as file:
        if isinstance(event, PreToolUse):
            file.writelines(json.dumps(vars(change)) + "\n" for change in event.changes())
        elif isinstance(event, PostToolUse | PostToolUseFailure):
            file.write(json.dumps({"exit_code": event.exit_code}) + "\n")
