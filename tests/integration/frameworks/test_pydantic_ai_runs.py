"""Pydantic AI's output functions, error callbacks, prompts and answers."""

import json
import pickle

import pytest
from pydantic import BaseModel
from pydantic_ai import BinaryContent, FunctionToolset, ModelRetry, PromptedOutput, TextOutput, capabilities
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart

from tenterhook import Block, Hooks, TenterhookError
from tenterhook.adapters.pydantic_ai import StoppedError
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.pydantic_app import PAUSING, pydantic_app  # noqa: F401
from tests.support.adapters import Mask, call
from tests.support.plugins import plugin, raises


class Row(BaseModel):
    cmd: str


def final(**arguments):
    return {"tool": "final_result", "input": arguments}


def functions(ran):
    def lone(cmd: str):
        ran.append(cmd)
        return cmd

    def several(cmd: str, times: int = 1):
        return lone(cmd * times)

    def model(row: Row):
        return lone(row.cmd)

    for function in (lone, several, model):
        function.__name__ = "run_shell"
    return {"lone": lone, "several": several, "model": model}


@pytest.mark.parametrize("shape", ["lone", "several", "model"])
@pytest.mark.parametrize("mode", ["tool", "prompted"])
def test_an_output_function_is_judged_and_rewritten_as_a_call(app, shape, mode):
    function, commands = functions(app.ran)[shape], ("FORBIDDEN", "REWRITE")
    app.build(*(final(cmd=cmd) if mode == "tool" else json.dumps({"cmd": cmd}) for cmd in commands))
    assert app.run(output_type=function if mode == "tool" else PromptedOutput(function)) == "REWRITE 1"
    assert app.ran == ["REWRITE 1"] and "off limits" in text_in(app.model.requests)
    assert app.policy.verdicts == [("FORBIDDEN", "block"), ("REWRITE 1", "pass")]
    assert len(app.policy.seen("PostToolUse")) == 1


def test_one_of_several_output_functions_is_judged_by_its_name(app):
    replies = (
        json.dumps({"result": {"kind": "run_shell", "data": {"cmd": cmd}}}) for cmd in ("FORBIDDEN", "ls")
    )
    app.build(*replies).run(output_type=PromptedOutput([functions(app.ran)["lone"], Row]))
    assert app.ran == ["ls"]


def test_a_text_output_function_does_not_run_under_a_plugin_that_blocks_everything(app):
    def publish(text: str):
        app.ran.append(text)

    app.hooks = Hooks([plugin("wall", pre_tool_use=lambda event: Block("no", halt=True))])
    with pytest.raises(StoppedError, match="wall ended the turn: no"):
        app.build("Hello.").run(output_type=TextOutput(publish))
    assert not app.ran


def test_a_stream_does_not_call_an_output_function_with_a_refused_piece(app):
    async def stream():
        async with app.agent.run_stream("Go.", output_type=functions(app.ran)["lone"]) as result:
            return [output async for output in result.stream_output(debounce_by=None)]

    app.build(final(cmd="FORBIDDEN"))
    with pytest.raises(Exception, match=r"off limits|validation"):
        app.stack.loop.run(stream())
    assert "FORBIDDEN" not in app.ran
    app.build(final(cmd="ls"))
    assert app.stack.loop.run(stream())[-1] == "ls"


def test_an_output_functions_retry_is_redacted_and_its_question_asked(app):
    def run_shell(cmd: str):
        if cmd == "ls":
            raise ModelRetry("a SECRET")
        return cmd

    app.build(final(cmd="ls"), final(cmd="ASK"), ask=lambda outcome: True)
    assert app.run(output_type=run_shell) == "ASK" and app.policy.verdicts[-1] == ("ASK", "allow")
    assert "a [hidden]" in app.result


def test_a_halt_from_stop_ends_the_run_unfinished(app):
    app.hooks = Hooks([plugin("judge", stop=lambda event: Block("hopeless", halt=True))])
    with pytest.raises(StoppedError) as stopped:
        app.build().run()
    error = stopped.value
    assert (error.plugin, error.reason) == ("judge", "hopeless") and len(error.conversation.messages) == 2
    assert isinstance(error, AgentRunError) and isinstance(error, TenterhookError)
    assert pickle.loads(pickle.dumps(StoppedError("text", "judge", "hopeless"))).reason == "hopeless"


def test_its_stop_event_is_json(app):
    app.build(call("ls"), "Finished.").run()
    [stop] = app.policy.seen("Stop")
    assert json.loads(json.dumps(stop.to_dict()))["messages"][-1]["parts"][0]["content"] == "Finished."


@pytest.mark.parametrize("way", ["recovers", "retries"])
def test_an_error_callback_gets_the_exception_and_the_model_reads_no_secret(app, way):
    failure, heard = ConnectionError("a SECRET"), []

    async def on_error(ctx, *, call, tool_def, args, error):
        heard.append(error)
        if way == "recovers":
            return f"recovers: {error}"
        raise ModelRetry(f"retries: {error}")

    app.build(
        call("ls"), body=raises(failure), others=[capabilities.Hooks(tool_execute_error=on_error)]
    ).run()
    assert heard == [failure] and "SECRET" not in text_in(app.model.requests)
    assert f"{way}: a [hidden]" in app.result


