"""`tenterhook doctor`"""

import json
import os

import pytest

from tenterhook import data_dir
from tests.cli.support import cli
from tests.hosts.support import bash, every_host, local_plugin, run_hook


@pytest.fixture(autouse=True)
def only_a_stand_in_client(tmp_path, monkeypatch):
    (tmp_path / "claude").write_text("#!/bin/sh\necho 9.9.9")
    (tmp_path / "claude").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def problems():
    result = cli("doctor")
    assert result.exit_code == 1 and "All is well" not in result.output
    return result.output


def install_and_edit(folder, change, *options):
    cli("install", "claude-code", *options)
    path = folder / ".claude/settings.json"
    settings = json.loads(path.read_text())
    change(settings, settings["hooks"]["PreToolUse"][0])
    path.write_text(json.dumps(settings))


@every_host
def test_a_sound_install_blocks_the_probe_and_stores_nothing(host):
    cli("install", host)
    result = cli("doctor")
    assert result.exit_code == 0 and " ms, guarded by permissions" in result.output
    assert ("version 9.9.9" in result.output) == (host == "claude-code")
    assert ("until you trust them" in result.output) == (host == "codex")
    assert os.listdir(data_dir()) == ["cache"]


def test_no_install_is_a_problem():
    assert "tenterhook install" in problems()


@pytest.mark.parametrize(
    ("command", "expected"),
    [("/gone/tenterhook hook", "exited with 127"), ("{} --host gemini", "another client's event")],
)
def test_it_runs_the_command_that_is_really_installed(command, expected, home):
    def change(_, group):
        group["hooks"][0]["command"] = command.format(group["hooks"][0]["command"])

    install_and_edit(home, change)
    assert expected in problems()


def test_settings_that_defeat_the_hook(home):
    def change(settings, group):
        settings["disableAllHooks"] = True
        settings["hooks"]["PreToolUse"].append({"hooks": [{"type": "command"}]})
        settings["hooks"]["PostToolUse"][0]["matcher"] = "Bash"
        group["hooks"][0]["timeout"] = 5

    install_and_edit(home, change)
    found = problems()
    for expected in ("switches all hooks off", "malformed", "events: PostToolUse.", "would not wait"):
        assert expected in found


def test_a_cloned_projects_command_is_not_run(project):
    def change(_, group):
        group["hooks"][0]["command"] += "; echo > marker"

    install_and_edit(project, change, "--project")
    assert "not trusted" in problems() and not (project / "marker").exists()


@pytest.mark.parametrize(
    ("source", "config", "expected"),
    [
        ("import absent", "", "mine cannot load"),
        ("os._exit(0)", "", "exited with 0 while loading the plugin 'mine'"),
        ("", "typo = 1", "unknown key 'typo'"),
        ("", 'disable = ["permissions"]', "no plugin guards"),
    ],
)
def test_a_block_for_the_wrong_reason_is_no_success(source, config, expected, home):
    local_plugin(home, source, config)
    cli("install", "claude-code")
    assert expected in problems()


def test_an_unreadable_payload_is_reported_until_a_call_is_readable():
    cli("install", "claude-code")
    run_hook("claude-code", {"toolName": "bash"})
    assert "no hook_event_name" in problems()
    run_hook("claude-code", bash("claude-code", "ls"))
    assert cli("doctor").exit_code == 0


def test_a_complaint_in_format_1_is_still_read():
    os.makedirs(folder := os.path.join(data_dir(), "complaints"))
    with open(os.path.join(folder, "codex.json"), "w") as file:
        file.write('{"version": 1, "data": {"time": "2026-01-01 00:00", "cause": "Garbled."}}')
    assert "On 2026-01-01 00:00: Garbled." in problems()
