"""Finds a file that `deny` or `ask` keeps from being read, among those that a search or a dump takes in."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from tenterhook import PreToolUse
from tenterhook.files import canonical, find_checkout, fold
from tenterhook.hosts import clients, traits_of
from tenterhook.shell import Access, Command, Glob, Script
from tenterhook_plugins._git import Git, GitError
from tenterhook_plugins._names import word_set

from .branches import git_folders
from .read_only import ignored_below, shown_whole
from .rules import RuleFinding
from .secrets import is_harmless
from .workspace import Workspace, within

MAX_NAMES = 200_000
GIT_SECONDS = 3
NARROW_IT = "Name the paths that you need, or exclude that one."
SEARCH_IGNORED = ("-u", "--unrestricted", "--no-ignore", "--no-ignore-vcs", "--no-ignore-parent")

GIT_DUMPS = word_set("archive cat-file diff diff-files diff-index diff-tree grep log reflog show status")
# With no other arguments than these, git is asked which files it would print. It gets only the first kind.
GIT_SELECTS = r"[^-].*|--|-n\d*|-\d+|--(cached|staged|all|no-merges)|--(author|max-count|since|until)=.*"
GIT_FORMATS = r"-[puw]|-U\d+|--(patch|stat|oneline|graph|(no-)?color|(color|format|pretty|unified)=.*)"
NAMES_ONLY = [
    "-z",
    "--name-only",
    "--format=",
    "--no-renames",
    "--no-relative",
    "--ignore-submodules",
    "--no-show-signature",
]


class _TooManyNamesError(Exception):
    """A folder holds too much to look through."""


class Searches:
    """Looks through what one call searches. `unreadable` names the entry behind each glob."""

    def __init__(self, event: PreToolUse, workspace: Workspace, unreadable: Mapping[str, str]) -> None:
        self._event, self._script, self._workspace = event, event.script, workspace
        self._unreadable = unreadable
        self._clues = {glob: _clue(glob) for glob in unreadable}
        self._starts = sorted(set(map(_start, unreadable)), key=len)
        self._names_left = MAX_NAMES

    def findings(self, is_hidden: Callable[[str], bool]) -> Iterator[RuleFinding]:
        for source, command, files in self._searches():
            hidden = ((path, entry) for path in files if (entry := self._entry(path)) and is_hidden(path))
            try:
                cause = next((f"may take in {path}, which matches {entry}" for path, entry in hidden), None)
            except _TooManyNamesError:
                cause = "takes in too many files to tell whether one of them may not be read"
            if cause:
                yield RuleFinding("search", source, cause, instead=NARROW_IT, command=command)

    def _searches(self) -> Iterator[tuple[str, Command | None, Iterator[str]]]:
        """Yield each search as it was written, its command, and the files that it may take in."""
        if self._event.tool_name == "Grep" and traits_of(self._event.host).own_agent:
            return  # it leaves out `hidden_paths`
        for access in self._script.accesses:
            command = access.command
            if command is None or command.family != "git" or command.has("--no-index"):
                for top in self._folders_of(access):
                    yield access.source, command, self._walk(top, _Selection(self._event, command, top))
        for git in self._script.commands():
            if git.family == "git" and not (git.remote or git.dry_run) and (tops := self._dumped_by(git)):
                listed = _listed_by(git, self._script)
                yield git.source, git, (path for path in listed if any(within(path, top) for top in tops))

    def _entry(self, path: str) -> str | None:
        folded = fold(path)
        for glob, clue in self._clues.items():
            if clue in folded and self._script.glob(glob).matches(path, whole=True):
                return self._unreadable[glob]
        return None

    def _may_hold_one(self, folder: str) -> bool:
        return any(self._script.glob(start).matches(folder, sweeping=True) for start in self._starts)

    def _shows_nothing(self, access: Access) -> bool:
        return access.action != "read" or is_harmless(access, self._script, self._workspace)

    def _folders_of(self, access: Access) -> list[str]:
        """List the folders that are read whole, but for one that an entry covers as it is."""
        if not access.recursive or self._shows_nothing(access):
            return []
        return [canonical(path) for path in access.paths() if os.path.isdir(path) and not self._entry(path)]

    def _dumped_by(self, git: Command) -> list[str]:
        """List the folders from which a git command may print any file."""
        accesses = [access for access in self._script.accesses if access.command is git]
        is_a_dump = not GIT_DUMPS.isdisjoint(git.operands[:1]) or git.operands[:2] == ("stash", "show")
        if not is_a_dump or (accesses and all(map(self._shows_nothing, accesses))):
            return []
        named = [folder for access in accesses for folder in self._folders_of(access)]
        return list(filter(self._may_hold_one, [*named, *shown_whole(git, self._script)]))

    def _walk(self, top: str, selection: _Selection) -> Iterator[str]:
        pending, seen = [top], {top}
        while pending:
            folder, entries = pending.pop(), []
            if selection.follows_links or self._may_hold_one(folder):
                with suppress(OSError), os.scandir(folder) as listing:
                    entries = list(listing)
            self._names_left -= len(entries)
            if self._names_left < 0:
                raise _TooManyNamesError
            for entry in filter(selection.takes, entries):
                real = canonical(entry.path) if entry.is_symlink() else entry.path
                if not entry.is_dir(follow_symlinks=False):
                    yield from {entry.path, real}
                if _is_folder(entry) and real not in seen:
                    pending.append(real)
                    seen.add(real)


class _Selection:
    """Says which files and folders below `top` a command takes in, or else the `Grep` tool."""

    def __init__(self, event: PreToolUse, command: Command | None, top: str) -> None:
        self._top, self.follows_links = top, False
        self._excluded_files: tuple[str, ...] = ()
        # The globs are as ripgrep takes them. A coding client's Grep is ripgrep, or works like it.
        if command is None:
            self._skips_ignored = event.host in clients()
            globs = str(event.tool_input.get("glob") or "").split()
        elif command.family == "grep":
            self._skips_ignored, self.follows_links = False, command.has("-R", "--dereference-recursive")
            self._excluded_files = command.values("--exclude")
            folders = [name.rstrip("/") for name in command.values("--exclude-dir")]
            globs = [*command.values("--include"), *(f"!{name}/" for name in folders if "/" not in name)]
        else:
            self._skips_ignored = command.family == "rg" and not command.has(*SEARCH_IGNORED)
            self.follows_links = command.has("-L", "--follow")
            globs = [*command.values("-g", "--glob"), *(f"!{name}" for name in command.values("--exclude"))]
        globs = [each for glob in globs for each in _without_braces(glob)]
        cwd = (command.cwd if command else event.cwd) or top
        self._included = [os.path.basename(glob) or "*" for glob in globs if glob[:1] != "!"]
        self._excluded = [Glob(glob[1:], cwd) for glob in globs if re.match(r"![^!\s]", glob)]

    @cached_property
    def _ignored(self) -> set[str]:
        return ignored_below(self._top) if self._skips_ignored else set()

    def takes(self, entry: os.DirEntry[str]) -> bool:
        name = entry.name
        if name == ".git" or (entry.is_symlink() and not self.follows_links):
            return False
        is_included = any(fnmatchcase(name, glob) for glob in self._included)
        is_excluded = any(fnmatchcase(name, glob) for glob in self._excluded_files)
        if (is_excluded or (self._included and not is_included)) and not _is_folder(entry):
            return False
        if entry.path in self._ignored and not is_included:  # a glob overrides the ignore files
            return False
        return not any(glob.matches(entry.path, whole=True) for glob in self._excluded)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link may lead round in a circle


def _listed_by(command: Command, script: Script) -> Iterator[str]:
    """Yield the files that a git command prints or, where git cannot be asked that, all that it might."""
    subcommand = command.operands[0]
    arguments = command.args[command.args.index(subcommand) + 1 :]
    selecting = [word for word in arguments if not re.fullmatch(GIT_FORMATS, word)]
    # Another command may change what there is to print.
    is_settled = all(each.read_only for each in script.commands()) and not script.writes()
    is_plain = command.understood and all(re.fullmatch(GIT_SELECTS, word) for word in selecting)
    can_ask = is_settled and is_plain and subcommand in ("diff", "log", "show")
    has_pathspecs = "--" in arguments[:-1] and command.understood and not command.has("--full-diff")
    pathspecs = arguments[arguments.index("--") :] if has_pathspecs else ("--", ":/")
    untracked = ("--others", "--exclude-standard") if not is_settled or command.has("--untracked") else ()
    for folder in filter(None, git_folders(command)):
        if can_ask and (printed := _ask(folder, subcommand, *NAMES_ONLY, *selecting)) is not None:
            yield from printed
            continue
        yield from _ask(folder, "ls-files", "-z", "--full-name", "--cached", *untracked, *pathspecs) or ()
        if subcommand in ("log", "show"):
            yield from _ask(folder, "log", *NAMES_ONLY, "--all", *pathspecs) or ()


def _ask(folder: str, *arguments: str) -> list[str] | None:
    """Return the paths that git lists, or None if it fails."""
    if checkout := find_checkout(folder):
        git = Git(folder, time.monotonic() + GIT_SECONDS, personal=True)
        with suppress(GitError):
            git.switch_off_filters()
            names = git.fields("-c", "diff.autoRefreshIndex=false", *arguments)
            return [os.path.join(checkout.root, name) for name in dict.fromkeys(names)]
    return None


def _without_braces(glob: str) -> list[str]:
    """List what `*.{js,ts}` or `*.js,*.ts` stands for."""
    if braces := re.fullmatch(r"([^{]*)\{([^{}]*)\}([^{]*)", glob):
        return [braces[1] + choice + braces[3] for choice in braces[2].split(",")]
    return ["*"] if "{" in glob else glob.split(",")


def _clue(glob: str) -> str:
    """Return some text that is in every path that a glob matches. Looking for it is far quicker."""
    return "".join(re.findall(r"[\w-]+", re.sub(r"\[.*\]", "*", fold(glob)))[-1:])


def _start(glob: str) -> str:
    """Return a glob for the folders in which all that a glob matches lies."""
    if "/" not in glob.rstrip("/"):
        return "/"
    start = glob.partition("**")[0].rpartition("/")[0] + "/" if "**" in glob else glob
    return start if start.startswith(("/", "~/")) else f"/{start}"
