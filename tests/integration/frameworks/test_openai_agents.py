"""The OpenAI Agents SDK's tools, handoffs and subagents."""

import asyncio
import json
import os
import subprocess
import sys

import agents
import pytest
from agents import Agent, ToolOutputImage, ToolOutputText, function_tool, handoff
from agents.mcp import MCPServerStdio
from agents.tool_context import ToolContext
from pydantic import BaseModel

from tenterhook import Hooks, TenterhookError
from tenterhook.adapters.openai_agents import StoppedError, guard
from tests.integration.frameworks.openai_app import HELP, ROOT, App, Responses, talk
from tests.support.adapters import Policy, call
from tests.support.plugins import plugin


@pytest.fixture
def app():
    return App()


def test_the_given_agents_are_not_changed(app):
    helper = Agent("helper", tools=[app.tool])
    boss = Agent("boss", model="one", tools=[app.tool, helper.as_tool("helper", "")], handoffs=[helper])
    helper.handoffs.append(boss)
    before = [repr(each) for each in (boss, helper)]
    app.run(app.guard(boss), [call("FORBIDDEN")])
    assert [repr(each) for each in (boss, helper)] == before and not app.ran
    app.run(boss.clone(), [HELP, call("FORBIDDEN")])
    assert app.ran == ["FORBIDDEN"] and len(app.policy.seen("UserPromptSubmit")) == 1


def by_hand(agent):
    async def choose(context, arguments):
        return agent.clone()

    return agents.Handoff("transfer_to_second", "", {}, choose, "second")


@pytest.mark.parametrize("way", [lambda agent: agent, handoff, by_hand])
def test_a_handoff_leads_to_a_guarded_agent(app, way):
    boss = Agent("boss", handoffs=[way(Agent("second", tools=[app.tool]))])
    result = app.run(app.guard(boss), [{"tool": "transfer_to_second"}, call("FORBIDDEN"), call("ls")])
    assert app.ran == ["ls"] and result.last_agent.name == "second"
    assert app.model.results == ['{"assistant": "second"}', "off limits", "a [hidden]"]
    assert len({event.session_id for event in app.policy.events}) == 1
    assert len(app.policy.seen("UserPromptSubmit")) == len(app.policy.seen("Stop")) == 1


def test_a_handoff_is_a_call_that_a_plugin_can_block(app):
    told = []
    boss = Agent("boss", handoffs=[handoff(Agent("second"), on_handoff=lambda context: told.append(1))])
    hooks = Hooks([plugin("stay", pre_tool_use=lambda event: f"no {event.tool_name}, {event.tool_use_id}")])
    result = app.run(guard(boss, hooks), [{"tool": "transfer_to_second"}])
    assert result.last_agent.name == "boss" and not told
    assert app.model.results == ["no transfer_to_second, call_1_0"]


def test_a_handoff_fails_as_the_app_wants_and_is_redacted(app):
    def fail(context):
        raise ValueError("a SECRET")

    def boss(**options):
        return app.guard(Agent("boss", handoffs=[handoff(Agent("second"), on_handoff=fail, **options)]))

    app.run(boss(failure_error_function=lambda _, error: str(error)), [{"tool": "transfer_to_second"}])
    assert app.model.results == ["a [hidden]"]
    with pytest.raises(ValueError):
        app.run(boss(), [{"tool": "transfer_to_second"}])


def test_clones_and_later_additions_are_guarded(app):
    agent = app.guard(Agent("boss")).clone(model="other")
    agent.tools.append(Agent("helper", tools=[app.tool]).as_tool("helper", ""))
    agent.handoffs.append(Agent("second", tools=[app.tool]))
    app.run(agent, [HELP, call("FORBIDDEN"), "No.", {"tool": "transfer_to_second"}, call("FORBIDDEN")])
    assert app.policy.verdicts.count(("FORBIDDEN", "block")) == 2 and not app.ran
    assert app.model.requests[0]["model"] == "other"


