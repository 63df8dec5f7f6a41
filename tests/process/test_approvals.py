"""`approve CODE`, where a client cannot ask."""

import json
import re
import tempfile

import pytest

from tenterhook._process.approvals import MAX_WAITING
from tenterhook_plugins.redact import Redact
from tests.support.clients import answer, bash, denial, hook, sample
from tests.support.secrets import noise

cannot_ask = pytest.mark.parametrize("host", ["codex", "gemini"])
ask = hook("pre_tool_use", lambda event: event.ask("it publishes"))


def phrase_for(host, payload, *plugins):
    reply = answer(host, payload, ask, *plugins)
    phrase = re.search(r"approve \w+", denial(host, reply))[0]
    assert host == "codex" or phrase in reply["systemMessage"]  # Codex shows the reason itself
    return phrase


def say(host, text, *plugins, **changes):
    return answer(host, sample(host, "prompt", prompt=text, **changes), *plugins)


def runs(host, payload, *plugins):
    return denial(host, answer(host, payload, ask, *plugins)) is None


@cannot_ask
@pytest.mark.parametrize("spell", [str, str.upper, " `{}`\n".format])
def test_the_call_is_shown_and_runs_once(host, spell):
    call, seen = bash(host, "git push \x1b[2J"), []
    reply = say(host, spell(phrase_for(host, call)))
    assert "git push \\x1b[2J" in reply["systemMessage"] and "decision" not in reply
    assert runs(host, call, hook("observe", lambda event: seen.append(event.outcome.answer)))
    assert seen == [True] and not runs(host, call)


def test_a_call_that_holds_a_secret_is_neither_stored_nor_shown(home, project):
    (project / ".env").write_text(f"SHOP_KEY={noise(24)}\n")
    call = bash("gemini", f"publish {noise(24)}")
    phrase = phrase_for("gemini", call, Redact())
    stored = "".join(path.read_text() for path in home.rglob("*.json"))
    assert "SHOP_KEY" in stored and noise(24) not in stored
    assert "Bash call that holds SHOP_KEY" in say("gemini", phrase)["systemMessage"] and runs("gemini", call)


@cannot_ask
def test_only_that_call_in_that_session_runs(host):
    call = bash(host, "git push")
    phrase = phrase_for(host, call)
    assert phrase_for(host, call) == phrase
    assert "Nothing is approved" in say(host, phrase, session_id="other")["systemMessage"]
    assert not runs(host, call)
    say(host, phrase)
    for other in (bash(host, "git push -f"), call | {"cwd": "/"}, call | {"session_id": "other"}):
        assert not runs(host, other)
    assert runs(host, call | {"tool_input": {"command": "git push", "description": "In other words"}})
    say(host, phrase)
    assert not runs(host, call)


@cannot_ask
def test_a_block_offers_no_code_and_is_never_lifted(host):
    call, block = bash(host, "git push"), hook("pre_tool_use", lambda event: "No.")
    assert denial(host, answer(host, call, ask, block)) == "No."
    say(host, phrase_for(host, call))
    assert denial(host, answer(host, call, ask, block)) == "No."


@cannot_ask
def test_only_the_persons_whole_prompt_counts(host, monkeypatch):
    call = bash(host, "git push")
    phrase = phrase_for(host, call)
    say(host, f"Don't {phrase}"), say(host, f"{phrase}\nand more")
    say(host, phrase, agent_id="sub"), say(host, phrase, source="system")
    say(host, phrase, hook("user_prompt_submit", lambda event: "Rejected."))
    answer(host, sample(host, "stop"), hook("stop", lambda event: phrase))
    if host == "gemini":  # which submits the feedback like a prompt
        say(host, phrase)
    monkeypatch.setenv("CODEX_THREAD_ID" if host == "codex" else "GEMINI_CLI", "1")
    assert "an agent's command" in say(host, phrase)["systemMessage"]
    assert not runs(host, call)


@cannot_ask
def test_no_command_may_carry_a_waiting_code(host):
    phrase = phrase_for(host, bash(host, "git push"))
    assert "Only the person" in denial(host, answer(host, bash(host, f"tmux send-keys '{phrase}' Enter")))
    assert answer(host, bash(host, "gh pr review --approve 123456")) == {}


def to(command):
    return hook("rewrite_input", lambda event: {"command": command})


def test_where_a_rewrite_takes_a_retry_the_person_approves_the_retried_call():
    original, retried = bash("codex", "pay 5000"), bash("codex", "pay 150")
    assert "pay 150" in denial("codex", answer("codex", original, ask, to("pay 150")))
    assert "pay 150" in say("codex", phrase_for("codex", retried, to("pay 150")))["systemMessage"]
    assert not runs("codex", original, to("pay 150")) and runs("codex", retried, to("pay 150"))


def test_what_runs_is_the_rewrite_that_was_shown():
    host = "gemini"
    call = bash(host, "pay 5000")
    assert "pay 150" in say(host, phrase_for(host, call, to("pay 150")))["systemMessage"]
    assert "changed this call" in denial(host, answer(host, call, ask, to("pay 900")))
    say(host, phrase_for(host, call, to("pay 150")))
    reply = answer(host, call, ask, to("pay 150"))
    assert denial(host, reply) is None and "pay 150" in json.dumps(reply)


def test_one_yes_covers_a_whole_patch_and_shows_every_file(project):
    text = "*** Begin Patch\n*** Add File: a\n+one\n*** Delete File: b\n*** End Patch"
    call = sample("codex", "PreToolUse.apply_patch", tool_input={"command": text})
    shown = say("codex", phrase_for("codex", call))["systemMessage"]
    assert f"{project}/a" in shown and f"{project}/b" in shown
    assert not runs("codex", call | {"tool_input": {"command": text.replace("one", "two")}})
    assert runs("codex", call) and not runs("codex", call)


def test_a_skills_command_can_be_approved_in_claude_code():
    call = bash("claude-code", "git push", hook_event_name="PreSkillShellCommand")
    say("claude-code", re.search(r"approve \w+", json.dumps(answer("claude-code", call, ask)))[0])
    assert answer("claude-code", call, ask) == {} and answer("claude-code", call, ask) != {}
    assert say("claude-code", "approve 123456") == {}


def test_the_oldest_code_lapses():
    phrases = [phrase_for("codex", bash("codex", f"echo {number}")) for number in range(MAX_WAITING + 1)]
    assert "Nothing is approved" in say("codex", phrases[0])["systemMessage"]
    assert "echo 1" in say("codex", phrases[1])["systemMessage"]


def test_no_code_is_offered_that_cannot_be_kept(home, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(home / ".local"))
    (home / ".local").write_text("a file where the state's folder belongs")
    reason = denial("codex", answer("codex", bash("codex", "git push"), ask))
    assert "do it themselves" in reason and "approve " not in reason
