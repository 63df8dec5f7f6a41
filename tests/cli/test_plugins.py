import json
import sys
import termios
import tomllib

import pexpect
import pytest

from tests.support.cli import cli
from tests.support.plugins import gate_source, install, user_config, write
from tests.support.terminal import invoke


def listing(*arguments):
    return {row["name"]: row for row in json.loads(cli("plugins", "--json", *arguments).stdout)}


def test_plugins_lists_what_decided_each(home, site):
    install(site, "broken", "import nowhere")
    path = user_config(home, 'disable = ["log"]\n[plugins.large_output]\nthreshold = 5')
    rows = listing("--disable", "summary")
    assert (rows["log"]["enabled"], rows["log"]["decided_by"]) == (False, str(path))
    assert (rows["summary"]["enabled"], rows["summary"]["decided_by"]) == (False, "the command line")
    assert (rows["large_output"]["settings"], rows["large_output"]["hooks"]) == (
        {"threshold": 5},
        ["observe"],
    )
    assert "nowhere" in rows["broken"]["error"] and rows["broken"]["distribution"] == "dist_broken 1.0"
    assert all(
        text in cli("plugins").stdout for text in (str(path), "threshold = 5", "nowhere", "Call order")
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_switching_keeps_comments_and_stays_above_tables(home, newline):
    path = user_config(home, "")
    path.write_bytes(
        '# mine\nenable = ["log"]  # why\n\n[agent]\nmodel = "m"\n'.replace("\n", newline).encode("utf-8-sig")
    )
    assert [cli("plugins", "disable", "log").exit_code for _ in range(2)] == [0, 0]
    assert path.read_bytes().startswith("# mine".encode("utf-8-sig"))
    text = path.read_bytes().decode("utf-8-sig")
    assert tomllib.loads(text) == {"enable": [], "disable": ["log"], "agent": {"model": "m"}}
    assert "# mine" in text and "# why" in text and text.count("\n") == text.count(newline)
    cli("plugins", "enable", "log")
    assert listing()["log"]["enabled"]


def test_switching_edits_the_projects_own_file(project):
    path = write(
        project / "pyproject.toml",
        '[project]\nname = "x"\n\n[tool.tenterhook.plugins.large_output]\nthreshold = 1\n',
    )
    assert "tenterhook trust" in cli("plugins", "disable", "permissions", "--project").stderr
    assert tomllib.loads(path.read_text())["tool"]["tenterhook"]["disable"] == ["permissions"]
    assert listing()["permissions"]["enabled"]
    cli("trust")
    assert not listing()["permissions"]["enabled"]
    assert "stays off" in cli("plugins", "enable", "permissions").stderr
    cli("trust", "--revoke")
    assert listing()["permissions"]["enabled"]


def test_switching_refuses_what_would_break_the_config(home):
    path = user_config(home, 'require = ["log"]\n')
    assert "Did you mean 'redact'" in cli("plugins", "enable", "redcat").stderr
    assert "out of `require`" in cli("plugins", "disable", "log").stderr
    assert path.read_text() == 'require = ["log"]\n'


def test_disabling_recovers_from_an_uninstalled_or_broken_plugin(home, site):
    install(site, "broken", "raise SystemExit")
    user_config(home, 'enable = ["gone"]')
    assert cli("plugins", "disable", "gone").exit_code == cli("plugins", "disable", "broken").exit_code == 0
    assert json.loads(cli("check", "ls", "--json").stdout)["decision"] == "pass"


def test_unused_command_hooks_are_pointed_out(home):
    def hint(command):
        hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}
        write(home / ".claude/settings.json", json.dumps({"hooks": hooks}))
        return "plugins enable command_hooks" in cli("plugins").output

    assert hint("./mine.sh") and not hint("/bin/tenterhook hook --host claude-code")


@pytest.mark.parametrize(("answer", "trusted"), [("y", True), ("", False)])
def test_trust_is_one_question_in_a_terminal(project, answer, trusted):
    write(project / "tenterhook.toml", 'disable = ["permissions"]')
    assert "tenterhook trust" in cli("check", "ls").stderr
    child = pexpect.spawn(sys.executable, ["-m", "tenterhook", "check", "ls"], timeout=60)
    child.expect_exact("[y/N]")
    child.sendline(answer)
    child.expect(pexpect.EOF)
    assert (child.wait() == 0) == trusted == (cli("check", "ls").exit_code == 0)


def test_plugins_shows_where_each_rule_came_from(home, project):
    yours = user_config(
        home, 'shadow = ["summary"]\n[plugins.permissions]\ndeny = ["one"]\nsecrets = ["*.vault"]'
    )
    theirs = write(project / "tenterhook.toml", '[plugins.permissions]\ndeny = ["two"]')
    shown = cli("plugins").stdout
    for line in (
        f'deny = ["one"]  # {yours}',
        f'deny = ["two"]  # {theirs}',
        "*.vault",
        f"shadowed in {yours}",
    ):
        assert line in shown
    assert listing()["permissions"]["settings"]["deny"] == ["one", "two"]


