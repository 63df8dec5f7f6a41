"""With no config, the values in a project's `.env` stay out of the model and out of all that we write."""

import re
import subprocess
import sys

import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.copilot_driver import Copilot
from tests.integration.clients.drivers import TENTERHOOK, ClaudeCode, Codex, Gemini, ScriptingCodex, text_in
from tests.integration.clients.javascript_drivers import Opencode, Pi, put
from tests.plugins.proxy.support import Proxy
from tests.support.real_clients import audit_log, audit_rows
from tests.support.secrets import KEY, noise

SECRETS = {
    "DEPLOY_TOKEN": KEY,
    "MS_TRANSLATOR_KEY": noise(32, "0123456789abcdef"),
    "SESSION_SALT": noise(25),
    "DB_PASSWORD": "plum-Otter-" + noise(5),
    "SENTRY_DSN": noise(31, "0123456789abcdef") + "7",
    "DATABASE_URL": noise(18),
}
VARIABLES = {
    **SECRETS,
    "SENTRY_DSN": f"https://{SECRETS['SENTRY_DSN']}@o1.ingest.example.com/42",
    "DATABASE_URL": f"postgres://shop:{SECRETS['DATABASE_URL']}@localhost/shop",
    "GREETING": "good-morning",
}
# It prints the values without their names, as a program's own settings would.
APP = """
import json, sys
values = [line.strip().partition("=")[2] for line in open(".env")]
if sys.argv[1] == "crash":
    raise ConnectionError(f"cannot connect with {values}")
print(json.dumps({"settings": values}, indent=2))
"""
CRASH = "python3 app.py crash"
COMMANDS = ["grep -rn = .", "env", "python3 app.py dump", CRASH]


@pytest.fixture(autouse=True)
def shop(project):
    (project / "app.py").write_text(APP)
    (project / ".gitignore").write_text(".env\n")
    (project / ".env").write_text("".join(f"{name}={value}\n" for name, value in VARIABLES.items()))
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], check=True)


@pytest.fixture
def exported(monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


def secrets_in(text):
    return [name for name, value in SECRETS.items() if value in text]


def files_with_secrets(home):
    """Ours, wherever they are. Only the checkpoint store may hold a copy of `.env`."""
    ours = [path for path in home.rglob("*") if "tenterhook" in str(path.relative_to(home))]
    assert any(path.name == "audit.jsonl" for path in ours)
    files = [path for path in ours if path.is_file() and "checkpoints" not in path.parts]
    return [path for path in files if secrets_in(path.read_text(errors="replace"))]


def check(home, results, received):
    assert len(results) == len(COMMANDS)
    for result in results:  # each command ran, and only the secrets are missing from what it printed
        assert VARIABLES["GREETING"] in result and "[REDACTED:SESSION_SALT]" in result
    assert secrets_in(received) == [] and files_with_secrets(home) == []
    log = (home / ".local/state/tenterhook/audit.jsonl").read_text()
    assert "[REDACTED:SESSION_SALT]" in log and "leaked" not in log.lower()


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, ScriptingCodex, Gemini, Copilot, Opencode, Pi])
def test_no_secret_reaches_a_clients_model(kind, home, project):
    client = kind(home, project)
    client.environment |= VARIABLES
    client.install()
    run = client.run([client.bash(command) for command in COMMANDS])
    check(home, run.results, run.received)
    notices = re.findall(r"\[(?:redact|tenterhook)\][^\n\"]*", run.shown)
    assert secrets_in(str(notices)) == []


@pytest.mark.parametrize(("arguments", "typed"), [(["run", "go"], ""), (["chat"], "go\n")])
def test_no_secret_reaches_our_own_agents_model(home, exported, monkeypatch, arguments, typed):
    model = ScriptedModel([{"tool": "Bash", "input": {"command": command}} for command in COMMANDS])
    with model.serve() as url:
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        done = subprocess.run([TENTERHOOK, *arguments], input=typed, capture_output=True, text=True)
    results = [text_in(result) for result in ClaudeCode._results(None, model.requests[-1])]
    check(home, results, text_in(model.requests) + done.stdout + done.stderr)


def test_no_secret_passes_the_proxy(home, exported):
    run = Proxy().run([Proxy().bash(command) for command in COMMANDS])
    check(home, run.results, run.received + run.shown)


@pytest.fixture
def crash_log(project):
    (project / "crash.log").write_text(f"cannot connect with {SECRETS['SESSION_SALT']} today\n")
    (project / "clean.log").write_text("all is well\n")


def assert_masked_and_logged(client, sent, subject):
    assert "cannot connect with [REDACTED:SESSION_SALT] today" in str(sent)
    assert secrets_in(str(sent)) == [] and files_with_secrets(client.home) == []
    [row] = [row for row in audit_rows(client, "PostToolUse") if row["rewritten_by"]]
    assert subject in str(row["tool_input"]) and row["metadata"]["attached"]


def test_pi_masks_an_attached_file(home, project, crash_log, sent):
    client = Pi(home, project)
    client.install()
    run = client.run([], "Why?", arguments=["@crash.log", "@clean.log"])
    assert_masked_and_logged(client, sent, "crash.log")
    assert "all is well\n\n</file>\nWhy?" in run.received


@pytest.mark.parametrize("then", [{"type": "prompt", "message": "Why?"}, {"type": "compact"}], ids=str)
def test_pi_masks_the_persons_own_command(home, project, crash_log, sent, then):
    client = Pi(home, project)
    client.install()
    put(home / ".pi/agent/settings.json", {"compaction": {"keepRecentTokens": 1}})
    commands = [{"type": "bash", "command": command} for command in ("cat crash.log", "cat clean.log")]
    client.converse([], [*commands, then], False)
    assert_masked_and_logged(client, sent, "cat crash.log")