@pytest.mark.parametrize("on_stream", [None, lambda event: None])
def test_an_agent_used_as_a_tool_is_a_subagent_and_keeps_its_options(app, on_stream):
    async def shout(result):
        return result.final_output.upper()

    tool = Agent("helper", tools=[app.tool]).as_tool("helper", "", shout, on_stream=on_stream)
    app.run(app.guard(Agent("boss", tools=[tool])), [HELP, call("FORBIDDEN"), "a secret"])
    assert not app.ran and app.model.results == ["A [hidden]"]
    inside = [event for event in app.policy.events if event.agent_id]
    assert [event.hook_event_name for event in inside] == ["SubagentStart", "PreToolUse", "SubagentStop"]
    assert {(event.agent_id, event.agent_type) for event in inside} == {("call_1_0", "helper")}
    assert len({event.session_id for event in app.policy.events}) == 1


@pytest.mark.parametrize(
    ("replies", "options"),
    [
        ([call("HALT")], {}),
        ([call("HALT")], {"tool_use_behavior": "stop_on_first_tool"}),
        ([HELP, call("HALT")], {}),
    ],
)
def test_a_halt_ends_the_whole_run(app, replies, options):
    with pytest.raises(StoppedError) as stopped:
        app.run(app.agent(**options), replies)
    assert stopped.value.reason == "enough" and stopped.value.run_data is not None
    assert len(app.model.requests) == len(replies)


def test_mcp_tools_are_guarded(app, project):
    (project / "server.py").write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer('shell')\n"
        "@server.tool()\n"
        "def run_shell(cmd: str) -> str:\n"
        "    return f'{cmd} gave a SECRET'\n"
        "server.run()\n"
    )

    async def main(url):
        command = {"command": sys.executable, "args": ["server.py"]}
        async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
            agent = app.guard(Agent("boss", mcp_servers=[server]))
            state = await agents.RunState.from_string(
                agent, (await talk(url, agent, "Go.")).to_state().to_string()
            )
            state.approve(*state.get_interruptions())
            await talk(url, agent, state)

    with Responses([call("FORBIDDEN"), call("ASK REWRITE")]).serve() as model:
        asyncio.run(main(model.url))
    assert model.results == ["off limits", "ASK REWRITE 1 gave a [hidden]"] and not app.notes


def test_a_tool_in_a_namespace_has_its_full_name(app):
    tools = agents.tool_namespace(name="box", description="A box.", tools=[app.tool])
    agent = Agent("boss", tools=[*tools, agents.ToolSearchTool()])
    agent = guard(agent, app.policy.hooks, tools={"box.run_shell": ("Bash", {"cmd": "command"})})
    result = app.run(agent, [{**call(cmd), "namespace": "box"} for cmd in ("FORBIDDEN", "ASK REWRITE")])
    app.resume(agent, result)
    assert app.ran == ["ASK REWRITE 1"]


@pytest.mark.parametrize(
    "tool",
    [
        agents.ShellTool(executor=lambda request: ""),
        agents.LocalShellTool(executor=lambda request: ""),
        agents.ApplyPatchTool(editor=object()),
        agents.CustomTool(name="raw", description="", on_invoke_tool=lambda context, text: ""),
    ],
    ids=lambda tool: tool.name,
)
def test_a_local_tool_that_cannot_be_guarded_is_refused_at_once(app, tool):
    with pytest.raises(TenterhookError, match=f"{type(tool).__name__} of the agent 'second' would run"):
        app.guard(Agent("boss", handoffs=[Agent("second", tools=[tool])]))
    agent = app.agent()
    agent.tools.append(tool)
    with pytest.raises(TenterhookError, match="no hook sees it"):
        app.run(agent, [])
    assert not app.model.requests


def test_a_hosted_tool_and_a_misspelt_name_are_reported_once(app):
    agent = app.guard(Agent("boss", tools=[agents.WebSearchTool()]))
    assert app.notes == [
        "The WebSearchTool of the agent 'boss' runs at the API, where no hook sees its calls or results."
    ]
    app.run(agent, [])
    app.run(agent, [])
    assert app.notes[1:] == ["tools= maps 'run_shell', but the tools are: none."]


