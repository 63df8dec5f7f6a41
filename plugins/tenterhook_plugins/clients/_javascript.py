"""Serves the clients that run no hook commands, but load JavaScript.

A file of ours calls the command for them. Both ends of the protocol are therefore ours, and
_javascript.js is the other.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any, ClassVar, NamedTuple

from tenterhook import (
    Event,
    Notification,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
    printable,
)
from tenterhook.hosts import Answer, Client
from tenterhook.hosts.install import Entry, Finding, Installer, Listing

from ._common import ATTACHED, FILE_TOOLS, PLUGIN_ONLY_FIELDS, Json, ToolTable, rename_fields, restore_fields

PROTOCOL = 1  # in every reply, so that the bridge takes neither silence nor another program's JSON for a pass
EVENTS: Mapping[str, type[Event]] = {
    kind.__name__: kind
    for kind in (
        SessionStart,
        UserPromptSubmit,
        PreToolUse,
        PostToolUse,
        PostToolUseFailure,
        Stop,
        SessionEnd,
        PreCompact,
        Notification,
    )
}
FILE_NAME = "tenterhook.js"
_MARK = "// Written by `tenterhook install`."
_HEADING = f"{_MARK} You may add variables and flags to the commands. Change nothing else.\n"
_LAYOUT = re.compile(
    r"(?s)//[^\n\r\u2028\u2029]*\n// Checksum of the code: (\w+)\nconst HOOKS = (\{.*?\n\});\n(.*)"
)


class Tools:
    """Translates a client's tools to the calls that plugins know, and back."""

    names: ClassVar[ToolTable]

    def as_ours(self, payload: Json, event: ToolEvent) -> list[ToolEvent]:
        return [self.renamed(event, event.tool_input)]

    def as_theirs(self, payload: Json, tool_input: Json) -> Json:
        _, fields = self.names.get(payload["tool_name"], ("", {}))
        return restore_fields(tool_input, fields)

    def locate(self, tool: str, path: str, cwd: str) -> str:
        """Return the absolute path that the client takes this one for."""
        raise NotImplementedError

    def renamed(self, event: ToolEvent, given: Json) -> ToolEvent:
        """Return the event with this input, under our names for the tool and its fields."""
        if event.tool_name not in self.names:
            return event
        tool, fields = self.names[event.tool_name]
        tool_input = rename_fields(given, fields, PLUGIN_ONLY_FIELDS if tool in FILE_TOOLS else ())
        if tool in ("Grep", "Glob"):
            tool_input.pop("file_path", None)
        for key in ("file_path", "path"):
            if isinstance(path := tool_input.get(key), str) and path:
                tool_input[key] = self.locate(tool, path, event.cwd)
        return event.replace(tool_name=tool, tool_input=tool_input, original_input=tool_input)


class JavaScriptClient(Client):
    """Reads payloads that have our names for events, and the client's for tools and their fields."""

    events = EVENTS
    tools: ClassVar[Tools]

    def read(self, payload: Json, **known: Any) -> list[Event]:
        [event] = super().read(payload, **known, metadata=ATTACHED if payload.get("attached") else {})
        return [*self.tools.as_ours(payload, event)] if isinstance(event, ToolEvent) else [event]

    def veto(self, payload: Json, answer: Answer) -> str | None:
        return None  # it can replace a prompt

    def reply(self, payload: Json, answer: Answer) -> Json:
        event, outcome = answer.event, answer.outcome
        reply: Json = {
            "tenterhook": PROTOCOL,
            "reason": answer.reason,
            "halt": outcome.halt or None,
            "context": answer.context,
            "message": answer.message,
            "output": answer.new_output,
        }
        if isinstance(event, UserPromptSubmit) and outcome.prompt != event.prompt:
            reply["prompt"] = outcome.prompt
        if isinstance(event, PreToolUse) and outcome.decision != "block":
            if answer.new_input is not None:
                reply["input"] = self.tools.as_theirs(payload, answer.new_input)
            if outcome.decision == "ask" and self.can_ask(payload):
                final = payload["tool_input"] if answer.new_input is None else reply["input"]
                reply["question"] = _shown(payload["tool_name"], final)
        if outcome.reason and (outcome.blocked or outcome.halt):
            reply["shown"] = printable(outcome.reason)
        return {key: value for key, value in reply.items() if value is not None}


