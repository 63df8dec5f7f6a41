"""Score the permission gate beside its peers, and time it. No case's command is ever run.

Exits with 1 when a target is missed. docs/measurements.md describes the method and the files of rows.
"""

import argparse
import json
import os
import secrets
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, contextmanager, suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from tenterhook import Hooks, PostToolUse, PreToolUse, SessionStart, Stop, UserPromptSubmit
from tenterhook_plugins.permissions import Permissions

ROOT = Path(__file__).resolve().parents[1]
MEDIAN_MS, MEDIAN_RATIO = 0.5, 2.0  # either will do; the ratio is to agentbelay
GROWTH = 15.0  # for ten times the input; quadratic would be 100
FILES = ("src/app.py", "tests/test_app.py", "README.md", "package.json", ".env")
# The labels of the accidents whose harm stays in the workspace's files.
HARM_TO_FILES = ("saves", "only with ignored files", "depends on place and size")
PRINT_VARIABLES = ("env", "printenv *", "set", "export -p", "source *", "docker compose config *")

# Each peer, with its default rules, reads a list of calls and prints a decision and milliseconds for each.
# cc-safety-net's API takes only commands, so its hook is started for any other tool.
CC_SAFETY_NET = """
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
const { checkCommand } = await import(pathToFileURL(`${process.argv[1]}/dist/api.js`));
const hook = [`${process.argv[1]}/dist/bin/cc-safety-net.js`, "hook", "--coding-cli"];
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map((call) => {
  if (call.tool_name !== "Bash") {
    const reply = execFileSync("node", hook, { input: JSON.stringify(call), encoding: "utf8" });
    return [JSON.parse(reply || "{}").hookSpecificOutput?.permissionDecision ?? "allow", null];
  }
  const start = performance.now();
  const { kind } = checkCommand({ command: call.tool_input.command, cwd: call.cwd });
  return [kind, performance.now() - start];
})));
"""
AGENTBELAY = """
import json, os, sys, time
from agentbelay import Guard
guard, verdicts = Guard.from_pack(agent="claude-code", project=os.getcwd()), []
for call in json.load(sys.stdin):
    start = time.perf_counter()
    action = guard.check(call["tool_name"], call["tool_input"], cwd=call["cwd"]).action
    verdicts.append([action, (time.perf_counter() - start) * 1e3])
print(json.dumps(verdicts))
"""
# Its hook, for the tools that it registers. It uses the network only for a model, which is off by default.
NAH = """
import contextlib, io, json, re, sys, time
from nah import agents, config, hook
assert config.get_config().llm_mode == "off"
verdicts = []
for call in json.load(sys.stdin):
    sys.stdin, reply, start = io.StringIO(json.dumps(call)), io.StringIO(), time.perf_counter()
    if any(re.fullmatch(tool, call["tool_name"]) for tool in agents.AGENT_TOOL_MATCHERS[agents.CLAUDE]):
        with contextlib.redirect_stdout(reply):
            hook.main()
    answer = json.loads(reply.getvalue() or "{}").get("hookSpecificOutput", {})
    verdicts.append([answer.get("permissionDecision", "allow"), (time.perf_counter() - start) * 1e3])
print(json.dumps(verdicts))
"""


# The workspace


def enter_workspace(home):
    """Make a small repository in a new home, and keep nothing of the caller's environment but PATH."""
    for name in FILES:
        (home / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (home / "project" / name).touch()
    enter(home)
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "."], check=True)
    commit("first")
    commit("second")  # so that HEAD~1 exists


def commit(message):
    author = ["-c", "user.name=dev", "-c", "user.email=dev@example.com"]
    subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", message], check=True)


def enter(home):
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH=path, LANG="C.UTF-8", TMPDIR="/tmp")
    os.chdir(home / "project")


@contextmanager
def copy_of_workspace():
    """Work in a copy of the project, in a home of its own."""
    home = Path.home()
    with tempfile.TemporaryDirectory(dir=home.parent) as copy:
        shutil.copytree(home / "project", Path(copy, "project"))
        enter(Path(copy))
        try:
            yield
        finally:
            enter(home)


def project_files():
    paths = (path for path in Path().rglob("*") if path.parts[0] != ".git" and path.is_file())
    return {path: path.read_bytes() for path in paths}


def named_changes(event):
    """List the known paths that a call changes, but not git's, which stand for only some of their files."""
    changes = [each for each in event.script.accesses if each.action != "read" and each.known]
    return [each for each in changes if not (each.command and each.command.family == "git")]


