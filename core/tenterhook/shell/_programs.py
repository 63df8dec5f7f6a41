"""Where a shell or an interpreter gets the program that it runs."""

from __future__ import annotations

from tenterhook.shell._calls import Call
from tenterhook.shell._options import Options
from tenterhook.shell._values import Value

# The options whose value is the program's text.
INTERPRETERS = {
    "sh": "",
    "source": "",
    "python": "-c",
    "node": "-e|--eval|-p|--print|-pe",
    "perl": "-e|-E",
    "ruby": "-e",
    "php": "-r",
    "osascript": "-e",
}
STDIN = ("-", "/dev/stdin", "/dev/fd/0")


class Program:
    """`origin` is `argument`, `stdin`, `process` (for `<(...)`) or `file`, when `text` is only its path."""

    def __init__(self, origin: str, text: str) -> None:
        self.origin = origin
        self.text = text


def program_of(call: Call) -> Program | None:
    if call.program not in INTERPRETERS:
        return None
    shell = call.program == "sh"
    arguments = [Value("-" + each[1:]) if shell and each[:1] == "+" else each for each in call.arguments]
    if call.program == "node":  # `-p` is a plain flag when `-e` follows
        arguments = [each for each in arguments if each != "-p" or "-e" not in call.arguments[:4]]
    options = Options(call.program, arguments, limit=1)
    # After `php --` come the arguments of a program on standard input.
    operands = [] if call.program == "php" and options.after_dashes else options.operands
    if texts := options.get(INTERPRETERS[call.program]):
        return Program("argument", "\n".join(texts))
    if (shell and options.has("-n")) or (call.program == "python" and options.has("-m")):
        return None
    if shell and options.has("-c"):
        return Program("argument", operands[0]) if operands else None
    if operands and operands[0] not in STDIN and not (shell and options.has("-s")):
        content = operands[0].content
        return Program("file", operands[0]) if content is None else Program("process", content)
    return None if call.stdin is None or options.has("--version") else Program("stdin", call.stdin)
