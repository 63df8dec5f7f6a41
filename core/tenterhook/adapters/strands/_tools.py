"""One Strands tool call."""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any, cast

from strands.hooks import AfterToolCallEvent
from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext, MiddlewareNext, ToolResultEvent, TypedEvent
from strands.types.tools import ToolResult

from tenterhook import Outcome, PreToolUse, ToolError, ToolReply
from tenterhook.adapters._shared import Json, text_block
from tenterhook.adapters.strands._run import Caller, Memory, Run, called_by
from tenterhook.hosts.frameworks import Call, Passing, Question, take_paused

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
        """Return what the hooks are to read, or raise `ToolError` for a failure."""
        if self._frame.get("status") == "error":
            error = self._event.exception
            kind = type(error).__name__ if error else "tool_error"
            raise ToolError(self.as_text(), error_type=kind, is_timeout=isinstance(error, TimeoutError))
        return self._as_data()

    def after(self, reply: ToolReply) -> ToolResultEvent:
        """Return the result with the hooks' rewrites and feedback."""
        response = reply.after.tool_response if reply.after else None
        is_same = reply.output == self.as_text() if reply.is_error else response == self._as_data()
        if is_same and not reply.feedback:
            return self._event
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

    def as_text(self) -> str:
        parts = [*self._blocks, self._extras] if self._extras else self._blocks
        return "\n".join(
            part["text"] if _is_text(part) else json.dumps(part, ensure_ascii=False, default=str)
            for part in parts
        )

    def _refitted(self, response: Any) -> Json | None:
        """Return a rewrite in the result's own form, or None if it has not kept the shape."""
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
    """Return what must stay as it is for Strands to read a block."""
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
    """Return a document with its text, if it is text, in place of its bytes."""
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
# On resuming, Strands starts a call again from the model's arguments, perhaps in another process. The agent's
# state says what was shown. An interrupt is named after what it shows, so its answer approves nothing else.


class Approval:
    def __init__(self, run: Run, context: ExecuteToolContext, name: str) -> None:
        use, self._memory = context.tool_use, Memory(context.agent)
        self._session, self._context, self._name = run.session, context, name
        self._key = f"call:{name}:{use['toolUseId']}"
        self.call = Call(run.session, name, use["input"], use["toolUseId"], key=self._key)
        self.waiting: Json | None = self._memory.get(self._key)
        self._round: int = self.waiting["round"] if self.waiting else 0
        # Only the event loop can be interrupted, and not `agent.tool.name()`.
        self.can_pause = run.can_pause and "event_loop_cycle_id" in context.invocation_state

    async def settle(self) -> None:
        """Reach a verdict. Raises `InterruptException` while the person has yet to answer."""
        question = await self._open_question()
        while question is not None:
            answer, remark = self._ask(question)
            question = await self.call.resume(answer, question, remark=remark, can_pause=self.can_pause)
            self._round += 1

    async def keep(self) -> None:
        """Remember the verdict on a call whose tool has paused."""
        self._memory.set(self._key, {"is_question": False, "round": self._round})
        await self.call.keep()

    async def _open_question(self) -> Question | None:
        if self.waiting:
            self._memory.set(self._key, None)
            if self.waiting["is_question"]:
                return Question(self.waiting["args"], self.waiting["plugin"], self.waiting["reason"])
            # The tool paused, says the state. Only the store can say that the call was approved.
            paused = (await take_paused(self._session, self._key)).get(self._key)
            if paused and paused.outcome.decision != "ask":
                return await self.call.resume(True, earlier=paused.outcome, can_pause=self.can_pause)
            self._round = 0  # Strands still has the answers, so they are replayed
        return await self.call.begin(can_pause=self.can_pause)

    def _ask(self, question: Question) -> tuple[bool | Json, str]:
        """Return the person's answer, and their words for the model."""
        identity = json.dumps([self._name, question.arguments, self._round], sort_keys=True)
        name = f"tenterhook:{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
        try:
            response = self._context.interrupt(name, reason=self.call.show(question)).response
        except InterruptException:
            shown = {"args": question.arguments, "plugin": question.plugin, "reason": question.reason}
            self._memory.set(self._key, {**shown, "is_question": True, "round": self._round})
            raise
        match response:
            case str(word):
                return word.strip().lower() in ("y", "yes"), ""
            case {"args": dict(edited), **rest} if not rest:
                return edited, ""
            case {"message": str(message)}:
                return False, message
        return response is True, ""


