"""Keeps a timeline of each checkout, so that any call or turn can be undone.

This module turns events into requests. `service` passes them to the `recorder` in a child process, which has
`scan` save files in the `store`. `commands` reads the `history`, and has `undo` put files back. All of these
are imported late, since a call that only reads must cost nothing.
"""

from __future__ import annotations

import os
import re
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tenterhook import (
    Event,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    TenterhookError,
    ToolEvent,
    UserPromptSubmit,
    data_dir,
    hookimpl,
)
from tenterhook.files import canonical, find_checkout
from tenterhook.hosts import traits_of
from tenterhook_plugins._calls import WRITING_TOOLS, was_invalid, was_refused
from tenterhook_plugins._lookups import frozen_disk
from tenterhook_plugins._masking import IN_LOG, compile_patterns, find_secrets, known_values, mask

if TYPE_CHECKING:
    from tenterhook.shell import Command
    from tenterhook_plugins._losses.promise import Targets

    from .service import CallInfo, Service

# These change no file themselves. A subagent's own calls have their own events.
TOOLS_WITHOUT_FILES = (
    "Agent AskUserQuestion BashOutput EnterPlanMode ExitPlanMode LS Skill Task TaskCreate TaskGet TaskList "
    "TaskOutput TaskUpdate TodoWrite ToolSearch WebFetch WebSearch"
)
LATE_EDITS = "If you are asked to approve this call, edits that you make before you answer are not saved."
MAX_TEXT = 2000  # of a prompt or a command
MAX_WAIT_SECONDS = 1.75  # for all the hooks of one event together
MAX_GATE_SECONDS = 1.5  # of which the hooks that judge a call may take this much
MAX_EXIT_SECONDS = 0.5  # a child with a longer backlog finishes alone
FRESH_SECONDS = 0.25  # for which what was seen while a call was judged still stands
SMALL_BYTES = 1_000_000


