"""What a call could run, read and write, as plugins see it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property

from tenterhook.shell._access import Access
from tenterhook.shell._calls import Call, Opening, Status
from tenterhook.shell._command import Command
from tenterhook.shell._disk import Disk
from tenterhook.shell._effect import Effect
from tenterhook.shell._patterns import compiled
from tenterhook.shell._values import DOWNLOAD, readable, unresolved

STREAMS = {"/dev/null", "/dev/zero", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty"}
STREAM_FOLDERS = ("/dev/fd/", "/proc/self/fd/", "/dev/tcp/", "/dev/udp/")


class Script:
    """Everything that a call could do, on any path through it. `Script()` does nothing."""

    accesses: tuple[Access, ...] = ()
    """What is done to each path, including those that are unknown or remote. Streams are left out."""
    problems: tuple[str, ...] = ()
    """Why some of the call could not be read."""
    too_large: bool = False
    """Whether it is past a limit, so that none of it was read."""

    def __init__(self, project_dir: str = "/") -> None:
        self._disk = Disk(project_dir)
        self._commands: list[Command] = []
        self._candidates: list[Command] = []  # guesses that count only for a pattern that names them
        self._has_guesses = False
        self._calls: dict[Command, Call] = {}
        self._by_call: dict[Call | None, Command] = {}
        self._programs_known = True

    def commands(self, pattern: str | None = None, *, wrappers: bool = False) -> tuple[Command, ...]:
        """The commands that could run, or those that match a pattern such as `git push *`.

        A wrapper is left out in favour of what it runs, unless it alone matches or `wrappers` is true.
        A program is never left out in favour of a guess.
        """
        found = self._commands
        if pattern is not None:
            compiled(pattern)  # a bad pattern is an error even where there is no command
            found = [command for command in found if command.matches(pattern)]
            if self._candidates and "*" not in pattern.split()[0].removesuffix(":*"):
                matched = set(found)
                guesses = [
                    each for each in self._candidates if each.wrapper not in matched and each.matches(pattern)
                ]
                self._has_guesses |= bool(guesses)
                found += guesses
        if wrappers:
            return tuple(found)
        outer = set()
        for command in found:
            layer = command.wrapper
            while layer is not None and layer.guessed == command.guessed:
                outer.add(layer)
                layer = layer.wrapper
        # `find` does work of its own.
        return tuple(command for command in found if command not in outer or command.family == "find")

    def previous(self, command: Command) -> tuple[tuple[Command | None, Status], ...]:
        """List the commands that may run just before one, each with how it ended. None is the script's start.

        A failure is `"failed"` where the script tests it, as with `||`, and otherwise `"ignored"`.
        """
        from tenterhook.shell._order import flatten

        steps = flatten(self._calls[command].previous) if command in self._calls else ()
        return tuple((self._by_call.get(call), status) for call, status in steps)

    def writes(self, glob: str | None = None) -> tuple[str, ...]:
        """The absolute paths that could be changed, deleted or moved away, or those that match a glob."""
        return self._paths([access for access in self.accesses if access.action != "read"], glob)

    def reads(self, glob: str | None = None) -> tuple[str, ...]:
        """The absolute paths that could be printed, searched, copied or sent, or those that match a glob."""
        return self._paths([access for access in self.accesses if access.action == "read"], glob)

    @cached_property
    def understood(self) -> bool:
        """False if some of the script, a program or a path could not be worked out."""
        return (
            not self.problems
            and self._programs_known
            and all(access.understood for access in self.accesses)
            and not any(unresolved(command.code or "") for command in self._commands)
        )

    @property
    def read_only(self) -> bool:
        """Whether all of the call is understood and provably changes nothing."""
        return False

    def without_guesses(self) -> Script:
        """Leave out the commands and accesses that are `guessed`. With none, this is the script itself."""
        if not self._has_guesses:
            return self
        from copy import copy

        certain = copy(self)
        vars(certain).update(
            accesses=tuple(access for access in self.accesses if not access.guessed),
            _commands=[command for command in self._commands if not command.guessed],
            _by_call={call: _certain_layer(command) for call, command in self._by_call.items()},
            _candidates=[],
            _has_guesses=False,
        )
        return certain

    def _paths(self, accesses: list[Access], glob: str | None) -> tuple[str, ...]:
        if glob is not None:
            self._disk.glob(glob)  # a bad glob is an error even where there is no path
        return tuple(dict.fromkeys(path for access in accesses for path in access.paths(glob)))


def _certain_layer(command: Command) -> Command:
    """Return the command itself or, for a guess, the unknown program that may run it."""
    while command.guessed and command.wrapper:
        command = command.wrapper
    return command


def is_file(access: Access) -> bool:
    """As opposed to a stream such as /dev/null."""
    is_stream = access.path in STREAMS and access.action not in ("delete", "move", "chmod")
    return not is_stream and not access.path.startswith(STREAM_FOLDERS)


class ShellScript(Script):
    def __init__(
        self, text: object, cwd: str, project_dir: str, wrappers: Sequence[str] = (), original: object = None
    ) -> None:
        # Late, so that a call of a file tool does not pay for the parser.
        from tenterhook.shell._effects import EFFECTS
        from tenterhook.shell._syntax import LimitError
        from tenterhook.shell._trace import trace

        super().__init__(project_dir)
        if not isinstance(text, str):
            self.problems = ("command is not a string",)
            return
        home, written = (
            os.path.abspath(os.path.expanduser("~")),
            original if isinstance(original, str) else "",
        )
        try:
            traced = trace(text, cwd=cwd, home=home, wrappers=wrappers, original=written)
        except LimitError as error:
            self.problems, self.too_large = (str(error),), True
            return
        self.problems = tuple(traced.problems)
        self._text = text
        self._touched: list[Access] = []
        for opening in traced.openings:
            self._add(_effect_of(opening), opening, readable(opening.source), None)
        downloads: set[str] = set()
        commands: dict[Call | None, Command] = {}
        for call in traced.calls:
            command = commands[call] = Command(call, commands.get(call.wrapper), downloads, project_dir)
            if call.program in EFFECTS and not command.dry_run:
                for effect in EFFECTS[call.program](call):
                    self._add(effect, call, command.source, command)
        self._commands = list(commands.values())
        self._by_call, self._calls = commands, dict(zip(self._commands, traced.calls, strict=True))
        self._candidates = [
            Command(call, commands[call.wrapper], downloads, project_dir) for call in traced.candidates
        ]
        self._has_guesses = any(call.guessed for call in traced.calls)
        self._programs_known = not any(unresolved(call.basename) for call in traced.calls)
        self.accesses = tuple(filter(is_file, self._touched))
        downloads.update(access.path for access in self.accesses if access.text == DOWNLOAD)

    def _add(self, effect: Effect, cause: Call | Opening, source: str, command: Command | None) -> None:
        if not effect.path:
            return
        state = cause.state
        folders = state.folders[:1] if effect.path.startswith("/") else state.folders
        for folder in folders:
            access = Access(effect, folder, state.remote, source, command, self._disk)
            access.expected = folder == state.expected or state.expected not in folders or len(folders) == 1
            access.guessed = cause.guessed
            self._touched.append(access)

    @cached_property
    def read_only(self) -> bool:
        from tenterhook.shell._read_only import is_harmless, is_plain

        return (
            not self.problems
            and is_plain(self._text)
            and all(command.understood and command.read_only for command in self._commands)
            and all(access.known and is_harmless(access.action, access.path) for access in self._touched)
        )


def _effect_of(opening: Opening) -> Effect:
    if opening.operator in ("<", "<&"):
        return Effect("read", opening.path)
    kind = "append" if ">>" in opening.operator else "replace"
    return Effect("write", opening.path, change=(kind, opening.content))
