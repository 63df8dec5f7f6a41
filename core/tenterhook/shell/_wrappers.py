"""Find the commands that a command runs in its turn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from tenterhook.shell._calls import Call
from tenterhook.shell._options import Options
from tenterhook.shell._programs import program_of
from tenterhook.shell._syntax import Budget
from tenterhook.shell._values import UNKNOWN, Value, unresolved

# Each wrapper's own words; `_` is an operand of its own, such as a duration or a host.
WRAPPERS = (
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
REMOTE = {"ssh", "docker", "kubectl"}
JOINS_WORDS_INTO_A_SCRIPT = {"ssh", "watch", "git"}
DASH_RUNS = {"uv": "python", "deno": "node"}  # `uv run -` reads a program from standard input
TAKES_A_VERSION = {"npx", "bunx", "npm", "pnpm", "yarn", "uv", "uvx", "pipx"}  # `npx prisma@latest`
SCRIPT_OPTIONS = {
    "env": "-S|--split-string",
    **dict.fromkeys(["npx", "npm"], "-c|--call"),
    **dict.fromkeys(["flock", "script"], "-c|--command"),
}
FOLDER_OPTIONS = {"env": "-C|--chdir", "uv": "--directory", "pnpm": "-C|--dir", "docker": "-w|--workdir"}
RUNS_NOTHING = {"command": "-v|-V", "ssh": "-N|-G|-V|-O", "xcrun": "-f|--find"}
# rtk shortens a command's output. Any subcommand but these is the name of the program that it runs.
RTK_READS = {"read", "smart", "json", "log"}
RTK_SCRIPTS = {"err", "test", "summary", "run"}
RTK_OWN = (
    "cc-economics config deps discover format gain help hook hook-audit init learn lint pipe rewrite session "
    "telemetry trust untrust verify"
)
FD_RUNNERS = ("-x", "--exec", "-X", "--exec-batch")
MAX_PIPED_WORDS = 64
PATH_MARK = r"\{[\d/.]{0,4}\}"  # where parallel and fd put a path, or a part of it

_SHAPES: dict[str, list[list[str]]] = {}
for _program, *_shape in map(str.split, WRAPPERS.split(",")):
    _SHAPES.setdefault(_program, []).append(_shape)


class Inner:
    """A wrapped command: its words, or a script to be parsed."""

    def __init__(self, command: list[Value] | str, stdin: Value | None, folder: str | None = None) -> None:
        self.command = command
        self.stdin = stdin
        self.folder = folder
        self.arguments: tuple[str, ...] = ()  # for a script, its `$@`


def unwrap(call: Call, extra: Sequence[str], budget: Budget) -> list[Inner]:
    program = call.program
    if program == "find":
        from tenterhook.shell._find import Find

        return [Inner(words, None) for words in Find(call.arguments, budget).commands]
    if program == "eval":
        return [Inner(" ".join(call.arguments).removeprefix("-- "), call.stdin)]
    if program == "su":
        return [Inner(script, call.stdin) for script in call.options.get("-c|--command")]
    if program in ("sh", "source") and (code := program_of(call)) and code.origin != "file":
        inner = Inner(code.text, None if code.origin == "stdin" else call.stdin)
        if code.origin == "argument" and code.text in call.arguments:  # `sh -c SCRIPT NAME ARGUMENTS`
            inner.arguments = tuple(call.arguments[call.arguments.index(Value(code.text)) + 2 :])
        return [inner]
    if program == "parallel":
        return _parallel(call)
    if program in ("fd", "fdfind"):
        return _fd(call)
    if program == "python":
        return _python(call)
    if program == "rtk":
        return _rtk(call)
    for shape in _SHAPES.get(program, ()):
        options = Options(program, call.arguments, limit=len(shape) + 1)
        own = options.operands[: len(shape)]
        if len(own) == len(shape) and all(want in ("_", word) for want, word in zip(shape, own, strict=True)):
            return _wrapped(call, options, options.operands[len(shape) :], budget)
    return [inner for wrapper in extra for inner in _configured(call, wrapper.split())]


def _wrapped(call: Call, options: Options, words: list[Value], budget: Budget) -> list[Inner]:
    program = call.program
    folder = next(iter(options.get(FOLDER_OPTIONS.get(program, ""))), None)
    if options.has(RUNS_NOTHING.get(program, "") + "|--help"):
        return []
    if scripts := options.get(SCRIPT_OPTIONS.get(program, "")):
        return [Inner(" ".join([scripts[0], *words]), call.stdin, folder)]
    if not words:
        return [Inner([Value("sh")], call.stdin)] if program == "ssh" else []
    if program == "xargs":
        return [Inner(_xargs(call, options, words, budget), None)]
    if program in JOINS_WORDS_INTO_A_SCRIPT and not (program == "watch" and options.has("-x|--exec")):
        return [Inner(" ".join(words), call.stdin)]
    if program in TAKES_A_VERSION and "@" in words[0][1:]:
        words = [Value(words[0].rpartition("@")[0]), *words[1:]]
    if words[0] == "-":
        words = [Value(DASH_RUNS[program]), *words] if program in DASH_RUNS else words[1:]
    return [Inner(words, call.stdin, folder)]


def _xargs(call: Call, options: Options, words: list[Value], budget: Budget) -> list[Value]:
    from tenterhook.shell._find import substitute

    given = call.stdin or Value("")
    # It has its own ways to split and quote, so what it is given may mean more than these words.
    named = [Value(word) for word in given.split(maxsplit=MAX_PIPED_WORDS) if not unresolved(word)]
    paths = list(given.found) or [*named[:MAX_PIPED_WORDS], Value(UNKNOWN)]
    if options.has("-I|-J|-i|--replace"):
        return substitute(words, next(filter(None, options.get("-I|-J|-i|--replace")), "{}"), paths, budget)
    return words + paths


def _parallel(call: Call) -> list[Inner]:
    """GNU parallel joins its words into a script, and gives it arguments that we leave unknown."""
    words = Options("parallel", call.arguments, limit=1).operands
    script = " ".join(takewhile(lambda word: not word.startswith(":::"), words))
    return [Inner(_with_unknown_paths(script), None)] if script else []


def _fd(call: Call) -> list[Inner]:
    words = list(dropwhile(lambda word: word not in FD_RUNNERS, call.arguments))[1:]
    if not words:
        return []
    filled = [Value(re.sub(PATH_MARK, UNKNOWN, word)) for word in words if word != ";"]
    return [Inner(filled if filled != words else [*words, Value(UNKNOWN)], None)]


def _rtk(call: Call) -> list[Inner]:
    words = Options("rtk", call.arguments, limit=1).operands
    if not words or words[0] in RTK_OWN.split():
        return []
    if words[0] in RTK_READS:
        words = [Value("cat"), *call.options.operands[1:]]
    elif words[0] == "grep":  # it searches folders without being told to
        words = [words[0], Value("-r"), *words[1:]]
    elif words[0] in RTK_SCRIPTS or words[0] == "proxy":
        options = Options("rtk", words, limit=2)
        command = options.get("-c|--command") or options.operands[1:]
        is_script = words[0] in RTK_SCRIPTS or len(command) == 1
        return [Inner(" ".join(command) if is_script else command, call.stdin)] if command else []
    return [Inner(words, call.stdin)]


def _with_unknown_paths(script: str) -> str:
    filled, count = re.subn(PATH_MARK, UNKNOWN, script)
    return filled if count else f"{script} {UNKNOWN}"


def _python(call: Call) -> list[Inner]:
    """`python -m twine` is `twine`, and `python manage.py` is `manage.py`."""
    for index, argument in enumerate(call.arguments[:8]):
        options = Options("python", call.arguments[: index + 1])
        if options.has("-c") or (options.operands and not argument.endswith("manage.py")):
            break
        if program := options.get("-m") or options.operands:
            return [Inner([program[0], *call.arguments[index + 1 :]], call.stdin)]
    return []


def _configured(call: Call, wrapper: list[str]) -> list[Inner]:
    """We don't know which of its options take values, so each word that may start the command is tried."""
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
    return [Inner(words[start:], call.stdin) for start in starts]
