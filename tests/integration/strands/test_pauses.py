"""Approval by interrupt."""

import json
import os
import subprocess
import sys

import pytest
from strands import ToolContext, tool

from tenterhook import Hooks
from tenterhook.adapters.strands import plugin
from tenterhook.testing import ScriptedModel
from tests.integration.services.conftest import server  # noqa: F401
from tests.integration.strands.app import step
from tests.integration.strands.support import TOOLS, Policy, agent_for, answers, bash, pretend_shell, received
from tests.manual.support import ROOT


class Asked:
    """An agent that waits for an answer."""

    def __init__(self, reply=None):
        self.ran, self.policy, self.model = [], Policy(), ScriptedModel([reply or bash("push")])
        guard = plugin(Hooks([self.policy]), tools=TOOLS)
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
        if request.param == "no shared store":
            monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("other")))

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
    assert second["judged"] == ([] if is_shared else ["push"])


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


def test_a_tool_that_pauses_itself_keeps_its_verdict():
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
    assert not agent(answers(result, "origin")).interrupts
    assert ran == [("nice push", "origin")] and policy.verdicts() == [("nice push", "allow")]
    assert not policy.events("PostToolUseFailure")


def test_a_call_in_the_background_waits_for_its_answer():
    ran, model = [], ScriptedModel([bash("push")], strict=False)
    guard = plugin(Hooks([Policy()]), tools=TOOLS)
    agent = agent_for(model, pretend_shell(ran), plugins=[guard], background_tasks={"always": ["run_shell"]})
    result = agent("Go.")
    assert [each.reason["args"] for each in result.interrupts] == [{"cmd": "nice push"}] and ran == []
    assert not agent(answers(result, True)).interrupts
    assert ran == ["nice push"] and "ran nice push" in received(model)
