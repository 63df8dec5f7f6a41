"""The real clients with tenterhook installed: what ran, and what the model received."""

import json
import sys

import pytest

from tests.support.real_clients import audit_log, audit_rows, guard, made
from tests.support.secrets import KEY

claude_code_only = pytest.mark.parametrize("client", ["claude-code"], indirect=True)


REWRITE = """
@hookimpl(tool="Bash")
def rewrite_input(event):
    return {"command": event.tool_input["command"].replace("old", "new") + " also"}
"""


def test_block_and_ask_hold_although_the_plugin_prints(client):
    guard(
        client,
        """
        import subprocess
        print("Welcome!")

        @hookimpl(tool="Bash|Write")
        def pre_tool_use(event):
            subprocess.run(["echo", "Hello from a child"])
            subject = event.tool_input.get("command") or event.tool_input["file_path"]
            if subject.endswith("blocked"):
                return "Not that one."
            if subject.endswith("asked"):
                event.ask("Are you sure?")
        """,
    )
    calls = [client.bash(f"touch {name}") for name in ("blocked", "asked", "passed")]
    run = client.run([*calls, client.write("also-blocked", "text"), client.write("written", "text")])
    assert made(client) == ["passed", "written"]
    assert "Not that one" in run.results[0] and "Are you sure?" in run.results[1]
    assert "Not that one" in run.results[3] and "Hello from" not in run.received


def test_a_rewrite_runs_once(client):
    guard(client, REWRITE)
    retry = [client.bash("touch new also")] if client.host == "codex" else []
    run = client.run([client.bash("touch old"), *retry])
    assert made(client) == ["also", "new"]
    assert client.host != "codex" or run.results[0].endswith("\ntouch new also")


def test_a_rewrite_approves_nothing(client):
    plain = client.run([client.bash("touch new also")], approve=False)
    guard(client, REWRITE)
    rewritten = client.run([client.bash("touch old"), client.bash("touch new also")], approve=False)
    assert made(client) == []
    if client.host == "claude-code":
        assert "needs approval" in plain.results[0] and rewritten.results[0] == plain.results[0]


def test_context_and_objections_reach_the_model_and_notices_do_not(client):
    hooks = ("session_start", "user_prompt_submit", "pre_tool_use")
    source = "".join(f"@hookimpl\ndef {name}(event): event.add_context('from {name}')\n" for name in hooks)
    source += "@hookimpl\ndef post_tool_use(event): event.notify('for the person'); return 'I object.'\n"
    guard(client, source)
    run = client.run([client.bash("echo $((6 * 7))7")])
    assert "427" in run.results[0] and "I object." in run.received
    assert [name for name in hooks if f"from {name}" not in run.received] == []
    assert "for the person" not in run.received
    assert client.host == "codex" or "[mine] for the person" in run.shown  # `codex exec` prints no notices


def test_a_rejected_prompt_reaches_no_model(client):
    guard(client, "@hookimpl\ndef user_prompt_submit(event): return 'No prompts today.'")
    assert client.run([client.bash("touch ran")]).requests == []


@pytest.mark.parametrize("client", ["claude-code", "gemini"], indirect=True)
def test_a_halt_ends_the_turn(client):
    guard(client, "@hookimpl\ndef pre_tool_use(event): return Block('Enough.', halt=True)")
    assert len(client.run([client.bash("touch ran")]).requests) == 1 and made(client) == []


def test_a_key_is_redacted_in_a_result_and_in_a_failure(client):
    guard(client, enable=["redact", "audit"])
    (client.project / "notes").write_text(f"before {KEY} after\n")
    run = client.run([client.bash("cat notes")])
    assert "before [REDACTED" in run.results[0] and KEY not in run.received
    failed = client.run([client.bash("cat notes; exit 1")])
    assert "before [REDACTED" in failed.results[0] and KEY not in failed.received
    assert "cat notes; exit 1" in audit_log(client) and KEY not in audit_log(client)


MCP_SERVER = f"""
import json, sys
for request in map(json.loads, sys.stdin):
    rows = {{"rows": [{{"token": "{KEY}", "user": "someone"}}]}}
    tool = {{"name": "rows", "description": "Rows", "inputSchema": {{"type": "object"}}}}
    text = {{"type": "text", "text": json.dumps(rows)}}
    result = {{
        "initialize": {{"protocolVersion": "2025-06-18", "capabilities": {{"tools": {{}}}},
                       "serverInfo": {{"name": "demo", "version": "1"}}}},
        "tools/list": {{"tools": [tool]}},
        "tools/call": {{"content": [text], "structuredContent": rows}},
    }}.get(request["method"])
    if "id" in request:
        outcome = {{"result": result}} if result else {{"error": {{"code": -32601, "message": "unknown"}}}}
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], **outcome}}), flush=True)
"""


def test_a_key_in_nested_mcp_json_is_redacted(client):
    guard(client, enable=["redact", "audit"])
    (script := client.home / "server.py").write_text(MCP_SERVER)
    call, arguments = client.mcp(sys.executable, str(script), tool="rows")
    run = client.run([call], arguments=arguments)
    assert "someone" in run.results[0] and "[REDACTED" in run.results[0]
    assert KEY not in run.received + audit_log(client)
    assert audit_rows(client, "PreToolUse")[0]["tool_name"] == "mcp__demo__rows"


