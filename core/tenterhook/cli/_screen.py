"""What the person sees while the agent works. Nobody's text is ever read as markup or escape codes."""

from __future__ import annotations

import json
import os
import sys
import time
from collections import Counter
from typing import TYPE_CHECKING, Any, TextIO

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from tenterhook import Hooks, Note, printable
from tenterhook._hooks import engine_of
from tenterhook.agent._model import INPUT_COUNTERS

if TYPE_CHECKING:
    from tenterhook.agent import Result

_PREVIEW_LINES = 3
_ERROR_WIDTH = 500
_PROGRESS = ("request", "text", "working", "usage", "tool")


def is_plain() -> bool:
    return bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"


class Screen:
    """The model's answers go to `answers`, and everything else to `notes`, which is stderr by default.

    With `stream`, all of the model's text goes to `answers` as it comes. Without, that gets only the
    final answer, so that a pipe never holds a remark made on the way or half of a failed reply.
    """

    def __init__(self, hooks: Hooks, answers: TextIO, notes: TextIO | None = None, *, stream: bool) -> None:
        notes = notes or sys.stderr
        self._hooks, self._answers, self._stream = hooks, answers, stream
        self._lively = notes.isatty() and not is_plain()
        self._console = Console(
            file=notes, force_terminal=self._lively, color_system="auto" if self._lively else None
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
        if self._lively and not self._live:
            self._live = Live(
                console=self._console, get_renderable=self._status, transient=True, refresh_per_second=10
            )
            self._live.start(refresh=True)

    def idle(self) -> None:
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
        """An error is always shown. The start of any other result is a comfort for someone watching."""
        lines = text.strip().replace("\r\n", "\n").split("\n")
        shown = lines[: _PREVIEW_LINES if self._lively else int(is_error)]
        for number, line in enumerate(shown):
            headline = is_error and not number
            width = _ERROR_WIDTH if headline else max(20, self._console.width - 8)
            line = line.expandtabs(4)
            self.line(
                ("  | ", "dim"), (line[:width] + "..." * (len(line) > width), "red" if headline else "dim")
            )
        if self._lively and len(lines) > len(shown):
            self.line(("  | ...", "dim"))

    def _write(self, text: str) -> None:
        self._stop_spinner()
        self._answers.write(printable(text))
        self._answers.flush()
        self._mid_line = not text.endswith("\n") if text else self._mid_line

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
