"""`tenterhook install` and `uninstall`"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook._process.request import DEADLINE_SECONDS
from tenterhook._process.settings import is_ours
from tests.cli.support import cli
from tests.hosts.support import every_host

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
THEIRS = {
    "name": "Zoë 文",
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo tenterhook hook"}]}
        ],
        "Notification": [],
    },
    "permissions": {"deny": ["Read(.env)"]},
}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / FILES["claude-code"]


def handlers(path):
    events = json.loads(path.read_text())["hooks"]
    return {name: [each for group in groups for each in group["hooks"]] for name, groups in events.items()}


@every_host
@pytest.mark.parametrize(("options", "deadline"), [((), DEADLINE_SECONDS), (("--deadline", "300"), 300)])
def test_what_is_written(host, options, deadline, home):
    said = cli("install", host, *options).output
    assert "enable audit" in said and ("/hooks and trust" in said) == (host == "codex")
    found = handlers(home / FILES[host])
    [before], [stop] = (
        found[n] for n in (("BeforeTool", "AfterAgent") if host == "gemini" else ("PreToolUse", "Stop"))
    )
    program, *arguments = shlex.split(stop["command"])
    assert Path(program).is_absolute() and arguments == ["hook", "--host", host, *options]
    assert deadline + 5 < before["timeout"] / (1000 if host == "gemini" else 1) < deadline + 20
    assert before.get("onFailure") == "block" or before["command"] == f"{stop['command']} || exit 2"
    assert "onFailure" not in stop


@every_host
def test_a_project_install_stays_in_the_project(host, home, project):
    cli("install", host, "--project")
    assert handlers(project / FILES[host]) and not (home / FILES[host]).exists()
    cli("uninstall", host, "--project")
    assert json.loads((project / FILES[host]).read_text()) == {}


@pytest.mark.parametrize(
    ("host", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_a_moved_client_folder_is_followed(host, variable, name, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path))
    cli("install", host)
    assert handlers(tmp_path / name)


@pytest.mark.parametrize(
    ("indent", "newline", "bom"), [(2, "\n", ""), (4, "\r\n", "\ufeff"), ("\t", "\n", "")]
)
def test_everything_else_is_kept(indent, newline, bom, settings):
    text = (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", newline)
    settings.write_bytes((bom + text).encode())
    cli("install", "claude-code")
    once = settings.read_bytes()
    assert [is_ours(each) for each in handlers(settings)["PreToolUse"]] == [False, True]
    assert "Already" in cli("install", "claude-code").output and settings.read_bytes() == once
    cli("uninstall", "claude-code")
    assert settings.read_bytes() == text.encode()
    assert "Not installed" in cli("uninstall", "claude-code").output


def test_old_and_narrowed_entries_give_way_to_one(settings):
    old, other = {"type": "command", "command": "/old/tenterhook hook"}, {"type": "command", "command": "x"}
    groups = [{"matcher": "Bash", "hooks": [old]}, {"hooks": [old, other, old]}]
    settings.write_text(json.dumps({"hooks": {"PreToolUse": groups}}))
    cli("install", "claude-code")
    [group] = json.loads(settings.read_text())["hooks"]["PreToolUse"]
    assert group["hooks"][1:] == [other] and group["hooks"][0]["command"].endswith("--host claude-code")


def test_a_symlink_and_the_mode_are_kept(settings, tmp_path):
    (real := tmp_path / "dotfiles.json").write_text("")
    real.chmod(0o640)
    settings.symlink_to(real)
    cli("install", "claude-code")
    assert settings.is_symlink() and handlers(real) and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("command", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n  // mine\n  "a": 1}', "line 2"),
        (b'{"a": 1, "a": 2}', "'a' twice"),
        (b'{"a": 1e999}', "Out of range"),
        (b"[]", "JSON object"),
        (b'{"hooks": []}', '"hooks"'),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_cannot_be_parsed_is_left_alone(command, content, cause, settings):
    settings.write_bytes(content)
    result = cli(command, "claude-code")
    assert result.exit_code == 1 and str(settings) in result.output and cause in result.output
    assert settings.read_bytes() == content


def test_a_dry_run_shows_the_diff_and_changes_nothing(settings):
    assert '+    "PreToolUse": [' in cli("install", "claude-code", "--dry-run").output
    cli("uninstall", "claude-code")
    assert not settings.exists()
    cli("install", "claude-code")
    assert '-    "PreToolUse": [' in cli("uninstall", "claude-code", "--dry-run").output and handlers(
        settings
    )


def test_an_awkward_path_is_quoted_and_recognised(home, tmp_path, monkeypatch):
    script = tmp_path / "it's 我的 $tools/tenterhook"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\necho ran $@")
    script.chmod(0o755)
    monkeypatch.setattr(sys, "argv", [str(script)])
    cli("install", "gemini")
    [handler] = handlers(home / FILES["gemini"])["BeforeTool"]
    assert is_ours(handler)
    assert subprocess.check_output(handler["command"], shell=True) == b"ran hook --host gemini\n"


@pytest.mark.parametrize(
    ("command", "ours"),
    [
        ("tenterhook hook", True),
        ("A=1 /usr/bin/python3 -P -m tenterhook hook --host codex", True),
        ("uvx tenterhook hook", True),
        ("my-tenterhook hook", False),
        ("tenterhook check x", False),
        ("echo 'unclosed", False),
    ],
)
def test_which_commands_are_ours(command, ours):
    assert is_ours({"command": command}) == ours
