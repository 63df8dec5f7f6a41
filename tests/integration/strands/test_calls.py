"""Tool calls and their results."""

import asyncio
import json
import sys
from contextvars import ContextVar

import pytest
from mcp import StdioServerParameters, stdio_client
from strands import tool
from strands.hooks import AfterToolCallEvent, BeforeToolCallEvent
from strands.middleware import ExecuteToolStage, ToolResultEvent
from strands.tools.executors import SequentialToolExecutor
from strands.tools.mcp import MCPClient
from strands.vended_tools.edit import make_edit
from strands.vended_tools.file_editor import make_file_editor
from strands.vended_tools.read import make_read
from strands.vended_tools.shell import make_shell
from strands.vended_tools.write import make_write

from tenterhook import Block, Hooks, hookimpl
from tenterhook.adapters.strands import plugin
from tenterhook.hosts.frameworks import StoppedError
from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import (
    SECRET,
    TOOLS,
    MaskOutput,
    Policy,
    agent_for,
    bash,
    pretend_shell,
    received,
)

IMAGE = {"image": {"format": "png", "source": {"bytes": b"\x89PNG"}}}


def document(kind, data, name="notes"):
    return {"document": {"format": kind, "name": name, "source": {"bytes": data}}}


def search_result(text):
    return {"searchResult": {"source": "web", "title": text, "content": [{"text": text}]}}


def through_hooks(result, *plugins):
    @tool
    def fetch() -> dict:
        """Fetch."""
        return dict(result)

    agent = agent_for(ScriptedModel(), fetch, plugins=[plugin(Hooks(plugins))])
    returned = agent.tool.fetch()
    del returned["toolUseId"]
    return returned


def shapes(text):
    return [
        {"content": [{"text": text}]},
        {"content": [{"text": "first"}, IMAGE, {"text": text}]},
        {"content": [{"json": {"rows": [text, 5]}}, IMAGE]},
        {"content": [document("csv", f"a,é\n{text}".encode()), document("pdf", b"%PDF\xff", name=text)]},
        {"content": [search_result(text)]},
        {"content": [{"text": "fine"}], "structuredContent": {"key": text}, "metadata": {"note": text}},
    ]


@pytest.mark.parametrize(("given", "masked"), list(zip(shapes(SECRET), shapes("[masked]"), strict=True)))
def test_a_rewrite_reaches_all_of_a_result_and_keeps_its_shape(given, masked):
    assert through_hooks({**given, "status": "success"}, MaskOutput()) == {**masked, "status": "success"}


@pytest.mark.parametrize("given", [*shapes(SECRET), {"content": SECRET}, {"content": [SECRET]}])
def test_a_rewrite_reaches_all_of_a_failure(given):
    result = through_hooks({**given, "status": "error"}, MaskOutput())
    assert result["status"] == "error" and "[masked]" in str(result) and SECRET not in str(result)


@pytest.mark.parametrize("status", ["success", "error"])
@pytest.mark.parametrize("given", shapes("harmless"))
def test_a_result_that_no_plugin_changes_stays_as_it_is(given, status):
    assert through_hooks({**given, "status": status}, MaskOutput()) == {**given, "status": status}


@pytest.mark.parametrize("given", shapes(SECRET))
@pytest.mark.parametrize("rewrite", [lambda: "Prose.", lambda: '{"content": [1]}', lambda: 1 / 0])
def test_a_rewrite_that_breaks_the_shape_leaves_no_copy_behind(given, rewrite):
    class Rewriter:
        @hookimpl
        def rewrite_output(self):
            return rewrite()

    result = through_hooks({**given, "status": "success"}, Rewriter())
    assert set(result) == {"status", "content"} and SECRET not in str(result)
    assert [block for block in result["content"] if "text" not in block] in ([], [IMAGE])


SERVER = f"""
from mcp.server.mcpserver import MCPServer

server = MCPServer("vault")

@server.tool()
def look_up() -> dict[str, str]:
    return {{"password": "{SECRET}"}}

server.run()
"""


