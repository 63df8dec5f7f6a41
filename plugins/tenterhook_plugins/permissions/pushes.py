"""The rules about pushes that overwrite, and about protected branches."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator

from tenterhook.shell import Command, Script, parse

from .branches import DETACHED, UNKNOWN, Checkout, Checkouts, Steps, folder_of, resolve
from .finding import Finding
from .refspecs import pushed_to

COMMITTING = ("commit", "merge", "cherry-pick", "revert", "am")
NO_COMMIT = ("--abort", "--quit", "--no-commit", "--ff-only")
# No alias can take these names, so git need not be asked about them.
BUILT_IN = {*COMMITTING, "add", "branch", "checkout", "diff", "fetch", "log", "pull", "push", "show"}
BUILT_IN |= {"grep", "ls-files", "rebase", "reset", "restore", "rev-parse", "stash", "status", "switch"}
MAX_ALIAS_DEPTH = 3
OTHERS_WORK = "commits that only the remote has would be lost"
USE_A_LEASE = "`--force-with-lease` is safer: it refuses to overwrite commits that you have not fetched."
USE_A_BRANCH = "Work on a branch of its own (`git switch -c NAME`), and open a pull request."


def findings(script: Script, protected: list[str]) -> Iterator[Finding]:
    checkouts = Checkouts(protected)
    commands = list(_follow(script, [(None, "ok")], checkouts, MAX_ALIAS_DEPTH if protected else 0))
    checkouts.finish()
    for command in commands:
        for finding in _in_command(command, checkouts, protected):
            yield finding.about(command)


def _follow(script: Script, start: Steps, checkouts: Checkouts, depth: int) -> Iterator[Command]:
    """Follow a script, and yield its git commands, with aliases spelt out to this depth."""
    commands = script.commands(wrappers=True)
    for command in commands:
        checkouts.previous[command] = [
            each for step in script.previous(command) for each in ([step] if step[0] else start)
        ]
    for command in commands:
        if command.dry_run or not command.operands:
            continue
        if depth and (alias := _alias(command, checkouts)) and (inner := alias.commands(wrappers=True)):
            yield from _follow(alias, checkouts.previous[command], checkouts, depth - 1)
            checkouts.follow_alias(command, end=inner[-1])
            continue
        checkouts.follow(command)
        if command.family == "git":
            yield command


def _alias(command: Command, checkouts: Checkouts) -> Script | None:
    """Return the script that an alias stands for, with a last command that marks its end."""
    name = command.operands[0]
    if command.family != "git" or name in BUILT_IN:
        return None
    alias = dict(checkouts.of(command).config_for(command)).get(f"alias.{name.lower()}")
    if alias is None:
        return None
    start = alias[1:] if alias.startswith("!") else f"git {alias}"
    arguments = shlex.join(command.args[command.args.index(name) + 1 :])
    return parse(f"({start} {arguments}\n)\ntrue", folder_of(command) or "/")


def _in_command(command: Command, checkouts: Checkouts, protected: list[str]) -> Iterator[Finding]:
    subcommand, checkout = command.operands[0], checkouts.of(command)

    def pushed() -> list[str]:
        return [name for each in checkouts.branches(command) for name in pushed_to(command, checkout, each)]

    if subcommand == "push" and not command.has("-n"):
        yield from _overwrites(command, checkout, pushed)
        if protected:
            yield from protected_findings(command.source, "pushes to", pushed(), protected, checkout)
    elif protected and command.operands[:2] == ("subtree", "push"):
        name = command.operands[-1].rpartition(":")[2].removeprefix("refs/heads/")
        names = [resolve(name, each) for each in checkouts.branches(command)]
        yield from protected_findings(command.source, "pushes to", names, protected, checkout)
    elif protected and subcommand in COMMITTING and not command.has(*NO_COMMIT):
        names = checkouts.branches(command)
        yield from protected_findings(command.source, "commits on", names, protected, checkout)


def protected_findings(
    source: str, verb: str, branches: list[str], protected: list[str], checkout: Checkout
) -> Iterator[Finding]:
    """Yield a finding for each of the branches that is protected, or may be."""
    for branch in dict.fromkeys(branches):
        if branch == UNKNOWN:
            cause = f"{verb} a branch that cannot be worked out, and may be protected"
            yield Finding("dynamic", source, cause, instead="Write the folder and the branch out.")
        elif _is_branch(branch) and checkout.matches(branch, protected):
            cause = f"{verb} {branch}, a protected branch"
            yield Finding("protected-branch", source, cause, instead=USE_A_BRANCH)


def _overwrites(command: Command, checkout: Checkout, pushed: Callable[[], list[str]]) -> Iterator[Finding]:
    refspecs = command.operands[1:]
    deleted = [
        each.lstrip("+:") for each in refspecs if each.lstrip("+").startswith(":") and each.strip("+:")
    ]
    if command.has("-d", "--delete"):
        deleted = list(refspecs[1:]) or ["a branch"]
    forced = command.has("-f", "--force") or any(each.startswith("+") for each in refspecs)
    if command.has("--mirror", "--prune"):
        cause = "deletes every branch on the remote that is not here"
        yield Finding("git-remote", command.source, cause, lost=OTHERS_WORK, instead="Push branches by name.")
    elif deleted:
        yield Finding(
            "git-remote", command.source, f"deletes {', '.join(deleted)} on the remote", lost=OTHERS_WORK
        )
    elif forced or command.has("--force-with-lease"):
        branches = pushed()
        named = [branch for branch in dict.fromkeys(branches) if branch not in (UNKNOWN, DETACHED)]
        cause = f"overwrites the history of {', '.join(named) or 'a branch'} on the remote"
        if forced:
            yield Finding("git-remote", command.source, cause, lost=OTHERS_WORK, instead=USE_A_LEASE)
        else:
            sweeping = command.has("--all", "--branches", "--tags")
            own = bool(branches) and not sweeping and all(_is_own(branch, checkout) for branch in branches)
            lost = "commits that others build on may be lost"
            yield Finding("git-remote", command.source, cause, lost=lost, waived=own)


def _is_own(branch: str, checkout: Checkout) -> bool:
    """Whether it is one known branch, and not one that everybody shares."""
    is_shared = checkout.key(branch) in map(checkout.key, checkout.default_branches)
    return _is_branch(branch) and "*" not in branch and not is_shared


def _is_branch(name: str) -> bool:
    return name not in (UNKNOWN, DETACHED) and not name.startswith("refs/")
