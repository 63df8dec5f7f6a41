"""One command of a script, as plugins see it."""

from __future__ import annotations

from collections.abc import Container
from functools import cached_property

from tenterhook.shell._calls import Call
from tenterhook.shell._patterns import compiled
from tenterhook.shell._programs import program_of
from tenterhook.shell._values import (
    DOWNLOAD,
    OUTPUT,
    PLACEHOLDERS,
    TEMPORARY,
    Value,
    absolute,
    marked,
    readable,
    unresolved,
)

SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".ts", ".pl", ".rb")
# Their arguments are another command's, or their `-h` is not for help.
HELP_ONLY_FIRST = {"sudo", "doas", "su", "pkexec"}
NO_SHORT_HELP = {"shutdown", "reboot", "halt", "poweroff", "grep", "sort", "chown", "chmod", "ln", "touch"}
NO_SHORT_HELP |= {"rm", "rsync", "tar"}
HELP_AS_A_WORD = {"aws", "gcloud"}


class Command:
    """A simple command, with its variables, quotes and braces resolved as far as possible."""

    family: str
    """One lower-case name for programs that work alike: `sh` for `bash` and `zsh`, `pip` for `pip3.12`."""
    wrapper: Command | None
    """The command that runs this one, such as `sudo`, `bash -c`, `xargs` or `find`."""
    remote: bool
    """Whether it runs on another machine or in a container."""
    guessed: bool
    """Whether it is only the arguments of an unknown program, which may or may not run it."""

    def __init__(
        self, call: Call, wrapper: Command | None, downloads: Container[str], project_dir: str = "/"
    ) -> None:
        self._project_dir = project_dir
        self._call = call
        self._downloads = downloads
        self.family = call.program
        self.wrapper = wrapper
        self.remote = call.state.remote
        self.guessed = call.guessed

    def __repr__(self) -> str:
        return f"<Command {' '.join([self.program, *self.args])!r}>"

    @property
    def program(self) -> str:
        """The program's name, without its folder."""
        call = self._call
        return _shown(call.words[0]) if unresolved(call.basename) else call.basename

    @cached_property
    def args(self) -> tuple[str, ...]:
        """The words after the program. One that cannot be worked out stays as written."""
        return tuple(map(_shown, self._call.words[1:]))

    @cached_property
    def operands(self) -> tuple[str, ...]:
        """The arguments that are neither options nor their values. Subcommands come first."""
        return tuple(map(_shown, self._call.options.operands))

    @property
    def source(self) -> str:
        """The command as it was written, with its wrappers."""
        if self.wrapper and not self._call.source.strip(PLACEHOLDERS):  # it is written nowhere
            return self.wrapper.source
        return readable(self._call.source)

    @property
    def cwd(self) -> str | None:
        """Where it runs if every `cd` worked. None if that is unknown."""
        return self._local(self._call.state.expected)

    @property
    def folders(self) -> tuple[str | None, ...]:
        """Everywhere that it could run, since a `cd` may fail. None stands for an unknown folder."""
        return tuple(dict.fromkeys(map(self._local, self._call.state.folders)))

    @property
    def understood(self) -> bool:
        """Whether the program and every argument could be worked out."""
        return not any(map(unresolved, self._call.words))

    def matches(self, pattern: str, *, strict: bool = False) -> bool:
        """Whether it fits a pattern such as `git push *`, as for `deny`, or with `strict` as for `allow`."""
        wanted = compiled(pattern)
        return (wanted.covers if strict else wanted.catches)(self._call, self._project_dir)

    def has(self, *flags: str) -> bool:
        """Whether any of the flags is given. `-an` has `-n`, while in `-m -n` it is the message."""
        return not self._call.options.flags.isdisjoint(flags)

    def values(self, *options: str) -> tuple[str, ...]:
        """What was given for any of these options, in order."""
        return tuple(_shown(value) for name, value in self._call.options.values if name in options)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The texts that it is handed: each argument, option value and `<(...)`, and lastly `stdin`."""
        call = self._call
        words = (*call.arguments, *(value for _, value in call.options.values), call.stdin or Value())
        return tuple(dict.fromkeys(marked(word.content or word) for word in words if word))

    @property
    def stdin(self) -> str | None:
        """What a pipe or a heredoc feeds it. None for a terminal or a file."""
        return None if self._call.stdin is None else marked(self._call.stdin)

    @cached_property
    def code(self) -> str | None:
        """Program text that it runs, and that the script's commands don't account for.

        That is an interpreter's inline code, a download, or text for a shell that cannot be worked out.
        """
        call = self._call
        if unresolved(call.basename):
            evaluated = call.wrapper is not None and call.wrapper.program in ("eval", "source")
            # `eval "$(tool)"` is accounted for by the tool.
            return None if evaluated and not call.words[0].strip(OUTPUT) else marked(call.basename)
        if call.basename.endswith(SCRIPT_SUFFIXES) and self._is_download(call.words[0]):
            return DOWNLOAD
        program = program_of(call)
        if program is None:
            return None
        if program.origin == "file":
            return DOWNLOAD if self._is_download(program.text) else None
        if call.program not in ("sh", "source"):
            return marked(program.text)
        piped = program.origin == "stdin" and call.stdin is not None and call.stdin.piped
        return marked(program.text) if piped and unresolved(program.text) else None

    @cached_property
    def dry_run(self) -> bool:
        """Whether the program does nothing: it gives help, rehearses, or a function takes its place."""
        call = self._call
        arguments, options = call.arguments, call.options
        if call.shadowed or arguments in (["--help"], ["--version"], ["-V"]):
            return True
        if call.program in HELP_ONLY_FIRST:
            return False
        if options.has("--dry-run|--dryrun") and "none" not in options.get("--dry-run"):
            return True
        if call.program in HELP_AS_A_WORD and "help" in arguments[:1] + arguments[-1:]:
            return True
        short = arguments[-1:] == ["-h"] and options.has("-h") and not options.after_dashes
        return (short and call.program not in NO_SHORT_HELP) or options.has("--help|-help")

    @property
    def read_only(self) -> bool:
        """Whether the program, with these arguments, is known to change nothing. Redirections are apart."""
        from tenterhook.shell._read_only import only_reads

        return not self.guessed and only_reads(self._call)

    def _local(self, folder: str) -> str | None:
        return None if self.remote or unresolved(folder) or TEMPORARY in folder else folder

    def _is_download(self, path: str) -> bool:
        fetched = any(
            marked(absolute(path, folder)) in self._downloads for folder in self._call.state.folders
        )
        return fetched or path.startswith(("http://", "https://"))


def _shown(word: Value) -> str:
    return readable(word.written or word)
