"""One Strands tool call."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, cast

from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext, MiddlewareNext, ToolResultEvent, TypedEvent
from strands.types.tools import ToolResult

from tenterhook import Outcome, ToolError, ToolReply
from tenterhook.adapters._shared import Json, question_about, text_block
from tenterhook.adapters.strands._run import Caller, Memory, Run, called_by
from tenterhook.hosts.frameworks import Call, Passing, Paused, keep_paused, take_paused

# What a Strands tool returns, before and after the hooks.

FRAME = ("toolUseId", "status", "isError", "cancelled")
MEDIA = ({"image"}, {"video"}, {"audio"})
TEXT_FORMATS = ("csv", "html", "md", "txt")


class Returned:
    """Hooks read all of a result but its media: as prose if that is all there is, and else as JSON."""

    def __init__(self, event: ToolResultEvent) -> None:
        self._event, result = event, cast(Json, event.tool_result)
        content = result.get("content", [])
        items = content if isinstance(content, list) else [content]  # Strands checks nothing here
        self._content = [item if isinstance(item, dict) else {"text": str(item)} for item in items]
        self._frame = {key: value for key, value in result.items() if key in FRAME}
        self._extras = {key: value for key, value in result.items() if key not in (*FRAME, "content")}
        self._blocks = [_legible(block) for block in self._content if set(block) not in MEDIA]

    def response(self) -> Any:
        """Raises `ToolError` for a failure."""
        if self._frame.get("status") == "error":
            error = self._event.exception
            kind = type(error).__name__ if error else "tool_error"
            raise ToolError(self._as_text(), error_type=kind, is_timeout=isinstance(error, TimeoutError))
        return self._as_data()

    def after(self, reply: ToolReply) -> ToolResultEvent:
        """The result with the hooks' rewrites and feedback."""
        response = reply.after.tool_response if reply.after else None
        is_same = reply.output == self._as_text() if reply.is_error else response == self._as_data()
        result: Json | None = {"content": list(self._content), **self._extras}
        if not is_same:
            result = None if reply.is_error else self._refitted(response)
        if result is None:  # a structured copy would still hold what the text has lost
            media = [block for block in self._content if set(block) in MEDIA]
            result = {"content": [{"text": reply.output or "(no output)"}, *media]}
        if reply.feedback:
            result["content"].append({"text": reply.feedback})
        return ToolResultEvent(cast(ToolResult, {**result, **self._frame}), self._event.exception)

    def _as_data(self) -> Any:
        if self._extras or not all(map(_is_text, self._blocks)):
            return {"content": self._blocks, **self._extras}
        texts = [block["text"] for block in self._blocks]
        return [text_block(text) for text in texts] if len(texts) > 1 else "".join(texts)

    def _as_text(self) -> str:
        parts = [*self._blocks, self._extras] if self._extras else self._blocks
        return "\n".join(
            part["text"] if _is_text(part) else json.dumps(part, ensure_ascii=False, default=str)
            for part in parts
        )

    def _refitted(self, response: Any) -> Json | None:
        """None if a rewrite has not kept the shape."""
        if isinstance(response, list):
            response = {"content": [{"text": block.get("text")} for block in response]}
        blocks = response.get("content") if isinstance(response, dict) else None
        if not isinstance(blocks, list) or list(map(_shape, blocks)) != list(map(_shape, self._blocks)):
            return None
        rewritten = iter(blocks)
        content = [old if set(old) in MEDIA else _restored(next(rewritten), old) for old in self._content]
        extras = {key: response[key] for key in self._extras if key in response}
        return {"content": [block for block in content if block != {"text": ""}], **extras}


def refusal(call_id: str, text: str) -> ToolResultEvent:
    return ToolResultEvent({"toolUseId": call_id, "status": "error", "content": [{"text": text}]})


def _is_text(block: Json) -> bool:
    return set(block) == {"text"} and isinstance(block["text"], str)


def _shape(block: Any) -> Any:
    """What must stay as it is for Strands to read a block."""
    if not isinstance(block, dict):
        return None
    if isinstance(document := block.get("document"), dict):
        return {key: type(value) for key, value in document.items()}
    return {key: key == "json" or type(value) for key, value in block.items()}


def _text_source(block: Json) -> bytes | None:
    match block:
        case {"document": {"format": kind, "source": {"bytes": bytes(data)}}} if kind in TEXT_FORMATS:
            return data
    return None


