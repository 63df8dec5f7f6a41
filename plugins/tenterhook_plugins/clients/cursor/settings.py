"""Cursor's hooks.json."""

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from tenterhook.hosts.install import Entry, Finding, Installer

_MANAGED = "/Library/Application Support/Cursor" if sys.platform == "darwin" else "/etc/cursor"
_LIMITS = "Cursor lets no hook redact a command's output or a file's text."


class CursorInstaller(Installer):
    grouped = False
    required = {"version": 1}  # noqa: RUF012
    project_variables = ("CURSOR_PROJECT_DIR",)

    def sources(self) -> dict[str, str]:
        return {**super().sources(), f"{_MANAGED}/hooks.json": "system"}

    def handler(self, entry: Entry) -> dict[str, Any]:
        handler = super().handler(entry)
        del handler["type"]
        if entry.guards:
            # Silence would block, and a shared entry passes a prompt in silence where we are absent.
            handler["failClosed"] = "|| exit 0;" not in entry.command
        if entry.event in ("stop", "subagentStop"):
            handler["loop_limit"] = None  # `max_continuations` is the cap
        return handler

    def advice(self, scope: str) -> list[str]:
        lines = [_LIMITS, *super().advice(scope)]
        if scope != "user":
            lines.append("Cursor reads the file only in a workspace that you have told it to trust.")
        return lines

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        for path in dict.fromkeys(entry.path for entry in entries):
            if self.setting(path, "version") != 1:
                yield Finding("problem", f'{path} needs "version": 1.')
        for entry in entries:
            if entry.event == "preToolUse" and entry.listing and not entry.listing.handler.get("failClosed"):
                yield Finding(
                    "warning",
                    f"{entry.path} lacks failClosed, so Cursor runs a call when our command cannot start.",
                )

    def probe(self, session_id: str) -> dict[str, Any]:
        own = {"conversation_id": session_id, "workspace_roots": [os.getcwd()], "tool_name": "Shell"}
        return super().probe(session_id) | own
