"""Works out which branches a git command may be on, over every path through its script."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from tenterhook.files import canonical, find_checkout, fold, ignores_case
from tenterhook.shell import Command
from tenterhook_plugins._git import ask_git
from tenterhook_plugins._lookups import disk_lookup

UNKNOWN = "?"  # no branch can have this name
DETACHED = ""
CURRENT = r"HEAD|@|(\$\(|`)git (branch --show-current|(rev-parse --abbrev-ref|symbolic-ref --short) HEAD)[)`]"
REPLACES = ("-B", "-C", "--force-create")
CREATES = ("-b", "-c", "--create", "--orphan", *REPLACES)
# These run their command any number of times, perhaps never.
MAY_SKIP = ("xargs", "find", "parallel")
FETCHING = ("fetch", "pull", "remote", "update-ref", "tag")
MAX_HEADS = 64

Steps = Sequence[tuple[Command | None, str]]  # as `Script.previous` gives them


class WorkingTree:
    """Asks git about one working tree, and notes what the script changes. It may have no known folder."""

    def __init__(self, folder: str | None, outer: WorkingTree | None = None) -> None:
        self.folder = folder
        self.outer = outer  # for one that the script makes: what git would find there otherwise
        self.added: set[str] = set()  # branches that the script makes
        self.deleted: set[str] = set()
        self.has_fetched = False

    def _ask(self, *arguments: str) -> str | None:
        return None if self.folder is None else ask_git(self.folder, *arguments)

    @cached_property
    def first_branch(self) -> str:
        if self.folder is not None and _is_outside_git(self.folder):
            return DETACHED
        answer = self._ask("branch", "--show-current")
        return UNKNOWN if answer is None else answer.strip()

    @cached_property
    def earlier_branch(self) -> str:
        return (self._ask("rev-parse", "--abbrev-ref", "@{-1}") or UNKNOWN).strip()

    @cached_property
    def _ignores_case(self) -> bool:
        found = find_checkout(self.folder) if self.folder else None
        return found is not None and ignores_case(found.common_dir)

    def key(self, name: str) -> str:
        """Return a name to compare. A branch is a file, so on some disks `Main` is `main`."""
        return fold(name, case=self._ignores_case)

    @cached_property
    def refs(self) -> dict[str, str]:
        """Each ref, and the one that it points to, if any."""
        lines = (self._ask("for-each-ref", "--format=%(refname) %(symref)") or "").splitlines()
        return {line.partition(" ")[0]: line.partition(" ")[2] for line in lines}

    @cached_property
    def _config(self) -> list[tuple[str, str]]:
        listing = self._ask("config", "-z", "--get-regexp", r"^(push|remote|branch|alias|init)\.") or ""
        return [entry.partition("\n")[::2] for entry in listing.split("\0") if entry]

    def config_for(self, command: Command) -> list[tuple[str, str]]:
        overrides = (each.partition("=") for each in global_values(command, "-c"))
        return self._config + [(key.lower(), value) for key, _, value in overrides]

    @property
    def local_branches(self) -> list[str]:
        names = [ref.removeprefix("refs/heads/") for ref in self.refs if ref.startswith("refs/heads/")]
        return [*names, *sorted(self.added)]

    @property
    def default_branches(self) -> set[str]:
        heads = [target for ref, target in self.refs.items() if target and ref.startswith("refs/remotes/")]
        return {"main", "master", *(target.split("/", 3)[-1] for target in heads)}

    def has_branch(self, name: str) -> bool:
        """Say whether a branch was there before the script, and still is."""
        return name not in self.deleted and self.key(f"refs/heads/{name}") in map(self.key, self.refs)

    def matches(self, name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(self.key(name), self.key(pattern)) for pattern in patterns)

    def may_have(self, name: str) -> bool:
        """Say whether a name may be a branch or a revision by the time that a command runs."""
        if self.has_fetched or not self.refs or name in self.added or not re.fullmatch(r"\w[\w./-]*", name):
            return True
        is_listed = any(self.key(ref).endswith(self.key(f"/{name}")) for ref in self.refs)
        return is_listed or self._ask("rev-parse", "--verify", name) is not None

    def tracks(self, path: str) -> bool:
        return bool(self._ask("ls-files", "--", f":(literal){path}"))


def resolve(name: str, current: str) -> str:
    """Return the branch that a word names."""
    if re.fullmatch(CURRENT, name):
        return current
    return UNKNOWN if re.search("[$`…]|@{", name) else name


@dataclass(frozen=True)
class _GitHead:
    branch: str
    earlier: str | None  # where `git switch -` leads, or None if only the repository knows


@dataclass(frozen=True)
class _Switch:
    """What a command does to a checkout if it works."""

    tree: WorkingTree
    heads: list[_GitHead]
    likely_to_fail: bool
    may_do_nothing: bool


class BranchTracker:
    """Follows a script's commands. A switch is taken to work, unless it is likely to fail or is tested."""

    def __init__(self, protected: list[str]) -> None:
        self._protected = protected
        self.previous: dict[Command, Steps] = {}
        self._by_top: dict[str | None, WorkingTree] = {}
        self._trees: dict[Command, WorkingTree] = {}
        self._switches: dict[Command, _Switch] = {}
        self._known: dict[tuple[Command, WorkingTree], list[_GitHead]] = {}
        self._aliases: dict[Command | None, Command] = {}
        self._git_dir_is_set = False

    def tree_of(self, command: Command) -> WorkingTree:
        if command not in self._trees:
            self._trees[command] = self._tree_at(None if self._git_dir_is_set else folder_of(command))
        return self._trees[command]

    def _tree_at(self, folder: str | None) -> WorkingTree:
        above = map(str, [folder, *Path(folder).parents]) if folder else ()
        key = next((top for top in above if top in self._by_top or _is_repository(top)), folder)
        return self._by_top.setdefault(key, WorkingTree(key))

    def branches(self, command: Command) -> list[str]:
        """List the branches that a command may be on."""
        return list(dict.fromkeys(head.branch for head in self._heads(command, self.tree_of(command))))

    def _heads(self, command: Command, tree: WorkingTree) -> list[_GitHead]:
        """Go back along each path to the last switch that worked."""
        heads: list[_GitHead] = []
        pending, seen, reaches_start = [command], {command}, False
        while pending:
            later = pending.pop()
            if (later, tree) in self._known:
                heads += self._known[later, tree]
                continue
            for earlier, status in self._steps_before(later):
                if earlier is None:
                    reaches_start = True
                    continue
                if (switch := self._switches.get(earlier)) and switch.tree is tree:
                    if status == "ok":
                        heads += switch.heads
                    has_failed = status == "failed" or (status == "ignored" and switch.likely_to_fail)
                    if not (has_failed or switch.may_do_nothing):
                        continue
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
        if reaches_start or not heads:
            outer = tree.outer
            heads += self._heads(command, outer) if outer else [_GitHead(tree.first_branch, None)]
        heads = list(dict.fromkeys(heads))
        if len(heads) > MAX_HEADS:
            heads = [_GitHead(UNKNOWN, UNKNOWN), *heads[-MAX_HEADS:]]
        self._known[command, tree] = heads
        return heads

    def finish(self) -> None:
        """Forget the answers so far, since in a loop a later switch comes first too."""
        self._known.clear()

    def follow(self, command: Command) -> None:
        """Note what a command does. Call it for each command in order, and then `finish`."""
        if command.family == "git":
            self._follow_git(command, self.tree_of(command))
        elif command.family == "gh" and command.operands[:2] == ("pr", "checkout"):
            self._switch(command, self.tree_of(command), UNKNOWN)
        elif command.family == "gh" and command.operands[:2] == ("repo", "clone"):
            self._clone(command, list(command.operands[2:]))
        elif command.family in ("export", "declare", "typeset"):
            self._git_dir_is_set |= any(arg.partition("=")[0] == "GIT_DIR" for arg in command.args)

    def _follow_git(self, command: Command, tree: WorkingTree) -> None:
        subcommand, *names = command.operands
        if subcommand == "clone":
            self._clone(command, names)
        elif subcommand == "init":
            self._init(command, names, tree)
        elif subcommand == "worktree" and names[:1] == ["add"] and names[1:]:
            path, *start = names[1:]
            branch = [*command.values("-b", "-B"), *start, os.path.basename(path.rstrip("/"))][0]
            self._create(command, path, DETACHED if command.has("-d", "--detach") else branch, tree.folder)
        elif subcommand in FETCHING:
            tree.has_fetched = True
        elif subcommand == "branch" and names:
            self._follow_branch(command, tree, names)
        elif (name := _switches_to(command, tree)) is not None:
            self._switch(command, tree, name, self._is_likely_to_fail(command, tree, name))
            if _own_values(command, *CREATES):
                tree.added.add(name)
        elif name := _ends_on(command):
            self._switch(command, tree, name)

    def _follow_branch(self, command: Command, tree: WorkingTree, names: list[str]) -> None:
        if command.has("-d", "-D", "--delete"):
            tree.deleted.update(names)
            tree.added.difference_update(names)
        elif command.has("-m", "-M", "--move"):
            current = self.branches(command)
            if not names[1:] or names[0] in current:
                self._switch(command, tree, names[-1], may_do_nothing=bool(names[1:] and current[1:]))
            tree.added.add(names[-1])
        else:
            tree.added.add(names[-1] if command.has("-c", "-C", "--copy") else names[0])

    def follow_alias(self, command: Command, end: Command) -> None:
        """Note that a command ends as its alias does. `end` comes after the alias's own commands."""
        self._aliases[command] = end

    def _steps_before(self, command: Command) -> Steps:
        """List the steps before a command, with an alias's last commands in its place."""
        steps, pending, seen = [], list(self.previous[command] or [(None, "ok")]), set()
        while pending:
            earlier, status = step = pending.pop()
            if step in seen:
                continue
            seen.add(step)
            if earlier not in self._aliases:
                steps.append(step)
                continue
            for inner, how in self.previous[self._aliases[earlier]]:
                if status == "ok" and how != "ignored":
                    pending.append((inner, how))
                elif status != "ok" and how != "ok":
                    pending.append((inner, status if how == "ignored" else how))
        return steps

    def _is_likely_to_fail(self, command: Command, tree: WorkingTree, name: str) -> bool:
        if not _own_values(command, *CREATES):
            return not tree.may_have(name)
        if _own_values(command, *REPLACES) or not (name in tree.added or tree.has_branch(name)):
            return False
        # In `git switch a || git switch -c a`, the name is free if the second is reached at all.
        match self._steps_before(command):
            case [(Command() as earlier, "failed")] if first := self._switches.get(earlier):
                return first.likely_to_fail or any(head.branch != name for head in first.heads)
        return True

    def _switch(
        self,
        command: Command,
        tree: WorkingTree,
        name: str,
        likely_to_fail: bool = False,
        may_do_nothing: bool = False,
    ) -> None:
        heads = []
        for head in self._heads(command, tree):
            branch, earlier = head.branch, head.earlier
            if name in ("-", "@{-1}"):
                heads.append(_GitHead(tree.earlier_branch if earlier is None else earlier, branch))
            else:
                heads.append(_GitHead(resolve(name, branch), branch))
        if command.guessed and any(tree.matches(head.branch, self._protected) for head in heads):
            heads = [_GitHead(UNKNOWN, UNKNOWN)]  # a guess asks, and never blocks
        self._switches[command] = _Switch(tree, heads, likely_to_fail, may_do_nothing or _may_skip(command))

    def _init(self, command: Command, names: list[str], tree: WorkingTree) -> None:
        path = names[0] if names and not command.values("--git-dir") else "."
        # Where there is a repository already, git keeps its branch.
        if (folder := folder_of(command)) and not _is_repository(canonical(os.path.join(folder, path))):
            default = dict(tree.config_for(command)).get("init.defaultbranch", "master")
            branch = [default, *command.values("-b", "--initial-branch")][-1]
            self._create(command, path, UNKNOWN if command.values("--separate-git-dir") else branch)

    def _clone(self, command: Command, names: list[str]) -> None:
        """Note a new clone, whose branch only its remote knows unless the command names one."""
        if names:
            path = names[1] if names[1:] else re.split("[/:]", names[0].rstrip("/"))[-1].removesuffix(".git")
            self._create(command, path, [UNKNOWN, *command.values("-b", "--branch")][-1])

    def _create(self, command: Command, path: str, branch: str, shares_with: str | None = None) -> None:
        """Note a new checkout, which may share the refs and config of another folder."""
        if folder := folder_of(command):
            top = canonical(os.path.join(folder, path))
            tree = self._tree_at(top)
            is_taken = _is_repository(top) or (self._by_top.get(top) is tree and bool(tree.outer))
            if not is_taken:
                tree = self._by_top[top] = WorkingTree(shares_with, outer=tree)
            head = _GitHead(resolve(branch, DETACHED), UNKNOWN)
            self._switches[command] = _Switch(tree, [head], False, is_taken or _may_skip(command))


