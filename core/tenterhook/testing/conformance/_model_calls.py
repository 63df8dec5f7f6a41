"""Scenarios about what goes to the model and what comes back."""

import re

from tenterhook.testing.conformance._scenario import Host, made, observed, scenario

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
