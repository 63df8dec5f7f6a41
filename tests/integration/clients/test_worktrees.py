"""Rules and checks follow Claude Code into a worktree, where `cwd` moves and the project does not."""

import subprocess

import pytest

CONFIG = """
enable = ["checks"]

[plugins.permissions]
deny = ["Write(d/**)"]

[[plugins.checks.before_stop]]
files = "*.py"
run = "pwd -P >> ~/tested"
"""

pytestmark = pytest.mark.parametrize("client", ["claude-code"], indirect=True)


@pytest.fixture(autouse=True)
def repository(client):
    (client.project / "d").mkdir()
    (client.project / "d/kept").write_text("kept")
    for arguments in (["init", "-b", "work"], ["add", "."], ["commit", "-m", "one"]):
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        subprocess.run(git, cwd=client.project, env=client.environment, check=True, capture_output=True)
    (client.home / ".config/tenterhook").mkdir(parents=True)
    (client.home / ".config/tenterhook/config.toml").write_text(CONFIG)
    client.install()


def test_deny_and_before_stop_follow_the_session_into_a_worktree(client):
    worktree = client.project / ".claude/worktrees/side"
    run = client.run(
        [
            {"tool": "EnterWorktree", "input": {"name": "side"}},
            client.write(worktree / "d/tool", "text"),
            client.bash("echo text > d/shell"),
            client.write(worktree / "a.py", "text"),
            "Done.",
        ]
    )
    assert (worktree / "a.py").exists(), run.results
    assert [path.name for path in (worktree / "d").iterdir()] == ["kept"]
    assert all("`Write(d/**)` in deny" in result for result in run.results[1:3])
    assert (client.home / "tested").read_text().splitlines() == [str(worktree)]


def test_deny_follows_a_subagent_into_its_worktree(client):
    [start] = client.subagent("Write it.")
    start["input"]["isolation"] = "worktree"
    calls = [client.bash("pwd > ~/where"), client.bash("echo text > d/shell")]
    run = client.run([start, *calls, "Refused.", "Done."])
    assert "/.claude/worktrees/" in run.received
    assert "`Write(d/**)` in deny" in run.received
    assert not list(client.project.rglob("shell"))
