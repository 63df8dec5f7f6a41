"""What a hook process is asked: its arguments, and the payload on stdin."""

from __future__ import annotations

import json
import os
from typing import Any

from tenterhook._errors import TenterhookError, sentence, suggest
from tenterhook._events import Event, ResultEvent
from tenterhook._process.handover import DEADLINE_SECONDS, MAX_PAYLOAD_BYTES
from tenterhook.hosts import Answer, Client, client_named, clients
from tenterhook.hosts._find import DEFAULT

PROBE_SESSION = "tenterhook-doctor"
PROBE_REASON = "The probe is blocked, as it should be. Gates: "
_FLAGS = ("--host", "--deadline", "--config", "--enable", "--disable", "--entry", "--client-pid")
_SHALLOW = 20  # levels of a payload that are kept when it is too deep to judge


class UnknownShapeError(TenterhookError):
    """The client does not speak the protocol that it was said to."""


class Options:
    """Parsed by hand: argparse is slow to start, and its exit status for a mistake means "block"."""

    def __init__(self, arguments: list[str]) -> None:
        given: dict[str, list[str]] = {flag: [] for flag in _FLAGS}
        words = iter(arguments)
        for word in words:
            flag, equals, value = word.partition("=")
            if flag not in given:
                raise TenterhookError(f"`tenterhook hook` has no option {flag!r}. {suggest(flag, given)}")
            if not (value := value if equals else next(words, "")) and flag != "--client-pid":
                raise TenterhookError(f"`tenterhook hook {flag}` needs a value.")
            given[flag].append(value)
        self.host = (given["--host"] or [DEFAULT])[-1]
        self.config = given["--config"][-1] if given["--config"] else None
        self.enable, self.disable = given["--enable"], given["--disable"]
        self.deadline = _seconds(given["--deadline"][-1]) if given["--deadline"] else DEADLINE_SECONDS
        self.entry = given["--entry"][-1] if given["--entry"] else None
        self.client_pid = given["--client-pid"][-1] if given["--client-pid"] else None

    @property
    def lateness(self) -> str:
        return (
            f"no answer within the deadline of {self.deadline:g} s "
            f"(`tenterhook install {self.host} --deadline SECONDS` changes it)"
        )


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 0 < float(text) <= 86400):
        raise TenterhookError(f"--deadline takes seconds, above 0 and up to 86400, not {text!r}.")
    return float(text)


class Request:
    """A payload, as our events. There are none if we have no hookspec for it."""

    def __init__(self, options: Options, raw: bytes) -> None:
        self.options, self.raw = options, raw
        self.client = client_named(options.host)
        self.problem: str | None = None
        """Why the plugins cannot be shown this result, which is then withheld."""
        if len(raw) > MAX_PAYLOAD_BYTES:
            raise TenterhookError(f"The hook's payload is over the limit of {MAX_PAYLOAD_BYTES:,} bytes.")
        try:
            self.payload: dict[str, Any] = json.loads(raw)
            if not isinstance(self.payload, dict):
                raise TypeError("it is no JSON object, so it has no hook_event_name.")
            self.client = _sender(self.client, self.payload)
            self.events = self._events()
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"it is not valid JSON: {error}" if isinstance(error, json.JSONDecodeError) else error
            raise UnknownShapeError(
                f"The hook's payload is not what {self.client.name} sends: {cause}"
            ) from None

    def _events(self) -> list[Event]:
        name = self.client.event_name(self.payload)
        if not name or not isinstance(name, str):
            raise ValueError("it has no hook_event_name.")
        if name not in self.client.events:
            letters = "".join(filter(str.isalpha, name.lower()))
            if letters in ("pretooluse", "beforetool"):  # to ignore it would let a tool run
                raise ValueError(f"{name!r} is another client's event. Check the --host option.")
            return []
        project_dir = self.client.project_dir(self.payload, os.environ, os.curdir)
        try:
            events = self.client.read(self.payload, project_dir=project_dir)
        except RecursionError:
            if not issubclass(self.client.events[name], ResultEvent):
                raise
            self.payload, self.problem = _pruned(self.payload, _SHALLOW), "the result is nested too deeply"
            events = self.client.read(self.payload, project_dir=project_dir)
        return [each.replace(dry_run=True) if each.session_id == PROBE_SESSION else each for each in events]

    def failure(self, cause: str) -> bytes:
        """The safe reply, for when the plugins give none."""
        return self.encode(Answer.failed(self.events[0], explain(cause)))

    def encode(self, answer: Answer) -> bytes:
        if (reply := self.client.reply(self.payload, answer)) is None:
            return b""
        # No lone surrogate, even as an escape, and no NaN: a strict parser would drop the verdict with them.
        return json.dumps(reply, ensure_ascii=False, allow_nan=False).encode(errors="replace")


def explain(cause: str) -> str:
    return f"tenterhook failed: {sentence(cause)} The person can run `tenterhook doctor`."


def _sender(named: Client, payload: dict[str, Any]) -> Client:
    """Some clients load another's settings, and so call us in its name."""
    if not named.imitated or named.recognizes(payload):
        return named
    return next((client for client in clients().values() if client.recognizes(payload)), named)


def _pruned(value: Any, levels: int) -> Any:
    if isinstance(value, dict):
        return {key: _pruned(item, levels - 1) for key, item in value.items() if levels}
    return [_pruned(item, levels - 1) for item in value if levels] if isinstance(value, list) else value
