"""What a script would do: the programs that it calls and the files that it opens."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeVar

from tenterhook.shell._options import Options
from tenterhook.shell._values import State, Value

# Track which calls may run just before which. Unlike a shell's state, this carries on past a subshell.

T = TypeVar("T")


class Ends(NamedTuple):
    """The last steps of some code if it succeeds, if it fails, and if it fails with nothing to test that."""

    ok: Steps
    failed: Steps
    ignored: Steps

    @property
    def untested(self) -> Steps:
        return [self.ok, self.ignored]

    def join(self, other: Ends) -> Ends:
        return Ends([self.ok, other.ok], [self.failed, other.failed], [self.ignored, other.ignored])


NEVER = Ends([], [], [])


class Order:
    def __init__(self) -> None:
        self._jumps: dict[str, Ends] = dict.fromkeys(("exit", "return", "break", "continue"), NEVER)
        self.resume((None, "ok"))

    def resume(self, steps: Steps) -> None:
        """Go on from these steps. Code that calls nothing may succeed or fail."""
        self.ends = Ends(steps, steps, steps)

    def add(self, call: Call) -> None:
        call.previous = self.ends.untested
        self.ends = Ends((call, "ok"), (call, "failed"), (call, "ignored"))
        if call.program in self._jumps:
            status = "".join(call.arguments)
            fails = call.program in ("exit", "return") and status.isdigit() and status != "0"
            ends = self.ends._replace(ok=[]) if fails else self.ends
            self._jumps[call.program] = self._jumps[call.program].join(ends)
            self.ends = NEVER

    @contextmanager
    def catching(self, *jumps: str) -> Iterator[None]:
        """Mark code at whose end these builtins arrive, or all four if none is named."""
        outer = {name: self._jumps[name] for name in jumps or self._jumps}
        self._jumps |= dict.fromkeys(outer, NEVER)
        yield
        for name in outer:
            if self._jumps[name] is not NEVER:
                self.ends = self.ends.join(self._jumps[name])
        self._jumps |= outer

    def alternatives(self, choices: Iterable[T]) -> Iterator[T]:
        """Yield choices of which only one is run, so that each starts from the same place."""
        start, ends = self.ends, NEVER
        for choice in choices:
            self.ends = start
            yield choice
            ends = ends.join(self.ends)
        self.ends = ends


def flatten(steps: Steps) -> list[Step]:
    found, pending, seen = [], [steps], set()
    while pending:
        item = pending.pop()
        if isinstance(item, tuple):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending += item
    return list(dict.fromkeys(reversed(found)))


# What a script would do: the programs that it calls and the files that it opens.

# Programs that take the same arguments and do the same things as another.
SAME_AS = {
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
GNU_TOOLS = (
    "awk base32 base64 basename cat chgrp chmod chown chroot cmp comm cp cut date dd df diff dirname du echo "
    "egrep env expand false fgrep find fmt fold grep head install join kill ln ls make mkdir mktemp mv nice "
    "nl nohup od paste patch pr printenv printf pwd readlink realpath rm rmdir sed seq shred sleep sort stat "
    "stdbuf tac tail tar tee test time timeout touch tr true truncate uniq unlink wc which xargs"
)
PREFIXED = {prefix + name: name for prefix in ("g", "gnu", "uu-") for name in GNU_TOOLS.split()}
BUILTINS = {"cd", "pushd", "popd", "exit", "return", "break", "continue", "export", "local", "declare"}


class Call:
    """One simple command, expanded. A wrapper and the command that it runs are a call each."""

    def __init__(
        self, words: list[Value], source: str, state: State, stdin: Value | None, wrapper: Call | None
    ) -> None:
        self.words = words
        self.source = source  # the outermost simple command, as it was written
        self.state = state
        self.stdin = stdin  # None for a terminal or a file
        self.wrapper = wrapper
        self.environment: dict[str, str] = {}  # what `NAME=value` before it adds
        self.guessed = False  # an unknown program was given it as arguments, and may not run it
        self.previous: Steps = []  # what may have run just before it
        self.shadowed = False  # a function of the script's own runs in the program's place
        self.basename = words[0].rpartition("/")[2]
        self.arguments = words[1:]
        # A disk that ignores case runs `RM` as rm, but a shell knows its builtins by their exact names.
        name = self.basename if self.basename.lower() in BUILTINS else self.basename.lower()
        name = PREFIXED.get(name, name)
        if name.startswith(("python", "pypy", "pip")):
            name = name.rstrip("0123456789.")
        elif name.startswith("mkfs"):
            name = "mkfs"
        elif name in ("docker-compose", "podman-compose"):
            name, self.arguments = "docker", [Value("compose"), *self.arguments]
        self.name = name  # without a version
        self.program = SAME_AS.get(name, name)
        self._options: Options | None = None

    @property
    def options(self) -> Options:
        if self._options is None:
            self._options = Options(self.program, self.arguments)
        return self._options


Status = Literal["ok", "failed", "ignored"]
Step = tuple[Call | None, Status]  # None is the start of the script
Steps = Step | list["Steps"]  # nested, so that joining two takes constant time


class Opening:
    """A file opened by a redirection. `content` is what the command would write to it."""

    def __init__(self, operator: str, path: Value, source: str, state: State, content: str) -> None:
        self.operator = operator
        self.path = path
        self.source = source
        self.state = state
        self.content = content
        self.guessed = False


class Script:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.candidates: list[Call] = []  # guesses at programs that we don't know, but a pattern may name
        self.openings: list[Opening] = []
        self.problems: list[str] = []  # why some part could not be parsed


# Where a shell or an interpreter gets the program that it runs.

# The options whose value is the program's text.
INTERPRETERS = {
    "sh": "",
    "source": "",
    "python": "-c",
    "node": "-e|--eval|-p|--print|-pe",
    "perl": "-e|-E",
    "ruby": "-e",
    "php": "-r",
    "osascript": "-e",
}
STDIN = ("-", "/dev/stdin", "/dev/fd/0")


class Program:
    """`origin` is `argument`, `stdin`, `process` (for `<(...)`) or `file`, when `text` is only its path."""

    def __init__(self, origin: str, text: str) -> None:
        self.origin = origin
        self.text = text


def program_of(call: Call) -> Program | None:
    if call.program not in INTERPRETERS:
        return None
    shell = call.program == "sh"
    arguments = [Value("-" + each[1:]) if shell and each[:1] == "+" else each for each in call.arguments]
    if call.program == "node":  # `-p` is a plain flag when `-e` follows
        arguments = [each for each in arguments if each != "-p" or "-e" not in call.arguments[:4]]
    options = Options(call.program, arguments, limit=1)
    # After `php --` come the arguments of a program on standard input.
    operands = [] if call.program == "php" and options.after_dashes else options.operands
    if texts := options.get(INTERPRETERS[call.program]):
        return Program("argument", "\n".join(texts))
    if (shell and options.has("-n")) or (call.program == "python" and options.has("-m")):
        return None
    if shell and options.has("-c"):
        return Program("argument", operands[0]) if operands else None
    if operands and operands[0] not in STDIN and not (shell and options.has("-s")):
        content = operands[0].content
        return Program("file", operands[0]) if content is None else Program("process", content)
    return None if call.stdin is None or options.has("--version") else Program("stdin", call.stdin)
