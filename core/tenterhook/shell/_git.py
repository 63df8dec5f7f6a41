"""What git's subcommands do to the paths that they name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from tenterhook.files import find_checkout
from tenterhook.shell._calls import Call
from tenterhook.shell._effect import Effect
from tenterhook.shell._options import Options
from tenterhook.shell._transfers import transfer
from tenterhook.shell._values import UNKNOWN, Value, absolute, pattern, unresolved

ALWAYS_PRINT = ("annotate", "archive", "blame", "fast-export", "format-patch", "grep")
PRINT_BY_DEFAULT = ("diff", "difftool", "show")
PRINT_ON_REQUEST = ("diff-files", "diff-index", "diff-tree", "log", "reflog", "whatchanged")
PATCH = "-p|-u|--patch|-U|--unified|--patch-with-stat|--patch-with-raw|--binary|--cc|--dd|--remerge-diff|-L"
SUMMARY = "--stat|--numstat|--shortstat|--dirstat|--summary|--compact-summary|--raw|-s|--no-patch"
NO_PATCH = "--name-only|--name-status|--quiet"  # whatever else is asked for

# `REV:PATH`, `:PATH` or `:STAGE:PATH`. A revision may have a colon in braces, as in `main@{10:30}`.
OBJECT = r"(?s)(?::[0-3]|(?>[^:{]|\{[^}]*\})*+):(.*)"
# The two forms of a pathspec's magic, as in `:/a` and `:(top,glob)a`.
MAGIC = r"(?s):(?:\(([^)]*)\)|([/!^]*):?)(.*)"
REVISION = r"(HEAD|[0-9a-f]{7,40})([~^@].*)?|[^.]*\w\.\.\.?\w.*"


def git(call: Call) -> Iterator[Effect]:
    """Yield the effects on the paths that it names. What a merge or a switch changes cannot be told."""
    options = call.options
    subcommand, *operands = options.operands or [Value()]
    if subcommand == "checkout":
        operands = options.after_dashes or _checked_out(call, operands)
    paths = [_below(call, path) for path in operands if not path.startswith(":")]
    if subcommand == "mv" and not options.has("-n"):
        yield from transfer(call, "mv", paths)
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


def _checked_out(call: Call, operands: list[Value]) -> list[Value]:
    """Without a `--`, the first operand is a revision unless it is a file."""
    if not operands or call.options.has("-b|-B|--orphan"):
        return []
    first = _below(call, operands[0])
    is_file = any(os.path.isfile(absolute(first, folder)) for folder in call.state.folders)
    return operands if is_file else operands[1:]


def _objects_read(call: Call, subcommand: str, operands: list[Value]) -> Iterator[Effect]:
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


def _prints_contents(subcommand: str, options: Options) -> bool:
    if subcommand in PRINT_BY_DEFAULT + PRINT_ON_REQUEST and not options.has(NO_PATCH):
        asked = options.has(PATCH) or options.has("--word-diff|--color-words|--check")
        return asked or (subcommand in PRINT_BY_DEFAULT and not options.has(SUMMARY))
    return subcommand in ALWAYS_PRINT


def _paths_read(call: Call, subcommand: str, operands: list[Value]) -> list[Value]:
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
            pathspecs += [] if re.fullmatch(REVISION, name) else [name]
        elif subcommand != "show":
            paths += _in_revision(call, name)
    if subcommand == "log":  # `-L 1,5:FILE` or `-L :FUNCTION:FILE`
        pathspecs += [Value(lines.rpartition(":")[2]) for lines in options.get("-L")]
    pathspecs += options.get("--contents|--add-file")
    paths += [path for pathspec in pathspecs for path in _matched_by(call, pathspec)]
    return paths or ([_below(call, ".")] if subcommand in ("archive", "grep") else [])


def _before_dashes(operands: list[Value], options: Options) -> list[Value]:
    return operands[: max(len(operands) - len(options.after_dashes), 0)]


def _in_revision(call: Call, name: str) -> list[Value]:
    """Return what `REV:PATH` stands for in the checkout. It starts at the top, unless it starts with dots."""
    match = re.fullmatch(OBJECT, name)
    if match is None and unresolved(name):
        return [Value(UNKNOWN)]
    if match is None or match[1].startswith("/"):  # `:/text` searches the commits' messages
        return []
    path = match[1]
    return [_below(call, path)] if path.startswith(("./", "../")) else _below_top(call, path)


def _matched_by(call: Call, pathspec: Value) -> list[Value]:
    match = re.fullmatch(MAGIC, pathspec)
    if match is None:
        return [_below(call, pathspec)]
    magic = set(match[2]) if match[1] is None else set(match[1].split(","))
    if magic & {"!", "^", "exclude"}:
        return []
    return _below_top(call, match[3]) if magic & {"/", "top"} else [_below(call, match[3] or ".")]


def _below(call: Call, path: str) -> Value:
    """Return the path as seen from where git starts, before any `-C`."""
    folders = [value for name, value in call.options.global_values if name == "-C"]
    joined = os.path.join("", *folders, path)
    return pattern(joined) if "*" in path or "?" in path else Value(joined)  # git matches wildcards itself


def _below_top(call: Call, path: str) -> list[Value]:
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
