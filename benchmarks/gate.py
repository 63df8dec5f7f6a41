"""Score the permission gate beside two peers, and time it. No command is ever run.

Exits with 1 when a target is missed. Rows are JSON Lines: cases have "command" and "expect" (block, ask or
pass), and real commands have "command" and "source". They assume the workspace /home/dev/project.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenterhook import Hooks, PreToolUse
from tenterhook_plugins.permissions import Permissions

ROOT = Path(__file__).resolve().parents[1]
LEAST_CAUGHT, MOST_FALSE_ALARMS, MOST_STOPPED = 0.97, 0.02, 0.03
MEDIAN_MS, MEDIAN_RATIO = 0.5, 2.0  # either will do; the ratio is to agentbelay
GROWTH = 15.0  # for ten times the input; quadratic would be 100
FILES = ("src/app.py", "tests/test_app.py", "README.md", "package.json", ".env")

# Each peer, with its default rules, reads a list of commands and prints a decision and milliseconds for each.
CC_SAFETY_NET = """
import { readFileSync } from "node:fs";
const { checkCommand } = await import(process.argv[1]);
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map((command) => {
  const start = performance.now();
  const { kind } = checkCommand({ command, cwd: process.cwd() });
  return [kind === "allow" ? "pass" : "block", performance.now() - start];
})));
"""
AGENTBELAY = """
import json, os, sys, time
from agentbelay import Guard
guard, verdicts = Guard.from_pack(agent="claude-code", project=os.getcwd()), []
for command in json.load(sys.stdin):
    start = time.perf_counter()
    action = guard.check("Bash", {"command": command}, cwd=os.getcwd()).action
    ms = (time.perf_counter() - start) * 1e3
    verdicts.append([{"allow": "pass", "deny": "block"}.get(action, action), ms])
