"""Streams records from logs and transcripts. A bad line costs only itself, and is reported."""

import json
import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from io import TextIOWrapper
from itertools import chain
from types import NoneType
from typing import Any

import click

from tenterhook import TenterhookError, printable

from .log import INPUTS, VERSION, older_parts

Record = dict[str, Any]

MAX_LINE = 16_000_000  # characters
QUIET_SECONDS = 1.0  # before progress shows
_MAX_WARNINGS = 5
_MAX_OPEN_CALLS = 200  # calls that wait for their result
_HOOK_BLOCK = re.compile(r"PreToolUse:\S+ hook (?:blocking )?error: ")
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("time", "event", "session_id", "host", "cwd", "project_dir"), (str,)),
    **dict.fromkeys(("permission_mode", "decision"), (str,)),
    **dict.fromkeys(("agent_id", "agent_type", "plugin", "reason"), (str, NoneType)),
    **dict.fromkeys(("rewritten_by", "errors", "masked", "shortened"), (list,)),
    "answer": (bool, NoneType),
    "duration_ms": (int, float, NoneType),
    **dict.fromkeys(("error_type", "first_line", "question", "undone"), (str, NoneType)),
    "file_count": (int, NoneType),
    **dict.fromkeys(("files", "leaked"), (list, NoneType)),
}
_CALL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
_CALL_TYPES = {**_TYPES, "tool_name": (str,), "tool_use_id": (str,), **dict.fromkeys(INPUTS, (dict,))}


def files_at(path: str) -> list[str]:
    """List a log, or the logs and transcripts under a folder."""
    if not os.path.isdir(path):
        return [path]
    files = sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    if not (found := [file for file in files if file.endswith(".jsonl")]):
        raise TenterhookError(f"There is no .jsonl file under {path}.")
    return found


class _TranscriptCalls:
    """Turns the tool calls in a Claude Code transcript into the records that they would have left.

    A call's decision is that of the client's hooks at the time. The client's own permission rules don't
    count, since plugins don't replace them.
    """

    def __init__(self, seen: set[int]) -> None:
        self._seen = seen  # a forked or resumed session repeats the calls of another file
        self._open: dict[str, Record] = {}
        self._project_dir, self._mode = "", "default"

    def read(self, entry: Record) -> list[Record]:
        """Return the calls that this line of the transcript settles."""
        self._project_dir = self._project_dir or str(entry.get("cwd", ""))
        self._mode = str(entry.get("permissionMode", self._mode))
        if entry["type"] == "attachment":
            self._note_hook(entry["attachment"])
        content = entry["message"]["content"] if entry["type"] in ("assistant", "user") else None
        settled = []
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                if (identity := hash((block["id"], entry.get("timestamp")))) not in self._seen:
                    self._seen.add(identity)
                    self._open[block["id"]] = self._record(entry, block)
            elif block["type"] == "tool_result" and (call := self._open.pop(block["tool_use_id"], None)):
                error = str(block.get("content")) if block.get("is_error") else ""
                call["succeeded"] = not block.get("is_error")
                if blocked := _HOOK_BLOCK.match(error):
                    call.update(decision="block", reason=error[blocked.end() :])
                if not error.startswith("<tool_use_error>"):  # the client refused it before any hook
                    settled.append(call)
        while len(self._open) > _MAX_OPEN_CALLS:
            settled.append(self._open.pop(next(iter(self._open))))
        return settled

    def unanswered(self) -> list[Record]:
        return list(self._open.values())

    def _record(self, entry: Record, block: Record) -> Record:
        moment = datetime.fromisoformat(entry.get("timestamp", "1970-01-02"))
        moment.astimezone()  # raises for one that could not be shown
        return {
            "time": moment.isoformat(),
            "event": "PreToolUse",
            "session_id": str(entry.get("sessionId", "")),
            "agent_id": str(entry.get("agentId") or "") or None,
            "host": "claude-code",
            "cwd": str(entry.get("cwd", self._project_dir)),
            "project_dir": self._project_dir,
            "permission_mode": self._mode,
            "tool_name": str(block["name"]),
            "tool_use_id": str(block["id"]),
            "original_input": {**block["input"]},
            "tool_input": block["input"],
            "decision": "pass",
            "masked": [],
            "shortened": [],
        }

    def _note_hook(self, attachment: Record) -> None:
        call = self._open.get(attachment.get("toolUseID", ""))
        if call is None or attachment.get("hookEvent") != "PreToolUse":
            return
        try:
            reply = json.loads(attachment["stdout"])["hookSpecificOutput"]
        except (ValueError, LookupError, TypeError):  # a hook may print anything
            return
        if isinstance(reply.get("updatedInput"), dict):
            call["tool_input"] = reply["updatedInput"]
        if reply.get("permissionDecision") in ("allow", "ask") and call["decision"] != "ask":
            call["decision"] = reply["permissionDecision"]