class _Judged:
    """What the hooks that judge a call pass on to `observe`."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.ended = time.monotonic()
        self.targets: dict[str, Targets] = {}
        self.is_promised = False


class Checkpoints:
    """Saves the project's files around each call that could change them, for `tenterhook undo`.

    Args:
        max_file_megabytes: A larger file is not saved, so overwriting or deleting it needs approval.
        max_megabytes: The most that one project's checkpoints may take.
        max_days: How long a checkpoint is kept.
    """

    def __init__(
        self, max_file_megabytes: float = 500, max_megabytes: float = 1000, max_days: float = 14
    ) -> None:
        given = {
            "max_file_megabytes": max_file_megabytes,
            "max_megabytes": max_megabytes,
            "max_days": max_days,
        }
        for name, bound in given.items():
            if not bound > 0:
                raise ValueError(f"{name} must be more than 0, or inf for no limit")
        self._limits = (max_file_megabytes * 1e6, max_megabytes * 1e6, max_days * 86400)
        self._services: dict[tuple[object, ...], Service] = {}
        self._judged: dict[tuple[object, ...], _Judged] = {}
        self._told: set[tuple[str, str]] = set()  # for when the session's state cannot be written either

    @hookimpl(optionalhook=True)
    def make_undoable(
        self, event: PreToolUse, commands: Sequence[Command], obstacles: list[str]
    ) -> str | None:
        must_ask = "checkpoints" in event.on_by_default and traits_of(event.host).own_agent
        if must_ask and not event.dry_run:
            return None
        from tenterhook_plugins._losses.promise import UnprovedError, proved_targets

        try:
            with self._judging(event) as (judged, deadline):
                root = _root(event.checkout)
                targets = judged.targets[root] = proved_targets(event, commands, root, deadline)
                if event.dry_run:
                    self._verify(event)
                    answer = self._unheld(event, root, targets.proved, deadline)
                else:
                    answer = self._request("promise", event, deadline, root, _call(event), targets)
        except (UnprovedError, OSError, TenterhookError) as error:
            obstacles.append(str(error))
            return None
        if isinstance(answer, dict) and answer:
            obstacles.extend(f"{name} {reason}" for name, reason in sorted(answer.items()))
            return None
        if must_ask:
            event.notify(
                "In a coding client this passes, since it is saved first. "
                "`chat` and `run` ask, unless config lists checkpoints in `enable`."
            )
            return None
        judged.is_promised = True
        if event.dry_run:
            return "Saved first, so `tenterhook undo` could take this back."
        caveat = f" {LATE_EDITS}" if _may_ask(event) else ""
        return f"Saved first.{caveat} To take this back: tenterhook undo {answer}"

    @hookimpl(trylast=True)
    def pre_tool_use(self, event: PreToolUse) -> None:
        """Ask before a call overwrites or deletes what cannot be saved."""
        earlier = self._judged.get(_identity(event))
        if (earlier and not earlier.is_promised) or not _may_destroy(event):  # the gate asks already
            return
        with self._judging(event) as (judged, deadline):
            promised = judged.targets
            judged.targets = _targets(event, deadline, promised)
            for root, targets in judged.targets.items():
                names = targets.destroyed - (targets.proved if root in promised else set())
                if loss := self._first_loss(event, root, names, deadline):
                    event.ask(f"This could not be undone: {loss}.")

    @hookimpl(trylast=True)
    def user_prompt_submit(self, event: UserPromptSubmit) -> None:
        if not event.dry_run:
            with self._reporting(event):
                deadline, is_typed = time.monotonic() + MAX_WAIT_SECONDS, event.source == "user"
                root, prompt = _root(event.checkout), _masked(event, event.prompt)
                self._request("start_turn", event, deadline, root, prompt, event.prompt_id, is_typed)

    # An observer runs last: it has the final input, knows of a block, and comes after the person's answer.
    @hookimpl
    def observe(self, event: Event) -> None:
        judged = self._judged.pop(_identity(event), None) if isinstance(event, PreToolUse) else None
        is_call = isinstance(event, PreToolUse | PostToolUse | PostToolUseFailure)
        if isinstance(event, ToolEvent) and not (is_call and _may_write(event)):
            return
        if event.dry_run:
            if isinstance(event, PreToolUse):
                self._verify(event)  # so that `doctor` and `check` report it
        elif is_call or isinstance(event, SessionStart | Stop | SessionEnd):
            spent = judged.seconds if judged and event.outcome.answer is None else 0
            deadline = time.monotonic() + MAX_WAIT_SECONDS - spent
            with self._reporting(event), frozen_disk():  # each root is found once
                if not (isinstance(event, PreToolUse) and event.outcome.decision == "block"):
                    is_fresh = judged and time.monotonic() - judged.ended < FRESH_SECONDS
                    self._record(event, deadline, judged.targets if judged and is_fresh else {})
                elif judged and judged.is_promised:
                    self._request("cancel_call", event, deadline, _root(event.checkout), _call(event))

    @hookimpl
    def teardown(self) -> None:
        while self._services:
            self._services.popitem()[1].close(MAX_EXIT_SECONDS)

    def _record(self, event: Event, deadline: float, known: dict[str, Targets]) -> None:
        if isinstance(event, PreToolUse):
            call, asked = _call(event), event.outcome.decision == "ask"
            for root, targets in _targets(event, deadline, known).items():
                self._request("start_call", event, deadline, root, call, targets, asked, was_refused(event))
        elif isinstance(event, ToolEvent):
            call = _call(event)
            if call.is_file_tool:
                named = {root: targets.named for root, targets in _targets(event, deadline, {}).items()}
            else:
                named = {root: set() for root in _roots(event)}
            if named:
                self._request("end_call", event, deadline, named, call)
        elif isinstance(event, SessionStart):  # the next request waits for it, so this event need not
            self._request("start_session", event, deadline, _root(event.checkout), wait=False)
        else:
            self._request("end_turn", event, deadline, _root(event.checkout))

    def _first_loss(self, event: PreToolUse, root: str, names: set[str], deadline: float) -> str | None:
        """Save what a call is about to destroy. Name something that cannot be saved, and say why."""
        from tenterhook_plugins._losses.promise import committed_files

        folders = {name for name in names if os.path.isdir(os.path.join(root, name))}
        files = {name for name in names - folders if _size(root, name)}
        large = {name for name in files if _size(root, name) > min(SMALL_BYTES, self._limits[0])}
        small = set() if event.dry_run else files - large
        try:
            reasons = self._unheld(event, root, large | folders, deadline) if large or folders else {}
        except (OSError, TenterhookError) as error:
            reasons = dict.fromkeys(large, f"could not be saved ({error})")
        if small and not reasons:
            try:
                size = sum(_size(root, name) for name in small)
                reasons = self._request("uncopied", event, deadline, root, small, size)
            except TimeoutError:  # a busy machine must not turn each write into a question
                pass
            except (OSError, TenterhookError) as error:
                reasons = dict.fromkeys(small, f"could not be saved ({error})")
        for name in sorted(reasons):
            path = os.path.join(root, name)
            if name not in small or path not in committed_files(path, deadline):
                return f"{name} {reasons[name]}"
        return None

    def _unheld(self, event: Event, root: str, names: set[str], deadline: float) -> Any:
        """Say why any of these names cannot be saved. Only a real call saves them."""
        if not event.dry_run:
            return self._request("unheld", event, deadline, root, names)
        from .scan import unholdable
        from .store import StoreLimits

        return unholdable(root, names, StoreLimits(*self._limits), deadline)

    def _verify(self, event: Event) -> None:
        from .recorder import verify
        from .store import StoreLimits

        verify(_root(event.checkout), StoreLimits(*self._limits))

    def _request(
        self, method: str, event: Event, deadline: float, *arguments: object, wait: bool = True
    ) -> Any:
        from . import service

        key = _environment()
        if key not in self._services:
            for other in self._services.copy().keys() - {key}:
                with suppress(KeyError):
                    self._services.pop(other).close()
            started = service.Service()
            weakref.finalize(self, started.close)
            if self._services.setdefault(key, started) is not started:  # another thread was first
                started.close()
        project = _root(event.project_dir)
        caller = service.Origin(event.session_id, event.agent_id, project, self._limits, deadline)
        return self._services[key].call(method, caller, *arguments, wait=wait)

    @contextmanager
    def _judging(self, event: PreToolUse) -> Iterator[tuple[_Judged, float]]:
        """Yield what is known of a call and a deadline, and leave the rest of the time to `observe`."""
        judged, started = self._judged.setdefault(_identity(event), _Judged()), time.monotonic()
        try:
            yield judged, started + MAX_GATE_SECONDS - judged.seconds
        finally:
            judged.ended = time.monotonic()
            judged.seconds += judged.ended - started

    @contextmanager
    def _reporting(self, event: Event) -> Iterator[None]:
        """Pass on what the recorder has to say, and any failure, which must not stop the session."""
        try:
            yield
        except TimeoutError:
            if isinstance(event, PreToolUse):  # any other snapshot is as good a little later
                text = "Saving takes too long, so this call may change files before they are saved."
                self._notify(event, text, again=_may_spoil(event))
        except (OSError, TenterhookError) as error:
            self._notify(event, f"No checkpoint was taken: {error}", again=_may_spoil(event))
        service = self._services.get(_environment())
        for message in service.messages.pop(event.session_id, []) if service else []:
            if message.kind == "problem":
                self._notify(event, message.text, again=False)
            elif message.kind == "notice":
                event.notify(message.text)
            elif isinstance(event, UserPromptSubmit):
                event.add_context(message.text)
            elif service:  # an observer cannot add context
                service.messages.setdefault(event.session_id, []).append(message)

    def _notify(self, event: Event, text: str, *, again: bool) -> None:
        """Tell the person once in a session unless `again`, as a full disk comes up at every event."""
        problem = re.sub(r"\w*\d\w*", "", text)  # a count or a temporary name does not make it another
        is_told = (event.session_id, problem) in self._told
        self._told.add((event.session_id, problem))
        with suppress(OSError, TenterhookError), event.state() as state:
            is_told |= problem in state
            state[problem] = True
        if again or not is_told:
            event.notify(text)


def _environment() -> tuple[object, ...]:
    """Return what a child inherits and depends on. After a fork or a change, another is needed."""
    return os.getpid(), data_dir(), os.environ.get("HOME"), os.environ.get("PATH")


def _root(folder: str) -> str:
    from .location import root_for

    return root_for(folder)


def _roots(event: ToolEvent) -> set[str]:
    """Return the root of a call's checkout, and of each other worktree that it enters or writes to."""
    own = _root(event.checkout)
    paths = {access.real for access in event.script.accesses if access.action != "read"}
    paths |= {canonical(command.cwd) for command in event.commands() if command.cwd}
    checkout = find_checkout(own) if paths else None
    worktrees = checkout.worktrees() if checkout and checkout.root == own else []
    worktrees.sort(key=len, reverse=True)  # one may lie in another
    holders = (next((root for root in worktrees if f"{path}/".startswith(f"{root}/")), own) for path in paths)
    return {own, *holders}


