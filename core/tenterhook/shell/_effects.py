"""Says what each program does to the paths among its arguments. `EFFECTS`, at the end, lists them."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise, zip_longest

from tenterhook.files import find_checkout
from tenterhook.shell._invocations import Invocation, ParsedOptions
from tenterhook.shell._values import (
    DOWNLOAD,
    OUTPUT,
    REMOTE_HOME,
    REMOTE_ROOT,
    UNKNOWN,
    Value,
    absolute,
    as_glob,
    unresolved,
)

# Programs that print, search or pack every operand.
_READERS = (
    "cat tac head tail less more most bat batcat nl od xxd hexdump strings base64 base32 cut sort uniq paste "
    "join comm diff sdiff colordiff column fold fmt pr rev expand iconv zcat gzcat view zip 7z"
)
# Their first operand is a pattern or a script, unless one of these options gives that.
_SCRIPT_OPTIONS = {
    "grep": "-e|--regexp|-f|--file",
    "rg": "-e|--regexp|-f|--file",
    "ag": "",
    "ack": "",
    "sed": "-e|--expression|-f|--file",
    "awk": "-f|--file",
    "jq": "-f|--from-file",
}
_RECURSIVE_GREP = "-r|-R|--recursive|--dereference-recursive"

_TAKES_HOSTS = {"scp", "rsync"}
# Subcommands that upload or copy their other operands.
_READING_SUBCOMMANDS = {
    "gh": ("gist create", "release upload"),
    "docker": ("cp", "compose cp"),
    "kubectl": ("cp",),
    "aws": ("s3 cp", "s3 sync", "s3 mv"),
    "gcloud": ("storage cp", "compute scp"),
    "gsutil": ("cp",),
}

# When git's subcommands print the contents of files.
_ALWAYS_PRINT = ("annotate", "archive", "blame", "fast-export", "format-patch", "grep")
_PRINT_BY_DEFAULT = ("diff", "difftool", "show")
_PRINT_ON_REQUEST = ("diff-files", "diff-index", "diff-tree", "log", "reflog", "whatchanged")
_PATCH_OPTIONS = (
    "-p|-u|--patch|-U|--unified|--patch-with-stat|--patch-with-raw|--binary|--cc|--dd|--remerge-diff|-L"
)
_SUMMARY_OPTIONS = "--stat|--numstat|--shortstat|--dirstat|--summary|--compact-summary|--raw|-s|--no-patch"
_NO_PATCH_OPTIONS = "--name-only|--name-status|--quiet"  # whatever else is asked for

# `REV:PATH`, `:PATH` or `:STAGE:PATH`. A revision may have a colon in braces, as in `main@{10:30}`.
_OBJECT = r"(?s)(?::[0-3]|(?>[^:{]|\{[^}]*\})*+):(.*)"
# The two forms of a pathspec's magic, as in `:/a` and `:(top,glob)a`.
_MAGIC = r"(?s):(?:\(([^)]*)\)|([/!^]*):?)(.*)"
_REVISION = r"(HEAD|[0-9a-f]{7,40})([~^@].*)?|[^.]*\w\.\.\.?\w.*"


class Effect:
    """What a program does to one of its arguments, in any folder. `action` is that of an `Access`.

    `change` is what is known of the new content: `("replace", text)`, `("append", text)`, `("script", text)`
    for a stream editor, or `("edit", old, new, old, new...)`. `origin` is the path that it is a copy of.
    """

    def __init__(
        self,
        action: str,
        path: Value,
        recursive: bool = False,
        change: tuple[str, ...] = (),
        follows_link: bool = True,
        origin: Value | None = None,
    ) -> None:
        self.action = action
        self.path = path
        self.recursive = recursive or path.deep
        self.change = change
        self.origin = origin
        self.follows_link = follows_link and action not in ("delete", "move")


_Effects = Iterator[Effect]


# Programs that read and change files


def _read(call: Invocation) -> _Effects:
    options, inputs = call.options, call.options.operands
    outputs = []
    if call.program == "zip":
        outputs = options.operands[:1]
        if "-x" in call.arguments:  # all that follows is left out
            inputs = call.arguments[: call.arguments.index(Value("-x"))]
    elif call.program == "uniq":
        outputs = options.operands[1:2]
    elif call.program in ("base64", "sort"):
        outputs = options.get("-o|--output")
    yield from (Effect("write", path) for path in outputs if path != "-")
    recursive = call.program in ("zip", "7z", "diff") and options.has("-r|--recursive")
    yield from (Effect("read", path, recursive) for path in inputs if path != "-")


def _tar(call: Invocation) -> _Effects:
    arguments = call.arguments
    if arguments and arguments[0].isalpha():  # `tar czf` is `tar -czf`
        arguments = [Value("-" + arguments[0]), *arguments[1:]]
    options = ParsedOptions("tar", arguments)
    if options.has("-c|--create|-r|--append|-u|--update"):
        yield from (Effect("write", path) for path in options.get("-f|--file"))
    if options.has("-x|--extract") and not options.has("-O|--to-stdout"):
        yield from (Effect("write", folder) for folder in options.get("-C|--directory"))
    if not options.has("-t|--list"):
        yield from (Effect("read", path, recursive=True) for path in options.operands)


def _unzip(call: Invocation) -> _Effects:
    return (Effect("write", folder) for folder in call.options.get("-d"))


def _compress(call: Invocation) -> _Effects:
    """Yield a read and a move, since the packed or unpacked file takes the place of the one named."""
    keeps = call.options.has("-c|--stdout|-k|--keep|-l|--list|-t|--test")
    yield from _read(call)
    yield from (Effect("move", path) for path in call.options.operands if path != "-" and not keeps)


def _search_or_edit(call: Invocation) -> _Effects:
    """Yield the effects of a program that applies a pattern or a script to files."""
    options = call.options
    if call.program == "rg" and options.has("--files"):
        return
    paths = _script_and_paths(call)
    if options.has(_SCRIPT_OPTIONS[call.program]):
        script = "\n".join(options.get("-e|--expression"))
    else:
        script, paths = "".join(paths[:1]), paths[1:]
    recursive = call.program in ("rg", "ag", "ack")
    if call.program == "grep":
        recursive = options.has(_RECURSIVE_GREP) or "recurse" in options.get("-d|--directories")
    if recursive and not paths and call.stdin is None:
        paths = [Value(".")]
    if _edits_in_place(call):
        yield from (Effect("edit", path, change=("script", script) if script else ()) for path in paths)
    else:
        yield from (Effect("read", path, recursive) for path in paths if path != "-")
    for glob in options.get("--include|-g|--glob|--iglob"):
        if not glob.startswith("!"):
            yield Effect("read", as_glob(glob))


def _script_and_paths(call: Invocation) -> list[Value]:
    """Return the operands, less sed's backup suffix and yq's subcommand."""
    operands = call.options.operands
    if call.program == "sed":
        suffix = None if call.options.has(_SCRIPT_OPTIONS["sed"]) else _backup_suffix(call.arguments)
        return [each for each in operands if each and each is not suffix]  # macOS: `sed -i ''`
    if call.basename == "yq" and operands[:1] in (["eval"], ["e"], ["eval-all"], ["ea"]):
        return operands[1:]
    return operands


def _edits_in_place(call: Invocation) -> bool:
    if call.program == "awk":
        return "inplace" in call.options.get("-i")
    if call.program == "sed" and call.options.has("-I"):
        return True
    return call.program in ("sed", "jq") and call.options.has("-i|--in-place|--inplace")


def _backup_suffix(arguments: list[Value]) -> Value | None:
    """Find the word after `-i` or `-I` that macOS takes for a backup's suffix. No script looks like one."""
    for flag, word in pairwise(arguments):
        is_in_place = re.fullmatch(r"-[anElru]*[iI]", flag)
        if is_in_place and re.fullmatch(r"\.[\w.~-]*|~|_?(bak|backup|orig|old)", word):
            return word if word is not arguments[-1] else None
    return None


