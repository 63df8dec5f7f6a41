"""Turns an event into a masked record, and appends that to a log of bounded size and age."""

import json
import os
import re
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from tenterhook import (
    Event,
    Outcome,
    PostToolUse,
    PostToolUseFailure,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
    data_dir,
)
from tenterhook.files import private_dir, wait_for_lock, write_atomically
from tenterhook_plugins._calls import was_invalid
from tenterhook_plugins._masking import (
    IN_LOG,
    KnownValues,
    Secret,
    compile_patterns,
    find_secrets,
    known_values,
    mask,
)
from tenterhook_plugins._masking.named import kind_of_field

VERSION = 1
MAX_MEGABYTES, MAX_DAYS = 200, 90  # by default
INPUTS = ("original_input", "tool_input")
# Characters kept of one string. Inputs get more, because they are replayed.
MAX_INPUT, MAX_TEXT, _MIN_KEPT = 16_000, 1_000, 200
_MAX_FIELD = 48_000  # after this much of one field, its lists and objects end early
_KEPT_ARGUMENTS = 50  # but a tool's own arguments stay: `file_path` may come after a long `edits`
_MAX_DEPTH = 30
_MAX_UNDONE_FILES = 20
_MAX_ECHOES, _MIN_ECHO_LENGTH = 20, 6

_NAME_KEYS = ("name", "Name", "key", "Key")
_UNMASKED_FIELDS = ("time", "decision", "was", "marks")  # no pattern of the user's may garble these
SESSION_FIELDS = ("session_id", "agent_id", "agent_type", "host", "cwd", "project_dir", "permission_mode")
_CALL_FIELDS = ("tool_name", "tool_use_id", *INPUTS)
# By kind of event, since a plugin's own event may use any of these names for something else.
_RESULT_FIELDS: dict[type[Event], tuple[str, ...]] = {
    PostToolUse: ("duration_ms", "output_size", "output"),
    PostToolUseFailure: ("duration_ms", "error_type", "output_size", "output"),
}

_NAMING_FIELDS = (*SESSION_FIELDS, "tool_name", "plugin")  # not searched for known values

_PARTS = 10  # a full log has about this many, and loses one at a time
LOCK_WAIT_SECONDS = 2.0
_DAY = 86400
_PART_SUFFIX = ".part-"


def secret_patterns(event: Event) -> list[str]:
    return [pattern for offer in event.hook.secret_patterns() for pattern in offer]


def shadow_notes(outcome: Outcome) -> list[dict[str, str]]:
    """List what shadowed plugins would have done."""
    return [{"plugin": note.plugin, "text": note} for note in outcome.notes if note.kind == "shadow"]


def line_for(event: Event) -> bytes:
    """Return an event's line of the log. Every field is masked, and only then shortened."""
    outcome = event.outcome
    names = (*SESSION_FIELDS, *_CALL_FIELDS) if isinstance(event, ToolEvent) else SESSION_FIELDS
    fields = {name: getattr(event, name) for name in names}
    if event.metadata:
        fields["metadata"] = event.metadata
    fields.update(decision=outcome.decision, plugin=outcome.plugin, reason=outcome.reason)
    if was_invalid(event) and not outcome.plugin:
        fields.update(decision="invalid", plugin="tenterhook")
    fields.update(
        answer=outcome.answer,
        halt=outcome.halt,
        rewritten_by=[note.plugin for note in outcome.notes if note.kind == "rewrite"],
        errors=list(outcome.errors),
    )
    if shadow := shadow_notes(outcome):
        fields["shadow"] = shadow
    if outcome.answer is False:  # the reason then says only that the person refused
        fields["question"] = next(
            (note for note in outcome.notes if note.kind == "ask" and note.plugin == outcome.plugin), None
        )
    if isinstance(event, UserPromptSubmit):
        if outcome.blocked:  # any other is in the conversation
            fields["prompt"] = event.prompt
        elif event.source == "user":
            fields["first_line"] = event.prompt.strip()  # cut once it is masked, as a secret may span lines
    for kind, result_fields in _RESULT_FIELDS.items():
        if isinstance(event, kind):
            fields.update({name: getattr(event, name) for name in result_fields})
    if isinstance(event, PostToolUse | PostToolUseFailure) and not event.replaceable:
        fields.update(_leak_fields(event))
    cleaned = Cleaner(secret_patterns(event), known_values(event.project_dir, event.checkout)).clean(fields)
    if "first_line" in cleaned:
        cleaned["first_line"] = re.split("[\r\n]", cleaned["first_line"])[0][:_MIN_KEPT]
    return _line(event.hook_event_name, cleaned)


