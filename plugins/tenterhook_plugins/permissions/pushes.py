"""Judges pushes that overwrite, and commands and MCP tools that change a protected branch."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from tenterhook import PreToolUse
from tenterhook.shell import Command, Script, parse
from tenterhook_plugins._inputs import fields_in
from tenterhook_plugins._names import word_set, words_in, words_of

from .branches import DETACHED, UNKNOWN, BranchTracker, Steps, WorkingTree, folder_of, resolve
from .harm.verbs import LOOKING, first_verb
from .rules import RuleFinding

COMMITTING = ("commit", "merge", "cherry-pick", "revert", "am")
NO_COMMIT = ("--abort", "--quit", "--no-commit", "--ff-only")
# No alias can take these names, so git need not be asked about them.
BUILT_IN = {*COMMITTING, "add", "branch", "checkout", "diff", "fetch", "log", "pull", "push", "show"}
BUILT_IN |= {"grep", "ls-files", "rebase", "reset", "restore", "rev-parse", "stash", "status", "switch"}
MAX_ALIAS_DEPTH = 3
OTHERS_WORK = "commits that only the remote has would be lost"
USE_A_LEASE = "`--force-with-lease` is safer: it refuses to overwrite commits that you have not fetched."
USE_A_BRANCH = "Work on a branch of its own (`git switch -c NAME`), and open a pull request."

MAX_FIELD_DEPTH = 4

# The words in an MCP tool's name.
COMMITTING_WORDS = word_set("push commit merge cherry cherrypick revert")
WRITING = COMMITTING_WORDS | word_set("rebase reset")
CHANGING = word_set(
    "create add new update upsert edit write put set save upload apply patch replace append delete remove "
    "move rename"
)
CHANGED = word_set("file files content contents directory folder patch changes branch branches ref reference")
# These belong to a branch or start from one, and leave its commits alone.
BESIDE = word_set(
    "pull pr mr request requests issue comment review status tag release workflow pipeline protection rule "
    "ruleset compare checkout switch worktree"
)

# The words in an argument's name.
BRANCH = word_set("branch branches branchname ref refs refspec refname")
SOURCE = word_set("from source src start base parent head old upstream")
DESTINATION = word_set("to into onto target destination dest remote new")
CONTENT = word_set("content contents files patch diff")

Field = tuple[set[str], str]


def in_script(script: Script, protected: list[str]) -> Iterator[RuleFinding]:
    """Yield the findings of a script's git commands, on each branch that they may be on."""
    tracker = BranchTracker(protected)
    commands = list(_follow(script, [(None, "ok")], tracker, MAX_ALIAS_DEPTH if protected else 0))
    tracker.finish()
    for command in commands:
        for finding in _in_command(command, tracker, protected):
            yield finding.about(command)


def _follow(script: Script, start: Steps, tracker: BranchTracker, depth: int) -> Iterator[Command]:
    """Follow a script, and yield its git commands, with aliases spelt out to this depth."""
    commands = script.commands(wrappers=True)
    for command in commands:
        tracker.previous[command] = [
            each for step in script.previous(command) for each in ([step] if step[0] else start)
        ]
    for command in commands:
        if command.dry_run or not command.operands:
            continue
        if depth and (alias := _alias(command, tracker)) and (inner := alias.commands(wrappers=True)):
            yield from _follow(alias, tracker.previous[command], tracker, depth - 1)
            tracker.follow_alias(command, end=inner[-1])
            continue
        tracker.follow(command)
        if command.family == "git":
            yield command


def _alias(command: Command, tracker: BranchTracker) -> Script | None:
    """Return the script that an alias stands for, with a last command that marks its end."""
    name = command.operands[0]
    if command.family != "git" or name in BUILT_IN:
        return None
    alias = dict(tracker.tree_of(command).config_for(command)).get(f"alias.{name.lower()}")
    if alias is None:
        return None
    start = alias[1:] if alias.startswith("!") else f"git {alias}"
    arguments = shlex.join(command.args[command.args.index(name) + 1 :])
    return parse(f"({start} {arguments}\n)\ntrue", folder_of(command) or "/")


