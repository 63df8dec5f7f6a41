"""Which branch a git command is on."""

from __future__ import annotations

import os
import re
from functools import cached_property

from tenterhook.shell import Command
from tenterhook_plugins._repository import checkout_of

from .git import ask_git, global_values

UNKNOWN = "?"  # no branch can have this name
DETACHED = ""
CURRENT = r"HEAD|@|(\$\(|`)git (branch --show-current|(rev-parse --abbrev-ref|symbolic-ref --short) HEAD)[)`]"
REPLACES = ("-B", "-C", "--force-create")
CREATES = ("-b", "-c", "--create", "--orphan", *REPLACES)


class Checkout:
    """One working tree, as the script has left it so far. With no folder, nothing is known of it."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self._visited: list[str] = []
        self.has_just_switched = False

    def _ask(self, *arguments: str) -> str | None:
        return None if self.folder is None else ask_git(self.folder, *arguments)

    @cached_property
    def _first_branch(self) -> str:
        if self.folder is not None and checkout_of(self.folder) is None:
            return DETACHED
        answer = self._ask("branch", "--show-current")
        return UNKNOWN if answer is None else answer.strip()

    @property
    def branch(self) -> str:
        return self._visited[-1] if self._visited else self._first_branch

    @cached_property
    def refs(self) -> dict[str, str]:
        """Each ref, and the one that it points to, if any."""
        lines = (self._ask("for-each-ref", "--format=%(refname) %(symref)") or "").splitlines()
        return {line.partition(" ")[0]: line.partition(" ")[2] for line in lines}

    @cached_property
    def _config(self) -> list[tuple[str, str]]:
        entries = (self._ask("config", "-z", "--get-regexp", r"^(push|remote|branch|alias)\.") or "").split(
            "\0"
        )
        return [(entry.partition("\n")[0], entry.partition("\n")[2]) for entry in entries if entry]

    def config_for(self, command: Command) -> list[tuple[str, str]]:
        overrides = (each.partition("=") for each in global_values(command, "-c"))
        return self._config + [(key.lower(), value) for key, _, value in overrides]

    @property
    def local_branches(self) -> list[str]:
        names = [ref.removeprefix("refs/heads/") for ref in self.refs if ref.startswith("refs/heads/")]
        return [*names, self.branch, *self._visited]

    @property
    def default_branches(self) -> set[str]:
        heads = [target for ref, target in self.refs.items() if target and ref.startswith("refs/remotes/")]
        return {"main", "master", *(target.split("/", 3)[-1] for target in heads)}

    def may_have(self, name: str) -> bool:
        if not re.fullmatch(r"\w[\w./-]*", name) or name in self._visited:
            return True
        return not self.refs or any(ref.endswith(f"/{name}") for ref in self.refs)

    def tracks(self, path: str) -> bool:
        return bool(self._ask("ls-files", "--", f":(literal){path}"))

    def switch(self, name: str) -> None:
        if name in ("-", "@{-1}"):
            if self._visited:
                name = [self._first_branch, *self._visited][-2]
            else:
                name = (self._ask("rev-parse", "--abbrev-ref", "@{-1}") or UNKNOWN).strip()
        self._visited.append(self.resolve(name))

    def resolve(self, name: str) -> str:
        if re.fullmatch(CURRENT, name):
            return self.branch
        return UNKNOWN if re.search("[$`…]|@{", name) else name


class Checkouts:
    """Follows a script's commands in order, supposing that each `cd` and each switch worked."""

    def __init__(self) -> None:
        self._by_top: dict[str | None, Checkout] = {}

    def of(self, command: Command) -> Checkout:
        return self._at(folder_of(command))

    def _at(self, folder: str | None) -> Checkout:
        top = folder
        while top is not None and top not in self._by_top and not os.path.lexists(f"{top}/.git"):
            top = None if top == "/" else os.path.dirname(top)
        key = top or folder
        return self._by_top.setdefault(key, Checkout(key))

    def follow(self, command: Command) -> None:
        subcommand, *names = command.operands or ("",)
        checkout = self.of(command)
        is_fallback, checkout.has_just_switched = checkout.has_just_switched, False
        if command.family == "gh":
            if command.operands[:2] == ("pr", "checkout"):
                checkout.switch(UNKNOWN)
            elif command.operands[:2] == ("repo", "clone"):
                self._clone(command, names[1:])
        elif subcommand == "clone":
            self._clone(command, names)
        elif subcommand == "worktree" and names[:1] == ["add"]:
            self._add_worktree(command, names[1:], checkout)
        elif subcommand == "branch" and command.has("-d", "-D", "--delete"):
            for name in names:
                checkout.refs.pop(f"refs/heads/{name}", None)
        elif (branch := _switches_to(command, checkout)) is not None:
            # In `git switch main || git switch master`, the second may name no branch at all.
            if not is_fallback or command.has(*CREATES) or checkout.may_have(branch):
                checkout.switch(branch)
            checkout.has_just_switched = True
        elif branch := _ends_on(command, checkout):
            checkout.switch(branch)

    def _add_worktree(self, command: Command, names: list[str], checkout: Checkout) -> None:
        if folder := folder_of(command):
            created = _own_values(command, "-b", "-B")
            path, *start = [name for name in names if name not in created] or created or [""]
            added = os.path.realpath(os.path.join(folder, path))
            self._by_top[added] = Checkout(checkout.folder)
            named = created or start or [os.path.basename(added)]
            self._by_top[added].switch(DETACHED if command.has("-d", "--detach") else named[0])

    def _clone(self, command: Command, names: list[str]) -> None:
        """Which branch a new clone is on, only its remote knows."""
        if names and (folder := folder_of(command)):
            path = names[1] if names[1:] else re.split("[/:]", names[0].rstrip("/"))[-1].removesuffix(".git")
            clone = self._by_top[os.path.realpath(os.path.join(folder, path))] = Checkout(None)
            for branch in command.values("-b", "--branch"):
                clone.switch(branch)


