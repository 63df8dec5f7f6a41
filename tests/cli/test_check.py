"""`tenterhook check` on calls, results, prompts and stops."""

import json
import os

import pytest

from tenterhook import data_dir
from tests.support.cli import cli
from tests.support.plugins import gate_source, install, user_config, write

POLICY = """
from tenterhook import hookimpl

@hookimpl
def rewrite_prompt(event):
    return event.prompt.replace("ann", "[name]")

@hookimpl
def user_prompt_submit(event):
    return "Not on Fridays." if "deploy" in event.prompt else None

@hookimpl
def pre_tool_use(event):
    return "Use ssh."

@hookimpl
def post_tool_use_failure(event):
    return f"Mind {event.error}."

@hookimpl
def stop(event):
    return None if "tested" in event.last_assistant_message else "Test it."
"""


@pytest.fixture
def policy(home):
    user_config(home, f"enable = ['redact']\nload = ['{write(home / 'policy.py', POLICY)}']")


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        (["--prompt", "deploy"], {"decision": "block", "reason": "Not on Fridays."}),
        (["--prompt", "ask ann"], {"decision": "pass", "prompt": "ask [name]"}),
        (
            ["ls", "--output", "DB_PASSWORD=x1y"],
            {"decision": "pass", "output": "DB_PASSWORD=[REDACTED:password]"},
        ),
        (["ls", "--error", "the gap"], {"decision": "block", "reason": "Mind the gap."}),
        (["--stop"], {"decision": "block", "plugin": "policy"}),
        (["--stop", "tested"], {"plugins": [{"plugin": "policy", "kind": "pass", "text": ""}]}),
    ],
)
@pytest.mark.usefixtures("policy")
def test_check_judges_each_kind_of_event(arguments, fields):
    shown = json.loads(cli("check", "--disable", "summary", "--json", *arguments).stdout)
    assert {name: shown[name] for name in fields} == fields


@pytest.mark.usefixtures("policy")
def test_check_shows_the_rewritten_text():
    assert 'final prompt: "ask [name]"' in cli("check", "--prompt", "ask ann").stdout


@pytest.mark.parametrize(
    "arguments", [["--prompt", "a", "--stop"], ["ls", "--prompt", "a"], ["--output", "a"]]
)
@pytest.mark.usefixtures("policy")
def test_check_refuses_two_events_at_once(arguments):
    assert cli("check", *arguments).exit_code == 2


@pytest.mark.usefixtures("policy")
def test_a_shadowed_plugin_shows_what_it_would_do(home):
    user_config(home, f"shadow = ['policy']\nload = ['{home / 'policy.py'}']")
    lines = [line.split() for line in cli("check", "ls").stdout.splitlines()]
    assert [line for line in lines if "policy" in line] == [
        ["policy", "shadow", "would", "block:", "Use", "ssh."]
    ]
    assert lines[-1] == ["pass"]


def test_check_shows_each_gate_and_neither_runs_nor_stores(site, project):
    install(site, "zeal", "print('greetings')\n" + gate_source("\x1b[2J[red]no"))
    install(site, "zzz", gate_source("late"))
    shown = json.loads(cli("check", "touch ran", "--json").stdout)
    assert (shown["decision"], shown["plugin"]) == ("block", "zeal")
    kinds = {row["plugin"]: row["kind"] for row in shown["plugins"]}
    assert (kinds["permissions"], kinds["zeal"], kinds["zzz"]) == ("pass", "block", "skipped")
    assert r"\x1b[2J[red]no" in cli("check", "touch ran").stdout
    assert not os.listdir(project) and not os.path.exists(data_dir())


def test_what_a_hooks_child_prints_is_kept_out_of_the_json(site, capfd):
    install(site, "noisy", gate_source("no").replace("return", "import os; os.system('echo noise'); return"))
    assert json.loads(cli("check", "ls", "--json").stdout)["plugin"] == "noisy"
    assert capfd.readouterr() == ("", "noise\n")


def test_check_takes_any_tool():
    assert "secret" in cli("check", "--tool", "Read", "--input", '{"file_path": ".env"}').stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "either"), (["--input", "{"], "not valid JSON"), (["--input", "[]"], "object")],
)
def test_check_explains_wrong_input(arguments, message):
    assert message in cli("check", *arguments).stderr
