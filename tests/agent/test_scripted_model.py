import anthropic
import pytest

from tenterhook.testing import ScriptedModel

HELLO = {"role": "user", "content": "hello"}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "T", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "ok"}
TOOL = {"name": "T", "input_schema": {"type": "object"}}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def create(client, *messages, **more):
    return client.messages.create(model="m", max_tokens=9, messages=list(messages), **more)


def stream(client):
    with client.messages.stream(model="m", max_tokens=9, messages=[HELLO]) as reply:
        return reply.get_final_message()


@pytest.fixture(params=["in process", "loopback"])
def connect(request):
    def connect(model):
        if request.param == "in process":
            return model.client()
        server = model.serve()
        request.addfinalizer(lambda: server.__exit__(None, None, None))
        return anthropic.Anthropic(api_key="dummy", base_url=server.__enter__(), max_retries=0)

    return connect


def test_replies_come_in_order_streamed_or_not(connect):
    turn = {"thinking": "Hm.", "text": " Two  words\n", "tool": "T", "input": {"x": "é"}}
    model = ScriptedModel([turn, turn])
    client = connect(model)
    for message in stream(client), create(client, HELLO):
        thinking, text, call = message.content
        assert (thinking.thinking, text.text, call.input) == ("Hm.", " Two  words\n", {"x": "é"})
        assert message.stop_reason == "tool_use"
    assert stream(client).content[0].text == "done"
    assert [request["messages"] for request in model.requests] == [[HELLO]] * 3


def test_faults_reach_the_sdk_as_real_ones_do(connect):
    faults = ["cut", "overloaded", "bad_json", "eof", "late_eof"]
    client = connect(ScriptedModel({"tool": "T", "fault": fault} for fault in faults))
    for error in anthropic.APIConnectionError, anthropic.APIStatusError, ValueError:
        with pytest.raises(error):
            stream(client)
    assert stream(client).stop_reason is None
    assert stream(client).stop_reason == "tool_use"


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([HELLO, CALL], "got tool_result ids"),
        ([HELLO, CALL, HELLO], "got tool_result ids"),
        ([HELLO, CALL, user(RESULT, RESULT)], "got tool_result ids"),
        ([HELLO, CALL, user({"type": "text", "text": "x"}, RESULT)], "must come first"),
        ([HELLO, CALL, user({**RESULT, "content": "", "is_error": True})], "an error result needs"),
        ([HELLO, {"role": "assistant", "content": []}, HELLO], "non-empty"),
        ([user({"type": "text", "text": " "})], "non-whitespace"),
    ],
)
def test_a_request_that_the_api_would_refuse_is_refused(messages, complaint):
    with pytest.raises(anthropic.BadRequestError, match=complaint):
        create(ScriptedModel().client(), *messages)


def test_history_is_append_only():
    client = ScriptedModel().client()
    create(client, HELLO, CALL, user(RESULT))
    with pytest.raises(anthropic.BadRequestError, match="append-only"):
        create(client, HELLO, CALL, user({**RESULT, "content": "changed"}))


def test_continuing_a_thread_names_the_remedy():
    thread = {"type": "continue", "previous_message_id": "msg_1"}
    with pytest.raises(anthropic.BadRequestError, match="thread=False"):
        create(ScriptedModel(strict=False).client(), user(RESULT), extra_body={"thread": thread})


def test_thinking_is_bound_to_the_tools():
    client = ScriptedModel([{"thinking": "Hm.", "text": "hi"}]).client()
    reply = create(client, HELLO).to_param()
    with pytest.raises(anthropic.BadRequestError, match="changed under a thinking block"):
        create(client, HELLO, reply, HELLO, tools=[TOOL])


def test_side_requests_and_routes_take_no_main_reply():
    client = ScriptedModel(["main"], routes={"sub": ["routed"]}, strict=False).client()
    assert create(client, HELLO).content[0].text == "ok"
    assert create(client, {"role": "user", "content": "a subtask"}, tools=[TOOL]).content[0].text == "routed"
    assert create(client, HELLO, tools=[TOOL]).content[0].text == "main"


def test_a_misspelt_script_is_named():
    with pytest.raises(anthropic.BadRequestError, match="txt"):
        create(ScriptedModel([{"txt": "hi"}]).client(), HELLO)
