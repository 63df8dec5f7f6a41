"""The tool runner's adapter, beyond the conformance table."""

import asyncio
import json

import pytest
from anthropic import beta_async_tool, beta_tool
from anthropic.lib.tools import BetaAsyncRunnableToolset, BetaRunnableToolset, ToolError
from anthropic.tools import BetaToolsetCallContext, ToolsetUsageError
from anthropic.types.beta import BetaToolUseBlock

from tenterhook import Hooks
from tenterhook.adapters.anthropic import guard_tools, middleware
from tenterhook.testing import ScriptedModel
from tests.support.adapters import Policy, call, results
from tests.support.hosts import TOOLS, run_tools
from tests.support.plugins import plugin

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def answer_to(function, command="ls", hooks=None):
    model, tool = ScriptedModel([call(command)]), beta_tool(function, name="run_shell")
    run_tools(model.client(), guard_tools(hooks or Policy().hooks, [tool], tools=TOOLS))
    assert model.requests[0]["tools"] == [tool.to_dict()]
    [result] = results(model)
    return result


def text(words):
    return {"type": "text", "text": words}


def test_blocks_are_redacted_and_keep_their_images():
    def tool(cmd: str):
        yield from (text("a SECRET"), IMAGE)

    assert answer_to(tool, "COMMENT")["content"] == [text("a [hidden]"), IMAGE, text("a comment")]


def test_a_rewrite_leaves_no_empty_block():
    def tool(cmd: str):
        return [text("one"), text("two")]

    hooks = Hooks([plugin("short", rewrite_output=lambda event: "short")])
    assert answer_to(tool, hooks=hooks)["content"] == [text("short")]


@pytest.mark.parametrize("error", [OSError("a SECRET"), ToolError([text("a SECRET"), IMAGE])])
def test_a_failure_is_redacted_for_the_model_and_the_log(error, caplog):
    def tool(cmd: str):
        raise error

    result = answer_to(tool)
    assert result["is_error"] and "a [hidden]" in result["content"] and "SECRET" not in caplog.text


@pytest.mark.parametrize("is_stream", [False, True])
def test_with_no_plugins_nothing_changes(is_stream, caplog):
    outcomes = [
        "text",
        "",
        None,
        [text("one"), IMAGE],
        PermissionError("no"),
        ToolError([text("a"), text("b")]),
    ]

    @beta_tool
    def run_shell(cmd: str):
        if isinstance(outcome := outcomes[int(cmd)], Exception):
            raise outcome
        return outcome

    def converse(hooks):
        model = ScriptedModel([call(str(index)) for index in range(len(outcomes))] + [call([])], strict=False)
        client, tools = model.client(), [run_shell]
        if hooks is not None:
            client, tools = client.with_middleware(middleware(hooks)), guard_tools(hooks, tools)
        caplog.clear()
        answer = run_tools(client, tools, stream=is_stream)
        logged = [repr(record.exc_info[1]) for record in caplog.records if record.exc_info]
        return model.requests, answer.to_dict(), logged

    bare = converse(None)
    assert converse(Hooks([])) == bare and "PermissionError('no')" in bare[2]


def test_the_runners_own_words_for_an_exception_are_redacted():
    def tool(cmd: str):
        raise type("Terse", (Exception,), {"__str__": lambda self: "no"})("a SECRET")

    assert answer_to(tool)["content"] == "Terse('a [hidden]')"


def test_the_default_plugins_judge_an_unmapped_shell_and_tell_nothing_of_the_server(project):
    @beta_tool
    def bash(command: str):
        pytest.fail("it ran")

    model, hooks = ScriptedModel([{"tool": "bash", "input": {"command": "rm -rf /"}}]), Hooks.load()
    run_tools(model.client().with_middleware(middleware(hooks)), guard_tools(hooks, [bash]))
    assert results(model)[0]["is_error"] and model.requests[0]["messages"][0]["content"] == "Go."


def test_an_invalid_rewrite_does_not_reach_the_tool():
    def tool(cmd: str):
        pytest.fail("it ran")

    assert "Invalid arguments" in answer_to(tool, "INVALID")["content"]


def test_each_set_of_tools_is_a_session():
    policy, tool = Policy(), beta_tool(lambda: "ok", name="probe")
    for options in ({}, {}, {"session_id": "mine"}):
        guard_tools(policy.hooks, [tool], **options)[0].call({})
    first, second, third = (event.session_id for event in policy.seen("PreToolUse"))
    assert first != second and third == "mine"
    assert len({event.tool_use_id for event in policy.events}) == 3


def test_raw_definitions_pass_and_plain_functions_are_refused():
    search = {"type": "web_search_20250305", "name": "web_search"}
    assert guard_tools(Hooks(), [search]) == [search]
    with pytest.raises(TypeError, match="@beta_tool"):
        guard_tools(Hooks(), [print])


def test_cancelling_a_call_cancels_its_tool():
    async def main():
        started, ended = asyncio.Event(), asyncio.Event()

        @beta_async_tool
        async def wait() -> str:
            started.set()
            try:
                await asyncio.Future()
            finally:
                ended.set()

        task = asyncio.create_task(guard_tools(Hooks(), [wait])[0].call({}))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled() and ended.is_set()

    assert asyncio.run(main())


class Browser(BetaRunnableToolset):
    toolset_name = "browser"

    def to_dict(self):
        return {"type": "browser_toolset_20260801"}

    def call(self, context, name, input):
        if name == "misuse":
            raise ToolsetUsageError("the app is wrong")
        return [text(f"{name} found a SECRET at {input['url']}")]


class AsyncBrowser(BetaAsyncRunnableToolset):
    toolset_name, to_dict = "browser", Browser.to_dict

    async def call(self, *arguments):
        return Browser.call(self, *arguments)


@pytest.mark.parametrize("kind", [Browser, AsyncBrowser])
def test_a_toolsets_members_are_guarded(kind):
    def done(value):
        return asyncio.run(value) if kind is AsyncBrowser else value

    def visit(url):
        use = BetaToolUseBlock(
            type="tool_use", id="id", name="navigate", input={"url": url}, toolset_name="browser"
        )
        return json.dumps(done(guarded.tool_result(use)))

    policy, browser = Policy(), kind()
    [guarded] = guard_tools(
        policy.hooks, [browser], tools={"browser__navigate": ("Bash", {"url": "command"})}
    )
    assert "navigate found a [hidden] at here" in visit("here") and "off limits" in visit("FORBIDDEN")
    assert policy.events[0].tool_use_id == "id"
    with pytest.raises(ToolsetUsageError):
        done(guarded.call(BetaToolsetCallContext(), "misuse", {}))
    done(guarded.close())
    assert browser._toolset_closed
