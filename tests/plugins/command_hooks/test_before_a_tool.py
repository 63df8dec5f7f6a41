import os
import sys

import pytest

from tenterhook import Hooks, PreToolUse, hookimpl
from tenterhook_plugins.command_hooks import CommandHooks
from tests.plugins.command_hooks.support import (
    after,
    before,
    configure,
    decides,
    entry,
    group,
    prints,
    problems,
    rewrites,
    save,
    specific,
)
from tests.support.agent import Chat, bash, run, together

DENY = decides("deny")
STOP = {"continue": False, "stopReason": "enough"}


@pytest.mark.parametrize(
    ("command", "decision", "reason"),
    [
        ("true", "pass", None),
        ("echo {}", "pass", None),
        ("echo chatter; echo more >&2", "pass", None),
        ("echo no >&2; exit 2", "block", "no"),
        ("echo File not found >&2; exit 2", "block", "File not found"),
        (DENY, "block", "because"),
        (f"printf '\\357\\273\\277\\r\\n'; {DENY}", "block", "because"),
        (f"{DENY}; echo other >&2; exit 2", "block", "because"),
        (f"{decides('allow')}; echo no >&2; exit 2", "block", "no"),
        (prints({"decision": "block", "reason": "old", "extra": None}), "block", "old"),
        (prints({"decision": "approve", "reason": "old"}), "allow", "old"),
        (decides("allow"), "allow", "because"),
        (decides("ask"), "ask", "because"),
    ],
)
def test_a_hooks_status_and_json_give_the_decision(command, decision, reason):
    configure(entry(command, onFailure="block"))
    outcome = before()
    assert (outcome.decision, outcome.reason, outcome.context, problems(outcome)) == (
        decision,
        reason,
        (),
        [],
    )


def test_a_silent_refusal_names_its_hook():
    path = configure("exit 2")
    assert before().reason == f"Blocked by the PreToolUse hook `exit 2` in {path}"


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (entry("echo oops >&2; exit 1"), "exited with status 1: oops"),
        (entry("./absent.sh"), "exited with status 127"),
        (entry("./absent.sh", args=[]), "could not start"),
        (entry("kill -9 $$"), "killed by signal 9"),
        (entry(f"{DENY}; exec sleep 60", timeout=0.05), "timed out after 0.05 s"),
        (entry("echo '{oops'"), "malformed JSON"),
        (entry(f"echo hello; {DENY}"), "text around its JSON"),
        (entry(f"{DENY}; echo bye"), "text around its JSON"),
        (entry(prints({"hookSpecificOutput": {"permissionDecision": "deny"}})), "hookEventName"),
        (entry(decides("DENY")), '"permissionDecision" must be'),
        (entry(decides("deny", updatedInput=None)), '"updatedInput" must be an object, not null'),
        (entry(prints({"decision": "deny"})), '"decision" must be'),
    ],
)
def test_a_failure_tells_the_person_and_blocks_only_under_on_failure(hook, cause):
    path = configure(hook)
    outcome = before()
    (notice,) = problems(outcome)
    assert (outcome.decision, outcome.context) == ("pass", ())
    assert path in notice and hook["command"][:40] in notice and cause in notice
    configure({**hook, "onFailure": "block"})
    assert before().reason == notice


@pytest.mark.parametrize(
    ("command", "cause", "decision"),
    [
        ("absent_program -r . | grep -q rm && exit 2; exit 0", "may be broken", "pass"),
        (prints({"permissionDecision": "deny"}), '"permissionDecision" in a place', "pass"),
        (prints({"systemMessage": "for your eyes"}), "for your eyes", "pass"),
        (f"{DENY}; exit 1", "status 1", "block"),
        (f"{sys.executable} -IS absent.py", "may be broken", "block"),
        ("echo '{oops'; exit 2", "malformed JSON", "block"),
    ],
)
def test_a_hook_that_misbehaves_is_reported_with_the_cause(command, cause, decision):
    configure(command)
    outcome = before()
    assert cause in problems(outcome)[0] and (outcome.decision, outcome.context) == (decision, ())


def test_context_arrives_with_a_block_too():
    configure(f"{decides('allow', additionalContext='note')}; echo no >&2; exit 2")
    assert run([bash("ls")], [CommandHooks]).outputs == ["no\n\nnote"]