@pytest.mark.parametrize(
    "setting",
    [
        'password = "hunter2"',
        'apiKey = "hunter2"',
        'slack_tokens = ["hunter2"]',
        'headers = {Authorization = "Basic hunter2"}',
        'url = "postgres://app:hunter2@db/shop"',
        "run = \"curl -H 'Authorization: Bearer hunter2'\"",
        'url = "https://example.com/?access_token=hunter2"',
    ],
)
def test_plugins_shows_no_password(home, site, setting):
    source = "from tenterhook import hookimpl\nclass A:\n  def __init__(self, **any): ...\n"
    source += "  @hookimpl\n  def stop(self): ..."
    install(site, "acme", source)
    user_config(home, f"[plugins.acme]\nmax_tokens = 4096\n{setting}")
    for shown in (cli("plugins").output, cli("plugins", "--json").output):
        assert "hunter2" not in shown and "[hidden]" in shown and "4096" in shown


@pytest.mark.parametrize("flags", [[], ["--project"]])
def test_switching_off_a_projects_own_plugin_touches_that_project_alone(home, project, flags):
    config = write(project / "tenterhook.toml", 'load = ["hooks/policy.py"]\n')
    write(project / "hooks/policy.py", "1 / 0")
    cli("trust")
    assert "`tenterhook plugins disable policy --project`" in cli("check", "ls").stdout
    cli("plugins", "disable", "policy", *flags)
    assert tomllib.loads(config.read_text())["disable"] == ["policy"] and not (home / ".config").exists()
    assert json.loads(cli("check", "ls", "--json").stdout)["decision"] == "pass"


def test_two_plugins_of_one_name_can_be_listed_and_switched_off(site):
    install(site, "limits", "")
    assert json.loads(cli("check", "ls", "--json").stdout)["decision"] == "block"
    assert "dist_limits 1.0" in listing()["limits"]["error"]
    assert cli("plugins", "disable", "limits").exit_code == 0
    assert json.loads(cli("check", "ls", "--json").stdout)["decision"] == "pass"


def test_show_gives_the_description_hooks_and_defaults_of_a_plugin_that_is_off():
    shown = cli("plugins", "show", "limits").stdout
    assert shown.startswith("limits  off  tenterhook ") and "pre_tool_use" in shown.partition("Hooks: ")[2]
    assert "[plugins.limits]:\n  max_tool_calls: int | None = None\n" in shown
    assert "Did you mean 'limits'" in cli("plugins", "show", "limit").stderr


def test_uninstall_keeps_the_plugins_settings_and_says_so(home, site, monkeypatch):
    install(site, "acme", gate_source("No."))
    path = user_config(home, "[plugins.acme]\nlevel = 3\n")
    monkeypatch.setattr("tenterhook.cli.packages._run_installer", lambda *arguments: None)
    assert f"[plugins.acme] stays in {path}." in cli("plugins", "uninstall", "acme", "--yes").stdout
    assert "level = 3" in path.read_text()


def test_show_names_a_wrong_setting_below_the_right_ones(home):
    user_config(home, 'enable = ["limits"]\n[plugins.limits]\nmax_tool_call = 3')
    shown = cli("plugins", "show", "limits")
    assert "max_tool_calls: int" in shown.stdout and "unknown setting 'max_tool_call'" in shown.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["install", "Tenterhook>=9"], "is no plugin package"),
        (["install", "--", "--index-url=x"], "is no plugin package"),
        (["uninstall", "permissions", "--yes"], "tenterhook plugins disable permissions"),
        (["uninstall", "tenterhook", "--yes"], "No installed package provides"),
        (["uninstall", "acme", "--yes"], "requires 'acme'"),
    ],
)
def test_no_installer_runs_for_what_would_break_the_guard(arguments, message, site, home):
    install(site, "acme", gate_source("No."))
    user_config(home, 'require = ["acme"]')
    done = cli("plugins", *arguments)
    assert done.exit_code != 0 and message in done.stderr


def test_uninstall_asks_on_stderr_and_ignores_what_was_typed_ahead(site, monkeypatch):
    install(site, "acme", gate_source("no"))
    flushed = []
    monkeypatch.setattr("tenterhook.cli.packages.can_ask", lambda: True)
    monkeypatch.setattr("termios.tcflush", lambda stream, queue: flushed.append(queue))
    done = invoke("plugins", "uninstall", "acme", stdin="n\n")
    assert (done.exit_code, flushed) == (1, [termios.TCIFLUSH]) and "Remove dist-acme" in done.stderr
