"""What the adapter leaves as it is."""

import asyncio
import json
import re

import pytest
from strands import ToolContext, tool

from tenterhook import Hooks
from tenterhook.adapters.strands import plugin
from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import Policy, agent_for, bash, pretend_shell, received


@tool
def fail() -> str:
    """Raise."""
    raise PermissionError("order 7 is not yours")


@tool
async def work():
    """Report progress."""
    yield "half"
    yield {"status": "success", "content": [{"json": {"rows": [1]}}, {"text": "all"}]}


@tool(context=True)
def pause(tool_context: ToolContext) -> str:
    """Interrupt."""
    return tool_context.interrupt("where")


@tool
def leave() -> str:
    """Exit."""
    raise SystemExit(3)


SCRIPTS = {
    "results": [bash("ls"), {"tool": "work"}, "Several words, in pieces."],
    "failures": [{"tool": "fail"}, {"tool": "missing"}, {"tool": "run_shell", "input": {}}],
    "an interrupt": [{"tool": "pause"}],
    "an exit": [{"tool": "leave"}],
    "a broken stream": [{"text": "Half", "fault": "overloaded"}],
}
SHOWN = ("data", "event", "message", "tool_stream_event", "tool_interrupt_event")


def everything(replies, plugins):
    model, events = ScriptedModel(replies), []
    tools = pretend_shell([]), fail, work, pause, leave
    agent = agent_for(model, *tools, plugins=plugins, retry_strategy=None)

    async def collect():
        async for event in agent.stream_async("Go."):
            shown = {key: event[key] for key in SHOWN if key in event}
            events.append([sorted(event), shown, str(event.get("result"))])

    try:
        asyncio.run(collect())
    except (Exception, SystemExit) as error:
        events.append(repr(error))
    text = json.dumps([model.requests, events, agent.messages], indent=1, default=str)
    return re.sub(r'"(tracking_id|latencyMs|timeToFirstByteMs)": .*', "", text)


@pytest.mark.parametrize("script", SCRIPTS)
def test_without_plugins_nothing_changes(script):
    assert everything(SCRIPTS[script], [plugin(Hooks([]))]) == everything(SCRIPTS[script], [])


def test_hooks_see_a_tools_exception_and_the_model_reads_strands_own_words():
    policy, script = Policy(), [{"tool": "fail"}]
    assert everything(script, [plugin(Hooks([policy]))]) == everything(script, [])
    assert [event.error_type for event in policy.events("PostToolUseFailure")] == ["PermissionError"]


@pytest.mark.parametrize("has_cwd", [False, True])
def test_the_model_hears_of_the_folder_only_if_it_is_given(has_cwd, project):
    model = ScriptedModel()
    agent_for(model, plugins=[plugin(Hooks.load(), cwd=project if has_cwd else None)])("Go.")
    assert (str(project) in received(model)) == has_cwd
    assert (model.requests[0]["messages"][0]["content"] == [{"type": "text", "text": "Go."}]) != has_cwd
