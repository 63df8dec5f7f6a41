"""The hooks around prompts and the model's replies, and the person's words at a question."""

import json
from pathlib import Path

import pytest

from tenterhook import hookimpl
from tenterhook.agent._loop import approve_all
from tests.support.agent import Chat, bash, blocks, call, run
from tests.support.plugins import plugin, raises

EMAIL = "ann@example.com"
masks_prompts = plugin("mask", rewrite_prompt=lambda event: event.prompt.replace(EMAIL, "[email]"))
masks_answers = plugin("mask", rewrite_answer=lambda event: event.text.replace(EMAIL, "[email]"))
asks = plugin("gate", pre_tool_use=lambda event: event.ask("sure?"))


def saved(chat):
    return Path(chat.events()[0].transcript_path).read_text()


def test_only_the_rewritten_prompt_is_sent_or_saved():
    with Chat([], [masks_prompts]) as chat:
        chat.run(f"write to {EMAIL}")
    assert blocks(chat.model.requests[0])[0]["text"] == "write to [email]"
    assert EMAIL not in saved(chat)


def test_pre_model_call_ends_the_run_before_anything_is_spent():
    budget = iter([None, "No more.", None])
    with Chat(
        [bash("true")], [plugin("budget", pre_model_call=lambda event: next(budget))], model="m"
    ) as chat:
        assert chat.run().reason == "budget ended the run: No more."
        assert len(chat.model.requests) == 1
        assert chat.run("again").finished
    assert {event.model for event in chat.events("PreModelCall")} == {"m"}


def test_a_broken_pre_model_call_spends_nothing():
    chat = run([], [plugin("budget", pre_model_call=raises(OSError()))])
    assert not chat.result.finished and not chat.model.requests


def test_context_before_a_model_call_goes_with_that_call():
    chat = run([], [plugin("clock", pre_model_call=lambda event: event.add_context("It is noon."))])
    assert [block["text"] for block in blocks(chat.model.requests[0])] == ["go", "It is noon."]


def test_nothing_that_is_masked_reaches_events_the_transcript_or_the_model():
    events = []
    replies = [
        {"thinking": f"It is {EMAIL}.", "text": f"Asking {EMAIL} now.", **bash("true")},
        f"To {EMAIL}.",
    ]
    chat = run(replies, [masks_answers], on_event=events.append)
    assert chat.result.text == chat.events("Stop")[0].last_assistant_message == "To [email]."
    assert [event["text"] for event in events if event["type"] == "text"] == [
        "Asking [email] now.",
        "To [email].",
    ]
    assert EMAIL not in json.dumps(events) + saved(chat)
    thinking, text, _ = chat.model.requests[1]["messages"][1]["content"]
    assert (thinking["thinking"], text["text"]) == (f"It is {EMAIL}.", "Asking [email] now.")
    assert run([], [masks_answers], resume=chat.agent.session_id).result.finished


def test_a_broken_rewriter_withholds_the_answer():
    events = []
    chat = run([EMAIL], [plugin("mask", rewrite_answer=raises(ValueError(EMAIL)))], on_event=events.append)
    assert "withheld" in chat.result.text
    assert EMAIL not in json.dumps([events, chat.notes, chat.result.text])


def test_without_a_rewriter_the_reply_streams_and_is_counted():
    order = []
    counter = plugin("count", post_model_call=lambda event: order.append({"type": "hook", "event": event}))
    run(["Two words"], [counter], on_event=order.append)
    *pieces, hook, usage = [each for each in order if each["type"] in ("text", "hook", "usage")]
    assert "".join(piece["text"] for piece in pieces) == hook["event"].text == "Two words"
    assert hook["event"].input_tokens == usage["input_tokens"] > 0
    assert hook["event"].output_tokens == usage["output_tokens"] > 0


def test_model_events_fire_only_for_plugins_that_take_them_and_all_carry_metadata():
    chat = run([bash("true")], metadata={"tenant": "acme"})
    assert not chat.events("PreModelCall") + chat.events("PostModelCall")
    assert [event.metadata for event in chat.events()] == [{"tenant": "acme"}] * 6


def test_the_persons_words_refuse_the_call_and_reach_the_model_as_a_prompt_would(project):
    chat = run([bash("touch ran")], [asks, masks_prompts], ask=lambda outcome: f"no, ask {EMAIL}")
    assert chat.outputs == ["Permission denied by user\n\nThe user said: no, ask [email]"]
    assert not (project / "ran").exists()


def test_words_that_a_hook_rejects_are_left_out():
    censor = plugin("censor", user_prompt_submit=lambda event: "Rude." if "darn" in event.prompt else None)
    chat = run([bash("true")], [asks, censor], ask=lambda outcome: "darn it")
    assert chat.outputs == ["Permission denied by user"] and "Rude." in chat.notes[-1]


@pytest.mark.parametrize(("ask", "count"), [(lambda outcome: True, 1), (approve_all, 0), (None, 0)])
def test_a_notification_fires_only_if_someone_is_asked(ask, count):
    chat = run([bash("true")], [asks, plugin("bell", notification=lambda event: None)], ask=ask)
    assert [event.notification_type for event in chat.events("Notification")] == ["permission_prompt"] * count


def test_a_tools_image_is_not_text():
    def snapshot() -> list:
        """Take a picture."""
        return [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}]

    @hookimpl
    def agent_tools():
        return [snapshot]

    chat = run([call("snapshot")], [agent_tools])
    assert chat.outputs == ["[The result is media, which is not shown.]"]
    assert chat.events("PostToolUse")[0].output == ""
