"""Scenarios about prompts, turns and sessions."""

from tenterhook.testing.conformance._scenario import Host, made, observed, scenario, yes_or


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
