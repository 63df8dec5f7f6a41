"""The prompts, model calls and answers of a Strands invocation."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from itertools import groupby
from typing import Any

from strands import Agent
from strands.event_loop.streaming import process_stream
from strands.hooks import AfterInvocationEvent, BeforeInvocationEvent
from strands.middleware import InvokeModelContext, MiddlewareNext, ModelStopReason, TypedEvent
from strands.types.content import Message, Messages
from strands.types.event_loop import Metrics, Usage
from strands.types.streaming import StreamEvent

from tenterhook import PostModelCall, TenterhookError
from tenterhook.adapters.strands._run import Memory, Run, called_by
from tenterhook.hosts.frameworks import Session, StoppedError

# The text in a Strands message.


def text_of(block: Any) -> str | None:
    match block:
        case {"text": str(text)} | {"guardContent": {"text": {"text": str(text)}}}:
            return text
        case {"citationsContent": {"content": list(parts)}}:
            return "".join(part.get("text", "") for part in parts)
    return None


def text_in(content: Sequence[Any], between: str = "") -> str:
    return between.join(filter(None, map(text_of, content)))


def with_text(content: Sequence[Any], text: str) -> list[Any]:
    """Return the content, with this text in place of all that it had."""
    place = next((index for index, block in enumerate(content) if text_of(block) is not None), len(content))
    others = [block for block in content if text_of(block) is None]
    if text.strip():
        others.insert(place, {"text": text})
    return others


# One Strands model call.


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
    """Make an answer that ends the turn. Strands would wrap an error, and might go on after "end_turn"."""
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
    """Put an answer to the hooks. Structured output comes as the arguments of a call."""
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


async def screen_answer(run: Run, message: Message, ours: str | None) -> None:
    """Put an answer to `rewrite_answer`, if the app's own hook or middleware put it in place of `ours`."""
    guard, text = run.session.guard, text_in(message["content"])
    if guard.hooks.implements("rewrite_answer") and text != ours:
        event = PostModelCall(**run.session.fields, text=text)
        with called_by(None):
            outcome = await guard.hooks.only("rewrite_answer").adispatch(event, notify=guard.notify)
        if outcome.text != text:
            message["content"] = with_text(message["content"], outcome.text or "")


async def _chunks(answer: ModelStopReason) -> AsyncIterator[StreamEvent]:
    """Stream a finished message, without the thinking and the citations, which no hook has seen."""
    yield {"messageStart": {"role": "assistant"}}
    for block in answer.message["content"]:
        if use := block.get("toolUse"):
            start: Any = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield {"contentBlockStart": {"start": start}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(use["input"])}}}}
        elif text := text_of(block):
            yield {"contentBlockStart": {"start": {}}}
            yield {"contentBlockDelta": {"delta": {"text": text}}}
        else:
            continue
        yield {"contentBlockStop": {}}
    yield {"messageStop": {"stopReason": answer.stop_reason}}
    yield {"metadata": {"usage": answer.usage, "metrics": answer.metrics}}


# The start and the end of a Strands invocation.

MODEL_HOOKS = ("rewrite_prompt", "user_prompt_submit", "pre_model_call", "rewrite_answer", "post_model_call")


async def begin(run: Run, event: BeforeInvocationEvent, sent_back: str | None) -> None:
    """Put an invocation's prompts to the hooks. A rejected one raises, before Strands has stored it."""
    agent, session, given = event.agent, run.session, event.messages
    if given is None:
        if session.guard.hooks.implements(*MODEL_HOOKS):
            raise TenterhookError(
                "Agent.structured_output() would pass the hooks on prompts and answers. "
                "Call the agent with structured_output_model= instead."
            )
        return
    memory, session_id = Memory(agent), session.fields["session_id"]
    is_new = memory.get("session") is None
    # Strands gives each message an id, so those without one were put there by the app since the last run.
    has_history = is_new or any("tracking_id" not in message for message in agent.messages)
    is_resumed = not given and not has_history
    if is_resumed or [message["content"] for message in given] == [[{"text": sent_back}]]:
        return
    _report_gaps(run, agent)
    context = await _announce(run, memory)
    source = "agent" if run.caller else "user"
    earlier = agent.messages if has_history else []
    earlier = await _submitted(session, earlier, "history" if given else source, context, only_new=not is_new)
    given = await _submitted(session, given, source, context)
    latest = given or earlier
    if context and latest and latest[-1]["role"] == "user":
        latest[-1] = {**latest[-1], "content": [*latest[-1]["content"], {"text": "\n\n".join(context)}]}
    if has_history:
        agent.messages[:] = earlier
    event.messages = given
    memory.begin_turn(session_id)