def _targets(event: ToolEvent, deadline: float, known: dict[str, Targets]) -> dict[str, Targets]:
    """Return what a call names in each checkout that it could change."""
    from tenterhook_plugins._losses.promise import likely_targets

    found = {root: known.get(root) or likely_targets(event, root, deadline) for root in sorted(_roots(event))}
    return {root: each for root, each in found.items() if each.named or event.tool_name not in WRITING_TOOLS}


def _call(event: ToolEvent) -> CallInfo:
    from .service import CallInfo

    given, response = event.tool_input, getattr(event, "tool_response", None)
    if event.tool_name == "Bash":
        text = str(given.get("command", ""))
    else:
        text = f"{event.tool_name} {given.get('file_path') or given.get('notebook_path') or ''}".rstrip()
    was_moved = isinstance(response, dict) and bool(response.get("backgroundTaskId"))
    background = was_moved or bool(given.get("run_in_background"))
    masked = _masked(event, text) if isinstance(event, PreToolUse) else ""  # a result stores no text
    return CallInfo(event.tool_use_id, text, masked, event.tool_name in WRITING_TOOLS, background)


def _masked(event: Event, text: str) -> str:
    """Make a prompt or a command fit to store."""
    offers: list[list[str]] = getattr(event.hook, "secret_patterns", list)()
    patterns = compile_patterns(pattern for offer in offers for pattern in offer)
    text = text[: 10 * MAX_TEXT]  # the final cut comes after masking, since half a secret may be missed
    return mask(text, find_secrets(text, patterns, known_values(event.project_dir)), IN_LOG)[:MAX_TEXT]


