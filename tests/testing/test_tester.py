import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tenterhook import PreToolUse, Stop, TenterhookError, data_dir, hookimpl
from tenterhook.testing import HookTester
from tests.support.agent import bash
from tests.support.plugins import plugin, raises, user_config, write

asker = plugin("asker", pre_tool_use=lambda event: event.ask("are you sure"))


@pytest.mark.parametrize(("answer", "decision"), [(None, "ask"), (True, "allow"), (False, "block")])
def test_the_answer_decides_a_question(answer, decision):
    assert HookTester(asker).bash("ls", answer=answer).decision == decision


def test_a_wrong_expectation_says_who_decided_what():
    with pytest.raises(
        AssertionError, match=r"Expected pass.*\n.*'ls'.*ask by asker\n +asker \(ask\): are you"
    ):
        HookTester(asker).bash("ls", expect="pass")


def test_a_crash_does_not_pass_for_a_block():
    broken = plugin("broken", pre_tool_use=raises(KeyError("oops")))
    with pytest.raises(AssertionError, match=r"broken.*KeyError"):
        HookTester(broken).bash("ls", expect="block")
    with pytest.raises(AssertionError, match=r"broken.*KeyError"):
        HookTester(broken).converse(bash("ls"))
    assert HookTester(broken, allow_errors=True).bash("ls").blocked


def test_a_broken_observer_fails_a_conversation_too():
    with pytest.raises(AssertionError, match="watcher"):
        HookTester(plugin("watcher", observe=raises(KeyError()))).converse("hello")


def test_giving_up_on_a_stop_gate_is_a_result():
    conversation = HookTester(plugin("strict", stop=lambda event: "More.")).converse()
    assert not conversation.finished and "More." in conversation.reason
    assert len(conversation.requests) == 9


def test_a_conversation_runs_in_the_testers_project(project):
    tester = HookTester(asker)
    assert tester.converse(bash("touch refused"), answer=False).results == ["Permission denied by user"]
    conversation = tester.converse(bash("touch ran"), answer=True)
    assert [call.answer for call in conversation.calls] == [True]
    assert os.listdir(tester.project) == ["ran"] and not os.listdir(project)


def test_the_users_config_and_state_are_out_of_reach(home, monkeypatch):
    monkeypatch.setenv("TENTERHOOK_CONFIG", str(user_config(home, "not toml")))
    before = dict(os.environ)

    def count(event):
        with event.state() as state:
            state["n"] = state.get("n", 0) + 1
        event.notify(f"{state['n']} {event.project_dir}")

    counter = plugin("counter", stop=count)
    first, second = HookTester(counter), HookTester(counter, "summary")
    notices = [tester.fire(Stop()).notices[0] for tester in (first, first, second)]
    assert notices == [f"1 {first.project}", f"2 {first.project}", f"1 {second.project}"]
    assert second.converse(bash("true")).finished
    assert not os.path.exists(data_dir()) and os.environ == before


def test_an_events_own_folder_is_kept():
    seen = plugin("seen", pre_tool_use=lambda event: event.cwd)
    assert HookTester(seen).fire(PreToolUse(tool_name="Bash", cwd="/srv")).reason == "/srv"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("permision", {}, "Did you mean 'permissions'"),
        ("large_output", {"large_output": {"treshold": 1}}, "Did you mean 'threshold'"),
        ("log", {"large_output": {"threshold": 1}}, "no plugin was given by that name"),
    ],
)
def test_mistakes_are_named(name, settings, message):
    with pytest.raises(TenterhookError, match=message):
        HookTester(name, settings=settings)


def test_pytest_reports_the_events_and_leaves_other_tests_alone(project, monkeypatch):
    source = """
        import sys

        def test_unrelated():
            ours = [name for name in sys.modules if name.startswith("tenterhook")]
            assert "tenterhook._pytest_plugin" in ours
            assert not {"anthropic", "tenterhook.testing"} & set(sys.modules)

        def test_wrong(hooktester):
            assert not hooktester("permissions").bash("git push -f").blocked
    """
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other packages' plugins are slow to load
    command = [sys.executable, "-m", "pytest", "-p", "tenterhook", write(project / "test_it.py", source)]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in report
    assert "ask by permissions" in report.partition("tenterhook events")[2]


@pytest.mark.parametrize("async_host", [False, True])
def test_an_async_host_shows_that_a_hook_is_tied_to_its_thread(hooktester, async_host):
    with closing(sqlite3.connect(":memory:")) as database:

        @hookimpl
        def pre_tool_use(event):
            database.execute("select 1")

        outcome = hooktester(pre_tool_use, async_host=async_host, allow_errors=True).bash("ls")
    assert ("same thread" in str(outcome.errors)) == async_host == outcome.blocked


def test_an_async_host_keeps_one_loop_on_the_callers_thread(hooktester):
    places = []

    @hookimpl
    async def pre_tool_use(event):
        places.append((asyncio.get_running_loop(), threading.current_thread()))
        event.ask("sure?")

    tester = hooktester(pre_tool_use, async_host=True)
    tester.bash("ls", answer=True, expect="allow")
    tester.bash("ls", expect="ask")
    assert places == [(places[0][0], threading.current_thread())] * 2