@pytest.mark.parametrize("slow", [0, 1])
def test_hooks_run_side_by_side_and_merge_in_file_order(slow):
    hooks = [prints(specific(additionalContext=each, updatedInput={"command": each})) for each in "ab"]
    hooks[slow], hooks[1 - slow] = (
        after("done", f"sleep 0.05; {hooks[slow]}"),
        f"{hooks[1 - slow]}; touch done",
    )
    configure(*hooks)
    outcome = before()
    assert (outcome.tool_input, outcome.context, outcome.decision) == ({"command": "b"}, ("a", "b"), "pass")
    assert "is lost" in problems(outcome)[0]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("weak", "strong"), [("allow", "ask"), ("ask", "deny"), ("allow", "deny")])
def test_the_stronger_decision_wins(weak, strong, step):
    configure(*[decides(weak, "weak"), decides(strong, "strong")][::step])
    assert before().reason == "strong"


@pytest.mark.parametrize("step", [1, -1])
def test_an_allow_holds_only_for_the_input_that_its_hook_meant(step):
    configure(*[decides("allow"), rewrites("other")][::step])
    assert before().decision == "pass"
    configure(decides("allow", updatedInput={"command": "other"}))
    assert before().decision == "allow"


def test_a_repeated_command_runs_once_on_its_strictest_terms(project):
    command = "echo >>runs; exit 1"
    groups = [group(command), group(entry(command, onFailure="block"), matcher="Bash")]
    save({"hooks": {"PreToolUse": groups}})
    assert before().blocked and (project / "runs").read_text() == "\n"


def test_command_hooks_follow_python_rewrites_and_precede_python_gates(project):
    (project / "mine.py").write_text(
        "from tenterhook import hookimpl\n"
        "@hookimpl(trylast=True)\n"
        "def rewrite_input(event): return {'command': 'from python'}\n"
    )
    (project / "own.toml").write_text('load = ["mine.py"]\nenable = ["command_hooks"]')
    configure(f"cat >seen; {decides('allow', updatedInput={'command': 'sudo true'})}")
    event = PreToolUse(host="tenterhook", tool_name="Bash", tool_input={"command": "ls"})
    outcome = Hooks.load("own.toml").dispatch(event)
    assert (outcome.decision, outcome.plugin) == ("block", "permissions")
    assert '"tool_input":{"command":"from python"}' in (project / "seen").read_text()


def test_a_rewrite_that_breaks_the_schema_blocks():
    configure(prints(specific(updatedInput={"cmd": "ls"})))
    chat = run([bash("ls")], [CommandHooks])
    assert chat.errors == [True] and "made the input invalid" in chat.outputs[0]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (prints(STOP), ["one"]),
        (prints(STOP, specific(permissionDecision="deny")), []),
        (decides("defer"), []),
    ],
)
def test_a_hook_can_end_the_turn(command, files, project):
    configure(command)
    chat = run([together(bash("touch one"), bash("touch two"))], [CommandHooks])
    assert os.listdir(project) == files and len(chat.model.requests) == 1
    assert "command" in chat.result.reason.lower() and not chat.result.finished


def test_a_halt_outlasts_a_gates_block_but_not_the_prompt(project):
    @hookimpl
    def pre_tool_use(event):
        return "no" if "one" in event.tool_input["command"] else None

    configure(entry(prints(STOP), **{"if": "Bash(touch one)"}))
    with Chat(
        [bash("touch one"), bash("touch two"), bash("touch three")], [CommandHooks, pre_tool_use]
    ) as chat:
        assert chat.run().reason.endswith("enough") and chat.run().finished
    assert os.listdir(project) == ["three"]


def answers(**decision):
    return prints(specific("PermissionRequest", decision=decision))


@pytest.mark.parametrize(
    ("command", "decision", "halt"),
    [
        ("true", "ask", False),
        (answers(behavior="allow"), "allow", False),
        (answers(behavior="allow", updatedInput={"command": "ls"}), "allow", False),
        (answers(behavior="deny", message="no"), "block", False),
        (answers(behavior="deny", interrupt=True), "block", True),
        ("exit 2", "block", False),
    ],
)
def test_a_hook_can_answer_a_permission_request(command, decision, halt):
    configure(command, on="PermissionRequest")
    assert before().decision == "pass"
    outcome = before(permission_mode="strict")
    assert (outcome.decision, outcome.halt, problems(outcome)) == (decision, halt, [])


def test_a_rewrite_from_a_permission_request_is_refused_with_its_allow():
    configure(answers(behavior="allow", updatedInput={"command": "other"}), on="PermissionRequest")
    outcome = before(permission_mode="strict")
    assert (outcome.decision, outcome.tool_input) == ("ask", {"command": "ls"})
    assert "updatedInput, which is refused" in problems(outcome)[0]
