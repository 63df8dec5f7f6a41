"""When a worker starts, is reused and ends."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook._process import handover, workers
from tenterhook._process.request import PROBE_SESSION
from tests.support.clients import bash, denial, local_plugin, run_hook, sample
from tests.support.worker import (
    CLAUDE,
    NAMES_ITS_PROCESS,
    Entry,
    does,
    finish,
    is_running,
    wait_until,
    worker_pids,
)

TEARS_DOWN = "@hookimpl\ndef teardown():\n    open(os.environ['HOME'] + '/torn down', 'a').write('x')\n"


def test_one_worker_serves_a_session_and_ends_with_it(home, project):
    local_plugin(home, NAMES_ITS_PROCESS + TEARS_DOWN)
    entry = Entry()
    entry.send(sample(CLAUDE, "SessionStart", session_id="one"), CLAUDE_ENV_FILE="only at the start")
    [worker] = workers.running()
    assert worker[1:5] == (os.getpid(), CLAUDE, "one", str(project))
    for _ in range(2):
        assert denial(CLAUDE, entry.event("before", session_id="one").reply) == str(worker.pid)
    assert denial(CLAUDE, entry.event("before", session_id="two").reply) != str(worker.pid)
    assert not (home / "torn down").exists()
    entry.event("SessionEnd", session_id="one")
    assert [each.session_id for each in workers.running()] == ["two"]
    wait_until(lambda: not is_running(worker.pid))
    assert (home / "torn down").read_text() == "x"


def test_without_a_clients_pid_and_for_a_probe_none_stays(home):
    local_plugin(home, TEARS_DOWN)
    run_hook(CLAUDE, bash(CLAUDE, "ls"))
    Entry("--client-pid=", lasting=False).judge()
    Entry().event("before", session_id=PROBE_SESSION)
    assert worker_pids() == []
    wait_until(lambda: (home / "torn down").read_text() == "xxx")


def test_a_worker_for_one_event_is_gone_without_a_trace_when_the_relay_is(home):
    local_plugin(home, "log = open('log', 'w'); log.write('never flushed')\n" + NAMES_ITS_PROCESS)
    pid = int(Entry(lasting=False).judge())
    assert Path("log").read_text() == "never flushed"
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_the_hook_command_reaches_a_worker_if_it_is_given_the_pid(home):
    local_plugin(home, NAMES_ITS_PROCESS)
    replies = [run_hook(CLAUDE, bash(CLAUDE, "ls"), f"--client-pid={os.getpid()}").reply for _ in range(2)]
    assert [int(denial(CLAUDE, reply)) for reply in replies] == worker_pids() * 2


@pytest.mark.parametrize("how", ["its client is killed", "it is idle", "it is told to", "its socket goes"])
def test_it_tears_down_and_ends_when(how, home):
    is_impatient = "import tenterhook._process.lease as lease; lease.IDLE_SECONDS = 0.1\n"
    local_plugin(home, NAMES_ITS_PROCESS + TEARS_DOWN + (is_impatient if how == "it is idle" else ""))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as client:
        entry = Entry(client=client.pid)
        pid = int(entry.judge())
        if how == "its client is killed":
            client.kill()
            client.wait()
        elif how == "it is told to":
            assert entry.judge() == str(pid)
            wait_until(lambda: worker_pids() == [pid])
            os.kill(pid, signal.SIGTERM)
        elif how == "its socket goes":
            next(Path(data_dir(), "workers").glob("*.sock")).unlink()
        wait_until(lambda: not is_running(pid))
    assert (home / "torn down").read_text() == "x" and worker_pids() == []


def test_one_that_hangs_does_not_outlive_a_killed_relay(home, project):
    local_plugin(home, does("open('pid', 'w').write(str(os.getpid())); ctypes.PyDLL(None).sleep(999)"))
    # Linux ends it at once. Elsewhere that takes the deadline and ten seconds.
    with Entry("--deadline", "500" if sys.platform == "linux" else "5").start(bash(CLAUDE, "ls")) as process:
        wait_until(lambda: (project / "pid").exists() and (project / "pid").read_text())
        process.kill()
    wait_until(lambda: not is_running((project / "pid").read_text()))


def test_an_event_that_finds_it_busy_gets_its_own(home, project):
    waits = (
        "while event.tool_input['command'] == 'wait' and not os.path.exists('go'):\n"
        "        open('waiting', 'w').close(); time.sleep(0.02)\n"
        "    return str(os.getpid())"
    )
    local_plugin(home, does(waits))
    entry = Entry()
    lasting = entry.judge()
    slow = entry.start(bash(CLAUDE, "wait"))
    wait_until((project / "waiting").exists)
    assert entry.judge() != lasting
    (project / "go").touch()
    assert denial(CLAUDE, finish(slow).reply) == lasting == entry.judge()
    assert worker_pids() == [int(lasting)]


def test_only_its_owner_can_reach_it_however_long_its_path(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ("long" * 50)))
    local_plugin(home, NAMES_ITS_PROCESS)
    entry, folder = Entry(), Path(data_dir(), "workers")
    lasting = entry.judge()
    assert entry.judge() == lasting
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, *folder.iterdir())}
    assert modes == {0o700, 0o600}
    folder.chmod(0o777)  # anyone could have put a socket there
    assert entry.judge() != lasting
    next(folder.glob("*.sock")).unlink()


def test_what_dead_workers_left_is_cleared_away(home):
    folder = Path(data_dir(), "workers")
    folder.mkdir(0o700, parents=True)
    for name in ("old.lock", "old.sock"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    Entry().judge()
    assert len(worker_pids()) == 1 and not list(folder.glob("old.*"))


def test_a_worker_holds_none_of_the_clients_pipes():
    ours, theirs = os.pipe()
    subprocess.run(Entry().command, input=_payload(), pass_fds=[theirs], capture_output=True)
    os.close(theirs)
    os.set_blocking(ours, False)
    assert worker_pids() and os.read(ours, 1) == b""
    os.close(ours)


def _payload():
    return json.dumps(bash(CLAUDE, "ls")).encode()


def test_the_relay_imports_only_c_modules():
    python, *rest = Entry().command

    def imported(*arguments):
        done = subprocess.run([python, "-X", "importtime", *arguments], input=_payload(), capture_output=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    assert imported(*rest) - imported("-I", "-S", "-c", "") - {"_socket"} == {"handover"}


@pytest.mark.parametrize("state", [None, "relative", "/absolute"])
def test_the_relay_and_the_package_agree_on_the_data_folder(state, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME")
    if state:
        monkeypatch.setenv("XDG_STATE_HOME", state)
    assert handover.data_dir() == data_dir()
