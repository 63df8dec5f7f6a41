"""Lists what a `git add`, `commit` or `push` would record. No program in git's config is run."""

from __future__ import annotations

import ast
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from tenterhook.files import find_checkout
from tenterhook.shell import Command
from tenterhook_plugins._git import Git, GitError, GitTimeoutError

from .branches import folder_of
from .workspace import text_of

MAX_FILE_LENGTH = 1_000_000
GIT_SECONDS = 10  # for all the questions about one command
CONFIG = f"-c core.bigFileThreshold={MAX_FILE_LENGTH} -c core.quotePath=true -c diff.autoRefreshIndex=false"
PATCH = (
    "-U0 --diff-filter=AMT --no-color --no-prefix --no-relative --no-renames --no-ext-diff --no-textconv "
    "--ignore-submodules"
)
LOG = "--patch --root --format= --no-show-signature --max-count=500"


@dataclass(frozen=True)
class Staged:
    """A file that would be recorded. `added` is None if it is untracked, and so is new throughout."""

    path: str
    is_new: bool
    added: str | None = None

    def text(self) -> str:
        """Return the lines that are new to git."""
        if self.added is not None:
            return self.added
        return "" if os.path.islink(self.path) else text_of(self.path, MAX_FILE_LENGTH) or ""


def staged_by(command: Command) -> list[Staged]:
    """List the files that a command would stage, commit or push. Raise GitTimeoutError if git is too slow."""
    subcommand, *pathspecs = command.operands or [""]
    adds = subcommand in ("add", "stage") and not command.has("-n")
    pushes = subcommand == "push" and not command.has("-n", "-d", "--delete")
    folder = folder_of(command) if adds or pushes or subcommand == "commit" else None
    if folder is None or command.dry_run:
        return []
    # A file that is named may not be there yet, and nor may the repository.
    named = [os.path.normpath(os.path.join(folder, name)) for name in pathspecs] if adds else []
    if (checkout := find_checkout(folder)) is None:
        return [Staged(path, is_new=True) for path in named]
    if not command.understood and any(re.search("[$`…]", name) for name in pathspecs):
        pathspecs = [":/"]
    git = _Repository(folder, checkout.root)
    if pushes:
        return git.unpushed(command)
    if not adds:
        changed = git.changes("--", *pathspecs) if pathspecs or command.has("-a", "--all") else []
        leaves_the_rest = pathspecs and not command.has("-i", "--include")
        return git.changes("--cached", "--", *(pathspecs if leaves_the_rest else ())) + changed
    if not pathspecs and not command.has("-A", "--all", "-u", "--update", "--pathspec-from-file"):
        return []
    found = git.changes("--", *pathspecs)
    if not command.has("-u", "--update"):
        forced = command.has("-f", "--force")
        new = git.untracked(pathspecs or [":/"], with_ignored=forced)
        new += (path for path in named if forced and not os.path.lexists(path))
        found += (Staged(path, is_new=True) for path in new)
    return found


class _Repository:
    """Asks git under the person's own config, since their global ignore file decides what is staged."""

    def __init__(self, folder: str, top: str) -> None:
        self._top = top
        self._git = Git(folder, time.monotonic() + GIT_SECONDS, personal=True, online=True)
        with suppress(GitError):  # then the next question fails too
            self._git.switch_off_filters()

    def _ask(self, *arguments: str) -> str:
        """Return git's output. Where it refuses, as for a path outside the checkout, so would the command."""
        try:
            return os.fsdecode(self._git.run(*arguments))
        except GitTimeoutError:
            raise
        except GitError:
            return ""

    def untracked(self, pathspecs: list[str], with_ignored: bool) -> list[str]:
        options = () if with_ignored else ("--exclude-standard",)
        listing = self._ask("ls-files", "-z", "--others", "--full-name", *options, "--", *pathspecs)
        return [os.path.join(self._top, name) for name in listing.split("\0")[:-1]]

    def unpushed(self, push: Command) -> list[Staged]:
        """List the changes in the commits that a push would send, and that no remote is known to have."""
        sources = [refspec.lstrip("+").partition(":")[0] for refspec in push.operands[2:]] or ["HEAD"]
        # A branch that the same call makes, or that a variable names, is taken to start here.
        commits = [
            self._ask("rev-parse", "--verify", "--quiet", "--end-of-options", source).strip() or "HEAD"
            for source in filter(None, sources)
        ]
        if push.has("--all", "--branches", "--mirror") or "*" in "".join(sources):
            commits.append("--branches")
        if push.has("--tags", "--mirror"):
            commits.append("--tags")
        arguments = *LOG.split(), *commits, "--not", "--remotes", "--"
        return self.changes(*arguments, subcommand="log") if commits else []

    def changes(self, *arguments: str, subcommand: str = "diff") -> list[Staged]:
        """List the files in a diff, each with the lines that it gains."""
        patch = self._ask(*CONFIG.split(), subcommand, *PATCH.split(), *arguments)
        found = []
        for part in re.split(r"(?m)^diff --git ", patch)[1:]:
            header, _, hunks = part.partition("\n@@")
            names = header.partition("\n")[0]  # the same name twice, as renames are off
            path = os.path.join(self._top, _unquoted(names[len(names) // 2 + 1 :]))
            added = "\n".join(line[1:] for line in hunks.split("\n") if line.startswith("+"))
            # An empty file may yet be filled before it is committed, but a commit stays as it is.
            if hunks or "\nBinary files " in header or subcommand == "diff":
                found.append(Staged(path, "\nnew file mode " in header, added))
        return found


def _unquoted(name: str) -> str:
    """Read a name that git has quoted as C does."""
    return os.fsdecode(ast.literal_eval(f"b{name}")) if name.startswith('"') else name