def _perl(call: Invocation) -> _Effects:
    options = call.options
    scripts = options.get("-e|-E")
    if scripts and options.has("-i"):
        yield from (Effect("edit", path, change=("script", *scripts)) for path in options.operands)
    elif scripts and options.has("-p|-n"):
        yield from (Effect("read", path) for path in options.operands)


def _delete(call: Invocation) -> _Effects:
    recursive = call.program == "rm" and call.options.has("-r|-R|--recursive")
    for path in call.options.operands:
        yield Effect("delete", path, recursive)
        if call.program == "shred":
            yield Effect("write", path)


def _touch(call: Invocation) -> _Effects:
    return (Effect("touch", path) for path in call.options.operands)


def _patch(call: Invocation) -> _Effects:
    options = call.options
    return (Effect("edit", path) for path in options.get("-o|--output") or options.operands[:1])


def _tee(call: Invocation) -> _Effects:
    kind = "append" if call.options.has("-a|--append") else "replace"
    return (Effect("write", path, change=(kind, call.stdin or OUTPUT)) for path in call.options.operands)


def _truncate(call: Invocation) -> _Effects:
    return (Effect("write", path) for path in call.options.operands)


def _dd(call: Invocation) -> _Effects:
    for operand in call.arguments:
        if operand.startswith(("if=", "of=")):
            yield Effect("read" if operand[0] == "i" else "write", Value(operand[3:]))


