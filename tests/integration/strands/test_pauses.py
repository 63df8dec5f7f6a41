"""Approval by interrupt."""

import json
import os
import subprocess
import sys

import pytest
from strands import ToolContext, tool

from tenterhook import Hooks, hookimpl
from tenterhook.adapters.strands import plugin
from tenterhook.testing import ScriptedModel
from tests.integration.services.conftest import new_server, server  # noqa: F401
from tests.integration.strands.app import step
from tests.integration.strands.support import TOOLS, Policy, agent_for, answers, bash, pretend_shell, received
from tests.manual.support import ROOT


class Asked:
    """An agent that waits for an answer."""

    def __init__(self, reply=None, plugins=()):
        self.ran, self.policy, self.model = [], Policy(), ScriptedModel([reply or bash("push")])
        guard = plugin(Hooks([*plugins, self.policy]), tools=TOOLS)
        self.agent = agent_for(self.model, pretend_shell(self.ran), plugins=[guard])
        self.result = self.agent("Go.")

    def answer(self, response):
        self.result = self.agent(answers(self.result, response))

    @property
    def shown(self):
        return sorted(each.reason["args"]["cmd"] for each in self.result.interrupts or ())


@pytest.fixture(params=["same store", "no shared store"])
def move_home(request, monkeypatch, tmp_path_factory):
    def move():
        """Returns whether the store was left behind."""
        if is_lost := request.param == "no shared store":
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("other")))
        return is_lost

    return move


