"""Prompts, answers and streams."""

import asyncio

import pytest
from pydantic import BaseModel
from strands import Agent
from strands.hooks import AfterModelCallEvent

from tenterhook import Hooks, TenterhookError, hookimpl
from tenterhook.adapters.strands import plugin
from tenterhook.hosts.frameworks import StoppedError
from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import (
    SECRET,
    MaskAnswer,
    MaskPrompt,
    Policy,
    agent_for,
    bash,
    model_for,
    pretend_shell,
    received,
)


class Login(BaseModel):
    password: str


def said(role, text):
    return {"role": role, "content": [{"text": text}]}


def streamed(agent, **options):
    async def collect():
        return [event async for event in agent.stream_async("Go.", **options)]

    return asyncio.run(collect())


HISTORY = [said("user", f"It is {SECRET}."), said("assistant", "Noted."), said("user", f"Use {SECRET}.")]


@pytest.mark.parametrize(
    ("messages", "prompt"),
    [
        ([], SECRET),
        ([], [{"text": "One."}, {"text": SECRET}]),
        ([], [{"guardContent": {"text": {"text": SECRET, "qualifiers": []}}}]),
        ([], [said("user", SECRET), said("user", "Two.")]),
        ([], HISTORY),
        (HISTORY, None),
        (HISTORY[:2], "Go."),
    ],
)
def test_a_prompt_is_rewritten_however_it_is_given(messages, prompt):
    model = ScriptedModel()
    agent = agent_for(model, messages=list(messages), plugins=[plugin(Hooks([MaskPrompt()]))])
    agent(prompt)
    assert "[masked]" in received(model) and SECRET not in received(model) + str(agent.messages)


def test_history_that_the_app_adds_between_runs_is_rewritten_once():
    class Marker:
        @hookimpl
        def rewrite_prompt(self, event):
            return f"{event.prompt}!"

    agent = agent_for(ScriptedModel(strict=False), plugins=[plugin(Hooks([Marker()]))])
    agent("one")
    agent.messages += [said("user", "two"), said("assistant", "Noted.")]
    agent("three")
    agent.messages.append(said("user", "four"))
    agent()
    prompts = [message["content"] for message in agent.messages if message["role"] == "user"]
    assert prompts == [[{"text": text}] for text in ("one!", "two!", "three!", "four!")]


def test_a_rejected_prompt_is_not_kept_and_a_session_starts_once():
    class Gate:
        @hookimpl
        def user_prompt_submit(self, event):
            return f"no {SECRET}" if SECRET in event.prompt else None

    model, policy = ScriptedModel(), Policy()
    agent = agent_for(model, plugins=[plugin(Hooks([Gate(), policy]))])
    for _ in range(2):
        with pytest.raises(StoppedError, match="rejected"):
            agent(SECRET)
        agent("Go.")
    assert SECRET not in received(model) and len(policy.events("SessionStart")) == 1


def test_no_stream_and_no_printed_text_has_the_original_answer(capsys):
    replies = [{**bash("ls"), "text": f"Trying {SECRET}."}, f"It is {SECRET} indeed."]
    agent = Agent(
        model_for(ScriptedModel(replies)), tools=[pretend_shell([])], plugins=[plugin(Hooks([MaskAnswer()]))]
    )
    events = streamed(agent)
    assert [event["data"] for event in events if "data" in event] == [
        "Trying [masked].",
        "It is [masked] indeed.",
    ]
    assert SECRET not in str(events) + str(agent.messages)
    assert capsys.readouterr().out == "Trying [masked].\nTool #1: run_shell\nIt is [masked] indeed.\n"


def test_a_broken_stream_leaves_nothing():
    events = []
    agent = agent_for(
        ScriptedModel([{"text": f"It is {SECRET}", "fault": "overloaded"}]),
        plugins=[plugin(Hooks([MaskAnswer()]))],
        callback_handler=lambda **event: events.append(event),
        retry_strategy=None,
    )
    with pytest.raises(Exception, match=r"(?i)overloaded"):
        agent("Go.")
    assert SECRET not in str(events)


def test_a_stream_is_not_held_back_without_a_rewrite():
    agent = agent_for(ScriptedModel(["Several words, in pieces."]), plugins=[plugin(Hooks([Policy()]))])
    assert len([event for event in streamed(agent) if "data" in event]) > 1


def test_structured_output_is_an_answer_and_no_call():
    policy = Policy()
    model = ScriptedModel([{"tool": "Login", "input": {"password": SECRET}}])
    agent = agent_for(model, plugins=[plugin(Hooks([MaskAnswer(), policy]), permission_mode="strict")])
    events = streamed(agent, structured_output_model=Login)
    assert events[-1]["result"].structured_output == Login(password="[masked]") and SECRET not in str(events)
    assert not policy.events("PreToolUse") and len(policy.events("Stop")) == 1


@pytest.mark.parametrize(("hook", "requests"), [("pre_model_call", 0), ("rewrite_answer", 1)])
def test_a_run_for_structured_output_can_be_ended(hook, requests):
    spoiler = type("Spoiler", (), {hook: hookimpl(lambda self, event: "No.")})()
    model = ScriptedModel([{"tool": "Login", "input": {"password": SECRET}}])
    agent = agent_for(model, plugins=[plugin(Hooks([spoiler]))])
    with pytest.raises(StoppedError):
        agent("Go.", structured_output_model=Login)
    assert len(model.requests) == requests and SECRET not in str(agent.messages)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_method_that_passes_all_middleware_is_refused():
    model = ScriptedModel()
    with pytest.raises(TenterhookError, match="structured_output_model="):
        agent_for(model, plugins=[plugin(Hooks([MaskPrompt()]))]).structured_output(Login, SECRET)
    assert not model.requests


def test_what_the_apps_hook_puts_in_an_answers_place_is_rewritten():
    agent = agent_for(ScriptedModel(["Hello."]), plugins=[plugin(Hooks([MaskAnswer()]))])
    content = [{"text": f"It is {SECRET}."}]
    agent.add_hook(lambda event: event.stop_response.message.update(content=content), AfterModelCallEvent)
    assert str(agent("Go.")).strip() == "It is [masked]." and SECRET not in str(agent.messages)
