"""Every command and redirection that shfmt finds, the gate finds too, or it asks.

GATE_COMMANDS may name more JSON Lines files, separated as in PATH, with a "command" in each row.
No script is ever run.
"""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tenterhook.shell._trace import trace
from tests.plugins.permissions.gate import labelled_cases

pytestmark = pytest.mark.timeout(900)

COMBINATIONS = 3000
MAX_UNREAD = 0.01  # or a gate that asked about everything would pass
SHAPES = [
    *(f"A{joint}B" for joint in ("\n", "; ", " && ", " || ", " | ", " |& ", " & ", " &&\n", " \\\n  && ")),
    "a | b | c\nA && B",
    "echo a\n\\rm -r\\\nf $A1/$B1/$C1\nA",
    "A >/dev/null --force\nB",
    "A # it's\nB",
    "! A\nB",
    "! { A\n} && B",
    "time { A\n} 2>&1 | B",
    "(A\n) > out; B",
    "x=$(A\n) B",
    'echo "$(A\n)" $(B\n)',
    "echo `a` `b` ${v:-`c`}; A",
    "echo ${v:-$(A\n)}; B",
    "diff <(A\n) >(B\n)",
    "[[ -n $(A\n) ]] && B",
    "(( $(A\n) > 1 )) || B",
    "if A\nthen B\nelif c; then d; else A\nfi",
    "while A\ndo B\ndone < list",
    "for f in $(A\n); do B\ndone",
    "case $(A\n) in a|b) B\n;; (*) c ;; esac",
    "f() { A\n}; B",
    "function f { A\n}\nf | B",
    "cat <<END\n  $(A\n) `c`\nEND\nB",
    "cat <<'END' | A\n$(c)\nEND\nB",
    "python - <<'END' 2>&1 | tail -5\nprint(1)\nEND\nA",
    "cat > a <<'END'; A\nit's\nEND\nB",
    "cat > a <<< hi; A",
    "cat <<END <<-MORE\na\nEND\n\t$(A\n)\n\tMORE\nB",
]


def own_commands():
    return [command for command, _ in labelled_cases()]


def more_commands():
    paths = filter(None, os.environ.get("GATE_COMMANDS", "").split(os.pathsep))
    lines = [line for path in paths for line in Path(path).read_bytes().splitlines() if line.strip()]
    return [json.loads(line)["command"] for line in lines]


def combinations():
    chance, commands = random.Random(0), own_commands() + more_commands()

    def script(depth):
        if depth == 0:
            return chance.choice(commands)
        parts = {name: script(chance.randrange(depth)) for name in "AB"}
        return re.sub(r"\b[AB]\b", lambda name: parts[name[0]], chance.choice(SHAPES))

    return [script(chance.randint(1, 3)) for _ in range(COMBINATIONS)]


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from nodes(child)


def plain(text):
    """Without what backticks and `<<-` take out of a word's source."""
    return re.sub(r"\\\n|[\\\t]", "", text)


def by_shfmt(script):
    """The source of each simple command's words and of each redirection's file, or None for bad syntax."""
    source = script.encode()
    result = subprocess.run(["shfmt", "-ln", "bash", "--to-json"], input=source, capture_output=True)
    if result.returncode:
        return None

    def text(node):
        return plain(source[node["Pos"]["Offset"] : node["End"]["Offset"]].decode())

    commands, files = [], []
    for node in nodes(json.loads(result.stdout)):
        if node.get("Type") == "CallExpr" and node.get("Args"):
            commands.append(" ".join(map(text, (node.get("Assigns") or []) + node["Args"])))
        for redirect in node.get("Redirs") or ():
            if not re.match(r"(\d*|\{\w+\})(<<|[<>]&)", text(redirect)):
                files.append(text(redirect["Word"]))
    return commands, files


def missed(traced, commands, files):
    calls = [plain(call.source) for call in traced.calls]
    # To shfmt `time` is a keyword, and to the gate a wrapper.
    calls += [re.sub("^time (-p )?", "", plain(call.source)) for call in traced.calls if call.wrapper]
    opened = {plain(opening.redirect.source).partition(" ")[2] for opening in traced.openings}
    return [
        command
        for command in commands
        if not any(re.match(re.escape(command) + r"(\Z| [\d&]*[<>])", call) for call in calls)
    ] + [file for file in files if file not in opened]


@pytest.mark.parametrize(
    "scripts", [lambda: own_commands() + more_commands(), combinations], ids=["as written", "combined"]
)
def test_the_gate_misses_no_command(scripts):
    assert shutil.which("shfmt"), "shfmt is not on PATH. Debian, conda-forge and Homebrew have it."
    scripts = set(scripts())
    valid = {script: found for script in scripts if (found := by_shfmt(script))}
    traced = {script: trace(script, cwd="/project", home="/home/dev") for script in valid}
    unread = [script for script in valid if traced[script].problems]
    misses = {script: missed(traced[script], *valid[script]) for script in valid.keys() - set(unread)}
    count = sum(len(commands) for commands, _ in valid.values())
    print(f"{len(valid)} valid scripts, {count} commands, {len(unread)} scripts unread")
    assert not {script: lost for script, lost in misses.items() if lost}
    assert len(valid) > len(scripts) / 2
    assert len(unread) <= MAX_UNREAD * len(valid), unread


def test_the_comparison_notices_a_miss():
    found = by_shfmt("ls -l > out; rm a")
    assert missed(trace("ls -l rm a", cwd="/", home="/"), *found) == ["ls -l", "rm a", "out"]
