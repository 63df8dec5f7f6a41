"""Judges a subcommand, a task or a flag of any program by what its name says that it does.

A name is read as words, and its first verb decides: `list-deleted-keys` lists, and `db:drop` drops.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from tenterhook.shell import Command
from tenterhook_plugins._names import word_set, words_in, words_of

from ..rules import RuleFinding

DELETING = word_set("delete destroy purge remove rm")
DESTROYING = DELETING | word_set(
    """
    del drop wipe erase nuke obliterate expunge truncate flush flushall flushdb rmr rb prune reset forget
    teardown terminate decommission deprovision deregister undeploy undefine uninstall unpublish yank revoke
    trash kill shutdown reboot poweroff drain evict rollback
    """
)
# Often harmless, so they count only where the stakes are high, or on stored data.
DISRUPTING = word_set(
    """
    stop down pause suspend disable deactivate deallocate cancel abort archive restore rotate unset clear
    clean cleanup empty gc expire detach disassociate unregister unsubscribe invalidate seal abandon
    failover discard overwrite untag
    """
)
LOOKING = word_set(
    """
    list ls get show describe view read cat print inspect info status stats log logs tail search find lookup
    fetch retrieve download export count check validate verify lint test bench diff plan preview explain
    help docs suggest whoami version history watch wait can simulate
    """
)
HARMLESS = LOOKING | word_set(
    """
    query create add new make generate gen g i init install build compile deploy serve open comment edit
    update set put write send post upload start enable checkout clone ready review merge undelete
    makemigrations
    """
)
# Just before a verb that deletes, these are what is deleted: `wp post delete`.
ALSO_NOUNS = word_set("post comment log history build plan version view query set watch export check upload")
# Nothing that lasts is lost with one of these.
TRIFLES = word_set(
    """
    cache caches cached tmp temp build dist coverage deps dependency dependencies import imports plugin
    plugins extension extensions completion completions hooks venv virtualenv kernelspec telemetry alias
    label labels reaction star assignee assignees reviewer reviewers watcher notification notifications
    breakpoint link filter filters selection highlight cookie cookies tab forward pending unused duplicates
    """
)
DATA = word_set(
    """
    db database databases data eventdata schema table tables records migrate migration migrations queue
    queues bucket index indices
    """
)

# `known` has their subcommands, though what they run in a container is still read for statements.
FULLY_LISTED = word_set("docker kubectl helm cargo dnf yum brew")

# What they remove is a dependency or a toolchain, which can be fetched again.
PACKAGE_MANAGERS = word_set(
    """
    npm pnpm yarn bun deno pip pipx uv poetry pdm pipenv hatch pixi conda mamba micromamba rustup gem bundle
    composer pod dotnet flutter dart nvm fnm pyenv rbenv asdf mise sdk volta corepack luarocks opam cabal
    vcpkg conan
    """
)

# The programs of clouds and hosting platforms.
HOSTING = word_set(
    """
    aws gcloud az oci ibmcloud aliyun doctl hcloud linode-cli scw vultr-cli openstack eksctl heroku fly
    flyctl railway render vercel netlify firebase wrangler fastly dokku cf
    """
)
# They act on live services or remote data, where even stopping, cancelling or restoring something is felt.
OPERATORS = HOSTING | word_set(
    """
    gh glab stripe vault consul nomad etcdctl rabbitmqctl pm2 supervisorctl virsh qm pct pg_ctl pg_ctlcluster
    apachectl caddy gitlab-runner rclone dvc mlflow adb
    """
)
PRODUCTION = word_set("prod production prd proddb")

MIGRATORS = word_set("alembic goose dbmate flyway liquibase sqitch migrate manage.py drizzle-kit")
# For these, `-n` asks for a rehearsal.
REHEARSE_WITH_N = word_set("sh make just rails gsutil rclone borg restic zfs zpool")

MAX_SUBCOMMANDS = 8  # a subcommand comes early
MAX_ASSIGNMENTS = 20
# A dot marks a file, unless a verb follows it: `ecto.drop`.
SUBCOMMAND = r"[A-Za-z][\w:-]{0,63}(\.(drop|reset|rollback|delete|destroy|gen\.\w+))?"
NAMING = word_set("--name --title --label --tag --filter --grep --branch --query --message --select")
CONFIRMING = word_set("-y --yes --force --confirm --no-confirm --auto-approve --all --live")
REHEARSING = word_set("--pretend --preview --preview-only --simulate --check --noop --what-if")
ONLY_PRINTING = {
    "alembic": ["--sql"],
    "ansible-playbook": ["--syntax-check", "--list-tasks", "--list-hosts", "--list-tags", "-C"],
    "rails": ["-T", "--tasks", "-D", "--describe"],
}

DESTROYING_FLAG = (
    r"--?(force-)?(delete|destroy|purge|wipe|erase|nuke)(-[\w-]+)?|--(prune|flush|remove|drop|unregister)|-rmr?"
    r"|--(drop|truncate|reset|recreate|remove)-(all|db|database|data|tables?|existing|source|files|volumes)\b.*"
    r"|--force-reset|--(accept|allow)-data-loss"
)
HARMLESS_FLAG = r".*-(branch|cache|outputs?|unused|dir-on-start|protection|policy|on)\b.*"

# In the name of a script, other verbs are too common to tell anything unless data is named too.
SCRIPT_VERBS = word_set("destroy drop wipe nuke purge")
INTERPRETERS = word_set("sh python node ruby php perl bun tsx ts-node")
MIGRATION = word_set("db database migrate migration migrations schema fixtures ecto seed flyway")
UNDOING = word_set("fresh refresh downgrade down redo revert undo zero replant clean")
# With a package manager, these lead to the project's tasks or to a registry.
BEYOND_DEPENDENCIES = word_set("run owner dist-tag token nuget ef")
UNINSTALLING = word_set("remove rm uninstall prune purge delete del unset clean clear")
INSTALLING = word_set("install add update upgrade sync restore")
# The operands of such a program are the labels of tests, or paths.
CHECKER = r"(?i)(run[-_]?)?(unit[-_]?)?(tests?|specs?)([-_]?runner)?(\.\w+)?|\w*lint"


def first_verb(words: Sequence[str]) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        is_a_noun = word in ALSO_NOUNS and following in DELETING
        if not is_a_noun and (word in DESTROYING or word in DISRUPTING or word in HARMLESS):
            return word
    return None


def does_harm(words: Sequence[str], *, high_stakes: bool = False) -> bool:
    """Say whether a name's first verb destroys something that lasts."""
    verb = first_verb(words)
    if verb is None or verb in HARMLESS:
        return False
    # The words beside the verb say what it acts on. Those further away are only names.
    position = words.index(verb)
    if not TRIFLES.isdisjoint(words[max(position - 1, 0) : position + 3]) and DATA.isdisjoint(words):
        return False
    return verb in DESTROYING or high_stakes or not DATA.isdisjoint(words)


