import mmap
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from math import inf
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook_plugins.checkpoints import scan, walk
from tenterhook_plugins.checkpoints.store import ABSENT, ManifestEntry, StoreLimits, Timeline


class Project:
    """A folder and its timeline, with no plugin between."""

    def __init__(self, root, limits=None):
        self.root = Path(root).resolve()
        self.timeline = Timeline(str(self.root), limits or StoreLimits())

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True)

    def ignore(self, *patterns):
        self.git("init", "-q", "--template=")
        self.write({".gitignore": "\n".join(patterns)})

    def snapshot(self, *named, seconds=inf, **options):
        with self.timeline.locked():
            result = scan.take_snapshot(self.timeline, time.monotonic() + seconds, named, **options)
            self.changes = {c.name: (c.old, c.new) for c in self.timeline.changes(result.snapshot.number - 1)}
        return result

    def unheld(self, *targets):
        self.snapshot(*targets)
        with self.timeline.locked():
            return scan.unheld(self.timeline, targets, inf)

    def unholdable(self, *targets):
        return scan.unholdable(str(self.root), targets, self.timeline.limits, inf)

    def held(self):
        with self.timeline.locked():
            versions = {name: entry.version for name, entry in self.timeline.manifest().items()}
            return {name: self.timeline.read(each.ref) for name, each in versions.items() if each.is_held}

    def reasons(self):
        with self.timeline.locked():
            return {
                name: e.version.reason for name, e in self.timeline.manifest().items() if e.version.reason
            }


@pytest.fixture
def tree(project):
    return Project(project)


