"""Real processes with every storing built-in on, on a machine that lets them down."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from tenterhook import data_dir
from tests.support.cli import cli
from tests.support.plugins import user_config, write
from tests.support.secrets import KEY

HOOK = [sys.executable, "-m", "tenterhook", "hook"]
NASTY = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e[bold red]x[/]"


def payload(name, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "s", "cwd": os.getcwd(), **fields}).encode()


def call(command, name="PreToolUse", **fields):
    return payload(name, tool_name="Bash", tool_input={"command": command}, tool_use_id="1", **fields)


def hook(data, **options):
    done = subprocess.run(HOOK, input=data, capture_output=True, **options)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout or "{}")


def decision(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision")


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


@pytest.fixture(autouse=True)
def storing_built_ins(home):
    user_config(home, 'enable = ["audit", "redact"]')


@pytest.mark.parametrize("fault", ["full disk", "nowhere to write"])
def test_guards_still_guard_and_nothing_stored_is_lost(fault, home, monkeypatch):
    hook(call("echo earlier"))
    with monkeypatch.context() as broken:
        broken.setenv("FAULT", fault)  # which replaces the worker
        options = {"preexec_fn": fill_the_disk} if fault == "full disk" else {}
        if fault == "nowhere to write":  # a mode would not stop root
            broken.setenv("XDG_STATE_HOME", str(write(home / "a file", "")))
            broken.setenv("TMPDIR", str(home))
        first = hook(call("git push -f"), **options)
        assert decision(first) == "ask" and "audit" in first["systemMessage"]
        assert decision(hook(call("ls"), **options)) is None
        result = json.dumps(hook(call("env", "PostToolUse", tool_response={"stdout": KEY}), **options))
        assert "updatedToolOutput" in result and KEY not in result
        assert "decision" not in hook(payload("Stop"), **options)
    hook(call("sudo ls"))  # or the summary stays quiet
    assert "used 2 tool calls" in hook(payload("Stop"))["systemMessage"]
    assert "echo earlier" in cli("audit", "--json").stdout


def test_stored_files_open_after_kill_9_at_random_moments():
    started = time.monotonic()
    hook(call("echo first"))
    lifetime, moments = time.monotonic() - started, random.Random(0)
    for _ in range(12):
        with subprocess.Popen(
            HOOK, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
        ) as process:
            process.stdin.write(call("echo " + "x" * 5000))
            process.stdin.close()
            time.sleep(moments.uniform(0.3, 1) * lifetime)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    last = hook(call("git push -f"))
    assert decision(last) == "ask" and "failed" not in last.get("systemMessage", "")
    records = cli("audit", "--json").stdout.splitlines()
    assert "echo first" in records[0] and "git push -f" in records[-1]
    hook(call("sudo ls"))
    assert "session used" in hook(payload("Stop"))["systemMessage"]


def test_everything_stored_is_for_the_owner_alone():
    hook(call("ls"), umask=0)
    stored = [os.path.join(top, name) for top, _, names in os.walk(data_dir()) for name in [".", *names]]
    assert len(stored) > 5 and not [path for path in stored if os.stat(path).st_mode & 0o077]


def test_escapes_and_markup_stay_text(home):
    hook(call(f"echo '{NASTY}'"))
    source = """
        from tenterhook import hookimpl

        class Gate:
            def __init__(self, reason): self.reason = reason

            @hookimpl
            def pre_tool_use(self, event): return self.reason
    """
    write(home / "gate.py", source)
    user_config(home, f'enable = ["audit"]\nload = ["~/gate.py"]\nplugins.gate.reason = {json.dumps(NASTY)}')
    for command in (["check", f"echo '{NASTY}'"], ["plugins"], ["audit"], ["audit", "replay"], [NASTY]):
        text = cli(*command).output_bytes.decode()
        assert "[bold red]" in text and not set("\x1b\x07\x9b\r\u202e") & set(text), command
