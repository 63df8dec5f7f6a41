"""Which store a call is saved in, and which one `undo` opens."""

import json

import pytest

from tests.plugins.checkpoints.support import Place, is_promised
from tests.plugins.checkpoints.test_stored import unpack
from tests.support.disks import ignore_spelling


@pytest.fixture(params=[".claude/worktrees/w", "../w"])
def worktree(request, project):
    """A project, and the path from it to a worktree."""
    place = Place(project / "main")
    place.commit({"app.py": "code"})
    place.sh(f"git worktree add -q {request.param}")
    return place, request.param


def test_a_call_in_a_worktree_is_saved_and_undone_there(worktree):
    place, folder = worktree
    place.write({f"{folder}/notes.txt": "only here", "notes.txt": "the main one"})
    assert is_promised(place.run("rm notes.txt"))
    assert "nothing to undo" in place.cli("undo", "--yes", folder=folder).output
    call = place.call("rm notes.txt", cwd=str(place.root / folder))
    assert is_promised(place.before(call))
    place.sh(f"rm {folder}/notes.txt")
    place.after(call)
    assert place.cli("undo", "--yes", folder=folder).exit_code == 0
    assert place.read(f"{folder}/notes.txt") == "only here" and not (place.root / "notes.txt").exists()


def test_a_call_that_ends_in_another_worktree_is_closed_where_it_began(worktree):
    place, folder = worktree
    call = place.call(f"python tidy.py; cd {folder}", cwd=str(place.root / folder))
    place.before(call)
    place.write({f"{folder}/app.py": "spoilt"})
    place.after(call | {"cwd": str(place.root)})
    [listed] = map(json.loads, place.cli("checkpoints", "--json", folder=folder).stdout.splitlines())
    assert (listed["changed"], listed["unfinished"]) == (["app.py"], False)


def test_undo_finds_a_call_whose_client_spelt_the_project_another_way(project, monkeypatch):
    place = Place(project / "De\u0301v")
    place.write({"a.txt": "first"})
    ignore_spelling(monkeypatch, project)
    composed = str(project / "D\u00e9v")
    call = place.call("rm a.txt", cwd=composed, project_dir=composed)
    assert is_promised(place.before(call))
    place.sh("rm a.txt")
    place.after(call)
    place.undo()
    assert place.read("a.txt") == "first"


def test_a_version_1_store_under_another_spelling_of_the_project_opens(project, monkeypatch):
    place = Place(project / "De\u0301v", max_days=float("inf"))
    place.write({"app.py": "code"})
    ignore_spelling(monkeypatch, project)
    unpack(project / "D\u00e9v")
    place.undo("1")
    assert (place.root / "notes").is_dir()


def test_a_call_is_undone_by_its_id_after_the_project_is_renamed(project):
    place = Place(project / "before")
    place.write({"a.txt": "first", "b.txt": "second"})
    assert is_promised(place.run("rm a.txt"))
    [call] = place.listed()
    renamed = Place(place.root.rename(project / "after"))
    renamed.undo(call["id"])
    assert renamed.read("a.txt") == "first"


def test_a_path_1500_folders_deep_gets_a_verdict(place):
    path = "d/" * 1500 + "a.txt"
    assert is_promised(place.before(place.call(f"rm {path} app.py")))
    write = {"file_path": str(place.root / path), "content": ""}
    assert not place.before(place.call(tool="Write", tool_input=write)).notes


def test_a_folder_that_is_nested_too_deeply_is_asked_about(place):
    place.write({"d/" * 102 + "a.txt": "deep"})
    assert place.asks("rm -r d")
