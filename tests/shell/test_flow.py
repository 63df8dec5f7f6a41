"""Which commands may run just before which."""

import pytest

from tenterhook.shell import parse


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("z", {"start ok"}),
        ("a; z", {"a ok", "a ignored"}),
        ("a && z", {"a ok"}),
        ("a && b || z", {"a failed", "b failed"}),
        ("a || b; z", {"a ok", "b ok", "b ignored"}),
        ("! a && z", {"a failed"}),
        ("(a && b) && z", {"b ok"}),
        ("if a; then b; else z; fi", {"a failed"}),
        ("a || exit; z", {"a ok"}),
        ("while z; do a; done", {"start ok", "a ok", "a ignored"}),
        ("while a; do b; done; z", {"a failed"}),
    ],
)
def test_a_script_lists_what_may_run_just_before_a_command(text, expected):
    script = parse(text, "/")
    steps = script.previous(script.commands("z")[0])
    assert {f"{command.program if command else 'start'} {status}" for command, status in steps} == expected