def _is_git_dir(folder: str) -> bool:
    return os.path.isfile(f"{folder}/HEAD") and any(
        os.path.exists(f"{folder}/{name}") for name in ("objects", "commondir")
    )


@disk_lookup
def _is_outside_git(folder: str) -> bool:
    return not _is_git_dir(folder) and find_checkout(folder) is None


@disk_lookup
def _is_repository(folder: str) -> bool:
    return os.path.lexists(f"{folder}/.git") or _is_git_dir(folder)


def _may_skip(command: Command) -> bool:
    wrapper = command.wrapper
    while wrapper is not None and wrapper.family not in MAY_SKIP:
        wrapper = wrapper.wrapper
    return command.guessed or wrapper is not None


def _switches_to(command: Command, tree: WorkingTree) -> str | None:
    """Return the branch that a `git switch` or `git checkout` goes to, or None if it stays."""
    subcommand, *names = command.operands
    if subcommand not in ("switch", "checkout"):
        return None
    if created := _own_values(command, *CREATES):
        return created[-1]
    if command.has("--detach", "-d"):
        return DETACHED
    if len(names) != 1 or (subcommand == "checkout" and ("--" in command.args[:-1] or command.has("-p"))):
        return None
    if command.has("-t", "--track"):
        return names[0].partition("/")[2]
    if subcommand == "switch" or tree.has_branch(names[0]):
        return names[0]
    path = os.path.join(folder_of(command) or "/", names[0])
    return None if "*" in path or os.path.lexists(path) or tree.tracks(path) else names[0]


