import asyncio
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tenterhook import Hooks, Stop, StoreError, data_dir, hookimpl
from tenterhook_plugins import redis_store
from tests.support.plugins import bash, plugin, user_config


def count(event):
    with event.state() as state:
        state["n"] = state.get("n", 0) + 1
    event.notify(str(state["n"]))


def counting(url):
    return Hooks([plugin("counter", pre_tool_use=count)], store=url)


def test_state_is_shared_by_session_and_owner_and_never_touches_the_disk(server):
    def counted(session):
        return counting(server.url).dispatch(bash(session_id=session)).notices[0]

    assert [counted(each) for each in ("a", "a", "a:counter", "会话\0\ud800", "会话\0\ud800")] == list(
        "12112"
    )
    assert json.loads(server.client.get("tenterhook:a:counter")) == {"version": 1, "data": {"n": 2}}
    assert 29 * 86400 < server.client.ttl("tenterhook:a:counter") <= 30 * 86400
    assert not server.client.keys("*:lock") and not os.path.exists(data_dir())


def test_config_names_the_store(server, home):
    user_config(home, f'store = "{server.url}"')
    Hooks.load().dispatch(bash(session_id="s"))
    assert server.client.keys() == [b"tenterhook:s:summary"]


def test_the_continuation_cap_holds_across_processes(server):
    def stop(again):
        hooks = Hooks([plugin("nag", stop=lambda event: "again")], max_continuations=2, store=server.url)
        return hooks.dispatch(Stop(session_id="s", stop_hook_active=again)).blocked

    assert [stop(False), stop(True), stop(True)] == [True, True, False]


def test_a_block_that_raises_saves_nothing_and_frees_the_lock(server):
    hooks = Hooks(store=server.url)
    with pytest.raises(TypeError), hooks.state("s", "p") as state:
        state.update(n=1, bad=object())
    assert server.client.keys() == []


@pytest.mark.parametrize(
    ("stored", "message"), [("{", "Delete it"), ('{"version": 2, "data": {}}', "Upgrade")]
)
def test_unreadable_state_is_named_and_left_alone(server, stored, message):
    server.client.set("tenterhook:s:counter", stored)
    assert message in counting(server.url).dispatch(bash(session_id="s")).reason
    assert server.client.get("tenterhook:s:counter") == stored.encode()


def test_a_holder_that_stalls_cannot_overwrite_newer_state(server, monkeypatch):
    monkeypatch.setattr(redis_store, "LEASE_SECONDS", 0.3)
    slow, quick = Hooks(store=server.url), Hooks(store=server.url)
    with pytest.raises(StoreError, match="not saved"), slow.state("s", "p") as stale:
        with quick.state("s", "p") as state:  # waits out the lease
            state["by"] = "quick"
        stale["by"] = "slow"
    with quick.state("s", "p") as state:
        assert state == {"by": "quick"}


@pytest.mark.parametrize("trouble", ["down", "frozen"])
def test_without_the_server_a_guard_blocks_and_says_why_until_it_is_back(server, trouble):
    hooks = counting(server.url)
    assert hooks.dispatch(bash(session_id="s")).notices == ("1",)
    server.kill() if trouble == "down" else server.process.send_signal(signal.SIGSTOP)
    outcome = hooks.dispatch(bash(session_id="s"))
    assert outcome.blocked and "the Redis store cannot be reached. Try again" in outcome.reason
    assert str(server.port) not in outcome.reason and "cannot be reached (" in outcome.errors[0]
    server.kill()
    server.start()
    assert hooks.dispatch(bash(session_id="s")).notices == ("2",)


def test_a_restart_between_two_calls_costs_neither(server):
    hooks = counting(server.url)
    hooks.dispatch(bash(session_id="s"))
    server.kill()
    server.start()
    assert hooks.dispatch(bash(session_id="s")).notices == ("2",)


def test_a_wrong_password_is_named_but_never_shown(server):
    server.client.config_set("requirepass", "right")
    outcome = counting(server.url.replace("//", "//:hunter2@")).dispatch(bash(session_id="s"))
    assert "refuses us" in outcome.reason and "hunter2" not in repr(outcome)


def test_many_async_calls_on_one_session_lose_no_update(server):
    class Counter:
        @hookimpl
        async def pre_tool_use(self, event):
            async with event.state() as state:
                state["n"] = state.get("n", 0) + 1
            return str(state["n"])

    async def main():
        hooks = Hooks([Counter], store=server.url)
        return await asyncio.gather(*(hooks.adispatch(bash(session_id="s")) for _ in range(120)))

    assert sorted(int(outcome.reason) for outcome in asyncio.run(main())) == list(range(1, 121))


# Takes numbered tickets until the budget is spent, and prints each one that it may use.
SPENDER = """
import os, sys, time
from tenterhook import Hooks, PreToolUse, hookimpl
from tenterhook_plugins import redis_store
redis_store.LEASE_SECONDS = 1

@hookimpl
def pre_tool_use(event):
    with event.state() as state:
        ticket = state["used"] = state.get("used", 0) + 1
        if sys.argv[2] == "dies":
            os.kill(os.getpid(), 9)
    return "spent" if ticket > 400 else event.notify(str(ticket))

hooks = Hooks([pre_tool_use], store=sys.argv[1])
for _ in range(5000):
    outcome = hooks.dispatch(PreToolUse(tool_name="Pay", session_id="s"))
    if outcome.reason == "spent":
        sys.exit(0)
    print("blocked" if outcome.blocked else outcome.notices[0], flush=True)
    time.sleep(0.02)
sys.exit(1)
"""


def test_eight_processes_share_one_budget_through_a_kill_and_a_restart(server):
    def start(fate):
        return subprocess.Popen(
            [sys.executable, "-c", SPENDER, server.url, fate], stdout=subprocess.PIPE, text=True
        )

    assert start("dies").communicate()[0] == ""  # while it holds the lock
    processes = [start("lives") for _ in range(8)]
    lines = [processes[0].stdout.readline().strip()]
    server.kill()
    time.sleep(0.3)
    server.start()
    for process in processes:
        lines += process.stdout.read().split()
        assert process.wait() == 0
    tickets = [int(line) for line in lines if line != "blocked"]
    # A write whose reply the restart swallowed counts, though its call was blocked: at most one.
    assert "blocked" in lines and len(set(tickets)) == len(tickets) >= 399 and max(tickets) == 400
