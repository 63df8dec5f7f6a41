"""A machine with a git that only fails, as Apple's stub does, or a data folder that a sandbox closes."""

import json
import os
import sqlite3
import tempfile
from contextlib import closing

import pytest

from tenterhook._process import judge
from tenterhook._process.request import parse_options
from tenterhook.files import private_dir
from tenterhook_plugins.checkpoints.location import timeline_folder
from tests.support.cli import cli
from tests.support.clients import bash, denial, request_for, sample
from tests.support.plugins import user_config, write

HOST = "claude-code"


@pytest.fixture(autouse=True)
def temporary(home, project, tmp_path_factory, monkeypatch):
    user_config(home, 'enable = ["checkpoints", "audit"]\ndisable = ["log"]')
    write(project / "notes.txt", "mine")
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def stub(tmp_path, monkeypatch):
    write(tmp_path / "git", "#!/bin/sh\necho 'No developer tools were found' >&2\nexit 1\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


@pytest.fixture
def sandbox(home, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(write(home / "closed", "")))  # a mode would not stop root
    return "is not a writable folder"


@pytest.fixture
def newer_store(project):
    folder = private_dir(timeline_folder(str(project)))
    with closing(sqlite3.connect(f"{folder}/timeline.db")) as database:
        database.execute("PRAGMA user_version = 99")
    return "have format 99"


@pytest.fixture
def full_store(home, project):
    user_config(home, 'disable = ["log"]\n[plugins.checkpoints]\nmax_megabytes = 0.001')
    reply_to(sample(HOST, "prompt") | {"session_id": "earlier"})
    return "the store is full"


@pytest.fixture(params=["newer_store", "full_store", "sandbox"])
def cause(request):
    return request.getfixturevalue(request.param)


def reply_to(payload):
    """With plugins that are loaded afresh, since no worker can be kept in a sandbox."""
    hooks, _ = judge.load(parse_options([]), os.getcwd())
    return json.loads(judge.answer(request_for(HOST, payload), hooks).reply.stdout or "{}")


def test_check_promises_no_undo_that_cannot_be_kept(cause):
    output = cli("check", "rm notes.txt").stdout
    assert "Saved first" not in output and cause in output and output.endswith("ask (permissions)\n")


def test_doctor_says_that_checkpoints_do_not_work(cause):
    findings = json.loads(cli("doctor", "--json").stdout)["findings"]
    [finding] = [
        each for each in findings if each["text"].startswith(("checkpoints", "Plugin 'checkpoints'"))
    ]
    assert finding["level"] == "problem" and cause in finding["text"]


def test_the_person_is_told_once_and_calls_are_still_judged(checkpoints_in_process, cause):
    turn = [sample(HOST, "prompt"), bash(HOST, "touch a"), sample(HOST, "after"), sample(HOST, "stop")]
    replies = [reply_to({**each, "session_id": "one"}) for each in (sample(HOST, "SessionStart"), *turn * 2)]
    [message] = [each["systemMessage"] for each in replies if "systemMessage" in each]
    assert message.count(cause) == 1
    assert "deny list" in denial(HOST, reply_to(bash(HOST, "sudo rm -rf /")))
    assert reply_to(bash(HOST, "rm notes.txt"))["hookSpecificOutput"]["permissionDecision"] == "ask"


def test_checkpoints_work_with_a_git_that_only_fails(stub, project):
    write(project / ".git/HEAD", "ref: refs/heads/main\n")
    assert "Saved first" in reply_to(bash(HOST, "rm notes.txt"))["systemMessage"]
    (project / "notes.txt").unlink()
    cli("undo", "--yes")
    assert (project / "notes.txt").read_text() == "mine"


def test_a_budget_holds_without_a_data_folder(sandbox, home):
    user_config(home, 'enable = ["limits"]\n[plugins.limits]\nmax_tool_calls = 1')
    assert [bool(denial(HOST, reply_to(bash(HOST, "ls", tool_use_id=each)))) for each in "ab"] == [
        False,
        True,
    ]


def test_the_gate_guards_state_among_the_temporary_files(sandbox, temporary):
    reply_to(sample(HOST, "SessionStart"))
    [folder] = temporary.iterdir()
    assert "guard-config" in json.dumps(reply_to(bash(HOST, f"echo x > {folder}/a.json")))


def test_a_temporary_folder_that_others_can_write_is_not_used(sandbox, temporary):
    reply_to(sample(HOST, "SessionStart"))
    [folder] = temporary.iterdir()
    folder.chmod(0o777)
    before = set(folder.iterdir())
    assert "systemMessage" not in reply_to(sample(HOST, "after", session_id="another"))
    assert set(folder.iterdir()) == before