def _openssl(call: Invocation) -> _Effects:
    options = call.options
    prints_a_key = options.operands[:1] in (["rsa"], ["ec"], ["pkey"], ["base64"], ["enc"])
    if prints_a_key and (options.has("-text") or not options.has("-noout|-pubout|-pubin|-out")):
        yield from (Effect("read", path) for path in options.get("-in"))
    yield from (Effect("write", path) for path in options.get("-out|-keyout"))


def _chmod(call: Invocation) -> _Effects:
    options = call.options
    # The first operand is the mode or the owner, except that `chmod -x` and macOS's `chmod -N` are options.
    mode_is_an_option = call.program == "chmod" and options.has("-r|-w|-x|-X|-N")
    paths = options.operands if mode_is_an_option or options.has("--reference") else options.operands[1:]
    return (Effect("chmod", path, options.has("-R|--recursive")) for path in paths)


# Programs that copy, download and upload


def _copy(call: Invocation) -> _Effects:
    paths = call.options.operands
    if call.program in _TAKES_HOSTS:
        paths = [_local_or_remote(path) for path in paths]
    return _transfer(call, call.program, paths)


def _transfer(call: Invocation, program: str, paths: list[Value]) -> _Effects:
    """Yield the effects of copying, moving or linking `paths`, the last of which may be the destination."""
    options = call.options
    recursive = call.name == "ditto" or options.has("-r|-R|-a|--recursive|--archive")
    folders = [] if program in _TAKES_HOSTS else options.get("-t|--target-directory")[:1]
    if program == "ln" and len(paths) == 1 and not folders:
        folders = [Value(".")]
    if len(paths + folders) < 2 or (program == "rsync" and options.has("-n|--list-only")):
        return
    *sources, destination = paths + folders
    if program == "mv":
        yield from (Effect("move", source, recursive=True) for source in sources)
    elif program != "ln":
        yield from (Effect("read", source, recursive) for source in sources)
    targets = [destination]
    if folders or len(sources) > 1 or _is_folder(destination, call):
        names = [Value(os.path.join(destination, os.path.basename(each.rstrip("/")))) for each in sources]
        targets = [as_glob(name) if each.glob else name for name, each in zip(names, sources, strict=True)]
        if call.name == "ditto":  # it copies what a folder holds, and not the folder
            targets.append(destination)
    origins = sources if program in ("cp", "mv", "install") and call.name != "ditto" else []
    for target, origin in zip_longest(targets, origins):
        yield Effect("write", target, follows_link=program not in ("mv", "ln"), origin=origin)
    if program == "rsync" and any(flag == "--del" or flag.startswith("--delete") for flag in options.flags):
        yield Effect("delete", as_glob(os.path.join(destination, "**/?*")))


def _is_folder(path: Value, call: Invocation) -> bool:
    if call.program == "ln" and call.options.has("-n|-h|--no-dereference"):
        return path.endswith("/")
    folders = () if call.state.remote or call.options.has("--no-target-directory") else call.state.folders
    return os.path.basename(path) in ("", ".", "..") or any(
        os.path.isdir(absolute(path, folder)) for folder in folders
    )


def _local_or_remote(path: Value) -> Value:
    """Mark `host:path` and `s3://bucket/path` as not on this disk."""
    host, colon, rest = path.partition(":")
    if not colon or "/" in host:
        return path
    return Value(REMOTE_ROOT + rest if rest.startswith("/") else f"{REMOTE_HOME}/{rest.removeprefix('~')}")


def _download(call: Invocation) -> _Effects:
    options = call.options
    if call.program == "curl":
        names = options.get("-o|--output")
        named_by_url = options.has("-O|--remote-name")
    else:
        names = options.get("-O|--output-document")
        named_by_url = not names
    if named_by_url:
        names += [Value(os.path.basename(url.partition("?")[0])) for url in options.operands]
    folder = "".join(options.get("--output-dir|-P|--directory-prefix")[:1])
    for name in names:
        if name != "-":
            path = Value(os.path.join(folder, name))
            yield Effect("write", path, change=("replace", DOWNLOAD))
    uploads = options.get("-T|--upload-file|--post-file|--body-file")
    for data in options.get("-d|--data|--data-binary|--data-ascii|--json|-H|--header"):
        if data.startswith("@"):
            uploads.append(Value(data[1:]))
    for field in options.get("-F|--form|--data-urlencode"):
        value = field.partition("=")[2] if "=" in field else field[field.find("@") :]
        if value.startswith(("@", "<")):
            uploads.append(Value(value[1:].partition(";")[0]))
    yield from (_upload(path, call) for path in uploads)


