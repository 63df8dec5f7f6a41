"""What an event costs in a coding client, from a wheel install, beside a bare Python and two other guards.

    python benchmarks/startup.py --safety-net PATH/TO/cc-safety-net --belay PATH/TO/belay

All commands take turns in shuffled rounds, and the figures are medians of wall time. A row that begins with
"installed" runs what `tenterhook install` wrote, shell and all. The other rows of ours run `tenterhook hook`.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
BARE, SAFETY_NET, BELAY = "a script that reads the JSON", "cc-safety-net", "agentbelay"
PYTHON = "python -c pass"
INSTALLED, HEAVY = "installed", "installed, audit, redact, heavy plugin"
MEMORY_EVENTS = (10, 10_000)
FLAT = 1.05
NOISE = 1.05  # what "no more than" allows for two runs of equal cost
CALLS_PER_SESSION = 10  # agentbelay replays its session, so a long one would flatter us
CONFIG = 'enable = ["audit"]\n\n[plugins.large_output]\nthreshold = 50000\n'
PLUGIN = "from tenterhook import hookimpl\n\n@hookimpl\ndef pre_tool_use(event): pass\n"
HEAVY_PACKAGES = ["httpx", "pydantic", "sqlglot"]
HEAVY_CONFIG = 'enable = ["audit", "redact"]\nload = ["heavy.py"]\n'
HEAVY_PLUGIN = f"import {', '.join(HEAVY_PACKAGES)}\nfrom pydantic import BaseModel\n{PLUGIN}"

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
        self.home = home = Path(tempfile.mkdtemp(dir=folder))
        self.calls = itertools.count()
        self.project = home / "project"
        self.project.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        self.environment["CLAUDE_PROJECT_DIR"] = str(self.project)
        if config:
            (home / ".config/tenterhook").mkdir(parents=True)
            (home / ".config/tenterhook/config.toml").write_text(config)
            (home / ".config/tenterhook/mine.py").write_text(PLUGIN)
            (home / ".config/tenterhook/heavy.py").write_text(HEAVY_PLUGIN)
        for number in range(distributions):
            info = home / f"site/filler{number}-1.0.dist-info"
            info.mkdir(parents=True)
            (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: filler{number}\nVersion: 1.0\n")
            (info / "entry_points.txt").write_text(f"[console_scripts]\nfiller{number} = filler:main\n")
            self.environment["PYTHONPATH"] = str(home / "site")

    def call(self, command, stdin=b""):
        options = {"cwd": self.project, "env": self.environment, "capture_output": True, "check": True}
        return subprocess.run(command, input=stdin, **options).stdout

    def session(self):
        return f"session-{len(self.seconds) // CALLS_PER_SESSION}"

    def send(self, **changes):
        known = {"session_id": self.session(), "cwd": str(self.project), "tool_use_id": str(next(self.calls))}
        return self.call(self.command, json.dumps(known | self.payload | changes).encode())

    def act(self):
        return self.send()

    def measure(self):
        started = time.perf_counter()
        reply = self.act()
        self.seconds.append(time.perf_counter() - started)
        if b"deny" in reply or b"tenterhook failed" in reply:  # a failure may well be quick
            sys.exit(f"{self.command} refused a harmless event: {reply}")


class Installed(Case):
    """The command that `install` writes, in one long session."""

    def __init__(self, folder, scripts, *flags, config=None):
        super().__init__(folder, None, config=config)
        self.call([scripts / "tenterhook", "install", "claude-code", *flags])
        [group] = json.loads((self.home / ".claude/settings.json").read_text())["hooks"]["PreToolUse"]
        self.command = ["/bin/sh", "-c", group["hooks"][0]["command"]]

    def session(self):
        return "session"

    def end_session(self):
        self.send(**EVENTS["SessionEnd"])

    def worker(self):
        [record] = self.home.glob(".local/state/tenterhook/workers/*.lock")
        return json.loads(record.read_text())[0]


class FirstEvent(Installed):
    def measure(self):
        self.end_session()
        super().measure()


class Burst(Installed):
    """Eight events at once, until the last is answered."""

    def act(self):
        with ThreadPoolExecutor(8) as pool:
            return b"".join(pool.map(lambda _: self.send(), range(8)))


def install_wheel(folder):
    source, venv = folder / "source", folder / "venv"
    source.mkdir()
    for name in ("core", "plugins"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", source, *HEAVY_PACKAGES], check=True)
    return venv / "bin"


def make_cases(folder, scripts, options):
    hook = [scripts / "tenterhook", "hook"]
    cases = {
        PYTHON: Case(folder, [scripts / "python", "-c", "pass"]),
        INSTALLED: Installed(folder, scripts),
        HEAVY: Installed(folder, scripts, config=HEAVY_CONFIG),
        "installed, a first event": FirstEvent(folder, scripts),
        "installed, a first event, heavy": FirstEvent(folder, scripts, config=HEAVY_CONFIG),
        "installed, eight at once": Burst(folder, scripts),
        "installed, eight at once, heavy": Burst(folder, scripts, config=HEAVY_CONFIG),
        "installed with --no-worker": Installed(folder, scripts, "--no-worker"),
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
    for name in (SAFETY_NET, BELAY, "Bash PreToolUse", INSTALLED, HEAVY):
        if b"deny" not in cases[name].send(tool_input={"command": "rm -rf ~"}):  # only judged, never run
            sys.exit(f"{name} is not guarding, so its time would mean nothing.")
    return cases


def measure_memory(case):
    """One worker's resident kilobytes after few and after many events, no two of them alike."""
    sizes, workers = [], set()
    for number in range(1, MEMORY_EVENTS[-1] + 1):
        event = EVENTS["Bash PreToolUse" if number % 2 else "PostToolUse"]
        case.send(**event | {"tool_input": {"command": f"git add src/{number}.py && pytest -k case{number}"}})
        if number in MEMORY_EVENTS:
            workers.add(pid := case.worker())
            sizes.append(int(case.call(["ps", "-o", "rss=", "-p", str(pid)])))
    case.end_session()
    if len(workers) > 1:
        sys.exit("The worker was replaced, so its memory would mean nothing.")
    return sizes


