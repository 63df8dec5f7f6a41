import io

import pytest

from tenterhook import Hooks, Note, Outcome
from tenterhook.agent import Result
from tenterhook.cli._screen import Questions, Screen

NASTY = "a\x1b[2J\r\u202e[red]b[/] :smile:\x07"
TAMED = "a\\x1b[2J\\r\\u202e[red]b[/] :smile:\\x07"


@pytest.fixture
def shown():
    return io.StringIO()


@pytest.fixture
def screen(shown):
    return Screen(Hooks([]), shown, shown, stream=True)


def question(screen, tool, reason="why", **tool_input):
    Questions(screen).show(
        Outcome(decision="ask", plugin="mine", reason=reason, tool_name=tool, tool_input=tool_input)
    )


@pytest.mark.parametrize(
    "show",
    [
        lambda screen: screen.notify(Note(NASTY, "notice", "mine")),
        lambda screen: screen.on_event({"type": "text", "text": NASTY}),
        lambda screen: screen.on_event(
            {"type": "user", "source": "tool", "message": {"content": [{"content": NASTY, "is_error": True}]}}
        ),
        lambda screen: screen.finish(Result("", NASTY)),
        lambda screen: question(screen, "Bash", command=NASTY),
        lambda screen: question(screen, "Bash", reason=NASTY, command="ls"),
        lambda screen: question(screen, "Write", file_path="new", content=NASTY),
    ],
)
def test_escapes_and_markup_stay_text(show, screen, shown):
    show(screen)
    assert TAMED in shown.getvalue()


def test_a_question_shows_the_whole_command_then_who_asks(screen, shown):
    lines = [f"echo {number} {'x' * 300}" for number in range(200)]
    question(screen, "Bash", command="\n".join(lines))
    assert shown.getvalue().splitlines()[2:] == [
        *(f"  | {line}" for line in lines),
        "  (200 lines in all)",
        "mine asks: why",
    ]


@pytest.mark.parametrize(
    ("tool", "change"),
    [("Edit", {"old_string": "two", "new_string": "2"}), ("Write", {"content": "one\n2\n"})],
)
def test_a_file_change_is_a_diff_of_the_real_file(tool, change, screen, shown, project, home):
    (home / "real").write_text("one\ntwo\n")
    (project / "link").symlink_to(home / "real")
    question(screen, tool, file_path="link", **change)
    assert f"+++ {home / 'real'}\n  | @@ -1,2 +1,2 @@\n  |  one\n  | -two\n  | +2\n" in shown.getvalue()
    assert (home / "real").read_text() == "one\ntwo\n"


def test_a_change_with_no_diff_is_shown_as_its_input(screen, shown):
    question(screen, "Edit", file_path="missing", old_string="a", new_string="b")
    assert '"new_string": "b"' in shown.getvalue()
