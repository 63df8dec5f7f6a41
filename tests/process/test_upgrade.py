"""tenterhook itself changes in mid-session, under the entries that `install` wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tenterhook
from tests.support.clients import sample
from tests.support.install import LAUNCHER
from tests.support.worker import CLAUDE, Entry, is_running, wait_until, worker_pids


@pytest.fixture
def script(tmp_path):
    (link := tmp_path / "tenterhook").symlink_to(Path(sys.executable).with_name("tenterhook"))
    return link


@pytest.fixture
def package(site, script):
    """A copy that is installed in Claude Code."""
    copy = shutil.copytree(Path(tenterhook.__file__).parent, site / "tenterhook")
    subprocess.run([script, "install", CLAUDE], check=True, capture_output=True)
    return copy


def installed(event):
    [group] = json.loads(Path.home().joinpath(".claude/settings.json").read_text())["hooks"][event]
    entry = Entry()
    entry.command = ["sh", "-c", group["hooks"][0]["command"]]
    return entry


@pytest.mark.parametrize("has_new_relay", [False, True])
def test_after_an_upgrade_the_new_code_answers_and_the_old_worker_ends(package, has_new_relay):
    entry = installed("PreToolUse")
    assert entry.judge() is None
    [old] = worker_pids()
    with open(package / "_process/judge.py", "a") as file:
        file.write("\ndef answer(*_): raise ValueError('the new version')\n")
    if has_new_relay:
        os.utime(package / "_process/handover.py", (1, 1))
    assert "the new version" in entry.judge()
    wait_until(lambda: not is_running(old))


def test_the_launcher_repairs_itself_when_its_command_finds_the_package_elsewhere(package, home):
    assert str(package) in (home / LAUNCHER).read_text()
    shutil.rmtree(package)
    assert "deny list" in installed("PreToolUse").judge("sudo ls")
    assert str(package) not in (home / LAUNCHER).read_text()


def test_after_its_removal_prompts_and_calls_block_and_the_agent_can_stop(package, script):
    assert installed("PreToolUse").judge() is None
    [old] = worker_pids()
    shutil.rmtree(package)
    script.unlink()
    events = {"UserPromptSubmit": "prompt", "PreToolUse": "before", "Stop": "stop"}
    replies = [installed(name).send(sample(CLAUDE, kind)) for name, kind in events.items()]
    assert [(done.returncode, done.stdout) for done in replies] == [(2, b""), (2, b""), (0, b"")]
    wait_until(lambda: not is_running(old))
