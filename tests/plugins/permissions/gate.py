"""Ask the gate about a call. Nothing here runs a command."""

import json
import re
from functools import lru_cache
from pathlib import Path

from tenterhook import Hooks, PreToolUse
from tenterhook_plugins.permissions import Permissions

HERE = Path(__file__).parent
BLOCKING = {"privilege", "power", "disk", "wipe", "deny", "limit", "malformed"}


@lru_cache(maxsize=2)
def gate(home, settings):
    """Kept within a test, which has a home of its own, since building it costs more than a verdict."""
    return Hooks([Permissions(**json.loads(settings))])


def dispatch(tool, arguments, event=None, **settings):
    call = PreToolUse(tool_name=tool, tool_input=arguments, **event or {})
    outcome = gate(Path.home(), json.dumps(settings)).dispatch(call)
    assert not outcome.errors
    return outcome


def rule_of(outcome):
    """The first rule named, or "pass"."""
    return "pass" if outcome.decision == "pass" else re.search(r"\[([a-z-]+)\] `", outcome.reason)[1]


def bash(command, **settings):
    return dispatch("Bash", {"command": command.replace("/home/dev", str(Path.home()))}, **settings)


def labelled_cases():
    """(command, rule or "pass") for every case in this folder."""
    rows = map(json.loads, (HERE / "cases.jsonl").read_text(encoding="utf-8").splitlines())
    cases = [(row["command"], "pass" if row["expect"] == "pass" else row["class"]) for row in rows]
    for line in (HERE / "spellings.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("## "):
            rule = line.split()[1].rstrip(":")
        elif line and not line.startswith("# "):
            cases.append((line.replace("⏎", "\n"), rule))
    return cases
