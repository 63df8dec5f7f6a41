"""What we know of programs beyond the table of commands: how much their words are to be trusted."""

from .verbs import word_set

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
