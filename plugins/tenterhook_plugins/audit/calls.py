"""Joins the records of one call (its verdict, a client's question, its result) into one row."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from .reading import Record

WINDOW = 20_000  # a result that comes more rows than this after its verdict gets a row of its own
_QUESTION_WINDOW = 100
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "pattern", "query")
_LONGEST_CELL = 300
_RESULTS = ("PostToolUse", "PostToolUseFailure")
_TELLING = ("unknown_tool", "invalid_input", "timeout", "interrupt")


def subject_of(tool_input: dict[str, Any], cwd: str) -> str:
    """The part of an input by which a person would know the call."""
    subject = next((tool_input[key] for key in _SUBJECTS if isinstance(tool_input.get(key), str)), None)
    if subject is None:
        subject = json.dumps(tool_input, ensure_ascii=False, default=str)
    return str(subject.removeprefix(cwd + "/"))


class Row:
    """Only what the table shows, since many rows wait in memory for their results."""

    def __init__(self, record: Record) -> None:
        self.time: str = record["time"]
        self.session: str = record["session_id"]
        self.agent: str | None = record.get("agent_id")
        self.tool: str = record.get("tool_name") or record["event"]
        subject = record.get("prompt", "")
        if "tool_name" in record:
            subject = subject_of(record["tool_input"], record["cwd"])
        self.subject = str(subject)[:_LONGEST_CELL]
        self.key = (self.session, self.agent, record.get("tool_use_id") or (self.tool, self.subject))
        self.decision, self.by, self.reason, self.result = "pass", "default", "", ""
        self.objection: str | None = None  # the decision about the result
        self.deeds: list[tuple[str, str]] = []  # (plugin, what it did)
        self.shadow: list[str] = []  # what shadowed plugins would have done

    def add(self, record: Record) -> None:
        decision, plugin = record["decision"], record.get("plugin")
        self.deeds += [(str(rewriter), "rewrite") for rewriter in record["rewritten_by"]]
        for note in record.get("shadow", ()):
            self.deeds.append((note["plugin"], "shadow"))
            self.shadow.append(f"{note['plugin']} {note['text']}"[:_LONGEST_CELL])
        if plugin or record["event"] == "PreToolUse":
            self.deeds.append((plugin or "default", decision))
        if record["event"] in _RESULTS:
            self.result = _result(record)
            if decision != "invalid":
                self.objection = decision if plugin else None
                self.result += f", {plugin} objected" if plugin else ""
                return
        if plugin:
            self.decision = decision
            self.by = plugin if record.get("answer") is None else f"person ({plugin})"
            self.reason = (record.get("reason") or "")[:_LONGEST_CELL]
        if record.get("halt") and record["event"] in ("Stop", "SubagentStop"):
            self.result = "unfinished"


def _result(record: Record) -> str:
    error_type: str | None = record.get("error_type")
    word = (
        "ok" if error_type is None else error_type.replace("_", " ") if error_type in _TELLING else "failed"
    )
    if (duration := record.get("duration_ms")) is None:
        return word
    return f"{word} {duration:.0f}ms" if duration < 1000 else f"{word} {duration / 1000:.1f}s"


def rows_of(records: Iterable[Record]) -> Iterator[Row]:
    """In the order in which the calls began."""
    rows: deque[Row] = deque()
    waiting: dict[object, list[Row]] = {}  # some hosts give no id, or one to all the files of a patch
    for record in records:
        row, event = Row(record), record["event"]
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


def _is_same_call(row: Row, question: Row) -> bool:
    alike = all(
        getattr(row, name) == getattr(question, name) for name in ("session", "agent", "tool", "subject")
    )
    return alike and not row.result and row.decision != "block"


def _stop_waiting(waiting: dict[object, list[Row]], row: Row) -> None:
    alike = waiting.get(row.key, [])
    if row in alike:
        alike.remove(row)
        if not alike:
            del waiting[row.key]
