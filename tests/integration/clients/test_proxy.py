"""The proxy with a real Claude Code in front of it, and the official filesystem server behind."""

import shutil
from pathlib import Path

import pytest

from tests.integration.clients.drivers import TENTERHOOK, ClaudeCode
from tests.plugins.proxy.support import Proxy, Wire, text_in
from tests.support.host_table import SCENARIOS, check
from tests.support.plugins import user_config
from tests.support.secrets import KEY

FILESYSTEM = Path(__file__).parents[3] / ".tools/servers/node_modules/.bin/mcp-server-filesystem"
CONFIG = """
    enable = ["redact"]
    [plugins.permissions]
    deny = [{ tool = "mcp__demo__move_file", message = "Files stay where they are." }]
    ask = ["mcp__demo__write_file"]
"""


@pytest.mark.parametrize("row", SCENARIOS)
def test_the_proxy_does_what_the_table_says(row):
    check(row, Proxy())


@pytest.mark.parametrize("start", ["/", "~", "~/project"])
def test_the_filesystem_server_writes_unasked_only_in_a_named_folder_below_the_home(home, start):
    for name in ("notes", "drafts", "project"):
        (home / name).mkdir()
    server = [shutil.which("node"), FILESYSTEM, home, home / "notes", home / "drafts"]
    wire = Wire(server=server, cwd=Path(start).expanduser())
    wire.request(
        "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "a", "version": "1"}
    )
    wire.read()
    for path in (home / ".zshrc", "~/.zshrc", ".zshrc"):
        assert "nobody to ask" in text_in(wire.call("write_file", {"path": str(path), "content": "x"}))
    for path in (home / "notes/a.txt", home / "drafts/a.txt"):
        wire.call("write_file", {"path": str(path), "content": "x"})
        assert path.read_text() == "x"
    wire.close()
    assert not (home / ".zshrc").exists()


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
