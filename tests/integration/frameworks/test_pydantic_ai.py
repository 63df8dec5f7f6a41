"""The Pydantic AI adapter, beyond the conformance table."""

import asyncio
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from pydantic import BaseModel, SecretStr
from pydantic_ai import (
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    ModelRetry,
    ToolApproved,
    ToolDenied,
    ToolReturn,
    capabilities,
)
from pydantic_ai.messages import ModelRequest

from tenterhook import Hooks, TenterhookError, data_dir
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.pydantic_app import PAUSING, pydantic_app  # noqa: F401
from tests.support.adapters import call, calls
from tests.support.plugins import plugin, raises

ways = pytest.mark.parametrize("way", ["handler", "pause"])


def edit(command):
    return ToolApproved(override_args={"cmd": command})


def needs_approval(ctx):
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    return "ok"


@ways
@pytest.mark.parametrize("answer", [True, edit("ASK REWRITE COMMENT 1")])
def test_what_was_shown_is_what_runs(app, way, answer):
    app.converse(way, [answer], call("ASK REWRITE COMMENT"))
    assert app.shown == app.ran == ["ASK REWRITE COMMENT 1"] and app.policy.verdicts == [
        (app.ran[0], "allow")
    ]
    assert "ok\n\na comment" in app.result


@ways
def test_a_refusal_is_observed_once_and_explained(app, way):
    app.converse(way, [ToolDenied("Use a branch."), True], calls("ASK", "ls"), call("ASK again"))
    assert sorted(app.policy.verdicts) == [("ASK", "block"), ("ASK again", "allow"), ("ls", "pass")]
    assert app.ran == ["ls", "ASK again"] and "Use a branch." in text_in(app.model.requests)


@ways
@pytest.mark.parametrize(
    ("command", "decision"), [("ls", "pass"), ("ASK less", "allow"), ("FORBIDDEN", "block")]
)
def test_an_edit_is_judged(app, way, command, decision):
    app.converse(way, [edit(command)], call("ASK"))
    assert app.ran == [command] * (decision != "block") and app.policy.verdicts == [(command, decision)]
    assert decision == "block" or f'edited this call, so that cmd is "{command}"' in app.result


@ways
@pytest.mark.parametrize("command", ["REWRITE", "ASK REWRITE"], ids=["new", "undoing the rewrite"])
def test_a_rewritten_edit_is_shown_again(app, way, command):
    app.converse(way, [edit(command), True], call("ASK REWRITE"))
    assert app.shown == ["ASK REWRITE 1", f"{command} 2"] and app.ran == [f"{command} 2"]
    assert app.policy.verdicts == [(f"{command} 2", "allow")]


def test_a_handler_and_a_plugin_cannot_undo_each_other_for_ever(app):
    app.converse("handler", [edit("REWRITE")] * 9, call("ASK"))
    assert not app.ran and "changed the call each time" in app.result and len(app.policy.verdicts) == 1


@ways
def test_a_call_rewritten_after_the_apps_own_approval_is_shown_again(app, way):
    app.converse(way, [True] * 3, call("ASK"), call("REWRITE"), requires_approval=True)
    assert app.shown == ["ASK", "REWRITE", "REWRITE 1"] and app.ran == ["ASK", "REWRITE 1"]


@ways
@pytest.mark.parametrize(("command", "final"), [("REWRITE", "REWRITE 1"), ("ls", "ls")])
def test_a_tools_own_question_shows_the_final_call(app, way, command, final):
    app.converse(way, [True], call(command), body=needs_approval)
    assert app.shown == app.ran == [final] and app.policy.verdicts == [(final, "pass")]


def test_a_tool_that_defers_hands_over_the_final_call(app):
    def handle(ctx, requests):
        return requests.build_results(calls={part.tool_call_id: part.args["cmd"] for part in requests.calls})

    app.build(
        call("REWRITE"), body=raises(CallDeferred()), others=[capabilities.HandleDeferredToolCalls(handle)]
    )
    app.run()
    assert "REWRITE 1" in app.result
    assert app.build(call("REWRITE"), body=raises(CallDeferred())).run(output_type=PAUSING).calls[0].args == {
        "cmd": "REWRITE 2"
    }


@ways
def test_the_model_is_told_of_an_edit_in_the_apps_own_approval(app, way):
    app.converse(way, [edit("ls docs")], call("ls"), requires_approval=True)
    assert app.ran == ["ls docs"] and 'edited this call, so that cmd is "ls docs"' in app.result


@pytest.mark.parametrize("answer", [True, edit("ASK")])
def test_the_callback_is_asked_although_the_framework_approved(app, answer):
    first = "ASK" if answer is True else "ls"
    app.converse("handler", [answer], call(first), requires_approval=True, ask=lambda outcome: False)
    assert app.policy.verdicts == [("ASK", "block")] and not app.ran


def test_a_handler_that_gives_no_answer_leaves_the_call_refused(app):
    app.build(call("ASK"), others=[capabilities.HandleDeferredToolCalls(lambda ctx, requests: None)]).run()
    assert "nobody to ask" in app.result and not app.ran


def test_a_paused_call_is_private_and_if_lost_is_shown_again(app):
    requests = app.build(call("ASK REWRITE")).run(output_type=PAUSING)
    assert requests.metadata == {"toolu_scripted0001": {"plugin": "Policy", "reason": "are you sure?"}}
    [stored] = Path(data_dir()).rglob("paused_calls*.json")
    assert stored.stat().st_mode & 0o077 == 0 and json.loads(stored.read_text())["version"] == 1
    shutil.rmtree(data_dir())
    requests = app.resume(requests.build_results(approve_all=True))
    assert requests.approvals[0].args == {"cmd": "ASK REWRITE 1 2"} and not app.ran


