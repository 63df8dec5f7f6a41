from tests.compatibility.surface import SNAPSHOT, surface


def test_the_public_names_are_those_in_the_snapshot():
    """After a deliberate change, run `python -m tests.compatibility.surface`. A removal is a break."""
    assert surface() == SNAPSHOT.read_text(encoding="utf-8").splitlines()
