"""Find the protected branches that an MCP tool would change, by its name and its arguments' names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from tenterhook import PreToolUse

from .branches import Checkout, resolve
from .finding import Finding
from .harm.verbs import LOOKING, first_verb, word_set, words_of
from .pushes import protected_findings

MAX_DEPTH = 4

# The words in a tool's name.
COMMITTING = word_set("push commit merge cherry cherrypick revert")
WRITING = COMMITTING | word_set("rebase reset")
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


def findings(event: PreToolUse, protected: list[str]) -> Iterator[Finding]:
    words = words_of(event.tool_name.removeprefix("mcp__").partition("__")[2])
    arguments = event.tool_input
    if not _writes(words, arguments) or arguments.get("dry_run") is True or arguments.get("dryRun") is True:
        return
    names = _destinations(set(words), list(_fields(arguments, set(), MAX_DEPTH)))
    # A server for local repositories works on the current branch, unless it is told another.
    folder = arguments.get("repo_path", arguments.get("repoPath", arguments.get("path")))
    is_local = "git" in words_of(event.tool_name) and not COMMITTING.isdisjoint(words)
    checkout = Checkout(os.path.join(event.cwd, folder) if is_local and isinstance(folder, str) else None)
    if checkout.folder:
        names = [resolve(name, checkout.first_branch) for name in names or ["HEAD"]]
    yield from protected_findings(event.tool_name, "changes", names, protected, checkout)


def _writes(words: list[str], arguments: Mapping[str, Any]) -> bool:
    verb = first_verb(words)
    if words[:1] == ["push"] or (verb == "merge" and words[words.index(verb) + 1 :][:1] != ["request"]):
        return True
    if verb in LOOKING or not BESIDE.isdisjoint(words):
        return False
    has_content = any(not CONTENT.isdisjoint(words_of(name)) for name in arguments)
    changes = not CHANGING.isdisjoint(words) and not CHANGED.isdisjoint(words)
    return changes or has_content or not WRITING.isdisjoint(words)


def _fields(value: object, key: set[str], depth: int) -> Iterator[Field]:
    """Yield each text, with the words of the names that lead to it."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, Mapping) and depth:
        for name, inner in value.items():
            yield from _fields(inner, key | set(words_of(str(name))), depth - 1)
    elif isinstance(value, list) and depth:
        for inner in value:
            yield from _fields(inner, key, depth - 1)


def _destinations(tool: set[str], fields: list[Field]) -> list[str]:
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