# One Strands tool call.

Proceed = MiddlewareNext[ExecuteToolContext, TypedEvent]

# Strands' own tools hand a subagent's interrupt on. Any other would take it for the answer.
RELAYING_MODULES = ("strands.agent.", "strands.vended_tools.")


class ToolPausedError(Exception):
    """Carries a tool's interrupt event."""


async def guard_call(
    run: Run, context: ExecuteToolContext, proceed: Proceed
) -> AsyncGenerator[TypedEvent, None]:
    """Yield the tool's progress, unless a plugin might mask it, and then the result."""
    if context.tool is not None and context.tool.tool_type == "structured_output":  # an answer, not a call
        async for event in proceed(context):
            yield event
        return
    is_held = run.session.guard.hooks.implements("rewrite_output")
    progress: asyncio.Queue[TypedEvent | None] = asyncio.Queue()
    task = asyncio.create_task(_call(run, context, proceed, None if is_held else progress.put_nowait))
    task.add_done_callback(lambda _: progress.put_nowait(None))
    try:
        while (step := await progress.get()) is not None:
            yield step
    finally:
        if task.cancel():
            await asyncio.wait([task])
    if isinstance(result := task.result(), SystemExit):  # raised in our task, it would go past Strands
        raise result
    yield result


async def _call(
    run: Run, context: ExecuteToolContext, proceed: Proceed, report: Callable[[TypedEvent], None] | None
) -> TypedEvent | SystemExit:
    use, memory = context.tool_use, Memory(context.agent)
    call_id = use["toolUseId"]
    if not isinstance(use["input"], dict):
        return refusal(call_id, "The arguments must be a JSON object.")
    # A hook or middleware may have selected another tool than the model named.
    approval = Approval(run, context, context.tool.tool_name if context.tool else use["name"])
    if (halt := memory.halt) and not approval.waiting:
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

    await approval.settle()
    try:
        reply = await approval.call.run(tool)
    except ToolPausedError as paused:
        await approval.keep()
        return cast(TypedEvent, paused.args[0])
    except InterruptException:
        await approval.keep()
        raise
    except SystemExit as error:
        return error
    finally:
        caller.is_over = True
    if context.invocation_context is not None and (halt := approval.call.halt or caller.halt):
        memory.halt = halt
    return returned.after(reply) if returned else refusal(call_id, reply.text)


async def screen_result(run: Run, event: AfterToolCallEvent, ours: str | None) -> None:
    """Put a result to `rewrite_output`, if the app's own hook or middleware put it in place of `ours`."""
    guard, use = run.session.guard, event.tool_use
    returned = Returned(ToolResultEvent(event.result, event.exception))
    if not guard.hooks.implements("rewrite_output") or returned.as_text() == ours:
        return
    names = guard.names(use["name"])
    tool_input = names.for_hooks(use["input"]) if isinstance(use["input"], dict) else {}
    call: Json = {"tool_name": names.tool, "tool_input": tool_input}
    with called_by(None):
        reply = await guard.hooks.only("rewrite_output").acall_tool(
            PreToolUse(**run.session.fields, **call, tool_use_id=use["toolUseId"]),
            lambda _: returned.response(),
            notify=guard.notify,
            resume=Outcome(**call),
        )
    event.result = returned.after(reply).tool_result


async def _result_of(
    events: AsyncGenerator[TypedEvent, None], report: Callable[[TypedEvent], None] | None
) -> ToolResultEvent:
    """Return the tool's result. A pause, as an event or an exception, passes the hooks as no failure."""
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
