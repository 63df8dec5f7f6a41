"""Runs the command hooks in Claude Code's settings files.

`settings` finds the handlers that match an event, `runner` runs them, and `reply` reads what they answer.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tenterhook import (
    Block,
    Event,
    Notification,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PreCompact,
    PreToolUse,
    SessionEnd,
    SessionStart,
    Stop,
    SubagentStart,
    SubagentStop,
    ToolEvent,
    UserPromptSubmit,
    hookimpl,
)
from tenterhook.hosts import traits_of

from .reply import MergedReply
from .settings import HookSettings

if TYPE_CHECKING:
    from .runner import Runner

T = TypeVar("T")


class CommandHooks:
    """Runs Claude Code's command hooks, as they are written.

    A hookimpl here gives an awaitable only if there is something to run, since asyncio is slow to
    import. None has a timeout, as each command has its own.

    Args:
        files: More settings files. Outside tenterhook's own agent, only these are read.
    """

    def __init__(self, files: list[str] | None = None) -> None:
        self._files = files or []
        self._settings: dict[tuple[str, str], HookSettings] = {}  # by host and project
        self._runners: dict[str, Runner] = {}  # by session, while it has hooks in the background
        self._halts: dict[str, Block] = {}  # by session: a turn that is to end once its call has run
        self._objections: dict[str, list[tuple[str, Block]]] = {}  # by session: for post_tool_use, by call

    @hookimpl(timeout=None)
    def session_start(self, event: SessionStart) -> Awaitable[None] | None:
        self._settings.pop((event.host, event.project_dir), None)
        return self._run(event, lambda reply: None)

    @hookimpl(timeout=None)
    def user_prompt_submit(self, event: UserPromptSubmit) -> Awaitable[Block | None] | None:
        self._forget_turn(event)
        return self._run(event, lambda reply: reply.block or reply.halt)

    @hookimpl(timeout=None, trylast=True)
    def rewrite_input(self, event: PreToolUse) -> Awaitable[dict[str, Any] | Block | None] | Block | None:
        def decide(reply: MergedReply) -> dict[str, Any] | Block | None:
            # A coding client may send the call's end to another process, so there the turn ends now.
            if reply.block or (reply.halt and traits_of(event.host).shows_calls):
                return reply.block or reply.halt
            if reply.halt:
                self._halts[event.session_id] = reply.halt
            reply.ask_or_allow(event)
            return reply.tool_input

        # A halt is still here only if a gate refused its call.
        return self._halts.pop(event.session_id, None) or self._run(event, decide)

    @hookimpl(timeout=None)
    def permission_request(self, event: PermissionRequest) -> Awaitable[Block | None] | None:
        def decide(reply: MergedReply) -> Block | None:
            if not (block := reply.block or reply.halt):
                reply.ask_or_allow(event)
            return block

        return self._run(event, decide)

    @hookimpl(timeout=None, trylast=True)
    def rewrite_output(self, event: PostToolUse | PostToolUseFailure) -> Awaitable[str | None] | None:
        def decide(reply: MergedReply) -> str | None:
            if objection := reply.block or reply.halt:
                self._objections.setdefault(event.session_id, []).append((_call_key(event), objection))
            return reply.output

        return self._run(event, decide)

    @hookimpl(tryfirst=True)
    def post_tool_use(self, event: PostToolUse | PostToolUseFailure) -> Block | None:
        """Return the objection of the commands that ran in `rewrite_output`, which cannot object itself."""
        objection = self._take_objection(event)
        halt = self._halts.pop(event.session_id, None)
        if objection and halt:
            return Block(f"{objection.reason}\n{halt.reason}", halt=True)
        return objection or halt

    post_tool_use_failure = post_tool_use

    @hookimpl(timeout=None)
    def stop(self, event: Stop) -> Awaitable[Block | None] | Block | None:
        return self._halts.pop(event.session_id, None) or self._run(event, lambda reply: reply.block)

    @hookimpl(timeout=None)
    def subagent_stop(self, event: SubagentStop) -> Awaitable[Block | None] | None:
        return self._run(event, lambda reply: reply.block)

    @hookimpl(timeout=None)
    def notification(self, event: Notification | PreCompact | SubagentStart) -> Awaitable[None] | None:
        return self._run(event, lambda reply: None)

    pre_compact = subagent_start = notification

    @hookimpl(timeout=None)
    def session_end(self, event: SessionEnd) -> Awaitable[None] | None:
        self._forget_turn(event)
        return self._run(event, lambda reply: None)

    def _forget_turn(self, event: Event) -> None:
        self._halts.pop(event.session_id, None)
        self._objections.pop(event.session_id, None)

    def _take_objection(self, event: ToolEvent) -> Block | None:
        waiting = self._objections.get(event.session_id, [])
        for key, objection in waiting.copy():
            if key == _call_key(event):
                waiting.remove((key, objection))
                return objection
        return None

    def _run(self, event: Event, decide: Callable[[MergedReply], T]) -> Awaitable[T] | None:
        """Run the hooks that match an event, if any do, and give their merged reply to `decide`."""
        place = event.host, event.project_dir
        if (settings := self._settings.get(place)) is None:
            settings = self._settings[place] = HookSettings(event, self._files)
        handlers = settings.matching(event)
        if event.dry_run:
            for handler in handlers:
                event.notify(f"The {handler} would run, but a dry run starts no command.")
            return None
        if not (handlers or event.session_id in self._runners):
            return None
        from .runner import Runner  # it imports asyncio

        async def work() -> T:
            runner = self._runners.pop(event.session_id, None) or Runner()
            try:
                return decide(await runner.run(event, handlers, settings.environment))
            finally:
                if runner.has_background_work:
                    self._runners[event.session_id] = runner

        return work()


def _call_key(event: ToolEvent) -> str:
    """Identify a call. Some hosts give calls no id, and some give one to all the files of a patch."""
    return repr((event.hook_event_name, event.agent_id, event.tool_use_id, event.tool_name, event.tool_input))
