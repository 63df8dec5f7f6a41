"""Native Windows, faked in a process that has none of the modules that only POSIX has."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook._events import StopEvent
from tenterhook._hookspecs import is_guarded
from tenterhook._process import handover, relay
from tenterhook.hosts import client_named
from tests.support.clients import sample
from tests.support.plugins import write

# The standard library picks its own Windows code by the platform, so that part is imported first.
FAKE = """import asyncio, runpy, shutil, subprocess, sys
sys.platform = "win32"
sys.modules.update(dict.fromkeys("fcntl grp posix pty pwd resource termios".split()))
"""
PAYLOADS = Path(__file__).parents[1] / "support/payloads"
COMMAND = "runpy.run_module('tenterhook', run_name='__main__')"
RELAY = f"runpy.run_path({relay.__file__!r}, run_name='__main__')"


def on_windows(code, *arguments, payload=None, flags=(), first=""):
    command = [sys.executable, *flags, "-c", first + FAKE + code, *arguments]
    return subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True, timeout=30)


@pytest.mark.parametrize(
    ("code", "arguments", "flags"),
    [(COMMAND, ["hook"], []), (COMMAND, ["--enable", "audit", "hook"], []), (RELAY, [], ["-I", "-S"])],
    ids=["command", "with options", "relay"],
)
def test_the_hook_blocks_on_windows_and_names_wsl(code, arguments, flags):
    done = on_windows(code, *arguments, payload=sample("claude-code", "before"), flags=flags)
    assert (done.returncode, done.stdout) == (2, "") and "WSL" in done.stderr


def status_for(raw, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw)))
    with pytest.raises(SystemExit) as raised, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        handover.main([])
    return raised.value.code


@pytest.mark.parametrize("path", sorted(PAYLOADS.glob("*.json")), ids=lambda p: p.stem)
def test_on_windows_each_clients_calls_are_blocked_and_its_agent_may_stop(path, monkeypatch, capfd):
    client, statuses = client_named(path.stem), set()
    for payload in json.loads(path.read_text()).values():
        kind = client.events.get(client.event_name(payload))
        if kind and (is_guarded(kind) or issubclass(kind, StopEvent)):
            status = status_for(json.dumps(payload).encode("utf-8-sig"), monkeypatch)
            assert status == (0 if issubclass(kind, StopEvent) else 2)
            assert "WSL" in "".join(capfd.readouterr())
            statuses.add(status)
    assert statuses == {0, 2}


@pytest.mark.parametrize("raw", [b"", b"\xff", b"[1]", b"null"])
def test_an_unreadable_event_is_blocked_on_windows(raw, monkeypatch):
    assert status_for(raw, monkeypatch) == 2


def test_another_command_fails_on_windows_and_names_wsl(home):
    done = on_windows(COMMAND, "install", "claude-code")
    assert done.returncode == 1 and "WSL" in done.stderr and "Traceback" not in done.stderr
    assert not list(home.iterdir())


def test_the_library_raises_on_windows():
    uses = [
        "from tenterhook import Hooks; Hooks([])",
        "import tenterhook; tenterhook.Hooks.load()",
        "from tenterhook import shell; shell.parse('ls')",
        "from tenterhook.shell import parse; parse('ls')",
        "from tenterhook.testing import HookTester; HookTester()",
    ]
    code = "for use in sys.argv[1:]:\n try: exec(use)\n except Exception as error: print(error)"
    assert ["WSL" in line for line in on_windows(code, *uses).stdout.splitlines()] == [True] * len(uses)


def test_pytest_works_on_windows_with_tenterhook_installed(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    write(project / "test_other.py", "def test_other(): assert 1 + 1 == 2")
    options = ["-q", "-s", "-p", "tenterhook", "-p", "no:faulthandler"]
    done = on_windows("pytest.main()", *options, first="import pytest\n")
    assert "1 passed" in done.stdout, done.stdout + done.stderr
