import asyncio
import json
import os
import signal
import tracemalloc

import pytest

from tenterhook import Hooks, PostToolUse, PreToolUse, SessionEnd
from tenterhook_plugins.command_hooks import CommandHooks, reply, runner
from tests.plugins.command_hooks.support import (
    after,
    before,
    configure,
    decides,
    entry,
    fire,
    group,
    problems,
    save,
)
from tests.support.agent import is_running, press_ctrl_c, wait_until

CALL = {"host": "tenterhook", "tool_name": "Bash", "session_id": "one"}
FAMILY = "(trap '' TERM; exec sleep 60) & echo $! >pid.new; mv pid.new pid"


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def assert_ended(project):
    wait_until(lambda: not is_running((project / "pid").read_text()), 5)


def test_a_hook_gets_the_sessions_environment_and_directory(project, monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    (project / "sub 目录").mkdir()
    command = 'echo "$INHERITED $SET $CLAUDE_CODE_SESSION_ID $CLAUDE_PROJECT_DIR $PWD" >&2; exit 2'
    save({"env": {"SET": 1}, "hooks": {"PreToolUse": [group(command)]}})
    outcome = before(session_id="one", project_dir=project, cwd=project / "sub 目录")
    assert outcome.reason == f"yes 1 one {project} {project}/sub 目录"


def test_args_mean_no_shell(project):
    configure(entry("touch", args=["${CLAUDE_PROJECT_DIR}/a b", "$HOME; true"]))
    assert not problems(before()) and sorted(os.listdir(project)) == ["$HOME; true", "a b"]


def test_the_person_sees_which_hook_runs_while_it_runs(project):
    configure({**after("shown", "true"), "statusMessage": "Checking"})
    shown = []

    def notify(note):
        shown.append(note)
        (project / "shown").touch()

    Hooks([CommandHooks]).dispatch(PreToolUse(**CALL), notify=notify)
    assert shown == ["running PreToolUse hook `until [ -e shown ]; do sleep 0.01; done; true` (Checking)"]


def test_a_timeout_ends_the_whole_group_and_spares_the_other_hooks(project):
    configure(entry(f"{FAMILY}; wait", timeout=0.5), decides("deny"))
    outcome = before()
    assert outcome.reason == "because" and "timed out" in problems(outcome)[0]
    assert_ended(project)


def test_ctrl_c_ends_the_whole_group(project, ctrl_c):
    configure(f"{FAMILY}; sleep 0.1; {press_ctrl_c()}; wait")
    with pytest.raises(KeyboardInterrupt):
        before()
    assert_ended(project)


def test_cancellation_ends_the_whole_group(project):
    async def main():
        task = asyncio.create_task(Hooks([CommandHooks]).adispatch(PreToolUse(**CALL)))
        await asyncio.to_thread(wait_until, (project / "pid").exists)
        task.cancel()
        await asyncio.wait([task])

    configure(f"{FAMILY}; wait")
    asyncio.run(main())
    assert_ended(project)


def test_a_background_child_holds_nothing_up_and_may_go_on_printing(project):
    configure(f"({after('go', 'echo late && touch survived')['command']}) & {decides('deny')}")
    assert before().reason == "because"
    (project / "go").touch()
    wait_until((project / "survived").exists)


@pytest.mark.parametrize(
    "hook", ["exit 2", "exec <&-; sleep 0.05; exit 2", "head -c 300000 /dev/zero; wc -c; exit 2"]
)
def test_a_hook_need_not_read_stdin_or_read_it_first(hook):
    configure(hook)
    assert before("x" * 3_000_000).blocked


def test_any_input_reaches_the_hook_as_json(project):
    configure("cat >seen")
    assert not problems(before(command := "a\0b \udcff 你 \"'\n$(touch no)"))
    assert json.loads((project / "seen").read_text(encoding="utf-8"))["tool_input"] == {"command": command}


def test_a_flood_is_not_kept_and_does_not_hide_exit_2():
    configure("head -c 150000000 /dev/zero; yes | head -c 50000000 >&2; exit 2")
    tracemalloc.start()
    try:
        outcome, (_, peak) = before(), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert outcome.blocked and len(outcome.reason) < 11_000 and peak < 3 * reply.MAX_STDOUT
    assert "printed more than" in problems(outcome)[0]


def test_an_endless_flood_meets_the_timeout():
    configure(entry("exec yes", timeout=0.1))
    assert "timed out" in problems(before())[0]


def test_an_answer_too_long_to_read_fails_closed(monkeypatch):
    monkeypatch.setattr(runner, "MAX_STDOUT", 20)
    save({"hooks": {name: [group(decides("deny"))] for name in ("PreToolUse", "PostToolUse")}})
    assert before().blocked
    assert fire(PostToolUse, tool_name="Bash", output="secret").output.startswith("[Output withheld.")


def test_no_descriptor_is_left_open():
    configure("true", entry("./absent", args=[]), entry("exec sleep 60", timeout=0.02))
    before()
    open_before = len(os.listdir("/dev/fd"))
    before()
    wait_until(lambda: len(os.listdir("/dev/fd")) <= open_before, 5)


@pytest.mark.parametrize("key", ["async", "asyncRewake"])
def test_an_async_hook_blocks_nothing_and_is_heard_later(project, key):
    configure({**after("go", "echo late >&2; exit 2"), key: True})
    hooks = Hooks([CommandHooks])
    assert not hooks.dispatch(PreToolUse(**CALL)).blocked
    (project / "go").touch()
    heard = []
    wait_until(lambda: heard.extend(hooks.dispatch(PostToolUse(**CALL)).context) or heard)
    assert len(heard) == 1 and heard[0].endswith(": late")


def test_an_async_hook_ends_with_the_session(project, monkeypatch):
    monkeypatch.setattr(runner, "SESSION_END_TIMEOUT", 0.01)
    configure(entry(f"{FAMILY}; wait", **{"async": True}))
    hooks = Hooks([CommandHooks])
    hooks.dispatch(PreToolUse(**CALL))
    wait_until((project / "pid").exists)
    outcome = hooks.dispatch(SessionEnd(host="tenterhook", session_id="one"))
    assert "ended with the session" in problems(outcome)[0]
    assert_ended(project)


def test_a_guard_runs_in_the_project_once_its_directory_is_gone(project):
    configure("pwd >&2; exit 2")
    assert before(cwd=project / "deleted", project_dir=project).reason == str(project)


@pytest.mark.parametrize(
    "script",
    ["eval 'if then'", "[[ 1 -eq 1+ ]]", "[ = x ]", "[ a -eq 1 ]", "(echo ${a b})", "eval 'echo \"'"],
)
def test_a_bash_error_in_a_hook_that_exits_0_is_noticed(script):
    configure(entry("bash", args=["-c", f"{script}\nexit 0"]))
    assert "may be broken" in problems(before())[0]


def test_objections_to_results_side_by_side_reach_their_own_calls():
    configure("grep -o 'call-[0-9]' | head -n1 >&2; exit 2", on="PostToolUse")
    hooks, names = Hooks([CommandHooks]), [f"call-{number}" for number in range(8)]

    async def main():
        return await asyncio.gather(
            *(hooks.adispatch(PostToolUse(**CALL, tool_use_id=name)) for name in names)
        )

    assert [outcome.reason for outcome in asyncio.run(main())] == names
