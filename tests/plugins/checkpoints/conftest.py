import pytest

from tests.plugins.checkpoints.support import Place


@pytest.fixture(autouse=True)
def in_process(request):
    """Save files in the test's own process, unless the test asks for `child_process`."""
    if "child_process" not in request.fixturenames:
        request.getfixturevalue("checkpoints_in_process")


@pytest.fixture
def child_process():
    """Have a real child process save the files, as it does for users."""


@pytest.fixture
def place(project):
    """A plain folder with some notes."""
    place = Place(project)
    place.write({"notes/a.txt": "first", "notes/deep/b.txt": "second", "app.py": "code"})
    return place


@pytest.fixture
def repository(place):
    """The same, committed, with an ignored folder and an edit that is not committed."""
    place.commit({".gitignore": "data/\n*.log\n", "src/main.py": "committed"})
    place.write({"data/only.csv": "the only copy", "src/main.py": "edited"})
    return place
