import json
import os
import re
import runpy
import tomllib

import pytest

from tenterhook import Hooks, SessionStart
from tests.support.cli import cli
from tests.support.plugins import write


@pytest.mark.parametrize("name", ["my-rules", "My-Rules", "tenterhook-my-rules"])
def test_new_writes_a_package_with_its_entry_point(name, project):
    assert cli("new", name).exit_code == 0
    folder = project / "tenterhook-my-rules"
    metadata = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert metadata["entry-points"] == {"tenterhook": {"my-rules": "tenterhook_my_rules:Plugin"}}
    assert sorted(os.listdir(folder / "src/tenterhook_my_rules")) == ["__init__.py", "py.typed"]
    assert sorted(os.listdir(folder)) == [".gitignore", "README.md", "pyproject.toml", "src", "tests"]


@pytest.mark.parametrize("name", ["", "../up", "two words", "a--b", "规则", "log", "audit", "plugins"])
def test_new_refuses_a_name_that_would_not_work(name, project):
    assert cli("new", name).exit_code == 2
    assert not os.listdir(project)


@pytest.mark.parametrize(
    ("arguments", "existing"),
    [
        (["new", "acme"], "tenterhook-acme/README.md"),
        (["init"], "hooks/policy.py"),
        (["init"], "tenterhook.toml"),
        (["init"], "pyproject.toml"),
    ],
)
def test_init_and_new_overwrite_and_shadow_nothing(arguments, existing, project):
    path = write(project / existing, "[tool.tenterhook]")
    result = cli(*arguments)
    assert result.exit_code == 1 and existing in result.stderr
    assert [each for each in project.rglob("*") if each.is_file()] == [path]
    assert path.read_text() == "[tool.tenterhook]"


def test_init_gives_a_plugin_that_runs_once_trusted():
    cli("init")
    assert "tenterhook trust" in cli("check", "ls").stderr
    cli("trust")
    verdict = json.loads(cli("check", "--json", "git commit --no-verify").stdout)
    assert (verdict["decision"], verdict["plugin"]) == ("block", "policy")


@pytest.mark.parametrize(
    ("command", "decision"),
    [
        ("git commit -n", "block"),
        ("git commit -anm wip", "block"),
        ("git -C web commit -m wip --no-verify", "block"),
        ("env HUSKY=1 /usr/bin/git commit --no-'verify'", "block"),
        ("bash -c 'git add . && git commit -n'", "block"),
        ("git commit -m 'Explain --no-verify'", "pass"),
        ("git commit -m -n", "pass"),
        ("grep -n -- --no-verify README.md", "pass"),
    ],
)
def test_both_scaffolds_know_real_spellings(command, decision, project, hooktester):
    cli("init")
    cli("new", "acme")
    policy = runpy.run_path("hooks/policy.py")["pre_tool_use"]
    package = runpy.run_path("tenterhook-acme/src/tenterhook_acme/__init__.py")["Plugin"]()
    assert [hooktester(plugin).bash(command).decision for plugin in (policy, package)] == [decision] * 2


def test_every_commented_line_of_the_config_works(project):
    cli("init")
    config = project / "tenterhook.toml"
    config.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", config.read_text()))
    assert tomllib.loads(config.read_text()).keys() > {"enable", "order", "plugins", "agent"}
    assert not Hooks.load(config).dispatch(SessionStart()).notices