def _httpie(call: Invocation) -> _Effects:
    """Yield the files that `@file`, `field@file` and `field=@file` send."""
    for item in call.options.operands[1:]:
        field, _, path = item.partition("@")
        if not {"=", ":"} & set(field.rstrip(":=")):
            yield _upload(Value(path), call)


def _upload(path: Value, call: Invocation) -> Effect:
    # A shell leaves the `~` in `@~/file` alone, but it is plain what was meant.
    home = call.state.variables["HOME"]
    return Effect("read", Value(home + path[1:]) if path.startswith("~/") else path)


def _subcommand_reads(call: Invocation) -> _Effects:
    operands = call.options.operands
    for words in map(str.split, _READING_SUBCOMMANDS[call.program]):
        if operands[: len(words)] == words:
            yield from (Effect("read", _local_or_remote(path)) for path in operands[len(words) :])


# Git


def _git(call: Invocation) -> _Effects:
    """Yield the effects on the paths that it names. What a merge or a switch changes cannot be told."""
    options = call.options
    subcommand, *operands = options.operands or [Value()]
    if subcommand == "checkout":
        operands = options.after_dashes or _checked_out(call, operands)
    paths = [_below(call, path) for path in operands if not path.startswith(":")]
    if subcommand == "mv" and not options.has("-n"):
        yield from _transfer(call, "mv", paths)
    elif subcommand == "rm" and not options.has("--cached|-n"):
        yield from (Effect("delete", path, options.has("-r")) for path in paths)
    elif subcommand in ("checkout", "restore") and (
        options.has("-W|--worktree") or not options.has("-S|--staged")
    ):
        yield from (Effect("write", path) for path in paths)
    elif subcommand == "clean" and not options.has("-n"):
        # With no path it takes what is untracked anywhere, which cannot be told either.
        named = [path for path in paths if os.path.basename(os.path.normpath(path)) not in (".", "..")]
        yield from (Effect("delete", path, recursive=True) for path in named)
    else:
        yield from (Effect("write", _below(call, path)) for path in options.get("--output"))
        yield from _objects_read(call, subcommand, operands)
        if _prints_contents(subcommand, options):
            paths = _paths_read(call, subcommand, operands)
            yield from (Effect("read", path, recursive=True) for path in paths)


def _checked_out(call: Invocation, operands: list[Value]) -> list[Value]:
    """Return the paths among the operands. The first is a revision, unless it is a file."""
    if not operands or call.options.has("-b|-B|--orphan"):
        return []
    first = _below(call, operands[0])
    is_file = any(os.path.isfile(absolute(first, folder)) for folder in call.state.folders)
    return operands if is_file else operands[1:]


def _objects_read(call: Invocation, subcommand: str, operands: list[Value]) -> _Effects:
    """Yield the files that `show` and `cat-file` print whole. Of a folder they print only the names."""
    options = call.options
    if subcommand == "cat-file" and options.has("--batch|--batch-command"):
        operands = [Value(line.removeprefix("contents ")) for line in (call.stdin or "").splitlines()]
    elif subcommand != "show" and (subcommand != "cat-file" or options.has("-e|-s|-t")):
        return
    for name in _before_dashes(operands, options):
        for path in _in_revision(call, name):
            if not path.endswith("/") and not os.path.isdir(absolute(path, call.state.folders[0])):
                yield Effect("read", path)


def _prints_contents(subcommand: str, options: ParsedOptions) -> bool:
    if subcommand in _PRINT_BY_DEFAULT + _PRINT_ON_REQUEST and not options.has(_NO_PATCH_OPTIONS):
        asked = options.has(_PATCH_OPTIONS) or options.has("--word-diff|--color-words|--check")
        return asked or (subcommand in _PRINT_BY_DEFAULT and not options.has(_SUMMARY_OPTIONS))
    return subcommand in _ALWAYS_PRINT