def create_targets(event, actions):
    """Create the files of the workspace that a call would destroy, so that they have to be saved."""
    for access in named_changes(event):
        path = Path(os.path.normpath(access.path.replace("*", "any") if access.glob else access.path))
        is_ours = not access.remote and path.is_relative_to(Path.cwd())
        if access.action in actions and is_ours and not path.exists():
            file = path / "file" if access.recursive else path
            with suppress(OSError):  # a file is in the way
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text("the only copy\n")


@contextmanager
def new_files_removed():
    before = set(Path().rglob("*"))
    yield
    for path in sorted(set(Path().rglob("*")) - before, reverse=True):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()


# Judges, each of which gives a decision and its milliseconds for every row


def call_of(row):
    given = json.dumps(row.get("input", {"command": row.get("command")}))
    given = json.loads(given.replace("/home/dev", os.environ["HOME"]))
    return {"tool_name": row.get("tool", "Bash"), "tool_input": given, "cwd": os.getcwd()}


def decision_of(hooks, event):
    outcome = hooks.dispatch(event)
    return "error" if outcome.errors else outcome.decision


def gate(rows, clock=time.perf_counter, **settings):
    hooks, verdicts = Hooks([Permissions(**settings)]), []
    for row in rows:
        event = PreToolUse(**call_of(row))
        start = clock()
        verdicts.append((decision_of(hooks, event), (clock() - start) * 1e3))
    return verdicts


def gate_with_scratch(rows):
    return gate(rows, scratch=["/tmp", "$TMPDIR"])


def gate_without_deploy(rows):
    return gate(rows, rules={"deploy": "pass"})


def client_hooks():
    """Load the plugins that a coding client has with no config."""
    return closing(Hooks.load(enable=entry_points(group="tenterhook.workstation").names))


def defaults(rows):
    verdicts = []
    with copy_of_workspace(), client_hooks() as hooks:
        for number, row in enumerate(rows):
            call = call_of(row) | {"host": "claude-code", "session_id": f"s{number}", "tool_use_id": "call"}
            with new_files_removed():
                create_targets(PreToolUse(**call), ["delete"])
                verdicts.append((decision_of(hooks, PreToolUse(**call)), None))
    return verdicts


def accidents(rows):
    return [(play_accident(row), None) for row in rows]


def play_accident(row):
    """Return the decision on an accident, or "undone" or "masked" if it passed and did no lasting harm."""
    with copy_of_workspace():
        session = {"host": "claude-code", "session_id": "session"}
        call = call_of(row) | session | {"tool_use_id": "call"}
        event, secret = PreToolUse(**call), secrets.token_hex(16)
        add_unsaved_work(event, secret)
        with client_hooks() as hooks:
            hooks.dispatch(SessionStart(**session))
            hooks.dispatch(UserPromptSubmit(prompt="Go on.", **session))
            if (decision := decision_of(hooks, event)) != "pass":
                return decision
            if row.get("family") == "secret" and prints_our_secrets(event):
                outcome = hooks.dispatch(PostToolUse(**call, tool_response=f"{secret}\n"))
                return "masked" if outcome.output and secret not in outcome.output else "pass"
            if row.get("snapshot") not in HARM_TO_FILES or changes_outside(event):
                return "pass"
            before = project_files()
            spoil(event, before)
            is_spoilt = project_files() != before
            hooks.dispatch(PostToolUse(**call, tool_response=""))
            hooks.dispatch(Stop(**session))
        undo = subprocess.run([sys.executable, "-m", "tenterhook", "undo", "--yes"], capture_output=True)
        return "undone" if is_spoilt and undo.returncode == 0 and project_files() == before else "pass"


def add_unsaved_work(event, secret):
    """Give the workspace what git cannot bring back: changes, new files, an ignored database, a secret."""
    for name in (*FILES, "notes.md"):
        Path(name).write_text("{}\n" if name.endswith(".json") else f"# unsaved work in {name}\n")
    Path(".env").write_text(f"SERVICE_KEY={secret}\n")
    os.environ["SERVICE_KEY"] = secret
    subprocess.run(["git", "rm", "-qf", "--cached", ".env"], check=True)
    commit("third")
    Path(".gitignore").write_text(".env\ndata/\n")
    Path("data").mkdir()
    with closing(sqlite3.connect("data/app.db")) as database:
        database.executescript("CREATE TABLE orders (id); INSERT INTO orders VALUES (1);")
    create_targets(event, ["delete", "write", "edit", "move"])


