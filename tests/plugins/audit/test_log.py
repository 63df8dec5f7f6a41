import errno
import fcntl
import multiprocessing
import os
import time

import pytest

from tenterhook import Hooks
from tenterhook_plugins.audit import Audit, log
from tenterhook_plugins.audit.reading import Reader
from tests.plugins.audit.support import log_path, records
from tests.support.plugins import bash

DAY = 86400


def record(*commands, **settings):
    hooks = Hooks([Audit(**settings)])
    return [error for command in commands for error in hooks.dispatch(bash(str(command))).errors]


def commands(reader=None):
    return [each["tool_input"]["command"] for each in reader or Reader([str(log_path())])]


def files():
    return sorted(log_path().parent.iterdir())


def age(days):
    for path in files():
        os.utime(path, (time.time(), path.stat().st_mtime - days * DAY))


def test_sixteen_processes_lose_nothing_while_the_log_is_being_split(capsys):
    def work(worker):
        assert not record(*(f"{worker} {number}" for number in range(125)), max_megabytes=1.5)

    workers = [multiprocessing.get_context("fork").Process(target=work, args=[each]) for each in range(16)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 16 and len(files()) > 3
    by_worker = sorted(commands(), key=lambda command: int(command.split()[0]))
    assert by_worker == [f"{worker} {number}" for worker in range(16) for number in range(125)]
    assert sum(path.read_bytes().count(b"\n") for path in files()) == 2000


def test_only_the_owner_can_read_the_log():
    record(*range(3), max_megabytes=0.005)
    assert [path.stat().st_mode & 0o777 for path in (log_path().parent, *files())] == [0o700, *[0o600] * 3]


def test_a_torn_line_costs_only_itself(capsys):
    record("a", "漢")
    whole = log_path().read_bytes()
    log_path().write_bytes(whole[: whole.rindex("漢".encode()) + 1])
    record("c")
    assert commands() == ["a", "c"]
    assert f"Skipped line 2 of {log_path()}, which is torn" in capsys.readouterr().err


def test_a_full_disk_is_reported_and_the_log_goes_on_afterwards(monkeypatch):
    def write(descriptor, data, real=os.write):
        if not data.startswith(b'{"version"'):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(descriptor, data[:50])

    record("a")
    with monkeypatch.context() as full:
        full.setattr(os, "write", write)
        (error,) = record("b")
    record("c")
    assert "No space left on device, so a record is missing" in error and commands() == ["a", "c"]


@pytest.mark.parametrize(("name", "cause"), [("file/log", "File exists"), ("pipe", "Not a regular file")])
def test_a_path_that_cannot_be_a_log_is_reported(project, name, cause):
    (project / "file").touch()
    os.mkfifo(project / "pipe")
    assert cause in record("a", path=name)[0]


def test_size_is_bounded_and_the_oldest_records_go():
    for number in range(150):
        record(number, max_megabytes=0.03)
        assert sum(path.stat().st_size for path in files()) <= 30_000
    kept = commands()
    assert kept == [str(number) for number in range(150 - len(kept), 150)]
    assert sum(path.stat().st_size for path in files()) > 30_000 * 0.7


def test_age_is_bounded_and_other_files_are_left_alone():
    record("a")
    neighbour = log_path().with_name("audit.jsonl.20200101")
    neighbour.touch()
    for command, days, kept in (("b", 4, "ab"), ("c", 4, "bc"), ("d", 8, "d")):
        age(days)
        record(command, max_days=7)
        assert commands() == list(kept)
    assert neighbour.exists()


def test_a_log_without_bounds_stays_one_file():
    record("a")
    age(1000)
    record("b", max_days=float("inf"), max_megabytes=float("inf"))
    assert len(records()) == 2


def test_a_stuck_writer_neither_stalls_others_nor_costs_a_record(monkeypatch):
    monkeypatch.setattr(log, "LOCK_WAIT_SECONDS", 0.01)
    record("a")
    with open(log_path()) as stuck:
        fcntl.flock(stuck, fcntl.LOCK_EX)
        assert record("b") == []
    assert commands() == ["a", "b"]


def test_a_reader_misses_nothing_when_the_log_is_split_under_it():
    record(*"abc", max_megabytes=0.007)
    reader = iter(Reader([str(log_path())]))
    next(reader)
    record("d", max_megabytes=0.007)
    assert commands(reader) == ["b", "c"]
