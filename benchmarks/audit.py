"""Peak memory and time of the audit commands on a million records, and what recording a call costs.

    python benchmarks/audit.py [RECORDS]

The yardsticks are a script that only parses the same log, and a hook that only appends the event as JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from tenterhook import Hooks, PreToolUse, hookimpl
from tenterhook_plugins.audit import Audit

TARGET_MB = 200
TARGET_REPLAY = 30  # times the parsing
CALLS_PER_SESSION = 100
CALLS = [
    ("Read", {"file_path": "src/module_#.py"}),
    ("Edit", {"file_path": "src/module_#.py", "old_string": "a = 1\n" * 9, "new_string": "a = 2\n" * 9}),
    ("Bash", {"command": "pytest -q tests/test_#.py | tail", "description": "Run the tests"}),
    ("Grep", {"pattern": "name_#"}),
    ("Bash", {"command": "git push -f origin topic-#"}),  # recorded with no gate, so replay reports it
]
PARSE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


def write_log(path, project, count):
    """Real records of a few calls, repeated with other ids and arguments."""
    hooks = Hooks([Audit(path)])
    for tool, tool_input in CALLS:
        event = PreToolUse(
            tool_name=tool, tool_input=tool_input, cwd=project, session_id="@", tool_use_id="#"
        )
        hooks.call_tool(event, lambda _: "a line of output\n" * 20)
    lines = Path(path).read_text().splitlines(keepends=True)
    with open(path, "w") as file:
        for number in range(count):
            call = number // 2
            line = lines[number % len(lines)].replace("#", str(call))
            file.write(line.replace("@", f"{call // CALLS_PER_SESSION:036}"))


def measure(arguments, home):
    """Peak megabytes, CPU seconds and lines of output."""
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=home,
        env={"PATH": os.environ["PATH"], "HOME": home},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    lines = sum(1 for _ in process.stdout)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} failed"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return peak, usage.ru_utime + usage.ru_stime, lines


def compare_recording(home):
    @hookimpl
    def observe(event):
        with open(f"{home}/plain.jsonl", "a") as file:
            file.write(json.dumps(event.to_dict()) + "\n")

    def seconds(hooks):
        event = PreToolUse(tool_name="Bash", tool_input=CALLS[2][1])
        return min(timeit.repeat(lambda: hooks.dispatch(event), timer=time.process_time, number=500)) / 500

    plain, ours = seconds(Hooks([observe])), seconds(Hooks([Audit(f"{home}/ours.jsonl")]))
    print(f"one verdict: {ours * 1e6:.0f} µs, {ours / plain:.1f}x a plain append with no masking or lock")


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as home:
        compare_recording(home)
        log = f"{home}/.local/state/tenterhook/audit.jsonl"
        write_log(log, home, count)
        _, parsing, _ = measure(["-c", PARSE, log], home)
        print(f"{count:,} records, {os.path.getsize(log) / 1e6:,.0f} MB; parsing them takes {parsing:.1f} s")
        peaks, ratios = [], {}
        for options, least_lines in (
            ([], 3),  # one screen: at least a session, a gap and the totals
            (["--limit", "0"], count // 2),
            (["--json"], count),
            (["replay"], count // 2 // len(CALLS)),
        ):
            peak, seconds, lines = measure(["-m", "tenterhook", "--enable", "audit", "audit", *options], home)
            assert lines >= least_lines, "output is missing"
            peaks.append(peak)
            name = " ".join(["audit", *options])
            ratios[name] = seconds / parsing
            print(f"{name:16} {peak:4.0f} MB {seconds:6.1f} s ({ratios[name]:.1f}x parsing)")
    print(f"highest peak: {max(peaks):.0f} MB (target: under {TARGET_MB})")
    print(f"replay: {ratios['audit replay']:.0f}x parsing (target: at most {TARGET_REPLAY})")
    return int(max(peaks) >= TARGET_MB or ratios["audit replay"] > TARGET_REPLAY)


if __name__ == "__main__":
    sys.exit(main())
