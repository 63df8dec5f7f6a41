from tests.compatibility.surface import PINNED, surface


def test_the_public_surface_is_the_pinned_one():
    """A released line may gain optional arguments, and never goes. Add a new one knowing that."""
    assert sorted(surface()) == PINNED.read_text(encoding="utf-8").splitlines()
