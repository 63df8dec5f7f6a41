"""A team commits its policy and the shared settings. A teammate clones them, and makes a worktree."""

import json
import os

import pytest

from tests.integration.clients.drivers import TENTERHOOK
from tests.integration.clients.install_support import AsAPerson, git
from tests.support.install import LAUNCHER, put

POLICY = """
require = ["permissions"]
enable = ["audit"]
load = ["hooks/policy.py"]

[plugins.permissions]
protected_branches = ["main"]
deny = [
    { command = "touch forbidden", message = "Ask the team first." },
    { writes = "migrations/**", message = "Migrations are generated." },
]
"""
PLUGIN = """
from tenterhook import hookimpl

@hookimpl
def pre_tool_use(event):
    if event.commands("touch local"):
        return "The team's plugin says no."
"""


@pytest.mark.timeout(600)
def test_a_committed_policy_follows_the_team(client, home, project, tmp_path):
    git(project, "init", "-b", "main")
    put(project / "tenterhook.toml", POLICY)
    put(project / "hooks/policy.py", PLUGIN)
    put(project / "migrations/README", "")
    client.install("--shared")
    git(project, "add", ".")
    git(project, "commit", "-m", "Guard the agents")
    git(tmp_path, "clone", project, "clone")
    clone = client.project = tmp_path / "clone"
    person = AsAPerson(client)
    person.trust()

    # The teammate has no tenterhook yet.
    (home / LAUNCHER).unlink()
    run = client.run([client.bash("touch early"), "I could not."])
    assert "install tenterhook" in run.results[0] and not (clone / "early").exists()
    assert len(run.requests) == 2 and run.exit_code == 0

    # With it, the rules hold before any `tenterhook trust`, and add to their own.
    (home / "bin").mkdir()
    (home / "bin/tenterhook").symlink_to(TENTERHOOK)
    client.environment["PATH"] += os.pathsep + str(home / "bin")
    put(home / ".config/tenterhook/config.toml", '[plugins.permissions]\ndeny = ["touch mine"]')
    commands = ["touch forbidden", "touch mine", "git commit --allow-empty -m x", "touch fine"]
    run = client.run([*map(client.bash, commands), client.write("migrations/1.sql", "text")])
    team, own, commit, _, write = run.results
    assert "Ask the team first" in team and "deny list" in own and "main" in commit and "denied" in commit
    assert "Migrations are generated" in write
    assert made(clone) == ["fine"]
    assert "tenterhook trust" in person.doctor(1)

    # They trust the clone and add their own install. A worktree shares the trust, and calls are judged once.
    client.tenterhook("trust")
    client.install()
    git(clone, "worktree", "add", tmp_path / "linked")
    linked = client.project = tmp_path / "linked"
    person.trust(clone if client.host == "codex" else linked)
    (log := home / ".local/state/tenterhook/audit.jsonl").unlink()
    commands = ["touch forbidden", "touch local", "touch fine"]
    team, local, _ = client.run(list(map(client.bash, commands))).results
    assert "Ask the team first" in team and "The team's plugin says no" in local
    assert made(linked) == ["fine"]
    rows = [row for row in map(json.loads, log.read_text().splitlines()) if row["event"] == "PreToolUse"]
    assert [row["tool_input"]["command"] for row in rows] == commands
    said = person.doctor(0)
    assert person.is_well() and said.count("probe was blocked") == 2


def made(folder):
    listing = [*folder.glob("[!.]*"), *folder.glob("migrations/*.sql")]
    return sorted({path.name for path in listing} - {"hooks", "migrations", "tenterhook.toml"})