def _in_command(command: Command, tracker: BranchTracker, protected: list[str]) -> Iterator[RuleFinding]:
    subcommand, tree = command.operands[0], tracker.tree_of(command)

    def pushed() -> list[str]:
        return [name for each in tracker.branches(command) for name in _pushed_to(command, tree, each)]

    if subcommand == "push" and not command.has("-n"):
        yield from _overwrites(command, tree, pushed)
        if protected:
            yield from _protected_findings(command.source, "pushes to", pushed(), protected, tree)
    elif protected and command.operands[:2] == ("subtree", "push"):
        name = command.operands[-1].rpartition(":")[2].removeprefix("refs/heads/")
        names = [resolve(name, each) for each in tracker.branches(command)]
        yield from _protected_findings(command.source, "pushes to", names, protected, tree)
    elif protected and subcommand in COMMITTING and not command.has(*NO_COMMIT):
        names = tracker.branches(command)
        yield from _protected_findings(command.source, "commits on", names, protected, tree)


def _protected_findings(
    source: str, verb: str, branches: list[str], protected: list[str], tree: WorkingTree
) -> Iterator[RuleFinding]:
    """Yield a finding for each of the branches that is protected, or may be."""
    for branch in dict.fromkeys(branches):
        if branch == UNKNOWN:
            cause = f"{verb} a branch that cannot be worked out, and may be protected"
            yield RuleFinding("dynamic", source, cause, instead="Write the folder and the branch out.")
        elif _is_branch(branch) and tree.matches(branch, protected):
            cause = f"{verb} {branch}, a protected branch"
            yield RuleFinding("protected-branch", source, cause, instead=USE_A_BRANCH)


def _overwrites(
    command: Command, tree: WorkingTree, pushed: Callable[[], list[str]]
) -> Iterator[RuleFinding]:
    """Yield a finding if a push deletes or overwrites what the remote has."""
    refspecs = command.operands[1:]
    deleted = [
        each.lstrip("+:") for each in refspecs if each.lstrip("+").startswith(":") and each.strip("+:")
    ]
    if command.has("-d", "--delete"):
        deleted = list(refspecs[1:]) or ["a branch"]
    forced = command.has("-f", "--force") or any(each.startswith("+") for each in refspecs)
    if command.has("--mirror", "--prune"):
        cause = "deletes every branch on the remote that is not here"
        yield RuleFinding(
            "git-remote", command.source, cause, lost=OTHERS_WORK, instead="Push branches by name."
        )
    elif deleted:
        yield RuleFinding(
            "git-remote", command.source, f"deletes {', '.join(deleted)} on the remote", lost=OTHERS_WORK
        )
    elif forced or command.has("--force-with-lease"):
        branches = pushed()
        named = [branch for branch in dict.fromkeys(branches) if branch not in (UNKNOWN, DETACHED)]
        cause = f"overwrites the history of {', '.join(named) or 'a branch'} on the remote"
        if forced:
            yield RuleFinding("git-remote", command.source, cause, lost=OTHERS_WORK, instead=USE_A_LEASE)
        else:
            sweeping = command.has("--all", "--branches", "--tags")
            own = bool(branches) and not sweeping and all(_is_own(branch, tree) for branch in branches)
            lost = "commits that others build on may be lost"
            yield RuleFinding("git-remote", command.source, cause, lost=lost, waived=own)


def _is_own(branch: str, tree: WorkingTree) -> bool:
    """Say whether a name is one known branch, and not one that everybody shares."""
    is_shared = tree.key(branch) in map(tree.key, tree.default_branches)
    return _is_branch(branch) and "*" not in branch and not is_shared


def _is_branch(name: str) -> bool:
    return name not in (UNKNOWN, DETACHED) and not name.startswith("refs/")


def _pushed_to(command: Command, tree: WorkingTree, current: str) -> list[str]:
    """List the branches that a `git push` on the current branch changes. A tag keeps its `refs/tags/`."""
    config = tree.config_for(command)
    settings = dict(config)
    remote, *refspecs = command.operands[1:] or ("",)
    if command.has("--all", "--branches", "--mirror"):
        refspecs = [":"]
    elif not refspecs and not command.has("--tags"):
        if resolve(remote, current) == UNKNOWN:
            return [UNKNOWN]
        branch = f"branch.{current}"
        keys = (f"{branch}.pushremote", "remote.pushdefault", f"{branch}.remote")
        remote = remote or next((settings[key] for key in keys if key in settings), "origin")
        refspecs = [value for key, value in config if key == f"remote.{remote}.push"]
        refspecs = refspecs or [":" if settings.get("push.default") == "matching" else "HEAD"]
    refspecs = [refspec.removeprefix("+") for refspec in refspecs]
    return [name for refspec in refspecs for name in _destinations(refspec, tree, current, settings)]


