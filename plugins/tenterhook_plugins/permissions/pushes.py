"""The rules about pushes that overwrite, and about protected branches."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tenterhook.shell import Command, parse

from .branches import DETACHED, UNKNOWN, Checkout, Checkouts, folder_of
from .finding import Finding
from .refspecs import pushed_to

COMMITTING = ("commit", "merge", "cherry-pick", "revert", "am")
NO_COMMIT = ("--abort", "--quit", "--no-commit", "--ff-only")
# No alias can take these names, so git need not be asked about them.
BUILT_IN = {*COMMITTING, "add", "branch", "checkout", "diff", "fetch", "log", "pull", "push", "show"}
BUILT_IN |= {"grep", "ls-files", "rebase", "reset", "restore", "rev-parse", "stash", "status", "switch"}
DEEPEST_ALIAS = 3
OTHERS_WORK = "commits that only the remote has would be lost"
USE_A_LEASE = "`--force-with-lease` is safer: it refuses to overwrite commits that you have not fetched."
USE_A_BRANCH = "Work on a branch of its own (`git switch -c NAME`), and open a pull request."


def findings(commands: Sequence[Command], protected: list[str]) -> Iterator[Finding]:
    checkouts = Checkouts()
    for command in _of_git(commands, checkouts, DEEPEST_ALIAS if protected else 0):
        subcommand = command.operands[0] if command.family == "git" else ""
        found: list[Finding] = []
        if subcommand == "push" and not command.has("-n"):
            checkout = checkouts.of(command)
            found += _overwrites(command, checkout)
            if protected:
                found += _protected(command, "pushes to", pushed_to(command, checkout), protected)
        elif protected and command.operands[:2] == ("subtree", "push"):
            branch = checkouts.of(command).resolve(command.operands[-1].rpartition(":")[2])
            found += _protected(command, "pushes to", [branch.removeprefix("refs/heads/")], protected)
        elif protected and subcommand in COMMITTING and not command.has(*NO_COMMIT):
            found += _protected(command, "commits on", [checkouts.of(command).branch], protected)
        yield from (finding.about(command) for finding in found)
        checkouts.follow(command)


def _of_git(commands: Sequence[Command], checkouts: Checkouts, depth: int) -> Iterator[Command]:
    """The commands of git and gh that do something, with aliases spelt out to this depth."""
    for command in commands:
        if command.family not in ("git", "gh") or command.dry_run or not command.operands:
            continue
        name, alias = command.operands[0], None
        if depth and command.family == "git" and name not in BUILT_IN:
            alias = dict(checkouts.of(command).config_for(command)).get(f"alias.{name.lower()}")
        if alias is None:
            yield command
            continue
        start = alias[1:] if alias.startswith("!") else f"git {alias}"
        arguments = shlex.join(command.args[command.args.index(name) + 1 :])
        script = parse(f"{start} {arguments}", folder_of(command) or "/")
        yield from _of_git(script.commands(wrappers=True), checkouts, depth - 1)


def _protected(command: Command, verb: str, branches: list[str], protected: list[str]) -> Iterator[Finding]:
    for branch in dict.fromkeys(branches):
        if branch == UNKNOWN:
            cause = f"{verb} a branch that cannot be worked out, and may be protected"
            yield Finding("dynamic", command.source, cause, instead="Write the folder and the branch out.")
        elif _is_branch(branch) and any(fnmatchcase(branch, pattern) for pattern in protected):
            cause = f"{verb} {branch}, a protected branch"
            yield Finding("protected-branch", command.source, cause, instead=USE_A_BRANCH)


def _overwrites(command: Command, checkout: Checkout) -> Iterator[Finding]:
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
        branches = pushed_to(command, checkout)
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
    return _is_branch(branch) and "*" not in branch and branch not in checkout.default_branches


def _is_branch(name: str) -> bool:
    return name not in (UNKNOWN, DETACHED) and not name.startswith("refs/")
