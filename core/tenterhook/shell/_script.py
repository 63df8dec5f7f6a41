"""Presents to plugins what a tool's call could run, read and write."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

from tenterhook.shell._command import Command, compile_pattern
from tenterhook.shell._effects import EFFECTS, Effect
from tenterhook.shell._expand import expand_braces
from tenterhook.shell._flow import Opening, Trace, flatten_steps
from tenterhook.shell._globs import Disk, Glob, wildcards_match
from tenterhook.shell._invocations import Invocation, Status, Steps
from tenterhook.shell._read_only import is_harmless, is_plain
from tenterhook.shell._syntax import LimitError
from tenterhook.shell._trace import trace
from tenterhook.shell._values import (
    DOWNLOAD,
    ELSEWHERE,
    PATH_MAX,
    REMOTE_HOME,
    REMOTE_ROOT,
    REMOTE_START,
    TEMPORARY,
    Value,
    absolute,
    as_glob,
    literal,
    public_text,
    readable,
    unresolved,
)

_STREAMS = {"/dev/null", "/dev/zero", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/tty"}
_STREAM_FOLDERS = ("/dev/fd/", "/proc/self/fd/", "/dev/tcp/", "/dev/udp/")

_READING_TOOLS = ("Read", "Grep", "Glob")
_WRITING_TOOLS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_PATH_ARGUMENTS = {"NotebookEdit": "notebook_path", "Grep": "path"}

_RECORDED_FIELDS = ("action", "path", "real", "recursive", "glob", "expected", "guessed")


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
        self._previous: dict[Command, Steps] = {}
        self._by_call: dict[Invocation | None, Command] = {}
        self._programs_known = True

    def commands(self, pattern: str | None = None, *, wrappers: bool = False) -> tuple[Command, ...]:
        """List the commands that could run, or those that match a pattern such as `git push *`.

        A wrapper is left out in favour of what it runs, unless it alone matches or `wrappers` is true.
        A program is never left out in favour of a guess.
        """
        found = self._commands
        if pattern is not None:
            compile_pattern(pattern)  # a bad pattern is an error even where there is no command
            found = [command for command in found if command.matches(pattern)]
            found += self._guesses_named_by(pattern, found)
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
        steps = flatten_steps(self._previous.get(command, []))
        return tuple((self._by_call.get(call), status) for call, status in steps)

    def writes(self, glob: str | None = None) -> tuple[str, ...]:
        """List the absolute paths that could be changed, deleted or moved away. A glob filters them."""
        return self._paths([access for access in self.accesses if access.action != "read"], glob)

    def reads(self, glob: str | None = None) -> tuple[str, ...]:
        """List the absolute paths that could be printed, searched, copied or sent. A glob filters them."""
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
        certain = copy(self)
        vars(certain).update(
            accesses=tuple(access for access in self.accesses if not access.guessed),
            _commands=[command for command in self._commands if not command.guessed],
            _by_call={call: _certain_layer(command) for call, command in self._by_call.items()},
            _candidates=[],
            _has_guesses=False,
        )
        return certain

    def glob(self, text: str) -> Glob:
        """Return a `Glob` in the project directory. Those of one script share their look-ups on the disk."""
        return self._disk.glob(text)

    def _guesses_named_by(self, pattern: str, matched: list[Command]) -> list[Command]:
        """List the candidates whose program the pattern names, unless it has `matched` their wrapper."""
        if not self._candidates or "*" in pattern.split()[0].removesuffix(":*"):
            return []
        outer = set(matched)
        guesses = [each for each in self._candidates if each.wrapper not in outer and each.matches(pattern)]
        if guesses:
            self._has_guesses = True
        return guesses

    def _paths(self, accesses: list[Access], glob: str | None) -> tuple[str, ...]:
        if glob is not None:
            self.glob(glob)  # a bad glob is an error even where there is no path
        return tuple(dict.fromkeys(path for access in accesses for path in access.paths(glob)))


def _certain_layer(command: Command) -> Command:
    """Return the command itself or, for a guess, the unknown program that may run it."""
    while command.guessed and command.wrapper:
        command = command.wrapper
    return command


class Access:
    """One path, and what is done to it. Where a `cd` may fail, there is an access for each folder."""

    action: str
    """`read`, `write`, `edit` (in place), `delete`, `move` (away), `touch` (and mkdir) or `chmod`."""
    path: str
    """Absolute, unless its start is `UNKNOWN` or it is remote and starts at `~` or `.`."""
    recursive: bool
    """Whether all below the path is meant too."""
    glob: bool
    """Whether the wildcards in the path are live."""
    known: bool
    """Whether all of the path could be worked out. The rest is `UNKNOWN`."""
    temporary: bool
    """Whether it is, or lies in, what `mktemp` made in this script."""
    remote: bool
    """Whether it is on another machine or in a container."""
    expected: bool = True
    """False if the path is reached only when a `cd` fails."""
    guessed: bool = False
    """Whether the command that does it is a guess."""
    source: str
    """The command or the redirection, as it was written."""
    command: Command | None
    """None for a redirection or a file tool."""
    text: str
    """What is known of the text that is written, or of an edit's script or strings."""

    def __init__(
        self, effect: Effect, folder: str, remote: bool, source: str, command: Command | None, disk: Disk
    ) -> None:
        path = absolute(effect.path, folder)
        self.action = effect.action
        self.recursive = effect.recursive
        self.glob = effect.path.glob
        self.remote = remote or ELSEWHERE in path
        self.temporary = TEMPORARY in path and not unresolved(path)
        self.known = TEMPORARY not in path and not unresolved(path)
        self.path = public_text(_without_remote_prefix(path))
        self.source = source
        self.command = command
        self.text = public_text("\n".join(effect.change[1:]))
        self._effect = effect
        self._folder = folder
        self._joined = os.path.join(folder, effect.path)
        self._disk = disk

    def __repr__(self) -> str:
        return f"<Access {self.action} {self.path!r}>"

    @cached_property
    def real(self) -> str:
        """Where the program ends up by following symlinks. `rm` and `mv` don't follow the last."""
        if self.remote or not self.known or len(self._joined) > PATH_MAX:
            return self.path
        return self._disk.resolve(self._joined, self._effect.follows_link)

    @cached_property
    def _found(self) -> tuple[list[str], bool]:
        return self._disk.expand(self.path) if self.glob else ([], True)

    @property
    def understood(self) -> bool:
        """Whether it is known, and the search for what its wildcards stand for got to its end."""
        return self.known and (self.remote or self._found[1])

    def paths(self, glob: str | None = None) -> tuple[str, ...]:
        """List the local paths meant, or those that match a glob. A wildcard that finds nothing stays."""
        if self.remote or not self.known:
            return ()
        found, complete = self._found
        paths = found if found and complete else [*found, self.path]
        if glob is None:
            return tuple(paths)
        wanted = self._disk.glob(glob)
        sweeping = self.recursive and self.action != "read"
        whole = self.recursive or self.action in ("read", "write")
        return tuple(
            path
            for path in paths
            if any(wanted.matches(each, whole=whole, sweeping=sweeping) for each in {path, self._real(path)})
        )

    def within(self, glob: str) -> bool:
        """Say whether all that is meant surely matches a glob, wherever symlinks lead."""
        if self.remote or not self.understood:
            return False
        wanted = self._disk.glob(glob)
        return all(wanted.matches(self._real(path), whole=self.recursive) for path in self.paths())

    def _real(self, path: str) -> str:
        return self.real if path == self.path else self._disk.resolve(path)

    def may_be(self, path: str) -> bool:
        """Say whether this absolute path is the one meant, by either spelling or through the wildcards."""
        spellings = {self.path, self.real}
        return path in spellings or (self.glob and any(wildcards_match(each, path) for each in spellings))

    def result(self, before: str) -> str | None:
        """Return the new text of a file that held `before`, or None if that cannot be worked out."""
        kind, *texts = self._effect.change or ("unknown",)
        if kind in ("replace", "append") and not unresolved(texts[0]):
            return texts[0] if kind == "replace" else before + texts[0]
        if kind != "edit":
            return None
        after = before
        for old, new in zip(texts[::2], texts[1::2], strict=True):
            if old not in after:
                return None
            after = after.replace(old, new) if old else after + new
        return after


