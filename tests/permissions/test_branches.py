"""Protected branches and forced pushes. Only the set-up runs git."""

import subprocess

import pytest

from tests.permissions.gate import bash, rule_of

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


def test_on_a_protected_branch(on_main):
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


def test_on_another_branch(on_feature):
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


def test_aliases_are_spelt_out(on_feature):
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
