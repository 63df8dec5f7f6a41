"""What the name of a subcommand or of a tool says that it does.

A name is read as words, and its first verb decides: `list-deleted-keys` lists, and `db:drop` drops.
"""

from __future__ import annotations

import re
from collections.abc import Sequence


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


DELETING = word_set("delete destroy purge remove rm")
DESTROYING = DELETING | word_set(
    """
    del drop wipe erase nuke obliterate expunge truncate flush flushall flushdb rmr rb prune reset forget
    teardown terminate decommission deprovision deregister undeploy undefine uninstall unpublish yank revoke
    kill shutdown reboot poweroff drain evict rollback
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

WORD = r"(?i:delete(?=[a-z]{3})|drop(?=all|db))|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"


def words_of(name: str) -> list[str]:
    """`deleteMany`, `delete-many`, `DELETE_MANY` and `deletemany` are the same two words."""
    return [word.lower() for word in re.findall(WORD, name)]


def first_verb(words: Sequence[str]) -> str | None:
    for word, following in zip(words, [*words[1:], ""], strict=False):
        is_a_noun = word in ALSO_NOUNS and following in DELETING
        if not is_a_noun and (word in DESTROYING or word in DISRUPTING or word in HARMLESS):
            return word
    return None


def does_harm(words: Sequence[str], *, high_stakes: bool = False) -> bool:
    verb = first_verb(words)
    if verb is None or verb in HARMLESS:
        return False
    # The words beside the verb say what it acts on. Those further away are only names.
    position = words.index(verb)
    if not TRIFLES.isdisjoint(words[max(position - 1, 0) : position + 3]) and DATA.isdisjoint(words):
        return False
    return verb in DESTROYING or high_stakes or not DATA.isdisjoint(words)


def names_production(text: str) -> bool:
    return "prod" in text.lower() and not {"prod", "production"}.isdisjoint(words_of(text))


# What we know of programs beyond the table of commands: how much their words are to be trusted.

# Their operands are text, paths or the names of tests, or else the table of commands has all the say.
PLAIN = word_set(
    """
    : [ [[ (( test true false echo printf cd pushd popd pwd export local declare typeset readonly set unset
    read trap exit return shift wait sleep alias unalias type which whereis whatis hash help man info tldr
    apropos history eval source kill pgrep pidof ps top lsof last date env printenv id whoami uname seq expr
    cat tac head tail less more bat nl od xxd hexdump strings base64 cut sort uniq paste join comm diff cmp
    column fold fmt tr wc tee sed awk jq grep rg ag ack find fd locate ls eza tree stat file du df basename
    dirname realpath readlink md5sum sha256sum shasum patch mkdir rmdir mktemp touch cp mv ln rm unlink shred
    install chmod chown truncate dd scp rsync zip unzip gzip gunzip xz 7z vi vim nvim nano emacs code open
    xdg-open say notify-send logger ping dig nslookup host journalctl dmesg openssl ssh ssh-keygen ssh-agent
    git tput tmux screen systemctl apt apt-cache createdb pg_dump mysqldump
    pytest py.test unittest tox nox coverage jest vitest mocha ava playwright cypress rspec phpunit ctest
    bats ruff black isort flake8 pylint mypy pyright eslint prettier biome tsc shellcheck shfmt rubocop
    gcc g++ cc clang clang++ rustc javac go gofmt cmake ninja bazel meson swift xcodebuild pre-commit nx
    pandoc ffmpeg convert magick claude codex gemini llm aider tenterhook
    """
)
# The table has their subcommands, though what they run in a container is still read for statements.
FULLY_LISTED = word_set("docker kubectl helm cargo dnf yum brew")

# What they remove is a dependency or a toolchain, which can be fetched again.
PACKAGE_MANAGERS = word_set(
    """
    npm pnpm yarn bun deno pip pipx uv poetry pdm pipenv hatch pixi conda mamba micromamba rustup gem bundle
    composer pod dotnet flutter dart nvm fnm pyenv rbenv asdf mise sdk volta corepack luarocks opam cabal
    vcpkg conan
    """
)

# They act on live services or remote data, where even stopping, cancelling or restoring something is felt.
OPERATORS = word_set(
    """
    aws gcloud az oci ibmcloud aliyun doctl hcloud linode-cli scw vultr-cli openstack eksctl gh glab heroku
    fly flyctl railway render vercel netlify firebase wrangler fastly stripe vault consul nomad etcdctl
    rabbitmqctl pm2 supervisorctl virsh qm pct pg_ctl pg_ctlcluster apachectl caddy gitlab-runner rclone
    dvc mlflow adb
    """
)

DUMPERS = word_set("pg_dump pg_dumpall mysqldump")
MIGRATORS = word_set("alembic goose dbmate flyway liquibase sqitch migrate manage.py drizzle-kit")
# For these, `-n` asks for a rehearsal.
REHEARSE_WITH_N = word_set("make just rails gsutil rclone borg restic zfs zpool")