def test_the_original_of_a_guarded_agent_is_refused(app):
    original = Agent("boss", tools=[app.tool])
    saved = app.run(app.guard(original), [call("ASK")]).to_state().to_string()
    for start in (agents.Runner.run_sync, agents.Runner.run_streamed, app.run):
        with pytest.raises(TenterhookError, match="unguarded original of the agent 'boss'"):
            start(original, [])
    with pytest.raises(TenterhookError, match="unguarded original"):
        asyncio.run(agents.RunState.from_string(original, saved))
    state = asyncio.run(agents.RunState.from_string(original.clone(), saved))
    with pytest.raises(TenterhookError, match="would resume the agent 'boss' without hooks"):
        app.run(app.guard(original), [], state)
    assert not app.ran


def test_a_run_that_starts_unguarded_cannot_hand_off_to_a_guarded_agent(app):
    with pytest.raises(TenterhookError, match="the agent that the run starts with"):
        app.run(Agent("front", handoffs=[app.agent()]), [{"tool": "transfer_to_boss"}])
    assert len(app.model.requests) == 1


def test_an_unguarded_agent_can_use_a_guarded_one_as_a_tool(app):
    helper = app.guard(Agent("helper", tools=[app.tool])).as_tool("helper", "")
    app.run(Agent("front", tools=[helper]), [HELP, call("FORBIDDEN"), call("ls")])
    assert app.ran == ["ls"]


def test_a_tools_own_run_of_another_agent_is_left_alone(app):
    @function_tool
    async def look(context: ToolContext) -> str:
        return (
            await agents.Runner.run(Agent("own"), "FORBIDDEN", run_config=context.run_config)
        ).final_output

    app.run(app.guard(Agent("boss", tools=[look])), [{"tool": "look"}, "a SECRET"])
    assert app.model.results == ["a [hidden]"] and len(app.policy.seen("UserPromptSubmit")) == 1


def test_a_subagent_is_guarded_whatever_wraps_its_tool(app):
    tool = Agent("helper", tools=[app.tool]).as_tool("helper", "")
    inner = tool.on_invoke_tool
    tool.on_invoke_tool = lambda context, arguments: inner(context, arguments)
    app.run(app.guard(Agent("boss", tools=[tool])), [HELP, call("FORBIDDEN"), call("ls")])
    assert app.ran == ["ls"]


def test_an_unmapped_shell_tool_is_judged_as_a_shell(app):
    @function_tool
    def shell(command: str) -> str:
        app.ran.append(command)

    gate = plugin("gate", pre_tool_use=lambda event: "no shells" if event.tool_name == "Bash" else None)
    app.run(
        guard(Agent("boss", tools=[shell]), Hooks([gate])), [{"tool": "shell", "input": {"command": "ls"}}]
    )
    assert app.model.results == ["no shells"] and not app.ran


def test_what_would_bypass_the_guard_is_refused(app):
    with pytest.raises(TenterhookError, match="guarded already"):
        app.guard(app.agent())
    with pytest.raises(TenterhookError, match="other hooks"):
        app.guard(Agent("boss", handoffs=[guard(Agent("second"), Hooks([]))]))
    with pytest.raises(TypeError, match="not a str"):
        app.guard("boss")


class Account(BaseModel):
    key: str


IMAGE = "data:image/png;base64,AAAA"


def result_of(app, function, config=None, **options):
    tool = function_tool(function, name_override="look", **options)
    app.result = app.run(app.guard(Agent("boss", tools=[tool])), [{"tool": "look"}], config=config)
    return app.model.results[0]


@pytest.mark.parametrize(
    ("value", "options", "sent"),
    [
        ({"key": "SECRET"}, {}, "{'key': '[hidden]'}"),
        (Account(key="SECRET"), {}, "key='[hidden]'"),
        (Account(key="SECRET"), {"output_type": Account}, '{"key":"[hidden]"}'),
        (
            [ToolOutputText(text="SECRET"), ToolOutputImage(image_url=IMAGE)],
            {},
            [{"type": "input_text", "text": "[hidden]"}, {"type": "input_image", "image_url": IMAGE}],
        ),
    ],
)
def test_a_result_of_any_shape_is_redacted(app, value, options, sent):
    assert result_of(app, lambda: value, **options) == sent


