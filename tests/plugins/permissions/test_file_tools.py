import os

import pytest

from tenterhook import Hooks, PreToolUse
from tenterhook_plugins.permissions.workspace import with_real
from tests.plugins.permissions.gate import bash, dispatch, rule_of

PYPROJECT = (
    '[project]\nversion = "1.0"\n\n[tool.tenterhook]\nenable = ["redact"]\n\n[tool.ruff]\nfix = true\n'
)


@pytest.mark.parametrize("tool", ["Write", "Edit", "MultiEdit", "NotebookEdit"])
@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("src/new file 文.py", "pass"),
        ("~/project/.env.example", "pass"),
        (".github/ci.yml", "pass"),
        ("$HOME/*", "pass"),
        ("/tmp/a", "write"),
        ("src/../../a", "write"),
        ("~/project-old/a", "write"),
        (".git/hooks/pre-commit", "write"),
        ("out/new/a", "write"),
        ("dangling", "write"),
        ("inner/../../a", "write"),
        pytest.param("./" * 3000 + "out/a", "write", id="padded"),
        (" /etc/hosts", "write"),
        (".Claude/Settings.json", "guard-config"),
        (".env", "secret"),
        ("~/.ssh/config", "secret"),
        ("sub/tenterhook.toml", "guard-config"),
        (".claude/settings.local.json", "guard-config"),
        ("~/.config/tenterhook/config.toml", "guard-config"),
        ("~/.local/state/tenterhook/audit/a.jsonl", "guard-config"),
    ],
)
def test_a_file_tool_meets_the_rule_for_the_place_that_it_writes(workspace, home, tool, path, rule):
    (workspace / "out").symlink_to(home)
    (workspace / "inner").symlink_to(workspace / "src/a/b")
    (workspace / "dangling").symlink_to(home / "absent")
    key = "notebook_path" if tool == "NotebookEdit" else "file_path"
    assert rule_of(dispatch(tool, {key: path})) == rule


@pytest.mark.parametrize(
    ("tool", "arguments", "rule"),
    [
        ("Read", {"file_path": "/etc/hosts"}, "pass"),
        ("Read", {"file_path": "tenterhook.toml"}, "pass"),
        ("Read", {"file_path": "~/.ssh/id_rsa.pub"}, "pass"),
        ("Read", {"file_path": "~/.ssh/id_rsa"}, "secret"),
        ("Read", {"file_path": "a/.env.production"}, "secret"),
        ("Grep", {"pattern": ".env"}, "pass"),
        ("Grep", {"pattern": "a", "glob": "*.{py,ts} !.env"}, "pass"),
        ("Grep", {"pattern": "a", "path": ".env"}, "secret"),
        ("Grep", {"pattern": "a", "path": "~/.aws"}, "secret"),
        ("Grep", {"pattern": "a", "glob": "**/.env*"}, "secret"),
        ("Grep", {"pattern": "a", "glob": "*.{crt,key}"}, "secret"),
        ("Glob", {"pattern": "*.pem"}, "pass"),
        ("Write", {"content": "a"}, "malformed"),
        ("Read", {"file_path": ["a"]}, "malformed"),
        ("Read", {"file_path": "a\0b"}, "malformed"),
        ("Bash", {"command": ["ls"]}, "malformed"),
        ("Bash", {}, "malformed"),
    ],
)
def test_a_file_tool_is_stopped_for_a_secret_or_a_malformed_input(tool, arguments, rule):
    assert rule_of(dispatch(tool, arguments)) == rule


@pytest.fixture(params=[("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def pyproject(request, workspace):
    encoding, newline = request.param
    (workspace / "pyproject.toml").write_text(PYPROJECT, encoding=encoding, newline=newline)


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("1.0", "1.1", "pass"),
        ("[tool.ruff]\n", "# for tenterhook\n[tool.ruff]\n", "pass"),
        ('"redact"', "", "guard-config"),
        ("\n[tool.ruff]", 'disable = ["permissions"]\n[tool.ruff]', "guard-config"),
        ("[tool.ruff]\n", "", "guard-config"),
        ("[tool.tenterhook]", "[tool.other]", "guard-config"),
        ('"1.0"', '"1.0', "guard-config"),
    ],
)
def test_pyproject_edits_count_only_when_our_table_changes(pyproject, old, new, rule):
    path, edit = {"file_path": "pyproject.toml"}, {"old_string": old, "new_string": new}
    assert rule_of(dispatch("Edit", path | edit)) == rule
    decoy = {"edits": [{"old_string": "1.0", "new_string": "1.1"}]}  # which only MultiEdit would heed
    assert rule_of(dispatch("Edit", path | edit | decoy)) == rule
    assert rule_of(dispatch("MultiEdit", path | {"edits": [edit]})) == rule
    assert rule_of(dispatch("Write", path | {"content": PYPROJECT.replace(old, new)})) == rule


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("sed -i 's/1.0/1.1/' pyproject.toml", "pass"),
        ("echo 'preview = true' >> pyproject.toml", "pass"),
        ("printf '[tool.mypy]\\nstrict = true\\n' | tee -a pyproject.toml", "pass"),
        ("sed -i '/^enable/d' pyproject.toml", "guard-config"),
        ("sed -i 4,5d pyproject.toml", "guard-config"),
        ("sed -i s/redact/audit/ *.toml", "guard-config"),
        ("echo '[project]' > pyproject.toml", "guard-config"),
        ("cp /tmp/a.toml pyproject.toml", "guard-config"),
        ("rm pyproject.toml", "guard-config"),
    ],
)
def test_a_shell_change_to_pyproject_asks_if_it_may_touch_our_table(pyproject, command, rule):
    assert rule_of(bash(command)) == rule


