"""Globs, and the wildcards of a shell. Nothing here runs a command."""

import pytest

from tenterhook.shell import Glob, parse


@pytest.mark.parametrize(
    ("text", "glob", "expected"),
    [
        ("tee a/b/x.lock", "*.lock", True),
        ("tee ../x.lock", "*.lock", False),
        ("tee a/x.lock", "/x.lock", False),
        ("tee x.lock", "./x.lock", True),
        ("tee a/db/1.py", "db/**", False),
        ("tee a/db/1.py", "db", True),
        ("tee a/db/1.py", "db/", True),
        ("tee a/db", "db/", False),
        ("tee db/a/b.py", "db/*.py", False),
        ("tee db/b.py", "db/**/*.py", True),
        ("tee db/a/b/c.py", "db/**/*.py", True),
        ("tee .hidden", "*", True),
        ("tee a1", "a[^0-9]", False),
        ("tee '[id].js'", r"\[id].js", True),
        ("tee ~/a", "~/a", True),
        ("tee /etc/a", "//etc/*", True),
        ("rm -r db", "db/migrations/**", True),
        ("mv db old", "db/migrations/**", True),
        ("rm -r .", "db/**", True),
        ("rm -r a/db", "**/db/*.py", True),
        ("rm -r db2", "db/**", False),
        ("rm -r src", "*.lock", False),
        ("rm -r src", "**/db/**", False),
        ("rm db/*", "db/**", True),
        ("cp -r new/db .", "db/**", True),
        ("find . -type f -exec sed -i s/a/b/ {} +", "db/**", True),
    ],
)
def test_globs_are_as_in_gitignore(text, glob, expected):
    assert bool(parse(text, "/p").writes(glob)) is expected


def test_a_glob_matches_a_path_without_any_script():
    assert Glob("*.py", "/p").matches("/p/a/b.py")
    assert not Glob("a/*", "/p").matches("/p/a")


def test_wildcards_and_symlinks_are_looked_up(tmp_path):
    (tmp_path / "db").mkdir()
    for name in ("a.lock", "a.txt", ".a", "db/1.py"):
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("db")

    def writes(text, glob=None):
        return [path.removeprefix(f"{tmp_path}/") for path in parse(text, tmp_path).writes(glob)]

    assert writes("rm *a*") == ["a.lock", "a.txt"]
    assert writes("rm a*", "*.lock") == ["a.lock"]
    assert writes("find . -name '*.py' -delete", "db/**") == ["db/1.py"]
    assert writes("tee link/2.py", "db/**") == ["link/2.py"]
    assert writes("rm link", "db/**") == writes("rm l*", "db/**") == []


def test_a_search_that_is_cut_short_is_not_understood(tmp_path, monkeypatch):
    monkeypatch.setattr("tenterhook.shell._globs.MAX_NAMES_LISTED", 2)
    (tmp_path / "a/b/c/d/e").mkdir(parents=True)
    assert not parse("find . -name x -delete", tmp_path).understood


def test_a_script_gives_globs_that_start_in_its_project():
    glob = parse("", "/p/a", project_dir="/p").glob("db/**")
    assert glob.matches("/p/db/1.py")
    assert not glob.matches("/p/a/db/1.py")
