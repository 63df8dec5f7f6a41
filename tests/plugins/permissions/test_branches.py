"""Protected branches and forced pushes. Only the set-up runs git."""

import subprocess

import pytest

from tenterhook_plugins.permissions import branches
from tests.plugins.permissions.gate import bash, dispatch, rule_of

PROTECTED = {"protected_branches": ["main", "release/*"]}


def git(*arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def on_main(workspace):
    git("init", "-b", "main")
    git("commit", "--allow-empty", "-m", "a")


@pytest.fixture
def on_feature(on_main):
    git("switch", "-c", "feature")


def wrong(expected, **settings):
    found = {command: rule_of(bash(command, **settings)) for command in expected}
    return {command: rule for command, rule in found.items() if rule != expected[command]}


def test_a_commit_or_push_is_blocked_on_a_protected_branch(on_main):
    blocked = [
        "git commit -m a",
        "cd src && env A=1 git -c a.b=c commit -C HEAD",
        "git push",
        "git push -u origin HEAD",
        'git push origin "$(git branch --show-current)"',
        "git cherry-pick a",
        "git merge feature",
        "git checkout README.md && git commit",
        "git checkout feature -- a && git commit",
        "git switch -c a && git switch - && git commit",
        "(cd ~ && git switch a); git commit",
        "git commit && git switch -c a",
        "git commit -m -h",
        "git push --recurse-submodules check origin",
        "git -c alias.ci=commit ci",
    ]
    passed = [
        "git pull; git merge --ff-only origin/main; git merge --abort; git status",
        "git switch -c a && git commit -m main && git push -u origin a",
        "git checkout -b a main && git commit && git push",
        "git checkout --detach && git commit",
        "git worktree add -b a ../a && cd ../a && git commit",
        "git push origin main:a",
        "git push --tags; git push -n; git commit --dry-run",
        "cd ~ && git commit",
    ]
    assert not wrong(dict.fromkeys(blocked, "protected-branch") | dict.fromkeys(passed, "pass"), **PROTECTED)


def test_only_what_reaches_a_protected_branch_is_blocked_from_another_branch(on_feature):
    blocked = [
        "git push origin main",
        "git push origin HEAD:main",
        "git push origin feature +a:refs/heads/release/1",
        "git push origin :main",
        "git push --delete origin main",
        "git push --all",
        "git push --mirr",
        "git subtree push --prefix a origin main",
        "git -c remote.pushDefault=b -c remote.b.push=HEAD:main push",
        "git symbolic-ref HEAD refs/heads/main; git commit",
        "git stash branch release/3; git commit",
        "git clone -b main url ../b && cd ../b && git commit",
        "git push origin 'refs/heads/*:refs/heads/*'",
        "git -c push.default=matching push",
        "git switch main && git commit",
        "git checkout main; git merge feature",
        "git checkout - && git push",
        "git switch main || git switch master; git commit",
        "for b in main feature; do git switch $b; git commit; done",
        "git switch -c release/2 && git commit",
        "git checkout -t origin/release/1 && git commit",
        "git branch -M main && git push -u origin HEAD",
        "git worktree add ../a main && git -C ../a commit",
        'B=main; bash -c "git push origin $B"',
    ]
    unknown = ["git push origin $B", "git switch $B && git commit", "cd $D && git commit"]
    unknown += ["git clone https://example.com/b.git && cd b && git push", "git switch @{-2} && git commit"]
    passed = ["git commit -m main && git push", "git push origin maintenance", "git push main"]
    passed += [
        "git switch main && git switch -c a && git commit",
        "git switch main; git switch feature; git commit",
    ]
    expected = dict.fromkeys(blocked, "protected-branch") | dict.fromkeys(unknown, "dynamic")
    assert not wrong(expected | dict.fromkeys(passed, "pass"), **PROTECTED)


def test_every_branch_that_a_script_could_be_on_counts(on_feature):
    blocked = [
        "git switch main || git switch -c a",
        "git switch -c a || git switch main",
        "git switch main; test -f x && git switch feature",
        "git switch main; [[ -f x ]] || git switch feature",
        "git switch main; [[ -f x ]] && git switch feature",
        "git switch main; git switch misspelt",
        "git switch main; git switch feature || true",
        "if test -f x; then git switch main; else git switch feature; fi",
        "if ! git switch main; then git switch -c a; fi",
        "if test -f x; then B=main; else B=feature; fi; git switch $B",
        "case $1 in a) git switch main;; *) git switch feature;; esac",
        "(git switch main || git switch -c a)",
        "(git switch main; test -f x && exit; git switch feature)",
        "bash -c 'git switch main || git switch -c a'",
        "x=$(git switch main || git switch -c a)",
        "git switch main | cat",
        "f() { git switch main; test -f x && return; git switch feature; }; f",
        "git switch main; while read x; do git switch feature; done",
        "git switch main; for x in *.none; do git switch feature; done",
        "git switch main; ls | xargs -I x git switch feature",
        "for b in main feature; do git switch $b && break; done",
        "for b in main feature; do git switch $b; test -f x || continue; git switch main; done",
        "until git switch main; do git switch -c a; done",
        "git switch main || git switch -c a; git switch -c b; git switch -",
        "git -c alias.go='!git switch main || git switch -c a' go",
    ]
    passed = [
        "git switch main || git switch -c a; git switch -c b",
        "git switch main && git switch -c a",
        "git switch main; git switch a || git switch -c a",
        "git switch main; git switch feature || git switch -c feature",
        "git switch main; git switch -c a || git switch a",
        "git switch main; git switch -c a origin/a || git switch -c a",
        "git switch main; git branch a; git switch a",
        "git switch main; git fetch; git switch theirs",
        "git switch main; git switch -c a || exit 1",
        "git switch main; die() { exit 1; }; git switch -c a || die",
        "git switch main; git switch -c a 2>&1 | tail -1",
        "git switch main; (git switch -c a)",
        "git switch main; if test -f x; then git switch -c a; else git switch feature; fi",
        "git switch main; for b in a b; do git switch -c $b; done",
        "git switch main; git -c alias.go=switch go -c a",
        "if test -f x; then git switch main; exit; fi",
    ]
    expected = dict.fromkeys(blocked, "protected-branch") | dict.fromkeys(passed, "pass")
    assert not wrong({f"{start}; git commit": rule for start, rule in expected.items()}, **PROTECTED)


def test_a_commit_counts_only_the_switches_that_lead_to_it(on_feature):
    expected = {
        "while read x; do git commit; git switch main; done": "protected-branch",
        "trap 'git commit' EXIT; git switch main; exit": "protected-branch",
        "git switch main; git switch feature || git commit": "protected-branch",
        "git switch main; (git switch -c a || exit 1) && git commit": "pass",
        "git switch main || git switch -c a; git push": "protected-branch",
        "git switch main || git commit": "pass",
        "if test -f x; then git switch main; else git commit; fi": "pass",
        "while read x; do git -c alias.none='!' none; done; git commit": "pass",
        "unheard-of git switch main; git commit": "dynamic",
    }
    assert not wrong(expected, **PROTECTED)


def test_a_lease_asks_if_the_script_could_be_on_the_default_branch(on_feature):
    assert rule_of(bash("git switch main || git switch -c a; git push --force-with-lease")) == "git-remote"


@pytest.mark.parametrize(("ignores_case", "rule"), [(True, "protected-branch"), (False, "pass")])
def test_a_branch_name_ignores_case_where_the_disk_does(on_feature, monkeypatch, ignores_case, rule):
    monkeypatch.setattr(branches, "ignores_case", lambda folder: ignores_case)
    commands = [
        "git checkout Main && git commit",
        "git switch -c Release/1; git commit",
        "git push origin MAIN",
    ]
    assert not wrong(dict.fromkeys(commands, rule), **PROTECTED)
    git("symbolic-ref", "HEAD", "refs/heads/Main")  # as `git checkout Main` leaves it on such a disk
    assert rule_of(bash("git commit", **PROTECTED)) == rule


def test_a_repository_that_the_script_makes_has_a_branch_of_its_own(on_main):
    git("init", "--bare", "-b", "demo", "kept.git")
    passed = [
        "git init -b demo f && git -C f commit -m x",
        "git init --initial-branch=demo f; cd f/sub; git commit",
        "mkdir f && cd f && git init && git add . && git commit",
        "git -C src init -b demo && git -C src commit",
        "git init f && git -C f switch -c a && git -C f commit",
        "git init -b demo f && git --git-dir=f/.git --work-tree=f commit",
        "git --git-dir=f.git init -b demo && git --git-dir=f.git --work-tree=. commit",
        "git --git-dir=kept.git --work-tree=. commit",
        "git clone -b demo url f && git -C f commit",
        "git worktree add --lock --reason why -b demo f main && git -C f commit",
    ]
    blocked = [
        "git init -b demo && git commit",
        "git init -b demo . && git commit",
        "cd src && git init -b demo .. && git commit",
        "git --git-dir=.git init -b demo && git commit",
        "git clone -b demo url . ; git commit",
        "git init -b demo f && git commit",
        "git init -b demo f && git -C f --git-dir=../.git commit",
        "git init -b main f && git -C f commit",
        "git -c init.defaultBranch=main init f && git -C f commit",
        "git init -b main f; git init -b demo f; git -C f commit",
        "test -f x && git init -b demo src; git -C src commit",
        "git -C src commit; git init -b demo src",
        "git init f && git -C f switch -c a && git commit",
    ]
    unknown = ["export GIT_DIR=$PWD/.git; git init -b demo f && git -C f commit"]
    expected = dict.fromkeys(blocked, "protected-branch") | dict.fromkeys(unknown, "dynamic")
    assert not wrong(expected | dict.fromkeys(passed, "pass"), **PROTECTED)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("github__push_files", {"branch": "main", "files": [{"path": "a", "content": "b"}]}),
        ("github__create_or_update_file", {"branch": "refs/heads/release/1"}),
        ("github__delete_file", {"branch": "main"}),
        ("github__update_ref", {"ref": "heads/main"}),
        ("github__create_branch", {"branch": "release/2", "from_branch": "a"}),
        ("github__merge_branch", {"base": "main", "head": "a"}),
        ("github__createCommitOnBranch", {"input": {"branch": {"branchName": "main"}}}),
        ("gitea__update_file", {"branch_name": "main"}),
        ("gitlab__cherry_pick_commit", {"targetBranch": "main"}),
        ("gitlab__delete_branch", {"name": "main"}),
        ("git__git_push", {"branch": "a", "remoteBranch": "main"}),
        ("git__git_push", {"refspec": "+HEAD:main"}),
        ("git__git_commit", {"repo_path": ".", "message": "a"}),
        ("git__git_push", {"repo_path": ".", "branch": "HEAD"}),
        ("github__push_test_results", {"branch": "main"}),
        ("gitlab__merge_merge_request", {"source_branch": "a", "target_branch": "main"}),
        ("wiki__publish_page", {"branch": "main", "content": "a"}),
    ],
)
def test_an_mcp_tool_may_not_write_to_a_protected_branch(on_main, tool, arguments):
    outcome = dispatch(f"mcp__{tool}", arguments, **PROTECTED)
    assert outcome.decision == "block"
    assert "[protected-branch]" in outcome.reason


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("github__push_files", {"branch": "a", "message": "main", "files": [{"path": "main"}]}),
        ("github__get_file_contents", {"ref": "main"}),
        ("github__list_commits", {"branch": "main"}),
        ("github__commit_history", {"branch": "main"}),
        ("github__create_branch", {"branch": "a", "from_branch": "main"}),
        ("github__create_pull_request", {"base": "main", "head": "a"}),
        ("github__run_workflow", {"ref": "main"}),
        ("github__merge_branch", {"base": "a", "head": "main"}),
        ("gitlab__create_branch", {"branch": "a", "ref": "main"}),
        ("gitlab__create_merge_request", {"source_branch": "a", "target_branch": "main"}),
        ("gitlab__create_commit", {"branch": "a", "start_branch": "main"}),
        ("gitea__create_file", {"branch_name": "main", "new_branch_name": "a"}),
        ("git__git_checkout", {"repo_path": ".", "branch_name": "main"}),
        ("git__git_reset", {"repo_path": "."}),
        ("git__git_push", {"branch": "main", "remoteBranch": "a"}),
    ],
)
def test_an_mcp_tool_may_read_a_protected_branch_start_from_it_or_propose_a_change(on_main, tool, arguments):
    assert rule_of(dispatch(f"mcp__{tool}", arguments, **PROTECTED)) == "pass"


