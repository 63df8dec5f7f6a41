"""Searches of a folder that holds a secret or a denied file."""

import subprocess

import pytest

from tenterhook import hookimpl
from tenterhook_plugins.permissions import Permissions, read_only, searches
from tests.plugins.permissions.gate import bash, dispatch, rule_of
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
    assert bash(command, approve_read_only=True, deny=DENY).decision != "allow"
    assert bash(command, approve_read_only=True, ask=DENY).decision != "allow"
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
    assert list(map(decision, ("src", ".", "tests"))) == ["allow", "ask", "pass"]
    monkeypatch.setattr(read_only, "MAX_NAMES_CHECKED", 1)
    assert decision("src") == "pass"


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments], check=True)


@pytest.fixture
def repository(workspace):
    """A first commit with private/k.txt, and a second that changes only the README."""
    (workspace / ".git/HEAD").unlink()
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "a")
    (workspace / "README.md").write_text("b\n")
    git("commit", "-qam", "b")
    return workspace


def asked(calls, **settings):
    """The calls that meet the rule. A table is the input of a client's Grep."""
    settings = settings or {"deny": DENY}

    def judge(call):
        if isinstance(call, str):
            return bash(call, **settings)
        return dispatch("Grep", {"pattern": "x", **call}, {"host": "claude-code"}, **settings)

    return [call for call in calls if rule_of(judge(call)) == "search"]


@pytest.mark.parametrize(
    "glob", ["./private/**", "k.txt", "**/priv*/*.tx[t]", "private/", "~/project/private"]
)
def test_a_search_asks_if_it_may_take_in_a_file_that_may_not_be_read(workspace, glob):
    (workspace / "tests/link").symlink_to("../private")
    (workspace / "tests/loop").symlink_to("loop")
    asks = [
        "grep -r x .",
        "rg x",
        "cd src && grep -rn x ..",
        "tar c .",
        "diff -r . src",
        "grep -R x tests",
        {},
    ]
    asks += ["grep -r --include='*.txt' x", "grep -r --exclude=private x", {"glob": "*.{py,txt}"}]
    passes = [
        "grep -r x src tests",
        "grep -rl x .",
        "grep -r --include='*.py' x",
        "rg x -g '!private'",
        "ls -R",
    ]
    passes += [
        "grep -r --exclude-dir=private x .",
        "tar c --exclude private .",
        "grep -r --exclude='*.txt' x",
    ]
    passes += [{"path": "src"}, {"glob": "*.{py,md}"}, {"glob": "!private/**"}, {"output_mode": "count"}]
    assert asked(asks + passes, deny=[f"Read({glob})"], allow=["rg *"]) == asks


def test_a_search_asks_only_about_entries_that_apply_to_it(workspace, monkeypatch):
    (workspace / ".env").touch()
    assert asked(["grep -r x ."], ask=DENY)
    assert not asked(["grep -r x ."], ask=DENY, allow=["Read(private/k.txt)"])
    assert not asked(["grep -r x ."], deny=["Read(*.csv)", {"reads": "private/**", "command": "curl *"}])
    assert rule_of(bash("grep -r x private", deny=DENY)) == "deny"
    monkeypatch.setattr(searches, "MAX_NAMES", 1)
    assert asked(["grep -r x ."], deny=["Read(*.csv)"])
    assert not asked(["grep -r x ."], deny=["Read(~/.ssh/**)"])


def test_a_search_that_skips_ignored_files_does_not_ask_about_one(repository):
    (repository / ".gitignore").write_text(".env\n")
    (repository / ".env").touch()
    asks = ["grep -r x .", "rg -uu x", "rg -g '*' x", {"glob": "*"}]
    assert asked([*asks, "rg x", "git grep x", "make && git diff", {}], deny=["Read(.env)"]) == asks


def test_git_asks_only_if_it_may_print_such_a_file(repository):
    asks = ["git log -p", "git show HEAD~1", "git grep x", "git -C src log -p --oneline", "git log -p -Sx"]
    asks += ["make && git diff", "git archive HEAD"]
    passes = ["git log -p -1", "git log -p src", "git show", "git show HEAD:README.md", "git diff --cached"]
    passes += ["git log", "git grep -l x", "git grep x -- ':!private'", "git add -u", "git -c a.b=c log"]
    passes += ["git diff -- . ':!private'", "git diff --stat"]
    assert asked([*asks, *passes, "git diff"]) == asks
    (repository / "private/k.txt").write_text("y\n")
    assert asked([*passes, "git diff"]) == ["git diff"]
    git("rm", "-qrf", "private")
    git("commit", "-qm", "c")
    assert asked(["git show", "git log -p -Sx", "git grep x"]) == ["git show", "git log -p -Sx"]


@pytest.mark.parametrize("start", ["file://", "file://localhost", "FILE:", ""])
def test_a_path_that_any_tool_is_given_meets_the_entries_for_reading(workspace, start):
    def rule(name):
        return rule_of(dispatch("mcp__a__resources/read", {"uri": f"{start}{workspace}/{name}"}, deny=DENY))

    assert (rule("private/k.txt"), rule("src/app.py")) == ("deny", "pass")


def test_another_tool_that_changes_a_file_meets_the_entries_for_writing():
    def rule(tool):
        return rule_of(dispatch(f"mcp__a__{tool}", {"path": "src/app.py"}, deny=["Write(src/**)"]))

    assert (rule("write_file"), rule("read_file")) == ("deny", "pass")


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
