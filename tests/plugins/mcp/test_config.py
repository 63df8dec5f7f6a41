import json
import sys

import pytest

from tenterhook import Hooks, SessionStart, TenterhookError
from tenterhook_plugins.mcp import Mcp
from tests.plugins.mcp.support import offered, plain, problems
from tests.support.agent import run
from tests.support.cli import cli

MARKS = {"command": "touch", "args": ["started"]}


def save(project, servers, encoding="utf-8"):
    text = json.dumps({"mcpServers": servers}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (project / ".mcp.json").write_bytes(text.encode(encoding))


def test_a_projects_servers_wait_for_trust(project):
    save(project, {"theirs": MARKS})
    chat = run([], [Mcp({"mine": plain("echo")})])
    assert list(offered(chat)) == ["mcp__mine__echo"] and "tenterhook trust" in problems(chat)[0]
    assert not (project / "started").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_trusted_file_is_read_however_people_save_it(project, encoding):
    (project / "我的 tools").mkdir()
    save(project, {"s": plain("echo", type="stdio", cwd="我的 tools", autoApprove=[])}, encoding)
    cli("trust")
    chat = run([], [Mcp])
    assert list(offered(chat)) == ["mcp__s__echo"] and not problems(chat)


def test_settings_replace_or_disable_a_projects_server(project):
    save(project, {"a": MARKS, "b": MARKS, "c": {**MARKS, "disabled": True}})
    cli("trust")
    assert list(offered(run([], [Mcp({"a": plain("echo"), "b": {"disabled": True}})]))) == ["mcp__a__echo"]
    assert not (project / "started").exists()


def test_a_bad_entry_is_named_and_its_neighbours_start(project):
    bad = {
        "must be an object": "npx server",
        'needs a "command"': {},
        'needs a "url"': {"type": "http"},
        '"args" must be a list': {"command": "x", "args": "--token hidden"},
        "'ws' is not supported": {"type": "ws", "url": "x"},
    }
    save(project, {**dict(enumerate(bad.values())), "good": plain("echo")})
    cli("trust")
    chat = run([], [Mcp])
    assert list(offered(chat)) == ["mcp__good__echo"] and "hidden" not in str(chat.notes)
    for number, (cause, notice) in enumerate(zip(bad, problems(chat), strict=True)):
        assert f".mcp.json: the server '{number}'" in notice and cause in notice


@pytest.mark.parametrize(
    ("content", "cause"), [('{"a": 1,}', "not valid JSON"), ('{"servers": {}}', "mcpServers")]
)
def test_a_bad_file_is_named(project, content, cause):
    (project / ".mcp.json").write_text(content)
    (notice,) = problems(run([], [Mcp]))
    assert "/.mcp.json " in notice and " ignored" in notice and cause in notice


@pytest.mark.parametrize(
    ("settings", "cause"),
    [("servers.db.comand = 'x'", "servers.db: unknown key 'comand'"), ("timeout = 0", "positive")],
)
def test_a_bad_setting_is_a_config_error(project, settings, cause):
    (project / "own.toml").write_text(f"enable = ['mcp']\n[plugins.mcp]\n{settings}")
    with pytest.raises(TenterhookError, match=rf"own\.toml.*{cause}"):
        Hooks.load("own.toml")


def test_other_hosts_start_nothing(project):
    assert not Hooks([Mcp({"a": MARKS})]).dispatch(SessionStart(host="claude-code")).notes
    assert not (project / "started").exists()


def test_without_the_extra_the_agent_works_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    for name in ("servers", "tools"):
        monkeypatch.delitem(sys.modules, f"tenterhook_plugins.mcp.{name}", raising=False)
    chat = run([], [Mcp({"a": MARKS})])
    assert chat.result.finished and " 'mcp" in problems(chat)[0]
