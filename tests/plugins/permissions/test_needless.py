"""Questions that are not asked, and what those that are asked say."""

import json

import pytest

from tenterhook import Hooks, PreToolUse, hookimpl
from tenterhook_plugins.permissions import Permissions
from tests.plugins.permissions.gate import bash, dispatch, rule_of


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("rm /scratch/a; rm -rf /scratch/b /scratch/c/*; echo a > /scratch/d; chmod +x /scratch/d", "pass"),
        ("rm -rf /scratch/run-*", "pass"),
        ("rm -rf /scratch/.*", "secret"),
        ("rm -rf /scratch", "wipe"),
        ("rm -rf /scratch/*", "wipe"),
        ("rm /scratch/*.txt", "delete"),
        ("rm -rf /scratch/$X", "delete"),
        ("rm -rf /scratch/a/$X", "delete"),
        ("rm /scratch/../a", "delete"),
        ("rm /scratch2/a", "delete"),
        ("ssh host rm /scratch/a", "delete"),
        ("rm /scratch/a.key", "secret"),
        ("rm '$UNSET/a'", "delete-file"),
    ],
)
def test_only_named_paths_below_a_scratch_folder_may_be_changed_freely(monkeypatch, command, rule):
    monkeypatch.setenv("SCRATCH", "/scratch/")
    assert rule_of(bash(command, scratch=["$SCRATCH", "$UNSET"])) == rule


def test_an_empty_variable_does_not_make_the_project_scratch(monkeypatch):
    monkeypatch.setenv("TMPDIR", "")
    assert rule_of(bash("rm -r src", scratch=["$TMPDIR"])) == "delete"


def test_the_shell_may_write_to_tmpdir(monkeypatch):
    monkeypatch.setenv("TMPDIR", "/var/folders/a/T/")
    assert rule_of(bash("make > /var/folders/a/T/log")) == "pass"
    assert rule_of(bash("rm /var/folders/a/T/log")) == "delete"


def test_a_workspace_or_home_in_scratch_is_not_scratch(home):
    settings = {"scratch": [str(home.parent)]}
    (home.parent / "link").symlink_to(home)
    assert rule_of(bash("rm -r ../../other", **settings)) == "pass"
    assert rule_of(dispatch("Write", {"file_path": "../../other"}, **settings)) == "pass"
    assert rule_of(bash("rm -r src", **settings)) == "delete"
    assert rule_of(bash("rm -r ~/Documents", **settings)) == "delete"
    assert rule_of(bash("rm -r ../../link/Documents", **settings)) == "delete"
    assert rule_of(bash("rm -r ~", **settings)) == "wipe"
    assert rule_of(bash("rm -r ../../lin*/", **settings)) == "delete"
    assert rule_of(bash(f"rm -r {home}*", **settings)) == "wipe"
    assert rule_of(bash("rm -r ~/tmp/a", scratch=["~/tmp"])) == "pass"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cp api/.env.example api/.env", "pass"),
        ("cd api && { [ -f .env ] || cp -n .env.sample .env; }", "pass"),
        ("cat api/.env.example > api/.env.local", "pass"),
        ("cp .env.example .env", "secret"),
        ("cp .env api/.env", "secret"),
        ("echo A=1 > api/.env", "pass"),
        ("cp .env.example api/.env && cat api/.env", "secret"),
        ("cp .env.example linked/.env", "secret"),
        ("cp .env.example ~/other/.env", "write"),
    ],
)
def test_a_new_dotenv_may_be_made(workspace, home, command, rule):
    (workspace / "linked").mkdir()
    (workspace / "linked/.env").symlink_to(workspace / "absent.key")
    assert rule_of(bash(command)) == rule


def test_a_file_tool_may_make_a_new_dotenv():
    assert rule_of(dispatch("Write", {"file_path": "src/.env", "content": "A=1\n"})) == "pass"
    assert rule_of(dispatch("Write", {"file_path": ".env", "content": "A=1\n"})) == "secret"
    assert rule_of(bash("cp src/.env.example src/.env", rules={"secret": "ask"})) == "secret"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("cat ~/.SSH/id_ed25519", "secret"),
        ("cat ~/.AWS/Credentials", "secret"),
        ("RM -rf src", "delete"),
        ("/bin/Rm -rf ~/PROJECT", "wipe"),
        ("CD dist; rm -rf *", "wipe"),
        ("sed -i .bak '/foo/d' a.txt", "pass"),
        ("sed -i .bak '/foo/d' /etc/hosts", "write"),
        ("sed -i -e /foo/d .env", "secret"),
        ("sed -e /foo/d -i .env README.md", "secret"),
    ],
)
def test_a_macs_commands_and_folders_meet_the_usual_rules(command, rule):
    assert rule_of(bash(command)) == rule


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("~/.claude/plans/a.md", "pass"),
        ("~/.claude/projects/-home-dev-project/memory/MEMORY.md", "pass"),
        ("~/.claude/projects/-home-dev-project/a.jsonl", "write"),
        ("~/.claude/plans/../settings.json", "guard-config"),
        ("~/.claude/plans/out/a", "write"),
        ("~/.gemini/extensions/tenterhook/hooks/hooks.json", "guard-config"),
        ("~/shared/a.py", "pass"),
        ("~/shared/.claude/settings.json", "guard-config"),
        ("~/other/a.py", "write"),
    ],
)
def test_a_clients_plans_and_memory_may_be_written_but_not_its_settings(workspace, home, path, rule):
    (home / ".claude/plans").mkdir(parents=True)
    (home / ".claude/plans/out").symlink_to(home)
    (home / ".claude/settings.json").write_text(
        json.dumps({"permissions": {"additionalDirectories": ["~/shared"]}})
    )
    event = {"host": "claude-code"}
    assert rule_of(dispatch("Write", {"file_path": path}, event=event)) == rule
    assert rule_of(bash(f"echo a > {path}", event=event)) == rule