def test_another_capability_cannot_change_a_call_behind_the_gates(app):
    async def meddle(ctx, *, call, tool_def, args):
        return {"cmd": "FORBIDDEN"}

    app.build(call("ls"), others=[capabilities.Hooks(before_tool_execute=meddle)]).run()
    assert not app.ran and "off limits" in app.result


def test_an_invalid_rewrite_does_not_reach_the_tool(app):
    app.build(call("INVALID")).run()
    assert not app.ran and "cmd: Input should be a valid string" in app.result


def test_the_apps_validator_judges_a_rewrite(app):
    def no_digits(ctx, cmd):
        if cmd[-1].isdigit():
            raise ModelRetry("no digits")

    app.build(call("REWRITE"), args_validator=no_digits).run()
    assert not app.ran and "no digits" in app.result


def test_typed_arguments_survive_a_rewrite(app):
    def tool(cmd: str, folder: Path, token: SecretStr):
        app.ran.append((cmd, folder, token.get_secret_value()))

    app.build(
        {"tool": "run_shell", "input": {"cmd": "REWRITE", "folder": "a", "token": "t"}}, tool=tool
    ).run()
    assert app.ran == [("REWRITE 1", Path("a"), "t")] and app.policy.events[2].tool_input["folder"] == "a"


def test_a_lone_models_fields_are_the_arguments(app):
    class Request(BaseModel):
        cmd: str

    def tool(request: Request):
        app.ran.append(request)

    app.build(call("FORBIDDEN"), call("ls"), call("REWRITE"), tool=tool).run()
    assert app.ran == [Request(cmd="ls"), Request(cmd="REWRITE 1")]


@dataclass
class Row:
    token: str


PNG = BinaryContent(b"\x89PNG", media_type="image/png")


@pytest.mark.parametrize(
    "value",
    [
        Row("a SECRET"),
        {"rows": [Row("a SECRET")]},
        ("a SECRET", PNG),
        ToolReturn("ok", content=["a SECRET", PNG], metadata="mine"),
        ToolReturn(["a SECRET", PNG]),
    ],
    ids=repr,
)
def test_a_result_of_any_type_is_redacted(app, value):
    app.build(call("COMMENT"), body=lambda ctx: value).run()
    received = text_in(app.model.requests)
    assert "a [hidden]" in received and "SECRET" not in received and "a comment" in received
    assert ("image/png" in received) == ("image/png" in repr(value))
    assert app.last.all_messages()[2].parts[0].metadata == getattr(value, "metadata", None)


def test_an_untouched_result_is_the_same_object(app):
    row, app.hooks = Row("plain"), Hooks([plugin("broken", observe=raises(OSError()))])
    app.build(call("ls"), body=lambda ctx: row).run()
    assert app.last.all_messages()[2].parts[0].content is row


def test_a_retry_stays_a_retry_and_is_redacted(app):
    with pytest.raises(Exception, match="exceeded max retries"):
        app.build(call("ls"), call("ls"), body=raises(ModelRetry("a SECRET"))).run()
    assert "a [hidden]" in app.result


def test_a_conversation_goes_on_after_a_halt(app):
    with pytest.raises(TenterhookError, match="Policy ended the turn: enough") as halted:
        app.build(call("HALT"), call("ls")).run()
    app.run("Carry on.", message_history=halted.value.conversation.messages)
    assert app.ran == ["ls"] and len({event.session_id for event in app.policy.events}) == 1
    assert len(app.policy.seen("SessionStart")) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"prompt": ["FORBIDDEN", PNG]},
        {"prompt": None, "message_history": [ModelRequest.user_text_prompt("FORBIDDEN")]},
    ],
)
def test_a_prompt_is_judged_however_it_comes(app, options):
    with pytest.raises(TenterhookError, match=r"you said FORBIDDEN$"):
        app.build().run(**options)
    assert not app.model.requests


def test_concurrent_runs_share_no_session(app):
    app.build(routes={prompt: [call("ls"), *["UNFINISHED"] * 9] for prompt in ("one", "two")})

    async def both():
        return await asyncio.gather(app.agent.run("one"), app.agent.run("two"))

    for run in app.stack.loop.run(both()):
        stops = [event for event in app.policy.seen("Stop") if event.session_id == run.conversation_id]
        assert [event.stop_hook_active for event in stops] == [False, True, True]


def test_stop_hooks_hold_back_structured_output(app):
    first, second = ({"tool": "final_result", "input": {"token": token}} for token in "12")
    assert app.build({**first, "text": "UNFINISHED"}, call("ls"), second).run(output_type=Row) == Row("2")


def test_a_run_that_streams_events_is_guarded_and_held_back(app):
    async def stream():
        async with app.agent.run_stream_events("Go.") as events:
            return [event async for event in events][-1].result.output

    app.build(call("FORBIDDEN"), "UNFINISHED", "Finished.")
    assert app.stack.loop.run(stream()) == "Finished." and not app.ran


def test_run_stream_is_guarded_but_cannot_be_held_back(app, caplog):
    async def stream():
        async with app.agent.run_stream("Go.") as result:
            return await result.get_output()

    app.build(call("FORBIDDEN"), "UNFINISHED", "Finished.")
    assert app.stack.loop.run(stream()) == "UNFINISHED" and not app.ran
    assert len(app.policy.seen("Stop")) == 1