class ReplayableAccess(Access):
    """An access of a call that has yet to run, with what `_changes` needs and plugins are not promised."""

    position = (0, 0)
    """Sorts a script's accesses into the order in which they happen."""
    certain = True
    """Whether it happens once, just as it is written, unless an earlier command fails."""

    @property
    def effect(self) -> Effect:
        return self._effect

    @property
    def folder(self) -> str:
        return self._folder


def _without_remote_prefix(path: str) -> str:
    """Spell a remote path as it is on its own machine."""
    if not path.startswith(f"/{ELSEWHERE}"):
        return path
    if path.startswith(REMOTE_HOME):
        return "~" + path.removeprefix(REMOTE_HOME)
    if path.startswith(REMOTE_ROOT):
        return path.removeprefix(REMOTE_ROOT) or "/"
    if path.startswith(REMOTE_START):
        return "." + path.removeprefix(REMOTE_START)
    if path.startswith(os.path.dirname(REMOTE_START)):
        return os.path.relpath(path, REMOTE_START)
    return path.removeprefix(f"/{ELSEWHERE}") or "/"


def _is_file(access: Access) -> bool:
    """Say whether the path is a file, and not a stream such as /dev/null."""
    is_stream = access.path in _STREAMS and access.action not in ("delete", "move", "chmod")
    return not is_stream and not access.path.startswith(_STREAM_FOLDERS)


