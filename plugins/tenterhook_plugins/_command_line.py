"""Runs a shell command from config, in which a placeholder such as {files} becomes arguments, never code."""

import re
import shlex
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tenterhook import ProcessGroup
from tenterhook.shell import Command, parse

_TAIL_BYTES = 6000
_MAX_ARGUMENT_BYTES = 100_000  # npx joins its arguments into one, which Linux limits to 128 KiB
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
        """Run it on the values, in batches if they are many. Return what went wrong, or None."""
        deadline, ending = time.monotonic() + timeout, None
        tail: deque[int] = deque(maxlen=_TAIL_BYTES)
        failed: deque[int] = deque(maxlen=_TAIL_BYTES)  # a batch that passes must not bury one that failed
        for arguments in _batches(values if self._placeholder in self.text else ()):
            argv = ["/bin/sh", "-c", self._filled('"$@"'), "sh", *arguments]
            tail.clear()
            try:
                group = ProcessGroup(argv, cwd=cwd, stdout=lambda chunk: tail.extend(chunk[-_TAIL_BYTES:]))
            except (OSError, ValueError) as error:
                return f"`{self.text}` could not start: {error}"
            if (status := group.wait(max(0, deadline - time.monotonic()))) == 0:
                continue
            failed += tail
            if status is None:
                ending = f"timed out after {timeout:g} s"
                break
            ending = f"failed with exit code {status}"
        if ending is None:
            return None
        output = bytes(failed).decode(errors="replace")
        if len(failed) == _TAIL_BYTES:
            output = "[...]\n" + output.split("\n", 1)[-1]
        return f"`{self.text}` {ending}.\n{output}".rstrip()

    def _filled(self, word: str) -> str:
        """Put a shell word in each placeholder's place. Quotes around one are closed and opened again."""

        def fill(token: re.Match[str]) -> str:
            quote = token[0][0] if token[0][0] in "'\"" else ""
            return token[0].replace(self._placeholder, quote + word + quote)

        return re.sub(r"""(?s)'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\]+""", fill, self.text)

    def _would_run_the_value(self) -> bool:
        """Say whether the value would be taken as code, as by `eval`, `sh -c` or `python -c`."""
        probe = shlex.quote(f"$({_PROBE}) '$({_PROBE})'")
        return any(map(_runs_the_probe, parse(self._filled(probe)).commands(wrappers=True)))


def _batches(values: Sequence[str]) -> Iterator[list[str]]:
    """Split the values so that each part fits a command line. With no values, there is one empty part."""
    batch: list[str] = []
    total = 0
    for value in values:
        size = len(value.encode(errors="replace")) + 9  # with its NUL and its pointer
        if batch and total + size > _MAX_ARGUMENT_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(value)
        total += size
    yield batch


def _runs_the_probe(command: Command) -> bool:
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
