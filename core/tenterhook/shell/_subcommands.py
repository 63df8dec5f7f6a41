"""What the subcommands of git and of tools for containers and clouds do to their paths."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from tenterhook.shell._calls import Call
from tenterhook.shell._effect import Effect
from tenterhook.shell._transfers import located, transfer
from tenterhook.shell._values import Value, absolute, pattern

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


def subcommand_reads(call: Call, folders: Sequence[Value] = ()) -> Iterator[Effect]:
    operands = call.options.operands
    for name in READING_SUBCOMMANDS.get(call.program, ()) + COPYING_SUBCOMMANDS.get(call.program, ()):
        words = name.split()
        if operands[: len(words)] != words or call.options.has("--stat|--name-only|--name-status|--quiet"):
            continue
        if name == "log" and not call.options.has("-p|-u|--patch"):
            continue
        if name == "grep" and not call.options.has("-e|--regexp|-f|--file"):
            words.append("its pattern")
        for path in operands[len(words) :]:
            if not path.startswith((":!", ":^", ":(exclude")):
                yield Effect("read", located(path) if ":" in path or not folders else _below(folders, path))


def git(call: Call) -> Iterator[Effect]:
    """The paths that it names. What a merge or a checkout of a branch changes cannot be told."""
    options = call.options
    subcommand, *paths = options.operands or [Value()]
    folders = [value for name, value in options.global_values if name == "-C"]
    if subcommand == "checkout":
        paths = options.after_dashes or _checked_out(call, folders, paths)
    paths = [_below(folders, path) for path in paths if not path.startswith(":")]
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
        yield from (Effect("write", _below(folders, path)) for path in options.get("--output"))
        yield from subcommand_reads(call, folders)


def _checked_out(call: Call, folders: list[Value], operands: list[Value]) -> list[Value]:
    """Without a `--`, the first operand is a revision unless it is a file."""
    if not operands or call.options.has("-b|-B|--orphan"):
        return []
    first = _below(folders, operands[0])
    is_file = any(os.path.isfile(absolute(first, folder)) for folder in call.state.folders)
    return operands if is_file else operands[1:]


def _below(folders: Sequence[Value], path: Value) -> Value:
    joined = os.path.join(*folders, path) if folders else path
    return pattern(joined) if "*" in path else Value(joined)  # git matches wildcards itself
