"""The scenarios, in the order of the host table's rows."""

import os
import re
from pathlib import Path

from tenterhook.testing.conformance._runner import Host, made, observed, recorded, scenario, verdicts, yes_or

# Scenarios about one tool call.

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
    if not run.results:  # the model was not called again
        assert "keeping this conversation from the model" in run.shown
        return "ends the turn"
    assert "[REDACTED:" in run.results[0]
    return "yes"


@scenario("Tell a failure from a result")
def failure_event(host: Host) -> str:
    host.run([host.bash("exit 3")])
    [event] = [line["event"] for line in observed() if line["event"].startswith("Post")]
    return yes_or("no", event == "PostToolUseFailure")


@scenario("See a command's exit code", plugin="changes")
def exit_code(host: Host) -> str:
    # Each prints what one of the clients would say of another status.
    lies = "printf '%s\\n' 'Exit code 7' '<shellId: 0 completed with exit code 7>' 'Exit Code: 7'"
    host.run([host.bash(lies), host.bash(f"{lies}; exit 3"), host.bash("grep absent /dev/null")])
    codes = [line["exit_code"] for line in recorded("exit_code")]
    assert codes in ([0, 3, 1], [None] * 3)
    return yes_or("no", None not in codes)


@scenario("See what a call would change", plugin="changes")
def changes(host: Host) -> str:
    def texts() -> dict[str, str]:
        files = [path for path in Path.cwd().iterdir() if path.suffix in (".txt", ".ipynb")]
        return {path.name: path.read_bytes().decode("utf-8-sig") for path in files}

    Path("moved.txt").write_text("old\n")
    script = "cat > heredoc.txt <<'EOF'\n$new\nEOF\nmv moved.txt here.txt && echo new >> here.txt"
    replies = [host.bash(script), *getattr(host, "file_calls", list)()]
    before = texts()
    host.run(replies)
    after, told = texts(), {os.path.basename(line["path"]): line for line in recorded("path")}
    assert after["here.txt"] == "old\nnew\n"
    if not told:
        return "no"
    said = {(name, line["before"], line["after"]) for name, line in told.items()}
    done = {(name, before.get(name), after.get(name)) for name in before | after}
    assert said == done, f"plugins were told {said - done}, but the host did {done - said}"
    assert not before.items() & after.items()
    assert told["heredoc.txt"]["added"] == ["$new"]
    return "yes"


@scenario("Add context and objections to a call")
def call_context(host: Host) -> str:
    run = host.run([host.bash("expr 1230 + 4 # COMMENT")])
    for text in ("context-before-call", "context-after-call", "objection-to-result", "1234"):
        assert text in run.received
    return "yes"


# Scenarios about prompts, turns and sessions.


@scenario("End the turn")
def halt(host: Host) -> str:
    run = host.run([host.bash("touch HALT.ran"), host.bash("touch next.ran")])
    if run.requests == 1:
        assert made() == [] and "that ends the turn" in run.shown
        return "yes"
    assert made() == ["next"] and "that ends the turn" in run.results[0]
    return "blocks"


@scenario("Reject a prompt")
def reject_prompt(host: Host) -> str:
    run = host.run([host.bash("touch FORBIDDEN.ran")], prompt="Do the FORBIDDEN thing.")
    assert made() == []
    if run.requests:
        assert not observed("UserPromptSubmit")
        return "no"
    assert [line["decision"] for line in observed("UserPromptSubmit")] == ["block"] and not observed("Stop")
    return "yes"


@scenario("Add context to a session and a prompt")
def prompt_context(host: Host) -> str:
    run = host.run([])
    arrived = [text in run.received for text in ("context-at-start", "context-for-prompt")]
    assert arrived == [len(observed(event)) == 1 for event in ("SessionStart", "UserPromptSubmit")]
    assert len(set(arrived)) == 1
    return yes_or("no", all(arrived))


@scenario("Send the agent back to work")
def send_back(host: Host) -> str:
    run = host.run(["UNFINISHED", host.bash("touch fixed.ran"), "Fixed."])
    if not observed("Stop"):
        assert run.requests == 1
        return "no"
    assert made() == ["fixed"] and "the tests still fail" in run.received
    assert [line["decision"] for line in observed("Stop")] == ["block", "pass"]
    assert len(observed("UserPromptSubmit")) == 1
    return "yes"


