"""What `redact` shows and masks, how fast it is, and how its time grows on awkward text.

    python benchmarks/redact.py [--cases FILE] [--scores-only] [--show] [FOLDER...]

FILE has a variable on each line: {"name": ..., "value": ..., "secret": true}. In a value, {H32} stands for 32
random hex digits, and {B32} for as many letters and digits. Each is put in a `.env` and printed bare.

A FOLDER is a git checkout, or else is copied into one. Each tracked text file is read through `redact`, and
any change counts against it, even to a test key that looks like the real thing. `--show` lists the changes.
"""

import argparse
import json
import os
import random
import re
import shutil
import string
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from tenterhook import Hooks, PostToolUse
from tenterhook_plugins._masking import KnownValues, find_secrets, mask
from tenterhook_plugins.redact import Redact

WRONG_TARGET, CHANGED_TARGET = 0.05, 0.001
SPEED_TARGET = 5.0  # MB a second
GROWTH_TARGET = 20.0  # for ten times the text; quadratic would be 100
LARGEST_FILE = 2_000_000
ALPHABETS = {"H": "0123456789abcdef", "B": string.ascii_letters + string.digits}
RANDOM = random.Random(0)


def filled(template):
    return re.sub(
        r"\{([HB])(\d+)\}", lambda m: "".join(RANDOM.choices(ALPHABETS[m[1]], k=int(m[2]))), template
    )


VALUES = [filled(each) for each in ["{H32}", "{B40}", "sk-proj-{B120}", "{B20}+{B22}="] * 5]
VALUES += [f"plain words & number {number}" for number in range(5)]
BEGIN, END = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))
# Each is a start, and a piece that is repeated after it.
AWKWARD = [
    *(("", piece) for piece in ("a", " ", "\\", '"', "\n", "İ", "[REDACTED:", "[REDACTED:jwt] ghp_")),
    *(
        ("", piece)
        for piece in ("sk-", " sk-ant-", "ghp_", "-eyJ", "eyJaaaaaaaaa-", "eyJaaaaaaaaa.", "-AIza")
    ),
    *(("", piece) for piece in ("AKIA", "SG.", "hvs.", "ya29..", "xoxb-", "\\nsk-", "%3Dsk-", "glpat-.")),
    *(("@", piece) for piece in ("://", "://a:", "a://b:c", "://a:@")),
    *(("@://a:", piece) for piece in ("a", ":", "a@")),
    *(("", piece) for piece in ("password", "password=", "password: ", '"password":"', "token=(", "key='")),
    *(
        ("", piece)
        for piece in ('password=\\"', "password:\n", "PASSWORD=$", "&token=", "secret={", "auth=a.")
    ),
    *(("password=", piece) for piece in (" ", "\\", "{", "a_", "x", "$(", "pass")),
    *(('"password": "', piece) for piece in ("\\", '\\"', "{", "<", "a")),
    *(("curl ", piece) for piece in (" -u ", " -u a:", " -u")),
    *(("", piece) for piece in (BEGIN, END, BEGIN + "\nA", "-----BEGIN PRIVATE KEY", f"{'a ' * 999}{END}")),
    *((BEGIN, piece) for piece in ("A", "A\n", "\\", "\\n", " ")),
    *(
        ("", piece)
        for piece in ("<password>", "define('PASSWORD','", "PASSWORD '", " pat", "ABSK", "A_KEY=aB3")
    ),
    *(("", piece) for piece in (VALUES[0], VALUES[1][:11], VALUES[2][:60], " ".join(VALUES[1]), VALUES[-1])),
]


def read(hooks, text, project):
    outcome = hooks.dispatch(PostToolUse(tool_name="Read", output=text, cwd=project, dry_run=True))
    assert not outcome.errors, outcome.errors
    return outcome


