"""Which paths a git command reads. Nothing here runs a command."""

import os

import pytest

from tenterhook.shell import parse
from tests.plugins.permissions.gate import bash, rule_of

PRINT_THE_FILE = """
git show HEAD:private/k.txt
git show origin/main:private/k.txt
git show 'main@{yesterday 10:30}:private/k.txt'
git show "$REV:private/k.txt"
git show :private/k.txt
git show :2:private/k.txt
git show --stat HEAD:private/k.txt
git show HEAD -- private/k.txt
git -C src show HEAD:private/k.txt
git -C src show HEAD:../private/k.txt
git -C src -C ../private show HEAD:./k.txt
cd src && git show HEAD:private/k.txt
cd / && git --git-dir ~/project/.git show HEAD:private/k.txt
git cat-file -p HEAD:private/k.txt
git cat-file blob HEAD~2:private/k.txt
echo HEAD:private/k.txt | git cat-file --batch
git diff main topic -- private/k.txt
git diff HEAD~1 private/k.txt
git diff --stat -p private/k.txt
git diff HEAD~1:private/k.txt HEAD:private/k.txt
git -C src diff -- :/private/k.txt
git -C src diff -- ':(top,literal)private/k.txt' ':!src'
git diff -- 'privat?/k.txt'
git diff-tree -p HEAD -- private/k.txt
git log -p main..topic private/k.txt
git log -U1 -- private/k.txt
git log -L 1,5:private/k.txt
git -C private blame -L 1,5 k.txt
git annotate private/k.txt
git format-patch -1 --stdout -- private/k.txt
git grep key main -- private/k.txt
git grep -e key HEAD:private/k.txt
git archive --format tar main private/k.txt
git archive HEAD:private k.txt
"""
PRINT_NO_FILE = """
git show
git show HEAD:private
git show HEAD:private/
git show --name-only HEAD -- private/k.txt
git show -s ':/fix: private/k.txt'
git cat-file -s HEAD:private/k.txt
git cat-file -e HEAD:private/k.txt
git diff --numstat -- private/k.txt
git diff -p --name-status private/k.txt
git diff HEAD~1 -- ':(exclude)private/k.txt'
git -c color.ui=never log --oneline -- private/k.txt
git diff-tree -r HEAD private
git ls-tree -r HEAD private
git ls-files private
git rev-parse HEAD:private/k.txt
git status private
"""


@pytest.fixture(autouse=True)
def checkout(home, project, monkeypatch):
    folder = home / "project"
    for name in (".git/HEAD", "private/k.txt", "src/a.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    monkeypatch.chdir(folder)
    return folder


def reads(command):
    return {os.path.relpath(path) for path in parse(command, os.getcwd()).reads()}


@pytest.mark.parametrize("command", PRINT_THE_FILE.strip().splitlines())
def test_a_git_command_that_prints_a_file_reads_it(command):
    assert reads(command) == {"private/k.txt"}
    assert rule_of(bash(command, deny=["Read(./private/**)"])) == "deny"
    assert rule_of(bash(command, secrets=["private/k.txt"])) == "secret"


@pytest.mark.parametrize("command", PRINT_NO_FILE.strip().splitlines())
def test_a_git_command_that_prints_only_names_reads_nothing(command):
    assert not reads(command)


@pytest.mark.parametrize(
    "command", ["git -C private grep key", "git archive HEAD:private", "git -C private archive HEAD"]
)
def test_a_search_or_an_archive_reads_the_folder_that_it_starts_in(command):
    assert reads(command) == {"private"}
    assert rule_of(bash(command, deny=["Read(./private/**)"])) == "deny"


def test_a_path_in_a_revision_starts_at_the_top_of_its_own_checkout(checkout):
    (checkout / "src/.git").mkdir()
    (checkout / "src/.git/HEAD").touch()
    assert reads("git -C src show HEAD:private/k.txt") == {"src/private/k.txt"}
    assert not reads("ssh host git show HEAD:private/k.txt")


@pytest.mark.parametrize(
    "command",
    [
        "git grep key private",
        "git grep key main -- private",
        "git diff private",
        "git log -p private/",
        "git show HEAD -- private",
        "cd private && git grep key",
        "cd private && git grep key main",
        "git -C private grep -e key origin/main v1.2",
    ],
)
def test_git_reads_all_of_a_folder_as_a_recursive_grep_does(command, checkout):
    folders = [
        each.path for each in parse(command, checkout).accesses if each.action == "read" and each.recursive
    ]
    assert str(checkout / "private") in folders
    assert rule_of(bash(command, deny=["Read(./private/**)"])) == "deny"


@pytest.mark.parametrize("command", ["git grep key main src", "git grep key '*.py'", "git grep key -- gone"])
def test_a_git_search_of_some_paths_does_not_read_the_whole_folder(command):
    assert "." not in reads(command)
