"""What the checkpoints survive: `kill -9`, a full disk, and a program that holds a database."""

import itertools
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.plugins.checkpoints.support import Place, is_promised, store_files

# It kills itself before its nth step that writes, counting from the first call of one function.
DOOMED = """
import os, signal, sys, time
from tenterhook_plugins.checkpoints import service
from tests.plugins.checkpoints.in_process import InProcess
from tests.plugins.checkpoints.support import Place

service.Service = InProcess
place, left, is_counting = Place(os.getcwd()), int(sys.argv[1]), False
WRITES = "execute executemany commit replace rename unlink rmdir mkdir chmod fchmod symlink".split()

def count(frame, event, function):
    global left, is_counting
    is_counting = is_counting or frame.f_code.co_name == sys.argv[2]
    if is_counting and event == "c_call" and function.__name__ in WRITES:
        if not isinstance(function.__self__, str | bytes) and not (left := left - 1):
            os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(count)
{action}
sys.setprofile(None)
print(-left)
"""


def kills(make_place, function, action):
    """Yield places in which the action was killed, at moments spread over the function and what follows."""

    def run(place, moment):
        program = DOOMED.format(action=action)
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        command = [sys.executable, "-c", program, str(moment), function]
        return subprocess.run(command, cwd=place.root, env=environment, capture_output=True, text=True)

    spared = run(make_place(), 0)
    assert spared.returncode == 0, spared.stderr
    steps = int(spared.stdout)
    for share in (0.25, 0.55, 0.85):
        place = make_place()
        assert run(place, int(steps * share)).returncode == -signal.SIGKILL
        yield place


def places(folder):
    for number in itertools.count():
        place = Place(folder / str(number))
        place.write(
            {"app.py": "code", "old": "old"} | {f"notes/{each}": f"note {each}" for each in range(20)}
        )
        yield place


def delete(place, name):
    path = place.root / name
    return place.run(f"rm -r {name}", really=lambda: shutil.rmtree(path) if path.is_dir() else path.unlink())


@contextmanager
def full_disk(room=0):
    """No file can be written beyond this many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_kill_in_a_snapshot_costs_neither_earlier_calls_nor_later_ones(tmp_path):
    fresh = places(tmp_path)

    def make_place():
        delete(place := next(fresh), "old")
        place.write({f"notes/{each}": f"edited {each}" for each in range(20)})
        return place

    for place in kills(make_place, "take_snapshot", "place.before(place.call('./script'))"):
        [earlier] = [each["id"] for each in place.listed() if each["call"] == "rm -r old"]
        before = place.contents()
        assert is_promised(delete(place, "notes"))
        place.undo()
        assert place.contents() == before
        place.undo(earlier)
        assert place.read("old") == "old"


def test_a_kill_in_eviction_costs_no_promise(tmp_path, monkeypatch):
    fresh, now = places(tmp_path), time.time

    def make_place():
        place = next(fresh)
        with monkeypatch.context() as earlier:
            earlier.setattr(time, "time", lambda: now() - 20 * 86400)
            for turn in range(3):
                place.prompt()
                place.run("./script", really={f"notes/{each}": f"{turn} {each}" for each in range(20)})
            place.prompt()
            assert is_promised(delete(place, "notes"))
        return place

    for place in kills(make_place, "tidy", "place.prompt(); place.stop()"):
        place.prompt()
        place.stop()
        [promised] = [each["id"] for each in place.listed() if each["call"] == "rm -r notes"]
        place.undo(promised)
        assert [place.read(f"notes/{each}") for each in range(20)] == [f"2 {each}" for each in range(20)]
        assert len([each for each in place.listed() if each["call"] == "./script"]) < 3


def test_an_undo_that_was_killed_is_finished_by_running_it_again(tmp_path):
    fresh = places(tmp_path)
    before = next(fresh).contents()

    def make_place():
        place = next(fresh)
        spoilt = {"app.py": "newer", "made": "new"} | {f"notes/{each}": "spoilt" for each in range(20)}
        place.run("./script", really=spoilt)
        return place

    for place in kills(make_place, "carry_out", "place.undo()"):
        assert {place.read(f"notes/{each}") for each in range(20)} <= {"spoilt"} | {
            f"note {each}" for each in range(20)
        }
        place.undo()
        assert place.contents() == before
        for undo in [each["id"] for each in place.listed() if each["undoes"]]:
            place.undo(undo)
        assert (place.read("app.py"), place.read("made"), place.read("notes/0")) == ("newer", "new", "spoilt")


def test_on_a_full_disk_a_deletion_asks_and_says_why_until_there_is_room(place):
    delete(place, "app.py")
    place.write({"notes/new": "not saved yet"})
    with full_disk():
        outcome = place.before(place.call("rm -r notes"))
    assert outcome.decision == "ask" and "tenterhook undo" not in " ".join(outcome.notices)
    assert re.search("disk|File too large", outcome.reason)
    assert is_promised(delete(place, "notes"))
    place.undo()
    place.undo()
    assert (place.read("app.py"), place.read("notes/new")) == ("code", "not saved yet")


def test_a_disk_that_fills_after_the_promise_does_not_take_it_back(place):
    before, call = place.contents(), place.call("rm -r notes")
    assert is_promised(place.before(call))
    shutil.rmtree(place.root / "notes")
    with full_disk():
        place.after(call)
        place.stop()
    place.undo()
    assert place.contents() == before


def test_an_undo_on_a_full_disk_replaces_nothing_by_half(place):
    place.write({"app.py": (content := b"compresses well " * 300_000)})
    before = place.contents()
    place.run("./script", really={"app.py": "newer"})
    after = place.contents()
    with full_disk(room=len(content) // 2):
        failed = place.cli("undo", "--yes")
    assert failed.exit_code == 1 and place.contents() == after, failed.output
    place.undo()
    assert place.contents() == before


def test_a_promise_does_not_rest_on_a_copy_that_was_filled_with_zeros(place):
    place.write({"large": (content := random.Random(0).randbytes(11_000_000))})
    place.run("./script", really={"app.py": "newer"})
    [copy] = [path for path in store_files("**/*") if path.stat().st_size == len(content)]
    copy.write_bytes(bytes(len(content)))
    assert is_promised(delete(place, "large"))
    place.undo()
    assert (place.root / "large").read_bytes() == content
