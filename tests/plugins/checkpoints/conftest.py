import pytest

from tests.plugins.checkpoints.support import Place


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