def _legible(block: Json) -> Json:
    """A document with its text, if it is text, in place of its bytes."""
    if not isinstance(block.get("document"), dict):
        return block
    data = _text_source(block)
    source = "[media]" if data is None else data.decode(errors="replace")
    return {**block, "document": {**block["document"], "source": source}}


def _restored(new: Json, old: Json) -> Json:
    if not isinstance(old.get("document"), dict):
        return new
    is_text = _text_source(old) is not None
    source = {"bytes": new["document"]["source"].encode()} if is_text else old["document"].get("source")
    return {**new, "document": {**new["document"], "source": source}}


# Approval by interrupt.
#
# On resuming, Strands starts a call again from the model's arguments, perhaps in another process. The verdict
# waits in the store, and the agent's state has the arguments that were shown, for a process without that
# store to judge afresh. An interrupt is named after what it shows, so its answer can approve nothing else.


class Approval:
    remark = ""
    """The person's words, if they refused."""

    def __init__(self, run: Run, context: ExecuteToolContext, call: Call, arguments: Json) -> None:
        self._session, self._context, self._call, self._arguments = run.session, context, call, arguments
        self._name, self._id = context.tool_use["name"], context.tool_use["toolUseId"]
        self._memory, self._key = Memory(context.agent), f"call:{self._name}:{self._id}"
        self._waiting: Json | None = self._memory.get(self._key)
        self._round: int = self._waiting["round"] if self._waiting else 0
        # Only the event loop can be interrupted, and not `agent.tool.name()`.
        self.can_pause = run.can_pause and "event_loop_cycle_id" in context.invocation_state

    @property
    def is_resumed(self) -> bool:
        return self._waiting is not None

    async def settled(self) -> Outcome:
        """The verdict to act on. Raises `InterruptException` while the person has yet to answer."""
        outcome = await self._resumed(self._waiting) if self._waiting else await self._call.judge()
        if outcome.decision != "ask" or outcome.answer is not None:
            return outcome
        if self._session.guard.ask is not None or not self.can_pause:
            return await self._call.settle(outcome, None)
        try:
            approved = self._answer(self._record(outcome))
        except InterruptException:
            await self.keep(outcome)
            raise
        # This very question has its answer, as when a hook retries the call.
        return await self._call.settle(outcome, approved == self._call.arguments(outcome))

    async def keep(self, outcome: Outcome) -> None:
        """Remember an open question, or the verdict on a call whose tool has paused."""
        self._memory.set(self._key, self._record(outcome))
        await keep_paused(self._session, {self._key: Paused(self._name, self._arguments, outcome)})

    async def _resumed(self, waiting: Json) -> Outcome:
        shown = waiting["args"]
        approved = self._answer(waiting) if waiting["is_question"] else shown
        self._memory.set(self._key, None)
        paused = (await take_paused(self._session, self._key)).get(self._key)
        stored = paused.outcome if paused and self._record(paused.outcome) == waiting else None
        if not waiting["is_question"]:
            return stored or await self._call.judge(shown)
        if approved is None:
            return await self._call.settle(stored or self._question(waiting), False)
        if approved == shown:
            outcome = stored or await self._call.judge(shown, rewrite=False)
        else:
            outcome = await self._call.judge(approved)
        if outcome.decision == "ask" and self._call.arguments(outcome) == approved:
            return await self._call.settle(outcome, True)
        self._round += 1
        return outcome

    def _record(self, outcome: Outcome) -> Json:
        record = {
            "args": self._call.arguments(outcome),
            "plugin": outcome.plugin,
            "reason": outcome.reason,
            "is_question": outcome.decision == "ask",
            "round": self._round,
        }
        as_stored: Json = json.loads(json.dumps(record))
        return as_stored

    def _answer(self, record: Json) -> Json | None:
        """The arguments that the person approved, if any."""
        shown: Json = record["args"]
        identity = json.dumps([self._name, shown, record["round"]], sort_keys=True)
        question = {
            "type": "tool_approval",
            "tool_call_id": self._id,
            "name": self._name,
            "args": shown,
            "description": f"{record['plugin']}: {record['reason']}",
        }
        name = f"tenterhook:{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        match self._context.interrupt(name, reason=question).response:
            case True:
                return shown
            case str(word) if word.strip().lower() in ("y", "yes"):
                return shown
            case {"args": dict(edited), **rest} if not rest:
                return edited
            case {"message": str(message)}:
                self.remark = message
        return None

    def _question(self, record: Json) -> Outcome:
        """As much of a question as it takes to tell observers that it was refused."""
        names = self._session.guard.names(self._name)
        return question_about(names, record["args"], record["plugin"], record["reason"])


# One Strands tool call.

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
