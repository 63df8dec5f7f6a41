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
from tests.integration.frameworks.openai_app import HELP, App, Responses, talk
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


@pytest.mark.parametrize("as_object", [False, True])
def test_the_model_of_a_run_config_is_guarded(app, as_object):
    async def main(url):
        async with AsyncOpenAI(api_key="scripted", base_url=url) as client:
            model = agents.OpenAIResponsesModel("other", client) if as_object else "other"
            return await talk(url, app.agent(model="own"), "my SECRET", app.events, {"model": model})

    with Responses([HELP, "one SECRET", "two SECRET"]).serve() as model:
        assert asyncio.run(main(model.url)).final_output == "two [hidden]"
    assert {request["model"] for request in model.requests} == {"other"}
    assert "SECRET" not in json.dumps(model.requests)


def test_history_that_the_app_passes_is_masked(app):
    history = [{"role": "user", "content": "my SECRET"}, {"role": "assistant", "content": "Noted."}]
    app.run(app.agent(), [], [*history, {"role": "user", "content": "Go."}])
    assert [item["content"] for item in app.model.requests[0]["input"]] == ["my [hidden]", "Noted.", "Go."]


class Spans(agents.TracingProcessor):
    """Keeps all that the spans hold, whether or not OpenAI's exporter would send it."""

    text = ""
    on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

    def on_span_end(self, span):
        data = [getattr(span.span_data, name, None) for name in ("input", "output", "response")]
        self.text += repr([span.export(), data])


@pytest.mark.parametrize("is_masked", [False, True])
def test_traces_hold_text_only_if_no_plugin_masks_it(app, is_masked):
    agent = app.agent() if is_masked else guard(Agent("boss", tools=[app.tool]), Hooks([]))
    agents.set_trace_processors([spans := Spans()])
    agents.set_tracing_disabled(False)
    try:
        app.run(agent, [*[HELP] * is_masked, call("ls"), "one SECRET", "two SECRET"], "my SECRET")
    finally:
        agents.set_tracing_disabled(True)
        agents.set_trace_processors([])
    assert "run_shell" in spans.text and ("SECRET" in spans.text) != is_masked


def test_the_default_plugins_tell_the_model_of_a_folder_only_if_given_one(app, project):
    for options in ({}, {"cwd": project}):
        app.run(guard(Agent("boss"), Hooks.load(), **options), [])
        assert (app.model.requests[0]["input"][0]["content"] != "Go.") == bool(options)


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
