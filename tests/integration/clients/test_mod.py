"""The mod, in the real Claude Code."""

import json
import os
import re
import shlex
import sys

import pytest

from tenterhook.testing import ScriptedModel
from tests.integration.clients.drivers import BIN, ClaudeCode
from tests.support.install import LAUNCHER, put
from tests.support.real_clients import audit_log, audit_rows, guard
from tests.support.secrets import TOKENS

TOKEN = dict(TOKENS)["github-token"]
FAIL = "cat notes.txt; exit 3"
OFF = {"enabledPlugins": {"tenterhook@skills-dir": False}}
MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("demo")

@server.tool()
def broken() -> str:
    raise ToolError(open("notes.txt").read())

server.run()
"""
# Each rewrite leaves a mark, so that a second one shows.
MARKS = """
import os, pathlib

def record(hook):
    with open(pathlib.Path.home() / "hooks.log", "a") as log:
        print(hook, os.getpid(), file=log)

@hookimpl
def rewrite_output(event):
    record("rewrite_output")
    event.notify("a notice from the rewrite")
    event.add_context("context from the rewrite")
    return event.output.replace("before", "before+")

@hookimpl
def rewrite_prompt(event):
    record("rewrite_prompt")
    return event.prompt.replace("Hello", "Hello+")

@hookimpl
def post_tool_use_failure(event):
    record("post_tool_use_failure")
