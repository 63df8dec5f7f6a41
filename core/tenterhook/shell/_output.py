"""What a command prints, where that can be known."""

from __future__ import annotations

import re

from tenterhook.shell._calls import Call
from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import DOWNLOAD, OUTPUT, TEMPORARY, UNKNOWN, Value
from tenterhook.shell._words import unescape

DOWNLOADERS = {"curl", "wget", "fetch", "http"}
SILENT = {"cd", "true", ":", "set", "export", "sleep"}


def output_of(call: Call, budget: Budget) -> Value:
    program, arguments = call.program, call.arguments
    if program == "echo":
        return Value(_echo(arguments))
    if program == "printf" and arguments:
        return Value(_printf(arguments[1:] if arguments[0] == "--" else arguments, budget))
    if program == "mktemp":
        return Value(f"/tmp/{TEMPORARY}\n")
    if (program == "which" and len(arguments) == 1) or (program == "command" and arguments[:-1] == ["-v"]):
        return Value(f"{UNKNOWN}/{arguments[-1]}\n")
    if program == "find":
        from tenterhook.shell._find import Find

        output = Value(OUTPUT)
        output.found = tuple(Find(arguments, budget).printed)
        return output
    if call.stdin is not None and (program == "tee" or (program == "cat" and arguments in ([], ["-"]))):
        return call.stdin
    inputs = [call.stdin, *(each.content for each in arguments), *(arguments if program == "cat" else ())]
    if program in DOWNLOADERS or any(DOWNLOAD in text for text in inputs if text):
        return Value(DOWNLOAD)
    return Value("" if program in SILENT else OUTPUT)


def _echo(arguments: list[Value]) -> str:
    flags = arguments[0] if arguments and arguments[0] in ("-n", "-e", "-E", "-ne", "-en") else ""
    text = " ".join(arguments[bool(flags) :])
    return (unescape(text) if "e" in flags else text) + ("" if "n" in flags else "\n")


def _printf(arguments: list[Value], budget: Budget) -> str:
    if not arguments:
        return ""
    literals = re.split(r"%[-+ #.\d]{0,9}[a-zA-Z]", unescape(arguments[0]).replace("%%", "%\0"))
    values, printed = arguments[:0:-1], []
    while True:  # the format is used again until the values run out
        budget.spend(len(literals), len(arguments[0]))
        printed.append(literals[0])
        for literal in literals[1:]:
            printed += [values.pop() if values else "", literal]
        if not values or len(literals) == 1:
            return "".join(printed).replace("\0", "")
