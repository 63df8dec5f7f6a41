"""Which changes belong to a call or a turn, and what an undo makes of them."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest

from tenterhook import PostToolUseFailure, TenterhookError, hookimpl
from tenterhook_plugins.checkpoints import restore
from tenterhook_plugins.checkpoints.history import DRAFT, History
from tenterhook_plugins.checkpoints.store import StoreLimits, open_timeline
from tenterhook_plugins.checkpoints.undo import UndoOptions, carry_out, make_plan
from tenterhook_plugins.permissions import Permissions
from tests.plugins.checkpoints.support import COMMIT, Place, is_promised

LINES = "".join(f"line {number}\n" for number in range(20))


def timeline_of(place, **limits):
    return open_timeline(str(place.root), StoreLimits(**limits))


@contextmanager
def history_of(place):
    with timeline_of(place).locked() as timeline:
        yield History(timeline)


def id_of(place, text):
    with history_of(place) as history:
        return [each.id for each in history.operations.values() if each.text == text][-1]


def plan(place, text, limits=None, **options):
    return make_plan(timeline_of(place, **limits or {}), id_of(place, text), UndoOptions(**options))


def undo(place, text, **options):
    """Undo the latest operation with this text, and return the undo's own text."""
    return carry_out([plan(place, text, **options)])[0].text


def files_by_call(place):
    return {call["call"]: call["files"] for call in place.listed()}


def edit(place, name, old, new):
    place.write({name: place.read(name).replace(old, new)})


def remove(place, *names):
    for path in (place.root / name for name in names):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


# Putting things back.


def test_modes_links_and_empty_folders_come_back_and_the_undo_is_undone_exactly(place):
    place.sh("chmod 600 app.py; chmod 750 notes; mkdir -p empty/er; ln -s nowhere notes/link; mkdir ro")
    place.sh("touch ro/file; chmod 555 ro")
    before = place.contents()
    place.run(
        "./tidy",
        really="rm -r notes empty; echo other > app.py; chmod 644 app.py; mkdir -p new/er; touch new/f notes;"
        "ln -s app.py empty; chmod 755 ro; rm ro/file; chmod 555 ro",
    )
    after = place.contents()
    done = undo(place, "./tidy")
    assert place.contents() == before
    undo(place, done)
    assert place.contents() == after


def test_a_write_over_the_only_copy_of_an_ignored_file_is_undone(repository):
    repository.run_write("data/only.csv", "new")
    repository.undo()
    assert repository.read("data/only.csv") == "the only copy"


def test_undoing_a_write_removes_the_folders_that_it_made(place):
    before = place.contents()
    place.run_write("new/deep/file.py", "new")
    place.undo()
    assert place.contents() == before


def test_files_come_back_after_the_repository_is_deleted_too(repository):
    before = repository.contents()
    repository.run("./script", really="rm -rf .git .gitignore notes src app.py")
    repository.undo()
    assert repository.contents() == before


def test_a_project_that_was_deleted_whole_comes_back(place):
    before = place.contents()
    place.before(place.call("./script"))
    shutil.rmtree(place.root)
    undo(place, "./script")
    assert place.contents() == before


@pytest.mark.parametrize("command", ["rm app.py", "./script"])
def test_a_rewrite_of_the_same_size_and_time_is_seen(place, command):
    os.utime(place.root / "app.py", (1, 1))
    place.run("touch earlier")
    place.write({"app.py": "CODE"})
    os.utime(place.root / "app.py", (1, 1))
    place.run(command, really=lambda: remove(place, "app.py"))
    place.undo()
    assert place.read("app.py") == "CODE"


def test_repeating_undo_walks_back_and_undoing_an_undo_revives_its_call(place):
    before = place.contents()
    place.run("./two", really={"app.py": "two"})
    place.run("./three", really={"app.py": "three", "made": ""})
    place.run("./nothing", really=lambda: None)
    place.undo()
    assert place.read("app.py") == "two"
    place.undo()
    assert place.contents() == before
    assert place.cli("undo", "--yes").exit_code == 1
    undo(place, f"undo {id_of(place, './two')}")
    assert place.read("app.py") == "two"
    with history_of(place) as history:
        assert history.latest().text == "./two"


