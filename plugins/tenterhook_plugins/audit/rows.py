"""Joins the records of one call into a row: its verdict, a client's question and its result."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tenterhook_plugins._calls import INVITATION, subject_of

from .reading import Record

WINDOW = 20_000  # a result that comes more rows than this after its verdict gets a row of its own
_QUESTION_WINDOW = 100
_MAX_CELL = 300
_RESULTS = ("PostToolUse", "PostToolUseFailure")
_NAMED_ERRORS = ("unknown_tool", "invalid_input", "timeout", "interrupt")
_RULE = re.compile(r"(?:Permission denied by deny list: )?\[([a-z][a-z-]*)\] ")
_VERBS = {"ask": "asked", "block": "blocked", "allow": "allowed", "invalid": "invalid"}


def split_rule(reason: str | None, subject: str = "") -> tuple[str, str]:
    """Return the rule that a reason begins with, if any, and the rest, without the subject or our advice."""
    if found := _RULE.match(reason or ""):
        rest = found.string[found.end() :]
        return found[1], rest.removeprefix(f"`{subject}` ").removesuffix(f" {INVITATION}")
    return "", reason or ""


class Turn(NamedTuple):
    time: str
    prompt: str


class Row:
    """Holds only what the table shows of a call, a prompt, an undo or another event, since many wait."""

    def __init__(self, record: Record) -> None:
        self.time: str = record["time"]
        self.session: str = record["session_id"]
        self.agent: str | None = record.get("agent_id")
        self.host: str = record["host"]
        self.project: str = record["project_dir"]
        self.cwd: str = record["cwd"]
        self.tool: str = record.get("tool_name") or record["event"]
        self.is_call = "tool_name" in record
        self.starts_turn = record.get("first_line") is not None and not self.agent
        self.turn: Turn | None = None
        self.decision, self.by, self.reason, self.result = "pass", "", "", ""
        subject = record.get("prompt") or record.get("first_line") or ""
        if self.is_call:
            subject = subject_of(record["tool_input"], record["cwd"])
        elif record.get("undone") is not None:
            self.decision, self.tool = "undo", ""
            subject = f"took back {record['undone']}: {', '.join(map(str, record.get('files') or ()))}"
            self.result = counted(record.get("file_count") or 0, "file")
        self.subject = str(subject)[:_MAX_CELL]
        self.key = (self.session, self.agent, record.get("tool_use_id") or (self.tool, self.subject))
        self.was_asked = False
        self.leaked = ""  # the secrets that reached the model
        self.objection: str | None = None  # the decision about the result
        self.actions: list[tuple[str, str, str]] = []  # (rule, plugin, what it did)
        self.shadow: list[str] = []  # what shadowed plugins would have done

    def add(self, record: Record) -> None:
        decision, plugin, answer = record["decision"], record.get("plugin"), record.get("answer")
        rewrite = "rewritten"
        if record.get("replaced") is False:  # the model got the original
            self.leaked = ", ".join(map(str, record.get("leaked") or ()))
            rewrite = "leaked" if self.leaked else "not replaced"
        self.actions += [("", str(rewriter), rewrite) for rewriter in record["rewritten_by"]]
        for note in record.get("shadow", ()):
            self.actions.append(("", note["plugin"], "shadow"))
            self.shadow.append(f"{note['plugin']} {note['text']}"[:_MAX_CELL])
        is_result = record["event"] in _RESULTS
        if is_result:
            self.result = _result(record) + (", not replaced" if rewrite == "not replaced" else "")
        if record.get("halt") and record["event"] in ("Stop", "SubagentStop"):
            self.result = "unfinished"
        if not plugin:
            return
        rule, reason = split_rule(record.get("question") or record.get("reason"), self.subject)
        is_question = decision == "ask" or answer is not None
        if not (is_question and self.was_asked):  # a client may put one question to the hooks twice
            self.actions.append((rule, plugin, "asked" if is_question else _VERBS.get(decision, "invalid")))
        self.was_asked |= is_question
        if is_result and decision != "invalid":
            self.objection = decision
            self.result += f", {plugin} objected"
        else:
            self.decision = decision
            self.by = (rule or plugin) if answer is None else f"person ({rule or plugin})"
            self.reason = reason[:_MAX_CELL]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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


def rows_of(records: Iterable[Record]) -> Iterator[Row]:
    """Join records into rows, in the order in which the calls began."""
    rows: deque[Row] = deque()
    waiting: dict[object, list[Row]] = {}  # some hosts give no id, or one to all the files of a patch
    turns: dict[str, Turn] = {}  # each session's latest
    for record in records:
        row, event = Row(record), record["event"]
        if row.starts_turn:
            turns[row.session] = Turn(row.time, row.subject)
        row.turn = turns.get(row.session)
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
