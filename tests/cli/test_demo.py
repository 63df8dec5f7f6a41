import re
import tempfile

import pytest

from tests.support.terminal import QUESTION, exit_code, invoke, spawn


@pytest.fixture(autouse=True)
def leaves_nothing_behind(home, project, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield
    assert [*home.iterdir(), *project.iterdir(), *tmp_path.iterdir()] == []


def test_the_demo_runs_without_a_terminal():
    result = invoke("demo")
    stops = [
        "scripted model",
        "the model reads: ./.env:PAYMENTS_KEY=[REDACTED:PAYMENTS_KEY]",
        "To take this back: tenterhook undo 3",
        "Bash(rm -r drafts) -> pass",
        QUESTION,
        "Permission denied by user",
        "Permission denied by deny list",
        "168,894 characters",
        "session used 6 tool calls (2 blocked, 0 failed)",
        "$ tenterhook diff --turn",
        "+# Tidy project",
        "$ tenterhook undo --turn --yes",
        "restore  drafts/chapter-1.md",
        "Undone.",
    ]
    assert result.exit_code == 0
    assert re.search(".*".join(map(re.escape, stops)), result.stdout, re.DOTALL), result.stdout


def test_the_demo_is_harmless_with_the_gate_off():
    result = invoke("demo", "--disable", "permissions")
    assert result.exit_code == 0
    assert "(0 blocked" in result.stdout


def test_the_demo_asks_about_the_deletion_without_checkpoints():
    result = invoke("demo", "--disable", "checkpoints")
    assert result.exit_code == 0
    assert "(3 blocked" in result.stdout and "Undone." not in result.stdout


def test_the_demo_is_harmless_when_the_person_says_yes():
    demo = spawn("demo")
    demo.expect_exact(QUESTION)
    demo.sendline("y")
    demo.expect_exact("(1 blocked, 0 failed)")
    assert exit_code(demo) == 0