def test_a_created_folder_goes_with_its_caches_but_stays_for_later_work(place):
    place.run("./script", really={"cached/a.py": "", "used/a.py": ""})
    place.write({"cached/__pycache__/a.pyc": "cache", "used/mine.py": "mine"})
    shown = plan(place, "./script")
    carry_out([shown])
    assert not (place.root / "cached").exists()
    assert (os.listdir(place.root / "used"), shown.kept["used"]) == (["mine.py"], "is not empty")


def test_a_file_that_was_moved_in_from_where_no_snapshot_looks_stays(place, tmp_path):
    (tmp_path / "thesis").write_text("the only copy")
    for path in (tmp_path / "thesis", place.root / "app.py", place.root / "notes/a.txt"):
        os.utime(path, (1, 1))
    place.run("./script", really=f"mv {tmp_path}/thesis .; mv app.py main.py; cp -p notes/a.txt copy")
    undo(place, "./script")
    assert sorted(os.listdir(place.root)) == ["app.py", "notes", "thesis"]


def test_a_rename_that_changes_only_case_is_undone_by_removing_first(place, monkeypatch):
    before = place.contents()
    place.run("./script", really="mv app.py App.py; mv notes Notes")
    replace = os.replace

    def replace_ignoring_case(source, path):
        for each in (path, os.path.dirname(path)):
            folder, name = os.path.split(each)
            assert {other for other in os.listdir(folder) if other.lower() == name.lower()} <= {name}
        replace(source, path)

    monkeypatch.setattr(os, "replace", replace_ignoring_case)
    undo(place, "./script")
    assert place.contents() == before


def test_only_the_given_paths_are_undone_and_the_rest_can_follow(place):
    before = place.contents()
    place.run("./script", really="rm -r notes; echo new > app.py")
    undo(place, "./script", paths=["notes/deep/b.txt"])
    assert set(place.contents()) == {"app.py", "notes", "notes/deep", "notes/deep/b.txt"}
    with history_of(place) as history:
        assert history.latest(paths=["notes/deep/b.txt"]) is None
    with pytest.raises(TenterhookError, match="did not change other"):
        plan(place, "./script", paths=["other"])
    place.undo()
    assert place.contents() == before


def test_undoing_a_call_again_brings_back_what_was_lost_again_and_keeps_edits(place):
    place.run("rm -r notes")
    undo(place, "rm -r notes")
    place.write({"notes/a.txt": "mine"})
    remove(place, "notes/deep")
    undo(place, "rm -r notes")
    assert (place.read("notes/a.txt"), place.read("notes/deep/b.txt")) == ("mine", "second")


# Later work.


def test_a_turn_is_undone_and_the_persons_edits_in_and_after_it_stay(place):
    place.write({"app.py": LINES})
    place.prompt("Refactor")
    place.run_write("app.py", LINES.replace("line 2\n", "agent\n"))
    edit(place, "app.py", "line 7", "between")
    place.write({"mine.txt": "mine"})
    place.run("./script", really=lambda: edit(place, "app.py", "line 12", "script"))
    place.stop()
    edit(place, "app.py", "line 17", "after")
    shown = plan(place, "Refactor")
    assert shown.actions["app.py"].merged and list(shown.kept) == ["mine.txt"]
    carry_out([shown])
    assert place.read("app.py") == LINES.replace("line 7", "between").replace("line 17", "after")
    assert place.read("mine.txt") == "mine"


def test_a_turn_is_undone_after_some_of_its_calls_were(place):
    before = place.contents()
    place.prompt("Refactor")
    for text in ("one", "two", "three"):
        place.run(f"./{text}", really={"app.py": text, text: ""})
    undo(place, "./three")
    undo(place, "./two", paths=["app.py"])
    undo(place, "Refactor")
    assert place.contents() == before
    with history_of(place) as history:
        assert history.latest() is None


