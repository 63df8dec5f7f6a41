"""`tenterhook install` and `uninstall`"""

import json
import re
import sys
from pathlib import Path

import pytest

from tenterhook._process.handover import DEADLINE_SECONDS
from tenterhook._process.install import installer_of
from tenterhook.hosts import client_named
from tenterhook.hosts.install import Listing
from tests.support.cli import cli
from tests.support.clients import bash, every_host, sample
from tests.support.install import (
    FILES,
    LAUNCHER,
    OWN_FILES,
    commands,
    fire,
    handlers,
    only,
    put,
    released,
)

THEIRS = {
    "name": "Zoë 文",
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo tenterhook hook"}]}
        ],
        "FileChanged": [],
    },
    "permissions": {"deny": ["Read(.env)"]},
}


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    return home / FILES["claude-code"]


def is_ours(handler):
    return Listing("Stop", (0, 0), "", handler).is_ours


def assert_denied(done):
    assert done.returncode in (0, 2) and "deny list" in done.stdout + done.stderr


def name_for(host, event):
    gemini = {"PreToolUse": "BeforeTool", "PostToolUse": "AfterTool", "Stop": "AfterAgent"}
    return gemini[event] if host == "gemini" else event


@every_host
@pytest.mark.parametrize(("options", "deadline"), [((), DEADLINE_SECONDS), (("--deadline", "300"), 300)])
def test_each_event_gets_an_entry_that_runs_the_launcher(host, options, deadline, home):
    said = cli("install", host, *options).output
    assert "On by default" in said and ("/hooks and trust" in said) == (host == "codex")
    found = handlers(home / OWN_FILES[host])
    assert list(found) == list(client_named(host).events)
    [before], [after], [stop] = (found[name_for(host, n)] for n in ("PreToolUse", "PostToolUse", "Stop"))
    words = " ".join(["--host", host, "--entry", "user", *options, "--client-pid=$PPID"])
    start = f'; /bin/sh "$HOME/{LAUNCHER}" {words}'
    unit = 1000 if host == "gemini" else 1
    [prompt] = found["BeforeAgent" if host == "gemini" else "UserPromptSubmit"]
    assert deadline + 5 < prompt["timeout"] / unit < deadline + 20
    assert before["timeout"] == after["timeout"] == stop["timeout"] == 3600 * unit
    assert before["command"] == after["command"] and before["command"].endswith(f"{start} || exit 2")
    assert before.get("onFailure") == (None if host == "gemini" else "block") and "onFailure" not in stop
    assert stop["command"].endswith(start if host == "codex" else f"{start} || true")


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
        ("gemini", "GEMINI_CLI_HOME", OWN_FILES["gemini"]),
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
    assert group["hooks"][1:] == [other] and "--host claude-code" in group["hooks"][0]["command"]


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
    script = tmp_path / "it's 我的 $tools/python"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\necho ran $@")
    script.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(script))
    cli("install", "gemini")
    [handler] = handlers(home / OWN_FILES["gemini"])["BeforeTool"]
    assert is_ours(handler)
    assert re.match(r"ran -I -S \S+ --long-timeout --host gemini ", fire(handler["command"], {}).stdout)


@pytest.mark.parametrize(
    ("command", "ours"),
    [
        ("tenterhook hook", True),
        ("A=1 /usr/bin/python3 -P -m tenterhook hook --host codex", True),
        ("uvx tenterhook hook", True),
        ("sh ~/.local/share/tenterhook/hook --host codex", True),
        ('echo tenterhook; "$@" --host codex', False),
        ("env A=1 uv run --frozen tenterhook hook 2>>~/log || exit 2", True),
        ("'/my apps/py' -I -S '/my apps/tenterhook/_process/relay.py' --client-pid=$PPID || true", True),
        ('"$(git rev-parse --show-toplevel)"/bin/tenterhook hook', True),
        ("tenterhook hook && ~/bin/backup.sh", False),
        ("tenterhook hook || ~/bin/alert.sh", False),
        ("tee log | tenterhook hook", False),
        ("tenterhook hook\n./other.sh", False),
        ("echo tenterhook hook", False),
        ("cat /lib/tenterhook/_process/relay.py", False),
        ("my-tenterhook hook", False),
        ("tenterhook check x", False),
        ("echo 'unclosed", False),
    ],
)
def test_which_commands_are_ours(command, ours):
    assert is_ours({"command": command}) == ours