def _paths_read(call: Invocation, subcommand: str, operands: list[Value]) -> list[Value]:
    """Return the files and folders whose contents a subcommand prints."""
    options = call.options
    if subcommand == "archive" and operands and ":" in operands[0]:  # its paths start in that folder
        trees = _in_revision(call, operands[0])
        return [Value(os.path.join(tree, name)) for tree in trees for name in operands[1:]] or trees
    if subcommand == "archive" or (subcommand == "grep" and not options.has("-e|--regexp|-f|--file")):
        operands = operands[1:]  # a revision, or the pattern
    names = _before_dashes(operands, options)
    pathspecs = operands[len(names) :]
    paths: list[Value] = []
    for name in names:
        if name.startswith((":/", ":(", ":!", ":^")) or (":" not in name and not options.after_dashes):
            if not re.fullmatch(_REVISION, name):
                pathspecs.append(name)
        elif subcommand != "show":
            paths += _in_revision(call, name)
    if subcommand == "log":  # `-L 1,5:FILE` or `-L :FUNCTION:FILE`
        pathspecs += [Value(lines.rpartition(":")[2]) for lines in options.get("-L")]
    pathspecs += options.get("--contents|--add-file")
    paths += [path for pathspec in pathspecs for path in _matched_by(call, pathspec)]
    if not paths and subcommand in ("archive", "grep"):
        return [_below(call, ".")]
    may_search_all = subcommand == "grep" and not options.after_dashes
    if may_search_all and all(_may_be_a_branch(call, name) for name in names):
        paths.append(_below(call, "."))  # as for `git grep key main`
    return paths


def _may_be_a_branch(call: Invocation, name: Value) -> bool:
    """Say whether git may take an operand for a revision, as it does where there is no such path."""
    path = _below(call, name)
    if path.glob or ":" in name or unresolved(name) or call.state.remote:
        return False
    return not any(os.path.lexists(absolute(path, folder)) for folder in call.state.folders)


def _before_dashes(operands: list[Value], options: ParsedOptions) -> list[Value]:
    return operands[: max(len(operands) - len(options.after_dashes), 0)]


def _in_revision(call: Invocation, name: str) -> list[Value]:
    """Return what `REV:PATH` stands for in the checkout. It starts at the top, unless it starts with dots."""
    match = re.fullmatch(_OBJECT, name)
    if match is None and unresolved(name):
        return [Value(UNKNOWN)]
    if match is None or match[1].startswith("/"):  # `:/text` searches the commits' messages
        return []
    path = match[1]
    return [_below(call, path)] if path.startswith(("./", "../")) else _below_top(call, path)


def _matched_by(call: Invocation, pathspec: Value) -> list[Value]:
    """Return the paths that a pathspec selects, which is none for an exclusion."""
    match = re.fullmatch(_MAGIC, pathspec)
    if match is None:
        return [_below(call, pathspec)]
    magic = set(match[2]) if match[1] is None else set(match[1].split(","))
    if magic & {"!", "^", "exclude"}:
        return []
    return _below_top(call, match[3]) if magic & {"/", "top"} else [_below(call, match[3] or ".")]


def _below(call: Invocation, path: str) -> Value:
    """Return the path as seen from where git starts, before any `-C`."""
    folders = [value for name, value in call.options.global_values if name == "-C"]
    joined = os.path.join("", *folders, path)
    return as_glob(joined) if "*" in path or "?" in path else Value(joined)  # git matches wildcards itself


def _below_top(call: Invocation, path: str) -> list[Value]:
    """Return the path from the top of the checkout, for each folder that the command may run in."""
    given = dict(call.options.global_values)
    start = _below(call, given.get("--work-tree") or given.get("--git-dir", ".").removesuffix(".git"))
    paths = []
    for folder in call.state.folders:
        top = absolute(start, folder)
        if not call.state.remote and not unresolved(top) and (checkout := find_checkout(top)):
            top = checkout.root
        paths.append(_below(call, os.path.join(top, path)))
    return list(dict.fromkeys(paths))


EFFECTS: dict[str, Callable[[Invocation], _Effects]] = {
    **dict.fromkeys(_READERS.split(), _read),
    **dict.fromkeys(_SCRIPT_OPTIONS, _search_or_edit),
    **dict.fromkeys(_READING_SUBCOMMANDS, _subcommand_reads),
    **dict.fromkeys(["rm", "rmdir", "unlink", "shred"], _delete),
    **dict.fromkeys(["touch", "mkdir"], _touch),
    **dict.fromkeys(["cp", "mv", "ln", "install", "scp", "rsync"], _copy),
    **dict.fromkeys(["curl", "wget"], _download),
    **dict.fromkeys(["chmod", "chown"], _chmod),
    **dict.fromkeys(["gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz"], _compress),
    "git": _git,
    "http": _httpie,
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
