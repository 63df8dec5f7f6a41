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
from itertools import islice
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
    "error_type": (str, NoneType),
}
_CALL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
_CALL_TYPES = {**_TYPES, "tool_name": (str,), "tool_use_id": (str,), **dict.fromkeys(INPUTS, (dict,))}

WINDOW = 20_000  # a result that comes more rows than this after its verdict gets a row of its own
_QUESTION_WINDOW = 100
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "pattern", "query")
_MAX_CELL = 300
_RESULTS = ("PostToolUse", "PostToolUseFailure")
_NAMED_ERRORS = ("unknown_tool", "invalid_input", "timeout", "interrupt")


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

    def __init__(self) -> None:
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
                self._open[block["id"]] = self._record(entry, block)
            elif block["type"] == "tool_result" and (call := self._open.pop(block["tool_use_id"], None)):
                error = str(block.get("content")) if block.get("is_error") else ""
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
        transcript = _TranscriptCalls()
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
        if not isinstance(record[name] if NoneType not in types else record.get(name), types):
            raise TypeError(name)
    if not isinstance(record.get("metadata", {}), dict):
        raise TypeError("metadata")
    if not all(isinstance(note[key], str) for note in record.get("shadow", ()) for key in ("plugin", "text")):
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


# Rows, each of which joins the records of one call: its verdict, a client's question and its result


def subject_of(tool_input: dict[str, Any], cwd: str) -> str:
    """Return the part of an input by which a person would know the call."""
    subject = next((tool_input[key] for key in _SUBJECTS if isinstance(tool_input.get(key), str)), None)
    if subject is None:
        subject = json.dumps(tool_input, ensure_ascii=False, default=str)
    return str(subject.removeprefix(cwd + "/"))


class CallRow:
    """Holds only what the table shows, since many rows wait in memory for their results."""

    def __init__(self, record: Record) -> None:
        self.time: str = record["time"]
        self.session: str = record["session_id"]
        self.agent: str | None = record.get("agent_id")
        self.tool: str = record.get("tool_name") or record["event"]
        subject = record.get("prompt", "")
        if "tool_name" in record:
            subject = subject_of(record["tool_input"], record["cwd"])
        self.subject = str(subject)[:_MAX_CELL]
        self.key = (self.session, self.agent, record.get("tool_use_id") or (self.tool, self.subject))
        self.decision, self.by, self.reason, self.result = "pass", "default", "", ""
        self.objection: str | None = None  # the decision about the result
        self.actions: list[tuple[str, str]] = []  # (plugin, what it did)
        self.shadow: list[str] = []  # what shadowed plugins would have done

    def add(self, record: Record) -> None:
        decision, plugin = record["decision"], record.get("plugin")
        self.actions += [(str(rewriter), "rewrite") for rewriter in record["rewritten_by"]]
        for note in record.get("shadow", ()):
            self.actions.append((note["plugin"], "shadow"))
            self.shadow.append(f"{note['plugin']} {note['text']}"[:_MAX_CELL])
        if plugin or record["event"] == "PreToolUse":
            self.actions.append((plugin or "default", decision))
        if record["event"] in _RESULTS:
            self.result = _result(record)
            if decision != "invalid":
                self.objection = decision if plugin else None
                self.result += f", {plugin} objected" if plugin else ""
                return
        if plugin:
            self.decision = decision
            self.by = plugin if record.get("answer") is None else f"person ({plugin})"
            self.reason = (record.get("reason") or "")[:_MAX_CELL]
        if record.get("halt") and record["event"] in ("Stop", "SubagentStop"):
            self.result = "unfinished"


def _result(record: Record) -> str:
    error_type: str | None = record.get("error_type")
    if error_type is None:
        word = "ok"
    elif error_type in _NAMED_ERRORS:
        word = error_type.replace("_", " ")
    else:
        word = "failed"
    if (duration := record.get("duration_ms")) is None:
        return word
    return f"{word} {duration:.0f}ms" if duration < 1000 else f"{word} {duration / 1000:.1f}s"


def rows_of(records: Iterable[Record]) -> Iterator[CallRow]:
    """Join records into rows, in the order in which the calls began."""
    rows: deque[CallRow] = deque()
    waiting: dict[object, list[CallRow]] = {}  # some hosts give no id, or one to all the files of a patch
    for record in records:
        row, event = CallRow(record), record["event"]
        earlier = None
        if event == "PermissionRequest":  # it never has the call's id
            recent = islice(reversed(rows), _QUESTION_WINDOW)
            earlier = next((other for other in recent if _is_same_call(other, row)), None)
        elif event in _RESULTS and row.key in waiting:
            alike = waiting[row.key]
            earlier = next((other for other in reversed(alike) if other.subject == row.subject), alike[-1])
            _stop_waiting(waiting, earlier)
        (earlier or row).add(record)
        if earlier is None:
            rows.append(row)
            if event == "PreToolUse" and row.decision != "block":
                waiting.setdefault(row.key, []).append(row)
        if len(rows) > WINDOW:
            _stop_waiting(waiting, rows[0])
            yield rows.popleft()
    yield from rows


def _is_same_call(row: CallRow, question: CallRow) -> bool:
    alike = all(
        getattr(row, name) == getattr(question, name) for name in ("session", "agent", "tool", "subject")
    )
    return alike and not row.result and row.decision != "block"


def _stop_waiting(waiting: dict[object, list[CallRow]], row: CallRow) -> None:
    alike = waiting.get(row.key, [])
    if row in alike:
        alike.remove(row)
        if not alike:
            del waiting[row.key]
