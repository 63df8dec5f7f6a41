"""Measures what checkpoints add to an event, beside `git status` in the same repository.

Each size is measured in a fresh process, which dispatches events as a worker does. The time of an event
includes its wait for the process that saves files, and the memory includes all of that process. No call is
really run. Exits with 1 when a target is missed.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

from tenterhook import Hooks, PostToolUse, PreToolUse, SessionStart, Stop, UserPromptSubmit, data_dir
from tenterhook_plugins.permissions import Permissions

SHELL_RATIO, SHELL_ALLOWANCE_MS = 2, 15
MAX_FILE_TOOL_MS, MAX_WAIT_MS, MAX_DISK_MB, MAX_MEMORY_MB = 10, 2000, 2, 50
NOISE_MS = 0.5  # of judging one call twice
MAX_FILES_IN_FULL = 25_000  # above this, only the longest wait is measured
FILES_IN_A_FOLDER, FILES_IN_A_PACKAGE = 20, 500
EDITED = [f"package1/part{part}/module0.py" for part in range(3)]
SCRIPT, READ_ONLY = "python tool.py", "git log --oneline | head"
PROMISED = ("rm -r package0", "git reset --hard", "git clean -fd")
LOG_LINES = 'GET /index.html HTTP/1.1" 200 1234 "-" "curl/8.0"\n' * 1000


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, stdout=subprocess.DEVNULL)


def timed(function, *arguments):
    """Return the milliseconds that a function takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return (time.perf_counter() - start) * 1e3, result


def build(count):
    """Make a repository, with a log of 5 MB and a folder of 200 results that it ignores."""
    for number in range(count):
        package, rest = divmod(number, FILES_IN_A_PACKAGE)
        part, module = divmod(rest, FILES_IN_A_FOLDER)
        if not module:
            os.makedirs(f"package{package}/part{part}")
        # Beyond that many, contents repeat, or git would take minutes to add them.
        text = f"VALUE = {number % MAX_FILES_IN_FULL}\n" * 100
        Path(f"package{package}/part{part}/module{module}.py").write_text(text)
    os.mkdir("results")
    for number in range(200):
        Path(f"results/{number}.csv").write_text(f"{number},1\n" * 100)
    Path("server.log").write_text(LOG_LINES * 100)
    Path(".gitignore").write_text("results/\n*.log\n")
    time.sleep(2)  # git reads files again for as long as they are as young as its index
    git("init", "-q")
    git("add", ".")
    git(
        "-c", "user.name=dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0", "commit", "-qm", "start"
    )


def check_that_scripts_are_recorded():
    """Raise if only named files are being saved, which would meet every target by doing nothing."""
    command = [sys.executable, "-m", "tenterhook", "checkpoints", "--json"]
    latest = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[0])
    if latest["call"] != SCRIPT or not set(EDITED) <= set(latest["files"]):
        raise RuntimeError(f"What a script changed was not recorded. The latest call is: {latest['call']}")


def own_processes():
    """Return the resident megabytes of this process and each of its children, by pid."""
    with subprocess.Popen(["ps", "-A", "-o", "pid=,ppid=,rss="], stdout=subprocess.PIPE, text=True) as ps:
        rows = [map(int, line.split()) for line in ps.stdout]
    return {
        pid: size * 1024 / 1e6 for pid, parent, size in rows if os.getpid() in (pid, parent) and pid != ps.pid
    }


def stored():
    """Return the size and time of each file in the stores."""
    found = {}
    for path in Path(data_dir(), "checkpoints").rglob("*"):
        with suppress(FileNotFoundError):
            found[path] = (path.stat().st_size, path.stat().st_mtime_ns)
    return found


