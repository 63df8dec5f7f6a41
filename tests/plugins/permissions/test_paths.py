"""A path gets one verdict, however it is spelt and whichever worktree it is in."""

import json
import os
import sys
import unicodedata
from pathlib import Path

import pytest

from tenterhook import Stop, data_dir
from tenterhook._trust import set_trusted
from tenterhook.shell import parse
from tests.plugins.permissions.gate import bash, dispatch, rule_of
from tests.support.disks import ignore_spelling

COMPOSED = "Développement"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
BOTH_WAYS = pytest.mark.parametrize(("one", "other"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])


def write(path, cwd=".", project=None, **settings):
    where = {"cwd": str(cwd), "project_dir": str(project or cwd)}
    return rule_of(dispatch("Write", {"file_path": str(path), "content": ""}, where, **settings))


def add_worktree(main, folder):
    """Writes the files that `git worktree add` does."""
    entry = main / ".git/worktrees" / folder.name
    for each in (entry, folder):
        each.mkdir(parents=True)
    for git_dir in (entry, main / ".git"):
        (git_dir / "HEAD").write_text("ref: refs/heads/work\n")
    (entry / "commondir").write_text("../..\n")
    (entry / "gitdir").write_text(f"{folder}/.git\n")
    (folder / ".git").write_text(f"gitdir: {entry}\n")
    return folder


@pytest.fixture
def checkouts(workspace, home):
    folders = (workspace / ".claude/worktrees/inner", home / "outer")
    return [workspace, *(add_worktree(workspace, folder) for folder in folders)]


@pytest.mark.parametrize("below", [".", "service"])
def test_path_rules_hold_in_every_checkout_wherever_the_call_is(checkouts, below):
    settings = {"deny": ["Write(d/**)"], "secrets": ["config/live.yml"]}
    projects = [checkout / below for checkout in checkouts]
    for began in projects:
        for cwd in projects:
            for target in projects:
                assert write(target / "d/a", cwd, began, **settings) == "deny"
                assert write(target / "config/live.yml", cwd, began, **settings) == "secret"
                assert write(target / "src/d/a", cwd, began, **settings) != "deny"


def test_a_rule_for_the_folder_that_holds_a_worktree_does_not_cover_a_call_in_it(checkouts):
    main, inner, _ = checkouts
    assert write(inner / "a", inner, main, deny=["Write(.claude/**)"]) == "pass"
    assert write(inner / "a", main, main, deny=["Write(.claude/**)"]) == "deny"
    assert write(main / ".claude/a", inner, main, deny=["Write(.claude/**)"]) == "deny"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("echo x > d/a", "deny"),
        ("echo x > d/$NAME", "deny"),
        ("rm -r d", "deny"),
        ("echo x > $(git rev-parse --show-toplevel)/d/a", "deny"),
        ("echo x > $(git rev-parse --git-common-dir)/hooks/pre-commit", "write"),
        ("echo x > a", "pass"),
    ],
)
def test_a_command_in_a_worktree_is_judged_as_in_the_main_checkout(checkouts, command, rule):
    for cwd in checkouts:
        where = {"cwd": str(cwd), "project_dir": str(checkouts[0])}
        assert rule_of(bash(command, event=where, deny=["Write(d/**)"])) == rule


def test_a_session_that_began_in_a_worktree_does_not_gain_the_main_checkout(checkouts):
    main, _, outer = checkouts
    assert write(main / "a", main, outer) == "write"


@BOTH_WAYS
def test_a_rule_matches_either_unicode_form_on_any_disk(one, other):
    assert write(f"{one}/a", deny=[f"Write({other}/**)"]) == "deny"
    assert write(f"{one}/a", secrets=[f"{other}/a"]) == "secret"


