"""What a command prints, where that can be known."""

from __future__ import annotations

import os
import re

from tenterhook.files import Checkout, canonical, find_checkout
from tenterhook.shell._calls import Call
from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import (
    DOWNLOAD,
    OUTPUT,
    PATH_MAX,
    TEMPORARY,
    UNKNOWN,
    Value,
    absolute,
    unresolved,
)
from tenterhook.shell._words import unescape

DOWNLOADERS = {"curl", "wget", "fetch", "http"}
PRINTS_A_PATH = {"pwd", "git", "dirname", "basename", "realpath", "readlink"}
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
    if program in PRINTS_A_PATH and (path := _path_printed(call)):
        return Value(path + "\n")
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


def _path_printed(call: Call) -> str | None:
    """The path, if it is the same in each folder that the command may run in."""
    if any(unresolved(argument) or argument.glob for argument in call.arguments):
        return None
    path, *others = {_path_printed_in(folder, call) for folder in call.state.folders}
    return None if others or path is None or unresolved(path) else path


def _path_printed_in(folder: str, call: Call) -> str | None:
    on_this_disk = not call.state.remote and not unresolved(folder)
    arguments: list[str] = list(call.arguments)
    match [call.program, *arguments]:
        case ["pwd"] | ["pwd", "-L"]:
            return folder
        case ["dirname", path]:
            return os.path.dirname(path.rstrip("/") or path) or "."
        case ["basename", path]:
            return os.path.basename(path.rstrip("/")) or path
        case ["pwd", "-P"] if on_this_disk:
            return canonical(folder)
        case ["realpath", path] | ["readlink", "-f", path] if on_this_disk and len(path) < PATH_MAX:
            return canonical(os.path.join(folder, path))
        case ["git", "rev-parse", *question] if on_this_disk:
            return _printed_by_rev_parse(question, folder)
    return None


def _printed_by_rev_parse(question: list[str], folder: str) -> str | None:
    # Outside a repository git prints nothing, and `cd ""` stays where it is.
    checkout = find_checkout(folder) or Checkout(folder, f"{folder}/.git", f"{folder}/.git", linked=False)
    match question:
        case ["--show-toplevel"]:
            return checkout.root
        case ["--git-dir" | "--absolute-git-dir"]:
            return checkout.git_dir
        case ["--git-common-dir"]:
            return checkout.common_dir
        case ["--git-path", path]:
            return absolute(path, checkout.common_dir)  # true of hooks and config, which matter most
    return None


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
