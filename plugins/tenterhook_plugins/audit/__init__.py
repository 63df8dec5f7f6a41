"""Keeps a record of every verdict and result, and offers commands to read and replay them.

`log` writes the records. `commands` reads them through `reading`, chooses some with `filters`, and shows
them with `rows` and `table`, or with `replay`.
"""

import os

from tenterhook import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    TenterhookError,
    UserPromptSubmit,
    data_dir,
    hookimpl,
    hookspec,
)
from tenterhook.files import canonical

from .log import MAX_DAYS, MAX_MEGABYTES, append, line_for


class AuditSpecs:
    @hookspec
    def secret_patterns(self) -> list[str] | None:
        """Fires before a record is written. Returns regexes for more text to mask in it.

        After a failure the record is not written.
        """


class Audit:
    """Appends to a JSONL log, with secrets masked.

    Args:
        path: The log. A relative path starts at the project directory.
        max_megabytes: The most that the log and its older parts may take together.
        max_days: How long records are kept.
    """

    tenterhook_hookspecs = AuditSpecs

    def __init__(
        self, path: str | None = None, max_megabytes: float = MAX_MEGABYTES, max_days: float = MAX_DAYS
    ) -> None:
        if path is not None and not os.fspath(path).strip():
            raise ValueError("path is empty")
        for name, bound in (("max_megabytes", max_megabytes), ("max_days", max_days)):
            if not bound > 0:
                raise ValueError(f"{name} must be more than 0, or inf for no limit")
        self._path, self._max_bytes, self._max_days = path, max_megabytes * 1e6, max_days
        self._is_failing = False

    @hookimpl
    def observe(self, event: Event) -> None:
        if event.dry_run:
            return
        outcome = event.outcome
        is_call = isinstance(event, PreToolUse | PostToolUse | PostToolUseFailure)
        is_judged = outcome.plugin or any(note.kind in ("rewrite", "shadow") for note in outcome.notes)
        is_typed = isinstance(event, UserPromptSubmit) and event.source == "user"
        if not (is_call or is_typed or is_judged):
            return
        line = line_for(event)
        try:
            append(self._log_path(event.project_dir), line, self._max_bytes, self._max_days)
        except TenterhookError:
            # Whoever asked for a log hears of each missing record. For anyone else, once is enough.
            was_failing, self._is_failing = self._is_failing, True
            if not (was_failing and "audit" in event.on_by_default):
                raise
        else:
            self._is_failing = False

    @hookimpl
    def cli_commands(self) -> list[object]:
        from .commands import audit_command  # it imports click and rich

        return [audit_command(self._log_path(os.getcwd()))]

    def _log_path(self, project_dir: str) -> str:
        path = os.path.join(project_dir, os.path.expanduser(self._path or f"{data_dir()}/audit.jsonl"))
        return canonical(path) if os.path.islink(path) else path  # rotating must not move the link
