"""`tenterhook check` on other events than a call."""

import json

import pytest

from tests.support.plugins import user_config, write
from tests.support.terminal import invoke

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


@pytest.fixture(autouse=True)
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
def test_each_event(arguments, fields):
    shown = json.loads(invoke("check", "--disable", "summary", "--json", *arguments).stdout)
    assert {name: shown[name] for name in fields} == fields


def test_the_rewritten_text_is_shown():
    assert 'final prompt: "ask [name]"' in invoke("check", "--prompt", "ask ann").stdout


@pytest.mark.parametrize(
    "arguments", [["--prompt", "a", "--stop"], ["ls", "--prompt", "a"], ["--output", "a"]]
)
def test_one_event_at_a_time(arguments):
    assert invoke("check", *arguments).exit_code == 2


def test_a_shadowed_plugin_shows_what_it_would_do(home):
    user_config(home, f"shadow = ['policy']\nload = ['{home / 'policy.py'}']")
    lines = [line.split() for line in invoke("check", "ls").stdout.splitlines()]
    assert [line for line in lines if "policy" in line] == [
        ["policy", "shadow", "would", "block:", "Use", "ssh."]
    ]
    assert lines[-1] == ["pass"]
