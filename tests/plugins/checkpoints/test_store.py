"""The store's limits and format, and what it survives."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenterhook_plugins.checkpoints import Checkpoints, index, recorder
from tests.plugins.checkpoints.support import Place, is_promised, lost, store_files, stored_bytes

DAY = 86400


@pytest.fixture
def later(monkeypatch):
    def move_the_clock(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move_the_clock


@pytest.fixture
def sabotage(tmp_path, monkeypatch):
    """Put a `git` on the PATH that runs some shell code in place of one subcommand."""

    def install(subcommand, code):
        script = f'#!/bin/sh\nGIT={shutil.which("git")}\n[ "$1" = {subcommand} ] || exec $GIT "$@"\n{code}\n'
        (tmp_path / "git").write_text(script)
        (tmp_path / "git").chmod(0o755)
        return {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    return install


def noise(kilobytes, seed):
    return random.Random(seed).randbytes(kilobytes * 1000)


def test_the_limit_on_a_file_is_a_setting(place):
    place = Place(place.root, max_file_megabytes=0.001)
    place.write({"fits": bytes(1000), "over": bytes(1001)})
    assert place.asks("rm over")
    assert place.is_undoable("rm fits")


@pytest.mark.parametrize("setting", ["max_file_megabytes", "max_megabytes", "max_days"])
def test_a_limit_must_be_positive(setting):
    with pytest.raises(ValueError, match=f"{setting} must be more than 0"):
        Checkpoints(**{setting: 0})


def test_a_full_store_keeps_recent_promises_and_makes_no_more_until_they_age(place, later):
    place = Place(place.root, max_megabytes=0.25)
    for name in "ab":
        place.write({name: noise(100, name)})
        assert is_promised(place.run(f"rm {name}"))
    place.write({"c": noise(100, "c")})
    assert place.asks("rm c")
    assert [call["call"] for call in place.listed()] == ["rm b", "rm a"]
    place.stop()
    later(2 * DAY)
    assert place.is_undoable("rm c")
    assert "rm a" not in [call["call"] for call in place.listed()]
    assert sum(path.stat().st_size for path in store_files("objects/??/*")) <= 250_000


def test_eviction_keeps_all_that_the_index_and_the_other_calls_need(place, later):
    place.write({"old": "EXPIRED"})
    place.run("rm old")
    later(10 * DAY)
    place.run("rm app.py")
    later(5 * DAY)
    place.run("./script", really="rm -r notes")
    assert b"EXPIRED" not in stored_bytes()
    assert [call["id"] for call in place.listed()] == ["3", "2"]
    place.undo()
    place.undo()
    assert (place.read("app.py"), place.read("notes/deep/b.txt")) == ("code", "second")


def test_the_index_is_evicted_with_its_objects(place):
    place = Place(place.root, max_megabytes=0.25)
    place.write({"kept": noise(100, 1), ".gitignore": "data"})
    place.run("true; ./script", really="true")
    place.write({"data": noise(200, 2)})
    assert place.is_undoable("rm data")
    assert noise(100, 1) not in stored_bytes()
    assert place.asks("rm kept")


def test_the_store_of_an_abandoned_workspace_expires(place, tmp_path, later):
    place.run("rm app.py")
    later(15 * DAY)
    Place(tmp_path).run("touch other")
    assert b"code" not in stored_bytes()
    assert place.run("rm -r notes").notices[0].endswith("undo 2")


@pytest.mark.parametrize("cause", ["count", "size"])
def test_in_a_huge_workspace_only_what_is_named_is_saved(place, monkeypatch, cause):
    place = Place(place.root, max_megabytes=0.1 if cause == "size" else 1)
    place.write({"videos/a": noise(60, 1)})
    if cause == "count":
        monkeypatch.setattr(index, "MOST_FILES", 2)
    assert "too large to save whole" in place.run("./script", really="true").notices[0]
    assert not place.run("./script", really="true").notices
    assert place.is_undoable("rm -r notes")
    assert noise(60, 1) not in stored_bytes()


def test_a_checkpoint_that_takes_too_long_is_given_up(place, sabotage, monkeypatch):
    monkeypatch.setenv("PATH", sabotage("write-tree", "exec sleep 60")["PATH"])
    monkeypatch.setattr(recorder, "MOST_SECONDS", 0.3)
    assert place.asks("rm app.py")


def test_calls_in_parallel_threads_all_come_back(place):
    place.write({f"file{number}": str(number) for number in range(6)})
    before = place.contents()
    with ThreadPoolExecutor(6) as pool:
        assert all(map(is_promised, pool.map(place.run, [f"rm file{number}" for number in range(6)])))
    assert sorted(call["files"] for call in place.listed()) == [[f"file{number}"] for number in range(6)]
    for _ in range(6):
        place.undo()
    assert place.contents() == before


KILLS = {
    "with the index locked": ("update-index", 'touch "$GIT_DIR/index.lock"; kill -9 $PPID'),
    "with the index ahead of the modes": ("write-tree", "kill -9 $PPID"),
}


@pytest.mark.parametrize("moment", KILLS)
def test_a_kill_in_a_snapshot(place, sabotage, moment):
    place.run("rm notes/a.txt")
    place.sh("echo private > app.py; chmod 600 app.py; touch -t 202001010000 app.py")
    program = "from tests.plugins.checkpoints.support import Place; Place('.').run('./script')"
    environment = sabotage(*KILLS[moment]) | {
        "PYTHONPATH": os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    }
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == -signal.SIGKILL
    before = place.contents()
    assert not place.run("./script", really="rm app.py").notices
    place.undo()
    assert place.contents() == before
    place.undo()
    assert place.read("notes/a.txt") == "first"


def test_a_kill_in_an_undo(place, sabotage):
    before = place.contents()
    place.run("./script", really="rm -r notes; echo newer > app.py")
    environment = sabotage("cat-file", 'head -n 1 | $GIT "$@"; read next; kill -9 $PPID')
    killed = subprocess.run([sys.executable, "-m", "tenterhook", "undo", "--yes"], env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert lost(before, place.contents()) == ["notes/a.txt", "notes/deep/b.txt"]
    place.write({"notes/.tenterhook-undo": "half a fi"})
    place.undo()
    assert place.contents() == before
    place.undo("2")
    assert place.read("app.py") == "newer\n"


@pytest.mark.parametrize("subcommand", ["update-index", "write-tree"])
def test_with_a_full_disk_it_asks_and_says_why(place, sabotage, monkeypatch, subcommand):
    place.run("rm notes/a.txt")
    with monkeypatch.context() as full:
        full.setenv("PATH", sabotage(subcommand, 'ulimit -f 0; trap "" XFSZ; exec $GIT "$@"')["PATH"])
        outcome = place.before(place.call("rm app.py"))
    assert outcome.decision == "ask" and outcome.notices[0].startswith("No checkpoint was taken: git failed")
    assert place.is_undoable("rm app.py")
    place.undo()
    assert place.read("notes/a.txt") == "first"


def test_a_disk_that_fills_after_the_promise_does_not_take_it_back(place, monkeypatch):
    keep_open = recorder.Journal.keep_open

    def only_for_the_gate(journal, call):
        if not call.provisional:
            raise OSError("No space left on device")
        keep_open(journal, call)

    monkeypatch.setattr(recorder.Journal, "keep_open", only_for_the_gate)
    outcome = place.run("rm app.py")
    assert is_promised(outcome)
    assert outcome.notices[1:] == ("Checkpoint 1 could not be brought up to date: No space left on device",)
    place.undo()
    assert place.read("app.py") == "code"


def test_an_undo_on_a_full_disk_replaces_nothing_by_half(place):
    place.write({"app.py": noise(100, 1)})
    place.run("echo newer > app.py")
    command = f"ulimit -f 16; exec {sys.executable} -B -m tenterhook undo --yes"
    failed = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert failed.returncode == 1 and "File too large" in failed.stderr
    assert place.read("app.py") == "newer\n" and ".tenterhook-undo" not in place.contents()
    place.undo()
    assert (place.root / "app.py").read_bytes() == noise(100, 1)


def test_a_lost_copy_stops_the_undo_before_it_begins(place):
    place.run("echo newer > app.py")
    shutil.rmtree(store_files("objects")[0])
    (store_files(".")[0] / "objects").mkdir()
    assert "has lost its copy of app.py" in place.cli("undo", "--yes").stderr
    assert place.read("app.py") == "newer\n"


@pytest.mark.parametrize("name", ["state.json", "index", "last.json", "calls/1.json"])
def test_a_damaged_file_costs_no_other_checkpoint(place, name):
    place.run("rm notes/a.txt")
    place.run("rm app.py")
    store_files(name)[0].write_text("{")
    place.before(place.call("./script"))
    assert place.is_undoable("rm -r notes")
    place.undo("2")
    assert place.read("app.py") == "code"


def test_a_read_only_call_imports_none_of_the_machinery(place):
    program = """
