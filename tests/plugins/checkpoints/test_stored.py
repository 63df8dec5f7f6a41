"""A store as a release left it. The sample is never edited: a new format gets a new one."""

import json
import os
from pathlib import Path

import pytest

from tenterhook import data_dir
from tenterhook_plugins.checkpoints.store import Timeline
from tests.plugins.checkpoints.support import Place

CALLS = ["rm todo.txt", "undo 2", "python tidy.py", "rm -r notes"]


def unpack(workspace, name="0123456789abcdef01234567"):
    """Each name has its text, an object's bytes in hex, or null for an empty folder."""
    folder = Path(data_dir(), "checkpoints", name)
    for name, content in json.loads(Path(__file__).with_name("store_v1.json").read_text()).items():
        path = folder / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(bytes.fromhex(content) if name.startswith("objects/") else content.encode())
    edit(folder / "format.json", workspace=str(workspace))
    edit(folder / "last.json", expires=1e12)
    return folder


def edit(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture
def place(project):
    place = Place(project, max_days=float("inf"))
    place.write({"app.py": "code"})
    return place


def test_each_call_in_a_version_1_store_can_be_undone_without_git(place, monkeypatch):
    unpack(place.root)
    monkeypatch.setenv("PATH", "")
    assert [(each["id"], each["call"], each["undone"], each["unfinished"]) for each in place.listed()] == [
        ("4", "rm todo.txt", False, True),
        ("3", "undo 2", False, False),
        ("2", "python tidy.py", True, False),
        ("1", "rm -r notes", False, False),
    ]

    for number in ("4", "3", "1"):
        place.undo(number)
    assert place.contents() == {
        "app.py": (0o100644, b"spoilt\n"),
        "todo.txt": (0o100644, b"third"),
        "notes": (0o40755, False),
        "notes/a.txt": (0o100600, b"first"),
        "notes/link": (place.contents()["notes/link"][0], "a.txt"),  # a link's mode depends on the system
        "notes/deep": (0o40755, False),
        "notes/deep/b.txt": (0o100644, b"second"),
    }


def test_a_version_1_call_has_a_diff(place):
    unpack(place.root)
    assert "-second\n" in place.cli("diff", 1).output
    assert "+spoilt\n" in place.cli("diff", 2).output
    shown = place.cli("diff", 3).output
    assert "compared with the next version that was seen" in shown and "-spoilt\n+code\n" in shown


def test_new_calls_follow_the_version_1_calls_and_take_none_of_their_ids(place):
    unpack(place.root)
    place.run_write("new.txt", "new")
    assert [each["call"] for each in place.listed()][1:] == CALLS
    assert int(place.listed()[0]["id"]) > 4
    place.undo()
    place.undo()
    assert sorted(place.contents()) == ["app.py", "todo.txt"]


def test_the_first_snapshot_after_an_import_takes_no_file_for_new(place):
    unpack(place.root)
    place.listed()
    place.run("make", really={"built.txt": "new"})
    assert place.listed()[0]["files"] == ["built.txt"]


def test_an_open_version_1_call_that_could_change_anything_has_only_what_differs(place):
    edit(unpack(place.root) / "open/4.json", exact=False, targets=[])
    assert place.listed()[0]["files"] == ["todo.txt"]


def test_a_version_1_store_of_a_subfolder_restores_into_that_subfolder(place):
    place.commit({"shop/app.py": "code"})
    unpack(place.root / "shop")
    assert place.cli("undo", 1, "--yes", folder="shop").exit_code == 0
    assert place.read("shop/notes/a.txt") == "first"


def test_an_id_that_two_version_1_stores_share_leads_to_both_calls(place, tmp_path):
    (tmp_path / "link").symlink_to(place.root)
    unpack(place.root)
    edit(unpack(tmp_path / "link", "other") / "calls/1.json", text="rm -rf notes")
    ids = {each["call"]: each["id"] for each in place.listed()}
    refusal = place.cli("undo", 1, "--yes")
    assert refusal.exit_code == 1 and "notes" not in place.contents()
    assert all(f"call {ids[text]} " in refusal.output for text in ("rm -r notes", "rm -rf notes"))
    place.undo(ids["rm -rf notes"])
    assert place.read("notes/a.txt") == "first"


def test_a_version_1_id_of_another_project_is_not_undone_but_located(place, tmp_path):
    (tmp_path / "shop").mkdir()
    unpack(tmp_path / "shop")
    place.cli("checkpoints", folder=tmp_path / "shop")
    refusal = place.cli("undo", 1, "--yes")
    assert refusal.exit_code == 1 and f"Try it in {tmp_path / 'shop'}" in refusal.output
    assert not os.listdir(tmp_path / "shop")


def test_damage_to_a_version_1_store_costs_only_what_is_damaged(place):
    folder = unpack(place.root)
    (folder / "calls/2.json").write_text("{")
    (folder / "objects/fe/4f02ad058b43f6ed467fdf65b935107529564b").write_bytes(b"\0" * 20)
    assert "calls/2.json, which cannot be read" in place.cli("checkpoints").stderr
    assert "had a damaged copy" in place.undo(1)
    assert place.read("notes/deep/b.txt") == "second"


def test_an_import_that_is_cut_short_is_done_whole_the_next_time(place, monkeypatch):
    unpack(place.root)
    with monkeypatch.context() as patch:
        patch.setattr(Timeline, "set", lambda *arguments: os.stat(""))
        assert place.cli("checkpoints").exit_code == 1
    for _ in range(2):
        assert [each["call"] for each in place.listed()] == CALLS


def test_forgetting_deletes_the_version_1_store_too(place):
    folder = unpack(place.root)
    assert place.cli("checkpoints", "--forget", "--yes").exit_code == 0
    assert place.listed() == [] and not (folder / "objects").exists()