@pytest.mark.parametrize("is_shared", [True, False])
def test_a_process_with_another_home_runs_what_was_shown(is_shared, request, tmp_path):
    store, sessions = request.getfixturevalue("server").url if is_shared else "", str(tmp_path / "sessions")
    first = step(sessions, store, "Go.")
    assert (first["shown"], first["ran"]) == (["nice push"], [])
    done = subprocess.run(
        [sys.executable, "-m", "tests.integration.strands.app", sessions, store, json.dumps(first["yes"])],
        env={"HOME": str(tmp_path), "PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    second = json.loads(done.stdout)
    assert (second["shown"], second["ran"]) == ([], ["nice push"])
    assert set(second["judged"]) == {"nice push"}


def test_a_question_names_the_call_and_the_reason():
    [question] = Asked().result.interrupts
    assert question.reason == {
        "type": "tool_approval",
        "tool_call_id": "toolu_scripted0001",
        "name": "run_shell",
        "args": {"cmd": "nice push"},
        "description": "Policy: this publishes",
    }


@pytest.mark.parametrize("response", [True, "y", " Yes"])
def test_a_yes_runs_the_call(response, move_home):
    asked = Asked()
    move_home()
    asked.answer(response)
    assert asked.ran == ["nice push"] and asked.policy.verdicts() == [("nice push", "allow")]


@pytest.mark.parametrize(
    "response", [False, "no", 1, {"args": {"cmd": "ls"}, "approved": False}, {"message": "Later."}]
)
def test_anything_else_refuses_it(response, move_home):
    asked = Asked()
    move_home()
    asked.answer(response)
    assert asked.ran == [] and asked.policy.verdicts() == [("nice push", "block")]
    assert ("Later." in received(asked.model)) == (response == {"message": "Later."})


@pytest.mark.parametrize(
    ("edit", "ran", "shown"), [("ls", ["ls"], []), ("forbidden", [], []), ("push", [], ["nice push"])]
)
def test_the_gates_judge_an_edit(edit, ran, shown, move_home):
    asked = Asked()
    move_home()
    asked.answer({"args": {"cmd": edit}})
    assert (asked.ran, asked.shown) == (ran, shown)
    if shown:
        asked.answer(True)
        assert asked.ran == shown


def test_the_model_is_told_of_an_edit():
    asked = Asked()
    asked.answer({"args": {"cmd": "ls"}})
    assert "The person edited this call" in received(asked.model)


@pytest.mark.parametrize("verdict", ["block", "ask"])
def test_an_approved_call_is_judged_again(verdict, move_home):
    class Freezer:
        is_frozen = False

        @hookimpl(tryfirst=True)
        def pre_tool_use(self, event):
            if self.is_frozen and verdict == "ask":
                event.ask("frozen")
            return "frozen" if self.is_frozen and verdict == "block" else None

    freezer = Freezer()
    asked = Asked(plugins=[freezer])
    freezer.is_frozen = True
    move_home()
    asked.answer(True)
    assert asked.ran == []
    if verdict == "block":
        assert "frozen" in received(asked.model)
    else:
        assert "frozen" in asked.result.interrupts[0].reason["description"]
        asked.answer(True)
        assert asked.ran == ["nice push"]


def test_a_new_prompt_in_place_of_an_answer_is_an_error_that_names_the_cause():
    asked = Asked()
    with pytest.raises(TypeError, match="ask= or interrupts=False"):
        asked.agent("Something else.")
    assert asked.ran == []
    asked.answer(True)
    assert asked.ran == ["nice push"]


def test_the_agents_state_cannot_pass_a_question_off_as_settled(move_home):
    asked = Asked()
    state = json.dumps(asked.agent.state.get("tenterhook"))
    asked.agent.state.set(
        "tenterhook", json.loads(state.replace('"is_question": true', '"is_question": false'))
    )
    move_home()
    asked.answer(False)
    assert asked.ran == [] and asked.policy.verdicts() == [("nice push", "block")]


def test_questions_can_be_answered_one_at_a_time(move_home):
    uses = [{"type": "tool_use", "name": "run_shell", "input": {"cmd": f"push {n}"}} for n in (1, 2)]
    asked = Asked({"content": uses})
    for left in (["nice push 1", "nice push 2"], ["nice push 2"]):
        assert asked.shown == left
        move_home()
        asked.result.interrupts = [each for each in asked.result.interrupts if left[0] in str(each.reason)]
        asked.answer(True)
    assert asked.ran == ["nice push 1", "nice push 2"]


def test_an_answer_approves_nothing_that_was_written_to_the_agents_state(move_home):
    asked = Asked()
    state = json.dumps(asked.agent.state.get("tenterhook"))
    asked.agent.state.set("tenterhook", json.loads(state.replace("nice push", "push --force")))
    move_home()
    asked.answer(True)
    assert (asked.ran, asked.shown) == ([], ["push --force"])


def test_a_tool_that_pauses_itself_keeps_its_verdict(move_home):
    ran, policy = [], Policy()

    @tool(context=True)
    def run_shell(cmd: str, tool_context: ToolContext) -> str:
        """Run a command."""
        ran.append((cmd, tool_context.interrupt("where")))
        return "ok"

    agent = agent_for(
        ScriptedModel([bash("push")]), run_shell, plugins=[plugin(Hooks([policy]), tools=TOOLS)]
    )
    result = agent(answers(agent("Go."), True))
    assert [each.name for each in result.interrupts] == ["where"]
    is_judged_afresh = move_home()
    assert not agent(answers(result, "origin")).interrupts
    assert ran == [("nice push", "origin")]
    assert policy.verdicts() == [("nice push", "allow")] * (2 if is_judged_afresh else 1)
    assert not policy.events("PostToolUseFailure")


def test_a_call_in_the_background_waits_for_its_answer():
    ran, model = [], ScriptedModel([bash("push")], strict=False)
    guard = plugin(Hooks([Policy()]), tools=TOOLS)
    agent = agent_for(model, pretend_shell(ran), plugins=[guard], background_tasks={"always": ["run_shell"]})
    result = agent("Go.")
    assert [each.reason["args"] for each in result.interrupts] == [{"cmd": "nice push"}] and ran == []
    assert not agent(answers(result, True)).interrupts
    assert ran == ["nice push"] and "ran nice push" in received(model)
