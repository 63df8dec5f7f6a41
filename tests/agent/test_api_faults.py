import itertools
from types import SimpleNamespace

import pytest

from tenterhook import Hooks, TenterhookError, hookimpl
from tenterhook.agent import Agent, _model
from tenterhook.testing import ScriptedModel, _api
from tests.support.agent import Chat, bash, blocks, call, run


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(_model, "time", SimpleNamespace(sleep=waits.append))
    return waits


def test_retry_after_is_obeyed_and_shown(waits):
    chat = run([{"status": 429, "error": "Slow down", "headers": {"retry-after": "1"}}, "hi"])
    assert (chat.result.text, waits) == ("hi", [1])
    assert chat.notes == ["The API answered 429 (Slow down). Retry 1 of 5 in 1 s."]


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_lasting_failure_backs_off_then_gives_up_and_keeps_the_history(status, waits):
    with Chat([{"status": status}] * 6 + ["back"]) as chat:
        assert str(status) in chat.run("first").reason
        assert waits == [0.5, 1, 2, 4, 8]
        assert chat.run("second").text == "back"
    assert [block["text"] for block in blocks(chat.model.requests[-1])] == ["first", "second"]


def test_a_very_long_retry_after_is_reported_not_slept(waits):
    chat = run([{"status": 429, "headers": {"retry-after": "3600"}}])
    assert "3600 s" in chat.result.reason
    assert (waits, len(chat.model.requests)) == ([], 1)


@pytest.mark.parametrize("header", ["soon", "nan", "-5"])
def test_a_senseless_retry_after_falls_back_to_the_backoff(header, waits):
    assert run([{"status": 429, "headers": {"retry-after": header}}]).result.finished
    assert waits == [0.5]


@pytest.mark.parametrize(
    ("turn", "remedy"),
    [
        ({"status": 401, "error": "invalid key"}, "ANTHROPIC_API_KEY"),
        ({"status": 400, "error": "prompt is too long"}, "new session"),
        ({"status": 404, "error": "model: nope"}, "--model"),
        ({"status": 500, "error": "final", "headers": {"x-should-retry": "false"}}, "500"),
    ],
)
def test_a_hopeless_request_gets_one_line_and_no_retry(turn, remedy):
    chat = run([turn])
    assert turn["error"] in chat.result.reason
    assert remedy in chat.result.reason
    assert "\n" not in chat.result.reason
    assert len(chat.model.requests) == 1


@pytest.mark.parametrize("fault", ["cut", "overloaded", "eof", "bad_json"])
def test_a_broken_stream_is_discarded_and_retried(fault, project):
    with Chat([{"text": "Two words", **bash("touch ran"), "fault": fault}, "whole"]) as chat:
        assert chat.run().text == "whole"
        chat.run("again")
    assert [block["text"] for block in blocks(chat.model.requests[-1])] == ["go", "whole", "again"]
    assert "Retry 1 of 5" in chat.notes[0]
    assert not (project / "ran").exists()


@pytest.mark.parametrize("fault", ["late_cut", "late_eof"])
def test_a_stream_that_breaks_after_its_stop_reason_is_accepted(fault):
    chat = run([{"text": "whole", "fault": fault}])
    assert (chat.result.text, len(chat.model.requests), chat.notes) == ("whole", 1, [])


def test_half_a_call_is_not_run_even_if_the_reply_claims_to_be_whole(monkeypatch, project):
    streamed = _api.streamed

    def drop_the_end(message, fault):
        response = streamed(message, fault)
        return response._replace(
            chunks=[chunk.replace(b', \\"timeout\\": 9000}', b"") for chunk in response.chunks]
        )

    monkeypatch.setattr("tenterhook.testing._model.streamed", drop_the_end)
    chat = run([bash("touch ran", timeout=9000)])
    assert "malformed" in chat.notes[0]
    assert not (project / "ran").exists()


@pytest.mark.parametrize("body", [b"", b"<html>a proxy's page</html>", b"event: message_start\ndata: {}\n\n"])
def test_a_server_that_talks_nonsense_is_given_up_on(body, monkeypatch):
    monkeypatch.setattr("tenterhook.testing._model.streamed", lambda *_: _api.Response(200, {}, [body]))
    assert "Gave up after 5 retries" in run([]).result.reason


