"""The adapters' example scripts, and the manual's code that needs a framework."""

import os
import subprocess
import sys

import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import text_in
from tests.integration.frameworks.hosts import cli_environment
from tests.manual.support import ROOT, python_blocks, run_block
from tests.support.adapters import results

ELSEWHERE = ("strands_agent", "openai_agent")  # they need another environment, or another scripted API
SCRIPTS = sorted(path for path in ROOT.glob("examples/adapters/*.py") if path.stem not in ELSEWHERE)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_an_example_is_guarded(script, project):
    tool, argument = ("Bash", "command") if script.stem == "agent_sdk" else ("run_shell", "cmd")
    commands = ("touch blocked; dd if=/dev/null", "touch asked; git push -f", "touch passed")
    calls = [{"tool": tool, "input": {argument: command}} for command in commands]
    model = ScriptedModel([*calls, "Finished."], strict=False)
    with model.serve() as url:
        done = subprocess.run(
            [sys.executable, script, "Go."],
            env=os.environ | cli_environment(url),
            input="",
            capture_output=True,
            text=True,
        )
    assert done.stdout == "Finished.\n", done.stderr
    assert [path.name for path in project.iterdir()] == ["passed"]
    assert "Permission denied by deny list" in text_in(results(model)[0])


@pytest.mark.parametrize("code", python_blocks(with_frameworks=True))
def test_python_blocks_run(code, hooktester, monkeypatch):
    run_block(code, hooktester, monkeypatch)
