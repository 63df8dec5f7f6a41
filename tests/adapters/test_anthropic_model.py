"""The middleware for the anthropic SDK's client."""

import asyncio

import anthropic
import pytest

from tenterhook import Block, Hooks, TenterhookError
from tenterhook.adapters.anthropic import middleware
from tenterhook.hosts.frameworks import StoppedError
from tenterhook.testing import ScriptedModel
from tests.support.adapters import Mask, Policy
from tests.support.plugins import plugin

CALL = {"type": "tool_use", "name": "look", "input": {"at": "it"}}


def request(*texts):
    roles = ("user", "assistant")
    messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts or ["Go."])]
    return {"model": "scripted", "max_tokens": 100, "messages": messages}


def guarded(model, *plugins, **options):
    return model.client().with_middleware(middleware(Hooks(plugins), **options))


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_word_that_spans_blocks_is_masked_and_the_call_after_it_survives(is_stream):
    blocks = [{"type": "text", "text": "a SEC"}, {"type": "text", "text": "RET"}, CALL]
    client, events = guarded(ScriptedModel([{"content": blocks}]), Mask), []
    if is_stream:
        with client.messages.stream(**request()) as stream:
            events, message = list(stream), stream.get_final_message()
    else:
        message = client.messages.create(**request())
    text, use = message.content
    assert (text.text, use.input) == ("a [hidden]", {"at": "it"}) and "SEC" not in repr(events)


def test_a_stream_that_nobody_rewrites_is_not_held_and_is_counted_once():
    answers = []
    client = guarded(
        ScriptedModel(["Two words"]), plugin("count", post_model_call=lambda event: answers.append(event))
    )
    with client.messages.stream(**request()) as stream:
        assert next(stream.text_stream) and not answers
        usage = stream.get_final_message().usage
    assert [(each.text, each.input_tokens, each.output_tokens) for each in answers] == [
        ("Two words", usage.input_tokens, usage.output_tokens)
    ]


def test_an_async_stream_is_counted():
    answers = []

    async def main(url):
        guard = middleware(Hooks([plugin("count", post_model_call=lambda event: answers.append(event.text))]))
        client = anthropic.AsyncAnthropic(api_key="scripted", base_url=url, middleware=[guard])
        async with client, client.messages.stream(**request()) as stream:
            return await stream.get_final_text()

    with ScriptedModel(["Two words"]).serve() as url:
        assert [asyncio.run(main(url))] == answers == ["Two words"]


def test_a_stream_that_breaks_lets_nothing_out():
    seen = []
    client = guarded(ScriptedModel([{"text": "a SECRET", "fault": "overloaded"}]), Mask)
    with pytest.raises(anthropic.APIError), client.messages.stream(**request()) as stream:
        seen.extend(stream.text_stream)
    assert "".join(seen) == "a [hidden]"


def test_prompts_in_a_history_from_elsewhere_are_rewritten_too():
    model, policy = ScriptedModel(), Policy()
    guarded(model, Mask, policy).messages.create(**request("old SECRET", "Yes?", "new SECRET"))
    assert model.requests[0]["messages"] == request("old [hidden]", "Yes?", "new [hidden]")["messages"]
    assert [event.source for event in policy.seen("UserPromptSubmit")] == ["history", "user"]


def test_an_earlier_prompt_that_is_now_rejected_is_left_out():
    model, shown = ScriptedModel(), []
    rule = plugin("rule", rewrite_prompt=lambda event: Block("no") if event.prompt == "bad" else None)
    guarded(model, rule, notify=shown.append).messages.create(**request("one", "Yes?", "bad", "So?", "new"))
    assert [each["content"] for each in model.requests[0]["messages"]] == ["one", "Yes?", "So?", "new"]
    assert "kept from the model" in shown[-1]


def test_an_answer_that_later_middleware_has_parsed_is_masked():
    def peek(request, call_next):
        response = call_next(request)
        response.parse()
        return response

    client = guarded(ScriptedModel(["a SECRET"]), Mask).with_middleware(peek)
    assert client.messages.create(**request()).content[0].text == "a [hidden]"


def test_later_middleware_cannot_hand_over_an_answer_unread():
    client = guarded(ScriptedModel(), Mask).with_middleware(lambda given, call_next: call_next(given).parse())
    with pytest.raises(TenterhookError, match="later middleware answered with a Message"):
        client.messages.create(**request())


def test_a_retried_request_is_one_prompt():
    model, policy = ScriptedModel([{"status": 500, "headers": {"retry-after-ms": "1"}}]), Policy()
    guarded(model, policy).with_options(max_retries=1).messages.create(**request())
    assert len(model.requests) == 2 and len(policy.seen("UserPromptSubmit")) == 1


def test_a_refused_model_call_names_the_plugin_and_spends_nothing():
    model = ScriptedModel()
    with pytest.raises(StoppedError) as stopped:
        guarded(model, Mask(limit=0)).messages.create(**request())
    assert (stopped.value.plugin, stopped.value.reason, model.requests) == ("Mask", "too dear", [])


@pytest.mark.parametrize("metadata", [{"tenant": "acme"}, lambda context: {"tenant": "acme"}])
def test_metadata_reaches_every_event(metadata):
    policy = Policy()
    guarded(ScriptedModel(), Mask, policy, metadata=metadata).messages.create(**request())
    assert [event.metadata for event in policy.events] == [{"tenant": "acme"}] * 4


@pytest.mark.parametrize("metadata", ["acme", lambda context: ["acme"], {1: "acme"}])
def test_metadata_that_is_no_dict_is_refused(metadata):
    with pytest.raises(TenterhookError, match="metadata= is a dict"):
        guarded(ScriptedModel(), metadata=metadata).messages.create(**request())


def test_a_prompt_before_a_begun_answer_is_judged():
    with pytest.raises(StoppedError, match="you said FORBIDDEN"):
        guarded(ScriptedModel(), Policy).messages.create(**request("FORBIDDEN", "Certainly:"))
