"""The installed JavaScript files, loaded by a stand-in for each client, when tenterhook fails."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.integration.clients.javascript_drivers import Pi
from tests.support.install import OWN

STAND_IN = Path(__file__).with_name("javascript_stand_in.mjs")
FAILURES = {
    "missing": "/nowhere/tenterhook hook",
    "crashing": "exit 1",
    "killed": "kill -9 $$",
    "silent": "true",
    "garbled": "echo 'hello {\"tenterhook\": 1}'",
    "another program": "echo '{}'",
    "late": "exec sleep 5",
}


@pytest.mark.parametrize("host", OWN)
def test_a_failure_blocks_and_withholds_and_lets_the_agent_stop(host, home, project):
    client = Pi(home, project)  # for its Node
    assert client.tenterhook("install", host).returncode == 0
    code = (home / OWN[host]).read_text().partition("\n};\n")[2]
    for failure, command in {**FAILURES, "none": "echo '{\"tenterhook\": 1}'"}.items():
        hook = json.dumps({"command": command, "timeout": 0.1 if failure == "late" else 60})
        (project / "hooks.mjs").write_text(
            f"const HOOKS = new Proxy({{}}, {{ get: () => ({hook}) }});\n{code}"
        )
        done = subprocess.run(
            ["node", STAND_IN, host, project / "hooks.mjs"],
            env=client.environment,
            capture_output=True,
            text=True,
        )
        works = failure == "none"
        expected = {"prompted": works, "ran": works, "leaked": works, "errorLeaked": works, "wentOn": False}
        assert json.loads(done.stdout or "null") == expected, (failure, done.stderr)
        assert ("tenterhook failed" in done.stderr) != works
