"""The real child process: it keeps our locks, bounds the wait, and ends."""

import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tenterhook import data_dir
from tenterhook_plugins import checkpoints
from tenterhook_plugins.checkpoints import service
from tenterhook_plugins.checkpoints.service import Service
from tests.plugins.checkpoints.support import is_promised


@pytest.fixture
def children(place, monkeypatch):
    """The processes that are started. Events wait for as long as a busy machine needs."""
    started = []

    class Watched(Service):
        def _start(self):
            started.append(super()._start())
            return started[-1]

    monkeypatch.setattr(service, "Service", Watched)
    monkeypatch.setattr(checkpoints, "MAX_WAIT_SECONDS", 60)
    monkeypatch.setattr(checkpoints, "MAX_GATE_SECONDS", 50)
    monkeypatch.setattr(checkpoints, "MAX_EXIT_SECONDS", 60)
    yield started
    place.hooks.close()
    assert all(child.returncode is not None for child in started)


@contextmanager
def hanging(child, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "MAX_WAIT_SECONDS", 0.05)
        patch.setattr(checkpoints, "MAX_GATE_SECONDS", 0.04)
        child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            child.send_signal(signal.SIGCONT)


def test_saving_a_database_keeps_the_lock_that_this_process_holds_on_it(place, children):
    probe = "import sqlite3; sqlite3.connect('app.db', timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(place.root / "app.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE t (x); BEGIN IMMEDIATE")
        place.prompt()
        assert is_promised(place.before(place.call("rm app.db")))
        place.before(place.call("rm app.db", dry_run=True))
        other = subprocess.run([sys.executable, "-I", "-c", probe], cwd=place.root, capture_output=True)
    assert b"database is locked" in other.stderr


def test_a_hanging_child_makes_no_promise_and_the_late_snapshot_still_serves(place, children, monkeypatch):
    place.prompt()
    with hanging(children[0], monkeypatch):
        call = place.call("python tidy.py")
        assert "takes too long" in place.before(call).notices[0]
        place.write({"app.py": "spoilt"})
        place.after(call)
        assert place.asks("rm -r notes")
    place.stop()
    place.undo()
    assert place.read("app.py") == "code"


def test_a_child_that_was_killed_is_replaced_without_a_word(place, children):
    place.prompt()
    children[0].kill()
    children[0].wait()
    assert place.is_undoable("rm -r notes") and len(children) == 2


def test_the_child_imports_nothing_from_the_project(place, children, monkeypatch):
    place.write({f"{name}.py": "raise SystemExit" for name in ("sqlite3", "pickle", "sitecustomize")})
    monkeypatch.chdir(place.root)
    monkeypatch.syspath_prepend(place.root)
    monkeypatch.setenv("PYTHONPATH", f".:{place.root}")
    assert is_promised(place.before(place.call("rm app.py")))


def test_threads_share_one_child_and_each_gets_its_own_answer(place, children):
    place.write({f"{number}.txt": "text" for number in range(8)})
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(place.before, [place.call(f"rm {number}.txt") for number in range(8)]))
    assert len({outcome.notices[0] for outcome in outcomes}) == 8 and len(children) == 1


def test_another_data_folder_gets_another_child(place, children, monkeypatch, tmp_path):
    place.prompt()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    place.prompt()
    assert os.listdir(f"{data_dir()}/checkpoints") and children[0].wait(30) == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_gets_its_own_child_and_leaves_the_parents_alone(place, children):
    place.prompt()
    if not (pid := os.fork()):
        status = 1
        try:
            status = int(not is_promised(place.before(place.call("rm app.py"))))
            place.hooks.close()
        finally:
            os._exit(status)
    assert os.waitpid(pid, 0)[1] == 0
    assert is_promised(place.before(place.call("rm -r notes"))) and len(children) == 1


def test_a_child_that_cannot_start_is_reported_and_the_gate_asks(place, children, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(place.root / "missing"))
    assert "the process that saves files has failed" in place.prompt().notices[0]
    assert place.asks("rm app.py")