import sys
from tenterhook import Hooks, PostToolUse, PreToolUse, Stop
call = {"tool_name": "Bash", "tool_input": {"command": "ls"}}
hooks = Hooks.load(disable=["log"])
for event in (PreToolUse(**call), PostToolUse(**call), Stop()):
    hooks.dispatch(event)
print(*(name for name in sys.modules if name == "subprocess" or "checkpoints." in name))
"""
    imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert imported.split() == ["tenterhook_plugins.checkpoints.location"]


def test_a_store_of_another_version_is_left_alone(place):
    place.run("rm notes/a.txt")
    store_files("format.json")[0].write_text(json.dumps({"version": 2}))
    before = {path: path.read_bytes() for path in store_files("**/*") if path.is_file()}
    assert place.asks("rm app.py")
    assert "have format 2, and this tenterhook reads 1" in place.cli("undo").stderr
    assert {path: path.read_bytes() for path in store_files("**/*") if path.is_file()} == before


def test_a_call_of_format_1_is_read(place):
    place.run("touch made")
    record = {
        "id": 1,
        "text": "rm old",
        "started": time.time(),
        "finished": True,
        "deleted": {"old": [0o100600, "ce013625030ba8dba906f756967f9e9ca394464a"]},
    }
    place.sh(f"echo hello | git --git-dir={store_files('.')[0]} hash-object -w --stdin")
    store_files("calls/1.json")[0].write_text(json.dumps(record))
    place.undo()
    assert place.contents()["old"] == (0o100600, b"hello\n")
