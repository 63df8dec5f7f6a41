"""Does a call cost more late in a long session? Runs 2,000 scripted calls with the default plugins.

The SDK's share is left out: it must serialise the whole history for each request. That share is the
time within its methods, and the time to free its copy of the request.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from anthropic.lib.streaming import MessageStream, MessageStreamManager
from anthropic.resources import Messages

from tenterhook import Hooks
from tenterhook.agent import Agent
from tenterhook.testing import ScriptedModel

TARGET = 1.5
WINDOW = 100
CALLS = [
    {"tool": "Bash", "input": {"command": "echo hello"}},
    {"tool": "Write", "input": {"file_path": "notes.txt", "content": "one\n" * 50}},
    {
        "tool": "Edit",
        "input": {"file_path": "notes.txt", "old_string": "one", "new_string": "two", "replace_all": True},
    },
    {"tool": "Read", "input": {"file_path": "notes.txt"}},
]


class SdkClock:
    def __init__(self):
        self.seconds = 0.0
        self.objects = set()  # held, so that freeing them can be timed too

    @contextmanager
    def running(self):
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds += time.perf_counter() - started

    def timing(self, owner, method):
        original = getattr(owner, method)

        def timed(instance, *arguments, **keywords):
            self.objects.add(instance)
            with self.running():
                return original(instance, *arguments, **keywords)

        return patch.object(owner, method, timed)


def measure(count):
    """For each call: the seconds from its result to the next one's, outside and inside the SDK."""
    model = ScriptedModel((CALLS[index % len(CALLS)] for index in range(count + 1)), strict=False)
    sdk, marks = SdkClock(), []

    def on_event(event):
        if event["type"] == "usage":
            with sdk.running():
                sdk.objects.clear()
                model.requests.clear()  # the stand-in server's copy of the history
        elif event.get("source") == "tool":
            assert not event["message"]["content"][0].get("is_error"), event
            marks.append((time.perf_counter() - sdk.seconds, sdk.seconds))

    with (
        sdk.timing(Messages, "stream"),
        sdk.timing(MessageStreamManager, "__enter__"),
        sdk.timing(MessageStreamManager, "__exit__"),
        sdk.timing(MessageStream, "__next__"),
        patch.object(MessageStream, "__iter__", lambda stream: stream),
        Agent(Hooks.load(), client=model.client(), on_event=on_event, max_turns=count + 2) as agent,
    ):
        assert agent.run("Work.").finished
    return [(marks[i + 1][0] - marks[i][0], marks[i + 1][1] - marks[i][1]) for i in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    count = parser.parse_args().calls
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ.pop("TENTERHOOK_CONFIG", None)
        os.environ.update(XDG_CONFIG_HOME=scratch, XDG_STATE_HOME=str(Path(scratch, "state")))
        times = measure(count)
    means = {}
    for name, window in ("first", times[:WINDOW]), ("last", times[-WINDOW:]):
        means[name], inside = (statistics.mean(column) * 1000 for column in zip(*window, strict=True))
        print(
            f"{name:>5} {WINDOW} calls: {means[name]:6.2f} ms a call outside the SDK, {inside:7.2f} ms inside"
        )
    ratio = means["last"] / means["first"]
    print(f"last / first, outside the SDK, over {count:,} calls: {ratio:.2f} (target: at most {TARGET})")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()