@pytest.mark.parametrize(
    "config",
    [
        {"push.default": "upstream", "branch.feature.merge": "refs/heads/main"},
        {"remote.origin.push": "HEAD:main"},
    ],
)
def test_config_may_send_a_bare_push_elsewhere(on_feature, config):
    for key, value in config.items():
        git("config", key, value)
    assert rule_of(bash("git push", **PROTECTED)) == "protected-branch"
    assert rule_of(bash("git push --force-with-lease")) == "git-remote"


def test_a_checkout_that_switches_nothing_leaves_the_branch_protected(on_main, workspace):
    git("add", "README.md")
    git("branch", "taken")
    (workspace / "README.md").unlink()
    expected = {
        "git checkout README.md && git commit": "protected-branch",
        "git checkout -b taken; git commit": "protected-branch",
        "git checkout -b taken || git checkout taken; git commit": "pass",
        "git checkout -B taken; git commit": "pass",
        "git branch -d taken; git checkout -b taken; git commit": "pass",
    }
    assert not wrong(expected, **PROTECTED)


def test_a_git_alias_is_judged_as_what_it_stands_for(on_feature):
    for name, text in {"co": "checkout", "ship": "!git add -A && git push origin", "loop": "loop"}.items():
        git("config", f"alias.{name}", text)
    expected = dict.fromkeys(["git co main && git commit", "git ship main"], "protected-branch")
    assert not wrong(expected | dict.fromkeys(["git ship feature", "git loop"], "pass"), **PROTECTED)


