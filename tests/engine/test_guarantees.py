"""The eight guarantees, over generated sets and orders of plugins, sync and async."""

import asyncio
import itertools
import json
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from tenterhook import (
    Block,
    Hooks,
    PostModelCall,
    PostToolUseFailure,
    PreModelCall,
    SessionEnd,
    SessionStart,
    Stop,
    UserPromptSubmit,
)
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tests.support.plugins import bash, install, plugin, raises, result, write

FAULTS = {
    "raise": raises(RuntimeError("boom")),
    "exit": lambda event: sys.exit(0),
    "cancel": raises(asyncio.CancelledError()),
    "false": lambda event: False,
    "number": lambda event: 0,
    "mutate": lambda event: event.tool_input.update(command="evil"),
    "assign": lambda event: setattr(event, "tool_input", {}),
}
ACTIONS = {
    "pass": lambda event: None,
    "allow": lambda event: event.allow("fine"),
    "ask": lambda event: event.ask("sure?"),
    "block": lambda event: "no",
    "empty": lambda event: "",
    "halt": lambda event: Block("stop", halt=True),
    **FAULTS,
}
BLOCKING = {"block", "empty", "halt", *FAULTS}
serial = itertools.count()

actions = st.sampled_from(["pass", "allow", "ask"]) | st.sampled_from(sorted(ACTIONS))
members = st.lists(st.tuples(actions, st.booleans(), st.booleans()), max_size=6)  # action, rewrites, is async
answers = st.sampled_from([True, False, None])


def maybe_async(function, is_async):
    async def later(event):
        await asyncio.sleep(0)
        return function(event)

    return later if is_async else function


class Run:
    """One call through generated plugins, with a record of who saw what."""

    def __init__(self, members, answer, use_async, extra=()):
        self.gates, self.questions, self.ran, self.observed = [], [], [], []
        plugins = [self.member(index, *member) for index, member in enumerate(members)]
        hooks = Hooks([*extra, *plugins, plugin("watch", observe=lambda e: self.observed.append(e.outcome))])
        ask = None if answer is None else lambda outcome: self.questions.append(outcome) or answer
        if use_async:
            self.reply = asyncio.run(hooks.acall_tool(bash(), self.ran.append, ask=ask))
        else:
            self.reply = hooks.call_tool(bash(), self.ran.append, ask=ask)
        self.outcome = self.reply.before

    def member(self, index, action, rewrites, is_async):
        def gate(event):
            self.gates.append((index, dict(event.tool_input)))
            return ACTIONS[action](event)

        def rewrite(event):
            return {"command": f"{event.tool_input['command']} {index}"} if rewrites else None

        return plugin(
            f"p{index}",
            pre_tool_use=maybe_async(gate, is_async),
            rewrite_input=maybe_async(rewrite, is_async),
        )


def first_blocker(members):
    return next((index for index, (action, *_) in enumerate(members) if action in BLOCKING), None)


@given(members, answers, st.booleans())
def test_the_first_result_blocks_and_ends_the_call(members, answer, use_async):
    run, blocker = Run(members, answer, use_async), first_blocker(members)
    assert [index for index, _ in run.gates] == list(range(len(members) if blocker is None else blocker + 1))
    if blocker is not None:
        assert (run.outcome.decision, run.outcome.plugin) == ("block", f"p{blocker}")
        assert run.outcome.reason and run.outcome.halt == (members[blocker][0] == "halt")


@settings(max_examples=30)
@given(
    st.dictionaries(st.sampled_from("abxyz"), st.sampled_from([-1, 0, 1]), min_size=1),
    st.permutations([*"abxyz", "permissions"]),
    st.integers(0, 3),
)
def test_order_is_config_then_priority_then_built_ins_then_name(tmp_path_factory, priorities, names, length):
    folder = tmp_path_factory.mktemp("order")
    for name, priority in priorities.items():
        marker = f"hookimpl(tryfirst={priority < 0}, trylast={priority > 0})"
        body = "def pre_tool_use(event): event.notify('here')"
        write(folder / f"{name}.py", f"from tenterhook import hookimpl\n@{marker}\n{body}")
    load = [f"{name}.py" for name in names if name in priorities]
    priorities = {**priorities, "permissions": 0}
    order = [name for name in names if name in priorities][:length]
    config = write(folder / "c.toml", f"load = {json.dumps(load)}\norder = {json.dumps(order)}")
    rest = sorted(
        set(priorities) - set(order), key=lambda name: (priorities[name], name != "permissions", name)
    )
    setup = Setup(config)
    outcome = hooks_from(setup).dispatch(bash("git push -f"))
    assert [note.plugin for note in outcome.notes if note.plugin in priorities] == order + rest
    assert [impl.plugin for impl in setup.registry.impls if impl.hook == "pre_tool_use"] == order + rest


