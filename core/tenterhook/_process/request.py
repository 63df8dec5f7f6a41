"""What a hook process is asked: its arguments, and the payload on stdin."""

from __future__ import annotations

import json
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

from tenterhook._errors import TenterhookError, suggest
from tenterhook._model.events import Event
from tenterhook._model.outcome import Outcome

if TYPE_CHECKING:
    from tenterhook._hooks import Hooks

HOSTS = ("claude-code", "codex", "gemini")
MAX_PAYLOAD_BYTES = 32_000_000
DEADLINE_SECONDS = 50.0
PROBE_SESSION = "tenterhook-doctor"
PROBE_REASON = "The probe is blocked, as it should be. Gates: "


class UnknownShapeError(TenterhookError):
    """The client does not speak the dialect that it was said to."""


class Dialect(Protocol):
    """What each client's module has."""

    EVENTS: dict[str, type[Event]]

    def project_dir(self) -> str | None: ...
    def events(self, payload: Mapping[str, Any], **known: Any) -> list[Event]: ...
    def dispatch(self, hooks: Hooks, event: Event) -> Outcome: ...
    def reply(self, payload: Mapping[str, Any], event: Event, outcome: Outcome) -> dict[str, Any]: ...


def dialect_of(host: str) -> Dialect:
    return cast(Dialect, import_module(f"tenterhook.hosts.{host.replace('-', '_')}"))


class Options:
    """Parsed by hand: argparse is slow to start, and its exit status for a mistake means "block"."""

    def __init__(self, arguments: list[str]) -> None:
        given: dict[str, list[str]] = {
            flag: [] for flag in ("--host", "--deadline", "--config", "--enable", "--disable")
        }
        words = iter(arguments)
        for word in words:
            flag, equals, value = word.partition("=")
            if flag not in given:
                raise TenterhookError(f"`tenterhook hook` has no option {flag!r}. {suggest(flag, given)}")
            if not (value := value if equals else next(words, "")):
                raise TenterhookError(f"`tenterhook hook {flag}` needs a value.")
            given[flag].append(value)
        self.host = (given["--host"] or [HOSTS[0]])[-1]
        self.config = given["--config"][-1] if given["--config"] else None
        self.enable, self.disable = given["--enable"], given["--disable"]
        self.deadline = _seconds(given["--deadline"][-1]) if given["--deadline"] else DEADLINE_SECONDS
        if self.host not in HOSTS:
            raise TenterhookError(f"There is no host {self.host!r}. {suggest(self.host, HOSTS)}")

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
        self.options, self.dialect = options, dialect_of(options.host)
        if len(raw) > MAX_PAYLOAD_BYTES:
            raise TenterhookError(f"The hook's payload is over the limit of {MAX_PAYLOAD_BYTES:,} bytes.")
        try:
            self.payload: dict[str, Any] = json.loads(raw)
            self.events = self._events()
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"it is not valid JSON: {error}" if isinstance(error, json.JSONDecodeError) else error
            raise UnknownShapeError(f"The hook's payload is not what {options.host} sends: {cause}") from None

    def _events(self) -> list[Event]:
        name = self.payload.get("hook_event_name") if isinstance(self.payload, dict) else None
        if not name or not isinstance(name, str):
            raise ValueError("it has no hook_event_name.")
        if name in self.dialect.EVENTS:
            is_probe = self.payload.get("session_id") == PROBE_SESSION
            return self.dialect.events(self.payload, project_dir=self.dialect.project_dir(), dry_run=is_probe)
        letters = "".join(filter(str.isalpha, name.lower()))
        if letters in ("pretooluse", "beforetool"):  # to ignore it would let a tool run
            raise ValueError(f"{name!r} is another client's event. Check the --host option.")
        return []

    def encode(self, reply: dict[str, Any]) -> bytes:
        if not reply and self.options.host != "gemini":  # which would take stderr for the reply
            return b""
        # No lone surrogate, even as an escape, and no NaN: a strict parser would drop the verdict with them.
        return json.dumps(reply, ensure_ascii=False, allow_nan=False).encode(errors="replace")
