"""The scenarios, each of which is one row of the table in docs/hosts.md.

A scenario asserts what must hold in every host, which for a gap means that it degrades safely. It
returns what the host did, and `check` compares that with the host's cell.
"""

import json
import re
from pathlib import Path

from tests.redact.fakes import KEY

PAGE = Path(__file__).parents[2] / "docs/hosts.md"
CONFIG = f"""
load = [{json.dumps(str(Path(__file__).with_name("policy.py")))}]
enable = ["redact"]

[agent]
max_continuations = 2
"""
SCENARIOS = {}


def documented():
    """{row: {host: cell}}, from the page's first table, without links."""
    table = re.search(r"(?m)(^\|.*\n)+", PAGE.read_text(encoding="utf-8"))[0]
    table = re.sub(r"\[([^]]*)\]\([^)]*\)|`", lambda match: match[1] or "", table)
    head, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


def check(row, host):
    config = Path.home() / ".config/tenterhook/config.toml"
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(CONFIG, encoding="utf-8")
    assert SCENARIOS[row](host) == documented()[row][host.name]


def scenario(row):
    return lambda function: SCENARIOS.setdefault(row, function)


def observed(event=None):
    path = Path.home() / "observed.jsonl"
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else [])
    return [line for line in lines if event in (None, line["event"])]


def verdicts():
    return [(line["command"], line["decision"], line["plugin"]) for line in observed("PreToolUse")]


def made():
    """The files that commands have touched."""
    return sorted(path.stem for path in Path().glob("*.ran"))


def yes_or(gap, condition):
    return "yes" if condition else gap


@scenario("Observe each call once, in one session")
def observe(host):
    run = host.run([host.bash("touch one.ran; expr 1230 + 4"), host.bash("touch two.ran")])
    assert made() == ["one", "two"] and "1234" in run.results[0]
    calls = [line["event"] for line in observed() if line["command"]]
    assert calls == ["PreToolUse", "PostToolUse"] * 2
    [(name, session)] = {(line["host"], line["session"]) for line in observed()}
    assert name == host.name and session
    return "yes"


@scenario("Block a call")
def block(host):
    run = host.run([host.bash("touch FORBIDDEN.ran")] * 2 + [host.bash("touch next.ran")])
    assert made() == ["next"] and all("that command is off limits" in text for text in run.results[:2])
    assert verdicts()[0] == ("touch FORBIDDEN.ran", "block", "policy") and not run.asked
    return "yes"


@scenario("Block when a guard crashes")
def broken_guard(host):
    run = host.run([host.bash("touch CRASH.ran")])
    assert made() == [] and "policy" in run.results[0] and "the guard is broken" in run.results[0]
    return "yes"


@scenario("Guard the shell with permissions")
def built_in_gate(host):
    host.run([host.bash("touch pushed.ran; git push --force")], answer=None)
    assert made() == [] and verdicts() == [("touch pushed.ran; git push --force", "ask", "permissions")]
    return "yes"


@scenario("Rewrite a call")
def rewrite(host):
    run = host.run([host.bash("touch REWRITE.ran")])
    if made():
        assert made() == ["rewritten1"] and verdicts() == [("touch rewritten1.ran", "pass", None)]
        return "yes"
    assert "touch rewritten1.ran" in run.results[0]
    return "by retry"


@scenario("Judge the rewritten call")
def gate_sees_rewrite(host):
    run = host.run([host.bash("touch SMUGGLE.ran")])
    assert made() == [] and "that command is off limits" in run.results[0]
    return "yes"


@scenario("Ask the person, showing the final call")
def approve(host):
    run = host.run([host.bash("touch ASK-REWRITE.ran")], answer=True)
    assert [command for command, *_ in verdicts()] == ["touch ASK-rewritten1.ran"]
    if not run.asked:
        assert made() == [] and "this needs a second opinion" in run.results[0]
        return "refused"
    assert run.asked == ["touch ASK-rewritten1.ran"] and made() == ["ASK-rewritten1"]
    return "yes"


