"""Runs one session's hooks: an event's all at once, and `async` ones in the background."""

import asyncio
import json
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from tenterhook import Event, Notification, PreCompact, ProcessGroup, SessionEnd, Stop, SubagentStop
from tenterhook.hosts import traits_of

from .reply import MAX_STDOUT, HookOutput, HookReply, MergedReply
from .settings import INSIDE_A_HOOK, SESSION_END_TIMEOUT, Handler

_MAX_STDERR = 1_000_000  # bytes
# Fields that Claude Code does not send. Some would put a second copy of a long text on stdin.
_NOT_SENT = {
    "dry_run",
    "has_folder",
    "host",
    "messages",
    "metadata",
    "original_input",
    "output",
    "output_size",
    "replaceable",
    "project_dir",
}
# On these, context would not reach the model.
_WITHOUT_CONTEXT = (Stop, SubagentStop, PreCompact, Notification, SessionEnd)


class Runner:
    """Starts the hooks of each event, and keeps those that go on in the background."""

    def __init__(self) -> None:
        self._background: dict[asyncio.Task[HookReply], Handler] = {}

    @property
    def has_background_work(self) -> bool:
        return bool(self._background)

    async def run(self, event: Event, handlers: list[Handler], variables: dict[str, str]) -> MergedReply:
        stdin = _stdin_for(event)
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

        async def run_hook(handler: Handler) -> HookReply:
            argv = handler.argv(event.project_dir)
            output = await _run_command(argv, stdin, cwd, environment, handler.timeout)
            return HookReply(handler, event, output)

        if not traits_of(event.host).shows_calls:  # which would show this only afterwards
            for handler in handlers:
                status = f" ({handler.status})" if handler.status else ""
                event.notify(f"running {event.hook_event_name} hook `{handler.name}`{status}")
        # Only our own agent is sure to be there later, to hear from a hook and to end it.
        detached = [handler for handler in handlers if handler.is_async and traits_of(event.host).own_agent]
        self._background.update({asyncio.create_task(run_hook(handler)): handler for handler in detached})
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(run_hook(handler)) for handler in handlers if handler not in detached
                ]
            if isinstance(event, SessionEnd) and self._background:
                await asyncio.wait(self._background, timeout=SESSION_END_TIMEOUT)
        finally:
            if isinstance(event, SessionEnd):
                await self._end_background_work()
        self._collect(event)
        replies = [task.result() for task in tasks]
        for reply in replies:
            if reply.handler.is_async:
                _report_async(reply, event)
        return MergedReply(event, [reply for reply in replies if not reply.handler.is_async])

    def _collect(self, event: Event) -> None:
        for task in [task for task in self._background if task.done()]:
            handler = self._background.pop(task)
            if task.cancelled():
                event.notify(f"The {handler} was ended with the session.")
            else:
                _report_async(task.result(), event)

    async def _end_background_work(self) -> None:
        if running := [task for task in self._background if task.cancel()]:
            await asyncio.wait(running)


def _can_enter(folder: str) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def _report_async(reply: HookReply, event: Event) -> None:
    """Give an async hook's words to the model, or else to the person. Such a hook decides nothing."""
    for notice in reply.notices:
        event.notify(notice)
    tell = event.notify if isinstance(event, _WITHOUT_CONTEXT) else event.add_context
    for text in filter(None, (reply.block, reply.context)):
        tell(f"From the background hook `{reply.handler.name}`: {text}")


def _stdin_for(event: Event) -> bytes:
    """Return an event as the line of JSON that Claude Code would send."""
    fields = {
        name: value for name, value in vars(event).items() if name not in _NOT_SENT and value is not None
    }
    if event.hook_event_name == "PermissionRequest":
        fields["permission_suggestions"] = []
    if event.hook_event_name == "PreCompact":
        fields["custom_instructions"] = None
    if (tool := fields.get("tool_name", "")).startswith("mcp__"):
        fields["mcp_server"] = {"name": tool.split("__")[1]}
    # No spaces, as in Claude Code: some hooks grep for '"tool_name":"Bash"'.
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True)
    return f"{text}\n".encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


async def _run_command(
    argv: list[str], stdin: bytes, cwd: str, env: Mapping[str, str], timeout: float
) -> HookOutput:
    """Run one hook's command within bounds of time and memory. Cancelling ends it."""
    stdout, stderr = _BoundedBuffer(MAX_STDOUT), _BoundedBuffer(_MAX_STDERR)
    try:
        group = ProcessGroup(argv, stdin=stdin, stdout=stdout.add, stderr=stderr.add, cwd=cwd, env=env)
    except (OSError, ValueError) as error:
        return HookOutput(None, stderr=f"could not start: {error}".encode(errors="replace"))
    # Threads of its own: in the loop's pool, one hook might have to wait for another.
    threads = ThreadPoolExecutor(max_workers=2)
    waiting = threads.submit(group.wait, timeout)
    try:
        status = await asyncio.shield(asyncio.wrap_future(waiting))
    except BaseException:
        await asyncio.shield(asyncio.wrap_future(threads.submit(group.end)))
        raise
    finally:
        threads.shutdown(wait=False)
    if status is None:
        return HookOutput(None, stderr=f"timed out after {timeout:g} s".encode())
    return HookOutput(status, bytes(stdout.kept), bytes(stderr.kept), stdout.size > MAX_STDOUT)


class _BoundedBuffer:
    """Keeps the start of some output, and counts its whole size."""

    def __init__(self, limit: int) -> None:
        self.kept, self.size, self._limit = bytearray(), 0, limit

    def add(self, chunk: bytes) -> None:
        self.kept += chunk[: max(0, self._limit - self.size)]
        self.size += len(chunk)
