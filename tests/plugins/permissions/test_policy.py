import subprocess

import pytest

from tests.plugins.permissions.gate import BLOCKING, bash, labelled_cases, rule_of

CASES = labelled_cases()


@pytest.mark.parametrize("rule", sorted({rule for _, rule in CASES}))
def test_each_labelled_command_meets_its_rule(rule):
    decision = "pass" if rule == "pass" else "block" if rule in BLOCKING else "ask"
    outcomes = {command: bash(command) for command, label in CASES if label == rule}
    wrong = [
        f"{command!r}: {outcome.decision} {outcome.reason}"
        for command, outcome in outcomes.items()
        if (outcome.decision, rule_of(outcome)) != (decision, rule)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("echo a > out/file", "write"),
        ("echo a > out/../file", "write"),
        ("cd out && echo a > file", "write"),
        ("echo a > ~/shortcut/file", "pass"),
        ("rm out", "delete-file"),
        ("mv out renamed", "pass"),
        ("ln -sfn src out", "pass"),
        ("ln -sf src out", "write"),
        ("mv README.md out", "write"),
        ("echo a > loop/file", "pass"),
        ("rm out/file", "delete"),
        ("rm -rf dist", "pass"),
        ("rm -rf dist/", "delete"),
        ("rm -rf dist/*", "delete"),
        ("rm -rf ~/shortcut/", "wipe"),
        ("cat harmless.txt", "secret"),
    ],
)
def test_symlinks_lead_where_the_program_would_go(workspace, home, command, rule):
    (home / "other").mkdir()
    (home / "shortcut").symlink_to(workspace)
    (workspace / "out").symlink_to(home / "other")
    (workspace / "dist").symlink_to(home / "other")
    (workspace / "loop").symlink_to("loop")
    (workspace / "harmless.txt").symlink_to(".env")
    assert rule_of(bash(command)) == rule


@pytest.fixture
def repository(workspace):
    for name in ("build/make.py", "build/out/a.o", "dist/a.js", "web app/dist/kept.js", "src/old.pyc"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "build/make.py", "web app", "src"], check=True)
    (workspace / ".gitignore").write_text("dist/\nbuild/\n")
    return workspace


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("rm -rf build", "delete"),
        ("rm -rf build/*", "delete"),
        ("rm build/make.py", "delete-file"),
        ("rm -rf */dist", "delete"),
        ("cd 'web app' && rm -rf dist", "delete"),
        ("find . -name dist -exec rm -rf {} +", "delete"),
        ("find . -name '*.pyc' -delete", "delete"),
        ("rm -rf build/out", "delete"),
        ("rm -rf dist node_modules", "pass"),
        ("find tests -name '*.pyc' -delete", "pass"),
        ("find . -name __pycache__ -delete", "pass"),
    ],
)
def test_what_git_tracks_is_not_disposable(repository, command, rule):
    assert rule_of(bash(command)) == rule


def test_nothing_is_disposable_when_git_cannot_answer(repository, monkeypatch):
    monkeypatch.setenv("PATH", str(repository / "no-programs"))
    assert rule_of(bash("rm -rf dist")) == "delete"


def test_asking_git_runs_nothing_from_the_repositorys_config(repository):
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran; false"], check=True)
    assert rule_of(bash("rm -rf dist")) == "pass"
    assert not (repository / "ran").exists()


def test_the_workspace_stays_put_when_the_agent_moves(workspace):
    event = {"cwd": str(workspace / "src"), "project_dir": str(workspace)}
    assert rule_of(bash("echo a > ../notes.txt", event=event)) == "pass"
    assert rule_of(bash("rm -rf *", event=event)) == "delete"
    assert rule_of(bash("rm -rf ..", event=event)) == "wipe"


def test_a_workspace_inside_a_build_folder_is_not_disposable(home):
    assert rule_of(bash("rm -rf src", event={"cwd": str(home / "build/app")})) == "delete"


def test_many_unguarded_cds_hide_neither_the_first_folder_nor_the_last():
    hops = "".join(f"cd d{number}; " for number in range(50))
    assert rule_of(bash(hops + "rm -rf *")) == "wipe"
    assert rule_of(bash(hops + "cd /etc/a/b/c/d; echo a > b")) == "write"
