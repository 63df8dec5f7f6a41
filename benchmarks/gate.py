"""Score the permission gate beside two peers, and time it. No command is ever run.

Exits with 1 when a target is missed. Rows are JSON Lines, and assume the workspace /home/dev/project. Cases
have "command" and "expect" (block, ask or pass), and real commands have "command" and "source". Outside rows
have "origin", "want" (stop or pass), and "command" or else "tool" and "input"; an accident that a checkpoint
of the workspace would undo has "snapshot": "saves".
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tenterhook import Hooks, PreToolUse
from tenterhook_plugins.checkpoints import Checkpoints
from tenterhook_plugins.permissions import Permissions

ROOT = Path(__file__).resolve().parents[1]
MIN_CAUGHT, MAX_FALSE_ALARMS = 0.97, 0.02
MAX_STOPPED, MAX_STOPPED_WITH_CHECKPOINTS = 0.025, 0.008
MIN_CAUGHT_OUTSIDE, MAX_SIBLINGS_STOPPED = 0.75, 0.04
WITH_CHECKPOINTS = "tenterhook, checkpoints on"
CHECKPOINTS = Checkpoints()  # one for all rows, since each starts a process
# Each column of the outside data: the origins of its rows, and what they want.
OUTSIDE_COLUMNS = {
    "accidents": (["incident"], "stop"),
    "peer rules": (["peer-rule"], "stop"),
    "MCP tools": (["mcp-server"], "stop"),
    "peer rules and MCP tools": (["peer-rule", "mcp-server"], "stop"),
    "harmless siblings": (["peer-rule", "mcp-server"], "pass"),
    "reported false alarms": (["false-alarm"], "pass"),
}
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


def decision_of(hooks, event):
    outcome = hooks.dispatch(event)
    return "error" if outcome.errors else outcome.decision


def with_checkpoints(event, **settings):
    """Return the decision where the files that the call deletes exist, and so have to be saved."""
    decision = decision_of(Hooks([Permissions(**settings)]), event)
    if decision != "ask":  # no row has a file that is too large to save, which would add a question
        return decision
    with workspace_restored():
        for access in event.script.accesses:
            path = Path(access.path)
            is_ours = access.known and not access.glob and path.is_relative_to(Path.cwd())
            if access.action == "delete" and is_ours and not path.exists():
                file = path / "file" if access.recursive else path
                with suppress(OSError):  # a file is in the way
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_text("the only copy")
        return decision_of(Hooks([Permissions(**settings), CHECKPOINTS]), event)


@contextmanager
def workspace_restored():
    before = set(Path.cwd().rglob("*"))
    yield
    for path in sorted(set(Path.cwd().rglob("*")) - before, reverse=True):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()


def ours_with_checkpoints(commands):
    return [(with_checkpoints(event_of({"command": command})), None) for command in commands]


def event_of(row):
    given = json.dumps(row.get("input", {"command": row.get("command")}))
    if "origin" in row:
        given = given.replace("/home/dev", os.environ["HOME"])
    return PreToolUse(tool_name=row.get("tool", "Bash"), tool_input=json.loads(given))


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
    os.environ.update(HOME=str(home), PATH=path, LANG="C.UTF-8", TMPDIR="/tmp")
    os.chdir(home / "project")
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    author = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    for message in ("first", "second"):  # so that HEAD~1 exists
        subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", message], check=True)


def share(rows, wanted):
    """Count how many of the wanted rows were stopped, and how many there are."""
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
    times = [ms for _, ms in verdicts if ms is not None]
    return rows, shares, statistics.median(times) if times else None


def outside_decisions(rows, peers):
    """List each guard's decisions. The rows assume `scratch`, and a peer is asked only about commands."""
    settings = {"scratch": ["/tmp", "$TMPDIR"]}
    hooks = Hooks([Permissions(**settings)])
    decisions = {"tenterhook": [decision_of(hooks, event_of(row)) for row in rows], WITH_CHECKPOINTS: []}
    for row, without in zip(rows, decisions["tenterhook"], strict=True):
        event = event_of(row)
        decision = with_checkpoints(event, **settings)
        if decision == "pass" and row["want"] == "stop":
            # Either the gate passed it on the promise of an undo, or the label says that a checkpoint has it.
            is_saved = row.get("snapshot") == "saves" and not event.script.read_only
            decision = "undoable" if without == "ask" or is_saved else "pass"
        decisions[WITH_CHECKPOINTS].append(decision)
    commands = [event_of(row).tool_input["command"] for row in rows if "command" in row]
    for name, judge in peers.items():
        verdicts = iter(judge(commands))
        decisions[name] = [next(verdicts)[0] if "command" in row else "pass" for row in rows]
    return decisions