@every_host
def test_the_released_install_works_and_is_upgraded_and_removed(host, home):
    old = put(home / FILES[host], released(host))
    command = commands(old)[name_for(host, "PreToolUse")]
    assert_denied(fire(command, bash(host, "sudo ls")))
    cli("uninstall", host)
    assert json.loads(old.read_text()) == {}
    put(old, released(host))
    cli("install", host)
    new = handlers(home / OWN_FILES[host])
    assert new.keys() == client_named(host).events.keys()
    assert all(len(found) == 1 and LAUNCHER in found[0]["command"] for found in new.values())
    assert "tenterhook hook" not in old.read_text()
    cli("uninstall", host)
    assert json.loads(old.read_text()) == {} and not (home / ".gemini/extensions/tenterhook").exists()


def test_an_upgrade_moves_no_hook(home):
    document = json.loads(released("codex"))
    document["hooks"]["PreToolUse"].append(theirs := {"hooks": [{"type": "command", "command": "./mine.sh"}]})
    path = put(home / FILES["codex"], document)
    cli("install", "codex")
    ours, kept = json.loads(path.read_text())["hooks"]["PreToolUse"]
    assert kept == theirs and LAUNCHER in ours["hooks"][0]["command"]


@every_host
def test_added_flags_and_variables_are_kept_as_they_were_spelt(host, home):
    flags = """--config "$HOME/my team.toml" --enable=audit --disable 'a:b'"""
    text = released(host).replace(f"--host {host}", f"--deadline 90 --host {host} {json.dumps(flags)[1:-1]}")
    put(home / FILES[host], text.replace('"command": "', '"command": "TEAM=~/x '))
    for _ in range(2):
        cli("install", host)
        for command in commands(home / OWN_FILES[host]).values():
            assert "; TEAM=~/x /bin/sh " in command and command.count(flags) == 1
            assert "--deadline 90" in command
    cli("install", host, "--deadline", "20")
    assert all(" 20 " in each and " 90 " not in each for each in commands(home / OWN_FILES[host]).values())


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini", "copilot", "cursor", "pi", "shared"])
def test_the_entries_of_0_2_are_replaced_where_they_stand_and_removed(host):
    text, scope, options = released(host, "0.2"), "user", []
    if host == "shared":
        host, scope, options = "claude-code", "shared", ["--shared"]
    installer = installer_of(client_named(host))
    path = put(Path(installer.paths(scope)[0]), text)
    events = [entry.event for entry in installer.entries(str(path))]
    assert set(events) == set(client_named(host).events) - {"PostToolBatch"}
    cli("install", host, *options)
    entries = installer.entries(str(path))
    assert [entry.event for entry in entries if entry.event != "PostToolBatch"] == events
    assert all(LAUNCHER in entry.command and entry.shared == bool(options) for entry in entries)
    put(path, text)
    cli("uninstall", host, *options)
    assert not installer.entries(str(path))


@every_host
def test_the_entries_of_0_2_guard_as_they_are(host, home):
    command = commands(put(home / FILES[host], released(host, "0.2")))[name_for(host, "PreToolUse")]
    assert_denied(fire(command, bash(host, "sudo ls")))