class Reader:
    """Yields each log's records, those of its older parts first. A transcript's calls come as records too."""

    def __init__(self, paths: list[str], *, transcripts: bool = False) -> None:
        self._paths, self._takes_transcripts = paths, transcripts
        self._seen_calls: set[int] = set()
        self._damaged = self._newer = self._parsed = 0
        files = [file for path in paths for file in (*older_parts(path), path) if os.path.isfile(file)]
        self._size, self._done = sum(map(os.path.getsize, files)), 0
        self._next_progress = time.monotonic() + QUIET_SECONDS
        self._progress_shows = self._has_text = False

    def __iter__(self) -> Iterator[Record]:
        for path in self._paths:
            for file in _open_parts(path):
                yield from self._records(file)
        self.clear_progress()

    def finish(self) -> None:
        """Say what was left out. What a newer version wrote is an error, since the answer is incomplete."""
        if self._damaged > _MAX_WARNINGS:
            self._warn(f"In all, {self._damaged:,} lines were skipped.")
        if self._newer:
            raise TenterhookError(
                f"Records of a newer version were left out ({self._newer:,}). Upgrade tenterhook."
            )
        if self._has_text and not self._parsed:
            wanted = "an audit log or a Claude Code transcript" if self._takes_transcripts else "an audit log"
            raise TenterhookError(f"{', '.join(self._paths[:3])} is not {wanted} in UTF-8.")

    def clear_progress(self) -> None:
        if self._progress_shows:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._progress_shows = False

    def _records(self, file: TextIOWrapper) -> Iterator[Record]:
        transcript = _TranscriptCalls(self._seen_calls)
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            self._advance(len(line))
            try:
                if len(line) == MAX_LINE and not line.endswith("\n"):
                    while line and not line.endswith("\n"):
                        line = file.readline(MAX_LINE)
                    self._skip(file, number, f"has over {MAX_LINE:,} characters")
                elif not line.isspace():
                    self._has_text = True
                    yield from self._parse(json.loads(line), transcript)
            except (json.JSONDecodeError, RecursionError):
                self._skip(file, number, "is torn, or is not JSON")
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
                self._skip(file, number, "is not a record that this command reads")
        yield from transcript.unanswered()

    def _parse(self, data: Record, transcript: _TranscriptCalls) -> list[Record]:
        version = data.get("version")
        if isinstance(version, int) and version > VERSION:
            self._newer += 1
            return []
        if "type" in data and self._takes_transcripts:
            self._parsed += "sessionId" in data or "message" in data
            return transcript.read(data)
        _check(data)
        self._parsed += 1
        return [data]

    def _skip(self, file: TextIOWrapper, number: int, why: str) -> None:
        self._damaged += 1
        if self._damaged <= _MAX_WARNINGS:
            self._warn(f"Skipped line {number} of {file.name}, which {why}.")

    def _warn(self, text: str) -> None:
        self.clear_progress()
        click.echo(printable(text), err=True)

    def _advance(self, size: int) -> None:
        self._done += size
        if (now := time.monotonic()) < self._next_progress:
            return
        share = f" ({min(self._done / self._size, 1):.0%})" if self._size else ""
        text = f"{self._parsed:,} records read{share}"
        self._progress_shows = sys.stderr.isatty()
        click.echo(f"\r{text}" if self._progress_shows else f"{text}\n", err=True, nl=False)
        self._next_progress = now + (0.2 if self._progress_shows else 10)


def _check(record: Record) -> None:
    """Raise unless a record has what the commands rely on. Fields that we don't know are welcome."""
    if record["version"] != VERSION:
        raise ValueError("version")
    is_call = record["event"] in _CALL_EVENTS or "tool_name" in record
    for name, types in (_CALL_TYPES if is_call else _TYPES).items():
        if not isinstance(record.get(name), types):
            raise TypeError(name)
    if not isinstance(record.get("metadata", {}), dict):
        raise TypeError("metadata")
    for note in record.get("shadow", ()):
        if not (isinstance(note["plugin"], str) and isinstance(note["text"], str)):
            raise TypeError("shadow")
    datetime.fromisoformat(record["time"]).astimezone()  # near year 1 or 9999 there may be no local time


def _open_parts(path: str) -> Iterator[TextIOWrapper]:
    """Yield a log's files, oldest first. The newest is opened first, in case it is rotated meanwhile."""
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


def with_undos(log: Iterable[Record], undos: Iterable[Record]) -> Iterator[Record]:
    """Put among a log's records, by time, the undos of the sessions that it holds."""
    waiting, sessions = deque(undos), set()
    for record in chain(log, [None]):
        while waiting and (record is None or waiting[0]["time"] < record["time"]):
            if (undo := waiting.popleft())["session_id"] in sessions:
                yield undo
        if record is not None:
            sessions.add(record["session_id"])
            yield record
