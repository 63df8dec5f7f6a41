"""The guards hold in the real Codex and Gemini CLI when the person's shell prints as it starts."""

import json

import pytest

from tests.integration.clients.drivers import Codex, Gemini
from tests.support.real_clients import guard, made
from tests.support.secrets import KEY

PLUGIN = """
@hookimpl(tool="Bash")
def rewrite_input(event):
    return {"command": event.tool_input["command"].replace("touch old", "touch new")}

@hookimpl(tool="Bash")
def pre_tool_use(event):
    event.allow()
    return "Not that one." if "denied" in event.tool_input["command"] else None

@hookimpl
def stop(event):
    return None if event.stop_hook_active else "Keep going."

@hookimpl
def user_prompt_submit(event):
    return "Not that prompt." if "forbidden" in event.prompt else None
"""


def with_a_noisy_shell(kind, home, project):
    client = kind(home, project)
    noise = "echo Welcome\n"
    for name in (".zshenv", ".bashrc"):
        (home / name).write_text(noise)
    if kind is Codex:  # it takes the shell from the account, and BASH_ENV is the .zshenv of bash
        client.environment["BASH_ENV"] = str(home / ".zshenv")
    (project / ".notes").write_text(f"key: {KEY}\n")
    guard(client, PLUGIN, enable=["redact"])
    return client


def calls(client):
    return [client.bash(line) for line in ("touch denied", "cat .notes", "touch old", "touch passed")]


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_a_denied_command_does_not_run_and_a_secret_is_masked(kind, home, project):
    client = with_a_noisy_shell(kind, home, project)
    run = client.run([*calls(client), "Done.", "Really done."])
    expected = ["passed"] if kind is Codex else ["new", "passed"]  # Codex's model has to retry a rewrite
    assert (made(client), KEY in run.received) == (expected, False)
    assert "Not that one" in run.results[0] and "key: " in run.results[1]
    assert "Keep going." in run.received


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_a_rejected_prompt_is_not_sent(kind, home, project):
    client = with_a_noisy_shell(kind, home, project)
    assert "forbidden" not in client.run(["Done."], "A forbidden prompt.").received


def test_gemini_entries_that_do_not_quiet_the_shell_still_guard(home, project):
    client = with_a_noisy_shell(Gemini, home, project)
    path = home / ".gemini/extensions/tenterhook/hooks/hooks.json"
    settings = json.loads(path.read_text())
    for [group] in settings["hooks"].values():
        group["hooks"][0].pop("env", None)
    path.write_text(json.dumps(settings))
    run = client.run(calls(client))
    assert (made(client), KEY in run.received) == (["passed"], False)
    assert "Welcome" in run.results[0]
