"""Measures what an event costs in a coding client, from a wheel install, beside a bare Python.

    python benchmarks/startup.py [--safety-net PATH/TO/cc-safety-net] [--belay PATH/TO/belay]

Our rows run what `tenterhook install` wrote, shell and launcher included. All commands take turns in shuffled
rounds, and the figures are medians of wall time.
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
PYTHON, EIGHT_PYTHONS = "python -c pass", "python -c pass, eight at once"
TARGETS = {
    "a personal entry": (PYTHON, 1.3),
    "a personal entry, heavy": (PYTHON, 1.3),
    "a shared entry": (PYTHON, 1.3),
    "a shared entry, heavy": (PYTHON, 1.3),
    "eight at once": (EIGHT_PYTHONS, 2),
    "eight at once, heavy": (EIGHT_PYTHONS, 2),
    "a first event": (PYTHON, 12),
}
MEMORY_EVENTS, MEMORY_TARGET = (10, 10_000), 1.05
CALLS_PER_SESSION = 10  # agentbelay replays its session, so a long one would flatter us

HEAVY_PACKAGES = ["httpx", "pydantic", "sqlglot"]
LIGHT_CONFIG = 'enable = ["audit", "redact"]\n'
HEAVY_CONFIG = f'{LIGHT_CONFIG}load = ["heavy.py"]\n'
HEAVY_PLUGIN = f"""import {", ".join(HEAVY_PACKAGES)}
from pydantic import BaseModel
from tenterhook import hookimpl

@hookimpl
def pre_tool_use(event): pass
"""

READING_CALL = {
    "hook_event_name": "PreToolUse",
    "tool_name": "Bash",
    "tool_input": {"command": "git status --short && grep -rn TODO src | tail -5"},
}
RESULT = {"hook_event_name": "PostToolUse", "tool_response": {"stdout": "ok\n" * 100}}


class Case:
    """A command with a home and a project of its own, which is sent `at_once` events at a time."""

    def __init__(self, folder, command, at_once=1):
        self.command, self.at_once, self.seconds = command, at_once, []
        self.calls = itertools.count()
        self.home = Path(tempfile.mkdtemp(dir=folder))
        self.project = self.home / "project"
        self.project.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.environment["CLAUDE_PROJECT_DIR"] = str(self.project)

    def call(self, command, stdin=b""):
        options = {"cwd": self.project, "env": self.environment, "capture_output": True, "check": True}
        return subprocess.run(command, input=stdin, **options).stdout

    def session(self):
        return f"session-{len(self.seconds) // CALLS_PER_SESSION}"

    def send(self, **changes):
        known = {"session_id": self.session(), "cwd": str(self.project), "tool_use_id": str(next(self.calls))}
        return self.call(self.command, json.dumps(known | READING_CALL | changes).encode())

    def measure(self):
        started = time.perf_counter()
        if self.at_once == 1:
            reply = self.send()
        else:
            with ThreadPoolExecutor(self.at_once) as pool:
                reply = b"".join(pool.map(lambda _: self.send(), range(self.at_once)))
        self.seconds.append(time.perf_counter() - started)
        if b"deny" in reply or b"tenterhook failed" in reply:  # a failure may well be quick
            sys.exit(f"{self.command} refused a harmless event: {reply}")


class Installed(Case):
    """The command that `install` writes, in one long session."""

    def __init__(self, folder, scripts, config, *, shared=False, at_once=1):
        super().__init__(folder, None, at_once)
        self.environment["PATH"] = f"{scripts}{os.pathsep}{os.environ['PATH']}"
        if config:
            (self.home / ".config/tenterhook").mkdir(parents=True)
            (self.home / ".config/tenterhook/config.toml").write_text(config)
            (self.home / ".config/tenterhook/heavy.py").write_text(HEAVY_PLUGIN)
        self.call([scripts / "tenterhook", "install", "claude-code", *(["--shared"] if shared else [])])
        settings = (self.project if shared else self.home) / ".claude/settings.json"
        [group] = json.loads(settings.read_text())["hooks"]["PreToolUse"]
        self.command = ["/bin/sh", "-c", group["hooks"][0]["command"]]

    def session(self):
        return "session"

    def end_session(self):
        self.send(hook_event_name="SessionEnd", reason="other")

    def worker(self):
        [record] = self.home.glob(".local/state/tenterhook/workers/*.lock")
        return json.loads(record.read_text())[0]


class FirstEvent(Installed):
    def measure(self):
        self.end_session()
        super().measure()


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
    guards = {}
    for suffix, config in (("", None), (", heavy", HEAVY_CONFIG)):
        guards[f"a personal entry{suffix}"] = Installed(folder, scripts, config)
        guards[f"a shared entry{suffix}"] = Installed(folder, scripts, config, shared=True)
        guards[f"eight at once{suffix}"] = Installed(folder, scripts, config, at_once=8)
        guards[f"a first event{suffix}"] = FirstEvent(folder, scripts, config)
    if options.safety_net:
        guards["cc-safety-net"] = Case(folder, [options.safety_net, "hook", "--coding-cli"])
    if options.belay:
        guards["agentbelay"] = Case(folder, [options.belay, "hook", "claude-code"])
        guards["agentbelay"].call([options.belay, "init"])
    for name, case in guards.items():
        if b"deny" not in case.send(tool_input={"command": "rm -rf ~"}):  # only judged, never run
            sys.exit(f"{name} is not guarding, so its time would mean nothing.")
    python = [scripts / "python", "-c", "pass"]
    return {PYTHON: Case(folder, python), EIGHT_PYTHONS: Case(folder, python, at_once=8), **guards}


def measure_times(cases, rounds):
    for case in cases.values():
        case.send()  # fills caches
    shuffle = random.Random(0)
    for _ in range(rounds):
        for case in shuffle.sample(list(cases.values()), len(cases)):
            case.measure()
    for case in cases.values():
        if isinstance(case, Installed):
            case.end_session()
    return {name: statistics.median(case.seconds) for name, case in cases.items()}


def measure_memory(case):
    """Return one worker's resident kilobytes after few and after many events, no two of them alike."""
    sizes, workers = [], set()
    for number in range(1, MEMORY_EVENTS[-1] + 1):
        tool_input = {"command": f"git add src/{number}.py && pytest -k case{number}"}
        case.send(tool_input=tool_input, **({} if number % 2 else RESULT))
        if number in MEMORY_EVENTS:
            workers.add(pid := case.worker())
            sizes.append(int(case.call(["ps", "-o", "rss=", "-p", str(pid)])))
    case.end_session()
    if len(workers) > 1:
        sys.exit("The worker was replaced, so its memory would mean nothing.")
    return sizes


