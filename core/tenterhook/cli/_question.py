"""Putting a tool call to the person."""

from __future__ import annotations

import difflib
import io
import json
import os
import sys
import termios
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tenterhook import Outcome, ToolError
from tenterhook.agent import _files
from tenterhook.cli._screen import Screen
from tenterhook.files import canonical

QUESTION = "Allow? [y/N] "
_CHOICES = """\
y: yes   n: no   a: yes, and to this same call for the rest of the session
Anything else means no, and the model reads it."""
_ANSWERS = {"y": True, "yes": True, "a": True, "always": True, "n": False, "no": False, "": False}
_LARGEST_DIFF = 1_000_000  # characters; a larger change is shown as the call's input
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def can_ask() -> bool:
    """Only someone who can see the question may answer it: a pipe that says "yes" is not a person."""
    return sys.stdin.isatty() and sys.stderr.isatty()


class Questions:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._approved: set[str] = set()

    def ask(self, outcome: Outcome) -> bool | str:
        """Yes, no, or the person's own words, which mean no."""
        call = json.dumps([outcome.tool_name, outcome.tool_input, outcome.reason], sort_keys=True)
        if call in self._approved:
            return True
        self.show(outcome)
        self._screen.line((_CHOICES, "dim"))
        answer = self._read_answer()
        if answer.lower() in ("a", "always"):
            self._approved.add(call)
        self._screen.busy()
        return _ANSWERS.get(answer.lower(), answer)

    def show(self, outcome: Outcome) -> None:
        screen = self._screen
        screen.idle()
        screen.line()
        lines = list(_describe(outcome.tool_name or "", outcome.tool_input))
        screen.line((f"{outcome.tool_name}", "bold yellow"))
        for text, style in lines:
            screen.line(("  | ", "yellow"), (text, style))
        # Below the call, so that it is in view however long that is.
        if len(lines) > 10:
            screen.line((f"  ({len(lines):,} lines in all)", "yellow"))
        screen.line(
            (f"{outcome.plugin} asks: ", "bold yellow"), (outcome.reason or "").replace("\n", "\n    ")
        )

    def _read_answer(self) -> str:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed earlier is no answer to this
        self._screen.prompt(QUESTION)
        line = b""
        try:
            line = os.read(sys.stdin.fileno(), 4096)  # unbuffered, for the same reason
        finally:
            if not line.endswith(b"\n"):
                self._screen.line()
        return line.decode(errors="replace").strip() if line.endswith(b"\n") else ""


def _describe(tool: str, tool_input: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The whole of what will happen, as (line, style) pairs."""
    if tool == "Bash":
        yield from ((line, "bold") for line in tool_input["command"].split("\n"))
    elif tool in ("Write", "Edit") and (diff := _diff(tool, tool_input)):
        yield from ((line.removesuffix("\n"), _DIFF_STYLES.get(line[0], "")) for line in diff)
    else:
        yield from ((line, "") for line in json.dumps(tool_input, indent=2, ensure_ascii=False).split("\n"))


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()  # splitlines would hide a CR or form feed


def _diff(tool: str, tool_input: dict[str, Any]) -> list[str]:
    # The real path, since a link may lead somewhere that its name does not suggest.
    path = Path(canonical(_files.resolve(os.getcwd(), tool_input["file_path"])))
    try:
        old = _files.current(path) if path.exists() else ""
        new = (_files.written if tool == "Write" else _files.edited)(path, tool_input)
    except (OSError, ToolError):
        return []
    if len(old) + len(new) > _LARGEST_DIFF:
        return []
    before = str(path) if path.exists() else "(a new file)"
    return list(difflib.unified_diff(_lines(old), _lines(new), before, str(path)))