@pytest.mark.parametrize(
    "later",
    [
        "echo mine > app.py",
        "rm app.py",
        "echo mine > made",
        "rm app.py; mkdir app.py; touch app.py/mine",
        "echo mine > notes",
    ],
)
def test_a_conflict_changes_nothing_and_force_saves_what_it_overwrites(place, later):
    before = place.contents()
    place.run("./script", really="rm -r notes; echo new > app.py; touch made")
    place.sh(later)
    mine = place.contents()
    with pytest.raises(TenterhookError, match="Nothing was undone"):
        undo(place, "./script")
    assert place.contents() == mine
    done = undo(place, "./script", force=True)
    assert place.contents() == before
    undo(place, done)
    assert place.contents() == mine


def test_without_git_a_merge_is_a_conflict(place, monkeypatch, tmp_path):
    place.write({"app.py": LINES})
    place.run_write("app.py", LINES.replace("line 2\n", "agent\n"))
    edit(place, "app.py", "line 17", "after")
    assert not plan(place, f"Write {place.root}/app.py").conflicts
    monkeypatch.setenv("PATH", str(tmp_path))
    assert list(plan(place, f"Write {place.root}/app.py").conflicts) == ["app.py"]


@pytest.mark.parametrize(
    "obstacle", ["head -c 30000 /dev/zero > app.py", "git init -q app.py", "mkfifo app.py", "mkfifo notes"]
)
def test_even_force_does_not_replace_what_cannot_be_saved(place, obstacle):
    place.run("rm -r app.py notes")
    place.sh(obstacle)
    before = place.contents()
    with pytest.raises(TenterhookError, match="cannot be saved first"):
        undo(place, "rm -r app.py notes", force=True, limits={"file_bytes": 10_000})
    assert place.contents() == before


def test_an_undo_never_writes_through_a_link(place, tmp_path):
    place.run("rm notes/a.txt")
    place.sh(f"rm -r notes && ln -s {tmp_path} notes")
    assert list(plan(place, "rm notes/a.txt").conflicts) == ["notes"]
    done = undo(place, "rm notes/a.txt", force=True)
    assert place.read("notes/a.txt") == "first" and not list(tmp_path.iterdir())
    undo(place, done)
    assert os.readlink(place.root / "notes") == str(tmp_path)


def test_a_plan_is_not_carried_out_if_a_file_changed_after_it_was_shown(place):
    place.run("./script", really={"app.py": "new"})
    shown = plan(place, "./script", force=True)
    place.write({"app.py": "mine"})
    with pytest.raises(TenterhookError, match="changed meanwhile"):
        carry_out([shown])
    assert place.read("app.py") == "mine"


def test_a_file_that_is_saved_while_the_undo_writes_is_not_overwritten(place, monkeypatch):
    place.run("./script", really={"app.py": "new", "notes/a.txt": "new"})
    replace = restore._replace
    monkeypatch.setattr(
        restore, "_replace", lambda *all: (replace(*all), place.write({"notes/a.txt": "mine"}))
    )
    with pytest.raises(TenterhookError, match=r"notes/a\.txt has just changed"):
        undo(place, "./script")
    assert place.read("notes/a.txt") == "mine"


def test_an_undo_that_ran_out_of_room_is_finished_by_the_next(place, monkeypatch):
    before = place.contents()
    place.run("./script", really={"app.py": "new", "notes/a.txt": "new", "notes/made": ""})
    replace = os.replace

    def fail_in_notes(source, path):
        if "/notes/" in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, path)

    with monkeypatch.context() as patch, pytest.raises(TenterhookError, match=r"No space left.*Run it again"):
        patch.setattr(os, "replace", fail_in_notes)
        undo(place, "./script")
    assert not (place.root / "notes" / DRAFT).exists()
    place.write({DRAFT: "as a kill leaves it"})
    place.undo()
    assert place.contents() == before


def test_a_damaged_copy_stops_the_undo_before_anything_changes(place):
    place.run("./script", really={"app.py": "new", "notes/a.txt": "new"})
    ref = plan(place, "./script").actions["notes/a.txt"].wanted.ref
    with timeline_of(place).locked() as timeline:
        timeline.execute("UPDATE content SET data = zeroblob(20) WHERE ref = ?", ref)
    with pytest.raises(TenterhookError, match="damaged"):
        undo(place, "./script")
    assert place.read("app.py") == "new"
    undo(place, "./script", force=True)
    assert (place.read("app.py"), place.read("notes/a.txt")) == ("code", "new")


