"""Cursor's protocol. Unverified: these payloads follow its documentation, and none was recorded."""

import json
import os
import re
import subprocess

import pytest

from tenterhook import Hooks, PostToolUseFailure
from tenterhook._process.judge import answer as judged
from tests.support.cli import cli
from tests.support.clients import answer, hook, local_plugin, request_for, run_hook
from tests.support.install import put
from tests.support.secrets import KEY

either_name = pytest.mark.parametrize("host", ["cursor", "claude-code"])


def payload(name, **fields):
    common = {"conversation_id": "c1", "cursor_version": "2026.09.02", "transcript_path": None}
    return {**common, "workspace_roots": [os.getcwd()], "hook_event_name": name, **fields}


def call(tool, name="preToolUse", fields=(), **tool_input):
    return payload(name, tool_name=tool, tool_input=tool_input, tool_use_id="t1", cwd="", **dict(fields))


def result(tool, output, **tool_input):
    return call(tool, "postToolUse", {"tool_output": json.dumps(output), "duration": 5}, **tool_input)


def gated(sent, host="cursor", **options):
    return json.loads(judged(request_for(host, sent), Hooks.load(**options)).reply.stdout)


@either_name
def test_a_harmless_call_passes_with_a_reply_that_approves_nothing(host):
    done = run_hook(host, call("Shell", command="ls", cwd=""))
    assert (done.returncode, done.stdout) == (0, b"{}")
    assert gated(call("Write", file_path="b.txt", content="x"), host) == {}
    assert gated(payload("beforeSubmitPrompt", prompt="Go."), host) == {"continue": True}


@either_name
@pytest.mark.parametrize(
    ("tool", "tool_input"),
    [
        ("Shell", {"command": "sudo rm -rf /"}),
        ("Shell", {"command": "echo > hooks.json", "working_directory": ".cursor"}),
        ("Read", {"file_path": ".env"}),
        ("Read", {"path": ".env"}),
        ("Grep", {"pattern": "KEY", "file_path": ".env"}),
        ("Write", {"file_path": "~/.cursor/hooks.json", "content": "{}"}),
        ("Delete", {"file_path": ".cursor/hooks.json"}),
    ],
)
def test_the_gate_stops_a_call(host, tool, tool_input):
    reply = gated(call(tool, **tool_input), host)
    assert (
        reply["permission"] == "deny" and reply["user_message"] and "malformed" not in reply["agent_message"]
    )


def test_events_are_in_the_workspace_wherever_the_hook_starts(home, project, monkeypatch):
    sent = [call("MCP:drop", table="t"), result("Shell", {"exitCode": 3, "stdout": "bad"}, command="make")]
    monkeypatch.chdir(home)
    tool, failure = (request_for("cursor", each).events[0] for each in sent)
    assert (tool.tool_name, tool.session_id, tool.host) == ("mcp__unknown__drop", "c1", "cursor")
    assert tool.cwd == tool.project_dir == str(project)
    assert isinstance(failure, PostToolUseFailure) and failure.output == "Exit code 3\nbad"


def test_a_question_is_refused_until_the_person_types_its_code():
    push = call("Shell", command="git push --force")
    phrase = re.search(r"approve \w+", gated(push)["user_message"])[0]
    assert gated(push)["permission"] == "deny"
    assert gated(payload("beforeSubmitPrompt", prompt=phrase))["continue"] is True
    assert gated(push).get("permission") != "deny"
    assert "Make it again" not in str(gated(result("Shell", {"exitCode": 0}, command="git push --force")))
    assert gated(push)["permission"] == "deny"


def test_a_follow_up_approves_nothing():
    push = call("Shell", command="git push --force")
    phrase = re.search(r"approve \w+", gated(push)["user_message"])[0]
    plugin = hook("stop", lambda event: None if event.stop_hook_active else phrase)
    stops = [payload("stop", status="completed", loop_count=count) for count in (0, 1)]
    assert answer("cursor", stops[0], plugin) == {"followup_message": phrase}
    answer("cursor", payload("beforeSubmitPrompt", prompt=phrase), plugin)
    assert gated(push)["permission"] == "deny" and answer("cursor", stops[1], plugin) == {}
    assert request_for("cursor", payload("stop", status="aborted")).events == []


