"""Destructive subcommands, tasks and flags, of any program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from tenterhook.shell import Command

from ..rules import Finding
from .databases import SQL_CLIENTS, STORES
from .verbs import (
    DATA,
    DESTROYING,
    FULLY_LISTED,
    HARMLESS,
    LOOKING,
    MIGRATORS,
    OPERATORS,
    PACKAGE_MANAGERS,
    REHEARSE_WITH_N,
    does_harm,
    first_verb,
    names_production,
    word_set,
    words_of,
)

MOST_NAMES = 8  # a subcommand comes early
# A dot marks a file, unless a verb follows it: `ecto.drop`.
SUBCOMMAND = r"[A-Za-z][\w:-]{0,63}(\.(drop|reset|rollback|delete|destroy|gen\.\w+))?"
NAMING = word_set("--name --title --label --tag --filter --grep --branch --query --message --select")
CONFIRMING = word_set("-y --yes --force --confirm --no-confirm --auto-approve --all --live")
REHEARSING = word_set("--pretend --preview --preview-only --simulate --check --noop --what-if")
ONLY_PRINTING = {"alembic": ["--sql"], "rails": ["-T", "--tasks", "-D", "--describe"]}

DESTROYING_FLAG = (
    r"--?(force-)?(delete|destroy|purge|wipe|erase|nuke)(-[\w-]+)?|--(prune|flush|remove|drop|unregister)|-rmr?"
    r"|--(drop|truncate|reset|recreate|remove)-(all|db|database|data|tables?|existing|source|files|volumes)\b.*"
    r"|--force-reset|--(accept|allow)-data-loss"
)
HARMLESS_FLAG = r".*-(branch|cache|outputs?|unused|dir-on-start|protection|policy|on)\b.*"

# In the name of a script, other verbs are too common to tell anything unless data is named too.
SCRIPT_VERBS = word_set("destroy drop wipe nuke purge")
INTERPRETERS = word_set("sh python node ruby php perl bun")
MIGRATION = word_set("db database migrate migration migrations schema fixtures ecto seed flyway")
UNDOING = word_set("fresh refresh downgrade down redo revert undo zero replant clean")
# With a package manager, these lead to the project's tasks or to a registry.
BEYOND_DEPENDENCIES = word_set("run owner dist-tag token nuget ef")
UNINSTALLING = word_set("remove rm uninstall prune purge delete del unset clean clear")


def findings(command: Command) -> Iterator[Finding]:
    if command.family in FULLY_LISTED | SQL_CLIENTS | STORES or _only_rehearses(command):
        return
    names = _subcommands(command)
    words = _words(names)
    if first_verb(words) in LOOKING or _manages_dependencies(command, names):
        return
    called = " ".join(names)
    is_about_a_database = command.family in MIGRATORS or not MIGRATION.isdisjoint(words)
    rule = "database" if is_about_a_database else "destructive"
    if is_about_a_database and _undoes_migrations(words):
        yield Finding(
            rule, command.source, f"undoes migrations with `{called}`", lost="their tables would go"
        )
    elif does_harm(words, high_stakes=_has_high_stakes(command, words)):
        yield Finding(rule, command.source, f"runs the destructive subcommand `{called}`")
    elif is_about_a_database and "push" in words and names_production(command.source):
        yield Finding(rule, command.source, "pushes a schema to production, with no migration to review")
    elif flag := _destroying_flag(command):
        yield Finding(rule, command.source, f"has the destructive flag {flag}")
    elif script := _destructive_script(command):
        yield Finding(rule, command.source, f"runs {script}, whose name says that it destroys data")


def _only_rehearses(command: Command) -> bool:
    if command.has(*ONLY_PRINTING.get(command.family, ())):
        return True
    return command.has(*REHEARSING) or (command.family in REHEARSE_WITH_N and command.has("-n"))


def _subcommands(command: Command) -> list[str]:
    """The operands that look like subcommands. What may be an option's value is a last resort."""
    if command.program.startswith("create-"):  # a project's scaffold, and then its name
        return []
    operands = set(command.operands)
    sure, possible = [], []
    for before, word in pairwise(("", *command.args)):
        if word not in operands or before in NAMING or not re.fullmatch(SUBCOMMAND, word):
            continue
        follows_an_option = before.startswith("-") and before != "--" and "=" not in before
        if not follows_an_option:
            sure.append(word)
        if not follows_an_option or word in DESTROYING or not before.startswith("--"):
            possible.append(word)
    return (sure if first_verb(_words(sure[:MOST_NAMES])) else possible)[:MOST_NAMES]


def _words(names: list[str]) -> list[str]:
    return [word for name in names for word in words_of(name)]


def _manages_dependencies(command: Command, names: list[str]) -> bool:
    if command.family not in PACKAGE_MANAGERS or not BEYOND_DEPENDENCIES.isdisjoint(names[:1]):
        return False
    return not UNINSTALLING.isdisjoint(names[:3]) or names[:1] in (["install"], ["add"], ["update"], ["sync"])


def _undoes_migrations(words: list[str]) -> bool:
    undoing = next((index for index, word in enumerate(words) if word in UNDOING), None)
    return undoing is not None and HARMLESS.isdisjoint(words[:undoing])


def _has_high_stakes(command: Command, words: list[str]) -> bool:
    if command.family == "gcloud" and words[:1] == ["config"]:  # its own local settings
        return False
    return command.family in OPERATORS or command.has(*CONFIRMING) or any(map(names_production, command.args))


def _destroying_flag(command: Command) -> str | None:
    flags = [word.partition("=")[0] for word in command.args if not word.endswith("=false")]
    harmful = (flag for flag in flags if re.fullmatch(DESTROYING_FLAG, flag))
    return next((flag for flag in harmful if not re.fullmatch(HARMLESS_FLAG, flag)), None)


def _destructive_script(command: Command) -> str | None:
    """`drop_tables.py`, `reset-db.sh` or `kafka-delete-records`."""
    is_interpreted = command.family in INTERPRETERS and command.operands
    name = os.path.basename(command.operands[0]) if is_interpreted else command.program
    words = words_of(name)
    verb = first_verb(words)
    if "test" in words or "spec" in words or verb not in DESTROYING or not does_harm(words):
        return None
    return name if verb in SCRIPT_VERBS or not DATA.isdisjoint(words) or names_production(name) else None
