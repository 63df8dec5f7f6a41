"""Decides which calls `approve_read_only` spares the client's own prompt. Reading alone is not enough."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from tenterhook.files import canonical, find_checkout
from tenterhook.shell import Access, Command, Script
from tenterhook_plugins._git import ask_git

from .branches import git_folders
from .secrets import is_hidden_at_home, is_secret_path
from .workspace import Workspace, with_real, within

SHOW_NO_CONTENTS = {"[", "cd", "du", "echo", "find", "ls", "stat", "test", "tree", "wc"}
GIT_SHOWS_CONTENTS = {"cat-file", "diff", "grep", "show"}
GIT_SUMMARY = r"--(stat|numstat|shortstat|name-only|name-status|quiet|no-patch)(=.*)?"
GIT_PATCH = r"-[a-zA-Z]*[puUc]\d*|--(patch|unified|cc|dd|binary|remerge|diff-merges|(word|color)-[dw]).*"
# Options that change only what a search matches or how it prints, and never which files it opens.
PLAIN_OPTION = r"-[cFilnw]+|-[ABCU]\d+|--(count|fixed-strings|ignore-case|line-number|no-color|word-regexp)"
# These can make ripgrep search what git ignores, so a search that meets one is not approved.
RIPGREP_IGNORE_FILES = (".ignore", ".rgignore")
MAX_NAMES_CHECKED = 20_000


def needs_no_prompt(script: Script, workspace: Workspace, is_hidden: Callable[[str], bool]) -> bool:
    """Say whether a script only reads, and can show nothing that is secret or hidden."""
    if not script.read_only:
        return False
    gits = [command for command in script.commands() if command.family == "git"]
    if (
        any(_may_show_secrets(access, workspace) for access in script.accesses)
        or any(_names_a_secret(command, workspace) for command in script.commands())
        or not all(_in_our_repository(git, workspace) for git in gits)
    ):
        return False
    reads = [access for access in script.accesses if access.action == "read"]
    searches = [(path, access.command) for access in reads for path in access.paths()]
    searches += [(root, git) for git in gits for root in shown_whole(git, script)]
    if not _may_hold([path for path, _ in searches], is_hidden):
        return True
    # Only now is it worth starting git, to learn what the commands would skip.
    if not all(command and _skips_ignored_files(command) for _, command in searches):
        return False
    paths = list(dict.fromkeys(path for path, _ in searches))
    return len(paths) == 1 and not _may_hold(
        paths, lambda path: path.endswith(RIPGREP_IGNORE_FILES) or is_hidden(path), ignored_below(paths[0])
    )


def _skips_ignored_files(command: Command) -> bool:
    """Say whether a command is a plain `rg`, `git grep` or `git diff`, with no revision to look back at."""
    words = [word for word in command.args if not re.fullmatch(PLAIN_OPTION, word)]
    if any(word.startswith("-") for word in words):
        return False
    if command.program == "rg":
        return not os.environ.get("RIPGREP_CONFIG_PATH")
    return command.family == "git" and (words == ["diff"] or (words[:1] == ["grep"] and len(words) == 2))


def ignored_below(folder: str) -> set[str]:
    """List the real paths of the untracked files and folders that a `.gitignore` names."""
    real = Path(canonical(folder))
    if any(os.path.lexists(each / name) for each in real.parents for name in RIPGREP_IGNORE_FILES):
        return set()
    options = ("-z", "--others", "--ignored", "--directory", "--exclude-per-directory=.gitignore")
    # To ripgrep, case counts on any disk.
    listing = ask_git(str(real), "-c", "core.ignoreCase=false", "ls-files", *options) or ""
    names = filter(None, listing.split("\0"))
    return {str(real / name) for name in names if not name.endswith(RIPGREP_IGNORE_FILES)}


def _may_hold(paths: list[str], is_hidden: Callable[[str], bool], ignored: Collection[str] = ()) -> bool:
    """Say whether a hidden file is at or below any of the paths, or there is too much there to tell."""
    pending, seen = [(path, canonical(path)) for path in paths], set()
    while pending:
        path, real = pending.pop()
        if real not in seen and os.path.isdir(real):
            try:
                with os.scandir(real) as entries:
                    pending += [
                        (f"{path}/{each.name}", canonical(each) if each.is_symlink() else each.path)
                        for each in entries
                        if each.name != ".git" and each.path not in ignored
                    ]
            except OSError:
                return True
        elif any(map(is_hidden, {path, real})):
            return True
        seen.add(real)
        if len(seen) + len(pending) > MAX_NAMES_CHECKED:
            return True
    return False


def shown_whole(git: Command, script: Script) -> list[str]:
    """List the checkouts of which a git command may print any file, as it is given no path to keep to."""
    subcommand = next(iter(git.operands), "")
    arguments = git.args[git.args.index(subcommand) :] if subcommand else ()
    if subcommand == "status":
        prints = any(re.fullmatch(r"-[a-z]*v[a-z]*|--v.*", word) for word in arguments)
    elif any(re.fullmatch(GIT_PATCH, word) for word in arguments):
        prints = subcommand not in ("ls-files", "shortlog")
    else:
        summarises = any(re.fullmatch(GIT_SUMMARY, word) for word in arguments)
        prints = subcommand in GIT_SHOWS_CONTENTS and not summarises
    named = [path for access in script.accesses if access.command is git for path in access.paths()]
    # A name that is no file may be a revision.
    if not prints or (named and all(map(os.path.lexists, named)) and not git.has("--full-diff")):
        return []
    folders = (folder or "/" for folder in git_folders(git))
    return [checkout.root if (checkout := find_checkout(folder)) else folder for folder in folders]


def _may_show_secrets(access: Access, workspace: Workspace) -> bool:
    """Say whether a wildcard or a search may find a secret, which the `secret` rule would miss."""
    return any(
        is_secret_path(path, workspace, reading=True)
        or _is_private(path, workspace)
        or any(within(home, path) for home in workspace.homes)
        for path in map(canonical, access.paths())
    )


def _names_a_secret(command: Command, workspace: Workspace) -> bool:
    """Say whether any argument names a secret.

    Many options read a file and then quote it: `-fFILE`, `--file=FILE`, `-L1:FILE`.
    """
    names = {re.split("[=:]", word)[-1] for word in command.args}
    names.update(word[2:] if word.startswith("-") else word for word in command.args)
    paths = [
        os.path.normpath(os.path.join(folder or "/", name)) for folder in command.folders for name in names
    ]
    if command.family not in SHOW_NO_CONTENTS and any(_is_private(path, workspace) for path in paths):
        return True
    return any(is_secret_path(path, workspace, reading=True) for path in paths)


def _is_private(path: str, workspace: Workspace) -> bool:
    """Say whether a path may hold a login that no list names.

    Any program may keep a login in a hidden file at home, and /proc has each process's environment.
    """
    if not is_hidden_at_home(path, workspace):
        return within(path, "/proc")
    projects = with_real([workspace.project])
    is_home = any(project in workspace.homes for project in projects)
    return is_home or not any(within(path, project) for project in projects)


def _in_our_repository(command: Command, workspace: Workspace) -> bool:
    """Say whether git runs in the workspace's own repository.

    Another's config could name a program that `git status` runs.
    """
    for path in git_folders(command):
        if path is None or (names := workspace.names_below_root(path)) is None:
            return False
        below_root = [Path(path), *Path(path).parents][: len(list(filter(None, names)))]
        if any(os.path.lexists(each / marker) for each in below_root for marker in (".git", "HEAD")):
            return False
    return True
