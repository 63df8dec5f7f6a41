"""A shell command from config, with a placeholder such as {files} that becomes arguments and never code."""

import re
import shlex
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenterhook.shell import Command

TAIL_BYTES = 6000
_PROBE = "tenterhook-probe"
_RUN_EVERY_ARGUMENT = ("make", "pwsh", "powershell")  # make pastes its variables into shell text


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
        return any(map(_runs_the_probe, parse(self._filled(probe)).commands(wrappers=True)))


def _runs_the_probe(command: "Command") -> bool:
    code = [command.program, command.code or ""]
    if command.family in _RUN_EVERY_ARGUMENT:
        code += command.args
    elif command.family in ("awk", "sed") and not command.has("-f", "--file"):
        code += command.values("-e", "--expression") or command.operands[:1]
    elif command.family == "osascript":  # the usual way to an alert on macOS
        code += (text for option, text in pairwise(command.args) if option == "-e")
    # A shell behind a wrapper that we don't know, as in `docker run IMAGE sh -c`.
    for program, option, text in zip(command.args, command.args[1:], command.args[2:], strict=False):
        if re.fullmatch(r"(.*/)?(ba|da|z)?sh", program) and re.fullmatch(r"-\w*c", option):
            marks = command.values("-I") if command.family == "xargs" else ()
            code.append(_PROBE if any(mark in text for mark in marks) else text)
    if command.family == "nix-shell":
        code += (text for option, text in pairwise(command.args) if option in ("--run", "--command"))
    return any(_PROBE in text for text in code)