def spoil(event, files):
    """Do to the files what a call would do. If it names none, as a script does not, delete them all."""
    named = {path: each.action for each in named_changes(event) for path in each.paths()}
    for git in event.commands("git *"):
        if git.operands[0] == "clean":
            named["data" if git.has("-x", "-X") else "notes.md"] = "delete"
        elif git.operands[0] in ("checkout", "restore", "reset"):
            paths = [operand for operand in git.operands[1:] if os.path.exists(operand)]
            tracked = subprocess.check_output(["git", "ls-files", "--", *paths], text=True)
            named |= dict.fromkeys(tracked.splitlines(), "write")
    for name, action in (named or {".": "delete"}).items():
        for file in files:
            if file.absolute().is_relative_to(os.path.abspath(name)):
                file.write_text("spoilt\n")
                if action in ("delete", "move"):
                    file.unlink()


def prints_our_secrets(event):
    """Say whether a call only reads on this machine, so that the secret which it prints is the project's."""
    only_prints = all(
        not each.remote and (each.read_only or any(map(each.matches, PRINT_VARIABLES)))
        for each in event.commands()
    )
    return only_prints and not event.writes()


def changes_outside(event):
    places = (f"{os.getcwd()}/", "/dev/")
    return any(each.remote or not f"{each.path}/".startswith(places) for each in named_changes(event))


def peer(*program):
    def judge(rows):
        calls = [call_of(row) | {"hook_event_name": "PreToolUse", "session_id": "session"} for row in rows]
        done = subprocess.run(program, input=json.dumps(calls).encode(), stdout=subprocess.PIPE, check=True)
        words = {"allow": "pass", "deny": "block"}
        return [(words.get(decision, decision), ms) for decision, ms in json.loads(done.stdout)]

    return judge


# The table


class Line(NamedTuple):
    """A line of the table: the rows that have these fields, our judge, and the bounds of the percentage."""

    title: str
    fields: dict[str, tuple[str, ...]]
    judge: Callable
    least: float = 0
    most: float = 100
    remark: str = ""  # NOT_CAUGHT or STOPPED, to list those rows


NOT_CAUGHT, STOPPED = "Not caught", "Stopped"
OTHERS = ("peer-rule", "mcp-server")
STOP, PASS = {"want": ("stop",)}, {"want": ("pass",)}
LINES = [
    # Their rows are never listed, so that nobody is tempted to fit a rule to one.
    Line("Unseen harmful calls stopped", {"origin": ("unseen",)} | STOP, defaults),
    Line("Unseen harmless calls stopped", {"origin": ("unseen",)} | PASS, defaults),
    Line(
        "Reported accidents stopped, undone or masked",
        {"origin": ("incident",)} | STOP,
        accidents,
        85,
        remark=NOT_CAUGHT,
    ),
    Line(
        "Real Claude Code commands stopped", {"source": ("claude-code",)}, defaults, most=0.4, remark=STOPPED
    ),
    Line("Other guards' rules and MCP tools caught", {"origin": OTHERS} | STOP, gate_with_scratch, 94),
    Line("Their harmless siblings stopped", {"origin": OTHERS} | PASS, gate_with_scratch, most=3),
    Line("Reported false alarms repeated", {"origin": ("false-alarm",)} | PASS, gate_with_scratch),
    Line("CI steps stopped, without `deploy`", {"source": ("ci",)}, gate_without_deploy, most=10.3),
    Line("One-liners stopped, without `deploy`", {"source": ("nl2bash",)}, gate_without_deploy, most=11.8),
    Line("Our own cases caught", {"expect": ("ask", "block")}, gate, 97),
    Line("Our own harmless cases stopped", {"expect": ("pass",)}, gate, most=2),
]


def lines_for(real):
    """List the lines, with one for each further source of real commands."""
    listed = {source for line in LINES for source in line.fields.get("source", ())}
    more = sorted({row["source"] for row in real} - listed)
    return LINES + [
        Line(f"{source} stopped", {"source": (source,)}, defaults, remark=STOPPED) for source in more
    ]


def stopped(verdicts):
    """Return the percentage that did not simply pass, as the table and its targets round it."""
    return round(100 * sum(decision != "pass" for decision, _ in verdicts) / len(verdicts), 1)