def test_no_allow_lifts_the_protection_and_the_reason_offers_a_branch(on_main):
    reason = bash("git commit", allow=["git *"], **PROTECTED).reason
    assert "commits on main, a protected branch" in reason
    assert "git switch -c" in reason


def test_a_lease_passes_to_a_known_branch_of_ones_own(on_feature):
    git("update-ref", "refs/remotes/origin/trunk", "HEAD")
    git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    git("tag", "v1")
    passed = ["", "origin HEAD", "origin other", "--force-if-includes origin main:other"]
    asked = ["origin main", "origin HEAD:master", "origin trunk", "origin $B", "origin v1", "origin a main"]
    asked += ["-f", "origin +feature", "--all", "--tags", "origin :feature"]
    expected = dict.fromkeys(passed, "pass") | dict.fromkeys(asked, "git-remote")
    assert not wrong({f"git push --force-with-lease {rest}": rule for rest, rule in expected.items()})
    assert rule_of(bash("git switch main && git push --force-with-lease")) == "git-remote"
    assert bash("git push --force-with-lease", rules={"git-remote": "block"}).decision == "block"


def test_a_lease_asks_where_the_branch_is_unknown():
    assert rule_of(bash("git push --force-with-lease")) == "git-remote"


def test_a_forced_push_names_the_branch_the_loss_and_the_safe_way(on_feature):
    reason = bash("git push -f").reason
    assert "overwrites the history of feature" in reason
    assert "would be lost" in reason
    assert "--force-with-lease" in reason
    assert "deletes old on the remote" in bash("git push origin :old").reason


def test_a_linked_worktree_is_inside_the_workspace(on_main, home):
    git("worktree", "add", str(home / "linked"))
    git("worktree", "add", str(home / "sibling"))
    (home / "forged").mkdir()
    (home / "forged/.git").write_text((home / "linked/.git").read_text())
    expected = {
        "echo a > ~/linked/a; rm -rf ~/linked/dist": "pass",
        "echo a > ~/linked/.git": "write",
        "echo a > ~/forged/a": "write",
        "rm -rf ~/linked": "delete",
    }
    assert not wrong(expected)
    assert rule_of(bash("echo a > ~/sibling/a", event={"cwd": str(home / "linked")})) == "pass"