@pytest.fixture
def small_budget(tree, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FOLDER_FILES", 2)
    tree.ignore("data/", "more/")
    tree.write({"data/a": "1", "data/b": "22", "data/deep/c": "333"})
    tree.snapshot(review=True)


def test_ignored_files_secrets_links_odd_names_and_large_files_are_held(tree):
    tree.ignore(".env", "data/", "*.bin")
    files = {".env": b"A=1", "data/x": b"x", "model.bin": bytes(12_000_000), ":a\n*": b"", "caf\udce9": b"y"}
    tree.write(files)
    (tree.root / "link").symlink_to("/etc")
    (tree.root / "twin").hardlink_to(tree.root / ".env")
    tree.snapshot(review=True)
    assert tree.held() == files | {"link": b"/etc", "twin": b"A=1", ".gitignore": b".env\ndata/\n*.bin"}


def test_a_snapshot_records_what_was_created_changed_and_deleted(tree):
    tree.write({"same": "1", "edited": "1", "old/deleted": "1", "run": "1"})
    tree.snapshot()
    assert tree.changes == {}
    tree.write({"edited": "2", "new/created": "1"})
    shutil.rmtree(tree.root / "old")
    (tree.root / "run").chmod(0o755)
    assert tree.snapshot().lost == {}
    assert set(tree.changes) == {"edited", "new", "new/created", "old", "old/deleted", "run"}
    assert tree.changes["new/created"][0] == tree.changes["old/deleted"][1] == ABSENT


def test_a_file_added_to_a_folder_that_has_long_been_quiet_is_seen(tree, monkeypatch):
    monkeypatch.setattr(walk, "is_racy", lambda stamp, now: False)
    tree.write({"src/a": "1"})
    os.utime(tree.root / "src", (0, 0))
    tree.snapshot()
    tree.write({"src/a": "22"})
    tree.snapshot()
    assert set(tree.changes) == {"src/a"}
    tree.write({"src/b": "1"})
    tree.snapshot()
    assert set(tree.changes) == {"src/b"}


@pytest.mark.parametrize("event", ["an edit", "a rollback", "a new store", "another process"])
def test_a_folder_that_was_found_unchanged_is_compared_again_after(tree, monkeypatch, event):
    for module in (scan, walk):
        monkeypatch.setattr(module, "is_racy", lambda stamp, now: False)
    tree.write({"src/deep/a": "1"})
    if event == "a rollback":
        with pytest.raises(KeyError), tree.timeline.locked():
            for _ in range(2):
                scan.take_snapshot(tree.timeline, inf)
            raise KeyError
    else:
        tree.snapshot()
        tree.snapshot()
    other = Timeline(str(tree.root))
    if event == "an edit":
        tree.write({"src/deep/a": "22"})
    elif event == "a new store":
        other.forget()
    elif event == "another process":
        with other.locked():
            other.update_manifest({"src/deep/a": ManifestEntry(ABSENT)})
    tree.snapshot()
    assert tree.held() == {"src/deep/a": (tree.root / "src/deep/a").read_bytes()}


def test_only_what_can_be_made_again_is_left_out(tree):
    tree.ignore("/dist")
    tree.write({"native/CMakeCache.txt": "", "native/main.c": ""})
    tree.git("add", "native/main.c")
    tree.write({"dist/a.js": "", "env/pyvenv.cfg": "", "__pycache__/a.pyc": "", "src/coverage/new.py": ""})
    tree.snapshot()
    assert set(tree.held()) == {".gitignore", "native/CMakeCache.txt", "native/main.c", "src/coverage/new.py"}
    assert tree.unheld("dist", "__pycache__", "src", "absent") == {}
    assert set(tree.unheld("env")) == set(tree.unholdable("env")) == {"env"}
    shutil.rmtree(tree.root / "dist")
    assert tree.snapshot().lost == {}


def test_a_git_that_only_fails_leaves_nothing_out(tree):
    tree.ignore("dist/")
    tree.write({"dist/a.js": "a", ".git/config": "[broken"})
    tree.snapshot(review=True)
    assert tree.held()["dist/a.js"] == b"a"


def test_what_is_held_stays_held_when_its_folder_gains_a_marker(tree):
    tree.write({"tool/sub/mine.py": "1"})
    tree.snapshot()
    tree.write({"tool/CACHEDIR.TAG": "", "tool/sub/mine.py": "22"})
    tree.snapshot()
    assert tree.held() == {"tool/sub/mine.py": b"22"}


def test_a_file_that_comes_into_view_does_not_count_as_created(tree):
    tree.write({"tool/CACHEDIR.TAG": "", "tool/a": "1", "tool/sub/b": "2"})
    tree.snapshot()
    tree.snapshot("tool/a", whole=False)
    assert tree.changes == {}
    assert tree.held() == {"tool/a": b"1"}
    (tree.root / "tool/CACHEDIR.TAG").unlink()
    tree.snapshot()
    assert set(tree.changes) == {"tool"}
    assert set(tree.held()) == {"tool/a", "tool/sub/b"}


def test_a_named_file_that_was_missing_counts_as_created_though_nothing_else_was_seen(tree):
    tree.write({"other": "1"})
    tree.snapshot("new/a", whole=False)
    tree.write({"new/a": "2"})
    tree.snapshot("new/a", whole=False)
    assert {name: old for name, (old, _) in tree.changes.items()} == {"new": ABSENT, "new/a": ABSENT}
    assert tree.held() == {"new/a": b"2"}


@pytest.mark.parametrize("folder", [".git", ".hg", ".jj", ".svn", ".sl", ".bzr", "_darcs"])
def test_a_version_controls_folder_is_never_entered_even_by_name(tree, folder):
    tree.write({f"lib/{folder}/inner": "1", "lib/a": "2"})
    assert tree.unheld("lib") == {f"lib/{folder}": walk.REPOSITORY}
    assert tree.unheld(f"lib/{folder}/inner")
    assert tree.held() == {"lib/a": b"2"}
    shutil.rmtree(tree.root / "lib")
    assert tree.snapshot().lost == {f"lib/{folder}": walk.REPOSITORY}


def test_a_linked_worktree_and_our_own_data_are_never_entered(tree, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tree.root / "state"))
    tree = Project(tree.root)
    tree.write({".git/HEAD": "ref: refs/heads/main", ".git/worktrees/w/commondir": "../.."})
    tree.write({".git/worktrees/w/gitdir": f"{tree.root}/w/.git", "w/.git": "gitdir: ../.git/worktrees/w"})
    tree.write({"w/a": "1"})
    tree.snapshot("w/a", os.path.relpath(f"{tree.timeline.folder}/lock", tree.root))
    assert tree.held() == {}
    assert tree.reasons()[os.path.relpath(data_dir(), tree.root)] == walk.OWN_DATA


