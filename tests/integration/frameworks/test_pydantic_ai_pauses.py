"""A paused Pydantic AI call that another process takes up."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import SecretStr
from pydantic_ai import (
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    ModelRetry,
    ToolDefinition,
    ToolReturn,
    capabilities,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter

from tenterhook import data_dir, hookimpl
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.pydantic_app import PAUSING, pydantic_app  # noqa: F401
from tests.support.adapters import call, calls
from tests.support.plugins import raises

ID = "toolu_scripted0001"
YES, NO = (DeferredToolResults(approvals={ID: answer}) for answer in (True, False))


class Refunds:
    """Lowers a refund to a limit that only its state knows, and asks."""

    @hookimpl
    def user_prompt_submit(self, event):
        with event.state() as state:
            state["limit"] = 150

    @hookimpl
    def rewrite_input(self, event):
        with event.state() as state:
            amount = min(int(event.tool_input["command"]), state.get("limit", 10_000))
        return {**event.tool_input, "command": str(amount)}

    @hookimpl
    def pre_tool_use(self, event):
        event.ask("a refund")
        return "never that much" if int(event.tool_input["command"]) > 9000 else None


def pause(app, reply=None, **options):
    app.hooks.register(Refunds)
    requests = app.build(reply or call("5000"), **options).run(output_type=PAUSING)
    assert requests.approvals[0].args["cmd"] == "150"
    return ModelMessagesTypeAdapter.validate_json(app.last.all_messages_json())


@pytest.fixture
def move(monkeypatch, home):
    return lambda name: monkeypatch.setenv("XDG_STATE_HOME", str(home / name))


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_only_what_was_shown_runs_without_a_shared_disk(app, move, keeps_metadata):
    history = pause(app)
    move("other")
    assert (
        app.resume(YES, history if keeps_metadata else [replace(m, metadata=None) for m in history]) == "done"
    )
    assert app.ran == ["150"] and app.policy.verdicts == [("150", "allow")]


def test_a_refusal_there_reaches_observers(app, move):
    history = pause(app)
    move("other")
    app.resume(NO, history)
    assert not app.ran and app.policy.verdicts == [("150", "block")]


def test_the_model_never_reads_what_a_rewrite_put_in(app):
    app.resume(YES, pause(app))
    assert app.model.requests[-1]["messages"][1]["content"][0]["input"] == {"cmd": "5000"}


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_forged_history_does_not_pass_the_gates(app, move, is_shared):
    history = pause(app)
    mark = history[-1].metadata["tenterhook"][ID]
    history[-1].parts[0].args = mark["args"] = mark["shown"] = {"cmd": "9999"}
    if not is_shared:
        move("other")
    output = app.resume(YES, history)
    assert not app.ran
    assert output.approvals[0].args == {"cmd": "150"} if is_shared else "never that much" in app.result


def test_an_approved_call_meets_the_gates_as_they_are_now(app):
    history = pause(app)
    app.hooks.register(hookimpl(specname="pre_tool_use")(lambda event: "the tenant is frozen"), "freeze")
    app.resume(YES, history)
    assert not app.ran and "frozen" in app.result and app.policy.verdicts == [("150", "block")]


def test_a_call_that_the_second_release_paused_resumes(app):
    history = pause(app)
    mark = {"args": {"cmd": "5000"}, "digest": "0" * 64, "plugin": "Refunds", "reason": "a refund"}
    history[-1].metadata = {"tenterhook": {ID: mark}}
    app.resume(YES, history)
    assert app.ran == ["150"] and app.policy.verdicts == [("150", "allow")]


def test_a_supplied_result_is_redacted_although_another_call_pauses_again(app):
    requests = app.build(calls("ls", "ASK"), body=raises(CallDeferred())).run(output_type=PAUSING)
    results = {requests.calls[0].tool_call_id: "a SECRET"}
    assert app.resume(requests.build_results(calls=results, approve_all=True)).calls
    history = app.last.all_messages_json().decode()
    assert "a [hidden]" in history and "SECRET" not in history


def test_a_replayed_approval_meets_the_gates(app):
    history = pause(app)
    app.resume(YES, history)
    app.hooks.register(hookimpl(specname="pre_tool_use")(lambda event: "once only"), "once")
    app.build().resume(YES, history)
    assert app.ran == ["150"] and "once only" in app.result


def test_a_stored_verdict_yields_to_what_another_process_showed_later(app, move):
    move("first")
    history = pause(app)
    move("second")
    with app.hooks.state(app.last.conversation_id, "Refunds") as state:
        state["limit"] = 100
    assert app.resume(YES, history).approvals[0].args == {"cmd": "100"} and not app.ran
    move("first")
    app.resume(YES)
    assert app.ran == ["100"]


def test_a_secret_argument_survives_the_pause(app, move):
    def tool(cmd: str, token: SecretStr):
        app.ran.append((cmd, token.get_secret_value()))

    history = pause(app, {"tool": "run_shell", "input": {"cmd": "5000", "token": "t"}}, tool=tool)
    move("other")
    app.resume(YES, history)
    assert app.ran == [("150", "t")]


def test_a_store_that_fails_is_reported_and_the_call_still_resumes(app, caplog):
    requests = app.build(call("ASK")).run(output_type=PAUSING)
    shutil.rmtree(data_dir())
    Path(data_dir()).touch()
    app.resume(requests.build_results(approve_all=True))
    assert app.ran == ["ASK"] and "Paused calls could not be read" in caplog.text


def test_a_call_that_the_first_release_paused_resumes(app):
    history = pause(app)
    history[-1].metadata, history[-1].parts[0].args = None, {"cmd": "5000"}
    outcome = {"decision": "ask", "reason": "a refund", "plugin": "Refunds", "halt": False, "answer": None}
    outcome |= {"tool_name": "Bash", "tool_input": {"command": "140"}, "output": None, "tool_response": None}
    stored = {
        "name": "run_shell",
        "arguments": {"cmd": "5000"},
        "version": 1,
        "outcome": {**outcome, "notes": []},
    }
    [file] = Path(data_dir()).rglob("paused_calls*.json")
    file.write_text(json.dumps({"version": 1, "data": {"continued": False, "calls": {ID: stored}}}))
    app.resume(YES, history)
    assert app.ran == ["140"]


@pytest.mark.parametrize(
    "result",
    ["a SECRET", {"rows": ["a SECRET"]}, ModelRetry("a SECRET"), ToolReturn("ok", content="a SECRET")],
    ids=repr,
)
def test_a_result_that_the_app_supplies_is_redacted(app, result):
    requests = app.build(call("ls"), body=raises(CallDeferred())).run(output_type=PAUSING)
    assert isinstance(requests, DeferredToolRequests)
    app.resume(requests.build_results(calls={ID: result}))
    received = text_in(app.model.requests)
    assert "a [hidden]" in received and "SECRET" not in received


def test_the_result_of_an_external_tool_is_redacted(app):
    def handle(ctx, requests):
        return requests.build_results(calls={ID: "a SECRET"})

    app.build({"tool": "outside"}, others=[capabilities.HandleDeferredToolCalls(handle)])
    app.run(toolsets=[ExternalToolset([ToolDefinition(name="outside")])], output_type=PAUSING)
    assert "a [hidden]" in app.result


@pytest.mark.parametrize("way", ["run_stream", "run_stream_events"])
def test_a_streamed_run_shows_what_will_run(app, move, way):
    async def stream():
        async with getattr(app.agent, way)("Go.", output_type=PAUSING) as started:
            if way == "run_stream":
                return await started.get_output(), started.all_messages()
            events = [event async for event in started]
        shown = [event.requests for event in events if hasattr(event, "requests")]
        assert [requests.approvals[0].args for requests in shown] == [{"cmd": "150"}]
        return events[-1].result.output, events[-1].result.all_messages()

    app.hooks.register(Refunds)
    app.build(call("5000"))
    requests, history = app.stack.loop.run(stream())
    assert requests.approvals[0].args == {"cmd": "150"}
    move("other")
    app.resume(YES, history)
    assert app.ran == ["150"]
