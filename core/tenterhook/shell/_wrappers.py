"""Finds the commands that a command runs in its turn, and guesses at them for an unknown program."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from tenterhook.shell._effects import EFFECTS
from tenterhook.shell._invocations import VALUE_OPTIONS, Code, Invocation, ParsedOptions, code_of
from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import UNKNOWN, Value, as_glob, unresolved


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each wrapper's own words; `_` is an operand of its own, such as a duration or a host.
_WRAPPERS = (
    "sudo, doas, pkexec, env, command, builtin, exec, time, timeout _, nice, ionice, nohup, setsid, stdbuf, "
    "noglob, nocorrect, unbuffer, cross-env, direnv exec _, hatch run, pixi run, bun x, "
    "caffeinate, flock _, busybox, coproc, watch, xargs, npx, bunx, npm exec, npm x, pnpm exec, pnpm dlx, "
    "yarn exec, yarn dlx, uv run, uv tool run, uvx, pipx run, poetry run, pipenv run, pdm run, conda run, "
    "bundle exec, deno run, git submodule foreach, rye run, mamba run, micromamba run, "
    "asdf exec, pyenv exec, rbenv exec, op run, dotenvx run, chronic, fakeroot, eatmydata, "
    "strace, valgrind, xvfb-run, proxychains, proxychains4, sshpass, taskset _, faketime _, "
    "arch, xcrun, sandbox-exec, taskpolicy, script _, launchctl asuser _, lockf _, "
    "ssh _, docker exec _, docker container exec _, docker compose exec _, docker compose run _, "
    "kubectl exec _"
)
REMOTE_WRAPPERS = {"ssh", "docker", "kubectl"}
_JOINS_WORDS_INTO_A_SCRIPT = {"ssh", "watch", "git"}
_DASH_RUNS = {"uv": "python", "deno": "node"}  # `uv run -` reads a program from standard input
_TAKES_A_VERSION = {"npx", "bunx", "npm", "pnpm", "yarn", "uv", "uvx", "pipx"}  # `npx prisma@latest`
_SCRIPT_OPTIONS = {
    "env": "-S|--split-string",
    **dict.fromkeys(["npx", "npm"], "-c|--call"),
    **dict.fromkeys(["flock", "script"], "-c|--command"),
}
_FOLDER_OPTIONS = {"env": "-C|--chdir", "uv": "--directory", "pnpm": "-C|--dir", "docker": "-w|--workdir"}
_RUNS_NOTHING = {"command": "-v|-V", "ssh": "-N|-G|-V|-O", "xcrun": "-f|--find"}
# rtk shortens a command's output. Any subcommand but these is the name of the program that it runs.
_RTK_READS = {"read", "smart", "json", "log"}
_RTK_SCRIPTS = {"err", "test", "summary", "run"}
_RTK_OWN = _word_set(
    "cc-economics config deps discover format gain help hook hook-audit init learn lint pipe rewrite session "
    "telemetry trust untrust verify"
)
_FD_RUNNERS = ("-x", "--exec", "-X", "--exec-batch")
MAX_PIPED_WORDS = 64
_PATH_MARK = r"\{[\d/.]{0,4}\}"  # where parallel and fd put a path, or a part of it

_SHAPES: dict[str, list[list[str]]] = {}
for _program, *_shape in map(str.split, _WRAPPERS.split(",")):
    _SHAPES.setdefault(_program, []).append(_shape)

# What `find` selects is a list of name patterns, or one of these.
_EVERYTHING = ["*"]
_SOME = ["?*"]

# The words of its expression.
_NAME_TESTS = {"-name", "-iname", "-path", "-ipath", "-wholename"}
_RUNNERS = {"-exec", "-execdir", "-ok", "-okdir"}
_NO_FILTER = {"-a", "-and", "-depth", "-d", "-xdev", "-mount", "-follow", "-prune", "-true", "-daystart"}
_PLAIN_TESTS = {"-empty", "-false", "-readable", "-writable", "-executable", "-nouser", "-nogroup", "-quit"}

# Their arguments are text, paths or names, and never a command.
_TAKES_TEXT = _word_set(
    """
    : [ [[ (( test true false echo printf cd pushd popd export local declare typeset readonly set unset read
    trap exit return alias unalias type which whereis whatis hash help man info tldr apropos history for
    pgrep pkill pidof killall ls tree stat file du wc tr basename dirname realpath readlink say logger
    notify-send pytest jest vitest claude codex gemini llm tenterhook
    """
)
# Programs that are known by name, besides those whose options or effects are.
_MORE_PROGRAMS = _word_set(
    """
    aws az gcloud gh glab heroku fly flyctl vercel wrangler firebase pulumi cdk helm oc lxc incus adb gsutil
    rclone hg svn jj make just cargo go gem pip twine brew apt dnf yum prisma alembic rails dropdb mongosh
    redis-cli psql mysql sqlite3 systemctl crontab shutdown reboot poweroff mkfs wipefs fdisk parted
    diskutil pkill killall find rtk terraform terragrunt ansible supabase stripe launchctl iptables ufw
    pg_restore mysqladmin userdel umount pacman dpkg mvn gradle dotnet bun drizzle-kit git-filter-repo
    """
)
_KNOWN_PROGRAMS = {*EFFECTS, *VALUE_OPTIONS, *_MORE_PROGRAMS}
# These name programs too, but after another program they are nearly always its subcommands.
_SUBCOMMANDS = _word_set("install exec env time watch patch touch script make go view")
# Their subcommands replace the programs of the same name, as `git rm` and `uv pip` do.
_REPLACES_PROGRAMS = _word_set("git hg svn uv")
# What follows one of these is talked about, not run.
_MENTIONS_A_COMMAND = _word_set(
    """
    help man doc docs explain which where info show describe search list install uninstall
    reinstall add remove upgrade update completion completions echo printf say ask check allow deny
    """
)
_GUESSED_SCRIPT_OPTIONS = _word_set("-- -c --command --cmd --run --exec")
MAX_WORDS_BEFORE_A_COMMAND = 12


class InnerCommand(NamedTuple):
    """A command that a wrapper runs."""

    command: list[Value] | str  # its words, or a script to be parsed
    stdin: Value | None
    folder: str | None = None
    arguments: tuple[str, ...] = ()  # for a script, its `$@`


def unwrap(call: Invocation, extra: Sequence[str], budget: Budget) -> list[InnerCommand]:
    """List the commands that a known wrapper, or one of the `extra` ones, runs."""
    program = call.program
    if program == "find":
        return [InnerCommand(words, None) for words in Find(call.arguments, budget).commands]
    if program == "eval":
        return [InnerCommand(" ".join(call.arguments).removeprefix("-- "), call.stdin)]
    if program == "su":
        return [InnerCommand(script, call.stdin) for script in call.options.get("-c|--command")]
    if program in ("sh", "source") and (code := code_of(call)) and code.origin != "file":
        return [_shell_script(call, code)]
    if program == "parallel":
        return _parallel(call)
    if program in ("fd", "fdfind"):
        return _fd(call)
    if program == "python":
        return _python(call)
    if program == "rtk":
        return _rtk(call)
    for shape in _SHAPES.get(program, ()):
        options = ParsedOptions(program, call.arguments, limit=len(shape) + 1)
        own = options.operands[: len(shape)]
        if len(own) == len(shape) and all(want in ("_", word) for want, word in zip(shape, own, strict=True)):
            return _wrapped(call, options, options.operands[len(shape) :], budget)
    return [inner for wrapper in extra for inner in _configured(call, wrapper.split())]


def _shell_script(call: Invocation, code: Code) -> InnerCommand:
    if code.origin == "argument" and code.text in call.arguments:  # `sh -c SCRIPT NAME ARGUMENTS`
        arguments = call.arguments[call.arguments.index(Value(code.text)) + 2 :]
        return InnerCommand(code.text, call.stdin, arguments=tuple(arguments))
    return InnerCommand(code.text, None if code.origin == "stdin" else call.stdin)


def _wrapped(
    call: Invocation, options: ParsedOptions, words: list[Value], budget: Budget
) -> list[InnerCommand]:
    """List what a wrapper runs, given the `words` that follow its own."""
    program = call.program
    folder = next(iter(options.get(_FOLDER_OPTIONS.get(program, ""))), None)
    if options.has(_RUNS_NOTHING.get(program, "") + "|--help"):
        return []
    if scripts := options.get(_SCRIPT_OPTIONS.get(program, "")):
        return [InnerCommand(" ".join([scripts[0], *words]), call.stdin, folder)]
    if not words:
        return [InnerCommand([Value("sh")], call.stdin)] if program == "ssh" else []
    if program == "xargs":
        return [InnerCommand(_xargs(call, options, words, budget), None)]
    if program in _JOINS_WORDS_INTO_A_SCRIPT and not (program == "watch" and options.has("-x|--exec")):
        return [InnerCommand(" ".join(words), call.stdin)]
    if program in _TAKES_A_VERSION and "@" in words[0][1:]:
        words = [Value(words[0].rpartition("@")[0]), *words[1:]]
    if words[0] == "-":
        words = [Value(_DASH_RUNS[program]), *words] if program in _DASH_RUNS else words[1:]
    return [InnerCommand(words, call.stdin, folder)]


def _xargs(call: Invocation, options: ParsedOptions, words: list[Value], budget: Budget) -> list[Value]:
    """Return the words of its command, with what is known of the piped paths."""
    given = call.stdin or Value("")
    # It has its own ways to split and quote, so what it is given may mean more than these words.
    named = [Value(word) for word in given.split(maxsplit=MAX_PIPED_WORDS) if not unresolved(word)]
    paths = list(given.found) or [*named[:MAX_PIPED_WORDS], Value(UNKNOWN)]
    if options.has("-I|-J|-i|--replace"):
        mark = next(filter(None, options.get("-I|-J|-i|--replace")), "{}")
        return _substitute(words, mark, paths, budget)
    return words + paths


def _parallel(call: Invocation) -> list[InnerCommand]:
    """Join the words into a script, as GNU parallel does, and leave its arguments unknown."""
    words = ParsedOptions("parallel", call.arguments, limit=1).operands
    script = " ".join(takewhile(lambda word: not word.startswith(":::"), words))
    return [InnerCommand(_with_unknown_paths(script), None)] if script else []


def _fd(call: Invocation) -> list[InnerCommand]:
    words = list(dropwhile(lambda word: word not in _FD_RUNNERS, call.arguments))[1:]
    if not words:
        return []
    filled = [Value(re.sub(_PATH_MARK, UNKNOWN, word)) for word in words if word != ";"]
    return [InnerCommand(filled if filled != words else [*words, Value(UNKNOWN)], None)]


def _rtk(call: Invocation) -> list[InnerCommand]:
    words = ParsedOptions("rtk", call.arguments, limit=1).operands
    if not words or words[0] in _RTK_OWN:
        return []
    if words[0] in _RTK_READS:
        words = [Value("cat"), *call.options.operands[1:]]
    elif words[0] == "grep":  # it searches folders without being told to
        words = [words[0], Value("-r"), *words[1:]]
    elif words[0] in _RTK_SCRIPTS or words[0] == "proxy":
        options = ParsedOptions("rtk", words, limit=2)
        command = options.get("-c|--command") or options.operands[1:]
        is_script = words[0] in _RTK_SCRIPTS or len(command) == 1
        return [InnerCommand(" ".join(command) if is_script else command, call.stdin)] if command else []
    return [InnerCommand(words, call.stdin)]


def _with_unknown_paths(script: str) -> str:
    filled, count = re.subn(_PATH_MARK, UNKNOWN, script)
    return filled if count else f"{script} {UNKNOWN}"


def _python(call: Invocation) -> list[InnerCommand]:
    """Read `python -m twine` as `twine`, and `python manage.py` as `manage.py`."""
    for index, argument in enumerate(call.arguments[:8]):
        options = ParsedOptions("python", call.arguments[: index + 1])
        if options.has("-c") or (options.operands and not argument.endswith("manage.py")):
            break
        if program := options.get("-m") or options.operands:
            return [InnerCommand([program[0], *call.arguments[index + 1 :]], call.stdin)]
    return []


def _configured(call: Invocation, wrapper: list[str]) -> list[InnerCommand]:
    """Try each word that may start the command, since we don't know which options take values."""
    if [call.basename, *call.words[1 : len(wrapper)]] != [wrapper[0].rpartition("/")[2], *wrapper[1:]]:
        return []
    words = call.words[len(wrapper) :]
    starts = [words.index(Value("--")) + 1] if "--" in words else []
    for index, word in enumerate(words):
        if word == "--":
            break
        if not word.startswith("-") and not word[:1].isdigit():
            starts.append(index)
            if index == 0 or not words[index - 1].startswith("-"):
                break
    return [InnerCommand(words[start:], call.stdin) for start in starts]


class Find:
    """Works out which paths a `find` command selects and prints, and what it runs on them."""

    def __init__(self, arguments: list[Value], budget: Budget) -> None:
        self.commands: list[list[Value]] = []  # `-delete` is an `rm` among them
        self.printed: list[Value] = []
        self._budget = budget
        self._rest = arguments[::-1]
        self._shallow = "-maxdepth" in arguments
        self._roots: list[Value] = []
        while self._rest and re.fullmatch(r"-[HLPEXdsx]*f?|-O\d|--", self._rest[-1]):
            if self._rest.pop().endswith("f") and self._rest:  # BSD's `-f PATH`
                self._roots.append(self._rest.pop())
        while self._rest and not self._rest[-1].startswith(("-", "(", "!")):
            self._roots.append(self._rest.pop())
        selected = self._expression(_EVERYTHING)
        self.printed = self.printed or self._paths(selected)

    def _expression(self, outer: list[str]) -> list[str]:
        """Read up to a closing parenthesis; the result covers at least all that the expression is true of."""
        earlier: list[str] = []
        selected, negated = outer, False
        while self._rest and (word := self._rest.pop()) != ")":
            if word in ("-o", "-or", ","):
                earlier, selected = earlier + selected, outer
                self._budget.spend(0, len(earlier))
            elif word in ("!", "-not"):
                negated = not negated
            else:
                test = self._primary(word, selected)
                if negated:
                    test, negated = _SOME, False
                if selected == _EVERYTHING or not {"*", "?*"}.intersection(test):
                    selected = test
        return earlier + selected

    def _primary(self, word: str, selected: list[str]) -> list[str]:
        if word == "(":
            with self._budget:
                return self._expression(selected)
        if word == "-delete":
            self.commands.append([Value("rm"), Value("--"), *self._paths(selected)])
        elif word in _RUNNERS:
            self.commands.append(_substitute(self._command(), "{}", self._paths(selected), self._budget))
            return _SOME  # as a test, it may be false
        elif word in ("-print", "-print0"):
            self.printed += self._paths(selected)
        elif word in ("-ls", "-printf"):
            self.printed.append(Value(UNKNOWN))
            if word == "-printf":
                del self._rest[-1:]  # its format
        elif word not in _NO_FILTER:
            return self._test(word, self._rest.pop() if self._rest and word not in _PLAIN_TESTS else "")
        return _EVERYTHING

    def _test(self, test: str, value: str) -> list[str]:
        if test in _NAME_TESTS and ".." not in value:
            return [value.removeprefix("./").removeprefix("*/")]
        every_file = test == "-type" and value == "f" and not self._shallow
        return _EVERYTHING if every_file or test in ("-mindepth", "-maxdepth") else _SOME

    def _command(self) -> list[Value]:
        words: list[Value] = []
        while self._rest and (word := self._rest.pop()) != ";" and not (word == "+" and words[-1:] == ["{}"]):
            words.append(word)
        return words

    def _paths(self, selected: list[str]) -> list[Value]:
        roots = self._roots or [Value(".")]
        self._budget.spend(len(roots) * len(selected))
        if "*" not in selected:
            return [as_glob(f"{root}/**/{name}") for root in roots for name in selected]
        paths = [as_glob(root) if root.glob else Value(root) for root in roots]
        for path in paths:
            path.deep = True
        return paths


def _substitute(words: list[Value], mark: str, paths: list[Value], budget: Budget) -> list[Value]:
    """Put the paths where `find -exec` or `xargs -I` would. Inside a longer word they are unresolved."""
    budget.spend(words.count(Value(mark)) * len(paths))
    result: list[Value] = []
    for word in words:
        if word == mark:
            result += paths
        else:
            result.append(Value(word.replace(mark, UNKNOWN)) if mark in word else word)
    return result


# Programs that we don't know as wrappers


def guess(call: Invocation) -> tuple[list[InnerCommand], list[Invocation]]:
    """Find the known commands among an unknown program's arguments, and the unknown ones that may be."""
    if call.program in _TAKES_TEXT or (call.program in _KNOWN_PROGRAMS and call.program != "sh"):
        return [], []
    known, unknown = [], []
    for start in _starts(call):
        word = call.words[start]
        command = Invocation(call.words[start:], call.source, call.state, call.stdin, call)
        if " " in word:
            if call.words[start - 1] in _GUESSED_SCRIPT_OPTIONS and word.partition(" ")[0] in _KNOWN_PROGRAMS:
                known.append(InnerCommand(word, call.stdin))
        elif command.program not in _KNOWN_PROGRAMS:
            command.guessed = True
            unknown.append(command)
        elif command.arguments or call.words[start - 1] == "--":
            known.append(InnerCommand(command.words, call.stdin))
    return known, unknown


def _starts(call: Invocation) -> Iterator[int]:
    """List where a command could start: up to the first known program, or else after `--`."""
    words = call.words
    for index, word in enumerate(words[1 : MAX_WORDS_BEFORE_A_COMMAND + 2], start=1):
        may_be_a_value = words[index - 1].startswith("-") and words[index - 1] != "--"
        if word in ("--help", "-h") or (word in _MENTIONS_A_COMMAND and not may_be_a_value):
            return
        if not word.startswith("-") and word not in _SUBCOMMANDS:
            yield index
            if not may_be_a_value and word.rpartition("/")[2] in _KNOWN_PROGRAMS:
                return
    if "--" in words[MAX_WORDS_BEFORE_A_COMMAND + 1 : -1]:
        yield words.index(Value("--"), MAX_WORDS_BEFORE_A_COMMAND + 1) + 1


class OriginalScript:
    """A script as it was before a rewrite. A command of it that lives on as arguments is no guess."""

    def __init__(self, text: str, calls: list[Invocation]) -> None:
        calls = [call for call in calls if not call.guessed]
        self._text = text.strip()
        self._commands = {tuple(call.words) for call in calls}
        self._programs = {call.words[0] for call in calls}
        self._sources = {call.source for call in calls}

    def wrapped_by(self, call: Invocation) -> list[InnerCommand]:
        """Find what the model wrote among the arguments of a program that the rewrite put before it."""
        words = call.words
        if call.program in _TAKES_TEXT or tuple(words) in self._commands:
            return []
        first = 2 if call.program in _REPLACES_PROGRAMS else 1
        is_new = words[0] not in self._programs
        for start, word in enumerate(words[first:], first):
            if word in self._programs and (is_new or tuple(words[start:]) in self._commands):
                return [InnerCommand(words[start:], call.stdin)]
            if is_new and word in self._sources:
                return [InnerCommand(word, call.stdin)]
        if is_new and any(map(self._is_quoted_in, [*words[1:], call.stdin or ""])):
            return [InnerCommand(self._text, None)]
        return []

    def _is_quoted_in(self, word: str) -> bool:
        before, found, after = word.partition(self._text)
        return bool(found) and not re.search(r"[\w./-]", before[-1:] + after[:1])
