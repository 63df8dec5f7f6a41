"""How the cost of the agent's tools, and of masking, grows with input that is made to be awkward.

Each row is measured at one size and at four times that. Linear growth reads 4, and quadratic 16.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenterhook import Hooks, PostToolUse
from tenterhook.agent import _files, _search
from tenterhook_plugins.redact import Redact

TARGET = 6  # times the cost, for four times the input


def best_of_three(work):
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def edit_one_long_line(folder, scale):
    path = folder / "line"
    path.write_text("some words x " * 50_000 * scale + "\n")
    change = {"old_string": "x", "new_string": "a\nb", "replace_all": True}
    return best_of_three(lambda: _files.edited(path, change)), "s"


def grep(path, context):
    """The search process's CPU seconds and peak megabytes."""
    options = {"pattern": "a", "files": [str(path)], "output_mode": "content", "-A": context}
    command = [sys.executable, "-I", "-S", _search.__file__, "grep"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        process.stdin.write(json.dumps(options).encode())
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the search failed"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def grep_every_line_with_context(folder, scale):
    (folder / "many").write_text("a\n" * 50_000 * scale)
    return grep(folder / "many", 50_000 * scale)[0], "s"


def grep_two_lines_with_vast_context(folder, scale):
    (folder / "two").write_text("a\nb\n")
    return grep(folder / "two", 25_000_000 * scale)[1], "MB"


def masking(piece):
    def measure(folder, scale):
        hooks = Hooks([Redact])
        event = PostToolUse(tool_name="Bash", output=piece * (100_000 * scale // len(piece)))
        return best_of_three(lambda: hooks.dispatch(event)), "s"

    return measure


# Each row's measure, and the most that it may grow. Two lines should cost the same whatever -A is.
ROWS = {
    "Edit, replace_all on one line": (edit_one_long_line, TARGET),
    "Grep -A, every line a match": (grep_every_line_with_context, TARGET),
    "Grep -A 100,000,000, two lines": (grep_two_lines_with_vast_context, 1.2),
    "redact, coloured names": (masking("\x1b[31mPASSWORD\x1b[0m=a1 "), TARGET),
    "redact, UTF-16": (masking("\0".join("DB_PASSWORD=hunter\n") + "\0"), TARGET),
    "redact, names without values": (masking("name: password,value name: key\n"), TARGET),
    "redact, pairs on one line": (masking("name:password,value:"), TARGET),
}


def main():
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, (measure, target) in ROWS.items():
            (small, unit), (large, _) = measure(Path(folder), 1), measure(Path(folder), 4)
            growth = large / small
            missed |= growth > target
            print(
                f"{name:32} {small:7.3f} -> {large:7.3f} {unit:2}  {growth:4.1f} x (target: at most {target})"
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