def test_the_launcher_goes_with_the_last_entry_even_one_in_another_project(home, project, monkeypatch):
    cli("install", "claude-code", "--project")
    monkeypatch.chdir(home)
    cli("install", "codex")
    cli("uninstall", "codex")
    assert (home / LAUNCHER).exists()
    monkeypatch.chdir(project)
    assert "removed the launcher" in cli("uninstall", "claude-code", "--project").output
    assert not (home / LAUNCHER).parent.exists()


@every_host
@pytest.mark.parametrize("damage", ["deleted", "emptied", "its environment is gone"])
def test_without_a_working_launcher_calls_block_and_the_agent_can_stop(host, damage, home):
    cli("install", host)
    launcher, found = home / LAUNCHER, commands(home / OWN_FILES[host])
    if damage == "deleted":
        launcher.unlink()
    else:
        put(launcher, "" if damage == "emptied" else launcher.read_text().replace("/bin/", "/gone/"))
    for event in ("PreToolUse", "PostToolUse"):
        done = fire(found[name_for(host, event)], {})
        assert done.returncode == 2 and "tenterhook install" in done.stderr
    stopped = fire(found[name_for(host, "Stop")], {})
    assert stopped.returncode in ((0, 1) if host == "codex" else (0,)) and not stopped.stdout


def test_a_shared_entry_prefers_the_launcher_to_the_path(home, project, tmp_path):
    cli("install", "claude-code", "--shared")
    command = commands(project / FILES["claude-code"])["PreToolUse"]
    put(tmp_path / "tenterhook", "#!/bin/sh\necho path $1 $2").chmod(0o755)
    put(home / LAUNCHER, "echo launcher $1")
    environment = {"PATH": str(tmp_path), "HOME": str(home)}
    assert fire(command, {}, env=environment).stdout == "launcher --host\n"
    (home / LAUNCHER).unlink()
    assert fire(command, {}, env=environment).stdout == "path hook --host\n"


def test_the_persons_keys_stay_unless_they_defeat_the_hook(settings):
    put(settings, only("tenterhook", args=["hook"], statusMessage="Hm", **{"if": "Bash(x)", "async": True}))
    cli("install", "claude-code")
    [handler] = handlers(settings)["PreToolUse"]
    assert handler.keys() == {"type", "command", "statusMessage", "timeout", "onFailure"}


@pytest.mark.parametrize("script", ["tenterhook hook && ~/bin/backup.sh", "cd /srv; tenterhook hook"])
def test_a_command_that_does_more_is_left_with_a_message(script, settings):
    original = put(settings, only(script)).read_text()
    for command in ("uninstall", "install", "uninstall"):
        assert f"does more than run tenterhook: {script}" in cli(command, "claude-code").output
        assert [each["command"] for each in handlers(settings)["PreToolUse"]] == [script]
    assert settings.read_text() == original


def test_gemini_gets_no_extension_that_it_would_skip(home):
    path = put(
        home / FILES["gemini"], json.loads(released("gemini")) | {"security": {"allowedExtensions": ["x"]}}
    )
    assert "told it to trust" in cli("install", "gemini").output
    assert LAUNCHER in commands(path)["BeforeTool"] and not (home / OWN_FILES["gemini"]).exists()


