"""Runs formatters and linters after an edit, and tests before the agent stops."""

import os
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tenterhook import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    SessionStart,
    Stop,
    UserPromptSubmit,
    hookimpl,
    hookspec,
)
from tenterhook.shell import Glob
from tenterhook_plugins._calls import was_invalid
from tenterhook_plugins._command_line import CommandLine

Files = dict[str, tuple[int, int]]  # by path: when it last changed, and its size

LONGEST_TIMEOUT = 3500  # seconds; a coding client waits an hour
MOST_FILES = 50_000
_KEYS = ("files", "run", "timeout")
_SKIPPED_FOLDERS = (".git", "node_modules", "__pycache__")
_SKIPPED_IF_HOLDING = ("pyvenv.cfg", "CACHEDIR.TAG")  # environments, caches and Cargo's target


class Specs:
    @hookspec(firstresult=True)
    def mask_check_output(self, text: str) -> str | None:
        """Fires before the model reads a failed check's output. Returns the text without its secrets."""


class Checks:
    """Each check is a table with a command to `run`, and perhaps `files` (globs) and a `timeout`.

    Args:
        after_edit: These run on the files that a call wrote. The model reads a failure with the result.
        before_stop: These run if their files have changed. A failure sends the agent back to work.
    """

    tenterhook_hookspecs = Specs

    def __init__(
        self, after_edit: Sequence[dict[str, Any]] = (), before_stop: Sequence[dict[str, Any]] = ()
    ) -> None:
        self._after_edit = [Check(table) for table in after_edit]
        self._before_stop = [Check(table) for table in before_stop]

    @hookimpl
    def post_tool_use(self, event: PostToolUse | PostToolUseFailure) -> str | None:
        failures = []
        for check in self._after_edit:
            written = dict.fromkeys(path for glob in check.globs for path in event.writes(glob))
            if files := list(filter(os.path.isfile, written)):
                failures.append(check.run(event, files))
        return "\n\n".join(filter(None, failures)) or None

    @hookimpl(tool="Bash")
    def post_tool_use_failure(self, event: PostToolUseFailure) -> str | None:
        """A script may have written before it failed."""
        return None if event.is_interrupt or was_invalid(event) else self.post_tool_use(event)

    @hookimpl
    def observe(self, event: Event) -> None:
        """What a session finds at its start is not the agent's to mend."""
        if isinstance(event, SessionStart | UserPromptSubmit) and not event.dry_run:
            for check in self._before_stop:
                if not check.last_seen(event):
                    check.remember(event)

    @hookimpl
    def stop(self, event: Stop) -> str | None:
        failures = []
        for check in self._before_stop:
            files, seen = check.files(event.project_dir), check.last_seen(event) or _summary({})
            if files is None or _summary(files) != seen:
                changed = [path for path, (time, _) in (files or {}).items() if time > seen["newest"]]
                if failure := check.run(event, changed or list(files or [event.project_dir])):
                    failures.append(failure)
                else:
                    check.remember(event)  # only now, since the check may have changed files itself
        return "\n\n".join(failures) or None


class Check:
    def __init__(self, table: dict[str, Any]) -> None:
        if key := next((key for key in table if key not in _KEYS), None):
            from difflib import get_close_matches

            hint = "".join(f" Did you mean {each!r}?" for each in get_close_matches(key, _KEYS, 1))
            raise ValueError(f"a check has the keys files, run and timeout, not {key!r}.{hint}")
        self._command = CommandLine(table.get("run"), "{files}")
        files, self._timeout = table.get("files", "*"), table.get("timeout", 120)
        self.globs: list[str] = files if isinstance(files, list) else [files]
        if not self.globs or not all(isinstance(glob, str) and Glob(glob, "/") for glob in self.globs):
            raise ValueError(f'files must be a glob such as "*.py", or a list of them, not {files!r}')
        if type(self._timeout) not in (int, float) or not 0 < self._timeout <= LONGEST_TIMEOUT:
            raise ValueError(f"timeout must be a number of seconds, above 0 and up to {LONGEST_TIMEOUT}")
        self._key = repr((self.globs, self._command.text))

    def run(self, event: Event, files: list[str]) -> str | None:
        """What the model should read, if the check fails."""
        if event.dry_run:
            event.notify(f"`{self._command.text}` would run, but a dry run starts no command.")
            return None
        event.extend_deadline(self._timeout + 2)  # ending a command takes a moment too
        if failure := self._command.run(files, event.project_dir, self._timeout):
            return f"The check {event.hook.mask_check_output(text=failure) or failure}"
        return None

    def files(self, project_dir: str) -> Files | None:
        """None if the project has too many to look at."""
        globs = [Glob(glob, project_dir) for glob in self.globs]
        paths = list(islice(_walk(project_dir), MOST_FILES + 1))
        if len(paths) > MOST_FILES:
            return None
        matching = (path for path in paths if any(glob.matches(path) for glob in globs))
        stats = {path: os.stat(path) for path in matching if os.path.isfile(path)}
        return {path: (stat.st_ctime_ns, stat.st_size) for path, stat in stats.items()}

    def last_seen(self, event: Event) -> dict[str, int] | None:
        with event.state() as state:
            return state.get(self._key)

    def remember(self, event: Event) -> None:
        summary = _summary(self.files(event.project_dir) or {})
        with event.state() as state:
            state[self._key] = summary


def _summary(files: Files) -> dict[str, int]:
    """Enough to tell whether any file has changed, and which."""
    newest = max((time for time, _ in files.values()), default=0)
    return {"newest": newest, "checksum": zlib.crc32(ascii(sorted(files.items())).encode())}


def _walk(project_dir: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(project_dir):
        if folder != project_dir and any(name in names for name in _SKIPPED_IF_HOLDING):
            subfolders.clear()
        else:
            subfolders[:] = sorted(set(subfolders).difference(_SKIPPED_FOLDERS))
            yield from (os.path.join(folder, name) for name in sorted(names))
