"""surface.txt only grows. A line in it is kept for good, though its function may gain optional arguments."""

import inspect

import pytest

from tests.compatibility.surface import pinned, surface


def extends(new, old):
    """Whether every call that fitted the `old` line fits the `new` one, and means the same."""
    if "(" not in old or new.partition("(")[0] != old.partition("(")[0]:
        return new == old
    before, after = (
        list(inspect.signature(eval(f"lambda {line.partition('(')[2][:-1]}: None")).parameters.values())
        for line in (old, new)
    )
    positional = [each for each in before if each.kind <= each.VAR_POSITIONAL]
    added = [each for each in after if each not in before]
    return (
        after[: len(positional)] == positional
        and all(each in after for each in before)
        and all(each.default is not each.empty for each in added)
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        ("f(a, b=1, c=2, *, d=3, e=4)", True),
        ("f(a, c=2, b=1, *, d=3)", False),
        ("f(a, b=2, *, d=3)", False),
        ("f(a, b=1)", False),
        ("f(a, b=1, *, d=3, e)", False),
    ],
)
def test_what_counts_as_kept(new, fits):
    assert extends(new, "f(a, b=1, *, d=3)") == fits


def test_nothing_that_was_public_has_gone():
    current = set(surface())
    assert [old for old in pinned() - current if not any(extends(new, old) for new in current)] == []


def test_nothing_is_public_by_accident():
    assert set(surface()) - pinned() == set()
