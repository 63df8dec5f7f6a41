import os
import signal
import sys

import pexpect
from click.testing import CliRunner

from tenterhook.cli import main

COMMAND = [sys.executable, "-m", "tenterhook"]
QUESTION = "Allow? [y/N]"


def invoke(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def spawn(*arguments, **variables):
    """Start the command in a pseudo-terminal."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # else a background run hands down SIG_IGN
    environment = {**os.environ, "TERM": "xterm-256color", **variables}
    return pexpect.spawn(
        COMMAND[0],
        [*COMMAND[1:], *arguments],
        env=environment,
        encoding="utf-8",
        timeout=60,
        dimensions=(40, 120),
    )


def exit_code(child):
    child.expect(pexpect.EOF)
    child.close()
    return child.exitstatus
