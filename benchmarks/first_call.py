"""What a new session's first call costs with 200,000 stored sessions, beside the same with 100."""

import os
import statistics
import sys
import tempfile
import time
import uuid

from tenterhook import Hooks, PreToolUse

STORED, ROUNDS = (100, 200_000), 51
TARGET = 1.25  # "the same", with room for making a folder among many, and for noise


def first_call(hooks, home):
    os.environ["XDG_STATE_HOME"] = home
    event = PreToolUse(tool_name="Bash", tool_input={"command": "ls"}, session_id=str(uuid.uuid4()))
    started = time.perf_counter()
    assert not hooks.dispatch(event).errors
    return (time.perf_counter() - started) * 1000


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HOME=folder, XDG_CONFIG_HOME=folder, XDG_CONFIG_DIRS=folder)
        hooks, homes = Hooks.load(project_dir=folder), [f"{folder}/{count}" for count in STORED]
        for home, count in zip(homes, STORED, strict=True):
            os.makedirs(f"{home}/tenterhook/state")
            for number in range(count):
                os.mkdir(f"{home}/tenterhook/state/old-{number}")
        first_call(hooks, f"{folder}/imports")
        days_first = [first_call(hooks, home) for home in homes]
        time.sleep(5)  # for the day's sweep, which would slow both sides alike
        rounds = [[first_call(hooks, home) for home in homes] for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"a first call: {few:.2f} ms and {many:.2f} ms, {many / few:.2f}x (target {TARGET}x)")
    print(f"the day's first, which starts the sweep: {days_first[0]:.2f} ms and {days_first[1]:.2f} ms")
    return int(many / few > TARGET)


if __name__ == "__main__":
    sys.exit(main())
