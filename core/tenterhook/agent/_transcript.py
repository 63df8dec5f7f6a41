"""A session's conversation, and the JSONL file that it can be rebuilt from."""

import fcntl
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Any

from tenterhook import TenterhookError, data_dir
from tenterhook.files import private_dir

Json = dict[str, Any]

VERSION = 1
_RECORD_TYPES = ("session", "setup", "user", "assistant")
_NOT_RUN = "Not run: the turn was interrupted before this call."
_RECALLED_SESSIONS = 20
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)
THINKING = ("thinking", "redacted_thinking")


def scrub(value: Any) -> Any:
    """Copy a JSON value with lone surrogates spelt out, since they cannot be sent or stored."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    return [scrub(item) for item in value] if isinstance(value, list) else value


def folder() -> Path:
    return Path(data_dir(), "transcripts")


class Transcript:
    """The messages so far, which only ever grow. Each change is a record, written before work goes on."""

    def __init__(
        self, resume: str | None, emit: Callable[[Json], object], warn: Callable[[str], None]
    ) -> None:
        self.session_id = resume or str(uuid.uuid4())
        self.path = folder() / f"{self.session_id}.jsonl"
        self.messages: list[Json] = []
        self.unanswered: list[str] = []
        """The ids of the calls that have no result yet, in order."""
        self._emit, self._warn = emit, warn
        self._file: FileIO | None = None
        self._digest = ""
        self._unsent = False
        if resume and not (re.fullmatch(r"[\w-]{1,64}", resume) and self.path.is_file()):
            raise TenterhookError(f"There is no session {resume!r} in {folder()}.")
        try:
            self._open()
        except TenterhookError:
            self.close()
            raise
        except OSError as error:
            if resume:
                self.close()
                raise TenterhookError(f"Cannot resume from {self.path}: {error.strerror}.") from error
            self._give_up(error)

    def start(self, cwd: str) -> None:
        self._add({"type": "session", "version": VERSION, "session_id": self.session_id, "cwd": cwd})

    def set_up(self, model: str, digest: str) -> None:
        self._add({"type": "setup", "model": model, "digest": digest})

    def add_text(self, source: str, *texts: str) -> None:
        self._add_user(source, [{"type": "text", "text": text} for text in texts if text.strip()])

    def add_result(self, call_id: str, text: str, is_error: bool) -> None:
        content = text if text.strip() else "(no output)"
        result = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        self._add_user("tool", [{**result, "is_error": True} if is_error else result])

    def add_reply(self, content: list[Json], stop_reason: str, usage: Json, *, hide_thinking: bool) -> None:
        """Hidden thinking is in no record. It stays in `messages`, since the API wants it back."""
        shown = [block for block in content if not (hide_thinking and block["type"] in THINKING)]
        message = {"role": "assistant", "content": shown}
        self._add({"type": "assistant", "message": message, "stop_reason": stop_reason, "usage": usage})
        if len(shown) < len(content):
            self.messages[-1]["content"] = scrub(content)

    def close_calls(self, first: str = _NOT_RUN) -> None:
        """Answer every open call with an error, as the API demands before anything else is said."""
        for index, call_id in enumerate(self.unanswered.copy()):
            self.add_result(call_id, _NOT_RUN if index else first, is_error=True)

    def to_send(self) -> list[Json]:
        self._unsent = False
        return self.messages

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _add_user(self, source: str, blocks: list[Json]) -> None:
        message = {"role": "user", "content": blocks}
        self._add({"type": "user", "source": source, "message": message, "joins": self._unsent})

    def _add(self, record: Json) -> None:
        record = scrub({**record, "timestamp": datetime.now(UTC).isoformat(timespec="milliseconds")})
        line = (json.dumps(record, ensure_ascii=False) + "\n").encode()
        try:
            while self._file and line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._give_up(error)
        self._apply(record)
        self._emit(record)

    def _apply(self, record: Json) -> None:
        if record["type"] == "session" and record["version"] != VERSION:
            raise TenterhookError(
                f"{self.path} has version {record['version']!r}. Upgrade tenterhook to read it."
            )
        if record["type"] == "setup" and record["digest"] != self._digest:
            # The API refuses thinking that was done under another system prompt or other tools.
            self._digest = record["digest"]
            for message in self.messages:
                message["content"] = [block for block in message["content"] if block["type"] not in THINKING]
        elif record["type"] in ("user", "assistant"):
            blocks = record["message"]["content"]
            if record.get("joins"):
                self.messages[-1]["content"] += blocks
            else:
                self.messages.append({"role": record["type"], "content": list(blocks)})
            self._unsent = record["type"] == "user"
            for block in blocks:
                if block["type"] == "tool_use":
                    self.unanswered.append(block["id"])
                elif block["type"] == "tool_result":
                    self.unanswered.remove(block["tool_use_id"])

    def _open(self) -> None:
        private_dir(str(self.path.parent))
        self._file = FileIO(self.path, "a+", opener=lambda path, flags: os.open(path, flags, 0o600))
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TenterhookError(f"Session {self.session_id} is open in another process.") from None
        self._replay(self._file, self.path.read_bytes())

    def _replay(self, file: FileIO, data: bytes) -> None:
        for number, line in enumerate(data.splitlines(keepends=True), 1):
            is_whole = line.endswith((b"\n", b"\r"))
            try:
                if line.strip():
                    record = json.loads(line)
                    if record["type"] not in (_RECORD_TYPES if number > 1 else ["session"]):
                        raise ValueError(f"a record of type {record['type']!r} does not belong there")
                    self._apply(record)
            except (ValueError, LookupError, TypeError) as error:
                if is_whole:
                    raise TenterhookError(f"{self.path} is damaged at line {number}: {error}") from error
                file.truncate(len(data) - len(line))  # the writer died in mid-line
            else:
                if not is_whole:
                    file.write(b"\n")
        # Results for the open calls join those already there. Anything else may have been sent.
        self._unsent = self._unsent and bool(self.unanswered)

    def _give_up(self, error: OSError) -> None:
        self.close()  # a file with a gap in it could not be resumed
        self._warn(f"Cannot write {self.path}: {error.strerror}. The session goes on unsaved.")


def latest_session(cwd: str) -> str:
    """Return the id of the conversation most recently held in `cwd`."""
    for path in reversed(_oldest_first()):
        with suppress(*_UNREADABLE), path.open("rb") as file:
            if json.loads(file.readline())["cwd"] == cwd and any(_prompts(path)):
                return path.stem
    raise TenterhookError(f"There is no earlier session in {cwd} to continue.")


def recent_prompts() -> list[str]:
    """List recent prompts, oldest first. Transcripts never hold a prompt that a hook rejected."""
    return [prompt for path in _oldest_first()[-_RECALLED_SESSIONS:] for prompt in _prompts(path)]


def _oldest_first() -> list[Path]:
    try:
        return sorted(folder().glob("*.jsonl"), key=os.path.getmtime)
    except OSError:
        return []


def _prompts(path: Path) -> Iterator[str]:
    with suppress(*_UNREADABLE), path.open("rb") as file:
        for line in file:
            if b'"prompt"' in line and (record := json.loads(line)).get("source") == "prompt":
                yield record["message"]["content"][0]["text"]