def _report_gaps(run: Run, agent: Agent) -> None:
    if run.caller is None and run.team is None:
        run.session.guard.check_names(tool_names(agent))
        if "handoff_to_agent" in agent.tool_names:
            run.session.guard.warn(
                f"{agent.name!r} can hand off to agents that this plugin does not guard. "
                "Put it in the Swarm's own plugins."
            )


def tool_names(agent: Agent) -> list[str]:
    """Return the names of its tools, and of those of the agents among them."""
    names = list(agent.tool_names)
    for tool in agent.tool_registry.registry.values():
        if isinstance(inner := getattr(tool, "agent", None), Agent) and inner is not agent:
            names += inner.tool_names
    return names


async def _announce(run: Run, memory: Memory) -> list[str]:
    """Announce a new session or a subagent, and return context for the model."""
    if run.caller is not None:
        return await run.session.start(subagent=True)
    if memory.get("session") == run.session.fields["session_id"]:
        return []
    if run.team is not None:
        return list(run.team.context)
    if memory.get("opening") is None:  # it waits there for a prompt that is accepted
        memory.set("opening", await run.session.start())
    return list(memory.get("opening"))


async def _submitted(
    session: Session, messages: Messages, source: str, context: list[str], *, only_new: bool = False
) -> Messages:
    """Return the messages to send. All but the last prompt are history, which only a rewrite needs."""
    turns = [list(turn) for _, turn in groupby(messages, key=lambda message: message["role"])]
    last_prompt = next((turn for turn in reversed(turns) if _is_prompt(turn)), None)
    result: Messages = []
    for turn in turns:
        if _is_prompt(turn) and not (only_new and all("tracking_id" in message for message in turn)):
            original = text_in([block for message in turn for block in message["content"]], "\n\n")
            if turn is last_prompt and source != "history":
                prompt, more = await session.submit(original, source=source)
                context += more
            else:
                prompt = await session.replay(original) or ""
            turn = turn if prompt == original else [_rewritten(turn, prompt)]
        result += turn
    return result


def _is_prompt(turn: Messages) -> bool:
    blocks = (block for message in turn for block in message["content"])
    return turn[0]["role"] == "user" and any("toolResult" not in block for block in blocks)


def _rewritten(turn: Messages, prompt: str) -> Message:
    content = with_text([block for message in turn for block in message["content"]], prompt)
    return {**turn[-1], "content": content or [{"text": "(empty)"}]}


async def finish(run: Run, event: AfterInvocationEvent) -> None:
    """Fire the stop event, or raise a plugin's halt. A subagent's ends its caller's turn too."""
    result, memory = event.result, Memory(event.agent)
    if result is None or result.stop_reason in ("interrupt", "checkpoint"):
        return
    try:
        if halt := memory.halt:
            memory.halt = None
            raise halt
        is_done = result.stop_reason in ("end_turn", "stop_sequence") or result.structured_output is not None
        if is_done and event.resume is None:
            event.resume = run.sent_back = await run.session.stop(
                str(result).removesuffix("\n"),
                continued=bool(memory.get("continued")),
                messages=list(event.agent.messages),
                subagent=run.caller is not None,
            )
            if run.sent_back is not None:
                memory.set("continued", True)
    except StoppedError as error:
        if run.caller is not None:
            run.caller.halt = error
        raise
