"""Commands with bounded time and output, which never outlive the session."""

from __future__ import annotations

import codecs
import os
from contextlib import ExitStack
from typing import NamedTuple

from tenterhook._process_group import ProcessGroup
from tenterhook.agent._output import Capture


class Finished(NamedTuple):
    output: str
    size: int
    exit_code: int | None
    """None after a timeout or an interruption."""
    interruption: KeyboardInterrupt | None = None


class Processes:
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
