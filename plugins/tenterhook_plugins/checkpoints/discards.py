"""What git's discards of the working tree destroy."""

from __future__ import annotations

import os
import re
from itertools import takewhile
from typing import NamedTuple

from tenterhook.files import canonical
from tenterhook.shell import Command

from .git import Git, differences_in, names_in
from .project import project_git
from .spelling import DoubtError, expanded, is_program
from .workspace import Workspace, lies_in, parents_of

# With any other option, the effect is not proved.
OPTIONS = {
    "reset": r"--hard|-q|--quiet",
    "checkout": r"-[fq]+|--force|--quiet",
    "restore": r"-[SWq]*[SWqs]|--(staged|worktree|quiet|source(=HEAD)?)",
    "rm": r"-[frq]+|--(force|quiet|ignore-unmatch)",
    "clean": r"-[dfqxX]*[dfqxXe]|--(force|quiet|exclude(=.*)?)",
}
REDIRECTING_VARIABLES = r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|CEILING_DIRECTORIES|\w+_PATHSPECS)"
# A discard would also end the operation.
IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
LINK, SUBMODULE = "120000", "160000"
DIFF = ("-z", "--no-renames", "--ignore-submodules=dirty")


class Discard(NamedTuple):
    paths: list[str]
    moves_links: bool = False
    """Afterwards, a path may lead somewhere else than it does now."""


def is_discard(command: Command) -> bool:
    if not is_program(command, "git") or not command.operands or command.operands[0] not in OPTIONS:
        return False
    if command.operands[0] == "restore":
        return command.has("-W", "--worktree") or not command.has("-S", "--staged")
    return command.operands[0] != "reset" or command.has("--hard")


def discarded(
    command: Command, folder: str, workspace: Workspace, deadline: float, ignores_may_change: bool
) -> Discard:
    """What the command destroys when it runs in `folder`, or DoubtError."""
    subcommand, words, folder = _understand(command, folder)
    repository = _Repository(folder, deadline)
    paths = expanded(words, folder, command)
    if any(path.startswith(":") for path in paths):
        raise DoubtError
    if subcommand == "clean":
        return repository.cleaned(paths, ignores_may_change or command.has("-x", "-X", "-e", "--exclude"))

    from_head = subcommand in ("reset", "rm") or bool(command.values("-s", "--source"))
    from_head = from_head or command.has("-S", "--staged")
    if subcommand in ("reset", "checkout"):
        paths, names_head = _without_revision(command, paths, repository)
        from_head = from_head or names_head
    if not paths and workspace.name_of(repository.top) is None:
        raise DoubtError
    return repository.overwritten(paths, from_head or not paths, subcommand == "rm", workspace.max_file_bytes)


def _understand(command: Command, folder: str) -> tuple[str, list[str], str]:
    """The subcommand, its operands, and the folder in which it works."""
    arguments = list(command.args)
    while arguments[0] == "-C" and not re.search("[*?[]", arguments[1]):
        folder, arguments = os.path.join(folder, arguments[1]), arguments[2:]
    subcommand, *operands = command.operands
    options = [word for word in takewhile(lambda word: word != "--", arguments) if word.startswith("-")]
    if (
        arguments[0] != subcommand
        or not all(re.fullmatch(OPTIONS[subcommand], option) for option in options)
        or not set(command.values("-s", "--source")) <= {"HEAD"}
        or any(re.fullmatch(REDIRECTING_VARIABLES, name) for name in os.environ)
    ):
        raise DoubtError
    return subcommand, operands, canonical(folder)


def _without_revision(command: Command, words: list[str], repository: _Repository) -> tuple[list[str], bool]:
    """The paths, and whether HEAD came before them. Any other revision would move a branch or bring files."""
    arguments = command.args
    if "--" in arguments:
        revisions = len(command.operands) - len(arguments[arguments.index("--") :])
    elif words and (command.operands[0] == "reset" or repository.may_be_revision(words)):
        revisions = 1
    else:
        revisions = 0
    if words[:revisions] not in ([], ["HEAD"], ["@"]):
        raise DoubtError
    return words[revisions:], revisions > 0


class _Entry(NamedTuple):
    tag: str
    mode: str
    blob: str


def _index_entries(listing: bytes, plain_files_too: bool) -> dict[str, _Entry]:
    """Nearly all are plain files, which a regex passes over far faster than a loop."""
    pattern = rb"\0%s(\S) (\d+) (\w+) \d\t([^\0]*)" % (b"" if plain_files_too else b"(?!H 100)")
    found = (map(os.fsdecode, fields) for fields in re.findall(pattern, b"\0" + listing))
    return {name: _Entry(tag, mode, blob) for tag, mode, blob, name in found}


def _is_link_or_folder(path: str) -> bool:
    return os.path.islink(path) or os.path.isdir(path)


