"""Peak memory of `tenterhook run` while a command prints 1 GB, beside the same run printing 1 kB."""

import os
import subprocess
import sys
import tempfile
import time

from tenterhook.testing import ScriptedModel

TARGET_MB = 250
CASES = {
    "1 kB of lines": "yes 'a line of output' | head -c 1000",
    "1 GB of lines": "yes 'a line of output' | head -c 1000000000",
    "1 GB of CJK and emoji": "yes '漢字 😀' | head -c 1000000000",
    "1 GB of NUL, one line": "head -c 1000000000 /dev/zero",
}


def measure(command):
    model = ScriptedModel([{"tool": "Bash", "input": {"command": f"echo START; {command}; echo END"}}])
    with tempfile.TemporaryDirectory() as scratch, model.serve() as url:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "tenterhook", "run", "Print."],
            cwd=scratch,
            env={
                "PATH": os.environ["PATH"],
                "HOME": scratch,
                "ANTHROPIC_API_KEY": "dummy",
                "ANTHROPIC_BASE_URL": url,
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    assert status == 0, "tenterhook run failed"
    result = model.requests[-1]["messages"][-1]["content"][0]["content"]
    assert result.startswith("START\n") and result.endswith("END\n"), "the head or the tail was lost"
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, seconds


def main():
    peaks = []
    for name, command in CASES.items():
        peak, seconds = measure(command)
        peaks.append(peak)
        print(f"{name:22} {peak:5.0f} MB ({peak / peaks[0]:.2f} x the small run) {seconds:5.1f} s")
    print(f"highest peak: {max(peaks):.0f} MB (target: under {TARGET_MB})")
    sys.exit(max(peaks) >= TARGET_MB)


if __name__ == "__main__":
    main()
