"""Shows the person what the agent does, and puts its questions to them.

Nobody's text is ever read as markup or escape codes.
"""

import difflib
import io
import json
import os
import sys
import termios
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from tenterhook import Hooks, Note, Outcome, ToolError, printable
from tenterhook._hooks import engine_of
from tenterhook.agent import Result, _files
from tenterhook.agent._model import INPUT_COUNTERS
from tenterhook.files import canonical

_PREVIEW_LINES = 3
_ERROR_WIDTH = 500
_PROGRESS = ("request", "text", "working", "usage", "tool")

QUESTION = "Allow? [y/N] "
_CHOICES = """\
y: yes   n: no   a: yes, and to this same call for the rest of the session
Anything else means no, and the model reads it."""
_ANSWERS = {"y": True, "yes": True, "a": True, "always": True, "n": False, "no": False, "": False}
_MAX_DIFF = 1_000_000  # characters; a larger change is shown as the call's input
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def is_plain() -> bool:
    """Say whether the person wants neither colour nor animation."""
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


class Screen:
    """Writes the model's answers to `answers`, and everything else to `notes`, which is stderr by default.

    With `stream`, all of the model's text goes to `answers` as it comes. Without, that gets only the
    final answer, so that a pipe never holds a remark made on the way or half of a failed reply.
    """

    def __init__(self, hooks: Hooks, answers: TextIO, notes: TextIO | None = None, *, stream: bool) -> None:
        notes = notes or sys.stderr
        self._hooks, self._answers, self._stream = hooks, answers, stream
        self._animated = notes.isatty() and not is_plain()
        self._console = Console(
            file=notes, force_terminal=self._animated, color_system="auto" if self._animated else None
        )
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line", style="cyan")
        self._live: Live | None = None
        self._activity, self._since = "", 0.0
        self._mid_line = False
        self._tokens: Counter[str] = Counter()

    def line(self, *parts: str | tuple[str, str]) -> None:
        """Show one line, made of plain strings and (text, style) pairs."""
        self._end_line()
        pairs = [(part, "") if isinstance(part, str) else part for part in parts]
        text = Text.assemble(*((printable(text), style) for text, style in pairs))
        self._console.print(text, soft_wrap=True)

    def prompt(self, text: str) -> None:
        self._console.print(Text(text, "bold"), end="", soft_wrap=True)

    def notify(self, note: Note) -> None:
        style = "red" if note.kind == "error" else ""
        # Indented, later lines cannot pass for another plugin's.
        self.line((f"[{note.plugin}] ", style or "cyan"), (note.rstrip().replace("\n", "\n    "), style))

    def on_event(self, event: dict[str, Any]) -> None:
        """Show one of the agent's events."""
        match event:
            case {"type": "text", "text": text} if self._stream:
                self._write(text)
            case {"type": "request" | "working"}:
                self.busy("waiting for the model")
            case {"type": "tool", "name": name}:
                self.busy(f"running {name}")
            case {"type": "usage"}:
                self._tokens.update({key: event.get(key, 0) for key in (*INPUT_COUNTERS, "output_tokens")})
                self.busy("working")
            case {"type": "assistant", "stop_reason": "tool_use", "message": message} if not self._stream:
                for block in message["content"]:
                    if block["type"] == "text":
                        self.line(block["text"].strip())
            case {"type": "user", "source": "tool", "message": {"content": [result]}}:
                self._show_result(result["content"], result.get("is_error", False))
            case {"type": "user", "source": "stop", "message": {"content": [reason, *_]}}:
                self.notify(Note(f"sent back to work: {reason['text']}", "notice", "stop"))

    def finish(self, result: Result) -> None:
        self.idle()
        if not self._stream and result.text:
            self._write(result.text)
            self._end_line()
        if result.reason:
            self.stopped(result.reason)

    def stopped(self, reason: str) -> None:
        self.idle()
        self.line(("Not finished: ", "bold red"), reason)

    def show_tokens(self) -> None:
        if tokens := self._tokens:
            read, cached = sum(tokens[key] for key in INPUT_COUNTERS), tokens["cache_read_input_tokens"]
            usage = f"{read:,} tokens in ({cached:,} cached), {tokens['output_tokens']:,} out this session"
            self.line((usage, "dim"))

    def busy(self, activity: str | None = None) -> None:
        """Spin, naming the running hook if there is one, or else `activity`."""
        self._activity, self._since = activity or self._activity, time.monotonic()
        self._end_line()
        if self._animated and not self._live:
            self._live = Live(
                console=self._console, get_renderable=self._status, transient=True, refresh_per_second=10
            )
            self._live.start(refresh=True)

    def idle(self) -> None:
        """Stop the spinner, and end any unfinished line."""
        self._stop_spinner()
        self._end_line()

    def _status(self) -> Text:
        hook, now = engine_of(self._hooks).running, time.monotonic()
        activity = printable(f"running hook {hook}" if hook else self._activity).replace("\n", " ")
        frame = self._spinner.render(now)
        assert isinstance(frame, Text)
        hint = f" ({now - self._since:.0f} s, Ctrl-C stops it)"
        return Text.assemble(frame, " ", activity, (hint, "dim"), no_wrap=True, overflow="ellipsis")

    def _show_result(self, text: str, is_error: bool) -> None:
        """Show an error's first line and, in a terminal, the start of any result."""
        lines = text.strip().replace("\r\n", "\n").split("\n")
        if not (self._animated or is_error):
            return
        shown = lines[: _PREVIEW_LINES if self._animated else 1]
        for number, line in enumerate(shown):
            headline = is_error and not number
            width = _ERROR_WIDTH if headline else max(20, self._console.width - 8)
            line = line.expandtabs(4)
            if len(line) > width:
                line = f"{line[:width]}..."
            self.line(("  | ", "dim"), (line, "red" if headline else "dim"))
        if self._animated and len(lines) > len(shown):
            self.line(("  | ...", "dim"))

    def _write(self, text: str) -> None:
        self._stop_spinner()
        self._answers.write(printable(text))
        self._answers.flush()
        if text:
            self._mid_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _stop_spinner(self) -> None:
        live, self._live = self._live, None
        if live:
            live.stop()


