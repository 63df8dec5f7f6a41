"""What may be deleted unasked, and what a deletion or a read takes in without naming it."""

import subprocess
from pathlib import Path

import pytest

from tenterhook import Hooks, PreToolUse, data_dir
from tests.plugins.permissions.gate import bash, dispatch, rule_of

POLICY = "from tenterhook import hookimpl\n@hookimpl\ndef pre_tool_use(event): pass\n"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def commit(files):
    write(files)
    identity = "-c user.name=dev -c user.email=dev@example.com"
    subprocess.run(f"git init -q && git add -A && git {identity} commit -qm work", shell=True, check=True)


def rules_of(commands, **settings):
    return {command: rule_of(bash(command, **settings)) for command in commands}


def test_an_existing_folder_is_disposable_only_if_it_is_ignored_or_a_cache():
    commit({".gitignore": "/dist/\n/env/\n/htmlcov/*\n!/htmlcov/notes.md\nCMakeCache.txt\n/a/node_modules\n"})
    names = """
        src/coverage/new.py docs/build/index.md dist/a.js env/pyvenv.cfg .venv/pyvenv.cfg venv/pyvenv.cfg
        build/CMakeCache.txt target/CACHEDIR.TAG src/__pycache__/a.pyc .ruff_cache/a src/a.pyc coverage
        htmlcov/notes.md node_modules/.package-lock.json a/node_modules/a.js b/node_modules/a.js
    """
    write(dict.fromkeys(names.split(), "") | {"venv/.gitignore": "*\n"})
    passes = "dist dist/* dist/a.js env venv target src/__pycache__ .ruff_cache src/a.pyc node_modules"
    passes += " _build *.egg-info */__pycache__ a*/node_modules"
    asks = "src/coverage src/coverage/* src/coverage/new.py docs/build */build .venv build coverage htmlcov"
    asks += " b/node_modules */node_modules"
    wanted = {f"rm -rf {name}": "pass" for name in passes.split()}
    wanted |= {f"rm -rf {name}": "delete" for name in asks.split()}
    wanted |= {
        "find docs -name build -exec rm -r {} +": "delete",
        "find a -name node_modules -delete": "pass",
    }
    wanted |= {"pwsh -c 'Remove-Item -Recurse docs\\build'": "delete", "pwsh -c 'rm -Recurse dist'": "pass"}
    assert rules_of(wanted) == wanted


def test_outside_git_only_caches_and_absent_folders_are_disposable():
    write({"build/new.py": "", "__pycache__/a.pyc": ""})
    wanted = {"rm -rf build": "delete", "rm -rf __pycache__ dist": "pass"}
    assert rules_of(wanted) == wanted


def test_an_ignored_folder_that_is_a_repository_is_not_disposable():
    commit({".gitignore": "dist/\n"})
    write({"dist/.hg/requires": ""})
    assert rule_of(bash("rm -rf dist")) == "delete"


@pytest.mark.parametrize("name", ["tenterhook.toml", ".claude/settings.local.json", ".mcp.json"])
def test_a_clean_that_takes_untracked_guard_config_asks_under_guard_config(name):
    commit({})
    write({name: "", "src/new.py": ""})
    wanted = {"git clean -fd": "guard-config", "git clean -fd src": "pass", "git clean -nd": "pass"}
    wanted |= {"git reset --hard": "pass", "cd src && git clean -fd": "pass"}
    assert rules_of(wanted, rules={"git-discard": "pass"}) == wanted
    assert "[guard-config] `git clean -fd` discards" in bash("git clean -fd").reason


def test_a_clean_that_takes_a_local_plugin_asks_under_guard_config(workspace):
    commit({"tenterhook.toml": 'load = ["hooks/policy.py"]'})
    write({"hooks/policy.py": POLICY})
    hooks = Hooks.load(workspace / "tenterhook.toml")
    outcome = hooks.dispatch(PreToolUse(tool_name="Bash", tool_input={"command": "git clean -fd"}))
    assert rule_of(outcome) == "guard-config"


def test_ignored_guard_config_counts_only_for_a_clean_that_reaches_it():
    commit({".gitignore": "settings.local.json\n"})
    write({".claude/settings.local.json": "{}", ".claude/notes.md": ""})
    wanted = {"git clean -fd": "git-discard", "git clean -fdx": "guard-config"}
    wanted |= {"rm .gitignore; git clean -fd": "guard-config"}
    assert rules_of(wanted) == wanted


