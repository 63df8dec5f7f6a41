"""`checks` and `alerts` in the real clients."""

import subprocess

import pytest

from tests.plugins.checkpoints.support import COMMIT

in_claude_code = pytest.mark.parametrize("client", ["claude-code"], indirect=True)


def configure(client, text, enable=("checks", "alerts")):
    folder = client.home / ".config/tenterhook"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.toml").write_text(f"enable = {list(enable)}\n{text}")


def test_checks_send_the_agent_back_and_the_person_hears_only_of_the_real_end(client):
    configure(
        client,
        """
        [[plugins.checks.after_edit]]
        files = "*.py"
        run = "! grep -H 'bad' {files}"

        [[plugins.checks.before_stop]]
        files = "*.py"
        run = "echo ran >> ~/tested; grep -q good a.py || { echo one failed | tr a-z A-Z; exit 1; }"

        [plugins.alerts]
        run = "echo {message} >> ~/told"
        """,
    )
    client.install()
    edits = [client.write("a.py", "bad tool\n"), client.bash("echo bad shell > b.py")]
    run = client.run([*edits, "Done.", client.bash("echo good > a.py"), "Mended."])
    assert "a.py:bad tool" in run.received and "b.py:bad shell" in run.received
    assert "ONE FAILED" in run.received
    assert (client.home / "tested").read_text().split() == ["ran", "ran"]
    assert (client.home / "told").read_text() == f"In {client.project.name}: The agent has finished.\n"


def test_a_checks_timeout_holds_beyond_the_deadline(client):
    configure(
        client,
        """
        [[plugins.checks.after_edit]]
        run = "sleep 9; echo late edit | tr a-z A-Z; exit 1"

        [[plugins.checks.before_stop]]
        run = "test -e ~/once || { touch ~/once; sleep 9; echo late stop | tr a-z A-Z; exit 1; }"
        """,
        enable=["checks"],
    )
    client.install("--deadline", "6")
    run = client.run([client.write("a", "text"), "Done."])
    assert "LATE EDIT" in run.received and "LATE STOP" in run.received


@in_claude_code
def test_after_edit_runs_on_the_right_file_after_a_cd(client):
    check = '[[plugins.checks.after_edit]]\nfiles = "*.py"\nrun = "echo {files} >> ~/checked"'
    configure(client, check, enable=["checks"])
    (client.project / "d/d").mkdir(parents=True)
    (client.project / "d/d/a.py").write_text("")
    client.install()
    commands = ["cd d && echo x >> a.py", "mv *.py b.py; cd d", "cd .. && echo x >> c.py && false"]
    client.run([*map(client.bash, commands), "Done."])
    checked = (client.home / "checked").read_text().split()
    assert checked == [f"{client.project}/d/{name}.py" for name in "abc"]


@in_claude_code
def test_before_stop_runs_only_after_a_turn_that_changed_its_files(client):
    check = '[[plugins.checks.before_stop]]\nfiles = "*.py"\nrun = "echo {files} >> ~/tested; false"'
    configure(client, f"[agent]\nmax_continuations = 1\n{check}", enable=["checks"])
    client.install()
    script = client.bash("awk 'BEGIN { print 1 > \"a.py\" }'")
    client.run([*client.subagent("Generate it."), script, "Generated.", "Done.", "I cannot mend it."])
    tested = [str(client.project / "a.py")] * 2
    assert (client.home / "tested").read_text().split() == tested
    (client.project / "mine.py").write_text("the person's own edit")
    assert client.run(["It prints 1."], "What does it do?", resume=True).exit_code == 0
    assert (client.home / "tested").read_text().split() == tested


@in_claude_code
def test_checks_and_checkpoints_follow_the_session_into_a_worktree(client):
    check = '[[plugins.checks.before_stop]]\nfiles = "*.py"\nrun = "echo $PWD {files} >> ~/tested"'
    configure(client, check, enable=["checks", "checkpoints"])
    (client.project / "old.py").write_text("")
    subprocess.run(f"git init -q && git add -A && {COMMIT}", shell=True, cwd=client.project, check=True)
    client.install()
    enter = {"tool": "EnterWorktree", "input": {"name": "w"}}
    client.run([enter, client.bash("echo x > a.py; echo y > b.txt"), client.bash("rm b.txt"), "Done."])
    client.project = worktree = client.project / ".claude/worktrees/w"
    assert (client.home / "tested").read_text() == f"{worktree} {worktree}/a.py\n"
    assert client.tenterhook("undo", "--yes").returncode == 0
    assert (worktree / "b.txt").read_text() == "y\n"