class JsonScreen(Screen):
    """Gives stdout one JSON object per event, in place of the answer."""

    def __init__(self, hooks: Hooks, answers: TextIO) -> None:
        super().__init__(hooks, answers, stream=False)
        self._session_id = self._text = ""

    def notify(self, note: Note) -> None:
        self._print({"type": note.kind, "plugin": note.plugin, "text": note})
        super().notify(note)

    def on_event(self, event: dict[str, Any]) -> None:
        self._session_id = event.get("session_id", self._session_id)
        if event["type"] not in _PROGRESS:
            self._print(event)
        super().on_event(event)

    def finish(self, result: Result) -> None:
        self._text = result.text
        if result.reason:
            self.stopped(result.reason)
        else:
            self._print_result(None)

    def stopped(self, reason: str) -> None:
        self._print_result(reason)
        super().stopped(reason)

    def _print_result(self, reason: str | None) -> None:
        ending = {"finished": reason is None, "text": self._text, "reason": reason}
        self._print({"type": "result", "session_id": self._session_id, **ending})

    def _print(self, event: dict[str, Any]) -> None:
        if self._answers.isatty():
            self.idle()
        self._answers.write(json.dumps(event) + "\n")
        self._answers.flush()


def claim_stdout() -> TextIO:
    """Take stdout for the caller alone. From now on, what plugins and their children print goes to stderr."""
    answers, encoding = sys.stdout, sys.stdout.encoding
    if answers is sys.__stdout__:
        descriptor = os.dup(1)
        os.dup2(2, 1)
        answers = os.fdopen(descriptor, "w", encoding=encoding, errors="backslashreplace")
    sys.stdout = sys.stderr
    return answers


# Asking about a tool call.


class Questions:
    """Asks the person about tool calls, and remembers those approved for the whole session."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._approved: set[str] = set()

    def ask(self, outcome: Outcome) -> bool | str:
        """Return yes, no, or the person's own words, which mean no."""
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
        """Show a call in full, and why it is asked about."""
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
    """Yield the whole of what will happen, as (line, style) pairs."""
    if tool == "Bash":
        yield from ((line, "bold") for line in tool_input["command"].split("\n"))
    elif tool in ("Write", "Edit") and (diff := _diff(tool, tool_input)):
        yield from ((line.removesuffix("\n"), _DIFF_STYLES.get(line[0], "")) for line in diff)
    else:
        yield from ((line, "") for line in json.dumps(tool_input, indent=2, ensure_ascii=False).split("\n"))


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()  # splitlines would hide a CR or form feed


def _diff(tool: str, tool_input: dict[str, Any]) -> list[str]:
    """Return the lines of the change that a call would make, or none if it cannot be shown so."""
    # The real path, since a link may lead somewhere that its name does not suggest.
    path = Path(canonical(_files.resolve(os.getcwd(), tool_input["file_path"])))
    try:
        old = _files.current(path) if path.exists() else ""
        new = (_files.written if tool == "Write" else _files.edited)(path, tool_input)
    except (OSError, ToolError):
        return []
    if len(old) + len(new) > _MAX_DIFF:
        return []
    before = str(path) if path.exists() else "(a new file)"
    return list(difflib.unified_diff(_lines(old), _lines(new), before, str(path)))