def undo_log() -> str:
    """Return the log of undos. It is apart because `undo` reads no config, and so cannot find the other."""
    return os.path.join(data_dir(), "undos.jsonl")


def record_undo(session: str, root: str, undone: str, files: list[str]) -> None:
    """Note that a call or turn of a session was taken back."""
    fields = dict.fromkeys(SESSION_FIELDS) | {
        "session_id": session,
        "host": "tenterhook",
        "cwd": root,
        "project_dir": root,
        "permission_mode": "default",
        "decision": "pass",
        **dict.fromkeys(("plugin", "reason", "answer")),
        "halt": False,
        "rewritten_by": [],
        "errors": [],
        "undone": undone,
        "file_count": len(files),
        "files": files[:_MAX_UNDONE_FILES],
    }
    append(
        undo_log(),
        _line("Undo", Cleaner(known=known_values(root)).clean(fields)),
        MAX_MEGABYTES * 1e6,
        MAX_DAYS,
    )


def forget_undos(root: str) -> None:
    """Delete the records of a checkout's undos."""
    masked = Cleaner(known=known_values(root)).clean({"project_dir": root})["project_dir"]
    marks = [b'"project_dir": ' + _encoded(spelling) for spelling in (root, masked)]
    try:
        _drop_lines(undo_log(), marks)
        for part in older_parts(undo_log()):
            _drop_lines(part, marks)
    except OSError as error:
        raise TenterhookError(f"cannot rewrite {undo_log()}: {error.strerror}") from None


def _drop_lines(path: str, marks: list[bytes]) -> None:
    """Rewrite a log without the lines that hold a mark. It keeps its age, by which it expires."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        wait_for_lock(file.fileno(), LOCK_WAIT_SECONDS)
        status = os.fstat(file.fileno())
        if _is_at(path, status):  # otherwise it has just become a part
            kept = [line for line in file if not any(mark in line for mark in marks)]
            write_atomically(path, b"".join(kept))
            os.utime(path, (status.st_atime, status.st_mtime))


def _line(event_name: str, fields: dict[str, Any]) -> bytes:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    record = {"version": VERSION, "time": now, "event": event_name, **fields}
    return _encoded(record) + b"\n"


def _encoded(value: object) -> bytes:
    # The escape for a lone surrogate happens to be JSON's too.
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _leak_fields(event: PostToolUse | PostToolUseFailure) -> dict[str, Any]:
    """Mark a rewrite that the client cannot apply. The log must neither keep secrets nor show them masked."""
    outcome = event.outcome
    is_withheld = outcome.errors and event.output.startswith("[Output withheld")
    if not (is_withheld or any(note.kind == "rewrite" for note in outcome.notes)):
        return {}
    output = event.output.replace("[REDACTED:", "[LEAKED:")
    return {"output": output, "replaced": False, "leaked": list(outcome.secrets)}


def _label(container: object, key: str) -> str:
    """Return an item's name. In {"name": "DB_PASSWORD", "value": ...} the value goes by that name."""
    if isinstance(container, Mapping) and key.lower() == "value":
        return next((str(container[each]) for each in _NAME_KEYS if each in container), key)
    return key