def report(medians, memory):
    print(f"{'':40}{'ms':>7}{'/ python':>10}{'/ script':>10}{'/ safety-net':>14}{'/ belay':>9}")
    for name, seconds in medians.items():
        python, bare, safety_net, belay = (
            seconds / medians[each] for each in (PYTHON, BARE, SAFETY_NET, BELAY)
        )
        print(f"{name:40}{seconds * 1000:7.1f}{python:10.2f}{bare:10.2f}{safety_net:14.2f}{belay:9.2f}")
    few, many = (f"a worker's memory after {count:,} events" for count in MEMORY_EVENTS)
    figures = medians | dict(zip((few, many), memory, strict=True))
    for name in (few, many):
        print(f"{name:40}{figures[name] / 1024:7.1f} MB")
    slowest = max(list(EVENTS)[1:], key=medians.get)
    missed = False
    for name, peer, target in (
        (INSTALLED, PYTHON, 1.2),
        (HEAVY, PYTHON, 1.3),
        (many, few, FLAT),
        ("Bash PreToolUse", SAFETY_NET, 1.0),
        ("Bash PreToolUse", BELAY, 0.6),
        (slowest, BARE, 2.5),
        ("200 distributions", "10 distributions", NOISE),
    ):
        ratio = figures[name] / figures[peer]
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
        "--installed",
        type=path,
        help=f"the bin folder of a wheel install, with {', '.join(HEAVY_PACKAGES)}; by default a new one",
    )
    parser.add_argument("--rounds", type=int, default=150)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scripts = options.installed or install_wheel(Path(folder))
        cases = make_cases(Path(folder), scripts, options)
        for case in cases.values():
            case.send()  # fills caches
        shuffle = random.Random(0)
        for _ in range(options.rounds):
            for case in shuffle.sample(list(cases.values()), len(cases)):
                case.measure()
        for case in cases.values():
            if isinstance(case, Installed):
                case.end_session()
        memory = measure_memory(Installed(Path(folder), scripts, config='enable = ["audit", "redact"]'))
    return report({name: statistics.median(case.seconds) for name, case in cases.items()}, memory)


if __name__ == "__main__":
    sys.exit(main())
