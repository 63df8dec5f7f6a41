"""Searches of a folder that holds a secret or a denied file."""

import subprocess

import pytest

from tenterhook import hookimpl
from tenterhook_plugins.permissions import Permissions, read_only
from tests.plugins.permissions.gate import bash, dispatch
from tests.support.agent import call, use

DENY = ["Read(./private/**)"]
SEARCHES = ["grep -r x .", "rg x", "git grep x", "git diff", "git diff main", "git log -p", "git show"]
SEARCHES += ["git stash show -p", "git status -vv", "git -C src diff", "git diff --stat -p", "diff -r . src"]


@pytest.fixture(autouse=True)
def checkout(workspace):
    (workspace / ".env").unlink()
    for name in ("private/k.txt", ".git/HEAD", "src/app.py"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(f"x in {name}\n")


@pytest.mark.parametrize("command", SEARCHES)
def test_a_search_is_approved_only_where_nothing_is_hidden(workspace, command):
    assert bash(command, approve_read_only=True).decision == "allow"
    assert bash(command, approve_read_only=True, deny=DENY).decision == "pass"
    assert bash(command, approve_read_only=True, ask=DENY).decision == "pass"
    (workspace / "tests/.env").touch()
    assert bash(command, approve_read_only=True).decision == "pass"


@pytest.mark.parametrize(
    "command",
    ["rg x src", "git diff main -- src", "git diff --stat", "git log --oneline", "git status", "ls -R"],
)
def test_what_cannot_show_a_hidden_file_is_approved(command):
    assert bash(command, approve_read_only=True, deny=DENY).decision == "allow"


def test_an_ignored_file_holds_back_only_a_search_that_could_print_it(workspace, monkeypatch):
    def approved(*commands):
        return [each for each in commands if bash(each, approve_read_only=True).decision == "allow"]

    (workspace / ".git/HEAD").unlink()
    subprocess.run(["git", "init", "-q"], check=True)
    (workspace / ".gitignore").write_text(".env\n.ignore\n/vendor\n")
    for name in (".env", "src/.env", "vendor/a.key", "vendor/b/a.key"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).touch()
    plain = ["git diff", "git diff -U1 | head", "git grep -n x", "rg x", "rg -in x src", "cd src && git diff"]
    assert approved(*plain) == plain
    assert not approved(
        *("grep -r x .", "rg -u x", "rg --no-ignore x", "rg -g '*' x", "rg x vendor/b", "rg x; grep -r x ."),
        *("git diff HEAD", "git diff --cached", "git grep x HEAD", "git grep --no-index x", "git log -p"),
        *("rg x vendor", "RIPGREP_CONFIG_PATH=a rg x", "export RIPGREP_CONFIG_PATH=a; rg x"),
    )
    for folder in (workspace.parent, workspace, workspace / "src"):
        (folder / ".ignore").write_text("!.env\n")
        assert not approved("rg x")
        (folder / ".ignore").unlink()
    monkeypatch.setenv("RIPGREP_CONFIG_PATH", "a")
    assert approved("rg x", "git diff") == ["git diff"]
    subprocess.run(["git", "add", "-f", "src/.env"], check=True)
    assert not approved(*plain)


def test_a_clients_grep_is_not_approved_through_a_link_or_past_the_limit(workspace, monkeypatch):
    def decision(path):
        return dispatch("Grep", {"pattern": "x", "path": path}, approve_read_only=True, deny=DENY).decision

    (workspace / "tests/link").symlink_to("../private")
    assert list(map(decision, ("src", ".", "tests"))) == ["allow", "pass", "pass"]
    monkeypatch.setattr(read_only, "MAX_NAMES_CHECKED", 1)
    assert decision("src") == "pass"


def test_our_grep_leaves_out_denied_and_secret_files(workspace):
    for name in (".env", "a.pem"):
        (workspace / name).write_text("x\n")
    gate = Permissions(deny=DENY, allow=["Read(a.pem)"])
    assert use(call("Grep", pattern="x", output_mode="content"), [gate], cwd=workspace).splitlines() == [
        "a.pem:1:x",
        "src/app.py:1:x in src/app.py",
        "[Files that the hooks keep from a search: 2]",
    ]


def test_our_grep_shows_nothing_if_a_plugin_cannot_say_what_to_hide(workspace):
    @hookimpl
    def hidden_paths(paths):
        raise ValueError("no list")

    output = use(call("Grep", pattern="x"), [hidden_paths], cwd=workspace)
    assert output.startswith("ERROR")
    assert "k.txt" not in output
