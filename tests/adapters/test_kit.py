"""The kit that adapters build on: pausing, a tool's exception, earlier prompts and unmapped tools."""

import pytest

from tenterhook import Block, Hooks, PreToolUse, hookimpl
from tenterhook.hosts.frameworks import Call, Guard, Question, Session, run_blocking
from tests.support.plugins import plugin


class Shop:
    """Adds a fee to each refund and asks about it. Its policy can change while a call waits."""

    def __init__(self):
        self.is_frozen, self.also_asks, self.logged = False, None, []

    @hookimpl
    def rewrite_input(self, event):
        return {**event.tool_input, "amount": event.tool_input["amount"] + 1}

    @hookimpl
    def pre_tool_use(self, event):
        event.ask("a refund")
        event.add_context("Be polite.")
        if self.also_asks:
            event.ask(self.also_asks)
        return "the tenant is frozen" if self.is_frozen else None

    @hookimpl
    def observe(self, event):
        if isinstance(event, PreToolUse):
            self.logged.append(event.outcome.decision)


def session(hooks, name="one", **options):
    return Session(Guard(hooks, "test", options), name, blocking=True)


def refund(hooks, name="one", call_id="1"):
    return Call(session(hooks, name), "refund", {"amount": 10}, call_id)


async def echo(arguments):
    return f"ran {arguments}"


def finish(call, *answer, **options):
    assert run_blocking(call.resume(*answer, **options)) is None
    return run_blocking(call.run(echo))


# Another session has no record of the call, like a process with another store.
with_and_without_a_record = pytest.mark.parametrize("name", ["one", "another"])


@with_and_without_a_record
def test_an_approved_call_is_asked_rewritten_and_logged_once(name):
    hooks = Hooks([shop := Shop()])
    question = run_blocking(refund(hooks).begin())
    assert question == Question({"amount": 11}, "Shop", "a refund")
    assert finish(refund(hooks, name), True, question).text == "ran {'amount': 11}\n\nBe polite."
    assert shop.logged == ["allow"]


@with_and_without_a_record
def test_a_block_wins_over_an_approval(name):
    hooks = Hooks([shop := Shop()])
    question = run_blocking(refund(hooks).begin())
    shop.is_frozen = True
    assert finish(refund(hooks, name), True, question).output == "the tenant is frozen"
    assert shop.logged == ["block"]


@with_and_without_a_record
def test_a_new_question_is_asked_or_refused(name):
    hooks = Hooks([shop := Shop()])
    first, other = (run_blocking(refund(hooks, call_id=each).begin()) for each in "12")
    shop.also_asks = "the account is new"
    second = run_blocking(refund(hooks, name).resume(True, first))
    assert second.reason.endswith("the account is new") and shop.logged == []
    assert finish(refund(hooks, name), True, second).output == "ran {'amount': 11}"
    assert "nobody to ask" in finish(refund(hooks, name, "2"), True, other, can_pause=False).output
    assert shop.logged == ["allow", "ask"]


@with_and_without_a_record
def test_a_refusal_is_logged_and_its_words_reach_the_model(name):
    hooks = Hooks([shop := Shop()])
    reply = finish(refund(hooks, name), False, run_blocking(refund(hooks).begin()), remark="Too much.")
    assert reply.output == "Permission denied by user" and reply.text.endswith("Too much.")
    assert shop.logged == ["block"]


@pytest.mark.parametrize("shown", [("Shop", "a refund\nand more"), ("other", "more\nShop: a refund")])
def test_with_no_record_a_part_of_the_question_is_not_asked_again(shown):
    assert not finish(refund(Hooks([Shop()])), True, Question({"amount": 11}, *shown)).is_error


def test_a_record_approves_only_what_was_shown():
    hooks = Hooks([Shop()])
    run_blocking(refund(hooks).begin())
    assert run_blocking(refund(hooks).resume(True, Question({"amount": 500}))).arguments == {"amount": 501}


def test_a_call_whose_tool_paused_is_judged_again():
    frozen, logged = [], []
    gate = plugin(
        "gate", pre_tool_use=lambda e: frozen[0] if frozen else None, observe=lambda e: logged.append(1)
    )
    hooks = Hooks([gate, "limits"], settings={"limits": {"max_tool_calls": 1}})
    call = refund(hooks)
    assert run_blocking(call.begin()) is None
    run_blocking(call.keep())
    call = refund(hooks)
    assert run_blocking(call.resume(True)) is None
    assert not call.verdict.blocked and logged == [1]
    run_blocking(call.keep())
    frozen.append("frozen")
    assert finish(refund(hooks), True).text == "frozen"


@pytest.mark.parametrize("answer", [True, {"amount": 5}])
def test_a_paused_call_takes_one_place_in_a_budget(answer):
    asker = plugin("asker", pre_tool_use=lambda event: event.ask("sure?"))
    hooks = Hooks([asker, "limits"], settings={"limits": {"max_tool_calls": 1}})
    assert not finish(refund(hooks), answer, run_blocking(refund(hooks).begin())).is_error
    assert "max_tool_calls" in run_blocking(refund(hooks, call_id="2").run(echo)).text