def score_cases(path):
    """A secret counts as shown if eight of its random characters in a row are, or else all of it."""
    wrong = {True: [], False: []}
    cases = [
        json.loads(line) for line in Path(path).read_text(encoding="utf-8-sig").splitlines() if line.strip()
    ]
    for case in cases:
        parts = [(part, filled(part)) for part in re.split(r"(\{[HB]\d+\})", case["value"])]
        value = "".join(text for _, text in parts)
        with tempfile.TemporaryDirectory() as project:
            Path(project, ".env").write_text(f"{case['name']}={value}\n", encoding="utf-8")
            output = read(Hooks([Redact]), value, project).output
        pieces = [text[at : at + 8] for part, text in parts if text != part for at in range(len(text) - 7)]
        if any(piece in output for piece in pieces or [value]) if case["secret"] else output != value:
            wrong[case["secret"]].append(case["name"])
    is_met = True
    for secret, what in ((True, "secrets shown"), (False, "plain values masked")):
        total = sum(case["secret"] == secret for case in cases)
        print(f"{what}: {len(wrong[secret])} of {total} (target {WRONG_TARGET:.0%})", *wrong[secret])
        is_met &= len(wrong[secret]) <= WRONG_TARGET * total
    return is_met


def tracked_texts(folder, scratch):
    if not Path(folder, ".git").exists():
        folder = shutil.copytree(folder, f"{scratch}/copy", symlinks=True)
        commit = "git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm all"
        subprocess.run(
            f"git init -q && git add -A 2>/dev/null && {commit}", shell=True, cwd=folder, check=True
        )
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=folder).split(b"\0"):
        path = Path(folder, os.fsdecode(name))
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= LARGEST_FILE:
            data = path.read_bytes()
            if b"\0" not in data:
                yield folder, os.fsdecode(name), data.decode(errors="replace")


def survey(folders, show):
    changed = total = 0
    for folder in folders:
        hooks, before = Hooks([Redact]), (changed, total)
        with tempfile.TemporaryDirectory() as scratch:
            for project, name, text in tracked_texts(folder, scratch):
                outcome = read(hooks, text, project)
                changed, total = changed + (outcome.output != text), total + 1
                if show and outcome.output != text:
                    print(f"  {name}: {outcome.notices[0].rpartition(': ')[2]:.100}")
        print(f"{folder}: {changed - before[0]:,} of {total - before[1]:,} files")
    print(f"files that change: {changed:,} of {total:,}, {changed / total:.2%} (target {CHANGED_TARGET:.1%})")
    return changed <= CHANGED_TARGET * total


def seconds_for(function):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=3))


def measure_speed():
    """Mask the standard library's source, with a known value in every hundred lines."""
    with tempfile.TemporaryDirectory() as project:
        known = KnownValues(project)
    known.learn(".env", "\n".join(f"N{number}_SECRET={value}" for number, value in enumerate(VALUES)))

    def masking(text):
        return seconds_for(lambda: mask(text, find_secrets(text, (), known)))

    sources = sorted(Path(os.__file__).parent.glob("*.py"))
    lines = (
        "".join(path.read_text(encoding="utf-8") for path in sources)
        .encode("ascii", "replace")
        .decode()
        .split("\n")
    )
    lines[::100] = RANDOM.choices(VALUES, k=len(lines[::100]))
    text = "\n".join(lines)
    ours, yardstick = masking(text), seconds_for(lambda: re.findall(r"\w+", text))
    speed = len(text) / 1e6 / ours
    print(f"with {len(VALUES)} known values: {speed:.1f} MB/s (target {SPEED_TARGET})")
    print(f"  {ours / yardstick:.1f}x the time of a regex that finds every word")

    results = [
        (*(masking(start + piece * (size // len(piece))) for size in (500_000, 50_000)), (start, piece))
        for start, piece in AWKWARD
    ]
    growth, case = max((large / small, case) for large, small, case in results)
    print(
        f"ten times the text, worst of {len(AWKWARD)} kinds: {growth:.1f}x the time (target {GROWTH_TARGET}x)"
    )
    print(f"  for {case!r:.80}")
    slowest, _, case = max(results)
    print(f"slowest: {slowest * 2:.2f} s per MB, for {case!r:.80}")
    return speed >= SPEED_TARGET and growth <= GROWTH_TARGET


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="*", help="repositories or source trees that hold no real secret")
    parser.add_argument("--cases", help="labelled variables, as JSON lines")
    parser.add_argument("--scores-only", action="store_true", help="time nothing")
    parser.add_argument("--show", action="store_true", help="list every file that changes")
    arguments = parser.parse_args()
    met = [
        not arguments.cases or score_cases(arguments.cases),
        not arguments.folders or survey(arguments.folders, arguments.show),
        arguments.scores_only or measure_speed(),
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
