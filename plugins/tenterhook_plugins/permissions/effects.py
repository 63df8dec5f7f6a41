"""What each program does to the paths among its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tenterhook.shell._calls import Call
from tenterhook.shell._options import Options
from tenterhook.shell._values import OUTPUT, Value, pattern

from .files import Access
from .transfers import copy, download, httpie, located

Effects = Iterator[Access]

# Programs that print, search or pack every operand.
READERS = (
    "cat tac head tail less more most bat batcat nl od xxd hexdump strings base64 base32 cut sort uniq paste "
    "join comm diff sdiff colordiff column fold fmt pr rev expand iconv zcat view zip 7z gzip xz"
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
# Subcommands that print or upload their other operands.
READING_SUBCOMMANDS = {
    "git": ("show", "diff", "log", "blame", "grep", "cat-file"),
    "gh": ("gist create", "release upload"),
}
COPYING_SUBCOMMANDS = {
    "docker": ("cp", "compose cp"),
    "kubectl": ("cp",),
    "aws": ("s3 cp", "s3 sync", "s3 mv"),
    "gcloud": ("storage cp", "compute scp"),
    "gsutil": ("cp",),
}


def _read(call: Call) -> Effects:
    operands = call.options.operands
    if call.program == "zip" and "-x" in call.arguments:  # all that follows is left out
        operands = call.arguments[: call.arguments.index(Value("-x"))]
    return (Access("read", path) for path in operands)


def _tar(call: Call) -> Effects:
    arguments = call.arguments
    if arguments and arguments[0].isalpha():  # `tar czf` is `tar -czf`
        arguments = [Value("-" + arguments[0]), *arguments[1:]]
    options = Options("tar", arguments)
    if options.has("-c|--create|-r|--append|-u|--update"):
        yield from (Access("alter", path) for path in options.get("-f|--file"))
    if not options.has("-t|--list"):
        yield from (Access("read", path) for path in options.operands)


def _scripted(call: Call) -> Effects:
    options = call.options
    if call.program == "rg" and options.has("--files"):
        return
    operands = [each for each in options.operands if each or call.program != "sed"]  # macOS: `sed -i ''`
    if call.basename == "yq" and operands[:1] in (["eval"], ["e"], ["eval-all"], ["ea"]):
        del operands[0]
    given = options.has(SCRIPTED[call.program])
    script = "\n".join(options.get("-e|--expression") if given else operands[:1])
    in_place = call.program in ("sed", "jq") and options.has("-i|--in-place|--inplace")
    for path in operands[not given :]:
        action = "read" if not in_place else "write" if call.program == "sed" else "alter"
        yield Access(action, path, change=("script", script) if script else ())
    for glob in options.get("--include|-g|--glob|--iglob"):
        if not glob.startswith("!"):
            yield Access("read", pattern(glob))


def _perl(call: Call) -> Effects:
    options = call.options
    if options.has("-i|-p|-n") and (scripts := options.get("-e|-E")):
        for path in options.operands:
            yield Access("alter" if options.has("-i") else "read", path, change=("script", *scripts))


def _delete(call: Call) -> Effects:
    recursive = call.program == "rm" and call.options.has("-r|-R|--recursive")
    for path in call.options.operands:
        yield Access("delete", path, recursive)
        if call.program == "shred":
            yield Access("alter", path)


def _subcommand(call: Call) -> Effects:
    operands = call.options.operands
    for name in READING_SUBCOMMANDS.get(call.program, ()) + COPYING_SUBCOMMANDS.get(call.program, ()):
        words = name.split()
        if operands[: len(words)] != words or call.options.has("--stat|--name-only|--name-status|--quiet"):
            continue
        if name == "log" and not call.options.has("-p|-u|--patch"):
            continue
        if name == "grep" and not call.options.has(SCRIPTED["grep"]):
            words.append("its pattern")
        for path in operands[len(words) :]:
            if not path.startswith((":!", ":^", ":(exclude")):
                yield Access("read", located(path))


def _tee(call: Call) -> Effects:
    kind = "append" if call.options.has("-a|--append") else "replace"
    return (Access("write", path, change=(kind, call.stdin or OUTPUT)) for path in call.options.operands)


def _truncate(call: Call) -> Effects:
    return (Access("write", path) for path in call.options.operands)


def _dd(call: Call) -> Effects:
    for operand in call.arguments:
        if operand.startswith(("if=", "of=")):
            yield Access("read" if operand[0] == "i" else "alter", Value(operand[3:]))


def _openssl(call: Call) -> Effects:
    options = call.options
    prints_a_key = options.operands[:1] in (["rsa"], ["ec"], ["pkey"], ["base64"], ["enc"])
    if prints_a_key and (options.has("-text") or not options.has("-noout|-pubout|-pubin|-out")):
        yield from (Access("read", path) for path in options.get("-in"))
    yield from (Access("alter", path) for path in options.get("-out|-keyout"))


def _chmod(call: Call) -> Effects:
    options = call.options
    # The first operand is the mode or the owner, except that `chmod -x` looks like an option.
    named = not options.has("--reference") and not (call.program == "chmod" and options.has("-r|-w|-x|-X"))
    return (Access("chmod", path, options.has("-R|--recursive")) for path in options.operands[named:])


EFFECTS: dict[str, Callable[[Call], Effects]] = {
    **dict.fromkeys(READERS.split(), _read),
    **dict.fromkeys(SCRIPTED, _scripted),
    **dict.fromkeys([*READING_SUBCOMMANDS, *COPYING_SUBCOMMANDS], _subcommand),
    **dict.fromkeys(["rm", "unlink", "shred"], _delete),
    **dict.fromkeys(["cp", "mv", "ln", "install", "scp", "rsync"], copy),
    **dict.fromkeys(["curl", "wget"], download),
    **dict.fromkeys(["chmod", "chown"], _chmod),
    "http": httpie,
    "openssl": _openssl,
    "perl": _perl,
    "tar": _tar,
    "tee": _tee,
    "truncate": _truncate,
    "dd": _dd,
}
