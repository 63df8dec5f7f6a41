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


def ends_with(parent, number):
    os.mkfifo("alive")
    with subprocess.Popen([*parent, *STUBBORN], stdin=subprocess.PIPE) as process, open("alive") as alive:
        pids = alive.readline().split()
        process.send_signal(number)
        if select.select([alive], [], [], 10)[0]:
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