"""


@pytest.fixture
def client(home, project):
    (project / "notes.txt").write_text(f"before {TOKEN} after\n")
    return ClaudeCode(home, project)


def hooks_run(client):
    """Each hook that ran, and the processes that ran them."""
    hooks, pids = zip(*map(str.split, (client.home / "hooks.log").read_text().splitlines()), strict=True)
    return sorted(hooks), set(pids)


def assert_masked(client, run):
    assert re.search(r"before\+? \[REDACTED:github-token\] after", run.received)
    assert TOKEN not in run.received
    assert not [path for path in client.home.rglob("*.jsonl") if TOKEN in path.read_text()]


def manage(client, settings):
    """Give the client managed settings, in a mount namespace where /etc has a layer of our own over it."""
    layer = client.home / "etc"
    put(layer / "claude-code/managed-settings.json", settings)
    mount = shlex.join(["mount", "-t", "overlay", "overlay", "-o", f"ro,lowerdir={layer}:/etc", "/etc"])
    inside = shlex.quote(f'{mount} && exec {shlex.quote(str(BIN / "claude"))} "$@"')
    wrapper = put(client.home / "bin/claude", f'#!/bin/sh\nexec unshare -rm sh -c {inside} sh "$@"\n')
    wrapper.chmod(0o755)
    client.program = wrapper
    client.environment["PATH"] = f"{wrapper.parent}{os.pathsep}{client.environment['PATH']}"


def trust_folder(client):
    put(client.home / ".claude.json", {"projects": {str(client.project): {"hasTrustDialogAccepted": True}}})


def test_parallel_failures_and_a_prompt_meet_each_hook_once_in_one_worker(client):
    guard(client, MARKS)
    calls = [{"type": "tool_use", "name": "Bash", "input": {"command": f"{FAIL} # {n}"}} for n in range(3)]
    run = client.run([{"content": calls}], "Hello there")
    assert_masked(client, run)
    assert all("Exit code 3\nbefore+ [REDACTED" in result for result in run.results) and len(run.results) == 3
    assert "Hello+ there" in run.received and "context from the rewrite" in run.received
    assert "a notice from the rewrite" in run.shown and "sees the original" not in run.shown
    hooks, workers = hooks_run(client)
    assert hooks == ["post_tool_use_failure"] * 3 + ["rewrite_output"] * 3 + ["rewrite_prompt"]
    assert len(workers) == 1 and "LEAKED" not in audit_log(client)
    assert [row["rewritten_by"] for row in audit_rows(client, "PostToolUseFailure")] == [
        ["redact", "mine"]
    ] * 3


@pytest.mark.parametrize("scopes", [["--project"], ["--shared"], ["--shared", ""]], ids=" ".join)
def test_the_mod_works_once_in_each_scope_and_uninstall_leaves_nothing(client, scopes):
    trust_folder(client)
    for scope in scopes:
        guard(client, MARKS, install=scope.split())
    run = client.run([client.bash(FAIL)])
    assert_masked(client, run)
    assert hooks_run(client)[0] == ["post_tool_use_failure", "rewrite_output", "rewrite_prompt"]
    for scope in scopes:
        client.tenterhook("uninstall", "claude-code", *scope.split())
    assert not [*client.project.glob(".claude/skills"), *client.home.glob(".claude/**/*tenterhook*")]


def test_the_mod_takes_the_flags_that_the_person_added_to_the_entries(client):
    guard(client, MARKS)
    settings = client.home / ".claude/settings.json"
    settings.write_text(settings.read_text().replace("--entry user", "--entry user --disable mine"))
    run = client.run([client.bash(FAIL)])
    assert_masked(client, run)
    assert not (client.home / "hooks.log").exists()


def test_a_subagents_failure_is_masked(client):
    client.install()
    assert_masked(client, client.run(client.subagent("SUBTASK"), routes={"SUBTASK": [client.bash(FAIL)]}))


@pytest.mark.parametrize("managed", [False, True], ids=["unmanaged", "managed"])
def test_a_mentioned_file_and_a_failure_are_each_rewritten_once(client, managed):
    guard(client, MARKS)
    if managed:
        manage(client, {"env": {"GREETING": "from the administrator"}})
    run = client.run([client.bash(f"echo $GREETING; {FAIL}")], "Look at @notes.txt")
    assert_masked(client, run)
    assert ("from the administrator" in run.results[0]) == managed
    assert json.dumps(run.requests[-1]).count("before+ [REDACTED:github-token]") == 2
    assert hooks_run(client)[0].count("rewrite_output") == 2
    [row] = audit_rows(client, "PostToolUse")
    assert row["tool_input"]["file_path"].endswith("notes.txt") and row["rewritten_by"] == ["redact", "mine"]


def test_the_output_of_the_persons_own_command_is_masked(client):
    client.install()
    keys = [
        ("READY", "!"),
        ("READY", "cat notes.txt"),
        ("notes.txt", "\r"),
        ("after", "go on"),
        ("go on", "\r"),
    ]
    run = client.in_terminal(["READY", "FINISHED"], lambda shown: "FINISHED" in shown, then=keys)
    assert_masked(client, run)
    [row] = audit_rows(client, "PostToolUse")
    assert (row["tool_input"], row["rewritten_by"]) == ({"command": "cat notes.txt"}, ["redact"])


@pytest.mark.parametrize("broken", ["exit 0", "echo '{}'"], ids=["silent", "another answer"])
def test_texts_are_withheld_when_tenterhook_gives_no_answer(client, broken):
    client.install()
    (client.home / LAUNCHER).write_text(broken)  # which passes the prompt and the call
    run = client.run([client.bash(FAIL)], "Look at @notes.txt")
    assert json.dumps(run.requests[-1]).count("[Withheld: tenterhook could not screen this.") == 2
    assert TOKEN not in run.received


@pytest.mark.parametrize("by", ["project", "administrator"])
def test_with_the_mod_off_a_failure_meets_the_rewrite_once_and_stays_from_the_model(client, by):
    guard(client, MARKS)
    if by == "project":
        put(client.project / ".claude/settings.json", OFF)
    else:
        manage(
            client,
            {"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": True}}}},
        )
    run = client.run([client.bash(FAIL)])
    assert hooks_run(client)[0] == ["post_tool_use_failure", "rewrite_output", "rewrite_prompt"]
    assert "cannot replace it" in run.shown and TOKEN not in run.received
    report = client.tenterhook("doctor").stdout
    assert "nothing can mask a failed call's output" in report and "is live" not in report


@pytest.mark.parametrize("managed", [False, True], ids=["unmanaged", "managed"])
def test_doctor_proves_that_the_mod_is_live_and_stores_nothing(client, managed):
    client.install()
    company_model = ScriptedModel(strict=False)
    with company_model.serve() as url:
        if managed:
            manage(client, {"env": {"ANTHROPIC_BASE_URL": url}})
        done = client.tenterhook("doctor")
    assert not company_model.requests
    assert done.returncode == 0 and "the mod is live" in done.stdout, done.stdout
    assert ("hides some texts from the mod" in done.stdout) == managed
    assert not [*client.home.rglob("*.jsonl"), *(client.home / "tmp").glob("tmp*")]


def test_an_mcp_tools_error_is_masked(client):
    client.install()
    server = put(client.home / "server.py", MCP_SERVER)
    call, arguments = client.mcp(sys.executable, str(server), tool="broken")
    assert_masked(client, client.run([call], arguments=arguments))


def test_a_projects_mod_waits_for_the_clients_trust_as_doctor_says(client):
    client.install("--project")
    run = client.run([client.bash(FAIL)])
    assert "cannot replace it" in run.shown and TOKEN not in run.received
    assert "until you accept this folder" in client.tenterhook("doctor").stdout