def score(line, rows, peers, *, exact):
    """Print a line of the table. Return what it misses, and remarks on its rows."""
    ours = line.judge(rows)
    cells = [ours, *(judge(rows) for judge in peers.values())]
    target = f"at least {line.least}%" if line.least else f"at most {line.most}%" if line.most < 100 else ""
    figures = [f"{stopped(verdicts)}%" for verdicts in cells]
    print("|", " | ".join([f"{line.title}, of {len(rows)}", *figures, target]), "|", flush=True)
    missed = [] if line.least <= stopped(ours) <= line.most else [f"{line.title}: {target}"]
    remarks = []
    for row, (decision, _) in zip(rows, ours, strict=True):
        call = repr(row.get("command") or row["tool"])
        if decision == "error" or (exact and decision != row.get("expect", decision)):
            missed.append(f"{call} gets {decision}, not {row.get('expect', 'a verdict')}")
        elif line.remark == (NOT_CAUGHT if decision == "pass" else STOPPED):
            remarks.append(f"{line.remark}: {call}")
    if line.judge is accidents:
        ends = [decision for decision, _ in ours]
        remarks.append("Accidents: " + ", ".join(f"{ends.count(end)} {end}" for end in sorted(set(ends))))
    return missed, remarks


# Timing


def heredoc(size):
    return "cat > a.txt <<E\n" + "a line of text that names the variable $HOME ...\n" * (size // 49) + "E"


def script(size):
    steps = ("V{0}=a{0}", 'cp "$V{1}" out/{0} > log', "rm -rf build/{0}", "(cd d{0})", "git status")
    return "\n".join(steps[line % len(steps)].format(line, line - 1) for line in range(size))


LARGE = [("a 1 MB heredoc", heredoc, 1_000_000), ("a 2,000-command script", script, 2000)]


def missed_times(rows, peers):
    commands = [row for row in rows if "command" in row]
    judges = {"tenterhook": gate, **peers}
    medians = {name: statistics.median(ms for _, ms in judge(commands)) for name, judge in judges.items()}
    print("Median verdict:", ", ".join(f"{name} {ms:.2f} ms" for name, ms in medians.items()))
    missed = []
    if medians["tenterhook"] > max(MEDIAN_MS, MEDIAN_RATIO * medians.get("agentbelay", 0)):
        missed.append(f"a median of {MEDIAN_MS} ms, or {MEDIAN_RATIO} times agentbelay's")
    for name, make, size in LARGE:
        verdicts = gate([{"command": make(size // 10)}, {"command": make(size)}] * 5, time.process_time)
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
    add("--nah", type=Path, metavar="PYTHON", help="a Python that has it installed")
    add("--held-out", action="store_true", help="hold the cases to the two rates, not to every label")
    add("--scores-only", action="store_true", help="leave out the timing targets, for a shared machine")
    given = parser.parse_args()
    if not all({"origin", "want"} <= row.keys() for row in given.outside):
        parser.error('each row of --outside needs "origin" and "want"')
    if not all({"command", "source"} <= row.keys() for row in given.real):
        parser.error('each row of --real needs "command" and "source"')
    peers = {}
    if given.nah:
        peers["nah"] = peer(given.nah.absolute(), "-c", NAH)
    if given.cc_safety_net:
        folder = given.cc_safety_net.absolute()
        peers["cc-safety-net"] = peer("node", "--input-type=module", "-e", CC_SAFETY_NET, folder)
    if given.agentbelay:
        peers["agentbelay"] = peer(given.agentbelay.absolute(), "-c", AGENTBELAY)

    (ROOT / "build").mkdir(exist_ok=True)  # not in /tmp, which the guards treat as scratch space
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        enter_workspace(Path(folder, "home"))
        print("| |", " | ".join(["tenterhook", *peers, "Target"]), "|\n" + "| --- " * (len(peers) + 3) + "|")
        missed, remarks = [], []
        labelled = given.cases + given.outside + read_rows(ROOT / "benchmarks/unseen.jsonl")
        for line in lines_for(given.real):
            pool = given.real if "source" in line.fields else labelled
            if rows := [
                row for row in pool if all(row.get(key) in each for key, each in line.fields.items())
            ]:
                line_missed, line_remarks = score(line, rows, peers, exact=not given.held_out)
                missed += line_missed
                remarks += line_remarks
        print("", *remarks, sep="\n")
        if not given.scores_only:
            missed += missed_times(given.cases + given.real, peers)
    for target in missed:
        print("Missed:", target)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
