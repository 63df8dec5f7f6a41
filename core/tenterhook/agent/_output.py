"""Runs commands with bounded time and output, and cuts output without splitting a secret.

Output is cut twice. `Capture` bounds what is held in memory and shown to hooks. Once they have
redacted that, `shorten` makes the much smaller cut for the model, which normally drops the first
cut along with the rest of the middle.
"""

import codecs
import os
import re
from collections import deque
from contextlib import ExitStack
from typing import NamedTuple

from tenterhook._process_group import ProcessGroup

_CAPTURED_CHARACTERS = 500_000  # characters at each end
_MAX_CUT_SHIFT = 20_000  # how far a cut may move to clear a secret
_BEGIN, _END = "-----BEGIN ", "-----END "
_SEPARATORS = (re.compile(r"\n"), re.compile(r"\s"), re.compile(r"[^\w+/=.:@%~-]"))
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), 0x7F) if chr(code) not in "\t\n\r\f"}


class Capture:
    """The head and tail of a stream of text, and its true size."""

    def __init__(self, max_output: int) -> None:
        self.size = 0
        self._keep = max(_CAPTURED_CHARACTERS, 2 * max_output)
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._tail_size = 0

    def add(self, text: str) -> None:
        room = max(0, self._keep - self.size)
        self.size += len(text)
        if room:
            self._head.append(text[:room])
        if rest := text[room:][-self._keep :]:
            self._tail.append(rest)
            self._tail_size += len(rest)
            while self._tail_size - len(self._tail[0]) >= self._keep:
                self._tail_size -= len(self._tail.popleft())

    def text(self) -> str:
        head, tail = "".join(self._head), "".join(self._tail)
        if self.size <= 2 * self._keep:
            return head + tail
        # A redactor cannot recognise half a key, so whatever the cut went through is dropped whole.
        head = head[: len(head) - _fragment(head[-_MAX_CUT_SHIFT:][::-1])]
        head = head[: block_start(head, len(head))]
        tail = tail[-self._keep :]
        tail = tail[_fragment(tail[:_MAX_CUT_SHIFT]) :]
        tail = tail[block_end(tail, 0) :]
        return f"{head}\n[... {self.size - len(head) - len(tail):,} characters not captured ...]\n{tail}"


def _fragment(text: str) -> int:
    """Return the length of the partial line that `text` starts with, or else of the partial word."""
    return next((found.start() for each in _SEPARATORS if (found := each.search(text))), len(text))


def block_start(text: str, position: int) -> int:
    """Move `position` back to the start of the PEM-style block that it lies in, if any."""
    begin = text.rfind(_BEGIN, max(0, position - _MAX_CUT_SHIFT), position)
    return position if begin < 0 or _END in text[begin:position] else begin


def block_end(text: str, position: int) -> int:
    """Move `position` on to the end of the PEM-style block that it lies in, if any."""
    ahead = text[position : position + _MAX_CUT_SHIFT]
    end = re.search(_END + r"[^-\n]*-*\r?\n?", ahead)
    return position if not end or _BEGIN in ahead[: end.start()] else position + end.end()


def escape_controls(text: str) -> str:
    return text.translate(_CONTROLS)


def shorten(text: str, limit: int) -> str:
    """Keep the head and the tail, where errors usually are, and mark the cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    head, tail = text[:half], text[len(text) - half :]
    return f"{head}\n[... output truncated: ask for less to see the middle ...]\n{tail}"


class Finished(NamedTuple):
    """How a command ended, and what it printed."""

    output: str
    size: int
    exit_code: int | None
    """None after a timeout or an interruption."""
    interruption: KeyboardInterrupt | None = None


class Processes:
    """Runs one session's commands, none of which outlives it."""

    def __init__(self, cwd: str, max_output: int) -> None:
        self._cwd = cwd
        self._max_output = max_output
        self._groups = ExitStack()

    def run(self, argv: list[str], timeout: float, stdin: bytes = b"") -> Finished:
        """Run `argv`, with stderr folded into stdout."""
        capture = Capture(self._max_output)
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        group = ProcessGroup(
            argv,
            stdin=stdin,
            stdout=lambda chunk: capture.add(decode(chunk)),
            cwd=self._cwd,
            detach_jobs=False,
            env={name: value for name, value in os.environ.items() if not name.startswith("ANTHROPIC_")},
        )
        self._groups.callback(group.end)
        exit_code = interruption = None
        try:
            exit_code = group.wait(timeout)
        except KeyboardInterrupt as error:
            interruption = error
        capture.add(decode(b"", True))
        return Finished(capture.text(), capture.size, exit_code, interruption)

    def close(self) -> None:
        """End whatever commands left running in the background."""
        self._groups.close()