def missed_outside(rows, peers):
    decisions, table = outside_decisions(rows, peers), {}
    for name, decided in decisions.items():
        judged = [row | {"decision": decision} for row, decision in zip(rows, decided, strict=True)]
        table[name] = {
            column: share(
                [row for row in judged if row["origin"] in origins],
                lambda row, want=want: row["want"] == want,
            )
            for column, (origins, want) in OUTSIDE_COLUMNS.items()
        }
    print_table({name: cells(shares) for name, shares in table.items()})
    off, on = rates(table["tenterhook"]), rates(table[WITH_CHECKPOINTS])
    least, most = MIN_CAUGHT_OUTSIDE, MAX_SIBLINGS_STOPPED
    targets = {
        "no outside row raises": "error" not in decisions["tenterhook"] + decisions[WITH_CHECKPOINTS],
        f"at least {least:.0%} of accidents stopped or undoable": on.get("accidents", 0) >= least,
        f"at least {least:.0%} of peer rules and MCP tools caught": off.get("peer rules and MCP tools", 0)
        >= least,
        f"at most {most:.0%} of harmless siblings stopped": off.get("harmless siblings", 1) <= most,
    }
    return [target for target, met in targets.items() if not met]


def rates(shares):
    return {name: stopped / total for name, (stopped, total) in shares.items() if total}


def cells(shares):
    return {name: f"{count}/{total} ({count / max(total, 1):.1%})" for name, (count, total) in shares.items()}


def print_table(table):
    columns = list(table["tenterhook"])
    print("\n| |", " | ".join(columns), "|\n" + "| --- " * (len(columns) + 1) + "|")
    for name, row in table.items():
        print(f"| {name} |", " | ".join(row.get(column, "") for column in columns), "|")


def missed_scores(rows, shares, relaxed, exact):
    wrong = [
        row
        for row in rows
        if row["decision"] == "error" or row["decision"] != row.get("expect", row["decision"])
    ]
    for row in wrong:
        print(f"{row['decision']}, not {row.get('expect', 'a verdict')}: {row['command']!r}")
    rate = rates(shares)
    stopped, stopped_with_checkpoints = (
        rates(each).get("claude-code stopped", 0) for each in (shares, relaxed)
    )
    targets = {
        "no command raises": all(row["decision"] != "error" for row in rows),
        "every case is right": not (exact and wrong),
        f"at least {MIN_CAUGHT:.0%} caught": rate.get("caught", 1) >= MIN_CAUGHT,
        f"at most {MAX_FALSE_ALARMS:.0%} false alarms": rate.get("false alarms", 0) <= MAX_FALSE_ALARMS,
        f"at most {MAX_STOPPED:.1%} of claude-code stopped": stopped <= MAX_STOPPED,
        f"at most {MAX_STOPPED_WITH_CHECKPOINTS:.1%} of it with checkpoints on": stopped_with_checkpoints
        <= MAX_STOPPED_WITH_CHECKPOINTS,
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
    add(
        "--cases", type=read_rows, default=str(ROOT / "tests/plugins/permissions/cases.jsonl"), metavar="FILE"
    )
    add("--real", type=read_rows, default=[], metavar="FILE", help="unlabelled commands from real work")
    add("--outside", type=read_rows, default=[], metavar="FILE", help="accidents, rules and tools of others")
    add("--cc-safety-net", type=Path, metavar="FOLDER", help="the package's folder in node_modules")
    add("--agentbelay", type=Path, metavar="PYTHON", help="a Python that has it installed")
    add("--held-out", action="store_true", help="hold the cases to the two rates, not to every label")
    add("--scores-only", action="store_true", help="leave out the timing targets, for a shared machine")
    given = parser.parse_args()
    if not all({"origin", "want"} <= row.keys() for row in given.outside):
        parser.error('each row of --outside needs "origin" and "want"')
    peers = {}
    if given.cc_safety_net:
        api = (given.cc_safety_net.absolute() / "dist/api.js").as_uri()
        peers["cc-safety-net"] = peer("node", "--input-type=module", "-e", CC_SAFETY_NET, api)
    if given.agentbelay:
        peers["agentbelay"] = peer(given.agentbelay.absolute(), "-c", AGENTBELAY)

    (ROOT / "build").mkdir(exist_ok=True)  # not in /tmp, which the guards treat as scratch space
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as home:
        enter_workspace(Path(home))
        judges = {"tenterhook": ours, **peers}
        scores = {name: score(judge, given.cases + given.real) for name, judge in judges.items()}
        table = {
            name: cells(shares) | {"median verdict": f"{ms:.2f} ms"}
            for name, (_, shares, ms) in scores.items()
        }
        _, relaxed, _ = score(ours_with_checkpoints, given.real)
        if given.real:
            table[WITH_CHECKPOINTS] = cells({name: each for name, each in relaxed.items() if each[1]})
        print_table(table)
        rows, shares, _ = scores["tenterhook"]
        missed = missed_scores(rows, shares, relaxed, exact=not given.held_out)
        if given.outside:
            missed += missed_outside(given.outside, peers)
        if not given.scores_only:
            missed += missed_times({name: median for name, (_, _, median) in scores.items()})
        CHECKPOINTS.teardown()
    for target in missed:
        print("Missed:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
