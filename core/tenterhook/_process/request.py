"""Reads what the hook command is asked, from its flags and its payload, and encodes the reply."""

import argparse
import json
import math
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

from tenterhook._errors import TenterhookError, sentence, suggest
from tenterhook._events import Event, ResultEvent
from tenterhook._process.handover import DEADLINE_SECONDS, parse_deadline
from tenterhook.hosts import Answer, Client, ExitReply, client_named, clients
from tenterhook.hosts._find import DEFAULT

PROBE_SESSION = "tenterhook-doctor"
PROBE_REASON = "The probe is blocked, as it should be. Gates: "
MAX_PAYLOAD_BYTES = 32_000_000
PLACEHOLDER = os.urandom(16).hex()
"""Stands for the cause in a fallback reply, since only the relay will know it."""

_FLAGS = ("--host", "--deadline", "--config", "--enable", "--disable", "--entry", "--client-pid")
# What is kept of a result that cannot be judged: enough for a reply in the same shape.
_MAX_OUTLINE_DEPTH, _MAX_OUTLINE_ITEMS, _MAX_OUTLINE_TEXT = 20, 100, 5000
_STRING_OR_BRACKET = re.compile(r'"(?>[^"\\]++|\\.)*+"|[\[\]{}]')


class UnreadablePayloadError(TenterhookError):
    """The client does not speak the protocol that it was said to."""


class Reply(NamedTuple):
    """How the hook command ends."""

    status: int = 0
    stdout: bytes = b""
    stderr: bytes = b""


class HookFlags(NamedTuple):
    """The flags of `tenterhook hook`."""

    host: str
    entry: str
    client_pid: int
    """It is 0 if the entry names no client."""
    deadline: float
    long_timeout: bool
    """Set by the launcher, whose entries have the client wait long before a tool too."""
    config: str | None
    enable: tuple[str, ...]
    disable: tuple[str, ...]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TenterhookError(f"`tenterhook hook` was given a wrong {message}.")


def parse_options(arguments: Sequence[str]) -> HookFlags:
    """Parse the flags. A mistake raises TenterhookError, since argparse's exit status means "block"."""
    return _parse_options(tuple(arguments))


@lru_cache(maxsize=16)  # an entry sends the same flags with every event
def _parse_options(arguments: tuple[str, ...]) -> HookFlags:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--host", type=_not_empty, default=DEFAULT)
    parser.add_argument("--entry", type=_not_empty, default="user")
    parser.add_argument("--client-pid", default="")
    parser.add_argument("--deadline", type=_seconds, default=DEADLINE_SECONDS)
    parser.add_argument("--long-timeout", action="store_true")
    parser.add_argument("--config", type=_not_empty)
    parser.add_argument("--enable", type=_not_empty, action="append", default=[])
    parser.add_argument("--disable", type=_not_empty, action="append", default=[])
    given, unknown = parser.parse_known_args(arguments)
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise TenterhookError(f"`tenterhook hook` has no option {flag!r}. {suggest(flag, _FLAGS)}")
    return HookFlags(
        host=given.host,
        entry=given.entry,
        client_pid=int(given.client_pid) if given.client_pid.isdecimal() else 0,
        deadline=given.deadline,
        long_timeout=given.long_timeout,
        config=given.config,
        enable=tuple(given.enable),
        disable=tuple(given.disable),
    )


