"""`tenterhook doctor`"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tenterhook import data_dir
from tenterhook._process import workers
from tenterhook._process.doctor import check_client
from tenterhook.hosts import client_named
from tests.support.cli import cli
from tests.support.clients import every_host, local_plugin, run_hook, sample
from tests.support.install import (
    FILES,
    LAUNCHER,
    OWN_FILES,
    commands,
    fire,
    found,
    only,
    only_a_stand_in_client,  # noqa: F401
    problems,
    put,
    released,
)

pytestmark = pytest.mark.usefixtures("only_a_stand_in_client")


def install_and_edit(folder, change, *options):
    cli("install", "claude-code", *options)
    path = folder / ".claude/settings.json"
    settings = json.loads(path.read_text())
    change(settings, settings["hooks"]["PreToolUse"][0])
    path.write_text(json.dumps(settings))


def problems_of(host="claude-code"):
    """One client's section alone, which needs no process to check the plugins."""
    return "\n".join(each.text for each in check_client(client_named(host)) if each.level == "problem")


@every_host
def test_a_sound_install_blocks_the_probe_and_stores_nothing(host):
    cli("install", host)
    result = cli("doctor")
    assert result.exit_code == 0 and " ms, guarded by permissions" in result.output
    assert ("version 9.9.9" in result.output) == (host == "claude-code")
    assert ("until you trust them" in result.output) == (host == "codex")
    assert "starts this copy" in result.output and "Cursor" not in result.output
    assert ("Claude Code is on the PATH, and is not guarded" in result.output) == (host != "claude-code")
    assert ("All is well" in result.output) == (host == "claude-code")
    assert not workers.running() and not Path(data_dir(), "state").exists()


def test_a_wrong_setting_is_one_problem_of_the_config_and_blames_no_other_plugin(home):
    cli("install", "claude-code")
    local_plugin(home, "", "[plugins.checkpoints]\nmax_day = 1")
    config, _, rest = cli("doctor").output.partition("\nClaude Code\n")
    assert config.count("unknown setting 'max_day'") == 1 and "trusted" not in config
    assert "ConfigError while loading the plugins;" in rest


def test_no_install_is_a_problem():
    assert "tenterhook install" in problems()


@pytest.mark.parametrize(
    ("command", "expected"),
    [("/gone/tenterhook hook", "exited with 127"), ("{} --host gemini", "another client's event")],
)
def test_it_runs_the_command_that_is_really_installed(command, expected, home):
    def change(_, group):
        group["hooks"][0]["command"] = command.format(group["hooks"][0]["command"].removesuffix(" || exit 2"))

    install_and_edit(home, change)
    assert expected in problems_of()


def test_settings_that_defeat_the_hook(home):
    def change(settings, group):
        settings["disableAllHooks"] = True
        settings["hooks"]["PreToolUse"].append({"hooks": [{"type": "command"}]})
        settings["hooks"]["PostToolUse"][0]["matcher"] = "Bash"
        group["hooks"][0]["timeout"] = 5

    install_and_edit(home, change)
    said = problems_of()
    for expected in ("switches all hooks off", "malformed", "events: PostToolUse.", "would not wait"):
        assert expected in said


def test_a_cloned_projects_command_is_not_run(project):
    def change(_, group):
        group["hooks"][0]["command"] += "; echo > marker"

    install_and_edit(project, change, "--project")
    assert "not trusted" in problems_of() and not (project / "marker").exists()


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


def test_an_unreadable_payload_is_reported_as_the_last_failure():
    run_hook("claude-code", {"toolName": "bash"})
    assert re.search("last failure: .* while reading a payload for claude-code", problems())


def test_an_install_that_lacks_events_or_the_launcher_is_told_so(home):
    put(home / FILES["claude-code"], released("claude-code"))
    said = problems()
    assert re.search("these events: .*PreCompact", said) and "don't use the launcher" in said


def test_an_edited_launcher_is_a_problem(home):
    cli("install", "claude-code")
    put(home / LAUNCHER, "exit 0\n")
    said = problems()
    assert "is not as this copy of tenterhook writes it" in said and "exited with 0" in said


