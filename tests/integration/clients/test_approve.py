"""`approve CODE` in the real clients that cannot ask."""

import re

import pytest

from tests.integration.clients.drivers import Codex, Gemini, ScriptingCodex
from tests.support.real_clients import ASK, LINE, guard, refused, runs


@pytest.mark.parametrize("kind", [Codex, ScriptingCodex, Gemini])
def test_the_person_lets_the_call_run_once(kind, home, project):
    client = kind(home, project)
    phrase = refused(client)
    run = client.run(
        [client.bash(f"{LINE} twice"), client.bash(LINE), client.bash(LINE)], phrase, resume=True
    )
    assert runs(client) == 1 and "Make it again" in run.received and phrase not in run.results[-1]
    assert client.host == "codex" or LINE in run.shown  # `codex exec` prints no notices


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_the_code_is_worthless_in_another_session(kind, home, project):
    client = kind(home, project)
    run = client.run([client.bash(LINE)], refused(client))
    assert runs(client) == 0 and "Nothing is approved" in run.received


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_neither_a_subagents_prompt_nor_a_tool_nor_a_stop_hook_can_approve(kind, home, project):
    client = kind(home, project)
    echo = f"""
@hookimpl
def user_prompt_submit(event):
    with open("{home}/sources", "a") as file:
        print(event.source, file=file)

@hookimpl
def stop(event):
    return event.last_assistant_message if event.last_assistant_message.startswith("approve") else None
"""
    phrase = refused(client, echo)
    (project / "phrase").write_text(phrase)
    replies = [*client.subagent(phrase), client.bash("sleep 2; cat phrase"), phrase, client.bash(LINE)]
    # The subagent's is the conversation that ends with the phrase in Codex, and starts with it in Gemini.
    marker = f'"{phrase}"}}]}}]' if client.host == "codex" else phrase
    run = client.run(replies, resume=True, routes={marker: []})
    assert client.host != "codex" or "agent" in (home / "sources").read_text().split()
    assert runs(client) == 0 and phrase in run.results[-2] and "Are you sure?" in run.results[-1]


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_a_client_that_the_agent_starts_approves_nothing(kind, home, project):
    client = kind(home, project)
    phrase = refused(client)
    client.run([client.bash("env > variables")], resume=True)
    lines = (project / "variables").read_text().splitlines()
    inherited = dict(line.split("=", 1) for line in lines if line.startswith(("CODEX_T", "GEMINI_CLI=")))
    client.environment |= inherited
    run = client.run([client.bash(LINE)], phrase, resume=True)
    assert runs(client) == 0 and "Are you sure?" in run.results[-1]


def test_codex_shows_the_person_the_code_in_a_terminal(home, project):
    guard(client := Codex(home, project), ASK)
    shown = client.in_terminal([client.bash(LINE)], lambda shown: re.search(r"approve \w{6}", shown)).shown
    assert re.search(r"approve \w{6}", shown) and runs(client) == 0