def report(medians, memory):
    """Print the figures, and return whether every target held."""
    print(f"{'':32}{'ms':>8}{'/ python':>10}")
    for name, seconds in medians.items():
        print(f"{name:32}{seconds * 1000:8.1f}{seconds / medians[PYTHON]:10.2f}")
    rows = [(name, medians[name] / medians[peer], peer, target) for name, (peer, target) in TARGETS.items()]
    for name, (few, many) in memory.items():
        peer = f"the {few / 1024:.1f} MB after {MEMORY_EVENTS[0]}"
        rows.append((f"memory after {MEMORY_EVENTS[1]:,} events, {name}", many / few, peer, MEMORY_TARGET))
    for name, ratio, peer, target in rows:
        print(f"{'MISSED' if ratio > target else 'held':6}  {name}: {ratio:.2f}x {peer} (target {target}x)")
    return all(ratio <= target for _, ratio, _, target in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)

    def path(text):
        return Path(text).absolute()

    parser.add_argument("--safety-net", type=path, help="the cc-safety-net command, to time beside ours")
    parser.add_argument("--belay", type=path, help="agentbelay's belay command, to time beside ours")
    parser.add_argument(
        "--installed",
        type=path,
        help=f"the bin folder of a wheel install, with {', '.join(HEAVY_PACKAGES)}; by default a new one",
    )
    parser.add_argument("--rounds", type=int, default=150)
    parser.add_argument("--no-memory", action="store_true", help="skip the rows that take 10,000 events")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scripts = options.installed or install_wheel(folder)
        medians = measure_times(make_cases(folder, scripts, options), options.rounds)
        configs = {} if options.no_memory else {"audit and redact": LIGHT_CONFIG, "heavy": HEAVY_CONFIG}
        memory = {name: measure_memory(Installed(folder, scripts, each)) for name, each in configs.items()}
    return 0 if report(medians, memory) else 1


if __name__ == "__main__":
    sys.exit(main())
