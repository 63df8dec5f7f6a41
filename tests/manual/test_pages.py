"""The manual's code runs, its config is valid and its links lead somewhere."""

import json
import re
import tomllib

import pytest
import tomlkit

from tenterhook._loading.config import Config
from tenterhook._loading.setup import Setup
from tests.manual.support import PAGES, ROOT, blocks_in, python_blocks, run_block


@pytest.mark.parametrize("code", python_blocks(with_frameworks=False))
def test_python_blocks_run(code, hooktester, monkeypatch):
    run_block(code, hooktester, monkeypatch)


@pytest.mark.parametrize("code", blocks_in("toml"))
def test_config_blocks_are_valid(code, project):
    table = tomllib.loads(code)
    config = Config("the page", table)
    installed = [name for name in config.plugins if name in Setup().plugins]
    (project / "given.toml").write_text(tomlkit.dumps({"plugins": {n: config.plugins[n] for n in installed}}))
    assert not Setup(project / "given.toml", enable=installed).errors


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
