"""A session's events, sent through the relay as a client sends them."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

from tenterhook._process import relay, workers
from tests.support.clients import bash, denial, sample

CLAUDE = "claude-code"
NAMES_ITS_PROCESS = "@hookimpl\ndef pre_tool_use(event):\n    return str(os.getpid())\n"
WAITS_WHEN_TOLD = """
@hookimpl
def pre_tool_use(event):
    while event.tool_input["command"] == "wait" and not os.path.exists("go"):
        open("waiting", "w").close()
        time.sleep(0.02)
    return str(os.getpid())
"""


def does(body, name="pre_tool_use"):
    return f"@hookimpl\ndef {name}(event):\n    {body}\n"


class Entry:
    """One entry in a client's settings. This process is the client, unless another is named."""

    def __init__(self, *flags, host=CLAUDE, name="user", client=None, names_client=True):
        self.host = host
        self.command = [sys.executable, "-I", "-S", relay.__file__, "--host", host, "--entry", name, *flags]
        if names_client:
            self.command.append(f"--client-pid={client or os.getpid()}")

    def start(self, payload, **environment):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(self.command, env={**os.environ, **environment}, **pipes)
        with suppress(BrokenPipeError), process.stdin:  # an entry that cannot start reads nothing
            process.stdin.write(payload if isinstance(payload, bytes) else json.dumps(payload).encode())
        process.stdin = None
        return process

    def send(self, payload, **environment):
        """`.reply` is its JSON."""
        return finish(self.start(payload, **environment))

    def judge(self, command="ls", **environment):
        """Why a shell call is refused, or None."""
        done = self.send(bash(self.host, command), **environment)
        assert done.stdout or done.returncode == 0, done.stderr
        return denial(self.host, done.reply)

    def event(self, kind, **changes):
        return self.send(sample(self.host, kind, **changes))

    def warm_up(self):
        """Start its worker, with time enough for a busy machine."""
        self.command.append("--deadline=50")
        self.event("prompt")
        self.command.pop()


def finish(process):
    stdout, stderr = process.communicate()
    done = subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)
    done.reply = json.loads(stdout or "{}")
    return done


def hook_command(*flags, python=sys.executable, **options):
    """An entry that runs `tenterhook hook` in place of the relay."""
    entry = Entry(*flags, **options)
    entry.command[:4] = [python, "-m", "tenterhook", "hook"]
    return entry


def worker_pids():
    return [worker.pid for worker in workers.running()]


def is_running(pid):
    """A dead process that nobody has waited for is not."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
