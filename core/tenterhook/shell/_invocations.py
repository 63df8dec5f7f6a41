"""Reads an expanded command's words: which program it runs, its options and operands, and its code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tenterhook.shell._values import ShellState, Value

# Programs that take the same arguments and do the same things as another.
_FAMILIES = {
    name: program
    for program, names in {
        "sh": "bash zsh dash ksh ash fish",
        "source": ".",
        "python": "pypy",
        "node": "nodejs tsx ts-node",
        "grep": "egrep fgrep zgrep",
        "awk": "mawk",
        "rm": "srm",
        "cp": "ditto",
        "tar": "bsdtar",
        "jq": "yq",
        "chown": "chgrp",
        "docker": "podman",
        "terraform": "tofu",
        "apt": "apt-get aptitude",
        "mysql": "mariadb mycli",
        "psql": "pgcli",
        "sqlite3": "sqlite litecli",
        "redis-cli": "valkey-cli",
        "http": "https xh",
        "rails": "rake",
        "manage.py": "django-admin django",
    }.items()
    for name in names.split()
}
# Homebrew and MacPorts install these with a prefix, as `grm` or `gnutar`, beside the BSD tools of a Mac.
_GNU_TOOLS = (
    "awk base32 base64 basename cat chgrp chmod chown chroot cmp comm cp cut date dd df diff dirname du echo "
    "egrep env expand false fgrep find fmt fold grep head install join kill ln ls make mkdir mktemp mv nice "
    "nl nohup od paste patch pr printenv printf pwd readlink realpath rm rmdir sed seq shred sleep sort stat "
    "stdbuf tac tail tar tee test time timeout touch tr true truncate uniq unlink wc which xargs"
)
_GNU_ALIASES = {prefix + name: name for prefix in ("g", "gnu", "uu-") for name in _GNU_TOOLS.split()}
_CASE_SENSITIVE_BUILTINS = {
    "cd",
    "pushd",
    "popd",
    "exit",
    "return",
    "break",
    "continue",
    "export",
    "local",
    "declare",
}

# The options whose value is the program's text.
_INTERPRETERS = {
    "sh": "",
    "source": "",
    "python": "-c",
    "node": "-e|--eval|-p|--print|-pe",
    "perl": "-e|-E",
    "ruby": "-e",
    "php": "-r",
    "osascript": "-e",
}
_STDIN_PATHS = ("-", "/dev/stdin", "/dev/fd/0")

# Options that several programs share.
_SSH = "-c -F -i -J -l -o -S"
_COPY = "-t --target-directory -S --suffix"
_SEARCH = "-e --regexp -f --file -m --max-count -A --after-context -B --before-context -C --context"
_KUBERNETES = "-n --namespace --kubeconfig --context --kube-context"
_HISTORY = "-S -G --grep --author -n --output -L -U?"
_EXEC = "-e --env --env-file -u --user -w --workdir --detach-keys --index"
_COMPOSE = "-f --file -p --project-name --profile --env-file --project-directory --ansi --progress --parallel"
_PUBLISH = "--registry --access --tag --otp --loglevel"
_NPM = _PUBLISH + " -w --workspace --prefix --cache --userconfig -p --package -c --call"
_UV = (
    "--directory --project --config-file --cache-dir --color -p --python -w --with --with-editable "
    "--with-requirements --from --extra --group --no-group --only-group --package --env-file --index "
    "--index-url --extra-index-url --default-index"
)

# The options that take a value, by program or subcommand, so that no value is mistaken for an operand.
# `-i?` takes a value only when it is attached, as in `-i.bak`, and `--arg+` takes two. `--name=value`
# needs no entry.
VALUE_OPTIONS = {
    # Wrappers
    "sudo": "-u --user -g --group -h --host -p --prompt -C -D --chdir -R -T -U",
    "doas": "-u -C",
    "pkexec": "--user",
    "su": "-c --command -s --shell -g -G",
    "env": "-u --unset -C --chdir -S --split-string -P",
    "exec": "-a",
    "time": "-f --format -o --output",
    "timeout": "-s --signal -k --kill-after",
    "nice": "-n --adjustment",
    "ionice": "-c --class -n --classdata",
    "stdbuf": "-i -o -e",
    "caffeinate": "-t -w",
    "arch": "-arch -d -e",
    "xcrun": "--sdk -sdk --toolchain -toolchain",
    "sandbox-exec": "-f -n -p -D",
    "taskpolicy": "-c -d -g -t -l -p",
    "script": "-c --command -t -T",
    "lockf": "-t",
    "flock": "-w --wait --timeout -E -c --command",
    "watch": "-n --interval -d? -q --equexit",
    "xargs": "-I -J -i? -n --max-args -P --max-procs -L -l? -s --max-chars -d --delimiter -E "
    "-e? -a --arg-file -R -S",
    "npx": _NPM,
    "npm": _NPM,
    "bunx": "-p --package",
    "pnpm": _PUBLISH + " -F --filter -C --dir --package --reporter",
    "yarn": "--cwd -p --package",
    "uv": _UV,
    "uvx": _UV,
    "pipx": "--spec --python",
    "poetry": "-C --directory -P --project",
    "deno": "-c --config --import-map",
    **dict.fromkeys(["conda", "mamba", "micromamba"], "-n --name -p --prefix --cwd -r --root-prefix"),
    "rtk": "-c --command",
    "rtk read": "-l --level -m --max-lines --tail-lines",
    "rtk json": "-d --depth",
    "rtk smart": "-m --model",
    "op": "--env-file --account",
    "dotenvx": "-f --env-file -e --env -fk --env-keys-file --convention",
    "fakeroot": "-i -s -l",
    "faketime": "-p",
    "strace": "-e -o -p -s -u -E -P -a -b -I -O -S -X",
    "xvfb-run": "-s --server-args -n --server-num -e --error-file -f --auth-file -w --wait -p",
    **dict.fromkeys(["proxychains", "proxychains4"], "-f"),
    "sshpass": "-p -f -d -P",
    "ssh": _SSH + " -B -b -D -E -e -I -L -m -O -p -Q -R -W -w",
    "docker": "-H --host -c --context --config -l --log-level --tlscacert --tlscert --tlskey",
    "docker exec": _EXEC,
    "docker container exec": _EXEC,
    "docker compose": _COMPOSE,
    "docker compose exec": _EXEC,
    "docker compose run": _EXEC + " -v --volume -p --publish --name --entrypoint -l --label",
    "parallel": "-j --jobs -P -n -N -I -a --arg-file -S --sshlogin --colsep --delay --timeout --joblog",
    "kubectl": _KUBERNETES + " -c --container --cluster --user -s --server --token --as --as-group "
    "--request-timeout -v -l --selector -o --output -f --filename --certificate-authority",
    # Shells and interpreters
    "sh": "-o -O --rcfile --init-file",
    "python": "-c -m -W -X",
    "node": "-e --eval -p --print -pe -r --require --import --loader --input-type --env-file",
    "perl": "-e -E -I -M? -m? -i? -F?",
    "ruby": "-e -r -I -C",
    "php": "-r -d -c",
    "osascript": "-e -l -s",
    # Files
    "cp": _COPY,
    "mv": _COPY,
    "ln": _COPY,
    "install": _COPY + " -m --mode -o --owner -g --group",
    "shred": "-n --iterations -s --size --random-source",
    "truncate": "-s --size -r --reference",
    "mkdir": "-m --mode",
    "head": "-n --lines -c --bytes",
    "tail": "-n --lines -c --bytes",
    "patch": "-i --input -o --output -p -d --directory -r",
    "touch": "-d --date -r --reference -t",
    "sed": "-e --expression -f --file -i? -I? -l?",  # BSD's `-l` takes no value
    "awk": "-F -v -f --file -i",
    "grep": _SEARCH + " --include --exclude --exclude-dir --exclude-from -d --directories -D",
    "rg": _SEARCH + " -g --glob --iglob -t --type -T --type-not -r --replace --ignore-file -M -j --max-depth "
    "-d --color --colors --sort --sortr --type-add -E --encoding --max-columns --max-filesize --threads",
    "ag": "-A -B -C -G -m --ignore",
    "jq": "-f --from-file --arg+ --argjson+ --slurpfile+ --rawfile+ --indent -o -p",
    "sort": "-o --output -k -t",
    "base64": "-o --output -b -w",
    "cut": "-d -f -c -b",
    "diff": "-x --exclude -X -I",
    "tar": "-f --file -C --directory --exclude -X --exclude-from -T",
    "unzip": "-d -x -P",
    "gzip": "-S --suffix",
    "uniq": "-f -s -w",
    "zip": "-x --exclude -P",
    "scp": _SSH + " -P",
    "rsync": "-e --rsh --exclude --include --exclude-from --include-from --files-from -f --filter --chmod "
    "--chown --port --timeout --bwlimit --rsync-path --link-dest --backup-dir --log-file --password-file",
    "curl": "-o --output --output-dir -d --data --data-binary --data-raw --data-ascii --data-urlencode "
    "--json -F --form -T --upload-file -H --header -X --request -u --user -A --user-agent -e -b -c -D -w "
    "-m -x -K -E --cert --key --cacert --max-time --retry --connect-timeout --proto",
    "wget": "-O --output-document -o -P --directory-prefix --post-file --body-file --header -U -T -t",
    "http": "-o --output -a --auth --cert --cert-key --verify --session",
    "openssl": "-in -out -keyout",
    # Version control
    "git": "-C -c --git-dir --work-tree --namespace --config-env",
    "git commit": "-m --message -F --file -C --reuse-message -c --reedit-message -t --template --author "
    "--date --fixup --squash --cleanup --trailer --pathspec-from-file -S? -u?",
    "git merge": "-m --message -F --file -s --strategy -X --strategy-option -S?",
    "git tag": "-m --message -F --file -u --local-user",
    "git checkout": "-b -B --orphan --conflict --pathspec-from-file",
    "git switch": "-c -C --create --force-create --orphan",
    "git restore": "-s --source",
    "git clean": "-e --exclude",
    "git push": "-o --push-option --repo --receive-pack --exec --recurse-submodules",
    "git subtree": "-P --prefix -m --message -b --branch --onto --annotate",
    "git clone": "-b --branch -o --origin -c --config -j --jobs --depth --filter --reference --template "
    "--separate-git-dir -u --upload-pack --shallow-since --shallow-exclude --revision",
    "git init": "-b --initial-branch --template --separate-git-dir --object-format --ref-format",
    "git worktree": "-b -B --reason",
    "git branch": "-u --set-upstream-to --sort --format --contains --points-at",
    "git stash": "-m --message",
    "git grep": _SEARCH,
    "git log": _HISTORY,
    "git show": _HISTORY,
    "git diff": _HISTORY,
    "git blame": "-L -S --contents --date --ignore-rev --ignore-revs-file",
    "git archive": "-o --output --format --prefix --remote --exec --add-file",
    "gh": "-R --repo -X --method -H --header -f -F -q --jq -t --title -b --body -d --desc",
    # Databases
    "psql": "-c --command -d --dbname -h --host -p --port -U --username -f --file -v -o -F -P",
    "mysql": "-e --execute -u --user -h --host -P --port -D --database -S --socket -p?",
    "redis-cli": "-h -p -a -n -u -s -r -i -d --user --pass --cacert --cert --key --sni",
    "prisma": "--schema --config",
    "manage.py": "--settings --pythonpath",
    # Infrastructure and system
    "helm": _KUBERNETES + " --kube-apiserver --kube-token --registry-config --repository-config",
    "pulumi": "-C --cwd -s --stack --color -v -m --message",
    "aws": "--profile --region --endpoint-url --output --query --color --ca-bundle --cli-read-timeout "
    "--cli-connect-timeout --exclude --include",
    "gcloud": "--project --account --configuration --format --filter --zone --region",
    "az": "-n --name -g --resource-group --subscription --query -o --output",
    "cargo": "--color --config -C -Z -p --package",
    "systemctl": "-H --host -M --machine -t --type -p --property -s --signal --state --root -n -o",
    "crontab": "-u",
    "apt": "-o --option -c --config-file -t --target-release",
    "tenterhook": "--config --enable --disable --model --permission-mode",
}

# git and GNU's programs take any start of a long option that fits only one. These are the ones that matter.
_ABBREVIATED = {
    "git branch": "--delete --force --move",
    "git checkout": "--force --detach --orphan --track",
    "git clean": "--force --dry-run",
    "git commit": "--no-verify --no-verbose --amend --all --message --dry-run",
    "git merge": "--no-verify --no-verify-signatures",
    "git push": "--no-verify --force --force-with-lease --force-if-includes --delete --mirror --prune --all "
    "--branches --tags --dry-run",
    "git reset": "--hard --merge",
    "git restore": "--staged --worktree --source",
    "git rm": "--force --cached",
    "git switch": "--force --force-create --create --discard-changes --detach --orphan --track",
    "chmod": "--recursive --reference",
    "chown": "--recursive --reference",
    "grep": "--recursive --dereference-recursive --directories",
    "rm": "--recursive --force",
    "sed": "--in-place --expression",
    "sort": "--output",
}
# The names of one flag, so that a pattern with one of them finds the others.
_SYNONYMS = {
    "git add": "-f|--force -A|--all -u|--update",
    "git branch": "-d|--delete -f|--force -m|--move",
    "git checkout": "-f|--force",
    "git clean": "-f|--force",
    "git commit": "-n|--no-verify -a|--all",
    "git push": "-f|--force -d|--delete -u|--set-upstream --all|--branches",
    "git rebase": "-i|--interactive",
    "git rm": "-f|--force",
    "git switch": "-f|--force|--discard-changes",
    "git tag": "-d|--delete -f|--force",
    "chmod": "-R|--recursive",
    "chown": "-R|--recursive",
    "rm": "-r|-R|--recursive -f|--force",
    "sed": "-i|--in-place",
}


class Invocation:
    """One simple command, expanded. A wrapper and the command that it runs are one each."""

    def __init__(
        self,
        words: list[Value],
        source: str,
        state: ShellState,
        stdin: Value | None,
        wrapper: Invocation | None,
    ) -> None:
        self.words = words
        self.source = source  # the outermost simple command, as it was written
        self.state = state
        self.stdin = stdin  # None for a terminal or a file
        self.wrapper = wrapper
        self.environment: dict[str, str] = {}  # what `NAME=value` before it adds
        self.exports: dict[str, str] = {}  # each name exported so far, and how an unknown value was written
        self.guessed = False  # an unknown program was given it as arguments, and may not run it
        self.certain = True  # it runs once, on the input that we know, unless an earlier command fails
        self.previous: Steps = []  # what may have run just before it
        self.shadowed = False  # a function of the script's own runs in the program's place
        self.basename = words[0].rpartition("/")[2]
        self.arguments = words[1:]
        # A disk that ignores case runs `RM` as rm, but a shell knows its builtins by their exact names.
        name = self.basename if self.basename.lower() in _CASE_SENSITIVE_BUILTINS else self.basename.lower()
        name = _GNU_ALIASES.get(name, name)
        if name.startswith(("python", "pypy", "pip")):
            name = name.rstrip("0123456789.")
        elif name.startswith("mkfs"):
            name = "mkfs"
        elif name in ("docker-compose", "podman-compose"):
            name, self.arguments = "docker", [Value("compose"), *self.arguments]
        self.name = name  # without a version
        self.program = _FAMILIES.get(name, name)  # the name by which our tables know it
        self._options: ParsedOptions | None = None

    @property
    def options(self) -> ParsedOptions:
        if self._options is None:
            self._options = ParsedOptions(self.program, self.arguments)
        return self._options


# A step is an invocation and how it ended.
Status = Literal["ok", "failed", "ignored"]
Step = tuple[Invocation | None, Status]  # None is the start of the script
Steps = Step | list["Steps"]  # nested, so that joining two takes constant time


class ParsedOptions:
    """Tells a program's flags, option values and operands apart.

    `-rf` gives the flags `-r`, `-f` and, for programs that spell long options so, `-rf`. With `limit`,
    everything from that many operands on is an operand, as after a wrapper's own options.
    """

    def __init__(self, program: str, arguments: Sequence[Value], limit: int | None = None) -> None:
        self.flags: set[str] = set()
        self.values: list[tuple[str, Value]] = []
        self.global_values: list[tuple[str, Value]] = []  # those given before the first operand
        self.operands: list[Value] = []
        self.after_dashes: list[Value] = []
        self._value_options: list[str] = []
        self._abbreviated: list[str] = []
        self._synonyms = ""
        self._look_up(program)
        self._rest = list(reversed(arguments))
        while self._rest and len(self.operands) != limit:
            argument = self._rest.pop()
            if argument == "--":
                self.after_dashes = self._rest[::-1]
                break
            if argument.startswith("-") and argument != "-":
                self._option(argument)
                continue
            if not self.operands:
                self.global_values = list(self.values)
            self.operands.append(argument)
            if len(self.operands) < 3:
                self._look_up(" ".join([program, *self.operands]))
        self.operands += reversed(self._rest)

    def has(self, flags: str) -> bool:
        """Say whether any of the flags, written `-f|--force`, was given."""
        return not self.flags.isdisjoint(flags.split("|"))

    def flags_by_any_name(self) -> set[str]:
        """Return the flags that were given, and their other names."""
        return self.flags.union(*(names.split("|") for names in self._synonyms.split() if self.has(names)))

    def get(self, options: str) -> list[Value]:
        """Return the values given for any of the options, written `-o|--output`."""
        names = options.split("|")
        return [value for name, value in self.values if name in names]

    def _look_up(self, command: str) -> None:
        """Switch to the tables for a program or a subcommand, if it has any."""
        if command in VALUE_OPTIONS:
            self._value_options = VALUE_OPTIONS[command].split()
        if command in _ABBREVIATED:
            self._abbreviated = _ABBREVIATED[command].split()
        if command in _SYNONYMS:
            self._synonyms = _SYNONYMS[command]

    def _in_full(self, name: str) -> str:
        fitting = [option for option in self._abbreviated if option.startswith(name)]
        return fitting[0] if len(fitting) == 1 else name

    def _option(self, argument: str) -> None:
        name, equals, value = argument.partition("=")
        if name.startswith("--") or name in self._value_options:
            self._record(self._in_full(name), value if equals else None)
            return
        if value != "false":
            self.flags.add(name)
        for index, letter in enumerate(name[1:64], start=2):
            flag = "-" + letter
            if flag in self._value_options or flag + "?" in self._value_options:
                self._record(flag, argument[index:] or None)
                return
            self.flags.add(flag)

    def _record(self, name: str, attached: str | None) -> None:
        if attached != "false":
            self.flags.add(name)
        if attached is not None:
            self.values.append((name, Value(attached)))
        elif name in self._value_options and self._rest:
            self.values.append((name, self._rest.pop()))
        elif name + "+" in self._value_options:
            del self._rest[-2:]


class Code(NamedTuple):
    """The program that a shell or an interpreter is given."""

    origin: Literal["argument", "stdin", "process", "file"]  # "process" is `<(...)`
    text: str  # for a file, only its path


def code_of(call: Invocation) -> Code | None:
    """Find where a shell or an interpreter gets the program that it runs."""
    if call.program not in _INTERPRETERS:
        return None
    shell = call.program == "sh"
    arguments = [Value("-" + each[1:]) if shell and each[:1] == "+" else each for each in call.arguments]
    if call.program == "node":  # `-p` is a plain flag when `-e` follows
        arguments = [each for each in arguments if each != "-p" or "-e" not in call.arguments[:4]]
    options = ParsedOptions(call.program, arguments, limit=1)
    # After `php --` come the arguments of a program on standard input.
    operands = [] if call.program == "php" and options.after_dashes else options.operands
    if texts := options.get(_INTERPRETERS[call.program]):
        return Code("argument", "\n".join(texts))
    if (shell and options.has("-n")) or (call.program == "python" and options.has("-m")):
        return None
    if shell and options.has("-c"):
        return Code("argument", operands[0]) if operands else None
    if operands and operands[0] not in _STDIN_PATHS and not (shell and options.has("-s")):
        content = operands[0].content
        return Code("file", operands[0]) if content is None else Code("process", content)
    return None if call.stdin is None or options.has("--version") else Code("stdin", call.stdin)
