"""Approvals in the OpenAI Agents SDK."""

import asyncio
import json
import shutil

import pytest
from agents import Agent, RunState, function_tool

from tenterhook import Hooks, data_dir
from tenterhook.adapters.openai_agents import guard
from tests.integration.frameworks.openai_app import HELP, TOOLS, App, across_workers
from tests.support.adapters import call
from tests.support.plugins import plugin


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def app(request):
    return App(is_streamed=request.param)


def shown(result):
    return [json.loads(question.arguments)["cmd"] for question in result.interruptions]


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    "before", [[], [HELP], [{"tool": "transfer_to_second"}]], ids=["own", "tool", "handoff"]
)
def test_what_was_shown_runs_and_is_judged_once(app, before, is_saved):
    def agent():
        return app.agent(handoffs=[Agent("second", tools=[app.tool])])

    first = agent()
    paused = app.run(first, [*before, call("ASK REWRITE")])
    assert shown(paused) == ["ASK REWRITE 1"] and not app.ran
    assert paused.interruptions[0].raw_item.provider_data["tenterhook"]["reason"] == "are you sure?"
    result = app.resume(agent() if is_saved else first, paused, is_saved=is_saved)
    assert app.ran == ["ASK REWRITE 1"] and result.final_output == "done" and not app.notes
    assert len(app.policy.verdicts) == len(app.policy.seen("PostToolUse")) == len(before) + 1
    assert (
        len({event.session_id for event in app.policy.events})
        == len(app.policy.seen("UserPromptSubmit"))
        == 1
    )
    assert "REWRITE 1" not in json.dumps(app.model.requests)


@pytest.mark.parametrize("before", [[], [HELP]], ids=["own", "tool"])
def test_questions_can_be_answered_one_at_a_time(app, before):
    agent = app.agent()
    result = app.run(agent, [*before, [call("ASK 1"), call("ASK 2"), call("ls")]])
    result = app.resume(agent, result, {})
    result = app.resume(agent, result, {"ASK 1": True})
    assert shown(result) == ["ASK 2"]
    assert app.resume(agent, result, {"ASK 2": False}).final_output == "done" and app.ran == ["ls", "ASK 1"]
    assert len({event.session_id for event in app.policy.events}) == 1
    assert {each for each in app.policy.verdicts if each[0]} == {
        ("ls", "pass"),
        ("ASK 1", "allow"),
        ("ASK 2", "block"),
    }


@pytest.mark.parametrize("policy", [True, lambda context, arguments, call_id: arguments["cmd"].endswith("1")])
def test_a_tools_own_approval_shows_the_final_call_and_never_a_blocked_one(app, policy):
    app.tool.needs_approval = policy
    agent = app.agent()
    paused = app.run(agent, [call("FORBIDDEN 1"), call("REWRITE")])
    assert shown(paused) == ["REWRITE 1"]
    app.resume(agent, paused)
    assert app.ran == ["REWRITE 1"] and len(app.policy.verdicts) == 2


def test_a_standing_approval_does_not_answer_a_plugin(app):
    agent = app.agent()
    state = app.run(agent, [call("ASK 1")]).to_state()
    state.approve(*state.get_interruptions(), always_approve=True)
    app.run(agent, [call("ls"), call("ASK 2")], state)
    assert app.ran == ["ASK 1", "ls"] and "standing approval" in app.notes[0]


def test_without_the_store_the_gates_judge_afresh(app):
    def agent(**hooks):
        return guard(Agent("boss", tools=[app.tool]), Hooks([plugin("p", **hooks)]), tools=TOOLS)

    def prefix(word):
        return lambda event: {"command": f"{word} {event.tool_input['command']}"}

    def ask(event):
        event.ask("sure?")

    for hooks, ran, told in [
        ({"rewrite_input": prefix("nice"), "pre_tool_use": ask}, ["nice ls"], "SECRET"),
        ({"rewrite_input": prefix("sudo"), "pre_tool_use": ask}, [], "sure?"),
        ({"pre_tool_use": lambda event: "not here"}, [], "not here"),
    ]:
        app.ran.clear()
        paused = app.run(agent(rewrite_input=prefix("nice"), pre_tool_use=ask), [call("ls")])
        shutil.rmtree(data_dir())
        app.resume(agent(**hooks), paused)
        assert app.ran == ran and told in app.model.results[0]


