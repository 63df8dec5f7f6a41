import io
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time
import zlib
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenterhook import TenterhookError, data_dir
from tenterhook_plugins.checkpoints import location, store
from tenterhook_plugins.checkpoints.eviction import tidy
from tenterhook_plugins.checkpoints.store import (
    ABSENT,
    DamagedError,
    ManifestEntry,
    Operation,
    StoreFullError,
    StoreLimits,
    Timeline,
    Version,
    blob_id,
    find_timeline,
    open_timeline,
    stamp_of,
    timelines_with,
)

FILE, HOUR, DAY = 0o100644, 3600, 86400


@pytest.fixture(autouse=True)
def disk(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    usage = SimpleNamespace(total=10**12, free=10**12)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    return usage


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    monkeypatch.setattr(time, "time", lambda: clock.now)
    return clock


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(store, "LARGE_BYTES", 50_000)


@pytest.fixture
def make(tmp_path):
    def make(name="project", **limits):
        (root := tmp_path.resolve() / name).mkdir(parents=True, exist_ok=True)
        return Timeline(str(root), StoreLimits(**limits))

    return make


def noise(seed, size=100_000):
    return random.Random(seed).randbytes(size)


def change(timeline, files, kind="call", **fields):
    """Record an operation that gives files these contents, or deletes them."""
    with timeline.locked():
        first = timeline.snapshot() or timeline.add_snapshot()
        new = {
            name: ABSENT if data is None else Version(FILE, timeline.put_file(io.BytesIO(data), len(data)))
            for name, data in files.items()
        }
        changes = [
            (name, (timeline.entry(name) or ManifestEntry(ABSENT)).version, new[name]) for name in files
        ]
        timeline.update_manifest({name: ManifestEntry(version) for name, version in new.items()})
        last = timeline.add_snapshot(changes)
        return timeline.save(Operation(kind, first.number, last.number, **fields)).id


def holds(timeline, content):
    with timeline.locked():
        return timeline.verify(blob_id(content))


def ids(timeline):
    with timeline.locked():
        return [operation.id for operation in timeline.operations()]


def size_of(timeline):
    return sum(path.stat().st_size for path in Path(timeline.folder).rglob("*") if path.is_file())


def use_for_a_day(timeline, clock):
    for _ in range(25):
        clock.now += HOUR
        change(timeline, {})


def version1_store(name, last_id, expires, **call):
    folder = Path(data_dir(), "checkpoints", name)
    files = {
        "format.json": {"version": 1, "workspace": "/gone"},
        "last.json": {"id": last_id, "expires": expires},
        f"calls/{last_id}.json": call,
        "objects/ab/cd": "a copy",
    }
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(json.dumps(data))
    return folder


# Contents and records.


def test_a_content_is_stored_under_its_git_blob_id(make):
    with make().locked() as timeline:
        assert timeline.put(b"hello\n") == "ce013625030ba8dba906f756967f9e9ca394464a"
        assert timeline.read("ce013625030ba8dba906f756967f9e9ca394464a") == b"hello\n"


@pytest.mark.parametrize("damage", [bytes(20), b"", None, zlib.compress(b"another")])
def test_a_damaged_copy_is_not_trusted_and_is_mended_even_in_a_full_store(make, disk, damage):
    with make().locked() as timeline:
        ref = timeline.put(b"precious")
        timeline.execute("UPDATE content SET data = ?", damage)
    disk.free = 0
    with timeline.locked():
        with pytest.raises(DamagedError):
            timeline.read(ref)
        assert timeline.read(timeline.put(b"precious")) == b"precious"


def test_a_zero_filled_large_copy_is_not_trusted_and_is_mended(make, small_is_large):
    change(timeline := make(store_bytes=300_000), {"model": noise(1)})
    Path(timeline.folder, "large", blob_id(noise(1))).write_bytes(bytes(100_000))
    assert not holds(timeline, noise(1))
    change(timeline, {"model": noise(1)})
    assert holds(timeline, noise(1))


@pytest.mark.parametrize(("size", "deadline"), [(9, 1e99), (99_999, 1e99), (100_001, 1e99), (100_000, 0)])
def test_a_file_that_changes_size_or_takes_too_long_leaves_no_copy(make, small_is_large, size, deadline):
    with make().locked() as timeline:
        assert timeline.put_file(io.BytesIO(noise(1)), size, deadline) is None
        assert not timeline.large_sizes()
        assert "draft" not in os.listdir(timeline.folder)


def test_names_and_texts_that_are_not_utf8_come_back_unchanged(make):
    odd = os.fsdecode(b"caf\xe9\n")
    id = change(timeline := make(), {odd: b"1"}, session=odd, text=odd, named=[odd])
    with timeline.locked():
        assert list(timeline.manifest()) == [each.name for each in timeline.changes(0, name=odd)] == [odd]
        assert [(each.id, each.text) for each in timeline.operations(session=odd)] == [(id, odd)]


def test_entries_below_a_folder_leave_out_its_neighbours(make):
    change(timeline := make(), dict.fromkeys(["a", "a/b", "a/\udcff", "a.txt", "a0", "ab"], b""))
    with timeline.locked():
        assert set(timeline.entries_below("a")) == {"a", "a/b", "a/\udcff"}
        assert len(timeline.entries_below("")) == 6


def test_a_cached_manifest_follows_what_another_process_changed_and_evicted(make, clock):
    change(mine := make(), {"a": b"1", "b": b"2"})
    with mine.locked():
        assert set(mine.manifest()) == {"a", "b"}
    change(theirs := make(), {"a": None, "c": b"3"})
    clock.now += 15 * DAY
    tidy(theirs, 60)
    with mine.locked():
        assert set(mine.manifest()) == {"b", "c"}


def test_an_exception_rolls_back_the_store_and_the_cached_manifest(make):
    def fail():
        with timeline.locked():
            timeline.update_manifest({"a": ManifestEntry(Version(FILE, timeline.put(b"1")))})
            assert timeline.manifest()
            raise KeyError

    timeline = make()
    with pytest.raises(KeyError):
        fail()
    with timeline.locked():
        assert not timeline.manifest()


def test_a_late_copy_takes_the_place_of_the_seen_version_in_past_changes(make):
    seen = Version(FILE, "stamp", "not copied yet")
    with make().locked() as timeline:
        timeline.add_snapshot([("a", ABSENT, seen)])
        timeline.fill("a", seen, ManifestEntry(held := Version(FILE, timeline.put(b"1"))))
        assert timeline.changes(0)[0].new == timeline.manifest()["a"].version == held


def test_only_the_owner_can_read_anything_that_is_stored(make, small_is_large):
    earlier = os.umask(0)
    try:
        change(timeline := make(), {"a": b"1", "b": noise(1)})
    finally:
        os.umask(earlier)
    assert timeline.exists
    assert not [path for path in Path(data_dir()).rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_only_a_promise_or_an_undo_waits_for_the_disk(make, monkeypatch, small_is_large):
    synced = []
    monkeypatch.setattr(store, "_sync", lambda path: synced.append(os.path.basename(path)))
    change(timeline := make(), {"data/a": noise(1), "b": noise(2)})
    assert not synced
    change(timeline, {}, promised=["data"])
    assert {"timeline.db-wal", blob_id(noise(1))} <= set(synced)
    assert blob_id(noise(2)) not in synced


def test_waiting_for_the_lock_ends_at_the_timeout(make):
    with make().locked(), pytest.raises(location.BusyError), make().locked(0.01):
        pass


# Failures.


def test_a_damaged_database_is_reported_and_set_aside_and_its_ids_are_not_reused(make):
    id = change(timeline := make(), {"a": b"1"})
    timeline.close()
    Path(timeline.folder, "timeline.db").write_bytes(bytes(8192))
    with pytest.raises(DamagedError, match="moved to"):
        change(timeline, {"a": b"2"})
    assert Path(timeline.folder, "damaged/timeline.db").read_bytes() == bytes(8192)
    assert change(timeline, {"a": b"2"}) > id


def test_a_damaged_record_is_reported_as_damage(make):
    change(timeline := make(), {"a": b"1"})
    with timeline.locked():
        timeline.execute("UPDATE operation SET fields = ?", "\0" * 20)
    with pytest.raises(DamagedError):
        ids(timeline)


def test_damage_in_another_database_does_not_set_the_store_aside(make, tmp_path):
    id = change(timeline := make(), {"a": b"1"})
    (tmp_path / "dev.db").write_bytes(b"not a database" * 100)
    with (
        closing(sqlite3.connect(tmp_path / "dev.db")) as theirs,
        pytest.raises(sqlite3.DatabaseError),
        timeline.locked(),
    ):
        theirs.execute("SELECT * FROM sqlite_master")
    assert ids(timeline) == [id]


def test_nothing_is_committed_after_a_failure_that_the_caller_caught(make):
    def carry_on():
        with timeline.locked():
            timeline.execute("PRAGMA max_page_count = 1")
            with pytest.raises(sqlite3.Error):
                timeline.put(noise(1))
            timeline.save(Operation("call", 0, promised=["a"]))

    timeline = make()
    with pytest.raises(TenterhookError, match="full"):
        carry_on()
    assert ids(timeline) == []


def test_a_newer_format_is_refused_and_never_changed_forgotten_or_expired(make, clock):
    change(newer := make("newer"), {"a": b"1"})
    path = Path(newer.folder, "timeline.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(TenterhookError, match="format 3"):
        ids(newer)
    newer.close()
    before = path.read_bytes()
    for attempt in (lambda: ids(newer), newer.forget):
        with pytest.raises(TenterhookError, match="format 3"):
            attempt()
    clock.now += 15 * DAY
    id = change(other := make(), {})
    tidy(other, 60)
    assert [each.root for each in timelines_with(id)] == [other.root]
    newer.close()
    assert path.read_bytes() == before


@pytest.mark.parametrize("size", [2_000_000, 11_000_000])
def test_a_write_that_the_disk_refuses_is_an_error_and_harms_nothing(make, size):
    id = change(timeline := make(), {"a": b"1"})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(TenterhookError, match="disk"):
            change(timeline, {"a": noise(1, size)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ids(timeline) == [id]
    assert holds(timeline, b"1")


def test_a_process_killed_in_a_transaction_leaves_the_earlier_state_and_a_free_lock(make):
    id = change(timeline := make(), {"a": b"1"})
    script = """
import os, sys
from tenterhook_plugins.checkpoints.store import *
with Timeline(sys.argv[1], StoreLimits()).locked() as timeline:
    timeline.update_manifest({"a": ManifestEntry(Version(0o100644, timeline.put(os.urandom(4_000_000))))})
    print(timeline.save(Operation("call", 0)).id, flush=True)
    os.kill(os.getpid(), 9)
"""
    killed = subprocess.run([sys.executable, "-c", script, timeline.root], capture_output=True, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert ids(timeline) == [id]
    with timeline.locked():
        assert timeline.read(timeline.manifest()["a"].version.ref) == b"1"
    assert change(timeline, {}) > int(killed.stdout)


def test_forgetting_leaves_no_copy_even_in_a_file_that_a_process_has_open(make, small_is_large):
    change(worker := make(), {".env": b"secret", "model": noise(1)})
    with open(f"{worker.folder}/timeline.db-wal", "rb") as still_open:
        make().forget()
        assert still_open.read() == b""
    assert sorted(os.listdir(worker.folder)) == ["lock", "summary.json"]
    id = change(fresh := make(), {"a": b"1"})
    assert ids(worker) == ids(fresh) == ids(make()) == [id]


# Ids, and finding a timeline.


def test_ids_are_unique_across_projects_and_a_turn_is_found_in_each(make):
    one, other = make("one"), make("other")
    turn = change(one, {}, "turn")
    call = change(other, {}, turn=turn)
    assert (turn, call) == (1, 2)
    assert {each.root for each in timelines_with(turn)} == {one.root, other.root}
    assert [each.root for each in timelines_with(call)] == [other.root]
    assert timelines_with(10**30) == []


@pytest.mark.parametrize("counter", [None, b"\0" * 40, b'{"id": "x"}'])
def test_an_id_is_not_reused_after_forgetting_and_a_lost_counter(make, counter):
    change(mine := make("mine"), {})
    id = change(other := make("other"), {})
    other.forget()
    path = Path(data_dir(), "checkpoint-counter.json")
    path.unlink() if counter is None else path.write_bytes(counter)
    assert change(mine, {}) == id + 1


def test_an_id_is_not_reused_after_a_power_cut_sets_the_counter_back(make):
    change(timeline := make(), {})
    paths = Path(location.counter_path()), Path(timeline.folder, "summary.json")
    earlier = {path: path.read_bytes() for path in paths}
    id = change(timeline, {})
    for path, content in earlier.items():
        path.write_bytes(content)
    assert change(timeline, {}) == id + 1


def test_an_id_is_not_reused_after_all_stores_are_deleted_by_hand(make):
    id = change(timeline := make(), {})
    shutil.rmtree(Path(data_dir(), "checkpoints"))
    assert change(timeline, {}) == id + 1


def test_ids_start_above_those_of_every_version_1_store(make):
    version1_store("one", 7, 0)
    (version1_store("other", 41, 0) / "last.json").unlink()
    assert change(make(), {}) == 42


def make_checkout(root):
    Path(root, ".git").mkdir(parents=True)
    Path(root, ".git/HEAD").write_text("ref: refs/heads/main\n")


def test_a_timeline_is_found_from_a_subfolder_and_from_a_nested_repository(make):
    change(timeline := make(), {})
    make_checkout(f"{timeline.root}/vendor/library")
    for folder in ("", "/vendor", "/vendor/library"):
        assert find_timeline(timeline.root + folder).root == timeline.root


def test_a_linked_worktree_inside_a_project_has_its_own_timeline(make):
    change(timeline := make(), {})
    make_checkout(timeline.root)
    worktree, entry = Path(timeline.root, "trees/fix"), Path(timeline.root, ".git/worktrees/fix")
    for folder in (worktree, entry):
        folder.mkdir(parents=True)
    (worktree / ".git").write_text(f"gitdir: {entry}\n")
    (entry / "gitdir").write_text(f"{worktree}/.git\n")
    (entry / "commondir").write_text("../..\n")
    assert find_timeline(str(worktree)).root == str(worktree)


def test_a_checkout_that_holds_the_home_is_not_the_root_of_a_project_in_it(make, monkeypatch):
    home, project = make("me").root, make("me/project").root
    make_checkout(home)
    monkeypatch.setenv("HOME", home)
    assert location.root_for(project) == project


def record_a_real_file(timeline):
    Path(timeline.root, "a").write_text("1")
    with timeline.locked():
        stamp = stamp_of(os.lstat(f"{timeline.root}/a"))
        timeline.update_manifest({"a": ManifestEntry(Version(FILE, timeline.put(b"1")), stamp)})
    return change(timeline, {})


def test_a_renamed_project_keeps_its_timeline(make):
    id = record_a_real_file(timeline := make())
    os.rename(timeline.root, renamed := f"{timeline.root}-renamed")
    assert ids(open_timeline(renamed, StoreLimits())) == [id]
    assert [each.root for each in timelines_with(id)] == [renamed]


def test_a_folder_with_the_same_inode_but_other_files_does_not_take_over_a_timeline(make):
    record_a_real_file(timeline := make())
    os.rename(timeline.root, renamed := f"{timeline.root}-renamed")
    Path(renamed, "a").write_text("another project")
    assert not open_timeline(renamed, StoreLimits()).exists


# Limits.


def test_a_timeline_opened_without_limits_keeps_those_that_it_last_ran_with(make, clock):
    change(timeline := make(file_bytes=5, seconds=float("inf")), {})
    change(opened := find_timeline(timeline.root), {})
    assert opened.limits == timeline.limits
    clock.now += 15 * DAY
    change(other := make("other"), {})
    tidy(other, 60)
    assert timeline.exists


def test_age_evicts_old_calls_but_never_a_current_content(make, clock):
    change(timeline := make(), {"a": b"first", "b": b"untouched"})
    change(timeline, {"a": b"second"})
    clock.now += 15 * DAY
    recent = change(timeline, {"a": b"third"})
    assert not tidy(timeline, 60)
    assert ids(timeline) == [recent]
    kept = [holds(timeline, content) for content in (b"first", b"second", b"third", b"untouched")]
    assert kept == [False, True, True, True]


@pytest.mark.parametrize("seconds", [60, 0])
def test_size_evicts_the_oldest_and_frees_the_disk_in_slices_of_any_length(make, clock, seconds):
    timeline = make(store_bytes=1_000_000)
    for seed in range(30):
        change(timeline, {"a": noise(seed)})
        clock.now += 2 * HOUR
        assert any(not tidy(timeline, seconds) for _ in range(20))
    kept = [holds(timeline, noise(seed)) for seed in range(30)]
    assert kept == sorted(kept)
    assert sum(kept) >= 6
    assert size_of(timeline) <= 1_000_000


def test_a_call_is_not_evicted_for_space_in_its_first_hour(make):
    timeline = make(store_bytes=450_000)
    for seed in range(3):
        change(timeline, {"a": noise(seed)})
    timeline.limits = StoreLimits(store_bytes=200_000)
    tidy(timeline, 60)
    assert holds(timeline, noise(0))
    with pytest.raises(StoreFullError, match="store is full"):
        change(timeline, {"a": noise(4)})


@pytest.mark.parametrize("fields", [{"promised": ["notes"]}, {"kind": "undo"}])
@pytest.mark.parametrize("jump", [400 * DAY, -400 * DAY])
def test_a_promise_or_an_undo_lasts_for_a_day_of_use_whatever_the_clock_and_the_limits(
    make, clock, fields, jump
):
    change(timeline := make(), {"notes/a": noise(1)})
    id = change(timeline, {"notes/a": None}, **fields)
    timeline.limits = StoreLimits(store_bytes=1, seconds=1)
    clock.now += jump
    change(timeline, {})
    tidy(timeline, 60)
    assert id in ids(timeline)
    assert holds(timeline, noise(1))
    clock.now += 400 * DAY
    use_for_a_day(timeline, clock)
    tidy(timeline, 60)
    assert not holds(timeline, noise(1))


def test_a_promise_keeps_what_went_after_its_result_and_lets_other_contents_go(make, clock):
    change(timeline := make(), {"notes/a": b"promised", "b": b"other"})
    change(timeline, {}, promised=["notes"])
    change(timeline, {"notes/a": None, "b": None})
    clock.now += 15 * DAY
    tidy(timeline, 60)
    with timeline.locked():
        other, promised = timeline.changes(3)
        assert (other.old.is_held, other.old.reason) == (False, "was evicted from the store")
        assert timeline.read(promised.old.ref) == b"promised"
    assert not holds(timeline, b"other")


def test_the_records_of_a_turn_go_together(make, clock):
    timeline = make()
    turn = change(timeline, {}, "turn")
    early = change(timeline, {"a": b"1"}, turn=turn)
    clock.now += 15 * DAY
    late = change(timeline, {"a": b"2"}, turn=turn)
    tidy(timeline, 60)
    assert ids(timeline) == [turn, early, late]


def test_large_files_make_room_among_themselves_and_spare_the_small(make, clock, small_is_large):
    timeline = make(store_bytes=500_000)
    change(timeline, {"code": b"first", "model": noise(1)})
    change(timeline, {"code": b"second", "model": noise(2)})
    with timeline.locked(), pytest.raises(StoreFullError):
        timeline.put_file(io.BytesIO(noise(3)), 100_000)
    clock.now += 2 * HOUR
    tidy(timeline, 60)
    change(timeline, {"model": noise(3)})
    assert [holds(timeline, each) for each in (noise(1), noise(2), b"first")] == [False, True, True]


def test_a_tenth_of_the_disk_stays_free_but_an_undo_can_still_save(make, disk):
    disk.free = disk.total // 10 + 50_000
    with make().locked() as timeline, pytest.raises(StoreFullError):
        timeline.put(noise(1))
    with timeline.locked(ignore_limits=True):
        assert timeline.verify(timeline.put(noise(1)))


def test_a_value_expires_only_if_it_was_set_to(make, clock):
    with make().locked() as timeline:
        timeline.set("lasting", 1)
        timeline.set("passing", 2, expires=True)
    clock.now += 15 * DAY
    tidy(timeline, 60)
    with timeline.locked():
        assert (timeline.get("lasting"), timeline.get("passing")) == (1, None)


def test_a_copy_that_nothing_names_is_deleted(make, small_is_large):
    with make().locked() as timeline:
        timeline.put(b"dropped")
        timeline.put_file(io.BytesIO(noise(1)), 100_000)
    tidy(timeline, 60)
    assert not holds(timeline, b"dropped")
    assert not holds(timeline, noise(1))


def test_unused_stores_of_both_versions_expire_unless_they_hold_a_promise(make, clock):
    change(unused := make("unused"), {"a": b"1"})
    change(promised := make("promised"), {"a": b"1"}, promised=["a"])
    old = version1_store("old", 1, clock.now + 14 * DAY)
    old_promised = version1_store("old-promised", 1, clock.now + 14 * DAY, promised=True)
    change(timeline := make(), {})

    def remaining():
        tidy(timeline, 60)
        return [
            unused.exists,
            promised.exists,
            (old / "objects").exists(),
            (old_promised / "objects").exists(),
        ]

    assert remaining() == [True, True, True, True]
    clock.now += 15 * DAY
    assert remaining() == [False, True, False, True]
    use_for_a_day(timeline, clock)
    assert remaining() == [False, False, False, False]


def test_all_stores_together_have_a_limit_and_the_longest_unused_goes_first(make, clock):
    timelines = [make(name, store_bytes=2e6, total_bytes=3e6) for name in "abc"]
    for timeline in timelines:
        clock.now += 2 * HOUR
        change(timeline, {"a": noise(1, 1_000_000)})
        tidy(timeline, 60)
    assert [timeline.exists for timeline in timelines] == [False, True, True]


def test_stores_in_use_leave_a_new_one_only_the_rest_of_the_total(make):
    change(make("busy"), {"a": noise(1, 1_000_000)})
    change(timeline := make(store_bytes=1.5e6, total_bytes=1.5e6), {})
    tidy(timeline, 60)
    with pytest.raises(StoreFullError):
        change(timeline, {"a": noise(2, 600_000)})
