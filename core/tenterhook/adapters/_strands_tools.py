"""One Strands tool call."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext, MiddlewareNext, ToolResultEvent, TypedEvent

from tenterhook.adapters._shared import Json
from tenterhook.adapters._strands_pauses import Approval
from tenterhook.adapters._strands_results import Returned, refusal
from tenterhook.adapters._strands_run import Caller, Memory, Run, called_by
from tenterhook.hosts.frameworks import Call, Passing

Proceed = MiddlewareNext[ExecuteToolContext, TypedEvent]

# Strands' own tools hand a subagent's interrupt on. Any other would take it for the answer.
RELAYING_MODULES = ("strands.agent.", "strands.vended_tools.")


class ToolPausedError(Exception):
    def __init__(self, event: TypedEvent) -> None:
        self.event = event


async def guard_call(
    run: Run, context: ExecuteToolContext, proceed: Proceed
) -> AsyncGenerator[TypedEvent, None]:
    """The tool's progress, unless a plugin might mask it, and then the result."""
    if context.tool is not None and context.tool.tool_type == "structured_output":  # an answer, not a call
        async for event in proceed(context):
            yield event
        return
    is_held = run.session.guard.hooks.implements("rewrite_output")
    progress: asyncio.Queue[TypedEvent | None] = asyncio.Queue()
    with called_by(None):
        task = asyncio.create_task(_call(run, context, proceed, None if is_held else progress.put_nowait))
    task.add_done_callback(lambda _: progress.put_nowait(None))
    try:
        while (step := await progress.get()) is not None:
            yield step
    finally:
        if task.cancel():
            await asyncio.wait([task])
    yield task.result()


async def _call(
    run: Run, context: ExecuteToolContext, proceed: Proceed, report: Callable[[TypedEvent], None] | None
) -> TypedEvent:
    use, memory = context.tool_use, Memory(context.agent)
    call_id, arguments = use["toolUseId"], use["input"]
    if not isinstance(arguments, dict):
        return refusal(call_id, "The arguments must be a JSON object.")
    call = Call(run.session, use["name"], arguments, call_id)
    approval = Approval(run, context, call, arguments)
    if (halt := memory.halt) and not approval.is_resumed:
        return refusal(call_id, str(halt))
    relays = getattr(context.tool, "__module__", "").startswith(RELAYING_MODULES)
    caller = Caller(run, call_id, approval.can_pause and relays)
    returned: Returned | None = None

    async def tool(final: Json) -> object:
        nonlocal returned
        with called_by(caller):
            events = proceed(context.replace(tool_use={**use, "input": final}))
            returned = Returned(await _result_of(events, report))
        return returned.response()

    before = await approval.settled()
    try:
        reply = await call.run(tool, before)
    except ToolPausedError as paused:
        await approval.keep(before)
        return paused.event
    except InterruptException:
        await approval.keep(before)
        raise
    if context.invocation_context is not None and (halt := call.halt or caller.halt):
        memory.halt = halt
    if returned is None:
        return refusal(call_id, f"{reply.text}\n\n{approval.remark}".strip())
    return returned.after(reply)


async def _result_of(
    events: AsyncGenerator[TypedEvent, None], report: Callable[[TypedEvent], None] | None
) -> ToolResultEvent:
    """A pause, which comes as an event or as an exception, is no failure of the tool."""
    results = []
    try:
        async with aclosing(events):
            async for event in events:
                if "tool_interrupt_event" in event:
                    raise Passing(ToolPausedError(event))
                if isinstance(event, ToolResultEvent):
                    results.append(event)
                elif report is not None:
                    report(event)
    except InterruptException as pause:
        raise Passing(pause) from None
    return results[-1]
