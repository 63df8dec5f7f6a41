"""A lasting worker with checkpoints, checks and audit, under parallel events, `kill -9` and a full disk."""

import json
import os
import random
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.cli import cli
from tests.support.clients import bash, goes_on, sample
from tests.support.plugins import user_config, write
from tests.support.worker import CLAUDE, Entry, finish, is_running, wait_until, worker_pids

CONFIG = """
    enable = ["checks"]

    [[plugins.checks.after_edit]]
    files = "*.txt"
    run = "! grep -H wrong {files}"

    [[plugins.checks.before_stop]]
    files = "*.txt"
    run = "! grep -H wrong {files}"
"""
AT_ONCE, KILLS = 4, 6


def before(command):
    return bash(CLAUDE, command, tool_use_id=command)


def after(command):
    return sample(CLAUDE, "after", tool_input={"command": command}, tool_use_id=command)


def decision(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision")


def run(entry, command):
    """As the client does. Returns the replies before and after the call, which runs unless it is stopped."""
    verdict = entry.send(before(command)).reply
    if decision(verdict) in ("ask", "deny"):
        return verdict, None
    subprocess.run(command, shell=True, check=True)
    return verdict, entry.send(after(command)).reply


def listed(command):
    result = cli(command, "--json")
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def undo(command):
    [call] = [call for call in listed("checkpoints") if call["call"] == command]
    result = cli("undo", "--yes", str(call["id"]))
    assert result.exit_code == 0, result.output


def children_of(parent):
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True).stdout
    return [int(pid) for pid, ppid in map(str.split, table.splitlines()) if int(ppid) == parent]


def kill_workers():
    for pid in worker_pids():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: not is_running(pid))


@pytest.fixture
def entry(home, project):
    user_config(home, CONFIG)
    for number in range(max(AT_ONCE, KILLS)):
        write(project / f"drafts-{number}/chapter", f"Chapter {number}")
    entry = Entry()
    entry.warm_up()
    return entry


def test_parallel_calls_are_each_recorded_checked_and_undone(entry, project):
    deletions = [f"rm -r drafts-{number}" for number in range(AT_ONCE)]
    commands = ["echo wrong > a.txt", *deletions, "echo right > b.txt"]
    with ThreadPoolExecutor(len(commands)) as pool:
        wrong, *deleted, right = pool.map(lambda command: run(entry, command), commands)

    assert "a.txt:wrong" in json.dumps(wrong[1]) and right == ({}, {})
    assert all("tenterhook undo" in verdict["systemMessage"] for verdict, _ in deleted)
    assert goes_on(entry.event("stop").reply)
    wait_until(lambda: len(worker_pids()) == 1)
    records = [(each["tool_use_id"], each["event"]) for each in listed("audit") if "tool_use_id" in each]
    assert sorted(records) == sorted(
        (each, name) for each in commands for name in ("PreToolUse", "PostToolUse")
    )
    for number, command in enumerate(deletions):
        assert not (project / f"drafts-{number}").exists()
        undo(command)
        assert (project / f"drafts-{number}/chapter").read_text() == f"Chapter {number}"


def test_whenever_the_worker_is_killed_a_deletion_is_stopped_or_can_be_undone(entry, project):
    started = time.monotonic()
    entry.send(before("touch first"))
    lifetime, moments, passed = time.monotonic() - started, random.Random(0), []
    for number in range(KILLS):
        command, [worker] = f"rm -r drafts-{number}", worker_pids()
        children = children_of(worker) if number % 2 else []  # otherwise they outlive it
        relay = entry.start(before(command))
        time.sleep(moments.uniform(0.2, 1) * lifetime)
        for pid in [worker, *children]:
            os.kill(pid, signal.SIGKILL)
        reply = finish(relay).reply
        if decision(reply) == "deny":  # so the model tries again
            reply = entry.send(before(command)).reply
        assert decision(reply) is None and "tenterhook undo" in reply["systemMessage"]
        subprocess.run(command, shell=True, check=True)
        wait_until(lambda worker=worker: not is_running(worker))
        assert entry.send(after(command)).reply == {}
        passed.append(command)

    assert "a.txt:wrong" in json.dumps(run(entry, "echo wrong > a.txt")[1])
    kill_workers()
    assert goes_on(entry.event("stop").reply)
    assert set(passed) <= {each["tool_use_id"] for each in listed("audit") if each["event"] == "PreToolUse"}
    for number, command in enumerate(passed):
        undo(command)
        assert (project / f"drafts-{number}/chapter").read_text() == f"Chapter {number}"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit a running process")
def test_when_the_disk_fills_under_the_worker_deletions_ask_until_there_is_room(entry, project):
    run(entry, "rm -r drafts-0")
    write(project / "drafts-1/new", "Not saved yet")
    [worker], room = worker_pids(), resource.getrlimit(resource.RLIMIT_FSIZE)
    writers = [worker, *children_of(worker)]  # a child of the worker saves the files

    for pid in writers:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, room[1]))
    verdict, _ = run(entry, "rm -r drafts-1")
    assert decision(verdict) == "ask" and "tenterhook undo" not in json.dumps(verdict)
    assert "audit" in verdict["systemMessage"] and "checkpoints" in verdict["systemMessage"]
    assert "a.txt:wrong" in json.dumps(run(entry, "echo wrong > a.txt")[1])

    for pid in writers:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, room)
    assert "tenterhook undo" in run(entry, "rm -rf drafts-1")[0]["systemMessage"]
    assert goes_on(entry.event("stop").reply) and worker_pids() == [worker]
    assert {"rm -r drafts-0", "rm -rf drafts-1"} <= {each.get("tool_use_id") for each in listed("audit")}
    undo("rm -r drafts-0")
    undo("rm -rf drafts-1")
    assert (project / "drafts-0/chapter").read_text() == "Chapter 0"
    assert (project / "drafts-1/new").read_text() == "Not saved yet"
