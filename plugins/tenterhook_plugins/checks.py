"""Runs formatters and linters after an edit, and tests before the agent stops."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, partial
from itertools import islice
from stat import S_ISREG
from typing import Any

from tenterhook import (
    Event,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionStart,
    Stop,
    ToolEvent,
    UserPromptSubmit,
    hookimpl,
    hookspec,
)
from tenterhook.files import canonical, matching_folder
from tenterhook.shell import Glob
from tenterhook_plugins._calls import was_invalid, was_refused
from tenterhook_plugins._command_line import CommandLine
from tenterhook_plugins._git import ask_git

_Files = dict[str, tuple[int, int]]  # by path: when it last changed, and its size

_MAX_TIMEOUT = 3500  # seconds; a coding client waits an hour
MAX_FILES = 50_000
_KEYS = ("files", "run", "timeout")
_SKIPPED_FOLDERS = (".git", "node_modules", "__pycache__")
_SKIPPED_IF_HOLDING = ("pyvenv.cfg", "CACHEDIR.TAG")  # environments, caches and Cargo's target


class CheckSpecs:
    @hookspec(firstresult=True)
    def mask_check_output(self, text: str) -> str | None:
        """Fires before the model reads a failed check's output. Returns the text without its secrets."""


class Checks:
    """Runs checks, each a table with a command to `run`, and perhaps `files` (globs) and a `timeout`.

    Args:
        after_edit: These run on the files that a call wrote. The model reads a failure with the result.
        before_stop: These run if the turn changed their files. A failure sends the agent back to work.
    """

    tenterhook_hookspecs = CheckSpecs

    def __init__(
        self, after_edit: Sequence[dict[str, Any]] = (), before_stop: Sequence[dict[str, Any]] = ()
    ) -> None:
        self._after_edit = [_Check(table) for table in after_edit]
        self._before_stop = [_Check(table) for table in before_stop]

    @hookimpl
    def post_tool_use(self, event: PostToolUse | PostToolUseFailure) -> str | None:
        failures, unseen = [], self._written_unseen(event)
        for check in self._after_edit:
            written = dict.fromkeys(path for glob in check.globs for path in event.writes(glob))
            written |= dict.fromkeys(_matching(unseen, check.globs, event.checkout))
            for root, files in _by_checkout(event, filter(os.path.isfile, written)).items():
                failures.append(check.run(event, root, files))
        return "\n\n".join(filter(None, failures)) or None

    @hookimpl(tool="Bash")
    def post_tool_use_failure(self, event: PostToolUseFailure) -> str | None:
        """Check after a failed script too, since it may have written first."""
        return None if event.is_interrupt or was_invalid(event) else self.post_tool_use(event)

    @hookimpl
    def observe(self, event: Event) -> None:
        """Note how a turn finds each checkout, since what was there already is not the agent's to mend."""
        if self._after_edit and isinstance(event, PreToolUse) and _may_write_unseen(event):
            self._note_newest(event)
        if not self._before_stop or event.dry_run:
            return
        if isinstance(event, UserPromptSubmit) and event.source == "user" and not event.outcome.blocked:
            self._begin_turn(event, event.prompt_id)
        elif isinstance(event, Stop) and event.outcome.halt:
            self._begin_turn(event)  # it gave up, and the next turn may begin without a prompt
        elif isinstance(event, SessionStart):
            self._watch(event, event.checkout)
        elif isinstance(event, ToolEvent):
            self._follow_call(event)

    @hookimpl
    def stop(self, event: Stop) -> str | None:
        if not self._before_stop or event.permission_mode == "plan":
            return None
        with event.state() as state:
            roots = dict.fromkeys([canonical(event.checkout), *state.get("checkouts", ())])
        trees = [_Tree(root) for root in roots if os.path.isdir(root)]
        failures = [check.run_if_changed(event, tree) for tree in trees for check in self._before_stop]
        return "\n\n".join(filter(None, failures)) or None

    def _edited_files(self, event: Event) -> _Files:
        globs = [glob for check in self._after_edit for glob in check.globs]
        return _Tree(event.checkout).matching(globs) or {}

    def _note_newest(self, event: PreToolUse) -> None:
        if not was_refused(event):
            newest = _summary(self._edited_files(event))["newest"]
            with event.state() as state:
                state.setdefault("running", {})[_call_key(event)] = newest

    def _written_unseen(self, event: ToolEvent) -> list[str]:
        """Find on the disk what a command wrote without naming it, as a script does."""
        if not (self._after_edit and _may_write_unseen(event)):
            return []
        with event.state() as state:
            newest = state.get("running", {}).pop(_call_key(event), None)
        files = {} if newest is None else self._edited_files(event)
        paths = [path for path, (time, _) in files.items() if time > newest]
        # What a build made, or a change of branch brought, is no edit.
        listed = ask_git(event.checkout, "ls-files", "-zmo", "--exclude-standard") if paths else None
        edited = {os.path.join(event.checkout, name) for name in (listed or "").split("\0")}
        return paths if listed is None else [path for path in paths if path in edited]

    def _begin_turn(self, event: Event, prompt_id: str = "") -> None:
        with event.state() as state:
            if prompt_id and prompt_id == state.get("prompt_id"):
                return  # the person typed it while the agent worked
            state.clear()
            state.update(prompt_id=prompt_id, only_read=True)
        self._watch(event, event.checkout)

    def _follow_call(self, event: ToolEvent) -> None:
        if isinstance(event, PreToolUse) and was_refused(event):
            return
        if not event.script.read_only:
            with event.state() as state:
                state["only_read"] = False
        folders = [f"{command.cwd}/" for command in event.commands() if command.cwd]
        already_written = () if isinstance(event, PreToolUse | PermissionRequest) else event.writes()
        for root in _by_checkout(event, [f"{event.cwd}/", *folders, *event.writes()]):
            self._watch(event, root, already_written)

    def _watch(self, event: Event, root: str, already_written: Sequence[str] = ()) -> None:
        """Note how a checkout stands, unless this turn has done so."""
        root = canonical(root)
        with event.state() as state:
            if root in state.setdefault("checkouts", []):
                return
            state["checkouts"].append(root)
        tree = _Tree(root)
        for check in self._before_stop:
            check.remember(event, tree, already_written)


