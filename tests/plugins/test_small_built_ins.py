import subprocess

import pytest

from tenterhook import Hooks, PostToolUseFailure, PreToolUse, Stop, ToolError, UserPromptSubmit
from tenterhook_plugins import log, summary
from tenterhook_plugins.context import Context
from tenterhook_plugins.large_output import LargeOutput
from tests.support.plugins import bash, plugin, raises, result

gate = plugin(
    "gate",
    pre_tool_use=lambda e: {"block": lambda: "no", "ask": lambda: e.ask("?")}.get(
        e.tool_input["command"], type(None)
    )(),
)


@pytest.mark.parametrize(
    ("command", "ask", "line"),
    [
        ("ls", None, "Bash(ls) -> pass"),
        ("block", None, "Bash(block) -> block (gate)"),
        ("ask", lambda _: True, "Bash(ask) -> allow (gate, approved)"),
        ("ask", lambda _: False, "Bash(ask) -> block (gate, refused)"),
        ("ask", None, "Bash(ask) -> ask (gate, nobody to ask)"),
        ("x" * 61, None, f"Bash({'x' * 57}...) -> pass"),
        ("a\n\x1b[2J\u202e", None, r"Bash(a\n\x1b[2J\u202e) -> pass"),
    ],
)
def test_log_gives_one_line_per_call(command, ask, line):
    lines = []
    Hooks([gate, log]).call_tool(bash(command), lambda _: "ok", ask=ask, notify=lines.append)
    assert lines == [line]


def test_log_shows_invalid_calls_and_paths_from_the_working_directory(project):
    event = PreToolUse(tool_name="Nope", tool_input={"file_path": f"{project}/a.py"})
    reply = Hooks([log]).call_tool(event, print, validate=raises(ToolError("?", error_type="unknown_tool")))
    assert reply.after.notices == ("Nope(a.py) -> unknown tool",)


def test_log_is_silent_where_the_client_shows_calls():
    assert not Hooks([log]).dispatch(bash(host="claude-code")).notices


def test_large_output_gives_the_true_size():
    hooks = Hooks([plugin("trim", rewrite_output=lambda event: event.output[:9]), LargeOutput])
    assert not hooks.dispatch(result("x" * 100_000)).notices
    assert "100,001 characters" in hooks.dispatch(result("x" * 100_001)).notices[0]
    assert (
        "5,000,000"
        in hooks.dispatch(PostToolUseFailure(tool_name="T", error="x", output_size=5_000_000)).notices[0]
    )
    assert Hooks([LargeOutput(threshold=3)]).dispatch(result("four")).notices


def test_summary_counts_across_processes():
    def call(command, run, **options):
        Hooks([gate, summary]).call_tool(bash(command, session_id="s"), run, **options)

    call("ls", str)
    call("block", str)
    call("ask", str)
    call("ls", raises(OSError()))
    call("ls", str, validate=raises(ToolError("?", error_type="invalid_input")))
    assert Hooks([summary]).dispatch(Stop(session_id="s")).notices == (
        "session used 5 tool calls (2 blocked, 2 failed)",
    )


@pytest.mark.parametrize(("host", "blocked"), [("claude-code", 0), ("codex", 1), ("gemini", 1)])
def test_summary_counts_a_question_as_blocked_only_where_nobody_is_asked(host, blocked):
    hooks = Hooks([gate, summary])
    hooks.dispatch(bash("ask", host=host))
    assert f"({blocked} blocked" in hooks.dispatch(Stop()).notices[0]


def test_in_a_coding_client_summary_speaks_only_after_a_troubled_turn():
    hooks, where = Hooks([gate, summary]), {"host": "claude-code", "session_id": "s"}

    def turn(command, run=str):
        hooks.dispatch(UserPromptSubmit(**where))
        hooks.call_tool(bash(command, **where), run)
        return hooks.dispatch(Stop(**where)).notices

    assert turn("ls") == ()
    assert turn("block") == ("session used 2 tool calls (1 blocked, 0 failed)",)
    assert turn("ask") == ()
    assert turn("ls", raises(OSError())) == ("session used 4 tool calls (1 blocked, 1 failed)",)
    hooks.dispatch(bash("block", **where))  # and the person interrupts the turn
    assert turn("ls") == ()


def test_summary_waits_for_the_real_stop():
    assert not Hooks([plugin("p", stop=lambda event: "go on"), summary]).dispatch(Stop()).notices


def test_context_gives_folder_branch_and_files(project):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)

    git("init", "-qb", "feature/一")
    git("commit", "-qm", "start", "--allow-empty")
    git("worktree", "add", "-qb", "other", "tree")
    (project / "sub").mkdir()
    (project / "my notes.md").write_bytes("café\r\nline\r\n".encode("utf-8-sig"))
    hooks = Hooks([Context(files=["my notes.md"])])
    outcome = hooks.dispatch(UserPromptSubmit(cwd=project / "sub", project_dir=project))
    assert outcome.notices == (f"working in {project}/sub",)
    assert outcome.context == (
        f"Working directory: {project}/sub",
        "Git branch: feature/一",
        "Contents of my notes.md:\ncafé\nline\n",
    )
    assert "Git branch: other" in hooks.dispatch(UserPromptSubmit(cwd=project / "tree")).context


@pytest.mark.parametrize(
    ("head", "said"),
    [("ref: refs/heads/.invalid", []), ("ref: refs/odd", []), ("a" * 40, [f"none, detached at {'a' * 12}"])],
)
def test_context_names_a_branch_only_if_head_tells_it(project, head, said):
    (project / ".git").mkdir()
    (project / ".git/HEAD").write_text(head + "\n")
    _, *rest = Hooks([Context]).dispatch(UserPromptSubmit()).context
    assert rest == [f"Git branch: {each}" for each in said]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "not a file"), (b"caf\xe9", "utf-8"), pytest.param(b"x" * 50_001, "over 50,000", id="big")],
)
def test_a_context_file_that_cannot_be_used_is_named(project, content, cause):
    if content:
        (project / "notes.md").write_bytes(content)
    outcome = Hooks([Context(files=["notes.md"])]).dispatch(UserPromptSubmit())
    assert not outcome.blocked and "notes.md" in outcome.notices[-1] and cause in outcome.notices[-1]