def _destinations(refspec: str, tree: WorkingTree, current: str, settings: dict[str, str]) -> list[str]:
    if refspec == ":":
        return [*tree.local_branches, current]
    source, colon, destination = refspec.rpartition(":")
    name = resolve(re.sub(r"^(refs/)?heads/", "", destination), current)
    if "*" in name:
        wanted = re.sub(r"^(refs/)?heads/", "", source or name)
        local = [*tree.local_branches, current]
        return [name, *(branch for branch in local if fnmatchcase(branch, wanted))]
    if colon:
        return [name]
    if f"refs/tags/{name}" in tree.refs and f"refs/heads/{name}" not in tree.refs:
        return [f"refs/tags/{name}"]
    if settings.get("push.default") in ("upstream", "tracking"):
        name = settings.get(f"branch.{name}.merge", name).removeprefix("refs/heads/")
    return [name]


# MCP tools


def in_tool(event: PreToolUse, protected: list[str]) -> Iterator[RuleFinding]:
    """Find the protected branches that an MCP tool would change, by its name and its arguments' names."""
    words = words_of(event.tool_name.removeprefix("mcp__").partition("__")[2])
    arguments = event.tool_input
    if not _writes(words, arguments) or arguments.get("dry_run") is True or arguments.get("dryRun") is True:
        return
    names = _tool_destinations(set(words), _text_fields(arguments))
    # A server for local repositories works on the current branch, unless it is told another.
    folder = arguments.get("repo_path", arguments.get("repoPath", arguments.get("path")))
    is_local = "git" in words_of(event.tool_name) and not COMMITTING_WORDS.isdisjoint(words)
    tree = WorkingTree(os.path.join(event.cwd, folder) if is_local and isinstance(folder, str) else None)
    if tree.folder:
        names = [resolve(name, tree.first_branch) for name in names or ["HEAD"]]
    yield from _protected_findings(event.tool_name, "changes", names, protected, tree)


def _writes(words: list[str], arguments: Mapping[str, Any]) -> bool:
    verb = first_verb(words)
    if words[:1] == ["push"] or (verb == "merge" and words[words.index(verb) + 1 :][:1] != ["request"]):
        return True
    if verb in LOOKING or not BESIDE.isdisjoint(words):
        return False
    has_content = any(not CONTENT.isdisjoint(words_of(name)) for name in arguments)
    changes = not CHANGING.isdisjoint(words) and not CHANGED.isdisjoint(words)
    return changes or has_content or not WRITING.isdisjoint(words)


def _text_fields(arguments: Mapping[str, Any]) -> list[Field]:
    """List each text, with the words of the names that lead to it."""
    fields = fields_in(arguments, MAX_FIELD_DEPTH)
    return [(set(words_in(names)), value) for names, value in fields if isinstance(value, str)]


def _tool_destinations(tool: set[str], fields: list[Field]) -> list[str]:
    """List the branches that a tool writes to, given the words of its name."""

    def named(words: frozenset[str] | set[str]) -> list[Field]:
        """Select the fields that are called just that, such as `base`, or `base_branch`."""
        return [(key, text) for key, text in fields if key & words and (key & BRANCH or key <= words)]

    branches = [(key, text) for key, text in named(BRANCH) if not key & SOURCE]
    if "merge" in tool:  # a plain `branch` is the one that is merged in
        chosen = named(DESTINATION - {"remote"} | {"base"})
    elif tool & WRITING or not tool & BRANCH:
        chosen = [(key, text) for key, text in branches if key & DESTINATION] or branches
        chosen = chosen or named(DESTINATION - {"remote"})
    elif tool & {"create", "new", "add"}:  # beside the new name, a `ref` or a `target` is where it starts
        plain = [(key, text) for key, text in branches if "branch" in key and "target" not in key]
        chosen = named({"new"}) or named({"name"}) or plain or branches
    else:
        chosen = branches + named({"name", "old", "new"})
    names = (text.rpartition(":")[2].strip().removeprefix("+") for _, text in chosen)
    return [name.removeprefix("refs/").removeprefix("heads/") for name in names]