def _identity(event: ToolEvent) -> tuple[object, ...]:
    subject = event.tool_input.get("command") or event.tool_input.get("file_path")
    return event.session_id, event.agent_id, event.tool_use_id, str(subject)


def _may_write(event: ToolEvent) -> bool:
    is_the_persons = event.metadata.get("attached")  # such as a `!command`
    is_harmless = event.tool_name in TOOLS_WITHOUT_FILES.split() or was_invalid(event)
    return not (is_the_persons or is_harmless or event.script.read_only)


def _may_destroy(event: ToolEvent) -> bool:
    if not _may_write(event):
        return False
    runs_git = any(command.family == "git" for command in event.commands())
    return runs_git or any(access.action in ("write", "delete") for access in event.script.accesses)


def _may_spoil(event: Event) -> bool:
    """Say whether a call is about to run that could lose work and not be asked about."""
    if not isinstance(event, PreToolUse) or event.tool_name in WRITING_TOOLS or was_refused(event):
        return False
    programs = {command.program for command in event.commands() if not command.read_only}
    return not programs or not programs <= {"cd", "mkdir", "touch"}


def _may_ask(event: Event) -> bool:
    """Say whether the client may ask its own question, after which no hook runs before the call."""
    return traits_of(event.host).can_ask and event.permission_mode not in ("bypassPermissions", "dontAsk")


def _size(root: str, name: str) -> int:
    try:
        return os.lstat(os.path.join(root, name)).st_size
    except OSError:
        return 0