def _ends_on(command: Command) -> str | None:
    """Return the branch on which any other subcommand ends, or None if it stays."""
    match command.operands:
        case ("stash", "branch", name, *_) | ("symbolic-ref", "HEAD", name):
            return name.removeprefix("refs/heads/")
        case ("rebase", *bases, name) if len(bases) > (1 if command.has("--onto") else 0):
            return name
    return None


def _own_values(command: Command, *options: str) -> list[str]:
    """List the values of the subcommand's options, without those of git's own."""
    return [
        value for option in options for value in command.values(option)[len(global_values(command, option)) :]
    ]


def folder_of(command: Command) -> str | None:
    """Return where git looks for its repository, or None if that is unknown."""
    moves = [*global_values(command, "-C"), *command.values("--git-dir")]
    if command.cwd is None or "GIT_DIR=" in command.source or any(re.search("[$`…]", each) for each in moves):
        return None
    return canonical(os.path.join(command.cwd, *moves)).removesuffix("/.git") or "/"


def git_folders(command: Command) -> list[str | None]:
    """List the real folders in which a git command may start, after its `-C`. None is an unknown one."""
    moves = global_values(command, "-C")
    return [folder and canonical(os.path.join(folder, *moves)) for folder in command.folders]


def global_values(command: Command, option: str) -> list[str]:
    """List the values of git's own `-C` or `-c`, but not of a subcommand's option of that name."""
    args = command.args
    before = args[: args.index(command.operands[0])] if command.operands else args
    return [value for name, value in zip(before, args[1:], strict=False) if name == option]