class _Tree:
    """Lists a checkout's files once for all the checks."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._paths: list[str] | None = None

    def refresh(self) -> None:
        """Forget the list, since a command may have added files."""
        self._paths = None

    def matching(self, patterns: Iterable[str]) -> _Files | None:
        """Return the matching files, or None if the checkout has too many files to look at."""
        if self._paths is None:
            self._paths = sorted(islice(_walk(self.root), MAX_FILES + 1))
        if len(self._paths) > MAX_FILES:
            return None
        files = {}
        for path in _matching(self._paths, patterns, self.root):
            with suppress(OSError):  # it has just gone, or is a broken link
                if S_ISREG((status := os.stat(path)).st_mode):
                    files[path] = (status.st_ctime_ns, status.st_size)
        return files


class _Check:
    def __init__(self, table: dict[str, Any]) -> None:
        if key := next((key for key in table if key not in _KEYS), None):
            hint = "".join(f" Did you mean {each!r}?" for each in get_close_matches(key, _KEYS, 1))
            raise ValueError(f"a check has the keys files, run and timeout, not {key!r}.{hint}")
        self._command = CommandLine(table.get("run"), "{files}")
        files, self._timeout = table.get("files", "*"), table.get("timeout", 120)
        self.globs: list[str] = files if isinstance(files, list) else [files]
        if not self.globs or not all(isinstance(glob, str) and Glob(glob, "/") for glob in self.globs):
            raise ValueError(f'files must be a glob such as "*.py", or a list of them, not {files!r}')
        if type(self._timeout) not in (int, float) or not 0 < self._timeout <= _MAX_TIMEOUT:
            raise ValueError(f"timeout must be a number of seconds, above 0 and up to {_MAX_TIMEOUT}")

    def run(self, event: Event, root: str, files: list[str]) -> str | None:
        """Run it in a checkout. Return what the model should read, if it fails."""
        if event.dry_run:
            event.notify(f"`{self._command.text}` would run, but a dry run starts no command.")
            return None
        event.extend_deadline(self._timeout + 2)  # ending a command takes a moment too
        if failure := self._command.run(files, root, self._timeout):
            place = "" if canonical(root) == canonical(event.checkout) else f"In {root}: "
            return f"{place}The check {event.hook.mask_check_output(text=failure) or failure}"
        return None

    def run_if_changed(self, event: Event, tree: _Tree) -> str | None:
        """Run it if its files have changed in this turn since it passed, or if it has just failed."""
        with event.state() as state:
            seen = state.get(self._key(tree.root)) or _summary({})
            only_read = state.get("only_read")
        files = tree.matching(self.globs)
        is_unchanged = only_read if files is None else _summary(files)["checksum"] == seen["checksum"]
        if is_unchanged and not seen.get("failed"):
            return None
        changed = [path for path, (time, _) in (files or {}).items() if time > seen["newest"]]
        failure = self.run(event, tree.root, changed or list(files or [tree.root]))
        tree.refresh()
        if failure:
            with event.state() as state:
                state[self._key(tree.root)] = {**seen, "failed": True}
        elif not event.dry_run:
            self.remember(event, tree)  # only now, since the check may have changed files itself
        return failure

    def remember(self, event: Event, tree: _Tree, already_written: Sequence[str] = ()) -> None:
        """Store how its files stand. Those that a call has already written will count as changed."""
        files = tree.matching(self.globs) or {}
        for path in already_written:
            files.pop(canonical(path), None)
        with event.state() as state:
            state[self._key(tree.root)] = _summary(files)

    def _key(self, root: str) -> str:
        return repr((root, self.globs, self._command.text))


def _may_write_unseen(event: ToolEvent) -> bool:
    """Say whether a call runs a program that may write files without naming them."""
    if event.tool_name != "Bash" or (script := event.script).read_only:
        return False
    naming = {access.command for access in script.accesses if access.action != "read"}
    return not (script.understood and all(each.read_only or each in naming for each in script.commands()))


def _call_key(event: ToolEvent) -> str:
    return event.tool_use_id or str(zlib.crc32(ascii(event.tool_input.get("command")).encode()))


def _matching(paths: Iterable[str], patterns: Iterable[str], root: str) -> list[str]:
    globs = [Glob(pattern, root) for pattern in patterns]
    return [path for path in paths if any(glob.matches(path) for glob in globs)]


def _by_checkout(event: Event, paths: Iterable[str]) -> dict[str, list[str]]:
    """Group paths by the worktree that holds them. One that none holds goes with the call's own."""
    root_of = cache(partial(matching_folder, event.checkout))
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault(root_of(os.path.dirname(path)), []).append(path)
    return groups


def _summary(files: _Files) -> dict[str, int]:
    """Return enough to tell later whether any file has changed, and which."""
    newest = max((time for time, _ in files.values()), default=0)
    return {"newest": newest, "checksum": zlib.crc32(ascii(sorted(files.items())).encode())}


def _walk(root: str) -> Iterator[str]:
    """Yield the files of a checkout. `os.walk` would run out of stack in a very deep folder."""
    folders = [root]
    while folders:
        try:
            with os.scandir(folder := folders.pop()) as found:
                entries = {entry.name: entry for entry in found}
        except OSError:
            continue
        is_worktree = ".git" in entries and matching_folder(root, folder) != root
        if folder != root and (is_worktree or any(name in entries for name in _SKIPPED_IF_HOLDING)):
            continue
        for name, entry in entries.items():
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif name not in _SKIPPED_FOLDERS:
                folders.append(entry.path)