def test_a_rewrite_keeps_the_folder_and_a_rewritten_prompt_is_rejected():
    plugin = hook("rewrite_input", lambda event: {"command": "nice make"})
    reply = answer("cursor", call("Shell", command="make", working_directory="/src"), plugin)
    assert reply["updated_input"] == {"command": "nice make", "working_directory": "/src"}
    reply = answer(
        "cursor", payload("beforeSubmitPrompt", prompt="old"), hook("rewrite_prompt", lambda e: "new")
    )
    assert reply["continue"] is False and "\nnew" in reply["user_message"]


def test_only_an_mcp_result_is_replaced():
    reply = gated(result("MCP:read", {"content": [{"type": "text", "text": f"a {KEY}"}]}), enable=["redact"])
    assert reply["updated_mcp_tool_output"]["content"][0]["text"].startswith("a [REDACTED")
    reply = gated(result("Shell", {"stdout": KEY}, command="cat notes"), enable=["redact"])
    assert "The model sees the original" in reply["user_message"] and KEY not in json.dumps(reply)


def test_context_before_a_call_comes_once_with_its_result():
    plugin = hook("pre_tool_use", lambda event: event.add_context("Mind the gap."))
    assert answer("cursor", call("Shell", command="ls"), plugin) == {}
    after = [answer("cursor", result("Shell", {}, command="ls"), plugin) for _ in range(2)]
    assert after == [{"additional_context": "Mind the gap."}, {}]


def test_its_own_entry_and_claude_codes_give_one_verdict(home, project):
    local_plugin(
        home, '@hookimpl\ndef pre_tool_use(event):\n    open("judged", "a").write("x")\n    return "No."'
    )
    replies = [run_hook(host, call("Shell", command="ls")).reply for host in ("claude-code", "cursor")]
    assert [reply["agent_message"] for reply in replies] == ["No."] * 2
    assert (project / "judged").read_text() == "x"


@pytest.mark.parametrize("option", [(), ("--project",), ("--shared",)])
def test_install_and_uninstall_lose_nothing(option, home, project):
    theirs = {
        "version": 1,
        "hooks": {"stop": [{"command": "./done.sh"}], "afterFileEdit": [{"command": "fmt"}]},
    }
    path = put((project if option else home) / ".cursor/hooks.json", theirs)
    before = path.read_bytes()
    assert "unverified" in cli("install", "cursor", *option).output
    hooks = json.loads(path.read_text())["hooks"]
    assert hooks["preToolUse"][0]["failClosed"] and hooks["stop"][1]["loop_limit"] is None
    cli("uninstall", "cursor", *option)
    assert path.read_bytes() == before


def test_without_tenterhook_a_shared_file_refuses_calls_and_lets_a_prompt_through(project):
    cli("install", "cursor", "--shared")
    hooks = json.loads((project / ".cursor/hooks.json").read_text())["hooks"]
    [tool], [prompt] = hooks["preToolUse"], hooks["beforeSubmitPrompt"]
    done = [subprocess.run(each["command"], shell=True, env={"PATH": "/nowhere"}) for each in (tool, prompt)]
    assert [each.returncode for each in done] == [2, 0] and not prompt["failClosed"]


def test_cursor_is_called_unverified_wherever_it_is_named(home, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    texts = [cli("install", "--help").output, cli("install").output]
    (home / ".cursor").mkdir()
    texts.append(cli("install").output)
    assert all(re.search(r"cursor\W+unverified", text) for text in texts)
    cli("install", "cursor")
    report = cli("doctor")
    assert report.exit_code == 0 and "Cursor (unverified)" in report.output
    assert "the probe was blocked" in report.output