@pytest.mark.parametrize("is_current", [True, False])
def test_a_bashrc_that_prints_fails_only_the_gemini_entries_that_it_voids(is_current, home):
    put(home / ".bashrc", "echo Welcome")
    cli("install", "gemini")
    if not is_current:
        put(home / OWN_FILES["gemini"], released("gemini", "0.2"))
    result = cli("doctor")
    assert (result.exit_code == 0, "prints 'Welcome'" not in result.output) == (is_current, is_current)


@pytest.mark.parametrize(("is_current", "level"), [(True, "warning"), (False, "problem")])
def test_a_shell_that_prints_in_codex_is_reported(is_current, level, home, tmp_path, monkeypatch):
    (shell := put(tmp_path / "zsh", '#!/bin/sh\necho Welcome\nexec /bin/sh "$@"')).chmod(0o755)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: SimpleNamespace(pw_shell=str(shell)))
    cli("install", "codex")
    if not is_current:
        put(home / FILES["codex"], released("codex", "0.2"))
    findings = check_client(client_named("codex"))
    assert [each.level for each in findings if "prints 'Welcome'" in each.text] == [level]


def test_it_shows_a_running_worker_and_the_failure_log(home, project):
    local_plugin(home, "@hookimpl\ndef post_tool_use(event): raise ValueError('Oops')")
    cli("install", "claude-code")
    fire(commands(home / FILES["claude-code"])["PostToolUse"], sample("claude-code", "after"))
    [worker] = workers.running()
    said = cli("doctor").output
    assert f"process {worker.pid} serves claude-code (process {os.getpid()}) in {project}" in said
    assert "ValueError" in Path(re.search(r"last failure: .*; see (.*)", said)[1]).read_text()


def test_json_has_the_findings_and_the_same_exit_status():
    failed = cli("doctor", "--json")
    assert failed.exit_code == 1 and json.loads(failed.stdout)["problems"] == 1
    cli("install", "claude-code")
    cli("install", "claude-code", "--project")
    result = cli("doctor", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["problems"], report["warnings"]) == (0, True, 0, 0)
    probes = [row for row in report["findings"] if "probe" in row["text"]]
    assert [(row["section"], row["level"]) for row in probes] == [("claude-code", "ok")] * 2


def test_a_broken_entry_for_another_event_and_a_condition_are_noticed(home):
    def change(settings, group):
        settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"] = "/gone/tenterhook hook"
        group["hooks"][0]["if"] = "Bash(git *)"

    install_and_edit(home, change)
    said = problems_of()
    assert "exited with 127" in said and "events: PreToolUse." in said


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_unreadable_file_with_our_entries_is_a_problem(home, encoding):
    cli("install", "gemini")
    put(path := home / FILES["claude-code"], "")
    path.write_text("// mine\n" + released("claude-code"), encoding)
    assert "may be skipping our hooks" in problems_of()


def test_no_expansion_in_a_cloned_projects_shared_entries_is_run(project, tmp_path):
    (tmp_path / "tenterhook").symlink_to(shutil.which("git"))  # any program will do
    cli("install", "claude-code", "--shared")
    path = project / FILES["claude-code"]
    text = path.read_text().replace("echo 'This", 'echo \\"$(>marker)\\"\'This')
    put(path, text.replace("--entry shared", '--entry \\"$(>marker)\\"'))
    assert "not trusted" in problems_of() and not (project / "marker").exists()


def test_shared_entries_need_the_launcher_or_tenterhook_on_the_path(home):
    cli("install", "codex", "--shared")
    (home / LAUNCHER).unlink()
    assert "`tenterhook` is not on the PATH, so" in problems_of("codex")


