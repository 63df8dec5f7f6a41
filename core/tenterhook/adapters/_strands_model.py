"""One Strands model call."""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from strands.event_loop.streaming import process_stream
from strands.middleware import InvokeModelContext, MiddlewareNext, ModelStopReason, TypedEvent
from strands.types.content import Message
from strands.types.event_loop import Metrics, Usage
from strands.types.streaming import StreamEvent

from tenterhook.adapters._strands_content import text_in, text_of, with_text
from tenterhook.adapters._strands_run import Memory, Run
from tenterhook.hosts.frameworks import Session, StoppedError


async def guard_model_call(
    run: Run, context: InvokeModelContext, proceed: MiddlewareNext[InvokeModelContext, TypedEvent]
) -> AsyncGenerator[TypedEvent, None]:
    session, hooks, memory = run.session, run.session.guard.hooks, Memory(context.agent)
    is_held = hooks.implements("rewrite_answer")
    answer: ModelStopReason | None = None
    try:
        if halt := memory.halt:
            raise halt
        await session.before_model(_name(context.model))
        async for event in proceed(context):
            if isinstance(event, ModelStopReason):
                answer = event
            elif not is_held or "redactContent" in event.get("event", {}):  # Strands itself acts on that one
                yield event
        if answer is None:
            return
        answer = await _screened(session, context, answer)
    except StoppedError as error:
        memory.halt = error
        yield _ending(error, answer)
        return
    if is_held:
        async for event in process_stream(_chunks(answer)):
            if not isinstance(event, ModelStopReason):
                yield event
    yield answer


def _ending(error: StoppedError, withheld: ModelStopReason | None) -> ModelStopReason:
    """Raising here would reach the caller as some other error. With "end_turn", Strands might ask again."""
    usage = withheld.usage if withheld else Usage(inputTokens=0, outputTokens=0, totalTokens=0)
    message = Message(role="assistant", content=[{"text": str(error)}])
    return ModelStopReason("cancelled", message, usage, Metrics(latencyMs=0))


def _name(model: Any) -> str:
    config = model.get_config()
    name = config.get("model_id") if isinstance(config, dict) else getattr(config, "model_id", None)
    return str(name or type(model).__name__)


async def _screened(
    session: Session, context: InvokeModelContext, answer: ModelStopReason
) -> ModelStopReason:
    """Structured output comes as the arguments of a call."""
    tools = context.agent.tool_registry.dynamic_tools
    outputs = {name for name, tool in tools.items() if tool.tool_type == "structured_output"}

    def is_output(block: Any) -> bool:
        return "toolUse" in block and block["toolUse"]["name"] in outputs

    content: list[Any] = answer.message["content"]
    usage = answer.usage
    original, given = text_in(content), [block["toolUse"]["input"] for block in content if is_output(block)]
    # Some providers leave cached tokens out of the input, but not out of the total.
    input_tokens = max(usage["inputTokens"], usage["totalTokens"] - usage["outputTokens"])
    text, pieces = await session.after_model(
        _name(context.model), original, input_tokens, usage["outputTokens"], given
    )
    if (text, pieces) == (original, given):
        return answer
    rewritten = iter(pieces)
    content = [
        {"toolUse": {**block["toolUse"], "input": next(rewritten)}} if is_output(block) else block
        for block in with_text(content, text)
    ]
    return ModelStopReason(answer.stop_reason, {**answer.message, "content": content}, usage, answer.metrics)


async def _chunks(answer: ModelStopReason) -> AsyncIterator[StreamEvent]:
    """The stream of a finished message, without the thinking and the citations, which no hook has seen."""
    yield {"messageStart": {"role": "assistant"}}
    for block in answer.message["content"]:
        if use := block.get("toolUse"):
            yield {
                "contentBlockStart": {
                    "start": {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                }
            }
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(use["input"])}}}}
        elif text := text_of(block):
            yield {"contentBlockStart": {"start": {}}}
            yield {"contentBlockDelta": {"delta": {"text": text}}}
        else:
            continue
        yield {"contentBlockStop": {}}
    yield {"messageStop": {"stopReason": answer.stop_reason}}
    yield {"metadata": {"usage": answer.usage, "metrics": answer.metrics}}
