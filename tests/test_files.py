"""Canonical paths, checkouts, and reading and locking files."""

import os
import subprocess
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenterhook import Stop, TenterhookError
from tenterhook.files import (
    canonical,
    find_checkout,
    ignores_case,
    private_dir,
    read_json,
    read_text,
    wait_for_lock,
)
from tests.support.disks import ignore_spelling

COMPOSED = "Développement"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)


def git(*arguments, cwd):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def test_links_are_followed_as_realpath_follows_them(project):
    (project / "a/b").mkdir(parents=True)
    for name, target in {"up": "..", "far": project / "a/b", "a/near": "b", "lost": "no/where"}.items():
        (project / name).symlink_to(target)
    cache = {}

    @given(st.lists(st.sampled_from(["a", "b", "up", "far", "near", "lost", "no", "..", ".", ""])))
    def agrees(names):
        path = "/".join([".", *names])
        assert canonical(path) == canonical(path, cache) == os.path.realpath(path)

    agrees()


@pytest.mark.parametrize("path", ["loop", "loop/a", "a\0b", "a/" * 50_000 + "b"], ids=lambda path: path[:6])
def test_a_path_that_cannot_be_opened_still_has_a_spelling(project, path):
    (project / "loop").symlink_to("loop")
    assert canonical(path) == f"{project}/{path}"
    assert find_checkout(path) is None


@pytest.mark.parametrize("stored", [COMPOSED, DECOMPOSED, "Straße"])
def test_every_spelling_gives_the_one_that_the_disk_stores(project, monkeypatch, stored):
    (project / stored / "src").mkdir(parents=True)
    ignore_spelling(monkeypatch, project)
    for name in (unicodedata.normalize("NFC", stored), unicodedata.normalize("NFD", stored), stored.lower()):
        assert canonical(project / name / "SRC/New.py") == f"{project}/{stored}/src/New.py"


def test_names_that_the_disk_tells_apart_stay_apart(project):
    if ignores_case(str(project)):
        pytest.skip("this disk does not tell them apart")
    for name in ("a", "A", COMPOSED, DECOMPOSED):
        (project / name).mkdir(exist_ok=True)
    assert [canonical(name) for name in os.listdir()] == [f"{project}/{name}" for name in os.listdir()]


def test_a_folder_is_listed_only_if_a_name_in_it_has_two_spellings_and_then_once(project, monkeypatch):
    (project / "disk/src").mkdir(parents=True)
    listed = ignore_spelling(monkeypatch, project / "disk")
    for name in ("disk/new", "disk/src/new", "disk/SRC", "disk/Src"):
        canonical(name)
    assert listed.count(str(project / "disk")) == 1 and str(project / "disk/src") not in listed


def test_a_macs_data_volume_is_spelt_from_the_root(project):
    assert canonical(f"/System/Volumes/Data{project}/a") == f"{project}/a"
    assert canonical("/System/Volumes/Database") == "/System/Volumes/Database"


def test_checkouts_are_what_git_says_and_an_event_knows_the_one_it_is_in(project, tmp_path):
    inner, outer, library = project / ".claude/worktrees/a", tmp_path / "b", tmp_path / "library"
    for repository in (project, library):
        git("init", repository, cwd=project)
        git("commit", "--allow-empty", "-m", "one", cwd=repository)
    for worktree in (inner, outer):
        git("worktree", "add", worktree, cwd=project)
    git("-c", "protocol.file.allow=always", "submodule", "add", library, "module", cwd=outer)
    git("init", "nested", cwd=project)
    question = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")
    for folder, twin in [
        (project, project),
        (project / "nested", project),
        (library, project),
        (inner, inner),
        (outer, outer),
        (outer / "module", outer),
    ]:
        said = git(*question, cwd=folder).splitlines()
        assert find_checkout(folder / "no/file") == (*said, folder in (inner, outer))
        assert Stop(cwd=str(folder), project_dir=str(project)).checkout == str(twin)
        assert Stop(cwd=str(folder), project_dir=str(project / "api")).checkout == str(twin / "api")
    assert Stop(cwd=str(project), project_dir=str(inner)).checkout == str(project)
    assert find_checkout(outer).worktrees() == [str(outer), str(project), str(inner)]

    git("worktree", "add", tmp_path / "c", cwd=outer / "module")
    assert Stop(cwd=str(tmp_path / "c"), project_dir=str(outer / "module")).checkout == str(tmp_path / "c")

    (tmp_path / "claim").mkdir()
    (tmp_path / "claim/.git").write_text((outer / ".git").read_text())
    assert not find_checkout(tmp_path / "claim").linked
    assert Stop(cwd=str(tmp_path / "claim"), project_dir=str(project)).checkout == str(project)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_editors_save_it_and_a_blank_or_absent_file_is_empty(tmp_path, encoding):
    path = tmp_path / "settings.json"
    assert read_json(path) == {}
    for text, expected in (('{"name": "é"}\r\n', {"name": "é"}), (" \n", {})):
        path.write_text(text, encoding)
        assert read_json(path) == expected


@pytest.mark.parametrize(
    ("read", "content", "cause"),
    [
        (read_json, b'{"a": 1,}', "no trailing commas"),
        (read_json, b"[]", "must hold a JSON object"),
        (read_json, b'{"a": "\xe9"}', "not UTF-8"),
        pytest.param(read_json, b"[" * 100_000, "cannot be read", id="deep"),
        pytest.param(read_json, b" " * 1_000_001, "over the limit", id="large"),
        (read_text, "a".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error_that_names_it_and_the_cause(tmp_path, read, content, cause):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(TenterhookError, match=f"mine .*{cause}"):
        read(tmp_path / "mine")


def test_a_lock_is_refused_until_its_holder_closes_the_file(tmp_path):
    with open(tmp_path / "lock", "w") as second:
        with open(tmp_path / "lock") as first:
            assert wait_for_lock(first.fileno(), 0) and not wait_for_lock(second.fileno(), 0.01)
        assert wait_for_lock(second.fileno(), 0)


def test_a_private_folders_new_parents_are_private_too(project):
    assert private_dir("a/b") == "a/b"
    assert [(project / name).stat().st_mode & 0o777 for name in ("a", "a/b")] == [0o700, 0o700]
