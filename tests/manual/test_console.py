"""The manual's commands print what it says that they print."""

import pytest

from tests.manual.console import follow, matches
from tests.manual.scenes import SCENES
from tests.manual.support import PAGES, ROOT, code_blocks

WITH_COMMANDS = [str(page.relative_to(ROOT)) for page in PAGES if "console" in dict(code_blocks(page))]


@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_console_blocks_print_what_they_show(page):
    if page in SCENES:
        SCENES[page]()
    follow(code_blocks(ROOT / page))


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("a ... d\n", "a b c d\n", True),
        ("a ... d\n", "a b\nc d\n", False),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a\n...\nd\n", "a\nd\n", True),
        ("...\npass\n", "bypass\n", False),
        ("a  b\n", "a     b \n", True),
        ("a.c\n", "abc\n", False),
        ("a\n", "a\nb\n", False),
        ("", "a\n", False),
    ],
)
def test_only_three_dots_are_a_wildcard(shown, printed, expected):
    assert matches(shown, printed) is expected


@pytest.mark.parametrize("block", ["$ echo one\ntwo\n", "$ false\n", "echo one\n"])
def test_a_wrong_block_fails(block):
    with pytest.raises(AssertionError):
        follow([("console", block)])
