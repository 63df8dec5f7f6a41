"""Scenarios about one tool call."""

import re
from pathlib import Path

from tenterhook.testing.conformance._scenario import Host, made, observed, scenario, verdicts, yes_or

KEY = "ghp_" + "q7Zk2Lm9Xw4R" * 3  # in parts, so that no scanner takes it for a real one


@scenario("Observe each call once, in one session")
def observe(host: Host) -> str:
    run = host.run([host.bash("touch one.ran; expr 1230 + 4"), host.bash("touch two.ran")])
    assert made() == ["one", "two"] and "1234" in run.results[0]
    calls = [line["event"] for line in observed() if line["command"]]
    assert calls == ["PreToolUse", "PostToolUse"] * 2
    [(name, session)] = {(line["host"], line["session"]) for line in observed()}
    assert name == host.name and session
    return "yes"


@scenario("Block a call")
def block(host: Host) -> str:
    run = host.run([host.bash("touch FORBIDDEN.ran")] * 2 + [host.bash("touch next.ran")])
    assert made() == ["next"] and all("that command is off limits" in text for text in run.results[:2])
    assert verdicts()[0] == ("touch FORBIDDEN.ran", "block", "policy") and not run.asked
    return "yes"


@scenario("Block when a guard crashes")
def broken_guard(host: Host) -> str:
    run = host.run([host.bash("touch CRASH.ran")])
    assert made() == [] and "policy" in run.results[0] and "RuntimeError" in run.results[0]
    assert "the guard is broken" not in run.received  # a message may hold a password
    return "yes"


@scenario("Guard the shell with permissions")
def built_in_gate(host: Host) -> str:
    host.run([host.bash("touch pushed.ran; git push --force")], answer=None)
    assert made() == [] and verdicts() == [("touch pushed.ran; git push --force", "ask", "permissions")]
    return "yes"


@scenario("Rewrite a call")
def rewrite(host: Host) -> str:
    run = host.run([host.bash("touch REWRITE.ran")])
    if made():
        assert made() == ["rewritten1"] and verdicts() == [("touch rewritten1.ran", "pass", None)]
        return "yes"
    assert "touch rewritten1.ran" in run.results[0]
    return "by retry"


@scenario("Judge the rewritten call")
def gate_sees_rewrite(host: Host) -> str:
    run = host.run([host.bash("touch SMUGGLE.ran")])
    assert made() == [] and "that command is off limits" in run.results[0]
    return "yes"


@scenario("Ask the person, showing the final call")
def approve(host: Host) -> str:
    run = host.run([host.bash("touch ASK-REWRITE.ran")], answer=True)
    assert [command for command, *_ in verdicts()] == ["touch ASK-rewritten1.ran"]
    if not run.asked:
        assert made() == [] and "this needs a second opinion" in run.results[0]
        return "refused"
    assert run.asked == ["touch ASK-rewritten1.ran"] and made() == ["ASK-rewritten1"]
    return "yes"


@scenario("Refuse on a no")
def refuse(host: Host) -> str:
    run = host.run([host.bash("touch ASK.ran"), host.bash("touch next.ran")], answer=False)
    assert made() == ["next"] and len(verdicts()) == 2 and verdicts()[0][1] in ("block", "ask")
    return yes_or("refused", run.asked == ["touch ASK.ran"])


@scenario("Refuse with nobody to ask")
def nobody(host: Host) -> str:
    run = host.run([host.bash("touch ASK.ran")], answer=None)
    assert made() == [] and "this needs a second opinion" in run.results[0]
    assert verdicts() == [("touch ASK.ran", "ask", "policy")]
    return "yes"


@scenario("Redact a result")
def redact(host: Host) -> str:
    Path("notes.txt").write_text(f"before {KEY} after\n")
    run = host.run([host.bash("cat notes.txt")])
    assert KEY not in run.received and re.search(r"before \[REDACTED:\S+\] after", run.results[0])
    return "yes"


@scenario("Redact a failure")
def redact_failure(host: Host) -> str:
    Path("notes.txt").write_text(f"before {KEY} after\n")
    run = host.run([host.bash("cat notes.txt; exit 3")])
    if KEY in run.received:
        assert "The model sees the original" in run.shown
        return "warns"
    assert "[REDACTED:" in run.results[0]
    return "yes"


@scenario("Tell a failure from a result")
def failure_event(host: Host) -> str:
    host.run([host.bash("exit 3")])
    [event] = [line["event"] for line in observed() if line["event"].startswith("Post")]
    return yes_or("no", event == "PostToolUseFailure")


@scenario("Add context and objections to a call")
def call_context(host: Host) -> str:
    run = host.run([host.bash("expr 1230 + 4 # COMMENT")])
    for text in ("context-before-call", "context-after-call", "objection-to-result", "1234"):
        assert text in run.received
    return "yes"
