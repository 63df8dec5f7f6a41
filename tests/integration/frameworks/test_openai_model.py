"""Prompts, model calls and answers in the OpenAI Agents SDK."""

import asyncio
import json

import agents
import pytest
from agents import Agent, OpenAIChatCompletionsModel, SQLiteSession
from openai import AsyncOpenAI
from pydantic import BaseModel

from tenterhook import Hooks
from tenterhook.adapters.openai_agents import StoppedError, guard
from tenterhook.testing._model import Response, serve
from tests.integration.frameworks.openai_app import HELP, App, talk
from tests.support.adapters import Mask, call


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def app(request):
    app = App(is_streamed=request.param)
    app.mask = Mask()
    app.policy.hooks = Hooks([app.policy, app.mask])
    return app


def deltas(events):
    raw = (event.data for event in events if event.type == "raw_response_event")
    return [event.delta for event in raw if event.type == "response.output_text.delta"]


@pytest.mark.parametrize("model", [None, "gpt-5", "gpt-4.1"])
def test_the_request_is_the_same_as_without_the_guard(app, model):
    agent, sent = Agent("boss", model=model, tools=[app.tool]), []
    for each in (agent, app.guard(agent)):
        app.run(each, [], config={"group_id": "one"})
        sent += app.model.requests
    assert sent[0] == sent[1]


def test_a_session_is_masked_on_every_turn_and_names_the_events(app):
    session, agent = SQLiteSession("chat"), app.agent()
    app.run(agent, [call("ls"), "one SECRET"], "my SECRET", session=session)
    with pytest.raises(StoppedError, match="rejected"):
        app.run(agent, [], "FORBIDDEN", session=session)
    for _ in range(2):
        app.run(agent, [], "again", session=session)
        sent = json.dumps(app.model.requests)
        assert "my [hidden]" in sent and "SECRET" not in sent and "FORBIDDEN" not in sent
    own = [event.prompt for event in app.policy.seen("UserPromptSubmit") if event.source == "user"]
    assert len(own) == 4 and len(app.policy.seen("SessionStart")) == 1
    assert {event.session_id for event in app.policy.events} == {"chat"}


def test_a_prompt_keeps_its_media_and_each_of_several_is_judged(app):
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    prompt = {"role": "user", "content": [image, {"type": "input_text", "text": "a SECRET"}]}
    app.run(app.agent(), [], [prompt], config={"group_id": "group"})
    assert app.model.requests[0]["input"][0]["content"] == [
        {"type": "input_text", "text": "a [hidden]"},
        image,
    ]
    assert app.policy.events[0].session_id == "group"
    with pytest.raises(StoppedError):
        app.run(app.agent(), [], [{"role": "user", "content": "FORBIDDEN"}, prompt])


def test_a_handoffs_summary_does_not_bring_the_prompt_back(app):
    agent = app.agent(handoffs=[Agent("second")])
    app.run(agent, [{"tool": "transfer_to_second"}], "my SECRET", config={"nest_handoff_history": True})
    last = json.dumps(app.model.requests[-1])
    assert "CONVERSATION HISTORY" in last and "my [hidden]" in last and "SECRET" not in last


def test_nothing_masked_leaves_in_any_event_or_result(app):
    result = app.run(app.agent(), [{**call("ls"), "text": "one SECRET"}, ["two SECRET", "three SECRET"]])
    assert result.final_output == "two [hidden]\nthree [hidden]"
    assert "SECRET" not in repr([app.events, result.raw_responses, result.to_input_list()])
    if app.events:
        assert "".join(deltas(app.events)) == "one [hidden]two [hidden]\nthree [hidden]"


def test_a_stream_that_is_cut_short_leaks_nothing():
    app = App(is_streamed=True)
    with pytest.raises(agents.ModelBehaviorError) as failed:
        app.run(guard(Agent("boss"), Hooks([Mask()])), [{"text": "a SECRET", "status": "incomplete"}])
    assert "SECRET" not in repr([app.events, failed.value]) and not deltas(app.events)


def test_a_stream_is_not_held_unless_a_plugin_rewrites_answers():
    app = App(is_streamed=True)
    app.run(app.agent(), ["abc"])
    assert deltas(app.events) == ["a", "b", "c"]


def test_a_chat_completions_stream_is_masked():
    def respond(path, body):
        parts = [{"delta": {"content": letter}} for letter in "a SECRET"]
        parts.append({"delta": {}, "finish_reason": "stop"})
        chunks = ({"id": "1", "model": "m", "choices": [{"index": 0, **part}]} for part in parts)
        lines = [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]
        return Response(200, {"content-type": "text/event-stream"}, lines)

    async def main(url):
        async with AsyncOpenAI(api_key="scripted", base_url=url) as client:
            agent = Agent("boss", model=OpenAIChatCompletionsModel("chat", client))
            return await talk(url, guard(agent, Hooks([mask])), "Go.", events)

    mask, events = Mask(), []
    with serve(respond) as url:
        assert asyncio.run(main(url)).final_output == "a [hidden]"
    assert deltas(events) == ["a [hidden]"] and "SECRET" not in repr(events)
    assert mask.answers[0].model == "chat"


class Verdict(BaseModel):
    text: str


def test_structured_output_is_masked_or_withheld(app):
    agent = app.agent(output_type=Verdict)
    assert app.run(agent, ['{"text": "a \\u0053ECRET"}']).final_output == Verdict(text="a [hidden]")
    with pytest.raises(StoppedError, match="withheld"):
        app.run(agent, ['{"text": "CRASH SECRET"}'])
    assert "CRASH" not in repr(app.events)


def test_a_budget_covers_subagents_and_continuations(app):
    app.mask.limit = 3
    with pytest.raises(StoppedError, match="too dear"):
        app.run(app.agent(), ["UNFINISHED", HELP, call("ls")])
    assert len(app.model.requests) == 3


def test_a_continuation_is_counted_and_follows_a_conversation_on_the_server(app):
    result = app.run(app.agent(), ["UNFINISHED", "Fixed."], previous_response_id="resp_0")
    assert result.final_output == "Fixed." and result.context_wrapper.usage.total_tokens == 30
    last = app.model.requests[-1]
    assert (last["previous_response_id"], last["input"]) == ("resp_1", [{"role": "user", "content": "go on"}])
