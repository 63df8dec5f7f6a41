"""The commands of version control that discard work or history. `git push` is judged in `pushes`."""

from __future__ import annotations

import os
from functools import partial

from tenterhook.shell import Command

from .row import Row

FORCE = "-f|--force"


def _checks_out_paths(command: Command) -> bool:
    operands = command.operands[1:]
    if "--" in command.args[:-1] or command.has("--ours", "--theirs", "--pathspec-from-file"):
        return True
    if not operands or command.has("-b", "-B", "--orphan", "-t", "--track", "--detach"):
        return False
    if len(operands) > 1 or operands[0] in (".", "..") or operands[0].startswith(("./", "../", ":")):
        return True
    path = os.path.join(*command.values("-C"), operands[0])
    folders = filter(None, command.folders)
    return "*" in path or any(os.path.lexists(os.path.join(folder, path)) for folder in folders)


def _prunes_at_once(command: Command) -> bool:
    return not {"now", "all"}.isdisjoint(command.values("--prune"))


changes = partial(
    Row, "git-discard", lost="uncommitted changes would be lost", instead="`git stash` sets them aside."
)
history = partial(Row, "git-discard", lost="commits that nothing else leads to would be lost")
branch = partial(history, instead="`git branch -d` deletes it only if it is merged.")

ROWS = [
    changes("git reset", "resets the working tree", flags="--hard|--merge"),
    changes("git checkout", "overwrites files with `{all}`", when=_checks_out_paths),
    changes("git checkout|switch", "switches by force", flags=FORCE + "|--discard-changes"),
    changes("git restore", "overwrites {}", unless="-S|--staged"),
    changes("git restore", "overwrites {}", flags="-W|--worktree"),
    changes("git rm", "deletes {} by force", flags=FORCE, unless="-n"),
    changes("git checkout-index", "overwrites files from the index", flags=FORCE),
    changes("git read-tree", "resets the working tree", flags="--reset -u"),
    changes("git worktree remove", "removes the worktree {} by force", flags=FORCE),
    changes("git submodule deinit|update", "resets submodules by force", flags=FORCE),
    Row(
        "git-discard",
        "git clean",
        "deletes untracked files",
        flags=FORCE,
        unless="-n",
        lost="git has no copy of them",
        instead="`git clean -n` lists them, and `git stash -u` sets them aside.",
    ),
    Row("git-discard", "git stash drop", "drops a stash", lost="its changes would be lost"),
    Row("git-discard", "git stash clear", "drops every stash", lost="their changes would be lost"),
    branch("git branch", "deletes the branch {} by force", flags="-D"),
    branch("git branch", "deletes the branch {} by force", flags="-d|--delete " + FORCE),
    history("git update-ref", "deletes the ref {}", flags="-d"),
    history("git reflog expire|delete|drop", "removes entries of the reflog", unless="-n"),
    history("git gc", "prunes unreachable objects at once", when=_prunes_at_once),
    history("git lfs prune", "deletes local copies of large files", flags=FORCE),
    changes("hg|svn revert", "overwrites {}", instead=""),
    history("git prune", "prunes unreachable objects", unless="-n"),
    history("git filter-branch|filter-repo", "rewrites all of the history", unless="--analyze"),
    history("git-filter-repo|bfg", "rewrites all of the history", unless="--analyze"),
]