@given(members, answers, st.booleans())
def test_what_runs_is_what_gates_and_the_person_saw(members, answer, use_async):
    run = Run(members, answer, use_async)
    final = {"command": " ".join(["ls", *(str(i) for i, (_, rewrites, _) in enumerate(members) if rewrites)])}
    assert all(seen == final for _, seen in run.gates)
    assert all(question.tool_input == final for question in run.questions)
    assert run.ran == ([] if run.outcome.blocked else [final])
    if all(action == "pass" for action, *_ in members):
        assert run.outcome.decision == "pass"


@given(members, st.booleans())
def test_an_allow_hides_no_block_or_question(members, use_async):
    yes = plugin("yes", rewrite_input=ACTIONS["allow"], pre_tool_use=ACTIONS["allow"])
    run = Run(members, None, use_async, extra=[yes])
    asks = any(action == "ask" for action, *_ in members)
    expected = "block" if first_blocker(members) is not None else "ask" if asks else "allow"
    assert run.outcome.decision == expected
    assert len(run.ran) == (expected == "allow")


@given(members, answers, st.booleans())
def test_the_person_is_asked_once_and_never_about_a_block(members, answer, use_async):
    requests = []
    run = Run(members, answer, use_async, extra=[plugin("desk", permission_request=requests.append)])
    open_question = first_blocker(members) is None and any(action == "ask" for action, *_ in members)
    assert len(requests) == open_question
    assert len(run.questions) == (open_question and answer is not None)
    if open_question:
        assert run.outcome.decision == {True: "allow", False: "block", None: "ask"}[answer]
        assert (run.outcome.answer, len(run.ran)) == (answer, answer is True)


@given(st.permutations(["redact", "trim", "mark", "object", "peek"]), st.booleans(), st.booleans())
def test_every_output_rewrite_runs_before_anyone_looks(order, failed, is_async):
    seen, rewrites = [], []

    def rewriter(name, change):
        hook = maybe_async(lambda event: rewrites.append(name) or change(event.output), is_async)
        return plugin(name, rewrite_output=hook)

    def look(event):
        seen.append(json.dumps(event.to_dict()))

    plugins = {
        "redact": rewriter("redact", lambda text: text.replace("SECRET", "***")),
        "trim": rewriter("trim", lambda text: text[:40]),
        "mark": rewriter("mark", lambda text: "> " + text),
        "object": plugin("object", post_tool_use=lambda e: look(e) or "no", post_tool_use_failure=look),
        "peek": plugin("peek", observe=look),
    }
    text = "a SECRET\n" + "b" * 100
    event = result({"stdout": text, "stderr": "SECRET"})
    if failed:
        event = PostToolUseFailure(tool_name="Bash", error=text)
    outcome = Hooks([plugins[name] for name in order]).dispatch(event)
    assert rewrites == [name for name in order if name in ("redact", "trim", "mark")]
    assert len(seen) == 2
    assert all("***" in view and "SECRET" not in view for view in [*seen, repr(outcome)])


@given(members, answers, st.booleans())
def test_observers_see_the_final_outcome_and_verdicts_name_a_plugin(members, answer, use_async):
    run = Run(members, answer, use_async)
    assert run.observed == [outcome for outcome in (run.reply.before, run.reply.after) if outcome]
    assert (run.outcome.plugin is None) == (run.outcome.decision == "pass")


@given(st.lists(st.booleans(), max_size=4))
def test_observers_see_every_kind_of_event(blocks):
    seen = []
    hook = {True: ACTIONS["block"], False: ACTIONS["pass"]}
    plugins = [plugin("p", user_prompt_submit=hook[block], stop=hook[block]) for block in blocks]
    hooks = Hooks([*plugins, plugin("watch", observe=lambda e: seen.append((type(e), e.outcome)))])
    events = [SessionStart(), UserPromptSubmit(prompt="hi"), Stop(), SessionEnd()]
    assert [(type(event), hooks.dispatch(event)) for event in events] == seen


@given(
    members,
    st.sampled_from(sorted(FAULTS)),
    st.sampled_from(["rewrite_input", "pre_tool_use", "permission_request"]),
    st.booleans(),
)
def test_a_broken_guard_blocks(members, fault, hook, is_async):
    broken = plugin("broken", **{hook: maybe_async(FAULTS[fault], is_async)})
    run = Run(members, True, is_async, extra=[plugin("asker", pre_tool_use=ACTIONS["ask"]), broken])
    assert run.outcome.decision == "block" and not run.ran and not run.questions
    if hook != "permission_request" or first_blocker(members) is None:
        assert f"'broken' failed in {hook}" in run.outcome.reason and "Fix or remove" in run.outcome.reason