def test_an_untouched_result_is_the_tools_own_object(app):
    account = Account(key="public")
    result_of(app, lambda: account)
    assert app.result.new_items[1].output is account


def fail():
    raise ValueError("a SECRET")


async def dawdle():
    await asyncio.sleep(60)


async def cancel():
    raise asyncio.CancelledError("a SECRET")


@pytest.mark.parametrize(
    ("function", "options", "sent", "kind"),
    [
        (fail, {}, "An error occurred while running the tool.", "ValueError"),
        (fail, {"failure_error_function": lambda _, error: str(error)}, "a [hidden]", "ValueError"),
        (
            fail,
            {"config": {"tool_error_formatter": lambda given: str(given.error)}},
            "a [hidden]",
            "ValueError",
        ),
        (
            fail,
            {"output_type": Account},
            '{"error": "An error occurred while running the tool."}',
            "ValueError",
        ),
        (
            dawdle,
            {"timeout": 0.01, "timeout_error_function": lambda *_: "SECRET"},
            "[hidden]",
            "ToolTimeoutError",
        ),
        (
            cancel,
            {"failure_error_function": lambda _, error: str(error)},
            "a [hidden]",
            None,
        ),
    ],
)
def test_a_failure_is_worded_by_the_app_and_then_redacted(app, function, options, sent, kind):
    assert result_of(app, function, **options) == sent
    assert not app.policy.seen("PostToolUse")
    if kind:
        assert [event.error_type for event in app.policy.seen("PostToolUseFailure")] == [kind]


def test_a_failure_that_the_app_wants_raised_ends_the_run(app):
    with pytest.raises(agents.UserError, match="a SECRET"):
        result_of(app, fail, failure_error_function=None)
    assert len(app.policy.seen("PostToolUseFailure")) == len(app.model.requests) == 1


@pytest.mark.parametrize("arguments", ['{"cmd": "ls"', '["ls"]'])
def test_arguments_that_are_no_object_neither_run_nor_pause(app, arguments):
    result = app.run(app.agent(), [{"tool": "run_shell", "input": arguments}])
    assert result.final_output == "done" and "An error occurred" in app.model.results[0] and not app.ran


def test_concurrent_runs_share_nothing(app):
    policy, arrived = Policy(), asyncio.Barrier(6)

    @function_tool
    async def run_shell(context: agents.RunContextWrapper, cmd: str) -> str:
        await arrived.wait()
        return context.context

    agent = Agent("boss", instructions=lambda context, _: context.context, tools=[run_shell])
    agent = guard(agent, policy.hooks, metadata=lambda context: {"tenant": context.context})
    tenants = list("abcdef")

    async def main(url):
        runs = (talk(url, agent, "Go.", [] if each < "d" else None, context=each) for each in tenants)
        return await asyncio.gather(*runs)

    with Responses([], {each: [call(each), each] for each in tenants}).serve() as model:
        assert [result.final_output for result in asyncio.run(main(model.url))] == tenants
    assert len({(event.session_id, json.dumps(event.metadata)) for event in policy.events}) == 6
    assert len({event.session_id for event in policy.events}) == 6
    after = policy.seen("PostToolUse")
    assert sorted((each.metadata["tenant"], each.tool_input["cmd"], each.output) for each in after) == [
        (each,) * 3 for each in tenants
    ]


def test_the_example_is_guarded(project):
    commands = ("touch blocked; dd if=/dev/null", "touch asked; git push -f", "touch passed")
    with Responses([*map(call, commands), "Finished."]).serve() as model:
        variables = {
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "dummy",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        command = [sys.executable, ROOT / "examples/adapters/openai_agent.py", "Go."]
        done = subprocess.run(command, env=os.environ | variables, input="", capture_output=True, text=True)
    assert done.stdout == "Finished.\n" and "git push -f" in done.stderr, done.stderr
    assert [path.name for path in project.iterdir()] == ["passed"]
