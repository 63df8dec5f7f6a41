"""A version-2 store as a release left it. The sample is never edited: a new format gets a new one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tenterhook_plugins.checkpoints.location import timeline_folder
from tests.plugins.checkpoints.support import Place


@pytest.fixture
def place(project):
    """The project as the sample's last call left it. The sample gives the database as SQL."""
    place = Place(project, max_days=float("inf"))
    place.write({"app.py": "code\n", "new.py": "new\n"})
    for name in ("app.py", "new.py"):
        (project / name).chmod(0o644)
    text = Path(__file__).with_name("store_v2.json").read_text().replace("/home/dev/project", str(project))
    files = json.loads(text)
    folder = Path(timeline_folder(str(project)))
    (folder / "large").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "timeline.db")) as database:
        database.executescript("\n".join(files.pop("timeline.db")))
    for name, content in files.items():
        (folder / name).write_text(content)
    return place


def test_a_version_2_store_lists_its_calls_with_their_turns(place):
    assert [(each["id"], each["turn"], each["call"], each["undone"]) for each in place.listed()] == [
        ("8", "7", "rm todo.txt", False),
        ("6", None, "undo 5", False),
        ("5", "4", "python tidy.py", True),
        ("3", "1", f"Write {place.root}/new.py", False),
        ("2", "1", "rm -r notes", False),
    ]


def test_an_open_call_an_undo_and_a_turn_in_a_version_2_store_can_be_undone(place):
    place.undo("8")
    place.undo("6")
    place.undo("2", "--turn")
    found = place.contents()
    assert {name: content for name, (_, content) in found.items()} == {
        "app.py": b"spoilt\n",
        "todo.txt": b"later\n",
        "notes": False,
        "notes/a.txt": b"first\n",
        "notes/caf\u00e9.txt": b"odd\n",
        "notes/empty": False,
        "notes/link": "a.txt",
        "notes/model.bin": b"weights " * 20,
        "notes/run.sh": b"true\n",
    }
    assert found["notes/run.sh"][0] == 0o100755


def test_a_new_call_is_added_to_a_version_2_store_with_a_higher_id(place):
    place.run("rm app.py")
    assert [each["id"] for each in place.listed()][:2] == ["9", "8"]
    place.undo()
    assert place.read("app.py") == "code\n"