# The script of a tool's call


def script_of(
    tool_name: str,
    tool_input: Mapping[str, Any],
    cwd: str,
    project_dir: str,
    wrappers: Sequence[str] = (),
    original: object = None,
) -> Script:
    """Work out what a call of any tool does. `original` is a shell command's text before any rewrite."""
    if tool_name == "Bash":
        return BashScript(tool_input.get("command"), cwd, project_dir, wrappers, original)
    if tool_name in _READING_TOOLS or tool_name in _WRITING_TOOLS:
        return _FileToolScript(tool_name, tool_input, cwd, project_dir)
    script = Script(project_dir)
    if tool_name == "PowerShell":
        script.problems = ("PowerShell is not parsed",)
    return script


class BashScript(Script):
    """The script of a command line."""

    def __init__(
        self, text: object, cwd: str, project_dir: str, wrappers: Sequence[str] = (), original: object = None
    ) -> None:
        super().__init__(project_dir)
        if not isinstance(text, str):
            self.problems = ("command is not a string",)
            return
        self._text = text
        self._with_streams: list[Access] = []
        home = os.path.abspath(os.path.expanduser("~"))
        original = original if isinstance(original, str) else ""
        try:
            traced = trace(text, cwd=cwd, home=home, wrappers=wrappers, original=original)
        except LimitError as error:
            self.problems, self.too_large = (str(error),), True
        else:
            self._present(traced, project_dir)

    def _present(self, traced: Trace, project_dir: str) -> None:
        """Turn the trace into commands and accesses."""
        self.problems = tuple(traced.problems)
        for opening in traced.openings:
            self._add(_effect_of_redirection(opening), opening, readable(opening.redirect.source), None)
        downloads: set[str] = set()  # the commands share it, and it is filled last
        for call in traced.calls:
            command = Command(call, self._by_call.get(call.wrapper), downloads, project_dir)
            self._commands.append(command)
            self._by_call[call] = command
            self._previous[command] = call.previous
            if call.program in EFFECTS and not command.dry_run:
                for effect in EFFECTS[call.program](call):
                    self._add(effect, call, command.source, command)
        for call in traced.candidates:
            self._candidates.append(Command(call, self._by_call[call.wrapper], downloads, project_dir))
        self._has_guesses = any(call.guessed for call in traced.calls)
        self._programs_known = not any(unresolved(call.basename) for call in traced.calls)
        self.accesses = tuple(filter(_is_file, self._with_streams))
        downloads.update(access.path for access in self.accesses if access.text == DOWNLOAD)

    def _add(self, effect: Effect, cause: Invocation | Opening, source: str, command: Command | None) -> None:
        """Add an access for each folder in which the effect may happen."""
        if not effect.path:
            return
        state = cause.state
        folders = state.folders[:1] if effect.path.startswith("/") else state.folders
        if isinstance(cause, Opening):
            position = cause.position, 0
        else:  # the latest command. A move is a copy first
            position = len(self._commands) - 1, 2 if effect.action == "move" else 1
        may_keep = effect.origin and command and command.has("-n", "-i", "-u", "--no-clobber")
        for folder in folders:
            access = ReplayableAccess(effect, folder, state.remote, source, command, self._disk)
            access.expected = folder == state.expected or state.expected not in folders or len(folders) == 1
            access.guessed, access.position = cause.guessed, position
            access.certain = access.expected and cause.certain and not may_keep
            self._with_streams.append(access)

    @cached_property
    def read_only(self) -> bool:
        return (
            not self.problems
            and is_plain(self._text)
            and all(command.understood and command.read_only for command in self._commands)
            and all(access.known and is_harmless(access.action, access.path) for access in self._with_streams)
        )


def _effect_of_redirection(opening: Opening) -> Effect:
    if opening.redirect.operator in ("<", "<&"):
        return Effect("read", opening.path)
    kind = "append" if ">>" in opening.redirect.operator else "replace"
    return Effect("write", opening.path, change=(kind, opening.content))