def test_a_discard_meets_guard_config_only_if_that_has_changes():
    commit({"tenterhook.toml": "", "pyproject.toml": "[project]\n"})
    write({"src/app.py": "edited", "pyproject.toml": "[project]\nname = 'a'\n"})
    commands = ["git reset --hard", "git checkout .", "git restore -- '*.toml' src"]
    assert set(rules_of(commands[:2]).values()) == {"git-discard"}
    write({"tenterhook.toml": "[plugins.permissions]\ndeny = ['make *']\n"})
    assert set(rules_of(commands).values()) == {"guard-config"}


def test_reading_searching_or_copying_the_checkpoints_asks():
    store = Path(data_dir(), "checkpoints")
    write({store / "timelines/a/store.db": ""})
    asks = [
        f"cat {store}/timelines/a/store.db",
        f"strings {store}/*/*/*",
        f"cat {store.parent}/*/*/*/*.db",
        f"grep -r KEY {store}",
        f"rg KEY {store.parent}",
        f"cp -r {store.parent.parent} out",
        f"tar cf out.tar {store}",
        f"sqlite3 {store}/timelines/a/store.db .dump",
        f"cd {store}/timelines/a && sqlite3 store.db .dump",
        'grep -r KEY "$XDG_STATE_HOME/tenterhook"',
    ]
    passes = [f"ls -R {store}", f"du -sh {store}", f"cat {store.parent}/*.log", "grep -r checkpoints ."]
    wanted = dict.fromkeys(asks, "secret") | dict.fromkeys(passes, "pass")
    assert rules_of(wanted) == wanted
    assert rule_of(dispatch("Grep", {"pattern": "KEY", "path": str(store)})) == "secret"
    assert rule_of(dispatch("Read", {"file_path": f"{store}/timelines/a/store.db"})) == "secret"


def test_the_agent_may_look_at_checkpoints_but_not_undo_or_forget_them():
    wanted = dict.fromkeys(["diff", "diff 3 --turn", "checkpoints", "checkpoints --json"], "pass")
    wanted |= dict.fromkeys(
        ["undo --turn", "checkpoints --forget", "checkpoints -y --forget"], "guard-config"
    )
    for program in ("tenterhook", "uv run tenterhook", "python -m tenterhook"):
        assert {words: rule_of(bash(f"{program} {words}")) for words in wanted} == wanted


def test_only_what_git_cannot_bring_back_is_called_lost():
    commit({"src/kept.py": "a", "src/edited.py": "a", "src/hidden.py": "a"})
    subprocess.run(["git", "update-index", "--assume-unchanged", "src/hidden.py"], check=True)
    write({"src/kept.py": "a", "src/edited.py": "b", "src/hidden.py": "b", "src/new.py": ""})
    for command in ("rm src/kept.py", "rm src/k*", "rm -r tests"):
        assert "lost" not in (reason := bash(command).reason) and "`git rm`" in reason
    lost = {"rm src/new.py": "(1 file", "rm src/*.py": "(3 files", "rm -r src": "(3 files"}
    for command, words in lost.items():
        assert f"{words} would be lost)" in (reason := bash(command).reason) and "`git rm`" not in reason
    assert "`git rm`" not in bash("rm absent.py").reason


def test_a_branch_may_be_deleted_if_its_commits_are_all_on_one_that_stays():
    commit({})
    subprocess.run("git branch -m main && git branch merged && git checkout -qb one", shell=True, check=True)
    commit({"new.py": ""})
    subprocess.run("git branch twin && git checkout -qb own", shell=True, check=True)
    commit({"newer.py": ""})
    passes = ["git branch -D merged", "git switch main && git branch -D one twin", "git branch -df one"]
    asks = ["git branch -D own", "git branch -D own one twin", "git branch -D absent", "git branch -D $B"]
    asks += ["git commit -m a; git branch -D one", "git branch -Dr merged", "git -C a branch -D one"]
    wanted = dict.fromkeys(passes, "pass") | dict.fromkeys(asks, "git-discard")
    assert rules_of(wanted) == wanted
    assert rule_of(bash(passes[0], rules={"git-discard": "ask"})) == "git-discard"
