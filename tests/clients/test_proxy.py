"""The proxy with a real Claude Code in front of it, and the official filesystem server behind."""

import shutil
from pathlib import Path

import pytest

from tests.clients.drivers import TENTERHOOK, ClaudeCode
from tests.conformance.table import SCENARIOS, check
from tests.kernel.support import user_config
from tests.proxy.support import Proxy
from tests.redact.fakes import KEY

FILESYSTEM = Path(__file__).parents[2] / ".tools/servers/node_modules/.bin/mcp-server-filesystem"
CONFIG = """
    enable = ["redact"]
    [plugins.permissions]
    deny = [{ tool = "mcp__demo__move_file", message = "Files stay where they are." }]
    ask = ["mcp__demo__write_file"]
"""


@pytest.mark.parametrize("row", SCENARIOS)
def test_the_proxy_does_what_the_table_says(row):
    check(row, Proxy())


def test_a_client_without_our_hooks_is_guarded_through_the_proxy(home, project):
    user_config(home, CONFIG)
    (notes := project / "notes.txt").write_text(f"before {KEY} after\n")
    client = ClaudeCode(home, project)
    server = [shutil.which("node"), str(FILESYSTEM), str(project)]
    _, arguments = client.mcp(str(TENTERHOOK), "proxy", "--name", "demo", "--", *server, tool="")
    calls = {
        "read_text_file": {"path": str(notes)},
        "move_file": {"source": str(notes), "destination": str(project / "moved.txt")},
        "write_file": {"path": str(notes), "content": "overwritten"},
        "create_directory": {"path": str(project / "made")},
    }
    run = client.run(
        [{"tool": f"mcp__demo__{name}", "input": calls[name]} for name in calls], arguments=arguments
    )
    read, moved, written, _ = run.results
    assert "before [REDACTED:" in read and KEY not in run.received
    assert "Files stay where they are." in moved and "nobody to ask" in written
    assert KEY in notes.read_text() and (project / "made").is_dir()
