"""What each program does to the paths among its arguments."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from .._shell.calls import Call
from .._shell.values import DOWNLOAD, ELSEWHERE, OUTPUT, Value, absolute, pattern
from .files import Access

Effects = Iterator[Access]

# Programs that print, search or pack every operand.
READERS = (
    "cat tac head tail less more most bat batcat nl od xxd hexdump strings base64 base32 cut sort uniq paste "
    "join comm diff sdiff colordiff column fold fmt pr rev expand iconv zcat view tar zip 7z gzip xz"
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
    "git": ("show", "diff", "blame", "grep", "cat-file"),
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


def _scripted(call: Call) -> Effects:
    options = call.options
    if call.program == "rg" and options.has("--files"):
        return
    operands = [each for each in options.operands if each or call.program != "sed"]  # macOS: `sed -i ''`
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


def _copy(call: Call) -> Effects:
    program, options = call.program, call.options
    if program == "rsync" and options.has("-n|--list-only"):
        return
    sources = options.operands
    folders = options.get("-t|--target-directory") if program in ("cp", "mv", "ln", "install") else []
    if program == "ln" and len(sources) == 1 and not folders:
        folders = [Value(".")]
    if not folders:
        if len(sources) < 2:
            return
        *sources, destination = sources
    else:
        destination = folders[0]
    for source in sources:
        if program == "mv":
            yield Access("write", source, recursive=True)
        elif program != "ln":
            yield Access("read", _located(source))
    into_folder = bool(folders) or len(sources) > 1 or _is_folder(destination, call)
    destination = _located(destination)
    targets = [destination]
    if into_folder:
        names = [Value(os.path.join(destination, os.path.basename(_located(each)))) for each in sources]
        targets = [pattern(name) if each.glob else name for name, each in zip(names, sources, strict=True)]
    yield from (Access("write" if program in ("cp", "mv", "ln") else "alter", target) for target in targets)
    if program == "rsync" and any(flag == "--del" or flag.startswith("--delete") for flag in options.flags):
        yield Access("delete", pattern(os.path.join(destination, "**/?*")))


def _is_folder(path: Value, call: Call) -> bool:
    folders = () if call.state.remote else call.state.folders
    return path.endswith(("/", ":")) or any(os.path.isdir(absolute(path, folder)) for folder in folders)


def _located(path: Value) -> Value:
    """`host:path`, `s3://bucket/path` and git's `HEAD:path` are not on this disk."""
    host, colon, rest = path.partition(":")
    if not colon or "/" in host:
        return path
    home = f"/{ELSEWHERE}/home/"
    return Value(f"/{ELSEWHERE}/root{rest}" if rest.startswith("/") else home + rest.removeprefix("~"))


def _subcommand(call: Call) -> Effects:
    operands = call.options.operands
    for name in READING_SUBCOMMANDS.get(call.program, ()) + COPYING_SUBCOMMANDS.get(call.program, ()):
        words = name.split()
        if operands[: len(words)] != words or call.options.has("--stat|--name-only|--name-status|--quiet"):
            continue
        if name == "grep" and not call.options.has(SCRIPTED["grep"]):
            words.append("its pattern")
        for path in operands[len(words) :]:
            if not path.startswith((":!", ":^", ":(exclude")):
                yield Access("read", _located(path))


def _tee(call: Call) -> Effects:
    kind = "append" if call.options.has("-a|--append") else "replace"
    return (Access("write", path, change=(kind, call.stdin or OUTPUT)) for path in call.options.operands)


def _truncate(call: Call) -> Effects:
    return (Access("write", path) for path in call.options.operands)


def _dd(call: Call) -> Effects:
    for operand in call.arguments:
        if operand.startswith(("if=", "of=")):
            yield Access("read" if operand[0] == "i" else "alter", Value(operand[3:]))


def _download(call: Call) -> Effects:
    options, curl = call.options, call.program == "curl"
    names = [*options.get("-o|--output" if curl else "-O|--output-document")]
    if options.has("-O|--remote-name") if curl else not names:
        names += [Value(os.path.basename(url.partition("?")[0])) for url in options.operands]
    folder = "".join(options.get("--output-dir|-P|--directory-prefix")[:1])
    for name in names:
        if name != "-":
            yield Access(
                "write" if curl else "alter", Value(os.path.join(folder, name)), change=("replace", DOWNLOAD)
            )
    uploads = options.get("-T|--upload-file|--post-file|--body-file")
    for data in options.get("-d|--data|--data-binary|--data-ascii|--json|-H|--header"):
        uploads += [Value(data[1:])] if data.startswith("@") else []
    for field in options.get("-F|--form|--data-urlencode"):
        value = field.partition("=")[2] if "=" in field else field[field.find("@") :]
        uploads += [Value(value[1:].partition(";")[0])] if value.startswith(("@", "<")) else []
    for path in uploads:  # a shell leaves the `~` in `@~/file` alone, but it is plain what was meant
        yield Access(
            "read", Value(call.state.variables.get("HOME", "~") + path[1:]) if path[:2] == "~/" else path
        )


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
    **dict.fromkeys(["cp", "mv", "ln", "install", "scp", "rsync"], _copy),
    **dict.fromkeys(["curl", "wget"], _download),
    **dict.fromkeys(["chmod", "chown"], _chmod),
    "perl": _perl,
    "tee": _tee,
    "truncate": _truncate,
    "dd": _dd,
}