class Session:
    """Sends each event to the gate alone, and to the gate with checkpoints."""

    def __init__(self):
        self.serial, self.longest_wait, self.memory = itertools.count(), 0, 0
        self.plain = Hooks([Permissions()])
        for command in (SCRIPT, READ_ONLY, *PROMISED):
            self.plain.dispatch(PreToolUse(**self.shell_call(command)))
        self.memory_before = sum(own_processes().values())
        from tenterhook_plugins.checkpoints import Checkpoints  # its imports count as memory

        self.saving = Hooks([Permissions(), Checkpoints()])

    def shell_call(self, command):
        return {
            "tool_name": "Bash",
            "tool_input": {"command": command},
            "tool_use_id": str(next(self.serial)),
        }

    def edit_call(self):
        given = {"file_path": os.path.abspath(EDITED[0]), "old_string": "a", "new_string": "b"}
        return {"tool_name": "Edit", "tool_input": given, "tool_use_id": str(next(self.serial))}

    def send(self, kind, **fields):
        """Return the milliseconds that checkpoints add to an event, and its outcome."""
        event = kind(host="claude-code", session_id="session", **fields)
        self.plain.dispatch(event)  # so that neither of the two timed runs meets cold caches
        took, outcome = timed(self.saving.dispatch, event)
        if outcome.errors:
            raise RuntimeError(outcome.errors)
        added = took - timed(self.plain.dispatch, event)[0]
        self.longest_wait = max(self.longest_wait, added)
        return added, outcome

    def edit(self, names=EDITED):
        for name in names:
            with open(name, "a") as file:
                file.write(f"VALUE = {next(self.serial)}\n")

    def run(self, call, edited=EDITED):
        """Return what is added before and after a call that edits files, and its first outcome."""
        before, outcome = self.send(PreToolUse, **call)
        self.edit(edited)
        return before, self.send(PostToolUse, **call)[0], outcome

    def note_memory(self):
        self.memory = max(self.memory, sum(own_processes().values()) - self.memory_before)

    def wait_until_idle(self):
        earlier = None
        while earlier != (earlier := stored()):
            self.note_memory()
            time.sleep(1)

    def first_turn(self):
        """Begin as a client does, with no pause for the first copies."""
        self.send(SessionStart)
        self.send(UserPromptSubmit, prompt="Tidy up")
        for call in (self.shell_call(SCRIPT), self.edit_call(), *map(self.shell_call, PROMISED)):
            self.run(call)
        self.send(Stop)

    def medians(self, make_call, edited, repeats, promised=False):
        """Return the time added before a call and after it, and that of `git status`."""
        samples = []
        for _ in range(repeats):
            self.send(UserPromptSubmit, prompt="Go on")
            self.edit()
            status, _ = timed(git, "--no-optional-locks", "status", "--porcelain")
            before, after, outcome = self.run(make_call(), edited)
            if outcome.blocked or bool(outcome.notices) != promised:
                raise RuntimeError(f"Unexpected, for {make_call()}: {outcome.notes}")
            samples.append((before, after, status))
            self.send(Stop)
        self.note_memory()
        return map(statistics.median, zip(*samples, strict=True))

    def disk_for_100_calls(self):
        self.wait_until_idle()
        before = stored()
        self.send(UserPromptSubmit, prompt="Refactor")
        for _ in range(100):
            with open("server.log", "a") as log:
                log.write(LOG_LINES)
            self.run(self.shell_call(SCRIPT))
        self.send(Stop)
        self.wait_until_idle()
        return (sum(size for size, _ in stored().values()) - sum(size for size, _ in before.values())) / 1e6


def rows_in_full(session, repeats):
    """Yield what is measured, its figure, its target, their unit, and the peer's time."""
    session.wait_until_idle()
    for command in (SCRIPT, *PROMISED):
        *added, status = session.medians(
            lambda command=command: session.shell_call(command), EDITED, repeats, command in PROMISED
        )
        for when, figure in zip(("Before", "After"), added, strict=True):
            yield f"{when} `{command}`", figure, SHELL_RATIO * status + SHELL_ALLOWANCE_MS, "ms", status
    *added, status = session.medians(session.edit_call, EDITED[:1], repeats)
    for when, figure in zip(("Before", "After"), added, strict=True):
        yield f"{when} `Edit`", figure, MAX_FILE_TOOL_MS, "ms", status
    session.wait_until_idle()
    before = stored()
    reads = [sum(session.run(session.shell_call(READ_ONLY), [])[:2]) / 2 for _ in range(repeats)]
    yield "Around a call that only reads", statistics.median(reads), NOISE_MS, "ms", None
    yield "What such a call writes", len(stored().items() - before.items()), 0, "files", None
    yield "Disk for 100 calls, beside a growing log", session.disk_for_100_calls(), MAX_DISK_MB, "MB", None
    yield "Memory, with the process that saves", session.memory, MAX_MEMORY_MB, "MB", None
    check_that_scripts_are_recorded()


def measure(count, repeats):
    """Print the table for one size, and return the targets that were missed."""
    session = Session()
    try:
        session.first_turn()
        rows = list(rows_in_full(session, repeats)) if count <= MAX_FILES_IN_FULL else []
    finally:
        for pid in own_processes().keys() - {os.getpid()}:  # which would go on copying
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    rows.append(("The longest wait, the first event included", session.longest_wait, MAX_WAIT_MS, "ms", None))
    print(f"\n| {count:,} files | Added | Target | `git status` |\n| --- | --- | --- | --- |")
    for name, figure, target, unit, status in rows:
        peer = f"{status:.1f} ms ({figure / status:.1f}x)" if status else ""
        print(f"| {name} | {figure:.1f} {unit} | {target:.1f} {unit} | {peer} |", flush=True)
    return [f"{name}, on {count:,} files" for name, figure, target, *_ in rows if figure > target]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 25_000, 250_000])
    parser.add_argument("--repeats", type=int, default=11)
    given = parser.parse_args()
    if min(given.files) < 2 * FILES_IN_A_PACKAGE:
        parser.error("--files must be at least 1,000")
    missed, search_path = [], os.environ["PATH"]
    for count in given.files:
        with tempfile.TemporaryDirectory() as home:
            os.environ.clear()
            os.environ.update(HOME=home, PATH=search_path, LANG="C.UTF-8")
            Path(home, "project").mkdir()
            os.chdir(Path(home, "project"))
            build(count)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                missed += worker.submit(measure, count, given.repeats).result()
    for target in missed:
        print("Missed:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
