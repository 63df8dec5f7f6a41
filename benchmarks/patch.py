"""What a Codex patch's result costs for each file, as the patch grows, with `redact` and `audit` on."""

import json
import os
import sys
import tempfile
import time
from contextlib import chdir

from tenterhook import Hooks
from tenterhook._process.judge import answer
from tenterhook._process.request import Request, parse_options

SIZES = (200, 800, 3200)
TARGET = 2  # times the smallest patch's cost for each file


def seconds(hooks, files):
    names = [f"src/package/module_{number}.py" for number in range(files)]
    lines = ["*** Begin Patch", *(f"*** Add File: {name}\n+pass" for name in names), "*** End Patch"]
    payload = {
        "hook_event_name": "PostToolUse",
        "session_id": "benchmark",
        "tool_name": "apply_patch",
        "tool_input": {"command": "\n".join(lines)},
        "tool_response": "Success. Updated the following files:\n" + "".join(f"A {name}\n" for name in names),
    }
    started = time.perf_counter()
    request = Request(parse_options(["--host", "codex"]), json.dumps(payload).encode())
    reply = answer(request, hooks).reply.stdout
    elapsed = time.perf_counter() - started
    assert len(request.events) == files and not reply, reply
    return elapsed


def main():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ.clear()
        os.environ["HOME"] = scratch
        hooks = Hooks.load(enable=["redact", "audit"])
        times = {files: min(seconds(hooks, files) for _ in range(3)) for files in SIZES}
    ratios = {files: (times[files] / files) / (times[SIZES[0]] / SIZES[0]) for files in SIZES}
    for files in SIZES:
        print(
            f"{files:5} files {times[files]:6.2f} s, {ratios[files]:.2f} x the smallest patch's cost a file"
        )
    print(f"highest: {max(ratios.values()):.2f} (target: at most {TARGET})")
    sys.exit(max(ratios.values()) > TARGET)


if __name__ == "__main__":
    main()
