"""Plugins that are on in the `tenterhook` command, and off in an application."""

import json
import stat

import pytest

from tenterhook import Hooks, PostToolUse, UserPromptSubmit
from tenterhook._hooks import hooks_from
from tenterhook._loading.setup import Setup
from tests.support.cli import cli
from tests.support.plugins import bash, gate_source, install, user_config, write
from tests.support.secrets import KEY, noise

GROUP = "tenterhook.workstation"
TELLING = """
from tenterhook import hookimpl
@hookimpl
def pre_tool_use(event):
    return str("acme" in event.on_by_default)
"""


def enabled():
    return {row["name"] for row in json.loads(cli("plugins", "--json").stdout) if row["enabled"]}


def in_the_command():
    return hooks_from(Setup(workstation=True))


def test_a_packages_workstation_plugin_is_on_in_the_command_and_waits_in_an_application(site):
    install(site, "acme", gate_source("no"), group=GROUP)
    assert {"acme", "audit", "checkpoints", "redact"} <= enabled()
    assert json.loads(cli("check", "ls", "--json").stdout)["plugin"] == "acme"
    assert not Hooks.load().dispatch(bash()).blocked
    assert Hooks.load(enable=["acme"]).dispatch(bash()).plugin == "acme"


def test_an_application_stores_nothing_about_a_call_unless_it_asks_to(home):
    Hooks.load().dispatch(bash("touch new"))
    assert not [path for path in home.rglob("*") if path.name in ("audit.jsonl", "checkpoints")]


def test_a_plugin_can_tell_whether_anyone_has_asked_for_it(site):
    install(site, "acme", TELLING, group=GROUP)
    assert in_the_command().dispatch(bash()).reason == "True"
    cli("plugins", "enable", "acme")
    assert in_the_command().dispatch(bash()).reason == Hooks.load().dispatch(bash()).reason == "False"


@pytest.mark.parametrize(
    "text",
    [
        'disable = ["audit"]',
        'disable = ["audit:observe"]',
        'disable = ["checkpoints"]',
        'disable = ["checkpoints:observe"]',
        'shadow = ["checkpoints"]',
        'disable = ["redact"]',
        'disable = ["redact:mask_text"]',
        '[plugins.audit]\npath = "elsewhere.jsonl"',
        "[plugins.audit]\nmax_days = 0.001",
        "[plugins.checkpoints]\nmax_megabytes = 0.001",
    ],
)
def test_an_untrusted_project_cannot_switch_off_or_weaken_a_default(text, project):
    def state(setup):
        return setup.engine.fingerprints, [impl.entry for impl in setup.registry.impls]

    untouched = state(Setup(workstation=True))
    write(project / "tenterhook.toml", text)
    setup = Setup(workstation=True)
    assert state(setup) == untouched and "tenterhook trust" in str(setup.untrusted)
    cli("trust")
    assert state(Setup(workstation=True)) != untouched


def test_the_person_can_switch_the_defaults_off(home):
    user_config(home, 'disable = ["audit", "checkpoints", "redact"]')
    assert not {"audit", "checkpoints", "redact"} & enabled()


def test_the_default_log_is_private_and_masked_and_the_command_shows_it(home):
    in_the_command().dispatch(bash(f"echo {KEY}"))
    log = home / ".local/state/tenterhook/audit.jsonl"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (log, log.parent)] == [0o600, 0o700]
    assert KEY not in log.read_text() and "echo [MASKED" in cli("audit").stdout


@pytest.mark.parametrize(("config", "told"), [("", [1, 0, 0]), ('enable = ["audit"]', [1, 1, 1])])
def test_a_default_log_that_cannot_be_written_is_reported_once(config, told, home):
    user_config(home, config)
    write(home / ".local", "a file where the data folder would be")
    hooks = in_the_command().only("observe")
    outcomes = [hooks.dispatch(bash()) for _ in told]
    assert [sum(note.plugin == "audit" for note in each.notes) for each in outcomes] == told
    assert not any(each.blocked for each in outcomes)


@pytest.mark.parametrize("config", ["", 'disable = ["redact"]'])
def test_nothing_that_the_defaults_store_or_show_holds_a_known_value(config, home, project):
    user_config(home, config)
    value, hooks = noise(24), in_the_command()
    write(project / ".env", f"SESSION_SALT={value}")
    call = bash(f"echo {value}; ./generate")
    hooks.dispatch(UserPromptSubmit(prompt=f"try {value}"))
    hooks.dispatch(call, ask=lambda outcome: True)
    write(project / "out.txt", value)
    hooks.dispatch(PostToolUse(tool_name="Bash", tool_input=call.tool_input, output=value))
    hooks.close()
    printed = [cli(*words).stdout for words in (["audit", "--json"], ["checkpoints"], ["diff"])]
    assert all(":SESSION_SALT]" in text and value not in text for text in printed)
    stored = [path for path in home.rglob("*") if path.is_file() and "checkpoints" not in path.parts]
    assert not [
        path for path in stored if project not in path.parents and value.encode() in path.read_bytes()
    ]