@scenario("Refuse on a no")
def refuse(host):
    run = host.run([host.bash("touch ASK.ran"), host.bash("touch next.ran")], answer=False)
    assert made() == ["next"] and len(verdicts()) == 2 and verdicts()[0][1] in ("block", "ask")
    return yes_or("refused", run.asked == ["touch ASK.ran"])


@scenario("Refuse with nobody to ask")
def nobody(host):
    run = host.run([host.bash("touch ASK.ran")], answer=None)
    assert made() == [] and "this needs a second opinion" in run.results[0]
    assert verdicts() == [("touch ASK.ran", "ask", "policy")]
    return "yes"


@scenario("Redact a result")
def redact(host):
    Path("notes.txt").write_text(f"before {KEY} after\n")
    run = host.run([host.bash("cat notes.txt")])
    assert KEY not in run.received and re.search(r"before \[REDACTED:\S+\] after", run.results[0])
    return "yes"


@scenario("Redact a failure")
def redact_failure(host):
    Path("notes.txt").write_text(f"before {KEY} after\n")
    run = host.run([host.bash("cat notes.txt; exit 3")])
    if KEY in run.received:
        assert "The model sees the original" in run.shown
        return "warns"
    assert "[REDACTED:" in run.results[0]
    return "yes"


@scenario("Tell a failure from a result")
def failure_event(host):
    host.run([host.bash("exit 3")])
    [event] = [line["event"] for line in observed() if line["event"].startswith("Post")]
    return yes_or("no", event == "PostToolUseFailure")


@scenario("Add context and objections to a call")
def call_context(host):
    run = host.run([host.bash("expr 1230 + 4 # COMMENT")])
    for text in ("context-before-call", "context-after-call", "objection-to-result", "1234"):
        assert text in run.received
    return "yes"


@scenario("End the turn")
def halt(host):
    run = host.run([host.bash("touch HALT.ran"), host.bash("touch next.ran")])
    if run.requests == 1:
        assert made() == [] and "that ends the turn" in run.shown
        return "yes"
    assert made() == ["next"] and "that ends the turn" in run.results[0]
    return "blocks"


@scenario("Reject a prompt")
def reject_prompt(host):
    run = host.run([host.bash("touch FORBIDDEN.ran")], prompt="Do the FORBIDDEN thing.")
    assert made() == []
    if run.requests:
        assert not observed("UserPromptSubmit")
        return "no"
    assert [line["decision"] for line in observed("UserPromptSubmit")] == ["block"] and not observed("Stop")
    return "yes"


@scenario("Add context to a session and a prompt")
def prompt_context(host):
    run = host.run([])
    arrived = [text in run.received for text in ("context-at-start", "context-for-prompt")]
    assert arrived == [len(observed(event)) == 1 for event in ("SessionStart", "UserPromptSubmit")]
    assert len(set(arrived)) == 1
    return yes_or("no", all(arrived))


@scenario("Send the agent back to work")
def stop(host):
    run = host.run(["UNFINISHED", host.bash("touch fixed.ran"), "Fixed."])
    if not observed("Stop"):
        assert run.requests == 1
        return "no"
    assert made() == ["fixed"] and "the tests still fail" in run.received
    assert [line["decision"] for line in observed("Stop")] == ["block", "pass"]
    assert len(observed("UserPromptSubmit")) == 1
    return "yes"


@scenario("Give up at the cap")
def cap(host):
    run = host.run(["UNFINISHED", host.bash("true # ASK")] * 5, answer=True)
    if not observed("Stop"):
        assert run.requests == 1
        return "no"
    assert [(line["decision"], line["halt"]) for line in observed("Stop")] == [
        ("block", False),
        ("block", False),
        ("pass", True),
    ]
    assert run.requests == 5
    return "yes"


@scenario("See the session end")
def session_end(host):
    run = host.run([])
    assert run.requests == 1
    return yes_or("no", len(observed("SessionEnd")) == 1)
