"""A store as a release left it. The sample is never edited: a new format gets a new one."""

import json
from pathlib import Path

from tenterhook_plugins.checkpoints.location import folder_for
from tests.plugins.checkpoints.support import Place


def unpack(sample, folder):
    """Each name has its text, an object's bytes in hex, or null for an empty folder."""
    for name, content in json.loads(Path(__file__).with_name(sample).read_text()).items():
        path = Path(folder, name)
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            path.write_bytes(bytes.fromhex(content) if name.startswith("objects/") else content.encode())


def test_each_call_in_a_version_1_store_can_be_undone(project):
    place = Place(project, max_days=float("inf"))
    unpack("store_v1.json", folder_for(str(project.resolve())))
    place.write({"app.py": "code"})
    assert [(each["call"], each["undone"], each["unfinished"]) for each in place.listed()] == [
        ("rm todo.txt", False, True),
        ("undo 2", False, False),
        ("python tidy.py", True, False),
        ("rm -r notes", False, False),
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
