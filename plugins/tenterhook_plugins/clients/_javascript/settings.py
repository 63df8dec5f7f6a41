"""The one JavaScript file that `install` writes: a heading, a table of commands, and our code."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from importlib.resources import files
from typing import Any, ClassVar, NamedTuple

from tenterhook import TenterhookError
from tenterhook.hosts.install import Entry, Finding, Installer, Listing

from .tools import Json

FILE_NAME = "tenterhook.js"
_MARK = "// Written by `tenterhook install`."
_HEADING = f"{_MARK} You may add variables and flags to the commands. Change nothing else.\n"
_LAYOUT = re.compile(
    r"(?s)//[^\n\r\u2028\u2029]*\n// Checksum of the code: (\w+)\nconst HOOKS = (\{.*?\n\});\n(.*)"
)


class _Script(NamedTuple):
    hooks: dict[str, Json]
    """For each event, its command and its timeout in seconds."""
    code: str


class JavaScriptInstaller(Installer):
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
        hooks |= _the_persons(script) if script else {}
        code = self._code()
        table = json.dumps(hooks, indent=2, sort_keys=True)
        return {path: f"{_HEADING}// Checksum of the code: {_checksum(code)}\nconst HOOKS = {table};\n{code}"}

    def remove(self, path: str) -> dict[str, str | None]:
        if (script := _script_in(path)) is None:
            return {}
        if events := _the_persons(script):
            raise TenterhookError(
                f"{path} is left for you to delete, since its command for {', '.join(events)} does more than "
                "run tenterhook."
            )
        return {path: None}

    def check(self, entries: Sequence[Entry]) -> Iterator[Finding]:
        """The probe tries only the command, so the code that calls it must be the code that we know."""
        for path in dict.fromkeys(entry.path for entry in entries):
            script = _script_in(path)
            if script and script.code.strip() != self._code().strip():
                advice = f"Run `tenterhook install {self.client.name}` again for that file."
                yield Finding("problem", f"The code in {path} is not this version's. {advice}")
            yield from self.obstacles(path)

    def obstacles(self, path: str) -> Iterator[Finding]:
        """What keeps the client from loading this file."""
        raise NotImplementedError

    def probe(self, session_id: str) -> dict[str, Any]:
        return {**super().probe(session_id), "tool_name": "bash"}

    def _code(self) -> str:
        parts = ((__package__, "bridge.js"), self.code)
        return "".join(f"\n{(files(package) / name).read_text(encoding='utf-8')}" for package, name in parts)


def _script_in(path: str) -> _Script | None:
    """None if there is no file of ours. One that was edited is an error, so that nothing is lost."""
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


def _the_persons(script: _Script) -> dict[str, Json]:
    """The hooks that do more than run tenterhook."""
    return {event: hook for event, hook in script.hooks.items() if not Listing(event, (0,), "", hook).is_ours}


def _checksum(code: str) -> str:
    return sha256(code.strip().encode()).hexdigest()[:16]
