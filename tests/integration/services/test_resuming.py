"""A call pauses in one process, and is answered in another that has a different home."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tenterhook.testing import ScriptedModel

APPS = Path(__file__).with_name("pausing_apps.py")
ASKED, SHOWN = {"cents": 800}, {"cents": 400}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("framework", ["pydantic-ai", "langchain"])
@pytest.mark.parametrize(
    ("answer", "ran", "verdict"), [("approve", [["ran", SHOWN]], "allow"), ("refuse", [], "block")]
)
def test_only_what_was_shown_runs_and_only_the_gates_run_twice(
    framework, answer, ran, verdict, server, tmp_path
):
    def step(home, *answer):
        homes = dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"), str(tmp_path / home))
        environment = {**os.environ, **homes, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
        command = [sys.executable, APPS, framework, server.url, *answer]
        return json.loads(subprocess.check_output(command, env=environment))

    with ScriptedModel([{"tool": "refund", "input": ASKED}, "Finished."]).serve() as url:
        assert step("first") == [
            ["rewrite_input", ASKED],
            ["pre_tool_use", SHOWN],
            ["permission_request", SHOWN],
            ["shown", SHOWN],
        ]
        judged = [["pre_tool_use", SHOWN]] if ran else []
        assert step("second", answer) == [*judged, ["observe", verdict, SHOWN], *ran, ["answer", "Finished."]]
    assert not list(tmp_path.glob("*/tenterhook"))