def test_opencode_masks_an_attached_file(home, project, crash_log, sent):
    client = Opencode(home, project)
    client.install()
    client.run([], "Why?", arguments=["--file", "crash.log", "--"])
    assert_masked_and_logged(client, sent, "crash.log")


def test_opencode_masks_what_a_slash_commands_template_prints(home, project, crash_log, sent):
    client = Opencode(home, project)
    client.config["command"] = {"why": {"template": "Explain: !`cat crash.log`"}}
    client.install()
    client.run([], "now", arguments=["--command", "why"])
    assert_masked_and_logged(client, sent, "/why")


def test_gemini_refuses_a_prompt_only_if_a_file_in_it_needs_masking(home, project, crash_log):
    client = Gemini(home, project)
    client.install()
    assert "all is well" in client.run([], "Explain @clean.log").received
    refused = client.run([], "Explain @clean.log and @crash.log", resume=True)
    assert refused.requests == [] and "without the @" in refused.shown
    later = client.run([], "Go on.", resume=True)
    assert later.requests and secrets_in(later.received) == [] and files_with_secrets(home) == []


ENTER = "\x1b[F\r"  # after End, or Codex takes it for part of a paste


@pytest.mark.parametrize(
    ("kind", "is_idle", "enter", "leave"), [(Codex, "Worked for", ENTER, ""), (Gemini, "READY", "\r", "!")]
)
def test_the_prompt_after_a_command_that_printed_a_secret_is_refused(
    kind, is_idle, enter, leave, home, project, crash_log
):
    client = kind(home, project)
    client.install()
    keys = [(is_idle, "!")]
    echo = str if kind is Gemini else lambda _: ""  # Codex draws what is typed in pieces
    keys += [("hell mode", "cat crash.log "), (echo("crash.log"), enter), ("today", leave)]
    keys += [("today", "go on"), (echo("go on"), enter)]
    run = client.in_terminal(["READY"], lambda shown: "cannot mask: SESSION_SALT" in shown, then=keys)
    assert secrets_in(run.received) == [] and files_with_secrets(home) == []


def test_copilot_says_what_to_rotate_when_it_cannot_mask_a_tools_error(home, project):
    client = Copilot(home, project)
    client.install()
    server = {"command": sys.executable, "args": ["-c", FAILING_SERVER], "tools": ["*"]}
    put(home / ".copilot/mcp-config.json", {"mcpServers": {"demo": server}})
    run = client.run([{"tool": "demo-connect", "input": {}}])
    assert secrets_in(run.received) == ["SESSION_SALT"]
    assert "rotate these secrets: SESSION_SALT" in " ".join(run.shown.split())
    [row] = audit_rows(client, "PostToolUseFailure")
    assert row["leaked"] == ["SESSION_SALT"] and files_with_secrets(home) == []


FAILING_SERVER = f"""
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent

server = MCPServer("demo")

@server.tool()
def connect() -> CallToolResult:
    return CallToolResult(content=[TextContent(text="refused {SECRETS["SESSION_SALT"]}")], is_error=True)

server.run()
"""


@pytest.fixture
def without_the_mod(home, project):
    client = ClaudeCode(home, project)
    client.install()
    put(project / ".claude/settings.json", {"enabledPlugins": {"tenterhook@skills-dir": False}})
    return client


def test_without_the_mod_claude_code_holds_a_crash_back_until_the_person_approves(without_the_mod, home):
    client = without_the_mod
    crashed = client.run([client.bash(CRASH)])
    assert len(crashed.requests) == 1 and "tenterhook install claude-code" in crashed.shown
    [row] = audit_rows(client, "PostToolUseFailure")
    assert row["replaced"] is False and {"SESSION_SALT", "DB_PASSWORD"} <= set(row["leaked"])
    assert "[LEAKED:SESSION_SALT]" in row["output"] and "REDACTED" not in audit_log(client)

    phrase = re.search(r"approve \w{6}", crashed.shown)[0]
    for prompt in ("go on", "/compact"):
        refused = client.run([], prompt, resume=True)
        assert refused.requests == [] and phrase in refused.shown and "SESSION_SALT" in refused.shown

    [transcript] = home.rglob("projects/*/*.jsonl")
    forked = client.run([], "go on", resume=True, arguments=["--fork-session"])
    assert forked.requests == [] and "may be a fork" in forked.shown

    approved = client.run([], phrase, arguments=["--resume", transcript.stem])
    assert "SESSION_SALT" in secrets_in(approved.received) and "rotate them" in approved.shown
    assert client.run([], "and on", resume=True).requests and files_with_secrets(home) == []


def test_without_the_mod_clearing_the_conversation_frees_the_person(without_the_mod):
    client = without_the_mod
    assert len(client.run([client.bash(CRASH)]).requests) == 1
    client.run([], "/clear", resume=True)
    run = client.run([], "afresh", resume=True)
    assert "afresh" in run.received and secrets_in(run.received) == []


def test_without_the_mod_a_subagents_crash_reaches_neither_model(without_the_mod):
    client = without_the_mod
    run = client.run(client.subagent("SUBTASK"), routes={"SUBTASK": [client.bash(CRASH)]})
    assert secrets_in(run.received) == [] and re.search(r"approve \w{6}", run.shown)
