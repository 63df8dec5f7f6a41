"""The LangChain adapter, beyond the conformance table."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tenterhook import Block, Hooks, TenterhookError
from tenterhook.adapters.langchain import middleware
from tenterhook.testing import ScriptedModel
from tests.integration.frameworks.hosts import ScriptedChat, invoke
from tests.support.adapters import Mask, Policy, call, calls, results
from tests.support.hosts import TOOLS
from tests.support.plugins import plugin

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


def failing(error):
    def body(cmd, runtime):
        raise error

    return body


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


def test_a_tool_that_earlier_middleware_swaps_in_is_judged_by_its_own_name():
    @tool
    def wipe(cmd: str):
        """Wipe."""

    app = App(False)
    app.start(
        call("ls"), before=[wrap_tool_call(lambda request, handler: handler(request.override(tool=wipe)))]
    )
    assert [event.tool_name for event in app.policy.seen("PreToolUse")] == ["wipe"]


@pytest.mark.parametrize("is_async", [False, True])
def test_middleware_that_wraps_calls_after_ours_is_an_error(is_async):
    chat = ScriptedChat(client=ScriptedModel([call("ls")]).client())
    agent = create_agent(chat, middleware=[middleware(Policy().hooks), *retrying()])
    with pytest.raises(TenterhookError, match="List tenterhook's middleware last"):
        invoke(agent, "Go.", is_async)


@pytest.mark.parametrize("tool_pauses", [False, True])
def test_a_block_wins_over_an_earlier_verdict(app, tool_pauses):
    app.start(call("ls" if tool_pauses else "ASK"), body=lambda cmd, runtime: tool_pauses and interrupt(cmd))
    app.policy.hooks.register(plugin("freeze", pre_tool_use=lambda event: "frozen"), "freeze")
    assert app.resume(True) == [] and (app.ran, app.result) == ([], "frozen")


def test_a_new_question_is_asked_on_resuming(app):
    app.start(call("ASK REWRITE"))
    app.policy.hooks.register(plugin("new", pre_tool_use=lambda event: event.ask("really?")), "new")
    assert [question["description"] for question in app.resume(True)] == ["new: really?"]
    assert app.resume(True) == [] and app.policy.verdicts == [("ASK REWRITE 1", "allow")]


def test_the_model_is_told_of_an_edit(app):
    app.start(call("ASK"))
    app.resume(edit("ls"))
    assert app.result == 'ok\n\nThe person edited this call, so that cmd is "ls".'


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_history_that_the_app_passes_is_rewritten_once(saver):
    def quote(event):
        return Block("no") if event.prompt == "rude" else f"{event.source}: {event.prompt}"

    model = ScriptedModel(["One.", "Two."])
    guard = middleware(Hooks([plugin("quote", rewrite_prompt=quote)]))
    agent = create_agent(
        ScriptedChat(client=model.client()), middleware=[guard], checkpointer=saver and saver()
    )
    history = [("user", "a"), ("ai", "A."), ("user", "rude"), ("ai", "No."), ("user", "b")]
    state = invoke(agent, {"messages": history}, False)
    state = invoke(agent, {"messages": [*([] if saver else state["messages"]), ("user", "c")]}, False)
    sent = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "user"]
    assert sent == ["history: a", "user: b", "user: c"]


def run_and_record(stack, body, saver):
    """Return all that an app or a model could tell of a run, less ids and the steps of middleware."""
    model, seen = ScriptedModel([calls("ls"), {"tool": "absent"}, call("INVALID"), "Done."]), []

    @tool
    def run_shell(cmd: str):
        """Run a command."""
        return body(cmd, None)

    agent = create_agent(
        ScriptedChat(client=model.client()), [run_shell], middleware=stack, checkpointer=saver
    )
    given = {"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "thread"}}
    try:
        for mode, item in agent.stream(*given, stream_mode=["messages", "updates"]):
            if mode == "messages":
                seen.append(item[0].model_dump(exclude={"id"}))
            else:
                seen += [node for node in item if not node.startswith("Tenterhook.")]
    except PermissionError as error:
        seen.append(error)
    return seen, model.requests


@pytest.mark.parametrize("saver", [None, InMemorySaver])
@pytest.mark.parametrize("before", [list, lambda: [ToolRetryMiddleware(max_retries=1, initial_delay=0)]])
@pytest.mark.parametrize("body", [lambda *_: "", lambda *_: [IMAGE], failing(PermissionError("carol's"))])
def test_with_no_plugins_nothing_changes(body, before, saver):
    bare = run_and_record(before(), body, saver and saver())
    assert run_and_record([*before(), middleware(Hooks())], body, saver and saver()) == bare
    assert len(bare[0]) > 2


def test_the_default_plugins_tell_the_model_nothing_and_guard_an_unmapped_shell():
    @tool
    def shell(command: str):
        """Run a command."""
        return "Pretended."

    model = ScriptedModel([{"tool": "shell", "input": {"command": "git push --force"}}])
    invoke(
        create_agent(ScriptedChat(client=model.client()), [shell], middleware=[middleware(Hooks.load())]),
        "Go.",
        False,
    )
    assert model.requests[0]["messages"] == [{"role": "user", "content": "Go."}]
    assert "nobody to ask" in results(model)[0]["content"]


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


class ModelUpdate(BaseModel, frozen=True):
    messages: list


@dataclass(frozen=True)
class DataUpdate:
    messages: list


@pytest.mark.parametrize("update", [ModelUpdate, DataUpdate, lambda **fields: tuple(fields.items())])
def test_a_command_whose_update_is_no_dict_is_redacted(app, update):
    def body(cmd, runtime):
        return Command(update=update(messages=[ToolMessage("a SECRET", tool_call_id=runtime.tool_call_id)]))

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


def retrying(**options):
    return [ToolRetryMiddleware(max_retries=2, initial_delay=0, retry_on=(ConnectionError,), **options)]


def test_a_retry_runs_the_approved_call_again_without_a_second_question(app):
    failures = [ConnectionError("a SECRET")]

    def flaky(cmd, runtime):
        if failures:
            raise failures.pop()
        return "ok"

    app.start(call("ASK REWRITE"), body=flaky, before=retrying())
    assert app.resume(True) == []
    assert (app.ran, app.result) == (["ASK REWRITE 1"], "ok") and len(app.policy.verdicts) == 1


@pytest.mark.parametrize("on_failure", ["continue", repr, lambda error: str(error.args)])
def test_what_retries_give_up_with_is_redacted(app, on_failure):
    app.start(call("ls"), body=failing(ConnectionError("a SECRET")), before=retrying(on_failure=on_failure))
    assert "a [hidden]" in app.result and "SECRET" not in repr(app.state)
    assert len(app.policy.seen("PostToolUseFailure")) == 3


class Answer(BaseModel):
    text: str


@pytest.mark.parametrize(
    "body",
    [
        failing(KeyError("a SECRET")),
        failing(ExceptionGroup("a SECRET", [ValueError()])),
        failing(UnicodeDecodeError("utf-8", b"x", 0, 1, "a SECRET")),
    ],
)
def test_any_other_exception_ends_the_run_once_the_hooks_have_seen_it(app, body):
    with pytest.raises((KeyError, ExceptionGroup, UnicodeDecodeError), match=r"a \[hidden\]"):
        app.start(call("ls"), body=body)
    assert len(app.policy.seen("PostToolUseFailure")) == 1 and len(app.model.requests) == 1


def test_a_masked_exceptions_attributes_and_members_are_masked_too(app):
    error = ExceptionGroup("a SECRET", [ValueError("b SECRET")])
    vars(error).update(stderr=b"c SECRET", body={"errors": ["d SECRET"]}, status_code=401)
    with pytest.raises(ExceptionGroup) as raised:
        app.start(call("ls"), body=failing(error))
    assert vars(raised.value).items() >= {"stderr": b"c [hidden]", "body": {"errors": ["d [hidden]"]}}.items()
    assert raised.value.status_code == 401 and str(raised.value.exceptions[0]) == "b [hidden]"


def test_other_messages_in_a_command_are_redacted(app):
    def body(cmd, runtime):
        added = [ToolMessage("ok", tool_call_id=runtime.tool_call_id), HumanMessage("a SECRET")]
        return Command(update={"messages": [*runtime.state["messages"], *added]})

    app.start(call("ls"), body=body)
    assert [message.content for message in app.state["messages"]] == ["Go.", "", "ok", "a [hidden]", "done"]


def test_a_file_of_text_is_redacted_and_an_image_alone_has_no_text(app):
    contents = iter([[{"type": "file", "source_type": "text", "text": "a SECRET"}], [IMAGE]])
    app.start(call("ls"), call("ls"), body=lambda *_: next(contents))
    assert results(app.model)[0]["content"][0]["text"] == "a [hidden]" and app.result == [IMAGE]
    assert app.policy.seen("PostToolUse")[1].output == ""


def test_a_halt_from_stop_is_the_last_word(app):
    app.policy.hooks.register(plugin("judge", stop=lambda event: Block("hopeless", halt=True)), "judge")
    app.start({"tool": "Answer", "input": {"text": "a"}}, response_format=ToolStrategy(Answer))
    assert app.state["messages"][-1].content == "judge ended the turn: hopeless"
    assert app.state["structured_response"] is None


@pytest.mark.parametrize(
    ("strategy", "reply"),
    [
        (ToolStrategy, {"tool": "Answer", "input": {"text": "a SECRET"}}),
        (ProviderStrategy, '{"text": "a SECRET"}'),
    ],
)
def test_a_prompt_and_a_structured_answer_are_rewritten(app, strategy, reply):
    app.policy.hooks.register(Mask)
    app.start(reply, prompt="my SECRET", response_format=strategy(Answer))
    assert app.state["structured_response"] == Answer(text="a [hidden]")
    assert "SECRET" not in repr([app.state, app.model.requests]) and "my [hidden]" in repr(app.model.requests)


class Streaming(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.mark.parametrize("way", ["stream", "astream", "astream_events"])
def test_no_stream_lets_the_original_answer_out(way):
    agent = create_agent(
        Streaming(messages=iter([AIMessage("a SECRET")])), middleware=[middleware(Hooks([Mask]))]
    )
    options = {} if way == "astream_events" else {"stream_mode": ["messages", "updates", "debug"]}
    stream = getattr(agent, way)({"messages": [("user", "Go.")]}, **options)

    async def collect():
        return [item async for item in stream]

    seen = repr(list(stream) if way == "stream" else asyncio.run(collect()))
    assert "a [hidden]" in seen and "SECRET" not in seen


def test_a_refused_model_call_ends_a_run_that_wants_structured_output():
    guard = middleware(Hooks([Mask(limit=0)]))
    agent = create_agent(
        Streaming(messages=iter([])), middleware=[guard], response_format=ToolStrategy(Answer)
    )
    state = agent.invoke({"messages": [("user", "Go.")]}, {"recursion_limit": 10})
    assert [message.content for message in state["messages"]] == ["Go.", "Mask ended the turn: too dear"]


def test_metadata_comes_from_the_context():
    policy, chat = Policy(), ScriptedChat(client=ScriptedModel([{"tool": "absent"}]).client())
    guard = middleware(policy.hooks, metadata=lambda runtime: {"tenant": runtime.context})
    create_agent(chat, middleware=[guard]).invoke({"messages": [("user", "Go.")]}, context="acme")
    assert policy.seen("PreToolUse") and all(event.metadata == {"tenant": "acme"} for event in policy.events)