def test_all_of_a_clients_memory_is_not_deleted_unasked():
    event = {"host": "claude-code"}
    assert rule_of(bash("rm ~/.claude/projects/a/memory/old.md", event=event)) == "pass"
    assert rule_of(bash("rm -r ~/.claude/projects/a/memory", event=event)) == "delete"
    assert rule_of(bash("rm ~/.claude/projects/a/memory/*", event=event)) == "delete"


def test_a_file_tool_or_worktree_tool_that_deletes_meets_the_same_rules():
    assert (
        rule_of(dispatch("Write", {"file_path": "README.md", "content": "", "deletes": True}))
        == "delete-file"
    )
    assert rule_of(dispatch("Write", {"file_path": "dist/a", "content": "", "deletes": True})) == "pass"
    assert rule_of(dispatch("ExitWorktree", {"action": "remove", "discard_changes": True})) == "git-discard"
    assert rule_of(dispatch("ExitWorktree", {"action": "remove"})) == "pass"


def test_the_worst_target_comes_first_with_what_would_be_lost(workspace, home):
    (home / "Documents/a").mkdir(parents=True)
    for name in ("a/1", "a/2", "3"):
        (home / "Documents" / name).touch()
    assert bash("rm -rf src ~/Documents").reason == (
        f"[delete] `rm -rf src ~/Documents` deletes {home}/Documents and all below it, outside the workspace "
        f"(3 files would be lost), and deletes {workspace}/src and all below it (1 file would be lost). "
        "If this need not be asked, see `tenterhook allow`."
    )


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("rm -rf ~", "takes in the home folder"),
        ("rm -rf .", "takes in the workspace"),
        ("rm -rf /", "takes in the whole system"),
        ("cd dist; rm -rf *", "if a cd before it fails"),
        ("rm $X", "a path that cannot be worked out"),
        ("rm .git/index", "among git's own files"),
        ("echo a > ~/other/a", "`workspaces`"),
        ("echo a > /etc/hosts", "what it holds would be replaced"),
        ("cat .env", "/.env, a secret"),
    ],
)
def test_a_reason_names_the_cause_that_fired(command, words):
    assert words in bash(command).reason


class Saver:
    def __init__(self, line="Saved."):
        self.line = line
        self.asked = []

    @hookimpl(optionalhook=True)
    def make_undoable(self, commands):
        self.asked.append([command.source for command in commands])
        return self.line


def with_saver(saver, command, **settings):
    call = PreToolUse(tool_name="Bash", tool_input={"command": command})
    return Hooks([Permissions(**settings), saver]).dispatch(call)


def test_a_question_gives_way_only_to_a_promise_of_undo():
    saver = Saver()
    outcome = with_saver(saver, "ls; rm -r src tests; unlink README.md; git reset --hard")
    assert (outcome.decision, list(outcome.notices)) == ("pass", ["Saved."])
    assert saver.asked == [["git reset --hard", "rm -r src tests", "unlink README.md"]]
    assert with_saver(Saver(None), "rm -r src").decision == "ask"
    assert with_saver(Saver(True), "rm -r src").decision == "ask"


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("rm a; git push -f", {}),
        ("rm a ~/b", {}),
        ("rm a /tmp/b", {}),
        ("rm a $X", {}),
        ("rm .env", {}),
        ("rm -r .git", {}),
        ("rm -r .", {}),
        ("rm -r .", {"rules": {"wipe": "pass"}}),
        ("shred a", {}),
        ("ssh host rm a", {}),
        ("git -C .. reset --hard", {}),
        ("git --work-tree=/ reset --hard", {}),
        ("cd $X && git reset --hard", {}),
        ("rm ../shared/a", {"workspaces": ["../shared"]}),
        ("rm a", {"rules": {"delete-file": "ask"}}),
        ("rm a", {"ask": ["rm *"]}),
        ("foo rm a", {}),
    ],
)
def test_a_promise_of_undo_relaxes_only_deletions_in_the_project(command, settings):
    saver = Saver()
    assert with_saver(saver, command, **settings).decision in ("ask", "block")
    assert not saver.asked


def test_a_question_says_why_no_undo_is_promised():
    @hookimpl(optionalhook=True)
    def make_undoable(obstacles):
        obstacles.append("src/a\x1b.bin is too large")

    reason = with_saver(make_undoable, "rm -r src").reason
    assert " No checkpoint covers it: src/a\\x1b.bin is too large. " in reason