class _FileToolScript(Script):
    """The script of a call of a file tool, which has accesses and no commands."""

    def __init__(self, tool: str, arguments: Mapping[str, Any], cwd: str, project_dir: str) -> None:
        super().__init__(project_dir)
        self._tool = tool
        if tool == "Glob":  # it lists names, and reads no file
            return
        key = _PATH_ARGUMENTS.get(tool, "file_path")
        given = arguments.get(key) or ("." if tool == "Grep" else arguments.get("file_path"))
        if not isinstance(given, str) or not given or "\0" in given:
            self.problems = (f"{key} is not a path",)
            return
        # Some hosts use the path as it is. Others trim it, and drop `..` before following symlinks.
        text = literal(given)
        spellings = (os.path.expanduser(text), os.path.normpath(os.path.expanduser(text.strip())))
        effects = [_effect_of_file_tool(tool, arguments, literal(path)) for path in dict.fromkeys(spellings)]
        if tool == "Grep" and isinstance(glob := arguments.get("glob"), str):
            effects += self._searched(literal(spellings[0]), literal(glob))
        accesses = (
            ReplayableAccess(effect, cwd, False, f"{tool} {text}", None, self._disk) for effect in effects
        )
        self.accesses = tuple(filter(_is_file, accesses))

    @property
    def read_only(self) -> bool:
        return self._tool in _READING_TOOLS and not self.problems

    def _searched(self, folder: str, globs: str) -> list[Effect]:
        """List the reads for Grep's `glob`, which may hold several, each with braces: `*.{pem,key}`."""
        try:
            fields = [field for each in globs.split() for field in expand_braces(each)]
        except LimitError as error:
            self.problems, self.too_large = (str(error),), True
            return []
        names = [name for field in fields for name in field.split(",") if not name.startswith("!")]
        return [Effect("read", as_glob(f"{folder}/{name}")) for name in names]


def _effect_of_file_tool(tool: str, arguments: Mapping[str, Any], path: Value) -> Effect:
    if tool in _READING_TOOLS:
        return Effect("read", path, recursive=tool == "Grep")
    if tool == "Write" and arguments.get("deletes") is True:  # how a host passes on a patch's deletion
        return Effect("delete", path)
    if tool == "Write":
        return Effect("write", path, change=_change("replace", [arguments.get("content")]))
    edits = arguments.get("edits", [arguments]) if tool == "MultiEdit" else [arguments]
    if not isinstance(edits, list) or not all(isinstance(edit, Mapping) for edit in edits):
        return Effect("edit", path)
    texts = [edit.get(key) for edit in edits for key in ("old_string", "new_string")]
    return Effect("edit", path, change=_change("edit", texts))


def _change(kind: str, texts: list[Any]) -> tuple[str, ...]:
    """Return an effect's `change`, which is unknown unless the tool was given text throughout."""
    return (kind, *texts) if texts and all(isinstance(text, str) for text in texts) else ()


# Recording what the paths stand for, since running the script changes the disk


def needs_record(script: Script) -> bool:
    """Say whether the script could read differently once it has run."""
    return not script.read_only or any(each.program in ("cd", "pushd", "popd") for each in script.commands())


def record(script: Script) -> list[dict[str, Any]]:
    """Return the local accesses as JSON data. It holds paths, and none of the text that is written."""
    positions = {command: position for position, command in enumerate(script.commands(wrappers=True))}
    disk = Disk("/")
    return [
        {
            **{name: getattr(access, name) for name in _RECORDED_FIELDS},
            "command": access.command and positions[access.command],
            "understood": access.understood,
            "paths": {
                path: access.real if path == access.path else disk.resolve(path) for path in access.paths()
            },
        }
        for access in script.accesses
        if _is_local(access)
    ]


def restore(script: Script, recorded: list[dict[str, Any]], project_dir: str) -> None:
    """Replace the local accesses of a script, parsed again after it ran, with the recorded ones."""
    commands, disk = dict(enumerate(script.commands(wrappers=True))), Disk(project_dir)
    parsed: dict[tuple[object, ...], list[Access]] = {}
    for access in reversed(script.accesses):
        parsed.setdefault((access.action, access.path, access.command), []).append(access)
    accesses: list[Access] = []
    for fields in recorded:
        action, path, command = fields["action"], fields["path"], commands.get(fields["command"])
        if same := parsed.get((action, path, command)):
            access = same.pop()
        else:  # as for `mv a d`, where `d` has become a folder
            source = command.source if command else path
            access = Access(Effect(action, Value(path)), "/", False, source, command, disk)
        accesses.append(_RecordedAccess(access, fields))
    script.accesses = (*accesses, *(access for access in script.accesses if not _is_local(access)))


def _is_local(access: Access) -> bool:
    return access.known and not access.remote


class _RecordedAccess(Access):
    """An access whose wildcards and links stand for what they did before the call."""

    def __init__(self, access: Access, fields: dict[str, Any]) -> None:
        vars(self).update(vars(access), **{name: fields[name] for name in _RECORDED_FIELDS})
        self._fields = fields
        self._found = list(fields["paths"]), True

    @property
    def understood(self) -> bool:
        return bool(self._fields["understood"])

    def _real(self, path: str) -> str:
        return str(self._fields["paths"][path])