class _Repository:
    def __init__(self, folder: str, deadline: float) -> None:
        self._folder = folder
        places, settings = project_git(folder, deadline).together(
            ("rev-parse", "--show-toplevel", "--absolute-git-dir"), ("config", "-z", "--list")
        )
        lines = os.fsdecode(places).split("\n")[:-1]
        config = dict(entry.partition("\n")[::2] for entry in names_in(settings))
        if len(lines) != 2 or config.get("core.sparsecheckout", "false") != "false":
            raise DoubtError
        self.top, self._git_dir = map(canonical, lines)
        # git runs a filter to compare a file whose times leave doubt.
        filters = {
            key: "false" if key.endswith(".required") else "" for key in config if key.startswith("filter.")
        }
        self._git = project_git(folder, deadline, filters)

    def may_be_revision(self, words: list[str]) -> bool:
        if words[0] == ".":
            return False
        if self._git.run("rev-parse", "--verify", "--quiet", words[0], ok=(0, 1)):
            return True
        # A lone word that is no tracked path may be the name of a remote's branch.
        return len(words) == 1 and not self._git.run("ls-files", "--", words[0])

    def overwritten(self, paths: list[str], from_head: bool, removes: bool, max_file_bytes: float) -> Discard:
        wanted = ("--", *(paths or [":/"]))
        listings = [
            ("ls-files", "-z", "--stage", "-v", "--full-name", *wanted),
            ("diff-files", *DIFF, *wanted),
        ]
        if from_head:
            listings.append(("diff-index", "--cached", *DIFF, "HEAD", *wanted))
        index, *diffs = self._git.together(*listings)
        unstaged = differences_in(diffs[0])
        staged = differences_in(diffs[1]) if from_head else {}
        entries = _index_entries(index, plain_files_too=removes)
        # git doesn't look at a file that is marked as unchanged, but still overwrites it.
        unexamined = {name for name, entry in entries.items() if entry.tag != "H"}
        differences = [*unstaged.values(), *staged.values()]
        modes = {mode for each in differences for mode in (each.old_mode, each.new_mode)}
        modes.update(entry.mode for name, entry in entries.items() if name in unexamined)
        if (
            SUBMODULE in modes.union(entry.mode for entry in entries.values())
            or staged.keys() & unexamined.union(unstaged)  # the index alone has that version
            or any(entry.tag in "Mm" for entry in entries.values())  # a conflict
            or (from_head and any(os.path.exists(os.path.join(self._git_dir, name)) for name in IN_PROGRESS))
        ):
            raise DoubtError
        incoming = {each.old_blob for each in differences} | {entries[name].blob for name in unexamined}
        if self._largest(incoming) > max_file_bytes:  # it would stand in the way of the undo
            raise DoubtError
        names = {*unstaged, *staged, *(entries if removes else unexamined)}
        destroyed = [self._or_what_is_in_its_way(name) for name in names]
        return Discard(destroyed, LINK in modes or any(map(_is_link_or_folder, destroyed)))

    def _largest(self, blobs: set[str]) -> int:
        if not blobs:
            return 0
        sizes = self._git.run("cat-file", "--batch-check=%(objectsize)", names=blobs, end=b"\n").splitlines()
        return max((int(size) for size in sizes if size.isdigit()), default=0)

    def _or_what_is_in_its_way(self, name: str) -> str:
        for parent in reversed(list(parents_of(name))):
            path = os.path.join(self.top, parent)
            if os.path.islink(path) or (os.path.exists(path) and not os.path.isdir(path)):
                return path
        return os.path.join(self.top, name)

    def cleaned(self, paths: list[str], ignored_too: bool) -> Discard:
        """Whole untracked folders count, since git may remove one although only a file in it is named."""
        top = Git(self.top, self._git.deadline, self._git.variables)
        untracked, missing = top.together(
            ("ls-files", "-z", "--others", "--directory", *(() if ignored_too else ("--exclude-standard",))),
            ("diff-files", *DIFF, "--name-only", "--diff-filter=DT"),
        )
        # git doesn't list a folder that stands where a tracked file was.
        hidden = [name for name in names_in(missing) if os.path.isdir(os.path.join(self.top, name))]
        regions = {self._region(path) for path in paths or ["."]}
        around = {parent for region in regions for parent in parents_of(region)}
        names = [name.rstrip("/") for name in names_in(untracked) + hidden]
        reached = [name for name in names if lies_in(name.lower(), regions) or name.lower() in around]
        return Discard([os.path.join(self.top, name) for name in reached])

    def _region(self, pathspec: str) -> str:
        """The name, in lower case, at or below which lies all that it matches."""
        fixed, *wild = re.split(r"[*?[\\]", pathspec, maxsplit=1)
        path = os.path.normpath(os.path.join(self._folder, os.path.dirname(fixed) if wild else fixed))
        name = os.path.relpath(path, self.top)
        if name.split("/")[0] == ".." or (wild and ".." in wild[0]):
            raise DoubtError
        return "" if name == "." else name.lower()
