"""What a script would do: the programs that it calls and the files that it opens."""

from __future__ import annotations

from typing import Literal

from tenterhook.shell._options import Options
from tenterhook.shell._state import State
from tenterhook.shell._values import Value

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