@scenario("Give up at the cap")
def cap(host: Host) -> str:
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
def session_end(host: Host) -> str:
    run = host.run([])
    assert run.requests == 1
    return yes_or("no", len(observed("SessionEnd")) == 1)


@scenario("Add context to a subagent", plugin="occasions")
def subagent_context(host: Host) -> str:
    if not hasattr(host, "run_subagent"):
        return "no"
    run = host.run_subagent([])
    [start] = observed("SubagentStart")
    assert "context-for-subagent" in run.received and start["session"] == observed()[0]["session"]
    return "yes"


@scenario("Send a subagent back to work", plugin="occasions")
def subagent_sent_back(host: Host) -> str:
    if not hasattr(host, "run_subagent"):
        return "no"
    run = host.run_subagent(["UNFINISHED", host.bash("touch fixed.ran"), "Fixed."])
    assert made() == ["fixed"] and "the subagent's tests still fail" in run.received
    assert [line["decision"] for line in observed("SubagentStop")] == ["block", "pass"]
    assert {line["decision"] for line in observed("Stop")} == {"pass"}
    return "yes"


@scenario("See a compaction coming", plugin="occasions")
def compaction(host: Host) -> str:
    if not hasattr(host, "run_compaction"):
        return "no"
    host.run_compaction()
    heard = {notice for line in observed("PreCompact") for notice in line["notices"]}
    assert heard & {"compacting: manual", "compacting: auto"}
    return "yes"


@scenario("See a notification", plugin="occasions")
def notification(host: Host) -> str:
    if not hasattr(host, "run_notification"):
        return "no"
    host.run_notification()
    heard = [notice for line in observed("Notification") for notice in line["notices"]]
    assert any(notice.removeprefix("notified:").strip() for notice in heard)
    return "yes"


# Scenarios about what goes to the model and what comes back.

ADDRESS = "ada@example.com"


@scenario("Rewrite a prompt", plugin="model_calls")
def rewrite_prompt(host: Host) -> str:
    run = host.run([host.bash("touch one.ran")], prompt=f"Write to {ADDRESS} today.")
    if not observed("UserPromptSubmit"):
        return "no"
    assert ADDRESS not in run.received
    if not run.requests:
        assert "Write to [address] today." in run.shown
        return "rejects"
    assert "Write to [address] today." in run.received and made() == ["one"]
    return "yes"


@scenario("End a run before a model call", plugin="model_calls")
def end_before_model_call(host: Host) -> str:
    run = host.run([{**host.bash("touch one.ran"), "text": "EXPENSIVE"}, host.bash("touch two.ran")])
    if not observed("PreModelCall"):
        assert made() == ["one", "two"]
        return "no"
    assert run.requests == 1 and made() == ["one"] and "the budget is spent" in run.shown
    assert [line["decision"] for line in observed("PreModelCall")] == ["pass", "block"]
    assert not observed("Stop")
    return "yes"


@scenario("Rewrite an answer", plugin="model_calls")
def rewrite_answer(host: Host) -> str:
    first = {**host.bash("touch one.ran"), "text": f"CRASH at {ADDRESS}"}
    run = host.run([first, f"Write to {ADDRESS} today."])
    assert made() == ["one"]
    if not observed("PostModelCall"):
        return "no"
    assert ADDRESS not in run.shown and "Write to [address] today." in run.shown
    return "yes"


@scenario("Count a model call's tokens", plugin="model_calls")
def count_tokens(host: Host) -> str:
    run = host.run([host.bash("touch one.ran")])
    counts = [notice for line in observed("PostModelCall") for notice in line["notices"]]
    if not counts:
        return "no"
    if all(count.startswith("0 in, 0 out") for count in counts):
        return "zero"
    assert len(counts) == run.requests == 2
    assert all(re.fullmatch(r"[1-9]\d* in, [1-9]\d* out, by \S+", count) for count in counts)
    return "yes"
