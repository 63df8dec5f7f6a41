"""Runs the command hooks in Claude Code's settings files.

`settings` finds each `handler`, and `matching` says whether it applies to an event. The `runner` gives those
the `payload`, each in a `process`, reads each one's `reply`, and merges the replies into a `verdict`.
"""

from __future__ import annotations

import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tenterhook import (
    Block,
    Event,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    UserPromptSubmit,
    hookimpl,
)
from tenterhook_plugins._calls import CODING_CLIENTS

from .settings import Settings

if TYPE_CHECKING:
    from .runner import Runner
    from .verdict import Verdict

T = TypeVar("T")


class CommandHooks:
    """Runs Claude Code's command hooks, as they are written.

    A hookimpl here gives an awaitable only if there is something to run, since importing asyncio would
    slow down every hook process. None has a timeout, as each command has its own.

    Args:
        files: More settings files. Outside tenterhook's own agent, only these are read.
    """

    def __init__(self, files: list[str] | None = None) -> None:
        self._files = files or []
        self._settings: dict[tuple[str, str], Settings] = {}  # by host and project
        self._runners: dict[str, Runner] = {}  # by session, while it has hooks in the background
        self._halts: dict[str, Block] = {}  # by session: a turn that is to end once its call has run
        self._dispatch = threading.local()  # what rewrite_output leaves for post_tool_use

    @hookimpl(timeout=None)
    def session_start(self, event: SessionStart) -> Awaitable[None] | None:
        self._settings.pop((event.host, event.project_dir), None)
        return self._run(event, lambda verdict: None)

    @hookimpl(timeout=None)
    def user_prompt_submit(self, event: UserPromptSubmit) -> Awaitable[Block | None] | None:
        self._halts.pop(event.session_id, None)
        return self._run(event, lambda verdict: verdict.block or verdict.halt)

    @hookimpl(timeout=None, trylast=True)
    def rewrite_input(self, event: PreToolUse) -> Awaitable[dict[str, Any] | Block | None] | Block | None:
        def decide(verdict: Verdict) -> dict[str, Any] | Block | None:
            # A hook process does not live to see the call end, so there the turn ends now.
            if verdict.block or (verdict.halt and event.host in CODING_CLIENTS):
                return verdict.block or verdict.halt
            if verdict.halt:
                self._halts[event.session_id] = verdict.halt
            verdict.ask_or_allow(event)
            return verdict.tool_input

        # A halt is still here only if a gate refused its call.
        return self._halts.pop(event.session_id, None) or self._run(event, decide)

    @hookimpl(timeout=None)
    def permission_request(self, event: PermissionRequest) -> Awaitable[Block | None] | None:
        def decide(verdict: Verdict) -> Block | None:
            if not (block := verdict.block or verdict.halt):
                verdict.ask_or_allow(event)
            return block

        return self._run(event, decide)

    @hookimpl(timeout=None, trylast=True)
    def rewrite_output(self, event: PostToolUse | PostToolUseFailure) -> Awaitable[str | None] | None:
        objections: list[Block | None] = []
        self._dispatch.objections = objections

        def decide(verdict: Verdict) -> str | None:
            objections.append(verdict.block or verdict.halt)
            return verdict.output

        return self._run(event, decide)

    @hookimpl(tryfirst=True)
    def post_tool_use(self, event: PostToolUse | PostToolUseFailure) -> Block | None:
        """The commands have already run, in rewrite_output, which cannot object."""
        objection: Block | None = next(iter(vars(self._dispatch).pop("objections", ())), None)
        halt = self._halts.pop(event.session_id, None)
        if objection and halt:
            return Block(f"{objection.reason}\n{halt.reason}", halt=True)
        return objection or halt

    post_tool_use_failure = post_tool_use

    @hookimpl(timeout=None)
    def stop(self, event: Stop) -> Awaitable[Block | None] | Block | None:
        return self._halts.pop(event.session_id, None) or self._run(event, lambda verdict: verdict.block)

    @hookimpl(timeout=None)
    def session_end(self, event: SessionEnd) -> Awaitable[None] | None:
        self._halts.pop(event.session_id, None)
        return self._run(event, lambda verdict: None)

    def _run(self, event: Event, decide: Callable[[Verdict], T]) -> Awaitable[T] | None:
        place = event.host, event.project_dir
        if (settings := self._settings.get(place)) is None:
            settings = self._settings[place] = Settings(event, self._files)
        handlers = settings.matching(event)
        if event.dry_run:
            for handler in handlers:
                event.notify(f"The {handler} would run, but a dry run starts no command.")
            return None
        if not (handlers or event.session_id in self._runners):
            return None
        from .runner import Runner

        async def work() -> T:
            runner = self._runners.pop(event.session_id, None) or Runner()
            try:
                return decide(await runner.run(event, handlers, settings.environment))
            finally:
                if runner.has_background_work:
                    self._runners[event.session_id] = runner

        return work()
