"""The example script, and the manual's code that needs Strands."""

import os
import subprocess
import sys

import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.strands.support import bash, received
from tests.manual.support import ROOT, run_block, strands_blocks


def test_the_example_is_guarded(project):
    commands = ("touch blocked; dd if=/dev/null", "touch asked; git push -f", "touch passed")
    model = ScriptedModel([*map(bash, commands), "Finished."])
    with model.serve() as url:
        done = subprocess.run(
            [sys.executable, ROOT / "examples/adapters/strands_agent.py", "Go."],
            env=os.environ | {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": url},
            input="",
            capture_output=True,
            text=True,
        )
    assert done.stdout == "Finished.\n" and "git push -f" in done.stderr, done.stderr
    assert [path.name for path in project.iterdir()] == ["passed"]
    assert "Permission denied by deny list" in received(model)


@pytest.mark.parametrize("code", strands_blocks())
def test_python_blocks_run(code, hooktester, monkeypatch):
    run_block(code, hooktester, monkeypatch)