def test_a_name_is_never_followed_through_a_link(tree, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a").write_text("private")
    (tree.root / "link").symlink_to(tmp_path / "outside")
    assert set(tree.unheld("link/a")) == {"link/a"}
    assert set(tree.held()) == {"link"}


def test_a_pipe_is_never_opened_and_stops_a_proof(tree):
    tree.write({"run/a": ""})
    os.mkfifo(tree.root / "run/pipe")
    assert tree.unheld("run") == tree.unholdable("run") == {"run/pipe": scan.SPECIAL}


def test_a_runaway_depth_of_folders_is_cut_short_and_stops_a_proof(tree):
    tree.write({"d/" * 150 + "a": "1"})
    assert set(tree.unheld("d").values()) == {walk.TOO_DEEP}


def test_what_cannot_be_read_is_not_taken_for_deleted(tree, monkeypatch):
    tree.write({"locked/a": "1"})
    tree.snapshot()

    def refusing(function):
        def call(path, *arguments, **options):
            if "/locked/" in str(path) or (function is real_open and str(path).endswith("/locked")):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return call

    real_open = os.open
    with monkeypatch.context() as patch:  # a mode would not stop root
        patch.setattr(os, "open", refusing(os.open))
        patch.setattr(os, "lstat", refusing(os.lstat))
        assert tree.unheld("locked") == {"locked": walk.UNREADABLE}
    assert tree.held() == {"locked/a": b"1"}


def test_a_file_over_the_limit_is_watched_and_its_loss_is_reported(project):
    tree = Project(project, StoreLimits(file_bytes=1e6))
    tree.write({"big": bytes(1_000_001)})
    assert tree.unheld("big") == tree.unholdable("big") == {"big": "is larger than 1 MB"}
    (tree.root / "big").rename(tree.root / "moved")
    assert tree.snapshot().lost == {}
    tree.write({"moved": "x"})
    assert tree.snapshot().lost == {"moved": "is larger than 1 MB"}


@pytest.mark.usefixtures("small_budget")
def test_an_edit_past_a_folders_budget_is_reported(tree):
    tree.write({"data/deep/c": "spoilt", "data/a": "still held"})
    assert tree.snapshot().lost == {"data/deep/c": scan.PAST_BUDGET}
    assert tree.held()["data/a"] == b"still held"


@pytest.mark.usefixtures("small_budget")
def test_a_file_past_the_budget_stops_its_folders_proof_but_is_held_once_named(tree):
    assert tree.unheld("data") == {"data/deep/c": scan.PAST_BUDGET}
    assert tree.unheld("data/deep/c") == {}
    tree.write({"data/deep/c": "edited"})
    tree.snapshot()
    assert tree.held()["data/deep/c"] == b"edited"


@pytest.mark.usefixtures("small_budget")
def test_ignored_folders_share_a_total_budget(tree, monkeypatch):
    monkeypatch.setattr(scan, "MAX_TOTAL_FILES", 3)
    tree.write({"more/a": "1", "more/b": "22", "source/a": "1"})
    tree.snapshot(review=True)
    assert {name for name, why in tree.reasons().items() if why == scan.PAST_BUDGET} == {
        "data/deep/c",
        "more/b",
    }


def test_an_ignored_folder_too_big_to_watch_is_still_counted(tree, monkeypatch):
    monkeypatch.setattr(walk, "MAX_IGNORED_FILES", 2)
    tree.ignore("data/")
    tree.write({f"{folder}/{name}": "1" for folder in ("data", "source") for name in "abcd"})
    tree.snapshot(review=True)
    assert {name[:4] for name in tree.held()} == {".git", "sour"}
    (tree.root / "data/a").unlink()
    assert tree.snapshot(review=True).lost == {"data": walk.TOO_MANY}


def test_an_ignored_log_is_only_watched_unless_it_is_named(tree):
    tree.ignore("app.log")
    tree.write({"app.log": "1", "notes.log": "mine"})
    tree.snapshot()
    tree.write({"app.log": "12"})
    assert tree.snapshot().lost == {}
    assert set(tree.held()) == {".gitignore", "notes.log"}
    tree.snapshot("app.log")
    assert tree.held()["app.log"] == b"12"
    tree.write({"app.log": "123"})
    tree.snapshot()
    tree.write({"app.log": ""})
    assert tree.snapshot().lost == {"app.log": scan.LOG}


def test_a_write_that_leaves_a_fresh_stamp_alone_is_seen(tree, monkeypatch):
    tree.write({"a": "1"})
    coarse = (time.time_ns() // 10**9 * 10**9,) * 2
    real = scan.stamp_of
    for module in (scan, walk):
        monkeypatch.setattr(module, "stamp_of", lambda status: coarse + real(status)[2:])
    tree.snapshot("a", whole=False)
    tree.write({"a": "2"})
    tree.snapshot("a", whole=False)
    assert tree.held() == {"a": b"2"}


def test_a_proof_reads_its_targets_afresh_and_mends_their_copies(tree):
    tree.write({"notes/mapped": "aa", "notes/damaged": "bb"})
    with open(tree.root / "notes/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0:1] = b"x"
        time.sleep(0.03)
        tree.snapshot()
        memory[1:2] = b"y"
        with tree.timeline.locked():
            tree.timeline.execute("UPDATE content SET data = zeroblob(9)")
        assert tree.unheld("notes") == {}
    assert tree.held() == {"notes/mapped": b"xy", "notes/damaged": b"bb"}


def test_a_file_that_changes_while_it_is_read_is_not_held(tree, monkeypatch):
    tree.write({"a": "1"})
    put_file = tree.timeline.put_file
    monkeypatch.setattr(
        tree.timeline, "put_file", lambda *given: (put_file(*given), tree.write({"a": "22"}))[0]
    )
    tree.snapshot()
    assert tree.reasons() == {"a": scan.MOVING}


def test_the_backlog_copies_what_there_was_no_time_for_unless_it_has_changed(tree, monkeypatch):
    tree.write({"a": "1", "b": "2"})
    with monkeypatch.context() as patch:
        patch.setattr(scan, "BYTES_PER_SECOND", 1e-9)
        assert tree.snapshot(seconds=60).has_backlog
    tree.write({"b": "spoilt"})
    while scan.copy_backlog(tree.timeline, 0):
        pass
    assert tree.held() == {"a": b"1"}
    result = tree.snapshot()
    assert (set(result.lost), set(tree.changes), result.has_backlog) == ({"b"}, {"b"}, False)


def test_named_files_are_copied_first_then_what_git_lacks_then_the_newest(tree, monkeypatch):
    monkeypatch.setattr(scan, "MANY_FILES", 0)
    tree.git("init", "-q", "--template=")
    for age, name in enumerate(["new", "old", "untracked", "named"]):
        tree.write({name: name})
        os.utime(tree.root / name, (0, 100 - age))
    tree.git("add", "new", "old", "named")
    order, put = [], tree.timeline.put
    monkeypatch.setattr(tree.timeline, "put", lambda content: (order.append(content), put(content))[1])
    tree.snapshot("named")
    assert order == [b"named", b"untracked", b"new", b"old"]


def test_a_project_that_is_too_big_saves_named_files_for_a_day(tree, monkeypatch):
    tree.write({f"file{number}": "1" for number in range(9)})
    with monkeypatch.context() as patch:
        for module in (scan, walk):
            patch.setattr(module, "MAX_FILES", 8)
        assert tree.snapshot("file1").shortfall == "the project has too many files"
    assert tree.snapshot("file2").shortfall
    assert set(tree.held()) == {"file1", "file2"}
    tomorrow = time.time() + 86401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert not tree.snapshot().shortfall
    assert len(tree.held()) == 9


def test_one_walk_that_runs_out_of_time_is_not_held_against_a_project(tree):
    tree.write({"a": "1"})
    assert tree.snapshot(seconds=0).shortfall
    assert not tree.snapshot().shortfall


def test_a_walk_that_runs_out_of_time_keeps_what_it_found_and_the_rest_is_not_taken_for_new(
    tree, monkeypatch
):
    tree.write({"a": "1", "b": "2", "later/c": "3"})
    with monkeypatch.context() as patch:
        patch.setattr(scan, "MANY_FILES", 1)
        patch.setattr(walk, "RECORD_SECONDS", 1000)
        assert tree.snapshot(seconds=60).shortfall
    assert set(tree.held()) == {"a", "b"}
    assert not tree.snapshot().shortfall
    assert (set(tree.held()), tree.changes) == ({"a", "b", "later/c"}, {})


def test_a_project_that_holds_the_home_saves_only_named_files(tree, monkeypatch):
    monkeypatch.setenv("HOME", str(tree.root / "home"))
    tree.write({"notes/a": "1", "other": "2"})
    assert tree.snapshot("notes").shortfall
    assert tree.held() == {"notes/a": b"1"}


def test_the_head_is_read_from_loose_and_packed_refs(tree):
    tree.write(
        {".git/HEAD": "ref: refs/heads/a/b\n", ".git/packed-refs": "# x\n11 refs/heads/a/b\n22 refs/x\n"}
    )
    assert scan.read_head(str(tree.root)) == ("a/b", "11")
    tree.write({".git/refs/heads/a/b": "33\n"})
    assert scan.read_head(str(tree.root)) == ("a/b", "33")
    tree.write({".git/HEAD": "44\n"})
    assert scan.read_head(str(tree.root)) == ("", "44")


def rows_in(content, folder):
    (folder / "copy.db").write_bytes(content)
    with closing(sqlite3.connect(folder / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [value for (value,) in copy.execute("SELECT n FROM t")]


def crash(tree, tmp_path, script):
    """Leave the files of a database in the project as a killed server would."""
    with closing(sqlite3.connect(tmp_path / "dev.db")) as server:
        server.executescript(script)
        tree.write({path.name: path.read_bytes() for path in tmp_path.glob("dev.db*")})


@pytest.mark.parametrize(
    "script",
    [
        "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1)",
        "CREATE TABLE t (n); INSERT INTO t VALUES (1); PRAGMA cache_size = 1; BEGIN; UPDATE t SET n = 2;"
        "INSERT INTO t VALUES (zeroblob(200000))",
    ],
    ids=["wal", "hot journal"],
)
def test_a_database_is_held_as_one_file_and_its_own_files_are_untouched(tree, tmp_path, script):
    crash(tree, tmp_path, script)
    before = {path.name: path.read_bytes() for path in tree.root.iterdir()}
    assert len(before) > 1
    assert tree.unheld("dev.db") == {}
    assert set(tree.held()) == {"dev.db"}
    assert rows_in(tree.held()["dev.db"], tmp_path) == [1]
    assert {path.name: path.read_bytes() for path in tree.root.iterdir()} == before


def test_a_wal_alone_is_not_proved_and_its_deletion_changes_the_database(tree, tmp_path):
    crash(tree, tmp_path, "PRAGMA journal_mode = WAL; CREATE TABLE t (n)")
    assert set(tree.unheld("dev.db-wal")) == {"dev.db-wal"}
    (tree.root / "dev.db-wal").unlink()
    tree.snapshot()
    assert set(tree.changes) == {"dev.db"}


def test_a_file_that_is_only_named_like_a_journal_is_held(tree):
    tree.write({"travel": "1", "travel-journal": "2"})
    tree.snapshot()
    assert set(tree.held()) == {"travel", "travel-journal"}


SERVER = """
import select, sqlite3, sys
server = sqlite3.connect("dev.db")
server.executescript(f"PRAGMA journal_mode = {sys.argv[1]}; CREATE TABLE t (n, pad)")
server.execute("PRAGMA synchronous = OFF")
print(flush=True)
while not select.select([sys.stdin], [], [], 0.001)[0]:
    with server:
        server.execute("INSERT INTO t VALUES (1, randomblob(3000)), (-1, randomblob(3000))")
server.close()
"""


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_every_copy_of_a_database_is_sound_while_a_server_writes(tree, tmp_path, mode):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-IS", "-c", SERVER, mode], cwd=tree.root, **pipes) as server:
        server.stdout.readline()
        for _ in range(8):
            tree.snapshot()
            assert set(held := tree.held()) == {"dev.db"}
            assert sum(rows_in(held["dev.db"], tmp_path)) == 0
    assert server.returncode == 0
    assert os.listdir(tree.root) == ["dev.db"]
