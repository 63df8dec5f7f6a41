"""What each program does to the paths among its arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from tenterhook.shell._calls import Call
from tenterhook.shell._effect import Effect
from tenterhook.shell._git import git
from tenterhook.shell._options import Options
from tenterhook.shell._subcommands import READING_SUBCOMMANDS, subcommand_reads
from tenterhook.shell._transfers import copy, download, httpie
from tenterhook.shell._values import OUTPUT, Value, pattern

Effects = Iterator[Effect]

# Programs that print, search or pack every operand.
READERS = (
    "cat tac head tail less more most bat batcat nl od xxd hexdump strings base64 base32 cut sort uniq paste "
    "join comm diff sdiff colordiff column fold fmt pr rev expand iconv zcat gzcat view zip 7z"
)
# Their first operand is a pattern or a script, unless one of these options gives that.
SCRIPTED = {
    "grep": "-e|--regexp|-f|--file",
    "rg": "-e|--regexp|-f|--file",
    "ag": "",
    "ack": "",
    "sed": "-e|--expression|-f|--file",
    "awk": "-f|--file",
    "jq": "-f|--from-file",
}
RECURSIVE_GREP = "-r|-R|--recursive|--dereference-recursive"


def _read(call: Call) -> Effects:
    operands = call.options.operands
    if call.program == "zip" and "-x" in call.arguments:  # all that follows is left out
        operands = call.arguments[: call.arguments.index(Value("-x"))]
    outputs = {
        "zip": call.options.operands[:1],
        "uniq": call.options.operands[1:2],
        "base64": call.options.get("-o|--output"),
        "sort": call.options.get("-o|--output"),
    }
    yield from (Effect("write", path) for path in outputs.get(call.program, ()) if path != "-")
    recursive = call.program in ("zip", "7z", "diff") and call.options.has("-r|--recursive")
    yield from (Effect("read", path, recursive) for path in operands if path != "-")


def _tar(call: Call) -> Effects:
    arguments = call.arguments
    if arguments and arguments[0].isalpha():  # `tar czf` is `tar -czf`
        arguments = [Value("-" + arguments[0]), *arguments[1:]]
    options = Options("tar", arguments)
    if options.has("-c|--create|-r|--append|-u|--update"):
        yield from (Effect("write", path) for path in options.get("-f|--file"))
    if options.has("-x|--extract") and not options.has("-O|--to-stdout"):
        yield from (Effect("write", folder) for folder in options.get("-C|--directory"))
    if not options.has("-t|--list"):
        yield from (Effect("read", path, recursive=True) for path in options.operands)


def _unzip(call: Call) -> Effects:
    return (Effect("write", folder) for folder in call.options.get("-d"))


def _compress(call: Call) -> Effects:
    """The packed or unpacked file takes the place of the one that is named."""
    keeps = call.options.has("-c|--stdout|-k|--keep|-l|--list|-t|--test")
    yield from _read(call)
    yield from (Effect("move", path) for path in call.options.operands if path != "-" and not keeps)


def _scripted(call: Call) -> Effects:
    options = call.options
    if call.program == "rg" and options.has("--files"):
        return
    operands = [each for each in options.operands if each or call.program != "sed"]  # macOS: `sed -i ''`
    if (
        call.program == "sed"
        and not options.has(SCRIPTED["sed"])
        and (suffix := _backup_suffix(call.arguments))
    ):
        operands = [each for each in operands if each is not suffix]
    if call.basename == "yq" and operands[:1] in (["eval"], ["e"], ["eval-all"], ["ea"]):
        del operands[0]
    given = options.has(SCRIPTED[call.program])
    script = "\n".join(options.get("-e|--expression") if given else operands[:1])
    in_place = call.program in ("sed", "jq") and options.has("-i|--in-place|--inplace")
    in_place = in_place or (call.program == "sed" and options.has("-I"))
    in_place = in_place or (call.program == "awk" and "inplace" in options.get("-i"))
    recursive = call.program in ("rg", "ag", "ack") or (
        call.program == "grep"
        and (options.has(RECURSIVE_GREP) or "recurse" in options.get("-d|--directories"))
    )
    paths = operands if given else operands[1:]
    for path in paths or ([Value(".")] if recursive and call.stdin is None else []):
        if in_place:
            yield Effect("edit", path, change=("script", script) if script else ())
        elif path != "-":
            yield Effect("read", path, recursive)
    for glob in options.get("--include|-g|--glob|--iglob"):
        if not glob.startswith("!"):
            yield Effect("read", pattern(glob))


def _backup_suffix(arguments: list[Value]) -> Value | None:
    """macOS takes the word after `-i` or `-I` for it. No script looks like one."""
    for flag, word in pairwise(arguments):
        if re.fullmatch(r"-[anElru]*[iI]", flag) and re.fullmatch(
            r"\.[\w.~-]*|~|_?(bak|backup|orig|old)", word
        ):
            return word if word is not arguments[-1] else None
    return None


def _perl(call: Call) -> Effects:
    options = call.options
    if options.has("-i|-p|-n") and (scripts := options.get("-e|-E")):
        for path in options.operands:
            yield (
                Effect("edit", path, change=("script", *scripts))
                if options.has("-i")
                else Effect("read", path)
            )


def _delete(call: Call) -> Effects:
    recursive = call.program == "rm" and call.options.has("-r|-R|--recursive")
    for path in call.options.operands:
        yield Effect("delete", path, recursive)
        if call.program == "shred":
            yield Effect("write", path)


def _touch(call: Call) -> Effects:
    return (Effect("touch", path) for path in call.options.operands)


def _patch(call: Call) -> Effects:
    options = call.options
    return (Effect("edit", path) for path in options.get("-o|--output") or options.operands[:1])


def _tee(call: Call) -> Effects:
    kind = "append" if call.options.has("-a|--append") else "replace"
    return (Effect("write", path, change=(kind, call.stdin or OUTPUT)) for path in call.options.operands)


def _truncate(call: Call) -> Effects:
    return (Effect("write", path) for path in call.options.operands)


def _dd(call: Call) -> Effects:
    for operand in call.arguments:
        if operand.startswith(("if=", "of=")):
            yield Effect("read" if operand[0] == "i" else "write", Value(operand[3:]))


def _openssl(call: Call) -> Effects:
    options = call.options
    prints_a_key = options.operands[:1] in (["rsa"], ["ec"], ["pkey"], ["base64"], ["enc"])
    if prints_a_key and (options.has("-text") or not options.has("-noout|-pubout|-pubin|-out")):
        yield from (Effect("read", path) for path in options.get("-in"))
    yield from (Effect("write", path) for path in options.get("-out|-keyout"))


def _chmod(call: Call) -> Effects:
    options = call.options
    # The first operand is the mode or the owner, except that `chmod -x` and macOS's `chmod -N` are options.
    named = not options.has("--reference") and not (call.program == "chmod" and options.has("-r|-w|-x|-X|-N"))
    return (Effect("chmod", path, options.has("-R|--recursive")) for path in options.operands[named:])


EFFECTS: dict[str, Callable[[Call], Effects]] = {
    **dict.fromkeys(READERS.split(), _read),
    **dict.fromkeys(SCRIPTED, _scripted),
    **dict.fromkeys(READING_SUBCOMMANDS, subcommand_reads),
    **dict.fromkeys(["rm", "rmdir", "unlink", "shred"], _delete),
    **dict.fromkeys(["touch", "mkdir"], _touch),
    **dict.fromkeys(["cp", "mv", "ln", "install", "scp", "rsync"], copy),
    **dict.fromkeys(["curl", "wget"], download),
    **dict.fromkeys(["chmod", "chown"], _chmod),
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], _compress),
    "git": git,
    "http": httpie,
    "patch": _patch,
    "openssl": _openssl,
    "perl": _perl,
    "tar": _tar,
    "unzip": _unzip,
    "tee": _tee,
    "sponge": _tee,
    "truncate": _truncate,
    "dd": _dd,
}