@BOTH_WAYS
@pytest.mark.parametrize("case", [True, False])
def test_a_project_is_the_workspace_in_either_unicode_form(home, monkeypatch, one, other, case):
    (home / one).mkdir()
    ignore_spelling(monkeypatch, home, case=case)
    for project, target in ((one, other), (other, one)):
        assert write(home / target / "a", home / project) == "pass"
        assert write(home / target / "d/a", home / project, deny=["Write(d/**)"]) == "deny"


@pytest.mark.parametrize("stored", [COMPOSED, DECOMPOSED, COMPOSED.lower()])
def test_trust_that_is_stored_under_any_spelling_counts_and_can_be_revoked(home, monkeypatch, stored):
    (home / DECOMPOSED).mkdir()
    os.makedirs(data_dir())
    Path(data_dir(), "trust.json").write_text(
        json.dumps({"version": 1, "data": {"folders": [str(home / stored)]}})
    )
    ignore_spelling(monkeypatch, home)
    events = [Stop(cwd=str(home / name)) for name in (COMPOSED, DECOMPOSED)]
    assert all(event.trusted for event in events)
    set_trusted(str(home / COMPOSED.upper()), False)
    assert not any(event.trusted for event in events)


def test_trust_does_not_follow_a_link_that_took_the_folders_place(home, workspace):
    set_trusted(str(home / "gone"), True)
    (home / "gone").symlink_to(workspace)
    assert not Stop(cwd=str(workspace)).trusted


@pytest.mark.parametrize("below", [".", "project", "2026"])
def test_the_projects_own_disk_decides_whether_case_counts(home, monkeypatch, below):
    project = home / "disk" / below
    (project / "src").mkdir(parents=True)
    ignore_spelling(monkeypatch, home / "disk")
    assert write("Migrations/1.sql", project, deny=["Write(migrations/**)"]) == "deny"
    assert write("Migrations/1.sql", project, deny=[f"Write(/{project}/migrations/**)"]) == "deny"
    assert parse("tee DB/a", project).writes("db/**")


def test_case_counts_on_a_disk_that_keeps_it(workspace):
    if (workspace / "SRC").exists():
        pytest.skip("this disk ignores case")
    (workspace / "SRC").mkdir()
    assert write("Migrations/1.sql", deny=["Write(migrations/**)"]) == "pass"


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("echo x > {}/a", "pass"),
        ("rm -r {}", "delete"),
        ("rm build/{}", "pass"),
        ("cat {}/.env", "secret"),
        ("cd {} && git status", "pass"),
    ],
)
def test_a_very_deep_path_gets_a_verdict(command, rule):
    settings = {"deny": ["Write(**/x/**/y)"], "protected_branches": ["main"]}
    assert rule_of(bash(command.format("/".join("a" * 1500)), **settings)) == rule


def test_a_very_deep_project_or_setting_gets_a_verdict(workspace):
    deep = workspace / "/".join("a" * 1500)
    assert write(deep / "b", deep) == "pass"
    assert write(deep / "b", secrets=[str(deep)]) == "secret"


def test_deleting_a_very_deep_folder_that_exists_gets_a_verdict():
    folders = ["/".join("a" * depth) for depth in range(1, 1101)]
    try:
        for folder in folders:
            os.mkdir(folder)
        assert rule_of(bash("rm -r a")) == "delete"
    finally:  # `shutil.rmtree` would recurse
        for folder in filter(os.path.isdir, reversed(folders)):
            os.rmdir(folder)


def lines_run(function):
    count, previous = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize(("program", "name"), [("rm", "src/{}"), ("rm", "build/{}"), ("tee", "{}/.env")])
@pytest.mark.parametrize("allow", [[], ["Write(src/**)"]], ids=["plain", "allowed"])
def test_each_further_name_in_a_command_adds_the_same_work(program, name, allow):
    def work(count):
        command = " ".join([program, *(name.format(number) for number in range(1000, 1000 + count))])
        return lines_run(lambda: bash(command, allow=allow))

    _, few, more, most = map(work, (1, 60, 120, 180))  # the first imports; the rest fit no `allow` entry
    assert most - more < 1.02 * (more - few)