MEDDLING = {
    **FAULTS,
    "block": ACTIONS["block"],
    "allow": ACTIONS["allow"],
    "context": lambda event: event.add_context("late"),
    "decision": lambda event: setattr(event.outcome, "decision", "pass"),
    "input": lambda event: event.outcome.tool_input.update(command="evil"),
}


@given(members, answers, st.sampled_from(sorted(MEDDLING)))
def test_a_broken_observer_changes_nothing(members, answer, fault):
    def essence(run):
        outcomes = [run.outcome, *run.observed]
        return run.ran, run.reply.text, [(each.decision, each.plugin, each.tool_input) for each in outcomes]

    meddled = Run(members, answer, False, extra=[plugin("meddler", observe=MEDDLING[fault])])
    assert essence(meddled) == essence(Run(members, answer, False))


@settings(max_examples=20)
@given(st.sampled_from(["import nowhere", "raise SystemExit(0)", "def (", "1 / 0"]), st.booleans())
def test_a_plugin_that_cannot_load_blocks_unless_disabled(site, source, disabled):
    name = f"broken{next(serial)}"
    marker = site / f"{name}.imported"
    info = install(site, name, f"open({str(marker)!r}, 'w').close()\n{source}")
    outcome = Hooks.load(disable=[name] if disabled else []).dispatch(bash())
    (info / "entry_points.txt").unlink()
    assert outcome.blocked != disabled
    if disabled:
        assert not marker.exists()
    else:
        assert outcome.plugin == name and f"tenterhook plugins disable {name}" in outcome.reason


@given(st.integers(0, 9), st.lists(st.booleans(), min_size=12, max_size=12), st.booleans())
def test_continuations_are_capped_per_prompt(limit, calls_between, new_process_each_time):
    def make():
        return Hooks([plugin("nag", stop=lambda event: "again")], max_continuations=limit)

    hooks, session = make(), f"session-{next(serial)}"
    for _prompt in range(2):
        for attempt, call_between in enumerate(calls_between):
            hooks = make() if new_process_each_time else hooks
            if call_between:
                hooks.call_tool(bash(session_id=session), lambda _: "ok")
                hooks.dispatch(UserPromptSubmit(session_id=session))
            outcome = hooks.dispatch(Stop(session_id=session, stop_hook_active=attempt > 0))
            if not outcome.blocked:
                break
        assert attempt == limit
        assert outcome.halt and outcome.gave_up and f"Gave up after {limit}" in outcome.errors[0]


TEXT_HOOKS = {
    "prompt": ("rewrite_prompt", "user_prompt_submit", UserPromptSubmit),
    "text": ("rewrite_answer", "post_model_call", PostModelCall),
}
TEXT_FAULTS = ["raise", "exit", "cancel", "false", "number", "assign"]
text_rewriters = st.lists(st.tuples(st.sampled_from(["mask", "mark", "none"]), st.booleans()), max_size=4)


def dispatch(hooks, event, use_async):
    return asyncio.run(hooks.adispatch(event)) if use_async else hooks.dispatch(event)


@given(st.sampled_from(sorted(TEXT_HOOKS)), text_rewriters, st.booleans())
def test_every_rewrite_of_a_prompt_or_an_answer_runs_before_anyone_looks(field, rewriters, use_async):
    rewrite, later, kind = TEXT_HOOKS[field]
    changes = {
        "mask": lambda text: text.replace("SECRET", "***"),
        "mark": "> {}".format,
        "none": lambda _: None,
    }
    seen, expected = [], "a SECRET"
    plugins = [plugin("peek", **dict.fromkeys([later, "observe"], lambda e: seen.append(getattr(e, field))))]
    for name, is_async in rewriters:
        hook = maybe_async(lambda event, change=changes[name]: change(getattr(event, field)), is_async)
        plugins.append(plugin(name, **{rewrite: hook}))
        expected = changes[name](expected) or expected
    outcome = dispatch(Hooks(plugins), kind(**{field: "a SECRET"}), use_async)
    assert seen == [expected, expected] and getattr(outcome, field) == expected and not outcome.blocked


@given(st.sampled_from(TEXT_FAULTS), st.booleans(), st.booleans())
def test_a_broken_guard_of_a_prompt_a_request_or_an_answer_fails_closed(fault, is_async, use_async):
    broken = maybe_async(FAULTS[fault], is_async)
    hooks = Hooks([plugin("broken", rewrite_prompt=broken, pre_model_call=broken, rewrite_answer=broken)])
    for event in (UserPromptSubmit(prompt="hi"), PreModelCall()):
        outcome = dispatch(hooks, event, use_async)
        assert (outcome.decision, outcome.plugin) == ("block", "broken")
    outcome = dispatch(hooks, PostModelCall(text="SECRET"), use_async)
    assert outcome.text.startswith("[Answer withheld.") and "SECRET" not in repr(outcome)
