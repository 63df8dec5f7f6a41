"""What happens when a client cannot replace an output that holds a secret."""

import json
import re

import pytest

from tenterhook import hookimpl
from tenterhook._stores import FileStore
from tenterhook_plugins.audit import Audit
from tests.support.clients import answer, hook, sample

CLAUDE = "claude-code"


class Masker:
    @hookimpl
    def rewrite_output(self, event):
        for name in re.findall(r"value-of-(\w+)", event.output):
            event.report_secret(name)
        return re.sub(r"(?:value|guess)-of-(\w+)", r"[REDACTED:\1]", event.output)


def send(name, *plugins, **changes):
    return answer(CLAUDE, sample(CLAUDE, name, **changes), Masker(), *plugins)


def fail(text="value-of-SALT", *plugins, **changes):
    return send("PostToolUseFailure.Bash", *plugins, error=text, **changes)


def hold(text="value-of-SALT"):
    fail(text)
    return re.search(r"approve \w{6}", send("PostToolBatch")["systemMessage"])[0]


def is_refused(prompt="go on", *plugins, **changes):
    return send("prompt", *plugins, prompt=prompt, **changes).get("decision") == "block"


def test_a_secret_in_a_failure_ends_the_turn_and_refuses_prompts_and_compaction():
    assert "rotate them: SALT, PIN" in fail("value-of-SALT value-of-PIN value-of-SALT")["systemMessage"]
    compaction = send("stop", hook_event_name="PreCompact")
    for reply in (send("PostToolBatch"), send("prompt"), compaction):
        assert reply["decision"] == "block"
        assert re.search(r"(?s)SALT, PIN.*approve \w{6}.*tenterhook install", str(reply))
    assert not is_refused(session_id="cleared")


def test_a_fork_is_held_while_a_session_of_its_project_is():
    def fork(name, **changes):
        send("SessionStart", session_id=name, **{"source": "fork", **changes})
        return is_refused(session_id=name)

    phrase = hold()
    assert fork("a") and not fork("b", source="startup") and not fork("c", cwd="/")
    own_phrase = re.search(r"approve \w{6}", send("prompt", session_id="a")["reason"])[0]
    assert not is_refused(own_phrase, session_id="a") and is_refused()
    send("prompt", prompt=phrase)
    assert not fork("d")


def test_a_guess_only_warns():
    assert "The model sees the original" in fail("guess-of-password")["systemMessage"]
    assert send("PostToolBatch") == {} and not is_refused()


def test_a_secret_that_was_masked_holds_nothing():
    send("after", tool_response={"stdout": "value-of-SALT", "stderr": "", "interrupted": False})
    assert send("PostToolBatch") == {} and not is_refused()


def test_the_code_releases_the_conversation_and_names_what_to_rotate():
    reply = send("prompt", prompt=hold().upper())
    assert "decision" not in reply and "rotate them: SALT" in reply["systemMessage"]
    assert send("PostToolBatch") == {} and not is_refused()


def test_the_mods_copy_of_the_prompt_leaves_the_code_to_the_settings_hook():
    code = hold()
    send("prompt", tenterhook_mod=code)
    assert "rotate them: SALT" in send("prompt", prompt=code)["systemMessage"]


def test_only_the_persons_own_accepted_prompt_with_the_latest_code_releases_it():
    earlier, phrase = hold(), hold("value-of-PIN")
    assert is_refused(earlier) and is_refused(f"don't {phrase}") and is_refused(phrase, agent_id="a1")
    assert is_refused(phrase, hook("user_prompt_submit", lambda event: "Not now.")) and is_refused()
    assert "rotate them: SALT, PIN" in send("prompt", prompt=phrase)["systemMessage"]


def test_no_plugin_sends_the_agent_back_to_work_with_the_secret():
    hold()
    assert send("stop", hook("stop", lambda event: "Go on.")) == {} and is_refused()


def test_where_the_turn_was_not_ended_the_person_hears_that_the_model_has_read_it():
    fail()
    assert "has read these secrets, so rotate them: SALT" in send("stop")["systemMessage"]
    assert not is_refused()


def test_the_main_agents_stop_does_not_release_a_subagents_secret():
    fail(agent_id="a1")
    assert send("stop") == {} and send("PostToolBatch", agent_id="a1")["decision"] == "block"


def test_where_the_hold_cannot_be_stored_the_person_hears_that_the_model_sees_it(monkeypatch):
    def refuse(*_):
        raise OSError("the disk is full")

    monkeypatch.setattr(FileStore, "open", refuse)
    assert "The model sees the original, so rotate these secrets: SALT" in fail()["systemMessage"]


@pytest.mark.parametrize(("text", "leaked"), [("value-of-SALT", ["SALT"]), ("guess-of-SALT", [])])
def test_the_log_shows_a_leak_and_never_a_mask(project, text, leaked):
    fail(text, Audit("log"))
    record = json.loads((project / "log").read_text())
    assert (record["replaced"], record["leaked"], record["output"]) == (False, leaked, "[LEAKED:SALT]")


def test_the_log_does_not_show_as_withheld_what_the_model_read(project):
    reply = fail("nothing much", hook("rewrite_output", lambda event: 1 / 0), Audit("log"))
    assert "The model sees the original" in reply["systemMessage"]
    assert json.loads((project / "log").read_text())["replaced"] is False


def test_the_log_shows_no_leak_for_a_failure_that_nobody_rewrote(project):
    fail("nothing much", Audit("log"))
    assert json.loads((project / "log").read_text()).keys().isdisjoint({"replaced", "leaked"})


OWN_COMMANDS = {
    "codex": "<user_shell_command>\n<command>\nenv\n</command>\n<result>\n{}\n</result>\n"
    "</user_shell_command>",
    "gemini": "I ran the following shell command:\n```sh\nenv\n```\n\n"
    "This produced the following result:\n```\n{}\n```",
}


@pytest.mark.parametrize("host", OWN_COMMANDS)
def test_a_secret_from_the_persons_own_command_refuses_one_prompt(host, project):
    def refusal_after(*outputs):
        with open(project / "transcript", "a") as file:
            for output in outputs:
                message = {"content": [{"text": OWN_COMMANDS[host].format(output)}]}
                print(json.dumps({"payload": message} if host == "codex" else message), file=file)
        prompt = sample(host, "prompt", transcript_path=str(project / "transcript"))
        return answer(host, prompt, Masker()).get("reason", "")

    assert refusal_after("nothing much", "guess-of-PIN") == ""
    assert "cannot mask: SALT." in refusal_after("value-of-SALT", "nothing more")
    assert refusal_after() == ""


@pytest.mark.parametrize(("content", "is_refused"), [("value-of-SALT", True), ("nothing much", False)])
def test_gemini_is_not_sent_a_file_that_a_plugin_rewrites(content, is_refused):
    prompt = f"value-of-TYPED @a\n--- Content from referenced files ---\nContent from @a:\n{content}"
    reply = answer("gemini", sample("gemini", "prompt", prompt=prompt), Masker())
    assert ("without the @" in reply.get("reason", "")) == is_refused