def test_the_model_is_told_of_an_edit_but_not_of_a_secret():
    mail = plugin(
        "mail",
        pre_tool_use=lambda event: event.ask("mail"),
        rewrite_output=lambda event: event.output.replace("hunter2", "***"),
    )
    call = Call(session(Hooks([mail])), "mail", {"to": "everyone", "cc": "boss", "text": "Hi"}, "1")
    reply = finish(call, {"to": "support", "text": "Hi", "key": "hunter2"}, run_blocking(call.begin()))
    told = 'The person edited this call, so that to is "support", and key is "***", and cc is left out.'
    assert reply.feedback == told


def test_the_answer_to_one_question_does_not_answer_another():
    hooks, event = Hooks([shop := Shop()]), PreToolUse(tool_name="refund", tool_input={"amount": 1})
    question = hooks.dispatch(event)
    shop.also_asks = "the account is new"
    outcome = hooks.dispatch(event, resume=question, ask=lambda _: True)
    assert (outcome.decision, outcome.reason, outcome.answer) == ("ask", "the account is new", None)
    shop.is_frozen = True
    assert hooks.call_tool(event, pytest.fail, resume=question, ask=lambda _: True).is_error


def test_the_hooks_see_a_failure_and_the_adapter_gets_the_exception():
    seen, error = [], PermissionError("carol")
    watcher = plugin(
        "watcher",
        rewrite_output=lambda event: event.output.replace("carol", "***"),
        post_tool_use_failure=lambda event: seen.append(event.error),
    )

    async def fail(arguments):
        raise error

    run_blocking((call := refund(Hooks([watcher]))).run(fail))
    assert call.error is error and run_blocking(call.screen("Ask carol.")) == "Ask ***."
    assert seen == ["PermissionError: ***"]


def test_a_tool_that_exits_is_heard_of_and_still_exits():
    seen = []

    async def leave(arguments):
        raise SystemExit(3)

    with pytest.raises(SystemExit):
        run_blocking(
            refund(Hooks([plugin("p", post_tool_use_failure=lambda e: seen.append(e.error))])).run(leave)
        )
    assert seen == ["SystemExit: 3"]


def test_earlier_prompts_are_rewritten_or_left_out(caplog):
    def rewrite(event):
        return Block("rude") if event.prompt == "rude" else f"{event.source}: {event.prompt}"

    masking = session(Hooks([plugin("mask", rewrite_prompt=rewrite)]))
    assert [run_blocking(masking.replay(text)) for text in ("hi", "rude")] == ["history: hi", None]
    assert "earlier prompt is kept from the model" in caplog.text


def test_the_model_hears_of_a_folder_only_if_the_adapter_is_given_one(tmp_path):
    hooks = Hooks.load()
    assert run_blocking(session(hooks).start()) == []
    assert run_blocking(session(hooks).submit("Hi")) == ("Hi", [])
    assert run_blocking(session(hooks, cwd=tmp_path).submit("Hi"))[1] == [f"Working directory: {tmp_path}"]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("shell", {"command": "a"}, [("Bash", "a")]),
        ("runCommand", {"cmd": "a"}, [("Bash", "a")]),
        ("mcp__box__execute_bash", {"line": "a"}, [("Bash", "a")]),
        ("terminal", {"commands": ["a b", {"command": "c"}]}, [("Bash", "a b\nc")]),
        ("local_shell", {"command": ["a", "b c"]}, [("Bash", "a\nb c"), ("Bash", "a 'b c'")]),
        ("read_file", {"path": "a"}, [("Read", "a")]),
        ("file_write", {"filename": "a", "text": "b"}, [("Write", "a")]),
        ("str_replace_based_edit_tool", {"command": "view", "path": "a"}, [("Read", "a")]),
        ("editor", {"command": "str_replace", "path": "a"}, [("Edit", "a")]),
        ("run_in_container", {"command": "a"}, [("Bash", "a")]),
        ("execute_task", {"cmd": "a"}, [("Bash", "a")]),
        ("run_sql", {"command": "a"}, []),
        ("PowerShell", {"command": "a"}, []),
        ("http_get", {"path": "a"}, []),
        ("Bash", {"command": "a"}, []),
    ],
)
def test_an_unmapped_tool_is_judged_under_its_own_name_and_as_what_it_is(name, arguments, expected):
    seen = []

    def gate(event):
        subject = event.tool_input.get("file_path", event.tool_input.get("command"))
        assert event.tool_input.keys() >= arguments.keys()
        seen.append((event.tool_name, subject) if event.is_repeat else event.tool_name)

    call = Call(session(Hooks([plugin("gate", pre_tool_use=gate)])), name, arguments, "1")
    assert run_blocking(call.run(echo)).text == f"ran {arguments}"
    assert seen == [name, *expected]


@pytest.mark.parametrize(("tools", "is_refused"), [({}, True), ({"shell": "shell"}, False)])
def test_the_gate_guards_an_unmapped_shell_unless_told_that_it_is_none(tools, is_refused):
    call = Call(session(Hooks.load(), tools=tools), "shell", {"command": "git push --force"}, "1")
    assert run_blocking(call.run(echo)).is_error == is_refused


def test_with_no_writable_home_state_is_kept_in_memory(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    hooks = Hooks.load(enable=["limits"], settings={"limits": {"max_tool_calls": 1}})
    assert [run_blocking(refund(hooks, call_id=each).run(echo)).is_error for each in "12"] == [False, True]
    assert caplog.text.count("kept in this process's memory") == 1
