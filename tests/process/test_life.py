"""When a worker starts, is reused and ends."""

import fcntl
import json
import os
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook._process import handover, workers
from tenterhook._process.request import PROBE_SESSION
from tests.support.clients import bash, denial, local_plugin, sample
from tests.support.worker import (
    CLAUDE,
    NAMES_ITS_PROCESS,
    WAITS_WHEN_TOLD,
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


def test_no_worker_stays_for_a_probe_and_the_relay_waits_for_its_end(home):
    local_plugin(home, "log = open('log', 'w'); log.write(str(os.getpid()))\n" + TEARS_DOWN)
    Entry().event("before", session_id=PROBE_SESSION)
    assert worker_pids() == [] and (home / "torn down").read_text() == "x"
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("log").read_text()), 0)


def test_eight_first_events_wait_for_the_one_worker_that_is_loading(home, project):
    local_plugin(home, "open('loaded', 'a').write('x'); time.sleep(1.5)\n" + NAMES_ITS_PROCESS)
    started = [Entry().start(bash(CLAUDE, f"echo {number}")) for number in range(8)]
    assert [int(denial(CLAUDE, finish(process).reply)) for process in started] == worker_pids() * 8
    assert (project / "loaded").read_text() == "x"


@pytest.mark.parametrize("how", ["its client is killed", "it is idle", "it is told to", "its socket goes"])
def test_a_worker_tears_down_and_ends_when(how, home):
    is_impatient = "import tenterhook._process.worker as worker; worker.IDLE_SECONDS = 0.1\n"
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


def test_a_worker_that_hangs_does_not_outlive_a_killed_relay(home, project):
    local_plugin(home, does("open('pid', 'w').write(str(os.getpid())); ctypes.PyDLL(None).sleep(999)"))
    # Linux ends it at once. Elsewhere that takes the deadline and ten seconds.
    with Entry("--deadline", "500" if sys.platform == "linux" else "5").start(bash(CLAUDE, "ls")) as process:
        wait_until(lambda: (project / "pid").exists() and (project / "pid").read_text())
        process.kill()
    wait_until(lambda: not is_running((project / "pid").read_text()))


def test_an_event_that_waits_behind_a_slow_hook_gets_a_process_of_its_own(home, project):
    local_plugin(home, WAITS_WHEN_TOLD)
    entry = Entry()
    lasting = entry.judge()
    slow = entry.start(bash(CLAUDE, "wait"))
    wait_until((project / "waiting").exists)
    assert entry.judge() != lasting
    (project / "go").touch()
    assert denial(CLAUDE, finish(slow).reply) == lasting == entry.judge()
    wait_until(lambda: worker_pids() == [int(lasting)])


def test_only_its_owner_can_reach_a_worker_however_long_its_path(home, monkeypatch):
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


@pytest.mark.parametrize("lowest", [3, 300])
def test_a_worker_holds_none_of_the_clients_pipes(lowest):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] <= lowest:
        pytest.skip("no descriptor can have so high a number here")
    ours, writing_end = os.pipe()
    theirs = fcntl.fcntl(writing_end, fcntl.F_DUPFD_CLOEXEC, lowest)
    os.close(writing_end)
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
