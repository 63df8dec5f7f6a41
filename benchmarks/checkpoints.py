"""What checkpoints add to one event after three edits, beside `git status` in the same repository.

Exits with 1 when a target is missed. The calls are only judged and saved: none of them is run.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenterhook import Hooks, PostToolUse, PreToolUse, Stop, data_dir
from tenterhook_plugins.checkpoints import Checkpoints
from tenterhook_plugins.permissions import Permissions

RATIO, ALLOWANCE_MS = 3, 25
READ_ONLY_MS = 0.5  # the noise of judging a call twice
FILES_IN_A_FOLDER, FILES_TO_DELETE = 20, 500
READ_ONLY, NO_TARGET = "git log --oneline | head", "git clean -fdx"
PROMISED = ("rm -r package0", "git reset --hard", "git clean -fd", NO_TARGET)
CALLS = {
    "a script": ("Bash", {"command": "python tool.py"}),
    "an edit": ("Edit", {"file_path": "package1/part0/module1.py", "old_string": "a", "new_string": "b"}),
    **{command: ("Bash", {"command": command}) for command in (*PROMISED, READ_ONLY)},
}


def git(*arguments):
    subprocess.run(["git", *arguments], check=True, stdout=subprocess.DEVNULL)


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return (time.perf_counter() - start) * 1e3


def build(count):
    """A repository, with one ignored file for every ten that it tracks."""
    for number in range(count + count // 10):
        package, rest = divmod(number, FILES_TO_DELETE)
        top = f"package{package}" if number < count else "output"
        path = Path(top, f"part{rest // FILES_IN_A_FOLDER}", f"module{number % FILES_IN_A_FOLDER}.py")
        path = path if number < count else path.with_stem(f"result{number}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 100)
    Path(".gitignore").write_text("output/\n")
    time.sleep(2)  # git reads files again for as long as they are as young as its index
    git("init", "-q")
    git("add", ".")
    git(
        "-c", "user.name=dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0", "commit", "-qm", "start"
    )


def measure(count, repeats):
    """Print a table for one size, and return the targets that were missed."""
    build(count)
    plain, saving = Hooks([Permissions()]), Hooks([Permissions(), Checkpoints()])
    serial = itertools.count()

    def edit_three():
        for part in range(3):
            Path(f"package1/part{part}/module0.py").write_text(f"VALUE = {next(serial)}\n")

    def added(event, must_pass):
        outcomes = []
        plain.dispatch(event)  # so that neither of the two timed runs meets cold caches
        took = milliseconds(lambda: outcomes.append(saving.dispatch(event)))
        [outcome] = outcomes
        if outcome.blocked or outcome.errors or bool(outcome.notices) != must_pass:
            sys.exit(f"Unexpected, for {event.tool_input}: {outcome.notes}")
        return took - milliseconds(plain.dispatch, event)

    warm_up = {"tool_name": "Bash", "tool_input": {"command": "python tool.py"}}
    first = added(PreToolUse(**warm_up), False)
    added(PostToolUse(**warm_up), False)
    print(f"\n{count:,} files. The first checkpoint took {first / 1e3:.1f} s.\n")
    print("| Call | Before it | After it | `git status` | Target |\n| --- | --- | --- | --- | --- |")
    missed = []
    for name, (tool, given) in CALLS.items():
        samples, stored = [], sorted(Path(data_dir()).rglob("*"))
        for _ in range(repeats):
            call = {"tool_name": tool, "tool_input": given, "tool_use_id": str(next(serial))}
            edit_three()
            status = milliseconds(git, "--no-optional-locks", "status", "--porcelain")
            before = added(PreToolUse(**call), name in PROMISED)
            edit_three()
            samples.append((before, added(PostToolUse(**call), False), status))
            saving.dispatch(Stop())
        before, after, status = map(statistics.median, zip(*samples, strict=True))
        target = READ_ONLY_MS if name == READ_ONLY else RATIO * status + ALLOWANCE_MS
        cells = [f"{ms:.1f} ms ({ms / status:.1f}x)" for ms in (before, after)]
        shown = "none" if name == NO_TARGET else f"{target:.1f} ms"
        print(f"| {name.replace('|', '&#124;')} | {' | '.join(cells)} | {status:.1f} ms | {shown} |")
        if name != NO_TARGET and max(before, after) > target:
            missed.append(f"{name}, on {count:,} files")
        if name == READ_ONLY and sorted(Path(data_dir()).rglob("*")) != stored:
            missed.append("a call that only reads stores nothing")
    return missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[2000, 25000], help="at least 1,000 each")
    parser.add_argument("--repeats", type=int, default=11)
    given = parser.parse_args()
    if min(given.files) < 2 * FILES_TO_DELETE:
        parser.error("--files must be at least 1,000")
    missed, search_path = [], os.environ["PATH"]
    for count in given.files:
        with tempfile.TemporaryDirectory() as home:
            os.environ.clear()
            os.environ.update(HOME=home, PATH=search_path, LANG="C.UTF-8")
            Path(home, "project").mkdir()
            os.chdir(Path(home, "project"))
            missed += measure(count, given.repeats)
    for target in missed:
        print("Missed:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