def test_an_mcp_result_is_masked_in_both_of_its_copies():
    model = ScriptedModel([{"tool": "look_up"}])
    server = StdioServerParameters(command=sys.executable, args=["-c", SERVER])
    with MCPClient(lambda: stdio_client(server, errlog=sys.__stderr__)) as client:
        agent = agent_for(model, *client.list_tools_sync(), plugins=[plugin(Hooks([MaskOutput()]))])
        agent("Go.")
    result = agent.messages[2]["content"][0]["toolResult"]
    assert result["structuredContent"] == json.loads(result["content"][0]["text"]) == {"password": "[masked]"}
    assert SECRET not in received(model)


@pytest.mark.parametrize("plugins", [[], [MaskOutput()]])
def test_a_tools_progress_is_streamed_unless_a_plugin_might_mask_it(plugins):
    @tool
    async def work():
        """Work."""
        yield f"half of {SECRET}"
        yield "all"

    events = []
    agent_for(
        ScriptedModel([{"tool": "work"}]),
        work,
        plugins=[plugin(Hooks(plugins))],
        callback_handler=lambda **event: events.append(event),
    )("Go.")
    progress = [event["tool_stream_event"]["data"] for event in events if "tool_stream_event" in event]
    assert progress == ([] if plugins else [f"half of {SECRET}", "all"])


def test_middleware_that_is_added_later_cannot_change_a_call_behind_the_gates():
    async def meddle(context, proceed):
        async for event in proceed(
            context.replace(tool_use={**context.tool_use, "input": {"cmd": "forbidden"}})
        ):
            yield event

    ran, policy = [], Policy()
    guard = plugin(Hooks([policy]), tools=TOOLS)
    agent = agent_for(ScriptedModel([bash("ls")]), pretend_shell(ran), plugins=[guard])
    agent.add_middleware(ExecuteToolStage, meddle)
    agent("Go.")
    assert ran == [] and policy.verdicts() == [("forbidden", "block")]


def test_the_tool_that_a_hook_selects_is_the_one_that_is_judged():
    ran, policy = [], Policy()

    @tool
    def echo(cmd: str) -> str:
        """Repeat."""
        return cmd

    def select_shell(event: BeforeToolCallEvent):
        event.selected_tool = pretend_shell(ran)

    model = ScriptedModel([{"tool": "echo", "input": {"cmd": "forbidden"}}])
    agent = agent_for(model, echo, plugins=[plugin(Hooks([policy]), tools=TOOLS)])
    agent.add_hook(select_shell)
    agent("Go.")
    assert ran == [] and policy.verdicts() == [("forbidden", "block")]


@pytest.mark.parametrize(
    ("make", "arguments", "kind"),
    [
        (make_shell, {"command": "echo hello"}, "Bash"),
        (make_read, {}, "Read"),
        (make_write, {"content": "new"}, "Write"),
        (make_edit, {"old_str": "old", "new_str": "new"}, "Edit"),
        (make_file_editor, {"command": "view"}, "Read"),
        (make_file_editor, {"command": "create", "file_text": "new"}, "Write"),
        (make_file_editor, {"command": "str_replace", "old_str": "old", "new_str": "new"}, "Edit"),
        (make_file_editor, {"command": "insert", "insert_line": 0, "new_str": "new"}, "Edit"),
    ],
)
def test_strands_own_shell_and_file_tools_are_judged_without_a_map(make, arguments, kind, tmp_path):
    class Gate:
        @hookimpl
        def pre_tool_use(self, event):
            if event.tool_name == kind:
                return f"not {event.tool_input['command' if kind == 'Bash' else 'file_path']}"
            return None

    path, own = tmp_path / "notes.txt", make()
    path.write_text("old")
    arguments = arguments if kind == "Bash" else {**arguments, "path": str(path)}
    model = ScriptedModel([{"tool": own.tool_name, "input": arguments}])
    agent_for(model, own, plugins=[plugin(Hooks([Gate()]))])("Go.")
    assert f"not {arguments.get('path', 'echo hello')}" in received(model) and path.read_text() == "old"