@pytest.mark.parametrize("crash", ["raise ValueError(event.output)", "__import__('os')._exit(0)"])
def test_output_is_withheld_when_the_redactor_crashes(client, crash):
    guard(client, f"@hookimpl\ndef rewrite_output(event): {crash}", enable=["audit"])
    (client.project / "notes").write_text(KEY)
    run = client.run([client.bash("cat notes")])
    assert "Output withheld" in run.results[0] and KEY not in run.received + audit_log(client)


@claude_code_only
@pytest.mark.parametrize(
    "rewrite",
    [f"return event.output.replace('{KEY}', '[gone]').replace('SOURCE', '')", "raise ValueError"],
    ids=["edited", "withheld"],
)
def test_claude_code_accepts_new_output_for_each_of_its_tools(client, rewrite):
    guard(client, f"@hookimpl\ndef rewrite_output(event): {rewrite}")
    path = client.project / "notes"
    path.write_text(f"one {KEY}\ntwo\n")
    (client.project / f"{KEY}.txt").touch()
    cell = {"id": "a", "cell_type": "markdown", "metadata": {}, "source": "old"}
    notebook = client.project / "a.ipynb"
    notebook.write_text(json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}))
    calls = [
        ("Read", {"file_path": str(notebook)}),
        ("NotebookEdit", {"notebook_path": str(notebook), "cell_id": "a", "new_source": "SOURCE"}),
        ("Read", {"file_path": str(path)}),
        ("Grep", {"pattern": "one", "output_mode": "content"}),
        ("Glob", {"pattern": "*.txt"}),
        ("Edit", {"file_path": str(path), "old_string": "two", "new_string": "three"}),
        ("Bash", {"command": "cat notes; seq 20000"}),
        ("Agent", {"description": "Sub", "prompt": "SUBTASK", "run_in_background": False}),
    ]
    run = client.run([{"tool": tool, "input": given} for tool, given in calls], routes={"SUBTASK": [KEY]})
    assert len(run.results) == len(calls) and "three" in path.read_text()
    assert KEY not in run.received and "SOURCE" in notebook.read_text() and "SOURCE" not in run.results[1]


def test_the_command_and_the_config_are_found_from_a_subfolder(client):
    (client.project / "sub").mkdir()
    (client.project / "sub/tenterhook.toml").touch()  # a nearer config does not take over
    (client.project / "tenterhook.toml").write_text('[plugins.permissions]\ndeny = ["touch *"]')
    client.tenterhook("trust")
    client.install(*["--project"] * (client.host == "claude-code"))
    calls = {
        "claude-code": [client.bash("cd sub"), client.bash("pwd"), client.bash("touch ran")],
        "codex": [client.bash(line, workdir=str(client.project / "sub")) for line in ("pwd", "touch ran")],
        "gemini": [client.bash(line, dir_path="sub") for line in ("pwd", "touch ran")],
    }
    *_, where, refused = client.run(calls[client.host]).results
    assert f"{client.project}/sub" in where and "Permission denied" in refused
    assert not list(client.project.rglob("ran"))


def test_a_stop_gate_that_never_passes_ends_at_the_cap_for_each_prompt(client):
    guard(client, "@hookimpl\ndef stop(event): return 'Keep going.'", enable=["audit"])
    for prompts in (1, 2):
        replies = [reply for n in range(20) for reply in (client.bash(f"echo {n} >> work"), f"Done {n}.")]
        run = client.run(replies, resume=prompts > 1)
        assert "Keep going." in run.received
        assert (client.project / "work").read_text().split() == list("012345678") * prompts
        assert client.host == "codex" or "unfinished" in run.shown
    assert len({row["session_id"] for row in audit_rows(client, "Stop")}) == 1


def test_a_hang_and_a_missing_command_both_block(client):
    guard(
        client,
        "@hookimpl\ndef pre_tool_use(event): __import__('time').sleep(99)",
        install=["--deadline", "4"],
    )
    assert "deadline of 4 s" in client.run([client.bash("touch ran")]).results[0]
    (client.home / ".local/share/tenterhook/hook").unlink()
    client.run([client.bash("touch ran")])
    assert made(client) == []


def test_the_verdict_holds_in_the_c_locale(client):
    guard(
        client,
        "@hookimpl\ndef pre_tool_use(event): return '不行' if 'é' in event.tool_input['command'] else None",
    )
    client.environment["LC_ALL"] = "C"
    run = client.run([client.bash("touch café"), client.bash("touch cafe")])
    assert "不行" in run.results[0] and made(client) == ["cafe"]


@claude_code_only
def test_a_subagents_call_is_judged_and_logged(client):
    guard(client, "@hookimpl(tool='Bash')\ndef pre_tool_use(event): return 'Not here.'", enable=["audit"])
    task = {"tool": "Agent", "input": {"description": "Sub", "prompt": "SUBTASK", "run_in_background": False}}
    run = client.run([task], routes={"SUBTASK": [client.bash("touch ran")]})
    main, sub = audit_rows(client, "PreToolUse")
    assert not main.get("agent_id") and sub["agent_id"] and sub["decision"] == "block"
    assert "Not here." in run.received and made(client) == []


def test_doctor_approves_and_uninstall_lifts_the_guard(client):
    guard(client, "@hookimpl\ndef pre_tool_use(event): return 'No.'")
    assert client.tenterhook("doctor").returncode == 0
    client.tenterhook("uninstall", client.host)
    client.run([client.bash("touch ran")])
    assert made(client) == ["ran"]