def _not_empty(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it needs a value")
    return text


def _seconds(text: str) -> float:
    if (seconds := parse_deadline(text)) is None:
        raise argparse.ArgumentTypeError(f"it takes seconds, above 0 and up to 86400, not {text!r}")
    return seconds


class Request:
    """A payload, as our events. There are none if we have no hookspec for it."""

    def __init__(self, options: HookFlags, raw: bytes) -> None:
        self.options, self.raw = options, raw
        self.client = client_named(options.host)
        self.problem: str | None = None
        """Why the plugins cannot be shown this result, which is then withheld."""
        text = raw.decode("utf-8-sig", errors="replace")
        try:
            if len(raw) > MAX_PAYLOAD_BYTES:
                self._read_outline(text, f"over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
                return
            try:
                self._read(_decode(text))
            except RecursionError:
                self._read_outline(text, "nested too deeply")
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            cause = f"it is not valid JSON: {error}" if isinstance(error, json.JSONDecodeError) else error
            raise UnreadablePayloadError(
                f"The hook's payload is not what {self.client.name} sends: {cause}"
            ) from None

    def failed(self, cause: str) -> Answer:
        """Make the safe answer, for when the plugins give none."""
        text = f"tenterhook failed: {sentence(cause)} The person can run `tenterhook doctor`."
        return Answer.failed(self.events[0], text)

    def encode(self, answer: Answer) -> Reply:
        # No lone surrogate, even as an escape, and no NaN: a strict parser would drop the verdict with them.
        reply = self.client.reply(self.payload, answer)
        if reply is None:
            return Reply()
        if isinstance(reply, ExitReply):
            stdout, stderr = (text.encode(errors="replace") for text in (reply.stdout, reply.stderr))
            return Reply(reply.status, stdout, stderr)
        return Reply(0, json.dumps(reply, ensure_ascii=False, allow_nan=False).encode(errors="replace"))

    def _read(self, payload: Any) -> None:
        if not isinstance(payload, dict):
            raise TypeError("it is no JSON object, so it has no hook_event_name.")
        self.payload: dict[str, Any] = payload
        self.client = _sender(self.client, payload)
        self.events = self._read_events()
        # Made here, so that a payload counts as read only if it can be answered.
        self.fallback = self.encode(self.failed(PLACEHOLDER)) if self.events else Reply()

    def _read_outline(self, text: str, problem: str) -> None:
        """Read enough of a result to withhold it. Refuse any other event, which the relay then blocks."""
        try:
            try:
                payload = _decode(text)
            except RecursionError:
                payload = _decode(_without_deep_values(text))
            self._read(_outline(payload, _MAX_OUTLINE_DEPTH))
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise TenterhookError(f"The hook's payload is {problem}.") from None
        if not all(isinstance(event, ResultEvent) for event in self.events):
            raise TenterhookError(f"The hook's payload is {problem}.")
        self.problem = f"the result is {problem}"

    def _read_events(self) -> list[Event]:
        name = self.client.event_name(self.payload)
        if not name or not isinstance(name, str):
            raise ValueError("it has no hook_event_name.")
        if name not in self.client.events:
            letters = "".join(filter(str.isalpha, name.lower()))
            if letters in ("pretooluse", "beforetool"):  # to ignore it would let a tool run
                raise ValueError(f"{name!r} is another client's event. Check the --host option.")
            return []
        project_dir = self.client.project_dir(self.payload, os.environ, os.curdir)
        events = self.client.read(self.payload, project_dir=project_dir)
        return [each.replace(dry_run=True) if each.session_id == PROBE_SESSION else each for each in events]


def _sender(named: Client, payload: dict[str, Any]) -> Client:
    """Return the client that sent a payload. Some load another's settings, and so call us in its name."""
    if not named.imitated or named.recognizes(payload):
        return named
    return next((client for client in clients().values() if client.recognizes(payload)), named)


def _decode(text: str) -> Any:
    """Parse JSON. A number that Python cannot hold, or could not write back, is kept as text."""
    return json.loads(text, parse_int=_integer, parse_float=_float, parse_constant=str)


def _integer(text: str) -> int | str:
    try:
        return int(text)
    except ValueError:
        return text


def _float(text: str) -> float | str:
    number = float(text)
    return number if math.isfinite(number) else text


def _without_deep_values(text: str) -> str:
    """Empty the arrays and objects that lie too deep for `json` to parse."""
    kept, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _MAX_OUTLINE_DEPTH:
                kept.append(text[start : token.end()])
        elif token[0] in ("]", "}"):
            if depth == _MAX_OUTLINE_DEPTH:
                start = token.start()
            depth -= 1
    return "".join([*kept, text[start:]])


def _outline(value: Any, depth: int) -> Any:
    """Return a value with its texts, lists and nesting cut short."""
    if isinstance(value, str):
        return value[:_MAX_OUTLINE_TEXT]
    if isinstance(value, list):
        items = value[:_MAX_OUTLINE_ITEMS] if depth else []
        return [_outline(item, depth - 1) for item in items]
    if isinstance(value, dict):
        keys = list(value)[:_MAX_OUTLINE_ITEMS] if depth else []
        return {key[:_MAX_OUTLINE_TEXT]: _outline(value[key], depth - 1) for key in keys}
    return value
