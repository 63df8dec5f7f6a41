"""Runs one session's hooks: an event's all at once, and `async` ones in the background."""

import asyncio
import os

from tenterhook import Event, Notification, PreCompact, SessionEnd, Stop, SubagentStop
from tenterhook.hosts import traits_of

from . import reply as process
from .reply import Reply, Verdict, stdin_for
from .settings import INSIDE_A_HOOK, SESSION_END_TIMEOUT, Handler

# On these, context would not reach the model.
_WITHOUT_CONTEXT = (Stop, SubagentStop, PreCompact, Notification, SessionEnd)


class Runner:
    def __init__(self) -> None:
        self._background: dict[asyncio.Task[Reply], Handler] = {}

    @property
    def has_background_work(self) -> bool:
        return bool(self._background)

    async def run(self, event: Event, handlers: list[Handler], variables: dict[str, str]) -> Verdict:
        stdin = stdin_for(event)
        # A guard must still start after the agent has deleted the folder that it works in.
        cwd = next(filter(_can_enter, (event.cwd, event.project_dir)), "/")
        environment = {
            **os.environ,
            **variables,
            "CLAUDECODE": "1",
            "CLAUDE_CODE_SESSION_ID": event.session_id,
            "CLAUDE_PROJECT_DIR": event.project_dir,
            INSIDE_A_HOOK: "1",
        }

        async def ask(handler: Handler) -> Reply:
            argv = handler.argv(event.project_dir)
            return Reply(handler, event, await process.run(argv, stdin, cwd, environment, handler.timeout))

        if not traits_of(event.host).shows_calls:  # which would show this only afterwards
            for handler in handlers:
                status = f" ({handler.status})" if handler.status else ""
                event.notify(f"running {event.hook_event_name} hook `{handler.name}`{status}")
        # Only our own agent is sure to be there later, to hear from a hook and to end it.
        detached = [handler for handler in handlers if handler.is_async and traits_of(event.host).own_agent]
        self._background.update({asyncio.create_task(ask(handler)): handler for handler in detached})
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(ask(handler)) for handler in handlers if handler not in detached]
            if isinstance(event, SessionEnd) and self._background:
                await asyncio.wait(self._background, timeout=SESSION_END_TIMEOUT)
        finally:
            if isinstance(event, SessionEnd):
                await self._end_background_work()
        self._collect(event)
        replies = [task.result() for task in tasks]
        for reply in replies:
            if reply.handler.is_async:
                _pass_on(reply, event)
        return Verdict(event, [reply for reply in replies if not reply.handler.is_async])

    def _collect(self, event: Event) -> None:
        for task in [task for task in self._background if task.done()]:
            handler = self._background.pop(task)
            if task.cancelled():
                event.notify(f"The {handler} was ended with the session.")
            else:
                _pass_on(task.result(), event)

    async def _end_background_work(self) -> None:
        if running := [task for task in self._background if task.cancel()]:
            await asyncio.wait(running)


def _can_enter(folder: str) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def _pass_on(reply: Reply, event: Event) -> None:
    """An async hook decides nothing. What it said goes to the model, or else to the person."""
    for notice in reply.notices:
        event.notify(notice)
    tell = event.notify if isinstance(event, _WITHOUT_CONTEXT) else event.add_context
    for text in filter(None, (reply.block, reply.context)):
        tell(f"From the background hook `{reply.handler.name}`: {text}")
