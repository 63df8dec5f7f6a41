"""Accidents as they happen to people, seen only through events and commands."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tenterhook import PermissionRequest
from tests.plugins.checkpoints.support import COMMIT, Place, is_promised, lost


def id_of(place, text):
    [found] = [each["id"] for each in place.listed() if each["call"] == text]
    return found


def assert_comes_back(place, command, folders):
    """Delete these folders in the name of a command that must be promised, and undo it."""
    before = place.contents()
    assert is_promised(
        place.run(command, really=lambda: [shutil.rmtree(place.root / each) for each in folders])
    )
    place.undo()
    assert place.contents() == before


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return [text for (text,) in database.execute("SELECT text FROM rows")]


def leave_rows_in_a_wal(path, text):
    """Leave a database as a killed server does."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE rows (text)")
        database.execute("INSERT INTO rows VALUES (?)", [text])
        left = {each: each.read_bytes() for each in (path, Path(f"{path}-wal"))}
    for each, content in left.items():
        each.write_bytes(content)


def test_promised_files_come_back_when_the_result_comes_halfway_through_the_deletion(place):
    before, call = place.contents(), place.call("rm -rf node_modules notes")
    assert is_promised(place.before(call))
    (place.root / "notes/a.txt").unlink()
    place.after(call)
    shutil.rmtree(place.root / "notes")
    place.stop()
    place.undo()
    assert place.contents() == before


def test_promised_files_come_back_when_a_prompt_arrives_while_the_client_asks(place):
    before, call = place.contents(), place.call("rm -r notes")
    assert is_promised(place.before(call))
    place.fire(PermissionRequest, **call)
    place.prompt("And another thing")
    shutil.rmtree(place.root / "notes")
    place.after(call)
    place.undo()
    assert place.contents() == before


@pytest.mark.parametrize(
    ("command", "folders"),
    [("git clean -fd", "src/coverage docs"), ("rm -r src", "src"), ("rm -rf src/coverage", "src/coverage")],
)
def test_new_source_in_a_folder_named_like_build_output_comes_back(repository, command, folders):
    repository.write({"src/coverage/report.py": "new", "docs/build/steps.md": "new too"})
    assert_comes_back(repository, command, folders.split())


def test_rows_in_an_ignored_wal_come_back_with_their_database_and_meet_no_other_wal(place):
    place.commit({".gitignore": "dev.db*\n"})
    leave_rows_in_a_wal(place.root / "dev.db", "the only copy")

    def start_afresh():
        for name in ("dev.db", "dev.db-wal"):
            (place.root / name).unlink()
        leave_rows_in_a_wal(place.root / "dev.db", "new")

    assert is_promised(place.run("rm dev.db && python init.py", really=start_afresh))
    place.undo()
    assert rows(place.root / "dev.db") == ["the only copy"]


def test_what_a_script_does_to_ignored_files_and_secrets_comes_back(place):
    place.commit({".gitignore": "dev.db*\n.env\ndata/\n"})
    place.write({".env": "KEY=1", "data/only.csv": "1,2"})
    leave_rows_in_a_wal(place.root / "dev.db", "the only copy")

    def spoil():
        place.write({".env": "", "data/only.csv": ""})
        with closing(sqlite3.connect(place.root / "dev.db", isolation_level=None)) as database:
            database.execute("DELETE FROM rows")

    place.run("python migrate.py", really=spoil)
    place.undo("--all")
    assert (place.read(".env"), place.read("data/only.csv")) == ("KEY=1", "1,2")
    assert rows(place.root / "dev.db") == ["the only copy"]


def test_a_file_of_twelve_megabytes_comes_back_after_a_redirection(place):
    place.write({"model.bin": b"weights." * 1_500_000})
    place.run("echo x > model.bin", really={"model.bin": "x\n"})
    place.undo()
    assert place.read("model.bin") == "weights." * 1_500_000


def test_a_file_that_cannot_be_saved_is_asked_about_if_named_and_reported_at_once_if_not(project):
    place = Place(project, max_file_megabytes=1)
    place.write({"model.bin": bytes(2_000_000)})
    assert place.before(place.call("echo x > model.bin")).decision == "ask"
    place.run("python train.py", really={"model.bin": "x"})
    assert "model.bin" in " ".join(place.result.notices)


def test_a_refused_write_takes_no_file_out_of_a_later_promise(place):
    place.before(place.write_call("notes/a.txt"))
    assert_comes_back(place, "rm -r notes && true", ["notes"])


@pytest.mark.parametrize("command", ["echo x > notes/a.txt; rm app.py", "rm -v app.py > notes/a.txt"])
def test_a_turn_comes_back_when_a_deletion_also_writes_a_file_that_a_later_one_takes(place, command):
    before = place.contents()
    place.prompt()
    assert is_promised(place.run(command)) and is_promised(place.run("rm -r notes"))
    place.undo("--turn")
    assert place.contents() == before


def test_git_clean_asks_before_it_takes_untracked_guard_config(repository):
    repository.write({"tenterhook.toml": ""})
    outcome = repository.before(repository.call("git clean -fd"))
    assert outcome.decision == "ask" and "guard-config" in outcome.reason


def test_a_line_that_the_person_added_outlives_the_undo_of_an_earlier_call(place):
    place.write({"app.py": "a\nb\nc\nd\n"})
    place.run_write("app.py", "A\nb\nc\nd\n")
    place.write({"app.py": "A\nb\nc\nd\nmine\n"})
    place.undo()
    assert place.read("app.py") == "a\nb\nc\nd\nmine\n"


