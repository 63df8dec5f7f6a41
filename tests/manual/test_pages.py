"""The manual's code runs, its config is valid and its links lead somewhere."""

import inspect
import json
import re
import subprocess
import sys
import tomllib

import pytest
import tomlkit

from tenterhook._loading.config import Config
from tenterhook._loading.setup import Setup
from tests.manual.support import PAGES, ROOT, blocks_in, python_blocks, run_block

UNINSTALLED_PLUGINS = {"acme", "team-policy", "chat-approvals", "edit-check"}  # made up, or in examples/


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def built_ins():
    return {name: plugin for name, plugin in Setup().plugins.items() if plugin.built_in}


@pytest.mark.parametrize("code", python_blocks(with_frameworks=False))
def test_python_blocks_run(code, hooktester, monkeypatch):
    run_block(code, hooktester, monkeypatch)


@pytest.mark.parametrize("code", blocks_in("toml"))
def test_config_blocks_are_valid(code, project):
    config = Config("the page", tomllib.loads(code))
    named = {name.partition(":")[0] for name in (*config.plugins, *config.enable, *config.disable)}
    named = {*named, *config.require, *config.shadow} - UNINSTALLED_PLUGINS
    settings = {name: table for name, table in config.plugins.items() if name in named}
    (project / "given.toml").write_text(tomlkit.dumps({"plugins": settings}))
    setup = Setup(project / "given.toml", enable=sorted(named))
    assert not setup.errors
    assert {name: setup.plugins[name].error for name in named} == dict.fromkeys(named)


def test_every_setting_of_a_built_in_is_in_some_config_block():
    shown = {
        f"{name}.{setting}"
        for block in blocks_in("toml")
        for name, table in tomllib.loads(block.values[0]).get("plugins", {}).items()
        for setting in table
    }
    imported = {name: plugin.importer() for name, plugin in built_ins().items()}
    settings = {
        f"{name}.{setting}"
        for name, plugin in imported.items()
        if inspect.isclass(plugin)
        for setting in inspect.signature(plugin).parameters
    }
    assert "permissions.deny" in settings and not settings - shown


def test_every_built_in_is_listed_with_its_default():
    listed = re.findall(r"(?m)^\| \[`(\w+)`\]\S* \| (on|off|workstation) \|", read("docs/builtins.md"))
    in_the_command = Setup(workstation=True).plugins
    assert dict(listed) == {
        name: "on" if each.enabled else "workstation" if in_the_command[name].enabled else "off"
        for name, each in built_ins().items()
    }


def test_every_command_is_listed(project):
    (project / "tenterhook.toml").write_text('enable = ["audit", "checkpoints"]')
    usage = subprocess.check_output([sys.executable, "-m", "tenterhook", "--help"], text=True)
    first_cells = re.findall(r"(?m)^\| (.*?) \|", read("docs/commands.md").partition("\n## ")[0])
    assert set(re.findall(r"`(\w+)`", "".join(first_cells))) == set(re.findall(r"(?m)^  ([a-z]+)  ", usage))


def test_every_page_is_in_the_index():
    linked = {"README.md", *re.findall(r"\]\(([\w-]+\.md)\)", read("docs/README.md"))}
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("code", blocks_in("json"))
def test_json_blocks_parse(code):
    assert json.loads(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