class Cleaner:
    """Makes one record's fields fit to keep, and notes which of them it masked or shortened."""

    def __init__(self, patterns: Iterable[str] = (), known: KnownValues | None = None) -> None:
        self._patterns, self._known = compile_patterns(patterns), known
        self._echoes: set[str] = set()  # secrets from the input, which a reason or output may repeat bare
        self._changes: dict[str, dict[str, None]] = {"masked": {}, "shortened": {}}
        self._field, self._room = "", 0

    def clean(self, fields: dict[str, Any]) -> dict[str, Any]:
        cleaned: dict[str, Any] = {}
        for name, value in fields.items():
            self._field, self._room = name, _MAX_FIELD
            if name == "tool_input" and value == fields.get("original_input"):
                cleaned[name] = cleaned["original_input"]
                for changed in self._changes.values():
                    if "original_input" in changed:
                        changed[name] = None
            else:
                cleaned[name] = value if name in _UNMASKED_FIELDS else self._value(value, "", 0)
        return {**cleaned, **{change: list(names) for change, names in self._changes.items()}}

    def _note(self, change: str) -> None:
        self._changes[change][self._field] = None

    def _value(self, value: object, key: str, depth: int) -> Any:
        self._room -= 8
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, Mapping | list | tuple):
            return self._container(value, key, depth)
        text = str(value)
        if key and (kind := kind_of_field(key, text)):
            return self._shorten(self._mask(text, [Secret(0, len(text), kind, "guess")]))
        cleaned = self._text(text)
        is_number = isinstance(value, int | float) and abs(value) < float("inf")
        return value if is_number and (cleaned == text or not depth) else cleaned

    def _container(self, value: Mapping[Any, Any] | list[Any] | tuple[Any, ...], key: str, depth: int) -> Any:
        is_object = isinstance(value, Mapping)
        kept: list[tuple[str, Any]] = []
        for name, item in value.items() if isinstance(value, Mapping) else ((key, item) for item in value):
            if depth > _MAX_DEPTH or (self._room < 0 and (depth or len(kept) >= _KEPT_ARGUMENTS)):
                self._note("shortened")
                break
            label = _label(value, str(name))
            kept.append((self._text(str(name)) if is_object else "", self._value(item, label, depth + 1)))
        if not is_object:
            return [item for _, item in kept]
        cleaned: dict[str, Any] = {}
        for name, item in kept:  # two masked keys may have become alike
            cleaned[f"{name}#{len(cleaned)}" if name in cleaned else name] = item
        return cleaned

    def _text(self, text: str) -> str:
        patterns = self._patterns
        if self._field in _NAMING_FIELDS:
            return self._shorten(self._mask(text, find_secrets(text, patterns)))
        if self._field in ("reason", "question", "errors", "shadow", "output"):
            patterns = patterns + [re.compile(re.escape(echo)) for echo in self._echoes if echo in text]
        return self._shorten(self._mask(text, find_secrets(text, patterns, self._known)))

    def _mask(self, text: str, secrets: list[Secret]) -> str:
        for start, end, _, _ in secrets:
            self._note("masked")
            if _MIN_ECHO_LENGTH <= end - start <= _MIN_KEPT and len(self._echoes) < _MAX_ECHOES:
                self._echoes.add(text[start:end])
        return mask(text, secrets, IN_LOG)

    def _shorten(self, text: str) -> str:
        limit = max(_MIN_KEPT, min(self._room, MAX_INPUT if self._field in INPUTS else MAX_TEXT))
        if len(text) > limit:
            self._note("shortened")
            half = limit // 2
            text = f"{text[:half]}[... {len(text) - 2 * half} characters left out ...]{text[-half:]}"
        self._room -= len(text)
        return text


# The log on disk: one file that processes append to, and its older parts beside it


def append(path: str, line: bytes, max_bytes: float, max_days: float) -> None:
    try:
        while not _try_append(path, line, max_bytes, max_days):
            pass
    except OSError as error:
        raise TenterhookError(f"cannot write {path}: {error.strerror}, so a record is missing") from None


def older_parts(path: str) -> list[str]:
    """List the files that the log has been rotated into, oldest first."""
    folder, prefix = os.path.split(path + _PART_SUFFIX)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    numbers = [name[len(prefix) :] for name in names if name.startswith(prefix)]
    return [path + _PART_SUFFIX + number for number in sorted(filter(str.isdecimal, numbers), key=int)]


def _try_append(path: str, line: bytes, max_bytes: float, max_days: float) -> bool:
    """Append a line. Return False, with nothing written, if we or another process rotated the file."""
    private_dir(os.path.dirname(path))
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
    try:
        # A suspended holder must not stall every agent. Unlocked, one O_APPEND write still lands whole.
        locked = wait_for_lock(descriptor, LOCK_WAIT_SECONDS)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "Not a regular file")
        if not _is_at(path, status):
            return False
        if status.st_size:
            is_full = status.st_size + len(line) > max_bytes / _PARTS
            is_stale = status.st_mtime // _DAY < time.time() // _DAY and max_days != float("inf")
            if locked and (is_full or is_stale):
                _rotate(path, status, max_bytes - max(max_bytes / _PARTS, len(line)), max_days)
                return False
            if os.pread(descriptor, 1, status.st_size - 1) != b"\n":
                line = b"\n" + line  # a writer died in mid-line
        while line:
            line = line[os.write(descriptor, line) :]
        return True
    finally:
        os.close(descriptor)


def _is_at(path: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), status)
    except FileNotFoundError:
        return False


def _rotate(path: str, status: os.stat_result, room: float, max_days: float) -> None:
    """Make the file the newest part, and drop the parts that are too old or don't fit in `room`."""
    parts = older_parts(path)
    number = int(parts[-1].rpartition(_PART_SUFFIX)[2]) + 1 if parts else 1
    oldest = time.time() - max_days * _DAY
    room -= status.st_size
    for part in reversed(parts):
        part_status = os.stat(part)
        room -= part_status.st_size
        if room < 0 or part_status.st_mtime < oldest:
            os.unlink(part)
    # Last, because others can start a new file, with a lock of its own, as soon as this one has gone.
    if status.st_mtime < oldest:
        os.unlink(path)
    else:
        os.rename(path, f"{path}{_PART_SUFFIX}{number:06}")
