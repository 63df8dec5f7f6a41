"""One LangChain tool call, with approval by interrupt."""

import weakref
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.func import task
from langgraph.types import interrupt

from tenterhook import Outcome
from tenterhook.adapters._langchain_results import Returned, stand_in
from tenterhook.adapters._shared import Json
from tenterhook.hosts.frameworks import Call, Passing, Session, pack, run_blocking, unpack

# By the id of a call's runtime, which its retries share: the guard, what failed, and the verdict on it.
_failed: dict[int, tuple[object, Any, Outcome | None]] = {}


async def guard_call(session: Session, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
    asked, runtime = request.tool_call, request.runtime
    call = Call(session, asked["name"], asked["args"], asked["id"] or "")
    session.guard.check_names(tool.name for tool in runtime.tools)
    before, remark = _verdict_before_retry(session, request), ""
    if before is None and runtime.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER):
        before, remark = await _approve(session, call, request)
    returned: Returned | None = None
    failure: Exception | None = None

    async def run(final: Json) -> Any:
        nonlocal returned, failure
        try:
            result = handler(request.override(tool_call={**asked, "args": final}))
            returned = Returned(result if session.blocking else await result, request)
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):
                raise Passing(error) from None
            failure = error
            raise
        return returned.response()

    reply = await call.run(run, before)
    if failure is not None and call.halt is None:
        _failed[id(runtime)] = session.guard, deepcopy(asked), reply.before
        weakref.finalize(runtime, _failed.pop, id(runtime), None)
        raise stand_in(failure, reply.text) from None
    if returned is None:
        returned = Returned(ToolMessage("", name=asked["name"], tool_call_id=asked["id"] or ""), request)
    return returned.after(reply, remark, call.halt)


def _verdict_before_retry(session: Session, request: ToolCallRequest) -> Outcome | None:
    """A retry of the very same call is neither rewritten nor put to the person again."""
    guard, asked, verdict = _failed.get(id(request.runtime), (None, None, None))
    return verdict if guard is session.guard and asked == request.tool_call else None


async def _approve(session: Session, call: Call, request: ToolCallRequest) -> tuple[Outcome, str]:
    """The settled outcome, and the person's words if they refused."""
    asked = request.tool_call
    outcome = await _once(session, call.judge)
    while outcome.decision == "ask":
        answer, remark, shown = None, "", call.arguments(outcome)
        if session.guard.ask is None:
            question = {
                "type": "tool_approval",
                "tool_call_id": asked["id"],
                "name": asked["name"],
                "args": shown,
                "description": f"{outcome.plugin}: {outcome.reason}",
            }
            approved, remark = _decision(interrupt(question), asked["name"], shown)
            if approved is not None and approved != shown:
                outcome = await _once(session, call.judge, approved)
                if outcome.decision != "ask" or call.arguments(outcome) != approved:
                    continue
            answer = approved is not None
        return await _once(session, call.settle, outcome, answer), remark
    return outcome, ""


def _decision(answer: object, name: str, shown: Json) -> tuple[Json | None, str]:
    """The arguments that a resume value approves, if any, and the words that came with a refusal."""
    match answer:
        case {"decisions": [only]}:
            return _decision(only, name, shown)
        case True | {"type": "approve"}:
            return shown, ""
        case {"type": "edit", "edited_action": {"args": dict(edited)} as action}:
            return (edited if action.get("name", name) == name else None), ""
        case {"message": str(message)}:
            return None, message
    return None, ""


async def _once(session: Session, step: Callable[..., Awaitable[Outcome]], *arguments: Any) -> Outcome:
    """A resumed node starts again from the top, but a task's result comes from the checkpoint."""

    async def packed() -> Json:
        return pack(await step(*arguments))

    def packed_now() -> Json:
        return run_blocking(packed())

    as_task: Any = task(name="Tenterhook.before_tool")
    return unpack(as_task(packed_now)().result() if session.blocking else await as_task(packed)())