@pytest.mark.parametrize("before", [[], [HELP]], ids=["own", "tool"])
def test_a_block_wins_over_an_earlier_approval(app, before):
    frozen = []
    gate = plugin(
        "gate", pre_tool_use=lambda event: "frozen" if frozen and event.tool_name == "Bash" else None
    )
    app.policy.hooks = Hooks([app.policy, gate])
    agent = app.agent()
    paused = app.run(agent, [*before, call("ASK")])
    frozen.append(True)
    result = app.resume(agent, paused)
    assert not app.ran and not result.interruptions and "frozen" in json.dumps(app.model.requests[0])


def test_a_tools_own_policy_does_not_vouch_for_arguments_that_get_converted(app):
    @function_tool(needs_approval=lambda context, arguments, call_id: arguments["amount"] == 7)
    def refund(amount: int) -> str:
        return "paid"

    agent = app.guard(Agent("boss", tools=[refund]))
    for amount, pauses in [(1, False), (7, True), ("7", True)]:
        assert bool(app.run(agent, [{"tool": "refund", "input": {"amount": amount}}]).interruptions) == pauses


def test_a_subagent_can_pause_again_inside_a_call_that_was_approved(app):
    gate = plugin(
        "gate", pre_tool_use=lambda event: event.ask("help?") if event.tool_name == "helper" else None
    )
    app.policy.hooks = Hooks([app.policy, gate])
    agent = app.agent()
    result = app.run(agent, [HELP])
    for replies in ([call("ASK 1")], [call("ASK 2")], []):
        state = asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
        state.approve(*state.get_interruptions())
        result = app.run(agent, replies, state)
    assert app.ran == ["ASK 1", "ASK 2"] and result.final_output == "done" and not app.notes
    assert len({event.session_id for event in app.policy.events}) == 1


def test_a_verdict_serves_once(app):
    agent = app.agent()
    paused = app.run(agent, [call("ASK")])
    app.resume(agent, paused)
    strict = Hooks([plugin("p", pre_tool_use=lambda event: "no")])
    app.resume(guard(Agent("boss", tools=[app.tool]), strict), paused)
    assert app.ran == ["ASK"] and app.model.results == ["no"]


def test_context_and_a_stop_hooks_objection_outlast_a_pause(app):
    hooks = Hooks([app.policy, plugin("p", user_prompt_submit=lambda event: event.add_context("a hint"))])
    agent = guard(Agent("boss", tools=[app.tool]), hooks, tools=TOOLS)
    app.resume(agent, app.run(agent, ["UNFINISHED", call("ASK")]))
    prompt, answer, objection, made, _ = app.model.requests[-1]["input"]
    assert (prompt["content"], objection["content"]) == ("Go.\n\na hint", "go on")
    assert answer["content"][0]["text"] == "UNFINISHED" and made["name"] == "run_shell"
    assert app.policy.seen("Stop")[-1].stop_hook_active


def test_a_tools_timeout_does_not_count_the_wait_for_the_person(app):
    async def ask(outcome):
        await asyncio.sleep(0.6)
        return True

    @function_tool(timeout=0.5)
    async def run_shell(cmd: str) -> str:
        return "ran"

    app.run(app.guard(Agent("boss", tools=[run_shell]), ask=ask), [call("ASK")])
    assert app.model.results == ["ran"]


def test_a_process_with_another_home_and_no_shared_store_runs_only_what_was_shown(tmp_path):
    first, second, model = across_workers(tmp_path, "")
    assert first["shown"] == second["ran"] == ["ASK REWRITE 1"] and second["output"] == "done"
    assert first["sessions"] == second["sessions"] and "SECRET" not in json.dumps(model.requests)
