"""With no plugins, a Pydantic AI agent does just what it does without the adapter."""

import asyncio
import json
import re
from dataclasses import dataclass

import pytest
from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolApproved, ToolReturn, capabilities
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from tenterhook import Hooks
from tenterhook.adapters.pydantic_ai import capability


@dataclass
class Order:
    number: int


ENDINGS = {
    "text": "ok",
    "object": Order(7),
    "content": ToolReturn("ok", content="more", metadata="mine"),
    "retry": ModelRetry("again"),
    "failed": ToolFailed(""),
    "raises": PermissionError("order 7 belongs to carol"),
    "recovers": LookupError("no such order"),
    "approval": ApprovalRequired(),
    "deferred": CallDeferred(),
}


async def find(ctx: RunContext, what: str):
    if isinstance(ENDINGS[what], Exception):
        raise ENDINGS[what]
    return ENDINGS[what]


async def recover(ctx, *, call, tool_def, args, error):
    if isinstance(error, LookupError):
        return Order(0)
    raise error


async def observe(what, is_streamed, ours):
    """Return each request, stream event, result and exception of a conversation."""
    seen = []

    async def reply(messages, info):
        seen.append(repr((messages, info.function_tools, info.instructions)))
        return ModelResponse(
            [TextPart("done") if messages[1:] else ToolCallPart("find", {"what": what}, "1")]
        )

    async def stream(messages, info):
        [part] = (await reply(messages, info)).parts
        yield "done" if messages[1:] else {0: DeltaToolCall("find", json.dumps(part.args), tool_call_id="1")}

    async def handle(ctx, events):
        seen.extend([repr(event) async for event in events])

    agent = Agent(
        FunctionModel(reply, stream_function=stream),
        tools=[find],
        output_type=[str, DeferredToolRequests],
        capabilities=[*ours, capabilities.Hooks(tool_execute_error=recover)],
    )
    options = {"event_stream_handler": handle if is_streamed else None}
    try:
        result = await agent.run("Go.", **options)
        if isinstance(paused := result.output, DeferredToolRequests):
            seen.append(repr((paused, result.all_messages())))
            edit = ToolApproved(override_args={"what": "text"})
            answers = {"approvals": {"1": edit}} if paused.approvals else {"calls": {"1": Order(8)}}
            options["deferred_tool_results"] = paused.build_results(**answers)
            result = await agent.run(message_history=result.all_messages(), **options)
        seen.append(repr((result.output, result.all_messages(), result.usage.tool_calls)))
    except PermissionError as error:
        seen.append(f"raised the tool's own: {error is ENDINGS[what]}")
    return [re.sub(r"datetime\.datetime\(.*?\)|[0-9a-f-]{36}", "", line) for line in seen]


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("what", ENDINGS)
def test_an_adapter_with_no_plugins_changes_nothing(what, is_streamed):
    bare = asyncio.run(observe(what, is_streamed, []))
    assert bare[-1].startswith("raised the tool's own: True" if what == "raises" else "('done'")
    assert asyncio.run(observe(what, is_streamed, [capability(Hooks([]))])) == bare


def test_the_default_plugins_tell_the_model_nothing_of_the_server(tmp_path):
    def requests(**options):
        return asyncio.run(observe("text", False, [capability(Hooks.load(), **options)]))

    assert requests() == asyncio.run(observe("text", False, []))
    assert tmp_path.name in requests(cwd=tmp_path)[0]
