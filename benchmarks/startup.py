"""What one hook process costs, from a wheel install, beside two other guards and a bare script.

    python benchmarks/startup.py --safety-net PATH/TO/cc-safety-net --belay PATH/TO/belay

All commands take turns in shuffled rounds, and the figures are medians of wall time.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
BARE, SAFETY_NET, BELAY = "a script that reads the JSON", "cc-safety-net", "agentbelay"
NOISE = 1.05  # what "no more than" allows for two runs of equal cost
CALLS_PER_SESSION = 10  # agentbelay replays its session, so a long one would flatter us
CONFIG = 'enable = ["audit"]\n\n[plugins.large_output]\nthreshold = 50000\n'
PLUGIN = "from tenterhook import hookimpl\n\n@hookimpl\ndef pre_tool_use(event): pass\n"

BASH = {"tool_name": "Bash", "tool_input": {"command": "git status --short && pytest -q tests | tail -5"}}
EDIT = {"tool_name": "Edit", "tool_input": {"file_path": "app.py", "old_string": "a", "new_string": "b"}}
EVENTS = {
    "Bash PreToolUse": {"hook_event_name": "PreToolUse", **BASH},
    "Edit PreToolUse": {"hook_event_name": "PreToolUse", **EDIT},
    "PostToolUse": {"hook_event_name": "PostToolUse", **BASH, "tool_response": {"stdout": "ok\n" * 100}},
    "PostToolUseFailure": {"hook_event_name": "PostToolUseFailure", **BASH, "error": "Exit code 1"},
    "UserPromptSubmit": {"hook_event_name": "UserPromptSubmit", "prompt": "Fix the tests."},
    "Stop": {"hook_event_name": "Stop", "stop_hook_active": False},
    "SessionStart": {"hook_event_name": "SessionStart", "source": "startup"},
    "SessionEnd": {"hook_event_name": "SessionEnd", "reason": "other"},
}


class Case:
    """A command with a home and a project of its own."""

    def __init__(self, folder, command, event="Bash PreToolUse", config=None, distributions=0):
        self.command, self.payload, self.seconds = command, EVENTS[event], []
        home = Path(tempfile.mkdtemp(dir=folder))
        self.project = home / "project"
        self.project.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        self.environment["CLAUDE_PROJECT_DIR"] = str(self.project)
        if config:
            (home / ".config/tenterhook").mkdir(parents=True)
            (home / ".config/tenterhook/config.toml").write_text(config)
            (home / ".config/tenterhook/mine.py").write_text(PLUGIN)
        for number in range(distributions):
            info = home / f"site/filler{number}-1.0.dist-info"
            info.mkdir(parents=True)
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: filler{number}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[console_scripts]\nfiller{number} = filler:main\n")
            self.environment["PYTHONPATH"] = str(home / "site")

    def call(self, command, stdin=b""):
        options = {"cwd": self.project, "env": self.environment, "capture_output": True, "check": True}
        return subprocess.run(command, input=stdin, **options).stdout

    def send(self, **changes):
        session = f"session-{len(self.seconds) // CALLS_PER_SESSION}"
        payload = {"session_id": session, "cwd": str(self.project), "tool_use_id": "call", **self.payload}
        return self.call(self.command, json.dumps(payload | changes).encode())

    def measure(self):
        started = time.perf_counter()
        reply = self.send()
        self.seconds.append(time.perf_counter() - started)
        if b"deny" in reply or b"tenterhook failed" in reply:  # a failure may well be quick
            sys.exit(f"{self.command} refused a harmless event: {reply}")


def install_wheel(folder):
    source, venv = folder / "source", folder / "venv"
    source.mkdir()
    for name in ("core", "plugins"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", source], check=True)
    return venv / "bin"


def make_cases(folder, options):
    scripts = options.installed or install_wheel(folder)
    hook = [scripts / "tenterhook", "hook"]
    cases = {
        BARE: Case(folder, [scripts / "python", "-c", "import json, sys; json.load(sys.stdin)"]),
        SAFETY_NET: Case(folder, [options.safety_net, "hook", "--coding-cli"]),
        BELAY: Case(folder, [options.belay, "hook", "claude-code"]),
        **{event: Case(folder, hook, event) for event in EVENTS},
        **{f"{count} distributions": Case(folder, hook, distributions=count) for count in (10, 200)},
    }
    for event in ("Bash PreToolUse", "PostToolUse"):
        cases[f"{event}, config and audit"] = Case(folder, hook, event, config=CONFIG)
    cases["Bash PreToolUse, a local plugin"] = Case(folder, hook, config='load = ["mine.py"]')
    cases[BELAY].call([options.belay, "init"])
    for name in (SAFETY_NET, BELAY, "Bash PreToolUse"):
        if b"deny" not in cases[name].send(tool_input={"command": "rm -rf ~"}):  # only judged, never run
            sys.exit(f"{name} is not guarding, so its time would mean nothing.")
    return cases


def report(medians):
    print(f"{'':36}{'ms':>7}{'/ script':>10}{'/ safety-net':>14}{'/ belay':>9}")
    for name, seconds in medians.items():
        bare, safety_net, belay = (seconds / medians[peer] for peer in (BARE, SAFETY_NET, BELAY))
        print(f"{name:36}{seconds * 1000:7.1f}{bare:10.2f}{safety_net:14.2f}{belay:9.2f}")
    slowest = max(list(EVENTS)[1:], key=medians.get)
    missed = False
    for name, peer, target in (
        ("Bash PreToolUse", SAFETY_NET, 1.0),
        ("Bash PreToolUse", BELAY, 0.6),
        (slowest, BARE, 2.5),
        ("200 distributions", "10 distributions", NOISE),
    ):
        ratio = medians[name] / medians[peer]
        missed |= ratio > target
        print(f"{'MISSED' if ratio > target else 'held':6}  {name}: {ratio:.2f}x {peer} (target {target}x)")
    return int(missed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def path(text):
        return Path(text).absolute()

    parser.add_argument("--safety-net", type=path, required=True, help="the cc-safety-net command")
    parser.add_argument("--belay", type=path, required=True, help="agentbelay's belay command")
    parser.add_argument(
        "--installed", type=path, help="the bin folder of a wheel install; by default a new one"
    )
    parser.add_argument("--rounds", type=int, default=150)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = make_cases(Path(folder), options)
        for case in cases.values():
            case.send()  # fills caches
        shuffle = random.Random(0)
        for _ in range(options.rounds):
            for case in shuffle.sample(list(cases.values()), len(cases)):
                case.measure()
    return report({name: statistics.median(case.seconds) for name, case in cases.items()})


if __name__ == "__main__":
    sys.exit(main())
