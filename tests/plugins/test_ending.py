"""What tenterhook starts does not outlive it, however it dies."""

import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.plugins.proxy.support import PROXY

# It and its child hold the pipe open for as long as either lives.
STUBBORN = ["/bin/sh", "-c", "trap '' TERM HUP; exec 3>alive; sleep 30 & sleep 0.2; echo $$ $! >&3; wait"]
WAITER = "import sys, tenterhook; tenterhook.ProcessGroup(sys.argv[1:], stdout=print).wait(30)"
MCP_SESSION = """
import sys, tenterhook
from tenterhook_plugins.mcp import Mcp
plugin = Mcp({"stubborn": {"command": sys.argv[1], "args": sys.argv[2:]}})
tenterhook.Hooks([plugin]).dispatch(tenterhook.SessionStart(host="tenterhook"))
"""
# The job goes on only after the command that started it has been waited for.
BACKGROUND_JOB = """
import sys, tenterhook
script = '(until [ -e waited ]; do sleep 0.01; done; exec "$@") >/dev/null 2>&1 &'
argv = ["/bin/sh", "-c", script, "sh", *sys.argv[2:]]
tenterhook.ProcessGroup(argv, stdout=print, detach_jobs=sys.argv[1] == "detach").wait(30)
open("waited", "w").close()
sys.stdin.read()
"""


def heed_hangups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may be running under nohup


def ends_with(parent, number, seconds=10):
    os.mkfifo("alive")
    process = subprocess.Popen([*parent, *STUBBORN], stdin=subprocess.PIPE, preexec_fn=heed_hangups)
    with process, open("alive") as alive:
        pids = alive.readline().split()
        process.send_signal(number)
        if select.select([alive], [], [], seconds)[0]:
            return True
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        return False


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL], ids=lambda number: number.name)
def test_a_server_that_outlives_its_input_ends_with_the_proxy_and_so_does_its_child(number):
    assert ends_with([*PROXY, "--"], number)


def test_a_process_group_ends_when_the_process_that_waits_for_it_is_killed():
    assert ends_with([sys.executable, "-c", WAITER], signal.SIGKILL)


def test_a_stdio_server_of_the_mcp_plugin_ends_when_the_agent_is_killed():
    assert ends_with([sys.executable, "-c", MCP_SESSION], signal.SIGKILL)


def test_a_background_job_that_is_not_detached_ends_when_its_owner_is_killed():
    assert ends_with([sys.executable, "-c", BACKGROUND_JOB, "keep"], signal.SIGKILL)


def test_a_detached_background_job_outlives_its_owner():
    assert not ends_with([sys.executable, "-c", BACKGROUND_JOB, "detach"], signal.SIGKILL, seconds=1.5)