def names_production(text: str) -> bool:
    return "pr" in text.lower() and not PRODUCTION.isdisjoint(words_of(text))


# Commands


def in_command(command: Command) -> Iterator[RuleFinding]:
    """Yield a finding if a command's subcommand, flag or script has a destructive name."""
    if command.family in FULLY_LISTED or only_rehearses(command):
        return
    names = [] if only_checks(command) else subcommands(command)
    words = words_in(names)
    if first_verb(words) in LOOKING or manages_dependencies(command, names):
        return
    if command.family == "gio" and names[:1] == ["trash"] and not command.has("--empty"):  # the safe way
        return
    called = " ".join(names)
    is_about_a_database = command.family in MIGRATORS or not MIGRATION.isdisjoint(words)
    rule = "database" if is_about_a_database else "destructive"
    if is_about_a_database and _undoes_migrations(words):
        yield RuleFinding(
            rule, command.source, f"undoes migrations with `{called}`", lost="their tables would go"
        )
    elif does_harm(words, high_stakes=_has_high_stakes(command, words)):
        yield RuleFinding(rule, command.source, f"runs the destructive subcommand `{called}`")
    elif is_about_a_database and "push" in words and names_production(command.source):
        yield RuleFinding(rule, command.source, "pushes a schema to production, with no migration to review")
    elif flag := _destroying_flag(command):
        yield RuleFinding(rule, command.source, f"has the destructive flag {flag}")
    elif script := _destructive_script(command):
        yield RuleFinding(rule, command.source, f"runs {script}, whose name says that it destroys data")


def only_rehearses(command: Command) -> bool:
    if command.has(*ONLY_PRINTING.get(command.family, ())):
        return True
    return command.has(*REHEARSING) or (command.family in REHEARSE_WITH_N and command.has("-n"))


def only_checks(command: Command) -> bool:
    return re.fullmatch(CHECKER, script_name(command)) is not None


def script_name(command: Command) -> str:
    """Return the name of the script that an interpreter runs, or else of the program."""
    is_interpreted = command.family in INTERPRETERS and command.operands
    return os.path.basename(command.operands[0]) if is_interpreted else command.program


def assignments(command: Command) -> list[str]:
    """List the `NAME=value` words that stand before a command."""
    return list(takewhile(lambda word: "=" in word, command.source.split(maxsplit=MAX_ASSIGNMENTS)[:-1]))


def targets_production(command: Command) -> bool:
    """Say whether a command or a wrapper names production in a host, an option or a variable."""
    texts = [*command.exports, *assignments(command), *command.args]
    if any(names_production(text) for text in texts if " " not in text) or command.has("--live"):
        return True
    return command.wrapper is not None and targets_production(command.wrapper)


def subcommands(command: Command) -> list[str]:
    """List the operands that look like subcommands. What may be an option's value is a last resort."""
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
    return (sure if first_verb(words_in(sure[:MAX_SUBCOMMANDS])) else possible)[:MAX_SUBCOMMANDS]


def manages_dependencies(command: Command, names: list[str]) -> bool:
    if command.family not in PACKAGE_MANAGERS or not BEYOND_DEPENDENCIES.isdisjoint(names[:1]):
        return False
    return not UNINSTALLING.isdisjoint(names[:3]) or not INSTALLING.isdisjoint(names[:2])


def _undoes_migrations(words: list[str]) -> bool:
    undoing = next((index for index, word in enumerate(words) if word in UNDOING), None)
    return undoing is not None and HARMLESS.isdisjoint(words[:undoing])


def _has_high_stakes(command: Command, words: list[str]) -> bool:
    if command.family == "gcloud" and words[:1] == ["config"]:  # its own local settings
        return False
    return command.family in OPERATORS or command.has(*CONFIRMING) or targets_production(command)


def _destroying_flag(command: Command) -> str | None:
    flags = [word.partition("=")[0] for word in command.args if not word.endswith("=false")]
    harmful = (flag for flag in flags if re.fullmatch(DESTROYING_FLAG, flag))
    return next((flag for flag in harmful if not re.fullmatch(HARMLESS_FLAG, flag)), None)


def _destructive_script(command: Command) -> str | None:
    """Return the script's name if it is like `drop_tables.py`, `reset-db.sh` or `kafka-delete-records`."""
    name = script_name(command)
    words = words_of(name)
    verb = first_verb(words)
    if "test" in words or "spec" in words or verb not in DESTROYING or not does_harm(words):
        return None
    return name if verb in SCRIPT_VERBS or not DATA.isdisjoint(words) or names_production(name) else None