@pytest.mark.parametrize(
    "turn",
    [
        {"text": "I will call a tool", "stop_reason": "tool_use"},
        {"content": [{"type": "tool_use", "id": "same", "name": "Glob", "input": {"pattern": "*"}}] * 2},
        {"tool": "Bash", "input": ["ls"]},
    ],
)
def test_a_malformed_reply_is_retried_within_bounds(turn):
    chat = run(itertools.repeat(turn))
    assert not chat.result.finished
    assert [len(request["messages"]) for request in chat.model.requests] == [1] * 6


def test_calls_cut_off_by_max_tokens_never_run_and_the_loop_gives_up(project):
    (project / "a").write_text("kept")
    replies = [call("Write", file_path="a"), call("Write", file_path="a", content="half")] * 2
    with Chat({**reply, "stop_reason": "max_tokens"} for reply in replies) as chat:
        assert "max_tokens" in chat.run().reason
        assert len(chat.model.requests) == 4
        assert chat.run("carry on").finished
    assert (project / "a").read_text() == "kept"
    assert chat.errors == [True] * 4
    assert "smaller steps" in chat.outputs[1]


def test_a_paused_turn_is_resent_with_nothing_added():
    chat = run([{"text": "One, ", "stop_reason": "pause_turn"}, "two."])
    assert chat.result.text == "One, two."
    assert [message["role"] for message in chat.model.requests[1]["messages"]] == ["user", "assistant"]


def test_endless_pausing_ends():
    chat = run(itertools.repeat({"text": "wait", "stop_reason": "pause_turn"}))
    assert "pausing" in chat.result.reason
    assert len(chat.model.requests) == 4


def test_a_refusal_is_explained_discarded_and_not_pushed_on():
    @hookimpl
    def stop():
        return "go on"

    details = {"type": "refusal", "explanation": "Against policy."}
    refusal = {"text": "Part", "stop_reason": "refusal", "stop_details": details}
    with Chat([refusal, refusal], [stop]) as chat:
        result = chat.run()
        chat.run("again")
    assert (result.text, result.reason) == ("", "The model refused to go on. Against policy.")
    assert [block["text"] for block in blocks(chat.model.requests[-1])] == ["go", "again"]


@pytest.mark.parametrize(
    "reason", ["model_context_window_exceeded", "schema_enforcement_failed", "end_turn", "something_new"]
)
def test_calls_run_only_when_the_stop_reason_is_tool_use(reason, project):
    with Chat([{**bash("touch ran"), "stop_reason": reason}]) as chat:
        assert not chat.run().finished
        assert chat.run("again").finished
    assert not (project / "ran").exists()


def test_a_cut_off_answer_is_not_finished():
    result = run([{"text": "Half", "stop_reason": "max_tokens"}]).result
    assert (result.text, result.finished) == ("Half", False)


@pytest.mark.parametrize("empty", [{"content": []}, {"text": " \n"}, {"thinking": "Hm."}])
def test_an_empty_reply_is_not_stored(empty):
    with Chat([empty, "hi"]) as chat:
        assert chat.run().text == ""
        assert chat.run("again").text == "hi"
    assert {message["role"] for message in chat.model.requests[-1]["messages"]} == {"user"}


def test_thinking_is_replayed_unchanged_and_caching_is_on():
    thoughts = [
        {"type": "thinking", "thinking": "Hm. ", "signature": "sig"},
        {"type": "redacted_thinking", "data": "opaque"},
    ]
    request = run([{"content": thoughts, **bash("true")}]).model.requests[1]
    assert request["messages"][1]["content"][:2] == thoughts
    assert request["cache_control"] == {"type": "ephemeral"}


def test_the_model_comes_from_the_argument_then_the_environment_then_config(project, monkeypatch):
    def model_used(**options):
        model = ScriptedModel()
        with Agent(Hooks.load(project / "own.toml"), client=model.client(), **options) as agent:
            agent.run("hi")
        return model.requests[0]["model"]

    (project / "own.toml").write_text('disable = ["permissions"]\n[agent]\nmodel = "from-config"')
    assert model_used() == "from-config"
    monkeypatch.setenv("ANTHROPIC_MODEL", "from-environment")
    assert model_used() == "from-environment"
    assert model_used(model="from-argument") == "from-argument"


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({}, "(?s)tenterhook demo.*tenterhook install"),
        ({"ANTHROPIC_API_KEY": ""}, "export ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "dum\nmy-secret"}, "line break"),
        ({"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": "localhost:8080"}, "http://"),
    ],
)
def test_a_missing_or_broken_setup_says_how_to_get_going(variables, advice, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(TenterhookError, match=advice) as caught:
        Agent(Hooks([]))
    assert "secret" not in str(caught.value)