def test_a_conflict_in_one_checkout_leaves_both_as_they_are(repository, tmp_path):
    repository.sh(f"git worktree add -q {tmp_path}/tree")
    other = Place(tmp_path / "tree")
    repository.prompt("Refactor")
    repository.run("./here", really={"app.py": "new"})
    repository.run("./there", really=lambda: other.write({"app.py": "new"}), cwd=other.root)
    turn = id_of(repository, "Refactor")

    def plans():
        return [make_plan(timeline_of(each), turn, UndoOptions()) for each in (repository, other)]

    repository.stop(cwd=other.root)
    other.write({"app.py": "mine"})
    with pytest.raises(TenterhookError, match="has changed since"):
        carry_out(plans())
    assert repository.read("app.py") == "new"
    other.write({"app.py": "new"})
    carry_out(plans())
    assert repository.read("app.py") == other.read("app.py") == "code"


# Whose change it is.


def test_parallel_calls_are_each_blamed_for_their_own(place):
    calls = [place.call(command) for command in ("./script", "rm app.py", "rm notes/a.txt")]
    for call in calls:
        place.before(call)
    remove(place, "app.py", "notes/a.txt", "notes/deep/b.txt")
    for call in calls:
        place.after(call)
    assert files_by_call(place) == {
        "./script": ["notes/deep/b.txt"],
        "rm app.py": ["app.py"],
        "rm notes/a.txt": ["notes/a.txt"],
    }
    assert all(call["overlapping"] for call in place.listed())


def test_the_plan_marks_what_may_be_somebody_elses_work(place):
    place.prompt("Go")
    place.run_write("sure", "")
    place.run("./script", really={"scripted": ""})
    place.before(place.call("./interrupted"))
    place.write({"later": ""})
    doubts = {name: action.doubt for name, action in plan(place, "Go").actions.items()}
    assert doubts == {
        "sure": "",
        "scripted": "changed while a program ran",
        "later": "changed after a call that was not seen to end",
    }


def test_the_persons_edit_during_a_deletion_stays(place):
    place.run("rm -r notes", really="rm -r notes; echo mine > app.py")
    place.undo()
    assert (place.read("notes/a.txt"), place.read("app.py")) == ("first", "mine\n")


@pytest.mark.parametrize("flags", [[], ["--turn"]])
def test_a_refused_call_is_not_undone_for_the_persons_edit(place, flags):
    place.prompt()
    place.run("rm notes/a.txt")
    assert place.run("git push -f").decision == "ask"
    place.write({"app.py": "mine"})
    place.stop()
    place.undo(*flags)
    assert (place.read("notes/a.txt"), place.read("app.py")) == ("first", "mine")


@pytest.mark.parametrize("command", ["rm -r src", "git checkout -- ."])
def test_the_persons_edit_after_a_promised_call_that_never_ran_stays(repository, command):
    repository.prompt("Go")
    assert is_promised(repository.before(repository.call(command)))
    repository.write({"src/main.py": "mine"})
    assert plan(repository, "Go").actions == {}


def test_a_call_without_a_result_that_can_change_nothing_is_blamed_for_nothing(place):
    place.before(place.call("rm -f *.none"))
    place.write({"app.py": "mine"})
    assert place.listed() == []


def test_a_call_that_a_later_plugin_blocks_is_blamed_for_nothing(place):
    @hookimpl
    def pre_tool_use(event):
        return "Not today."

    blocking = Place(place.root, Permissions(), pre_tool_use)
    assert blocking.run("rm app.py").decision == "block"
    place.write({"app.py": "mine"})
    assert place.listed() == []


def test_a_call_that_the_client_asked_about_can_be_undone_once_it_has_run(place):
    call = place.call("find . -name '*.txt' -delete")
    assert place.before(call).decision == "ask"
    remove(place, "notes/deep/b.txt")
    place.fire(PostToolUseFailure, **call, error="failed at the end")
    place.undo()
    assert place.read("notes/deep/b.txt") == "second"


def test_an_interrupted_call_is_blamed_only_for_what_nothing_else_did(place):
    place.prompt()
    place.before(place.call("./interrupted"))
    remove(place, "app.py")
    place.run("./script", really=lambda: remove(place, "notes/a.txt"))
    place.stop()
    place.write({"notes/deep/b.txt": "mine"})
    assert files_by_call(place) == {"./interrupted": ["app.py"], "./script": ["notes/a.txt"]}