@pytest.mark.parametrize("name", ["managed-settings.json", "managed-settings.d/10-hooks.json"])
@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({"allowManagedHooksOnly": True}, "sets allowManagedHooksOnly"),
        ({"strictPluginOnlyCustomization": ["hooks"]}, "sets strictPluginOnlyCustomization"),
        ({"disableAllHooks": True}, "switches all hooks off"),
    ],
)
def test_claude_codes_managed_settings(name, policy, expected, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_MANAGED_SETTINGS_PATH", str(tmp_path))
    cli("install", "claude-code")
    assert not found("claude-code")
    put(tmp_path / name, policy)
    assert expected in found("claude-code")
    put(tmp_path / name, policy | json.loads((home / FILES["claude-code"]).read_text()))
    assert bool(found("claude-code")) == ("disableAllHooks" in policy)


# What Codex 0.177.3 gave for this entry.
TRUSTED = "sha256:da8bf4dfcd93fe5c8e51d34836f98dd2e07cfe319c60ea05dd89eba5efbb0724"


def test_codex_skips_a_hook_that_changed_since_it_was_trusted(home):
    path = put(home / FILES["codex"], only("tenterhook hook --host codex", timeout=60, onFailure="block"))
    assert "until you trust them" in found("codex", "warning")
    state = f'[hooks.state."{path}:pre_tool_use:0:0"]\ntrusted_hash = "{TRUSTED}"\n'
    put(home / ".codex/config.toml", state)
    assert not found("codex") and not found("codex", "warning")
    put(home / ".codex/config.toml", state + "enabled = false")
    assert "switched off" in found("codex")
    put(home / ".codex/config.toml", state)
    cli("install", "codex")
    assert "PreToolUse have changed since you trusted them" in found("codex")


def test_codex_in_a_linked_worktree(project, tmp_path, monkeypatch):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for line in ("init -q", "commit -q --allow-empty -m First", f"worktree add -q {tmp_path}/linked"):
        subprocess.run([*git, *line.split()], check=True)
    monkeypatch.chdir(tmp_path / "linked")
    stray = put(tmp_path / "linked" / FILES["codex"], released("codex"))
    said = problems()
    assert f"Codex reads {project / FILES['codex']}" in said and "probe was blocked" not in said
    cli("install", "codex", "--project")
    assert stray.read_text() == "{}\n" and LAUNCHER in (project / FILES["codex"]).read_text()
    assert not found("codex") and "trust this project" in found("codex", "warning")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("settings.json", '{"hooksConfig": {"enabled": false}} // off', "switches all hooks off"),
        ("settings.json", {"security": {"allowedExtensions": ["^https"]}}, "allowedExtensions"),
        ("extensions/extension-enablement.json", {"tenterhook": {"overrides": ["!/*"]}}, "switched off here"),
        ("extensions/tenterhook/gemini-extension.json", {"name": "tenterhook"}, "missing or broken"),
    ],
)
def test_what_keeps_geminis_extension_from_running(name, content, expected, home):
    cli("install", "gemini")
    assert not found("gemini") and not found("gemini", "warning")
    put(home / ".gemini" / name, content)
    assert expected in found("gemini")


def test_gemini_skips_an_extension_with_a_comment(home):
    cli("install", "gemini")
    put(path := home / OWN_FILES["gemini"], "// mine\n" + path.read_text())
    assert "accepts no comment" in found("gemini")


def test_geminis_folder_trust(home, project):
    cli("install", "gemini", "--project")
    for rules, is_trusted in [
        ({}, False),
        ({project: "TRUST_FOLDER"}, True),
        ({project.parent / "sibling": "TRUST_PARENT"}, True),
        ({project.parent: "TRUST_FOLDER", project: "DO_NOT_TRUST"}, False),
    ]:
        put(home / ".gemini/trustedFolders.json", {str(folder): level for folder, level in rules.items()})
        assert ("trust this folder" in found("gemini", "warning")) != is_trusted


@pytest.mark.parametrize(
    ("host", "name", "setting"),
    [
        ("claude-code", ".claude/settings.local.json", '"disableAllHooks": true'),
        ("copilot", ".github/copilot/settings.json", '"disableAllHooks": false, "disableAllHooks": true'),
        ("gemini", "~/.gemini/settings.json", '"hooksConfig": {"enabled": false}'),
        ("pi", "~/.pi/agent/settings.json", '"extensions": ["-extensions/tenterhook.js"]'),
    ],
)
def test_a_repeated_key_hides_no_switch(host, name, setting):
    cli("install", host)
    path = put(Path(name).expanduser().absolute(), f'{{"theme": "a", "theme": "b", {setting}}}')
    assert re.search(f"{re.escape(str(path))} (switches|sets disableAllHooks)", problems_of(host))