def _switches_to(command: Command, checkout: Checkout) -> str | None:
    subcommand, *names = command.operands
    if subcommand not in ("switch", "checkout"):
        return None
    if created := _own_values(command, *CREATES):
        is_taken = f"refs/heads/{created[-1]}" in checkout.refs
        return None if is_taken and not _own_values(command, *REPLACES) else created[-1]
    if command.has("--detach", "-d"):
        return DETACHED
    if len(names) != 1 or (subcommand == "checkout" and ("--" in command.args[:-1] or command.has("-p"))):
        return None
    if command.has("-t", "--track"):
        return names[0].partition("/")[2]
    if subcommand == "switch" or f"refs/heads/{names[0]}" in checkout.refs:
        return names[0]
    path = os.path.join(folder_of(command) or "/", names[0])
    return None if "*" in path or os.path.lexists(path) or checkout.tracks(path) else names[0]


def _ends_on(command: Command, checkout: Checkout) -> str | None:
    """For the other subcommands that change the current branch."""
    match command.operands:
        case ("stash", "branch", name, *_) | ("symbolic-ref", "HEAD", name):
            return name.removeprefix("refs/heads/")
        case ("branch", *old, name) if command.has("-m", "-M", "--move") and old in ([], [checkout.branch]):
            return name
        case ("rebase", *bases, name) if len(bases) > (1 if command.has("--onto") else 0):
            return name
    return None


def _own_values(command: Command, *options: str) -> list[str]:
    """The values that the subcommand is given."""
    return [
        value for option in options for value in command.values(option)[len(global_values(command, option)) :]
    ]


def folder_of(command: Command) -> str | None:
    """Where git looks for its repository, or None if that is unknown."""
    moves = [*global_values(command, "-C"), *command.values("--git-dir")]
    if command.cwd is None or "GIT_DIR=" in command.source or any(re.search("[$`…]", each) for each in moves):
        return None
    return os.path.realpath(os.path.join(command.cwd, *moves)).removesuffix("/.git") or "/"