def _shown(tool: str, tool_input: Json) -> str:
    """Show the whole call as it would run, since one yes covers every event that it stands for."""
    if tool == "bash" and isinstance(command := tool_input.get("command"), str):
        return printable(command)
    return printable(f"{tool} {json.dumps(tool_input, indent=2, ensure_ascii=False)}")


# The one JavaScript file that `install` writes: a heading, a table of commands, and our code.


class _Script(NamedTuple):
    hooks: dict[str, Json]
    """For each event, its command and its timeout in seconds."""
    code: str


class JavaScriptInstaller(Installer):
    """Writes and checks the file that calls tenterhook."""

    code: ClassVar[tuple[str, str]]
    """The package and the name of the client's own part of the file."""

    def entries(self, path: str) -> list[Entry]:
        script = _script_in(path)
        return [
            Entry(path, event, hook["command"], hook["timeout"])
            for event, hook in (script.hooks if script else {}).items()
            if "tenterhook" in hook["command"]
        ]

    def write(self, path: str, entries: Sequence[Entry]) -> dict[str, str | None]:
        script = _script_in(path)
        if script is None and os.path.lexists(path):
            raise TenterhookError(f"{path} is not tenterhook's. Rename it, and install again.")
        hooks = {entry.event: {"command": entry.command, "timeout": entry.timeout} for entry in entries}
        hooks |= _edited_hooks(script) if script else {}
        code = self._code()
        table = json.dumps(hooks, indent=2, sort_keys=True)
        return {path: f"{_HEADING}// Checksum of the code: {_checksum(code)}\nconst HOOKS = {table};\n{code}"}

    def remove(self, path: str) -> dict[str, str | None]:
        if (script := _script_in(path)) is None:
            return {}
        if events := _edited_hooks(script):
            raise TenterhookError(
                f"{path} is left for you to delete, since its command for {', '.join(events)} does more than "
                "run tenterhook."
            )
        return {path: None}

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        """Check that each file's code is the code that we know, since the probe tries only the command."""
        for path in dict.fromkeys(entry.path for entry in entries):
            script = _script_in(path)
            if script and script.code.strip() != self._code().strip():
                advice = f"Run `tenterhook install {self.client.name}` again for that file."
                yield Finding("problem", f"The code in {path} is not this version's. {advice}")
            yield from self.obstacles(path)

    def obstacles(self, path: str) -> Iterator[Finding]:
        """Report what keeps the client from loading this file."""
        raise NotImplementedError

    def probe(self, session_id: str) -> dict[str, Any]:
        return {**super().probe(session_id), "tool_name": "bash"}

    def _code(self) -> str:
        parts = ((__package__, "_javascript.js"), self.code)
        return "".join(f"\n{(files(package) / name).read_text(encoding='utf-8')}" for package, name in parts)


def _script_in(path: str) -> _Script | None:
    """Read our file, or return None if there is none. An edited one is an error, so that nothing is lost."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except OSError as error:
        raise TenterhookError(f"{path} cannot be read: {error.strerror}.") from None
    if not any(line.startswith(_MARK) for line in text.splitlines()):
        return None
    advice = "Move it away, and install again."
    parts = _LAYOUT.fullmatch(text)
    if parts is None or parts[1] != _checksum(parts[3]):
        raise TenterhookError(f"{path} was changed outside its commands, so it is left alone. {advice}")
    try:
        hooks = json.loads(parts[2])
    except (ValueError, RecursionError) as error:
        raise TenterhookError(f"HOOKS in {path} is not valid JSON: {error}. {advice}") from None
    for event, hook in hooks.items():
        match hook:
            case {"command": str(), "timeout": int() | float(), **others} if not others:
                pass
            case _:
                raise TenterhookError(f"HOOKS.{event} in {path} must be a command and a timeout. {advice}")
    return _Script(hooks, parts[3])


def _edited_hooks(script: _Script) -> dict[str, Json]:
    """Pick the hooks that do more than run tenterhook."""
    return {event: hook for event, hook in script.hooks.items() if not Listing(event, (0,), "", hook).is_ours}


def _checksum(code: str) -> str:
    return sha256(code.strip().encode()).hexdigest()[:16]