def test_a_background_jobs_later_changes_are_kept_unless_everything_is_asked_for(place):
    call = place.call(tool_input={"command": "./job", "run_in_background": True})
    place.prompt()
    place.before(call)
    place.after(call)
    place.stop()
    remove(place, "app.py")
    shown = plan(place, "./job")
    assert (shown.actions, list(shown.kept)) == ({}, ["app.py"])
    place.undo("--all")
    assert place.read("app.py") == "code"


# The promise.

ORDERS = [
    "result run",
    "result stop prompt run",
    "prompt run result",
    "run",
    "prompt run",
    "result other-starts run other-ends",
    "refused-write run result",
    "result refused-write run",
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("command", ["rm -r src", "git checkout -- ."])
def test_what_was_promised_comes_back_whatever_the_order_of_events(repository, command, order):
    before = repository.contents()
    call, other = repository.call(command), repository.call("./other", session_id="other")
    steps = {
        "run": lambda: repository.sh(command),
        "result": lambda: repository.after(call),
        "stop": repository.stop,
        "prompt": repository.prompt,
        "other-starts": lambda: repository.before(other),
        "other-ends": lambda: repository.after(other),
        "refused-write": lambda: repository.before(repository.write_call("src/main.py")),
    }
    repository.prompt()
    assert is_promised(repository.before(call))
    for step in order.split():
        steps[step]()
    undo(repository, command)
    assert repository.contents() == before


@pytest.mark.parametrize("command", ["rm -r src", "git checkout -- ."])
def test_a_promised_file_that_is_edited_before_it_is_lost_comes_back_as_last_seen(repository, command):
    call = repository.call(command)
    repository.before(call)
    repository.write({"src/main.py": "edited again"})
    repository.prompt()
    repository.sh(command)
    repository.after(call)
    undo(repository, command)
    assert repository.read("src/main.py") == "edited again"


@pytest.mark.parametrize("has_result", [True, False])
def test_a_deletion_is_not_blamed_for_what_is_later_made_and_deleted_in_its_place(place, has_result):
    place.before(call := place.call("rm -r notes"))
    remove(place, "notes")
    if has_result:
        place.after(call)
    place.run("./make", really={"notes/new": ""})
    remove(place, "notes")
    assert "notes/new" not in plan(place, "rm -r notes").actions


@pytest.mark.parametrize(
    "order", ["other result clean run", "clean other run result", "other clean run result"]
)
def test_a_file_that_two_calls_were_to_delete_comes_back_by_the_id_of_either(repository, order):
    repository.write({"new/a": "only copy", "new/b": "stays"})
    other, command = repository.call("rm new/a"), "git clean -f -- new/a"
    steps = {
        "other": lambda: repository.before(other),
        "result": lambda: repository.after(other),
        "clean": lambda: repository.before(repository.call(command)),
        "run": lambda: repository.sh(command),
    }
    for step in order.split():
        steps[step]()
    assert list(plan(repository, "rm new/a").actions) == ["new/a"]
    undo(repository, command)
    assert repository.read("new/a") == "only copy"


def test_a_refused_deletion_is_not_listed_with_what_a_later_one_deleted(place):
    place.before(place.call("rm -r notes"))
    place.run("rm notes/a.txt")
    assert files_by_call(place) == {"rm notes/a.txt": ["notes/a.txt"]}


def test_what_the_person_puts_in_a_deleted_folders_place_before_a_late_result_stays(place):
    place.before(call := place.call("rm -r notes"))
    remove(place, "notes")
    place.prompt()
    place.write({"notes/mine": "mine"})
    place.after(call)
    undo(place, "rm -r notes")
    assert sorted(os.listdir(place.root / "notes")) == ["a.txt", "deep", "mine"]


def test_a_discarded_edit_comes_back_though_the_file_was_deleted_before_the_next_snapshot(repository):
    repository.before(repository.call("git checkout -- ."))
    repository.sh("git checkout -- . && rm src/main.py")
    undo(repository, "git checkout -- .")
    assert repository.read("src/main.py") == "edited"


@pytest.mark.parametrize("command", ["git reset --hard", "rm src/main.py"])
def test_a_promised_file_comes_back_though_a_script_wrote_it_before_the_next_snapshot(repository, command):
    repository.before(script := repository.call("./script"))
    assert is_promised(repository.before(repository.call(command)))
    repository.sh(f"{command}; echo more >> src/main.py")
    repository.after(script)
    assert plan(repository, command).actions["src/main.py"].doubt
    undo(repository, command)
    assert repository.read("src/main.py") == "edited"


@pytest.mark.parametrize("flags", [[], ["--turn"]])
@pytest.mark.parametrize("overwrite", ["cp notes/a.txt app.py", "mv notes/a.txt app.py", "echo x > app.py"])
def test_what_a_promised_call_overwrote_after_its_result_comes_back(place, overwrite, flags):
    before, command = place.contents(), f"{overwrite} && rm notes/deep/b.txt"
    place.prompt()
    assert is_promised(place.run(command, really=lambda: None))
    place.stop()
    place.sh(command)
    place.undo(*flags)
    assert place.contents() == before


def test_an_edit_to_a_promised_file_that_the_call_spared_is_named_and_goes_only_with_everything(place):
    command = "./script && rm app.py"
    assert is_promised(place.run(command, really={"made": ""}))
    place.run_write("app.py", "later")
    shown = plan(place, command)
    assert (list(shown.actions), list(shown.kept)) == (["made"], ["app.py"])
    undo(place, command, everything=True)
    assert place.read("app.py") == "code"


def test_everything_gives_the_version_that_was_promised_and_not_the_last_one_seen(place):
    place.run("rm app.py", really=lambda: None)
    for text in ("two", "three"):
        place.run_write("app.py", text)
    remove(place, "app.py")
    undo(place, "rm app.py", everything=True)
    assert place.read("app.py") == "code"


def test_a_large_file_and_a_large_deletion_come_back(place):
    place.write({"model.bin": os.urandom(1000) * 12_000, **{f"many/{n}": str(n) for n in range(300)}})
    before = place.contents()
    assert is_promised(place.run("rm -r many model.bin"))
    place.undo()
    assert place.contents() == before


# git.


def test_commits_stay_and_the_plan_says_how_to_clear_a_staged_move(repository):
    before = repository.contents()
    repository.run("./script", really=f"git add -A && {COMMIT} && git mv app.py 'my app.py'")
    shown = plan(repository, "./script")
    carry_out([shown])
    assert repository.contents() == before
    assert "Commits stay" in shown.notes[0]
    repository.sh(shown.notes[1].rpartition("files: ")[2] + ' && test -z "$(git status --porcelain)"')


@pytest.mark.parametrize(
    ("switch", "conflicts"),
    [
        ("git switch -q ahead", ["HEAD"]),
        ("git switch -qc new", []),
        (f"git switch -qc new && {COMMIT} -a", []),
    ],
)
def test_another_branch_is_a_conflict_and_a_new_branch_is_not(repository, switch, conflicts):
    repository.sh(f"git switch -qc ahead && touch more && git add more && {COMMIT} && git switch -q main")
    repository.run("./script", really=f"rm app.py && {switch}")
    assert list(plan(repository, "./script").conflicts) == conflicts


# SQLite.

SERVER = """
import sqlite3, sys, time
database = sqlite3.connect(sys.argv[1], isolation_level=None, timeout=30)
database.execute("PRAGMA synchronous = OFF")
while True:
    database.execute("INSERT INTO visit VALUES (1)")
    print(flush=True)
    time.sleep(0.002)
"""
CRASH = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("INSERT INTO visit VALUES (7)")
os._exit(0)
"""


def query(place, script, name="data/dev.db"):
    with closing(sqlite3.connect(place.root / name, isolation_level=None, timeout=30)) as database:
        return [database.execute(statement).fetchall() for statement in script.split(";")][-1]


def make_database(place, mode):
    tables = "CREATE TABLE visit (n); CREATE TABLE customer (name); INSERT INTO customer VALUES ('kept')"
    query(place, f"PRAGMA journal_mode = {mode}; {tables}")


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_is_rolled_back_soundly_while_a_server_writes_to_it(repository, mode):
    make_database(repository, mode)
    command = [sys.executable, "-Ic", SERVER, repository.root / "data/dev.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            repository.run("./migrate", really=lambda: query(repository, "DROP TABLE customer"))
            assert "database" in plan(repository, "./migrate").kept["data/dev.db"]
            undo(repository, "./migrate", everything=True)
            visits = query(repository, "SELECT count(*) FROM visit")
            while query(repository, "SELECT count(*) FROM visit") == visits:
                assert server.poll() is None
                time.sleep(0.002)
            assert query(repository, "SELECT * FROM customer") == [("kept",)]
            assert query(repository, "PRAGMA integrity_check") == [("ok",)]
        finally:
            server.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that nobody has the file open")
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_that_nobody_has_open_comes_back_byte_for_byte(repository, mode):
    make_database(repository, mode)
    before = repository.contents()
    command = "rm data/dev.db && python init.py"
    again = "PRAGMA journal_mode = wal; CREATE TABLE other (n)"
    repository.run(command, really=lambda: (remove(repository, "data/dev.db"), query(repository, again)))
    undo(repository, command)
    assert repository.contents() == before


def test_a_database_comes_back_with_the_rows_of_its_wal_and_not_beside_another(repository):
    make_database(repository, "wal")
    subprocess.run([sys.executable, "-Ic", CRASH, repository.root / "data/dev.db"], check=True)
    assert (repository.root / "data/dev.db-wal").stat().st_size
    repository.run("rm data/dev.db")
    repository.write({"data/dev.db-wal": "another's"})
    undo(repository, "rm data/dev.db")
    assert sorted(os.listdir(repository.root / "data")) == ["dev.db", "only.csv"]
    assert query(repository, "SELECT * FROM visit") == [(7,)]


def test_an_idle_connection_sees_the_database_that_is_restored_and_can_write_to_it(repository):
    make_database(repository, "delete")
    repository.run("./migrate", really=lambda: query(repository, "DELETE FROM customer"))
    with closing(sqlite3.connect(repository.root / "data/dev.db", isolation_level=None)) as idle:
        assert idle.execute("SELECT * FROM customer").fetchall() == []
        undo(repository, "./migrate", everything=True)
        idle.execute("INSERT INTO customer VALUES ('later')")
    assert query(repository, "SELECT * FROM customer") == [("kept",), ("later",)]


def test_a_tracked_database_in_an_ignored_folder_is_rolled_back(repository):
    make_database(repository, "delete")
    repository.sh("git add -f data/dev.db")
    repository.run("./migrate", really=lambda: query(repository, "DELETE FROM customer"))
    repository.undo()
    assert query(repository, "SELECT * FROM customer") == [("kept",)]


def test_a_database_that_a_script_moved_into_an_ignored_folder_leaves_no_copy_there(repository):
    make_database(repository, "wal")
    repository.sh("mv data/dev.db .")
    before = repository.contents()
    repository.run("./script", really="mv dev.db data")
    repository.undo()
    assert repository.contents() == before


def test_a_moved_database_that_a_server_has_written_since_is_left_alone(repository):
    make_database(repository, "wal")
    repository.run("./script", really="mv data/dev.db data/new.db")
    query(repository, "INSERT INTO visit VALUES (1)", "data/new.db")
    shown = plan(repository, "./script")
    assert (list(shown.actions), list(shown.kept)) == (["data/dev.db"], ["data/new.db"])
    assert not shown.is_blocked


def test_a_new_empty_log_is_not_taken_for_an_empty_file_that_was_moved(repository):
    repository.write({"empty": ""})
    repository.run("./script", really="rm empty; touch server.log")
    assert list(plan(repository, "./script").kept) == ["server.log"]


def test_an_ignored_log_is_left_alone_and_blocks_nothing(repository):
    repository.write({"server.log": "one\n"})
    repository.run("./script", really={"server.log": "one\ntwo\n", "app.py": "new"})
    repository.write({"server.log": "one\ntwo\nthree\n"})
    shown = plan(repository, "./script")
    assert (list(shown.actions), list(shown.kept), shown.is_blocked) == (["app.py"], ["server.log"], False)