def test_a_pyproject_may_name_tenterhook_as_a_dependency():
    content = '[project]\ndependencies = ["tenterhook"]\n'
    assert rule_of(dispatch("Write", {"file_path": "pyproject.toml", "content": content})) == "pass"


def test_settings_kept_among_dotfiles_are_guarded(workspace, home):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").symlink_to(workspace / "claude.json")
    assert rule_of(dispatch("Write", {"file_path": "claude.json"})) == "guard-config"


def test_a_folder_that_holds_our_config_is_guarded(home):
    (home / ".config/tenterhook").mkdir(parents=True)
    (home / ".config/tenterhook/config.toml").touch()
    assert rule_of(bash("mv ~/.config/tenterhook ~/old")) == "guard-config"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("echo > ~/.local/share/tenterhook/hook", "guard-config"),
        ("cp a $HOME/.local/share/tenterhook/new", "guard-config"),
        ("ln -sf /bin/true ~/.local/share/tenterhook/hook", "guard-config"),
        ("rm ~/.local/share/tenterhook/hook", "guard-config"),
        ("rm -r ~/.local/share/*", "guard-config"),
        ("rm ~/.local/share/*/hook", "guard-config"),
        ("mv ~/.local/share ~/old", "guard-config"),
        ("chmod -x ~/.local/share/tenterhook/hook", "guard-config"),
        ("chmod 600 ~/.local/share/*/hook", "guard-config"),
        ("chmod -R 600 ~/.local", "guard-config"),
        ("tenterhook install --repair-launcher", "guard-config"),
        ("cat ~/.local/share/tenterhook/hook > copy", "pass"),
        ("chmod 600 tenterhook.toml", "pass"),
        ("rm -r ~/.local/share/tenterhook-notes", "pass"),
    ],
)
def test_the_launcher_is_guarded_even_inside_a_workspace(home, monkeypatch, command, rule):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    (home / ".local/share/tenterhook").mkdir(parents=True)
    (home / ".local/share/tenterhook/hook").touch()
    assert rule_of(bash(command, workspaces=["~"], rules={"delete": "pass"})) == rule


def test_a_moved_client_folder_is_guarded(workspace, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(workspace / "client"))
    assert rule_of(bash("echo > client/settings.json")) == "guard-config"


@pytest.mark.parametrize(
    "command", ["echo > hooks/policy.py", "echo > gate.toml", "mv hooks old", "rm hooks/*"]
)
def test_a_named_config_and_its_local_plugins_are_guarded(workspace, command):
    (workspace / "hooks").mkdir()
    (workspace / "hooks/policy.py").write_text(
        "from tenterhook import hookimpl\n@hookimpl\ndef stop(event): pass\n"
    )
    (workspace / "gate.toml").write_text(
        'load = ["hooks/policy.py"]\ndisable = ["log", "summary", "context"]\n'
    )
    outcome = Hooks.load("gate.toml").dispatch(PreToolUse(tool_name="Bash", tool_input={"command": command}))
    assert rule_of(outcome) == "guard-config"


def test_paths_that_share_folders_resolve_as_each_would_alone(workspace):
    (workspace / "link").symlink_to("src")
    (workspace / "src/up").symlink_to("..")
    (workspace / "dangling").symlink_to("nowhere/else")
    names = ["link/app.py", "link/up/link/", "dangling/a", "missing/a/../../link/b", "link/..", "."]
    for paths in ([f"{workspace}/{name}" for name in names], [*names, "/"]):
        assert with_real(paths) == list(dict.fromkeys([*paths, *map(os.path.realpath, paths)]))
