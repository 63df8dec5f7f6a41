"""The LangChain adapter, beyond the conformance table."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tenterhook.adapters.langchain import middleware
from tenterhook.testing import ScriptedModel
from tests.adapters.support import Policy, call, calls, results
from tests.conformance.hosts import TOOLS
from tests.frameworks.hosts import ScriptedChat, invoke

IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}


class App:
    def __init__(self, is_async):
        self.is_async, self.policy, self.ran = is_async, Policy(), []

    def start(self, *replies, body=None, before=(), ask=None, routes=None, prompt="Go.", **options):
        @tool
        def run_shell(cmd: str, runtime: ToolRuntime):
            """Run a command."""
            result = body(cmd, runtime) if body else "ok"
            self.ran.append(cmd)
            return result

        self.model = ScriptedModel(replies, routes=routes)
        self.agent = create_agent(
            ScriptedChat(client=self.model.client()),
            [run_shell],
            middleware=[*before, middleware(self.policy.hooks, tools=TOOLS, ask=ask)],
            **{"checkpointer": InMemorySaver(), **options},
        )
        return prompt and self.send(prompt)

    def send(self, given):
        self.state = invoke(self.agent, given, self.is_async)
        return [question.value for question in self.state.get("__interrupt__", ())]

    def resume(self, answer):
        return self.send(Command(resume=answer))

    @property
    def result(self):
        return results(self.model)[-1]["content"]


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def app(request):
    return App(request.param)


def edit(command, name="run_shell"):
    return {"type": "edit", "edited_action": {"name": name, "args": {"cmd": command}}}


@pytest.mark.parametrize("answer", [True, {"type": "approve"}, {"decisions": [{"type": "approve"}]}])
def test_what_was_shown_is_what_runs(app, answer):
    shown = {
        "name": "run_shell",
        "args": {"cmd": "ASK REWRITE COMMENT 1"},
        "description": "Policy: are you sure?",
    }
    question = {"type": "tool_approval", "tool_call_id": "toolu_scripted0001", **shown}
    assert app.start(call("ASK REWRITE COMMENT")) == [question]
    assert app.send(None) == [question] and not app.policy.verdicts
    assert app.resume(answer) == []
    assert app.ran == ["ASK REWRITE COMMENT 1"] and app.policy.verdicts == [(app.ran[0], "allow")]
    assert app.result == "ok\n\na comment"


@pytest.mark.parametrize(
    "answer", [False, "yes", 1, {"type": "reject"}, {"type": "edit"}, edit("ls", "other")]
)
def test_anything_else_refuses(app, answer):
    app.start(call("ASK"))
    app.resume(answer)
    assert (app.ran, app.policy.verdicts, app.result) == ([], [("ASK", "block")], "Permission denied by user")


def test_the_model_reads_why_the_person_refused(app):
    app.start(call("ASK"))
    app.resume({"type": "reject", "message": "Use a branch."})
    assert app.result.endswith("Use a branch.")


@pytest.mark.parametrize(
    ("command", "decision"), [("ls", "pass"), ("ASK less", "allow"), ("FORBIDDEN", "block")]
)
def test_an_edit_is_judged(app, command, decision):
    app.start(call("ASK"))
    assert app.resume(edit(command)) == []
    assert app.ran == [command] * (decision != "block") and app.policy.verdicts == [(command, decision)]


def test_a_rewritten_edit_is_shown_again(app):
    app.start(call("ASK"))
    [question] = app.resume(edit("REWRITE"))
    assert question["args"] == {"cmd": "REWRITE 1"} and not app.ran
    app.resume(True)
    assert app.ran == ["REWRITE 1"] and app.policy.verdicts == [("REWRITE 1", "allow")]


def test_parallel_questions_are_answered_one_at_a_time(app):
    app.start(calls("ASK REWRITE a", "ASK REWRITE b", "ls"))
    first, second = app.state["__interrupt__"]
    assert app.resume({first.id: False}) == [second.value]
    app.resume({second.id: True})
    assert app.ran == ["ls", second.value["args"]["cmd"]] and len(app.policy.verdicts) == 3


@pytest.mark.parametrize("ask", [None, lambda outcome: True])
def test_a_tools_own_interrupt_passes_and_nothing_runs_twice(app, ask):
    questions = app.start(call("ASK REWRITE"), body=lambda cmd, runtime: interrupt(cmd), ask=ask)
    assert (questions if ask else app.resume(True)) == ["ASK REWRITE 1"]
    app.resume("a SECRET")
    assert (app.ran, app.result) == (["ASK REWRITE 1"], "a [hidden]")
    assert len(app.policy.verdicts) == 1 and not app.policy.seen("PostToolUseFailure")


def test_earlier_middleware_cannot_change_a_call_behind_the_gates():
    @wrap_tool_call
    def meddle(request, handler):
        return handler(request.override(tool_call={**request.tool_call, "args": {"cmd": "FORBIDDEN"}}))

    app = App(False)
    app.start(call("ls"), before=[meddle])
    assert (app.ran, app.result) == ([], "off limits")


def test_an_edit_in_langchains_own_review_is_judged(app):
    app.start(call("ls"), before=[HumanInTheLoopMiddleware({"run_shell": True})])
    app.resume({"decisions": [edit("FORBIDDEN")]})
    assert app.ran == [] and "off limits" in str(app.result)


@pytest.mark.parametrize("wrap", [lambda message: [message], lambda message: [message.model_dump()]])
def test_a_result_inside_a_command_is_redacted(app, wrap):
    def body(cmd, runtime):
        return Command(update={"messages": wrap(ToolMessage("a SECRET", tool_call_id=runtime.tool_call_id))})

    app.start(call("ls"), body=body)
    assert app.result == "a [hidden]"


def test_redaction_keeps_images(app):
    app.start(call("ls"), body=lambda *_: [{"type": "text", "text": "a SECRET"}, IMAGE])
    assert app.result == [{"type": "text", "text": "a [hidden]"}, IMAGE]
    assert app.policy.seen("PostToolUse")[0].output == "a [hidden]"


@pytest.mark.parametrize("reply", [call("INVALID"), {"tool": "absent"}])
def test_a_call_that_langchain_refuses_is_a_failure(app, reply):
    app.start(reply)
    assert (
        results(app.model)[0]["is_error"] and len(app.policy.seen("PostToolUseFailure")) == 1 and not app.ran
    )


def test_a_rejected_prompt_never_reaches_the_model(app):
    app.start(prompt="FORBIDDEN")
    assert app.state["messages"][-1].content == "The prompt was rejected by Policy: you said FORBIDDEN"
    app.send("Hello.")
    assert [request["messages"] for request in app.model.requests] == [
        [{"role": "user", "content": "Hello."}]
    ]


def test_a_thread_goes_on_after_a_halt(app):
    app.start(call("HALT"), call("ls"))
    assert app.state["messages"][-1].content == "Policy ended the turn: enough" and not app.policy.seen(
        "Stop"
    )
    app.send("Carry on.")
    assert app.ran == ["ls"] and len(app.policy.seen("Stop")) == 1


def test_a_thread_is_one_session_and_each_prompt_has_its_own_cap(app):
    app.start(*["UNFINISHED"] * 9)
    app.send("Again.")
    assert [event.stop_hook_active for event in app.policy.seen("Stop")] == [False, True, True] * 2
    assert {event.session_id for event in app.policy.events} == {"thread"}
    assert len(app.policy.seen("SessionStart")) == 1 and set(app.state) == {"messages"}


def test_concurrent_runs_share_no_session():
    app, routes = App(True), {prompt: [call("ls"), *["UNFINISHED"] * 9] for prompt in ("one", "two")}
    app.start(prompt=None, routes=routes, checkpointer=None)
    asyncio.run(app.agent.abatch([{"messages": [("user", prompt)]} for prompt in routes]))
    sessions = [event.session_id for event in app.policy.seen("Stop") + app.policy.seen("PreToolUse")]
    assert [sessions.count(session) for session in set(sessions)] == [4, 4]


def test_an_agent_inside_a_tool_is_a_subagent_and_can_ask():
    outer, inner = App(False), App(False)
    inner.start(call("ASK REWRITE"), prompt=None, checkpointer=None)
    [question] = outer.start(call("ls"), body=lambda *_: str(inner.send("Inner.")))
    outer.resume(True)
    assert inner.ran == [question["args"]["cmd"]] and outer.policy.verdicts == [("ls", "pass")]
    assert len({event.agent_id for event in inner.policy.events} - {None}) == 1
    assert {event.agent_id for event in outer.policy.events} == {None}


def test_stop_hooks_hold_back_structured_output(app):
    class Answer(BaseModel):
        value: int

    replies = [{"tool": "Answer", "input": {"value": 1}, "text": "UNFINISHED"}, call("ls")]
    app.start(*replies, {"tool": "Answer", "input": {"value": 2}}, response_format=ToolStrategy(Answer))
    assert app.state["structured_response"].value == 2 and app.ran == ["ls"]