def test_one_command_puts_back_ten_calls_of_a_refactoring(repository):
    before = repository.contents()
    repository.prompt("Make it a package")
    for command in (
        "mkdir pkg",
        "mv app.py pkg/core.py",
        "git mv src/main.py pkg",
        "rm notes/a.txt",
        "rmdir src",
    ):
        assert not repository.run(command).blocked
    for number in range(5):
        repository.run_write(f"pkg/{'core' if number % 2 else number}.py", f"step {number}")
    repository.stop()
    repository.undo("--turn")
    assert repository.contents() == before


@pytest.mark.parametrize("name", ["tenterhook.toml", "user"])
@pytest.mark.parametrize("config", ["[broken", 'enable = ["gone"]', 'disable = ["checkpoints"]'])
def test_undo_works_whatever_the_config_and_runs_none_of_the_projects_code(place, name, config):
    place.run_write("app.py", "spoilt")
    place.write(
        {".tenterhook/plugins/own.py": "open('ran', 'w')", place.config if name == "user" else name: config}
    )
    place.undo()
    assert place.read("app.py") == "code" and "ran" not in place.contents()


def test_an_id_typed_in_another_worktree_undoes_that_call_or_says_where_it_is(repository, tmp_path):
    repository.sh(f"git worktree add -q {tmp_path}/other")
    other = Place(tmp_path / "other")
    other.run_write("app.py", "theirs")
    repository.run_write("app.py", "spoilt")
    result = other.cli("undo", "--yes", repository.listed()[0]["id"])
    assert other.read("app.py") == "theirs"
    assert repository.read("app.py") == "code" or str(repository.root) in result.output


def test_an_id_works_in_a_subfolder_that_has_a_store_of_its_own(place):
    Place(place.root / "notes").run_write("a.txt", "wanted")
    place.run_write("app.py", "spoilt")
    result = place.cli("undo", "--yes", place.listed()[0]["id"], folder="notes")
    assert (place.read("app.py"), place.read("notes/a.txt")) == ("code", "wanted"), result.output


def test_an_id_works_after_the_project_is_renamed(tmp_path):
    place = Place(tmp_path / "old")
    place.write({"app.py": "code", "other.py": "kept"})
    time.sleep(0.05)
    place.run("./script", really={"app.py": "spoilt"})
    wanted = id_of(place, "./script")
    place.root = place.root.rename(tmp_path / "new")
    place.undo(wanted)
    assert place.read("app.py") == "code"


@pytest.mark.parametrize("folder", [".hg", ".jj", ".svn", "notes/.git"])
def test_an_undo_touches_no_folder_of_a_version_control(place, folder):
    place.write({f"{folder}/log": "one"})
    place.run("./commit", really={f"{folder}/log": "two", f"{folder}/new": "", "app.py": "spoilt"})
    after = place.contents()
    place.undo("--all", "--force")
    assert lost(after, place.contents()) == ["app.py"]


def test_an_undo_on_another_branch_is_a_conflict(repository):
    repository.sh(f"git switch -qc other; echo other > app.py; git add app.py; {COMMIT}; git switch -q main")
    repository.run("git switch other")
    after = repository.contents()
    result = repository.cli("undo", "--yes", id_of(repository, "git switch other"))
    assert result.exit_code == 1 and "main" in result.output and repository.contents() == after


def test_where_the_client_may_ask_the_notice_says_that_later_edits_are_not_held(repository):
    [notice] = repository.before(repository.call("git checkout -- .")).notices
    assert "tenterhook undo" in notice and "edit" in notice


def test_a_promise_outlasts_a_clock_that_jumps_and_a_full_store(project, monkeypatch):
    place, now = Place(project, max_megabytes=0.5), time.time
    place.write({"only": (only := os.urandom(100_000))})
    assert is_promised(place.run("rm only"))
    monkeypatch.setattr(time, "time", lambda: now() + 400 * 86400)
    for _ in range(8):
        place.prompt()
        place.run("./script", really={"churn": os.urandom(100_000)})
        place.stop()
    place.undo(id_of(place, "rm only"))
    assert (place.root / "only").read_bytes() == only


def discard_after_its_result(place):
    call = place.call("git reset --hard HEAD")
    assert is_promised(place.before(call))
    place.after(call)
    place.sh("git reset --hard HEAD")


def test_a_file_that_a_late_discard_cleared_out_of_a_folders_way_comes_back(repository):
    shutil.rmtree(repository.root / "notes")
    repository.write({"notes": "all in one file"})
    before = repository.contents()
    discard_after_its_result(repository)
    repository.undo()
    assert repository.contents() == before


def test_rows_that_a_late_discard_took_from_a_tracked_database_come_back(place):
    leave_rows_in_a_wal(place.root / "dev.db", "committed")
    assert rows(place.root / "dev.db") == ["committed"]  # which also empties the WAL into it
    place.commit({".gitignore": "*-wal\n"})
    committed = (place.root / "dev.db").read_bytes()
    (place.root / "dev.db").unlink()
    leave_rows_in_a_wal(place.root / "dev.db", "the only copy")
    discard_after_its_result(place)
    assert (place.root / "dev.db").read_bytes() == committed
    (place.root / "dev.db-wal").unlink()
    place.undo()
    assert rows(place.root / "dev.db") == ["the only copy"]
