"""Streams records from logs and transcripts. A bad line costs only itself, and is reported."""

import json
import os
import sys
import time
from collections.abc import Iterator
from datetime import datetime
from io import TextIOWrapper
from types import NoneType
from typing import Any

import click

from tenterhook import TenterhookError, printable

from .log import older_parts
from .record import INPUTS, VERSION
from .transcripts import Transcript

Record = dict[str, Any]

LONGEST_LINE = 16_000_000  # characters
QUIET_SECONDS = 1.0  # before progress shows
_MOST_WARNINGS = 5
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("time", "event", "session_id", "host", "cwd", "project_dir"), (str,)),
    **dict.fromkeys(("permission_mode", "decision"), (str,)),
    **dict.fromkeys(("agent_id", "agent_type", "plugin", "reason"), (str, NoneType)),
    **dict.fromkeys(("rewritten_by", "errors", "masked", "shortened"), (list,)),
    "answer": (bool, NoneType),
    "duration_ms": (int, float, NoneType),
    "error_type": (str, NoneType),
}
_CALL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
_CALL_TYPES = {**_TYPES, "tool_name": (str,), "tool_use_id": (str,), **dict.fromkeys(INPUTS, (dict,))}


def files_at(path: str) -> list[str]:
    """A log, or the logs and transcripts under a folder."""
    if not os.path.isdir(path):
        return [path]
    files = sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    if not (found := [file for file in files if file.endswith(".jsonl")]):
        raise TenterhookError(f"There is no .jsonl file under {path}.")
    return found


class Reader:
    """Each log's records, those of its older parts first. A transcript's calls come as records too."""

    def __init__(self, paths: list[str], *, transcripts: bool = False) -> None:
        self._paths, self._takes_transcripts = paths, transcripts
        self._damaged = self._newer = self._understood = 0
        files = [file for path in paths for file in (*older_parts(path), path) if os.path.isfile(file)]
        self._size, self._done = sum(map(os.path.getsize, files)), 0
        self._next_progress = time.monotonic() + QUIET_SECONDS
        self._progress_shows = self._has_text = False

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            for file in _opened(path):
                yield from self._records(file)
        self.clear_progress()

    def finish(self) -> None:
        """Say what was left out. What a newer version wrote is an error, since the answer is incomplete."""
        if self._damaged > _MOST_WARNINGS:
            self._warn(f"In all, {self._damaged:,} lines were skipped.")
        if self._newer:
            raise TenterhookError(
                f"Records of a newer version were left out ({self._newer:,}). Upgrade tenterhook."
            )
        if self._has_text and not self._understood:
            wanted = "an audit log or a Claude Code transcript" if self._takes_transcripts else "an audit log"
            raise TenterhookError(f"{', '.join(self._paths[:3])} is not {wanted} in UTF-8.")

    def clear_progress(self) -> None:
        if self._progress_shows:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._progress_shows = False

    def _records(self, file: TextIOWrapper) -> Iterator[Record]:
        transcript = Transcript()
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
            self._advance(len(line))
            try:
                if len(line) == LONGEST_LINE and not line.endswith("\n"):
                    while line and not line.endswith("\n"):
                        line = file.readline(LONGEST_LINE)
                    self._skip(file, number, f"has over {LONGEST_LINE:,} characters")
                elif not line.isspace():
                    self._has_text = True
                    yield from self._understand(json.loads(line), transcript)
            except (json.JSONDecodeError, RecursionError):
                self._skip(file, number, "is torn, or is not JSON")
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
                self._skip(file, number, "is not a record that this command reads")
        yield from transcript.unanswered()

    def _understand(self, data: Record, transcript: Transcript) -> list[Record]:
        version = data.get("version")
        if isinstance(version, int) and version > VERSION:
            self._newer += 1
            return []
        if "type" in data and self._takes_transcripts:
            self._understood += "sessionId" in data or "message" in data
            return transcript.read(data)
        _check(data)
        self._understood += 1
        return [data]

    def _skip(self, file: TextIOWrapper, number: int, why: str) -> None:
        self._damaged += 1
        if self._damaged <= _MOST_WARNINGS:
            self._warn(f"Skipped line {number} of {file.name}, which {why}.")

    def _warn(self, text: str) -> None:
        self.clear_progress()
        click.echo(printable(text), err=True)

    def _advance(self, size: int) -> None:
        self._done += size
        if (now := time.monotonic()) < self._next_progress:
            return
        share = f" ({min(self._done / self._size, 1):.0%})" if self._size else ""
        text = f"{self._understood:,} records read{share}"
        self._progress_shows = sys.stderr.isatty()
        click.echo(f"\r{text}" if self._progress_shows else f"{text}\n", err=True, nl=False)
        self._next_progress = now + (0.2 if self._progress_shows else 10)


def _check(record: Record) -> None:
    """Raise unless a record has what the commands rely on. Fields that we don't know are welcome."""
    if record["version"] != VERSION:
        raise ValueError("version")
    is_call = record["event"] in _CALL_EVENTS or "tool_name" in record
    for name, types in (_CALL_TYPES if is_call else _TYPES).items():
        if not isinstance(record[name] if NoneType not in types else record.get(name), types):
            raise TypeError(name)
    if not isinstance(record.get("metadata", {}), dict):
        raise TypeError("metadata")
    if not all(isinstance(note[key], str) for note in record.get("shadow", ()) for key in ("plugin", "text")):
        raise TypeError("shadow")
    datetime.fromisoformat(record["time"]).astimezone()  # near year 1 or 9999 there may be no local time


def _opened(path: str) -> Iterator[TextIOWrapper]:
    """The log is opened first, so that nothing is missed or repeated if it is set aside meanwhile."""
    newest = _open(path)
    try:
        for part in filter(None, map(_open, older_parts(path))):
            with part:
                if newest and os.path.sameopenfile(part.fileno(), newest.fileno()):
                    break
                yield part
        if newest:
            yield newest
    finally:
        if newest:
            newest.close()


def _open(path: str) -> TextIOWrapper | None:
    try:
        return open(path, encoding="utf-8-sig", errors="replace")  # a tear can split a character
    except FileNotFoundError:
        return None