COMMENTED = """// My settings
{
    /* looks: "tenterhook hook", } */
    "url": "https://example.com/*a*/", // not a comment inside
    "hooks": {
        "BeforeTool": [
            {"hooks": [{"type": "command", "command": "./mine.sh"}]} // mine
        ]
    },
    "size": 1.50 // last
}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_geminis_comments_stay(newline, project):
    path = put(project / FILES["gemini"], "")
    path.write_bytes(original := COMMENTED.replace("\n", newline).encode())
    assert cli("install", "gemini", "--project").exit_code == 0
    assert len(installer_of(client_named("gemini")).entries(str(path))) == len(client_named("gemini").events)
    assert b"// mine" in path.read_bytes()
    cli("uninstall", "gemini", "--project")
    assert path.read_bytes() == original


def test_comments_in_and_around_the_old_entries_stay(home):
    lines = released("gemini").splitlines()
    path = put(home / FILES["gemini"], "".join(f"{line} // note {n}.\n" for n, line in enumerate(lines)))
    assert cli("install", "gemini").exit_code == 0
    assert re.findall(r"// note (\d+)", path.read_text()) == [str(n) for n in range(len(lines))]
    assert json.loads(re.sub("//.*", "", path.read_text())) == {}


@pytest.mark.parametrize("folder", ["uv/archive-v0/aBc", "pipx/0f3"])
def test_a_copy_in_a_cache_is_refused(folder, tmp_path, monkeypatch, settings):
    put(tmp_path / "pipx/CACHEDIR.TAG", "")
    monkeypatch.setattr(sys, "executable", str(tmp_path / folder / "bin/python"))
    result = cli("install", "claude-code")
    assert result.exit_code == 1 and "uv tool install" in result.output and not settings.exists()
    assert cli("install", "claude-code", "--shared").exit_code == 0


@every_host
def test_shared_settings_hold_no_path_and_refuse_calls_without_tenterhook(host, project, tmp_path):
    cli("install", host, "--project")
    assert "Commit" in cli("install", host, "--shared").output
    path = project / FILES[host]
    assert sys.prefix not in path.read_text() and {len(found) for found in handlers(path).values()} == {1}
    assert "Already" in cli("install", host, "--shared").output
    before, stop = (commands(path)[name_for(host, event)] for event in ("PreToolUse", "Stop"))
    refused = fire(before, bash(host, "ls"), env={"PATH": str(tmp_path)})
    assert refused.returncode == 2 and "install tenterhook" in refused.stderr
    stopped = fire(stop, sample(host, "stop"), env={"PATH": str(tmp_path)})
    assert (stopped.returncode, stopped.stdout, stopped.stderr) == (0, "", "")
    cli("uninstall", host, "--shared")
    assert json.loads(path.read_text()) == {}


def test_a_teams_own_message_is_kept_and_an_absolute_path_refused(project):
    cli("install", "claude-code", "--shared")
    path = project / FILES["claude-code"]
    put(path, re.sub("This project requires[^']*", "Run make setup; thanks.", path.read_text()))
    assert "Already" in cli("install", "claude-code", "--shared").output
    put(path, only("tenterhook hook --config=/home/me/x.toml"))
    result = cli("install", "claude-code", "--shared")
    assert result.exit_code == 1 and "--config=/home/me/x.toml" in result.output


def test_with_no_client_named_those_on_the_machine_are_listed(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Found no coding client" in cli("install").output
    put(tmp_path / "codex", "#!/bin/sh").chmod(0o755)
    (home / ".gemini").mkdir()
    result = cli("install")
    assert result.exit_code == 2 and re.findall(r"  tenterhook install (\S+)", result.output) == [
        "codex",
        "gemini",
    ]
    assert not list(home.glob(".[cg]*/**/*.json"))


def test_uninstall_with_no_host_finds_everything_and_says_what_stays(home, project, tmp_path, monkeypatch):
    cli("install", "claude-code")
    cli("install", "gemini")
    cli("install", "codex", "--project")
    cli("install", "claude-code", "--shared")
    cli("trust")
    monkeypatch.chdir(tmp_path)
    refused = cli("uninstall")
    assert refused.exit_code == 2 and f"{project}/.codex/hooks.json" in refused.output
    assert "Uninstalled" not in cli("uninstall", "--dry-run").output
    said = cli("uninstall", "--yes").output
    assert said.count("Uninstalled from") == 4 and "removed the launcher" in said
    assert f"stays until you delete it:\n  {home}/.local/state/tenterhook: checkpoints" in said
    left = [path for folder in (project, home) for path in folder.rglob("*") if path.is_file()]
    assert [path for path in left if "tenterhook" in path.read_text()] == []
    assert "in no client's settings" in cli("uninstall").output
