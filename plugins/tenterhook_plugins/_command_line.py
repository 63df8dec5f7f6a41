"""A shell command from config, with a placeholder such as {files} that becomes arguments and never code."""

import re
import shlex
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

TAIL_BYTES = 6000
_PROBE = "tenterhook-probe"


class CommandLine:
    def __init__(self, text: object, placeholder: str) -> None:
        if not isinstance(text, str) or not text.strip():
            raise ValueError("run must be a command")
        self.text, self._placeholder = text, placeholder
        if placeholder in text and self._would_run_the_value():
            raise ValueError(
                f"{placeholder} is inside the code of another program in {text!r}, which would run its "
                f"text. Pass it as an argument, as in: sh -c 'echo \"$1\"' sh {placeholder}"
            )

    def run(self, values: Sequence[str], cwd: str, timeout: float) -> str | None:
        """None if it succeeds. Otherwise what went wrong, with the end of the output."""
        from tenterhook import ProcessGroup  # most events run nothing, and need not import subprocess

        arguments = values if self._placeholder in self.text else ()
        argv = ["/bin/sh", "-c", self._filled('"$@"'), "sh", *arguments]
        tail: deque[int] = deque(maxlen=TAIL_BYTES)
        try:
            group = ProcessGroup(argv, cwd=cwd, stdout=lambda chunk: tail.extend(chunk[-TAIL_BYTES:]))
        except (OSError, ValueError) as error:
            return f"`{self.text}` could not start: {error}"
        if (status := group.wait(timeout)) == 0:
            return None
        output = bytes(tail).decode(errors="replace")
        if len(tail) == TAIL_BYTES:
            output = "[...]\n" + output.split("\n", 1)[-1]
        ending = f"timed out after {timeout:g} s" if status is None else f"failed with exit code {status}"
        return f"`{self.text}` {ending}.\n{output}".rstrip()

    def _filled(self, word: str) -> str:
        """The text with a shell word for each placeholder. Quotes around one are closed and opened again."""

        def fill(token: re.Match[str]) -> str:
            quote = token[0][0] if token[0][0] in "'\"" else ""
            return token[0].replace(self._placeholder, quote + word + quote)

        return re.sub(r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\]+""", fill, self.text)

    def _would_run_the_value(self) -> bool:
        """As `eval`, `sh -c` and `python -c` would."""
        from tenterhook.shell import parse

        probe = shlex.quote(f"$({_PROBE}) '$({_PROBE})'")
        for command in parse(self._filled(probe)).commands():
            code = [command.code or ""]
            if command.program == "osascript":  # the usual way to an alert on macOS
                code += (text for option, text in pairwise(command.args) if option == "-e")
            if command.program == _PROBE or any(_PROBE in text for text in code):
                return True
        return False