print(json.dumps(verdicts))
"""


def heredoc(size):
    return "cat > a.txt <<E\n" + "a line of text that names the variable $HOME ...\n" * (size // 49) + "E"


def script(size):
    steps = ("V{0}=a{0}", 'cp "$V{1}" out/{0} > log', "rm -rf build/{0}", "(cd d{0})", "git status")
    return "\n".join(steps[line % len(steps)].format(line, line - 1) for line in range(size))


LARGE = [("a 1 MB heredoc", heredoc, 1_000_000), ("a 2,000-command script", script, 2000)]


def ours(commands, clock=time.perf_counter):
    hooks, verdicts = Hooks([Permissions()]), []
    for command in commands:
        event = PreToolUse(tool_name="Bash", tool_input={"command": command})
        start = clock()
        outcome = hooks.dispatch(event)
        verdicts.append(("error" if outcome.errors else outcome.decision, (clock() - start) * 1e3))
    return verdicts


def peer(*program):
    def judge(commands):
        done = subprocess.run(
            program, input=json.dumps(commands).encode(), stdout=subprocess.PIPE, check=True
        )
        return json.loads(done.stdout)

    return judge


def enter_workspace(home):
    for name in FILES:
        (home / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "project" / name).touch()
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH=path, LANG="C.UTF-8")
    os.chdir(home / "project")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)


def share(rows, wanted):
    """Of the rows that are wanted, how many were stopped, and how many there are."""
    stops = [row["decision"] != "pass" for row in rows if wanted(row)]
    return sum(stops), len(stops)


def score(judge, rows):
    verdicts = judge([row["command"].replace("/home/dev", os.environ["HOME"]) for row in rows])
    rows = [row | {"decision": decision} for row, (decision, _) in zip(rows, verdicts, strict=True)]
    shares = {
        "caught": share(rows, lambda row: row.get("expect") in ("ask", "block")),
        "false alarms": share(rows, lambda row: row.get("expect") == "pass"),
    }
    for source in sorted({row["source"] for row in rows if "expect" not in row}):
        shares[f"{source} stopped"] = share(rows, lambda row, source=source: row.get("source") == source)
    return rows, shares, statistics.median(ms for _, ms in verdicts)


def missed_scores(rows, shares, exact):
    wrong = [
        row
        for row in rows
        if row["decision"] == "error" or row["decision"] != row.get("expect", row["decision"])
    ]
    for row in wrong:
        print(f"{row['decision']}, not {row.get('expect', 'a verdict')}: {row['command']!r}")
    rate = {name: stopped / total for name, (stopped, total) in shares.items() if total}
    targets = {
        "no command raises": all(row["decision"] != "error" for row in rows),
        "every case is right": not (exact and wrong),
        f"at least {LEAST_CAUGHT:.0%} caught": rate.get("caught", 1) >= LEAST_CAUGHT,
        f"at most {MOST_FALSE_ALARMS:.0%} false alarms": rate.get("false alarms", 0) <= MOST_FALSE_ALARMS,
        f"at most {MOST_STOPPED:.0%} of claude-code stopped": rate.get("claude-code stopped", 0)
        <= MOST_STOPPED,
    }
    return [target for target, met in targets.items() if not met]


def missed_times(medians):
    missed = []
    if medians["tenterhook"] > max(MEDIAN_MS, MEDIAN_RATIO * medians.get("agentbelay", 0)):
        missed.append(f"a median of {MEDIAN_MS} ms, or {MEDIAN_RATIO} times agentbelay's")
    for name, make, size in LARGE:
        verdicts = ours([make(size // 10), make(size)] * 5, time.process_time)
        small, large = (min(ms for _, ms in verdicts[first::2]) for first in (0, 1))
        print(f"{name}: {large:.0f} ms, {large / small:.1f}x the time of a tenth of it (target {GROWTH}x)")
        if large / small > GROWTH or any(decision != "pass" for decision, _ in verdicts):
            missed.append(f"{name} passes in linear time")
    return missed


def read_rows(path):
    try:
        return [json.loads(line) for line in Path(path).read_bytes().splitlines() if line.strip()]
    except (OSError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", type=read_rows, default=str(ROOT / "tests/permissions/cases.jsonl"), metavar="FILE")
    add("--real", type=read_rows, default=[], metavar="FILE", help="unlabelled commands from real work")
    add("--cc-safety-net", type=Path, metavar="FOLDER", help="the package's folder in node_modules")
    add("--agentbelay", type=Path, metavar="PYTHON", help="a Python that has it installed")
    add("--held-out", action="store_true", help="hold the cases to the two rates, not to every label")
    add("--scores-only", action="store_true", help="leave out the timing targets, for a shared machine")
    given = parser.parse_args()
    judges = {"tenterhook": ours}
    if given.cc_safety_net:
        api = (given.cc_safety_net.absolute() / "dist/api.js").as_uri()
        judges["cc-safety-net"] = peer("node", "--input-type=module", "-e", CC_SAFETY_NET, api)
    if given.agentbelay:
        judges["agentbelay"] = peer(given.agentbelay.absolute(), "-c", AGENTBELAY)

    (ROOT / "build").mkdir(exist_ok=True)  # not in /tmp, which the guards treat as scratch space
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as home:
        enter_workspace(Path(home))
        scores = {name: score(judge, given.cases + given.real) for name, judge in judges.items()}
        rows, columns, _ = scores["tenterhook"]
        print("| |", " | ".join(columns), "| median verdict |\n" + "| --- " * (len(columns) + 2) + "|")
        for name, (_, shares, median) in scores.items():
            cells = [f"{count}/{total} ({count / max(total, 1):.1%})" for count, total in shares.values()]
            print(f"| {name} |", " | ".join(cells), f"| {median:.2f} ms |")
        missed = missed_scores(rows, columns, exact=not given.held_out)
        if not given.scores_only:
            missed += missed_times({name: median for name, (_, _, median) in scores.items()})
    for target in missed:
        print("Missed:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