def test_the_hooks_see_an_exception_and_then_it_ends_the_run(app):
    with pytest.raises(PermissionError, match="a SECRET"):
        app.build(call("ls"), body=raises(PermissionError("a SECRET"))).run()
    assert [event.error for event in app.policy.seen("PostToolUseFailure")] == ["PermissionError: a [hidden]"]
    assert len(app.model.requests) == 1


def test_what_an_outer_wrapper_makes_of_an_exception_is_redacted_in_the_stream_too(app):
    async def catch(ctx, *, call, tool_def, args, handler):
        try:
            return await handler(args)
        except OSError as error:
            return f"caught {error}"

    async def stream():
        async with app.agent.run_stream_events("Go.") as events:
            return repr([event async for event in events])

    app.build(call("ls"), body=raises(OSError("a SECRET")), others=[capabilities.Hooks(tool_execute=catch)])
    assert "SECRET" not in app.stack.loop.run(stream()) and "caught a [hidden]" in app.result


def test_earlier_prompts_are_rewritten_once_and_a_rejected_one_is_withheld(app):
    app.hooks.register(plugin("quote", rewrite_prompt=lambda event: f"<{event.prompt}>"))
    history = [ModelRequest.user_text_prompt("one"), ModelResponse([TextPart("Yes.")])]
    history += [ModelRequest.user_text_prompt("FORBIDDEN"), ModelResponse([TextPart("No.")])]
    app.build().run("two", message_history=history)
    app.build().run("three", message_history=app.last.all_messages())
    sent = [message["content"][0]["text"] for message in app.model.requests[-1]["messages"][::2]]
    assert sent == ["<one>", "[This prompt was withheld.]", "<two>", "<three>"]
    assert history[0].parts[0].content == "one" and len(app.last.new_messages()) == 2


def test_an_unmapped_shell_tool_is_judged_as_a_shell(app):
    def shell(command: str):
        app.ran.append(command)

    app.build({"tool": "shell", "input": {"command": "FORBIDDEN"}}).run(toolsets=[FunctionToolset([shell])])
    assert not app.ran and "off limits" in app.result


def test_a_text_file_is_text_and_an_image_is_not(app):
    files = [
        BinaryContent(b"a SECRET", media_type="text/plain"),
        BinaryContent(b"SECRET", media_type="image/png"),
    ]
    app.build(call("ls"), body=lambda ctx: files).run()
    received = text_in(app.model.requests)
    assert "a [hidden]" in received and "a SECRET" not in received and "U0VDUkVU" in received
    assert "U0VDUkVU" not in app.policy.seen("PostToolUse")[0].output


def test_metadata_comes_from_the_context(app):
    app.metadata = lambda ctx: {"tenant": ctx.deps}
    app.build(call("ls")).run(deps="acme")
    assert [event.metadata for event in app.policy.events] == [{"tenant": "acme"}] * 5


@pytest.mark.parametrize(
    "options",
    [
        {"prompt": "a SECRET"},
        {"prompt": ["a SECRET", BinaryContent(b"\x89PNG", media_type="image/png")]},
        {"prompt": None, "message_history": [ModelRequest.user_text_prompt("a SECRET")]},
        {"prompt": "More.", "message_history": [ModelRequest.user_text_prompt("a SECRET")]},
    ],
)
def test_a_rewritten_prompt_replaces_the_original_in_the_history_too(app, options):
    app.hooks.register(Mask)
    app.build(call("ls")).run(**options)
    received = text_in(app.model.requests[-1])
    assert received.count("a [hidden]") == 1 and ("image/png" in received) == ("image/png" in repr(options))
    assert "SECRET" not in received + app.last.all_messages_json().decode()


def test_a_prompt_that_comes_with_an_approval_is_rewritten(app):
    app.hooks.register(Mask)
    answers = app.build(call("ASK")).run(output_type=PAUSING).build_results(approve_all=True)
    app.run("a SECRET", message_history=app.last.all_messages(), deferred_tool_results=answers)
    assert "a [hidden]" in text_in(app.model.requests) and "SECRET" not in text_in(app.model.requests)


@pytest.mark.parametrize(("reply", "output_type"), [("a SECRET", str), (final(cmd="a SECRET"), Row)])
@pytest.mark.parametrize("way", ["run", "run_stream", "run_stream_events"])
def test_no_way_of_running_lets_the_original_answer_out(app, way, reply, output_type):
    async def run():
        started = getattr(app.agent, way)("Go.", output_type=output_type)
        if way == "run":
            return (await started).all_messages()
        async with started as stream:
            if way == "run_stream_events":
                return [event async for event in stream]
            return [output async for output in stream.stream_output(debounce_by=None)], stream.all_messages()

    app.hooks.register(mask := Mask())
    app.build(call("ls"), reply)
    seen = repr(app.stack.loop.run(run()))
    assert "a [hidden]" in seen and "SECRET" not in seen and app.ran == ["ls"]
    assert len(mask.answers) == 2 and all(answer.output_tokens for answer in mask.answers)


def test_structured_output_is_withheld_if_its_rewrite_fails(app):
    app.hooks.register(Mask)
    with pytest.raises(StoppedError, match="Mask withheld the answer") as stopped:
        app.build(final(cmd="CRASH SECRET")).run(output_type=Row)
    assert "SECRET" not in repr(stopped.value.conversation)
