import re
from pathlib import Path
from types import ModuleType

import pytest

from tenterhook import Hooks
from tenterhook._engine.registry import has_hooks
from tenterhook.testing import ScriptedModel

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])


def code_blocks(page):
    """Each fenced block, as (language, code)."""
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"))


def blocks_in(language):
    return [
        pytest.param(code, id=f"{page.relative_to(ROOT)}-{number}")
        for page in PAGES
        for number, (kind, code) in enumerate(code_blocks(page))
        if kind == language
    ]


def python_blocks(with_frameworks):
    imports = re.compile(r"(?m)^(from|import) .*(pydantic_ai|langchain|claude_agent_sdk|openai_agents)")
    elsewhere = strands_blocks()
    blocks = [block for block in blocks_in("python") if block not in elsewhere]
    return [block for block in blocks if bool(imports.search(block.values[0])) == with_frameworks]


def strands_blocks():
    """Strands has an environment of its own."""
    return [
        block for block in blocks_in("python") if re.search(r"(?m)^(from|import) .*strands", block.values[0])
    ]


def run_block(code, hooktester, monkeypatch):
    """Run it against a scripted model, then its tests. If it is a plugin, it must load."""
    module = ModuleType("page")
    with ScriptedModel(strict=False).serve() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        exec(code, vars(module))
    for name, test in vars(module).items():
        if name.startswith("test_"):
            test(hooktester)
    if has_hooks(module):
        Hooks([module])
