import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tenterhook import Hooks, Stop, TenterhookError, data_dir
from tests.support.plugins import bash, plugin


def count(event):
    with event.state() as state:
        state["n"] = state.get("n", 0) + 1
    event.notify(str(state["n"]))


def counted(name="counter", **fields):
    return int(Hooks([plugin(name, observe=count)]).dispatch(bash(**fields)).notices[0])


def state_files():
    return sorted(Path(data_dir()).glob("state/*/*.json"))


COUNTING = """
import sys
from tenterhook import Hooks, Stop, hookimpl
@hookimpl
def observe(event):
    with event.state() as state:
        state["n"] = state.get("n", 0) + 1
        state["padding"] = "x" * int(sys.argv[2])
hooks = Hooks()
hooks.register(observe, "counter")
for _ in range(int(sys.argv[1])):
    print(*hooks.dispatch(Stop(session_id="s")).errors, flush=True)
"""


def test_state_is_per_plugin_and_session():
    assert [counted(session_id="a"), counted(session_id="a"), counted(session_id="A")] == [1, 2, 1]
    assert counted("other", session_id="a") == 1


@pytest.mark.parametrize("session", ["../../escape", "/", "x" * 5000, "会话\0\ud800"])
def test_any_session_id_stays_in_our_private_folder(session):
    assert [counted(session_id=session), counted(session_id=session)] == [1, 2]
    assert len(state_files()) == 1
    assert all(path.stat().st_mode & 0o077 == 0 for path in [Path(data_dir()), *Path(data_dir()).rglob("*")])


@pytest.mark.parametrize("fields", [{"session_id": "s", "dry_run": True}, {}])
def test_a_dry_run_or_nameless_session_is_kept_in_memory(fields):
    hooks = Hooks([plugin("counter", observe=count)])
    assert [hooks.dispatch(bash(**fields)).notices for _ in range(2)] == [("1",), ("2",)]
    assert not os.path.exists(data_dir())


def test_concurrent_processes_lose_no_update():
    command = [sys.executable, "-c", COUNTING, "25", "0"]
    for process in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]:
        assert process.wait() == 0
    assert counted(session_id="s") == 101


def test_state_opens_after_kill_9():
    for lines in (1, 3, 7):
        with subprocess.Popen(
            [sys.executable, "-c", COUNTING, "9999", "500000"], stdout=subprocess.PIPE
        ) as process:
            for _ in range(lines):
                assert process.stdout.readline() == b"\n"
            process.send_signal(signal.SIGKILL)
    assert counted(session_id="s") > 11


def test_a_write_that_finds_no_room_keeps_the_old_state():
    counted(session_id="s")
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + COUNTING
    command = [sys.executable, "-B", "-c", limited, "1", "5000"]
    # The traceback is logged, and a captured stderr would be a file under the same limit.
    assert b"File too large" in subprocess.check_output(command, stderr=subprocess.DEVNULL)
    assert counted(session_id="s") == 2
    assert not list(Path(data_dir()).rglob("*.tmp"))


def test_state_that_is_not_json_is_refused_and_not_saved():
    def spoil(event):
        with event.state() as state:
            state.update(n=50, bad=object())

    assert Hooks([plugin("counter", observe=spoil)]).dispatch(bash(session_id="s")).errors
    assert counted(session_id="s") == 1


@pytest.mark.parametrize(
    ("content", "message"), [("{", "Delete it"), (json.dumps({"version": 2, "data": {}}), "Upgrade")]
)
def test_unreadable_state_is_named_and_left_alone(content, message):
    counted(session_id="s")
    (path,) = state_files()
    path.write_text(content)
    (error,) = Hooks([plugin("counter", observe=count)]).dispatch(bash(session_id="s")).errors
    assert str(path) in error and message in error and path.read_text() == content


def test_a_new_session_clears_out_old_ones():
    counted(session_id="old")
    os.utime(state_files()[0].parent, (0, 0))
    counted(session_id="recent")
    counted(session_id="new")
    assert [path.parent.name.split("-")[0] for path in state_files()] == ["new", "recent"]


def test_among_many_sessions_a_new_one_neither_waits_for_the_sweep_nor_repeats_it(monkeypatch):
    for number in range(100):
        (folder := Path(data_dir(), "state", f"old{number}")).mkdir(parents=True)
        os.utime(folder, (0, 0))
    sweeps = []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: sweeps.append(thread))
    assert [counted(session_id="one"), counted(session_id="two")] == [1, 1]
    [sweep] = sweeps
    sweep.run()
    assert sorted(name[:3] for name in os.listdir(Path(data_dir(), "state"))) == ["one", "two"]


FORKING = """
import os, time
from tenterhook import Hooks
from tenterhook import _stores
_stores.LOCK_WAIT_SECONDS = 1
hooks, (wait, finish) = Hooks(), os.pipe()
with hooks.state("s", "p"):
    if os.fork() == 0:
        os.close(finish)
        os.read(wait, 1)
        os._exit(0)
with hooks.state("s", "p"):
    print("free")
"""


def test_a_child_forked_inside_the_block_does_not_keep_the_lock():
    assert subprocess.check_output([sys.executable, "-c", FORKING], text=True) == "free\n"


def test_state_and_the_continuation_count_go_through_the_given_store():
    kept = {}

    class Store:
        @contextlib.contextmanager
        def open(self, session_id, owner):
            yield kept.setdefault((session_id, owner), {})

    Hooks([plugin("p", stop=lambda event: count(event) or "again")], store=Store()).dispatch(
        Stop(session_id="s")
    )
    assert kept == {("s", "p"): {"n": 1}, ("s", "tenterhook"): {"continuations:": 1}}
    assert not os.path.exists(data_dir())


@pytest.mark.parametrize(
    ("url", "message"), [("rediz://:hunter2@db", "'redis"), ("db:6379", "must be a URL")]
)
def test_a_wrong_store_says_why_without_its_password(url, message):
    with pytest.raises(TenterhookError, match=message) as caught:
        Hooks.load(store=url)
    assert "hunter2" not in str(caught.value)


def test_a_key_shares_state_between_sessions_but_not_between_keys_or_plugins():
    def count(event):
        with event.state(event.metadata.get("tenant")) as state:
            state["calls"] = state.get("calls", 0) + 1
            event.notify(str(state["calls"]))

    def counts(session, tenant=None, **fields):
        hooks = Hooks([plugin("a", pre_tool_use=count), plugin("b", pre_tool_use=count)])
        return hooks.dispatch(bash(session_id=session, metadata={"tenant": tenant}, **fields))

    calls = [("s", "acme"), ("t", "acme"), ("", "acme"), ("s", "other"), ("acme", None)]
    assert [counts(*call).notices for call in calls] == [(n, n) for n in "12311"]
    assert counts("s", "acme", dry_run=True).notices == ("1", "1")
    assert counts("s", "acme").notices == ("4", "4")
    assert "not empty" in counts("s", "").reason
