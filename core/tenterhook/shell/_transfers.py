"""What the programs that copy, move, download and upload do to their paths."""

from __future__ import annotations

import os
from collections.abc import Iterator

from tenterhook.shell._calls import Call
from tenterhook.shell._effect import Effect
from tenterhook.shell._values import DOWNLOAD, REMOTE_HOME, REMOTE_ROOT, Value, absolute, pattern

TAKES_HOSTS = {"scp", "rsync"}


def copy(call: Call) -> Iterator[Effect]:
    operands = call.options.operands
    return transfer(
        call, call.program, [*map(located, operands)] if call.program in TAKES_HOSTS else operands
    )


def transfer(call: Call, program: str, paths: list[Value]) -> Iterator[Effect]:
    options = call.options
    recursive = call.name == "ditto" or options.has("-r|-R|-a|--recursive|--archive")
    folders = [] if program in TAKES_HOSTS else options.get("-t|--target-directory")[:1]
    if program == "ln" and len(paths) == 1 and not folders:
        folders = [Value(".")]
    if len(paths + folders) < 2 or (program == "rsync" and options.has("-n|--list-only")):
        return
    *sources, destination = paths + folders
    for source in sources:
        if program != "ln":
            yield (
                Effect("move", source, recursive=True)
                if program == "mv"
                else Effect("read", source, recursive)
            )
    targets = [destination]
    if folders or len(sources) > 1 or _is_folder(destination, call):
        names = [Value(os.path.join(destination, os.path.basename(each.rstrip("/")))) for each in sources]
        targets = [pattern(name) if each.glob else name for name, each in zip(names, sources, strict=True)]
        if call.name == "ditto":  # it copies what a folder holds, and not the folder
            targets.append(destination)
    yield from (Effect("write", target, follows_link=program not in ("mv", "ln")) for target in targets)
    if program == "rsync" and any(flag == "--del" or flag.startswith("--delete") for flag in options.flags):
        yield Effect("delete", pattern(os.path.join(destination, "**/?*")))


def _is_folder(path: Value, call: Call) -> bool:
    if call.program == "ln" and call.options.has("-n|-h|--no-dereference"):
        return path.endswith("/")
    folders = () if call.state.remote or call.options.has("--no-target-directory") else call.state.folders
    return os.path.basename(path) in ("", ".", "..") or any(
        os.path.isdir(absolute(path, folder)) for folder in folders
    )


def located(path: Value) -> Value:
    """`host:path` and `s3://bucket/path` are not on this disk."""
    host, colon, rest = path.partition(":")
    if not colon or "/" in host:
        return path
    return Value(REMOTE_ROOT + rest if rest.startswith("/") else f"{REMOTE_HOME}/{rest.removeprefix('~')}")


def download(call: Call) -> Iterator[Effect]:
    options, curl = call.options, call.program == "curl"
    names = options.get("-o|--output" if curl else "-O|--output-document")
    if options.has("-O|--remote-name") if curl else not names:
        names += [Value(os.path.basename(url.partition("?")[0])) for url in options.operands]
    folder = "".join(options.get("--output-dir|-P|--directory-prefix")[:1])
    for name in names:
        if name != "-":
            path = Value(os.path.join(folder, name))
            yield Effect("write", path, change=("replace", DOWNLOAD))
    uploads = options.get("-T|--upload-file|--post-file|--body-file")
    for data in options.get("-d|--data|--data-binary|--data-ascii|--json|-H|--header"):
        uploads += [Value(data[1:])] if data.startswith("@") else []
    for field in options.get("-F|--form|--data-urlencode"):
        value = field.partition("=")[2] if "=" in field else field[field.find("@") :]
        uploads += [Value(value[1:].partition(";")[0])] if value.startswith(("@", "<")) else []
    yield from (_upload(path, call) for path in uploads)


def httpie(call: Call) -> Iterator[Effect]:
    """`@file`, `field@file` and `field=@file` send one."""
    for item in call.options.operands[1:]:
        field, _, path = item.partition("@")
        if not {"=", ":"} & set(field.rstrip(":=")):
            yield _upload(Value(path), call)


def _upload(path: Value, call: Call) -> Effect:
    # A shell leaves the `~` in `@~/file` alone, but it is plain what was meant.
    home = call.state.variables["HOME"]
    return Effect("read", Value(home + path[1:]) if path.startswith("~/") else path)