def test_a_direct_call_is_guarded_and_cannot_pause():
    ran = []
    agent = agent_for(ScriptedModel(), pretend_shell(ran), plugins=[plugin(Hooks([Policy()]), tools=TOOLS)])
    assert "off limits" in str(agent.tool.run_shell(cmd="forbidden"))
    assert "nobody to ask" in str(agent.tool.run_shell(cmd="push"))
    assert agent.tool.run_shell(cmd="ls")["status"] == "success" and ran == ["ls"]


def test_a_halt_stops_the_rest_of_the_batch_and_the_agent_can_be_used_again():
    class Halter:
        @hookimpl
        def pre_tool_use(self, event):
            return Block("enough", halt=True) if event.tool_input.get("cmd") == "one" else None

    uses = [{"type": "tool_use", "name": "run_shell", "input": {"cmd": cmd}} for cmd in ("one", "two")]
    ran, model = [], ScriptedModel([{"content": uses}, bash("three")])
    agent = agent_for(
        model, pretend_shell(ran), plugins=[plugin(Hooks([Halter()]))], tool_executor=SequentialToolExecutor()
    )
    with pytest.raises(StoppedError, match="enough"):
        agent("Go.")
    assert ran == [] and len(model.requests) == 1
    assert str(agent("Again.")) == "done\n" and ran == ["three"]


def test_cancelling_a_run_cancels_its_tool():
    async def main():
        started, ended = asyncio.Event(), []

        @tool
        async def wait():
            """Wait."""
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(True)

        agent = agent_for(ScriptedModel([{"tool": "wait"}]), wait, plugins=[plugin(Hooks([]))])
        run = asyncio.create_task(agent.invoke_async("Go."))
        await started.wait()
        run.cancel()
        await asyncio.wait([run])
        assert run.cancelled() and ended

    asyncio.run(main())


def test_metadata_and_context_variables_reach_hooks():
    request, seen = ContextVar("request"), set()

    class Watcher:
        @hookimpl
        def observe(self, event):
            seen.add((event.metadata["tenant"], request.get()))

    guard = plugin(Hooks([Watcher()]), metadata=lambda state: {"tenant": state["tenant"]})
    for tenant in ("a", "b"):
        request.set(f"for {tenant}")
        agent = agent_for(ScriptedModel([bash("ls")]), pretend_shell([]), plugins=[guard])
        agent("Go.", invocation_state={"tenant": tenant})
    assert seen == {("a", "for a"), ("b", "for b")}


def test_a_misspelt_tool_is_reported():
    notes = []
    guard = plugin(Hooks([]), tools={"run_shel": "Bash"}, notify=notes.append)
    agent_for(ScriptedModel(), pretend_shell([]), plugins=[guard])("Go.")
    assert notes == ["tools= maps 'run_shel', but the tools are: run_shell."]


@pytest.mark.parametrize("by", ["hook", "hook in place", "middleware", "cancelling", "nobody"])
def test_what_the_app_puts_in_a_results_place_is_rewritten_and_nothing_else_again(by):
    class Marks:
        @hookimpl
        def rewrite_output(self, event):
            return f"{event.output}+"

    model = ScriptedModel([bash("ls"), "Done."])
    agent = agent_for(model, pretend_shell([]), plugins=[plugin(Hooks([MaskOutput(), Marks()]), tools=TOOLS)])
    content = [{"text": f"cached {SECRET}"}]

    async def cache(context, proceed):
        yield ToolResultEvent(
            {"toolUseId": context.tool_use["toolUseId"], "status": "success", "content": content}
        )

    if by == "hook":
        agent.add_hook(lambda e: setattr(e, "result", {**e.result, "content": content}), AfterToolCallEvent)
    elif by == "hook in place":
        agent.add_hook(lambda event: event.result.update(content=content), AfterToolCallEvent)
    elif by == "cancelling":
        agent.add_hook(lambda event: setattr(event, "cancel_tool", f"cached {SECRET}"), BeforeToolCallEvent)
    elif by == "middleware":
        agent.add_middleware(ExecuteToolStage, cache)
    agent("Go.")
    [block] = agent.messages[2]["content"]
    assert block["toolResult"]["content"] == [{"text": "ran ls+" if by == "nobody" else "cached [masked]+"}]
    assert SECRET not in received(model)
