"""With no plugins, a guarded OpenAI agent does just what the original does."""

import asyncio

import agents
import pytest
from agents import Agent, FunctionTool, Runner, function_tool

from tenterhook import Hooks
from tenterhook.adapters.openai_agents import guard
from tests.integration.frameworks.openai_app import HELP, App, Responses

LOOK = {"tool": "look"}


def fail():
    raise PermissionError("order 7 belongs to carol")


async def echo(context, arguments):
    return arguments


async def fail_raw(context, arguments):
    fail()


async def cancel():
    raise asyncio.CancelledError("gone")


async def dawdle():
    await asyncio.sleep(60)


def looking(function, **options):
    return {"tools": [function_tool(function, name_override="look", **options)]}


def quote(context, error):
    return str(error)


CASES = {
    "default model": ({}, ["Hello."]),
    "reasoning model": ({"model": "gpt-5"}, ["Hello."]),
    "plain model": ({"model": "gpt-4.1"}, ["Hello."]),
    "result": (looking(lambda: {"a": 1}), [LOOK]),
    "final result": ({**looking(lambda: {"a": 1}), "tool_use_behavior": "stop_on_first_tool"}, [LOOK]),
    "failure": (looking(fail), [LOOK]),
    "worded failure": (looking(fail, failure_error_function=quote), [LOOK]),
    "raised failure": (looking(fail, failure_error_function=None), [LOOK]),
    "cancelled": (looking(cancel, failure_error_function=quote), [LOOK]),
    "timeout": (looking(dawdle, timeout=0.01), [LOOK]),
    "raised timeout": (looking(dawdle, timeout=0.01, timeout_behavior="raise_exception"), [LOOK]),
    "malformed": (looking(fail), [{**LOOK, "input": "{"}]),
    "raw tool": ({"tools": [FunctionTool("look", "", {}, echo)]}, [{**LOOK, "input": '{"a":1.50}'}]),
    "raw failure": ({"tools": [FunctionTool("look", "", {}, fail_raw)]}, [LOOK]),
    "handoff": ({"handoffs": [Agent("second")]}, [{"tool": "transfer_to_second"}]),
    "subagent": ({"tools": [Agent("helper").as_tool("helper", "")]}, [HELP, "Helped."]),
    "approval": (looking(lambda: "seen", needs_approval=True), [LOOK]),
}


def record(agent, replies, is_streamed):
    app, requests = App(is_streamed), []
    try:
        result = app.run(agent, replies, config={"group_id": "one"})
        ending = [result.final_output, [question.raw_item for question in result.interruptions]]
        if result.interruptions:
            requests = app.model.requests
            state = result.to_state()
            state.approve(*result.interruptions)
            ending.append(app.run(agent, [], state, config={"group_id": "one"}).final_output)
        else:
            ending.append(result.to_input_list())
    except agents.AgentsException as error:
        ending = [repr(error), repr(error.__cause__)]
    events = [(event.type, getattr(event, "name", None)) for event in app.events or []]
    events += [event.data for event in app.events or [] if event.type == "raw_response_event"]
    return requests + app.model.requests, ending, events


@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("case", CASES)
def test_requests_results_exceptions_and_streams_are_the_same(case, is_streamed):
    options, replies = CASES[case]
    bare = record(Agent("boss", **options), replies, is_streamed)
    assert record(guard(Agent("boss", **options), Hooks([])), replies, is_streamed) == bare


def test_the_default_provider_is_closed_however_the_run_was_started(monkeypatch):
    closed = []

    async def aclose(provider):
        closed.append(provider)

    async def main():
        await Runner.run(agent, "Go.")
        async for _ in Runner.run_streamed(agent, "Go.", None, 3).stream_events():
            pass
        await asyncio.sleep(0)

    monkeypatch.setattr(agents.MultiProvider, "aclose", aclose)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    agent = guard(Agent("boss"), Hooks([]))
    with Responses([]).serve() as model, asyncio.Runner() as runner:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        runner.run(main())
        assert Runner.run_sync(agent, "Go.").final_output == "done"
    assert len(set(closed)) == len(closed) == len(model.requests) == 3
